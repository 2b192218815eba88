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


def _gamma_fraction(a: Any, x: Any) -> Any:
    """The incomplete gamma function over x**a * exp(-x) / gamma(a). Past the bulk, less one."""
    tail = np.float64(0)
    if x < a + 4:
        for k in range(_terms(a), -1, -1):
            tail = (1 + x * tail) / (a + k)
    else:
        for k in range(_terms(a), 0, -1):
            tail = k * (k - a) / (x + 2 * k + 1 - a - tail)
        tail = -1 / (x + 1 - a - tail)
    return _if_converged(tail, a)


def _log_gamma_factor(a: Any, x: Any) -> Any:
    return a * np.log(x) - x - special.gammaln(a)


def _gamma_expansion(a: Any, x: Any) -> Any:
    return _gamma_fraction(a, x) * np.exp(_log_gamma_factor(a, x))


def log_gamma_tail(a: Any, x: Any) -> Any:
    """Of the side that is away from the bulk."""
    return np.log(abs(_gamma_fraction(a, x))) + _log_gamma_factor(a, x)


def _beta_fraction(a: Any, b: Any, x: Any, y: Any) -> Any:
    """The incomplete beta function over x**a * y**b / beta(a, b), where y = 1 - x. Past the bulk, less one.

    This is DiDonato and Morris's fraction, which keeps its digits where one shape is huge and x is nearly 1.
    """
    is_left = x * (b + 1) < y * (a + 1)
    a, b, x, y = select(is_left, a, b), select(is_left, b, a), select(is_left, x, y), select(is_left, y, x)
    gap, tail = a * y - b * x + 1, np.float64(0)
    for k in range(_terms(np.minimum(a, b)), 0, -1):
        step = k * (b - k) * x / (a + 2 * k - 1)
        below = k + step + (a + k) / (a + 2 * k + 1) * (gap + k * (1 + y))
        tail = step * (a + k - 1) / (a + 2 * k - 1) * (a + b + k - 1) * x / (below + tail)
    return _if_converged(select(is_left, 1.0, -1.0) / (a / (a + 1) * gap + tail), np.minimum(a, b))


def _log_beta_factor(a: Any, b: Any, x: Any, y: Any) -> Any:
    log_x, log_y = (np.log(x), np.log1p(-x)) if x < 0.5 else (np.log1p(-y), np.log(y))
    return a * log_x + b * log_y - special.betaln(a, b)


def _beta_expansion(a: Any, b: Any, x: Any) -> Any:
    return np.exp(_log_beta_factor(a, b, x, 1 - x)) * _beta_fraction(a, b, x, 1 - x)


def log_beta_tail(a: Any, b: Any, x: Any, y: Any) -> Any:
    """Of the side that is away from the bulk, where y = 1 - x."""
    return np.log(abs(_beta_fraction(a, b, x, y))) + _log_beta_factor(a, b, x, y)


def log1p_square(x: Any) -> Any:
    """log(1 + x * x). Far out the square would overflow, and long before that its adjoint would underflow."""
    is_far = abs(x) > 1e8
    return np.log1p(select(~is_far, x * x, 0)) + 2 * np.log(select(is_far, abs(x), 1))


def log_student_factor(df: Any) -> Any:
    """Far out, Student's tail is this factor over |t|**df."""
    return (df / 2 - 1) * np.log(df) - special.betaln(df / 2, 0.5)


def _student_expansion(df: Any, t: Any) -> Any:
    if abs(t) > 1e12:
        return -np.sign(t) * np.exp(log_student_factor(df) - df * np.log(abs(t)))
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
            like = select((abs(like) < 1e-307) & (x != 0), value, like)  # Its slope by x may not have underflowed yet.
        return detach(value, like)

    return function


kernel(special.gammainc, kinds="f")(_with_shape_derivatives("gammainc", _gamma_expansion, 0, math.inf))
kernel(special.gammaincc, kinds="f")(
    _with_shape_derivatives("gammaincc", lambda a, x: -_gamma_expansion(a, x), 0, math.inf)
)
kernel(special.betainc, kinds="f")(_with_shape_derivatives("betainc", _beta_expansion, 0, 1))
kernel(special.betaincc, kinds="f")(_with_shape_derivatives("betaincc", lambda *given: -_beta_expansion(*given), 0, 1))
kernel(special.stdtr, kinds="f")(_with_shape_derivatives("stdtr", _student_expansion, -math.inf, math.inf))
