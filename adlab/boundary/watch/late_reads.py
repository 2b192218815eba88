"""State that Python changed while it was hidden, and that compiled code turns out to read.

A program ends at a call whose type is not known yet, so it does not yet read what the lines after that call do. If an
earlier call has put a number there, the next compile would take that number for one of its inputs, with no derivative.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from adlab.boundary.replies import UNCHANGED, describe
from adlab.boundary.shares import How, Share, facts_from
from adlab.boundary.snapshots import contents
from adlab.boundary.watch.outside_state import Inventory, OutsideState, Touch
from adlab.values.abstract import ITEMS, Items
from adlab.values.profile import NewType, Question
from adlab.values.templates import join


def require_none_read_late(state: OutsideState) -> None:
    """Before a run that is a restart. The changes stay as they are, since the program reads them only afterwards."""
    if not state.touched or (before := state.earlier_inventory) is None:
        return
    shares: dict[Question, tuple[Share, ...]] = {}
    types: dict[Question, Any] = {}
    for touch, share, value in _late_reads(state, before):
        shares[touch.call] = (*shares.get(touch.call, ()), share)
        if share.how is How.ASSIGNS:
            shares[touch.call] += (share._replace(how=How.READS),)
            types[touch.call[0], (touch.name, share)] = join(describe(UNCHANGED), describe(value))
    if shares:
        raise NewType(facts_from(shares) | types, touch.refusal)


def _late_reads(state: OutsideState, before: Inventory) -> Iterator[tuple[Touch, Share, Any]]:
    now = state.inventory
    for key, touch in state.touched.items():
        for place in now.places_at(key):
            if place not in before.places_at(key) and _is_new(place.read(), touch):
                yield touch, Share(How.ASSIGNS, (), place), place.read()
        if key in now.paths and key not in before.paths:
            for field, value in contents(touch.thing).items():
                is_items = field is ITEMS and isinstance(touch.thing, list)
                if any(_is_new(part, touch) for part in (value if is_items else [value])):
                    yield touch, Share(How.ASSIGNS, now.paths[key], field), Items(tuple(value)) if is_items else value
        for path, array, _ in now.arrays.get(key, ()) if key not in before.arrays else ():
            if array.flags.writeable:
                yield touch, Share(How.WRITES_ARRAY, path), None


def _is_new(value: Any, touch: Touch) -> bool:
    """Where there was too much to take a snapshot of, anything but code may be."""
    return not callable(value) if touch.before is None else id(value) not in touch.before
