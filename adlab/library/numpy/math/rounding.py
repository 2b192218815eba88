"""Rounding to decimal places."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.broadcasting import map_elements
from adlab.library.core import select
from adlab.library.numpy.arrays.shapes import ARRAYS
from adlab.library.numpy.math.complex_kernels import pair
from adlab.library.numpy.math.reductions import deliver
from adlab.values.registry import implements, method


def _round_number(x: Any, decimals: Any, scale: Any) -> Any:
    if x.dtype.kind == "c":
        return pair(_round_number(x.real, decimals, scale), _round_number(x.imag, decimals, scale))
    if x.dtype.kind != "f":
        return select(decimals >= 0, x, np.rint(np.float64(x) / scale) * scale)
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


@implements(np.round, np.around)
@method(ARRAYS, "round")
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    scale = float(10.0 ** abs(decimals))
    return deliver(map_elements(lambda x: _round_number(x, decimals, scale), np.asarray(a)), out)


@implements(np.fix)
def _fix(x: Any, out: Any = None) -> Any:
    return np.trunc(x, out=out)
