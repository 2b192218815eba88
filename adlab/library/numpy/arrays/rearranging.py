"""Copies that shift, repeat or trim an array's elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.core import Value
from adlab.library.core import Cx, as_extents, build_array, normal_axes, normal_axis, tabulate
from adlab.library.numpy.arrays.indexing import gathered
from adlab.library.numpy.arrays.joining import array_and_axis
from adlab.library.numpy.arrays.matrices import require_extents
from adlab.library.numpy.arrays.shapes import ARRAYS
from adlab.library.numpy.arrays.views import along, as_tuple, replaced
from adlab.values.abstract import Arr, Num, number
from adlab.values.registry import implements, intrinsic, method


@intrinsic
def remapped(cx: Cx, a: Arr, shape: Any, source: Any) -> Arr:
    """A copy whose position `i` along each axis comes from `source(axis, i)`, which is not checked."""

    def element(index: list[Value]) -> Num:
        own = [cx.ir(cx.call(source, axis, number(i))) for axis, i in enumerate(index)]
        return Num(cx.b.load(a.ir, own), False)

    return build_array(cx, as_extents(cx, shape), element, a.ir.array.order)


def _stretched(items: Any, count: Any) -> Any:
    if len(items) not in (1, count):
        raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
    return items * count if len(items) == 1 else items


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    shifts, axes = as_tuple(shift), tuple(normal_axis(k, a.ndim) for k in as_tuple(axis))
    count = max(len(shifts), len(axes))
    totals = (0,) * a.ndim
    for k, step in zip(_stretched(axes, count), _stretched(shifts, count), strict=True):
        totals = replaced(totals, k, (totals[k] + step) % max(a.shape[k], 1))

    for k in tuple(range(a.ndim)):
        if k in axes:  # Two slices vectorise, where a subscript that wraps around would not.
            before, cut = (slice(None),) * k, a.shape[k] - totals[k]
            a = np.concatenate((a[(*before, slice(cut, None))], a[(*before, slice(cut))]), k)
    return a if axes else np.copy(a)


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    counts = as_tuple(reps)
    a = np.array(A, copy=None, ndmin=len(counts))
    pairs = tuple(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    shape = tuple(count * extent for count, extent in pairs)
    require_extents(*shape)
    spread = sum(tuple((abs(count), extent) for count, extent in pairs), ())
    return np.array(np.broadcast_to(a[(*(None, slice(None)) * a.ndim, ...)], spread), order="C").reshape(shape)


@implements(np.repeat)
@method(ARRAYS, "repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, axis = array_and_axis(np.atleast_1d(a), axis)
    length = a.shape[axis]
    if np.ndim(repeats) == 0:
        count = int(repeats) if length else 0
        require_extents(count)
        copies = np.broadcast_to(np.expand_dims(a, axis + 1), (*a.shape[: axis + 1], count, *a.shape[axis + 1 :]))
        return np.array(copies, order="C").reshape(replaced(a.shape, axis, length * count))
    counts = np.broadcast_to(np.asarray(repeats).astype(int, casting="safe", copy=False), length)
    if np.sum(counts < 0):
        raise ValueError("repeats may not contain negative values.")
    sources, end = np.empty(np.sum(counts), int), 0
    for k in range(length):
        for _ in range(counts[k]):
            sources[end] = k
            end += 1
    return gathered(a, along(axis, sources))


@implements(np.resize)
def _resize(a: Any, new_shape: Any) -> Any:
    flat, shape, size = np.ravel(a), as_tuple(new_shape), 1
    require_extents(*shape)
    for extent in shape:
        size *= extent
    if len(flat) == 0:
        return np.zeros(shape, flat.dtype)
    return tabulate(size, lambda k: flat[k % len(flat)]).reshape(shape)


def _occupied(positions: Any, trim: Any) -> Any:
    """The slice that `trim` leaves of an axis whose nonzero elements are at these positions."""
    if len(positions) == 0:
        return slice(0, 0)
    return slice(np.min(positions) if "f" in trim else None, np.max(positions) + 1 if "b" in trim else None)


@implements(np.trim_zeros)
def _trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Any:
    if trim.lower() not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    a = np.asarray(filt)
    axes = normal_axes(axis, a.ndim)
    if not axes:
        return filt
    key = tuple(_occupied(at, trim.lower()) if k in axes else slice(None) for k, at in enumerate(np.nonzero(a)))
    return filt[key[0]] if a.ndim == 1 else a[key]
