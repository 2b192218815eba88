"""Gives loops over pairs of points a version for two coordinates, and one for three.

Sizes are not known when compiling, and a loop of three trips costs several times its arithmetic. With the width
fixed it unrolls, and the loop over points around it can be vectorised.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Function, Op, Value, literal
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import F32, F64, Array
from adlab.passes.loop_versioning import is_innermost
from adlab.passes.simplify import simplify

_WIDTHS = (3, 2)
_MOST_TRIPS = 4
_LARGEST_COPIED = 120  # In ops.


def unroll_short_loops(function: Function) -> Function:
    loops = [op for op in function.body.walk() if op.name == "for"]
    widths = {loop: found for loop in loops if (found := _widths_in(loop))}
    if widths:
        function = simplify(_Versioner(widths).run(function))
    unrolled = {inner for op in function.body.walk() if op.name == "for" for inner in _to_unroll(op)}
    return simplify(_Unroller(unrolled).run(function)) if unrolled else function


def _inner_loops(loop: Op) -> list[Op]:
    return [op for op in loop.blocks[0].walk() if op.name == "for"]


def _size(op: Op) -> int:
    return sum(1 for _ in op.walk())


def _widths_in(outer: Op) -> list[Value]:
    """The row lengths of matrices that bound the innermost loops of a nest over pairs."""
    middles = [op for op in _inner_loops(outer) if _inner_loops(op)]
    if len(middles) != 1 or outer.attrs.get("cold") or _size(outer) > _LARGEST_COPIED:
        return []
    used = set(outer.uses())
    if any(loop.blocks[0].params[0] not in used for loop in (outer, *middles)):
        return []
    if any(op.name in ("call", "host") for op in outer.walk()):
        return []
    inside = {value for op in outer.walk() for value in op.results}
    bounds = [loop.args[1] for loop in _inner_loops(middles[0])]
    widths = [width for bound in bounds for width in _row_lengths(bound) if width not in inside]
    # In a product of matrices, the inner loop is as likely to be long as the others.
    is_product = any(any(_row_lengths(loop.args[1])) for loop in (outer, *middles))
    return [] if is_product else list(dict.fromkeys(widths))


def _row_lengths(extent: Value) -> Iterator[Value]:
    """Through the choices that broadcasting makes."""
    if (choice := extent.made_by("select")) is not None:
        for arm in choice.args[1:]:
            yield from _row_lengths(arm)
    elif (dim := extent.made_by("dim")) is not None and dim.args[0].array.rank == 2 and dim.attrs["axis"] == 1:
        yield extent


class _Versioner(Rewriter):
    def __init__(self, widths: dict[Op, list[Value]]) -> None:
        super().__init__()
        self.widths = widths

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self._versions(op, _WIDTHS if op in self.widths else ())

    def _versions(self, loop: Op, choices: Sequence[int]) -> Sequence[Value]:
        if not choices:
            return self.copy(loop)
        fits = self.b.all([self.b.op("eq", self.value(width), choices[0]) for width in self.widths[loop]])
        return self.b.branch(
            fits,
            lambda: _Narrowed(self.b, self.mapping, self.widths[loop], choices[0]).emit(loop),
            lambda: self._versions(loop, choices[1:]),
        )


class _Narrowed(Rewriter):
    """A copy of a loop, with the views and extents that it uses made again from a fixed width."""

    def __init__(self, builder: Builder, outside: dict[Value, Value], widths: Sequence[Value], width: int) -> None:
        super().__init__(builder)
        self.mapping, self.width = dict(outside), width
        self.mapping.update(dict.fromkeys(widths, as_index(width)))
        self.matrices = {value.op.args[0] for value in widths if value.op is not None}
        self.changes: dict[Value, bool] = dict.fromkeys(widths, True)

    def emit(self, loop: Op) -> Sequence[Value]:
        site = self.b.site
        for value in loop.captures():
            self._refresh(value)
        self.b.site = site
        return self.copy(loop)

    def _refresh(self, value: Value) -> bool:
        """Whether the value depends on the width."""
        if value not in self.changes:
            op, type_ = value.op, value.type
            if isinstance(type_, Array) and value in self.matrices and (type_.order, type_.packed) == ((0, 1), 2):
                self._reshape(value, [self.b.dim(self.value(value), 0), as_index(self.width)])
            elif op is not None and op.name == "alloc" and self._refresh_operands(op):
                self._reshape(value, self.values(op.args))
            elif op is not None and _is_addressing(op) and self._refresh_operands(op):
                self.visit(op)
                self.changes[value] = True
        return self.changes.setdefault(value, False)

    def _refresh_operands(self, op: Op) -> bool:
        return sum(map(self._refresh, op.args)) > 0

    def _reshape(self, array: Value, shape: Sequence[Value]) -> None:
        order = array.array.order
        strides = [self.b.product([shape[k] for k in order[order.index(axis) + 1 :]]) for axis in range(len(shape))]
        self.mapping[array] = self.b.view(self.value(array), 0, shape, strides, array.array)
        self.changes[array] = True


def _is_addressing(op: Op) -> bool:
    return op.effects.is_pure and not any(v.type in (F32, F64) for v in (*op.args, *op.results))


def _counts(loop: Op) -> range | None:
    start, stop = map(literal, loop.args[:2])
    if start is None or stop is None or loop.attrs["breaks"]:
        return None
    return range(start, stop, loop.attrs["step"])[:: -1 if loop.attrs["reverse"] else 1]


def _to_unroll(loop: Op) -> list[Op]:
    """The few-trip loops that are all that keeps a long loop from being innermost."""
    inner, size, own = _inner_loops(loop), 0, _counts(loop)
    if loop.attrs.get("cold") or (own is not None and not own[_MOST_TRIPS:]):
        return []
    for op in inner:
        counts = _counts(op)
        if counts is None or counts[_MOST_TRIPS:] or not is_innermost(op):
            return []
        size += len(counts) * _size(op)
    return inner if size <= 2 * _LARGEST_COPIED else []


class _Unroller(Rewriter):
    def __init__(self, loops: set[Op]) -> None:
        super().__init__()
        self.loops = loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return self.copy(op)
        carried = self.values(op.args[2:])
        for count in _counts(op) or ():
            carried = self.splice(op.blocks[0], [as_index(count), *carried])
        return carried
