"""The vector-Jacobian product as an ordinary function: its shadows and its tape stay inside it."""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ad.buffers import add_to_shadow, call, duplicate, like, require_same_extents, zeros_like
from adlab.ad.context import Request
from adlab.ad.differentiate import Differentiator
from adlab.ad.drivers.interface import active_ends, ends_of, new_body, separated, tangent_slot
from adlab.ad.drivers.rounds import ROUNDS, ReverseRound
from adlab.ad.prepare import for_reverse
from adlab.ir.core import Function, Role, Site
from adlab.ir.types import TAPE, is_reference
from adlab.passes.distant_squares import smooth_across_calls


def pull_back(primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site) -> Function:
    """(parameters, a cotangent for each of `outputs`) -> (results, the gradient by each of `wrt`)."""
    primal = for_reverse(smooth_across_calls(primal))
    params, results = active_ends(primal, wrt, outputs)
    own, count, ends = like(primal.body.params), len(params), ends_of(primal)
    differentiator = Differentiator()
    derivative = differentiator.derive(primal, Request(params, results, (False,) * len(ends), tuple(range(count))))
    seeds = {k: tangent_slot(ends[k]) for k in outputs}
    b = new_body([*own, *seeds.values()], site)
    args = separated(b, primal, own, wrt)
    adjoints = {k: zeros_like(b, arg, True) for k, arg in enumerate(args) if params[k] and is_reference(arg.type)}
    inputs = [b.emit("new_tape", [], [TAPE]).result, *args, *adjoints.values()]
    made = call(b, derivative.augmented, [inputs[k] for k in derivative.augmented_takes])
    returned = [k for k in sorted(outputs) if k >= count]
    adjoints |= zip((k for k in returned if is_reference(ends[k].type)), made[len(results) :], strict=True)
    for k in outputs:
        if k in adjoints:
            require_same_extents(b, seeds[k], adjoints[k], "a cotangent")
            add_to_shadow(b, adjoints[k], seeds[k])
    scalar_seeds = [seeds[k] for k in returned if k not in adjoints]
    scalars = call(b, derivative.reverse, [*(inputs[k] for k in derivative.reverse_takes), *scalar_seeds])
    adjoints |= zip([k for k in sorted(wrt) if k not in adjoints], scalars, strict=True)
    b.block.results = [*made[: len(results)], *(duplicate(b, adjoints[k], Role.ADJOINT) for k in wrt)]
    product = Function(f"{primal.name}_vjp", b.block, primal.source)
    ROUNDS[product] = ReverseRound(list(differentiator.derivatives.values()))
    return product
