"""`logsumexp` and its kin. Each subtracts the largest element, which changes neither value nor derivative."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adlab.frontend.registry import implements
from adlab.ir.errors import CompileError
from adlab.library.broadcasting import map_elements
from adlab.library.core import detach, normal_axes, select
from adlab.library.reductions import fold_axes, with_kept_axes


def _as_floats(a: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind == "c":
        raise CompileError("adlab supports this function only for real numbers", hint="write it with `np.exp`")
    return a.astype(np.result_type(a, 1.0), copy=False)


def _finite_constant(x: Any) -> Any:
    return detach(select(np.isfinite(x), x, 0))


def _weighted_exp(weight: Any, x: Any) -> Any:
    """A zero weight hides even an infinity, but keeps its derivative where that is finite."""
    term = np.exp(x)
    return weight * select((weight != 0) | np.isfinite(term), term, 0)


def _log_plus(total: Any, shift: Any) -> Any:
    """An empty sum gives -inf, with derivative zero."""
    return select(total != 0, np.log(select(total != 0, total, 1)) + shift, -math.inf)


@implements(special.logsumexp)
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False) -> Any:
    a = _as_floats(a if b is None else np.asarray(a, np.result_type(np.multiply(a, b), 1.0)))
    a = a if a.ndim else a[None]
    counted = a if b is None else map_elements(lambda x, weight: select(weight != 0, x, -math.inf), a, b)
    axes = normal_axes(axis, counted.ndim)
    shift = map_elements(_finite_constant, fold_axes(np.maximum, a.dtype.type(-math.inf), counted, axes))
    shifted = a - with_kept_axes(shift, axes, True)
    terms = np.exp(shifted) if b is None else map_elements(_weighted_exp, np.asarray(b, a.dtype), shifted)
    total = np.sum(terms, axes)
    if return_sign:
        result = map_elements(_log_plus, abs(total), shift)
        return with_kept_axes(result, axes, keepdims), with_kept_axes(np.sign(total), axes, keepdims)
    return with_kept_axes(map_elements(_log_plus, total, shift), axes, keepdims)


@implements(special.softmax)
def _softmax(x: Any, axis: Any = None) -> Any:
    x = _as_floats(x)
    terms = np.exp(x - map_elements(detach, np.max(x, axis, keepdims=True)))
    return terms / np.sum(terms, axis, keepdims=True)


@implements(special.log_softmax)
def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = _as_floats(x)
    shifted = x - map_elements(_finite_constant, np.max(x, axis, keepdims=True))
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
