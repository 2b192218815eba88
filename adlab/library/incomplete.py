"""The incomplete gamma and beta functions, whose derivatives by their shapes have no closed form.

SciPy gives the value. The derivatives are those of a series or a continued fraction that equals the
function up to a constant, so that every order is right.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adlab.library.core import detach, is_known, scalar_op, select
from adlab.library.ufuncs import kernel

_LARGEST_SHAPE = 1e10


def _terms(shape: Any) -> Any:
    """Fixed in advance: at a whole shape a fraction's value stops changing before its derivative does."""
    return 100 + np.int64(9 * np.sqrt(np.minimum(shape, _LARGEST_SHAPE)))


def _if_converged(value: Any, shape: Any) -> Any:
    return value * select(shape <= _LARGEST_SHAPE, 1.0, math.nan)


def _gamma_expansion(a: Any, x: Any) -> Any:
    tail = np.float64(0)
    if x < a + 4:
        for k in range(_terms(a), -1, -1):
            tail = (1 + x * tail) / (a + k)
    else:
        for k in range(_terms(a), 0, -1):
            tail = k * (k - a) / (x + 2 * k + 1 - a - tail)
        tail = -1 / (x + 1 - a - tail)
    return _if_converged(tail * np.exp(a * np.log(x) - x - special.gammaln(a)), a)


def _beta_fraction(a: Any, b: Any, x: Any, y: Any) -> Any:
    """The incomplete beta function over x**a * y**b / beta(a, b), where y = 1 - x. Past the bulk, less one."""
    is_left = x < (a + 1) / (a + b + 2)
    a, b, x = select(is_left, a, b), select(is_left, b, a), select(is_left, x, y)
    tail = np.float64(1)
    for k in range(_terms(a + b), -1, -1):
        even = (k + 1) * (b - k - 1) * x / ((a + 2 * k + 1) * (a + 2 * k + 2))
        tail = 1 - (a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1) * (1 + even / tail))
    return _if_converged(select(is_left, 1.0, -1.0) / (a * tail), a + b)


def _beta_expansion(a: Any, b: Any, x: Any) -> Any:
    return np.exp(a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b)) * _beta_fraction(a, b, x, 1 - x)


def log1p_square(x: Any) -> Any:
    """log(1 + x * x). Far out the square would overflow, and long before that its adjoint would underflow."""
    is_far = abs(x) > 1e8
    return np.log1p(select(~is_far, x * x, 0)) + 2 * np.log(select(is_far, abs(x), 1))


def _student_expansion(df: Any, t: Any) -> Any:
    density = np.exp(-(df + 1) / 2 * log1p_square(t / np.sqrt(df)) - special.betaln(df / 2, 0.5)) / np.sqrt(df)
    return t / 2 * density * _beta_fraction(np.float64(0.5), df / 2, t * t / (df + t * t), df / (df + t * t))


def _with_shape_derivatives(op: str, expansion: Any, low: float, high: float) -> Any:
    """At and beyond `low` and `high` the function does not depend on the shapes."""

    def function(*operands: Any) -> Any:
        *shapes, x = map(np.float64, operands)
        if is_known(tuple(shapes)):
            return scalar_op(op, *shapes, x)
        value = scalar_op(op, *map(detach, shapes), x)
        like = value
        if (x > low) & (x < high) & (value == value) & np.isfinite(sum(shapes)):
            like = expansion(*shapes, x)
        return detach(value, like)

    return function


kernel(special.gammainc, kinds="f")(_with_shape_derivatives("gammainc", _gamma_expansion, 0, math.inf))
kernel(special.gammaincc, kinds="f")(
    _with_shape_derivatives("gammaincc", lambda a, x: -_gamma_expansion(a, x), 0, math.inf)
)
kernel(special.betainc, kinds="f")(_with_shape_derivatives("betainc", _beta_expansion, 0, 1))
kernel(special.betaincc, kinds="f")(_with_shape_derivatives("betaincc", lambda *given: -_beta_expansion(*given), 0, 1))
kernel(special.stdtr, kinds="f")(_with_shape_derivatives("stdtr", _student_expansion, -math.inf, math.inf))
