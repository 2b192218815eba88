"""The continuous distributions of `scipy.stats`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adlab.library.core import select
from adlab.library.families import Family, Maximum, Positive, Symmetric, family, log1m_exp
from adlab.library.incomplete import log1p_square
from adlab.library.special import special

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
        return np.log1p(-self.sf(x)) if below > -0.1 else below

    def logsf(self, x: Any) -> Any:
        above = self._log_share(x, self.b)
        return np.log1p(-self.cdf(x)) if above > -0.1 else above

    def cdf(self, x: Any) -> Any:
        return np.exp(self._log_share(self.a, x))

    def sf(self, x: Any) -> Any:
        return np.exp(self._log_share(x, self.b))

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
        a = self.a
        if -math.inf < a * x < -3:
            # In the short tail Owen's formula cancels. What is left of his integral, from a to infinity, decays fast.
            total = 0.0
            for node, weight in _LAGUERRE:
                square = a * a + 2 * node / (x * x)
                total += weight / (np.sqrt(square) * (1 + square))
            tail = np.exp(-x * x * (1 + a * a) / 2) * total / (math.pi * x * x)
            return tail if x < 0 else 1 - tail
        return np.maximum(special.ndtr(x) - 2 * special.owens_t(x, a), 0)

    def sf(self, x: Any) -> Any:
        return SkewNormal(-self.a).cdf(-x)  # type: ignore[call-arg]


def _tangent(turn: Any, rest: Any) -> Any:
    """tan(pi * turn). Near a pole it comes from the `rest` of the way there, which has kept its digits."""
    return np.tan(math.pi * turn) if abs(turn) < 0.25 else 1 / np.tan(math.pi * rest)


@family("t")
class Student(Symmetric):
    df: Any

    def log_density(self, x: Any) -> Any:
        df = self.df
        finite = -special.betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * log1p_square(x / np.sqrt(df))
        return select(df < math.inf, finite, _log_gaussian(x))

    def cdf(self, x: Any) -> Any:
        return special.stdtr(self.df, x)

    def ppf(self, q: Any) -> Any:
        return special.stdtrit(self.df, q)


@family("cauchy")
class Cauchy(Symmetric):
    def log_density(self, x: Any) -> Any:
        return -log1p_square(x) - math.log(math.pi)

    def cdf(self, x: Any) -> Any:
        return np.arctan2(1, -x) / math.pi

    def ppf(self, q: Any) -> Any:
        return _tangent(q - 0.5, select(q < 0.5, -q, 1 - q))


@family("halfcauchy")
class HalfCauchy(Positive):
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
