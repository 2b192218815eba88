import math

import numpy as np
import pytest
from checker import check, check_raises, normal, sweep, uniform

INF, NAN = math.inf, math.nan
UNARY = [
    "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan",
    "sinh cosh tanh arcsin arccos arctan arcsinh arctanh deg2rad rad2deg",
    "positive negative absolute fabs square reciprocal conjugate sign rint floor ceil trunc",
    "isnan isinf isfinite signbit logical_not arccosh",
]
BINARY = [
    "add subtract multiply divide floor_divide remainder fmod power float_power",
    "maximum minimum fmax fmin hypot arctan2 copysign nextafter heaviside logaddexp logaddexp2",
    "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor",
]
EDGES = np.array([-INF, -2.0, -0.0, 0.0, 1.0, 3.0, INF, NAN])


def all_of(names):
    ufuncs = tuple(getattr(np, name) for name in names.split())
    return lambda _, *operands: [ufunc(*operands) for ufunc in ufuncs]


@pytest.mark.parametrize("names", UNARY)
def test_unary(names):
    x = uniform(0.1, 0.45, 4) + 1.0 * ("arccosh" in names)
    for operand in (x, x.astype(np.float32)):
        check(all_of(names), 1.0, operand)
    check(all_of(names), 1.0, EDGES, gradient=False)
    check(all_of(names), 1.0, np.array([-2, 1, 3]))


@pytest.mark.long
@pytest.mark.parametrize("names", BINARY)
def test_binary(names):
    x, y = uniform(0.5, 4, 4), uniform(0.5, 2, 4) * [1, -1, 1, -1]
    check(all_of(names), 1.0, x.astype(np.float32), y.astype(np.float32))
    check(all_of(names), 1.0, x, y)
    check(all_of(names), 1.0, EDGES[:, None], EDGES, gradient=False)
    check(all_of(names), 1.0, np.array([[-7], [0], [5]]), np.array([0, 2, 3], np.int32))


def test_integer_only_ufuncs():
    names = "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm fmod floor_divide remainder"
    check(all_of(names), 1.0, np.array([[-12], [0], [18]]), np.array([-4, 0, 3, 70]))
    check(lambda x, n: (np.ldexp(x, n), np.invert(n), ~(n > 0)), normal(3), np.array([-3, 0, 5]))
    check_raises(ValueError, lambda n: np.power(n, -n), np.arange(3))


def test_out_where_and_dtype():
    def masked(x, y):
        np.divide(x, y, out=x, where=y > 0)
        return np.exp(y, y), np.add(x, 1, dtype=complex), np.multiply(x, y, out=(np.empty_like(x),))

    sweep(masked, normal(2, 3), normal(3))
    check_raises(TypeError, lambda x, n: np.add(x, 1, out=n), normal(3), np.arange(3))


@pytest.mark.parametrize(
    "names",
    [
        "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh atanh",
        "erf erfc gamma lgamma fabs floor ceil trunc modf frexp radians degrees isnan isinf isfinite",
    ],
)
def test_math_of_one_float(names):
    functions = tuple(getattr(math, name) for name in names.split())
    for x in (0.3, np.float64(0.7)):
        check(lambda x: ([function(x) for function in functions], math.acosh(x + 1)), x)
    check(lambda x: (math.exp(x), math.floor(x), math.modf(x)), np.float32(0.7))


def test_math_of_several_numbers():
    def floats(x, y, n):
        pairs = math.pow(x, y), math.atan2(x, y), math.copysign(x, y), math.fmod(x, y), math.remainder(x, y)
        sums = math.fsum([x, y, n]), math.prod([x, y]), math.hypot(x, y), math.hypot(x, y, n), math.dist((x, n), (1, y))
        return pairs, sums, math.log(x, n), math.ldexp(x, n), math.sqrt(n), math.isclose(x, y), math.nextafter(x, y)

    def integers(x, n, k):
        counts = math.factorial(n), math.comb(n, k), math.comb(k, n), math.perm(n, k)
        return x, counts, math.gcd(n, k), math.lcm(n, k), math.isqrt(n), math.floor(n), math.ceil(2**60 + n)

    check(floats, 2.3, -0.9, 3)
    check(integers, 1.0, 15, 6)


def test_math_at_infinity():
    def edges(x):
        return math.modf(x), math.remainder(1.5, x), math.fmod(1.5, x), math.lgamma(-x), math.fsum([x, 1]), math.exp(x)

    check(edges, INF, gradient=False)


@pytest.mark.parametrize(
    ("error", "function", "x"),
    [
        (ValueError, lambda x: math.log(x), 0.0),
        (ValueError, lambda x: math.sqrt(x), -1.0),
        (ValueError, lambda x: math.acos(x), -1.5),
        (ValueError, lambda x: math.atanh(x), 1.0),
        (ValueError, lambda x: math.sin(x), INF),
        (ValueError, lambda x: math.gamma(x), -2.0),
        (ValueError, lambda x: math.pow(x, 0.5), -1.0),
        (ValueError, lambda x: math.fmod(1, x), 0.0),
        (ValueError, lambda x: math.floor(x), NAN),
        (ValueError, lambda n: math.factorial(n), -1),
        (ValueError, lambda n: math.isqrt(n), -1),
        (TypeError, lambda x: math.factorial(x), 2.5),
        (TypeError, lambda x: math.gcd(x, 2), 2.5),
        (OverflowError, lambda x: math.exp(x), 1000.0),
        (OverflowError, lambda x: math.gamma(x), 200.0),
        (OverflowError, lambda x: math.ldexp(x, 2000), 1.0),
        (ZeroDivisionError, lambda x: math.log(2, x), 1.0),
    ],
)
def test_math_raises_as_python_does(error, function, x):
    check_raises(error, function, x)
