"""The run-time side of `shares.py`: what one call of a compiled function has from Python, and has lent to it."""

from __future__ import annotations

import os
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlab.boundary.from_python import Change, Place, PythonDescriber
from adlab.boundary.identity import Identities
from adlab.boundary.shares import Path, Share, ends_in
from adlab.boundary.snapshots import has_changed, is_same, shallow_copy, snapshot_of
from adlab.boundary.watch.code_reaches import CodeReaches
from adlab.boundary.watch.reach import Reach, owner_of
from adlab.ir.errors import CompileError
from adlab.ir.source import is_installed
from adlab.values.abstract import ITEMS
from adlab.values.profile import Question
from adlab.values.templates import Fresh, Grow, Template

_MIRRORS_WATCHED = 4
"""For each call, the latest arrays that it returned. The rest are compared once, when the program ends."""
_LONGEST_IDLE = 32
"""A closed call is forgotten if it is not repeated within so many linking calls, each of which must go through all."""


def _files_behind(array: Any) -> list[str]:
    if isinstance(array, np.memmap) and array.filename:
        return [os.path.abspath(array.filename)]
    return _files_behind(array.base) if isinstance(array, np.ndarray) else []


@dataclass(eq=False)
class Mirror:
    """An array that Python returned and still holds. Compiled code gets `content`, its latest snapshot.

    If Python refills the array, compiled code gets `lent` instead, and the log refills that in step.
    """

    source: NDArray[Any]
    content: NDArray[Any]
    refusal: CompileError
    returned_by: set[Question] = field(default_factory=set)
    lent: NDArray[Any] | None = None

    def lend(self, content: NDArray[Any]) -> None:
        self.lent = np.array(content) if self.lent is None else self.lent
        self.lent[...] = content

    def require_unchanged(self, is_written: bool = False) -> None:
        if is_written or not is_same(self.source, self.content):
            problem = "an array that Python returns here, and still holds, is written while compiled code has a copy"
            raise CompileError(problem, at=self.refusal.at, hint="have Python return a `.copy()` of it")


@dataclass
class Touch:
    """A call that was given numbers has changed something that only Python sees. The IR knows that those numbers
    may have gone into the objects whose ids are in `carriers`."""

    call: Question
    name: str
    refusal: CompileError
    carriers: set[int]
    thing: Any
    before: Any
    """A `shallow_copy` of the thing from before the first such change, or None if no change would show in one."""


@dataclass
class Closed:
    """A call that needs no more walks. Its `leaves` keep its objects alive, and so their ids its own."""

    leaves: Sequence[Any]
    reach: Reach
    is_inert: bool
    meets_touches: bool
    idle_for: int = 0


class Inventory:
    """The objects, globals and arrays that one program was given."""

    def __init__(
        self,
        given: Template,
        captures: dict[Place, Template],
        arguments: PythonDescriber,
        assigned: Collection[Change],
        written: Collection[int],
        changes_lists: bool,
    ) -> None:
        self.places = list(captures)
        self.leaves = set(map(id, arguments.leaves))
        self.copied = {id(owner_of(original)) for original, _ in arguments.copied}
        self.paths: dict[int, Path] = {}
        self.objects: dict[Path, Any] = {}
        self.arrays: dict[int, list[tuple[Path, NDArray[Any], bool]]] = defaultdict(list)
        """By the id of their owner, each with whether compiled code may write it."""
        self.mapped: dict[str, Any] = {}
        """By file name, the memory of the arrays that are mapped from files."""
        self.assigned: dict[int, list[Any]] = defaultdict(list)
        """By the id of the object, the keys that compiled code may assign."""
        self.assigned_places = {change for change in assigned if isinstance(change, Place)}
        self._every_place = list(dict.fromkeys([*self.places, *self.assigned_places]))
        objects, leaves = iter(arguments.objects), enumerate(arguments.leaves)
        for root, template in [((), given), *(((place,), t) for place, t in captures.items())]:
            for path, end in ends_in(template, root):
                if isinstance(end, Fresh):
                    obj = self.objects[path] = next(objects)
                    self.paths.setdefault(id(obj), path)
                    if changes_lists and end.cls is list and isinstance(end.parts[0], Grow):
                        self.assigned[id(obj)].append(ITEMS)
                    continue
                position, leaf = next(leaves)
                for array in leaf if isinstance(end, Grow) else [leaf]:
                    if type(array) is np.ndarray:
                        self.arrays[id(owner_of(array))].append((path, array, position in written))
                        self.mapped |= dict.fromkeys(_files_behind(array), owner_of(array))
        for change in assigned:
            if not isinstance(change, Place):
                self.assigned[id(arguments.objects[change[0]])].append(change[1])

    @cached_property
    def globals_of_packages(self) -> dict[str, list[Place]]:
        """The data that an installed package's compiled functions use, as its other functions may from Python."""
        compiled = [p.owner for p in self.places if p.name == "__code__" and is_installed(p.read().co_filename)]
        namespaces, found = {id(function.__globals__) for function in compiled}, defaultdict[str, list[Place]](list)
        for place in self.places:
            is_attribute = (
                isinstance(place.owner, type) and id(vars(sys.modules.get(place.owner.__module__, sys))) in namespaces
            )
            if is_attribute or place.owner_id in namespaces:
                home = place.owner.__module__ if is_attribute else str(place.owner.get("__name__"))
                is_code = (
                    callable(held := place.read()) or isinstance(held, ModuleType) or hasattr(type(held), "__get__")
                )
                found[home.partition(".")[0]] += [place] * (place in self.assigned_places or not is_code)
        return found

    @cached_property
    def _ways_to_places(self) -> dict[int | tuple[int, str], list[int]]:
        """Their positions, by their own names and by the ids of their owners."""
        ways = defaultdict[int | tuple[int, str], list[int]](list)
        for k, place in enumerate(self._every_place):
            owners = place.owner.__mro__[:-1] if isinstance(place.owner, type) else (place.owner,)
            ways[place.owner_id, place.name].append(k)
            for owner in owners:
                ways[id(owner)].append(k)
        return ways

    def places_in(self, reach: Reach) -> list[Place]:
        """Those that compiled code reads or assigns."""
        ways = self._ways_to_places
        found = {k for table in (reach.names, reach.objects) for way in ways.keys() & table.keys() for k in ways[way]}
        return [self._every_place[k] for k in sorted(found)]

    def places_at(self, way: Any) -> list[Place]:
        """By the key of a global, or by the id of a class."""
        return [self._every_place[k] for k in self._ways_to_places.get(way, ())]

    def objects_in(self, reach: Reach) -> list[tuple[Path, Any]]:
        return [(self.paths[key], reach.objects[key]) for key in self.paths.keys() & reach.objects.keys()]

    def array_at(self, path: Path) -> NDArray[Any]:
        return next(array for entries in self.arrays.values() for found, array, _ in entries if found == path)

    def arrays_in(self, reach: Reach) -> Iterator[tuple[Path, NDArray[Any], bool]]:
        return (entry for key in self.arrays.keys() & reach.objects.keys() for entry in self.arrays[key])


class OutsideState:
    """It lasts for one call of a compiled function, over all of its restarts."""

    def __init__(self) -> None:
        self.managers: list[Any] = []
        """Python's context managers that have been entered, and not yet left."""
        self.has_derivatives = False
        """If not, it does not matter where numbers go."""
        self.touched: dict[Any, Touch] = {}
        """By id, by global or by file name."""
        self.has_touched_files = False
        self.named_files: set[str] = set()
        """Those from whose names calls have made objects, which may write to them unseen."""
        self.began = time.time()
        self.processes: dict[Any, float] = {}
        """The keys of the touches that stand for other processes, with the time at which each first started."""
        self.closed: dict[tuple[Any, ...], Closed] = {}
        """By `PythonCall.key`."""
        self.unwatched_places: dict[Place, None] = {}
        """Those that closed calls reach. Any other call might assign them, by a link that no walk has seen."""
        self.compiled_for: dict[Question, tuple[Share, ...]] = {}
        self.kept: dict[Any, tuple[Callable[[], bool], CompileError]] = {}
        """By id, what must not change, since compiled code would miss it: whether it has, and the error if so."""
        self.originals: dict[int, tuple[NDArray[Any], NDArray[Any]]] = {}
        """By its id, each copy of an array of compiled code's that Python has kept, with the array itself."""
        self.second_copies: set[int] = set()
        """The ids of the kept copies of objects that had been copied before."""
        self.identities = Identities()
        self.earlier_inventory: Inventory | None = None
        self._constants: dict[int, Any] = {id(None): None}
        """By id, the objects from calls that were given no number."""
        self._mirrors: dict[Any, Mirror] = {}
        self._watched: dict[Question, deque[Mirror]] = defaultdict(lambda: deque(maxlen=_MIRRORS_WATCHED))
        self._large: dict[Hashable, Reach] = {}
        self._code = CodeReaches()
        self._given: Any = None

    def begin(self, has_derivatives: bool, *given: Any) -> None:
        """A run starts, with the arguments of an `Inventory`. Most runs never need one."""
        self.has_derivatives, self.unwatched_places = has_derivatives, {}
        self._given, self.compiled_for, self.originals, self.closed = given, {}, {}, {}
        self.earlier_inventory = vars(self).pop("inventory", self.earlier_inventory)
        self._large.clear()  # Calls that were closed may have linked more to them.

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(*self._given)

    def note_constants(self, things: Iterable[Any]) -> None:
        self._constants |= {id(thing): thing for thing in things}

    def may_hold_number(self, thing: Any) -> bool:
        """Whether it may have been made of one. A number that is put into it later is a matter for `touched`."""
        return not (id(thing) in self._constants or id(thing) in self.inventory.leaves)

    def reach(self, call: Hashable, roots: Sequence[Any], known: Iterable[Any], is_aside: bool) -> Reach:
        """A large one is kept, and only extended from the arguments of each later call."""
        reach = self._large.get(call) or Reach(is_aside and not self.touched, self._code.reach)
        reach.extend(roots, known)
        for package in list(reach.packages):
            for place in self.inventory.globals_of_packages.get(package, ()):
                reach.add_global(place)
        if reach.texts and (mapped := self.inventory.mapped):
            reach.extend(mapped[name] for name in mapped.keys() & reach.files())
        if reach.is_large:
            self._large[call] = reach
        return reach

    def forget_reaches(self, linking: Reach) -> None:
        """A call may have put one thing that it reaches into another, where other calls will now find it."""

        def stands(reach: Reach) -> bool:
            shares_globals = reach.has_users_code and linking.has_users_code
            return reach is linking or not (shares_globals or reach.meets(linking))

        for entry in self.closed.values():
            entry.idle_for += 1
        self.closed = {k: e for k, e in self.closed.items() if e.idle_for <= _LONGEST_IDLE and stands(e.reach)}
        self._large = {call: reach for call, reach in self._large.items() if stands(reach)}

    def is_apart(self, reach: Reach) -> bool:
        """Whether it has none of the program's objects and arrays."""
        inventory, ids = self.inventory, reach.objects.keys()
        known = inventory.paths, inventory.arrays, self.originals, self.kept
        return all(ids.isdisjoint(table.keys()) for table in known) and not self.mirrors_in(reach)

    def close(self, key: tuple[Any, ...], leaves: Sequence[Any], reach: Reach, meets_touches: bool) -> None:
        self.closed[key] = Closed(leaves, reach, reach.is_inert, meets_touches)
        self.unwatched_places |= dict.fromkeys(self.inventory.places_in(reach))

    def mirror(self, array: NDArray[Any], call: Question, refusal: CompileError) -> Mirror:
        key = array.__array_interface__["data"][0], array.shape, array.strides, array.dtype
        if key not in self._mirrors:
            self.closed.clear()
            self._mirrors[key] = Mirror(array, snapshot_of(array), refusal)
        mirror = self._mirrors[key]
        mirror.returned_by.add(call)
        if mirror not in self._watched[call]:
            self._watched[call].append(mirror)
        return mirror

    def mirrors_in(self, reach: Reach) -> list[Mirror]:
        watched = dict.fromkeys(mirror for latest in self._watched.values() for mirror in latest)
        return [mirror for mirror in watched if id(owner_of(mirror.source)) in reach.objects]

    def refresh_copies(self, ids: Set[int]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        pairs = [self.originals[key] for key in self.originals.keys() & ids]
        for copy, original in pairs:
            if copy.flags.writeable:
                copy[...] = original
        return pairs

    def writable_mirror(self) -> Mirror | None:
        return next((mirror for mirror in self._mirrors.values() if mirror.source.flags.writeable), None)

    def keep(self, thing: Any, refusal: CompileError) -> None:
        self.kept[id(thing)] = partial(has_changed, thing, shallow_copy(thing)), refusal

    def forbid_changes(self, reach: Reach, refusal: CompileError) -> None:
        """From now on, to whatever it reaches of the program's."""
        inventory = self.inventory
        things = [*(obj for _, obj in inventory.objects_in(reach)), *(a for _, a, _ in inventory.arrays_in(reach))]
        for thing in (thing for thing in things if id(thing) not in self.kept):
            self.keep(thing, refusal)
        for place in inventory.places_in(reach):
            self.kept.setdefault(place, (partial(_is_rebound, place, place.read()), refusal))

    def require_kept_unchanged(self, ids: Set[Any]) -> None:
        for is_changed, refusal in map(self.kept.__getitem__, self.kept.keys() & ids):
            if is_changed():
                raise refusal

    def require_nothing_missed(self) -> None:
        """When the program ends."""
        self.refresh_copies(self.originals.keys())
        self.require_kept_unchanged(self.kept.keys())
        for mirror in self._mirrors.values():
            # A write that was undone since would leave no trace.
            entries = self.inventory.arrays.get(id(owner_of(mirror.source)), ())
            mirror.require_unchanged(any(is_written for *_, is_written in entries))

    def leave_managers(self, error: BaseException) -> None:
        """After an interrupt or a refusal, which no compiled handler sees."""
        while self.managers:
            exit_manager(self.managers.pop(), type(error), error, error.__traceback__)


def _is_rebound(place: Place, old: Any) -> bool:
    return place.read() is not old


def enter_manager(manager: AbstractContextManager[Any]) -> Any:
    return type(manager).__enter__(manager)


def exit_manager(manager: AbstractContextManager[Any], *details: Any) -> Any:
    return type(manager).__exit__(manager, *details)
