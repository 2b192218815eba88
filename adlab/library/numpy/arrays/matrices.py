"""Diagonal and triangular matrices, and the indices of their elements."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import select, tabulate
from adlab.library.layouts import order_letter
from adlab.library.numpy.arrays.views import diagonal_view
from adlab.values.registry import implements


def require_extents(*extents: Any) -> None:
    if any(extent < 0 for extent in extents):
        raise ValueError("negative dimensions are not allowed")


@implements(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Any:
    shape, k = (N, N if M is None else M), operator.index(k)
    require_extents(*shape)
    return np.asarray(
        tabulate(shape, lambda i, j: j - i == k), float if dtype is None else dtype, order_letter(order, "C", "CF")
    )


@implements(np.identity)
def _identity(n: Any, dtype: Any = None) -> Any:
    return _eye(n, dtype=dtype)


def _whole(k: Any) -> Any:
    if np.asarray(k).dtype.kind in "fc":  # NumPy rounds it in a way of its own.
        raise CompileError("adlab needs an integer for `k`", hint="convert it with `int`")
    return k


@implements(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    k = _whole(k)
    return tabulate((max(N, 0), max(N if M is None else M, 0)), lambda i, j: j - i <= k).astype(dtype, copy=False)


def _masked(m: Any, keeps: Any) -> Any:
    """Zero except on the diagonals that `keeps`. As in NumPy, a vector is first repeated to a square."""
    a = np.asarray(m)
    a = np.broadcast_to(a, (len(a), len(a))) if a.ndim < 2 else a
    return tabulate(a.shape, lambda *index: select(keeps(index[-1] - index[-2]), a[index], 0))


@implements(np.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    return _masked(m, lambda diagonal: diagonal <= _whole(k))


@implements(np.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    return _masked(m, lambda diagonal: diagonal >= _whole(k))


@implements(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    a = np.asarray(v)
    if a.ndim == 2:
        return np.diagonal(a, k)
    if a.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    result = np.zeros((len(a) + abs(k),) * 2, a.dtype)
    diagonal_view(result, k, 0, 1, True)[...] = a
    return result


@implements(np.diagflat)
def _diagflat(v: Any, k: Any = 0) -> Any:
    return _diag(np.ravel(v), k)


def _require_cube(a: Any) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.shape != (len(a),) * a.ndim:
        raise ValueError("All dimensions of input must be of equal length")


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    if a.ndim != 2:
        _require_cube(a)
    columns = a.shape[-1]
    step = sum(columns**power for power in range(a.ndim))
    a.flat[: None if wrap else columns**a.ndim : step] = val


@implements(np.diag_indices)
def _diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


@implements(np.diag_indices_from)
def _diag_indices_from(arr: Any) -> Any:
    _require_cube(arr)
    return _diag_indices(len(arr), arr.ndim)


@implements(np.tril_indices)
def _tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(_tri(n, m, k, bool))


@implements(np.triu_indices)
def _triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~_tri(n, m, k - 1, bool))


def _matrix_shape(a: Any) -> Any:
    if a.ndim != 2:
        raise ValueError("input array must be 2-d")
    return a.shape


@implements(np.tril_indices_from)
def _tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return _tril_indices(rows, k, columns)


@implements(np.triu_indices_from)
def _triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return _triu_indices(rows, k, columns)


@implements(np.mask_indices)
def _mask_indices(n: Any, mask_func: Any, k: Any = 0) -> Any:
    return np.nonzero(mask_func(np.ones((n, n), int), k))


@implements(np.vander)
def _vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    count = len(x) if N is None else N
    result = np.empty((len(x), count), np.promote_types(x.dtype, int))
    for row in range(len(x)):
        power = result.dtype.type(1)
        for k in range(count):
            result[row, k if increasing else count - 1 - k] = power
            power = power * x[row]
    return result
