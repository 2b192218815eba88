"""The `math` module: NumPy's arithmetic in float64, with Python's exceptions."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from adlab.ir.types import F64
from adlab.library.core import Cx, detach, scalar_op
from adlab.library.numpy.linalg.norms import flat_at_zero
from adlab.library.numpy.math.kernels import greatest_common_divisor
from adlab.library.python.iterators import indexable
from adlab.values.abstract import number, python_type
from adlab.values.registry import Intrinsic, foldable, implements, intrinsic, keeps_kinds

foldable(*(function for function in vars(math).values() if callable(function) and not isinstance(function, type)))

_WIDEST_SHIFT = 2200  # By so many powers of two, any float overflows or vanishes.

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


@intrinsic
def as_float(cx: Cx, value: Any) -> Any:
    """Unlike `float`, it reads no text."""
    cls = python_type(value)
    if issubclass(cls, str | bytes | bytearray) and not hasattr(cls, "__float__"):
        cx.fail(TypeError(f"must be real number, not {cls.__name__}"))
    return cx.call(float, value)


def _direct(name: str) -> Intrinsic:
    op, outside, overflows = _DIRECT[name]

    def emit(cx: Cx, *args: Any) -> Any:
        b, operands = cx.b, [cx.ir(cx.call(as_float, arg), F64) for arg in args]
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
def _log(x: Any, /, *base: Any) -> Any:
    return _natural_log(x) / _natural_log(*base) if base else _natural_log(x)


def _checked(result: Any, x: Any, is_pole: Any) -> Any:
    if is_pole:
        raise ValueError("math domain error")
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return float(result)


@implements(math.pow)
def _pow(x: Any, y: Any) -> Any:
    x, y = as_float(x), as_float(y)
    result = np.power(x, y)
    if not np.isfinite(result) and np.isfinite(x) and np.isfinite(y):
        return _checked(result, x, x == 0 or np.isnan(result))
    return float(result)


@implements(math.gamma)
def _gamma(x: Any) -> Any:
    x = as_float(x)
    return _checked(scalar_op("tgamma", x), x, x <= 0 and x == np.floor(x))


@implements(math.lgamma)
def _lgamma(x: Any) -> Any:
    x = as_float(x)
    return _checked(scalar_op("lgamma", x), x, x <= 0 and x == np.floor(x) and math.isfinite(x))


@implements(math.fmod)
def _fmod(x: Any, y: Any) -> Any:
    x, y = as_float(x), as_float(y)
    return _checked(np.fmod(x, y), x, (y == 0 or math.isinf(x)) and not (math.isnan(x) or math.isnan(y)))


@implements(math.remainder)
def _remainder(x: Any, y: Any) -> Any:
    """Less an even multiple of `y`, it is within two steps of the result. Each is exact, and a tie ends even."""
    x, step = as_float(x), abs(as_float(y))
    sign = math.copysign(1.0, x)
    rest = sign * math.fmod(x, 2 * step)
    if rest > step - rest:
        rest -= step
        if rest >= step - rest:
            rest -= step
    return sign * rest


@implements(math.ldexp)
def _ldexp(x: Any, i: Any) -> Any:
    if not isinstance(i, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    x = as_float(x)
    return _checked(np.ldexp(x, max(-_WIDEST_SHIFT, min(i, _WIDEST_SHIFT))), x, False)


@implements(math.modf)
def _modf(x: Any) -> Any:
    fraction, whole = np.modf(as_float(x))
    return float(fraction), float(whole)


@implements(math.frexp)
def _frexp(x: Any) -> Any:
    mantissa, exponent = np.frexp(as_float(x))
    return float(mantissa), int(exponent)


@implements(math.hypot)
def _hypot(*coordinates: Any) -> Any:
    if len(coordinates) == 2:
        x, y = as_float(coordinates[0]), as_float(coordinates[1])
        length = float(np.hypot(x, y))
        return detach(_well_rounded(length, x, y), length)
    return math.dist(coordinates, (0.0,) * len(coordinates))


def _well_rounded(length: Any, x: Any, y: Any) -> Any:
    """Python's is, and the C library's may be an ulp off. One step of Newton's method, on exact squares, mends that."""
    if not 1e-140 < length < 1e140:
        return length
    larger, smaller = np.maximum(x * x, y * y), np.minimum(x * x, y * y)
    lost = _lost_in_square(x) + _lost_in_square(y) - _lost_in_square(length)
    return float(length + ((larger - length * length) + smaller + lost) / (2 * length))


def _lost_in_square(x: Any) -> Any:
    """By Dekker's split into halves whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    low = x - high
    return ((high * high - x * x) + 2 * high * low) + low * low


@implements((math.hypot, "*"))
def _length(coordinates: Any) -> Any:
    return math.dist(coordinates, [0.0] * len(coordinates))


@implements(math.dist)
def _dist(p: Any, q: Any) -> Any:
    p, q, largest = indexable(p), indexable(q), 0.0
    for a, b in zip(p, q, strict=True):
        largest = float(np.fmax(largest, abs(as_float(a) - as_float(b))))
    scale, total = 2.0**-600 if largest > 1e140 else 2.0**600 if 0 < largest < 1e-140 else 1.0, 0.0
    for a, b in zip(p, q, strict=True):
        side = (as_float(a) - as_float(b)) * scale
        total += side * side
    return float(flat_at_zero(np.sqrt, np.float64(math.inf if largest == math.inf else total))) / scale


def _rounded(x: Any, hook: Any, rounding: Any) -> Any:
    if isinstance(x, int | np.integer):
        return int(x)
    if not isinstance(x, float | np.generic) and hasattr(type(x), hook):
        return getattr(type(x), hook)(x)
    return int(rounding(as_float(x)))


@implements(math.floor)
def _floor(x: Any) -> Any:
    return _rounded(x, "__floor__", np.floor)


@implements(math.ceil)
def _ceil(x: Any) -> Any:
    return _rounded(x, "__ceil__", np.ceil)


@implements(math.trunc)
def _trunc(x: Any) -> Any:
    if not hasattr(type(x), "__trunc__"):
        raise TypeError(f"type {type(x).__name__} doesn't define __trunc__ method")
    return _rounded(x, "__trunc__", float)


@implements(math.isnan)
def _isnan(x: Any) -> Any:
    return bool(np.isnan(as_float(x)))


@implements(math.isinf)
def _isinf(x: Any) -> Any:
    return bool(np.isinf(as_float(x)))


@implements(math.isfinite)
def _isfinite(x: Any) -> Any:
    return bool(np.isfinite(as_float(x)))


@implements(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = as_float(a), as_float(b)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    return bool(a == b or (math.isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))


@implements(math.radians)
def _radians(x: Any) -> Any:
    return float(np.radians(as_float(x)))


@implements(math.degrees)
def _degrees(x: Any) -> Any:
    return float(np.degrees(as_float(x)))


@implements(math.fsum)
def _fsum(values: Any) -> Any:
    """Exact, by Shewchuk's method: the total is kept as floats that share no digits, the smallest first."""
    parts, count = np.empty(_WIDEST_SHIFT), 0
    plain, special = 0.0, 0.0
    for value in values:
        term = as_float(value)
        plain += term
        if math.isfinite(term):
            count = _add_exactly(parts, count, detach(term))
        elif math.isinf(special) and term == -special:
            raise ValueError("-inf + inf in fsum")
        else:
            special += detach(term)
    return detach(special if special else _nearest(parts, count), plain)


def _two_sum(a: Any, b: Any) -> Any:
    """The rounded sum, and what it lacks."""
    total = a + b
    return total, b - (total - a) if abs(a) >= abs(b) else a - (total - b)


def _add_exactly(parts: Any, count: Any, term: Any) -> Any:
    kept = 0
    for k in range(count):
        term, lost = _two_sum(term, float(parts[k]))
        if math.isinf(term):
            raise OverflowError("intermediate overflow in fsum")
        parts[kept] = lost
        kept += lost != 0
    parts[kept] = term
    return kept + 1


def _nearest(parts: Any, count: Any) -> Any:
    total, lost = 0.0, 0.0
    while count and not lost:
        count -= 1
        total, lost = _two_sum(total, float(parts[count]))
    # What looked like a tie is none if smaller parts pull the same way.
    beyond = total + 2 * lost
    return beyond if count and (lost < 0) == (parts[count - 1] < 0) and beyond - total == 2 * lost else total


keeps_kinds(math.prod)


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
    n, k = operator.index(n), operator.index(k)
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
    n = operator.index(n)
    root = int(math.sqrt(n))
    return root - 1 if root and root > n // root else root
