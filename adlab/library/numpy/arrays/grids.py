"""Evenly spaced points, and grids of them."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import select, static, tabulate
from adlab.library.numpy.arrays.views import as_index_array, as_tuple, replaced
from adlab.values.registry import constants, implements, method


@implements(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None, axis: Any = 0
) -> Any:
    count = operator.index(num)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    start, stop = _as_operand(start), _as_operand(stop)
    real = np.result_type(start, stop, 1.0)
    first, last = np.broadcast_arrays(np.asarray(start, real), np.asarray(stop, real))
    gaps = count - 1 if endpoint else count
    step = np.asarray((last - first) / max(gaps, 1))

    def point(k: Any, *at: Any) -> Any:
        # A step may underflow where the whole distance does not.
        rise = select(step[at] == 0, k / max(gaps, 1) * (last[at] - first[at]), k * step[at])
        return select((k == gaps) & (k > 0), last[at], rise + first[at])

    points = np.moveaxis(tabulate((count, *first.shape), point), 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype, copy=False)
    if static(retstep, "`retstep`"):
        return points, step[()] if gaps > 0 else np.nan
    return points


def _as_operand(value: Any) -> Any:
    """Python numbers stay as they are, so that they give way in promotion."""
    return value if isinstance(value, int | float | complex) else np.asarray(value)


@implements(np.logspace)
def _logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None, axis: Any = 0
) -> Any:
    if np.ndim(base):
        rank = max(np.ndim(start), np.ndim(stop), np.ndim(base))
        start, base = np.array(start, ndmin=rank), np.expand_dims(np.array(base, ndmin=rank), axis)
    return np.asarray(np.power(base, _linspace(start, stop, num, endpoint, axis=axis)), dtype)


@implements(np.geomspace)
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None, axis: Any = 0) -> Any:
    start, stop = np.asarray(start), np.asarray(stop)
    if np.sum(start == 0) or np.sum(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    wide = np.result_type(start, stop, 1.0, float if dtype is None else dtype)
    start, stop = start.astype(wide), stop.astype(wide)
    sign = start / np.abs(start) if wide.kind == "c" else np.sign(start)
    points = sign * _logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    # The ends are exact.
    points[:1] = start
    if endpoint and num > 1:
        points[-1] = stop
    return np.asarray(np.moveaxis(points, 0, axis), dtype)


def _on_axis(line: Any, axis: Any, rank: Any) -> Any:
    return line[replaced((None,) * rank, axis, slice(None))]


def _open_grid(lines: Any) -> Any:
    return tuple(_on_axis(line, axis, len(lines)) for axis, line in enumerate(lines))


def _dense_grid(lines: Any) -> Any:
    return np.stack(np.broadcast_arrays(*_open_grid(lines)))


@implements(np.meshgrid)
def _meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    grids = _open_grid(tuple(np.reshape(x, -1) for x in xi))
    if indexing == "xy" and len(xi) > 1:
        grids = tuple(grid.swapaxes(0, 1) for grid in grids)
    grids = list(grids) if sparse else np.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


@implements(np.indices)
def _indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    lines = tuple(np.arange(extent, dtype=dtype) for extent in as_tuple(dimensions))
    if static(sparse, "`sparse`"):
        return _open_grid(lines)
    return _dense_grid(lines) if lines else np.empty(0, dtype)


def _as_index_line(sequence: Any) -> Any:
    line = as_index_array(sequence)
    if line.ndim != 1:
        raise ValueError("Cross index must be 1 dimensional")
    return np.nonzero(line)[0] if line.dtype.kind == "b" else line


@implements(np.ix_)
def _ix(*args: Any) -> Any:
    return _open_grid(tuple(_as_index_line(sequence) for sequence in args))


@implements(np.fromfunction)
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any) -> Any:
    grid = _indices(shape, dtype)
    return function(*(grid[axis] for axis in range(grid.ndim - 1)), **kwargs)


@implements(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but iterator had only {len(items)} items.")
    return np.array(items, dtype)


def _bounds(key: Any) -> Any:
    return 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step


def _counts_points(step: Any) -> Any:
    """An imaginary step is a number of points."""
    return isinstance(step, complex | np.complexfloating)


def _points(key: Any) -> Any:
    start, stop, step = _bounds(key)
    return _linspace(start, stop, int(abs(step))) if _counts_points(step) else np.arange(start, stop, step)


def _grid_line(key: Any, dtype: Any) -> Any:
    start, stop, step = _bounds(key)
    if _counts_points(step):
        return _points(key).astype(dtype, copy=False)
    return (np.arange(math.ceil((stop - start) / step), dtype=dtype) * step + start).astype(dtype, copy=False)


constants(type(np.mgrid), type(np.ogrid), type(np.r_), type(np.c_), type(np.s_))


@method((type(np.mgrid), type(np.ogrid)), "__getitem__")
def _grid(self: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return _points(key)
    dtype = np.result_type(0, *(abs(x) if _counts_points(x) else x for item in key for x in _bounds(item)))
    lines = tuple(_grid_line(item, dtype) for item in key)
    return _open_grid(lines) if self is np.ogrid else _dense_grid(lines)


@method(type(np.s_), "__getitem__")
def _subscript(self: Any, key: Any) -> Any:
    return (key,) if self is np.index_exp and not isinstance(key, tuple) else key


def _lifted(a: Any, rank: Any, position: Any) -> Any:
    """With at least `rank` axes, of which its own start at `position`."""
    added = rank - a.ndim
    before = position if position >= 0 else position + added + 1
    return a[(*(None,) * before, ..., *(None,) * (added - before))] if added > 0 else a


@method((type(np.r_), type(np.c_)), "__getitem__")
def _joined(self: Any, key: Any) -> Any:
    if isinstance(key, str):
        raise CompileError("adlab does not support `np.matrix`", hint="pass the arrays themselves")
    items = key if isinstance(key, tuple) else (key,)
    options: Any = (0, 1, -1) if self is np.r_ else (-1, 2, 0)
    if isinstance(items[0], str):
        if items[0] in "rc":
            raise CompileError("adlab does not support `np.matrix`", hint="leave out the 'r' or 'c'")
        given = tuple(int(word) for word in items[0].split(","))
        items, options = items[1:], given + options[len(given) :]
    axis, rank, position = options
    parts = tuple(_points(item) if isinstance(item, slice) else _as_operand(item) for item in items)
    dtype = np.result_type(*parts)
    # A Python integer that does not fit raises, where a cast would wrap it round.
    parts = tuple(np.asarray(part, dtype) if type(part) is int else part for part in parts)
    arrays = tuple(_lifted(np.atleast_1d(part), rank, position) for part in parts)
    return np.concatenate(arrays, axis, dtype=dtype, casting="unsafe")
