"""Many trips of a straight-line loop at once, as one Python function.

The interpreter spends nearly all of its time in such loops, and nobody is watching most of their trips.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from adlab.interpreter.bytecode import Bytecode, Registers
from adlab.interpreter.semantics import meaning
from adlab.ir.core import Op
from adlab.ir.ops import SCALAR_OPS
from adlab.ir.types import Array

# The meanings that Python has syntax for. Everything else is called.
_SYNTAX: dict[Any, str] = {
    **{
        getattr(operator, name): f"{{}} {SCALAR_OPS[name].symbol} {{}}"
        for name in "add sub mul eq ne lt le gt ge".split()
    },
    operator.neg: "-{}",
    operator.not_: "not {}",
    SCALAR_OPS["scale"].evaluate: "{0} * {1} if {0} and {1} else 0.0",
    SCALAR_OPS["scale_root"].evaluate: "{0} * {1} if {0} else {0}",
}


def can_compile(loop: Op) -> bool:
    if loop.name != "for" or loop.attrs["breaks"]:
        return False
    return not any(op.blocks or op.name in ("call", "host") for op in loop.blocks[0].ops)


class CompiledLoop:
    """It takes the registers from the start of one trip to the start of a later one."""

    def __init__(self, bytecode: Bytecode, loop: Op) -> None:
        self._bytecode, self._loop = bytecode, loop
        self.length = len(loop.blocks[0].ops) + 1
        """The instructions in a trip."""
        self.start = bytecode.exits[loop] - self.length
        self._made = bytecode.progress[loop]

    def room(self, registers: Registers) -> int:
        """The trips that it may make. The last is left to the ordinary instructions, which end the loop."""
        return int(registers[self._made + 1] - registers[self._made] - 1)

    @cached_property
    def run(self) -> Callable[[Registers, int], None]:
        bytecode, loop, (body,) = self._bytecode, self._loop, self._loop.blocks
        meanings = {f"f{k}": meaning(op) for k, op in enumerate(body.ops)}
        counter, *carried = (f"v{k}" for k in bytecode.registers(body.params))
        trip = [self._statement(op, name, meanings[name]) for op, name in zip(body.ops, meanings, strict=True)]
        trip.append(f"[{', '.join(carried)}] = [{', '.join(f'v{k}' for k in bytecode.registers(body.results))}]")
        trip.append(f"{counter} += {-loop.attrs['step'] if loop.attrs['reverse'] else loop.attrs['step']}")
        changed = bytecode.registers([*body.params, *(result for op in body.ops for result in op.results)])
        lines = [
            *(f"v{k} = r[{k}]" for k in {*changed, *bytecode.registers(list(loop.uses()))}),
            "for _ in range(trips):",
            *(f"    {line}" for line in trip),
            *(f"r[{k}] = v{k}" for k in changed),
            f"r[{self._made}] += trips",
        ]
        exec("\n    ".join(["def run(r, trips):", *lines]), meanings)  # Made of register numbers alone.
        return meanings["run"]

    def _statement(self, op: Op, name: str, function: Any) -> str:
        args = [f"v{k}" for k in self._bytecode.registers(op.args)]
        call = f"{name}({', '.join(args)})"
        if op.name == "check":
            return f"{args[0]} or {call}"
        if op.name in ("load", "store", "accumulate") and isinstance(op.args[0].type, Array):
            element = f"{args[0]}[{', '.join(args[1 : 1 + op.args[0].type.rank]) or '()'}]"
            if op.name != "load":
                return f"{element} {'=' if op.name == 'store' else '+='} {args[-1]}"
            call = call if function is np.ndarray.item else element
        elif function in _SYNTAX:
            call = _SYNTAX[function].format(*args)
        return f"v{self._bytecode.register(op.result)} = {call}" if op.results else call
