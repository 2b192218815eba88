"""Distinct keys that are known only at run time: what a set and a growing dict have in common."""

from __future__ import annotations

import dis
import inspect
import itertools
import numbers
from types import CodeType
from typing import Any

import numpy as np

from adlab.frontend.calls import bind, closure_of
from adlab.frontend.reads import class_member
from adlab.frontend.specialise import call_specialised
from adlab.ir.errors import CompileError
from adlab.ir.types import OBJECT
from adlab.library.core import Cx, is_known
from adlab.library.python.comparisons import is_or_equals
from adlab.library.python.containers import growable
from adlab.library.python.entries import refuse_if_reached
from adlab.source.packages import is_foreign, is_users
from adlab.values.abstract import Obj, python_type
from adlab.values.registry import Intrinsic, as_seen, intrinsic, storing_intrinsic
from adlab.values.templates import CallDescriber, hole_types, things_in

_EMPTY, _VACATED = -1, -2
_GAPS, _FIRST, _USED_SLOTS, _CHANGES = range(4)
_NUMBERS: Any = (numbers.Number, np.bool_)
_FEWEST_SLOTS = 16
_MIXER = np.int64(0x2545F4914F6CDD1D)


def _mixed(code: Any) -> Any:
    return (code ^ (code >> 32)) * _MIXER


def _hash(key: Any) -> Any:
    """Equal numbers of any type hash alike. Whatever is not made of numbers is told apart by `==` alone."""
    code = np.int64(0)
    if isinstance(key, tuple):
        for part in key:
            code = _mixed(code) + _hash(part)
    elif isinstance(key, _NUMBERS) and abs(real := float(key.real)) < 2.0**63:
        whole = np.int64(real)
        code = whole + _mixed(np.int64((real - float(whole)) * 2.0**62))
    return _mixed(code)


def _first_slot(key: Any, count: Any) -> Any:
    code = _mixed(_hash(key))
    return int((code ^ (code >> 32)) & (count - 1))


def _require_hashable(cx: Cx, key: Any) -> None:
    """Keys are told apart by `==` alone, and not as often as in Python. So their methods must only give answers."""
    cls = as_seen(python_type(key))
    if cls.__hash__ is None:
        cx.fail(TypeError(f"unhashable type: '{cls.__name__}'"))
    for part in key if isinstance(key, tuple) else ():
        cx.call(require_hashable, part)
    for name in () if is_foreign(cls) and not isinstance(key, Obj) else ("__hash__", "__eq__"):
        class_member(cx, cls, name)
        if inspect.isfunction(hook := getattr(cls, name)) and _does_more_than_answer(hook.__code__):
            problem = f"a `{cls.__name__}` is used as a key, and its `{name}` may raise or change something"
            raise CompileError(problem, hint="use a tuple of its fields as the key")


require_hashable = Intrinsic(_require_hashable, looks_inside=False)


def _does_more_than_answer(code: CodeType) -> bool:
    names = [instruction.opname for instruction in dis.get_instructions(code)]
    drops_a_result = any(a.startswith("CALL") and b == "POP_TOP" for a, b in itertools.pairwise(names))
    return drops_a_result or any(name.startswith(("STORE", "DELETE", "RAISE")) and "FAST" not in name for name in names)


@intrinsic
def integer_list(cx: Cx) -> Any:
    made = cx.heap.new_list()
    growable(cx, made, 0)
    return made


@storing_intrinsic
def _out_of_line(cx: Cx, function: Any, *args: Any) -> Any:
    """Compiled once for each type of key, and not at each use. Keys that may run the user's code stay in line."""
    closure, parts = closure_of(cx, function), CallDescriber().describe(args)
    classes = (thing if isinstance(thing, type) else type(thing) for thing in things_in(parts))
    if cx.parallel or any(map(is_users, classes)) or OBJECT in hole_types(parts):
        return cx.call(function, *args)
    return call_specialised(cx, closure, bind(cx, closure, args, {}))


def _search(listed: Any, key: Any) -> Any:
    for position, other in enumerate(listed):
        if is_or_equals(other, key):
            return position
    return _EMPTY


def _probe(listed: Any, slots: Any, key: Any) -> Any:
    if not slots:
        return _search(listed, key)
    slot = _first_slot(key, len(slots))
    while slots[slot] == _VACATED or (slots[slot] != _EMPTY and not is_or_equals(listed[slots[slot]], key)):
        slot = (slot + 1) & (len(slots) - 1)
    return slots[slot]


def _index_last(listed: Any, slots: Any, slot_of: Any, counts: Any) -> None:
    """Give a slot to the last position, or to all of them if the table is too full."""
    first = len(listed) - 1
    while len(slot_of) < len(listed):
        slot_of.append(0)
    if 2 * counts[_USED_SLOTS] >= len(slots):
        first, size, counts[_USED_SLOTS] = 0, _FEWEST_SLOTS, 0
        slots.clear()
        while size < 4 * len(listed):
            size *= 2
        for _ in range(size):
            slots.append(_EMPTY)
    for position in range(first, len(listed)):
        if slot_of[position] != _VACATED:
            slot = _first_slot(listed[position], len(slots))
            while slots[slot] >= 0:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot], slot_of[position] = position, slot
            counts[_USED_SLOTS] += 1


class Keys:
    """In the order of insertion. While their number is static they are searched in turn, so that a static key
    has a static position. After that, `slots` is a hash table of positions, or empty until the next insertion.

    `slot_of` leads back from a position to its slot. A key that is removed from the hash table leaves a gap, and the
    gaps are closed once they outnumber the keys. The counts are in an array because a list that holds this object
    holds a copy of its fields.
    """

    def __init__(self) -> None:
        self.listed: Any = []
        self.slots, self.slot_of = integer_list(), integer_list()
        self.counts = np.zeros(4, np.int64)

    def __len__(self) -> Any:
        count = len(self.listed)
        return count if is_known(count) else count - int(self.counts[_GAPS])

    def __contains__(self, key: Any) -> Any:
        return self._find(key) != _EMPTY

    def _columns(self) -> Any:
        """The lists that have an item for each position."""
        return (self.listed,)

    def _is_gap(self, position: Any) -> Any:
        return position < len(self.slot_of) and self.slot_of[position] == _VACATED

    def _first(self) -> Any:
        return 0 if is_known(len(self.listed)) else int(self.counts[_FIRST])

    def _occupied(self) -> Any:
        return [position for position in range(len(self.listed)) if not self._is_gap(position)]

    def _stamp(self) -> Any:
        return len(self), self.counts[_CHANGES]

    def _require_unchanged(self, stamp: Any) -> None:
        require_same_keys(len(self) == stamp[0], self.counts[_CHANGES] == stamp[1], isinstance(self, dict))

    def _find(self, key: Any) -> Any:
        require_hashable(key)
        if is_known(len(self.listed)):
            return _search(self.listed, key)
        return _out_of_line(_probe, self.listed, self.slots, key)

    def _append(self, key: Any) -> None:
        self.listed.append(key)
        self.counts[_CHANGES] += 1
        if not is_known(len(self.listed)):
            _out_of_line(_index_last, self.listed, self.slots, self.slot_of, self.counts)

    def _remove_at(self, position: Any) -> None:
        self.counts[_CHANGES] += 1
        if is_known(len(self.listed)) or not self.slots:
            for column in self._columns():
                column.pop(position)
            return
        self.slots[self.slot_of[position]] = _VACATED
        self.slot_of[position] = _VACATED
        self.counts[_GAPS] += 1
        if self.counts[_GAPS] > len(self):
            self._close_gaps()
        # `popitem` must find both ends at once.
        while self.slot_of and self.slot_of[-1] == _VACATED:
            for column in (self.slot_of, *self._columns()):
                column.pop()
            self.counts[_GAPS] -= 1
        while self._is_gap(self._first()):
            self.counts[_FIRST] += 1

    def _close_gaps(self) -> None:
        """They move to the end."""
        kept = 0
        for position in range(len(self.listed)):
            slot = self.slot_of[position]
            if slot != _VACATED:
                for column in self._columns():
                    column[kept] = column[position]
                self.slot_of[position] = _VACATED
                self.slot_of[kept], self.slots[slot] = slot, kept
                kept += 1
        self.counts[_FIRST] = 0

    def clear(self) -> None:
        self.counts[_CHANGES] += len(self)
        for column in (self.slot_of, *self._columns()):
            column.clear()
        self.counts[_GAPS] = self.counts[_FIRST] = 0
        self.slots.clear()
        self.counts[_USED_SLOTS] = 0


def require_same_keys(is_as_long: Any, has_same_keys: Any, is_dict: Any) -> None:
    """With other keys but as many, what CPython's loop does next depends on the layout of its hash table."""
    if not is_as_long:
        raise RuntimeError(f"{'dictionary' if is_dict else 'Set'} changed size during iteration")
    if not has_same_keys:
        refuse_if_reached("keys are removed and added while a loop runs over them", "loop over a `list` of them")
