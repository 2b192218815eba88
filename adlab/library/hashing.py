"""Distinct keys that are known only at run time: what a set and a growing dict have in common."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from adlab.frontend.registry import intrinsic
from adlab.library.containers import growable
from adlab.library.core import Cx, is_known

_EMPTY = -1
_FEWEST_SLOTS = 16
_MIXER = np.int64(0x2545F4914F6CDD1D)


def _hash(key: Any) -> Any:
    """Equal numbers of any type hash alike. Whatever is not made of real numbers is told apart by `==` alone."""
    code = np.int64(0)
    if isinstance(key, tuple):
        for part in key:
            code = (code ^ (code >> 29)) * _MIXER + _hash(part)
    elif isinstance(key, int | float | np.integer | np.floating) and abs(float(key)) < 2.0**52:
        code = np.int64(float(key) * 1024)
    return code * _MIXER


def _first_slot(key: Any, count: Any) -> Any:
    code = _hash(key)
    return int((code ^ (code >> 32)) & (count - 1))


@intrinsic
def _integer_list(cx: Cx) -> Any:
    made = cx.heap.new_list()
    growable(cx, made, 0)
    return made


class Keys:
    """In the order of insertion. While their number is static they are searched in turn, so that a static key
    has a static position. After that, `slots` is a hash table of positions, or empty until the next insertion."""

    def __init__(self) -> None:
        self.listed: Any = []
        self.slots = _integer_list()

    def __len__(self) -> Any:
        return len(self.listed)

    def __contains__(self, key: Any) -> Any:
        return self._find(key) != _EMPTY

    def _watched(self, items: Any) -> Iterator[Any]:
        count = len(self.listed)
        for item in items:
            yield item
            if len(self.listed) != count:
                raise RuntimeError("a dict or set changed size during iteration")

    def _find(self, key: Any) -> Any:
        if isinstance(key, list | np.ndarray):
            raise TypeError(f"unhashable type: '{type(key).__name__}'")
        if is_known(len(self.listed)) or not self.slots:
            for position, other in enumerate(self.listed):
                if other == key:
                    return position
            return _EMPTY
        slot = _first_slot(key, len(self.slots))
        while self.slots[slot] != _EMPTY and self.listed[self.slots[slot]] != key:
            slot = (slot + 1) & (len(self.slots) - 1)
        return self.slots[slot]

    def _append(self, key: Any) -> None:
        self.listed.append(key)
        count = len(self.listed)
        if is_known(count):
            return
        first = count - 1
        if 2 * count > len(self.slots):
            first = 0
            self._drop_slots()
            size = _FEWEST_SLOTS
            while size < 4 * count:
                size *= 2
            for _ in range(size):
                self.slots.append(_EMPTY)
        for position in range(first, count):
            slot = _first_slot(self.listed[position], len(self.slots))
            while self.slots[slot] != _EMPTY:
                slot = (slot + 1) & (len(self.slots) - 1)
            self.slots[slot] = position

    def _remove_at(self, position: Any) -> Any:
        self._drop_slots()
        return self.listed.pop(position)

    def _drop_slots(self) -> None:
        while self.slots:
            self.slots.pop()
