"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, EigResult

from adlab.library.core import tabulate
from adlab.library.numpy.linalg.bases import turning, with_fixed_phase
from adlab.library.numpy.linalg.gaps import Spectrum, seed_lengths
from adlab.library.numpy.linalg.lu import unchecked_inverse
from adlab.library.numpy.linalg.matrices import (
    adjoint,
    all_finite,
    as_square,
    each_matrix,
    inexact_type,
    is_real,
    magnitude,
    onto_triangle,
    real_if_exact,
    real_type,
)
from adlab.library.numpy.linalg.routines import for_writing, leading, require_workspace, routine, run_with_workspace
from adlab.library.primitive import primitive
from adlab.library.versions import EIG_GIVES_REALS
from adlab.values.registry import implements

_EDGE = 2.0**459
"""Beyond this, or its reciprocal, `geev` scales the largest entry of a matrix to it."""


def _run_hermitian(a: Any, lower: Any, job: Any) -> Any:
    require_workspace(2 * len(a), 2 if job == "V" else 0, len(a))
    values, vectors = np.empty(len(a)), for_writing(a)
    spaces = (a.dtype, np.float64, np.int32) if a.dtype.kind == "c" else (a.dtype, np.int32)
    args = (job, "L" if lower else "U", len(a), vectors, leading(a), values)
    if run_with_workspace(routine(a, "syevd", "heevd"), args, spaces) != 0:
        raise LinAlgError("Eigenvalues did not converge")
    return values, vectors


def _hermitian_couplings(lower: Any, vectors: Any, d_vectors: Any) -> Any:
    weights = seed_lengths(d_vectors)
    if vectors.dtype.kind == "c":
        row = 0 if lower else len(vectors) - 1
        d_vectors = with_fixed_phase(vectors, d_vectors, turning(vectors, d_vectors), lambda _: row)
    overlaps = adjoint(vectors) @ d_vectors
    return (overlaps - adjoint(overlaps)) / 2, weights


def _hermitian_pullback(a: Any, lower: Any, dtype: Any, w: Any, vectors: Any, d_w: Any, d_vectors: Any) -> Any:
    couplings, weights = _hermitian_couplings(lower, vectors, d_vectors)
    middle = Spectrum(w, dtype).over_gaps(couplings, weights, d_w)
    return (onto_triangle(vectors @ middle @ adjoint(vectors), lower),)


def _hermitian_precondition(
    used: Any, a: Any, lower: Any, dtype: Any, w: Any, vectors: Any, d_w: Any, d_vectors: Any
) -> None:
    spectrum = Spectrum(w, dtype)
    if spectrum.has_close_values():
        couplings, weights = _hermitian_couplings(lower, vectors, d_vectors)
        spectrum.refuse_doubtful(vectors, couplings, weights, d_w, used[0])


@primitive(_hermitian_pullback, ((1,), _hermitian_precondition))
def hermitian_eigenpairs(a: Any, lower: Any, dtype: Any) -> Any:
    """`a` is in double precision. `dtype` is the user's, by which ties are judged."""
    return _run_hermitian(a, lower, "V")


def _values_pullback(a: Any, lower: Any, dtype: Any, values: Any, d_values: Any) -> Any:
    vectors = Spectrum(values, dtype).holding_idle(hermitian_eigenpairs(a, lower, dtype)[1], d_values)
    return (onto_triangle((vectors * d_values) @ adjoint(vectors), lower),)


@primitive(_values_pullback)
def _hermitian_eigenvalues(a: Any, lower: Any, dtype: Any) -> Any:
    return _run_hermitian(a, lower, "N")[0]


def _reads_lower(triangle: Any) -> Any:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return triangle.upper() == "L"


@implements(np.linalg.eigh)
def _eigh(a: Any, UPLO: Any = "L") -> Any:
    a, lower = as_square(a), _reads_lower(UPLO)
    results = (a.shape[-1:], real_type(inexact_type(a))), (a.shape[-2:], inexact_type(a))
    return EighResult(*each_matrix(lambda m: hermitian_eigenpairs(m, lower, inexact_type(a)), (a,), *results))


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    a, lower = as_square(a), _reads_lower(UPLO)
    result = (a.shape[-1:], real_type(inexact_type(a)))
    return each_matrix(lambda m: (_hermitian_eigenvalues(m, lower, inexact_type(a)),), (a,), result)[0]


def _general_couplings(vectors: Any, d_vectors: Any) -> Any:
    # Each vector keeps length 1, and its largest entry stays real.
    along, largest = np.sum(np.conj(vectors) * d_vectors, 0), np.argmax(np.abs(vectors), 0)
    seed = with_fixed_phase(vectors, d_vectors - vectors * along.real, along.imag, lambda j: largest[j])
    return adjoint(vectors) @ seed, seed_lengths(d_vectors)


def _refuse_defective(a: Any, spectrum: Any, vectors: Any, left: Any, is_seeded: Any) -> None:
    """Where eigenvalues merge and share one vector, their slopes are infinite, and only cancel in exact arithmetic.

    Row i of `left` is as long as value i is sensitive. Bad scaling alone makes it long too, and does no harm: then the
    products of its entries with those of the vector stay small, and no other value is near.
    """
    values, limit = spectrum.values, spectrum.accuracy / spectrum.eps
    for i in range(len(a)):
        if not is_seeded[i] and np.any(is_seeded):
            continue
        neighbours, length, products, residual, bound = 0, 0.0, 0.0, 0.0, 0.0
        for j in range(len(a)):
            size, rest = magnitude(left[i, j]), values[i] * left[i, j]
            neighbours += j != i and magnitude(values[j] - values[i]) <= 1e-3 * spectrum.radius
            length, products = length + size, products + size * magnitude(vectors[j, i])
            for k in range(len(a)):
                rest -= left[i, k] * a[k, j]
                bound += magnitude(left[i, k]) * magnitude(a[k, j])
            residual += magnitude(rest)
        # If the vectors of other values are parallel they leave this row undetermined, and the residual shows it.
        is_determined = residual <= spectrum.accuracy * (bound + spectrum.radius * length)
        if not (is_determined and (length if neighbours else products) <= limit):
            raise LinAlgError(
                "adlab cannot differentiate the eigenvalues of a defective matrix, where a repeated one lacks a "
                "vector; use `np.trace`, `np.linalg.det` or `scipy.linalg.expm`, or break the tie"
            )


def _general_pullback(a: Any, dtype: Any, w: Any, vectors: Any, d_w: Any, d_vectors: Any) -> Any:
    if len(a) == 0:
        return (np.zeros_like(vectors),)
    spectrum, dual = Spectrum(np.conj(w), dtype), adjoint(vectors)
    inverse, (couplings, weights) = unchecked_inverse(dual), _general_couplings(vectors, d_vectors)
    _refuse_defective(a, Spectrum(w, dtype), vectors, adjoint(inverse), (d_w != 0) | (weights != 0))
    return (inverse @ (spectrum.over_gaps(couplings, weights, d_w) @ dual),)


def _general_precondition(used: Any, a: Any, dtype: Any, w: Any, vectors: Any, d_w: Any, d_vectors: Any) -> None:
    spectrum = Spectrum(np.conj(w), dtype)
    if spectrum.has_close_values():
        couplings, weights = _general_couplings(vectors, d_vectors)
        spectrum.refuse_doubtful(vectors, couplings, weights, d_w, used[0])


@primitive(_general_pullback, ((1,), _general_precondition))
def _eigenpairs(a: Any, dtype: Any) -> Any:
    """Both are complex."""
    require_workspace(3 * len(a))
    if not all_finite(a):
        raise LinAlgError("Array must not contain infs or NaNs")
    size, is_complex = len(a), a.dtype.kind == "c"
    parts: Any = (np.empty(size, a.dtype),) if is_complex else (np.empty(size), np.empty(size))
    vectors = np.empty(a.shape, a.dtype, "F")
    # Some builds of LAPACK scale a huge or tiny matrix, and forget to scale its eigenvalues back.
    top = np.max(np.abs(a), initial=0)
    scale = top / _EDGE if top > _EDGE else top * _EDGE if 0 < top < 1 / _EDGE else np.float64(1)
    args = ("N", "V", size, for_writing(a / scale), leading(a), *parts, np.empty(1, a.dtype), 1, vectors, leading(a))
    if run_with_workspace(routine(a, "geev"), args, (a.dtype,), (np.empty(2 * size + 1),) if is_complex else ()) != 0:
        raise LinAlgError("Eigenvalues did not converge")
    if is_complex:
        return parts[0] * scale, vectors
    return (parts[0] + 1j * parts[1]) * scale, _unpack_pairs(vectors, parts[1])


def _unpack_pairs(packed: Any, imaginary: Any) -> Any:
    """LAPACK stores the real and imaginary parts of a conjugate pair in adjacent columns."""

    def element(i: Any, j: Any) -> Any:
        if imaginary[j] > 0:
            return packed[i, j] + 1j * packed[i, j + 1]
        return packed[i, j - 1] - 1j * packed[i, j] if imaginary[j] < 0 else packed[i, j] + 0j

    return tabulate(packed.shape, element)


def complex_eigenpairs(a: Any) -> Any:
    dtype = np.result_type(inexact_type(a), np.complex64)
    return each_matrix(lambda m: _eigenpairs(m, dtype), (a,), (a.shape[-1:], dtype), (a.shape[-2:], dtype))


@implements(np.linalg.eig)
def _eig(a: Any) -> Any:
    a = as_square(a)
    values, vectors = complex_eigenpairs(a)
    if EIG_GIVES_REALS and is_real(values, a):
        return EigResult(values.real, vectors.real)
    return EigResult(values, vectors)


@implements(np.linalg.eigvals)
def _eigvals(a: Any) -> Any:
    a = as_square(a)
    values = complex_eigenpairs(a)[0]
    return real_if_exact(values, a) if EIG_GIVES_REALS else values
