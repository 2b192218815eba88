"""Follows numbers through state that only Python sees. One that a call puts there may come out of a later call.

That state is the objects and globals that compiled code does not read, files, and whatever another process writes.
"""

from __future__ import annotations

import io
import os
import time
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adlab.boundary.snapshots import has_changed, hides_numbers, is_immutable, shallow_copy
from adlab.boundary.watch.audit import Audit
from adlab.boundary.watch.outside_state import OutsideState, Touch
from adlab.boundary.watch.reach import Reach, owner_of
from adlab.source.bytecode_writes import Base
from adlab.values.profile import Question

if TYPE_CHECKING:
    from adlab.boundary.python_call import PythonCall

MOST_COMPARED = 5000
"""A call that is given numbers, and reaches more objects than this, is taken to change them all. One that
keeps anything is taken to keep all of its copies."""
_JUST_NOW = 2.0
"""In seconds. A file that is no older may be the call's work, since some file systems' clocks are coarse."""


class _Process(NamedTuple):
    """The key of a touch whose thing is the time at which this call first started one."""

    call: Question


def touches_in(state: OutsideState, reach: Reach, audit: Audit | None = None) -> list[Touch]:
    """Those that a call may read. The `audit` of a call that has been made shows more of them."""
    touched = state.touched
    found = [touched[key] for keys in (reach.objects, reach.names) for key in touched.keys() & keys.keys()]
    if not state.has_touched_files:
        return found
    files, starts_process = reach.files().union(audit.opened if audit else ()), audit and audit.starts_process
    for key, touch in touched.items():
        if isinstance(key, _Process):
            found += [touch] * bool(starts_process or any(_is_newer(name, touch.thing) for name in files))
        elif isinstance(key, str):
            found += [touch] * bool(starts_process or key in files)
    return found


def _is_newer(name: str, moment: float) -> bool:
    return os.path.isfile(name) and os.path.getmtime(name) > moment - _JUST_NOW


class HiddenChanges:
    """What a call that is given numbers changes. It is made before the call, whose copies have the ids `own`."""

    def __init__(self, call: PythonCall, state: OutsideState, reach: Reach, own: Container[int]) -> None:
        self._call, self._state, self._reach = call, state, reach
        self._is_large = len(reach.objects) > MOST_COMPARED
        self._things = {} if self._is_large and call.question in state.touched else dict(self._unknown(own))
        written = np.ndarray if reach.may_store(Base.GIVEN, Base.LOCAL) else ()
        self._before = {
            key: shallow_copy(thing)
            for key, thing in self._things.items()
            if not (self._is_large or isinstance(thing, written) or hides_numbers(thing))
        }
        self._names = {key: namespace.get(key[1]) for key, namespace in reach.names.items()}
        self._modules = [(vars(module), len(vars(module))) for module in reach.modules.values()]

    def _unknown(self, own: Container[int]) -> Iterator[tuple[int, Any]]:
        """But for what this call has changed before, such as a history that grows with each."""
        paths, touched = self._state.inventory.paths, self._state.touched
        for key, thing in self._reach.objects.items():
            is_known = key in own or key in paths or (key in touched and touched[key].call == self._call.question)
            if not (is_known or is_immutable(thing)):
                yield key, thing

    def note(self, carriers: set[int], audit: Audit) -> None:
        """After the call. `carriers` are the ids of its operands and its result."""
        state, reach = self._state, self._reach
        for touch in touches_in(state, reach):
            touch.carriers |= carriers
        for key, thing in self._things.items():
            if key in self._before and not has_changed(thing, self._before[key]):
                continue
            if not isinstance(thing, np.ndarray):
                self._touch(key, carriers, thing, self._before.get(key))
            elif id(owner_of(thing)) not in state.inventory.arrays:
                self._touch(id(owner_of(thing)), carriers, thing)
        for place, old in self._names.items():
            if reach.names[place].get(place[1]) is not old:
                self._touch(place, carriers, None, [old])
        for namespace, size in self._modules:
            for name in list(namespace)[size:] if len(namespace) > size else ():
                self._touch((id(namespace), name), carriers, None, [])
        for name in self._files_written(audit):
            self._touch(name, carriers, None)
            state.has_touched_files = True
        if self._is_large:
            self._touch(self._call.question, carriers, None)

    def _files_written(self, audit: Audit) -> set[str]:
        streams = (thing for thing in self._things.values() if issubclass(type(thing), io.IOBase))
        names = [getattr(stream, "name", None) for stream in streams if not stream.closed and stream.writable()]
        buffered = {os.path.abspath(name) for name in names if isinstance(name, str) and os.path.isfile(name)}
        fresh = {name for name in self._reach.files() if _is_newer(name, time.time())}
        return buffered | fresh | {name for name, is_written in audit.opened.items() if is_written}

    def _touch(self, key: Any, carriers: set[int], thing: Any, held: list[Any] | None = None) -> None:
        call, first = self._call, self._state.touched.get(key)
        before = first.before if first else None if held is None else {id(part): part for part in held}
        self._state.touched[key] = Touch(call.question, call.name, call.refusal, carriers, thing, before)


def note_process(call: PythonCall, state: OutsideState, start: float) -> None:
    """The call has started a process that may have read a number, and may write it to any file."""
    state.touched.setdefault(_Process(call.question), Touch(call.question, call.name, call.refusal, set(), start, None))
    state.has_touched_files = True
