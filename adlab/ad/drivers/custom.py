"""A user's function and rule, wrapped so that they keep the promises that AD relies on in a primitive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

from adlab.ad.buffers import call, differ, duplicate, each_element, like, written_params
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Op, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.ops import Effect
from adlab.ir.rewrite import Redirector, rewrite_program
from adlab.ir.types import F64


def sealed(function: Function, params: Sequence[Value], site: Site) -> Function:
    """It takes `params`, which start with the function's own. It writes to none, and returns new arrays."""
    b = Builder(Block(like(params)))
    b.site = site
    given = b.block.params[: len(function.body.params)]
    args = protected(b, function, given)
    b.block.results = [duplicate(b, result) for result in call(b, function, args)]

    def error() -> CompileError:
        return CompileError(
            f"`{function.name}` has a custom rule, but writes to an argument", hint="have it return a new array"
        )

    def require_equal(before: Value, after: Value, at: list[Value]) -> None:
        b.check(b.op("not", differ(b, b.load(before, at), b.load(after, at))), error)

    for position in written_params(function):
        each_element(b, given[position], args[position], require_equal)
    return Function(function.name, b.block, function.source)


def protected(b: Builder, function: Function, args: Sequence[Value]) -> list[Value]:
    """With copies of what the function may write to. Code that runs in Python may write to anything."""
    written = written_params(function)
    return [duplicate(b, arg) if k in written else arg for k, arg in enumerate(args)]


def without_side_effects(rule: Function) -> Function:
    """A rule runs many times for one run of the primal, so its calls into Python must stay out of the log."""
    return rewrite_program(rule, _Unlogged)


class _Unlogged(Redirector):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.name != "host":
            return super().rewrite(op)
        call = op.attrs["call"]
        return self.copy(op, call=replace(call, effect=call.effect & ~(Effect.READS | Effect.ACTS) | Effect.RESTARTS))


def refusing(problem: str, hint: str, site: Site) -> Callable[[], NoReturn]:
    def refuse() -> NoReturn:
        raise CompileError(problem, at=site.span, hint=hint)

    return refuse


def tripwire(b: Builder, values: Sequence[Value], refuse: Callable[[], NoReturn]) -> Value:
    """A zero that depends on the values, and has no derivative. Whatever takes it is refused if they are active."""
    (zero,) = call(b, Function("constant", Block(like(values), [], [Const(F64, 0)]), pullback=refuse), values)
    return zero
