"""Arithmetic, comparisons, rounding, bits, and the parts of complex numbers.

With `checked=True`, integer `add`, `sub` and `mul` raise OverflowError instead of wrapping, though an overflow that
nobody reads may go unseen. With `contract=True`, a product and a sum may be rounded as one, as in BLAS.
The library spells out most complex arithmetic on real parts, so it needs no rules.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from adlab.ir.declaration import NO_DERIVATIVE
from adlab.ir.ops.partials import Partial, Term, over, same, sign, times
from adlab.ir.ops.scalar import COMPLEX, FLOATS, INTEGERS, KINK, REALS, scalar
from adlab.ir.types import BOOL, scalar_type


def _product(x: Term, y: Term, out: Term) -> Sequence[Partial]:
    return times(lambda: y), times(lambda: x)


def _quotient(x: Term, y: Term, out: Term) -> Sequence[Partial]:
    return over(lambda: y), lambda g: -g.apply("unscale", y).apply("scale", out)


def _share(mine: Term, other: Term, wins: str) -> Partial:
    """All of the derivative to the winner, half at a tie. A NaN wins."""

    def partial(g: Term) -> Term:
        won = mine.apply(wins, other).apply("or", mine.apply("ne", mine))
        return g.where(won, (g * 0.5).where(mine.apply("eq", other), 0))

    return partial


_NUMBERS, _CHECKED, _OPTIONS = REALS + COMPLEX, ["checked"], ["checked", "contract"]

scalar("add", "x y", _NUMBERS, np.add, lambda x, y, out: (same, same), symbol="+", options=_OPTIONS)
scalar("sub", "x y", _NUMBERS, np.subtract, lambda x, y, out: (same, Term.__neg__), symbol="-", options=_CHECKED)
scalar("neg", "x", _NUMBERS, np.negative, lambda x, out: (Term.__neg__,), symbol="-")
scalar("mul", "x y", REALS, np.multiply, _product, symbol="*", options=_OPTIONS)
scalar("div", "x y", FLOATS, np.divide, _quotient, symbol="/")
scalar("floordiv", "x y", INTEGERS, np.floor_divide, NO_DERIVATIVE, symbol="//")
scalar("mod", "x y", INTEGERS, np.mod, NO_DERIVATIVE, symbol="%")
scalar("min", "x y", REALS, np.minimum, lambda x, y, out: (_share(x, y, "lt"), _share(y, x, "lt")), options=KINK)
scalar("max", "x y", REALS, np.maximum, lambda x, y, out: (_share(x, y, "gt"), _share(y, x, "gt")), options=KINK)
scalar("abs", "x", REALS, np.abs, lambda x, out: (times(lambda: sign(x)),), options=KINK)
scalar("sqrt", "x", FLOATS, np.sqrt, lambda x, out: (over(lambda: out * 2),), options=KINK, is_root=True)
scalar(
    "copysign",
    "x y",
    FLOATS,
    np.copysign,
    lambda x, y, out: (times(lambda: sign(x) * x.like(1).apply("copysign", y)), None),
)

# A derivative `g` times, or over, a partial derivative. It is zero if either factor is, even if the other is infinite.
scalar("scale", "g x", FLOATS, lambda g, x: g * x if g and x else type(g)(0), _product, symbol="*")
scalar("unscale", "g x", FLOATS, lambda g, x: g / x if g and abs(x) != np.inf else type(g)(0), _quotient, symbol="/")
# Here only a zero `g` cancels an infinity. See `ad/roots.py`.
scalar("scale_root", "g x", FLOATS, lambda g, x: g * x if g else g, _product, symbol="*")

for _name in ("floor", "ceil", "trunc", "rint"):
    scalar(_name, "x", FLOATS, getattr(np, _name), NO_DERIVATIVE)

for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _test = getattr(operator, _name)
    scalar(_name, "x y", REALS, _test, NO_DERIVATIVE, result=lambda _: BOOL, symbol=_symbol, is_predicate=True)

scalar("and", "x y", INTEGERS, operator.and_, NO_DERIVATIVE, symbol="&")
scalar("or", "x y", INTEGERS, operator.or_, NO_DERIVATIVE, symbol="|")
scalar("xor", "x y", INTEGERS, operator.xor, NO_DERIVATIVE, symbol="^")
scalar("not", "x", INTEGERS, np.invert, NO_DERIVATIVE, symbol="~")
scalar("shl", "x count", INTEGERS, np.left_shift, NO_DERIVATIVE, symbol="<<")
scalar("shr", "x count", INTEGERS, np.right_shift, NO_DERIVATIVE, symbol=">>")

scalar(
    "complex",
    "re im",
    FLOATS,
    complex,
    lambda re, im, out: (lambda g: g.apply("real"), lambda g: g.apply("imag")),
    result=lambda part: scalar_type(f"c{2 * part.size}"),
    is_linear=True,
)
scalar(
    "real",
    "z",
    COMPLEX,
    np.real,
    lambda z, out: (lambda g: g.apply("complex", 0),),
    result=lambda type_: type_.real,
    is_linear=True,
)
scalar(
    "imag",
    "z",
    COMPLEX,
    np.imag,
    lambda z, out: (lambda g: g.like(0).apply("complex", g),),
    result=lambda type_: type_.real,
    is_linear=True,
)
