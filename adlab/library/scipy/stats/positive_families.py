"""The waiting times of `scipy.stats`: the gamma distribution's kin, simple hazards, and extreme values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adlab.library.core import select
from adlab.library.scipy.special.functions import box_cox, box_cox_logarithm, special
from adlab.library.scipy.special.incomplete import log_beta_tail, log_gamma_tail
from adlab.library.scipy.stats.families import Lifetime, Maximum, Positive, family, log1m_exp
from adlab.library.scipy.stats.tails import ExtremeTail, PowerTail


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

    def isf(self, q: Any) -> Any:
        return special.gammainccinv(self.a, q)

    def log_small_tail(self, x: Any) -> Any:
        return log_gamma_tail(self.a, x)

    def leading_power(self) -> Any:
        return self.a - 1


@family("invgamma")
class InverseGamma(Positive, PowerTail):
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

    def isf(self, q: Any) -> Any:
        return 1 / special.gammaincinv(self.a, q)

    def log_small_tail(self, x: Any) -> Any:
        return log_gamma_tail(self.a, 1 / x)

    def power_tail(self) -> Any:
        return -special.gammaln(self.a + 1), self.a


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

    def isf(self, q: Any) -> Any:
        return 2 * special.gammainccinv(self.df / 2, q)

    def log_small_tail(self, x: Any) -> Any:
        return log_gamma_tail(self.df / 2, x / 2)

    def leading_power(self) -> Any:
        return self.df / 2 - 1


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

    def log_small_tail(self, x: Any) -> Any:
        return self.c * np.log(x) if x < 1 else self.logsf(x)

    def leading_power(self) -> Any:
        return self.c - 1


@family("rayleigh")
class Rayleigh(Lifetime):
    is_open = True

    def log_density(self, x: Any) -> Any:
        return np.log(x) - x * x / 2

    def logsf(self, x: Any) -> Any:
        return -x * x / 2

    def at_hazard(self, hazard: Any) -> Any:
        return np.sqrt(2 * hazard)

    def log_small_tail(self, x: Any) -> Any:
        return 2 * np.log(x) - math.log(2) if x < 1 else self.logsf(x)


@family("pareto")
class Pareto(Lifetime, PowerTail):
    b: Any

    def support(self) -> Any:
        return 1.0, math.inf

    def log_density(self, x: Any) -> Any:
        return np.log(self.b) - (self.b + 1) * np.log(x)

    def logsf(self, x: Any) -> Any:
        return -self.b * np.log(x)

    def at_hazard(self, hazard: Any) -> Any:
        return np.exp(hazard / self.b)

    def power_tail(self) -> Any:
        return 0.0, self.b


@family("genpareto")
class GeneralisedPareto(Lifetime, ExtremeTail):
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

    def heaviness(self) -> Any:
        return self.c


@family("genextreme")
class GeneralisedExtreme(Maximum, ExtremeTail):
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

    def isf(self, q: Any) -> Any:
        return -special.boxcox(-np.log1p(-q), self.c)

    def heaviness(self) -> Any:
        return -self.c

    def log_small_tail(self, x: Any) -> Any:
        return self.logcdf(x) if x < 0 else box_cox_logarithm(-x, self.c)


@family("f")
class Fisher(Positive, PowerTail):
    dfn: Any
    dfd: Any

    def log_density(self, x: Any) -> Any:
        a, b, ratio = self.dfn / 2, self.dfd / 2, self.dfn / self.dfd
        return a * np.log(ratio) + special.xlogy(a - 1, x) - (a + b) * np.log1p(ratio * x) - special.betaln(a, b)

    def _tail(self, x: Any) -> Any:
        """The probability on the side of x that is away from 1. The other side's argument may round to 1."""
        is_left, total = x < 1, self.dfn * x + self.dfd
        near, far = select(is_left, self.dfn, self.dfd), select(is_left, self.dfd, self.dfn)
        return special.betainc(near / 2, far / 2, select(is_left, self.dfn * x, self.dfd) / total)

    def cdf(self, x: Any) -> Any:
        tail = self._tail(x)
        return select(x < 1, tail, 1 - tail)

    def sf(self, x: Any) -> Any:
        tail = self._tail(x)
        return select(x < 1, 1 - tail, tail)

    def log_small_tail(self, x: Any) -> Any:
        total = self.dfn * x + self.dfd
        return log_beta_tail(self.dfn / 2, self.dfd / 2, self.dfn * x / total, self.dfd / total)

    def leading_power(self) -> Any:
        return self.dfn / 2 - 1

    def far_start(self) -> Any:
        return 1e12 * (1 + self.dfd * self.dfd / self.dfn)

    def power_tail(self) -> Any:
        b = self.dfd / 2
        return b * np.log(self.dfd / self.dfn) - np.log(b) - special.betaln(self.dfn / 2, b), b


@family("invgauss")
class InverseGaussian(Positive):
    mu: Any
    is_open = True

    def log_density(self, x: Any) -> Any:
        return -(math.log(2 * math.pi) + 3 * np.log(x) + (x / self.mu - 1) ** 2 / x) / 2

    def _log_reflected(self, x: Any) -> Any:
        return 2 / self.mu + special.log_ndtr(-(x / self.mu + 1) / np.sqrt(x))

    def logcdf(self, x: Any) -> Any:
        return np.logaddexp(special.log_ndtr((x / self.mu - 1) / np.sqrt(x)), self._log_reflected(x))

    def logsf(self, x: Any) -> Any:
        direct = special.log_ndtr((1 - x / self.mu) / np.sqrt(x))
        return direct + log1m_exp(self._log_reflected(x) - direct)

    def cdf(self, x: Any) -> Any:
        return np.exp(self.logcdf(x))

    def sf(self, x: Any) -> Any:
        return np.exp(self.logsf(x))
