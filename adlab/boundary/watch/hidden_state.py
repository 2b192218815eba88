"""Follows numbers through state that only Python sees. One that a call puts there may come out of a later call.

That state is the objects and globals that compiled code does not read, files, and whatever another process writes.
"""

from __future__ import annotations

import gc
import io
import os
import time
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.boundary.snapshots import has_changed, hides_numbers, is_immutable, shallow_copy
from adlab.boundary.watch.audit import Audit
from adlab.boundary.watch.outside_state import OutsideState, Touch
from adlab.boundary.watch.reach import Reach, access_of, owner_of
from adlab.source.bytecode_writes import Base

if TYPE_CHECKING:
    from adlab.boundary.python_call import PythonCall

MOST_COMPARED = 5000
"""A call that is given numbers, and reaches more objects than this, is taken to change them all. One that
keeps anything is taken to keep all of its copies."""
_JUST_NOW = 2.0
"""In seconds. A file that is no older may be the call's work, since some file systems' clocks are coarse."""
_TICK = 0.02
"""The others lag by no more than this."""
_PIPES = ("pipes",)
"""The key of one touch for them all, since nothing tells which ends go together."""


def touches_in(state: OutsideState, reach: Reach, audit: Audit | None = None) -> list[Touch]:
    """Those that a call may read. The `audit` of a call that has been made shows more of them."""
    touched, keys = state.touched, list[Any]()
    if state.has_touched_files and audit and audit.starts_process:
        keys = [*state.processes, *_environment(), *(key for key in touched if isinstance(key, str))]
    elif state.has_touched_files:
        files = reach.files().union(audit.opened if audit else ())
        keys = [*files, *(key for key, start in state.processes.items() if any(_is_since(f, start) for f in files))]
    keys += [_PIPES] * reach.has_pipes
    met = (touched.keys() & found for found in (reach.objects.keys(), reach.names.keys(), keys))
    return [touched[key] for found in met for key in found]


def _environment() -> list[int]:
    return [id(vars(os.environ)["_data"])]


def _is_since(name: str, moment: float) -> bool:
    if not os.path.isfile(name):
        return False
    changed = os.path.getmtime(name)
    return changed > moment - (_TICK if changed % 1 else _JUST_NOW)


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
            if not (isinstance(thing, written) or hides_numbers(thing))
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

    def note(self, carriers: set[int]) -> None:
        """After the call. `carriers` are the ids of its result, and of the operands that it may write."""
        state, reach = self._state, self._reach
        touch = partial(_touch, self._call, state, carriers)
        for earlier in touches_in(state, reach):
            earlier.carriers |= carriers
        for key, thing in self._things.items():
            before = self._before.get(key)
            if _is_output(thing):  # Nothing comes back out of it, but its file may be read.
                _touch_files(touch, state, filter(_is_path, [getattr(thing, "name", None)]))
            elif self._is_large or before is None or has_changed(thing, before):
                home = id(owner_of(thing)) if isinstance(thing, np.ndarray) else key
                if home not in state.inventory.arrays:
                    touch(home, thing, before)
                state.has_touched_files |= key in _environment()
        for place, old in self._names.items():
            if reach.names[place].get(place[1]) is not old:
                touch(place, None, [old])
        for namespace, size in self._modules:
            for name in list(namespace)[size:] if len(namespace) > size else ():
                touch((id(namespace), name), None, [])
        _touch_files(touch, state, (name for name in reach.files() if _is_since(name, time.time() - _JUST_NOW)))
        if state.named_files and any(map(hides_numbers, self._things.values())):
            _touch_files(touch, state, (name for name in state.named_files if _is_since(name, state.began)))
        if reach.has_pipes:
            touch(_PIPES)
        if self._is_large:
            touch(self._call.question)


def _is_output(thing: Any) -> bool:
    return issubclass(type(thing), io.IOBase) and access_of(thing) == "w" and not hides_numbers(thing)


def _is_path(name: Any) -> bool:
    return issubclass(type(name), str | os.PathLike) and os.path.isfile(name)


def may_be_open_on(result: Any, name: Any) -> bool:
    """As a database's connection is."""
    return _is_path(name) and any(map(hides_numbers, (result, *gc.get_referents(result, *gc.get_referents(result)))))


def note_outputs(call: PythonCall, state: OutsideState, audit: Audit, start: float, carriers: set[int]) -> None:
    """For a call that has had numbers. A process that it has started may write them to any file."""
    touch = partial(_touch, call, state, carriers)
    _touch_files(touch, state, (name for name, is_written in audit.opened.items() if is_written))
    if audit.starts_process:
        touch(key := ("process", call.question))
        state.processes.setdefault(key, start)
        state.has_touched_files = True


def _touch_files(touch: Callable[[str], None], state: OutsideState, names: Iterable[Any]) -> None:
    for name in names:
        touch(os.path.abspath(name))
        state.has_touched_files = True


def _touch(
    call: PythonCall, state: OutsideState, carriers: set[int], key: Any, thing: Any = None, before: Any = None
) -> None:
    before = first.before if (first := state.touched.get(key)) else before
    state.touched[key] = Touch(call.question, call.name, call.refusal, carriers, thing, before)
