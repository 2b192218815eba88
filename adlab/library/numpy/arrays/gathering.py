"""Reading and writing elements by position: `take`, `put`, `.flat` and their kin."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.broadcasting import map_elements
from adlab.library.core import select
from adlab.library.layouts import order_letter
from adlab.library.numpy.arrays.indexing import gathered
from adlab.library.numpy.arrays.joining import array_and_axis, require_casts, written_to
from adlab.library.numpy.arrays.views import along, as_index_array, as_tuple, replaced
from adlab.values.registry import attribute, imitates, implements, method

_MODES = ("clip", "wrap", "raise")
_LARGEST_SIZE = np.iinfo(np.intp).max


def bounded(indices: Any, length: Any, mode: Any) -> Any:
    """For `mode="raise"` the subscript that uses them does the checking."""
    indices = as_index_array(indices).astype(int, casting="same_kind", copy=False)
    mode = _MODES[mode] if isinstance(mode, int) else "raise" if mode is None else mode
    if mode == "wrap":
        return indices % max(length, 1)
    if mode == "clip":
        return np.maximum(np.minimum(indices, length - 1), 0)
    if mode != "raise":
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return indices


@implements(np.take)
@method(np.ndarray, "take")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, axis = array_and_axis(np.atleast_1d(a), axis)
    return written_to(out, gathered(a, along(axis, np.asarray(bounded(indices, a.shape[axis], mode)))))


def _key_along_axis(a: Any, indices: Any, axis: Any) -> Any:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return replaced(np.indices(a.shape, sparse=True), axis, indices)


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    a, axis = array_and_axis(arr, axis)
    return a[_key_along_axis(a, indices, axis)]


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    a, axis = array_and_axis(arr, axis)
    a[_key_along_axis(a, indices, axis)] = values


def _unravelled(positions: Any, shape: Any) -> Any:
    """Positions in C order as an index. The first axis is not wrapped, so that a subscript notices an excess."""
    index: Any = ()
    for extent in shape[:0:-1]:
        index, positions = (positions % max(extent, 1), *index), positions // max(extent, 1)
    return (positions, *index)


def _checked_size(shape: Any) -> Any:
    size = 1
    for extent in shape:
        if extent < 0 or size > _LARGEST_SIZE // max(extent, 1):
            raise ValueError("invalid dims: a dimension is negative, or the array's size is larger than the maximum")
        size *= extent
    return size


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any, order: Any = "C") -> Any:
    positions, shape = bounded(indices, 0, "raise"), as_tuple(shape)
    order = order_letter(order, "C", "CF")
    if not shape and positions.ndim:
        raise ValueError("multiple indices are not supported for 0d arrays")
    if np.sum((positions < 0) | (positions >= _checked_size(shape))):
        raise ValueError(f"an index is out of bounds for array with size {_checked_size(shape)}")
    index = _unravelled(positions + 0, shape[::-1] if order == "F" else shape)[: len(shape)]
    return index[::-1] if order == "F" else index


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    shape, total, order = as_tuple(dims), np.int64(0), order_letter(order, "C", "CF")
    _checked_size(shape)
    if len(multi_index) != len(shape):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    axes = tuple(range(len(shape)))
    for axis in axes[::-1] if order == "F" else axes:
        along_axis = bounded(multi_index[axis], shape[axis], mode if isinstance(mode, str) else mode[axis])
        if np.sum((along_axis < 0) | (along_axis >= shape[axis])):
            raise ValueError("invalid entry in coordinates array")
        total = total * shape[axis] + along_axis
    return total


@attribute(np.ndarray, "flat")
@imitates(np.flatiter)
class _Flat:
    def __init__(self, a: Any) -> None:
        self.base = a

    def __real__(self) -> Any:
        return self.base.flat

    def _positions(self, key: Any) -> Any:
        size = self.base.size
        if isinstance(key, tuple):
            if len(key) > 1:
                raise IndexError(
                    f"too many indices for flat iterator: flat iterator is 1-dimensional, but {len(key)} were indexed"
                )
            return self._positions(key[0] if key else ...)
        if key is ... or isinstance(key, slice):
            return np.arange(size) if key is ... else np.arange(*key.indices(size))
        given = as_index_array(key)
        if given.dtype.kind not in "iu" and not (isinstance(key, np.ndarray) and key.ndim):
            raise CompileError("NumPy's releases differ on this subscript of `.flat`", hint="use integers, or an array")
        if given.dtype.kind == "b":
            if given.shape != (size,):
                raise IndexError("boolean index did not match indexed flat iterator")
            return np.flatnonzero(given)
        if given.dtype.kind not in "iu":
            raise IndexError("arrays used as indices must be of integer (or boolean) type")
        positions = int(key) if isinstance(key, int | np.integer) else given.astype(int, copy=False)
        for position in np.ravel(positions) if np.ndim(positions) else (int(positions),):
            if not -size <= position < size:
                raise IndexError(f"index {position} is out of bounds for size {size}")
        return positions

    def _index(self, key: Any) -> Any:
        # Floor division carries a negative position over to the first axis, where it counts from the end.
        return _unravelled(self._positions(key), np.atleast_1d(self.base).shape)

    def __getitem__(self, key: Any) -> Any:
        return gathered(np.atleast_1d(self.base), self._index(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, tuple) and not key:
            raise IndexError("Assigning to a flat iterator with a 0-D index is not supported")
        index, a = self._index(key), np.atleast_1d(self.base)
        if np.ndim(value) == 0 or isinstance(key, int | np.integer):
            a[index] = value
        elif np.size(value):
            a[index] = np.resize(np.asarray(value, a.dtype), np.shape(index[0]))

    def __eq__(self, other: Any) -> Any:
        return self.base.ravel() == other

    def __ne__(self, other: Any) -> Any:
        return self.base.ravel() != other

    def __next__(self) -> Any:
        raise CompileError("adlab does not support `next` of `.flat`", hint="loop over it, or index it")

    def __len__(self) -> Any:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        for index in np.ndindex(self.base.shape):
            yield self.base[index]

    def __array__(self) -> Any:
        return self.base.ravel()

    def copy(self) -> Any:
        return self.base.flatten()


@implements(np.put)
@method(np.ndarray, "put")
def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    if mode not in ("clip", "raise", "wrap"):
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    if a.size == 0 and np.size(ind):
        raise IndexError("cannot replace elements of an empty array")
    if np.size(v):
        a.flat[np.ravel(bounded(ind, a.size, mode))] = v


def _mask_for(a: Any, mask: Any) -> Any:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.asarray(mask, bool).reshape(a.shape)


@implements(np.putmask)
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    mask = _mask_for(a, mask)
    if isinstance(values, np.ndarray):
        require_casts(values.dtype, a.dtype, "safe")
    if np.size(values):
        _copyto(a, values if np.ndim(values) == 0 else np.resize(values, a.shape), "unsafe", mask)


@implements(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    positions = np.nonzero(_mask_for(arr, mask).ravel())[0]
    if len(positions) and np.size(vals) == 0:
        raise ValueError("Cannot insert from an empty array!")
    arr.flat[positions] = vals


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = None) -> None:
    is_weak = isinstance(src, int | float | complex) and not isinstance(src, np.generic)
    require_casts(np.result_type(dst, src) if is_weak else np.asarray(src).dtype, dst.dtype, casting)
    if isinstance(where, np.ndarray):
        require_casts(where.dtype, np.dtype(bool), "safe")
    if where is not None:
        src = map_elements(select, where, np.asarray(src, dst.dtype), dst)
    dst[...] = src if is_weak and not isinstance(src, float | complex) else np.asarray(src)
