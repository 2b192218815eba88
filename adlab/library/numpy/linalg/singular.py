"""The singular value decomposition, rank and condition number."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import SVDResult

from adlab.library.broadcasting import map_elements
from adlab.library.core import select, static, tabulate
from adlab.library.numpy.linalg.bases import onto_leading_columns, turning, with_fixed_phase
from adlab.library.numpy.linalg.eigen import hermitian_eigenpairs
from adlab.library.numpy.linalg.gaps import Spectrum, largest, refuse_tie, seed_lengths
from adlab.library.numpy.linalg.lu import unchecked_inverse
from adlab.library.numpy.linalg.matrices import (
    adjoint,
    all_finite,
    as_matrices,
    as_square,
    each_matrix,
    inexact_type,
    real_type,
)
from adlab.library.numpy.linalg.routines import for_writing, leading, require_workspace, routine, run_with_workspace
from adlab.library.primitive import primitive
from adlab.values.registry import implements


def _run(a: Any, job: Any) -> Any:
    """`job` is "A" for all the vectors, "S" for those that have a singular value, or "N" for none."""
    (height, width), count = a.shape, min(a.shape)
    left, right = a.shape if job == "A" else (count, count) if job == "S" else (0, 0)
    require_workspace(4 * count + max(left, right), 0 if job == "N" else 6 if a.dtype.kind == "c" else 4, count)
    is_finite = all_finite(a)
    if not is_finite and (job != "N" or np.any(np.isnan(a))):  # LAPACK may never return.
        raise LinAlgError("SVD did not converge")
    # LAPACK leaves these as they are if `a` is empty.
    u, vh = np.eye(left, height, dtype=a.dtype).T, np.eye(width, right, dtype=a.dtype).T
    s, integers = np.full(count, np.nan), np.empty(8 * count + 1, np.int32)
    reals = (np.empty(count * (5 * count + 2 * max(a.shape) + 7) + 1),) if a.dtype.kind == "c" else ()
    args = (job, height, width, for_writing(a), leading(a), s, u, leading(u), vh, leading(vh))
    if count and is_finite and run_with_workspace(routine(a, "gesdd"), args, (a.dtype,), (*reals, integers)) != 0:
        raise LinAlgError("SVD did not converge")
    return u, s, vh


def _skew(overlaps: Any) -> Any:
    return (overlaps - adjoint(overlaps)) / 2


def _pullback(a: Any, full: Any, dtype: Any, u: Any, s: Any, vh: Any, d_u: Any, d_s: Any, d_vh: Any) -> Any:
    (height, width), count, v, d_v = a.shape, len(s), adjoint(vh), adjoint(d_vh)
    if full:
        d_u, d_v = onto_leading_columns(u, d_u, count), onto_leading_columns(v, d_v, count)
        u, v = u[:, :count], v[:, :count]
    if a.dtype.kind == "c":
        turn = turning(u, d_u) + turning(v, d_v)
        d_u = with_fixed_phase(u, d_u, turn * (height < width), lambda _: 0)
        d_v = with_fixed_phase(v, d_v, turn * (height >= width), lambda _: 0)
    spectrum, left, right = Spectrum(s, dtype), adjoint(u) @ d_u, adjoint(v) @ d_v
    # Turning both bases together is resisted by the gaps, and turning them against each other by the sums.
    together, against = _skew(left + right), _skew(left - right)
    middle = spectrum.over_gaps(together, seed_lengths(d_u) + seed_lengths(d_v), d_s) + tabulate(
        left.shape, lambda i, j: spectrum.over(select(i != j or a.dtype.kind == "c", against[i, j], 0), s[i] + s[j])
    )
    d_a = u @ middle @ adjoint(v)
    if height > count:
        d_a += map_elements(spectrum.over, d_u - u @ left, s) @ adjoint(v)
    if width > count:
        d_a += u @ adjoint(map_elements(spectrum.over, d_v - v @ right, s))
    return (d_a,)


def _precondition(
    used: Any, a: Any, full: Any, dtype: Any, u: Any, s: Any, vh: Any, d_u: Any, d_s: Any, d_vh: Any
) -> None:
    spectrum, count = Spectrum(s, dtype), len(s)
    if count == 0 or (s[-1] > spectrum.tie and not spectrum.has_close_values()):
        return
    left, right = seed_lengths(d_u), seed_lengths(d_vh.T)
    weights = left[:count] + right[:count]
    overlaps = adjoint(u[:, :count]) @ d_u[:, :count] + vh[:count] @ adjoint(d_vh[:count])
    spectrum.refuse_doubtful(u, _skew(overlaps), weights, d_s, used[1])
    # Zeros are also tied with the null space of a rectangular matrix, and each leaves a complex vector's phase free.
    is_real_square = len(u) == vh.shape[1] and a.dtype.kind != "c"
    if count > is_real_square and s[-1 - is_real_square] <= spectrum.tie:
        heaviest, steepest, null = largest(weights), largest(d_s), largest(left[count:]) + largest(right[count:])
        for k in range(count):
            is_idle = spectrum.is_rounding(weights[k] + null, heaviest) and abs(d_s[k]) <= spectrum.accuracy * steepest
            # An exact zero may be one of f too, which hides from every seed that the vectors are used.
            if s[k] <= spectrum.tie and not (is_idle and (s[k] > 0 or not used[1])):
                refuse_tie()


@primitive(_pullback, ((0, 2), _precondition))
def decompose(a: Any, full: Any, dtype: Any) -> Any:
    """`a` is in double precision. `dtype` is the user's, by which ties are judged."""
    return _run(a, "A" if full else "S")


def _values_pullback(a: Any, dtype: Any, s: Any, d_s: Any) -> Any:
    u, _, vh = decompose(a, False, dtype)
    spectrum = Spectrum(s, dtype)
    return ((spectrum.holding_idle(u, d_s, True) * d_s) @ spectrum.holding_idle(vh.T, d_s, True).T,)


@primitive(_values_pullback)
def _singular_values(a: Any, dtype: Any) -> Any:
    return _run(a, "N")[1]


def _decompose_hermitian(a: Any, dtype: Any) -> Any:
    values, vectors = hermitian_eigenpairs(a, True, dtype)
    order = np.argsort(np.abs(values))[::-1]
    u, values = vectors[:, order], values[order]
    return u, np.abs(values), adjoint(u * np.copysign(1, values))


@implements(np.linalg.svd)
def _svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    a = as_square(a) if hermitian else as_matrices(a)
    (height, width), dtype, full = a.shape[-2:], inexact_type(a), static(full_matrices, "`full_matrices`")
    count = min(height, width)
    values = ((count,), real_type(dtype))
    if not static(compute_uv, "`compute_uv`"):
        if hermitian:
            return each_matrix(lambda m: (_decompose_hermitian(m, dtype)[1],), (a,), values)[0]
        return each_matrix(lambda m: (_singular_values(m, dtype),), (a,), values)[0]
    results = ((height, height if full else count), dtype), values, ((width if full else count, width), dtype)
    if hermitian:
        return SVDResult(*each_matrix(lambda m: _decompose_hermitian(m, dtype), (a,), *results))
    return SVDResult(*each_matrix(lambda m: decompose(m, full, dtype), (a,), *results))


@implements(np.linalg.svdvals)
def _svdvals(x: Any) -> Any:
    return _svd(x, compute_uv=False)


@implements(np.linalg.matrix_rank)
def _matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = np.asarray(A)
    if a.ndim < 2:
        return int(np.any(a != 0))
    s = _svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        tol = np.max(s, -1, initial=0) * (max(a.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol)
    return np.sum(s > np.asarray(tol)[..., None], -1)


@implements(np.linalg.cond)
def _cond(x: Any, p: Any = None) -> Any:
    a, p = as_matrices(x), p if isinstance(p, float) else static(p, "`p`")
    if a.shape[-1] * a.shape[-2] == 0:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        s = _svdvals(a)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        (inverse,) = each_matrix(lambda m: (unchecked_inverse(m),), (as_square(a),), (a.shape[-2:], inexact_type(a)))
        ratio = np.linalg.norm(a, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1))
    return np.where(np.isnan(ratio) & ~np.any(np.isnan(a), (-2, -1)), np.inf, ratio)[()]
