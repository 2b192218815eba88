"""Finds where the reverse pass took zero times infinity for zero, and the gradient just beside the point is another.

Most such products are harmless, as at the side of `np.where` that is not chosen. In `sin(sqrt(x)) ** 2` at 0, the
product hides a slope of 1.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from adlab.api.probes import Budget, Counting, Point, Probe
from adlab.ir.core import Op, Value
from adlab.ir.errors import show_hint, show_place
from adlab.ir.source import Span
from adlab.ir.types import INT

_UNGUARDED = {"scale": "mul", "scale_root": "mul", "unscale": "div"}
_MOST_PLACES = 3


@dataclass(frozen=True, repr=False)
class CancelledInfinity:
    """The derivative `at` was zero times infinity. The gradient by `input` is `gradient`, but `beside` nearby."""

    at: Span
    input: str
    gradient: float
    beside: float

    def __repr__(self) -> str:
        title = f"the derivative through `{self.at.text}` is zero times infinity here, which is taken as zero"
        note = (
            f"  note: the gradient by {self.input} is {self.gradient:.4g}, but {self.beside:.4g} just beside this point"
        )
        hint = (
            "that zero is a convention, and not the limit of the slope. Move off this point, or write the formula "
            "without the infinite slope, as by a series or with a small number under the root"
        )
        return "\n".join([title, *show_place(self.at), note, *show_hint(hint)])


class _Products(Counting):
    def observe(self, op: Op, result: Value) -> Value:
        if op.name in _UNGUARDED and op.site.span is not None:
            b, args = self.b, self.values(op.args)
            plain = b.op(_UNGUARDED[op.name], *args)
            is_cancelled = b.all([b.op("ne", plain, plain), *(b.op("eq", x, x) for x in (*args, result))])
            self.add(self.row(op.site.span), 0, b.cast(is_cancelled, INT))
        return result


def cancelled_infinities(point: Point) -> tuple[CancelledInfinity, ...]:
    if not point.program.build.guarded:  # Such a product would have made a NaN, and the program been compiled again.
        return ()
    products, functions = _Products(), point.program.main.reachable()
    if not any(function.ops_named(name) for function in functions for name in _UNGUARDED):
        return ()
    probe = Probe(point, products, functions, Budget(0, least_runs=5))
    if (here := probe.here) is None or not here.counters[1:, 0].any():
        return ()
    nudge = point.scales * np.random.default_rng(0).uniform(0.5, 1, point.scales.size)
    noise = point.eps**0.5 * np.abs(point.gradient[np.isfinite(point.gradient)]).max(initial=0)
    beside, is_limit = np.full_like(nudge, np.nan), ~np.isfinite(point.gradient)
    places: dict[Span, None] = {}
    for sign in (-1, 1):
        near, nearer = (probe.run(point.vector + sign * point.eps**power * nudge) for power in (0.4, 0.8))
        if near is not None and nearer is not None:
            gradients = [point.gradient_from(run.inputs, run.outputs) for run in (near, nearer)]
            with np.errstate(invalid="ignore"):
                gap, closer = np.abs(gradients - point.gradient)
            # If the gap shrinks with the distance on either side, the gradient is that side's slope.
            is_limit |= (gap <= noise) | (closer < gap / 2)
            beside = np.where(np.isnan(gradients[0]), beside, gradients[0])
            places |= {span: None for span, k in products.rows.items() if near.counters[k, 0] < here.counters[k, 0]}
    if not (hidden := np.flatnonzero(~is_limit & ~np.isnan(beside))).size:
        return ()
    k = hidden[np.argmax(np.abs(beside[hidden] - point.gradient[hidden]))]
    numbers = point.name_of(k), float(point.gradient[k]) + 0.0, float(beside[k])
    return tuple(CancelledInfinity(span, *numbers) for span in list(places)[:_MOST_PLACES])
