"""Sets, as made inside compiled code. A `frozenset` is a constant."""

from __future__ import annotations

from collections import abc
from typing import Any

import numpy as np

from adlab.frontend.host import call_python
from adlab.frontend.machine import list_items
from adlab.frontend.registry import imitates, implements, intrinsic
from adlab.frontend.values import Items, Opaque, is_static
from adlab.library.core import Cx, static
from adlab.library.hashing import Keys


@implements(frozenset)
def _frozenset(items: Any = ()) -> Any:
    return frozenset(static(tuple(items), "a frozenset's elements"))


@implements(set)
@intrinsic
def _set(cx: Cx, items: Any = ()) -> Any:
    return call_python(cx, set, [items], {}) if isinstance(items, Opaque) else cx.call(Set, items)


@intrinsic
def _in_order(cx: Cx, listed: Any) -> Any:
    items = list_items(listed)
    if isinstance(items, Items) and is_static(items.values):
        return tuple(set(items.values))
    return cx.call(_integers_rising, listed)


def _integers_rising(listed: Any) -> Any:
    """Python promises no order, but programs come to rely on the one that it gives to small integers."""
    ordered = list(listed)
    if ordered and isinstance(ordered[0], int | np.integer):
        return sorted(ordered)
    return ordered


class SetOperators:
    """For any class with `__len__`, `__iter__` and `__contains__`."""

    def __or__(self: Any, other: Any) -> Any:
        return Set(self).union(other)

    def __and__(self: Any, other: Any) -> Any:
        return Set(item for item in self if item in other)

    def __sub__(self: Any, other: Any) -> Any:
        return Set(item for item in self if item not in other)

    def __rsub__(self: Any, other: Any) -> Any:
        return Set(item for item in other if item not in self)

    def __xor__(self: Any, other: Any) -> Any:
        return (self - other) | (other - self)

    __ror__, __rand__, __rxor__ = __or__, __and__, __xor__

    def __le__(self: Any, other: Any) -> Any:
        return all(item in other for item in self)

    def __ge__(self: Any, other: Any) -> Any:
        return all(item in self for item in other)

    def __lt__(self: Any, other: Any) -> Any:
        return len(self) < len(other) and self <= other

    def __gt__(self: Any, other: Any) -> Any:
        return len(self) > len(other) and self >= other

    def __eq__(self: Any, other: Any) -> Any:
        return isinstance(other, abc.Set) and len(self) == len(other) and self <= other

    def isdisjoint(self: Any, other: Any) -> Any:
        return not any(item in self for item in other)


@imitates(set)
class Set(SetOperators, Keys):
    def __init__(self, items: Any = ()) -> None:
        Keys.__init__(self)
        self.update(items)

    def __real__(self) -> Any:
        return set(self.listed)

    def __iter__(self) -> Any:
        return self._watched(_in_order(self.listed))

    def add(self, item: Any) -> None:
        if item not in self:
            self._append(item)

    def discard(self, item: Any) -> None:
        position = self._find(item)
        if position >= 0:
            self._remove_at(position)

    def remove(self, item: Any) -> None:
        position = self._find(item)
        if position < 0:
            raise KeyError(item)
        self._remove_at(position)

    def pop(self) -> Any:
        for item in self:
            self.remove(item)
            return item
        raise KeyError("pop from an empty set")

    def clear(self) -> None:
        self.listed.clear()
        self._drop_slots()

    def copy(self) -> Any:
        return Set(self.listed)

    def update(self, *others: Any) -> None:
        for other in others:
            for item in other:
                self.add(item)

    def difference_update(self, *others: Any) -> None:
        for other in others:
            for item in list(other):
                self.discard(item)

    def intersection_update(self, *others: Any) -> None:
        for other in others:
            self.difference_update(self - Set(other))

    def union(self, *others: Any) -> Any:
        return _changed(self.copy(), Set.update, others)

    def difference(self, *others: Any) -> Any:
        return _changed(self.copy(), Set.difference_update, others)

    def intersection(self, *others: Any) -> Any:
        return _changed(self.copy(), Set.intersection_update, others)

    def symmetric_difference(self, other: Any) -> Any:
        return self ^ Set(other)

    def issubset(self, other: Any) -> Any:
        return self <= Set(other)

    def issuperset(self, other: Any) -> Any:
        return self >= other

    def __ior__(self, other: Any) -> Any:
        return _changed(self, Set.update, (other,))

    def __isub__(self, other: Any) -> Any:
        return _changed(self, Set.difference_update, (other,))

    def __iand__(self, other: Any) -> Any:
        return _changed(self, Set.intersection_update, (other,))

    def __ixor__(self, other: Any) -> Any:
        common = self & other
        return _changed(self.__ior__(other), Set.difference_update, (common,))


def _changed(target: Any, change: Any, others: Any) -> Any:
    change(target, *others)
    return target
