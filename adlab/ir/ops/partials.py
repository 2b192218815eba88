"""The language in which the derivatives of ops on numbers are written.

A `Formula` maps an op's operands and its result to one function for each operand, which multiplies by the partial
derivative by that operand. Such a function is its own transpose, so one formula serves tangents as well as adjoints.
This is the formula of `sin`:

    lambda x, out: (times(lambda: x.apply("cos")),)

None in place of a function says that the op is flat in that operand. The inner lambda puts the work off, so that IR is
emitted only for the operands that are active.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, cast

from adlab.ir.core import Const, Op, Value
from adlab.ir.declaration import Rule
from adlab.ir.errors import CompileError
from adlab.ir.types import F64

if TYPE_CHECKING:
    from adlab.ir.builder import Builder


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
    """A derivative whose infinity, if it has one, a partial derivative of zero must not cancel. See `ad/roots.py`."""

    def apply(self, name: str, *others: Term | float) -> Term:
        return super().apply("scale_root" if name == "scale" else name, *others)


def _operand(term: Term | float) -> Value | float:
    return term.value if isinstance(term, Term) else term


Partial: TypeAlias = Callable[[Term], Term] | None
Formula: TypeAlias = Callable[..., Sequence[Partial]]


@dataclass(frozen=True)
class Partials(Rule):
    """The rule of an op on numbers."""

    formula: Formula
    is_linear: bool
    """The op changes a number's type, so its formula is right for adjoints alone. Tangents go through the op itself."""
    is_root: bool
    """Somewhere its slope is infinite as a root's is, which a zero must not cancel. See `ad/roots.py`."""

    @staticmethod
    def of(formula: Formula, arity: int, is_linear: bool = False, is_root: bool = False) -> Partials:
        stand_in = Term(cast("Builder", None), Value(F64))  # Nothing is emitted until a partial is applied.
        found = formula(*[stand_in] * (arity + 1))
        if len(found) != arity:
            raise TypeError(f"a formula gives {len(found)} partial derivatives for {arity} operands")
        sloped = [k for k, partial in enumerate(found) if partial is not None]

        def flows(op: Op) -> list[tuple[Value, Value]]:
            return [(op.args[k], op.results[0]) for k in sloped if k < len(op.args)]

        return Partials(flows, formula, is_linear, is_root)

    def at(self, builder: Builder, args: Sequence[Value], result: Value) -> Sequence[Partial]:
        return self.formula(*(Term(builder, value) for value in (*args, result)))


def same(g: Term) -> Term:
    return g


def refused(what: str) -> Partial:
    """For a partial derivative that exists, but has no formula here."""

    def refuse(g: Term) -> Term:
        raise CompileError(
            f"adlab has no derivative by {what}",
            at=g.b.site.span,
            hint="keep differentiated values out of that argument",
        )

    return refuse


def times(factor: Callable[[], Term | float]) -> Partial:
    return lambda g: g.apply("scale", factor())


def over(divisor: Callable[[], Term]) -> Partial:
    return lambda g: g.apply("unscale", divisor())


def sign(x: Term) -> Term:
    return x.like(1).where(x.apply("gt", 0), x.like(-1).where(x.apply("lt", 0), x * 0))


def gaussian(x: Term) -> Term:
    return (-(x * x)).apply("exp") * (2 / math.sqrt(math.pi))
