"""Several numbers and arrays seen as one vector, so that a loop can go over its unit vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adlab.ad.buffers import total
from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Value
from adlab.ir.types import Array, Scalar


class Vector:
    """Some numbers and arrays, with their elements numbered consecutively."""

    def __init__(self, b: Builder, leaves: Sequence[Value]) -> None:
        self.b, self.leaves = b, leaves
        self.shapes = [b.shape(leaf) if isinstance(leaf.type, Array) else [] for leaf in leaves]
        self.sizes = [b.product(shape) for shape in self.shapes]
        self.starts = [total(b, self.sizes[:k]) for k in range(len(leaves))]
        self.size = total(b, self.sizes)

    def number(self, leaf: int, index: Sequence[Value]) -> Value:
        """Counted from the start of that leaf."""
        position = as_index(0)
        for i, extent in zip(index, self.shapes[leaf], strict=True):
            position = self.b.op("add", self.b.op("mul", position, extent), i)
        return position

    def build(self, leaf: int, element: Callable[[Value], Value]) -> Value:
        """A value like that leaf. `element` is given each element's number in the whole vector."""
        b, type_ = self.b, element_of(self.leaves[leaf])

        def at(index: list[Value]) -> Value:
            return b.cast(element(b.op("add", self.starts[leaf], self.number(leaf, index))), type_)

        if not isinstance(self.leaves[leaf].type, Array):
            return at([])
        array = b.alloc(type_, self.shapes[leaf], self.leaves[leaf].array.order)
        b.nest(self.shapes[leaf], lambda index, _: b.store(array, index, at(index), first=True))
        return array

    def unit(self, leaf: int, which: Value) -> Value:
        return self.build(leaf, lambda number: self.b.op("eq", number, which))

    def visit(self, leaf: int, value: Value, action: Callable[[Value, Value], None]) -> None:
        """`action(number in the leaf, element)` for each element of a value like that leaf."""
        b, is_array = self.b, isinstance(value.type, Array)
        b.nest(self.shapes[leaf], lambda at, _: action(self.number(leaf, at), b.load(value, at) if is_array else value))


def element_of(value: Value) -> Scalar:
    return value.type.element if isinstance(value.type, Array) else value.scalar
