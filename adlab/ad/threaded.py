"""The derivative of a call that threads share: its two halves are shared too, and each thread has its own tape.

In the attribute `threads`, they carry the positions of the shadows that every thread adds to. Both take all the
inputs, so that whatever the threads' tapes point to is still alive in the reverse pass.
"""

from __future__ import annotations

import copy
from dataclasses import replace

from adlab.ad.buffers import call, like, written_params
from adlab.ad.context import Derivative
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Function, Role, Site, Value
from adlab.ir.types import TAPE, is_reference
from adlab.passes.prange import Phase, Sharing


def threaded(plain: Derivative) -> Derivative:
    params, written = plain.primal.body.params, written_params(plain.primal)
    shadowed = [k for k, param in enumerate(params) if plain.request.params[k] and is_reference(param.type)]
    inputs = [Value(TAPE, "tape"), *params, *(Value(params[k].type, f"d_{params[k].name}") for k in shadowed)]

    def taking_all(part: Function, takes: list[int]) -> Function:
        b = Builder(Block(like([*inputs, *part.body.params[len(takes) :]])))
        b.site = Site(role=Role.TAPE)
        given = b.block.params
        b.block.results = call(b, part, [*(given[k] for k in takes), *given[len(inputs) :]])
        return replace(part, body=b.block)

    derivative = copy.copy(plain)
    derivative.augmented = taking_all(plain.augmented, plain.augmented_takes)
    derivative.reverse = taking_all(plain.reverse, plain.reverse_takes)
    derivative.augmented_takes = derivative.reverse_takes = list(range(len(inputs)))
    # A written array's shadow is used as the array is, each element by one trip, so it needs no copies.
    private = tuple(len(params) + at for at, k in enumerate(shadowed) if k not in written)
    derivative.augmented_attrs = {"threads": Sharing(Phase.RECORD, private)}
    derivative.reverse_attrs = {"threads": Sharing(Phase.REPLAY, private)}
    return derivative
