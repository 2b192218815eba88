"""Joining arrays together, and cutting them apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.core import Value
from adlab.library.core import Cx, allocate, is_known, normal_axis, static, tabulate
from adlab.library.layouts import fortran_or_c, joined_order
from adlab.library.numpy.arrays.indexing import gathered
from adlab.library.numpy.arrays.views import along, as_index_array, replaced
from adlab.values.abstract import Arr
from adlab.values.registry import implements, intrinsic


@intrinsic
def write_part(cx: Cx, result: Arr, part: Arr, corner: tuple[Any, ...], is_first: bool) -> None:
    """Unchecked: the part must fit. `is_first` promises that nothing has been written there yet."""
    b = cx.b

    def store(index: list[Value], _: list[Value]) -> None:
        moved = [b.op("add", i, cx.ir(start)) for i, start in zip(index, corner, strict=True)]
        b.store(result.ir, moved, b.cast(b.load(part.ir, index), result.element), first=is_first)

    b.nest(b.shape(part.ir), store, order=result.ir.array.order)


@intrinsic
def require_casts(cx: Cx, source: Any, target: Any, casting: Any) -> None:
    if not cx.call(np.can_cast, source, target, casting):
        cx.fail(TypeError(f"Cannot cast array data from {source!r} to {target!r} according to the rule {casting!r}"))


def written_to(out: Any, result: Any) -> Any:
    """The end of a function whose `out`, if given, must have the result's very shape."""
    if out is None:
        return result
    if not isinstance(out, np.ndarray):
        raise TypeError("'out' must be an array")
    if out.shape != np.shape(result):
        raise ValueError("Output array is the wrong shape")
    out[...] = result
    return out


def _require_joinable(first: Any, part: Any, axis: Any) -> None:
    if part.ndim != first.ndim:
        raise ValueError(
            f"all the input arrays must have same number of dimensions, but one has {first.ndim} and one {part.ndim}"
        )
    if replaced(part.shape, axis, 0) != replaced(first.shape, axis, 0):
        raise ValueError(
            "all the input array dimensions except for the concatenation axis must match exactly, "
            f"but one has shape {first.shape} and one {part.shape}"
        )


def _as_sequence(arrays: Any) -> Any:
    if not isinstance(arrays, list | tuple | np.ndarray) and not hasattr(type(arrays), "__getitem__"):
        raise TypeError('arrays to stack must be passed as a "sequence" type such as list or tuple.')
    return arrays


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [np.ravel(a) if axis is None else np.asarray(a) for a in _as_sequence(arrays)]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    first = parts[0]
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normal_axis(0 if axis is None else axis, first.ndim)
    common, length = first.dtype, 0
    for part in parts:
        _require_joinable(first, part, axis)
        common, length = np.result_type(common, part), length + part.shape[axis]
    dtype = out.dtype if out is not None else common if dtype is None else np.dtype(dtype)
    order = joined_order(*parts) if is_known(len(parts)) else joined_order(first)
    result, start = allocate(replaced(first.shape, axis, length), dtype, False, order), 0
    for part in parts:
        require_casts(part.dtype, dtype, casting)
        write_part(result, part, replaced((0,) * first.ndim, axis, start), True)
        start += part.shape[axis]
    return written_to(out, result)


@implements(np.stack)
def _stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _concatenate(
        [np.expand_dims(a, axis) for a in _as_sequence(arrays)], axis, out, dtype=dtype, casting=casting
    )


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [np.atleast_1d(a) for a in _as_sequence(tup)]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@implements(np.vstack, getattr(np, "row_stack", np.vstack))
def _vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _concatenate([np.atleast_2d(a) for a in _as_sequence(tup)], 0, dtype=dtype, casting=casting)


@implements(np.dstack)
def _dstack(tup: Any) -> Any:
    return _concatenate([np.atleast_3d(a) for a in _as_sequence(tup)], 2)


def as_column(a: Any) -> Any:
    return np.atleast_2d(a).T if np.ndim(a) < 2 else a


@implements(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return _concatenate([as_column(np.asarray(a)) for a in _as_sequence(tup)], 1)


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return _concatenate((arr, values), axis)


def _block_ranks(blocks: Any) -> Any:
    """How deep the lists nest, and the highest rank among their arrays."""
    if isinstance(blocks, tuple):
        raise TypeError("Only lists can be used to arrange blocks, and np.block does not convert a tuple to an array.")
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    if not blocks:
        raise ValueError("Lists of blocks cannot be empty")
    depth, rank = _block_ranks(blocks[0])
    # In a list of run-time length, the first block's type stands for them all.
    for block in blocks if is_known(len(blocks)) else ():
        own_depth, own_rank = _block_ranks(block)
        if own_depth != depth:
            raise ValueError("List depths are mismatched.")
        rank = max(rank, own_rank)
    return depth + 1, rank


def _assembled(blocks: Any, depth: Any, rank: Any) -> Any:
    if depth == 0:
        return np.array(blocks, copy=None, ndmin=rank)
    return _concatenate([_assembled(block, depth - 1, rank) for block in blocks], -depth)


@implements(np.block)
def _block(arrays: Any) -> Any:
    depth, rank = _block_ranks(arrays)
    return _assembled(arrays, depth, max(depth, rank)) if depth else np.array(arrays)


def _as_positions(obj: Any, length: Any) -> Any:
    """The positions along an axis that a slice, a mask, an integer or integers name. They are not checked."""
    if isinstance(obj, slice):
        return np.arange(*obj.indices(length))
    positions = as_index_array(obj)
    if positions.dtype.kind in "fc":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return np.nonzero(positions)[0] if positions.dtype.kind == "b" else positions.astype(int, copy=False)


def array_and_axis(a: Any, axis: Any) -> Any:
    """For the functions in which `axis=None` means the flattened array."""
    return (np.ravel(a), 0) if axis is None else (np.asarray(a), normal_axis(axis, np.ndim(a)))


def _is_one_position(obj: Any) -> Any:
    if isinstance(obj, slice):
        return False
    positions = np.asarray(obj)
    return positions.dtype.kind in "iu" and is_known(positions.size) and positions.size == 1


def _in_order_of(a: Any, axis: Any, key: Any) -> Any:
    """What `key` picks along an axis, in Fortran order if `a` is, and else in C order."""
    if fortran_or_c(a) == "F":
        return gathered(a.T, along(a.ndim - 1 - axis, key)).T
    return gathered(a, along(axis, key))


@implements(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis = array_and_axis(arr, axis)
    length = a.shape[axis]
    if _is_one_position(obj):
        obj = np.asarray(obj).item()
        if not -length <= obj < length:
            raise IndexError(f"index {obj} is out of bounds for axis {axis} with size {length}")
        gap = obj % length
        return _in_order_of(a, axis, tabulate(length - 1, lambda k: k + (k >= gap)))
    if not isinstance(obj, slice) and np.asarray(obj).dtype.kind == "b" and np.shape(obj) != (length,):
        raise ValueError(f"boolean array argument obj to delete must be one dimensional and of length {length}")
    keep = np.ones(length, bool)
    keep[_as_positions(obj, length)] = False
    return _in_order_of(a, axis, keep) if isinstance(obj, slice) else a[along(axis, keep)]


def _insertion_slots(positions: Any, length: Any) -> Any:
    """Where each new element ends up: a counting sort, in which those with one position keep their order."""
    before = np.zeros(length + 2, int)
    for position in positions:
        before[position + 1] += 1
    for k in range(1, length + 1):
        before[k] += before[k - 1]
    slots = np.empty(len(positions), int)
    for k, position in enumerate(positions):
        slots[k] = position + before[position]
        before[position] += 1
    return slots


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a, axis = array_and_axis(arr, axis)
    length = a.shape[axis]
    given = _as_positions(obj, length)
    if given.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    if np.sum((given < -length) | (given > length)):
        raise IndexError(f"an index is out of bounds for axis {axis} with size {length}")
    positions = np.ravel(given + (given < 0) * length)
    values = np.array(values, a.dtype, copy=None, ndmin=a.ndim)
    values = np.moveaxis(values, 0, axis) if given.ndim == 0 else values
    # One position takes any number of values.
    slots = positions[0] + np.arange(values.shape[axis]) if len(positions) == 1 else _insertion_slots(positions, length)
    result = np.empty(replaced(a.shape, axis, length + len(slots)), a.dtype, fortran_or_c(a))
    is_old = np.ones(result.shape[axis], bool)
    is_old[slots] = False
    result[along(axis, slots)] = values
    result[along(axis, is_old)] = a
    return result


def _cut(a: Any, axis: Any, start: Any, stop: Any) -> Any:
    return a[along(axis, slice(start, stop))]


@implements(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    a = np.asarray(ary)
    axis = normal_axis(axis, a.ndim)
    if np.ndim(indices_or_sections):
        pieces, start = [], 0
        for stop in indices_or_sections:
            pieces.append(_cut(a, axis, start, stop))
            start = stop
        return [*pieces, _cut(a, axis, start, None)]
    count = int(indices_or_sections)
    if count <= 0:
        raise ValueError("number sections must be larger than 0.")
    each, extra = divmod(a.shape[axis], count)
    return [_cut(a, axis, k * each + min(k, extra), (k + 1) * each + min(k + 1, extra)) for k in range(count)]


@implements(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[static(axis)] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return _array_split(ary, indices_or_sections, axis)


def _split_at_least(rank: Any, ary: Any, indices_or_sections: Any, axis: Any) -> Any:
    if np.ndim(ary) < rank:
        raise ValueError(f"this split only works on arrays of {rank} or more dimensions")
    return _split(ary, indices_or_sections, axis)


@implements(np.hsplit)
def _hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_at_least(1, ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements(np.vsplit)
def _vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_at_least(2, ary, indices_or_sections, 0)


@implements(np.dsplit)
def _dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_at_least(3, ary, indices_or_sections, 2)


@implements(np.unstack)
def _unstack(x: Any, /, *, axis: Any = 0) -> Any:
    if x.ndim == 0:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(np.moveaxis(x, axis, 0))
