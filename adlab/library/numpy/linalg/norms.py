"""Norms of vectors and matrices. Each has gradient zero at zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.broadcasting import map_elements
from adlab.library.core import is_known, normal_axes, select
from adlab.library.numpy.linalg.matrices import inexact_type
from adlab.library.numpy.math.reductions import with_kept_axes
from adlab.values.registry import implements


def flat_at_zero(root: Any, totals: Any) -> Any:
    """`root` never sees a zero, where its slope is infinite."""
    return map_elements(
        lambda total: select(total == 0, total.dtype.type(0), root(select(total != 0, total, 1))), totals
    )


def _euclidean(x: Any, axes: Any) -> Any:
    squares = map_elements(lambda z: z.real * z.real + z.imag * z.imag if x.dtype.kind == "c" else z * z, x)
    return flat_at_zero(np.sqrt, np.sum(squares, axes))


def _of_vectors(x: Any, ord: Any, axes: Any) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    is_fixed = is_known(ord) or isinstance(ord, int | np.integer)  # Otherwise it may need a derivative.
    if ord is None or (is_fixed and ord == 2):
        return _euclidean(x, axes)
    sizes = np.abs(x)
    if is_fixed and ord == 1:
        return np.sum(sizes, axes)
    if ord == np.inf:
        return np.max(sizes, axes, initial=0)
    if ord == -np.inf:
        return np.min(sizes, axes)
    if ord == 0:
        return np.sum(sizes != 0, axes, sizes.dtype)
    power = sizes.dtype.type(ord)
    total = np.sum(sizes**power, axes)
    return flat_at_zero(lambda t: t ** (1 / power), total) if ord > 0 else total ** (1 / power)


def _singular_values(x: Any) -> Any:
    return flat_at_zero(np.positive, np.linalg.svdvals(x))


def _of_matrices(x: Any, ord: Any, axes: Any) -> Any:
    if ord is None or ord in ("fro", "f"):
        return _euclidean(x, axes)
    x = np.moveaxis(x, axes, (-2, -1))
    if ord == "nuc":
        return np.sum(_singular_values(x), -1)
    if isinstance(ord, str) or abs(ord) not in (1, 2, np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sizes = _singular_values(x) if abs(ord) == 2 else np.sum(np.abs(x), -2) if abs(ord) == 1 else np.sum(np.abs(x), -1)
    return np.max(sizes, -1, initial=0) if ord > 0 else np.min(sizes, -1)


def _as_inexact(x: Any) -> Any:
    x = np.asarray(x)
    return x.astype(inexact_type(x), copy=False)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = _as_inexact(x)
    axes = normal_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return with_kept_axes(_of_vectors(x, ord, axes), axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return with_kept_axes(_of_matrices(x, ord, axes), axes, keepdims)


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = _as_inexact(x)
    axes = normal_axes(axis, x.ndim)
    return with_kept_axes(_of_vectors(x, ord, axes), axes, keepdims)


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: Any, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)
