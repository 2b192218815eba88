"""Whole Jacobians, from products with the unit vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from adlab.ad.buffers import call, duplicate, like, repeat, total, when, written_params
from adlab.ad.products import push_forward, refuse_sharing
from adlab.ad.replay import bookmark, resuming
from adlab.ad.split import Halves, split
from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Block, Const, Function, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.types import BOOL, Array, List, Scalar, scalar_type

WIDTH = 4
"""The directions in one pass. More would share more of the primal, but compile more slowly."""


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

    It goes by columns or by rows, whichever cost less at run time. `outputs` are all results.
    """
    b = Builder(Block(like(primal.body.params)))
    b.site = site
    args, written, count = b.block.params, written_params(primal), len(primal.body.results)
    refuse_sharing(b, primal, args)
    columns = Vector(b, [args[k] for k in wrt])
    returns_numbers = all(isinstance(primal.body.results[k - len(args)].type, Scalar) for k in outputs)
    few_columns = not any(columns.shapes) and len(wrt) <= max(WIDTH, len(outputs))
    only_columns = is_square or few_columns or not outputs
    halves = (
        None
        if only_columns
        else split(primal, wrt, outputs, site, min(WIDTH, len(outputs)) if returns_numbers else WIDTH)
    )
    only_rows = halves is not None and returns_numbers and len(outputs) <= WIDTH

    def by_rows(halves: Halves, state: Sequence[Value]) -> None:
        def batch(numbers: list[Value]) -> list[list[Value]]:
            return halves.pull(b, state, [[rows.unit(leaf, i) for leaf in range(len(outputs))] for i in numbers])

        blocks.fill(batch, halves.width, is_row=True)

    def by_columns(product: Function) -> None:
        def batch(numbers: list[Value]) -> list[list[Value]]:
            tangents = rerun(product, [columns.unit(leaf, j) for leaf in range(len(wrt)) for j in numbers])
            return [tangents[d::width] for d in range(width)]

        blocks.fill(batch, width, is_row=False)

    def rerun(product: Function, seeds: list[Value]) -> list[Value]:
        with resuming(b, bookmarks):
            fresh = [duplicate(b, arg) if k in changed else arg for k, arg in enumerate(saved)]
            return call(b, product, [*fresh, *seeds])[count:]

    changed = [] if only_rows else [k for k, arg in enumerate(args) if k in written or isinstance(arg.type, List)]
    saved = [duplicate(b, arg) if k in changed else arg for k, arg in enumerate(args)]
    bookmarks = [] if only_rows else bookmark(b, primal)
    # Unless the types settle the mode, a plain run must first find the result's size.
    made = call(b, halves.forward if halves and only_rows else primal, args)
    rows = Vector(b, [made[k - len(args)] for k in outputs])
    blocks, width = _Blocks(b, rows, columns), WIDTH if any(columns.shapes) else min(WIDTH, len(wrt))
    if halves is None:
        by_columns(push_forward(primal, wrt, outputs, site, width))
    elif only_rows:
        by_rows(halves, made[count:])
    else:
        is_wide: Value = Const(BOOL, True)
        with suppress(CompileError):  # A rule may have a pullback only.
            product = push_forward(primal, wrt, outputs, site, width)
            # In passes. One in reverse costs about as much as one forwards, and so does making the tape.
            forwards = b.trip_count(as_index(0), columns.size, width)
            is_wide = b.op("gt", forwards, b.op("add", b.trip_count(as_index(0), rows.size, halves.width), 1))
            when(b, b.op("not", is_wide), lambda: by_columns(product))
        when(b, is_wide, lambda: by_rows(halves, rerun(halves.forward, [])))
    b.block.results = [*made[:count], *blocks.finished()]
    return Function(f"{primal.name}_jacobian", b.block, primal.source)


class _Blocks:
    """One array for each leaf of `rows` and each of `columns`, filled through a view of it as a matrix."""

    def __init__(self, b: Builder, rows: Vector, columns: Vector) -> None:
        self.b, self.rows, self.columns = b, rows, columns
        self.arrays: dict[tuple[int, int], Value] = {}
        for i, output in enumerate(rows.leaves):
            for j, input_ in enumerate(columns.leaves):
                element = scalar_type(np.result_type(element_of(output).dtype, element_of(input_).dtype))
                self.arrays[i, j] = b.alloc(element, [*rows.shapes[i], *columns.shapes[j]])

    def fill(self, lines: Callable[[list[Value]], list[list[Value]]], width: int, is_row: bool) -> None:
        """`lines` gives the rows or the columns that have `width` numbers. Those past the end are dropped."""
        b = self.b

        def batch(k: Value) -> None:
            numbers = [b.op("add", b.op("mul", k, width), d) for d in range(width)]
            for number, values in zip(numbers, lines(numbers), strict=True):
                for (i, j), array in self.arrays.items():
                    self._set_part(array, i, j, number, values, is_row)

        repeat(b, b.trip_count(as_index(0), (self.rows if is_row else self.columns).size, width), batch)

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
