"""A function as the statements that the printer shows.

An unnamed value that is used once is written where it is used. The values that a loop carries,
or that a branch yields, become assignments at the end of the block.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from adlab.ir.core import Block, Const, Function, Op, Value
from adlab.ir.ops import may_write
from adlab.ir.types import BOOL

TRANSPARENT = ("index", "broadcast_index")
"""Ops that Python's own subscripts imply."""


@dataclass(eq=False)
class Statement:
    """An op and its suites. With no op, it assigns all of `operands` to `targets` at once."""

    op: Op | None
    targets: Sequence[Value]
    operands: Sequence[Value]
    suites: list[list[Statement]] = field(default_factory=list)
    go_on: Value | None = None
    """What a loop that can break tests after each trip."""

    def walk(self) -> Iterator[Statement]:
        yield self
        for suite in self.suites:
            for statement in suite:
                yield from statement.walk()


class Outline:
    def __init__(self, function: Function) -> None:
        body = function.body
        self.params, self.results = body.params, body.results
        self.uses = Counter([*body.results, *(value for op in body.ops for value in op.uses())])
        self.inline: set[Value] = set()
        self.carrier: dict[Value, Value] = {}
        """For a loop's result, the variable that carried it."""
        self._choose_inline(body)
        self.body = self._suite(body, ())

    def reads(self, values: Sequence[Value]) -> set[Value]:
        """The variables that appear in the text of these operands."""
        found: set[Value] = set()
        for value in values:
            if value in self.inline and value.op is not None:
                found |= self.reads(value.op.args[: 1 if value.op.name in TRANSPARENT else None])
            elif not isinstance(value, Const):
                found.add(self.carrier.get(value, value))
        return found

    def _choose_inline(self, block: Block) -> None:
        waiting: dict[Value, bool] = {}  # Whether the value's expression reads memory.
        for op in block.ops:
            reads_memory = op.effects.reads
            for arg in op.args[:1] if op.name in TRANSPARENT else op.args:
                if arg in waiting and not (op.name in TRANSPARENT and waiting[arg] and self.uses[op.result] > 1):
                    self.inline.add(arg)
                    reads_memory |= waiting.pop(arg)
            for inner in op.blocks:
                self._choose_inline(inner)
            if may_write(op):
                waiting = {value: False for value, in_memory in waiting.items() if not in_memory}
            if op.effects.is_pure or op.effects.reads:
                result = op.result
                implied = op.name in TRANSPARENT or (op.name in ("dim", "stride") and not result.name)
                if implied and self.uses[result] and not reads_memory:
                    self.inline.add(result)
                elif self.uses[result] == 1 and (not result.name or result in block.results):
                    waiting[result] = reads_memory
        self.inline.update(result for result in block.results if result in waiting)

    def _suite(self, block: Block, targets: Sequence[Value]) -> list[Statement]:
        shown = [op for op in block.ops if not (op.results and op.results[0] in self.inline)]
        return [*(s for op in shown for s in self._statements(op)), *_assignment(targets, block.results)]

    def _statements(self, op: Op) -> list[Statement]:
        if op.name == "if":
            return [Statement(op, (), op.args, [self._suite(block, op.results) for block in op.blocks])]
        if op.name == "tabulate":
            (body,) = op.blocks
            return [Statement(op, (op.result, *body.params), op.args, [self._suite(body, ())])]
        if op.name != "for":
            return [Statement(op, op.results, op.args)]
        (body,) = op.blocks
        counter, *carried = body.params
        self.carrier.update(zip(op.results, carried, strict=False))
        go_on = Value(BOOL, "go_on") if op.attrs["breaks"] else None
        suite = self._suite(body, [*carried, go_on] if go_on else carried)
        return [*_assignment(carried, op.args[2:]), Statement(op, [counter], op.args[:2], [suite], go_on)]


def _assignment(targets: Sequence[Value], values: Sequence[Value]) -> list[Statement]:
    pairs = [(target, value) for target, value in zip(targets, values, strict=False) if target is not value]
    return [Statement(None, [target for target, _ in pairs], [value for _, value in pairs])] if pairs else []
