"""`logsumexp` and its kin. Each subtracts the largest element, which changes neither value nor derivative."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adlab.ir.errors import CompileError
from adlab.library.broadcasting import map_elements
from adlab.library.core import detach, normal_axes, select
from adlab.library.numpy.math.reductions import fold_axes, with_kept_axes
from adlab.values.registry import implements


def _as_reals(a: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind == "c":
        raise CompileError("adlab supports this function only for real numbers", hint="write it with `np.exp`")
    return a


def _finite_constant(x: Any) -> Any:
    return detach(select(np.isfinite(x), x, 0))


def _weighted_exp(weight: Any, x: Any) -> Any:
    """A zero weight hides even an infinity, but keeps its derivative where that is finite."""
    term = np.exp(x)
    return weight * select((weight != 0) | np.isfinite(term), term, 0)


def _log_of_sum(top: Any, rest: Any, shift: Any) -> Any:
    """`log(top + rest) + shift`, where `top` is often 1 and `rest` tiny. An empty sum gives -inf, with derivative 0."""
    total = top + rest
    if total > 0.5:
        return np.log1p(rest + (top - 1)) + shift
    return select(total != 0, np.log(select(total != 0, total, 1)) + shift, -math.inf)


@implements(special.logsumexp)
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False) -> Any:
    dtype = np.result_type(_as_reals(a if b is None else np.multiply(a, b)), 1.0)
    a, b = np.atleast_1d(np.asarray(a, dtype)), None if b is None else np.asarray(b, dtype)
    counted = a if b is None else map_elements(lambda x, weight: select(weight != 0, x, -math.inf), a, b)
    axes = normal_axes(axis, counted.ndim)
    shift = map_elements(_finite_constant, fold_axes(np.maximum, dtype.type(-math.inf), counted, axes))
    shifted = a - with_kept_axes(shift, axes, True)
    terms = np.exp(shifted) if b is None else map_elements(_weighted_exp, b, shifted)
    # The largest terms are summed apart, as constants, so that they do not round the others away.
    tops = map_elements(lambda x, w: select(x == 0, _finite_constant(w), 0), shifted, dtype.type(1) if b is None else b)
    top, rest = np.sum(tops, axes), np.sum(terms - tops, axes)
    if not return_sign:
        return with_kept_axes(map_elements(_log_of_sum, top, rest, shift), axes, keepdims)
    sign = np.sign(top + rest) - dtype.type(terms.size == 0)  # SciPy gives an empty sum the sign of its logarithm.
    result = map_elements(_log_of_sum, sign * top, sign * rest, shift)
    return with_kept_axes(result, axes, keepdims), with_kept_axes(sign, axes, keepdims)


@implements(special.softmax)
def _softmax(x: Any, axis: Any = None) -> Any:
    x = _as_reals(x)
    terms = np.exp(x - map_elements(detach, np.max(x, axis, keepdims=True)))
    return terms / np.sum(terms, axis, keepdims=True)


@implements(special.log_softmax)
def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = _as_reals(x)
    shifted = x - map_elements(_finite_constant, np.max(x, axis, keepdims=True))
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
