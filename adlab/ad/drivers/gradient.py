"""The gradient as a program for Python to call, which gives it the shadows and so needs no copy of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from adlab.ad.buffers import like
from adlab.ad.context import Derivative
from adlab.ad.differentiate import Differentiator
from adlab.ad.drivers.interface import new_body
from adlab.ad.drivers.reverse_mode import ReverseMode, Sweep
from adlab.ad.prepare import for_reverse
from adlab.ad.shadows import adjoint_name
from adlab.ir.core import Const, Function, Role, Site, Value
from adlab.ir.types import INT


@dataclass(frozen=True)
class GradientProgram:
    """`function` takes the primal's parameters, then a zeroed shadow for each position in `shadowed`.

    It returns the primal's results, the adjoint of each position in `scalars`, and the tape's peak size.
    `derivatives` are the parts, the primal's own first.
    """

    function: Function
    shadowed: list[int]
    scalars: list[int]
    derivatives: list[Derivative]


def gradient_program(
    primal: Function, wrt: Sequence[int], output: int | None, groups: tuple[int, ...], differentiator: Differentiator
) -> GradientProgram:
    """The gradient of the result at `output` by the parameters at `wrt`. With no output it is zero.

    Parameters with equal `groups` may overlap, and then so must their shadows.
    """
    primal = for_reverse(primal)
    params = primal.body.params
    mode = ReverseMode(
        primal, wrt, [] if output is None else [len(params) + output], groups, differentiator=differentiator
    )
    args, shadows = like(params), [Value(params[k].type, adjoint_name(params[k])) for k in mode.shadowed]
    b = new_body([*args, *shadows], Site(role=Role.TAPE))

    def seed(sweep: Sweep) -> list[Value]:
        b.emit("record_tape_peak", [sweep.tape])
        return [] if output is None else [Const(sweep.results[output].type, 1)]

    sweep, scalars = mode.emit(b, args, shadows, seed)
    sweep.tape.name = "tape"
    b.block.results = [*sweep.results, *scalars.values(), b.emit("tape_bytes", [sweep.tape], [INT]).result]
    function = Function(f"{primal.name}_gradient", b.block, primal.source, qualname=primal.qualname)
    return GradientProgram(function, mode.shadowed, mode.scalars, mode.derivatives)
