"""Matrices with a pattern."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adlab.ir.errors import CompileError
from adlab.library.core import tabulate
from adlab.library.numpy.math.products import conjugated, in_common_type
from adlab.library.scipy.linalg.inputs import finite
from adlab.values.registry import implements


@implements(linalg.block_diag)
def _block_diag(*arrs: Any) -> Any:
    if not arrs:
        return np.zeros((1, 0))
    blocks = tuple(np.array(block, copy=None, ndmin=2) for block in arrs)
    batch = np.broadcast_shapes(*(block.shape[:-2] for block in blocks))
    height, width = sum(block.shape[-2] for block in blocks), sum(block.shape[-1] for block in blocks)
    result, top, left = np.zeros((*batch, height, width), np.result_type(*blocks)), 0, 0
    for block in blocks:
        bottom, right = top + block.shape[-2], left + block.shape[-1]
        result[..., top:bottom, left:right] = block
        top, left = bottom, right
    return result


def _vectors(*given: Any) -> Any:
    if any(np.ndim(vector) > 1 for vector in given):
        raise CompileError("adlab builds a structured matrix only from vectors", hint="flatten them, or use a loop")
    return in_common_type(tuple(np.atleast_1d(vector) for vector in given))


@implements(linalg.toeplitz)
def _toeplitz(c: Any, r: Any = None) -> Any:
    column, row = _vectors(c, conjugated(np.asarray(c)) if r is None else r)
    return tabulate((len(column), len(row)), lambda i, j: column[i - j] if i >= j else row[j - i])


@implements(linalg.hankel)
def _hankel(c: Any, r: Any = None) -> Any:
    if np.ndim(c if r is None else r) == 0:
        raise CompileError("adlab's `hankel` needs an array for its last argument", hint="make it a vector")
    column, row = _vectors(c, np.zeros_like(c) if r is None else r)
    last = len(column) - 1
    return tabulate((len(column), len(row)), lambda i, j: column[i + j] if i + j <= last else row[i + j - last])


@implements(linalg.circulant)
def _circulant(c: Any) -> Any:
    c = np.atleast_1d(c)
    return tabulate((*c.shape, c.shape[-1]), lambda *at: c[(*at[:-2], at[-2] - at[-1])])


@implements(linalg.solve_toeplitz)
def _solve_toeplitz(c_or_cr: Any, b: Any, check_finite: Any = True) -> Any:
    if np.ndim(b) == 0:
        raise CompileError("adlab's `solve_toeplitz` needs an array for `b`", hint="make it a vector")
    matrix = _toeplitz(*c_or_cr) if isinstance(c_or_cr, tuple) else _toeplitz(c_or_cr)
    return linalg.solve(matrix.astype(np.result_type(matrix, np.float64)), finite(b, False), check_finite=check_finite)


@implements(linalg.khatri_rao)
def _khatri_rao(a: Any, b: Any) -> Any:
    a, b = finite(a, False), finite(b, False)
    if a.ndim < 2 or b.ndim < 2 or a.shape[-1] != b.shape[-1]:
        raise ValueError("Both arrays should be matrices with the same number of columns.")
    products = a[..., :, None, :] * b[..., None, :, :]
    return products.reshape(*products.shape[:-3], a.shape[-2] * b.shape[-2], a.shape[-1])
