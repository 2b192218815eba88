"""`itertools`, and NumPy's iterators over indices."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from adlab.frontend.registry import implements
from adlab.ir.errors import CompileError
from adlab.library.core import static
from adlab.library.entries import refuse_if_reached
from adlab.library.iterators import Cursor, run_ahead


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
    items = run_ahead(iterable)
    items = _Buffered(items) if isinstance(iterable, list | np.ndarray) else items
    return tuple(Cursor(items) for _ in range(static(n)))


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
        if isinstance(iterable, list | np.ndarray) and end < len(items) and _has_changed(iterable, items, end):
            refuse_if_reached("a sequence changed while `groupby` ran over it", "give it a copy")


def _has_changed(source: Any, items: Any, position: Any) -> Any:
    if len(source) != len(items):
        return True
    old = items[position]
    return isinstance(old, int | float | np.number) and old != source[position] and not np.isnan(old)


@implements(itertools.cycle)
def _cycle(iterable: Any) -> Iterator[Any]:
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
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[Any]:
    if any(isinstance(iterable, Cursor) for iterable in iterables):
        raise CompileError("adlab does not support `zip_longest` of an iterator", hint="pass lists or slices")
    sequences = tuple(map(run_ahead, iterables))
    lengths = tuple(map(len, sequences))
    for k in range(max(lengths)):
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
    return _nested(tuple(map(_pool, iterables)) * repeat, ())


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
    return _choices(_pool(iterable), static(r), 0, 1, ())


@implements(itertools.combinations_with_replacement)
def _combinations_with_replacement(iterable: Any, r: Any) -> Any:
    return _choices(_pool(iterable), static(r), 0, 0, ())


@implements(itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> Any:
    pool = _pool(iterable)
    return _arrangements(pool, static(len(pool) if r is None else r))


def _arrangements(pool: Any, count: Any) -> Iterator[Any]:
    for index in itertools.product(range(len(pool)), repeat=count):
        if all(a != b for a, b in itertools.combinations(index, 2)):
            yield tuple(pool[k] for k in index)
