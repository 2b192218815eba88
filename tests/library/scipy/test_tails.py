"""Far tails. SciPy gives the values, and the density gives the slopes."""

import numpy as np
import pytest
from scipy import stats

import adlab

pytestmark = pytest.mark.filterwarnings("ignore")

SHAPES = {
    **dict.fromkeys("cauchy halfcauchy halfnorm laplace gumbel_r".split(), ()),
    **dict.fromkeys("lognorm t gamma invgamma weibull_min".split(), (1.7,)),
    **{"beta": (1.7, 2.5), "truncnorm": (40.0, np.inf), "genextreme": (-0.3,), "f": (3.0, 4.5), "invgauss": (0.8,)},
}
SIZES = np.array([1e-100, 1e-30, 1e-10, 1e-3, 0.3, 2, 12, 30, 41, 200, 650, 1e5, 1e20, 1e100, 1e170])
POINTS, CHANCES = np.r_[-SIZES, SIZES], np.array([1e-300, 1e-100, 1e-40, 1e-20, 1e-6, 0.4])


def with_slopes(distribution, method, at, shapes):
    def total(at):
        values = getattr(distribution, method)(at, *shapes)
        return values.sum(), values

    (_, values), slopes = adlab.value_and_grad(total, has_aux=True)(at)
    return values, slopes


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("method", "sign"), [("logcdf", 1), ("logsf", -1)])
def test_logarithms_of_tails(name, method, sign):
    frozen = getattr(stats, name)(*SHAPES[name])
    at = POINTS[(np.minimum(frozen.cdf(POINTS), frozen.sf(POINTS)) > 1e-300) & np.isfinite(frozen.logpdf(POINTS))]
    values, slopes = with_slopes(getattr(stats, name), method, at, SHAPES[name])
    want = getattr(frozen, method)(at)
    np.testing.assert_allclose(values, want, 1e-7, 1e-300 if name != "invgauss" else 1e-15)
    np.testing.assert_allclose(slopes, sign * np.exp(frozen.logpdf(at) - want), 1e-6, 1e-300)


@pytest.mark.parametrize("name", [name for name in SHAPES if name not in ("f", "invgauss", "t", "beta", "truncnorm")])
def test_quantiles_from_the_top(name):
    frozen = getattr(stats, name)(*SHAPES[name])
    at = CHANCES[np.isclose(frozen.sf(frozen.isf(CHANCES)), CHANCES, 1e-8, 0)]
    values, slopes = with_slopes(getattr(stats, name), "isf", at, SHAPES[name])
    assert at[0] <= 1e-20
    np.testing.assert_allclose(values, frozen.isf(at), 1e-9)
    np.testing.assert_allclose(slopes, -np.exp(-frozen.logpdf(values)), 1e-6)


def test_quantiles_of_a_normal_truncated_far_out():
    values, slopes = with_slopes(stats.truncnorm, "isf", CHANCES, (40.0, np.inf))
    np.testing.assert_allclose(stats.norm.logsf(values) - stats.norm.logsf(40), np.log(CHANCES), 1e-10)
    np.testing.assert_allclose(slopes, -np.exp(-stats.truncnorm.logpdf(values, 40, np.inf)), 1e-8)


def test_skew_normal_in_its_short_tail():
    # The slopes are from mpmath. The value is SciPy's, whose quadrature is good to only ten digits here.
    compiled = adlab.value_and_grad(lambda x, a: stats.skewnorm.logcdf(x, a), argnums=(0, 1))
    value, slopes = compiled(-2.0, 4.0)
    assert value == pytest.approx(stats.skewnorm.logcdf(-2.0, 4.0), rel=1e-13)
    assert slopes == pytest.approx((34.9591033458, -16.7009263027), rel=1e-10)


def test_a_rare_event_in_many_trials():
    def chances(p):
        return stats.binom.cdf(0, 10**12, p) + stats.binom.pmf(3, 10**12, p)

    # Poisson's limit, at a mean of 1.
    assert adlab.value_and_grad(chances)(1e-12) == pytest.approx((7 / 6 / np.e, -2e12 / 3 / np.e), rel=1e-9)
