"""Inlining of small functions. It runs after AD, so a callee's derivative is still made only once."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from adlab.ir.core import Block, Const, Function, Op, Value
from adlab.ir.source import Span
from adlab.passes.dce import eliminate_dead_code
from adlab.passes.simplify import Simplifier
from adlab.support.side_table import SideTable

LARGEST_INLINED = 150
"""In ops. Beyond this a call costs little next to the body, and each copy costs compile time."""
MOST_TAKEN_IN = 300
"""For one caller, in ops, with `_LOOP_COST` for each loop of unknown length, which gains little from being inlined."""
MOST_FUNCTIONS = 8
"""In one unit of machine code. An edit to an inlined function costs machine code for all of its caller."""
_LOOP_COST = 60


def inline(function: Function) -> Function:
    """Also simplifies, since a callee's body often folds once its arguments are known."""
    return eliminate_dead_code(_Inliner(function).run(function))


def inlined_callees(function: Function) -> frozenset[Function]:
    return _plans[function].inlined


@dataclass
class _Census:
    """A function's own ops and loops, and for each of its calls whether it is in a loop."""

    size: int = 0
    loops: int = 0
    in_loop: list[bool] = field(default_factory=list)

    def count(self, block: Block, is_in_loop: bool = False) -> _Census:
        for op in block.ops:
            if op.name == "call":
                self.in_loop.append(is_in_loop)
            self.size += op.name != "call"
            self.loops += op.name == "for" and not isinstance(op.args[1], Const)
            for inner in op.blocks:
                self.count(inner, is_in_loop or op.name == "for")
        return self


def _census(body: Block) -> _Census:
    return _Census().count(body)


@dataclass(frozen=True)
class _Plan:
    """`size` and `cost` are those of the function with `inlined` in it, and `contents` the user's functions in it."""

    inlined: frozenset[Function]
    contents: frozenset[str]
    size: int
    cost: int


def _plan(function: Function) -> _Plan:
    """All the small callees are inlined; if they are too many, those called in loops; if even those are, none."""
    own, calls = function.survey(_census), Counter(function.calls())
    plans = {callee: _plans[callee] for callee in calls if _is_small(callee)}
    cost = sum(plan.cost * calls[callee] for callee, plan in plans.items())
    if cost > MOST_TAKEN_IN or len(_contents(plans)) > MOST_FUNCTIONS:
        in_loops = set(itertools.compress(function.calls(), own.in_loop))
        plans = {callee: plan for callee, plan in plans.items() if callee in in_loops}
    if sum(plan.size for plan in plans.values()) > MOST_TAKEN_IN or len(_contents(plans)) > MOST_FUNCTIONS:
        plans = {}
    return _Plan(
        frozenset(plans),
        _contents(plans) | ({function.qualname} - {""}),
        own.size + sum(plan.size * calls[callee] for callee, plan in plans.items()),
        own.size + _LOOP_COST * own.loops + sum(plan.cost * calls[callee] for callee, plan in plans.items()),
    )


_plans = SideTable(_plan)


def _contents(plans: dict[Function, _Plan]) -> frozenset[str]:
    return frozenset[str]().union(*(plan.contents for plan in plans.values()))


def _is_small(function: Function) -> bool:
    """A function that must make a call of its own never is, so that an edit cannot shift the boundaries of all the
    units above it."""
    if function.is_recursive():
        return False
    plan = _plans[function]
    return plan.size <= LARGEST_INLINED and plan.inlined.issuperset(function.callees())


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
        results = self.splice(callee.body, self.values(op.args))
        self._inlined, self._through = outside
        return results
