"""Arithmetic between a pandas column and values that may need a derivative.

The result is a `Column`, which keeps the meaning that pandas gives to its methods. Anything that it
lacks is done by pandas itself, and so is refused if it needs a derivative.
"""

from __future__ import annotations

import inspect
import operator
from typing import Any

import numpy as np
import pandas as pd

from adlab.frontend.host import IGNORED, call_python
from adlab.frontend.registry import imitates, intrinsic, stands_in_for
from adlab.frontend.values import Opaque
from adlab.ir.errors import CompileError
from adlab.library.core import Cx, static

_SKIPS_NAN: dict[str, Any] = {
    "sum": np.nansum,
    "mean": np.nanmean,
    "prod": np.nanprod,
    "max": np.nanmax,
    "min": np.nanmin,
    "amax": np.nanmax,
    "amin": np.nanmin,
    "argmax": np.nanargmax,
    "argmin": np.nanargmin,
    "std": np.nanstd,
    "var": np.nanvar,
    "cumsum": lambda values: np.where(np.isnan(values), values, np.nancumsum(values)),
    "cumprod": lambda values: np.where(np.isnan(values), values, np.nancumprod(values)),
}
_MOVES_LABELS = ("argsort", "flip", "repeat", "squeeze", "take", "transpose")
_CHANGERS = ("update", "pop")


@stands_in_for(pd.Series)
@imitates(pd.Series)
class Column:
    def __init__(self, series: Any, values: Any = None) -> None:
        self.labelled_like = series
        self.values = np.asarray(series) if values is None else values
        self.size, self.shape, self.ndim = self.values.size, self.values.shape, 1

    def __real__(self) -> Any:
        return _as_series(self)

    def __array__(self) -> Any:
        return self.values

    def __len__(self) -> Any:
        return len(self.values)

    def __iter__(self) -> Any:
        return self.values

    def __getitem__(self, key: Any) -> Any:
        return _Indexer(self, None)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        _Indexer(self, None)[key] = value

    def __getattr__(self, name: str) -> Any:
        """The rest is pandas' own, on a copy."""
        if name in ("loc", "iloc", "at", "iat"):
            return _Indexer(self, name)
        found = getattr(_as_series(self), name)
        if not _can_change_a_column(name):
            return found

        def method(*args: Any, **kwargs: Any) -> Any:
            if name in _CHANGERS or static(kwargs.get("inplace", False), "`inplace`"):
                raise CompileError("adlab cannot change this column in place", hint="assign the result to a variable")
            return found(*args, **kwargs)

        return method

    @property
    def index(self) -> Any:
        return self.labelled_like.index

    @index.setter
    def index(self, labels: Any) -> None:
        self.labelled_like = self.labelled_like.set_axis(labels)

    def __apply__(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """An operator or a NumPy function, with this column among its arguments."""
        for other in args:
            if isinstance(other, Column) and other is not self:
                _require_aligned(self.labelled_like, other.labelled_like)
        result = _on_values(function)(*(arg.values if isinstance(arg, Column) else arg for arg in args), **kwargs)
        return Column(self.labelled_like, result) if _keeps_labels(function) and np.ndim(result) == 1 else result

    def to_numpy(self, dtype: Any = None, copy: Any = False) -> Any:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def copy(self) -> Any:
        return Column(self.labelled_like, self.values.copy())

    def abs(self) -> Any:
        return abs(self)

    def dropna(self) -> Any:
        return self[~np.isnan(self.values)]

    def dot(self, other: Any) -> Any:
        return self @ other

    def pow(self, other: Any) -> Any:
        return self**other

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        return np.clip(self, lower, upper)

    def cumsum(self) -> Any:
        return np.cumsum(self)

    def cumprod(self) -> Any:
        return np.cumprod(self)

    def prod(self) -> Any:
        return np.prod(self)

    def median(self) -> Any:
        return np.nanmedian(self.values)

    def quantile(self, q: Any = 0.5) -> Any:
        return np.nanquantile(self.values, float(q))

    def tolist(self) -> Any:
        return self.values.tolist()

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


@stands_in_for(pd.DataFrame)
class Frame:
    """Only as a matrix. Other arithmetic would have to align both of its axes."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def __apply__(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_product(function) and len(args) == 2 and not kwargs:
            if function is np.dot:
                return np.dot(*(np.asarray(arg.frame if arg is self else arg) for arg in args))
            if args[0] is self and isinstance(args[1], np.ndarray) and args[1].ndim == 1:
                return Column(self.frame, np.asarray(self.frame) @ args[1])
        return _refused_for_frames(function, *(arg.frame if isinstance(arg, Frame) else arg for arg in args), **kwargs)


@intrinsic
def _is_product(cx: Cx, function: Any) -> bool:
    return function in (np.dot, operator.matmul)


@intrinsic
def _refused_for_frames(cx: Cx, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    hint = "convert it to a plain array first, with `.to_numpy()`"
    refusal = CompileError("adlab cannot differentiate through a `DataFrame`", hint=hint)
    return call_python(cx, function, args, kwargs, refusal)


class _Indexer:
    """pandas says what a subscript means, on a column that holds its own positions."""

    def __init__(self, column: Any, name: Any) -> None:
        self.column, self.name = column, name

    def _positions(self, key: Any) -> Any:
        is_plain = self.name in ("iloc", "iat") and isinstance(key, int | np.integer)
        return key if is_plain else _ask_pandas(self.column.labelled_like, self.name, key)

    def __getitem__(self, key: Any) -> Any:
        positions = self._positions(key)
        if isinstance(positions, int | np.integer):
            return self.column.values[positions]
        return Column(positions, self.column.values[np.asarray(positions)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, pd.Series) or np.result_type(self.column.values, value) != self.column.values.dtype:
            raise CompileError("adlab cannot assign this to part of a column", hint="use `.to_numpy()` and `np.where`")
        changed = self.column.values.copy()
        changed[np.asarray(self._positions(key))] = value
        self.column.values = changed


def _look_up_positions(labelled_like: Any, indexer: str | None, key: Any) -> Any:
    if callable(key):
        raise CompileError("adlab does not support a function as a column's subscript", hint="call it first")
    positions = pd.Series(np.arange(len(labelled_like)), labelled_like.index)
    return (getattr(positions, indexer) if indexer else positions)[key]


@intrinsic
def _ask_pandas(cx: Cx, labelled_like: Any, indexer: str | None, key: Any) -> Any:
    return call_python(cx, _look_up_positions, [labelled_like, indexer, key], {})


@intrinsic
def _can_change_a_column(cx: Cx, name: str) -> bool:
    member = getattr(pd.Series, name, None)
    return name in _CHANGERS or (inspect.isfunction(member) and "inplace" in inspect.signature(member).parameters)


def _as_series(column: Any) -> Any:
    return pd.Series(column.values, column.labelled_like.index)


@intrinsic
def _on_values(cx: Cx, function: Any) -> Any:
    """NumPy hands its reductions to the column's own methods, which skip missing values."""
    name = getattr(function, "__name__", "")
    if name in _MOVES_LABELS:
        raise CompileError(f"adlab does not support `{name}` of a pandas column", hint="use `.to_numpy()` first")
    return _SKIPS_NAN.get(name, function)


@intrinsic
def _keeps_labels(cx: Cx, function: Any) -> bool:
    elementwise = (
        isinstance(function, np.ufunc)
        or function in (np.clip, np.round, np.around, np.cumsum, np.cumprod)
        or function in vars(operator).values()
    )
    return elementwise and function not in (np.matmul, operator.matmul)


def _check_alignment(left: Any, right: Any) -> None:
    if not left.index.equals(right.index):
        raise CompileError("two pandas columns with different indexes meet", hint="align them, then use `.to_numpy()`")


@intrinsic
def _require_aligned(cx: Cx, left: Opaque, right: Opaque) -> None:
    call_python(cx, _check_alignment, [left, right], {}, expect=IGNORED, pure=True)
