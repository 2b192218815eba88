"""Square linear systems, inverses and powers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from adlab.library.core import is_known, normal_axes, select, static
from adlab.library.numpy.linalg.determinants import cramer, is_two_by_two
from adlab.library.numpy.linalg.lu import factor_constant, solve_factored
from adlab.library.numpy.linalg.matrices import as_square, each_matrix, inexact_type, magnitude
from adlab.library.numpy.linalg.triangular import has_zero_on_diagonal
from adlab.library.numpy.math.products import delivered
from adlab.values.registry import implements


def regular_factors(a: Any) -> Any:
    lu, pivots = factor_constant(a)
    if has_zero_on_diagonal(lu):
        raise LinAlgError("Singular matrix")
    return lu, pivots


def solve_one(a: Any, b: Any) -> Any:
    return solve_factored(a, *regular_factors(a), b, False)


def solve_each(solver: Any, a: Any, b: Any, order: Any = "C") -> Any:
    """`solver` takes two matrices. A `b` with one axis is a vector, and otherwise a stack of matrices."""
    b = np.asarray(b)
    if b.ndim == 1:
        return solve_each(solver, a, b[:, None])[..., 0]
    if b.ndim == 0 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: the shapes {a.shape} and {b.shape} do not match")
    return each_matrix(lambda m, rhs: (solver(m, rhs),), (a, b), (b.shape[-2:], inexact_type(a, b)), order=order)[0]


@implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    return solve_each(solve_one, as_square(a), b)


def _eliminated(a: Any) -> Any:
    """The entries of a 2 by 2 inverse, as LAPACK finds them."""
    swaps = magnitude(a[1, 0]) > magnitude(a[0, 0])
    pivot, beside = select(swaps, a[1, 0], a[0, 0]), select(swaps, a[1, 1], a[0, 1])
    multiplier = select(swaps, a[0, 0], a[1, 0]) / pivot
    corner = select(swaps, a[0, 1], a[1, 1]) - multiplier * beside
    if pivot == 0 or corner == 0:
        raise LinAlgError("Singular matrix")
    r, s = -multiplier / corner, 1 / corner
    p, q = (1 - beside * r) / pivot, -beside * s / pivot
    return select(swaps, q, p), select(swaps, p, q), select(swaps, s, r), select(swaps, r, s)


def _invert(a: Any) -> Any:
    if not is_two_by_two(a):
        return (solve_one(a, np.eye(len(a), dtype=a.dtype)),)
    det = cramer(a)
    if 1e-150 < magnitude(det) < 1e150:  # Cramer's rule is quicker, but it and its derivative have less range.
        p, q, r, s = a[1, 1] / det, -a[0, 1] / det, -a[1, 0] / det, a[0, 0] / det
    else:
        p, q, r, s = _eliminated(a)
    return (np.array([[p, q], [r, s]]),)


@implements(np.linalg.inv)
def _inv(a: Any) -> Any:
    a = as_square(a)
    return each_matrix(_invert, (a,), (a.shape[-2:], inexact_type(a)))[0]


@implements(np.linalg.tensorsolve)
def _tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if axes is not None:
        moved = normal_axes(axes, a.ndim)
        a = np.moveaxis(a, moved, tuple(range(-len(moved), 0)))
    shape = a.shape[b.ndim - a.ndim :]
    size = math.prod(shape)
    if a.size != size * size:
        raise LinAlgError("Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])")
    return _solve(a.reshape(size, size), b.ravel()).reshape(shape)


@implements(np.linalg.tensorinv)
def _tensorinv(a: Any, ind: Any = 2) -> Any:
    a, ind = np.asarray(a), static(ind, "`ind`")
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    return _inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    a = as_square(a)
    if not isinstance(n, int | np.integer):
        raise TypeError("exponent must be an integer")
    if a.dtype.kind not in "fc" and not is_known(n):
        n = static(n, "the power of an integer matrix")  # Its sign decides the dtype.
    if n == 1:
        return a
    if n == 0:
        return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    base = _inv(a) if n < 0 else a.copy()
    power, remaining = base, abs(n) - 1
    while remaining:
        if remaining % 2:
            power = power @ base
        remaining //= 2
        if remaining:
            base = base @ base
    return power


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Any, *, out: Any = None) -> Any:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1], out)
    first, last = np.asarray(arrays[0]), np.asarray(arrays[-1])
    if not (1 <= first.ndim <= 2 and 1 <= last.ndim <= 2 and all(np.ndim(a) == 2 for a in arrays[1:-1])):
        raise LinAlgError("Array must be two-dimensional")
    # Starting from the thinner end keeps every partial product thin.
    if first.ndim == 1 or (last.ndim == 2 and len(first) <= last.shape[1]):
        for a in arrays[1:-1]:
            first = first @ a
    else:
        for a in arrays[1:-1][::-1]:
            last = a @ last
    return delivered(first @ last, out)
