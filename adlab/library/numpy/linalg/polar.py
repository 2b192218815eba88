"""The polar decomposition, which is smooth where singular values repeat, although the SVD is not."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from adlab.library.numpy.linalg.eigen import hermitian_eigenpairs
from adlab.library.numpy.linalg.gaps import Spectrum
from adlab.library.numpy.linalg.lu import factor_constant, solve_factored
from adlab.library.numpy.linalg.matrices import adjoint
from adlab.library.numpy.linalg.singular import decompose
from adlab.library.primitive import primitive


def _lyapunov_pullback(p: Any, q: Any, dtype: Any, x: Any, d_x: Any) -> Any:
    d_q = _lyapunov(p, d_x, dtype)
    return -(d_q @ adjoint(x) + adjoint(x) @ d_q), d_q


@primitive(_lyapunov_pullback)
def _lyapunov(p: Any, q: Any, dtype: Any) -> Any:
    """The x for which `p @ x + x @ p == q`, where p is Hermitian. Of a real q, only the skew part counts."""
    values, vectors = hermitian_eigenpairs(p, True, dtype)
    turned, sums = adjoint(vectors) @ q @ vectors, values[:, None] + values
    if q.dtype.kind != "c":
        turned = (turned - turned.T) / 2
        np.fill_diagonal(sums, np.inf)
    return vectors @ (turned / sums) @ adjoint(vectors)


def _pullback(a: Any, dtype: Any, q: Any, s: Any, d_q: Any, d_s: Any) -> Any:
    # One zero singular value leaves a real square matrix's factor a choice of two, and otherwise a continuum.
    is_square = len(a) == a.shape[1]
    if np.any(d_q) and np.sum(s <= Spectrum(s, dtype).tie) > int(is_square and a.dtype.kind != "c"):
        raise LinAlgError("the polar factor of a matrix of deficient rank has no derivative")
    p, along = stretch(a, q), adjoint(q) @ d_q
    d_a = q @ _lyapunov(p, along - adjoint(along), dtype)
    if not is_square:
        d_a += adjoint(solve_factored(p, *factor_constant(p), adjoint(d_q - q @ along), False))
    return (d_a,)


@primitive(_pullback)
def _rotation(a: Any, dtype: Any) -> Any:
    """Also the singular values, for the pullback alone."""
    u, s, vh = decompose(a, False, dtype)
    return u @ vh, s


def rotation(a: Any, dtype: Any) -> Any:
    """The nearest matrix with orthonormal columns, or rows if `a` is wide."""
    return _rotation(a, dtype)[0] if len(a) >= a.shape[1] else adjoint(_rotation(adjoint(a), dtype)[0])


def stretch(a: Any, q: Any) -> Any:
    """The Hermitian p for which `a == q @ p`."""
    p = adjoint(q) @ a
    return (p + adjoint(p)) / 2
