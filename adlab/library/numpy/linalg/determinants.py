"""Determinants and their logarithms."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg._linalg import SlogdetResult

from adlab.library.core import detach, is_known, tabulate
from adlab.library.numpy.linalg.lu import factor_constant, unchecked_inverse
from adlab.library.numpy.linalg.matrices import adjoint, as_square, each_matrix, inexact_type, real_type
from adlab.library.numpy.linalg.triangular import has_zero_on_diagonal
from adlab.library.numpy.math.products import conjugated
from adlab.library.primitive import primitive
from adlab.values.registry import implements

_SHRINK = 2.0**-512


def is_two_by_two(a: Any) -> Any:
    """Known to be so. This is the only size at which Cramer's rule is as accurate as elimination."""
    return is_known(len(a)) and len(a) == 2


def cramer(a: Any) -> Any:
    return a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0]


def _cofactors(a: Any) -> Any:
    """From their definition, which is slow but holds at a singular matrix."""
    size, cofactors = len(a), np.empty(a.shape, a.dtype)
    for row, column in np.ndindex(size, size):
        cofactors[row, column] = (1 - (row + column) % 2 * 2) * determinant(_without(a, row, column))
    return cofactors


def _without(a: Any, row: Any, column: Any) -> Any:
    size = max(len(a) - 1, 0)
    return tabulate((size, size), lambda i, j: a[i + (i >= row), j + (j >= column)])


def _determinant_pullback(a: Any, lu: Any, pivots: Any, det: Any, d_det: Any) -> Any:
    if has_zero_on_diagonal(lu):
        return d_det * conjugated(_cofactors(a)), None
    return d_det * conjugated(det) * adjoint(unchecked_inverse(a, lu, pivots)), None


@primitive(_determinant_pullback)
def _determinant(a: Any, lu: Any, pivots: Any) -> Any:
    product = a.dtype.type(1)
    for k in range(len(lu)):
        product *= lu[k, k] if pivots[k] == k else -lu[k, k]
        if not 1e-290 < abs(product) < 1e290:  # The factors still to come may bring it back into range.
            sign, logarithm = _sign_and_logarithm(lu, pivots)
            return sign * np.exp(logarithm)
    return product


def determinant(a: Any) -> Any:
    if not is_two_by_two(a):
        return _determinant(a, *factor_constant(a))
    det = cramer(a)
    value = detach(det)
    if not np.isfinite(value):  # The products may overflow where their difference does not.
        value = detach(cramer(a * _SHRINK)) / _SHRINK / _SHRINK
    return detach(value, det)


@implements(np.linalg.det)
def _det(a: Any) -> Any:
    a = as_square(a)
    return each_matrix(lambda m: (determinant(m),), (a,), ((), inexact_type(a)))[0]


def _sign_and_logarithm(lu: Any, pivots: Any) -> Any:
    sign, logarithm = lu.dtype.type(1), np.float64(0)
    for k in range(len(lu)):
        size = abs(lu[k, k])
        if size == 0:
            return lu.dtype.type(0), np.float64(-np.inf)
        sign *= (lu[k, k] / size if lu.dtype.kind == "c" else np.copysign(1, lu[k, k])) * (1 if pivots[k] == k else -1)
        logarithm += np.log(size)
    return sign, logarithm


def _logarithm_pullback(a: Any, lu: Any, pivots: Any, sign: Any, logarithm: Any, d_sign: Any, d_logarithm: Any) -> Any:
    # A complex sign turns with the imaginary part of log(det). A real one is flat.
    seed = d_logarithm + 1j * (d_sign * np.conj(sign)).imag if a.dtype.kind == "c" else d_logarithm
    return seed * adjoint(unchecked_inverse(a, lu, pivots)), None


@primitive(_logarithm_pullback)
def _log_determinant(a: Any, lu: Any, pivots: Any) -> Any:
    return _sign_and_logarithm(lu, pivots)


@implements(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    a = as_square(a)
    dtype = inexact_type(a)
    parts = each_matrix(lambda m: _log_determinant(m, *factor_constant(m)), (a,), ((), dtype), ((), real_type(dtype)))
    return SlogdetResult(*parts)
