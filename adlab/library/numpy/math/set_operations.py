"""Arrays as sets. Of equal elements, the first is the one that is kept, and so gets the derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import normal_axis, tabulate
from adlab.library.numpy.math.searching import insertion_point
from adlab.values.registry import implements

_All, _Counts, _Inverse = (type(f([0])) for f in (np.unique_all, np.unique_counts, np.unique_inverse))


def _groups(order: Any, differ: Any) -> Any:
    """For items that `order` sorts: the first of each group of equals, each item's group, and the groups' sizes."""
    firsts, group_of, sizes = np.empty_like(order), np.empty_like(order), np.zeros_like(order)
    count = 0
    for k in range(len(order)):
        if k == 0 or differ(order[k - 1], order[k]):
            firsts[count] = order[k]
            count += 1
        group_of[order[k]] = count - 1
        sizes[count - 1] += 1
    return firsts[:count], group_of, sizes[:count]


def _distinct_elements(a: Any, equal_nan: Any) -> Any:
    flat = a.ravel()

    def differ(i: Any, j: Any) -> Any:
        return flat[i] != flat[j] and not (equal_nan and np.isnan(flat[i]) and np.isnan(flat[j]))

    firsts, group_of, sizes = _groups(np.argsort(flat, stable=True), differ)
    return flat[firsts], firsts, group_of.reshape(a.shape), sizes


def _distinct_slices(a: Any, axis: Any) -> Any:
    moved = np.moveaxis(a, axis, 0)
    rows = moved.reshape(len(moved), np.size(moved, tuple(range(1, a.ndim))))
    order = np.lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))
    firsts, group_of, sizes = _groups(order, lambda i, j: np.any(rows[i] != rows[j]))
    return np.moveaxis(moved[firsts], 0, axis), firsts, group_of, sizes


@implements(np.unique)
def _unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    if not sorted:
        raise CompileError("adlab's `unique` always sorts", hint="leave out `sorted=False`")
    a = np.asarray(ar)
    if axis is not None:
        axis = normal_axis(axis, a.ndim)
    values, *extras = _distinct_elements(a, equal_nan) if axis is None or a.ndim == 1 else _distinct_slices(a, axis)
    wanted = tuple(extras[k] for k, flag in enumerate((return_index, return_inverse, return_counts)) if flag)
    return (values, *wanted) if wanted else values


@implements(np.unique_all)
def _unique_all(x: Any) -> Any:
    return _All(*_unique(x, True, True, True, equal_nan=False))


@implements(np.unique_counts)
def _unique_counts(x: Any) -> Any:
    return _Counts(*_unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def _unique_inverse(x: Any) -> Any:
    return _Inverse(*_unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_values)
def _unique_values(x: Any) -> Any:
    return _unique(x, equal_nan=False, sorted=np.asarray(x).dtype.kind == "f")  # NumPy hashes the other types.


@implements(np.isin)
def _isin(
    element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False, *, kind: Any = None
) -> Any:
    element, members = np.asarray(element), np.sort(test_elements, None)
    if kind not in (None, "sort", "table"):
        raise ValueError("Invalid kind. Please use None, 'sort' or 'table'.")
    if kind == "table":
        raise CompileError('adlab does not support `kind="table"`', hint="leave it out")

    def is_member(x: Any) -> Any:
        place = insertion_point(members, x)
        return (place < len(members) and members[place] == x) != invert

    return tabulate(element.shape, lambda *at: is_member(element[at]))


def _as_set(a: Any, assume_unique: Any) -> Any:
    return np.ravel(a) if assume_unique else _unique(a)


@implements(np.union1d)
def _union1d(ar1: Any, ar2: Any) -> Any:
    return _unique(np.concatenate((np.ravel(ar1), np.ravel(ar2))))


@implements(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    first = _as_set(ar1, assume_unique)
    return first[_isin(first, ar2, invert=True)]


@implements(np.setxor1d)
def _setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    both = np.concatenate((_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)))
    values, counts = _unique_counts(both)
    return values[counts == 1]


@implements(np.intersect1d)
def _intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    (first, places), (second, other_places) = (
        (np.ravel(a), np.arange(np.size(a))) if assume_unique else _unique(a, True) for a in (ar1, ar2)
    )
    both = np.concatenate((first, second))
    order = np.argsort(both, stable=True)
    ranks = np.flatnonzero(both[order[1:]] == both[order[:-1]])
    own, others = order[ranks], order[ranks + 1] - len(first)
    if not return_indices:
        return both[own]
    return (both[own], own, others) if assume_unique else (both[own], places[own], other_places[others])
