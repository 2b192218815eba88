"""`deque`, `defaultdict` and `Counter`, as made inside compiled code."""

from __future__ import annotations

import collections
from typing import Any

from adlab.frontend.host import call_python
from adlab.frontend.registry import imitates, implements, intrinsic
from adlab.library.core import Cx


@implements(collections.deque)
@imitates(collections.deque)
class Deque:
    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        self.items: Any = []
        self.maxlen = maxlen
        self.extend(iterable)

    def __real__(self) -> Any:
        return collections.deque(self.items, self.maxlen)

    def __len__(self) -> Any:
        return len(self.items)

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, collections.deque) and self.items == list(other)

    def __iter__(self) -> Any:
        return self.items

    def __array__(self) -> Any:
        return self.items

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.items[index] = value

    def append(self, value: Any) -> None:
        self.items.append(value)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            self.items.pop(0)

    def appendleft(self, value: Any) -> None:
        self.items.insert(0, value)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            self.items.pop()

    def extend(self, values: Any) -> None:
        for value in values:
            self.append(value)

    def pop(self) -> Any:
        return self.items.pop()

    def popleft(self) -> Any:
        return self.items.pop(0)

    def extendleft(self, values: Any) -> None:
        for value in list(values):
            self.appendleft(value)

    def __iadd__(self, values: Any) -> Any:
        self.extend(list(values))
        return self

    def rotate(self, n: Any = 1) -> None:
        if self.items:
            cut = -n % len(self.items)
            self.items[:] = self.items[cut:] + self.items[:cut]

    def copy(self) -> Any:
        return Deque(self.items, self.maxlen)

    def clear(self) -> None:
        self.items.clear()

    def reverse(self) -> None:
        self.items.reverse()

    def remove(self, value: Any) -> None:
        self.items.remove(value)


class _Wrapper:
    """A dict that differs only in what a missing key gives."""

    entries: Any

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.entries[key]

    def __contains__(self, key: Any) -> Any:
        return key in self.entries

    def __len__(self) -> Any:
        return len(self.entries)

    def __iter__(self) -> Any:
        return self.entries

    def __eq__(self, other: Any) -> Any:
        return self.entries == other

    def __getattr__(self, name: str) -> Any:
        return getattr(self.entries, name)


@implements(collections.defaultdict)
@imitates(collections.defaultdict)
class DefaultDict(_Wrapper):
    def __init__(self, default_factory: Any = None, *args: Any, **kwargs: Any) -> None:
        self.default_factory = default_factory
        self.entries = dict(*args, **kwargs)

    def __real__(self) -> Any:
        return collections.defaultdict(self.default_factory, self.entries)

    def __getitem__(self, key: Any) -> Any:
        if self.default_factory is not None and key not in self.entries:
            self.entries[key] = self.default_factory()
        return self.entries[key]

    def copy(self) -> Any:
        return DefaultDict(self.default_factory, self.entries)

    def __ior__(self, other: Any) -> Any:
        self.entries.update(other)
        return self

    def __or__(self, other: Any) -> Any:
        return self.copy().__ior__(other)


@implements(collections.Counter)
@intrinsic
def _counter(cx: Cx, *args: Any, **kwargs: Any) -> Any:
    """Python can count what it is given, but an empty one may be about to add up differentiated values."""
    return call_python(cx, collections.Counter, args, kwargs) if args or kwargs else cx.call(Counter)


@imitates(collections.Counter)
class Counter(_Wrapper):
    def __init__(self) -> None:
        self.entries = dict()  # noqa: C408  A display in the library is never a table.

    def __real__(self) -> Any:
        return collections.Counter(self.entries)

    def __getitem__(self, key: Any) -> Any:
        return self.entries.get(key, 0)

    def __delitem__(self, key: Any) -> None:
        self.entries.pop(key, None)

    def update(self, other: Any) -> None:
        for key, count in other.items() if isinstance(other, dict) else ((key, 1) for key in other):
            self[key] += count

    def copy(self) -> Any:
        made = Counter()
        made.update(self)
        return made

    def total(self) -> Any:
        return sum(self.entries.values())

    def most_common(self, n: Any = None) -> Any:
        return sorted(self.entries.items(), key=lambda entry: entry[1], reverse=True)[:n]
