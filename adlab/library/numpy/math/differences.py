"""Finite differences, and the trapezoid rule."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import detach, normal_axes, normal_axis, select, static, tabulate
from adlab.library.numpy.arrays.views import along, replaced
from adlab.library.python.entries import refuse_if_reached
from adlab.values.registry import implements


def _neighbours(a: Any, axis: Any) -> Any:
    """Each element but the first, and the one before it."""
    return a[along(axis, slice(1, None))], a[along(axis, slice(None, -1))]


def _difference(a: Any, axis: Any) -> Any:
    later, earlier = _neighbours(a, axis)
    return later != earlier if a.dtype == np.bool_ else later - earlier


@implements(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    n = static(n, "the order of a difference")
    if n == 0:
        return a
    a = np.asarray(a)
    if n < 0 or a.ndim == 0:
        raise ValueError("diff requires a non-negative order, and input that is at least one dimensional")
    axis = normal_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = replaced(a.shape, axis, 1)
        parts = tuple(part for part in (prepend, a, append) if part is not None)
        a = np.concatenate(tuple(part if np.ndim(part) else np.broadcast_to(part, edge) for part in parts), axis)
    for _ in (None,) * n:
        a = _difference(a, axis)
    return a


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = np.subtract(*_neighbours(np.ravel(ary), 0))
    if to_begin is None and to_end is None:
        return steps
    parts = tuple(np.ravel(part) for part in (to_begin, steps, to_end) if part is not None)
    return np.concatenate(tuple(part.astype(steps.dtype, casting="same_kind", copy=False) for part in parts))


def _parabola_slope(values: Any, before: Any, after: Any, offset: Any) -> Any:
    """Through three values that are `before` and `after` apart, at `offset` from the middle one."""
    left, right = (values[1] - values[0]) / before, (values[2] - values[1]) / after
    return (left * after + right * before + 2 * offset * (right - left)) / (before + after)


def _slopes(f: Any, spacing: Any, axis: Any, edge_order: Any) -> Any:
    is_even = np.ndim(spacing) == 0
    if not is_even and (np.ndim(spacing) != 1 or len(spacing) != f.shape[axis]):
        raise ValueError("distances must be scalars, or 1d and as long as the corresponding dimension")
    if f.shape[axis] <= edge_order:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    gaps = spacing if is_even else np.diff(np.asarray(spacing) * 1.0)[(..., *(None,) * (f.ndim - 1 - axis))]
    first, last = (gaps, gaps) if is_even else (gaps[0], gaps[-1])
    result = np.empty_like(f)
    earlier, inner, later = (along(axis, key) for key in (slice(None, -2), slice(1, -1), slice(2, None)))
    if is_even:
        result[inner] = (f[later] - f[earlier]) / (2.0 * gaps)
    else:
        result[inner] = _parabola_slope((f[earlier], f[inner], f[later]), gaps[:-1], gaps[1:], 0)

    def at(k: Any) -> Any:
        return f[along(axis, slice(k, k + 1 or None))]

    start, end = along(axis, slice(1)), along(axis, slice(-1, None))
    if edge_order == 1:
        result[start], result[end] = (at(1) - at(0)) / first, (at(-1) - at(-2)) / last
    else:
        second, penultimate = (gaps, gaps) if is_even else (gaps[1], gaps[-2])
        result[start] = _parabola_slope((at(0), at(1), at(2)), first, second, -first)
        result[end] = _parabola_slope((at(-3), at(-2), at(-1)), penultimate, last, last)
    return result


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = np.asarray(f)
    f, axes = f.astype(float) if f.dtype.kind in "iu" else f, normal_axes(axis, f.ndim)
    is_shared = len(varargs) == 1 and np.ndim(varargs[0]) == 0
    spacings = varargs * len(axes) if is_shared else varargs or (1.0,) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = tuple(_slopes(f, spacings[k], axis, static(edge_order)) for k, axis in enumerate(axes))
    return slopes[0] if len(axes) == 1 else slopes


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    own_axis = normal_axis(axis, y.ndim)
    if x is not None and axis >= 0 and np.ndim(x) not in (1, y.ndim):
        raise CompileError("NumPy and SciPy match these points to other axes", hint="give `x` the shape of `y`")
    if x is not None:
        dx = np.diff(x)[(..., *(None,) * (y.ndim - 1 - own_axis))] if np.ndim(x) == 1 else np.diff(x, axis=axis)
    later, earlier = _neighbours(y, own_axis)
    return np.sum(dx * (later + earlier) / 2.0, axis)


@implements(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * math.pi) -> Any:
    p = np.asarray(p)
    axis, dtype = normal_axis(axis, p.ndim), np.result_type(p, period)
    if period <= 0:
        refuse_if_reached("adlab's `unwrap` needs a positive period", "pass its size")
    jumps, limit = np.diff(p, axis=axis), period / 2 if discont is None else discont

    def turns(*at: Any) -> Any:
        """The whole periods in a jump. Exactly half of one counts for none."""
        jump = detach(jumps[at])
        whole = np.sign(jump) * np.ceil(abs(jump) / period - 0.5) + (jump - jump)  # An infinity gives NaN.
        return select(abs(jump) < limit, whole.dtype.type(0), whole)

    result = np.array(p, dtype)
    result[along(axis, slice(1, None))] -= (np.cumsum(tabulate(jumps.shape, turns), axis) * period).astype(dtype)
    return result
