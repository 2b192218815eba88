"""Reading and writing elements by position: `take`, `put`, `.flat` and their kin."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.frontend.registry import implements, method
from adlab.library.joining import array_and_axis, written_to
from adlab.library.views import along, replaced


def bounded(indices: Any, length: Any, mode: Any) -> Any:
    """For `mode="raise"` the subscript that uses them does the checking."""
    is_empty = isinstance(indices, list | tuple) and len(indices) == 0
    indices = np.zeros(0, int) if is_empty else np.asarray(indices).astype(int, casting="same_kind", copy=False)
    if mode == "wrap":
        return indices % max(length, 1)
    if mode == "clip":
        return np.maximum(np.minimum(indices, length - 1), 0)
    if mode != "raise":
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return indices


@implements(np.take)
@method(np.ndarray, "take")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, axis = array_and_axis(a, axis)
    return written_to(out, a[along(axis, np.asarray(bounded(indices, a.shape[axis], mode)))])


def _key_along_axis(a: Any, indices: Any, axis: Any) -> Any:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    grids = tuple(np.arange(n).reshape(replaced((1,) * a.ndim, k, n)) for k, n in enumerate(a.shape))
    return replaced(grids, axis, indices)


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    a, axis = array_and_axis(arr, axis)
    return a[_key_along_axis(a, indices, axis)]
