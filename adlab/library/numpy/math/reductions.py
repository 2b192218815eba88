"""What all reductions along axes share, and the plain ones: sums, products and truth tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adlab.ir.core import Const, Value
from adlab.ir.types import BOOL, C128, F64
from adlab.library.broadcasting import assign, element_of, shape_error
from adlab.library.core import Cx, as_array, build_array, element_type, is_known, normal_axes, normal_axis
from adlab.library.numpy.arrays.shapes import ARRAYS
from adlab.values.abstract import Arr, number
from adlab.values.registry import Intrinsic, implements, intrinsic, method


def _pick(values: Sequence[Any], axes: Sequence[int]) -> list[Any]:
    return [values[axis] for axis in axes]


def _order_among(a: Arr, axes: Sequence[int]) -> list[int]:
    return [axes.index(axis) for axis in a.ir.array.order if axis in axes]


@intrinsic
def reduce_lanes(cx: Cx, reducer: Any, axes: tuple[int, ...], a: Arr, *others: Any) -> Any:
    """The number `reducer(fold)` for each position on the other axes; just that number if there are none.

    `fold(step, initial)` runs `total = step(total, element, *other_elements)` over `axes`, in memory order and
    in the type of `initial`, which is a number or a tuple of them. `others` must broadcast to `a`.
    """
    shape, kept = cx.b.shape(a.ir), [axis for axis in range(a.rank) if axis not in axes]

    def fold(outer: list[Value], step: Any, initial: Any) -> Any:
        is_tuple = isinstance(initial, tuple)
        starts = [cx.ir(start) for start in (initial if is_tuple else (initial,))]

        def total(parts: list[Value]) -> Any:
            return tuple(number(part, False) for part in parts) if is_tuple else number(parts[0], False)

        def trip(inner: list[Value], so_far: list[Value]) -> list[Value]:
            where = dict(zip((*kept, *axes), (*outer, *inner), strict=True))
            index = [where[axis] for axis in range(a.rank)]
            new = cx.call(step, total(so_far), *(element_of(cx, x, shape, index) for x in (a, *others)))
            return [cx.ir(x, start.scalar) for x, start in zip(new if is_tuple else (new,), starts, strict=True)]

        return total(cx.b.nest(_pick(shape, axes), trip, starts, _order_among(a, axes)))

    def lane(outer: list[Value]) -> Any:
        return cx.call(reducer, Intrinsic(lambda _, step, initial: fold(outer, step, initial)))

    return build_array(cx, _pick(shape, kept), lane, _order_among(a, kept)) if kept else lane([])


def fold_axes(step: Any, initial: Any, a: Any, axes: Any, *others: Any) -> Any:
    """`reduce_lanes` with a single fold."""
    return reduce_lanes(lambda fold: fold(step, initial), axes, a, *others)


def lanes(axis: Any, *arrays: Any) -> Any:
    """The matching vectors along `axis` of arrays whose other axes agree."""
    moved = tuple(np.moveaxis(a, axis, -1) for a in arrays)
    for index in np.ndindex(moved[0].shape[:-1]):
        yield tuple(a[index] for a in moved)


def reduced_axes(axis: Any, rank: Any) -> Any:
    """NumPy lets a number be reduced along axis 0 or -1, as if it were a vector."""
    is_lenient = rank == 0 and isinstance(axis, int | np.integer)
    return normal_axes(axis, 1)[:0] if is_lenient else normal_axes(axis, rank)


def along_one_axis(a: Any, axis: Any) -> Any:
    """The array and its axis, for functions that flatten when `axis` is None."""
    a = np.ravel(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    return a, normal_axis(0 if axis is None else axis, a.ndim)


def mask_for(a: Any, where: Any) -> Any:
    """A reduction's `where` in the shape of `a`, or plain True if it leaves nothing out."""
    if where is None or (is_known(where) and where is True):
        return True
    if isinstance(where, np.ndarray) and where.dtype != np.bool_:
        raise TypeError("Cannot cast array data to dtype('bool') according to the rule 'safe'")
    return np.broadcast_to(np.asarray(where, bool), a.shape)


def masked(a: Any, where: Any, neutral: Any) -> Any:
    """`a`, with `neutral` in the places that `where` leaves out."""
    a = np.asarray(a)
    mask = mask_for(a, where)
    return a if mask is True else np.where(mask, a, a.dtype.type(neutral))


def count_of(a: Any, axis: Any, keepdims: Any = False, where: Any = True) -> Any:
    """How many elements go into each result."""
    mask = mask_for(a, where)
    return np.int64(np.size(a, axis)) if mask is True else np.sum(mask, axis, keepdims=keepdims)


@intrinsic
def deliver(cx: Cx, result: Any, out: Any) -> Any:
    """The result, in `out` if there is one."""
    if out is None:
        return result
    out = as_array(cx, out[0] if isinstance(out, tuple) else out)
    given, wanted = cx.b.shape(out.ir), cx.b.shape(result.ir) if isinstance(result, Arr) else []
    fits = [cx.b.op("eq", x, y) for x, y in zip(given, wanted, strict=False)]
    cx.check(
        cx.b.all([Const(BOOL, len(given) == len(wanted)), *fits]),
        *shape_error("`out` has the shape {}, but the result has the shape {}", [given, wanted]),
    )
    assign(cx, out, result)
    return out


@intrinsic
def with_kept_axes(cx: Cx, result: Any, axes: tuple[int, ...], keepdims: Any, out: Any = None) -> Any:
    """The end of every reduction: `keepdims` and `out`."""
    if cx.static(keepdims, "`keepdims`") and axes:
        result = as_array(cx, result)
        key = tuple(None if axis in axes else slice(None) for axis in range(result.rank + len(axes)))
        result = cx.call(cx.special_method(result, "__getitem__"), key)
    return cx.call(deliver, result, out)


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


def accumulator_dtype(a: Any, dtype: Any, out: Any) -> Any:
    """Small integers and bools add and multiply in 64 bits, and a wider `out` lends its precision."""
    target = out[0] if isinstance(out, tuple) else out
    if dtype is None and target is not None and target.dtype.kind in "fc":
        return np.result_type(a.dtype, target.dtype)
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
    where: Any = True,
) -> Any:
    a = masked(a, where, 0)
    axes, dtype = reduced_axes(axis, a.ndim), accumulator_dtype(a, dtype, out)
    total = _add_up(a.astype(dtype, copy=False), axes, dtype)
    return with_kept_axes(total if initial is None else total + np.asarray(initial, dtype)[()], axes, keepdims, out)


@implements(np.prod)
@method(ARRAYS, "prod")
def _prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = masked(a, where, 1)
    axes, dtype = reduced_axes(axis, a.ndim), accumulator_dtype(a, dtype, out)
    start = dtype.type(1) if initial is None else np.asarray(initial, dtype)[()]
    total = fold_axes(np.multiply, start, a.astype(dtype, copy=False), axes)
    return with_kept_axes(total, axes, keepdims, out)


@implements(np.any)
@method(ARRAYS, "any")
def _any(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
    axes = reduced_axes(axis, np.ndim(a))
    return with_kept_axes(fold_axes(np.logical_or, np.False_, masked(a, where, 0), axes), axes, keepdims, out)


@implements(np.all)
@method(ARRAYS, "all")
def _all(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
    axes = reduced_axes(axis, np.ndim(a))
    return with_kept_axes(fold_axes(np.logical_and, np.True_, masked(a, where, 1), axes), axes, keepdims, out)


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.asarray(a) != 0, axis, keepdims=keepdims)
