"""`zip`. One generator runs in step with the loop, and any others run ahead of it."""

from __future__ import annotations

import itertools
import operator
import types
from collections import abc
from collections.abc import Iterator
from typing import Any

import numpy as np

from adlab.boundary.from_python import is_foreign
from adlab.frontend.iteration import advance_cursor, item_of_cursor, python_cursor, require_iterable
from adlab.frontend.real_iterators import may_be_endless
from adlab.frontend.running_ahead import run_unseen
from adlab.ir.errors import CompileError
from adlab.library.core import Cx
from adlab.library.python.entries import Entries, refuse_if_reached
from adlab.library.python.iterators import Cursor, checked_iterable, indexable
from adlab.values.abstract import CONTENT, UNBOUND, Generator, Opaque, Range, is_static, python_type
from adlab.values.registry import implements, intrinsic

_MOST_AHEAD = 10_000_000
_LIST_IT = "make a list of the items that you need, with `itertools.islice`"
_start, _advance, _item = intrinsic(python_cursor), intrinsic(advance_cursor), intrinsic(item_of_cursor)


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


@implements(zip)
def _zip(*iterables: Any, strict: Any = False) -> Any:
    iterables = tuple(_Stream(one) if not strict and _is_stream(one) else checked_iterable(one) for one in iterables)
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
    def run(note: Any) -> Any:
        items = cx.unless_raised(lambda: cx.call(_items_of, iterable, note), Exception)
        problem = "an iterator that adlab must run ahead of its loop raises an error"
        return cx.if_bound(items, lambda found: cx.refuse_if_reached(problem, _LIST_IT) if found is UNBOUND else found)

    items = run_unseen(cx, iterable, run)
    cx.heap.write(iterable.started, CONTENT, True)  # Python might have left some items in it.
    return items


def _items_of(generator: Any, note: Any) -> Any:
    items = []
    for item in generator:
        note(item)
        items.append(item)
        if len(items) > _MOST_AHEAD:
            refuse_if_reached("an iterator that adlab must run ahead of its loop has too many items", _LIST_IT)
    return items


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
