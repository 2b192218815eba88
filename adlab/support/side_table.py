"""A table of what has been worked out from objects, whose entries last as long as those objects do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class SideTable(Generic[K, V]):
    """`table[key]` is `make(key)`, made at the first request, unless something else was put there.

    An entry is stored on its key. A `WeakKeyDictionary` would never drop one that refers to its key, as a derivative
    does to its primal.
    """

    def __init__(self, make: Callable[[K], V]) -> None:
        self._make = make

    def __contains__(self, key: K) -> bool:
        return self in _entries(key)

    def __getitem__(self, key: K) -> V:
        if self not in (entries := _entries(key)):
            entries[self] = self._make(key)
        found: V = entries[self]
        return found

    def __setitem__(self, key: K, value: V) -> None:
        _entries(key)[self] = value


def _entries(key: object) -> dict[object, Any]:
    entries: dict[object, Any] = vars(key).setdefault("_side_tables", {})
    return entries
