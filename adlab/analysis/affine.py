"""Describes a loop's integers as linear functions of its counter."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from adlab.ir.core import Const, Op, Value, literal
from adlab.ir.types import INT

_LARGEST_SLOPE = 2**16


@dataclass(frozen=True)
class Linear:
    """slope * counter + sum(factor * value for value, factor in terms) + offset."""

    slope: int = 0
    terms: tuple[tuple[Value, int], ...] = ()
    offset: int = 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        terms = Counter(dict(self.terms))
        terms.update({value: factor * count for value, count in other.terms})
        return Linear(self.slope + factor * other.slope, tuple(terms.items()), self.offset + factor * other.offset)


class LoopFacts:
    """`broadcast_index` and `index` count as the identity, so a `Linear` holds only where they are."""

    def __init__(self, loop: Op) -> None:
        (body,) = loop.blocks
        self.counter = body.params[0]
        self._varying: set[Value] = set(body.params)
        for op in body.walk():
            self._varying.update(param for block in op.blocks for param in block.params)
            if not op.effects.is_pure or not self._varying.isdisjoint(op.args):
                self._varying.update(op.results)

    def is_invariant(self, value: Value) -> bool:
        return value not in self._varying

    def linear(self, value: Value) -> Linear | None:
        form = self._linear(value)
        return form if form is not None and abs(form.slope) <= _LARGEST_SLOPE and abs(form.offset) < 2**62 else None

    def _linear(self, value: Value) -> Linear | None:
        if isinstance(value, Const):
            return Linear(offset=value.value)
        if value is self.counter:
            return Linear(slope=1)
        if self.is_invariant(value):
            return Linear(terms=((value, 1),))
        op = value.op
        if op is None or value.type is not INT or op.name not in ("index", "broadcast_index", "add", "sub", "mul"):
            return None
        left, right = (self.linear(arg) for arg in op.args)
        if left is None or right is None:
            return None
        if op.name in ("index", "broadcast_index"):
            return left if self.is_invariant(op.args[1]) else None
        if op.name != "mul":
            return left.plus(right, 1 if op.name == "add" else -1)
        for form, factor in ((left, literal(op.args[1])), (right, literal(op.args[0]))):
            if factor is not None and abs(factor) <= _LARGEST_SLOPE:
                return Linear().plus(form, factor)
        return None


def without_broadcasting(index: Value) -> Value:
    """The subscript as it is when no extent on the way is 1."""
    while (broadcast := index.made_by("broadcast_index")) is not None:
        index = broadcast.args[0]
    return index
