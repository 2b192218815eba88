"""Refuses a discrete random draw whose parameters depend on a differentiated input.

The draw is an integer, so no derivative flows through it, and yet its mean moves with the parameter. The library
passes each parameter through a `detach` op that carries a refusal, which is raised if the operand is varied.
Whether it is useful cannot matter, since by dependence alone it never is. The same goes for a call into Python that
turns its operands into a constant of the program.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator

from adlab.ad.activity import Activity, Dependence
from adlab.analysis.alias import Aliases
from adlab.analysis.summaries import Summaries
from adlab.ir.core import Function, Value
from adlab.ir.errors import CompileError
from adlab.ir.ops import Effect
from adlab.ir.types import is_differentiable


def refuse_draws(function: Function, activity: Activity) -> None:
    for parameter, refusal in _parameters(function):
        if activity.is_varied(parameter):
            raise copy.copy(refusal)


def _parameters(function: Function) -> Iterator[tuple[Value, CompileError]]:
    """The values that reach a draw, here or in a callee."""
    for op in function.body.walk():
        if op.name == "detach" and "refusal" in op.attrs:
            yield op.args[0], op.attrs["refusal"]
        elif op.name == "host" and Effect.FREEZES in op.attrs["call"].effect:
            yield from ((arg, op.attrs["call"].refusal) for arg in op.args)
        elif op.name == "call":
            yield from ((op.args[position], refusal) for position, refusal in _DRAWN[op.attrs["callee"]])


def _summarise(function: Function) -> frozenset[tuple[int, CompileError]]:
    parameters = list(_parameters(function))
    if not parameters:
        return frozenset()
    graph = Dependence(function, Aliases(function))
    sources = [(graph.reach([parameter], graph.backward), refusal) for parameter, refusal in parameters]
    return frozenset(
        (position, refusal)
        for position, param in enumerate(function.body.params)
        for reached, refusal in sources
        if is_differentiable(param.type) and graph.node(param) in reached
    )


_DRAWN: Summaries[frozenset[tuple[int, CompileError]]] = Summaries(_summarise, frozenset())
