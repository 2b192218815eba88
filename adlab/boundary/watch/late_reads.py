"""State that Python changed while it was hidden, and that compiled code turns out to read.

A program ends at a call whose type is not known yet, so it does not yet read what the lines after that call do. If an
earlier call has put a number there, the next compile would take that number for one of its inputs, with no derivative.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from adlab.boundary.host_log import HostLog
from adlab.boundary.replies import UNCHANGED, Held, describe
from adlab.boundary.shares import How, Share, facts_from
from adlab.boundary.snapshots import contents, has_changed
from adlab.boundary.watch.outside_state import Inventory, OutsideState, Touch
from adlab.ir.types import OBJECT
from adlab.values.abstract import Items
from adlab.values.profile import NewType, Question
from adlab.values.templates import Hole, Template, inner_templates, join


def require_none_read_late(log: HostLog) -> None:
    """Before a run that is a restart. The changes stay as they are, since the program reads them only afterwards."""
    state = log.outside
    if not state.touched or (before := state.earlier_inventory) is None:
        return
    shares: dict[Question, tuple[Share, ...]] = defaultdict(tuple)
    types: dict[Question, Any] = {}
    found = list(_late_reads(state, before))
    for touch, share, value in found:
        shares[touch.call] += (share,)
        if share.how is not How.ASSIGNS:
            continue
        shares[touch.call] += (share._replace(how=How.READS),)
        if _is_all_numbers(template := describe(value)):
            types[touch.call[0], (touch.name, share)] = join(describe(UNCHANGED), template)
        else:  # Unless the replay assigns it, the program will take the object apart as an input.
            held = Items(tuple(map(Held, value.values))) if isinstance(value, Items) else Held(value)
            log.amend(touch.call, share, held)
    if found:
        raise NewType(facts_from(dict(shares)) | types, found[0][0].refusal)


def _is_all_numbers(template: Template) -> bool:
    if isinstance(template, Hole):
        return template.type != OBJECT
    return all(map(_is_all_numbers, inner_templates(template)))


def _late_reads(state: OutsideState, before: Inventory) -> Iterator[tuple[Touch, Share, Any]]:
    now = state.inventory
    for key, touch in state.touched.items():
        for place in now.places_at(key):
            if place not in before.places_at(key) and _has_new([place.read()], touch):
                yield touch, Share(How.ASSIGNS, (), place), place.read()
        if key in now.paths and key not in before.paths:
            is_list = isinstance(touch.thing, list)
            for field, value in contents(touch.thing).items():
                if _has_new(value if is_list else [value], touch):
                    yield touch, Share(How.ASSIGNS, now.paths[key], field), Items(tuple(value)) if is_list else value
        if key in now.copied and key not in before.copied and _has_new_elements(touch):
            yield touch, Share(How.FREEZES), None
        if key in now.arrays and key not in before.arrays and _has_new_elements(touch):
            for path, array, _ in now.arrays[key]:
                yield touch, Share(How.WRITES_ARRAY, path) if array.flags.writeable else Share(How.FREEZES), None


def _has_new(values: Iterable[Any], touch: Touch) -> bool:
    return not set(map(id, touch.before or ())).issuperset(map(id, values))


def _has_new_elements(touch: Touch) -> bool:
    return touch.before is None or has_changed(touch.thing, touch.before)
