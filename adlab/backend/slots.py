"""Python values to and from their layout in memory, which arguments, results, lists and tapes share.

Fields are packed with no padding. An array is its block (null if Python owns the memory), its data
pointer, its shape and its strides in elements. A list is its block. An object is a position in a table.
"""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adlab.backend.runtime import Context, ListHeader
from adlab.ir.types import Array, List, Scalar, Tape, Type, is_reference, size_in_bytes

_CODES = {"b1": "?", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q"}
_CODES |= {"f4": "f", "f8": "d", "c8": "ff", "c16": "dd"}
_pointer_at = ctypes.c_size_t.from_address


@cache
def layout(types: tuple[Type, ...]) -> struct.Struct:
    codes = (_CODES[f"{t.kind}{t.size}"] if isinstance(t, Scalar) else "q" * (size_in_bytes(t) // 8) for t in types)
    return struct.Struct("=" + "".join(codes))


def data_address(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, several times faster: the pointer is the first field after the object header."""
    return _pointer_at(id(array) + object.__basicsize__).value


class _Memory:
    def __init__(self, address: int, dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int]) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": dtype.str,
            "shape": tuple(shape),
            "strides": tuple(stride * dtype.itemsize for stride in strides),
        }


class TapeHandle(NamedTuple):
    """A tape, and the owners of all the memory that it can point to."""

    block: int
    context: Context
    lent: list[NDArray[Any]]


class Marshaller:
    """Converts values for one call. It keeps alive every Python object that compiled code can reach."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.objects: list[Any] = [None]
        self.lent: list[NDArray[Any]] = []
        self.lists: list[tuple[list[Any], List, int]] = []

    def pack(
        self,
        values: Sequence[Any],
        types: tuple[Type, ...],
        shape: struct.Struct,
        copy: bool = False,
        lends: bool = False,
    ) -> bytes:
        """With `copy`, arrays move into the pool, and the receiver owns them and any lists.

        With `lends` too, the read-only ones stay where they are.
        """
        fields: list[Any] = []
        for value, type_ in zip(values, types, strict=True):
            if isinstance(type_, Array):
                block, value = self._pooled(value) if copy and (type_.writable or not lends) else (0, value)
                if not block:
                    self.lent.append(value)
                size = type_.element.size
                fields += (block, data_address(value), *value.shape, *[stride // size for stride in value.strides])
            elif isinstance(type_, Scalar):
                fields += (value.real, value.imag) if type_.kind == "c" else (value,)
            elif isinstance(type_, List):
                fields.append(self._list(value, type_, copy, lends))
            elif isinstance(type_, Tape):
                fields.append(value)
            else:
                fields.append(len(self.objects))
                self.objects.append(value)
        return shape.pack(*fields)

    def _pooled(self, array: NDArray[Any]) -> tuple[int, NDArray[Any]]:
        dense = array if array.flags.forc else np.array(array, order="K")
        block, address = self.context.new_buffer(array.nbytes)
        ctypes.memmove(address, data_address(dense), array.nbytes)
        return block, np.asarray(
            _Memory(address, array.dtype, array.shape, [s // array.itemsize for s in dense.strides])
        )

    def _list(self, items: list[Any], type_: List, copy: bool, lends: bool) -> int:
        one = (type_.element,)
        if isinstance(type_.element, Scalar):
            contents = np.array(items, type_.element.dtype).tobytes()
        else:
            contents = b"".join(self.pack([item], one, layout(one), copy, lends) for item in items)
        block = self.context.new_list(contents, layout(one).size if is_reference(type_.element) else 0)
        if not copy:
            self.lists.append((items, type_, block))
        return block

    def unpack(self, fields: Sequence[Any], types: Sequence[Type], release: bool = False) -> list[Any]:
        """Pooled arrays come out as copies, and lent ones as themselves or views. `release` drops the references."""
        copies: dict[tuple[int, ...], NDArray[Any]] = {}
        stream = iter(fields)
        return [self._read(stream, type_, release, copies) for type_ in types]

    def _read(
        self, stream: Iterator[Any], type_: Type, release: bool, copies: dict[tuple[int, ...], NDArray[Any]]
    ) -> Any:
        first = next(stream)
        if isinstance(type_, Scalar):
            return complex(first, next(stream)) if type_.kind == "c" else first
        value: Any
        if isinstance(type_, Array):
            place = tuple(next(stream) for _ in range(1 + 2 * type_.rank))
            if place not in copies:
                copies[place] = self._array(first, place, type_)
            value = copies[place]
        elif isinstance(type_, List):
            value = self.items(first, type_) if first else []
        elif isinstance(type_, Tape):
            return TapeHandle(first, self.context, self.lent)
        else:
            return self.objects[first]
        if release and first:
            self.context.release(first)
        return value

    def items(self, block: int, type_: List) -> list[Any]:
        header, one = ListHeader.from_address(block), (type_.element,)
        contents = ctypes.string_at(header.base, header.top - header.base)
        return [self.unpack(fields, one)[0] for fields in layout(one).iter_unpack(contents)]

    def window(self, fields: Sequence[Any], type_: Array) -> NDArray[Any]:
        """The memory itself, valid only while compiled code holds it."""
        address, shape, strides = fields[0], fields[1 : 1 + type_.rank], fields[1 + type_.rank :]
        if not address:  # A variable that was never assigned.
            return np.zeros([0] * type_.rank, type_.element.dtype)
        return np.asarray(_Memory(address, type_.element.dtype, shape, strides))

    def lasting_window(self, type_: Any, fields: Sequence[Any]) -> NDArray[Any]:
        """The memory itself, which now stays valid for as long as the window lives."""
        window = self.window(fields[1:], type_)
        if fields[0]:
            ListHeader.from_address(fields[0]).block[0] += 1
            self.context.holders += 1
            weakref.finalize(window.base, self.context.free_all).atexit = False
        return window if fields[0] else np.array(window)

    def _array(self, block: int, place: tuple[int, ...], type_: Array) -> NDArray[Any]:
        window = self.window(place, type_)
        for lent in () if block else self.lent:
            if (data_address(lent), lent.shape, lent.strides, lent.dtype) == (
                place[0],
                window.shape,
                window.strides,
                window.dtype,
            ):
                return lent
        for lent in () if block else self.lent:
            if np.may_share_memory(lent, window):
                view = _Memory(place[0], window.dtype, window.shape, place[1 + type_.rank :])
                view.owner = lent  # type: ignore[attr-defined]
                result = np.asarray(view)
                if not (lent.flags.writeable and type_.writable):
                    result.flags.writeable = False
                return result
        return np.array(window, order="K")
