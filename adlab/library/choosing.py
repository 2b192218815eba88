"""Choosing each element from among several arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.frontend.registry import implements, intrinsic, method
from adlab.frontend.values import number
from adlab.library.broadcasting import as_operand, elementwise, map_elements
from adlab.library.core import Cx, element_type
from adlab.library.gathering import bounded
from adlab.library.reductions import deliver
from adlab.library.shapes import ARRAYS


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


def _representable(bound: Any, a: Any) -> Any:
    """A Python integer beyond the range of a small integer type clips nothing, and is no error."""
    if type(bound) is int and isinstance(a, np.ndarray | np.generic) and a.dtype.kind in "iu" and a.itemsize < 8:
        limits = np.iinfo(a.dtype.str)
        return min(max(bound, limits.min), limits.max)
    return bound


@implements(np.clip)
@method(ARRAYS, "clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("Passing `min` or `max` when `a_min` and `a_max` are provided is forbidden.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    low, high = _representable(low, a), _representable(high, a)
    if high is None:
        return np.positive(a, out=out) if low is None else np.maximum(a, low, out=out)
    return np.minimum(a if low is None else np.maximum(a, low), high, out=out)


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if len(condlist) == 0:
        raise ValueError("select with an empty condition list is not possible")
    result = default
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
    if count == 0 or (mode == "raise" and np.any((a < 0) | (a >= count))):
        raise ValueError("invalid entry in choice array")
    picks = bounded(a, count, mode)
    if isinstance(choices, np.ndarray):
        places = tuple(np.arange(n)[(..., *(None,) * (choices.ndim - 2 - k))] for k, n in enumerate(choices.shape[1:]))
        return deliver(choices[(picks, *places)], out)
    result = choices[0]
    for k, choice in enumerate(choices):
        result = np.where(picks == k, choice, result)
    return deliver(map_elements(lambda x: x, result), out)


@method(ARRAYS, "choose")
def _choose_method(a: Any, *choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    return _choose(a, choices[0] if len(choices) == 1 else choices, out, mode)


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    is_single = np.ndim(condlist) == 0 if x.ndim == 0 else np.ndim(condlist[0]) == 0
    conditions = [condlist] if is_single else condlist
    if not 0 <= len(funclist) - len(conditions) <= 1:
        raise ValueError("`piecewise` expects one function for each condition, and at most one more")
    flat, result, unclaimed = x.ravel(), np.zeros(x.size, x.dtype), np.ones(x.size, bool)

    def fill(mask: Any, piece: Any) -> None:
        if not callable(piece):
            result[mask] = piece
        elif mask.any():
            result[mask] = piece(flat[mask], *args, **kw)

    for condition, piece in zip(conditions, funclist):  # noqa: B905
        mask = np.asarray(condition, bool).ravel()
        fill(mask, piece)
        unclaimed &= ~mask
    if len(funclist) > len(conditions):
        fill(unclaimed, funclist[-1])
    return result.reshape(x.shape)
