"""What `%%grad` says, unasked, of a zero that hides something.

Looking takes a compile and many runs, so it does that only where the program or its gradient gives cause.
"""

from __future__ import annotations

from adlab.ad.activity import FLOWS
from adlab.ad.prepare import has_derivatives
from adlab.api.cancelled import CancelledInfinity, cancelled_infinities
from adlab.api.decisions import Decisions
from adlab.api.jumps import Jump, find_jumps
from adlab.api.probes import Budget, Point
from adlab.support.quiet import quietly

_BUDGET = Budget(seconds=2, least_runs=1)


def hidden_by_zeros(point: Point) -> list[Jump | CancelledInfinity]:
    traits = point.program.traits
    # These programs are guarded from the start. Any other is so only once it has made a NaN, which is cause enough.
    takes_lists = any(isinstance(leaf, list) for leaf in point.leaves)
    is_always_guarded = traits.written or traits.calls_python or takes_lists or has_derivatives(point.program.primal)
    has_cause = not (is_always_guarded and point.vector.all() and point.gradient.all())
    with quietly():
        return [*_searches(point), *(cancelled_infinities(point) if has_cause else ())]


def _searches(point: Point) -> list[Jump]:
    decisions = Decisions(point.program.primal)
    primal = decisions.functions[0]
    # An input with no path at all to the result has been named as a silent zero.
    varied = [k for k in point.positions if decisions.ops and (k, len(primal.body.params)) in FLOWS[primal]]
    has_search = bool(varied and decisions.may_search(varied))
    directions = [
        direction
        for direction in point.directions()
        if point.owner(direction.elements[-1]) in varied
        and (has_search or not point.gradient[direction.elements].any())
    ]
    return [jump for jump in find_jumps(point, directions, _BUDGET)[0] if jump.is_search or jump.gradient == 0]
