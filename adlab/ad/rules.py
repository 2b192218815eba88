"""The derivative of every scalar op.

A rule maps the op's operands and result to one function for each operand: multiplication by that
partial derivative. It is its own transpose, so it serves tangents as well as adjoints. Operands
with None, and ops with no rule, are flat. A partial derivative that has no formula here is refused.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from adlab.ir.builder import Builder
from adlab.ir.core import Const, Value
from adlab.ir.errors import CompileError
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


class Tangent(Term):
    """An infinite tangent times a partial derivative of zero is zero.

    Reverse mode meets the same two factors in the other order, and there a zero adjoint cancels the infinity.
    """

    def apply(self, name: str, *others: Term | float) -> Term:
        result = super().apply(name, *others)
        if name not in ("scale", "unscale"):
            return result
        other = self.like(others[0])
        if name == "unscale":
            result = self.like(0).where(other.apply("abs").apply("eq", math.inf), result)
        elif not isinstance(other.value, Const):
            # Where products are not tested both sides are one product, and the choice costs nothing.
            result = other.apply("scale", self).where(other.apply("eq", 0), result)
        return Tangent(self.b, result.value)


def _operand(term: Term | float) -> Value | float:
    return term.value if isinstance(term, Term) else term


Partial: TypeAlias = Callable[[Term], Term] | None


def _times(factor: Callable[[], Term | float]) -> Partial:
    return lambda g: g.apply("scale", factor())


def _over(divisor: Callable[[], Term]) -> Partial:
    return lambda g: g.apply("unscale", divisor())


def _same(g: Term) -> Term:
    return g


def _both(x: Term, y: Term) -> Term:
    """The product of two derivatives, which is zero if either is. A finite `x` stays, for the next order's sake."""
    return x.where(x.apply("abs").apply("lt", math.inf).apply("or", y.apply("ne", 0)), 0).apply("scale", y)


def _sign(x: Term) -> Term:
    return x.like(1).where(x.apply("gt", 0), x.like(-1).where(x.apply("lt", 0), x * 0))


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

    return (
        _times(by_base),
        _times(lambda: (out * x.apply("log")).where(x.apply("ne", 0), 0)),
    )


def _hypot(x: Term, y: Term, out: Term) -> Sequence[Partial]:
    return [_times(lambda side=side: side / out.where(out.apply("ne", 0), 1)) for side in (x, y)]  # type: ignore[misc]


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
    "cast": lambda x, out: (lambda g: Term(g.b, g.b.cast(g.value, x.value.scalar)),),
    "select": lambda c, x, y, out: (None, lambda g: g.where(c, 0), lambda g: g.like(0).where(c, g)),
    "detach": lambda x, *rest: (None, _same)[: len(rest)],
    "complex": lambda re, im, out: (lambda g: g.apply("real"), lambda g: g.apply("imag")),
    "real": lambda z, out: (lambda g: g.apply("complex", 0),),
    "imag": lambda z, out: (lambda g: g.like(0).apply("complex", g),),
}
# A zero adjoint stays zero however the partial derivative beside it changes, so it keeps the guarded place.
RULES["scale"] = lambda x, y, out: (_times(lambda: y), lambda g: _both(x, g))
RULES["unscale"] = lambda x, y, out: (_over(lambda: y), lambda g: -_both(out, g).apply("unscale", y))


def _refused(what: str) -> Partial:
    def refuse(g: Term) -> Term:
        raise CompileError(
            f"adlab has no derivative by {what}",
            at=g.b.site.span,
            hint="keep differentiated values out of that argument",
        )

    return refuse


def _psi(x: Term) -> Term:
    return x.apply("psi")


def _rgamma_slope(x: Term) -> Term:
    """By reflection on the left, where the poles of psi meet the zeros of 1/gamma."""
    out, mirrored = x.apply("rgamma"), 1 - x
    left = mirrored.apply("tgamma") * (x * math.pi).apply("cos") - out * _psi(mirrored)
    return (-out * _psi(x)).where(x.apply("gt", 0), left)


def _binom(n: Term, k: Term, out: Term) -> Sequence[Partial]:
    def through(mine: Term, other: Term) -> Term:
        """The slope by `mine` of gamma(n + 1) / gamma(mine) / gamma(other)."""
        at_zero = (n + 1).apply("tgamma") * other.apply("rgamma") * _rgamma_slope(mine)
        return (-out * _psi(mine)).where(out.apply("ne", 0), at_zero)

    return (
        _times(lambda: out * _psi(n + 1) + through(n - k + 1, k + 1)),
        _times(lambda: through(k + 1, n - k + 1) - through(n - k + 1, k + 1)),
    )


def _scaled_error_slope(exact: Term, x: Term, square: Term, factor: float) -> Term:
    """Far out the exact slopes of erfcx and dawsn cancel to nothing, and one asymptotic series serves both."""
    u = 0.5 / square
    series = ((((u * 9 + 1) * u * 7 + 1) * u * 5 + 1) * u * 3 + 1) * u * factor
    return series.where(x.apply("gt", 100), exact)


def _log_power(x: Term, exponent: Term) -> Term:
    return (exponent * x.apply("log")).where(exponent.apply("ne", 0).apply("or", x.apply("ne", 0)), 0)


def _gamma_density(a: Term, x: Term) -> Term:
    return (_log_power(x, a - 1) - x - a.apply("lgamma")).apply("exp")


def _beta_density(a: Term, b: Term, x: Term) -> Term:
    right = ((b - 1) * (-x).apply("log1p")).where(b.apply("ne", 1).apply("or", x.apply("ne", 1)), 0)
    return (_log_power(x, a - 1) + right - a.apply("betaln", b)).apply("exp")


def _student_density(df: Term, t: Term) -> Term:
    density = ((t * t / df).apply("log1p") * (df + 1) * -0.5 - (df * 0.5).apply("betaln", 0.5)).apply("exp")
    return (density / df.apply("sqrt")).where(df.apply("lt", math.inf), _gaussian(t / _ROOT_2) / (2 * _ROOT_2))


def _mills_ratio(x: Term) -> Term:
    """The normal distribution function over its density."""
    return (x / -_ROOT_2).apply("erfcx") * math.sqrt(math.pi / 2)


def _owens_t(h: Term, a: Term, _: Term) -> Sequence[Partial]:
    return (
        _times(lambda: _gaussian(h / _ROOT_2) * (a * h / _ROOT_2).apply("erf") / (-4 * _ROOT_2)),
        _times(lambda: (h * h * (a * a + 1) * -0.5).apply("exp") / (a * a + 1) / (2 * math.pi)),
    )


def _bessel_rules(letter: str, below: int, above: int) -> dict[str, Callable[..., Sequence[Partial]]]:
    """Twice the slope is `below` times the function of the order below, plus `above` times that of the order above."""

    def rules(suffix: str) -> dict[str, Callable[..., Sequence[Partial]]]:
        def slope(order: Term, x: Term) -> Term:
            lower, upper = ((order + step).apply(f"{letter}v{suffix}", x) for step in (-1, 1))
            return lower * (below / 2) + upper * (above / 2)

        def partial(unscaled: Callable[[], Term], x: Term, out: Term) -> Partial:
            """The suffix `e` scales i by exp(-|x|), and k by exp(x)."""
            return _times(lambda: unscaled() - out * _sign(x) * above if suffix else unscaled())

        return {
            f"{letter}0{suffix}": lambda x, out: (partial(lambda: x.apply(f"{letter}1{suffix}") * above, x, out),),
            f"{letter}1{suffix}": lambda x, out: (partial(lambda: slope(x.like(1), x), x, out),),
            f"{letter}v{suffix}": lambda order, x, out: (
                _refused("the order of a Bessel function"),
                partial(lambda: slope(order, x), x, out),
            ),
        }

    return rules("") | (rules("e") if letter in "ik" else {})


def _elliptic_slope(m: Term, a: float, factor: float) -> Term:
    """As a hypergeometric function, since the usual formula is 0/0 at m = 0."""
    return m.like(a).apply("hyp2f1", 1.5, 2, m) * (factor * math.pi / 8)


def _expn_slope(n: Term, x: Term, out: Term) -> Term:
    return -(n - 1).apply("expn", x).where(n.apply("ge", 1), out * (1 / x + 1))


def _spence_slope(x: Term) -> Term:
    """As a hypergeometric function around x = 1, where the quotient is 0/0."""
    gap = 1 - x
    return (-x.like(1).apply("hyp2f1", 1, 2, gap)).where(gap.apply("abs").apply("lt", 0.25), x.apply("log") / gap)


_ROOT_2 = math.sqrt(2)
_DEGREE = math.pi / 180
_GAMMA_SHAPE = _refused("the shape in a gamma quantile")
_BETA_SHAPES = [_refused("the shapes in a beta quantile")] * 2
_DEGREES = _refused("the degrees of freedom in Student's quantile")
_PARAMETER = _refused("the parameters of a hypergeometric function")

# The ops of `SPECIAL`, whose operands are always float64.
RULES |= {
    "psi": lambda x, out: (_times(lambda: x.special("zeta", 2)),),
    "zeta": lambda s, x, out: (_refused("the exponent of `zeta`"), _times(lambda: -s * (s + 1).apply("zeta", x))),
    "loggamma": RULES["lgamma"],
    "rgamma": lambda x, out: (_times(lambda: _rgamma_slope(x)),),
    "beta": lambda a, b, out: (
        _times(lambda: out * (_psi(a) - _psi(a + b))),
        _times(lambda: out * (_psi(b) - _psi(a + b))),
    ),
    "betaln": lambda a, b, out: (_times(lambda: _psi(a) - _psi(a + b)), _times(lambda: _psi(b) - _psi(a + b))),
    "binom": _binom,
    "poch": lambda z, m, out: (_times(lambda: out * (_psi(z + m) - _psi(z))), _times(lambda: out * _psi(z + m))),
    "erfcx": lambda x, out: (
        _times(lambda: _scaled_error_slope(x * out * 2 - 2 / math.sqrt(math.pi), x, -(x * x), 2 / math.sqrt(math.pi))),
    ),
    "dawsn": lambda x, out: (_times(lambda: _scaled_error_slope(1 - x * out * 2, x.apply("abs"), x * x, -1)),),
    "erfi": lambda x, out: (_times(lambda: (x * x).apply("exp") * (2 / math.sqrt(math.pi))),),
    "erfinv": lambda x, out: (_over(lambda: _gaussian(out)),),
    "erfcinv": lambda x, out: (_over(lambda: -_gaussian(out)),),
    "log_ndtr": lambda x, out: (_over(lambda: _mills_ratio(x)),),
    "ndtri_exp": lambda x, out: (_times(lambda: _mills_ratio(out)),),
    "ndtri": lambda x, out: (_over(lambda: _gaussian(out / _ROOT_2) / (2 * _ROOT_2)),),
    "owens_t": _owens_t,
    "stdtr": lambda df, t, out: (_DEGREES, _times(lambda: _student_density(df, t))),
    "stdtrit": lambda df, p, out: (_DEGREES, _over(lambda: _student_density(df, out))),
    "gammainc": lambda a, x, out: (_GAMMA_SHAPE, _times(lambda: _gamma_density(a, x))),
    "gammaincc": lambda a, x, out: (_GAMMA_SHAPE, _times(lambda: -_gamma_density(a, x))),
    "gammaincinv": lambda a, p, out: (_GAMMA_SHAPE, _over(lambda: _gamma_density(a, out))),
    "gammainccinv": lambda a, p, out: (_GAMMA_SHAPE, _over(lambda: -_gamma_density(a, out))),
    "betainc": lambda a, b, x, out: (*_BETA_SHAPES, _times(lambda: _beta_density(a, b, x))),
    "betaincc": lambda a, b, x, out: (*_BETA_SHAPES, _times(lambda: -_beta_density(a, b, x))),
    "betainccinv": lambda a, b, p, out: (*_BETA_SHAPES, _over(lambda: -_beta_density(a, b, out))),
    "betaincinv": lambda a, b, p, out: (*_BETA_SHAPES, _over(lambda: _beta_density(a, b, out))),
    **_bessel_rules("j", 1, -1),
    **_bessel_rules("y", 1, -1),
    **_bessel_rules("i", 1, 1),
    **_bessel_rules("k", -1, -1),
    "exp1": lambda x, out: (_times(lambda: -(-x).apply("exp") / x),),
    "expi": lambda x, out: (_times(lambda: x.apply("exp") / x),),
    "expn": lambda n, x, out: (None, _times(lambda: _expn_slope(n, x, out))),  # SciPy truncates the order.
    "spence": lambda x, out: (_times(lambda: _spence_slope(x)),),
    "sindg": lambda x, out: (_times(lambda: x.apply("cosdg") * _DEGREE),),
    "cosdg": lambda x, out: (_times(lambda: x.apply("sindg") * -_DEGREE),),
    "tandg": lambda x, out: (_times(lambda: (out * out + 1) * _DEGREE),),
    "ellipk": lambda m, out: (_times(lambda: _elliptic_slope(m, 1.5, 1)),),
    "ellipe": lambda m, out: (_times(lambda: _elliptic_slope(m, 0.5, -1)),),
    "hyp1f1": lambda a, b, x, out: (*[_PARAMETER] * 2, _times(lambda: a / b * (a + 1).apply("hyp1f1", b + 1, x))),
    "hyp2f1": lambda a, b, c, x, out: (
        *[_PARAMETER] * 3,
        _times(lambda: a * b / c * (a + 1).apply("hyp2f1", b + 1, c + 1, x)),
    ),
}


def partials(builder: Builder, name: str, args: Sequence[Value], result: Value) -> Sequence[Partial]:
    """Nothing is emitted until one of the returned functions is called."""
    if name not in RULES:
        return [None] * len(args)
    return RULES[name](*(Term(builder, value) for value in (*args, result)))
