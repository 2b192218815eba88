"""The root and the logarithm of a matrix, and the matrix equations of Sylvester and Lyapunov."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adlab.ir.errors import CompileError, Unsupported
from adlab.library.core import python_array
from adlab.library.numpy.linalg.matrices import adjoint, each_matrix, inexact_type, real_if_exact
from adlab.library.primitive import primitive
from adlab.library.scipy.linalg.inputs import finite, square
from adlab.values.registry import implements


def _sylvester_pullback(a: Any, b: Any, q: Any, x: Any, d_x: Any) -> Any:
    d_q = _sylvester(adjoint(a), adjoint(b), d_x)
    return -(d_q @ adjoint(x)), -(adjoint(x) @ d_q), d_q


def _sylvester_by_scipy(a: Any, b: Any, q: Any) -> Any:
    """Runs in Python. SciPy would raise for a seed that is not finite."""
    is_finite = all(np.isfinite(matrix).all() for matrix in (a, b, q))
    return linalg.solve_sylvester(a, b, q) if is_finite else np.full_like(q, np.nan)


@primitive(_sylvester_pullback)
def _sylvester(a: Any, b: Any, q: Any) -> Any:
    return python_array(q.dtype, 2, _sylvester_by_scipy, a, b, q)


@implements(linalg.solve_sylvester)
def _solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    a, b, q = square(a, True), square(b, True), finite(q, False)
    if q.ndim < 2:
        raise CompileError("adlab's `solve_sylvester` needs a matrix for `q`", hint="broadcast it")
    if q.shape[-2:] != (a.shape[-1], b.shape[-1]):
        raise ValueError(f"the shapes {a.shape}, {b.shape} and {q.shape} do not match")
    return each_matrix(lambda *given: (_sylvester(*given),), (a, b, q), (q.shape[-2:], inexact_type(a, b, q)))[0]


@implements(linalg.solve_continuous_lyapunov)
def _solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    return _solve_sylvester(a, adjoint(square(a)), square(q, True))


def _stein_pullback(a: Any, q: Any, method: Any, x: Any, d_x: Any) -> Any:
    d_q = _stein(adjoint(a), d_x, method)
    return d_q @ a @ adjoint(x) + adjoint(d_q) @ a @ x, d_q


@primitive(_stein_pullback)
def _stein(a: Any, q: Any, method: Any) -> Any:
    """The x for which `x - a @ x @ adjoint(a) == q`."""
    return python_array(q.dtype, 2, linalg.solve_discrete_lyapunov, a, q, method)


@implements(linalg.solve_discrete_lyapunov)
def _solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    if np.ndim(a) == 1 or (np.ndim(q) < 2 and (np.ndim(a) > 2 or method == "bilinear")):
        raise CompileError("adlab needs matrices for `a` and `q` here", hint="reshape them")
    a, q, given_shape = square(a), square(q), np.shape(q)
    if a.dtype.kind not in "fc" and a.dtype != np.int64:  # SciPy multiplies them as they are, and they wrap round.
        raise CompileError("adlab does not support this dtype of `a`", hint="convert it to floats")
    if a.shape[-1] != q.shape[-1]:
        raise ValueError("Matrix a and q should have the same shape.")
    dtype = np.result_type(a, q, np.float64)
    (x,) = each_matrix(lambda *given: (_stein(*given, method),), (a, q), (q.shape[-2:], dtype))
    return x if len(given_shape) > 1 else x.reshape(given_shape)


def _root_pullback(a: Any, root: Any, d_root: Any) -> Any:
    return (_sylvester(adjoint(root), adjoint(root), d_root),)


@primitive(_root_pullback)
def _root(a: Any) -> Any:
    return python_array(np.complex128, 2, linalg.sqrtm, a)


def _principal_value(function: Any, a: Any, narrowest: Any) -> Any:
    dtype = np.result_type(inexact_type(a), narrowest)
    return real_if_exact(each_matrix(lambda m: (function(m),), (a,), (a.shape[-2:], dtype))[0], a)


@implements(linalg.sqrtm)
def _sqrtm(A: Any) -> Any:
    if np.ndim(A) < 2:
        raise CompileError("adlab's `sqrtm` needs a matrix", hint="use `np.sqrt`")
    return _principal_value(_root, square(A, takes_empty_stacks=True), np.complex64)


def _logarithm_pullback(a: Any, logarithm: Any, d_logarithm: Any) -> Any:
    """A function of the block matrix [[a, e], [0, a]] has its derivative along e in the upper right block."""
    size = len(a)
    blocks = np.zeros((2 * size, 2 * size), np.complex128)
    blocks[:size, :size] = blocks[size:, size:] = adjoint(a)
    blocks[:size, size:] = d_logarithm
    if a.dtype.kind != "c" and np.any(logarithm.imag != 0):
        raise Unsupported("adlab cannot differentiate `logm` at a negative eigenvalue, on its branch cut")
    return (_logarithm(blocks)[:size, size:],)


@primitive(_logarithm_pullback)
def _logarithm(a: Any) -> Any:
    return python_array(np.complex128, 2, linalg.logm, a)


@implements(linalg.logm)
def _logm(A: Any) -> Any:
    return _principal_value(_logarithm, square(A), np.complex128)
