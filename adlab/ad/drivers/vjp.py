"""The vector-Jacobian product as an ordinary function: its shadows and its tape stay inside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from adlab.ad.buffers import add_to_shadow, duplicate, like, require_same_extents, zeros_like
from adlab.ad.drivers.interface import ends_of, new_body, separated, tangent_slot
from adlab.ad.drivers.reverse_mode import ReverseMode, Sweep
from adlab.ad.drivers.rounds import ROUNDS, ReverseRound
from adlab.ad.prepare import for_reverse
from adlab.ir.builder import Builder
from adlab.ir.core import Function, Role, Site, Value


def pull_back(primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site) -> Function:
    """(parameters, a cotangent for each of `outputs`) -> (results, the gradient by each of `wrt`)."""
    primal = for_reverse(primal)
    mode, own, ends = ReverseMode(primal, wrt, outputs), like(primal.body.params), ends_of(primal)
    seeds = {k: tangent_slot(ends[k]) for k in outputs}
    b = new_body([*own, *seeds.values()], site)
    args = separated(b, primal, own, wrt)

    def seed(sweep: Sweep) -> list[Value]:
        return add_cotangents(b, seeds, sweep.shadows)

    sweep, scalars = mode.emit(b, args, [zeros_like(b, args[k], as_shadow=True) for k in mode.shadowed], seed)
    adjoints = sweep.shadows | scalars
    b.block.results = [*sweep.results, *(duplicate(b, adjoints[k], Role.ADJOINT) for k in wrt)]
    product = Function(f"{primal.name}_vjp", b.block, primal.source)
    ROUNDS[product] = ReverseRound(mode.derivatives)
    return product


def add_cotangents(b: Builder, seeds: Mapping[int, Value], shadows: Mapping[int, Value]) -> list[Value]:
    """Adds those of buffers to their shadows, and gives the others, in the order of the primal's results."""
    for k, seed in seeds.items():
        if k in shadows:
            require_same_extents(b, seed, shadows[k], "a cotangent")
            add_to_shadow(b, shadows[k], seed)
    return [seeds[k] for k in sorted(seeds) if k not in shadows]
