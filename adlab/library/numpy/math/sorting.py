"""Sorting. Each sort finds an integer permutation and then gathers, so only the permutation is taped.

Short lanes are ranked inline. Long ones go to NumPy's vectorised sorts, as large products go to BLAS.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import normal_axis, python_array, tabulate
from adlab.library.layouts import laid_out_like
from adlab.library.numpy.arrays.views import replaced
from adlab.library.numpy.math.reductions import along_one_axis, lanes
from adlab.values.registry import implements, method

_MOST_INLINE_COMPARISONS = 65536
"""About as many as take the time of one call to NumPy."""


def precedes(x: Any, y: Any) -> Any:
    """The order of a sorted array: NaN comes last."""
    if x.dtype.kind == "c" or y.dtype.kind == "c":
        raise CompileError("adlab does not order complex numbers here", hint="compare `abs(z)` or `z.real`")
    return (x < y) | ((y != y) & (x == x))


def _rank_inline(a: Any, axis: Any, order: Any) -> Any:
    """Fill `order` stably, by counting what comes before each element. Returns whether any two were equal."""
    tied = False
    for values, places in lanes(axis, a, order):
        for k in range(len(values)):
            x, rank, equals = values[k], np.int64(0), np.int64(0)
            for other in range(len(values)):
                y = values[other]
                equal_and_earlier = ~precedes(x, y) & ~precedes(y, x) & (other < k)
                rank, equals = rank + precedes(y, x), equals + equal_and_earlier
            places[rank + equals] = k
            tied |= bool(equals)
    return tied


def _numpy_argsort(a: Any, axis: int, kind: Any) -> Any:
    return np.ascontiguousarray(np.argsort(a, axis, kind))


def sorting_order(a: Any, axis: Any, kind: Any = None, ties_matter: Any = False) -> Any:
    """If `ties_matter`, equal elements come in the very order that NumPy's sort of this `kind` leaves them in."""
    if a.dtype.kind != "c" and a.size * a.shape[axis] <= _MOST_INLINE_COMPARISONS:
        order = np.empty(a.shape, np.intp)
        tied = _rank_inline(a, axis, order)
        if not ties_matter or kind in ("stable", "mergesort") or not tied:
            return order
    return python_array(np.intp, a.ndim, _numpy_argsort, a, axis, kind)


def permuted(a: Any, order: Any, axis: Any) -> Any:
    return tabulate(order.shape, lambda *at: a[replaced(at, axis, order[at])])


def _refuse_fields(order: Any) -> None:
    if order is not None:
        raise ValueError("Cannot specify order when the array has no fields.")


def _sort_kind(kind: Any, order: Any, stable: Any) -> Any:
    _refuse_fields(order)
    if kind is not None and stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time.")
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError("sort kind must be one of 'quick', 'heap', or 'stable'")
    return "stable" if stable else kind


@implements(np.argsort)
@method(np.ndarray, "argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Any:
    a, axis = along_one_axis(a, axis)
    return sorting_order(a, axis, _sort_kind(kind, order, stable), ties_matter=True)


@implements(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Any:
    a, axis = along_one_axis(a, axis if axis is None else normal_axis(axis, np.ndim(a)))
    return laid_out_like(a, permuted(a, sorting_order(a, axis, _sort_kind(kind, order, stable)), axis))


@method(np.ndarray, "sort")
def _sort_in_place(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
    a[...] = _sort(a, normal_axis(axis, a.ndim), kind, order, stable=stable)


@implements(np.sort_complex)
def _sort_complex(a: Any) -> Any:
    a = np.sort(a)
    is_short = a.dtype.kind in "iu" and a.itemsize <= 2
    return a if a.dtype.kind == "c" else a.astype(np.complex64 if is_short else np.complex128)


def _numpy_argpartition(a: Any, kth: Any, axis: int, kind: Any) -> Any:
    return np.ascontiguousarray(np.argpartition(a, kth, axis, kind))


@implements(np.argpartition)
@method(np.ndarray, "argpartition")
def _argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Any:
    _refuse_fields(order)
    a, axis = along_one_axis(a, axis)
    return python_array(np.intp, a.ndim, _numpy_argpartition, a, np.asarray(kth), axis, kind)


def _numpy_partition_order(a: Any, kth: Any, axis: int, kind: Any) -> Any:
    """The permutation that `np.partition` makes, which need not be the one that `np.argpartition` gives."""
    order = np.empty(a.shape, np.intp)
    arranged = np.partition(a, kth, axis, kind)
    np.put_along_axis(order, np.argsort(arranged, axis), np.argsort(a, axis), axis)
    return order


@implements(np.partition)
def _partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Any:
    _refuse_fields(order)
    a, axis = along_one_axis(a, axis)
    places = python_array(np.intp, a.ndim, _numpy_partition_order, a, np.asarray(kth), axis, kind)
    return laid_out_like(a, permuted(a, places, axis))


@method(np.ndarray, "partition")
def _partition_in_place(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> None:
    a[...] = _partition(a, kth, normal_axis(axis, a.ndim), kind, order)


@implements(np.lexsort)
def _lexsort(keys: Any, axis: Any = -1) -> Any:
    if len(keys) == 0:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    first = np.asarray(keys[0])
    axis = normal_axis(axis, first.ndim)
    order = tabulate(first.shape, lambda *at: np.intp(at[axis]))
    for key in keys:
        if np.shape(key) != first.shape:
            raise ValueError("all keys need to be the same shape")
        order = permuted(order, sorting_order(permuted(np.asarray(key), order, axis), axis, "stable"), axis)
    return order
