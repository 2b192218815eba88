"""The language in which derivative rules are written: IR values with operators, and partial derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from adlab.ir.builder import Builder
from adlab.ir.core import Const, Value
from adlab.ir.types import F64


class Term:
    """A primal value, with operators that emit IR."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.b = builder
        self.value = value

    def apply(self, name: str, *others: Term | float) -> Term:
        return Term(self.b, self.b.op(name, self.value, *map(_operand, others)))

    def like(self, number: Term | float) -> Term:
        return number if isinstance(number, Term) else Term(self.b, Const(self.value.type, number))

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        return Term(self.b, self.b.select(condition.value, self.value, _operand(otherwise)))

    def choose(self, then: Callable[[], Term], otherwise: Callable[[], Term]) -> Term:
        """By this condition. Unlike `where` it computes one side only, which matters for SciPy's functions."""
        return Term(self.b, self.b.branch(self.value, lambda: [then().value], lambda: [otherwise().value])[0])

    def sloping_as(self, other: Term) -> Term:
        """This value, with the derivative of the other."""
        return Term(self.b, self.b.pure("detach", [self.value, other.value], self.value.type))

    def with_pole(self, at: float, x: Term) -> Term:
        """Where this part of a slope has size `at`, the next derivative by x is NaN, and not zero times infinity."""
        return self.sloping_as((x * math.nan).where(self.apply("abs").apply("eq", at), self))

    def special(self, name: str, *others: float) -> Term:
        """SciPy's functions exist for float64 alone."""
        wide = self.b.op(name, *others, self.b.cast(self.value, F64))
        return Term(self.b, self.b.cast(wide, self.value.scalar))

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("sub", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("div", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return self.apply("neg")


class AtRoot(Term):
    """A derivative whose infinity, if it has one, a partial derivative of zero must not cancel. See `roots.py`."""

    def apply(self, name: str, *others: Term | float) -> Term:
        return super().apply("scale_root" if name == "scale" else name, *others)


def _operand(term: Term | float) -> Value | float:
    return term.value if isinstance(term, Term) else term


Partial: TypeAlias = Callable[[Term], Term] | None


def times(factor: Callable[[], Term | float]) -> Partial:
    return lambda g: g.apply("scale", factor())


def over(divisor: Callable[[], Term]) -> Partial:
    return lambda g: g.apply("unscale", divisor())


def sign(x: Term) -> Term:
    return x.like(1).where(x.apply("gt", 0), x.like(-1).where(x.apply("lt", 0), x * 0))


def gaussian(x: Term) -> Term:
    return (-(x * x)).apply("exp") * (2 / math.sqrt(math.pi))
