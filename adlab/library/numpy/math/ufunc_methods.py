"""`reduce`, `accumulate`, `reduceat` and `outer`, for every ufunc of two operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.core import Cx, normal_axes, select
from adlab.library.numpy.arrays.views import along, replaced
from adlab.library.numpy.math.extrema import extreme
from adlab.library.numpy.math.reductions import accumulator_dtype, deliver, fold_axes, lanes, mask_for, with_kept_axes
from adlab.library.numpy.math.scans import scan
from adlab.values.registry import intrinsic, method


@intrinsic
def _result_dtype(cx: Cx, ufunc: np.ufunc, given: np.dtype[Any], dtype: Any) -> Any:
    try:
        return ufunc.reduce(np.ones(1, given), dtype=cx.static(dtype, "a dtype")).dtype
    except (TypeError, ValueError) as error:
        cx.fail(TypeError(str(error)) if isinstance(error, TypeError) else error)


def _working_dtype(ufunc: Any, a: Any, dtype: Any, out: Any) -> Any:
    if ufunc in (np.add, np.multiply):
        return accumulator_dtype(a, dtype, out)
    return _result_dtype(ufunc, a.dtype, dtype)


@intrinsic
def _identity(cx: Cx, ufunc: np.ufunc, dtype: np.dtype[Any]) -> Any:
    return None if ufunc.identity is None else np.array(ufunc.identity).astype(dtype)[()]


@method(np.ufunc, "reduce")
def _reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = np.asarray(array)
    axis = axis if a.ndim else None
    if ufunc in (np.add, np.multiply):
        return (np.sum if ufunc is np.add else np.prod)(a, axis, dtype, out, keepdims, initial, where)
    dtype = _working_dtype(ufunc, a, dtype, out)
    a = a.astype(dtype, copy=False)
    if ufunc in (np.maximum, np.minimum, np.fmax, np.fmin):
        return extreme(ufunc, a, axis, out, keepdims, initial, where)
    axes, mask = normal_axes(axis, a.ndim), mask_for(a, where)
    start = _identity(ufunc, dtype) if initial is None else dtype.type(initial)
    if ufunc.identity is None and len(axes) > 1:
        raise ValueError("this reduction operation is not reorderable, so at most one axis may be specified")
    if start is not None:
        total = fold_axes(lambda total, x, counts: select(counts, ufunc(total, x), total), start, a, axes, mask)
    elif mask is not True or np.size(a, axes) == 0:
        raise ValueError("this reduction has no identity, so an empty array or a where mask needs 'initial'")
    else:
        total = scan(ufunc, a, axes[0], dtype)[along(axes[0], -1)].copy() if axes else a.copy()[()]
    return with_kept_axes(total, axes, keepdims, out)


def _only_axis(axis: Any, rank: Any) -> Any:
    axes = normal_axes(axis, rank)
    if len(axes) != 1:
        raise ValueError("this method does not allow multiple axes")
    return axes[0]


@method(np.ufunc, "accumulate")
def _accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    a = np.asarray(array)
    if a.ndim == 0:
        raise TypeError("cannot accumulate on a scalar")
    return deliver(scan(ufunc, a, _only_axis(axis, a.ndim), _working_dtype(ufunc, a, dtype, out)), out)


@method(np.ufunc, "reduceat")
def _reduceat(ufunc: Any, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    a, starts = np.asarray(array), np.asarray(indices)
    if starts.ndim != 1:
        raise ValueError("the indices of reduceat must have one dimension")
    axis, dtype = _only_axis(axis, a.ndim), _working_dtype(ufunc, a, dtype, out)
    if np.any((starts < 0) | (starts >= a.shape[axis])):
        raise IndexError("index out-of-bounds in reduceat")
    result = np.empty(replaced(a.shape, axis, len(starts)), dtype)
    for source, target in lanes(axis, a, result):
        for k in range(len(starts)):
            stop = starts[k + 1] if k + 1 < len(starts) else len(source)
            target[k] = ufunc.reduce(source[starts[k] : max(stop, starts[k] + 1)], dtype=dtype)
    return deliver(result, out)


@method(np.ufunc, "outer")
def _outer(ufunc: Any, a: Any, b: Any, /, **options: Any) -> Any:
    return ufunc(np.asarray(a)[(..., *(None,) * np.ndim(b))], np.asarray(b), **options)
