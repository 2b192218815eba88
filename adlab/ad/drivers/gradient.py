"""Puts an augmented primal and its reverse function together into one gradient program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from adlab.ad.activity import Activity
from adlab.ad.context import Derivative, Request
from adlab.ad.differentiate import Differentiator
from adlab.ad.draws import refuse_draws
from adlab.ad.prepare import for_reverse
from adlab.ad.shadows import adjoint_name
from adlab.analysis.alias import Aliases
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Role, Site, Value
from adlab.ir.rewrite import linked
from adlab.ir.types import INT, TAPE, Scalar, is_reference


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
    primal: Function, wrt: Sequence[int], output: int | None, groups: tuple[int, ...]
) -> GradientProgram:
    """The gradient of the result at `output` by the parameters at `wrt`. With no output it is zero.

    Parameters with equal `groups` may overlap, and then so must their shadows.
    """
    primal = for_reverse(primal)
    body = linked(primal).body
    results = tuple(k == output for k in range(len(body.results)))
    # A buffer that is not differentiated still needs a shadow if active values pass through it.
    activity = Activity(
        linked(primal), Aliases(linked(primal), groups), [k in wrt for k in range(len(body.params))], results
    )
    refuse_draws(linked(primal), activity)
    params = tuple(k in wrt or (is_reference(p.type) and activity.is_active(p)) for k, p in enumerate(body.params))
    request = Request(params, results, (False,) * (len(params) + len(results)), groups)
    differentiator = Differentiator(is_final=True)
    derivative = differentiator.derive(primal, request)

    shadowed = [k for k, param in enumerate(body.params) if params[k] and is_reference(param.type)]
    scalars = [k for k, param in enumerate(body.params) if params[k] and isinstance(param.type, Scalar)]
    shadows = [Value(body.params[k].type, adjoint_name(body.params[k])) for k in shadowed]
    block = Block([*(Value(param.type, param.name) for param in body.params), *shadows])
    b = Builder(block)
    b.site = Site(role=Role.TAPE)
    inputs = [b.emit("new_tape", [], [TAPE]).result, *block.params]
    inputs[0].name = "tape"
    values = _call(b, derivative.augmented, [inputs[k] for k in derivative.augmented_takes])
    b.emit("record_tape_peak", inputs[:1])
    seeds = [] if output is None else [Const(body.results[output].type, 1)]
    adjoints = _call(b, derivative.reverse, [*(inputs[k] for k in derivative.reverse_takes), *seeds])
    block.results = [*values, *adjoints, b.emit("tape_bytes", inputs[:1], [INT]).result]
    function = Function(f"{primal.name}_gradient", block, primal.source, qualname=primal.qualname)
    parts = dict.fromkeys([derivative, *differentiator.derivatives.values()])
    return GradientProgram(function, shadowed, scalars, list(parts))


def _call(b: Builder, callee: Function, args: Sequence[Value]) -> Sequence[Value]:
    return b.emit("call", args, [result.type for result in callee.body.results], callee=callee).results
