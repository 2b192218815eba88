"""Turns each `prange` loop into a call that threads can share, having shown that its trips are independent.

The call has the attribute `threads`. Its callee runs the trips from its first argument to its second, and returns
sums. To make the call as it stands is right too, provided that both halves of a derivative are made so.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial, reduce

from adlab.analysis.alias import Aliases
from adlab.analysis.independence import only_gathers
from adlab.ir.builder import Builder
from adlab.ir.core import Const, Function, Op, Value, base_of
from adlab.ir.errors import CompileError, too_large
from adlab.ir.rewrite import Rewriter
from adlab.ir.source import Span
from adlab.ir.types import BOOL, F64, INT, Array, Scalar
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


def outline_prange_loops(function: Function) -> Function:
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
        subscripts = _require_independence(outlined, mark.site.span)
        b, function, (start, stop, *inits) = self.b, outlined.function, self.values(op.args)
        args = [start, stop, *(Const(init.type, 0) for init in inits), *self.values(outlined.captures)]
        given = dict(zip(function.body.params, args, strict=True))
        ends = [given | {outlined.loop.blocks[0].params[0]: trip} for trip in (start, b.op("sub", stop, 1))]
        may_share = b.all([_any(b, [_is_one_to_one(b, i, ends) for i in choices]) for choices in subscripts])
        # A range of one trip is not divided, and the callee then runs on to the true end.
        args[1] = b.select(may_share, stop, b.op("min", stop, b.op("add", start, 1)))
        args.append(b.select(may_share, start, stop))
        exact = [k for k, total in enumerate(outlined.loop.blocks[0].results) if _may_overflow(total)]
        callee = _for_threads(function, exact)
        sums = b.emit("call", args, [v.type for v in callee.body.results], callee=callee, threads=Sharing()).results
        totals = [b.op("add", init, total) for init, total in zip(inits, sums, strict=False)]
        for k, estimate in zip(exact, sums[len(inits) :], strict=True):
            lost = b.op("sub", b.op("add", b.cast(inits[k], F64), estimate), b.cast(totals[k], F64))
            b.check(b.op("lt", b.op("abs", lost), 2.0**63), too_large)
        return totals


def _for_threads(function: Function, exact: Sequence[int]) -> Function:
    """It runs at least as far as a last parameter says. The threads' sums wrap round when they are added up, so it
    returns those at `exact` as floats too, which show whether they did."""
    rewriter, params = Rewriter(), [Value(param.type, param.name) for param in function.body.params]
    b, least = rewriter.b, Value(INT, "least")
    b.block.params = [*params, least]
    sums = rewriter.splice(function.body, [params[0], b.op("max", params[1], least), *params[2:]])
    b.block.results = [*sums, *(b.cast(sums[k], F64) for k in exact)]
    return replace(function, body=b.block)


def _may_overflow(total: Value) -> bool:
    """Whether it is a Python integer, which raises where NumPy's wraps round."""
    if (op := total.op) is None or total.type is not INT:
        return False
    if op.blocks:
        return any(_may_overflow(block.results[op.results.index(total)]) for block in op.blocks)
    return any(map(_may_overflow, op.args[1:])) if op.name == "select" else bool(op.attrs.get("checked"))


def _any(b: Builder, conditions: Sequence[Value]) -> Value:
    return reduce(partial(b.op, "or"), conditions) if conditions else Const(BOOL, False)


def _is_one_to_one(b: Builder, subscript: Value, ends: Sequence[Mapping[Value, Value]]) -> Value:
    """Whether no two trips have the same subscript, given the callee's values on the first trip and on the last.

    A negative index counts from the end, so one that changes sign may come to a place where it has been.
    """

    def at(end: Mapping[Value, Value], value: Value) -> Value:
        if value in end or (op := value.op) is None:
            return end.get(value, value)
        attrs = op.attrs | ({"checked": False} if "checked" in op.attrs else {})
        return b.pure(op.name, [at(end, arg) for arg in op.args], value.type, **attrs)

    def holds(value: Value) -> Value:
        if (op := value.op) is None:
            return Const(BOOL, True)
        conditions = list(map(holds, op.args))
        if op.name == "index":
            first, last = (at(end, op.args[0]) for end in ends)
            ways = [b.op("ge", b.op("xor", first, last), 0)]
            if value is subscript:
                ways.append(b.op("lt", b.op("abs", b.op("sub", last, first)), at(ends[0], op.args[1])))
            conditions.append(_any(b, ways))
        return b.all(conditions)

    return holds(subscript)


def _require_independence(outlined: Outlined, span: Span | None) -> list[list[Value]]:
    """Gives, for each array that the loop writes, the subscripts of which one must differ on every trip."""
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
    arrays = (param for param in function.body.params if isinstance(param.type, Array))
    return [_own_subscripts(outlined, array) for array in arrays if any(aliases.writes_to(array, Array))]


def _own_subscripts(outlined: Outlined, array: Value) -> list[Value]:
    """Every use of an array that the loop writes must have one subscript in common, which moves with the counter."""
    inside = {value for op in outlined.loop.walk() for value in op.results}
    inside.update(param for op in outlined.loop.walk() for block in op.blocks for param in block.params)

    def moves(subscript: Value) -> bool:
        if subscript is outlined.detail:
            return True
        op = subscript.made_by("index", "add", "sub", "neg")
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
    shared = {subscript for _, _, subscript in common or ()}
    made = (result for op in outlined.loop.walk() for result in op.results)
    return [value for value in (outlined.loop.blocks[0].params[0], *made) if value in shared]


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
