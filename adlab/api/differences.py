"""Finite differences that estimate their own error, and notice where a function is not smooth."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

_SHRINK = 8


@dataclass(frozen=True)
class Slope:
    value: float
    error: float
    is_kink: bool


def slope_at_zero(along: Callable[[float], float], eps: float) -> Slope:
    """Central differences at shrinking steps, of which the two that agree best are believed.

    `eps` is the precision of the arithmetic. `along` gives NaN outside the function's domain.
    """
    middle = along(0.0)
    steps = [eps**0.2 / _SHRINK**k for k in range(7 if eps < 1e-10 else 4)]
    sides = [((along(h) - middle) / h, (middle - along(-h)) / h) for h in steps]
    best, is_kink, growth = Slope(math.nan, math.inf, False), False, None
    for h, (wide, narrow) in zip(steps[1:], itertools.pairwise(sides), strict=True):
        noise = 4 * eps * abs(middle) / h
        value, gap = sum(narrow) / 2, abs(narrow[0] - narrow[1])
        # As the step shrinks, the two sides of a smooth function close in. At a kink they stay apart, and at a
        # jump or a cusp they part at a steady rate, which is what tells those from cancellation.
        if gap > 100 * noise and gap > math.sqrt(eps) * abs(value) * 100:
            before, growth = growth, gap / (abs(wide[0] - wide[1]) or gap / _SHRINK**2)
            is_steady = growth < 1.5 * _SHRINK and (before is None or 0.5 < growth / before < 2)
            is_kink = growth > 0.5 and (growth < 1.3 or is_steady)
        # Rounding the argument to the step's grid errs in proportion to the slope.
        error = abs(value - sum(wide) / 2) + noise + eps * abs(value) / h
        if error < best.error:
            best = Slope(value, error, False)
    return Slope(best.value, best.error, is_kink)
