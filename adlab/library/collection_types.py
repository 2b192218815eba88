"""`deque` and `defaultdict`, as made inside compiled code."""

from __future__ import annotations

import collections
from typing import Any

from adlab.frontend.registry import implements


@implements(collections.deque)
class Deque:
    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        self.items: Any = []
        self.maxlen = maxlen
        self.extend(iterable)

    def __len__(self) -> Any:
        return len(self.items)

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


@implements(collections.defaultdict)
class DefaultDict:
    def __init__(self, default_factory: Any = None, *args: Any, **kwargs: Any) -> None:
        self.default_factory = default_factory
        self.entries = dict(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        if self.default_factory is not None and key not in self.entries:
            self.entries[key] = self.default_factory()
        return self.entries[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def __contains__(self, key: Any) -> Any:
        return key in self.entries

    def __len__(self) -> Any:
        return len(self.entries)

    def __iter__(self) -> Any:
        return self.entries

    def __getattr__(self, name: str) -> Any:
        return getattr(self.entries, name)
