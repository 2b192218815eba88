"""Inlining of small functions. It runs after AD, so a callee's derivative is still made only once."""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ir.core import Function, Op, Value
from adlab.passes.dead import drop_dead
from adlab.passes.simplify import Simplifier

LARGEST_INLINED = 150
"""In ops. Beyond this a call costs little next to the body, and each copy costs compile time."""


def inline(function: Function) -> Function:
    """Also simplifies, since a callee's body often folds once its arguments are known."""
    return drop_dead(_Inliner().run(function))


def _inlined_size(function: Function) -> int:
    if function.is_recursive():
        return LARGEST_INLINED + 1
    size = 0
    for op in function.body.walk():
        inner = _inlined_size(op.attrs["callee"]) if op.name == "call" else 1
        size += inner if inner <= LARGEST_INLINED else 1
        if size > LARGEST_INLINED:
            break
    return size


class _Inliner(Simplifier):
    def __init__(self) -> None:
        super().__init__()
        self._sizes: dict[Function, int] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.name == "detach":  # AD is over, so what it was to differentiate instead is dead.
            return [self.value(op.args[0])]
        if op.name == "call":
            callee = op.attrs["callee"]
            if callee not in self._sizes:
                self._sizes[callee] = _inlined_size(callee)
            if self._sizes[callee] <= LARGEST_INLINED and not op.attrs.get("borrows"):
                return self.splice(callee.body, self.values(op.args))
        return super().rewrite(op)
