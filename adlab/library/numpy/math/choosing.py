"""Choosing each element from among several arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.broadcasting import as_operand, elementwise, map_elements
from adlab.library.core import Cx, detach, element_type, is_known, select
from adlab.library.numpy.arrays.gathering import bounded
from adlab.library.numpy.arrays.indexing import gathered
from adlab.library.numpy.arrays.shapes import ARRAYS
from adlab.library.numpy.math.reductions import deliver
from adlab.values.abstract import number
from adlab.values.registry import implements, intrinsic, method


@implements(np.where)
@intrinsic
def _where(cx: Cx, condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return cx.call(np.nonzero, condition)
    if len(choices) != 2:
        cx.fail(ValueError("either both or neither of x and y should be given"))
    operands = [as_operand(cx, choice) for choice in choices]
    element = element_type(cx, cx.call(np.result_type, *operands))

    def choose(test: Any, then: Any, otherwise: Any) -> Any:
        return number(cx.b.select(cx.truth(test), cx.ir(then, element), cx.ir(otherwise, element)), False)

    return elementwise(cx, choose, [condition, *operands], keep_0d=True)


def _representable(bound: Any, a: Any, is_upper: Any) -> Any:
    """A Python integer beyond its own end of an integer type's range clips nothing, and is no error."""
    if not (type(bound) is int and isinstance(a, np.ndarray | np.generic) and a.dtype.kind in "iu"):
        return bound
    limits = np.iinfo(a.dtype.str)
    if not is_upper:
        return max(bound, limits.min)
    return min(bound, limits.max) if is_known(bound) or a.itemsize < 8 else bound


@implements(np.clip)
@method(ARRAYS, "clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("Passing `min` or `max` when `a_min` and `a_max` are provided is forbidden.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if any(x is not None and np.asarray(x).dtype.kind == "c" for x in (a, low, high)):  # Their NaNs have a rule.
        raise CompileError("adlab does not clip complex numbers", hint="clip each part on its own")
    low, high = _representable(low, a, False), _representable(high, a, True)
    if high is None:
        return np.positive(a, out=out) if low is None else np.maximum(a, low, out=out)
    if low is None:
        return np.minimum(a, high, out=out)
    raised = np.maximum(a, low)
    if raised.dtype.kind == "f" and not (is_known((low, high)) and np.all(np.less(low, high))):
        raised = map_elements(_flat_if_pinned, raised, low, high)
    return np.minimum(raised, high, out=out)


def _flat_if_pinned(x: Any, low: Any, high: Any) -> Any:
    """Between equal bounds nothing depends on x, though the two ties would leave it a quarter of the slope."""
    return detach(x, select((low != high) | (x != low), x, high))


def _common_dtype(choices: Any, *others: Any) -> Any:
    """Python's numbers give way. In a list of run-time length, the first choice stands for them all."""
    is_listed = isinstance(choices, list | tuple) and is_known(len(choices))
    every = (*(choices if is_listed else (choices[0],)), *others)
    return np.result_type(*(x if isinstance(x, int | float | complex) else np.asarray(x) for x in every))


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if len(condlist) == 0:
        raise ValueError("select with an empty condition list is not possible")
    result = np.asarray(default).astype(_common_dtype(choicelist, default))
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):  # noqa: B905
        if np.asarray(condition).dtype != np.bool_:
            raise TypeError("invalid entry in condlist: should be boolean ndarray")
        result = np.where(condition, choice, result)
    return result


@implements(np.choose)
def _choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    count, a = len(choices), np.asarray(a)
    if a.dtype.kind in "fc":
        raise TypeError("the indices of `choose` must be integers")
    if count == 0 or (mode == "raise" and np.any((a < 0) | (a >= count)) and all(np.size(c) for c in choices)):
        raise ValueError("invalid entry in choice array")
    picks = bounded(a, count, mode)
    if isinstance(choices, np.ndarray):
        places = tuple(np.arange(n)[(..., *(None,) * (choices.ndim - 2 - k))] for k, n in enumerate(choices.shape[1:]))
        return deliver(gathered(choices, (picks, *places)), out)
    result = np.asarray(choices[0]).astype(_common_dtype(choices))
    for k, choice in enumerate(choices):
        result = np.where(picks == k, choice, result)
    return deliver(np.array(result, order="C")[()], out)


@method(ARRAYS, "choose")
def _choose_method(a: Any, *choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    return _choose(a, choices[0] if len(choices) == 1 else choices, out, mode)


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    is_single = np.isscalar(condlist) or (x.ndim != 0 and not isinstance(condlist[0], list | np.ndarray))
    conditions = [condlist] if is_single else condlist
    if not 0 <= len(funclist) - len(conditions) <= 1:
        raise ValueError("`piecewise` expects one function for each condition, and at most one more")
    if any(np.shape(condition) != np.shape(conditions[0]) for condition in conditions):
        raise ValueError("the conditions of `piecewise` must have one shape")
    result, unclaimed = np.zeros_like(x), np.ones(np.shape(conditions[0]), bool)

    def fill(mask: Any, piece: Any) -> None:
        if not callable(piece):
            result[mask] = piece
        elif x.size and mask.any():
            result[mask] = piece(x[mask], *args, **kw)

    for condition, piece in zip(conditions, funclist):  # noqa: B905
        mask = np.asarray(condition, bool)
        fill(mask, piece)
        unclaimed &= ~mask
    if len(funclist) > len(conditions):
        fill(unclaimed, funclist[-1])
    return result
