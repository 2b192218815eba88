"""Reductions and scans that leave NaN out. The quantiles that do are with the other quantiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.numpy.math.extrema import extreme
from adlab.library.numpy.math.moments import root_of_variance
from adlab.library.numpy.math.reductions import count_of, deliver, mask_for, masked
from adlab.values.registry import implements


def _present(a: Any, where: Any = True) -> Any:
    a = np.asarray(a)
    return ~np.isnan(a) & mask_for(a, where) if a.dtype.kind in "fc" else where


def _require_inexact(a: Any, dtype: Any, out: Any) -> None:
    for wanted in (dtype, None if out is None else out.dtype):
        if np.asarray(a).dtype.kind in "fc" and wanted is not None and np.dtype(wanted).kind not in "fc":
            raise TypeError("If a is inexact, then dtype and out must be inexact")


def _with_nan_as(neutral: int, function: Any) -> Any:
    def skipping(a: Any, *args: Any, **options: Any) -> Any:
        return function(masked(a, _present(a), neutral), *args, **options)

    return skipping


implements(np.nansum)(_with_nan_as(0, np.sum))
implements(np.nancumsum)(_with_nan_as(0, np.cumsum))
implements(np.nanprod)(_with_nan_as(1, np.prod))
implements(np.nancumprod)(_with_nan_as(1, np.cumprod))


@implements(np.nanmax)
def _nanmax(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None, where: Any = True
) -> Any:
    return extreme(np.fmax, a, axis, out, keepdims, initial, where)


@implements(np.nanmin)
def _nanmin(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None, where: Any = True
) -> Any:
    return extreme(np.fmin, a, axis, out, keepdims, initial, where)


def _comparable(a: Any, axis: Any, worst: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return a
    if a.size and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return masked(a, _present(a), worst)


@implements(np.nanargmax)
def _nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmax(_comparable(a, axis, -np.inf), axis, out, keepdims=keepdims)


@implements(np.nanargmin)
def _nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmin(_comparable(a, axis, np.inf), axis, out, keepdims=keepdims)


@implements(np.nanmean)
def _nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    _require_inexact(a, dtype, out)
    return np.mean(a, axis, dtype, out, keepdims, where=_present(a, where))


@implements(np.nanvar)
def _nanvar(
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
    _require_inexact(a, dtype, out)
    a, counted = np.asarray(a), _present(a, where)
    options = {"where": counted, "mean": mean, "correction": correction}
    variance = np.var(a, axis, dtype, None, ddof, keepdims, **options)
    if a.dtype.kind in "fc":
        has_freedom = count_of(a, axis, keepdims, counted) > (ddof if correction is None else correction)
        variance = np.where(has_freedom, variance, np.nan)[()]
    return deliver(variance, out)


@implements(np.nanstd)
def _nanstd(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False, **options: Any
) -> Any:
    _require_inexact(a, dtype, out)
    return deliver(root_of_variance(_nanvar(a, axis, dtype, None, ddof, keepdims, **options)), out)
