import numpy as np
import pytest
from checker import check, check_raises, normal, sweep, uniform
from scipy import stats

import adlab

CONTINUOUS = {
    **dict.fromkeys("norm cauchy halfcauchy halfnorm laplace logistic expon uniform gumbel_r rayleigh".split(), ()),
    **dict.fromkeys("lognorm t gamma invgamma chi2 weibull_min pareto skewnorm vonmises".split(), (1.7,)),
    **{"beta": (1.7, 2.5), "truncnorm": (0.1, 2.0), "f": (3.0, 4.5), "invgauss": (0.8,)},
    **{"genpareto": (-0.6,), "genextreme": (0.5,)},
}
DISCRETE = {"poisson": (2.5,), "bernoulli": (0.3,), "binom": (4, 0.3), "nbinom": (3, 0.4), "geom": (0.3,)}
FIXED_IN_QUANTILES = ("t", "gamma", "invgamma", "chi2", "beta")
X, Q = np.array([-0.8, 0.45, 0.9, 1.4, 2.2, 3.9]), np.array([-0.5, 0.1, 0.3, 0.6, 0.95, 1.5])


@pytest.mark.long
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous(name):
    d, constants = getattr(stats, name), CONTINUOUS[name]

    def everything(x, q, loc, scale, *shapes):
        densities = d.logpdf(x, *shapes, loc, scale), d.pdf(x, *shapes, scale=scale)
        if name == "vonmises":
            return densities
        frozen = d(*shapes, loc=loc, scale=scale)
        fixed = d(*(constants if name in FIXED_IN_QUANTILES else shapes), loc=loc, scale=scale)
        quantiles = () if name in ("skewnorm", "f", "invgauss") else fixed.ppf(q) + fixed.isf(q / 2)
        return densities, frozen.cdf(x) + 2 * frozen.sf(x), frozen.logcdf(x) + 2 * frozen.logsf(x), quantiles

    sweep(everything, X, Q, 0.2, 1.5, *constants)


@pytest.mark.long
@pytest.mark.parametrize("name", DISCRETE)
def test_discrete(name):
    d, (*counts, last) = getattr(stats, name), DISCRETE[name]

    def everything(p, k):
        return d.logpmf(k, *counts, p), d.pmf(k, *counts, p, loc=1), d.cdf(k, *counts, p), d(*counts, p).logsf(k)

    sweep(everything, last, np.array([-1, 0, 1, 1.5, 2, 4, 7]), wrt=(0,))


@pytest.mark.parametrize(
    ("probability", "at", "slopes", "curvatures"),
    [
        (lambda k, p: stats.bernoulli.pmf(k, p), 0.0, [-1, 1, 0, 0], [0, 0, 0, 0]),
        (lambda k, p: stats.bernoulli.pmf(k, p), 1.0, [-1, 1, 0, 0], [0, 0, 0, 0]),
        (lambda k, p: stats.binom.pmf(k, 3, p), 0.0, [-3, 3, 0, 0], [6, -12, 6, 0]),
        (lambda k, p: stats.binom.pmf(k, 3, p), 1.0, [0, 0, -3, 3], [0, 6, -12, 6]),
        (lambda k, p: stats.binom.pmf(1000 * k, 4000, p), 0.0, [-4000, 0, 0, 0], [4000 * 3999, 0, 0, 0]),
        (lambda k, mu: stats.poisson.pmf(k, mu), 0.0, [-1, 1, 0, 0], [1, -2, 1, 0]),
        (lambda k, p: stats.nbinom.pmf(k, 2, p), 1.0, [2, -2, 0, 0], [2, -8, 6, 0]),
        (lambda k, p: stats.geom.pmf(k, p), 1.0, [0, 1, -1, 0], [0, 0, -2, 2]),
        (lambda k, p: stats.geom.cdf(k, p), 1.0, [0, 1, 0, 0], [0, 0, -2, 0]),
    ],
)
def test_one_sided_slopes_where_a_probability_is_zero(probability, at, slopes, curvatures):
    k, parameter = np.arange(4), np.full(4, at)

    def total(parameter):
        return probability(k, parameter).sum()

    value, gradient = adlab.value_and_grad(total)(parameter)
    assert value == pytest.approx(total(parameter))
    np.testing.assert_allclose(gradient, slopes, atol=1e-9)
    np.testing.assert_allclose(adlab.hvp(total)(parameter, np.ones(4)), curvatures, atol=1e-9)


def test_densities_alone():
    check(lambda a: stats.betabinom.logpmf(np.arange(-1, 6), 4, a, 2 * a), 1.5)
    check(lambda c: (stats.genextreme.logpdf(X, c), stats.genpareto.logpdf(X, c)), 0.0)


@pytest.mark.long
def test_entropy():
    sweep(lambda p, q: (stats.entropy(p), stats.entropy(p, q, 2, axis=1)), uniform(1, 2, 2, 3), uniform(1, 2, 3))


def test_broadcasting_and_layouts():
    sweep(lambda x, s: stats.t.logpdf(x, df=s + 1, loc=[0.5], scale=s), normal(2, 3), uniform(1, 2, 3))


@pytest.mark.long
def test_edges_and_invalid_parameters():
    def edges(x, a, scale):
        return stats.gamma.logpdf(x, a, scale=scale), stats.lognorm.pdf(x, a), stats.expon.cdf(x, 0, scale)

    x, a = np.array([-1, 0, 1, np.nan])[:, None, None], np.array([[-1], [0.5], [1], [2]])
    check(edges, x, a, np.array([-1.0, 0.0, 2.0]), gradient=False)
    check(
        lambda q: (stats.norm.ppf(q), stats.pareto.isf(q, 2), stats.poisson.logpmf(0, q)),
        np.arange(-1.0, 2),
        gradient=False,
    )
    check_raises(TypeError, lambda x: stats.gamma.logpdf(x), 1.0)


def test_frozen_outside():
    compiled = adlab.value_and_grad(lambda x, prior: prior.logpdf(x).sum())
    for prior, slope in [(stats.norm(1, 2), 0.125), (stats.norm([3], scale=1), 2.5), (stats.expon(scale=4), -0.25)]:
        assert compiled(0.5, prior) == pytest.approx((prior.logpdf(0.5).sum(), slope))


@pytest.mark.long
def test_other_methods_and_distributions_run_in_python():
    other = stats.fisk(2)
    check(lambda x: x * stats.norm(1, 2).std() * other.pdf(0.5) * stats.poisson.ppf(0.4, 3), 1.5)
    with pytest.raises(adlab.CompileError):
        adlab.grad(lambda x: other.pdf(x))(1.5)


def test_frozen_inside_keeps_its_other_methods():
    def drawn(x, rate):
        noise = stats.norm(1, 2).rvs(3, random_state=0) + stats.expon.rvs(size=3, random_state=1)
        return x * noise * stats.poisson(3).ppf(0.4), stats.gamma(a=2, scale=1 / rate).logpdf(x=x)

    check(drawn, 1.5, 0.7)


@pytest.mark.long
def test_multivariate_normal():
    d, outside = stats.multivariate_normal, stats.multivariate_normal([0, 1, 2], 2.0)

    def densities(x, mean, root):
        cov = root @ root.T + np.eye(3)
        return d.logpdf(x, mean, cov), d(mean, cov=np.diag(cov)).pdf(x[0]), d.logpdf(mean, cov=2), outside.logpdf(x)

    sweep(densities, normal(4, 3), normal(3), normal(3, 3))


def test_dirichlet_and_multinomial():
    def densities(weights, alpha):
        p, counts = weights / weights.sum(), np.array([[1, 2, 3], [0, 6, 0], [1, 1, 1]])
        simplex = stats.dirichlet.logpdf(p, alpha), stats.dirichlet(alpha).pdf(p[:2])
        return simplex, stats.multinomial.logpmf(counts, 6, p), stats.multinomial(6, p).pmf(counts[0])

    check(densities, uniform(1, 2, 3), uniform(0.5, 3, 3))
    check_raises(ValueError, lambda x: stats.dirichlet.logpdf(x, [1, 2]), np.array([0.5, 0.7]))


def test_multinomial_has_a_slope_by_a_probability_of_zero():
    mass = adlab.value_and_grad(lambda q: stats.multinomial.pmf([1, 2, 0], 3, [q, 0.5, 0.5 - q]))
    assert mass(0.0) == pytest.approx((0, 0.75))
    assert mass(0.5) == pytest.approx((0.375, 0.75))
