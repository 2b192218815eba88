"""Makes one call into Python, and finds what it shares with compiled code.

Between calls the user's objects stay as they were at the program's entry, since compiled code has their present state.
So a call is lent that state, and what it assigns is taken back out. A restart then has nothing to undo.
"""

from __future__ import annotations

import operator
import os
import sys
import time
import types
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from adlab.boundary.callers import call_from, without_caller
from adlab.boundary.from_python import Place, is_class_variable, is_literal
from adlab.boundary.identity import class_of_twins, has_kept_twin, objects_among
from adlab.boundary.replies import NO_EFFECTS, Effects, Held, Reply, is_fixed, objects_of, take
from adlab.boundary.shares import INNER_LISTS, How, Relay, Share, facts_from
from adlab.boundary.snapshots import (
    appearance,
    contents,
    differences,
    is_same,
    patch_from,
    restore,
    snapshot_of,
)
from adlab.boundary.to_python import rebuild, set_field, set_place
from adlab.boundary.watch.audit import Audit, auditing
from adlab.boundary.watch.hidden_state import MOST_COMPARED, HiddenChanges, may_be_open_on, note_outputs, touches_in
from adlab.boundary.watch.new_code import may_hold_number
from adlab.boundary.watch.outside_state import Closed, Mirror, OutsideState, Touch, enter_manager, exit_manager
from adlab.boundary.watch.reach import Reach, hooks_of, is_plain_number, owner_of
from adlab.ir.errors import CompileError
from adlab.ir.ops import Effect
from adlab.source.bytecode_writes import Base
from adlab.values.abstract import Items
from adlab.values.profile import NewType, Question
from adlab.values.templates import things_in

if TYPE_CHECKING:
    from adlab.boundary.python_call import PythonCall

_PASS_AGAIN = "make it outside the function, and pass it in"


def without_last(managers: list[Any], manager: Any) -> list[Any]:
    last = max((k for k, other in enumerate(managers) if other is manager), default=len(managers))
    return managers[:last] + managers[last + 1 :]


def _is_inherited_method(place: Place) -> bool:
    """To assign to its place would give the subclass a method of its own."""
    cls = place.owner
    return isinstance(cls, type) and place.name not in vars(cls) and not is_class_variable(cls, place.name)


class Watch:
    def __init__(self, call: PythonCall, state: OutsideState, leaves: Sequence[Any]) -> None:
        self.call, self.state, self.leaves, self.effects = call, state, leaves, Effects()
        self._failure: tuple[Any, Any] = None, None
        self._new: dict[Share, Any] = {}
        """What Python has assigned."""
        self._copies: list[Any] = []
        self._unnumbered: list[Any] = []
        self._numbers = call.numbers_among(leaves, state)
        self._key = call.key(leaves), self._numbers
        self._meets_touches = False
        self._reached: Container[int] = ()

    def run(self) -> Reply:
        closed = self.state.closed.get(self._key)
        with ExitStack() as undo:
            box = self._lend_and_run(undo) if closed is None else self._run_closed(closed, undo)
        # Only now do the counts of references show what Python itself holds.
        copies, self._copies, self._unnumbered = set(map(id, self._copies)), [], []
        for share in self._new:
            self._require_portable(share, copies)
            self.effects.assigned[share] = self._take_assigned(share)
        value = self._take_result(box)
        if self.effects == NO_EFFECTS:
            return Reply(value, *self._failure)
        self.effects.operands = self.call.present(self.leaves)
        return Reply(value, *self._failure, self.effects)

    def _run_closed(self, closed: Closed, undo: ExitStack) -> list[Any]:
        """For a call that has been seen to reach no data that compiled code knows, and is given nothing to change."""
        (function, args, keywords) = rebuild(self.call.operands.parts[0], iter(self.leaves), [])
        places = {} if closed.is_inert else {place: place.read() for place in self.state.unwatched_places}
        closed.idle_for = 0
        box = self._call(function, self.state.identities.restored(args), keywords)
        self._take_back(places, undo)
        self._meets_touches, self._reached = closed.meets_touches, closed.reach.objects.keys()
        return box

    def _call(self, function: Any, args: Sequence[Any], keywords: Any) -> list[Any]:
        try:
            box = [call_from(self.call.question[0], function, args, dict(keywords))]
        except BaseException as error:
            self._failure = error, without_caller(error.__traceback__)
            return [None]
        return box if self.call.wants_result else [None]

    def _classify_result(self, value: Any) -> None:
        """Notes which of its objects are constants, and whether any code in it may hold a number."""
        things = list(objects_of(value))
        if not (self._numbers or self._meets_touches):
            self.state.note_constants(thing.value if type(thing) is Held else thing for thing in things)
            return
        may_be_older = self._meets_touches or self._numbers > self.call.floats or self.call.has_copies
        for code in (thing for thing in things if type(thing) is not Held and is_fixed(thing, self.call.fixed)):
            self._note(*[Share(How.FREEZES)] * may_hold_number(code, id(code) not in self._reached, may_be_older))

    def _take_result(self, box: list[Any]) -> Any:
        """A program that swaps the bytes of an array of its own does so on purpose, so a native copy will not do."""
        try:
            box[0].__class__  # noqa: B018
        except Exception:  # Or any `isinstance` of ours would raise it.
            raise self._refuse("returns an object whose `__class__` raises", "do without that property") from None
        self.state.identities.note_result(box[0])
        is_swapped = isinstance(box[0], np.ndarray) and not box[0].dtype.isnative
        is_own = is_swapped and any(isinstance(leaf, np.ndarray) for leaf in self.leaves)
        value = Held(box[0]) if is_own else take(box, 0, self._hold)
        if self.state.has_derivatives:
            self._classify_result(value)
        return value

    def _lend_and_run(self, undo: ExitStack) -> list[Any]:
        call, state = self.call, self.state
        reals = {number: state.inventory.objects[path] for number, path in call.reals.items()}
        for real in reals.values():
            undo.callback(restore, real, contents(real))
        (function, args, keywords), *lent = rebuild(
            call.operands, iter(self.leaves), self._copies, reals, self._unnumbered
        )
        args = state.identities.restored(args)
        for share, value in zip(call.lent, lent, strict=True):
            self._lend(share, value, undo)
        given = [function, *args, *dict(keywords).values(), *hooks_of(function)]
        kind = call.question, bool(self._numbers)
        reach = state.reach(kind, given, [self.leaves[k] for k in call.arrays], call.is_aside)
        self._require_shared(reach)
        self._require_no_twins(function, args, reach)
        kept = state.refresh_copies(reach.objects.keys())
        for mirror in state.mirrors_in(reach):
            mirror.require_unchanged()
        checks, is_given_numbers = list(self._watch_operands(reach)), self._is_given_numbers(reach)
        may_read_numbers = state.has_touched_files and reach.has_users_code  # From a file, by any name.
        is_followed = Effect.WRITES in call.effect and (is_given_numbers or may_read_numbers)
        hidden = HiddenChanges(call, state, reach, set(map(id, self._copies))) if is_followed else None
        if reach.has_threads and reach.has_users_code:
            self._forbid_changes(reach)
        elif Effect.WRITES in call.effect or reach.has_users_code:
            checks += self._watch_outside_state(reach, undo)
        if function is exit_manager:
            state.managers[:] = without_last(state.managers, args[0])
        references, audit, start = self._count_references(given), Audit(), time.time()
        if state.has_touched_files or (hidden and (reach.texts or "subprocess" in reach.packages)):
            undo.enter_context(auditing(audit))
        box = self._call(function, args, keywords)
        if function is enter_manager and self._failure[0] is None:
            state.managers.append(args[0])
        self._result = id(box[0])
        may_keep = any(map(operator.gt, self._count_references(given), references))
        state.require_kept_unchanged(reach.objects.keys())
        if not all(is_same(*pair) for pair in kept):
            raise self._refuse("changes an array of compiled code's that Python has kept", _PASS_AGAIN)
        touched, met = len(state.touched), touches_in(state, reach, audit)
        self._relay(met)
        for check in checks:
            check()
        if state.has_derivatives and args and may_be_open_on(box[0], args[0]):
            state.named_files.add(os.path.abspath(args[0]))
        if is_given_numbers or met:
            carriers = {self._result, *(id(self.leaves[k]) for k in call.objects if k not in call.only_read)}
            if hidden:
                hidden.note(carriers)
            note_outputs(call, state, audit, start, carriers)
        self._meets_touches = bool(met or touches_in(state, reach))
        if self._numbers:  # Only ids are kept, or what the call has let go of would still seem held.
            self._reached = reach.objects.keys() & map(id, box[0] if type(box[0]) in (tuple, list) else box)
        if may_keep:
            self._note_kept_copies(reach, box[0])
        stays_open = function is enter_manager or function is exit_manager or bool(audit.opened)
        self._update_closed(reach, stays_open, len(state.touched) > touched)
        return box

    def _update_closed(self, reach: Reach, stays_open: bool, has_touched: bool) -> None:
        """Whether this call need be watched again, and which others now must be."""
        call, state = self.call, self.state
        has_several = sum(not is_plain_number(self.leaves[k]) for k in call.objects) > 1
        may_link = bool(self._copies) or reach.has_users_code or has_several
        is_given_state = self._copies or call.arrays or call.shares or self.effects.shares or has_several
        if has_touched:
            state.closed.clear()
        if not (is_given_state or reach.has_threads or stays_open) and state.is_apart(reach):
            # The user's code may put a number anywhere, and might open any file.
            if not (has_touched or (may_link and (self._numbers or state.has_touched_files))):
                state.close(self._key, self.leaves, reach, self._meets_touches)
        elif may_link:
            state.forget_reaches(reach)

    def _count_references(self, given: Sequence[Any]) -> list[int]:
        copies = [*self._copies, *(self.leaves[k] for k in self.call.arrays)]
        return list(map(sys.getrefcount, (*given, *copies, *self._unnumbered))) if copies else []

    def _note(self, *shares: Share, of: Question | None = None) -> None:
        if shares:
            question = of or self.call.question
            self.effects.shares[question] = (*self.effects.shares.get(question, ()), *shares)

    def _refuse(self, what: str, hint: str = "have it return the new value instead") -> CompileError:
        problem = f"`{self.call.name}` runs in Python, and {what}"
        return CompileError(problem, at=self.call.question[0], hint=hint, notes=[self.call.refusal.problem])

    def _lend(self, share: Share, value: Any, undo: ExitStack) -> None:
        inventory = self.state.inventory
        if share.how is How.READS and not share.where:
            undo.callback(set_place, share.key, share.key.read())
            set_place(share.key, value)
        elif share.how is How.READS:
            undo.callback(restore, obj := inventory.objects[share.where], contents(obj))
            set_field(obj, share.key, value)
        elif isinstance(value, np.ndarray):
            real = inventory.array_at(share.where)
            if not (np.may_share_memory(real, value) or is_same(real, value)):  # The explorer runs on copies.
                undo.callback(np.copyto, real, real.copy())
                real[...] = value

    def _require_shared(self, reach: Reach) -> None:
        """Before the call: it must not see stale state, nor take a derivative that the IR does not know of."""
        inventory, call = self.state.inventory, self.call
        assigned = inventory.assigned_places and inventory.assigned_places.intersection(inventory.places_in(reach))
        self._note(*(Share(How.READS, (), place) for place in assigned))
        copied = {type(obj) for k, obj in enumerate(self._copies) if k not in call.reals}
        for path, obj in inventory.objects_in(reach):
            self._note(*[Share(How.MEETS, path)] * (type(obj) in copied))
            self._note(*(Share(How.READS, path, key) for key in inventory.assigned.get(id(obj), ())))
        self._note(*(Share(How.READS_ARRAY, path) for path, _, is_written in inventory.arrays_in(reach) if is_written))
        self._relay(touches_in(self.state, reach))
        if not set(self.effects.shares.get(call.question, ())).issubset(call.shares):
            raise NewType(facts_from(self.effects.shares), call.refusal)

    def _relay(self, touches: Iterable[Touch]) -> None:
        operands = [id(self.leaves[k]) for k in self.call.objects]
        for other in dict.fromkeys(touch.call for touch in touches if touch.carriers.isdisjoint(operands)):
            relay = Share(How.RELAYS, (Relay(other),))
            self._note(relay)
            self._note(relay, of=other)

    def _watch_operands(self, reach: Reach) -> Iterator[Callable[[], None]]:
        """Each check is to be run after the call."""
        if not (Effect.WRITES in self.call.effect or reach.has_users_code):
            return
        arrays = {k: self.leaves[k].copy() for k in self.call.arrays if self.leaves[k].flags.writeable}
        fixed = {k: appearance(self._copies[k]) for k in self.call.unsynchronised}
        before = {k: contents(obj) for k, obj in enumerate(self._copies) if k not in fixed and k not in self.call.reals}
        functions = [(made, dict(vars(made))) for made in self._unnumbered if type(made) is types.FunctionType]
        if arrays and self._numbers > 1 and reach.may_store(Base.GIVEN):
            self._note(*(Share(How.OVERWRITES, k) for k in arrays))

        def check() -> None:
            for k, old in arrays.items():
                if not is_same(self.leaves[k], old):
                    self.effects.written[k] = patch_from(old, self.leaves[k])
                    self._note(*[Share(How.WRITES)] * (Effect.WRITES not in self.call.effect))
            if any(appearance(self._copies[k]) != text for k, text in fixed.items()):
                raise self._refuse("changed its copy of a set, a deque, a table, a sparse matrix or a list of lists")
            if any(differences(vars(made), old) for made, old in functions if id(made) != self._result):
                raise self._refuse("set an attribute of its copy of a function", "have it return the function")
            for k, fields in before.items():
                self._assigned(How.ASSIGNS_IN_COPY, k, differences(self._copies[k], fields))

        yield check

    def _assigned(self, how: How, where: Any, changes: dict[Any, Any]) -> None:
        for key, value in changes.items():
            self._new[Share(how, where, key)] = value
            self._note(Share(how, where, key), *[Share(How.READS, where, key)] * (how is How.ASSIGNS))

    def _watch_outside_state(self, reach: Reach, undo: ExitStack) -> Iterator[Callable[[], None]]:
        if not reach.objects:
            return
        inventory, mirrors = self.state.inventory, self.state.mirrors_in(reach)
        places = {place: place.read() for place in (*inventory.places_in(reach), *self.state.unwatched_places)}
        objects = [(path, obj, contents(obj)) for path, obj in inventory.objects_in(reach)]
        arrays = [(path, array, array.copy()) for path, array, _ in inventory.arrays_in(reach)]
        is_suspect = arrays and self._is_given_numbers(reach) and reach.may_store(Base.GIVEN, Base.LOCAL)

        def check() -> None:
            self._take_back(places, undo)
            for path, obj, fields in objects:
                if changes := differences(obj, fields):
                    self._assigned(How.ASSIGNS, path, changes)
                    undo.callback(restore, obj, fields)
                elif isinstance(obj, dict) and list(obj) != list(fields):
                    raise self._refuse("changed the order of a dict that compiled code reads")
            for path, array, old in arrays:
                if not is_same(array, old) or (is_suspect and array.flags.writeable):
                    self._note(Share(How.WRITES_ARRAY, path))
                    self.effects.written[Share(How.WRITES_ARRAY, path)] = patch_from(old, array)
                    if array.flags.writeable and array.shape == old.shape:
                        undo.callback(np.copyto, array, old)
                    else:
                        raise self._refuse("resized an array that compiled code reads, or changed a read-only one")
            for mirror in mirrors:
                self._refill(mirror)

        yield check

    def _take_back(self, before: dict[Place, Any], undo: ExitStack) -> None:
        for place, old in before.items():
            if (new := place.read()) is not old:
                if _is_inherited_method(place):
                    raise self._refuse(f"replaced the method `{place.name}`", "do that outside the function")
                self._assigned(How.ASSIGNS, (), {place: new})
                undo.callback(set_place, place, old)

    def _forbid_changes(self, reach: Reach) -> None:
        """Another thread may go on running the user's code after this call has returned."""
        refusal = self._refuse(
            "hands another thread state that compiled code also uses, and that one of them changes",
            "have the threads take arguments and return results",
        )
        if any(share.how in (How.READS, How.READS_ARRAY) for share in self.call.shares):
            raise refusal
        self.state.forbid_changes(reach, refusal)

    def _is_given_numbers(self, reach: Reach) -> bool:
        return bool(self._numbers or touches_in(self.state, reach))

    def _note_kept_copies(self, before: Reach, result: Any) -> None:
        """Neither side would see by itself what the other goes on to do to such a copy."""
        after, held = Reach(), [self.leaves[k] for k in self.call.objects]
        is_vast = len(before.objects) > MOST_COMPARED
        after.extend(
            self._copies if is_vast else [result, *held, *before.globals_now(), *things_in(self.call.operands)]
        )
        refusal = self._refuse("keeps a copy of a list, dict or object, which Python later changes", _PASS_AGAIN)
        for k, obj in enumerate(self._copies):
            if id(obj) in after.objects and k not in self.call.reals:
                self._note(Share(How.KEEPS_COPY, k))
                self.state.second_copies.update([id(obj)] * (k in self.call.copied_before))
                self.state.keep(obj, refusal)
        elements = [obj for obj in objects_among(self._unnumbered) if id(obj) in after.objects]
        for obj in elements:
            self.state.keep(obj, refusal)
        inner = (*elements, *(self._copies[k] for k in self.call.inner_lists))
        if any(type(obj) is list and id(obj) in after.objects for obj in inner):
            self._note(Share(How.KEEPS_INNER_LIST, INNER_LISTS))
        after.extend(new.values if isinstance(new, Items) else new for new in self._new.values())
        for k in self.call.arrays:  # Only compiled code's own arrays are copied.
            if id(array := self.leaves[k]) in after.objects and id(owner_of(array)) not in self.state.inventory.arrays:
                self._note(Share(How.KEEPS_ARRAY, k))
                self.effects.kept[k] = array

    def _require_no_twins(self, function: Any, args: Sequence[Any], reach: Reach) -> None:
        state, elements = self.state, objects_among(self._unnumbered)
        copies = [self._copies[k] for k in self.call.copied_before if k not in self.call.reals]
        if has_kept_twin(function, copies, elements, reach, state.kept.keys(), state.second_copies):
            raise self._refuse("is given a second copy of an object that Python has kept", _PASS_AGAIN)
        if Effect.WRITES in self.call.effect and (cls := class_of_twins(args, (*self._copies, *self._unnumbered))):
            raise self._refuse(f"is given two copies of what may be one `{cls.__name__}`", "pass it once")

    def _require_portable(self, share: Share, copies: set[int]) -> None:
        new, key = self._new[share], share.key
        if not (isinstance(key.owner, dict | type) if isinstance(key, Place) else is_literal(key)):
            raise self._refuse(f"changed `{getattr(key, 'name', key)}` in a way that compiled code cannot follow")
        if not copies.isdisjoint(map(id, new.values if isinstance(new, Items) else [new])):
            raise self._refuse("rearranged the lists, dicts or objects that it was given copies of")

    def _take_assigned(self, share: Share) -> Any:
        if not isinstance(self._new[share], Items):
            return take(self._new, share, self._hold)
        items = self._new[share].values
        return Items(tuple(take(items, k, self._hold) for k in range(len(items))))

    def _hold(self, array: NDArray[Any]) -> NDArray[Any]:
        mirror = self.state.mirror(array, self.call.question, self.call.refusal)
        self._refill(mirror)
        self.effects.mirrors.append((mirror, mirror.content))
        return mirror.content

    def _refill(self, mirror: Mirror) -> None:
        if not is_same(mirror.source, mirror.content):
            mirror.content = snapshot_of(mirror.source)
            self.effects.mirrors.append((mirror, mirror.content))
            self._note(Share(How.REFILLS))
            for question in mirror.returned_by:
                self._note(Share(How.LENDS), of=question)
