"""Arrays, lists and tapes as the interpreter holds them: NumPy arrays, Python lists and `Stack`s."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from adlab.ir.types import Array

_CHUNK = 4096
Buffer: TypeAlias = NDArray[np.uint8]


class Stack:
    """A tape. Each entry is a value and the op that pushed it.

    Full chunks are never changed, so a copy shares them, and a long tape is cheap to checkpoint.
    """

    __slots__ = ("chunks", "peak", "size", "top")

    def __init__(self) -> None:
        self.chunks: list[list[Any]] = []
        self.top: list[Any] = []
        self.size = self.peak = 0
        """In bytes, without the buffers behind arrays."""

    def record_tape_peak(self) -> None:
        self.peak = max(self.peak, self.size)

    def push(self, value: Any, pusher: Any, size: int) -> None:
        if len(self.top) >= _CHUNK:
            self.chunks.append(self.top)
            self.top = []
        self.top += value, pusher
        self.size += size

    def pop(self, size: int) -> Any:
        if not self.top:
            self.top = self.chunks.pop().copy()
        self.size -= size
        self.top.pop()
        return self.top.pop()

    def newest_first(self) -> Iterator[tuple[Any, Any]]:
        for chunk in (self.top, *reversed(self.chunks)):
            yield from ((chunk[k], chunk[k + 1]) for k in range(len(chunk) - 2, -1, -2))


def address(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def buffer_of(array: NDArray[Any]) -> Buffer:
    """Every array that `allocate`, `view` or a `Copier` makes lies directly on a buffer of bytes."""
    assert isinstance(array.base, np.ndarray)
    return array.base


def allocate(type_: Array, shape: Sequence[int]) -> NDArray[Any]:
    strides, step = [0] * type_.rank, type_.element.size
    for axis in reversed(type_.order):
        strides[axis], step = step, step * shape[axis]
    buffer = np.zeros(math.prod(shape) * type_.element.size, np.uint8)
    return _window(buffer, 0, type_.element.dtype, shape, strides)


def view(array: NDArray[Any], type_: Array, offset: int, layout: Sequence[int]) -> NDArray[Any]:
    buffer, size = buffer_of(array), type_.element.size
    start = address(array) - address(buffer) + offset * size
    return _window(buffer, start, type_.element.dtype, layout[: type_.rank], [s * size for s in layout[type_.rank :]])


def _window(buffer: Buffer, start: int, dtype: Any, shape: Sequence[int], strides: Sequence[int]) -> NDArray[Any]:
    if 0 in shape:  # It may point anywhere, and NumPy would refuse that.
        buffer, start = buffer if buffer.size else np.zeros(1, np.uint8), 0
    return np.ndarray(shape, dtype, buffer, start, strides)


def _arrays_in(values: Sequence[Any]) -> Iterator[NDArray[Any]]:
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif type(value) is list:
            yield from _arrays_in(value)


def copy_values(values: Sequence[Any]) -> list[Any]:
    """Copies of arrays and lists from outside, with the same strides, that overlap as the originals do."""
    arrays = {
        id(array): array for array in _arrays_in(values) if not array.dtype.hasobject and type(array) is np.ndarray
    }
    clusters: list[tuple[int, int, list[NDArray[Any]]]] = []
    for array in sorted(arrays.values(), key=byte_bounds):
        low, high = byte_bounds(array)
        start, end, members = clusters.pop() if clusters and low < clusters[-1][1] else (low, high, [])
        clusters.append((start, max(end, high), [*members, array]))
    copies: dict[int, Any] = {}
    for start, end, members in clusters:
        buffer = np.zeros(end - start, np.uint8)
        for array in members:
            copy = copies[id(array)] = _window(buffer, address(array) - start, array.dtype, array.shape, array.strides)
            copy[...] = array
            copy.flags.writeable = array.flags.writeable

    def copied(value: Any) -> Any:
        if type(value) is list and id(value) not in copies:
            copies[id(value)] = list(map(copied, value))
        return copies.get(id(value), value)

    return list(map(copied, values))


class Copier:
    """Copies the interpreter's own values, and keeps what they share. `size` counts the bytes that it took."""

    def __init__(self, tapes_hold_references: bool) -> None:
        self.size = 0
        self._tapes_hold_references = tapes_hold_references
        self._copies: dict[int, Any] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind is not np.ndarray and kind is not list and kind is not Stack:
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = self._copy(value)
        return self._copies[id(value)]

    def _copy(self, value: Any) -> Any:
        if isinstance(value, list):
            self.size += 8 * len(value)
            return list(map(self, value))
        if isinstance(value, Stack):
            stack = Stack()
            stack.size, stack.peak, stack.top = value.size, value.peak, self._copy(value.top)
            stack.chunks = list(map(self._copy, value.chunks)) if self._tapes_hold_references else value.chunks.copy()
            return stack
        buffer = value.base
        if not (isinstance(buffer, np.ndarray) and buffer.dtype == np.uint8):
            return value  # An opaque object that happens to be an array.
        if id(buffer) not in self._copies:
            self._copies[id(buffer)] = buffer.copy()
            self.size += buffer.size
        start = address(value) - address(buffer)
        return _window(self._copies[id(buffer)], start, value.dtype, value.shape, value.strides)
