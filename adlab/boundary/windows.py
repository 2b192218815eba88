"""NumPy arrays over given memory, and copies of them that share what the originals share."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

_ALIGNMENT = 16
_MOST_COMPARED = 16
_pointer_at = ctypes.c_size_t.from_address


def data_address(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, several times faster: the pointer is the first field after the object header."""
    return _pointer_at(id(array) + object.__basicsize__).value


class _Memory:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def window_at(
    address: int, dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int], owner: object = None
) -> NDArray[Any]:
    """`strides` are in bytes. The window keeps `owner` alive."""
    layout = {"typestr": dtype.str, "shape": tuple(shape), "strides": tuple(strides)}
    return np.asarray(_Memory({"version": 3, "data": (address, False), **layout}, owner))


def view_into(owner: NDArray[Any], address: int, like: NDArray[Any], writable: bool) -> NDArray[Any]:
    """An array with the layout of `like`. Where NumPy allows it, `owner` is its `base`, as that of a slice would be."""
    try:
        view = np.ndarray(like.shape, like.dtype, owner, address - data_address(owner), like.strides)
    except (ValueError, TypeError):  # The owner has gaps, or holds only a part of the view.
        view = window_at(address, like.dtype, like.shape, like.strides, owner)
    if not writable:
        view.flags.writeable = False
    return view


def copy_together(windows: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Copies of views of one buffer. A write to one shows in another just where it would in the originals."""
    shared: dict[int, NDArray[Any]] = {}
    for low, high, group in _overlapping(windows) if len(windows) > 1 else ():
        if not _must_share(group, high - low):
            continue
        whole = next((w for w in group if w.flags.forc and w.flags.writeable and w.nbytes == high - low), None)
        if whole is None:
            low -= low % _ALIGNMENT
            whole = window_at(low, np.dtype(np.uint8), [high - low], [1])
        owner = np.array(whole, order="K")
        for window in group:
            address = data_address(owner) + data_address(window) - low
            shared[id(window)] = owner if window is whole else view_into(owner, address, window, window.flags.writeable)
    return [shared[id(window)] if id(window) in shared else _copy_alone(window) for window in windows]


def _copy_alone(window: NDArray[Any]) -> NDArray[Any]:
    """A broadcast stays one. Any other copy can be written, even if compiled code could not be sure of that."""
    if not window.flags.writeable and 0 in window.strides:
        distinct = window[tuple(slice(None if stride else 1) for stride in window.strides)]
        if distinct.size < window.size:
            return np.broadcast_to(np.array(distinct, order="K"), window.shape)
    return np.array(window, order="K")


def _overlapping(windows: Sequence[NDArray[Any]]) -> Iterator[tuple[int, int, list[NDArray[Any]]]]:
    """The runs of addresses that they cover, each with its windows."""
    start, end, group = 0, 0, list[NDArray[Any]]()
    for (low, high), k in sorted((byte_bounds(window), k) for k, window in enumerate(windows) if window.size):
        if low >= end:
            yield start, end, group
            start, group = low, []
        end = max(end, high)
        group.append(windows[k])
    yield start, end, group


def _must_share(group: Sequence[NDArray[Any]], span: int) -> bool:
    """Two columns of a large matrix are not worth a copy of all that lies between their elements."""
    if len(group) > _MOST_COMPARED or (len(group) > 1 and span <= 2 * sum(window.nbytes for window in group)):
        return True
    return any(itertools.starmap(np.shares_memory, itertools.combinations(group, 2)))
