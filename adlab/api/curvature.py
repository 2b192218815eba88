"""Finds the ties at which a smooth function's second derivative may miss its curvature.

The usual cause is a branch for one point, as in `1 if x == 0 else sin(x) / x`, whose constant has no curvature.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from adlab.api.probes import Budget, Counting, Point, Probe
from adlab.ir.core import Op, Value
from adlab.ir.errors import show_hint, show_place
from adlab.ir.source import Span
from adlab.ir.types import INT

_AT_ZERO = ("abs", "copysign", "hypot", "sqrt")
_AT_A_TIE = ("min", "max", "eq", "ne", "lt", "le", "gt", "ge")
_MOST_PLACES = 3


@dataclass(frozen=True, repr=False)
class LostCurvature:
    """The point is exactly on a kink or a tie at each of `places`. In a random direction, the second derivative is
    `curvature`, but differences of the gradient give `differences`."""

    places: tuple[Span, ...]
    curvature: float
    differences: float

    def __repr__(self) -> str:
        title = f"the second derivative is wrong here, exactly at a kink or a tie of `{self.places[0].text}`"
        note = (
            f"  note: in a random direction it is {self.curvature:.4g}, "
            f"but differences of the gradient give {self.differences:.4g}"
        )
        hint = (
            "take the Hessian slightly away from this point, or use a formula with no special case, "
            "such as `np.sinc` or `scipy.special.exprel`"
        )
        return "\n".join([title, *(line for at in self.places for line in show_place(at)), note, *show_hint(hint)])


def _may_tie(op: Op) -> bool:
    return op.name in _AT_ZERO + _AT_A_TIE and op.site.span is not None and op.args[0].scalar.kind == "f"


class _Ties(Counting):
    def observe(self, op: Op, result: Value) -> Value:
        if _may_tie(op) and op.site.span is not None:
            is_tied = self.b.op("eq", *((result, 0) if op.name in _AT_ZERO else self.values(op.args)))
            self.add(self.row(op.site.span), 0, self.b.cast(is_tied, INT))
        return result


def tied_places(point: Point) -> tuple[Span, ...]:
    """The first few that are on a kink or a tie at this point, and not just beside it."""
    ties, functions = _Ties(), point.program.primal.reachable()
    if not any(_may_tie(op) for function in functions for op in function.body.walk()):
        return ()
    probe = Probe(point, ties, functions, Budget(0, least_runs=2))
    if (here := probe.here) is None or not here.counters[1:, 0].any():
        return ()
    nudge = point.scales * np.random.default_rng(0).uniform(0.5, 1, point.scales.size)
    if (near := probe.run(point.vector + point.eps**0.4 * nudge)) is None:
        return ()
    return tuple(span for span, k in ties.rows.items() if near.counters[k, 0] < here.counters[k, 0])[:_MOST_PLACES]
