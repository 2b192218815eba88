"""A function as a flat list of instructions over registers, so that a run can pause anywhere and be copied.

An instruction is a closure that takes the registers and returns the position of the next one.
Register 0 holds the `Machine`, which makes the calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from adlab.interpreter import memory
from adlab.interpreter.semantics import Meaning, as_held, meaning
from adlab.ir.core import Block, Const, Function, Op, Value

Registers: TypeAlias = list[Any]
Instruction: TypeAlias = Callable[[Registers], int]
FRAME_CHANGED = -1


class Bytecode:
    """`ops[k]` is the op that instruction k belongs to. A region has several; the last instruction returns."""

    def __init__(
        self, function: Function, body: Block | None = None, callees: Mapping[Function, Function] = {}
    ) -> None:
        """A debugger may give the `body` that it is showing, and the function to enter for each callee named there."""
        self.function, self.body, self._callees = function, body or function.body, callees
        self.code: list[Instruction] = []
        self.ops: list[Op | None] = []
        self.initial: Registers = [None]
        self.exits: dict[Op, int] = {}
        """The position just past each region."""
        self.progress: dict[Op, int] = {}
        """For each loop, a register with the trips finished. The next one has the trips to make."""
        self._registers: dict[Value, int] = {}
        self._homes: dict[Op, tuple[Block, Op | None]] = {}
        self.params = self.registers(self.body.params)
        self._block(self.body, None)
        results = self.registers(self.body.results)
        self._add(None, lambda r: r[0].leave([r[k] for k in results]))

    def register(self, value: Value) -> int:
        if value not in self._registers:
            self._registers[value] = self._new(as_held(value.value, value.type) if isinstance(value, Const) else None)
        return self._registers[value]

    def registers(self, values: Sequence[Value]) -> list[int]:
        return list(map(self.register, values))

    def enclosing(self, op: Op) -> Iterator[tuple[Block, Op]]:
        """From the inside out: each block around the op, and the op of that block that is, or holds, it."""
        inner: Op | None = op
        while inner is not None:
            block, outer = self._homes[inner]
            yield block, inner
            inner = outer

    def _new(self, content: Any = None) -> int:
        self.initial.append(content)
        return len(self.initial) - 1

    def _add(self, op: Op | None, instruction: Instruction = len) -> int:
        """A region's instructions are filled in once its end is known."""
        self.code.append(instruction)
        self.ops.append(op)
        return len(self.code) - 1

    def _block(self, block: Block, owner: Op | None) -> None:
        for op in block.ops:
            self._homes[op] = block, owner
            if op.blocks:
                {"if": self._if, "for": self._for, "tabulate": self._tabulate}[op.name](op)
                self.exits[op] = len(self.code)
            else:
                self._add(op, self._simple(op, len(self.code) + 1))

    def _simple(self, op: Op, following: int) -> Instruction:
        args, results = self.registers(op.args), self.registers(op.results)
        if op.name == "call":
            callee = self._callees.get(op.attrs["callee"], op.attrs["callee"])
            return lambda r: r[0].enter(callee, [r[k] for k in args], following)
        if op.name != "host":
            return _apply(meaning(op), args, results[0] if results else self._new(), following)

        def call_python(r: Registers) -> int:
            for target, value in zip(results, r[0].call_python(op, [r[k] for k in args]), strict=True):
                r[target] = value
            return following

        return call_python

    def _mover(self, targets: Sequence[Value], sources: Sequence[Value], following: int) -> Instruction:
        """Sets all of the targets at once."""
        pairs = [(t, s) for t, s in zip(self.registers(targets), self.registers(sources), strict=False) if t != s]
        if {target for target, _ in pairs} & {source for _, source in pairs}:
            spares = [(self._new(), target, source) for target, source in pairs]
            pairs = [*((spare, s) for spare, _, s in spares), *((t, spare) for spare, t, _ in spares)]

        def move(r: Registers) -> int:
            for target, source in pairs:
                r[target] = r[source]
            return following

        return move

    def _if(self, op: Op) -> None:
        condition, test, ends = self.register(op.args[0]), self._add(op), []
        for block in op.blocks:
            self._block(block, op)
            ends.append(self._add(op))
        self.code[test] = lambda r: test + 1 if r[condition] else ends[0] + 1
        for block, end in zip(op.blocks, ends, strict=True):
            self.code[end] = self._mover(op.results, block.results, len(self.code))

    def _for(self, op: Op) -> None:
        (body,), step, backwards, breaks = op.blocks, op.attrs["step"], op.attrs["reverse"], op.attrs["breaks"]
        (start, stop), counter, carried = self.registers(op.args[:2]), self.register(body.params[0]), body.params[1:]
        self._registers.update(zip(op.results, self.registers(carried), strict=False))
        made, trips, stride = self._new(), self._new(), -step if backwards else step
        self.progress[op] = made
        go_on = self.register(body.results[-1]) if breaks else self._new(True)
        stopped_at = self.register(op.results[-1]) if breaks else self._new()
        head = self._add(op)
        self._block(body, op)
        done = self._add(op) + 1
        begin, carry = self._mover(carried, op.args[2:], head + 1), self._mover(carried, body.results, head + 1)

        def enter(r: Registers) -> int:
            count = max(0, -((r[start] - r[stop]) // step))
            r[made], r[trips], r[stopped_at] = 0, count, r[start]
            r[counter] = r[start] + (count - 1) * step * backwards
            begin(r)
            return head + 1 if count else done

        def repeat(r: Registers) -> int:
            r[made] += 1
            again = r[go_on] and r[made] < r[trips]
            carry(r)
            if again:
                r[counter] += stride
                return head + 1
            r[stopped_at] = r[start] + r[made] * step
            return done

        self.code[head], self.code[done - 1] = enter, repeat

    def _tabulate(self, op: Op) -> None:
        (body,) = op.blocks
        shape, index, result = self.registers(op.args), self.registers(body.params), self.register(op.result)
        made, trips = self._new(), self._new()
        self.progress[op] = made
        head = self._add(op)
        self._block(body, op)
        done, element = self._add(op) + 1, self.register(body.results[0])

        def next_element(r: Registers) -> int:
            if r[made] == r[trips]:
                return done
            for target, position in zip(index, np.unravel_index(r[made], r[result].shape), strict=True):
                r[target] = int(position)
            return head + 1

        def enter(r: Registers) -> int:
            extents = [r[k] for k in shape]
            r[result], r[made], r[trips] = memory.allocate(op.result.array, extents), 0, math.prod(extents)
            return next_element(r)

        def repeat(r: Registers) -> int:
            r[result][tuple(r[k] for k in index)] = r[element]
            r[made] += 1
            return next_element(r)

        self.code[head], self.code[done - 1] = enter, repeat


def _apply(function: Meaning, args: list[int], result: int, following: int) -> Instruction:
    """The common numbers of operands have closures of their own, which halves the time of a run."""
    a, b, c, *_ = *args, 0, 0, 0

    def one(r: Registers) -> int:
        r[result] = function(r[a])
        return following

    def two(r: Registers) -> int:
        r[result] = function(r[a], r[b])
        return following

    def three(r: Registers) -> int:
        r[result] = function(r[a], r[b], r[c])
        return following

    def many(r: Registers) -> int:
        r[result] = function(*[r[k] for k in args])
        return following

    return {1: one, 2: two, 3: three}.get(len(args), many)
