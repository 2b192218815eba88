"""Divides each loop of independent trips into pieces that threads can share.

The number of pieces follows from the sizes alone, and their totals are combined in order. So a result does not depend
on which thread ran what, nor on how many there are. A small loop, or one that fails a test, is a single piece.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce

from adlab.analysis.independence import Independence, defined_in, independence
from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Block, Const, Function, Op, Value, literal
from adlab.ir.ops import LIBM
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import BOOL, INT, TAPE, Array, Scalar, size_in_bytes
from adlab.passes.long_sums import has_sums

MOST_PIECES = 64
_LEAST_WORK, _PIECE_BITS = 2**21, 17  # In units of one vectorised addition, some twenty to a nanosecond.
_COSTS = {**dict.fromkeys(LIBM, 12), "div": 4, "unscale": 4, "sqrt": 4, "store": 2, "accumulate": 3, "push": 2}
_FREE = ("broadcast_index", "dim", "stride", "view")
_UNKNOWN_TRIPS = 8
_PRIVATE_COST = 64  # For each element of each piece's copy, so that clearing and adding them up stays a small part.
_LINE = 16  # Elements between two copies, so that they share no cache line.
_FEWEST_TRIPS = 5
_MOST_OVERLAP_TESTS = 300  # They grow with the square of a loop's arrays, and LLVM's time with their square.


def parallelise_loops(function: Function) -> Function:
    if not any(op.name == "for" for op in function.body.walk()):
        return function
    return _Sharer().run(function)


class _Sharer(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.name != "for" or op.attrs.get("cold") or (found := independence(op)) is None:
            return self.copy(op)
        if len(found.apart) > _MOST_OVERLAP_TESTS:
            return self.copy(op)
        if has_sums(op.blocks[0]):  # They need totals in double precision, and a worker thread cannot allocate.
            return self.copy(op)
        pieces = _Pieces(self, op, found)
        trips, work = literal(pieces.trips), literal(pieces.work)
        is_small = (trips is not None and trips < _FEWEST_TRIPS) or (work is not None and work < _LEAST_WORK)
        return self.copy(op) if is_small else pieces.emit()


class _Pieces:
    def __init__(self, outside: Rewriter, loop: Op, found: Independence) -> None:
        self.b, self.outside, self.loop, self.found = outside.b, outside, loop, found
        self.inside = defined_in(loop)
        self.start, self.stop, *self.inits = outside.values(loop.args)
        self.trips = self.b.trip_count(self.start, self.stop, 1)
        self.work = self.b.op("mul", self.trips, self._per_trip(loop.blocks[0], _cost))

    def _per_trip(self, block: Block, weigh: Callable[[Op], int], arms: str = "add") -> Value:
        """`arms` is the op that combines the two sides of a branch."""
        b = self.b
        total = as_index(sum(map(weigh, block.ops)))
        for op in block.ops:
            times = as_index(_UNKNOWN_TRIPS if op.name == "for" else 1)
            if op.name == "for" and self.inside.isdisjoint(op.args[:2]):
                times = b.trip_count(self.outside.value(op.args[0]), self.outside.value(op.args[1]), op.attrs["step"])
            if inner := [self._per_trip(block, weigh, arms) for block in op.blocks]:
                each = reduce(partial(b.op, arms if op.name == "if" else "add"), inner)
                total = b.op("add", total, b.op("mul", times, each))
        return total

    def emit(self) -> Sequence[Value]:
        b = self.b
        is_large = b.op("ge", self.work, _LEAST_WORK)
        self.count, self.length = b.branch(is_large, self._divide, lambda: [as_index(1), self.trips])
        count, self.is_divided = self.count, b.op("gt", self.count, 1)
        self.copies = {array: self._new_copies(array) for array in self.found.private}
        self.totals = [b.alloc(init.scalar, [MOST_PIECES]) for init in self.inits]
        self.tape_step = self._per_trip(self.loop.blocks[0], _tape_growth)
        for op in self.found.tape_ops[:1]:
            b.emit("advance", [self.outside.value(op.args[0]), b.op("mul", self.trips, self.tape_step)])
        if self.found.stencils:  # A piece meets only its neighbours, so the even ones go first, and then the odd.
            self._repeat(b.op("min", count, 2), self._alternate_pieces, "cold")
        else:
            self._repeat(count, self._piece, "shared")
        for array in self.copies:
            self._add_copies(array)
        return [self._combine(name, parts) for name, parts in zip(self.found.totals, self.totals, strict=True)]

    def _repeat(self, count: Value, action: Callable[[Value], object], mark: str) -> None:
        self.b.loop(count, lambda k, _: (action(k), ())[1], name="piece")
        self.b.block.ops[-1].attrs[mark] = True

    def _divide(self) -> list[Value]:
        """The number of pieces, and the trips in each but the last."""
        b, found, value = self.b, self.found, self.outside.value
        count = b.op("min", b.op("shr", self.work, _PIECE_BITS), MOST_PIECES)
        count = b.op("min", count, b.op("shr", self.trips, 3) if found.stencils else self.trips)
        if found.private:  # The copies must repay themselves even if no costly branch is ever taken.
            sure_work = b.op("mul", self.trips, self._per_trip(self.loop.blocks[0], _cost, "min"))
            for array in found.private:
                room = b.op("mul", self._room(value(array)), _PRIVATE_COST)
                count = b.op("min", count, b.op("floordiv", sure_work, room))
        count = b.op("max", count, 1)
        length = b.op("floordiv", b.op("add", self.trips, b.op("sub", count, 1)), count)
        tests = [b.op("ne", value(extent), 1) for extent in found.not_broadcast]
        tests += [b.op("not", b.pure("overlaps", [value(x), value(y)], BOOL)) for x, y in found.apart]
        for array, axis in found.rows.items():
            if array.array.packed < array.array.rank or found.stencils:
                tests.append(self._has_separate_rows(value(array), axis))
        for leader, *others in found.stencils:
            tests += [self._is_near(leader, other, b.op("shr", length, 2)) for other in others]
        is_safe = b.all(list(dict.fromkeys(tests)))
        return [b.select(is_safe, count, 1), b.select(is_safe, length, self.trips)]

    def _has_separate_rows(self, array: Value, axis: int) -> Value:
        """The shadow of a broadcast or of a sliding window has not."""
        b = self.b
        steps, span = [b.op("abs", stride) for stride in b.strides(array)], as_index(0)
        for other, extent in enumerate(b.shape(array)):
            span = span if other == axis else b.op("add", span, b.op("mul", steps[other], b.op("sub", extent, 1)))
        return b.op("gt", steps[axis], span)

    def _is_near(self, leader: Value, other: Value, reach: Value) -> Value:
        """Whether two views move in step, and start within `reach` rows of each other."""
        b, heads, steps = self.b, [], []
        for old in (leader, other):
            array, axis = self.outside.value(old), self.found.rows[old]
            shape = [reach if k == axis else extent for k, extent in enumerate(b.shape(array))]
            heads.append(b.view(array, 0, shape, b.strides(array), replace(array.array, packed=0)))
            steps.append(b.op("mul", b.strides(array)[axis], array.array.element.size))
        return b.op("and", b.op("eq", *steps), b.pure("overlaps", heads, BOOL))

    def _room(self, array: Value) -> Value:
        return self.b.op("add", self.b.product(self.b.shape(array)), _LINE)

    def _new_copies(self, old: Value) -> Value:
        b, array = self.b, self.outside.value(old)
        size = b.op("mul", self.count, self._room(array))
        none = Const(_flat(array.array.element), None)
        return b.branch(self.is_divided, lambda: [b.alloc(array.array.element, [size], zero=True)], lambda: [none])[0]

    def _copy(self, old: Value, k: Value) -> Value:
        b, array = self.b, self.outside.value(old)
        shape, order = b.shape(array), array.array.order
        strides = [
            b.product([shape[faster] for faster in order[order.index(axis) + 1 :]]) for axis in range(len(shape))
        ]
        return b.view(self.copies[old], b.op("mul", k, self._room(array)), shape, strides, array.array)

    def _add_copies(self, old: Value) -> None:
        b, array = self.b, self.outside.value(old)

        def add() -> Sequence[Value]:
            args = [b.transpose(array, array.array.order), self.copies[old], self.count]
            return b.emit("call", args, callee=_adder(array.array.element, array.array.rank), borrows=True).results

        b.branch(self.is_divided, add, tuple)

    def _alternate_pieces(self, parity: Value) -> None:
        b = self.b
        count = b.trip_count(parity, self.count, 2)
        self._repeat(count, lambda k: self._piece(b.op("add", b.op("mul", k, 2), parity)), "shared")

    def _piece(self, k: Value) -> None:
        b, site, is_first = self.b, self.b.site, self.b.op("eq", k, 0)
        inner = Rewriter(b)
        inner.mapping = dict(self.outside.mapping)
        before = b.op("min", b.op("mul", k, self.length), self.trips)
        through = b.op("min", b.op("add", before, self.length), self.trips)
        for array in self.copies:
            inner.mapping[array] = self._target(array, k)
        for op in self.found.tape_ops[:1]:
            to_come = through if self.loop.attrs["reverse"] else b.op("sub", self.trips, before)
            back = b.op("neg", b.op("mul", to_come, self.tape_step))
            inner.mapping[op.args[0]] = b.emit("cursor", [self.outside.value(op.args[0]), back], [TAPE]).result
        inits = [
            b.select(is_first, init, Const(init.type, 0)) if name == "add" else init
            for name, init in zip(self.found.totals, self.inits, strict=True)
        ]
        bounds = [b.op("add", self.start, trips) for trips in (before, through)]
        body = inner.copy_block(self.loop.blocks[0])
        b.site = site
        results = b.emit("for", [*bounds, *inits], [init.type for init in inits], [body], **self.loop.attrs).results
        for parts, result in zip(self.totals, results, strict=True):
            b.store(parts, [k], result)

    def _target(self, old: Value, k: Value) -> Value:
        """Even the first piece needs a copy, since others may reach the array by rows through another view."""
        return self.b.branch(self.is_divided, lambda: [self._copy(old, k)], lambda: [self.outside.value(old)])[0]

    def _combine(self, name: str, parts: Value) -> Value:
        b = self.b

        def step(k: Value, total: list[Value]) -> list[Value]:
            return [b.op(name, total[0], b.load(parts, [b.op("add", k, 1)]))]

        (total,) = b.loop(b.op("sub", self.count, 1), step, [b.load(parts, [0])], "piece")
        b.block.ops[-1].attrs["cold"] = True
        return total


@cache
def _adder(element: Scalar, rank: int) -> Function:
    """Adds `count` copies to an array."""
    params = [Value(Array.strided(element, rank), "array"), Value(_flat(element), "copies"), Value(INT, "count")]
    (array, copies, count), b = params, Builder(Block(params))
    shape = b.shape(array)
    room = b.op("add", b.product(shape), _LINE)

    def add(at: list[Value], _: list[Value]) -> None:
        place = as_index(0)
        for i, extent in zip(at[1:], shape, strict=True):
            place = b.op("add", b.op("mul", place, extent), i)
        b.accumulate(array, at[1:], b.load(copies, [b.op("add", b.op("mul", at[0], room), place)]))

    b.nest([count, *shape], add)
    for op in b.block.walk():
        if op.name == "for":
            op.attrs["cold"] = True
    return Function("add_copies", b.block)


def _flat(element: Scalar) -> Array:
    return Array(element, (None,), (0,), 1)


def _cost(op: Op) -> int:
    return 0 if op.name in _FREE else _COSTS.get(op.name, 1)


def _tape_growth(op: Op) -> int:
    if op.name == "push":
        return size_in_bytes(op.args[1].type)
    return -size_in_bytes(op.result.type) if op.name == "pop" else 0
