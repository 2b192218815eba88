"""The waiting times of `scipy.stats`: the gamma distribution and its kin, and those with a simple hazard."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adlab.library.families import Lifetime, Positive, family
from adlab.library.special import special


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
