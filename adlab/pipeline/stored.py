"""Whole programs in the disk cache, so that a new process needs neither the front end nor AD.

An entry has the program's guards, its machine code by key, and what its errors and calls into Python need. The user's
functions, classes and modules are stored as portraits. On loading, each is paired with the object that the guards now
lead to, just as after an edit, and all code must have the same fingerprint.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy

from adlab.backend import disk
from adlab.backend.emitter import CallSite
from adlab.backend.jit import cached_object_code
from adlab.backend.native import NativeProgram
from adlab.backend.units import Entry, Linked, Unit
from adlab.frontend.code import Code
from adlab.frontend.likeness import Likeness, Portrait, Portraits, take_portraits, things_in
from adlab.frontend.outside import Place
from adlab.frontend.specialisation import Specialisation
from adlab.frontend.templates import Template, hole_types
from adlab.ir.core import Block, Function
from adlab.pipeline.freezing import Frozen, freeze, thaw
from adlab.pipeline.program import Executable
from adlab.pipeline.typing_stage import Arguments, Call, Returns, TypedCall

_MOST_LISTED = 6
_frozen_sites: WeakKeyDictionary[Unit, Frozen] = WeakKeyDictionary()


@dataclass(frozen=True)
class _StoredUnit:
    """Each callee is the number of an earlier unit, and a symbol in it."""

    key: str
    description: tuple[Any, ...]
    callees: list[tuple[int, str]]
    sites: Frozen


@dataclass(frozen=True)
class _Stored:
    """The `things` of each frozen part are positions in `fingerprints`, which is empty for all but code."""

    fingerprints: list[str]
    guards: Frozen
    details: Frozen
    units: list[_StoredUnit]
    main: tuple[int, str]


def store_program(call: Call, returns: Returns, program: Executable) -> None:
    """A program that holds on to something which only this process has, such as its threads, is left out."""
    with suppress(Exception):
        if disk.is_enabled():
            stored, index = _stored(program), _index_key(call, returns)
            key = disk.key_of(index, stored.guards.data.hex(), *stored.fingerprints)
            disk.store(key, pickle.dumps(stored))
            disk.store(index, " ".join(list(dict.fromkeys([key, *_listed(index)]))[:_MOST_LISTED]).encode())


def load_program(call: Call, returns: Returns) -> Executable | None:
    with suppress(Exception):
        for key in _listed(_index_key(call, returns)) if disk.is_enabled() else ():
            with suppress(Exception):
                if (stored := disk.load(key)) and (program := _restored(call, pickle.loads(stored))):
                    return program
    return None


def _listed(index: str) -> list[str]:
    return (disk.load(index) or b"").decode().split()


def _index_key(call: Call, returns: Returns) -> str:
    """Of the list, newest first, of the programs that differ only in what their guards read."""
    template, portraits = Arguments(call, ()).template, Portraits()
    take_portraits(portraits, things_in(template))
    code = [thing.fingerprint for thing, _ in portraits.values() if isinstance(thing, Code)]
    options = [thing for thing, _ in portraits.values() if isinstance(thing, str | int)]
    details = returns, call.wrt, hole_types(template), options
    return disk.key_of("program", np.__version__, scipy.__version__, repr(details), *code)


def _stored(program: Executable) -> _Stored:
    made, native, portraits = program.call.specialisation, program.native, Portraits()
    take_portraits(portraits, things_in(made.arguments))
    for place, template in made.captures.items():
        take_portraits(portraits, [place.owner, *things_in(template)])
    things = [(thing, portrait) for thing, portrait in portraits.values() if portrait is not None]
    positions = {id(thing): position for position, (thing, _) in enumerate(things)}
    numbers: dict[Linked, int] = {}
    units: list[_StoredUnit] = []

    def numbered(frozen: Frozen) -> Frozen:
        return Frozen(frozen.data, [positions[id(thing)] for thing in frozen.things])

    def add(entry: Entry) -> tuple[int, str]:
        if entry.linked not in numbers:
            unit, callees = entry.linked.unit, list(map(add, entry.linked.callees))
            if unit not in _frozen_sites:
                _frozen_sites[unit] = freeze(list(unit.sites))
            description = unit.defines, unit.calls, unit.vector_forms, unit.calls_python
            numbers[entry.linked] = len(units)
            units.append(_StoredUnit(unit.code.key, description, callees, numbered(_frozen_sites[unit])))
        return numbers[entry.linked], entry.symbol

    guards = program.call.pins, made.arguments, list(made.captures.items()), [portrait for _, portrait in things]
    details = made.outcome, made.changes, program.traits, program.build, native.param_types, native.result_types
    fingerprints = [thing.fingerprint if isinstance(thing, Code) else "" for thing, _ in things]
    return _Stored(fingerprints, numbered(freeze(guards)), numbered(freeze(details)), units, add(native.main))


def _restored(call: Call, stored: _Stored) -> Executable | None:
    ghosts = [object() for _ in stored.fingerprints]
    pins, old_arguments, old_captures, portraits = thaw(_filled(stored.guards, ghosts))
    then: Portraits = {id(ghost): (ghost, portrait) for ghost, portrait in zip(ghosts, portraits, strict=True)}
    now: Portraits = {}
    like, arguments, captures = Likeness(then, now), Arguments(call, pins), dict[Place, Template]()
    if not like.of_templates(old_arguments, arguments.template):
        return None
    for old, template in old_captures:
        if old.owner_id not in like.pairs:  # A module of another package, or one that the code imports for itself.
            like.of_things(old.owner, _namespace(portraits[ghosts.index(old.owner)]))
        place = Place.of(like.pairs[old.owner_id][1], old.name)
        captures[place] = arguments.read(place)
        if not like.of_templates(template, captures[place]):
            return None
    things = [like.pairs[id(ghost)][1] for ghost in ghosts]
    if any(wanted and thing.fingerprint != wanted for thing, wanted in zip(things, stored.fingerprints, strict=True)):
        return None

    linked: list[Linked] = []
    for part in stored.units:
        if (code := cached_object_code(part.key)) is None:
            return None
        defines, calls, vector_forms, calls_python = part.description
        sites = _filled(part.sites, things)
        unit = Unit(code, defines, calls, vector_forms, calls_python, thaw(sites) if calls_python else _Sites(sites))
        linked.append(unit.linked_to([Entry(linked[number], symbol) for number, symbol in part.callees]))
    outcome, changes, traits, build, params, results = thaw(_filled(stored.details, things))
    made = Specialisation(Function(traits.name, Block()), arguments.template, captures, outcome, changes)
    made.receipt.portraits = now
    native = NativeProgram(Entry(linked[stored.main[0]], stored.main[1]), params, results)
    return Executable(TypedCall(made, pins), traits, native, build)


def _filled(frozen: Frozen, things: Sequence[Any]) -> Frozen:
    return Frozen(frozen.data, [things[position] for position in frozen.things])


def _namespace(portrait: Portrait) -> dict[str, Any]:
    _, name = portrait.facts
    return sys.modules if name is None else vars(sys.modules[name])


class _Sites(Sequence[CallSite]):
    """Thawed only if there is an error to report."""

    def __init__(self, frozen: Frozen) -> None:
        self._frozen = frozen

    @cached_property
    def _sites(self) -> list[CallSite]:
        return list(thaw(self._frozen))

    def __len__(self) -> int:
        return len(self._sites)

    def __getitem__(self, position: Any) -> Any:
        return self._sites[position]
