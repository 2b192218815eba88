"""The derivatives of a distribution's methods so far out that the chain rule through their formulas leaves the range.

The slope by `scale` is z times that by z, and the slope of a logarithm is a density over a probability. Either may be
an ordinary number where its parts underflow. There a formula in logarithms stands in, for the derivative alone.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adlab.library.core import detach, select

_LOWEST_LOGARITHM = -600.0
_TINY = 1e-100


def with_tail_slopes(name: str, standard: Any, value: Any, offset: Any, scale: Any) -> Any:
    """`value` is that of the method `name` at `offset`, which is x less `loc`."""
    like, z = value, offset / scale
    low, high = standard.support()
    is_inside = (z >= low if standard.is_discrete else z > low) & (z < high)
    if name in ("logcdf", "logsf") and hasattr(standard, "log_small_tail") and is_inside & (value < _LOWEST_LOGARITHM):
        like = standard.log_small_tail(np.floor(z) if standard.is_discrete else z)
    if name != "logpdf" and hasattr(standard, "far_start") and is_inside & (abs(z) > standard.far_start()):
        like = _heavy_tail(name, standard, np.log(abs(offset)) - np.log(scale), z > 0, scale)
    if name == "pdf" and hasattr(standard, "leading_power") and is_inside & (z < _TINY):
        change = standard.leading_power() * (np.log(offset) - np.log(scale) - np.log(detach(z)))
        like = np.exp(standard.log_density(detach(z)) + change - np.log(scale))
    return detach(value, like)


def _heavy_tail(name: str, standard: Any, log_z: Any, is_above: Any, scale: Any) -> Any:
    if name == "pdf":
        return np.exp(standard.log_far_density(log_z) - np.log(scale))
    log_tail = standard.log_far_tail(log_z)
    if is_above != name.endswith("sf"):
        return -np.exp(log_tail)
    return log_tail if name.startswith("log") else np.exp(log_tail)


class PowerTail:
    """Beyond `far_start` the tail is a power of z: `power_tail` gives the logarithm of its factor, and its index."""

    def power_tail(self) -> Any:
        raise NotImplementedError

    def far_start(self) -> Any:
        return 1e12

    def log_far_tail(self, log_z: Any) -> Any:
        log_factor, index = self.power_tail()
        return log_factor - index * log_z

    def log_far_density(self, log_z: Any) -> Any:
        return self.log_far_tail(log_z) + np.log(self.power_tail()[1]) - log_z


class ExtremeTail(PowerTail):
    """(1 + c * z) ** (-1 / c), which is heavy only for a positive c."""

    def heaviness(self) -> Any:
        raise NotImplementedError

    def far_start(self) -> Any:
        c = self.heaviness()
        return select(c > 0, 1e12 * np.maximum(1 / c, 1), math.inf)

    def power_tail(self) -> Any:
        c = self.heaviness()
        return -np.log(c) / c, 1 / c
