"""The waiting times of `scipy.stats`: the gamma distribution's kin, simple hazards, and extreme values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adlab.library.core import select
from adlab.library.families import Lifetime, Maximum, Positive, family
from adlab.library.special import box_cox, box_cox_logarithm, special


def _log_gamma_density(a: Any, x: Any) -> Any:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


@family("gamma")
class Gamma(Positive):
    a: Any

    def log_density(self, x: Any) -> Any:
        return _log_gamma_density(self.a, x)

    def cdf(self, x: Any) -> Any:
        return special.gammainc(self.a, x)

    def sf(self, x: Any) -> Any:
        return special.gammaincc(self.a, x)

    def ppf(self, q: Any) -> Any:
        return special.gammaincinv(self.a, q)


@family("invgamma")
class InverseGamma(Positive):
    a: Any
    is_open = True

    def log_density(self, x: Any) -> Any:
        return _log_gamma_density(self.a, 1 / x) - 2 * np.log(x)

    def cdf(self, x: Any) -> Any:
        return special.gammaincc(self.a, 1 / x)

    def sf(self, x: Any) -> Any:
        return special.gammainc(self.a, 1 / x)

    def ppf(self, q: Any) -> Any:
        return 1 / special.gammainccinv(self.a, q)


@family("chi2")
class ChiSquared(Positive):
    df: Any

    def log_density(self, x: Any) -> Any:
        return _log_gamma_density(self.df / 2, x / 2) - math.log(2)

    def cdf(self, x: Any) -> Any:
        return special.chdtr(self.df, x)

    def sf(self, x: Any) -> Any:
        return special.chdtrc(self.df, x)

    def ppf(self, q: Any) -> Any:
        return 2 * special.gammaincinv(self.df / 2, q)


@family("expon")
class Exponential(Lifetime):
    def log_density(self, x: Any) -> Any:
        return -x

    def logsf(self, x: Any) -> Any:
        return -x

    def at_hazard(self, hazard: Any) -> Any:
        return hazard


@family("weibull_min")
class Weibull(Lifetime):
    c: Any

    def log_density(self, x: Any) -> Any:
        return np.log(self.c) + special.xlogy(self.c - 1, x) - x**self.c

    def logsf(self, x: Any) -> Any:
        return -(x**self.c)

    def at_hazard(self, hazard: Any) -> Any:
        return hazard ** (1 / self.c)


@family("rayleigh")
class Rayleigh(Lifetime):
    is_open = True

    def log_density(self, x: Any) -> Any:
        return np.log(x) - x * x / 2

    def logsf(self, x: Any) -> Any:
        return -x * x / 2

    def at_hazard(self, hazard: Any) -> Any:
        return np.sqrt(2 * hazard)


@family("pareto")
class Pareto(Lifetime):
    b: Any

    def support(self) -> Any:
        return 1.0, math.inf

    def log_density(self, x: Any) -> Any:
        return np.log(self.b) - (self.b + 1) * np.log(x)

    def logsf(self, x: Any) -> Any:
        return -self.b * np.log(x)

    def at_hazard(self, hazard: Any) -> Any:
        return np.exp(hazard / self.b)


@family("genpareto")
class GeneralisedPareto(Lifetime):
    c: Any

    def support(self) -> Any:
        return 0.0, select(self.c < 0, -1 / self.c, math.inf)

    def is_valid(self) -> Any:
        return np.isfinite(self.c)

    def log_density(self, x: Any) -> Any:
        return (1 + self.c) * self.logsf(x)

    def logsf(self, x: Any) -> Any:
        return -box_cox_logarithm(x, self.c)

    def at_hazard(self, hazard: Any) -> Any:
        return box_cox(hazard, self.c)


@family("genextreme")
class GeneralisedExtreme(Maximum):
    c: Any
    is_open = True

    def support(self) -> Any:
        return select(self.c < 0, 1 / self.c, -math.inf), select(self.c > 0, 1 / self.c, math.inf)

    def is_valid(self) -> Any:
        return np.isfinite(self.c)

    def log_density(self, x: Any) -> Any:
        return (1 - self.c) * box_cox_logarithm(-x, self.c) + self.logcdf(x)

    def logcdf(self, x: Any) -> Any:
        return -np.exp(box_cox_logarithm(-x, self.c))

    def ppf(self, q: Any) -> Any:
        return -special.boxcox(-np.log(q), self.c)


@family("f")
class Fisher(Positive):
    dfn: Any
    dfd: Any

    def log_density(self, x: Any) -> Any:
        a, b, ratio = self.dfn / 2, self.dfd / 2, self.dfn / self.dfd
        return a * np.log(ratio) + special.xlogy(a - 1, x) - (a + b) * np.log1p(ratio * x) - special.betaln(a, b)

    def cdf(self, x: Any) -> Any:
        return special.betainc(self.dfn / 2, self.dfd / 2, self.dfn * x / (self.dfn * x + self.dfd))

    def sf(self, x: Any) -> Any:
        return special.betainc(self.dfd / 2, self.dfn / 2, self.dfd / (self.dfn * x + self.dfd))


@family("invgauss")
class InverseGaussian(Positive):
    mu: Any
    is_open = True

    def log_density(self, x: Any) -> Any:
        return -(math.log(2 * math.pi) + 3 * np.log(x) + (x / self.mu - 1) ** 2 / x) / 2

    def _reflected(self, x: Any) -> Any:
        return np.exp(2 / self.mu + special.log_ndtr(-(x / self.mu + 1) / np.sqrt(x)))

    def cdf(self, x: Any) -> Any:
        return special.ndtr((x / self.mu - 1) / np.sqrt(x)) + self._reflected(x)

    def sf(self, x: Any) -> Any:
        return special.ndtr((1 - x / self.mu) / np.sqrt(x)) - self._reflected(x)
