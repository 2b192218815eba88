"""Finding where values are, or belong, and keeping those that pass a test."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.broadcasting import map_elements
from adlab.library.core import select
from adlab.library.numpy.math.sorting import precedes
from adlab.values.registry import implements, method


def insertion_point(ordered: Any, value: Any, side: Any = "left") -> Any:
    """Binary search of a sorted vector."""
    low, high = np.intp(0), np.intp(len(ordered))
    while low < high:
        middle = (low + high) >> 1
        pivot = ordered[middle]
        goes_after = precedes(pivot, value) if side == "left" else ~precedes(value, pivot)
        low, high = select(goes_after, middle + 1, low), select(goes_after, high, middle)
    return low


@implements(np.searchsorted)
@method(np.ndarray, "searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    a = np.asarray(a)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted needs a one-dimensional array, and a side that is 'left' or 'right'")
    if sorter is not None and len(sorter) != len(a):
        raise ValueError("sorter.size must equal a.size")
    ordered = a if sorter is None else a[np.asarray(sorter)]
    values = np.asarray(v, order="C") if np.ndim(v) > 1 else v if np.ndim(v) else np.asarray(v)[()]
    return map_elements(lambda value: insertion_point(ordered, value, side), values)


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = np.asarray(bins)
    if bins.ndim != 1:
        raise ValueError("bins must have one dimension")
    rises = not np.any(bins[1:] < bins[:-1])
    if not rises and np.any(bins[1:] > bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    places = np.searchsorted(bins if rises else bins[::-1], x, "left" if right else "right")
    return places if rises else len(bins) - places


@implements(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    return np.nonzero(np.ravel(a))[0]


@implements(np.argwhere)
def _argwhere(a: Any) -> Any:
    return np.stack(np.nonzero(a)).T if np.ndim(a) else np.empty((1 if a else 0, 0), np.intp)


@implements(np.extract)
def _extract(condition: Any, arr: Any) -> Any:
    return np.ravel(arr)[np.flatnonzero(condition)]


@implements(np.compress)
def _compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis, out)


@method(np.ndarray, "compress")
def _compress_method(a: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return _compress(condition, a, axis, out)
