"""Exceptions by which the front end talks to itself. Users never see them."""

from __future__ import annotations

from collections.abc import Iterable

from adlab.ir.core import Const, Value
from adlab.ir.errors import CompileError


class Diverged(Exception):
    """The path being compiled always raises, so nothing follows it."""


class Unroll(Exception):
    """The innermost loop of static length cannot stay a loop."""


class NeedsStatic(Exception):
    """An operation needs a value that is dynamic. `roots` are the parameters that it comes from.

    Whoever can make a root static does so and compiles again: a loop of static length unrolls, and
    the boundary with Python specialises on the argument. If nobody can, the user gets `error`.
    """

    def __init__(self, values: Iterable[Value], error: CompileError) -> None:
        self.roots = roots_of(values)
        self.error = error
        self.pins: set[int] = set()
        """Once it reaches Python: the arguments to specialise on."""


def roots_of(values: Iterable[Value]) -> set[Value]:
    seen: set[Value] = set()
    work = list(values)
    while work:
        value = work.pop()
        if value not in seen and not isinstance(value, Const):
            seen.add(value)
            work += value.op.captures() if value.op is not None else ()
    return {value for value in seen if value.op is None}
