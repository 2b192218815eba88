"""The continuous distributions of `scipy.stats`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adlab.library.core import select
from adlab.library.families import Family, Maximum, Positive, Symmetric, family
from adlab.library.special import special

LOG_2, LOG_ROOT_2_PI = math.log(2), math.log(2 * math.pi) / 2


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


@family("halfnorm")
class HalfNormal(Positive):
    def log_density(self, x: Any) -> Any:
        return _log_gaussian(x) + LOG_2

    def cdf(self, x: Any) -> Any:
        return special.erf(x / math.sqrt(2))

    def sf(self, x: Any) -> Any:
        return 2 * special.ndtr(-x)

    def ppf(self, q: Any) -> Any:
        return math.sqrt(2) * special.erfinv(q)


def _log_gaussian_mass(low: Any, high: Any) -> Any:
    """Mirrored into the left tail, where the distribution function keeps its accuracy."""
    near = special.log_ndtr(select(low > 0, -low, high))
    return near + np.log(-np.expm1(special.log_ndtr(select(low > 0, -high, low)) - near))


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

    def logcdf(self, x: Any) -> Any:
        return _log_gaussian_mass(self.a, x) - _log_gaussian_mass(self.a, self.b)

    def logsf(self, x: Any) -> Any:
        return _log_gaussian_mass(x, self.b) - _log_gaussian_mass(self.a, self.b)

    def cdf(self, x: Any) -> Any:
        return np.exp(self.logcdf(x))

    def sf(self, x: Any) -> Any:
        return np.exp(self.logsf(x))

    def ppf(self, q: Any) -> Any:
        side = select(self.a > 0, -1.0, 1.0)
        return side * special.ndtri((1 - q) * special.ndtr(side * self.a) + q * special.ndtr(side * self.b))


@family("skewnorm")
class SkewNormal(Family):
    a: Any

    def is_valid(self) -> Any:
        return np.isfinite(self.a)

    def log_density(self, x: Any) -> Any:
        return _log_gaussian(x) + special.log_ndtr(self.a * x) + LOG_2

    def cdf(self, x: Any) -> Any:
        return np.maximum(special.ndtr(x) - 2 * special.owens_t(x, self.a), 0)

    def sf(self, x: Any) -> Any:
        return SkewNormal(-self.a).cdf(-x)  # type: ignore[call-arg]


@family("t")
class Student(Symmetric):
    df: Any

    def log_density(self, x: Any) -> Any:
        df = self.df
        finite = -special.betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(x * x / df)
        return select(df < math.inf, finite, _log_gaussian(x))

    def cdf(self, x: Any) -> Any:
        return special.stdtr(self.df, x)

    def ppf(self, q: Any) -> Any:
        return special.stdtrit(self.df, q)


@family("cauchy")
class Cauchy(Symmetric):
    def log_density(self, x: Any) -> Any:
        return -np.log1p(x * x) - math.log(math.pi)

    def cdf(self, x: Any) -> Any:
        return np.arctan2(1, -x) / math.pi

    def ppf(self, q: Any) -> Any:
        return np.tan(math.pi * (q - 0.5))


@family("halfcauchy")
class HalfCauchy(Positive):
    def log_density(self, x: Any) -> Any:
        return math.log(2 / math.pi) - np.log1p(x * x)

    def cdf(self, x: Any) -> Any:
        return 2 / math.pi * np.arctan(x)

    def sf(self, x: Any) -> Any:
        return 2 / math.pi * np.arctan2(1, x)

    def ppf(self, q: Any) -> Any:
        return np.tan(math.pi / 2 * q)


@family("laplace")
class Laplace(Symmetric):
    def log_density(self, x: Any) -> Any:
        return -abs(x) - LOG_2

    def cdf(self, x: Any) -> Any:
        tail = np.exp(select(x > 0, -x, x)) / 2
        return select(x > 0, 1 - tail, tail)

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

    def ppf(self, q: Any) -> Any:
        return q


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
