"""The QR factorisation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult

from adlab.ir.errors import CompileError
from adlab.library.numpy.linalg.bases import onto_leading_columns
from adlab.library.numpy.linalg.matrices import adjoint, as_matrices, each_matrix, hermitian_from, inexact_type
from adlab.library.numpy.linalg.routines import for_writing, leading, require_workspace, routine, run_with_workspace
from adlab.library.numpy.linalg.triangular import divide_by_adjoint
from adlab.library.primitive import primitive
from adlab.values.registry import implements


def _pullback(a: Any, complete: Any, q: Any, r: Any, d_q: Any, d_r: Any) -> Any:
    count = min(a.shape)
    if complete:
        q, d_q = q[:, :count], onto_leading_columns(q, d_q, count)
    # The first `count` columns of `a` decide q. Any others are just multiplied by its adjoint.
    square, d_square, d_rest = r[:count, :count], np.triu(d_r[:count, :count]), d_r[:count, count:]
    d_q = d_q + a[:, count:] @ adjoint(d_rest)
    middle = hermitian_from(square @ adjoint(d_square) - adjoint(d_q) @ q)
    return (np.concatenate((divide_by_adjoint(d_q + q @ middle, square, False), q @ d_rest), 1),)


@primitive(_pullback)
def _factor(a: Any, complete: Any) -> Any:
    (height, width), count = a.shape, min(a.shape)
    columns = height if complete else count
    require_workspace(max(width, columns))
    packed, scales = for_writing(a), np.empty(count, a.dtype)
    q = np.zeros((height, columns), a.dtype, "F")
    if count:
        run_with_workspace(routine(a, "geqrf"), (height, width, packed, leading(a), scales), (a.dtype,))
    q[:, :count] = packed[:, :count]
    run_with_workspace(routine(a, "orgqr", "ungqr"), (height, columns, count, q, leading(a), scales), (a.dtype,))
    return q, np.triu(packed[:columns])


@implements(np.linalg.qr)
def _qr(a: Any, mode: Any = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise CompileError("adlab does not support this `mode` of `qr`", hint='use "reduced", "complete" or "r"')
    a = as_matrices(a)
    (height, width), dtype, complete = a.shape[-2:], inexact_type(a), mode == "complete"
    inner = height if complete else min(height, width)
    q, r = each_matrix(lambda m: _factor(m, complete), (a,), ((height, inner), dtype), ((inner, width), dtype))
    return r if mode == "r" else QRResult(q, r)
