"""What all the factorisations share: checks, stacks and triangles."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from adlab.library.broadcasting import map_elements
from adlab.library.core import detach, is_known, scalar_op, select, strided_view, strides_of, tabulate
from adlab.library.numpy.math.products import conjugated, with_batch
from adlab.library.rare import rarely

_LARGEST_INLINE = 6


def as_matrices(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    return a


def as_square(a: Any) -> Any:
    a = as_matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    # Either extent may be the one that is known at compile time.
    rows, columns = a.shape[-2:]
    if is_known(rows) == is_known(columns):
        return a
    size = rows if is_known(rows) else columns
    return strided_view(a, 0, (*a.shape[:-2], size, size), strides_of(a))


def inexact_type(*arrays: Any) -> Any:
    """The dtype of a result: integers count as float64."""
    return np.result_type(*(a.dtype if a.dtype.kind in "fc" else np.float64 for a in arrays))


def real_type(dtype: Any) -> Any:
    return np.finfo(dtype).dtype


def each_matrix(function: Any, operands: Any, *results: Any, order: Any = "C") -> Any:
    """Apply `function`, in double precision, across broadcast stacks of matrices.

    It returns a tuple. `results` has the shape and dtype of each part, which an empty stack could not tell.
    `order` is the layout of the parts for a single matrix.
    """
    working = np.result_type(inexact_type(*operands), np.float64)
    operands = tuple(a.astype(working, copy=False) for a in operands)
    batch = np.broadcast_shapes(*(a.shape[:-2] for a in operands))
    if not batch:
        parts = zip(function(*operands), results, strict=True)
        return tuple(np.array(x, dtype, order=order) if shape else dtype.type(x) for x, (shape, dtype) in parts)
    stacks = tuple(np.empty(batch + shape, dtype) for shape, dtype in results)
    operands = tuple(with_batch(a, batch) for a in operands) if len(operands) > 1 else operands
    for index in np.ndindex(batch):
        for stack, part in zip(stacks, function(*(a[index] for a in operands)), strict=True):
            stack[index] = part
    return stacks


def is_small(size: Any) -> Any:
    """Whether inline loops, which LLVM unrolls, will beat a call to LAPACK."""
    return is_known(size) and size <= _LARGEST_INLINE


def adjoint(a: Any) -> Any:
    """The conjugate transpose."""
    return conjugated(a).mT


def constant(a: Any) -> Any:
    """The same values, with no derivative."""
    return map_elements(detach, a)


def hermitian_from(a: Any, lower: Any = True) -> Any:
    """The Hermitian matrices that one triangle of `a` stands for."""
    a = a if lower else adjoint(a)

    def element(*at: Any) -> Any:
        i, j = at[-2:]
        value = a[(*at[:-2], max(i, j), min(i, j))]
        return select(i > j, value, select(i == j, a.dtype.type(value.real), np.conj(value)))

    return tabulate(a.shape, element)


def onto_triangle(gradient: Any, lower: Any = True) -> Any:
    """The pullback of `hermitian_from`."""

    def element(i: Any, j: Any) -> Any:
        both = gradient[i, j] + np.conj(gradient[j, i])
        return select(i > j if lower else i < j, both, select(i == j, both / 2, 0))

    return tabulate(gradient.shape, element)


def over(seed: Any, divisor: Any) -> Any:
    """An adjoint divided by a real number, where zero over zero is zero."""
    real = scalar_op("unscale", seed.real, divisor)
    return scalar_op("complex", real, scalar_op("unscale", seed.imag, divisor)) if seed.dtype.kind == "c" else real


def where_used(x: Any, seed: Any) -> Any:
    """`x`, without the infinities and NaNs that have a zero seed, which a product in a pullback would spread."""
    return map_elements(lambda value, its: select((its != 0) | (value - value == 0), value, 0), x, seed)


def magnitude(z: Any) -> Any:
    """The cheap measure of a number by which LAPACK picks a pivot."""
    return abs(z.real) + abs(z.imag) if z.dtype.kind == "c" else abs(z)


def all_finite(a: Any) -> Any:
    return np.sum(a - a) == 0


def is_real(result: Any, given: Any) -> Any:
    """Whether the complex result for a real matrix has no imaginary part, and so is to be returned as real.

    It is taken to have none until a run finds one, since a number that may be either must be complex on both paths.
    """
    return given.dtype.kind != "c" and not rarely(np.any(np.abs(result.imag) > 0))


def real_if_exact(result: Any, given: Any) -> Any:
    return result.real if is_real(result, given) else result
