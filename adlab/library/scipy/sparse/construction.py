"""The classes' constructors, and the functions that build a sparse matrix from diagonals or from other matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from adlab.ir.errors import CompileError
from adlab.library.core import Cx, static
from adlab.library.scipy.sparse import plans
from adlab.library.scipy.sparse.arithmetic import own
from adlab.library.scipy.sparse.entries import CLASSES, Entries
from adlab.library.scipy.sparse.matrices import converted, is_integer, is_scalar
from adlab.library.scipy.sparse.operations import (
    Outcome,
    bilinear,
    call,
    entries_of,
    format_of,
    is_imitation,
    is_sparse,
    kind_of,
    linear,
    made_by,
    outcome,
    rearranged,
    with_format,
    with_values,
    wrapped,
)
from adlab.values.abstract import Opaque, python_type
from adlab.values.registry import F, implements, intrinsic


def registers(*functions: Any) -> Callable[[F], F]:
    """The implementation is told which function was called."""

    def register(implementation: F) -> F:
        for function in functions:
            implements(function)(_given(implementation, function))
        return implementation

    return register


def _given(implementation: Any, function: Any) -> Any:
    def called(*args: Any, **kwargs: Any) -> Any:
        return implementation(function, *args, **kwargs)

    return called


def leave_to_scipy(what: str) -> None:
    raise CompileError(f"adlab cannot differentiate {what}", hint="build it from `(data, (rows, columns))`")


def _array(value: Any, dtype: Any = None) -> Any:
    array = np.asarray(value) if dtype is None else np.asarray(value, dtype)
    if not _is_numeric(array):
        leave_to_scipy("a sparse matrix of these values")
    return array


@intrinsic
def _is_numeric(cx: Cx, array: Any) -> bool:
    return not isinstance(array, Opaque)


@implements(sp.issparse)
def _issparse(x: Any) -> Any:
    return isinstance(x, sp.sparray | sp.spmatrix)


@registers(*CLASSES)
def _construct(kind: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: Any = False) -> Any:
    if is_sparse(arg1):
        return _from_sparse(kind, arg1, shape, dtype, copy)
    if not isinstance(arg1, tuple):
        dense = _array(arg1, dtype)
        if dense.ndim != 2 and (dense.ndim != 1 or (issubclass(kind, sp.sparray) and format_of(kind) != "coo")):
            leave_to_scipy("a sparse array that has not two axes")
        return _with_shape(wrapped(converted(dense, kind)), shape)
    if len(arg1) == 2 and all(map(is_integer, arg1)):
        dtype = np.dtype(float if dtype is None else dtype)
        return wrapped(made_by(Outcome(kind, dtype, 2), kind, arg1, shape, dtype))
    if format_of(kind) not in ("coo", "csr", "csc", "dia") or len(arg1) not in (2, 3) or is_scalar(arg1[0]):
        leave_to_scipy("a sparse matrix that is made in this way")
    if shape is not None and len(shape) != 2:
        leave_to_scipy("a sparse array that has not two axes")
    if format_of(kind) == "coo" and static(len(arg1[1]), "the number of axes") != 2:
        leave_to_scipy("a sparse array that has not two axes")
    data = _array(arg1[0], dtype)
    data = data.copy() if copy else data
    if format_of(kind) in ("csr", "csc") and len(arg1) == 2:
        return wrapped(converted(_around(with_format(kind, "coo"), data, arg1[1:], shape), kind))
    return wrapped(_around(kind, data, arg1[1:], shape))


def _from_sparse(kind: Any, matrix: Any, shape: Any, dtype: Any, copy: Any) -> Any:
    if shape is not None:
        leave_to_scipy("a conversion with a `shape`")
    if not is_imitation(matrix) and format_of(kind) == format_of(kind_of(matrix)) and not static(copy, "`copy`"):
        leave_to_scipy("a matrix that shares its entries with one of Python's")
    entries = entries_of(own(matrix).asformat(format_of(kind), copy))
    if len(entries.shape) != 2:
        leave_to_scipy("a sparse array that has not two axes")
    made = wrapped(Entries(kind, *entries[1:]))
    return _finished(made, dtype)


def _with_shape(matrix: Any, shape: Any) -> Any:
    if shape is not None and tuple(shape) != matrix.shape:
        raise ValueError(f"inconsistent shapes: {shape} != {matrix.shape}")
    return matrix


def _of_zeros(kind: Any, extents: Any, dtype: Any, indices: Any, shape: Any) -> Any:
    return kind((np.zeros(extents, dtype), *indices), shape=shape)


def _around(kind: Any, data: Any, indices: Any, shape: Any) -> Any:
    """The matrix whose `data` is this very array."""
    entries = made_by(Outcome(kind, np.dtype(bool), 2), _of_zeros, kind, data.shape, bool, indices, shape)
    return with_values(entries, data.reshape(-1)[: len(entries.stored)], np.zeros(0, data.dtype))


def _identity(function: Any, args: Any, kwargs: Any, dtype: Any, format_: Any) -> Any:
    return wrapped(made_by(outcome(_unit, function, np.dtype(dtype), format_), function, *args, **kwargs))


def _unit(function: Any, dtype: Any, format_: Any) -> Any:
    return function(2, dtype=dtype, format=format_)


@registers(sp.eye, sp.eye_array)
def _eye(function: Any, m: Any, n: Any = None, k: Any = 0, dtype: Any = float, format: Any = None) -> Any:
    return _identity(function, (m, n), {"k": k, "dtype": np.dtype(dtype), "format": format}, dtype, format)


@implements(sp.identity)
def _square_eye(n: Any, dtype: Any = "d", format: Any = None) -> Any:
    return _eye(sp.eye, n, n, 0, dtype, format)


def _one_diagonal(function: Any, values: Any, format_: Any) -> Any:
    return function(values, offsets=0, format=format_)


@registers(sp.diags, sp.diags_array)
def _diags(
    function: Any, diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = "unset"
) -> Any:
    is_single = isinstance(diagonals, np.ndarray) or is_scalar(diagonals)
    operands = (diagonals,) if is_single else [_array(diagonal) for diagonal in diagonals]
    values = np.concatenate([np.ravel(operand) for operand in operands])
    if isinstance(dtype, str) and dtype == "unset":
        expected = outcome(_one_diagonal, function, values, format)
    else:
        expected = outcome(_unit, sp.eye if function is sp.diags else sp.eye_array, np.dtype(float), format)
        expected = Outcome(expected.kind, _named_dtype(function, values, dtype), 2)
    operands = [np.asarray(operand).astype(expected.dtype) for operand in operands]
    return wrapped(
        linear(expected, plans.moved, _kept_diagonals, operands, function, is_single, offsets, shape, format)
    )


def _kept_diagonals(operands: Any, function: Any, is_single: bool, offsets: Any, shape: Any, format_: Any) -> Any:
    diagonals = operands[0] if is_single else [operand[()] for operand in operands]
    return function(diagonals, offsets=offsets, shape=shape, format=format_, dtype=operands[0].dtype)


def _typed_diagonal(function: Any, values: Any, dtype: Any) -> Any:
    return function(values, offsets=0, dtype=dtype)


def _named_dtype(function: Any, values: Any, dtype: Any) -> Any:
    return outcome(_typed_diagonal, function, values, None if dtype is None else np.dtype(dtype)).dtype


@implements(sp.spdiags)
def _spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    data = _array(data)
    shape = (len(data[0]),) * 2 if m is None and n is None else tuple(m) if n is None else (m, n)
    return wrapped(_around(sp.dia_matrix, data, (diags,), shape)).asformat(format)


def _triangle(operands: Any, function: Any, k: Any, format_: Any) -> Any:
    return function(operands[0], k, format_)


@registers(sp.tril, sp.triu)
def _tri(function: Any, A: Any, k: Any = 0, format: Any = None) -> Any:
    return wrapped(rearranged(plans.moved, _triangle, (_block(A),), function, k, format))


def _block(value: Any) -> Any:
    if is_sparse(value):
        return entries_of(value)
    dense = _array(value)
    return converted(dense, sp.coo_matrix) if dense.ndim == 2 else dense


def _finished(matrix: Any, dtype: Any) -> Any:
    return matrix if dtype is None else matrix.astype(dtype, copy=False)


def _joined(operands: Any, function: Any, format_: Any) -> Any:
    return function(operands, format=format_)


@registers(sp.hstack, sp.vstack)
def _stack(function: Any, blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _finished(wrapped(rearranged(plans.moved, _joined, [_block(x) for x in blocks], function, format)), dtype)


@implements(sp.block_diag)
def _block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Any:
    blocks = [entries_of(x) if is_sparse(x) else _array(x) for x in mats]  # SciPy stores the zeros of an array here.
    return _finished(wrapped(rearranged(plans.moved, _joined, blocks, sp.block_diag, format)), dtype)


def _in_grid(operands: Any, function: Any, grid: str, format_: Any) -> Any:
    """`grid` has a line for each row of blocks, with an x for each operand and a dot for each None."""
    remaining = iter(operands)
    return function([[next(remaining) if c == "x" else None for c in line] for line in grid.split()], format=format_)


@intrinsic
def _grid(cx: Cx, blocks: Any) -> tuple[str, tuple[Any, ...]]:
    listed = cx.unpack(blocks)
    if not all(issubclass(python_type(row), list | tuple) for row in listed):
        leave_to_scipy("blocks that are not a list of lists")
    rows = [cx.unpack(row) for row in listed]
    grid = " ".join("".join("." if block is None else "x" for block in row) for row in rows)
    return grid, tuple(block for row in rows for block in row if block is not None)


@registers(sp.bmat, sp.block_array)
def _bmat(function: Any, blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    grid, present = _grid(blocks)
    return _finished(
        wrapped(rearranged(plans.moved, _in_grid, [_block(x) for x in present], function, grid, format)), dtype
    )


@implements(sp.kron)
def _kron(A: Any, B: Any, format: Any = None) -> Any:
    operands = _block(A), _block(B)
    if len(operands[0].shape) != 2 or len(operands[1].shape) != 2:
        leave_to_scipy("a Kronecker product of arrays that have not two axes")
    expected = outcome(call, operands, sp.kron, format)
    return wrapped(bilinear(expected, plans.kronecker_product, call, *operands, sp.kron, format))


@implements(sp.kronsum)
def _kronsum(A: Any, B: Any, format: Any = None) -> Any:
    eye = sp.eye_array if isinstance(A, sp.sparray) or isinstance(B, sp.sparray) else sp.eye
    a, b = _block(A), _block(B)
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise CompileError("adlab's `kronsum` needs two matrices", hint="use `np.atleast_2d`")
    if a.shape[0] != a.shape[1] or b.shape[0] != b.shape[1]:
        raise ValueError("A and B must be square")
    dtype = np.result_type(*(x.stored if isinstance(x, Entries) else x for x in (a, b)))
    left = _kron(_eye(eye, b.shape[0], dtype=dtype), A, "coo")
    return (left + _kron(B, _eye(eye, a.shape[0], dtype=dtype), "coo")).asformat(format)
