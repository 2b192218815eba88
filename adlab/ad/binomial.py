"""The binomial schedule of a `checkpointed` loop, as a recursion over checkpointed calls.

With s snapshots, and no step run more than r extra times, comb(s + r, s) blocks of steps can be reversed
(Griewank, 1992). The first part of the range is a checkpoint. The rest is reversed first, with one snapshot fewer.
"""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ad.buffers import like
from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Block, Function, Value
from adlab.ir.types import F64, INT

CHECKPOINTED = "checkpointed"
_SHORTEST_BLOCK = 8  # Steps that are taped in one go. With fewer, the snapshots would take most of the time.


def run_scheduled(b: Builder, steps: Function, args: Sequence[Value], snapshots: Value) -> Sequence[Value]:
    """Call `steps(start, stop, *state, ...)`. With `snapshots` at 0, take as many as give about three reruns."""
    trips = b.op("max", b.op("sub", args[1], args[0]), 1)
    fourth_root = b.op("sqrt", b.op("sqrt", b.op("mul", b.cast(trips, F64), 6)))
    snapshots = b.select(b.op("eq", snapshots, 0), b.cast(fourth_root, INT), b.op("min", snapshots, trips))
    options = [snapshots, b.op("max", snapshots, _SHORTEST_BLOCK)]
    types = [result.type for result in steps.body.results]
    schedule = _schedule(steps, b, _schedule(steps, b, None))
    return b.emit("call", [*options, *args], types, callee=schedule).results


def _schedule(steps: Function, outer: Builder, nested: Function | None) -> Function:
    """Its first parts follow `nested`. With none it is that nested schedule, and runs only inside a checkpoint, which
    will put the state back. If each level of it did so too, each would hold another copy."""
    params = [Value(INT, "snapshots"), Value(INT, "block"), *like(steps.body.params)]
    schedule = Function(f"{steps.name}_{'schedule' if nested else 'nested_schedule'}", Block(params), steps.source)
    b, types = Builder(schedule.body), [result.type for result in steps.body.results]
    b.site = outer.site
    snapshots, block, start, stop, *rest = params
    blocks = b.op("floordiv", b.op("add", b.op("sub", stop, start), b.op("sub", block, 1)), block)

    def split() -> Sequence[Value]:
        middle = b.op("add", start, b.op("mul", _first_part(b, blocks, snapshots), block))
        middle.name = "middle"
        first = [snapshots, block, start, middle, *rest]
        state = b.emit("call", first, types, callee=nested or schedule, checkpoint=True, nested=not nested).results
        for value, param in zip(state, rest, strict=False):
            value.name = param.name
        second = [b.op("sub", snapshots, 1), block, middle, stop, *state, *rest[len(state) :]]
        return b.emit("call", second, types, callee=schedule).results

    def taped() -> Sequence[Value]:
        return b.emit("call", params[2:], types, callee=steps).results

    schedule.body.results = b.branch(b.op("gt", blocks, 1), split, taped)
    return schedule


def _first_part(b: Builder, blocks: Value, snapshots: Value) -> Value:
    """For the least r that is enough: as many blocks as r - 1 reruns allow, if the rest then needs all r."""

    def grow(_: Value, state: list[Value]) -> Sequence[Value]:
        reruns, reach = state
        following = b.op("add", reruns, 1)
        further = b.op("floordiv", b.op("mul", reach, b.op("add", snapshots, following)), following)
        is_short = b.op("lt", further, blocks)
        return b.select(is_short, following, reruns), b.select(is_short, further, reach)

    reruns, reach = b.loop(blocks, grow, [as_index(0), as_index(1)])
    with_one_fewer = b.op("floordiv", b.op("mul", reach, snapshots), b.op("add", snapshots, reruns))
    return b.op("min", reach, b.op("sub", blocks, with_one_fewer))
