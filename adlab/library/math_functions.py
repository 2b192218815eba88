"""The `math` module: NumPy's arithmetic in float64, with Python's exceptions."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from adlab.frontend.registry import Intrinsic, foldable, implements
from adlab.frontend.values import number
from adlab.ir.types import F64
from adlab.library.core import Cx, scalar_op
from adlab.library.kernels import greatest_common_divisor

foldable(*(function for function in vars(math).values() if callable(function) and not isinstance(function, type)))

# Each function's IR op; the bounds of its domain, as a comparison that an argument outside it passes;
# and whether it can overflow.
_DIRECT: dict[str, tuple[str, tuple[tuple[str, float], ...], bool]] = {
    **{name: (name, (), False) for name in "atan atan2 tanh asinh erf erfc cbrt copysign nextafter".split()},
    **{name: (name, (), True) for name in "exp exp2 expm1 sinh cosh".split()},
    **{name: (name, (("eq", math.inf), ("eq", -math.inf)), False) for name in ("sin", "cos", "tan")},
    **{name: (name, (("le", 0.0),), False) for name in ("log", "log2", "log10")},
    **{name: (name, (("lt", -1.0), ("gt", 1.0)), False) for name in ("asin", "acos")},
    "fabs": ("abs", (), False),
    "sqrt": ("sqrt", (("lt", 0.0),), False),
    "log1p": ("log1p", (("le", -1.0),), False),
    "acosh": ("acosh", (("lt", 1.0),), False),
    "atanh": ("atanh", (("le", -1.0), ("ge", 1.0)), False),
}


def _direct(name: str) -> Intrinsic:
    op, outside, overflows = _DIRECT[name]

    def emit(cx: Cx, *args: Any) -> Any:
        b, operands = cx.b, [cx.ir(cx.call(float, arg), F64) for arg in args]
        if len(args) != (2 if name in ("atan2", "copysign", "nextafter") else 1):
            cx.fail(TypeError(f"math.{name}() was given {len(args)} arguments"))
        x = operands[0]
        if len(outside) == 2:  # Both bounds are symmetric, so one test serves.
            cx.check(b.op("not", b.op(outside[1][0], b.op("abs", x), abs(outside[1][1]))), _domain_error)
        elif outside:
            cx.check(b.op("not", b.op(outside[0][0], x, outside[0][1])), _domain_error)
        result = b.op(op, *operands)
        if overflows:
            ok = b.op("or", b.op("ne", b.op("abs", result), math.inf), b.op("eq", b.op("abs", x), math.inf))
            cx.check(ok, lambda: OverflowError("math range error"))
        return number(result)

    return Intrinsic(emit)


def _domain_error() -> ValueError:
    return ValueError("math domain error")


for _name in _DIRECT:
    implements(getattr(math, _name))(_direct(_name))
_natural_log = _direct("log")


@implements(math.log)
def _log(x: Any, base: Any = None) -> Any:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


def _checked(result: Any, x: Any, is_pole: Any) -> Any:
    if is_pole:
        raise ValueError("math domain error")
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return float(result)


@implements(math.pow)
def _pow(x: Any, y: Any) -> Any:
    x, y = float(x), float(y)
    if y < 0 and x == 0:
        raise ValueError("math domain error")
    return x**y


@implements(math.gamma)
def _gamma(x: Any) -> Any:
    return _checked(scalar_op("tgamma", float(x)), x, x <= 0 and x == np.floor(x))


@implements(math.lgamma)
def _lgamma(x: Any) -> Any:
    return _checked(scalar_op("lgamma", float(x)), x, x <= 0 and x == np.floor(x) and math.isfinite(x))


@implements(math.fmod)
def _fmod(x: Any, y: Any) -> Any:
    return _checked(np.fmod(float(x), float(y)), x, y == 0 or math.isinf(x))


@implements(math.remainder)
def _remainder(x: Any, y: Any) -> Any:
    rest = math.fmod(x, 2 * abs(y))
    return rest if math.isinf(y) else float(rest - np.rint(rest / y) * y)


@implements(math.ldexp)
def _ldexp(x: Any, i: Any) -> Any:
    return _checked(np.ldexp(float(x), i), x, False)


@implements(math.modf)
def _modf(x: Any) -> Any:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


@implements(math.frexp)
def _frexp(x: Any) -> Any:
    mantissa, exponent = np.frexp(float(x))
    return float(mantissa), int(exponent)


@implements(math.hypot)
def _hypot(*coordinates: Any) -> Any:
    if len(coordinates) == 2:
        return float(np.hypot(float(coordinates[0]), float(coordinates[1])))
    return math.dist(coordinates, (0.0,) * len(coordinates))


@implements((math.hypot, "*"))
def _length(coordinates: Any) -> Any:
    return math.dist(coordinates, [0.0] * len(coordinates))


@implements(math.dist)
def _dist(p: Any, q: Any) -> Any:
    length = 0.0
    for a, b in zip(p, q, strict=True):
        length = float(np.hypot(length, float(a) - float(b)))
    return length


@implements(math.floor)
def _floor(x: Any) -> Any:
    return int(x if isinstance(x, int) else np.floor(x))


@implements(math.ceil)
def _ceil(x: Any) -> Any:
    return int(x if isinstance(x, int) else np.ceil(x))


@implements(math.trunc)
def _trunc(x: Any) -> Any:
    return int(x)


@implements(math.isnan)
def _isnan(x: Any) -> Any:
    return bool(np.isnan(x))


@implements(math.isinf)
def _isinf(x: Any) -> Any:
    return bool(np.isinf(x))


@implements(math.isfinite)
def _isfinite(x: Any) -> Any:
    return bool(np.isfinite(x))


@implements(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return bool(a == b or (math.isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))


@implements(math.radians)
def _radians(x: Any) -> Any:
    return float(np.radians(float(x)))


@implements(math.degrees)
def _degrees(x: Any) -> Any:
    return float(np.degrees(float(x)))


@implements(math.fsum)
def _fsum(values: Any) -> Any:
    """Neumaier's compensated sum: twice the precision, where Python's is exact."""
    total, lost = 0.0, 0.0
    for value in values:
        term = float(value)
        new = total + term
        lost += (total - new) + term if abs(total) >= abs(term) else (term - new) + total
        total = new
    return total + lost if math.isfinite(total) else total


@implements(math.prod)
def _prod(values: Any, *, start: Any = 1) -> Any:
    for value in values:
        start = start * value
    return start


def _refuse_negatives(n: Any, k: Any) -> None:
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")


def _falling_product(n: Any, k: Any, kind: Any) -> Any:
    n, k = operator.index(n), operator.index(n if k is None else k)
    _refuse_negatives(n, k)
    return math.prod(range(n - k + 1, n + 1), start=kind(1)) if k <= n else kind(0)


@implements(math.perm)
def _perm(n: Any, k: Any = None) -> Any:
    return _falling_product(n, k, int)


@implements(math.factorial)
def _factorial(n: Any) -> Any:
    return _perm(n)


@implements(math.comb)
def _comb(n: Any, k: Any) -> Any:
    _refuse_negatives(n, k)
    ways = int(k <= n)
    for i in range(min(k, n - k)):
        common = math.gcd(ways, i + 1)  # Dividing first keeps the product within 64 bits.
        ways = ways // common * ((n - i) // ((i + 1) // common))
    return ways


@implements((math.perm, float), (math.factorial, float))
def _perm_as_float(n: Any, k: Any = None) -> Any:
    return _finite(_falling_product(n, k, float))


@implements((math.comb, float))
def _comb_as_float(n: Any, k: Any) -> Any:
    n, k = operator.index(n), operator.index(k)
    _refuse_negatives(n, k)
    ways = float(k <= n)
    for i in range(min(k, n - k)):
        ways = ways * (n - i) / (i + 1)
    return _finite(ways)


@implements((operator.mul, float))
def _product_as_float(a: Any, b: Any) -> Any:
    return _finite(float(a) * float(b)) + 0.0  # An integer has no negative zero.


@implements((operator.pow, float))
def _power_as_float(a: Any, b: Any) -> Any:
    return float(a) ** float(b)


def _finite(x: Any) -> Any:
    if math.isinf(x):
        raise OverflowError("int too large to convert to float")
    return x


@implements(math.gcd)
def _gcd(*integers: Any) -> Any:
    common = 0
    for integer in integers:
        common = greatest_common_divisor(common, operator.index(integer))
    return common


@implements(math.lcm)
def _lcm(*integers: Any) -> Any:
    common = 1
    for integer in integers:
        common = abs(common // max(1, math.gcd(common, integer)) * operator.index(integer))
    return common


@implements(math.isqrt)
def _isqrt(n: Any) -> Any:
    root = int(math.sqrt(n))
    return root - 1 if root * root > n else root
