"""Banded linear systems. Diagonal `i - j` of the matrix is row `above + i - j` of its band."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from adlab.library.numpy.linalg.matrices import as_matrices, where_used
from adlab.library.numpy.linalg.routines import for_writing, leading, routine, run
from adlab.library.numpy.linalg.solving import solve_each
from adlab.library.numpy.math.products import conjugated
from adlab.library.primitive import primitive
from adlab.library.scipy.linalg.inputs import finite, overwriting
from adlab.values.registry import implements


def _columns(size: Any, offset: Any) -> Any:
    """The columns in which diagonal `offset` has an entry, and the rows of those entries."""
    length, first = max(size - abs(offset), 0), max(-offset, 0)
    return slice(first, first + length), slice(first + offset, first + offset + length)


def _adjoint_band(band: Any, above: Any) -> Any:
    flipped = np.zeros_like(band)
    for k in range(len(band)):
        columns, rows = _columns(band.shape[1], k - above)
        flipped[len(band) - 1 - k, rows] = conjugated(band[k, columns])
    return flipped


def _pullback(band: Any, b: Any, above: Any, x: Any, d_x: Any) -> Any:
    d_b, d_band = _solve(_adjoint_band(band, above), d_x, len(band) - 1 - above), np.zeros_like(band)
    x = where_used(x, d_x)
    for k in range(len(band)):
        columns, rows = _columns(len(x), k - above)
        d_band[k, columns] = -np.sum(d_b[rows] * conjugated(x[columns]), 1)
    return d_band, d_b


@primitive(_pullback)
def _solve(band: Any, b: Any, above: Any) -> Any:
    size, below, x = len(b), len(band) - 1 - above, for_writing(b)
    if size == 0:
        return x
    if below == 1 and above == 1:
        diagonals = band[2, :-1].copy(), band[1].copy(), band[0, 1:].copy()
        info = run(routine(b, "gtsv"), size, b.shape[1], *diagonals, x, leading(x)) if b.shape[1] else 0
    else:
        factors = np.zeros((below + len(band), size), band.dtype, "F")  # Pivoting fills in `below` more diagonals.
        factors[below:] = band
        pivots = np.empty(size, np.int32)
        info = run(routine(b, "gbsv"), size, below, above, b.shape[1], factors, len(factors), pivots, x, leading(x))
    if info != 0:
        raise LinAlgError("singular matrix")
    return x


@implements(linalg.solve_banded)
def _solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: Any = False, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    (below, above), bands = l_and_u, as_matrices(finite(ab, check_finite))
    if below < 0 or above < 0 or below + above + 1 != bands.shape[-2]:
        raise ValueError("invalid values for the number of lower and upper diagonals: l+u+1 must equal ab.shape[0]")
    x = solve_each(lambda band, rhs: _solve(band, rhs, above), bands, finite(b, check_finite), "F")
    return overwriting(b, overwrite_b, x)
