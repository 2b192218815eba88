"""Running sums and products."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.numpy.arrays.shapes import ARRAYS
from adlab.library.numpy.math.reductions import accumulator_dtype, along_one_axis, deliver, lanes
from adlab.values.registry import implements, method


def scan(ufunc: Any, a: Any, axis: Any, dtype: Any, include_identity: Any = False) -> Any:
    """The running reduction by `ufunc`, in `dtype`."""
    a, axis = along_one_axis(a, axis)
    skip = 1 if include_identity else 0
    result = np.empty_like(a, dtype, shape=tuple(n + skip if k == axis else n for k, n in enumerate(a.shape)))
    for source, target in lanes(axis, a, result):
        if include_identity:
            target[0] = ufunc.identity
        if len(source):
            target[skip] = total = dtype.type(source[0])
            for k in range(1, len(source)):
                target[k + skip] = total = dtype.type(ufunc(total, dtype.type(source[k])))
    return result


@implements(np.cumsum)
@method(ARRAYS, "cumsum")
def _cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    a = np.asarray(a)
    return deliver(scan(np.add, a, axis, accumulator_dtype(a, dtype, out)), out)


@implements(np.cumprod)
@method(ARRAYS, "cumprod")
def _cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    a = np.asarray(a)
    return deliver(scan(np.multiply, a, axis, accumulator_dtype(a, dtype, out)), out)


def _cumulative(ufunc: Any, x: Any, axis: Any, dtype: Any, out: Any, include_initial: Any) -> Any:
    if axis is None and x.ndim > 1:
        raise ValueError("For arrays which have more than one dimension `axis` argument is required.")
    return scan(ufunc, x, axis, accumulator_dtype(x, dtype, out), include_initial)


@implements(np.cumulative_sum)
def _cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    return deliver(_cumulative(np.add, np.asarray(x), axis, dtype, out, include_initial), out)


@implements(np.cumulative_prod)
def _cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    return deliver(_cumulative(np.multiply, np.asarray(x), axis, dtype, out, include_initial), out)
