"""Evenly spaced points, and grids of them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adlab.frontend.registry import implements
from adlab.library.core import select, static, tabulate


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
        return select((k == gaps) & (k > 0), last[at], k * step[at] + first[at])

    points = np.moveaxis(tabulate((count, *first.shape), point), 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype, copy=False)
    if static(retstep, "`retstep`"):
        return points, step[()] if gaps > 0 else np.nan
    return points


def _as_operand(value: Any) -> Any:
    """Python numbers stay as they are, so that they give way in promotion."""
    return value if isinstance(value, int | float | complex) else np.asarray(value)
