"""Turns each `prange` loop into a call that threads can share, having shown that its trips are independent.

The call has the attribute `threads`. Its callee runs the trips from its first argument to its second, and returns
sums. To make the call as it stands is right too, provided that both halves of a derivative are made so.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from adlab.ir.core import Block, Const, Function, Op, Value, base_of
from adlab.ir.errors import CompileError
from adlab.ir.rewrite import Rewriter
from adlab.ir.source import Span
from adlab.ir.types import Array, Scalar
from adlab.passes.alias import Aliases
from adlab.passes.outline import Outlined, mark_of, outline

PRANGE = "prange"
_USE_RANGE = "use `range` for this loop"


class Phase(Enum):
    ALONE = "alone"
    RECORD = "record"
    REPLAY = "replay"


@dataclass(frozen=True)
class Sharing:
    """The halves of a derivative take a tape first. `private` are positions among the other arguments."""

    phase: Phase = Phase.ALONE
    private: tuple[int, ...] = ()


def outline_parallel_loops(function: Function) -> Function:
    if not any(mark_of(op, PRANGE) for op in function.body.walk()):
        return function
    return _Outliner(function).run(function)


class _Outliner(Rewriter):
    def __init__(self, owner: Function) -> None:
        super().__init__()
        self.owner = owner

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (mark := mark_of(op, PRANGE)) is None:
            return self.copy(op)
        outlined = outline(op, mark, self.owner)
        _require_independence(outlined, mark.site.span)
        zeros = [Const(result.type, 0) for result in op.results]
        args = [*self.values(op.args[:2]), *zeros, *self.values(outlined.captures)]
        sums = self.b.emit(
            "call", args, [zero.type for zero in zeros], callee=outlined.function, threads=Sharing()
        ).results
        return [self.b.op("add", init, total) for init, total in zip(self.values(op.args[2:]), sums, strict=True)]


def _require_independence(outlined: Outlined, span: Span | None) -> None:
    function, (body,) = outlined.function, outlined.loop.blocks
    for slot, total in enumerate(body.params[1:]):
        if not only_gathers(body, slot, "add"):
            raise CompileError(
                f"a `prange` loop can carry only sums from trip to trip, and `{total.name}` is not one",
                at=span,
                hint="store each trip's value in its own element of an array",
            )
    for param in function.body.params:
        if not isinstance(param.type, Scalar | Array):
            raise CompileError(
                f"a `prange` loop can share only numbers and arrays, and `{param.name}` is neither",
                at=span,
                hint=f"make it an array before the loop, or {_USE_RANGE}",
            )
    for op in (op for reached in function.reachable() for op in reached.body.walk()):
        if op.name == "host" and op.attrs["call"].is_logged:
            problem = f"a `prange` loop cannot call `{op.attrs['call'].name}`, which runs in Python"
            raise CompileError(problem, at=op.site.span, hint=f"move the call out of the loop, or {_USE_RANGE}")
    aliases = Aliases(function)
    for param in function.body.params:
        if isinstance(param.type, Array) and any(aliases.writes_to(param, Array)):
            _require_own_parts(outlined, param)


def only_gathers(body: Block, slot: int, name: str) -> bool:
    """Whether the number carried in that slot is combined with terms by the op `name`, and put to no other use."""
    running, type_ = {body.params[1 + slot]}, body.params[1 + slot].type
    if not isinstance(type_, Scalar) or type_.kind == "b":
        return False
    steps = [(name, [0]), (name, [1]), ("select", [1, 2]), *[("sub", [0])] * (name == "add")]

    def follow(block: Block) -> bool:
        for op in block.ops:
            held = [k for k, arg in enumerate(op.args) if arg in running]
            if op.name == "for" and held:
                if len(held) > 1 or held[0] < 2:
                    return False
                running.add(op.blocks[0].params[held[0] - 1])
            if not all(map(follow, op.blocks)):
                return False
            yielded = [[k for k, value in enumerate(inner.results) if value in running] for inner in op.blocks]
            if op.name == "for" and yielded != [[k - 2 for k in held]]:
                return False
            if op.name == "if" and (held or yielded[0] != yielded[1]):
                return False
            if op.blocks:
                running.update(op.results[k] for k in yielded[0])
            elif (op.name, held) in steps:
                running.add(op.result)
            elif held:
                return False
        return True

    return follow(body) and [k for k, value in enumerate(body.results) if value in running] == [slot]


def _require_own_parts(outlined: Outlined, array: Value) -> None:
    """Every use of an array that the loop writes must have one subscript in common, which moves with the counter."""
    inside = {value for op in outlined.loop.walk() for value in op.results}
    inside.update(param for op in outlined.loop.walk() for block in op.blocks for param in block.params)

    def moves(subscript: Value) -> bool:
        if subscript is outlined.detail:
            return True
        op = subscript.made_by("index", "add", "sub")
        varying = [arg for arg in op.args if arg in inside] if op else []
        return op is not None and len(varying) == 1 and moves(varying[0])

    def is_shared(value: Value) -> bool:
        return isinstance(value.type, Array) and base_of(value) is array and not parts(value)

    def parts(view: Value) -> set[tuple[Value, int, Value]]:
        """The (array, axis, subscript) by which a view is one trip's own row, or lies within it."""
        if (op := view.made_by("view")) is None:
            return set()
        return parts(op.args[0]) or {
            (op.args[0], axis, i) for axis, i in _row_subscripts(op) if moves(i) and op.args[0] not in inside
        }

    common: set[tuple[Value, int, Value]] | None = None
    for op in outlined.loop.walk():
        for value in (*op.args, *(result for block in op.blocks for result in block.results)):
            if op.name in ("view", "dim", "stride", "overlaps") or base_of(value) is not array:
                continue
            own = parts(value)
            if is_shared(value) and value not in inside and op.name in ("load", "store", "accumulate"):
                own = {(value, axis, i) for axis, i in enumerate(op.args[1 : 1 + value.array.rank]) if moves(i)}
            common = own if common is None else common & own
            if not common:
                raise CompileError(
                    f"two trips of this `prange` loop may use the same element of `{array.name or 'an array'}`, "
                    "which it writes",
                    at=op.site.span,
                    hint="have trip `i` use only `a[i]` of an array that it writes, and read its inputs from another",
                )


def _row_subscripts(view: Op) -> Iterator[tuple[int, Value]]:
    """The integer subscripts in a view's offset. Slices leave none: their bounds are clamped, not checked."""
    work = [view.args[1]]
    while work:
        term = work.pop()
        if (total := term.made_by("add")) is not None:
            work += total.args
            continue
        for factor in product.args if (product := term.made_by("mul")) else (term,):
            if (index := factor.made_by("index")) is not None and index.attrs["axis"] is not None:
                yield index.attrs["axis"], factor
