"""One call into Python as a `host` op makes it: from the op's operands to a `Reply`, and from that to its results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple

from adlab.boundary.replies import (
    NO_EFFECTS,
    UNCHANGED,
    Fixed,
    Present,
    Reply,
    blanks,
    describe,
    leaves_of,
    objects_of,
    take,
)
from adlab.boundary.shares import How, Path, Share, ends_in, facts_from
from adlab.boundary.snapshots import snapshot_of
from adlab.boundary.to_python import rebuild
from adlab.boundary.watch.outside_state import OutsideState
from adlab.boundary.watch.reach import is_plain_number
from adlab.boundary.watch.watching import Watch
from adlab.ir.errors import CompileError
from adlab.ir.ops import Effect, PythonRaised
from adlab.ir.types import OBJECT, Array, is_differentiable
from adlab.values.profile import NewType, Question, Topic
from adlab.values.templates import Fresh, Known, Parts, Template, Union, hole_types, inner_templates, join

IGNORED = Known.of(None)
"""As the expected result: whatever the call returns is dropped."""
VARIES = Topic("varies")
"""Whether a line's results have been too many for any to be `Fixed`."""
_MOST_CHOICES = 4


class Delivery(NamedTuple):
    reply: Reply
    unshared: dict[Question, tuple[Share, ...]]
    """What the reply shows that the program was not compiled for."""


@dataclass(eq=False)
class PythonCall:
    """The op's operands are the holes of `operands`: (function, arguments, keywords), then a value for each of `lent`.

    Its results are the holes of `result`, and then of each of `assigns`. If it `catches` exceptions, there follow
    the position of the class that it raised, or -1, and the exception.
    """

    name: str
    question: Question
    refusal: CompileError
    effect: Effect
    operands: Parts
    typing: Question | None
    """Where the type of its result is learned. None if that is known beforehand."""
    result: Template | None
    wants_result: bool
    fixed: Fixed = Fixed.NOTHING
    is_aside: bool = False
    """A package makes it, with no float that may vary. To walk all of the package would be slow and fruitless."""
    is_report: bool = False
    """It prints or logs, so a number that it is given does not go into the other objects that it is given."""
    shares: tuple[Share, ...] = ()
    lent: tuple[Share, ...] = ()
    assigns: dict[Share, Template] = field(default_factory=dict)
    catches: tuple[type, ...] = ()
    reals: dict[int, Path] = field(default_factory=dict)
    """The objects among its operands for which it gets the user's own, in place of a copy."""
    unsynchronised: tuple[int, ...] = ()
    """The objects whose changes compiled code cannot take back."""
    copied_before: tuple[int, ...] = ()
    """The objects of which Python may have a copy already."""
    inner_lists: tuple[int, ...] = ()
    """The lists that a growing list holds too."""

    @cached_property
    def _types(self) -> list[Any]:
        return hole_types(self.operands)

    @cached_property
    def shared_arrays(self) -> dict[Share, int]:
        """The position of each among the operands."""
        found: dict[Share, int] = {}
        position = len(hole_types(self.operands.parts[0]))
        for share, part in zip(self.lent, self.operands.parts[1:], strict=True):
            found |= {share: position} if share.how in (How.READS_ARRAY, How.WRITES_ARRAY) else {}
            position += len(hole_types(part))
        return found

    @cached_property
    def arrays(self) -> list[int]:
        """The positions of the other arrays."""
        shared = self.shared_arrays.values()
        return [k for k, type_ in enumerate(self._types) if isinstance(type_, Array) and k not in shared]

    @cached_property
    def keeps(self) -> tuple[int, ...]:
        return tuple(s.where for s in self.shares if s.how is How.KEEPS_ARRAY and s.where in self.arrays)

    @cached_property
    def lends(self) -> bool:
        return Effect.LENDS in self.effect

    @cached_property
    def objects(self) -> list[int]:
        return [k for k, type_ in enumerate(self._types) if type_ == OBJECT]

    @property
    def only_read(self) -> Sequence[int]:
        """The objects that a report is given. Those lent to it are left out, since one may stand for its stream."""
        own = len(hole_types(self.operands.parts[0])) if self.is_report else 0
        return [k for k in self.objects if k < own]

    @cached_property
    def has_copies(self) -> bool:
        return any(isinstance(end, Fresh) for _, end in ends_in(self.operands, ()))

    @cached_property
    def floats(self) -> int:
        return sum(type_ != OBJECT and is_differentiable(type_) for type_ in self._types)

    def numbers_among(self, leaves: Sequence[Any], state: OutsideState) -> int:
        """How many of its operands could have a derivative. An object may have been made of a float."""
        if not state.has_derivatives:
            return 0
        return self.floats + sum(state.may_hold_number(leaves[k]) for k in self.objects)

    @property
    def overwrites(self) -> tuple[int, ...]:
        given = (s.where for s in self.shares if s.how is How.OVERWRITES and s.where in self.arrays)
        return *given, *(k for share, k in self.shared_arrays.items() if share.how is How.WRITES_ARRAY)

    def __call__(self, *leaves: Any) -> Delivery:
        """For a call that is closed by contract, and so is neither watched nor logged."""
        (function, args, keywords), *_ = rebuild(self.operands, iter(leaves), [])
        try:
            box = [function(*args, **dict(keywords))]
        except Exception as error:
            return Delivery(Reply(error=error, traceback=error.__traceback__), {})
        return Delivery(Reply(box[0] if self.typing is None else take(box, 0, snapshot_of)), {})

    def unwatched(self, state: OutsideState, leaves: Sequence[Any]) -> Delivery:
        delivery = self(*leaves)
        if state.has_derivatives and not self.numbers_among(leaves, state):
            state.note_constants(objects_of(delivery.reply.value))
        return delivery

    def watched(self, state: OutsideState, leaves: Sequence[Any]) -> Reply:
        return Watch(self, state, leaves).run()

    def key(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        return self, *[type(leaves[k]) if is_plain_number(leaves[k]) else id(leaves[k]) for k in self.objects]

    def present(self, leaves: Sequence[Any]) -> Present:
        return Present.among(self.operands.parts[0], leaves)

    def takes_replies_of(self, earlier: Any) -> bool:
        """Whether a plain reply that has fitted the `earlier` call is just the leaves of this one's result."""
        is_alike = self.result is not None and (self.result, self.fixed) == (earlier.result, earlier.fixed)
        return is_alike and not (self.assigns or self.catches)

    def replayed(self, reply: Reply, leaves: Sequence[Any]) -> Reply:
        """The reply that an earlier compile's call got, in terms of this one's operands."""
        effects = reply.effects
        if not any(effects.operands) or (present := self.present(leaves)) == effects.operands:
            return reply
        if list(map(len, present)) == list(map(len, effects.operands)):
            return reply._replace(effects=effects.moved(present, self.question))
        if effects.written or effects.kept or any(share.how is How.ASSIGNS_IN_COPY for share in effects.assigned):
            problem = f"`{self.name}` runs in Python, and changes or keeps arguments whose structure varies"
            raise CompileError(problem, at=self.question[0], hint="give it arguments of the same structure each time")
        return reply

    def deliver(self, reply: Reply, state: OutsideState, leaves: Sequence[Any]) -> Delivery:
        """Leave the arrays as the call did, the first time or on a replay."""
        effects, known = reply.effects, state.compiled_for
        known[self.question] = self.shares
        if effects is NO_EFFECTS:
            return Delivery(reply, {})
        for target, (where, content) in effects.written.items():
            position = target if isinstance(target, int) else self.shared_arrays.get(target)
            if position is not None:
                leaves[position][where] = content
        for mirror, content in effects.mirrors:
            if mirror.lent is not None or self.lends:
                mirror.lend(content)
        for position, original in zip(self.keeps, leaves[len(self._types) :], strict=False):
            if (copy := effects.kept.get(position)) is not None:
                state.originals[id(copy)] = copy, original
        return Delivery(reply, {q: new for q, new in effects.shares.items() if not set(new).issubset(known.get(q, ()))})

    def unpack(self, delivery: Delivery) -> list[Any]:
        reply, effects, news = delivery.reply, delivery.reply.effects, facts_from(delivery.unshared)
        assigned = {share: effects.assigned.get(share, UNCHANGED) for share in (*self.assigns, *effects.assigned)}
        for share, value in assigned.items():
            news |= _unless_covered((self.question[0], (self.name, share)), self.assigns.get(share), value)
        if reply.error is None and self.typing is not None:
            news |= _unless_covered(self.typing, self.result, reply.value, self.fixed)
            if self.fixed and self.typing in news and _choices_in(self.result) >= _MOST_CHOICES:
                news[self.typing[0], VARIES] = (True,)
        if news:
            raise NewType(news, self.refusal, reply.value)
        if reply.error is not None and type(reply.error) not in self.catches:
            raise PythonRaised(reply.error.with_traceback(reply.traceback))
        lent = {
            id(content): mirror.lent for mirror, content in effects.mirrors if self.lends and mirror.lent is not None
        }
        result = self.result or IGNORED
        leaves = leaves_of(result, reply.value, lent) if reply.error is None else blanks(result)
        for share, template in self.assigns.items():
            leaves += leaves_of(template, assigned[share], lent)
        if self.catches:
            leaves += [-1, None] if reply.error is None else [self.catches.index(type(reply.error)), reply.error]
        return leaves


def _choices_in(template: Template | None) -> int:
    """Functions do not count, since one that is not known cannot be compiled."""
    inner = inner_templates(template) if template else ()
    own = sum(not (isinstance(part, Known) and isinstance(part.value, FunctionType)) for part in inner)
    return max([own if isinstance(template, Union) else 1, *map(_choices_in, inner)])


def _unless_covered(
    question: Question, expected: Template | None, value: Any, fixed: Fixed = Fixed.NOTHING
) -> dict[Question, Any]:
    seen = describe(value, fixed)
    return {} if expected is not None and join(expected, seen) == expected else {question: seen}
