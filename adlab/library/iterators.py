"""Ranges, and the builtins that make or take iterators. Most are generators, which run inline."""

from __future__ import annotations

import itertools
import operator
import types
from collections import abc, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from adlab.frontend.host import call_python
from adlab.frontend.iteration import advance_cursor, item_of_cursor, python_cursor, require_iterable
from adlab.frontend.outside import is_foreign
from adlab.frontend.registry import foldable, imitates, implements, intrinsic, method, storing_intrinsic
from adlab.frontend.running_ahead import may_be_endless, run_unseen
from adlab.frontend.values import CONTENT, UNBOUND, Generator, Opaque, Range, is_static, number, python_type
from adlab.ir.errors import CompileError
from adlab.library.comparisons import is_or_equals
from adlab.library.core import Cx, as_integer, is_known
from adlab.library.entries import Entries, refuse_if_reached

foldable(range)
_SEQUENCES = (np.ndarray, tuple, list, range, str)
_SPENT = 2**62
_MOST_AHEAD = 10_000_000
_LIST_IT = "make a list of the items that you need, with `itertools.islice`"
_LIVE: Any = (abc.Mapping, abc.MappingView, abc.Set, deque)


@implements(range)
@intrinsic
def _range(cx: Cx, first: Any, /, *rest: Any) -> Any:
    if len(rest) > 2:
        cx.fail(TypeError(f"range expected at most 3 arguments, got {len(rest) + 1}"))
    bounds = [number(as_integer(cx, bound)) for bound in (first, *rest)]
    start, stop, step = (0, bounds[0], 1) if not rest else (*bounds, 1)[:3]
    cx.check(cx.b.op("ne", cx.ir(step), 0), lambda: ValueError("range() arg 3 must not be zero"))
    return range(start, stop, step) if is_static((start, stop, step)) else Range(start, stop, step)


@method(range, "__len__")
def _range_length(steps: Any) -> Any:
    return max(0, -((steps.start - steps.stop) // steps.step) if steps.step != 1 else steps.stop - steps.start)


@method(range, "__getitem__")
def _range_item(steps: Any, key: Any) -> Any:
    count = len(steps)
    if isinstance(key, slice):
        start, stop, step = key.indices(count)
        return range(steps.start + start * steps.step, steps.start + stop * steps.step, step * steps.step)
    key = operator.index(key)
    if not -count <= key < count:
        raise IndexError("range object index out of range")
    return steps.start + (key + count if key < 0 else key) * steps.step


@method(range, "__contains__")
def _range_has(steps: Any, item: Any) -> Any:
    if not isinstance(item, int | np.integer):
        return any(item == step for step in steps)
    offset = int(item) - steps.start
    return offset % steps.step == 0 and 0 <= offset // steps.step < len(steps)


@implements(reversed)
def _reversed(sequence: Any, /) -> Any:
    if _is_pythons(sequence):
        return _in_python(reversed, sequence)
    if _defines(sequence, "__reversed__"):
        return sequence.__reversed__()
    if isinstance(sequence, abc.Set) and not isinstance(sequence, abc.MappingView):
        raise TypeError(f"'{type(sequence).__name__}' object is not reversible")
    if isinstance(sequence, _LIVE):
        sequence = indexable(sequence)
    if isinstance(sequence, range):
        last = sequence.stop - 1 if sequence.step == 1 else sequence.start + (len(sequence) - 1) * sequence.step
        return range(last, sequence.start - sequence.step, -sequence.step)
    return sequence[::-1] if isinstance(sequence, np.ndarray | tuple) else _backwards(sequence, len(sequence))


def _backwards(sequence: Any, count: Any) -> Iterator[Any]:
    for k in reversed(range(count)):
        yield sequence[k]
        if isinstance(sequence, list | Entries) and len(sequence) < count and len(sequence) < k:
            break


_is_pythons = intrinsic(lambda cx, value: isinstance(value, Opaque))
_in_python = intrinsic(lambda cx, function, *args: call_python(cx, function, args, {}))


@intrinsic
def _defines(cx: Cx, value: Any, name: str) -> bool:
    return cx.special_method(value, name) is not None


@imitates(abc.Iterator)
class Cursor:
    """An iterator over a sequence. Unlike a generator, it can be left and taken up again."""

    def __init__(self, sequence: Any) -> None:
        self.sequence, self.position = sequence, 0

    def __real__(self) -> Any:
        return itertools.islice(self.sequence, self.position, None)

    def has_next(self) -> Any:
        if self.position < _SPENT and self.position < len(self.sequence):
            return True
        if isinstance(self.sequence, list | Entries):
            self.position = _SPENT  # It stays so even if the list grows.
        return False

    def take(self) -> Any:
        self.position += 1
        return self.sequence[self.position - 1]

    def __iter__(self) -> Iterator[Any]:
        while self.has_next():
            yield self.take()


_start, _advance, _item = intrinsic(python_cursor), intrinsic(advance_cursor), intrinsic(item_of_cursor)
_iterable = intrinsic(require_iterable)


class _Stream(Cursor):
    """A cursor over what only Python can iterate. `has_next` draws the item, so `take` must follow it."""

    def __init__(self, iterable: Any) -> None:
        self.cursor, self.cls = _start(iterable), type(iterable)

    def has_next(self) -> Any:
        return _advance(self.cursor, self.cls)

    def take(self) -> Any:
        return _item(self.cursor, self.cls)


@intrinsic
def _is_stream(cx: Cx, iterable: Any) -> bool:
    """Running it to its end first might change what else happens, or never end."""
    return isinstance(iterable, Opaque) and not (issubclass(iterable.cls, abc.Sized) and is_foreign(iterable.cls))


def _relay(iterable: Any) -> Iterator[Any]:
    yield from iterable


@implements(iter)
def _iter(iterable: Any, /, *sentinel: Any) -> Any:
    if sentinel:
        (last,) = sentinel
        if not callable(iterable):
            raise TypeError("iter(v, w): v must be callable")
        return _calls_until(iterable, last)
    if _is_pythons(iterable):
        return _in_python(iter, iterable)
    if isinstance(iterable, Cursor | types.GeneratorType):
        return iterable
    if _defines(iterable, "__iter__") and not _defines(iterable, "__entries__"):
        iterator = iterable.__iter__()
        if not (isinstance(iterator, Cursor | np.ndarray) or hasattr(type(iterator), "__next__")):
            raise TypeError(f"iter() returned non-iterator of type '{type(iterator).__name__}'")
        return Cursor(iterator) if isinstance(iterator, np.ndarray) else iterator
    _iterable(iterable)
    return Cursor(indexable(iterable)) if isinstance(iterable, (*_SEQUENCES, *_LIVE)) else _relay(iterable)


def _calls_until(function: Any, sentinel: Any) -> Iterator[Any]:
    while True:
        item = function()
        if is_or_equals(sentinel, item):
            return
        yield item


@implements(next)
@method(types.GeneratorType, "__next__")
def _next(iterator: Any, /, *default: Any) -> Any:
    if len(default) > 1:
        raise TypeError(f"next expected at most 2 arguments, got {len(default) + 1}")
    if _is_pythons(iterator) and all(map(is_known, default)):
        return _in_python(next, iterator, *default)
    if isinstance(iterator, Cursor):
        if iterator.has_next():
            return iterator.take()
    elif isinstance(iterator, types.GeneratorType) or _is_pythons(iterator):
        for item in iterator:
            return item
    elif _defines(iterator, "__next__"):
        return _next_or(iterator, *default) if default else iterator.__next__()
    else:
        raise TypeError(f"'{type(iterator).__name__}' object is not an iterator")
    if not default:
        raise StopIteration
    return default[0]


@storing_intrinsic
def _next_or(cx: Cx, iterator: Any, default: Any) -> Any:
    item = cx.unless_raised(lambda: cx.call(cx.special_method(iterator, "__next__")), StopIteration)
    return cx.if_bound(item, lambda found: default if found is UNBOUND else found)


@implements(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    return _numbered(_iterable(iterable), operator.index(start))


def _numbered(iterable: Any, start: Any) -> Iterator[Any]:
    if isinstance(iterable, np.ndarray | range):
        # By position, so that the count is the loop's own counter and need not be carried or taped.
        for k in range(len(iterable)):
            yield k + start, iterable[k]
    else:
        for item in iterable:
            yield start, item
            start += 1


def indexable(iterable: Any) -> Any:
    if _defines(iterable, "__entries__"):
        return iterable.__entries__()
    if _defines(iterable, "__next__") and not isinstance(iterable, types.GeneratorType):
        raise CompileError("adlab would have to run this iterator to its end first", hint="make a list of it")
    return iterable if isinstance(iterable, _SEQUENCES) else list(iterable)


@implements(zip)
def _zip(*iterables: Any, strict: Any = False) -> Any:
    iterables = tuple(_Stream(one) if not strict and _is_stream(one) else _iterable(one) for one in iterables)
    lazy = tuple(k for k, iterable in enumerate(iterables) if isinstance(iterable, types.GeneratorType))
    driver = (*(k for k in lazy if _is_endless(iterables[k])), *lazy, len(iterables))[0]
    for k in lazy:
        if k != driver:
            finite(iterables[k])
    if any(isinstance(iterable, Cursor) for iterable in iterables):
        return _zip_in_step(driver, iterables, strict)
    return _zip_driven_by(driver, iterables, strict) if lazy else _zip_by_position(iterables, strict)


_is_endless = intrinsic(lambda cx, iterable: may_be_endless(iterable))


@intrinsic
def finite(cx: Cx, iterable: Any) -> Any:
    """For what will be run to its end first. The refusal leaves the call to Python, if it needs no derivative."""
    if may_be_endless(require_iterable(cx, iterable)):
        raise CompileError("adlab would have to run an iterator that may not end", hint="cut it off with `islice`")
    return iterable


def _zip_in_step(driver: Any, iterables: Any, strict: Any) -> Iterator[Any]:
    """Each cursor moves just as far as in Python, since it may be given twice or be used again."""
    if strict:
        raise CompileError("adlab does not support `strict` when `zip` is given an iterator", hint="pass lists")
    others = run_ahead(*iterables[:driver], *iterables[driver + 1 :])
    cursors = tuple(other if isinstance(other, Cursor) else Cursor(other) for other in others)
    before, after = cursors[:driver], cursors[driver:]
    row = _take_each(before)
    if row is not None:
        for item in iterables[driver] if driver < len(iterables) else itertools.repeat(None):
            rest = _take_each(after)
            if rest is None:
                break
            yield operator.add(row, operator.add((item,), rest)) if driver < len(iterables) else row
            row = _take_each(before)
            if row is None:
                break


def _take_each(cursors: Any) -> Any:
    if not cursors:
        return ()
    if not cursors[0].has_next():
        return None
    item, rest = cursors[0].take(), _take_each(cursors[1:])
    return None if rest is None else operator.add((item,), rest)


def _zip_driven_by(driver: Any, iterables: Any, strict: Any) -> Iterator[Any]:
    """One generator runs in step with the loop, and so may be endless. Any others run to their end first."""
    others, position = run_ahead(*iterables[:driver], *iterables[driver + 1 :]), 0
    if strict or _reach(others[:driver], position):
        for item in iterables[driver]:
            if not _reach(others, position):
                if strict:
                    raise ValueError("zip() arguments have different lengths")
                return
            row = tuple(other[position] for other in others)
            yield (*row[:driver], item, *row[driver:])
            position += 1
            if not (strict or _reach(others[:driver], position)):
                return
    if strict and any(len(other) != position for other in others):
        raise ValueError("zip() arguments have different lengths")


@intrinsic
def run_ahead(cx: Cx, *iterables: Any) -> Any:
    """Each as a sequence, unless it is a cursor. The items must be used up in the calling generator."""
    return tuple(
        _run_ahead(cx, one) if isinstance(one, Generator) else one if _is_cursor(one) else cx.call(indexable, one)
        for one in iterables
    )


def _is_cursor(value: Any) -> bool:
    return issubclass(python_type(value), Cursor)


def _run_ahead(cx: Cx, iterable: Generator) -> Any:
    def run() -> Any:
        items = cx.unless_raised(lambda: cx.call(_items_of, iterable), Exception)
        problem = "an iterator that adlab must run ahead of its loop raises an error"
        return cx.if_bound(items, lambda found: cx.refuse_if_reached(problem, _LIST_IT) if found is UNBOUND else found)

    items = run_unseen(cx, iterable, run)
    cx.heap.write(iterable.started, CONTENT, True)  # Python might have left some items in it.
    return items


def _items_of(generator: Any) -> Any:
    items = []
    for item in generator:
        items.append(_as_it_is_now(item))
        if len(items) > _MOST_AHEAD:
            refuse_if_reached("an iterator that adlab must run ahead of its loop has too many items", _LIST_IT)
    return items


def _as_it_is_now(item: Any) -> Any:
    """A generator may go on to change what it has yielded. The copy is read-only, since a write would be lost."""
    if isinstance(item, np.ndarray):
        return np.broadcast_to(item.copy(), item.shape)
    return tuple(map(_as_it_is_now, item)) if type(item) is tuple else item


def _zip_by_position(iterables: Any, strict: Any) -> Iterator[Any]:
    sequences = tuple(map(indexable, iterables))
    count = min(tuple(map(len, sequences))) if sequences else 0
    fixed = tuple(sequence for sequence in sequences if _is_aggregate(sequence))
    if fixed:
        # Unrolled, so that unlike items can be told apart.
        for k, _ in enumerate(fixed[0]):
            if _reach(sequences, k):
                yield tuple(sequence[k] for sequence in sequences)
    else:
        for k in range(count):
            yield tuple(sequence[k] for sequence in sequences)
            if any(isinstance(s, list | Entries) for s in sequences) and _reach(sequences, k + 1) != (k + 1 < count):
                refuse_if_reached("a list changed length while `zip` ran over it", "use a `while` loop")
    if strict:
        _require_one_length(tuple(map(len, sequences)))


def _require_one_length(lengths: Any) -> None:
    """Python blames the first that is shorter than the first of all, and else the first that is longer."""
    for k, length in enumerate(lengths):
        if length < lengths[0] and length == min(lengths):
            raise ValueError(f"zip() argument {k + 1} is shorter than argument{' 1' if k == 1 else f's 1-{k}'}")
    for k, length in enumerate(lengths):
        if length > lengths[0]:
            raise ValueError(f"zip() argument {k + 1} is longer than argument{' 1' if k == 1 else f's 1-{k}'}")


def _reach(sequences: Any, position: Any) -> Any:
    """By their lengths now, since the loop's body may change them."""
    return not sequences or (position < len(sequences[0]) and _reach(sequences[1:], position))


@implements((zip, "*"))
def _columns(rows: Any) -> Any:
    """The columns are lists, since their length is not static."""
    if not rows:
        return ()
    if isinstance(rows[0], tuple):
        return tuple([row[k] for row in rows] for k, _ in enumerate(rows[0]))
    return [[row[k] for row in rows] for k in range(min(map(len, rows)))]


@intrinsic
def _is_aggregate(cx: Cx, sequence: Any) -> bool:
    return (
        not isinstance(sequence, Range | range)
        and is_static(cx.call(len, sequence))
        and not cx.call(isinstance, sequence, np.ndarray)
    )


@implements(map)
def _map(function: Any, first: Any, /, *others: Any) -> Any:
    return _mapped(function, _iterable(first), tuple(_iterable(other) for other in others))


def _mapped(function: Any, first: Any, others: Any) -> Iterator[Any]:
    if others:
        for items in zip(first, *others):  # noqa: B905
            yield function(*items)
    else:
        for item in first:
            yield function(item)


@implements(filter)
def _filter(function: Any, iterable: Any, /) -> Any:
    return _filtered(function, _iterable(iterable))


def _filtered(function: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item
