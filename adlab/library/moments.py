"""Means, variances and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.frontend.registry import implements, method
from adlab.library.broadcasting import map_elements
from adlab.library.core import normal_axes, select
from adlab.library.reductions import count_of, deliver, masked
from adlab.library.shapes import ARRAYS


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
    centre = _mean(a, axis, dtype, keepdims=axis is not None, where=where) if mean is None else mean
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
