"""Reductions along axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adlab.frontend.registry import implements, intrinsic, method
from adlab.frontend.values import Arr, Num, number
from adlab.ir.core import Const, Value
from adlab.ir.types import C128, F64
from adlab.library.core import Cx, as_array, build_array, element_type, normal_axes
from adlab.library.shapes import ARRAYS


def _pick(values: Sequence[Any], axes: Sequence[int]) -> list[Any]:
    return [values[axis] for axis in axes]


def _order_among(a: Arr, axes: Sequence[int]) -> list[int]:
    return [axes.index(axis) for axis in a.ir.array.order if axis in axes]


@intrinsic
def fold_axes(cx: Cx, step: Any, initial: Any, a: Arr, axes: tuple[int, ...]) -> Any:
    """`total = step(total, element)` over these axes, in memory order, in the type of `initial`.

    `step` takes and returns numbers. The result has the other axes, and is a number if there are none.
    """
    shape, kept = cx.b.shape(a.ir), [axis for axis in range(a.rank) if axis not in axes]
    start = cx.ir(initial)

    def total(outer: list[Value]) -> Any:
        def trip(inner: list[Value], so_far: list[Value]) -> list[Value]:
            index = dict(zip((*kept, *axes), (*outer, *inner), strict=True))
            element = cx.b.load(a.ir, _pick(index, range(a.rank)))  # type: ignore[arg-type]
            return [cx.ir(cx.call(step, number(so_far[0], False), Num(element, False)), start.scalar)]

        return number(cx.b.nest(_pick(shape, axes), trip, [start], _order_among(a, axes))[0], False)

    return build_array(cx, _pick(shape, kept), total, _order_among(a, kept)) if kept else total([])


@intrinsic
def with_kept_axes(cx: Cx, result: Any, axes: tuple[int, ...], keepdims: Any, out: Any = None) -> Any:
    """The end of every reduction: `keepdims` and `out`."""
    if cx.static(keepdims, "`keepdims`") and axes:
        result = as_array(cx, result)
        key = tuple(None if axis in axes else slice(None) for axis in range(result.rank + len(axes)))
        result = cx.call(cx.special_method(result, "__getitem__"), key)
    if out is not None:
        cx.call(cx.special_method(out, "__setitem__"), ..., result)
    return result if out is None else out


@intrinsic
def _add_up(cx: Cx, a: Arr, axes: tuple[int, ...], dtype: Any) -> Any:
    """Single precision adds up in double, which keeps a long sum as accurate as NumPy's pairwise one."""
    b, element = cx.b, element_type(cx, dtype)
    wide = {"f": F64, "c": C128}.get(element.kind, element)
    long_axes = [axis for axis in a.ir.array.order if a.ir.array.shape[axis] != 1]
    if not long_axes or long_axes[-1] in axes or not axes or element.kind == "b":
        total = cx.call(fold_axes, np.add, number(Const(wide, 0), False), a, axes)
    else:
        # The fastest axis stays, so whole rows are added at a time.
        kept = [axis for axis in range(a.rank) if axis not in axes]
        total = Arr(b.alloc(wide, _pick(b.shape(a.ir), kept), _order_among(a, kept), zero=True))
        b.nest(
            b.shape(a.ir),
            lambda at, _: b.accumulate(total.ir, _pick(at, kept), b.cast(b.load(a.ir, at), wide)),
            order=a.ir.array.order,
        )
    return cx.call(cx.get_attribute(total, "astype"), dtype, copy=False)


def accumulator_dtype(a: Any, dtype: Any) -> Any:
    """Small integers and bools add and multiply in 64 bits."""
    if dtype is not None or a.dtype.kind in "fc":
        return a.dtype if dtype is None else np.dtype(dtype)
    return np.dtype(np.uint64 if a.dtype.kind == "u" else np.int64)


@implements(np.sum)
@method(ARRAYS, "sum")
def _sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = None,
) -> Any:
    a = np.asarray(a if where is None else np.where(where, a, False))
    axes, dtype = normal_axes(axis, a.ndim), accumulator_dtype(a, dtype)
    total = _add_up(a.astype(dtype, copy=False), axes, dtype)
    return with_kept_axes(total if initial is None else total + dtype.type(initial), axes, keepdims, out)
