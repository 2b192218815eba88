"""`np.pad`."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import normal_axis, select
from adlab.library.layouts import fortran_or_c
from adlab.library.numpy.arrays.joining import write_part
from adlab.library.numpy.arrays.rearranging import remapped
from adlab.library.numpy.arrays.views import along, replaced
from adlab.values.registry import implements

_STATISTICS = ("maximum", "minimum", "mean", "median")
_MIRRORS = ("reflect", "symmetric")


def _is_single(value: Any) -> Any:
    return not isinstance(value, tuple | list) and (value is None or np.ndim(value) == 0)


def _pair(value: Any) -> Any:
    items = (value,) if _is_single(value) else tuple(value)
    if len(items) not in (1, 2):
        raise ValueError("each axis takes one value, or one for before and one for after")
    return items[0], items[-1]


def _pairs(value: Any, rank: Any) -> Any:
    """A (before, after) for each axis."""
    rows = (value,) if _is_single(value) or _is_single(value[0]) else tuple(value)
    if len(rows) not in (1, rank):
        raise ValueError(f"operands could not be broadcast together: {len(rows)} pairs for {rank} axes")
    return tuple(_pair(row) for row in rows) * (rank if len(rows) == 1 else 1)


def _widths(pad_width: Any, rank: Any) -> Any:
    if isinstance(pad_width, dict):
        given = {normal_axis(axis, rank): width for axis, width in pad_width.items()}
        pad_width = tuple(_pair(given.get(axis, 0)) for axis in range(rank))
    widths = _pairs(pad_width, rank)
    for width in sum(widths, ()):
        if not isinstance(width, int | np.integer):
            raise TypeError("`pad_width` must be of integral type.")
        if width < 0:
            raise ValueError("index can't contain negative values")
    return tuple((int(before), int(after)) for before, after in widths)


def _period(length: Any, mode: Any) -> Any:
    return max(length if mode == "wrap" else 2 * length if mode == "symmetric" else 2 * length - 2, 1)


def _source(position: Any, length: Any, mode: Any) -> Any:
    """Which element stands at a position that may lie beyond either end."""
    if mode == "edge":
        return np.minimum(np.maximum(position, 0), length - 1)
    if 0 <= position < length:  # Spares most elements the division.
        return position
    period = _period(length, mode)
    phase = position % period
    return select(phase < length, phase, period - phase - (mode == "symmetric"))


def _odd_reflection(a: Any, axis: Any, positions: Any, mode: Any) -> Any:
    """Each pair of reflections about the ends adds twice the rise from one end to the other."""
    rows = np.moveaxis(a, axis, -1)
    length, first, last = rows.shape[-1], rows[..., :1], rows[..., -1:]
    period = _period(length, mode)
    phase = positions % period
    upright = phase < length
    even = rows[..., np.where(upright, phase, period - phase - (mode == "symmetric"))]
    turns = (positions // period).astype(a.dtype)
    return np.moveaxis(np.where(upright, even, 2 * last - even) + 2 * turns * (last - first), -1, axis)


def _statistic(a: Any, axis: Any, mode: Any, count: Any, side: Any) -> Any:
    length = a.shape[axis]
    if count is not None and count < 0:
        raise ValueError("index can't contain negative values")
    count = length if count is None else min(round(count), length)
    sample = a[along(axis, slice(length - count, None) if side else slice(count))]
    function = (np.max, np.min, np.mean, np.median)[_STATISTICS.index(mode)]
    value = function(sample, axis=axis, keepdims=True)
    return np.rint(value) if a.dtype.kind in "iu" and value.dtype.kind == "f" else value


def _margin(a: Any, axis: Any, width: Any, side: Any, mode: Any, option: Any) -> Any:
    """What goes before (`side` 0) or after (1) the array along one axis."""
    if mode in _MIRRORS:
        values = _odd_reflection(a, axis, np.arange(width) + (a.shape[axis] if side else -width), mode)
    elif mode == "linear_ramp":
        ramp = np.linspace(option, a[along(axis, -side)], width, endpoint=False, dtype=a.dtype, axis=axis)
        values = np.flip(ramp, axis) if side else ramp
    else:
        values = option if mode == "constant" else _statistic(a, axis, mode, option, side)
    return np.broadcast_to(np.asarray(values, a.dtype), replaced(a.shape, axis, width))


def _option(mode: Any, options: Any) -> Any:
    """The value of the one keyword that this mode takes."""
    name: str | None
    default: Any
    if mode in _STATISTICS:
        name, default = "stat_length", None
    elif mode in _MIRRORS:
        name, default = "reflect_type", "even"
    elif mode in ("constant", "linear_ramp"):
        name, default = "constant_values" if mode == "constant" else "end_values", 0
    elif mode in ("edge", "wrap", "empty"):
        name, default = None, 0
    else:
        raise ValueError(f"mode '{mode}' is not supported")
    if any(given != name for given in options):
        raise ValueError(f"unsupported keyword arguments for mode '{mode}'")
    return options.get(name, default)


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    if not isinstance(mode, str):
        raise CompileError("adlab does not support a function as the mode of `np.pad`", hint="use a named mode")
    a = np.asarray(array)
    order = fortran_or_c(a)
    return np.asarray(_padded(a, _widths(pad_width, a.ndim), mode, kwargs, order), order=order)


def _padded(a: Any, widths: Any, mode: Any, kwargs: Any, order: Any) -> Any:
    option = _option(mode, kwargs)
    shape = tuple(n + sum(pair) for n, pair in zip(a.shape, widths, strict=True))
    if mode in ("constant", "empty"):
        if _is_single(option):
            is_filled = "constant_values" in kwargs
            result = np.full(shape, option, a.dtype, order) if is_filled else np.zeros(shape, a.dtype, order)
            write_part(result, a, tuple(before for before, _ in widths), False)
            return result
    else:
        for axis in range(a.ndim):
            if a.shape[axis] == 0 and shape[axis] > 0:
                raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
    if mode in ("edge", "wrap") or (mode in _MIRRORS and option != "odd"):
        return remapped(a, shape, lambda k, i: _source(np.int64(i) - widths[k][0], a.shape[k], mode))
    if a.size == 0 and mode != "constant":
        return np.empty(shape, a.dtype)
    if a.ndim == 0:
        return a.copy()
    # Axis by axis, so that a corner is made from the margins before it.
    for axis, options in enumerate(_pairs(None if mode in _MIRRORS else option, a.ndim)):
        before, after = (_margin(a, axis, widths[axis][side], side, mode, options[side]) for side in (0, 1))
        a = np.concatenate((before, a, after), axis)
    return a
