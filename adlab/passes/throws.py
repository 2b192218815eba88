"""Lowers `throw`, which only the front end knows, to a flag. After this an exception is a jump like `break`.

`throw {payload}` leaves every region around it, up to the block that is being lowered. That block then yields
two more things: whether it was left in this way, and the payload.
"""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Op, Value
from adlab.ir.types import BOOL, INT, Type
from adlab.passes.prange import PRANGE

_TRUE, _FALSE = Const(BOOL, True), Const(BOOL, False)


def throws_in(block: Block) -> list[Op]:
    return [op for op in block.walk() if op.name == "throw"]


def lower_throws(block: Block, payload: Sequence[Type]) -> None:
    """Changes the block in place, since the front end still holds its values."""
    position = next((k for k, op in enumerate(block.ops) if _may_throw(op)), None)
    b = Builder(block)
    if position is None:
        block.results = [*block.results, _FALSE, *map(b.undefined, payload)]
        return
    op, types = block.ops[position], [value.type for value in block.results]
    rest, b.site = Block([], block.ops[position + 1 :], block.results), op.site
    del block.ops[position:]
    if op.name == "throw":
        block.ops += op.blocks[0].ops
        block.results = [*map(b.undefined, types), _TRUE, *op.blocks[0].results]
        return
    if op.name == "tabulate":
        op = _as_loops(b, op)
    thrown = _lower_if(op, payload) if op.name == "if" else _lower_loop(b, op, payload)
    block.ops.append(op)
    with b.inside(Block()) as skip:
        skip.results = [*map(b.undefined, types), _TRUE, *thrown[1:]]
    lower_throws(rest, payload)
    block.results = list(b.emit("if", thrown[:1], [*types, BOOL, *payload], [skip, rest]).results)


def _may_throw(op: Op) -> bool:
    return any(inner.name == "throw" for inner in op.walk())


def _lower_if(op: Op, payload: Sequence[Type]) -> list[Value]:
    for arm in op.blocks:
        lower_throws(arm, payload)
    thrown = _new_results(op, payload)
    op.results = (*op.results, *thrown)
    return thrown


def _new_results(op: Op, payload: Sequence[Type]) -> list[Value]:
    return [Value(BOOL, "raised", op), *(Value(type_, "", op) for type_ in payload)]


def _lower_loop(b: Builder, op: Op, payload: Sequence[Type]) -> list[Value]:
    """A `prange` loop becomes a plain one, and a `checkpointed` one idles through the trips that are left."""
    (body,), count = op.blocks, len(op.args) - 2
    marks = [inner for inner in body.ops if "schedule" in inner.attrs]
    body.ops = [inner for inner in body.ops if inner not in marks]
    lower_throws(body, payload)
    carried, thrown = body.results[:count], body.results[count + op.attrs["breaks"] :]
    going, inner = body.results[count : count + op.attrs["breaks"]], Builder(body)
    inner.site = op.site
    body.params += [Value(BOOL, "raised"), *map(Value, payload)]
    op.args = (*op.args, _FALSE, *map(b.undefined, payload))
    results, stop = _new_results(op, payload), op.results[count:]
    if marks and marks[0].attrs["schedule"] != PRANGE and not going:
        arms, body.ops = [Block([], [], body.params[1:]), Block([], body.ops, [*carried, *thrown])], marks
        types = [param.type for param in body.params[1:]]
        body.results = list(inner.emit("if", [body.params[1 + count]], types, arms).results)
    else:
        body.results = [*carried, *thrown, inner.all([*going, inner.op("not", thrown[0])])]
        op.attrs, stop = op.attrs | {"breaks": True}, stop or (Value(INT, "", op),)
    op.results = (*op.results[:count], *results, *stop)
    return results


def _as_loops(b: Builder, op: Op) -> Op:
    """Emits the array of a `tabulate`, and gives the loop that fills it."""
    array, (body,) = op.result, op.blocks
    array.op = b.emit("alloc", op.args, zero=True)
    array.op.results = (array,)
    ops = [*body.ops, Op("store", (array, *body.params, *body.results), (), (), {"first": True}, op.site)]
    levels = [(body.params[axis], op.args[axis]) for axis in array.array.order] or [(Value(INT), Const(INT, 1))]
    for counter, extent in reversed(levels):
        attrs = {"step": 1, "reverse": False, "breaks": False}
        ops = [Op("for", (Const(INT, 0), extent), (), (Block([counter], ops),), attrs, op.site)]
    return ops[0]
