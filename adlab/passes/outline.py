"""Loops that the user has marked, and turning one into a function of its range."""

from __future__ import annotations

from dataclasses import dataclass

from adlab.ir.core import Const, Function, Op, Value
from adlab.ir.errors import CompileError
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import INT, Array, List


def mark_of(loop: Op, schedule: str) -> Op | None:
    """A mark is a call that does nothing, so every pass carries it along, and inlining ends it."""
    if loop.name != "for":
        return None
    (body,) = loop.blocks
    return next((op for op in body.ops if op.attrs.get("schedule") == schedule and op.args[0] is body.params[0]), None)


@dataclass(frozen=True)
class Outlined:
    """`function(start, stop, *carried, *captures)` runs those trips, and returns the carried values.

    `loop` is the loop in it, and `detail` what the mark held.
    """

    function: Function
    captures: list[Value]
    loop: Op
    detail: Value


def outline(loop: Op, mark: Op, owner: Function) -> Outlined:
    what = f"a `{mark.attrs['schedule']}` loop"
    if loop.attrs["breaks"]:
        raise CompileError(f"{what} cannot end early", at=mark.site.span, hint="use an `if`, or a plain `range`")
    if any(isinstance(result.type, List) for result in loop.results) or any(
        op.name in ("push", "pop", "store") and isinstance(op.args[0].type, List) and op.args[0] in loop.captures()
        for op in loop.walk()
    ):
        raise CompileError(f"{what} cannot change a list", at=mark.site.span, hint="store into a preallocated array")
    sunk: dict[Op, None] = {}
    captures: dict[Value, None] = {}

    def need(value: Value) -> None:
        """A hoisted view comes back inside, so that the function sees one array and not several that overlap."""
        if isinstance(value, Const) or value in captures or value.op in sunk:
            return
        if value.op is None or not _is_addressing(value.op):
            captures[value] = None
            return
        for arg in value.op.args:
            need(arg)
        sunk[value.op] = None

    for value in Op("", (), (), loop.blocks, {}, loop.site).captures():
        need(value)
    params = [Value(INT, "start"), Value(INT, "stop"), *(Value(v.type, v.name) for v in (*loop.results, *captures))]
    rewriter, count = _Unmarker(mark), 2 + len(loop.results)
    rewriter.b.block.params = params
    rewriter.bind(list(captures), params[count:])
    for op in sunk:
        rewriter.visit(op)
    b, body = rewriter.b, rewriter.copy_block(loop.blocks[0])
    b.site = loop.derived_site()
    new = b.emit("for", params[:count], [result.type for result in loop.results], [body], **loop.attrs)
    b.block.results = list(new.results)
    return Outlined(
        Function(f"{owner.name}_steps", b.block, owner.source), list(captures), new, rewriter.value(mark.args[1])
    )


def _is_addressing(op: Op) -> bool:
    return op.effects.is_pure and all(v.type is INT or isinstance(v.type, Array) for v in (*op.args, *op.results))


class _Unmarker(Rewriter):
    def __init__(self, mark: Op) -> None:
        super().__init__()
        self.mark = mark

    def visit(self, op: Op) -> None:
        if op is not self.mark:
            super().visit(op)
