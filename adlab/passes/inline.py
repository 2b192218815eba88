"""Inlining of small functions. It runs after AD, so a callee's derivative is still made only once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from adlab.ir.core import Block, Function, Op, Value
from adlab.ir.rewrite import linked
from adlab.ir.source import Span
from adlab.passes.dead import drop_dead
from adlab.passes.simplify import Simplifier

LARGEST_INLINED = 150
"""In ops. Beyond this a call costs little next to the body, and each copy costs compile time."""
MOST_TAKEN_IN = 300
"""In ops, for one caller. An edit to an inlined function costs machine code for all of its caller."""


def inline(function: Function) -> Function:
    """Also simplifies, since a callee's body often folds once its arguments are known."""
    return drop_dead(_Inliner(function).run(linked(function)))


def inlined_callees(function: Function) -> frozenset[Function]:
    return _plan(function).inlined


@dataclass(frozen=True)
class _Plan:
    """`size` is that of the function with `inlined` in it."""

    inlined: frozenset[Function]
    size: int


def _plan(function: Function) -> _Plan:
    """A function that must make a call of its own is not inlined, so that an edit cannot shift the boundaries of
    all the units above it."""
    if _Plan not in function.made:
        own, calls, in_loops = _census(function.original)
        wiring = function.wiring()
        sizes = {named: _plan(callee).size for named, callee in wiring.items() if _is_small(callee)}
        if sum(size * calls[named] for named, size in sizes.items()) > MOST_TAKEN_IN:
            sizes = {named: size for named, size in sizes.items() if named in in_loops}
        if sum(sizes.values()) > MOST_TAKEN_IN:
            sizes = {}
        size = own + sum(size * calls[named] for named, size in sizes.items())
        function.made[_Plan] = _Plan(frozenset(wiring[named] for named in sizes), size)
    plan: _Plan = function.made[_Plan]
    return plan


def _is_small(function: Function) -> bool:
    if function.is_recursive():
        return False
    plan = _plan(function)
    return plan.size <= LARGEST_INLINED and plan.inlined.issuperset(function.callees())


def _census(function: Function) -> tuple[int, Counter[Function], set[Function]]:
    """Its own ops, its calls of each callee, and the callees that it calls in a loop."""

    def count(block: Block, is_in_loop: bool) -> int:
        for op in block.ops:
            if op.name == "call":
                calls[op.attrs["callee"]] += 1
                in_loops.update([op.attrs["callee"]] * is_in_loop)
        inner = (count(inner, is_in_loop or op.name == "for") for op in block.ops for inner in op.blocks)
        return sum(inner, sum(op.name != "call" for op in block.ops))

    if _census not in function.made:
        calls: Counter[Function] = Counter()
        in_loops: set[Function] = set()
        function.made[_census] = count(function.body, False), calls, in_loops
    return function.made[_census]  # type: ignore[no-any-return]


class _Inliner(Simplifier):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self._inlined = inlined_callees(function)
        self._through: tuple[Span, ...] = ()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.name == "detach":  # AD is over, so what it was to differentiate instead is dead.
            return [self.value(op.args[0])]
        if self._through:
            self.b.site = replace(self.b.site, inlined_at=self._through)
        if op.name != "call" or op.attrs["callee"] not in self._inlined:
            return super().rewrite(op)
        callee, outside = op.attrs["callee"], (self._inlined, self._through)
        self._inlined, self._through = inlined_callees(callee), (*filter(None, [op.site.span]), *self._through)
        results = self.splice(linked(callee).body, self.values(op.args))
        self._inlined, self._through = outside
        return results
