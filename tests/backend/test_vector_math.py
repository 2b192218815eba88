"""The vectorised elementary functions, against the C library's in extended precision."""

import math

import numpy as np
import pytest

import adlab


def samples(dtype):
    """Random bit patterns reach every exponent; the rest crowd where the functions are delicate."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    everywhere = np.frombuffer(rng.bytes(100_000 * info.bits // 8), dtype)
    crowded = [rng.uniform(-reach, reach, 20_000) for reach in (1e-3, 1, 10, 105, 750, 2e4, 3e8)]
    quarter_turns = np.arange(1, 5000) * (np.pi / 2)
    edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, np.log(info.max)]
    parts = [
        everywhere,
        *crowded,
        1 + crowded[0],
        quarter_turns,
        edges,
        np.nextafter(0, 1, dtype=dtype) * np.arange(99),
    ]
    return np.concatenate([np.asarray(part, dtype) for part in parts])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", "exp expm1 log log1p log2 log10 sinh cosh tanh sin cos arcsin arccos arctan".split())
def test_within_three_ulp_everywhere(name, dtype):
    x, function = samples(dtype), getattr(np, name)
    compiled = adlab.jit(lambda x: function(x))
    got, exact = compiled(x), function(x.astype(np.longdouble))
    rounded = exact.astype(dtype)
    ordinary = np.isfinite(rounded) & (x != 0)
    np.testing.assert_array_equal(got[~ordinary], rounded[~ordinary])
    assert np.array_equal(np.signbit(got[x == 0]), np.signbit(rounded[x == 0]))
    assert (
        np.max(np.abs(got - exact)[ordinary] / np.spacing(np.abs(rounded[ordinary]) * dtype(0.999)).astype(exact.dtype))
        <= 3
    )
    # One element at a time takes the scalar form, which must give the same bits.
    np.testing.assert_array_equal([compiled(x[k : k + 1])[0] for k in range(0, len(x), 997)], got[::997])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.power, np.arctan2])
def test_functions_of_two_numbers(function, dtype):
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    edges = np.array([0, 1, 2, 3, 0.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal], dtype)
    corners = [side.ravel() for side in np.meshgrid(*[np.concatenate([edges, -edges])] * 2)]
    bases = rng.uniform(0.5, 2, 50_000)
    widest = rng.uniform(-1.1, 1.1, len(bases)) * np.log(info.max) / np.log(bases)
    x = np.concatenate([samples(dtype), corners[0], bases], dtype=dtype)
    y = np.concatenate([rng.permutation(samples(dtype)), corners[1], widest], dtype=dtype)
    got, exact = adlab.jit(lambda x, y: function(x, y))(x, y), function(x.astype(np.longdouble), y)
    rounded = exact.astype(dtype)
    ordinary = np.abs(rounded) < info.max
    np.testing.assert_array_equal(got[~ordinary], rounded[~ordinary])
    assert np.array_equal(np.signbit(got[ordinary]), np.signbit(rounded[ordinary]))
    assert np.max(np.abs(got - exact)[ordinary] / np.spacing(np.abs(rounded[ordinary]))) <= 3


def test_whole_powers_and_their_logarithms_are_exact():
    bases, powers = np.arange(1.0, 400)[:, None], np.arange(7.0)
    whole = np.arange(1, 400)[:, None] ** np.arange(7)
    np.testing.assert_array_equal(adlab.jit(lambda x, y: x**y)(bases, powers), whole)
    tens = np.array([float(f"1e{k}") for k in range(-300, 300)])
    np.testing.assert_array_equal(adlab.jit(lambda x: np.log10(x))(tens), np.arange(-300, 300))
    np.testing.assert_array_equal(adlab.jit(lambda x: np.log2(x))(2.0 ** np.arange(-999, 999)), np.arange(-999, 999))


@pytest.mark.parametrize("total", [lambda x: np.sum(np.tanh(x)), lambda x: sum(math.tanh(v) for v in x)])
def test_the_slope_of_tanh_is_right_in_lanes_that_mix_the_middle_and_the_tails(total):
    x = np.random.default_rng(0).permutation([*np.linspace(-4.5, 4.5, 300), -300, -20, 9, 40])
    slopes = 1 / np.cosh(x) ** 2
    np.testing.assert_allclose(adlab.grad(total)(x), slopes, rtol=2e-12)
    np.testing.assert_allclose(adlab.hvp(total)(x, np.ones_like(x)), -2 * np.tanh(x) * slopes, rtol=2e-12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_power_that_is_made_from_a_root_agrees_with_pow(dtype):
    exponents, x = (-3.5, -1.5, -0.5, 1.5, 2.5), samples(dtype)
    for exponent, got in zip(exponents, adlab.jit(lambda x: [x**e for e in exponents])(x)):
        exact = np.power(x.astype(np.longdouble), exponent).astype(dtype)
        np.testing.assert_allclose(got, exact, rtol=3 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny)
        assert not np.signbit(got[~np.isnan(got)]).any()


@pytest.mark.parametrize("exponent", [-1.5, 1.5, 2.5])
def test_the_derivatives_of_such_a_power(exponent):
    x, total = np.array([0.0, 0.3, 2.0, 1e40][exponent < 0 :]), lambda x: np.sum(x**exponent)
    with np.errstate(divide="ignore"):
        slopes, curvatures = exponent * x ** (exponent - 1), exponent * (exponent - 1) * x ** (exponent - 2)
    np.testing.assert_allclose(adlab.grad(total)(x), slopes, rtol=1e-14)
    np.testing.assert_allclose(adlab.hvp(total)(x, np.ones_like(x)), curvatures, rtol=1e-14)
