"""Means, variances and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.broadcasting import map_elements
from adlab.library.core import detach, normal_axes, select
from adlab.library.numpy.arrays.shapes import ARRAYS
from adlab.library.numpy.math.complex_kernels import pair
from adlab.library.numpy.math.reductions import count_of, deliver, masked
from adlab.values.registry import implements, method


def _averaging_dtype(a: Any, dtype: Any) -> Any:
    return np.dtype(dtype) if dtype is not None else a.dtype if a.dtype.kind in "fc" else np.dtype(float)


def _per(total: Any, count: Any) -> Any:
    """The quotient, in the type of `total`."""
    return (total / count).astype(total.dtype, copy=False)


@implements(np.mean)
@method(ARRAYS, "mean")
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    a = np.asarray(a)
    total = np.sum(a, axis, _averaging_dtype(a, dtype), keepdims=keepdims, where=where)
    return deliver(_per(total, count_of(a, axis, keepdims, where)), out)


def _squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@implements(np.var)
@method(ARRAYS, "var")
def _var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a = np.asarray(a)
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    if mean is not None and np.iscomplexobj(mean) and a.dtype.kind != "c":
        raise CompileError("adlab needs a real `mean` for real numbers", hint="make them complex too")
    centre = _mean(a, axis, dtype, keepdims=axis is not None, where=where) if mean is None else mean
    dtype = np.float64 if dtype is None and a.dtype.kind in "biu" else dtype
    total = np.sum(_squared_size(masked(a - centre, where, 0)), axis, dtype, keepdims=keepdims)
    freedom = count_of(a, axis, keepdims, where) - (ddof if correction is None else correction)
    return deliver(_per(total, np.maximum(freedom, 0)), out)


def root_of_variance(variance: Any) -> Any:
    """A standard deviation is a norm, so its gradient at 0 is 0."""
    return map_elements(lambda v: np.sqrt(select(v == 0, v.dtype.type(0), v)), variance)


@implements(np.std)
@method(ARRAYS, "std")
def _std(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False, **options: Any
) -> Any:
    return deliver(root_of_variance(_var(a, axis, dtype, None, ddof, keepdims, **options)), out)


def aligned_weights(weights: Any, a: Any, axis: Any) -> Any:
    """Weights in the shape of `a`, given in that shape or in the shape of its reduced axes."""
    weights = np.asarray(weights)
    if weights.shape != a.shape and axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normal_axes(axis, a.ndim)
    if weights.ndim == a.ndim and weights.shape == a.shape:
        return weights
    if weights.ndim != len(axes) or weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    padded = weights[(..., *(None,) * (a.ndim - len(axes)))]
    return np.broadcast_to(np.moveaxis(padded, tuple(range(len(axes))), axes), a.shape)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if weights is None:
        average = np.mean(a, axis, keepdims=keepdims)
        return (average, np.full_like(average, np.size(a, axis))[()]) if returned else average
    weights = aligned_weights(weights, a, axis)
    dtype = np.result_type(_averaging_dtype(a, None), weights)
    total = np.sum(weights, axis, dtype, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    average = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
    return (average, total) if returned else average


def _variables(m: Any, rowvar: Any, dtype: Any) -> Any:
    """One in each row."""
    m = np.asarray(m, dtype)
    if m.ndim > 2:
        raise ValueError("an array of observations has more than 2 dimensions")
    return m.T if m.ndim == 2 and not rowvar else np.atleast_2d(m)


def _observation_weights(weights: Any, count: Any) -> Any:
    weights = np.asarray(weights, float)
    if weights.ndim != 1 or len(weights) != count:
        raise RuntimeError("there must be one weight for each observation")
    if np.any(weights < 0):
        raise ValueError("weights cannot be negative")
    return weights


def _covariance(m: Any, y: Any, rowvar: Any, ddof: Any, fweights: Any, aweights: Any, dtype: Any) -> Any:
    if dtype is None:
        dtype = np.result_type(np.float64, *(np.asarray(data) for data in (m, y) if data is not None))
    rows = _variables(m, rowvar, dtype)
    if y is not None:
        is_row = np.ndim(y) == 2 and len(y) == 1
        rows = np.concatenate((rows, _variables(y, rowvar or is_row, dtype)))
    count = rows.shape[1]
    if fweights is None and aweights is None:
        weighted = centred = rows - rows.mean(1, keepdims=True)
        freedom = count - ddof
    else:
        repeats, trust = (1.0 if w is None else _observation_weights(w, count) for w in (fweights, aweights))
        if np.any(repeats != np.rint(repeats)):
            raise TypeError("fweights must be integer")
        weights = repeats * trust
        centred = (rows - np.average(rows, 1, weights, keepdims=True)).astype(dtype, copy=False)
        weighted, total = centred * weights, np.sum(weights)
        freedom = total - ddof * np.sum(weights * trust) / total
    return _per(
        centred @ np.conjugate(weighted).T if rows.dtype.kind == "c" else centred @ weighted.T, np.maximum(freedom, 0)
    )


def _squeezed(matrix: Any, m: Any, y: Any) -> Any:
    """A single variable's result has no axes."""
    return matrix.reshape(()) if y is None and (np.ndim(m) < 2 or len(matrix) == 1) else matrix


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    ddof = (0 if bias else 1) if ddof is None else ddof
    return _squeezed(_covariance(m, y, rowvar, ddof, fweights, aweights, dtype), m, y)


def _within_unit(r: Any) -> Any:
    """Clipping only mends rounding, so it leaves the derivative alone."""
    return pair(_within_unit(r.real), _within_unit(r.imag)) if r.dtype.kind == "c" else detach(np.clip(r, -1, 1), r)


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    covariance = _covariance(x, y, rowvar, 1, None, None, dtype)
    spread = np.sqrt(np.diagonal(covariance).real)
    return _squeezed(map_elements(_within_unit, covariance / spread[:, None] / spread), x, y)[()]
