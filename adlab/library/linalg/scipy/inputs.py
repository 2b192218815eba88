"""SciPy's checks on its arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.linalg.matrices import all_finite, as_square


def finite(a: Any, check_finite: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind in "fc" and check_finite and not all_finite(a):
        raise ValueError("array must not contain infs or NaNs")
    return a


def square(a: Any, check_finite: Any = False) -> Any:
    """A number counts as a matrix. A bad shape raises `LinAlgError`, which is a `ValueError`."""
    return as_square(np.array(finite(a, check_finite), copy=None, ndmin=2))
