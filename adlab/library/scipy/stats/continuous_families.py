"""The continuous distributions of `scipy.stats`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import stats

from adlab.library.core import detach, python_array, select
from adlab.library.scipy.special.functions import special
from adlab.library.scipy.special.incomplete import log1p_square, log_beta_tail, log_student_factor
from adlab.library.scipy.stats.families import NEARLY_ONE, Family, Maximum, Positive, Symmetric, family, log1m_exp
from adlab.library.scipy.stats.tails import PowerTail

LOG_2, LOG_ROOT_2_PI = math.log(2), math.log(2 * math.pi) / 2
_LAGUERRE = tuple(zip(*(part.tolist() for part in np.polynomial.laguerre.laggauss(16)), strict=True))


def _log_gaussian(x: Any) -> Any:
    return -0.5 * x * x - LOG_ROOT_2_PI


@family("norm")
class Normal(Symmetric):
    def log_density(self, x: Any) -> Any:
        return _log_gaussian(x)

    def cdf(self, x: Any) -> Any:
        return special.ndtr(x)

    def logcdf(self, x: Any) -> Any:
        return special.log_ndtr(x)

    def ppf(self, q: Any) -> Any:
        return special.ndtri(q)


@family("lognorm")
class LogNormal(Positive):
    s: Any
    is_open = True

    def log_density(self, x: Any) -> Any:
        return _log_gaussian(np.log(x) / self.s) - np.log(x) - np.log(self.s)

    def cdf(self, x: Any) -> Any:
        return special.ndtr(np.log(x) / self.s)

    def sf(self, x: Any) -> Any:
        return special.ndtr(-np.log(x) / self.s)

    def logcdf(self, x: Any) -> Any:
        return special.log_ndtr(np.log(x) / self.s)

    def logsf(self, x: Any) -> Any:
        return special.log_ndtr(-np.log(x) / self.s)

    def ppf(self, q: Any) -> Any:
        return np.exp(self.s * special.ndtri(q))

    def isf(self, q: Any) -> Any:
        return np.exp(-self.s * special.ndtri(q))

    def far_start(self) -> Any:
        return np.exp(np.maximum(10 * self.s, 20))

    def log_far_tail(self, log_z: Any) -> Any:
        return special.log_ndtr(-log_z / self.s)

    def log_far_density(self, log_z: Any) -> Any:
        return _log_gaussian(log_z / self.s) - log_z - np.log(self.s)


@family("halfnorm")
class HalfNormal(Positive):
    def log_density(self, x: Any) -> Any:
        return _log_gaussian(x) + LOG_2

    def cdf(self, x: Any) -> Any:
        return special.erf(x / math.sqrt(2))

    def sf(self, x: Any) -> Any:
        return 2 * special.ndtr(-x)

    def logsf(self, x: Any) -> Any:
        return np.log1p(-self.cdf(x)) if x < 1 else special.log_ndtr(-x) + LOG_2

    def ppf(self, q: Any) -> Any:
        return math.sqrt(2) * special.erfinv(q)

    def isf(self, q: Any) -> Any:
        return math.sqrt(2) * special.erfcinv(q)


def _log_gaussian_mass(low: Any, high: Any) -> Any:
    """Mirrored into the left tail, where the distribution function keeps its accuracy."""
    width, middle = high - low, (high + low) / 2
    if width * (1 + abs(middle)) < 1e-4:  # The two ends would cancel.
        return _log_gaussian(middle) + np.log(width) + width * width * (middle * middle - 1) / 24
    near = special.log_ndtr(select(low > 0, -low, high))
    return near + log1m_exp(special.log_ndtr(select(low > 0, -high, low)) - near)


@family("truncnorm")
class TruncatedNormal(Family):
    a: Any
    b: Any

    def support(self) -> Any:
        return self.a, self.b

    def is_valid(self) -> Any:
        return self.a < self.b

    def log_density(self, x: Any) -> Any:
        return _log_gaussian(x) - _log_gaussian_mass(self.a, self.b)

    def _log_share(self, low: Any, high: Any) -> Any:
        return _log_gaussian_mass(low, high) - _log_gaussian_mass(self.a, self.b)

    def logcdf(self, x: Any) -> Any:
        below = self._log_share(self.a, x)
        return log1m_exp(self._log_share(x, self.b)) if below > -0.1 else below

    def logsf(self, x: Any) -> Any:
        above = self._log_share(x, self.b)
        return log1m_exp(self._log_share(self.a, x)) if above > -0.1 else above

    def cdf(self, x: Any) -> Any:
        return np.exp(self.logcdf(x))

    def sf(self, x: Any) -> Any:
        return np.exp(self.logsf(x))

    def _quantile(self, log_below: Any, log_above: Any) -> Any:
        """The normal's probability on the nearer side is a mixture of those of the two ends."""
        left = np.logaddexp(log_above + special.log_ndtr(self.a), log_below + special.log_ndtr(self.b))
        right = np.logaddexp(log_above + special.log_ndtr(-self.a), log_below + special.log_ndtr(-self.b))
        return select(left < right, 1.0, -1.0) * special.ndtri_exp(select(left < right, left, right))

    def ppf(self, q: Any) -> Any:
        return self._quantile(np.log(q), np.log1p(-q))

    def isf(self, q: Any) -> Any:
        return self._quantile(np.log1p(-q), np.log(q))


@family("skewnorm")
class SkewNormal(Family):
    a: Any

    def is_valid(self) -> Any:
        return np.isfinite(self.a)

    def log_density(self, x: Any) -> Any:
        return _log_gaussian(x) + special.log_ndtr(self.a * x) + LOG_2

    def cdf(self, x: Any) -> Any:
        exact = _skew_cdf(x, self.a)
        return detach(_as_scipy_integrates(x, self.a, exact), exact)

    def sf(self, x: Any) -> Any:
        return SkewNormal(-self.a).cdf(-x)  # type: ignore[call-arg]

    def logcdf(self, x: Any) -> Any:
        exact = _skew_cdf(x, self.a)
        if exact > NEARLY_ONE:
            return np.log1p(-self.sf(x))
        return detach(np.log(_as_scipy_integrates(x, self.a, exact)), np.log(exact))

    def logsf(self, x: Any) -> Any:
        return SkewNormal(-self.a).logcdf(-x)  # type: ignore[call-arg]

    def log_small_tail(self, x: Any) -> Any:
        """Where the probability is this small, the density falls off nearly as an exponential, and soon."""
        rate = abs(x) * (1 + select(self.a * x < 0, self.a * self.a, 0))
        total, step = 0.0, detach(np.sign(x) / rate)
        for node, weight in _LAGUERRE:
            total += weight * np.exp(node + self.log_density(x + node * step) - detach(self.log_density(x)))
        return np.log(total * abs(step)) + detach(self.log_density(x))


def _skew_cdf(x: Any, a: Any) -> Any:
    if -math.inf < a * x < -3:
        # In the short tail Owen's formula cancels. What is left of his integral, from a to infinity, decays fast.
        total = 0.0
        for node, weight in _LAGUERRE:
            square = a * a + 2 * node / (x * x)
            total += weight / (np.sqrt(square) * (1 + square))
        tail = np.exp(-x * x * (1 + a * a) / 2) * total / (math.pi * x * x)
        return tail if x < 0 else 1 - tail
    return np.maximum(special.ndtr(x) - 2 * special.owens_t(x, a), 0)


def _integrate_skew_density(x: Any, a: Any) -> Any:
    return np.atleast_1d(stats.skewnorm.cdf(x, a))


def _as_scipy_integrates(x: Any, a: Any, exact: Any) -> Any:
    """In the short tail SciPy turns to a quadrature, whose error is more than rounding. The value must be SciPy's."""
    if (exact < 1e-6) & (a > 0) & (x > -math.inf):
        return python_array(float, 1, _integrate_skew_density, detach(x), detach(a))[0]
    return detach(exact)


def _tangent(turn: Any, rest: Any) -> Any:
    """tan(pi * turn). Near a pole it comes from the `rest` of the way there, which has kept its digits."""
    return np.tan(math.pi * turn) if abs(turn) < 0.25 else 1 / np.tan(math.pi * rest)


@family("t")
class Student(Symmetric, PowerTail):
    df: Any

    def log_density(self, x: Any) -> Any:
        df = self.df
        finite = -special.betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * log1p_square(x / np.sqrt(df))
        return select(df < math.inf, finite, _log_gaussian(x))

    def cdf(self, x: Any) -> Any:
        return special.stdtr(self.df, x)

    def ppf(self, q: Any) -> Any:
        return special.stdtrit(self.df, q)

    def log_small_tail(self, x: Any) -> Any:
        df, total = self.df, self.df + x * x
        if df == math.inf:
            return special.log_ndtr(-abs(x))
        return log_beta_tail(df / 2, np.float64(0.5), df / total, x * x / total) - LOG_2

    def far_start(self) -> Any:
        return 1e12 + self.df * 1e6

    def power_tail(self) -> Any:
        return log_student_factor(self.df), self.df


@family("cauchy")
class Cauchy(Symmetric, PowerTail):
    def power_tail(self) -> Any:
        return -math.log(math.pi), 1.0

    def log_density(self, x: Any) -> Any:
        return -log1p_square(x) - math.log(math.pi)

    def cdf(self, x: Any) -> Any:
        return np.arctan2(1, -x) / math.pi

    def ppf(self, q: Any) -> Any:
        return _tangent(q - 0.5, select(q < 0.5, -q, 1 - q))


@family("halfcauchy")
class HalfCauchy(Positive, PowerTail):
    def power_tail(self) -> Any:
        return math.log(2 / math.pi), 1.0

    def log_density(self, x: Any) -> Any:
        return math.log(2 / math.pi) - log1p_square(x)

    def cdf(self, x: Any) -> Any:
        return 2 / math.pi * np.arctan(x)

    def sf(self, x: Any) -> Any:
        return 2 / math.pi * np.arctan2(1, x)

    def ppf(self, q: Any) -> Any:
        return _tangent(q / 2, (1 - q) / 2)

    def isf(self, q: Any) -> Any:
        return _tangent((1 - q) / 2, q / 2)


@family("laplace")
class Laplace(Symmetric):
    def log_density(self, x: Any) -> Any:
        return -abs(x) - LOG_2

    def cdf(self, x: Any) -> Any:
        tail = np.exp(select(x > 0, -x, x)) / 2
        return select(x > 0, 1 - tail, tail)

    def logcdf(self, x: Any) -> Any:
        return np.log1p(-np.exp(-x) / 2) if x > 0 else x - LOG_2

    def ppf(self, q: Any) -> Any:
        return select(q > 0.5, -np.log(2 - 2 * q), np.log(2 * q))


@family("logistic")
class Logistic(Symmetric):
    def log_density(self, x: Any) -> Any:
        return special.log_expit(x) + special.log_expit(-x)

    def cdf(self, x: Any) -> Any:
        return special.expit(x)

    def logcdf(self, x: Any) -> Any:
        return special.log_expit(x)

    def ppf(self, q: Any) -> Any:
        return special.logit(q)


@family("gumbel_r")
class Gumbel(Maximum):
    def log_density(self, x: Any) -> Any:
        return -x - np.exp(-x)

    def logcdf(self, x: Any) -> Any:
        return -np.exp(-x)

    def ppf(self, q: Any) -> Any:
        return -np.log(-np.log(q))

    def isf(self, q: Any) -> Any:
        return -np.log(-np.log1p(-q))

    def log_small_tail(self, x: Any) -> Any:
        return self.logcdf(x) if x < 0 else -x


@family("vonmises")
class VonMises(Family):
    kappa: Any

    def is_valid(self) -> Any:
        return self.kappa >= 0

    def log_density(self, x: Any) -> Any:
        return self.kappa * special.cosm1(x) - np.log(2 * math.pi * special.ive(0, self.kappa))


@family("uniform")
class Uniform(Family):
    def support(self) -> Any:
        return 0.0, 1.0

    def log_density(self, x: Any) -> Any:
        return np.float64(0)

    def cdf(self, x: Any) -> Any:
        return x

    def sf(self, x: Any) -> Any:
        return 1 - x

    def ppf(self, q: Any) -> Any:
        return q

    def isf(self, q: Any) -> Any:
        return 1 - q


@family("beta")
class Beta(Uniform):
    a: Any
    b: Any

    def log_density(self, x: Any) -> Any:
        return special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x) - special.betaln(self.a, self.b)

    def cdf(self, x: Any) -> Any:
        return special.betainc(self.a, self.b, x)

    def sf(self, x: Any) -> Any:
        return special.betaincc(self.a, self.b, x)

    def ppf(self, q: Any) -> Any:
        return special.betaincinv(self.a, self.b, q)

    def isf(self, q: Any) -> Any:
        return special.betainccinv(self.a, self.b, q)

    def log_small_tail(self, x: Any) -> Any:
        return log_beta_tail(self.a, self.b, x, 1 - x)

    def leading_power(self) -> Any:
        return self.a - 1
