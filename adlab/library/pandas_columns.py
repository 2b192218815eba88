"""Arithmetic between a pandas column and values that may need a derivative.

The result is a `Column`, which keeps the meaning that pandas gives to its methods. Anything that it
lacks is done by pandas itself, and so is refused if it needs a derivative.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import pandas as pd

from adlab.frontend.host import IGNORED, call_python
from adlab.frontend.registry import intrinsic, stands_in_for
from adlab.frontend.values import Opaque
from adlab.ir.errors import CompileError
from adlab.library.core import Cx

_SKIPS_NAN: dict[str, Any] = {
    "sum": np.nansum,
    "mean": np.nanmean,
    "prod": np.nanprod,
    "max": np.nanmax,
    "min": np.nanmin,
}
_SKIPS_NAN |= {"std": np.nanstd, "var": np.nanvar, "cumsum": None, "cumprod": None}


@stands_in_for(pd.Series)
class Column:
    def __init__(self, series: Any, values: Any = None) -> None:
        self.labelled_like = series
        self.values = self.iloc = np.asarray(series) if values is None else values

    def __array__(self) -> Any:
        return self.values

    def __len__(self) -> Any:
        return len(self.values)

    def __iter__(self) -> Any:
        return self.values

    def __getitem__(self, key: Any) -> Any:
        return _as_series(self)[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(_as_series(self), name)

    def __apply__(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """An operator or a NumPy function, with this column among its arguments."""
        for other in args:
            if isinstance(other, Column) and other is not self:
                _require_aligned(self.labelled_like, other.labelled_like)
        result = _on_values(function)(*(arg.values if isinstance(arg, Column) else arg for arg in args), **kwargs)
        return Column(self.labelled_like, result) if _keeps_labels(function) and np.ndim(result) == 1 else result

    def to_numpy(self, dtype: Any = None) -> Any:
        return np.asarray(self.values, dtype)

    def abs(self) -> Any:
        return abs(self)

    def std(self, ddof: Any = 1) -> Any:
        return np.nanstd(self.values, ddof=ddof)

    def var(self, ddof: Any = 1) -> Any:
        return np.nanvar(self.values, ddof=ddof)

    def sum(self) -> Any:
        return np.sum(self)

    def mean(self) -> Any:
        return np.mean(self)

    def max(self) -> Any:
        return np.max(self)

    def min(self) -> Any:
        return np.min(self)


def _as_series(column: Any) -> Any:
    return pd.Series(column.values, column.labelled_like.index)


@intrinsic
def _on_values(cx: Cx, function: Any) -> Any:
    """NumPy hands its reductions to the column's own methods, which skip missing values."""
    name = getattr(function, "__name__", "")
    if _SKIPS_NAN.get(name, function) is None:
        raise CompileError(f"adlab cannot differentiate `{name}` of a pandas column", hint="use `.to_numpy()` first")
    return _SKIPS_NAN.get(name, function)


@intrinsic
def _keeps_labels(cx: Cx, function: Any) -> bool:
    elementwise = (
        isinstance(function, np.ufunc) or function in (np.clip, np.round) or function in vars(operator).values()
    )
    return elementwise and function not in (np.matmul, operator.matmul)


def _check_alignment(left: Any, right: Any) -> None:
    if not left.index.equals(right.index):
        raise CompileError("two pandas columns with different indexes meet", hint="align them, then use `.to_numpy()`")


@intrinsic
def _require_aligned(cx: Cx, left: Opaque, right: Opaque) -> None:
    call_python(cx, _check_alignment, [left, right], {}, expect=IGNORED, pure=True)
