"""Values, ops, blocks and functions: SSA with nested regions. `ops/` declares each op."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from adlab.ir.declaration import OPS, Effects, OpDef
from adlab.ir.source import LibraryCall, Source, Span
from adlab.ir.types import Array, Scalar, Type


class Value:
    """An SSA value: the result of `op`, or a block's parameter. `name` is a hint for people."""

    __slots__ = ("name", "op", "type")

    def __init__(self, type_: Type, name: str = "", op: Op | None = None) -> None:
        self.type = type_
        self.name = name
        self.op = op

    def __repr__(self) -> str:
        return f"<{self.name or (self.op.name if self.op else 'value')}: {self.type}>"

    @property
    def scalar(self) -> Scalar:
        assert isinstance(self.type, Scalar), self
        return self.type

    @property
    def array(self) -> Array:
        assert isinstance(self.type, Array), self
        return self.type

    @property
    def is_allocation(self) -> bool:
        return self.op is not None and self.op.effects.allocates

    def made_by(self, *names: str) -> Op | None:
        return self.op if self.op is not None and self.op.name in names else None


class Const(Value):
    """A literal. `None` fills a place that is never read, such as a variable not yet assigned."""

    __slots__ = ("value",)

    def __init__(self, type_: Type, value: Any) -> None:
        super().__init__(type_)
        if isinstance(type_, Scalar):
            value = type_.dtype.type(0 if value is None else value).item()
        self.value = value

    def __eq__(self, other: object) -> bool:
        # By `repr`, so that 0.0 differs from -0.0 and NaN equals itself.
        return isinstance(other, Const) and self.type == other.type and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(self.value) if self.value == self.value else 0

    def __repr__(self) -> str:
        return repr(self.value)


def literal(value: Value) -> Any:
    """The number that `value` is known to be, or None."""
    return value.value if isinstance(value, Const) else None


class Role(Enum):
    """Why an op exists. Memory ops in the `SHADOW` and `ADJOINT` roles touch only shadows."""

    PRIMAL = "primal"
    TAPE = "tape"
    SHADOW = "shadow"
    RECOMPUTE = "recompute"
    ADJOINT = "adjoint"


@dataclass(frozen=True, slots=True)
class Site:
    """An op's provenance: the user's code, the library call it is part of, the op it was made from."""

    span: Span | None = None
    library_call: LibraryCall | None = None
    role: Role = Role.PRIMAL
    origin: Op | None = None
    inlined_at: tuple[Span, ...] = ()
    """The calls that it was inlined through, innermost first."""

    @property
    def is_on_arrays(self) -> bool:
        """Whole-array code gets vectorised maths. Scalar code keeps the C library's, and so CPython's very bits."""
        return self.library_call is not None and self.library_call.on_arrays


@dataclass(eq=False, slots=True)
class Op:
    name: str
    args: tuple[Value, ...]
    results: tuple[Value, ...]
    blocks: tuple[Block, ...]
    attrs: dict[str, Any]
    site: Site

    @property
    def definition(self) -> OpDef:
        return OPS[self.name]

    @property
    def effects(self) -> Effects:
        return OPS[self.name].effects

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def derived_site(self, role: Role | None = None) -> Site:
        """The site for an op that a pass makes from this one."""
        return Site(self.site.span, self.site.library_call, role or self.site.role, self, self.site.inlined_at)

    def walk(self) -> Iterator[Op]:
        yield self
        for block in self.blocks:
            yield from block.walk()

    def uses(self) -> Iterator[Value]:
        """Every value that this op, or anything nested in it, reads."""
        for op in self.walk():
            yield from op.args
            for block in op.blocks:
                yield from block.results

    def captures(self) -> list[Value]:
        """The values that it reads and that are defined outside it."""
        inside: set[Value] = set()
        for op in self.walk():
            inside.update(op.results, *(block.params for block in op.blocks))
        return [v for v in dict.fromkeys(self.uses()) if v not in inside and not isinstance(v, Const)]

    def __repr__(self) -> str:
        return f"<op {self.name}>"


@dataclass(eq=False, slots=True)
class Block:
    """A region. In reverse code, `mirrors` is the primal block that this one undoes."""

    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    mirrors: Block | None = None

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Function:
    """One specialisation of a Python function, or something that a pass made from one.

    A function with a `pullback` is a primitive to AD, which never looks inside it. The pullback
    maps (arguments, results, adjoints of the differentiable results) to the adjoints of the
    differentiable arguments, and is compiled on demand. A `pushforward` does the same for tangents,
    from arguments to results; without one, forward mode transposes the pullback. Given which results
    are active, `precondition` may name a function of the pullback's parameters that raises where it would be wrong.

    After an edit, a function whose callee changed keeps its body, and `links` name the callee that each old one now
    stands for. So ask `callee(op)`, or take `rewrite.linked` before handing it to a pass.
    """

    name: str
    body: Block
    source: Source | None = None
    pullback: Callable[[], Function] | None = None
    pushforward: Callable[[], Function] | None = None
    precondition: Callable[[tuple[bool, ...]], Function | None] | None = None
    qualname: str = ""
    """Of the user's function that it was made from, if any."""
    links: Mapping[Function, Function] = field(default_factory=dict)
    made: dict[Any, Any] = field(default_factory=dict, init=False)
    """What later stages have made from it, kept for the next compile."""
    _original: Function | None = field(default=None, init=False)
    _calls: tuple[Block, int, list[Function]] | None = field(default=None, init=False)

    @property
    def original(self) -> Function:
        """The function with the same body and no links."""
        return self._original or self

    def earlier(self, key: Any) -> deque[Any]:
        """The last few things of one kind that were made from this body, under any links, so that undoing is cheap."""
        return self.original.made.setdefault(key, deque(maxlen=4))  # type: ignore[no-any-return]

    def callee(self, call: Op) -> Function:
        named: Function = call.attrs["callee"]
        return self.links.get(named, named)

    def wiring(self) -> dict[Function, Function]:
        """For each callee that the body names, the function that it stands for."""
        original, body = self.original, self.body
        if original._calls is None or original._calls[:2] != (body, len(body.ops)):
            named = dict.fromkeys(op.attrs["callee"] for op in body.walk() if op.name == "call")
            original._calls = body, len(body.ops), list(named)
        return {named: self.links.get(named, named) for named in original._calls[2]}

    def ops_named(self, name: str) -> list[Op]:
        """For a finished function."""
        made = self.original.made
        if (name, Op) not in made:
            made[name, Op] = [op for op in self.body.walk() if op.name == name]
        return made[name, Op]  # type: ignore[no-any-return]

    def callees(self) -> list[Function]:
        return list(dict.fromkeys(self.wiring().values()))

    def relinked(self, replacements: Mapping[Function, Function]) -> Function:
        """The same code, calling other functions that take and return the same."""
        links = {named: new for named, old in self.wiring().items() if (new := replacements.get(old, old)) is not named}
        if links == self.links or not links:
            return self if links else self.original
        twin = replace(self, links=links)
        twin._original = self.original
        return twin

    def changes_since(self, twin: Function) -> dict[Function, Function] | None:
        """The replacements that would relink `twin` to this, if there are such."""
        pairs = set(zip(twin.wiring().values(), self.wiring().values(), strict=True))
        return {old: new for old, new in pairs if old is not new} if len(pairs) == len(twin.callees()) else None

    def reachable(self) -> list[Function]:
        """This function, then all that it calls, directly or not."""
        return list(dict.fromkeys([self, *self._below()]))

    def is_recursive(self) -> bool:
        return not self.links and self in self._below()  # A recursion is compiled again whole, and never relinked.

    def recursion(self) -> list[Function]:
        """The functions that call it and that it calls, itself first. Empty unless it is recursive."""
        return [other for other in self.reachable() if self in other._below()] if self.is_recursive() else []

    def _below(self) -> list[Function]:
        found = self.callees()
        seen = set(found)
        for function in found:
            unseen = [callee for callee in function.callees() if callee not in seen]
            found += unseen
            seen.update(unseen)
        return found

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        return self  # A finished function never changes, and its machine code cannot be copied.

    def __repr__(self) -> str:
        return f"<function {self.name}>"


def base_of(value: Value) -> Value:
    """The array that `value` is a view of, through any number of views."""
    while (view := value.made_by("view")) is not None:
        value = view.args[0]
    return value
