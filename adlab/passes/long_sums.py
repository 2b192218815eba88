"""Keeps a long sum into a single-precision shadow as accurate as NumPy's pairwise sum.

Ten million additions to one float32 lose every digit but the first. Shadows in double precision would slow down each
float32 program, so instead a reverse loop runs in blocks of trips. After a block, what it has added to a shadow moves
to a total in double precision, which goes back when the loop ends. A loop that is short, or that adds to each element
only a few times, is one block and moves nothing. The more its inner loops add to one element, the shorter its blocks.
All that shows only at run time, since any extent may be 1 and broadcast.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce

from adlab.analysis.affine import LoopFacts
from adlab.analysis.independence import defined_in, touches_shadow
from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Block, Const, Function, Op, Role, Site, Value, base_of, literal
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import BOOL, INT, Array, Scalar
from adlab.passes.dce import eliminate_dead_code

_BLOCK = 256


def block_long_sums(function: Function, is_concurrent: bool) -> Function:
    return eliminate_dead_code(_Blocker(is_concurrent).run(function)) if has_sums(function.body) else function


def has_sums(block: Block) -> bool:
    return any("sums" in op.attrs for op in block.walk())


@dataclass(frozen=True)
class _Sum:
    """The part of a shadow that a loop adds to, whether it needs blocks, and the trips between two moves."""

    part: Value
    is_long: Value
    period: Value


class _Blocker(Rewriter):
    def __init__(self, is_concurrent: bool) -> None:
        super().__init__()
        self.is_concurrent = is_concurrent

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.name != "for" or op.site.role is not Role.ADJOINT or op.attrs["breaks"] or _restores(op):
            return self.copy(op)
        trips = self.b.trip_count(self.value(op.args[0]), self.value(op.args[1]), op.attrs["step"])
        has_inner_loops = any(inner.name == "for" for inner in op.blocks[0].walk())
        if isinstance(trips, Const) and trips.value <= _BLOCK and not has_inner_loops:
            return self.copy(op)
        sums = _Finder(self, op, trips).sums()
        return self._in_blocks(op, trips, sums) if sums else self.copy(op)

    def _in_blocks(self, loop: Op, trips: Value, sums: Sequence[_Sum]) -> Sequence[Value]:
        b, (start, _, *inits) = self.b, self.values(loop.args)
        is_long = reduce(lambda x, y: b.op("or", x, y), (each.is_long for each in sums))
        periods = (b.select(each.is_long, each.period, b.op("max", trips, 1)) for each in sums)
        length = reduce(lambda x, y: b.op("min", x, y), periods)
        count = b.select(is_long, b.op("floordiv", b.op("add", trips, b.op("sub", length, 1)), length), 1)
        totals = [self._new_total(each) for each in sums]

        def block(k: Value, carried: list[Value]) -> Sequence[Value]:
            done, site = b.op("add", k, 1), b.site
            before = b.op("mul", b.op("sub", count, done) if loop.attrs["reverse"] else k, length)
            ends = before, b.op("min", b.op("add", before, length), trips)
            bounds = [b.op("add", start, b.op("mul", end, loop.attrs["step"])) for end in ends]
            body = self.copy_block(loop.blocks[0])
            b.site = site
            results = b.emit(
                "for", [*bounds, *carried], [value.type for value in carried], [body], **loop.attrs
            ).results
            for each, total in zip(sums, totals, strict=True):
                blocks = b.op("max", b.op("floordiv", each.period, length), 1)
                self._move(each, total, b.op("eq", b.op("mod", done, blocks), 0), b.op("eq", done, count))
            return results

        carried = [Value(result.type, result.name) for result in loop.results]
        with b.inside(Block([Value(INT, "block"), *carried])) as outer:
            outer.results = list(block(outer.params[0], carried))
        types = [value.type for value in carried]
        return b.emit("for", [as_index(0), count, *inits], types, [outer], step=1, reverse=False, breaks=False).results

    def _new_total(self, each: _Sum) -> Value:
        b, wide = self.b, each.part.array.element.wide
        none = Const(Array(wide, (None,), (0,), 1), None)
        size = b.product(b.shape(each.part))
        return b.branch(each.is_long, lambda: [b.alloc(wide, [size], zero=True)], lambda: [none])[0]

    def _move(self, each: _Sum, total: Value, is_due: Value, is_last: Value) -> None:
        b, type_ = self.b, each.part.array

        def move() -> Sequence[Value]:
            args = [b.transpose(each.part, type_.order), total, is_last]
            return b.emit("call", args, callee=_mover(type_.element, type_.rank), borrows=True).results

        b.branch(b.op("and", each.is_long, b.op("or", is_last, is_due)), move, tuple)


def _restores(loop: Op) -> bool:
    """An inlined checkpoint was differentiated as if nothing overwrote its arrays, so its `sums` do not hold here."""
    return any(op.name == "store" and op.site.role is Role.RECOMPUTE and not op.attrs["first"] for op in loop.walk())


class _Finder:
    def __init__(self, outside: _Blocker, loop: Op, trips: Value) -> None:
        self.b, self.outside, self.loop, self.trips = outside.b, outside, loop, trips
        self.facts, self.inside = LoopFacts(loop), defined_in(loop)

    def sums(self) -> list[_Sum]:
        read = {base_of(op.args[0]) for op in self.loop.walk() if op.name == "load" and touches_shadow(op)}
        found: dict[Value, _Sum] = {}
        for op, times in self._additions(self.loop.blocks[0], ()):
            for shadow in (op.args[k] for k in op.attrs["sums"] if base_of(op.args[k]) not in read):
                if (each := self._sum(op, shadow, times)) is not None:
                    other = found.get(each.part, each)
                    is_long, period = (
                        self.b.op("or", each.is_long, other.is_long),
                        self.b.op("min", each.period, other.period),
                    )
                    found[each.part] = each if other is each else _Sum(each.part, is_long, period)
        return list(found.values())

    def _additions(self, block: Block, loops: tuple[Op, ...]) -> Iterator[tuple[Op, tuple[Op, ...]]]:
        for op in block.ops:
            if "sums" in op.attrs:
                yield op, loops
            is_counted = op.name == "for" and all(map(self.facts.is_invariant, op.args[:2]))
            for inner in op.blocks:
                yield from self._additions(inner, (*loops, op) if is_counted else loops)

    def _sum(self, op: Op, shadow: Value, loops: Sequence[Op]) -> _Sum | None:
        b = self.b
        index: Sequence[Value] = op.args[1:-1] if op.name == "accumulate" else ()
        if not self.facts.is_invariant(shadow):
            shadow, index = base_of(shadow), ()
            if self.outside.is_concurrent or not self.facts.is_invariant(shadow):  # Other threads may have other rows.
                return None
        array = self._hoisted(shadow)
        repeats = b.all([self._repeats(array, axis, subscript) for axis, subscript in enumerate(index)])
        if literal(repeats) is False:
            return None
        if op.attrs.get("overwritten"):
            if (others := self._other_shadows()) is None:
                return None
            meetings = (b.pure("overlaps", [array, self._hoisted(other)], BOOL) for other in others)
            repeats = b.all([repeats, *(b.op("not", meet) for meet in meetings)])
        part = self._part(array, index)
        size = b.product(b.shape(part))
        counts = [b.trip_count(self._hoisted(f.args[0]), self._hoisted(f.args[1]), f.attrs["step"]) for f in loops]
        is_product = op.attrs.get("borrows") and self.facts.is_invariant(op.args[0])
        added = b.op("max", size if is_product else b.product(counts), 1)
        accurate = b.op("min", b.op("floordiv", b.op("mul", size, _BLOCK), added), _BLOCK)
        # Moving must cost less than the additions since the last move.
        period = b.op("max", accurate, b.op("add", b.op("floordiv", size, added), 1))
        is_long = b.op("and", repeats, b.op("gt", self.trips, period))
        return None if literal(is_long) is False else _Sum(part, is_long, period)

    def _other_shadows(self) -> list[Value] | None:
        """Those from outside that the loop reads or stores to. None if they cannot be named before it."""
        found: dict[Value, None] = {}
        for op in self.loop.walk():
            if op.effects.is_opaque:
                return None
            if op.name in ("load", "store") and touches_shadow(op) and isinstance(op.args[0].type, Array):
                if self.facts.is_invariant(base := base_of(op.args[0])):
                    found[base] = None
                elif not base.made_by("alloc"):
                    return None
        return list(found)

    def _repeats(self, array: Value, axis: int, subscript: Value) -> Value:
        """Whether two trips may come to the same place along this axis."""
        b, form = self.b, self.facts.linear(subscript)
        if form is None or not form.slope:
            return Const(BOOL, True)
        is_packed = array.array.packed == array.array.rank
        is_single = b.op("eq", b.dim(array, axis), 1) if subscript.made_by("broadcast_index") else Const(BOOL, False)
        return is_single if is_packed else b.op("or", is_single, b.op("eq", b.strides(array)[axis], 0))

    def _part(self, array: Value, index: Sequence[Value]) -> Value:
        """Without the repeats of a broadcast. A fixed subscript may be out of range, if no trip gets to use it."""
        b, offset, type_ = self.b, as_index(0), array.array
        shape, strides = b.shape(array), b.strides(array)
        for axis, (extent, stride) in enumerate(zip(list(shape), strides, strict=True)):
            single = b.op("min", extent, 1)
            if index and self.facts.is_invariant(index[axis]):
                position = b.op("max", b.op("min", self._hoisted(index[axis]), b.op("sub", extent, 1)), 0)
                offset, shape[axis] = b.op("add", offset, b.op("mul", position, stride)), single
            elif type_.packed < type_.rank:
                shape[axis] = b.select(b.op("eq", stride, 0), single, extent)
        return b.view(array, offset, shape, strides, Array(type_.element, (), type_.order, 0))

    def _hoisted(self, value: Value) -> Value:
        """An invariant value, computed here without its checks."""
        if (op := value.op) is None or value not in self.inside:
            return self.outside.value(value)
        attrs = op.attrs | {"checked": False} if "checked" in op.attrs else op.attrs
        return self.b.pure(op.name, list(map(self._hoisted, op.args)), value.type, **attrs)


@cache
def _mover(element: Scalar, rank: int) -> Function:
    """Moves an array's contents to its totals. The last time, it then gives the totals back."""
    params = [Value(Array.strided(element, rank), "part"), Value(Array(element.wide, (None,), (0,), 1), "totals")]
    (part, totals), is_last = params, Value(BOOL, "is_last")
    b = Builder(Block([*params, is_last]))
    b.site = Site(role=Role.ADJOINT)
    shape = b.shape(part)

    def place(at: list[Value]) -> list[Value]:
        pairs = zip(at, shape, strict=True)
        return [reduce(lambda flat, pair: b.op("add", b.op("mul", flat, pair[1]), pair[0]), pairs, as_index(0))]

    def take(at: list[Value], _: list[Value]) -> None:
        b.accumulate(totals, place(at), b.cast(b.load(part, at), element.wide))
        b.store(part, at, Const(element, 0))

    def give(at: list[Value], _: list[Value]) -> None:
        b.accumulate(part, at, b.cast(b.load(totals, place(at)), element))

    b.nest(shape, take)
    b.branch(is_last, lambda: b.nest(shape, give), tuple)
    for op in b.block.walk():
        if op.name == "for":
            op.attrs["cold"] = True
    return Function("move_to_totals", b.block)
