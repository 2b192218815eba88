"""The elementary functions. One that is declared with `libm` is the C library's, and needs no lowering of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.ir.core import Value, literal
from adlab.ir.declaration import Rule
from adlab.ir.ops.partials import Formula, Partial, Term, gaussian, over, same, sign, times
from adlab.ir.ops.scalar import FLOATS, KINK, Provider, from_scipy, scalar

if TYPE_CHECKING:
    from adlab.ir.builder import Builder


def libm(
    name: str, operands: str, evaluate: Callable[..., Any], derivative: Formula | Rule, is_root: bool = False
) -> None:
    scalar(name, operands, FLOATS, evaluate, derivative, provider=Provider.LIBM, is_root=is_root)


def power(b: Builder, x: Value, y: Value) -> Value:
    """In whole-array code, a small constant power such as -1.5 is marked to be made from a square root.

    The mark is set here, and not when the op is lowered, so that every copy of the op gives the same bits.
    """
    exponent = literal(y)
    is_cheap = b.site.is_on_arrays and exponent is not None and exponent % 1 == 0.5 and abs(exponent) < 4
    return b.op("pow", x, y, by_root=True) if is_cheap else b.op("pow", x, y)


def _power(x: Term, y: Term, out: Term) -> Sequence[Partial]:
    def by_base() -> Term:
        """At y = 0 this is zero, but still changes with y."""
        lowered = Term(x.b, power(x.b, x.value, (y - 1).value))
        return y.apply("scale", lowered).where(y.apply("ne", 0).apply("or", x.apply("ne", 0)), 0)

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


TANH_TAIL = 4.0
"""Beyond this, `1 - tanh(x)**2` has lost three digits, and further out it cancels to nothing."""


def _evaluate_tanh_slope(x: Any, tanh: Any) -> Any:
    larger = abs(tanh) + 1
    return math.exp(abs(x) * -2) * (larger * larger) if abs(x) > TANH_TAIL else 1 - tanh * tanh


def _tanh_slope_partials(x: Term, tanh: Term, out: Term) -> Sequence[Partial]:
    def is_far() -> Term:
        return x.apply("abs").apply("gt", TANH_TAIL)

    return (
        times(lambda: (sign(x) * out * -2).where(is_far(), 0)),
        times(lambda: (sign(tanh) * out * 2 / (tanh.apply("abs") + 1)).where(is_far(), tanh * -2)),
    )


# It is an op so that whole-array code can skip the exponential unless some lane is in the tail.
scalar("tanh_slope", "x tanh", FLOATS, _evaluate_tanh_slope, _tanh_slope_partials)


def _tanh_slope(x: Term, out: Term) -> Term:
    """In single precision, keeping x for the tail would slow a network by a tenth."""
    return 1 - out * out if x.value.scalar.size < 8 else x.apply("tanh_slope", out)


libm("fmod", "x y", np.fmod, lambda x, y, out: (same, times(lambda: ((out - x) / y).apply("rint"))))
libm("nextafter", "x y", np.nextafter, lambda x, y, out: (same, None))
libm("cbrt", "x", np.cbrt, lambda x, out: (over(lambda: (out * out * 3).with_pole(0, x)),), is_root=True)
scalar("pow", "x y", FLOATS, np.power, _power, options=["by_root"], provider=Provider.LIBM, is_root=True)
scalar("hypot", "x y", FLOATS, np.hypot, _hypot, options=KINK, provider=Provider.LIBM)
libm("exp", "x", np.exp, lambda x, out: (times(lambda: out),))
libm("exp2", "x", np.exp2, lambda x, out: (times(lambda: out * math.log(2)),))
libm("expm1", "x", np.expm1, lambda x, out: (times(lambda: x.apply("exp")),))
libm("log", "x", np.log, lambda x, out: (over(lambda: x),))
libm("log2", "x", np.log2, lambda x, out: (over(lambda: x * math.log(2)),))
libm("log10", "x", np.log10, lambda x, out: (over(lambda: x * math.log(10)),))
libm("log1p", "x", np.log1p, lambda x, out: (over(lambda: x + 1),))
libm("sin", "x", np.sin, lambda x, out: (times(lambda: x.apply("cos")),))
libm("cos", "x", np.cos, lambda x, out: (times(lambda: -x.apply("sin")),))
libm("tan", "x", np.tan, lambda x, out: (times(lambda: out * out + 1),))
libm("asin", "x", np.arcsin, lambda x, out: (over(lambda: ((1 - x) * (x + 1)).apply("sqrt")),), is_root=True)
libm("acos", "x", np.arccos, lambda x, out: (over(lambda: -((1 - x) * (x + 1)).apply("sqrt")),), is_root=True)
libm("atan", "x", np.arctan, lambda x, out: (over(lambda: x * x + 1),))
libm("atan2", "y x", np.arctan2, _atan2)
libm("sinh", "x", np.sinh, lambda x, out: (times(lambda: x.apply("cosh")),))
libm("cosh", "x", np.cosh, lambda x, out: (times(lambda: x.apply("sinh")),))
libm("tanh", "x", np.tanh, lambda x, out: (times(lambda: _tanh_slope(x, out)),))
libm("asinh", "x", np.arcsinh, lambda x, out: (over(lambda: x.apply("hypot", 1)),))
libm(
    "acosh",
    "x",
    np.arccosh,
    lambda x, out: (over(lambda: (x - 1).apply("sqrt") * (x + 1).apply("sqrt")),),
    is_root=True,
)
libm("atanh", "x", np.arctanh, lambda x, out: (over(lambda: (1 - x) * (x + 1)),))
libm("erf", "x", from_scipy("erf"), lambda x, out: (times(lambda: gaussian(x)),))
libm("erfc", "x", from_scipy("erfc"), lambda x, out: (times(lambda: -gaussian(x)),))
libm("lgamma", "x", from_scipy("gammaln"), lambda x, out: (times(lambda: x.special("psi")),))
libm("tgamma", "x", from_scipy("gamma"), lambda x, out: (times(lambda: out * x.special("psi")),))
