"""Whole Jacobians, from products with the unit vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from adlab.ad.buffers import call, duplicate, like, repeat, total, when, written_params
from adlab.ad.products import pull_back, push_forward, refuse_sharing
from adlab.ad.replay import bookmark, resuming
from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Block, Function, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.types import Array, Scalar, scalar_type

WIDTH = 4
"""The directions in one forward pass. More would share more of the primal, but compile more slowly."""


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


def jacobian(primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site, is_square: bool) -> Function:
    """parameters -> (results, a block for each output and each of `wrt`, of their two shapes joined).

    It goes by columns or by rows, whichever are fewer at run time. `outputs` are all results.
    """
    b = Builder(Block(like(primal.body.params)))
    b.site = site
    args, written, count = b.block.params, written_params(primal), len(primal.body.results)
    refuse_sharing(b, primal, args)
    saved = [duplicate(b, arg) if k in written else arg for k, arg in enumerate(args)]
    bookmarks = bookmark(b, primal)
    results = call(b, primal, args)
    rows, columns = Vector(b, [results[k - len(args)] for k in outputs]), Vector(b, [args[k] for k in wrt])
    blocks = _Blocks(b, rows, columns)

    def rerun(product: Function, seeds: list[Value]) -> list[Value]:
        with resuming(b, bookmarks):
            fresh = [duplicate(b, arg) if k in written else arg for k, arg in enumerate(saved)]
            return call(b, product, [*fresh, *seeds])[count:]

    def by_columns() -> Callable[[], None]:
        width = min(WIDTH, len(wrt)) if _all_numbers(columns) else WIDTH
        product = push_forward(primal, wrt, outputs, site, width)

        def batch(k: Value) -> None:
            numbers = [b.op("add", b.op("mul", k, width), d) for d in range(width)]
            tangents = rerun(product, [columns.unit(leaf, j) for leaf in range(len(wrt)) for j in numbers])
            for d, j in enumerate(numbers):
                blocks.set_line(j, tangents[d::width], is_row=False)

        return lambda: repeat(b, b.trip_count(as_index(0), columns.size, width), batch)

    def by_rows() -> Callable[[], None]:
        product = pull_back(primal, wrt, outputs, site)

        def row(i: Value) -> None:
            blocks.set_line(i, rerun(product, [rows.unit(leaf, i) for leaf in range(len(outputs))]), is_row=True)

        return lambda: repeat(b, rows.size, row)

    if is_square or (_all_numbers(columns) and len(wrt) <= max(WIDTH, len(outputs))):
        by_columns()()
    elif _all_numbers(rows) and len(outputs) <= WIDTH:
        by_rows()()
    else:
        reverse = by_rows()
        try:
            forward = by_columns()
        except CompileError:  # A rule that has a pullback only.
            reverse()
        else:
            # A row costs about as much as a batch of columns.
            is_tall = b.op("le", columns.size, b.op("mul", rows.size, WIDTH - 1))
            when(b, is_tall, forward)
            when(b, b.op("not", is_tall), reverse)
    b.block.results = [*results, *blocks.finished()]
    return Function(f"{primal.name}_jacobian", b.block, primal.source)


def _all_numbers(vector: Vector) -> bool:
    return not any(vector.shapes)


class _Blocks:
    """One array for each leaf of `rows` and each of `columns`, filled through a view of it as a matrix."""

    def __init__(self, b: Builder, rows: Vector, columns: Vector) -> None:
        self.b, self.rows, self.columns = b, rows, columns
        self.arrays: dict[tuple[int, int], Value] = {}
        for i, output in enumerate(rows.leaves):
            for j, input_ in enumerate(columns.leaves):
                element = scalar_type(np.result_type(element_of(output).dtype, element_of(input_).dtype))
                self.arrays[i, j] = b.alloc(element, [*rows.shapes[i], *columns.shapes[j]])

    def set_line(self, number: Value, values: Sequence[Value], is_row: bool) -> None:
        """Store a row or a column. One past the end is dropped."""
        for (i, j), array in self.arrays.items():
            self._set_part(array, i, j, number, values, is_row)

    def _set_part(self, array: Value, i: int, j: int, number: Value, values: Sequence[Value], is_row: bool) -> None:
        b, element = self.b, array.array.element
        (fixed, leaf), (along, other) = ((self.rows, i), (self.columns, j))[:: 1 if is_row else -1]
        shape = [self.rows.sizes[i], self.columns.sizes[j]]
        matrix = b.view(array, 0, shape, [shape[1], 1], Array(element, (), (0, 1), 2))
        line = b.op("sub", number, fixed.starts[leaf])

        def store(position: Value, entry: Value) -> None:
            b.store(matrix, [line, position] if is_row else [position, line], b.cast(entry, element))

        inside = b.op("and", b.op("ge", line, 0), b.op("lt", line, fixed.sizes[leaf]))
        when(b, inside, lambda: along.visit(other, values[other], store))

    def finished(self) -> list[Value]:
        return [array if array.array.rank else self.b.load(array, []) for array in self.arrays.values()]
