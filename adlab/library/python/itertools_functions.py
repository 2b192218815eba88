"""`itertools`, and NumPy's iterators over indices."""

from __future__ import annotations

import itertools
import numbers
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import require_extents, static
from adlab.library.python.comparisons import is_or_equals
from adlab.library.python.entries import refuse_if_reached
from adlab.library.python.iterators import Cursor, checked_iterable, indexable
from adlab.library.python.zipping import finite, run_ahead
from adlab.values.abstract import Marker
from adlab.values.registry import implements

_NO_TOTAL = Marker("no total")
_DEEPEST = 16
"""Each place in a combination is a nested loop."""


def _size(count: Any) -> Any:
    count = static(operator.index(count))
    if count < 0:
        raise ValueError("r must be non-negative")
    if count > _DEEPEST:
        raise CompileError("adlab does not support such long combinations", hint="loop over indices")
    return count


class _Buffered:
    """A sequence whose items stay as they were when the first iterator came to them."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.seen: Any = []

    def __len__(self) -> Any:
        return max(len(self.seen), len(self.source))

    def __getitem__(self, position: Any) -> Any:
        if position == len(self.seen):
            self.seen.append(self.source[position])
        return self.seen[position]


@implements(itertools.tee)
def _tee(iterable: Any, n: Any = 2) -> Any:
    if n < 0:
        raise ValueError("n must be >= 0")
    (items,) = run_ahead(finite(iterable))
    items = indexable(items)
    items = _Buffered(items) if isinstance(iterable, list | np.ndarray) else items
    return tuple(Cursor(items) for _ in range(static(n)))


@implements(itertools.starmap)
def _starmap(function: Any, iterable: Any) -> Any:
    return map(lambda items: function(*items), iterable)  # noqa: C417


@implements(itertools.chain.from_iterable, (itertools.chain, "*"))
def _flatten(iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@implements(itertools.chain)
def _chain(*iterables: Any) -> Any:
    return _flatten(iterables)


@implements(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    if not (isinstance(start, numbers.Number) and isinstance(step, numbers.Number)):
        raise CompileError("adlab can count only with numbers", hint="use a `while` loop")
    return _counting(start, step)


def _counting(start: Any, step: Any) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@implements(itertools.repeat)
def _repeat(object: Any, times: Any = ...) -> Any:
    return _forever(object) if times is ... else (object for _ in range(times))


def _forever(item: Any) -> Iterator[Any]:
    while True:
        yield item


@implements(itertools.islice)
def _islice(iterable: Any, /, *bounds: Any) -> Any:
    key = slice(*bounds)
    start, step = 0 if key.start is None else _bound(key.start), 1 if key.step is None else _bound(key.step)
    if step == 0:
        raise ValueError("Step for islice() must be a positive integer or None.")
    return _sliced(checked_iterable(iterable), start, None if key.stop is None else max(start, _bound(key.stop)), step)


def _bound(index: Any) -> Any:
    if not hasattr(type(index), "__index__") or operator.index(index) < 0:
        raise ValueError("Indices for islice() must be None or an integer: 0 <= x <= sys.maxsize.")
    return operator.index(index)


def _sliced(iterable: Any, start: Any, stop: Any, step: Any) -> Iterator[Any]:
    if stop is None or stop > 0:
        for k, item in enumerate(iterable):
            if k >= start and (k - start) % step == 0:
                yield item
            if stop is not None and k + 1 >= stop:
                return


@implements(itertools.takewhile)
def _takewhile(predicate: Any, iterable: Any) -> Any:
    return _taking(predicate, checked_iterable(iterable))


def _taking(predicate: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@implements(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return _accumulated(checked_iterable(iterable), operator.add if func is None else func, initial)


def _accumulated(iterable: Any, function: Any, initial: Any) -> Iterator[Any]:
    total = _NO_TOTAL if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is _NO_TOTAL else function(total, item)
        yield total


@implements(itertools.pairwise)
def _pairwise(iterable: Any) -> Any:
    return _pairs(checked_iterable(iterable))


def _pairs(iterable: Any) -> Iterator[Any]:
    earlier: Any = None
    if isinstance(iterable, np.ndarray | range):
        if len(iterable):
            earlier = iterable[0]
            for k in range(1, len(iterable)):
                item = iterable[k]
                yield earlier, item
                earlier = item
    else:
        for item in iterable:
            if earlier is not None:
                yield earlier[0], item
            earlier = (item,)


@implements(itertools.dropwhile)
def _dropwhile(predicate: Any, iterable: Any) -> Any:
    return _dropping(predicate, checked_iterable(iterable))


def _dropping(predicate: Any, iterable: Any) -> Iterator[Any]:
    started = False
    for item in iterable:
        if started or not predicate(item):
            started = True
            yield item


@implements(itertools.filterfalse)
def _filterfalse(function: Any, iterable: Any) -> Any:
    return filter(lambda item: not (item if function is None else function(item)), iterable)


@implements(itertools.groupby)
def _groupby(iterable: Any, key: Any = None) -> Any:
    return _groups(finite(iterable), key)


def _groups(iterable: Any, key: Any) -> Iterator[Any]:
    (pairs,) = run_ahead((item if key is None else key(item), item) for item in iterable)
    start = 0
    for end in range(1, len(pairs) + 1):
        if end == len(pairs) or not is_or_equals(pairs[start][0], pairs[end][0]):
            yield pairs[start][0], Cursor([item for _, item in pairs[start:end]])
            start = end


@implements(itertools.cycle)
def _cycle(iterable: Any) -> Any:
    return _cycling(checked_iterable(iterable))


def _cycling(iterable: Any) -> Iterator[Any]:
    items: Any = iterable
    if not isinstance(iterable, tuple | range | str):
        items = []
        for item in iterable:
            items.append(item)
            yield item
    while len(items):
        yield from items


@implements(itertools.compress)
def _compress(data: Any, selectors: Any) -> Any:
    return (item for item, keep in zip(data, selectors) if keep)  # noqa: B905


@implements(itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Any:
    if any(isinstance(iterable, Cursor) for iterable in iterables):
        raise CompileError("adlab does not support `zip_longest` of an iterator", hint="pass lists or slices")
    return _padded(tuple(map(finite, iterables)), fillvalue)


def _padded(iterables: Any, fillvalue: Any) -> Iterator[Any]:
    sequences = run_ahead(*iterables)
    lengths = tuple(map(len, sequences))
    for k in range(max(lengths, default=0)):
        yield tuple(sequence[k] if k < len(sequence) else fillvalue for sequence in sequences)
        if tuple(map(len, sequences)) != lengths:
            refuse_if_reached("a list changed length while `zip_longest` ran over it", "use a `while` loop")


def _pool(iterable: Any) -> Any:
    """The items as they are now. The rows of a matrix are views, and so go on changing with it."""
    if isinstance(iterable, np.ndarray):
        return iterable.copy() if iterable.ndim == 1 else iterable
    return iterable if isinstance(iterable, tuple | range | str) else list(iterable)


def _nested(pools: Any, prefix: Any) -> Iterator[Any]:
    if not pools:
        yield prefix
    else:
        for item in pools[0]:
            yield from _nested(pools[1:], (*prefix, item))


@implements(itertools.product)
def _product(*iterables: Any, repeat: Any = 1) -> Any:
    return _nested(tuple(map(_pool, iterables)) * _size(repeat), ())


@implements(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    require_extents(extents)
    return _nested(tuple(map(range, extents)), ())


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
    return _choices(_pool(iterable), _size(r), 0, 1, ())


@implements(itertools.combinations_with_replacement)
def _combinations_with_replacement(iterable: Any, r: Any) -> Any:
    return _choices(_pool(iterable), _size(r), 0, 0, ())


@implements(itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> Any:
    pool = _pool(iterable)
    return _arrangements(pool, _size(len(pool) if r is None else r))


def _arrangements(pool: Any, count: Any) -> Iterator[Any]:
    for index in itertools.product(range(len(pool)), repeat=count):
        if all(a != b for a, b in itertools.combinations(index, 2)):
            yield tuple(pool[k] for k in index)
