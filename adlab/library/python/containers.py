"""Tuples, lists and slices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adlab.frontend.host import call_python, require_no_inner_list_kept
from adlab.frontend.iteration import drained, for_each
from adlab.ir.core import Value
from adlab.ir.errors import CompileError
from adlab.library.core import Cx, as_integer, checked_index, is_known, slice_bounds
from adlab.values.abstract import (
    ITEMS,
    Either,
    Growable,
    Items,
    Num,
    Obj,
    Opaque,
    Packed,
    is_static,
    list_items,
    number,
    number_type,
    python_type,
)
from adlab.values.heap import require_unfrozen
from adlab.values.registry import implements, intrinsic, method, storing_intrinsic
from adlab.values.templates import BOTTOM, Describer, Grow, as_element, as_growable, join

_MOST_SELECTED = 8
_LONGEST_TUPLE = 1_000_000
_LONGEST_REPEATED = 32  # `[x] * n` is a fixed list up to here.


def _fixed(sequence: Any) -> Sequence[Any] | None:
    items = list_items(sequence)
    return sequence if isinstance(sequence, tuple) else items.values if isinstance(items, Items) else None


def growable(cx: Cx, obj: Obj, *incoming: Any) -> Growable:
    """The list's elements as IR lists, wide enough to take the `incoming` values too."""
    items = obj.fields[ITEMS]
    now = as_growable(Describer(0).describe(items))
    element = now.element
    for value in incoming:
        describer = Describer(0)
        element = join(element, as_element(describer.describe(value)))
        if obj in describer.objects:
            raise CompileError("adlab cannot put this list inside itself", hint="link items by their positions")
    element = as_growable(as_element(Grow(element))).element if now.shared else element
    if isinstance(items, Growable) and element == items.element:
        return items
    wider = cx.regrow(items, Grow(element, now.shared))
    if not now.shared:
        cx.heap.write(obj, ITEMS, wider)
    return wider


def _to_change(cx: Cx, obj: Obj, *incoming: Any) -> Growable:
    require_unfrozen(obj)
    items = growable(cx, obj, *incoming)
    if items.shared:
        require_no_inner_list_kept(cx)
    return items


@method((tuple, list), "__len__")
@intrinsic
def _length(cx: Cx, sequence: Any) -> Any:
    values = _fixed(sequence)
    return len(values) if values is not None else Num(cx.b.length(sequence.fields[ITEMS].lists[0]), True)


@method(str, "__getitem__")
@intrinsic
def _character(cx: Cx, string: str, key: Any) -> Any:
    cx.prefer_static(key)
    if is_static(key) or isinstance(key, slice):
        return cx.call(str.__getitem__, string, cx.static(key, "a slice of a string"))
    return _choose(cx, string, cx.b.index(as_integer(cx, key), cx.ir(len(string))))


@method((tuple, list), "__getitem__")
@intrinsic
def _get(cx: Cx, sequence: Any, key: Any) -> Any:
    values = _fixed(sequence)
    if values is not None and is_static(key):
        try:
            found = (tuple if isinstance(sequence, tuple) else list)(values)[key]
        except (IndexError, TypeError, ValueError) as error:
            cx.fail(error)
        return cx.heap.new_list(found) if isinstance(key, slice) and isinstance(sequence, Obj) else found
    if isinstance(key, slice):
        if values is not None and (isinstance(sequence, tuple) or not all(map(number_type, values))):
            return cx.call(_get, sequence, cx.static(key, "a slice of this sequence"))
        return cx.call(_slice_of, sequence, key)
    position = _position(cx, sequence, key)
    if values is not None and not all(map(number_type, values)):
        cx.prefer_static(key)
    if values is not None and (len(values) <= _MOST_SELECTED or not all(map(number_type, values))):
        return _choose(cx, values, checked_index(cx, position, cx.ir(len(values))))
    items = growable(cx, sequence if isinstance(sequence, Obj) else cx.heap.new_list(sequence))
    if items.element == BOTTOM:
        cx.fail(IndexError("list index out of range"))
    return cx.element_at(items, cx.b.index(position, cx.b.length(items.lists[0])))


def _position(cx: Cx, sequence: Any, key: Any) -> Value:
    if not hasattr(cls := python_type(key), "__index__"):
        cx.fail(TypeError(f"{python_type(sequence).__name__} indices must be integers or slices, not {cls.__name__}"))
    return as_integer(cx, key)


def _choose(cx: Cx, values: Sequence[Any], position: Value, start: int = 0) -> Any:
    if len(values) < 2:
        return values[0] if values else cx.fail(IndexError("index out of range"))
    half = len(values) // 2
    low, high = (
        (lambda: _choose(cx, values[:half], position, start)),
        (lambda: _choose(cx, values[half:], position, start + half)),
    )
    return cx.branch(cx.b.op("lt", position, start + half), low, high)


def _slice_of(sequence: Any, key: Any) -> Any:
    return [sequence[k] for k in range(*key.indices(len(sequence)))]


@method(list, "__setitem__")
@storing_intrinsic
def _set(cx: Cx, obj: Obj, key: Any, value: Any) -> None:
    values = _fixed(obj)
    if isinstance(key, Either):
        cx.split(key, lambda variant: cx.call(_set, obj, variant, value))
    elif values is not None and is_static(key):
        changed = list(values)
        try:
            changed[key] = cx.unpack(value) if isinstance(key, slice) else value
        except (IndexError, TypeError, ValueError) as error:
            cx.fail(error)
        cx.heap.write(obj, ITEMS, Items(tuple(changed)))
    elif isinstance(key, slice):
        cx.call(_set_slice, obj, key, cx.call(list, value))
    else:
        if values is not None and not all(map(number_type, (*values, value))):
            cx.prefer_static(key)
        items = _to_change(cx, obj, value)
        position = cx.b.index(_position(cx, obj, key), cx.b.length(items.lists[0]))
        for target, ir in zip(items.lists, cx.flatten(items.element, value), strict=False):
            cx.b.store(target, [position], ir)


def _set_slice(obj: Any, key: Any, values: Any) -> None:
    start, stop, step = key.indices(len(obj))
    if key.step is not None and step != 1:
        positions = range(start, stop, step)
        if len(positions) != len(values):
            raise ValueError(
                f"attempt to assign sequence of size {len(values)} to extended slice of size {len(positions)}"
            )
        for k, value in zip(positions, values):  # noqa: B905
            obj[k] = value
        return
    tail = obj[max(start, stop) :]
    while len(obj) > start:
        obj.pop()
    obj.extend(values + tail)


@method(list, "append")
@storing_intrinsic
def _append(cx: Cx, obj: Obj, value: Any) -> None:
    if (values := _fixed(obj)) is not None:
        cx.heap.write(obj, ITEMS, Items((*values, value)))
    else:
        cx.push(_to_change(cx, obj, value), value)


@method(list, "pop")
@intrinsic
def _pop(cx: Cx, obj: Obj, index: Any = -1) -> Any:
    values = _fixed(obj)
    index = number(as_integer(cx, index))
    if values is not None and is_static(index):
        found, rest = cx.call(_get, obj, index), list(values)
        del rest[index]
        cx.heap.write(obj, ITEMS, Items(tuple(rest)))
        return found
    if index != -1:
        return cx.call(_pop_inside, obj, index)
    items = _to_change(cx, obj)
    cx.check(cx.b.op("gt", cx.b.length(items.lists[0]), 0), lambda: IndexError("pop from empty list"))
    return cx.take(items, "pop")


@method(list, "__delitem__")
def _delete(obj: Any, index: Any) -> None:
    if not isinstance(index, slice):
        obj.pop(index)
        return
    doomed = range(*index.indices(len(obj)))
    if is_known(len(obj)) or index.step is not None:
        obj[:] = [item for k, item in enumerate(obj) if k not in doomed]
    else:
        _close_up(obj, doomed.start, len(doomed))


def _pop_inside(obj: Any, index: Any) -> Any:
    found = obj[index]
    _close_up(obj, index % len(obj), 1)
    return found


def _close_up(obj: Any, start: Any, count: Any) -> None:
    _move(obj, start + count, start, len(obj) - start - count, 1)
    for _ in range(count):
        obj.pop()


@intrinsic
def _move(cx: Cx, obj: Obj, source: Any, target: Any, count: Any, step: int) -> None:
    """Copy a run of items within a list. It checks no bounds, which the reverse pass would store for each item."""
    b, columns = cx.b, _to_change(cx, obj).lists

    def copy(k: Value, _: list[Value]) -> Sequence[Value]:
        origin, destination = (b.op("add", as_integer(cx, start), b.op("mul", k, step)) for start in (source, target))
        for column in columns:
            b.store(column, [destination], b.load(column, [origin]))
        return ()

    b.loop(as_integer(cx, count), copy)


@method(list, "insert")
def _insert(obj: Any, index: Any, value: Any) -> None:
    count, index = len(obj), operator.index(index)
    if is_known((count, index)):
        obj[index:index] = [value]
    else:
        position = slice(index, None).indices(count)[0]
        obj.append(value)
        _move(obj, count - 1, count, count - position, -1)
        obj[position] = value


@method(list, "clear")
def _clear(obj: Any) -> None:
    if is_known(len(obj)):
        obj[:] = []
    else:
        while obj:
            obj.pop()


@method(list, "reverse")
def _reverse(obj: Any) -> None:
    obj[:] = obj[::-1]


@method(list, "sort")
def _sort(obj: Any, *, key: Any = None, reverse: Any = False) -> None:
    obj[:] = sorted(obj, key=key, reverse=reverse)


@method(list, "extend")
def _extend(obj: Any, values: Any) -> None:
    for value in list(values) if isinstance(values, list) else values:  # It may be this very list.
        obj.append(value)


@intrinsic
def takes_over(cx: Cx, operand: Any, reflected: str) -> bool:
    """Python asks the right operand before it extends or repeats a list, so `items += array` is arithmetic."""
    cls = python_type(operand)
    if issubclass(cls, np.ndarray | np.generic):
        return cls is np.ndarray or reflected == "__radd__"
    return not isinstance(operand, tuple) and cls is not list and cx.special_method(operand, reflected) is not None


@method(list, "__iadd__")
def _extend_in_place(obj: Any, values: Any) -> Any:
    if takes_over(values, "__radd__"):
        return obj + values
    obj.extend(values)
    return obj


@implements(list)
@method(list, "copy")
@intrinsic
def _list(cx: Cx, iterable: Any = (), /) -> Any:
    if isinstance(iterable, Opaque) and hasattr(iterable.cls, "__next__"):
        return cx.call(_list, drained(cx, iterable))
    values = _fixed(iterable) if not isinstance(iterable, Packed) and python_type(iterable) in (tuple, list) else None
    result = cx.heap.new_list(values or ())
    if values is None:
        for_each(cx, iterable, lambda item: cx.call(_append, result, item))
    return result


@implements(tuple)
@intrinsic
def _tuple(cx: Cx, iterable: Any = (), /) -> Any:
    if isinstance(iterable, Opaque) and not hasattr(iterable.cls, "__array__"):
        return call_python(cx, tuple, [iterable], {})
    return iterable if type(iterable) is tuple else tuple(cx.unpack(iterable))


@method((tuple, list), "__add__")
@intrinsic
def _concatenate(cx: Cx, left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return (*left, *right) if isinstance(right, tuple) else NotImplemented
    return cx.call(_extend_in_place, cx.call(_list, left), right) if list_items(right) is not None else NotImplemented


@method((tuple, list), "__mul__", "__rmul__")
@intrinsic
def _repeat(cx: Cx, sequence: Any, count: Any) -> Any:
    if isinstance(count, Obj | Opaque) and hasattr(count.cls, "__index__") and not hasattr(count.cls, "__rmul__"):
        count = cx.call(operator.index, count)
    values, kind = _fixed(sequence), number_type(count)
    if kind is None or kind[0].is_inexact or python_type(count) is np.bool_:
        return NotImplemented
    if isinstance(sequence, tuple):
        if len(sequence) * (times := cx.static(count, "the length of a tuple")) > _LONGEST_TUPLE:
            raise CompileError(f"this tuple has more than {_LONGEST_TUPLE:,} items", hint="use a list or an array")
        return tuple(sequence) * times
    if values is not None and is_static(count) and count * len(values) <= _LONGEST_REPEATED:
        return cx.heap.new_list(list(values) * count)
    return cx.call(_repeated, sequence, count)


def _repeated(sequence: Any, count: Any) -> Any:
    if float(count) * len(sequence) >= 2.0**60:  # No machine could hold it, and Python says so at once.
        raise MemoryError
    return [item for _ in range(count) for item in sequence]


@method(list, "__imul__")
def _repeat_in_place(obj: Any, count: Any) -> Any:
    if takes_over(count, "__rmul__"):
        return obj * count
    obj[:] = obj * count
    return obj


@method("namedtuple", "_replace")
def _replace(record: Any, **changes: Any) -> Any:
    return type(record)(**{**record._asdict(), **changes})


@method("namedtuple", "_asdict")
def _as_dict(record: Any) -> Any:
    return {name: getattr(record, name) for name in record._fields}


@method(slice, "indices")
@intrinsic
def _indices(cx: Cx, key: slice, length: Any) -> Any:
    if is_static((key, length)):
        try:
            return key.indices(length)
        except (TypeError, ValueError) as error:
            cx.fail(error)
    extent = as_integer(cx, length)
    if not cx.in_library:
        cx.check(cx.b.op("ge", extent, 0), lambda: ValueError("length should not be negative"))
    return tuple(map(number, slice_bounds(cx, key, extent)))
