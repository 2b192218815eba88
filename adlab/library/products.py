"""Matrix and tensor products."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.frontend.registry import implements, intrinsic
from adlab.frontend.values import Arr, number
from adlab.library.broadcasting import broadcast_shape
from adlab.library.core import Cx, as_extents


@implements(np.broadcast_shapes)
@intrinsic
def _broadcast_shapes(cx: Cx, *shapes: Any) -> tuple[Any, ...]:
    return tuple(map(number, broadcast_shape(cx, [as_extents(cx, shape) for shape in shapes])))


@intrinsic
def _gemm(cx: Cx, c: Arr, a: Arr, b: Arr) -> None:
    cx.b.emit("matmul", [c.ir, a.ir, b.ir])


def add_product(c: Any, a: Any, b: Any) -> None:
    """`c += a @ b`, for matrices of one dtype whose sizes are known to fit."""
    if c.dtype.kind == "f":
        _gemm(c, a, b)
    elif c.dtype.kind == "c":
        for part, x, y in (
            (c.real, a.real, b.real),
            (c.real, -a.imag, b.imag),
            (c.imag, a.real, b.imag),
            (c.imag, a.imag, b.real),
        ):
            _gemm(part, x, y)
    else:
        c += np.sum(a[:, :, None] * b, axis=1, dtype=c.dtype)


@implements(np.matmul)
def _matmul(x1: Any, x2: Any, out: Any = None) -> Any:
    if out is not None:
        out[...] = _matmul(x1, x2)
        return out
    a, b = np.asarray(x1), np.asarray(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: an input operand does not have enough dimensions")
    if a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"matmul: the core dimensions of shapes {a.shape} and {b.shape} do not match")
    dtype = np.result_type(a, b)
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if a.ndim == 1 and b.ndim == 1:
        return np.sum(a * b, dtype=dtype)
    product = _stacked_product(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return product[..., 0, :] if a.ndim == 1 else product[..., 0] if b.ndim == 1 else product


def _stacked_product(a: Any, b: Any) -> Any:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    c = np.zeros((*batch, a.shape[-2], b.shape[-1]), a.dtype)
    if not batch:
        add_product(c, a, b)
        return c
    a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
    for index in np.ndindex(batch):
        add_product(c[index], a[index], b[index])
    return c
