"""Lowering of a loop with `lanes`: that many trips at a time, each in one lane of LLVM's vectors.

A value that is the same in all lanes, or that steps evenly, stays a scalar, and stands for the first lane's. Where
lanes disagree at a branch, both arms run under a mask. `passes/tuned/vectorise.py` has chosen the loop, and made its
number of trips a multiple of `lanes`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from adlab.analysis.dependences import is_elementwise
from adlab.analysis.ranges import Ranges
from adlab.analysis.variation import Variation
from adlab.backend.emitter import Emitter, Parts, machine_types, phis
from adlab.backend.marks import Marking
from adlab.backend.memory import MemoryLowering
from adlab.backend.polling import Polling
from adlab.backend.scalars import has_lanes, lower_scalar
from adlab.backend.vector_math import call_in_lanes, has_vector_form
from adlab.backend.vector_memory import VectorMemory
from adlab.backend.vectors import Vectors
from adlab.ir.core import Block, Op, Value

_HINTS = ('!"llvm.loop.isvectorized", i32 1', '!"llvm.loop.unroll.disable"')


class Scalars(Protocol):
    """The lowering of the function around the loop."""

    out: Emitter
    memory: MemoryLowering
    polling: Polling
    parts: dict[Value, Parts]
    marking: Marking | None

    def operand(self, value: Value) -> Parts: ...
    def lower(self, op: Op) -> None: ...


class VectorLoop:
    def __init__(self, scalars: Scalars, loop: Op, ranges: Ranges) -> None:
        self.scalars, self.loop, self.out = scalars, loop, scalars.out
        self.variation, self.v = Variation(loop), Vectors(scalars.out, loop.attrs["lanes"])
        self.memory = VectorMemory(self.v, scalars.memory, self.variation, ranges, scalars.operand, self.vector)
        self.vectors: dict[Value, Parts] = {}
        self.mask: str | None = None

    def emit(self) -> Parts:
        loop, v, (body,) = self.loop, self.v, self.loop.blocks
        gatherers = self.variation.gatherers()
        assert gatherers is not None
        slots = list(zip(gatherers, body.params[1:], body.results, loop.args[2:], strict=True))
        inits = [
            v.start_total(name, type_, part)
            for name, _, _, init in slots
            for type_, part in zip(machine_types(init.type), self.scalars.operand(init), strict=True)
        ]

        def trip(carried: list[Parts]) -> None:
            self.vectors.update(
                {param: parts for (name, param, _, _), parts in zip(slots, carried, strict=True) if name}
            )
            delayed = {p: (made, parts) for (name, p, made, _), parts in zip(slots, carried, strict=True) if not name}
            self._with_delayed(body, delayed)
            self.scalars.polling.after_vector(loop, v.count)

        finals = self._repeat(loop, v.count, inits, trip)
        (start,), (stop,) = map(self.scalars.operand, loop.args[:2])
        self.scalars.polling.after_vector_loop(loop, self.out.trip_count(start, stop, 1))
        return [
            v.end_total(name, param.scalar, part)
            for (name, param, _, _), parts in zip(slots, finals, strict=True)
            for part in parts
        ]

    def _with_delayed(self, body: Block, delayed: dict[Value, tuple[Value, Parts]]) -> None:
        """Each lane's delayed value is what the lane before it yields, so the ops that read one wait for that."""
        ops = body.ops
        while ops or delayed:
            late, waiting = set(delayed), []
            for op in ops:
                if late.isdisjoint(op.args):
                    self._op(op)
                else:
                    waiting.append(op)
                    late.update(op.results)
            for param in [param for param, (made, _) in delayed.items() if made not in late]:
                made, before = delayed.pop(param)
                pairs = zip(machine_types(param.type), before, self.vector(made), strict=True)
                self.vectors[param] = [self.v.shifted_in(*each) for each in pairs]
            ops = waiting

    def _repeat(self, loop: Op, stride: int, inits: Parts, trip: Callable[[list[Parts]], None]) -> list[Parts]:
        """A loop whose carried values are vectors, and that takes `stride` trips at a time."""
        out, (body,), step = self.out, loop.blocks, loop.attrs["step"]
        (start,), (stop,) = map(self.scalars.operand, loop.args[:2])
        trips, head, done = out.trip_count(start, stop, step), out.fresh("loop"), out.fresh("done")
        types = ["i64", *(self.v.of(part) for param in body.params[1:] for part in machine_types(param.type))]
        entering = (["0", *inits], out.label)
        out.do(f"br i1 {out.let(f'icmp sgt i64 {trips}, 0')}, label %{head}, label %{done}")
        out.begin(head)
        line, (made, *state) = len(out.lines), [out.fresh() for _ in types]
        count = out.let(f"sub nsw i64 {out.let(f'sub nsw i64 {trips}, 1')}, {made}") if loop.attrs["reverse"] else made
        self.scalars.parts[body.params[0]] = [out.counter(start, count, step)]
        with self._scope():
            trip(_grouped(body.params[1:], state))
            yielded = [part for result in body.results for part in self.vector(result)]
        following = out.let(f"add nuw nsw i64 {made}, {stride}")
        go_on, leaving = out.let(f"icmp slt i64 {following}, {trips}"), ([following, *yielded], out.label)
        out.do(f"br i1 {go_on}, label %{head}, label %{done}{out.module.loop_hints(*_HINTS)}")
        joins = phis(types, [entering, leaving])
        out.lines[line:line] = [f"  {name} = {phi}" for name, phi in zip((made, *state), joins, strict=True)]
        out.begin(done)
        return _grouped(body.params[1:], [out.let(phi) for phi in joins[1:]])

    @contextmanager
    def _scope(self, mask: str | None = None) -> Iterator[None]:
        outside, self.vectors, self.mask = (self.vectors, self.mask), dict(self.vectors), mask or self.mask
        yield
        self.vectors, self.mask = outside

    def vector(self, value: Value) -> Parts:
        if value not in self.vectors:
            pairs = zip(machine_types(value.type), self.scalars.operand(value), strict=True)
            parts, slope = [self.v.splat(*pair) for pair in pairs], self.variation.slope(value)
            self.vectors[value] = [self.v.ramp(parts[0], slope)] if slope else parts
        return self.vectors[value]

    def _op(self, op: Op) -> None:
        variation = self.variation
        is_scalar = all(variation.slope(result) is not None for result in op.results)
        is_lane_check = op.name == "check" and not variation.is_uniform(op.args)
        is_access = is_elementwise(op) and not (op.name == "load" and is_scalar)
        if is_scalar and not (op.blocks or is_lane_check or is_access):
            return self.scalars.lower(op)
        if self.scalars.marking:
            self.scalars.marking.before(op)
        if op.blocks:
            made = self._for(op) if op.name == "for" else self._if(op)
            self.vectors.update(zip(op.results, made, strict=True))
        elif is_lane_check:
            self._require(self.vector(op.args[0])[0], op, "check", op.args[1:])
        elif is_access:
            self.vectors.update(dict.fromkeys(op.results, self.memory.access(op, self.mask)))
        else:
            self.vectors[op.result] = self._arithmetic(op)

    def _arithmetic(self, op: Op) -> Parts:
        out, v, args = self.out, self.v, list(map(self.vector, op.args))
        if op.name == "index":
            unchecked = replace(op, attrs=op.attrs | {"checked": False})
            (wrapped,) = lower_scalar(out, unchecked, args, False, v.count)
            if op.attrs["checked"]:
                self._require(out.let(f"icmp ult {v.of('i64')} {wrapped}, {args[1][0]}"), op, "index", op.args)
            return [wrapped]
        if has_lanes(op):
            return lower_scalar(out, op, args, False, v.count)
        types = [machine_types(arg.type)[0] for arg in op.args]
        flat = [part for (part,) in args]
        if self.mask:  # An idle lane holds anything, which might take a slow path or overflow.
            flat = [
                v.select(self.mask, t, part, v.splat(t, "1" if t[0] == "i" else "1.0"))
                for t, part in zip(types, flat, strict=True)
            ]
        if has_vector_form(op.name) and op.site.is_on_arrays:
            return [call_in_lanes(v, op.name, types[0], flat)]
        lanes = (
            lower_scalar(out, op, [[v.lane(type_, part, k)] for type_, part in zip(types, flat, strict=True)], False)[0]
            for k in range(v.count)
        )
        return [v.build(machine_types(op.result.type)[0], lanes)]

    def _require(self, holds: str, op: Op, event: str, shown: Sequence[Value]) -> None:
        """The error is that of the first lane that fails."""
        out, v = self.out, self.v
        fails = v.within(self.mask, v.negated(holds))
        vectors = [pair for value in shown for pair in zip(machine_types(value.type), self.vector(value), strict=True)]
        with out.unless(out.let(f"xor i1 {v.any(fails)}, true"), returns=False):
            first = v.first(fails)
            out.call_python(op, event, [type_ for type_, _ in vectors], [v.lane(*pair, first) for pair in vectors])

    def _block(self, block: Block, mask: str | None = None) -> Parts:
        with self._scope(mask):
            for op in block.ops:
                self._op(op)
            return [part for result in block.results for part in self.vector(result)]

    def _for(self, op: Op) -> list[Parts]:
        (body,) = op.blocks

        def trip(carried: list[Parts]) -> None:
            self.vectors.update(zip(body.params[1:], carried, strict=True))
            for inner in body.ops:
                self._op(inner)

        return self._repeat(op, 1, [part for init in op.args[2:] for part in self.vector(init)], trip)

    def _if(self, op: Op) -> list[Parts]:
        v, machines = self.v, [part for result in op.results for part in machine_types(result.type)]
        types, (then, otherwise) = list(map(v.of, machines)), op.blocks
        if self.variation.is_uniform(op.args):
            (condition,) = self.scalars.operand(op.args[0])
            made = self.out.branch(condition, types, lambda: self._block(then), lambda: self._block(otherwise))
            return _grouped(op.results, made)
        (holds,) = self.vector(op.args[0])
        arms = [self._masked(then, v.within(self.mask, holds), types)]
        arms.append(self._masked(otherwise, v.within(self.mask, v.negated(holds)), types))
        return _grouped(op.results, [v.select(holds, *each) for each in zip(machines, *arms, strict=True)])

    def _masked(self, arm: Block, mask: str, types: Sequence[str]) -> Parts:
        """It runs only if some lane needs it, so its scalar ops are all ones that the original would have run."""
        if not arm.ops:
            return self._block(arm)
        idle = ["zeroinitializer"] * len(types)
        return self.out.branch(self.v.any(mask), types, lambda: self._block(arm, mask), lambda: idle)


def _grouped(values: Sequence[Value], flat: Parts) -> list[Parts]:
    rest = iter(flat)
    return [[next(rest) for _ in machine_types(value.type)] for value in values]
