"""The largest and smallest elements along axes, and where they are."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import Cx, detach, select
from adlab.library.numpy.arrays.shapes import ARRAYS
from adlab.library.numpy.math.reductions import (
    along_one_axis,
    deliver,
    mask_for,
    reduce_lanes,
    reduced_axes,
    with_kept_axes,
)
from adlab.values.abstract import number
from adlab.values.registry import implements, intrinsic, method


@intrinsic
def _worst(cx: Cx, ufunc: np.ufunc, dtype: np.dtype[Any]) -> Any:
    """The value that `ufunc` never prefers."""
    if dtype.kind == "c":
        raise CompileError("adlab does not order complex numbers", hint="compare `abs(z)` or `z.real`")
    if ufunc in (np.fmax, np.fmin) and dtype.kind == "f":
        return dtype.type(np.nan)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return dtype.type(low if ufunc in (np.maximum, np.fmax) else high)
    ends = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
    return dtype.type(ends[ufunc in (np.minimum, np.fmin)])


@intrinsic
def _sloping_as_mean(cx: Cx, ufunc: np.ufunc, *operands: Any) -> Any:
    args, tie = list(map(cx.ir, operands)), "max" if ufunc in (np.maximum, np.fmax) else "min"
    return number(cx.b.pure("detach", args, args[0].type, tie=tie), False)


def _shared_among_ties(ufunc: Any, fold: Any, best: Any, initial: Any) -> Any:
    """`best`, with the derivative of the mean of the elements that equal it. Two have the kink of `ufunc`."""

    def ties(x: Any) -> Any:
        return (x == best) | ((x != x) & (best != best))

    def add(sums: Any, x: Any, counts: Any) -> Any:
        total, gap = sums
        return total + select(counts & ties(x), x, zero), select(counts & ties(x), x - gap, gap)

    zero = best.dtype.type(0)
    count = fold(lambda n, x, counts: n + (counts & ties(x)), np.int64(0))
    total, gap = fold(add, (zero, zero))
    if initial is not None:
        count, (total, gap) = count + ties(initial), add((total, gap), initial, True)
    return _sloping_as_mean(ufunc, best, total / best.dtype.type(count), select(count == 2, gap, 1))


def extreme(ufunc: Any, a: Any, axis: Any, out: Any, keepdims: Any, initial: Any, where: Any) -> Any:
    """The reduction by `np.maximum`, `np.minimum`, `np.fmax` or `np.fmin`."""
    a = np.asarray(a)
    axes, mask, worst = reduced_axes(axis, a.ndim), mask_for(a, where), _worst(ufunc, a.dtype)
    if initial is not None:
        initial = a.dtype.type(initial)
    elif mask is not True:
        raise ValueError("this reduction has no identity, so to use a where mask one has to specify 'initial'")
    elif np.size(a, axes) == 0:
        raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")

    def lane(fold: Any) -> Any:
        start = worst if initial is None else detach(initial)
        best = fold(lambda best, x, counts: ufunc(best, select(counts, detach(x), worst)), start)
        return _shared_among_ties(ufunc, fold, best, initial) if a.dtype.kind == "f" else best

    return with_kept_axes(reduce_lanes(lane, axes, a, mask), axes, keepdims, out)


@implements(np.max, np.amax)
@method(ARRAYS, "max")
def _max(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None, where: Any = True
) -> Any:
    return extreme(np.maximum, a, axis, out, keepdims, initial, where)


@implements(np.min, np.amin)
@method(ARRAYS, "min")
def _min(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None, where: Any = True
) -> Any:
    return extreme(np.minimum, a, axis, out, keepdims, initial, where)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return deliver(np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims), out)


def _position_of_extreme(ufunc: Any, a: Any, axis: Any, out: Any, keepdims: Any) -> Any:
    """The first of equals, or the first NaN."""
    axes = reduced_axes(axis, np.ndim(a))
    a, axis = along_one_axis(a, axis)
    if a.shape[axis] == 0:
        raise ValueError("attempt to get argmax or argmin of an empty sequence")

    def step(state: Any, x: Any) -> Any:
        best, found, position = state
        wins = ~(x <= best if ufunc is np.maximum else x >= best) & (best == best)
        return select(wins, x, best), select(wins, position, found), position + 1

    start = (_worst(ufunc, a.dtype), np.int64(0), np.int64(0))
    return with_kept_axes(reduce_lanes(lambda fold: fold(step, start)[1], (axis,), a), axes, keepdims, out)


@implements(np.argmax)
@method(ARRAYS, "argmax")
def _argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _position_of_extreme(np.maximum, a, axis, out, keepdims)


@implements(np.argmin)
@method(ARRAYS, "argmin")
def _argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _position_of_extreme(np.minimum, a, axis, out, keepdims)
