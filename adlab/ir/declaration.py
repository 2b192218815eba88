"""What it takes to declare an op. The declarations themselves are in `ops/`.

The verifier, the analyses, the printer and AD ask `op.definition` what an op reads, writes and hands on. They name an
op only to match a pattern. A part that an op cannot do without has no default, so a declaration that leaves one out
fails when adlab is imported.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from types import UnionType
from typing import TYPE_CHECKING, ParamSpec, TypeAlias, TypeVar

from adlab.ir.types import Type

if TYPE_CHECKING:
    from adlab.ir.core import Op, Value

P = ParamSpec("P")
D = TypeVar("D", bound="OpDef")
Wanted: TypeAlias = Type | type | UnionType
"""A type such as `INT`, or a class of types such as `Array` or `Array | List`."""
Signature: TypeAlias = "Callable[[Op], Sequence[Wanted]]"
Regions: TypeAlias = "Callable[[Op], Sequence[tuple[Sequence[Wanted], Sequence[Wanted]]]]"
Pairs: TypeAlias = "Callable[[Op], Iterable[tuple[Value, Value]]]"
"""Gives (source, destination) pairs among an op's operands and results, and those of its blocks."""


def nothing(op: Op) -> tuple[()]:
    return ()


def never(op: Op) -> bool:
    return False


def always(op: Op) -> bool:
    return True


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What an op does besides giving its results. The ops inside its regions speak for themselves."""

    is_pure: bool = False
    """Its one result depends on its operands alone, and not on memory, so it may be shared, moved or made again."""
    reads: bool = False
    """It looks into its first operand, and changes nothing."""
    allocates: bool = False
    """Its result is a new buffer."""
    changes_first: bool = False
    """It changes the array, list or tape that is its first operand, and nothing else."""
    is_opaque: bool = False
    """It runs other code, which may read and change any operand."""
    is_bulk: bool = False
    """It reads and writes whole arrays at once, so no subscripts show which elements it touches."""
    overwrites: Callable[[Op], Sequence[Value]] = nothing
    """The operands whose present elements may be lost. Appending loses none. For a call, ask `alias.EFFECTS`."""
    raises: Callable[[Op], bool] = never
    """Whether it must run even when nobody reads its results."""


PURE = Effects(is_pure=True)
READS = Effects(reads=True)
ALLOCATES = Effects(allocates=True)
APPENDS = Effects(changes_first=True)
OVERWRITES = Effects(changes_first=True, overwrites=lambda op: op.args[:1])
OVERWRITES_IN_BULK = replace(OVERWRITES, is_bulk=True)
RAISES = Effects(raises=always)
OF_ITS_REGIONS = Effects()


@dataclass(frozen=True)
class Rule:
    """How AD treats an op. Derivatives pass along its `flows`, and activity analysis follows those.

    An op on numbers has `Partials`, from `ops/partials.py`. The other kinds of rule are below.
    """

    flows: Pairs


NO_DERIVATIVE = Rule(nothing)
"""The op is flat: a small change to a float that it reads changes nothing."""


class Structural(Rule):
    """The op acts on memory or on control flow, and forward and reverse mode each have a case for it."""


class Opaque(Rule):
    """AD cannot see inside the op, and refuses it if a derivative would have to pass through."""


class OutsideAD(Rule):
    """AD never meets the op, because a pass removes it beforehand, or makes it afterwards."""


@dataclass(frozen=True, kw_only=True)
class OpDef:
    name: str
    meaning: str
    operands: Signature
    results: Signature
    regions: Regions = nothing
    """For each block, the types of its parameters and of what it yields."""
    attributes: Collection[str] = ()
    """The names of those that it must have."""
    options: Collection[str] = ()
    """The names of those that it may have."""
    effects: Effects
    aliasing: Pairs
    """How it hands values on unchanged. If one is a buffer, then its destination points to the same memory."""
    derivative: Rule
    symbol: str = ""
    """The operator that the printer writes for it, if Python has one."""
    title: Callable[[Op], str] | None = None
    """What the printer calls it, if not by its name."""
    lowered_by: str = ""
    """The pass that replaces it with other ops, if the back end never sees it."""


OPS: dict[str, OpDef] = {}


def declaring(kind: Callable[P, D]) -> Callable[P, D]:
    """A function that takes what the class `kind` does, and adds the definition that it makes to `OPS`."""

    def declare(*args: P.args, **parts: P.kwargs) -> D:
        definition = kind(*args, **parts)
        if not isinstance(definition.derivative, Rule):
            raise TypeError(f"the op `{definition.name}` needs a rule, or else NO_DERIVATIVE")
        if OPS.setdefault(definition.name, definition) is not definition:
            raise ValueError(f"the op `{definition.name}` is declared twice")
        return definition

    return declare


declare = declaring(OpDef)


def require_cases(cases: Collection[str], needs_one: Callable[[OpDef], bool], what: str) -> None:
    """A stage that has a case for each op of some kind calls this on import, so that none can be forgotten."""
    if missing := [name for name, definition in OPS.items() if needs_one(definition) and name not in cases]:
        raise NotImplementedError(f"the op `{missing[0]}` is declared, but has no {what}")
