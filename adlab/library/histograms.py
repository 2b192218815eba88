"""Counting into bins. Counts are flat in the data, but weights, edges and densities have derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.frontend.registry import implements
from adlab.library.core import python_array, static
from adlab.library.searching import insertion_point


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x = np.asarray(x)
    if x.dtype.kind in "fc" or (weights is not None and np.asarray(weights).dtype.kind == "c"):
        raise TypeError("bincount takes integers, and real weights")
    bins = x.astype(np.intp, copy=False)
    if bins.ndim != 1 or minlength < 0 or bins.min(initial=0) < 0:
        raise ValueError("bincount takes a vector of non-negative integers, and a non-negative 'minlength'")
    if weights is not None and np.shape(weights) != bins.shape:
        raise ValueError("The weights and list don't have the same length.")
    totals = np.zeros(max(bins.max(initial=-1) + 1, minlength), np.intp if weights is None else float)
    np.add.at(totals, bins, 1 if weights is None else weights)
    return totals


def _span(values: Any, limits: Any) -> Any:
    if limits is not None:
        low, high = limits[0] * 1.0, limits[1] * 1.0
    elif len(values):
        low, high = values.min() * 1.0, values.max() * 1.0
    else:
        low, high = 0.0, 1.0
    if not (low <= high and np.isfinite(low) and np.isfinite(high)):
        raise ValueError("the range of a histogram must be finite, and not decrease")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _estimated_bins(values: Any, rule: str, limits: Any) -> Any:
    return np.array(len(np.histogram_bin_edges(values, rule, limits)) - 1)


def _edges(values: Any, bins: Any, limits: Any, dtype: Any = None) -> Any:
    if isinstance(bins, str):
        bins = python_array(np.intp, 0, _estimated_bins, values, bins, limits)[()]
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim != 1 or np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must be one-dimensional and increase monotonically, when an array")
        return edges
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    low, high = _span(values, limits)
    return np.linspace(low, high, bins + 1, dtype=dtype)


def _tally(columns: Any, edges: Any, weights: Any, dtype: Any) -> Any:
    """The last bin includes its right edge, and points outside the edges are left out."""
    if weights is not None and len(weights) != len(columns[0]):
        raise ValueError("there must be one weight for each sample")
    totals = np.zeros(tuple(len(bounds) - 1 for bounds in edges), dtype)
    for k in range(len(columns[0])):
        cell = tuple(
            insertion_point(bounds, columns[axis][k], "right") - 1 - (columns[axis][k] == bounds[-1])
            for axis, bounds in enumerate(edges)
        )
        if all(0 <= place < totals.shape[axis] for axis, place in enumerate(cell)):
            totals[cell] += 1 if weights is None else weights[k]
    return totals


def _as_density(totals: Any, edges: Any) -> Any:
    density = totals
    for axis, bounds in enumerate(edges):
        density = density / np.diff(bounds).astype(float)[(..., *(None,) * (len(edges) - 1 - axis))]
    return density / totals.sum()


@implements(np.histogram_bin_edges)
def _histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    if weights is not None and isinstance(bins, str):
        raise TypeError("Automated estimation of the number of bins is not supported for weighted data")
    values = np.ravel(a)
    return _edges(values, bins, range, values.dtype if values.dtype.kind == "f" else float)


@implements(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    edges = _histogram_bin_edges(a, bins, range, weights)
    weights = None if weights is None else np.ravel(weights)
    totals = _tally((np.ravel(a),), (edges,), weights, np.intp if weights is None else weights.dtype)
    return _as_density(totals, (edges,)) if density else totals, edges


@implements(np.histogramdd)
def _histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    data = np.atleast_2d(sample.T if isinstance(sample, np.ndarray) else sample)
    columns = tuple(data[k] for k, _ in enumerate((None,) * static(len(data), "the number of dimensions")))
    each = (bins,) * len(columns) if isinstance(bins, int | np.integer) else bins
    if len(each) != len(columns) or (range is not None and len(range) != len(columns)):
        raise ValueError("`bins` and `range` must have one entry for each dimension of the sample")
    edges = tuple(_edges(x, each[k], None if range is None else range[k]) for k, x in enumerate(columns))
    totals = _tally(columns, edges, weights, float)
    return _as_density(totals, edges) if density else totals, list(edges)


@implements(np.histogram2d)
def _histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    is_per_axis = isinstance(bins, int | np.integer) or len(bins) == 2
    totals, edges = _histogramdd((x, y), bins if is_per_axis else (bins, bins), range, density, weights)
    return totals, edges[0], edges[1]
