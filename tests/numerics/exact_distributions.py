"""The textbook formulas of SciPy's distributions, in mpmath, and the shapes at which each is swept."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
from mpmath import exp, expm1, log, log1p, ncdf, npdf, pi, sqrt


class Exact(NamedTuple):
    """Each tail has a formula that keeps a small probability. A shape given as an `int` is not differentiated by."""

    shapes: list[tuple[float, ...]]
    density: Callable
    cdf: Callable | None = None
    sf: Callable | None = None


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True) if x < a + 1 else 1 - upper_gamma(a, x)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True) if x >= a + 1 else 1 - lower_gamma(a, x)


def lower_beta(a, b, x, rest):
    """`rest` is 1 - x. Where x is near 1, mpmath's series is too slow, and Gauss's continued fraction is not."""
    if x * (b + 1) > rest * (a + 1):
        return 1 - lower_beta(b, a, rest, x)
    factor = x**a * rest**b / (a * mp.beta(a, b))
    if x < 0.75:
        return factor * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    with mp.extradps(20):
        fraction, upper, lower = mp.mpf(1), mp.mpf(1), mp.mpf(0)
        for n in itertools.count(1):
            k = n // 2
            term = (-(a + k) * (a + b + k) if n % 2 else k * (b - k)) * x / ((a + n - 1) * (a + n))
            upper, lower = 1 + term / upper, 1 / (1 + term * lower)
            fraction *= upper * lower
            if n % 2 and abs(upper * lower - 1) < mp.eps * 1e15:
                return factor / fraction


def student_cdf(t, df):
    tail = lower_beta(df / 2, mp.mpf(0.5), df / (df + t * t), t * t / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def skew_cdf(x, a):
    """Owen's integral from `a` to infinity."""
    if a < 0:
        return 2 * ncdf(x) - skew_cdf(x, -a)
    width = 1 / (1 + abs(x) + a * x * x)

    def integrand(u):
        return exp(-x * x * u * width * (2 * a + u * width) / 2) / (1 + (a + u * width) ** 2)

    with mp.workdps(min(mp.mp.dps, 40)):
        rest = mp.quad(integrand, [0, 8, mp.inf]) * width
    return rest * exp(-x * x * (1 + a * a) / 2) / pi + (mp.erf(x / sqrt(2)) if x > 0 else 0)


def normal_mass(a, b):
    return ncdf(-a) - ncdf(-b) if a > 0 else ncdf(b) - ncdf(a)


def symmetric(shapes, density, cdf):
    return Exact(shapes, density, cdf, lambda x, *given: cdf(-x, *given))


def by_hazard(shapes, rate, hazard):
    return Exact(
        shapes,
        lambda *given: rate(*given) * exp(-hazard(*given)),
        lambda *given: -expm1(-hazard(*given)),
        lambda *given: exp(-hazard(*given)),
    )


def of_maximum(shapes, rate, hazard):
    mirrored = by_hazard(shapes, rate, hazard)
    return mirrored._replace(cdf=mirrored.sf, sf=mirrored.cdf)


def gamma_density(x, a):
    return x ** (a - 1) * exp(-x) / mp.gamma(a)


def inverse_gaussian_tail(side, x, mu):
    return ncdf(side * (x / mu - 1) / sqrt(x)) + side * exp(2 / mu) * ncdf(-(x / mu + 1) / sqrt(x))


NONE = [()]
EXACT = {
    "norm": symmetric(NONE, npdf, ncdf),
    "lognorm": Exact(
        [(0.4,), (3.0,)],
        lambda x, s: npdf(log(x) / s) / (s * x),
        lambda x, s: ncdf(log(x) / s),
        lambda x, s: ncdf(-log(x) / s),
    ),
    "halfnorm": Exact(NONE, lambda x: 2 * npdf(x), lambda x: mp.erf(x / sqrt(2)), lambda x: 2 * ncdf(-x)),
    "truncnorm": Exact(
        [(-0.75, 2.0), (8.0, 50.0)],
        lambda x, a, b: npdf(x) / normal_mass(a, b),
        lambda x, a, b: normal_mass(a, x) / normal_mass(a, b),
        lambda x, a, b: normal_mass(x, b) / normal_mass(a, b),
    ),
    "skewnorm": Exact(
        [(4.0,), (-0.3,)], lambda x, a: 2 * npdf(x) * ncdf(a * x), skew_cdf, lambda x, a: skew_cdf(-x, -a)
    ),
    "t": symmetric(
        [(0.7,), (4.0,), (150.0,)],
        lambda x, df: (1 + x * x / df) ** (-(df + 1) / 2) / (sqrt(df) * mp.beta(df / 2, 0.5)),
        student_cdf,
    ),
    "cauchy": symmetric(NONE, lambda x: 1 / (pi * (1 + x * x)), lambda x: mp.atan2(1, -x) / pi),
    "halfcauchy": Exact(
        NONE, lambda x: 2 / (pi * (1 + x * x)), lambda x: 2 * mp.atan(x) / pi, lambda x: 2 * mp.atan2(1, x) / pi
    ),
    "laplace": symmetric(NONE, lambda x: exp(-abs(x)) / 2, lambda x: exp(x) / 2 if x < 0 else 1 - exp(-x) / 2),
    "logistic": symmetric(NONE, lambda x: mp.sech(x / 2) ** 2 / 4, lambda x: 1 / (1 + exp(-x))),
    "gumbel_r": of_maximum(NONE, lambda x: exp(-x), lambda x: exp(-x)),
    "vonmises": Exact([(0.5,), (340.0,), (1e7,)], lambda x, k: exp(k * mp.cos(x)) / (2 * pi * mp.besseli(0, k))),
    "uniform": Exact(NONE, lambda x: mp.mpf(1), lambda x: x, lambda x: 1 - x),
    "beta": Exact(
        [(0.6, 2.5), (30.0, 45.0)],
        lambda x, a, b: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b),
        lambda x, a, b: lower_beta(a, b, x, 1 - x),
        lambda x, a, b: lower_beta(b, a, 1 - x, x),
    ),
    "gamma": Exact(
        [(0.4,), (2.0,), (120.5,)], gamma_density, lambda x, a: lower_gamma(a, x), lambda x, a: upper_gamma(a, x)
    ),
    "invgamma": Exact(
        [(0.7,), (12.5,)],
        lambda x, a: gamma_density(1 / x, a) / (x * x),
        lambda x, a: upper_gamma(a, 1 / x),
        lambda x, a: lower_gamma(a, 1 / x),
    ),
    "chi2": Exact(
        [(1.0,), (7.0,)],
        lambda x, df: gamma_density(x / 2, df / 2) / 2,
        lambda x, df: lower_gamma(df / 2, x / 2),
        lambda x, df: upper_gamma(df / 2, x / 2),
    ),
    "expon": by_hazard(NONE, lambda x: 1, lambda x: x),
    "weibull_min": by_hazard([(0.6,), (3.5,)], lambda x, c: c * x ** (c - 1), lambda x, c: x**c),
    "rayleigh": by_hazard(NONE, lambda x: x, lambda x: x * x / 2),
    "pareto": by_hazard([(0.8,), (6.0,)], lambda x, b: b / x, lambda x, b: b * log(x)),
    "genpareto": by_hazard([(0.5,), (-0.25,), (1e-9,)], lambda x, c: 1 / (1 + c * x), lambda x, c: log1p(c * x) / c),
    "genextreme": of_maximum(
        [(0.25,), (-0.5,), (2.0**-6,)], lambda x, c: (1 - c * x) ** (1 / c - 1), lambda x, c: (1 - c * x) ** (1 / c)
    ),
    "f": Exact(
        [(3.0, 7.0), (45.0, 1.5)],
        lambda x, m, n: (m * x / n) ** (m / 2) * (1 + m * x / n) ** (-(m + n) / 2) / (x * mp.beta(m / 2, n / 2)),
        lambda x, m, n: lower_beta(m / 2, n / 2, m * x / (m * x + n), n / (m * x + n)),
        lambda x, m, n: lower_beta(n / 2, m / 2, n / (m * x + n), m * x / (m * x + n)),
    ),
    "invgauss": Exact(
        [(0.1,), (4.0,)],
        lambda x, mu: exp(-((x / mu - 1) ** 2) / (2 * x)) / sqrt(2 * pi * x**3),
        functools.partial(inverse_gaussian_tail, 1),
        functools.partial(inverse_gaussian_tail, -1),
    ),
    "poisson": Exact(
        [(1e-9,), (3.5,), (800.0,)],
        lambda k, mu: gamma_density(mu, k + 1),
        lambda k, mu: upper_gamma(k + 1, mu),
        lambda k, mu: lower_gamma(k + 1, mu),
    ),
    "bernoulli": Exact(
        [(1e-300,), (0.3,), (1 - 1e-12,)], lambda k, p: p if k else 1 - p, lambda k, p: 1 - p, lambda k, p: p
    ),
    "binom": Exact(
        [(2000, 0.4), (10**6, 1e-7)],
        lambda k, n, p: mp.binomial(n, k) * p**k * (1 - p) ** (n - k),
        lambda k, n, p: lower_beta(n - k, k + 1, 1 - p, p),
        lambda k, n, p: lower_beta(k + 1, n - k, p, 1 - p),
    ),
    "nbinom": Exact(
        [(2.5, 0.3), (900.0, 0.45), (0.5, 1e-3), (6.5, 1e-10)],
        lambda k, n, p: mp.binomial(n + k - 1, k) * p**n * (1 - p) ** k,
        lambda k, n, p: lower_beta(n, k + 1, p, 1 - p),
        lambda k, n, p: lower_beta(k + 1, n, 1 - p, p),
    ),
    "geom": Exact(
        [(0.3,), (1e-9,)], lambda k, p: p * (1 - p) ** (k - 1), lambda k, p: 1 - (1 - p) ** k, lambda k, p: (1 - p) ** k
    ),
    "betabinom": Exact(
        [(12, 0.6, 2.5), (900, 300.0, 400.0)],
        lambda k, n, a, b: mp.binomial(n, k) * mp.beta(k + a, n - k + b) / mp.beta(a, b),
    ),
}
