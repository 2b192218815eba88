"""The derivative of every scalar op.

A rule maps the op's operands and result to one function for each operand: multiplication by that
partial derivative. It is its own transpose, so it serves tangents as well as adjoints. Operands
with None, and ops with no rule, are flat. A partial derivative that has no formula here is refused.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from adlab.ad.special_rules import SPECIAL_RULES
from adlab.ad.terms import Partial, Term, gaussian, over, sign, times
from adlab.ir.builder import Builder
from adlab.ir.core import Value


def _same(g: Term) -> Term:
    return g


def _share(mine: Term, other: Term, wins: str) -> Partial:
    """All of the derivative to the winner, half at a tie. A NaN wins."""

    def partial(g: Term) -> Term:
        won = mine.apply(wins, other).apply("or", mine.apply("ne", mine))
        return g.where(won, (g * 0.5).where(mine.apply("eq", other), 0))

    return partial


def _power(x: Term, y: Term, out: Term) -> Sequence[Partial]:
    def by_base() -> Term:
        """At y = 0 this is zero, but still changes with y."""
        return y.apply("scale", x.apply("pow", y - 1)).where(y.apply("ne", 0).apply("or", x.apply("ne", 0)), 0)

    def by_exponent() -> Term:
        slope = out.apply("scale", x.apply("log"))
        return slope.where(x.apply("ne", 0).apply("or", y.apply("lt", 0)), 0).sloping_as(slope)

    return times(by_base), times(by_exponent)


def _hypot(x: Term, y: Term, out: Term) -> Sequence[Partial]:
    def by(side: Term) -> Partial:
        def slope() -> Term:
            return sign(side).where(side.apply("abs").apply("eq", math.inf), side / out.where(out.apply("ne", 0), 1))

        return times(slope)

    return by(x), by(y)


def _atan2(y: Term, x: Term, _: Term) -> Sequence[Partial]:
    def over_radius_squared(numerator: Callable[[], Term]) -> Partial:
        def partial(g: Term) -> Term:
            """In two steps, since the square may leave the range where the whole product does not."""
            radius = x.apply("hypot", y)
            is_flat = radius.apply("eq", 0).apply("or", radius.apply("eq", math.inf))
            radius = x.like(1).where(is_flat, radius)
            return g.apply("scale", x.like(0).where(is_flat, numerator() / radius)).apply("unscale", radius)

        return partial

    return over_radius_squared(lambda: x), over_radius_squared(lambda: -y)


def _tanh_slope(x: Term, out: Term) -> Term:
    """Far out, 1 - out**2 cancels to nothing. In single precision, mending that would slow a network by a tenth."""
    if x.value.scalar.size < 8:
        return 1 - out * out
    size, larger = x.apply("abs"), out.apply("abs") + 1
    return (1 - out * out).where(size.apply("lt", 1), (size * -2).apply("exp") * (larger * larger))


RULES: dict[str, Callable[..., Sequence[Partial]]] = {
    "add": lambda x, y, out: (_same, _same),
    "sub": lambda x, y, out: (_same, Term.__neg__),
    "neg": lambda x, out: (Term.__neg__,),
    "mul": lambda x, y, out: (times(lambda: y), times(lambda: x)),
    "div": lambda x, y, out: (over(lambda: y), lambda g: -g.apply("unscale", y).apply("scale", out)),
    "abs": lambda x, out: (times(lambda: sign(x)),),
    "copysign": lambda x, y, out: (times(lambda: sign(x) * x.like(1).apply("copysign", y)), None),
    "min": lambda x, y, out: (_share(x, y, "lt"), _share(y, x, "lt")),
    "max": lambda x, y, out: (_share(x, y, "gt"), _share(y, x, "gt")),
    "fmod": lambda x, y, out: (_same, times(lambda: ((out - x) / y).apply("rint"))),
    "nextafter": lambda x, y, out: (_same, None),
    "sqrt": lambda x, out: (over(lambda: out * 2),),
    "cbrt": lambda x, out: (over(lambda: (out * out * 3).with_pole(0, x)),),
    "pow": _power,
    "hypot": _hypot,
    "exp": lambda x, out: (times(lambda: out),),
    "exp2": lambda x, out: (times(lambda: out * math.log(2)),),
    "expm1": lambda x, out: (times(lambda: x.apply("exp")),),
    "log": lambda x, out: (over(lambda: x),),
    "log2": lambda x, out: (over(lambda: x * math.log(2)),),
    "log10": lambda x, out: (over(lambda: x * math.log(10)),),
    "log1p": lambda x, out: (over(lambda: x + 1),),
    "sin": lambda x, out: (times(lambda: x.apply("cos")),),
    "cos": lambda x, out: (times(lambda: -x.apply("sin")),),
    "tan": lambda x, out: (times(lambda: out * out + 1),),
    "asin": lambda x, out: (over(lambda: ((1 - x) * (x + 1)).apply("sqrt")),),
    "acos": lambda x, out: (over(lambda: -((1 - x) * (x + 1)).apply("sqrt")),),
    "atan": lambda x, out: (over(lambda: x * x + 1),),
    "atan2": _atan2,
    "sinh": lambda x, out: (times(lambda: x.apply("cosh")),),
    "cosh": lambda x, out: (times(lambda: x.apply("sinh")),),
    "tanh": lambda x, out: (times(lambda: _tanh_slope(x, out)),),
    "asinh": lambda x, out: (over(lambda: x.apply("hypot", 1)),),
    "acosh": lambda x, out: (over(lambda: (x - 1).apply("sqrt") * (x + 1).apply("sqrt")),),
    "atanh": lambda x, out: (over(lambda: (1 - x) * (x + 1)),),
    "erf": lambda x, out: (times(lambda: gaussian(x)),),
    "erfc": lambda x, out: (times(lambda: -gaussian(x)),),
    "lgamma": lambda x, out: (times(lambda: x.special("psi")),),
    "tgamma": lambda x, out: (times(lambda: out * x.special("psi")),),
    "cast": lambda x, out: (lambda g: Term(g.b, g.b.cast(g.value, x.value.scalar)),),
    "select": lambda c, x, y, out: (None, lambda g: g.where(c, 0), lambda g: g.like(0).where(c, g)),
    "detach": lambda x, *rest: (None, _same)[: len(rest)],
    "complex": lambda re, im, out: (lambda g: g.apply("real"), lambda g: g.apply("imag")),
    "real": lambda z, out: (lambda g: g.apply("complex", 0),),
    "imag": lambda z, out: (lambda g: g.like(0).apply("complex", g),),
}
RULES |= {"scale": RULES["mul"], "scale_root": RULES["mul"], "unscale": RULES["div"], **SPECIAL_RULES}


def partials(builder: Builder, name: str, args: Sequence[Value], result: Value) -> Sequence[Partial]:
    """Nothing is emitted until one of the returned functions is called."""
    if name not in RULES:
        return [None] * len(args)
    return RULES[name](*(Term(builder, value) for value in (*args, result)))
