"""Makes a program, which may hold the output of an earlier round of AD, ready for reverse mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from adlab.ir.core import Function, Op, Role, Value
from adlab.ir.rewrite import Rewriter


def for_reverse(main: Function) -> Function:
    """To the next order, the last one's shadows and tapes are plain memory, so every op becomes primal."""
    return rewrite_program(main, lambda copies: Redirector(copies, Role.PRIMAL)) if has_derivatives(main) else main


def has_derivatives(main: Function) -> bool:
    ops = (op for function in main.reachable() for op in function.body.walk())
    return any(op.site.role is not Role.PRIMAL or "adjoint" in op.attrs for op in ops)


class Redirector(Rewriter):
    """Copies a function so that it calls the copies of its callees."""

    def __init__(self, copies: dict[Function, Function], role: Role | None = None) -> None:
        super().__init__(role=role)
        self.copies = copies

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.copy(op, callee=self.copies[op.attrs["callee"]]) if op.name == "call" else self.copy(op)


def rewrite_program(main: Function, rewriter: Callable[[dict[Function, Function]], Redirector]) -> Function:
    copies = {function: replace(function) for function in main.reachable()}
    for function, copy in copies.items():
        copy.body = rewriter(copies).run(function).body
    return copies[main]
