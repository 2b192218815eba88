"""Array subscripts: basic, fancy and boolean, for reading and for writing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adlab.frontend.registry import implements, intrinsic, method
from adlab.frontend.values import Arr, Num, is_static, number, number_type, python_type
from adlab.ir.builder import as_index
from adlab.ir.core import Value, literal
from adlab.ir.errors import CompileError
from adlab.ir.types import BOOL, F64, INT, Array, Scalar
from adlab.library.broadcasting import assign, broadcast_shape, element_of, snapshot
from adlab.library.containers import checked_index, slice_bounds
from adlab.library.core import Cx, as_array, build_array, require_writable

_BAD_INDEX = "only integers, slices, `...`, `None` and integer or boolean arrays are valid indices"


def _is_integer(item: Any) -> bool:
    kind = number_type(item)
    return kind is not None and kind[0].is_integer


def _element_index(cx: Cx, array: Arr, key: Any) -> list[Value] | None:
    """If the key names one element."""
    items = key if isinstance(key, tuple) else (key,)
    if len(items) != array.rank or not all(map(_is_integer, items)):
        return None
    return [checked_index(cx, cx.ir(item, INT), cx.b.dim(array.ir, axis), axis) for axis, item in enumerate(items)]


def _normalise(cx: Cx, array: Arr, key: Any) -> list[Any]:
    """An int, slice or integer array for each axis, with Nones between. `...` stays, as a mark of no width."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if (kind := number_type(item)) is not None and kind[0] is BOOL:
            raise CompileError("adlab does not support a single bool as a subscript", hint="use `if`, or `int(...)`")
        if kind is None and item is not None and item is not ... and not isinstance(item, slice):
            is_empty = not isinstance(item, Arr) and cx.call(len, item) == 0
            item = cx.call(np.zeros, 0, int) if is_empty else as_array(cx, item)
        if (isinstance(item, Arr) and item.element.is_inexact) or (kind is not None and kind[0].is_inexact):
            cx.fail(IndexError(_BAD_INDEX))
        items.append(item)
    widths = [
        item.rank if isinstance(item, Arr) and item.element is BOOL else int(item not in (None, ...)) for item in items
    ]
    if sum(widths) > array.rank:
        cx.fail(
            IndexError(f"too many indices for array: array is {array.rank}-dimensional, but {sum(widths)} were indexed")
        )
    if items.count(...) > 1:
        cx.fail(IndexError("an index can only have a single ellipsis ('...')"))
    result: list[Any] = []
    for item in items if ... in items else [*items, ...]:
        if isinstance(item, Arr) and item.element is BOOL:
            _check_mask(cx, array, item, sum(done not in (None, ...) for done in result))
            result += cx.call(np.nonzero, item)
        else:
            result += [..., *[slice(None)] * (array.rank - sum(widths))] if item is ... else [item]
    return result


def _check_mask(cx: Cx, array: Arr, mask: Arr, first_axis: int) -> None:
    def error(axis: int, size: int, given: int) -> IndexError:
        sizes = f"size of axis is {size} but size of corresponding boolean axis is {given}"
        return IndexError(f"boolean index did not match indexed array along axis {axis}; {sizes}")

    for axis, given in enumerate(cx.b.shape(mask.ir), first_axis):
        size = cx.b.dim(array.ir, axis)
        cx.check(cx.b.op("eq", size, given), error, as_index(axis), size, given)


def _slice(cx: Cx, key: slice, extent: Value) -> tuple[Value, Value, Value]:
    """Its start, length and step."""
    b = cx.b
    if is_static(key) and key.step in (None, 1) and (key.start or 0) >= 0 and (key.stop is None or key.stop < 0):
        # Written so that `x[1:]` and `x[:-1]` get the very same length, and so need no broadcasting.
        start = int(key.start or 0)
        return as_index(start), b.op("max", b.op("sub", extent, start - int(key.stop or 0)), 0), as_index(1)
    if key == slice(None, None, -1):
        return b.op("sub", extent, 1), extent, as_index(-1)
    first, stop, step = slice_bounds(cx, key, extent)
    count = (
        b.op("sub", stop, first)
        if literal(step) == 1
        else b.op("neg", b.op("floordiv", b.op("sub", first, stop), step))
    )
    return first, b.op("max", count, 0), step


def _basic_view(cx: Cx, array: Arr, items: Sequence[Any]) -> Arr:
    """Integer arrays leave their axis whole."""
    b, old = cx.b, array.ir.array
    extents, steps = b.shape(array.ir), b.strides(array.ir)
    offset, shape, strides = as_index(0), [], []
    new_axis: dict[int, int] = {}
    whole, unbroken, axis = set(), set(), 0
    for item in (item for item in items if item is not ...):
        if item is None:
            shape.append(as_index(1))
            strides.append(as_index(0))
            continue
        if _is_integer(item):
            start = checked_index(cx, cx.ir(item, INT), extents[axis], axis)
        else:
            start, length, step = _slice(cx, item if isinstance(item, slice) else slice(None), extents[axis])
            new_axis[axis] = len(shape)
            shape.append(length)
            strides.append(b.op("mul", steps[axis], step))
            unbroken |= {axis} if literal(step) == 1 else set()
            whole |= {axis} if length == extents[axis] else set()
        offset = b.op("add", offset, b.op("mul", start, steps[axis]))
        axis += 1
    packed = 0
    for axis in old.order[::-1][: old.packed]:
        packed += axis in unbroken
        if axis not in unbroken & whole:
            break
    order = [
        *(k for k in range(len(shape)) if k not in new_axis.values()),
        *(new_axis[k] for k in old.order if k in new_axis),
    ]
    like = Array(old.element, (), tuple(order), len(shape) if packed == len(new_axis) else packed, old.writable)
    unchanged = len(shape) == old.rank == len(whole & unbroken)
    return array if unchanged else Arr(b.view(array.ir, offset, shape, strides, like))


@dataclass
class Selection:
    """The elements of `view` that a fancy subscript picks. They form an array of `shape`, in which the
    axes of the index arrays, broadcast together, start at `first`."""

    view: Arr
    indices: dict[int, Any]
    shape: list[Value]
    first: int
    width: int

    def locate(self, cx: Cx, index: Sequence[Value]) -> list[Value]:
        block = slice(self.first, self.first + self.width)
        rest = iter([*index[: block.start], *index[block.stop :]])

        def picked(axis: int, extent: Value) -> Value:
            position = cx.ir(element_of(cx, self.indices[axis], self.shape[block], index[block]), INT)
            return cx.b.op("index", position, extent, checked=False, axis=axis)

        extents = enumerate(cx.b.shape(self.view.ir))
        return [picked(axis, extent) if axis in self.indices else next(rest) for axis, extent in extents]

    def order(self) -> list[int] | None:
        """In memory, NumPy puts the index arrays' axes first, and the others as they were. None stands for C order."""
        picked = range(self.first, self.first + self.width)
        kept = [axis for axis in range(self.view.rank) if axis not in self.indices]
        places = dict(zip(kept, (k for k in range(len(self.shape)) if k not in picked), strict=True))
        order = [*picked, *(places[axis] for axis in self.view.ir.array.order if axis in places)]
        long_axes = [axis for axis in order if literal(self.shape[axis]) != 1]
        return None if long_axes == sorted(long_axes) else order

    def check(self, cx: Cx) -> None:
        """All at once, as NumPy does, so that a failed store writes nothing and a gather can be fused."""
        extents, picked = cx.b.shape(self.view.ir), self.shape[self.first : self.first + self.width]

        def check_one(at: list[Value], _: list[Value]) -> None:
            for axis, item in self.indices.items():
                cx.b.index(cx.ir(element_of(cx, item, picked, at), INT), extents[axis], axis)

        cx.b.nest(picked, check_one)


def _select(cx: Cx, array: Arr, key: Any) -> Arr | Selection:
    items = _normalise(cx, array, key)
    if not any(isinstance(item, Arr) for item in items):
        return _basic_view(cx, array, items)
    is_fancy = [isinstance(item, Arr) or _is_integer(item) for item in items]
    view = _basic_view(cx, array, [slice(None) if fancy else item for item, fancy in zip(items, is_fancy, strict=True)])
    axes = [item for item in items if item is not ...]
    indices = {axis: item for axis, item in enumerate(axes) if isinstance(item, Arr) or _is_integer(item)}
    picked = broadcast_shape(cx, [cx.b.shape(item.ir) for item in indices.values() if isinstance(item, Arr)])
    # The index arrays' axes replace them if they stand together, and come first if not.
    start = is_fancy.index(True)
    first = min(indices) if all(is_fancy[start : start + len(indices)]) else 0
    rest = [extent for axis, extent in enumerate(cx.b.shape(view.ir)) if axis not in indices]
    selection = Selection(view, indices, [*rest[:first], *picked, *rest[first:]], first, len(picked))
    selection.check(cx)
    return selection


@method(np.ndarray, "__getitem__")
@intrinsic
def _get(cx: Cx, array: Arr, key: Any) -> Any:
    if (index := _element_index(cx, array, key)) is not None:
        return Num(cx.b.load(array.ir, index), False)
    chosen = _select(cx, array, key)
    if isinstance(chosen, Arr):
        return chosen

    def element(at: list[Value]) -> Num:
        return Num(cx.b.load(chosen.view.ir, chosen.locate(cx, at)), False)

    # The library's own subscripts stand for `take` and its like, whose results are in C order.
    called = cx.b.site.library_call
    order = chosen.order() if called is None or called.name == "getitem" else None
    return build_array(cx, chosen.shape, element, order) if chosen.shape else element([])


@method(np.ndarray, "__setitem__")
@intrinsic
def _set(cx: Cx, array: Arr, key: Any, value: Any) -> None:
    require_writable(cx, array)
    if array.element.is_integer and array.element is not BOOL and number_type(value) is not None:
        _require_storable(cx, value, array.element)
    if number_type(value) is not None and (index := _element_index(cx, array, key)) is not None:
        cx.b.store(array.ir, index, cx.ir(value, array.element))
    elif isinstance(chosen := _select(cx, array, key), Arr):
        assign(cx, chosen, value)
    else:
        _scatter(cx, chosen, value, None)


def _require_storable(cx: Cx, value: Any, element: Scalar) -> None:
    """NumPy takes one number through `int`, but casts one of its own into an unsigned array, as C does."""
    ir, bounds = cx.ir(value), np.iinfo(element.dtype)
    if np.can_cast(ir.scalar.dtype, element.dtype) or (bounds.min == 0 and python_type(value) not in (int, float)):
        return
    real = cx.ir(value, F64)
    cx.check(cx.b.op("eq", real, real), lambda: ValueError("cannot convert float NaN to integer"))
    whole = cx.b.op("trunc", real)
    fits = cx.b.op("and", cx.b.op("ge", whole, float(bounds.min)), cx.b.op("le", whole, float(bounds.max)))
    cx.check(fits, lambda: OverflowError(f"Python integer out of bounds for {element.dtype}"))


def _scatter(cx: Cx, chosen: Selection, value: Any, combine: Any) -> None:
    target = chosen.view.ir
    element = snapshot(cx, value, chosen.view, chosen.shape)
    # The indices are read first too, in case they are the array being written.
    if chosen.view.element.is_integer:
        chosen.indices = {axis: cx.call(np.array, i) if isinstance(i, Arr) else i for axis, i in chosen.indices.items()}

    def store(at: list[Value], _: list[Value]) -> None:
        index, new = chosen.locate(cx, at), element(at)
        if combine is np.add and chosen.view.element is not BOOL:
            cx.b.accumulate(target, index, new)
            return
        if combine is not None:
            new = cx.ir(cx.call(combine, Num(cx.b.load(target, index), False), number(new, False)), chosen.view.element)
        cx.b.store(target, index, new)

    cx.b.nest(chosen.shape, store)


@method(np.ufunc, "at")
@intrinsic
def _at(cx: Cx, ufunc: np.ufunc, array: Arr, key: Any, value: Any) -> None:
    require_writable(cx, array)
    chosen = _select(cx, array, key)
    if isinstance(chosen, Arr):
        assign(cx, chosen, cx.call(ufunc, chosen, value))
    else:
        _scatter(cx, chosen, value, ufunc)


@method(np.generic, "__getitem__")
def _scalar_item(x: Any, key: Any) -> Any:
    return operator.getitem(np.asarray(x), key)


@implements(np.nonzero)
@method(np.ndarray, "nonzero")
def _nonzero(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    found, count = np.empty((a.ndim, np.sum(a != 0)), int), 0
    for index in np.ndindex(a.shape):
        if a[index]:
            for axis, position in enumerate(index):
                found[axis, count] = position
            count += 1
    return tuple(found[axis] for axis in range(a.ndim))
