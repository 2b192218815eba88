"""LU factorisation with partial pivoting, and solving with it."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.core import tabulate
from adlab.library.numpy.linalg.matrices import adjoint, constant, is_small, magnitude, where_used
from adlab.library.numpy.linalg.routines import for_writing, leading, routine, run
from adlab.library.numpy.linalg.triangular import divide_by_adjoint, solve_triangular, substitute
from adlab.library.numpy.math.products import conjugated
from adlab.library.primitive import primitive


def row_order(pivots: Any, count: Any) -> Any:
    """The `rows` for which `a[rows] == l @ u`. Step k of the factorisation swapped rows k and `pivots[k]`."""
    rows = tabulate(count, lambda k: k)
    for k in range(len(pivots)):
        rows[k], rows[pivots[k]] = rows[pivots[k]], rows[k]
    return rows


def _factor_pullback(a: Any, lu: Any, pivots: Any, d_lu: Any) -> Any:
    # A rectangular matrix is the corner of a square one whose factors go on as the identity.
    (height, width), size = a.shape, max(a.shape)
    square, seed = np.eye(size, dtype=a.dtype), np.zeros((size, size), a.dtype)
    square[:height, :width], seed[:height, :width] = lu, d_lu
    lower, upper = np.tril(square, -1) + np.eye(size), np.triu(square)
    middle = np.tril(adjoint(lower) @ seed, -1) + np.triu(seed @ adjoint(upper))
    permuted = divide_by_adjoint(solve_triangular(adjoint(lower), middle, False, True), upper, False)
    d_a = np.empty_like(a)
    d_a[row_order(pivots, height)] = permuted[:height, :width]
    return (d_a,)


@primitive(_factor_pullback)
def factor(a: Any) -> Any:
    """Both factors in one matrix, and the pivots, counted from 0. A singular matrix has a zero on the diagonal."""
    lu, pivots = for_writing(a), np.empty(min(a.shape), np.int32)
    if is_small(a.shape[0]) and is_small(a.shape[1]):
        _eliminate(lu, pivots)
        return lu, pivots
    run(routine(a, "getrf"), *a.shape, lu, leading(lu), pivots)
    return lu, pivots - 1


def _eliminate(lu: Any, pivots: Any) -> None:
    height, width = lu.shape
    for k in tuple(range(len(pivots))):
        best, largest = k, magnitude(lu[k, k])
        for i in tuple(range(k + 1, height)):
            if magnitude(lu[i, k]) > largest:
                best, largest = i, magnitude(lu[i, k])
        pivots[k] = best
        for j in tuple(range(width)):
            lu[k, j], lu[best, j] = lu[best, j], lu[k, j]
        pivot = lu[k, k] if largest != 0 else lu.dtype.type(1)
        for i in tuple(range(k + 1, height)):
            lu[i, k] /= pivot
            for j in tuple(range(k + 1, width)):
                lu[i, j] -= lu[i, k] * lu[k, j]


def factor_constant(a: Any) -> Any:
    """For `solve_factored` and the determinants, whose derivatives go straight to `a`."""
    return factor(constant(a))


def _solve_pullback(a: Any, lu: Any, pivots: Any, b: Any, transposed: Any, x: Any, d_x: Any) -> Any:
    d_b = conjugated(solve_factored(a.T, lu, pivots, conjugated(d_x), not transposed))
    return -(d_b @ adjoint(where_used(x, d_x))), None, d_b


@primitive(_solve_pullback)
def solve_factored(a: Any, lu: Any, pivots: Any, b: Any, transposed: Any) -> Any:
    """Solve `a @ x == b`, given the factors of `a`, or of `a.T` if `transposed`. A singular `a` gives infinities."""
    rows = row_order(pivots, len(lu))
    if not transposed:
        x = tabulate(b.shape[::-1], lambda j, i: b[rows[i], j]).T
        substitute(lu, x, True, True)
        substitute(lu, x, False, False)
        return x
    permuted, x = for_writing(b), np.empty(b.shape, b.dtype, "F")
    substitute(lu.T, permuted, True, False)
    substitute(lu.T, permuted, False, True)
    x[rows] = permuted
    return x


def unchecked_inverse(a: Any, *factors: Any) -> Any:
    """Infinite or NaN if `a` is singular. Pass the factors if they are at hand."""
    return solve_factored(a, *(factors or factor_constant(a)), np.eye(len(a), dtype=a.dtype), False)
