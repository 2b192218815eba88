"""Reverse mode for a whole call: ask for the derivative, run its augmented primal on a new tape, and then its reverse.

The drivers differ only in where the shadows and the seeds come from, and in what they return.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adlab.ad.buffers import call
from adlab.ad.context import Derivative, Request
from adlab.ad.differentiate import Differentiator
from adlab.ad.drivers.interface import active_ends, ends_of
from adlab.ir.builder import Builder
from adlab.ir.core import Function, Value
from adlab.ir.types import TAPE, is_reference


@dataclass(frozen=True)
class Sweep:
    """What the forward sweep leaves for the reverse one."""

    tape: Value
    results: list[Value]
    shadows: dict[int, Value]
    """Of the active buffers, by their positions among the primal's ends."""


class ReverseMode:
    """The derivative of `primal`, which `for_reverse` has prepared, and the code that calls it."""

    def __init__(
        self,
        primal: Function,
        wrt: Sequence[int],
        outputs: Sequence[int],
        groups: tuple[int, ...] | None = None,
        overwritten: tuple[bool, ...] | None = None,
        differentiator: Differentiator | None = None,
    ) -> None:
        """`groups` and `overwritten` are as in `Request`. By default nothing overlaps, and nothing is overwritten."""
        ends, count = ends_of(primal), len(primal.body.params)
        groups = groups or tuple(range(count))
        params, results = active_ends(primal, wrt, outputs, groups)
        request = Request(params, results, overwritten or (False,) * len(ends), groups)
        differentiator = differentiator or Differentiator()
        self.derivative = differentiator.derive(primal, request)
        self.derivatives: list[Derivative] = list(
            dict.fromkeys([self.derivative, *differentiator.derivatives.values()])
        )
        """The primal's own, then those of all that it calls."""
        active = [k for k, is_active in enumerate(params + results) if is_active]
        self.shadowed = [k for k in active if k < count and is_reference(ends[k].type)]
        """The parameters for which the caller gives a zeroed shadow."""
        self.scalars = [k for k in active if k < count and not is_reference(ends[k].type)]
        """The parameters whose adjoints the reverse function returns."""
        self.returned = [k for k in active if k >= count and is_reference(ends[k].type)]
        """The results whose shadows the augmented primal returns."""

    def emit(
        self, b: Builder, args: Sequence[Value], shadows: Sequence[Value], seed: Callable[[Sweep], Sequence[Value]]
    ) -> tuple[Sweep, dict[int, Value]]:
        """Both sweeps. It gives the first, and the adjoint of each of `scalars`.

        `seed` runs between them. It adds to the outputs' shadows, and gives an adjoint for each active scalar result.
        """
        derivative, count = self.derivative, len(self.derivative.request.results)
        inputs = [b.emit("new_tape", [], [TAPE]).result, *args, *shadows]
        made = call(b, derivative.augmented, [inputs[k] for k in derivative.augmented_takes])
        by_end = dict(zip([*self.shadowed, *self.returned], [*shadows, *made[count:]], strict=True))
        sweep = Sweep(inputs[0], made[:count], by_end)
        adjoints = call(b, derivative.reverse, [*(inputs[k] for k in derivative.reverse_takes), *seed(sweep)])
        return sweep, dict(zip(self.scalars, adjoints, strict=True))
