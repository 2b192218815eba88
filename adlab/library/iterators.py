"""`range`, and the builtins and `itertools` functions that make iterators."""

from __future__ import annotations

import itertools
import operator
import types
from collections import abc
from collections.abc import Iterator
from typing import Any

import numpy as np

from adlab.frontend.registry import foldable, imitates, implements, intrinsic, method
from adlab.frontend.values import CONTENT, Generator, Range, is_static, number
from adlab.ir.errors import CompileError
from adlab.library.core import Cx, as_integer, static

foldable(range)
_SEQUENCES = (np.ndarray, tuple, list, range, str)
_KEYED: Any = (abc.Mapping, abc.MappingView, abc.Set)


@implements(range)
@intrinsic
def _range(cx: Cx, first: Any, *rest: Any) -> Any:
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
def _reversed(sequence: Any) -> Any:
    if _defines(sequence, "__reversed__"):
        return sequence.__reversed__()
    if isinstance(sequence, _KEYED):
        sequence = list(sequence)
    if isinstance(sequence, range):
        last = sequence.stop - 1 if sequence.step == 1 else sequence.start + (len(sequence) - 1) * sequence.step
        return range(last, sequence.start - sequence.step, -sequence.step)
    return (
        sequence[::-1]
        if isinstance(sequence, np.ndarray | tuple)
        else (sequence[k] for k in reversed(range(len(sequence))))
    )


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
        return self.position < len(self.sequence)

    def take(self) -> Any:
        self.position += 1
        return self.sequence[self.position - 1]

    def __iter__(self) -> Iterator[Any]:
        while self.has_next():
            yield self.take()


def _relay(iterable: Any) -> Iterator[Any]:
    yield from iterable


@implements(iter)
def _iter(iterable: Any) -> Any:
    if isinstance(iterable, abc.Iterator):
        return iterable
    if isinstance(iterable, _KEYED):
        return Cursor(list(iterable))
    return Cursor(iterable) if isinstance(iterable, _SEQUENCES) else _relay(iterable)


@implements(itertools.tee)
def _tee(iterable: Any, n: Any = 2) -> Any:
    items = _run_ahead(iterable)
    return tuple(Cursor(items) for _ in range(static(n)))


@implements(next)
def _next(iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, Cursor) and iterator.has_next():
        return iterator.take()
    if _defines(iterator, "__next__") and not default:
        return iterator.__next__()
    if isinstance(iterator, list | dict | str):
        raise TypeError(f"'{type(iterator).__name__}' object is not an iterator")
    for item in () if isinstance(iterator, Cursor) else iterator:
        return item
    if not default:
        raise StopIteration
    return default[0]


@implements(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Iterator[Any]:
    if isinstance(iterable, np.ndarray | range):
        # By position, so that the count is the loop's own counter and need not be carried or taped.
        for k in range(len(iterable)):
            yield k + start, iterable[k]
    else:
        for item in iterable:
            yield start, item
            start += 1


def _indexable(iterable: Any) -> Any:
    return iterable if isinstance(iterable, _SEQUENCES) else list(iterable)


@implements(zip)
def _zip(*iterables: Any, strict: Any = False) -> Any:
    lazy = tuple(k for k, iterable in enumerate(iterables) if isinstance(iterable, types.GeneratorType))
    if any(isinstance(iterable, Cursor) for iterable in iterables):
        return _zip_in_step(lazy[0] if lazy else len(iterables), iterables, strict)
    return _zip_driven_by(lazy[0], iterables, strict) if lazy else _zip_by_position(iterables, strict)


def _zip_in_step(driver: Any, iterables: Any, strict: Any) -> Iterator[Any]:
    """Each cursor moves just as far as in Python, since it may be given twice or be used again."""
    if strict:
        raise CompileError("adlab does not support `strict` when `zip` is given an iterator", hint="pass lists")
    cursors = tuple(
        iterable if k == driver or isinstance(iterable, Cursor) else Cursor(_run_ahead(iterable))
        for k, iterable in enumerate(iterables)
    )
    before, after = cursors[:driver], cursors[driver + 1 :]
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
    others = tuple(_run_ahead(iterable) for k, iterable in enumerate(iterables) if k != driver)
    count, position = min(tuple(map(len, others))) if others else 2**62, 0
    if count or strict:
        for item in iterables[driver]:
            if strict and position == count:
                raise ValueError("zip() arguments have different lengths")
            row = tuple(other[position] for other in others)
            yield (*row[:driver], item, *row[driver:])
            position += 1
            if position == count and not strict:
                return
    if strict and any(len(other) != position for other in others):
        raise ValueError("zip() arguments have different lengths")


def _run_ahead(iterable: Any) -> Any:
    if not isinstance(iterable, types.GeneratorType):
        return _indexable(iterable)
    items = list(map(_as_it_is_now, iterable))
    _forbid_resuming(iterable)
    return items


@intrinsic
def _forbid_resuming(cx: Cx, generator: Generator) -> None:
    """Python might have left some items in it."""
    cx.heap.write(generator.started, CONTENT, True)


def _as_it_is_now(item: Any) -> Any:
    """A generator may go on to change what it has yielded. The copy is read-only, since a write would be lost."""
    if isinstance(item, np.ndarray):
        return np.broadcast_to(item.copy(), item.shape)
    return tuple(map(_as_it_is_now, item)) if type(item) is tuple else item


def _zip_by_position(iterables: Any, strict: Any) -> Iterator[Any]:
    sequences = tuple(map(_indexable, iterables))
    count = min(tuple(map(len, sequences))) if sequences else 0
    fixed = tuple(sequence for sequence in sequences if _is_aggregate(sequence))
    if fixed:
        # Unrolled, so that unlike items can be told apart.
        for k, _ in enumerate(fixed[0]):
            if k < count:
                yield tuple(sequence[k] for sequence in sequences)
    else:
        for k in range(count):
            yield tuple(sequence[k] for sequence in sequences)
    if strict and any(len(sequence) != count for sequence in sequences):
        raise ValueError("zip() arguments have different lengths")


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
def _map(function: Any, first: Any, *others: Any) -> Iterator[Any]:
    if others:
        for items in zip(first, *others):  # noqa: B905
            yield function(*items)
    else:
        for item in first:
            yield function(item)


@implements(filter)
def _filter(function: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


@implements(itertools.starmap)
def _starmap(function: Any, iterable: Any) -> Iterator[Any]:
    for items in iterable:
        yield function(*items)


@implements(itertools.chain.from_iterable, (itertools.chain, "*"))
def _flatten(iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@implements(itertools.chain)
def _chain(*iterables: Any) -> Any:
    return _flatten(iterables)


@implements(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@implements(itertools.repeat)
def _repeat(item: Any, times: Any = 2**62) -> Iterator[Any]:
    for _ in range(times):
        yield item


@implements(itertools.islice)
def _islice(iterable: Any, *bounds: Any) -> Iterator[Any]:
    key = slice(*bounds)
    start, step = key.start or 0, key.step or 1
    if key.stop is None or key.stop > 0:
        for k, item in enumerate(iterable):
            if k >= start and (k - start) % step == 0:
                yield item
            if key.stop is not None and k + 1 >= key.stop:
                return


@implements(itertools.takewhile)
def _takewhile(predicate: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@implements(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    if initial is not None:
        yield initial
    for item in iterable:
        initial = item if initial is None else initial + item if func is None else func(initial, item)
        yield initial


@implements(itertools.pairwise)
def _pairwise(iterable: Any) -> Iterator[Any]:
    if isinstance(iterable, np.ndarray | range):
        for k in range(len(iterable) - 1):
            yield iterable[k], iterable[k + 1]
    else:
        earlier: Any = None
        for item in iterable:
            if earlier is not None:
                yield earlier[0], item
            earlier = (item,)


@implements(itertools.dropwhile)
def _dropwhile(predicate: Any, iterable: Any) -> Iterator[Any]:
    started = False
    for item in iterable:
        if started or not predicate(item):
            started = True
            yield item


@implements(itertools.groupby)
def _groupby(iterable: Any, key: Any = None) -> Iterator[Any]:
    items = list(iterable)
    labels = items if key is None else [key(item) for item in items]
    start = 0
    for end in range(1, len(items) + 1):
        if end == len(items) or labels[end] != labels[start]:
            yield labels[start], Cursor(items[start:end])
            start = end


@implements(itertools.cycle)
def _cycle(iterable: Any) -> Iterator[Any]:
    items = _indexable(iterable)
    while len(items):
        yield from items


@implements(itertools.compress)
def _compress(data: Any, selectors: Any) -> Any:
    return (item for item, keep in zip(data, selectors) if keep)  # noqa: B905


@implements(itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[Any]:
    if any(isinstance(iterable, Cursor) for iterable in iterables):
        raise CompileError("adlab does not support `zip_longest` of an iterator", hint="pass lists or slices")
    sequences = tuple(map(_run_ahead, iterables))
    for k in range(max(tuple(map(len, sequences)))):
        yield tuple(sequence[k] if k < len(sequence) else fillvalue for sequence in sequences)


def _nested(pools: Any, prefix: Any) -> Iterator[Any]:
    if not pools:
        yield prefix
    else:
        for item in pools[0]:
            yield from _nested(pools[1:], (*prefix, item))


@implements(itertools.product)
def _product(*iterables: Any, repeat: Any = 1) -> Any:
    return _nested(tuple(map(_indexable, iterables)) * repeat, ())


@implements(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    return _nested(tuple(map(range, shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)), ())


@implements(np.ndenumerate)
def _ndenumerate(a: Any) -> Any:
    return ((index, a[index]) for index in np.ndindex(a.shape))


def _choices(pool: Any, count: Any, first: Any, gap: Any, prefix: Any) -> Iterator[Any]:
    if count == 0:
        yield prefix
    else:
        for k in range(first, len(pool)):
            yield from _choices(pool, count - 1, k + gap, gap, (*prefix, pool[k]))


@implements(itertools.combinations)
def _combinations(iterable: Any, r: Any) -> Any:
    return _choices(_indexable(iterable), static(r), 0, 1, ())


@implements(itertools.combinations_with_replacement)
def _combinations_with_replacement(iterable: Any, r: Any) -> Any:
    return _choices(_indexable(iterable), static(r), 0, 0, ())


@implements(itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> Iterator[Any]:
    pool = _indexable(iterable)
    count = static(len(pool) if r is None else r)
    for index in itertools.product(range(len(pool)), repeat=count):
        if all(a != b for a, b in itertools.combinations(index, 2)):
            yield tuple(pool[k] for k in index)
