"""Least squares and the pseudo-inverse. Derivatives hold the rank fixed."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from adlab.library.core import select, tabulate
from adlab.library.numpy.linalg.matrices import (
    adjoint,
    as_matrices,
    as_square,
    constant,
    each_matrix,
    hermitian_from,
    inexact_type,
    real_type,
    where_used,
)
from adlab.library.numpy.linalg.singular import decompose
from adlab.library.primitive import primitive
from adlab.values.registry import implements

_NEGLIGIBLE = 1e-9


def _through_svd(u: Any, weights: Any, vh: Any, b: Any) -> Any:
    return adjoint(vh) @ (weights[:, None] * (adjoint(u) @ b))


def _pullback(a: Any, u: Any, weights: Any, vh: Any, b: Any, x: Any, d_x: Any) -> Any:
    flipped = (adjoint(a), adjoint(vh), weights, adjoint(u))
    d_b = _apply_pseudo_inverse(*flipped, d_x)
    x, b = where_used(x, d_x), where_used(b, d_b)
    from_residual = (b - a @ x) @ adjoint(_apply_pseudo_inverse(a, u, weights, vh, d_b))
    from_null_space = _apply_pseudo_inverse(*flipped, x) @ adjoint(d_x - adjoint(a) @ d_b)
    return from_residual + from_null_space - d_b @ adjoint(x), None, None, None, d_b


@primitive(_pullback)
def _apply_pseudo_inverse(a: Any, u: Any, weights: Any, vh: Any, b: Any) -> Any:
    """The derivative goes straight to `a`, and so holds where singular values repeat."""
    return _through_svd(u, weights, vh, b)


def _inverted(s: Any, rank: Any) -> Any:
    return tabulate(len(s), lambda k: select(k < rank, 1 / select(k < rank, s[k], 1), 0))


def _minimum_norm(a: Any, b: Any, relative: Any, absolute: Any, may_truncate: Any, dtype: Any) -> Any:
    """The solution, the rank and the singular values. `may_truncate` says that the user chose the cutoff."""
    u, s, vh = decompose(a, False, dtype)
    rank = np.sum(s > absolute + relative * np.max(s, initial=0))
    if may_truncate and 0 < rank < len(s) and s[rank] > _NEGLIGIBLE * s[rank - 1]:
        # What is cut off is more than rounding, and matters. This call's vectors alone need a derivative.
        left, values, right = decompose(a, False, dtype)
        return _through_svd(left, _inverted(values, rank), right, b), rank, s
    return _apply_pseudo_inverse(a, constant(u), constant(_inverted(s, rank)), constant(vh), b), rank, s


def least_squares(a: Any, b: Any, cutoff: Any, may_truncate: Any) -> Any:
    """The solution, the squared residual of each column, the rank and the singular values."""
    if b.ndim == 1:
        x, residuals, rank, s = least_squares(a, b[:, None], cutoff, may_truncate)
        return x[:, 0], residuals, rank, s

    def fit(matrix: Any, targets: Any) -> Any:
        x, rank, s = _minimum_norm(matrix, targets, cutoff, 0, may_truncate, inexact_type(a, b))
        misfit = targets - matrix @ x
        return x, np.sum((misfit * np.conj(misfit)).real, 0), rank, s

    dtype = inexact_type(a, b)
    solution, residuals = ((a.shape[1], b.shape[1]), dtype), (b.shape[1:], real_type(dtype))
    return each_matrix(fit, (a, b), solution, residuals, ((), np.dtype(np.int32)), ((min(a.shape),), real_type(dtype)))


@implements(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b, eps = np.asarray(a), np.asarray(b), np.finfo(np.float64).eps
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError("Array must be two-dimensional")
    if len(a) != len(b):
        raise LinAlgError("Incompatible dimensions")
    # LAPACK takes a cutoff outside (0, 1) to mean the unit roundoff.
    cutoff = eps * max(a.shape) if rcond is None else rcond if 0 < rcond < 1 else eps / 2
    x, residuals, rank, s = least_squares(a, b, cutoff, rcond is not None)
    return x, residuals[: len(residuals) if rank == a.shape[1] < len(a) else 0], rank, s


def pseudo_inverse(a: Any, relative: Any, absolute: Any, may_truncate: Any) -> Any:
    """And the rank. `relative` may differ along a stack."""

    def invert(matrix: Any, cutoff: Any) -> Any:
        is_tall = len(matrix) > matrix.shape[1]  # Then the adjoint needs a smaller identity.
        wide = adjoint(matrix) if is_tall else matrix
        identity = np.eye(len(wide), dtype=wide.dtype)
        x, rank, _ = _minimum_norm(wide, identity, cutoff[0, 0].real, absolute, may_truncate, inexact_type(a))
        return adjoint(x) if is_tall else x, rank

    results = ((a.shape[-1], a.shape[-2]), inexact_type(a)), ((), np.dtype(np.int64))
    return each_matrix(invert, (a, np.asarray(relative)[..., None, None]), *results)


@implements(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = ...) -> Any:
    if rcond is not None and rtol is not ...:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    a = hermitian_from(as_square(a)) if hermitian else as_matrices(a)
    chosen = rcond if rtol is ... else rtol
    default = 1e-15 if rtol is ... else max(a.shape[-2:]) * np.finfo(inexact_type(a)).eps
    return pseudo_inverse(a, default if chosen is None else chosen, 0, chosen is not None)[0]
