"""The derivative of every scalar op.

A rule maps the op's operands and result to one function for each operand: multiplication by that
partial derivative. It is its own transpose, so it serves tangents as well as adjoints. Operands
with None, and ops with no rule, are flat.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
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


def _operand(term: Term | float) -> Value | float:
    return term.value if isinstance(term, Term) else term


Partial: TypeAlias = Callable[[Term], Term] | None


def _times(factor: Callable[[], Term | float]) -> Partial:
    return lambda g: g.apply("scale", factor())


def _over(divisor: Callable[[], Term]) -> Partial:
    return lambda g: g.apply("unscale", divisor())


def _same(g: Term) -> Term:
    return g


def _sign(x: Term) -> Term:
    return x.like(1).where(x.apply("gt", 0), x.like(-1).where(x.apply("lt", 0), x * 0))


def _share(mine: Term, other: Term, wins: str) -> Partial:
    """All of the derivative to the winner, half at a tie. A NaN wins."""

    def partial(g: Term) -> Term:
        won = mine.apply(wins, other).apply("or", mine.apply("ne", mine))
        return g.where(won, (g * 0.5).where(mine.apply("eq", other), 0))

    return partial


def _power(x: Term, y: Term, out: Term) -> Sequence[Partial]:
    return (
        _times(lambda: y.apply("scale", x.apply("pow", y - 1)).where(y.apply("ne", 0), 0)),
        _times(lambda: (out * x.apply("log")).where(x.apply("ne", 0), 0)),
    )


def _hypot(x: Term, y: Term, out: Term) -> Sequence[Partial]:
    return [_times(lambda side=side: side / out.where(out.apply("ne", 0), 1)) for side in (x, y)]  # type: ignore[misc]


def _atan2(y: Term, x: Term, _: Term) -> Sequence[Partial]:
    def over_radius_squared(numerator: Term) -> Term:
        radius = x.apply("hypot", y)
        return (numerator / radius / radius).where(radius.apply("ne", 0), 0)

    return _times(lambda: over_radius_squared(x)), _times(lambda: over_radius_squared(-y))


def _gaussian(x: Term) -> Term:
    return (-(x * x)).apply("exp") * (2 / math.sqrt(math.pi))


RULES: dict[str, Callable[..., Sequence[Partial]]] = {
    "add": lambda x, y, out: (_same, _same),
    "sub": lambda x, y, out: (_same, Term.__neg__),
    "neg": lambda x, out: (Term.__neg__,),
    "mul": lambda x, y, out: (_times(lambda: y), _times(lambda: x)),
    "div": lambda x, y, out: (_over(lambda: y), lambda g: -g.apply("unscale", y).apply("scale", out)),
    "abs": lambda x, out: (_times(lambda: _sign(x)),),
    "copysign": lambda x, y, out: (_times(lambda: _sign(x) * x.like(1).apply("copysign", y)), None),
    "min": lambda x, y, out: (_share(x, y, "lt"), _share(y, x, "lt")),
    "max": lambda x, y, out: (_share(x, y, "gt"), _share(y, x, "gt")),
    "fmod": lambda x, y, out: (_same, _times(lambda: ((out - x) / y).apply("rint"))),
    "nextafter": lambda x, y, out: (_same, None),
    "sqrt": lambda x, out: (_over(lambda: out * 2),),
    "cbrt": lambda x, out: (_over(lambda: out * out * 3),),
    "pow": _power,
    "hypot": _hypot,
    "exp": lambda x, out: (_times(lambda: out),),
    "exp2": lambda x, out: (_times(lambda: out * math.log(2)),),
    "expm1": lambda x, out: (_times(lambda: x.apply("exp")),),
    "log": lambda x, out: (_over(lambda: x),),
    "log2": lambda x, out: (_over(lambda: x * math.log(2)),),
    "log10": lambda x, out: (_over(lambda: x * math.log(10)),),
    "log1p": lambda x, out: (_over(lambda: x + 1),),
    "sin": lambda x, out: (_times(lambda: x.apply("cos")),),
    "cos": lambda x, out: (_times(lambda: -x.apply("sin")),),
    "tan": lambda x, out: (_times(lambda: out * out + 1),),
    "asin": lambda x, out: (_over(lambda: ((1 - x) * (x + 1)).apply("sqrt")),),
    "acos": lambda x, out: (_over(lambda: -((1 - x) * (x + 1)).apply("sqrt")),),
    "atan": lambda x, out: (_over(lambda: x * x + 1),),
    "atan2": _atan2,
    "sinh": lambda x, out: (_times(lambda: x.apply("cosh")),),
    "cosh": lambda x, out: (_times(lambda: x.apply("sinh")),),
    "tanh": lambda x, out: (_times(lambda: 1 - out * out),),
    "asinh": lambda x, out: (_over(lambda: x.apply("hypot", 1)),),
    "acosh": lambda x, out: (_over(lambda: (x - 1).apply("sqrt") * (x + 1).apply("sqrt")),),
    "atanh": lambda x, out: (_over(lambda: (1 - x) * (x + 1)),),
    "erf": lambda x, out: (_times(lambda: _gaussian(x)),),
    "erfc": lambda x, out: (_times(lambda: -_gaussian(x)),),
    "lgamma": lambda x, out: (_times(lambda: x.special("psi")),),
    "tgamma": lambda x, out: (_times(lambda: out * x.special("psi")),),
    "psi": lambda x, out: (_times(lambda: x.special("zeta", 2)),),
    # The library only ever passes an integer order.
    "zeta": lambda order, x, out: (None, _times(lambda: -order * (order + 1).apply("zeta", x))),
    "cast": lambda x, out: (lambda g: Term(g.b, g.b.cast(g.value, x.value.scalar)),),
    "select": lambda c, x, y, out: (None, lambda g: g.where(c, 0), lambda g: g.like(0).where(c, g)),
    "detach": lambda x, *rest: (None, _same)[: len(rest)],
    "complex": lambda re, im, out: (lambda g: g.apply("real"), lambda g: g.apply("imag")),
    "real": lambda z, out: (lambda g: g.apply("complex", 0),),
    "imag": lambda z, out: (lambda g: g.like(0).apply("complex", g),),
}
RULES["scale"], RULES["unscale"] = RULES["mul"], RULES["div"]


def partials(builder: Builder, name: str, args: Sequence[Value], result: Value) -> Sequence[Partial]:
    """Nothing is emitted until one of the returned functions is called."""
    if name not in RULES:
        return [None] * len(args)
    return RULES[name](*(Term(builder, value) for value in (*args, result)))
