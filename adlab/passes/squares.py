"""Differentiates the square of a length as the sum of squares that it is.

`abs`, `hypot` and `norm` have a kink at zero, where they are given slope 0. Their squares are smooth, but the chain
rule through the kink gives them no curvature there, so Newton's method on `norm(u) ** 2` would never leave the
origin. The value is still computed as it was written.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from adlab.ir.core import Const, Function, Op, Value
from adlab.ir.rewrite import Rewriter


class _Length(NamedTuple):
    """The op that makes a length, and each `mul` or `div` and operand by which it is then scaled."""

    op: Op
    scalings: tuple[tuple[str, Value], ...] = ()


def smooth_squares(function: Function) -> Function:
    return _Smoother().run(function) if any(map(_factors, function.body.walk())) else function


def _is_zero(value: Value) -> bool:
    return isinstance(value, Const) and value.value == 0


def _radicand(op: Op) -> Value | None:
    """The `t` of `0 if t == 0 else sqrt(t if ... else ...)`, as a norm is written."""
    if op.name != "select" or not _is_zero(op.args[1]):
        return None
    test, root = op.args[0].op, op.args[2].op
    if test is None or root is None or (test.name, root.name) != ("eq", "sqrt") or not _is_zero(test.args[1]):
        return None
    guard = root.args[0].op
    is_guarded = guard is not None and guard.name == "select" and guard.args[1] is test.args[0]
    opposite = guard.args[0].op if guard is not None and is_guarded else None
    return test.args[0] if opposite and opposite.name == "ne" and opposite.args == test.args else None


def _lengths(value: Value, depth: int = 2) -> list[_Length]:
    """Each way to read the value as a scaled length, as in `0.5 * r` or `r / width`."""
    if (op := value.op) is None:
        return []
    if op.name in ("abs", "hypot") or _radicand(op) is not None:
        return [_Length(op)]
    if not depth or op.name not in ("mul", "div"):
        return []
    orders = (op.args, op.args[::-1]) if op.name == "mul" else (op.args,)
    return [_Length(x.op, (*x.scalings, (op.name, by))) for inner, by in orders for x in _lengths(inner, depth - 1)]


def _factors(op: Op) -> tuple[_Length, _Length] | None:
    if op.name != "mul" or op.result.scalar.kind != "f":
        return None
    return next(((x, y) for x in _lengths(op.args[0]) for y in _lengths(op.args[1]) if x.op is y.op), None)


class _Smoother(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if (factors := _factors(op)) is None:
            return self.copy(op)
        (product,), (x, y) = self.copy(op), factors
        radicand = _radicand(x.op)
        pairs = [(side, side) for side in x.op.args] if radicand is None else [(radicand, Const(radicand.type, 1))]
        terms = [self.b.op("mul", self._scaled(left, x), self._scaled(right, y)) for left, right in pairs]
        return [self.b.pure("detach", [product, reduce(lambda s, t: self.b.op("add", s, t), terms)], product.type)]

    def _scaled(self, value: Value, length: _Length) -> Value:
        return reduce(lambda v, step: self.b.op(step[0], v, self.value(step[1])), length.scalings, self.value(value))
