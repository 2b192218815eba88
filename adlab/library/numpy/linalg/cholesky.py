"""The Cholesky factorisation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from adlab.library.core import select, tabulate
from adlab.library.numpy.linalg.matrices import adjoint, as_square, each_matrix, inexact_type, onto_triangle
from adlab.library.numpy.linalg.routines import for_writing, leading, routine, run
from adlab.library.numpy.linalg.triangular import divide_by_adjoint, solve_triangular
from adlab.library.primitive import primitive
from adlab.values.registry import implements


def _pullback(a: Any, lower: Any, d_lower: Any) -> Any:
    product = adjoint(lower) @ np.tril(d_lower)
    middle = tabulate(a.shape, lambda i, j: select(i > j, product[i, j], select(i == j, product[i, j] / 2, 0)))
    return (
        onto_triangle(divide_by_adjoint(solve_triangular(adjoint(lower), middle, False, False), adjoint(lower), False)),
    )


@primitive(_pullback)
def lower_factor(a: Any) -> Any:
    """Reads only the lower triangle."""
    lower = for_writing(np.tril(a))
    if run(routine(a, "potrf"), "L", len(a), lower, leading(a)) != 0:
        raise LinAlgError("Matrix is not positive definite")
    return lower


@implements(np.linalg.cholesky)
def _cholesky(a: Any, *, upper: Any = False) -> Any:
    a = as_square(a)
    result = (a.shape[-2:], inexact_type(a))
    return each_matrix(lambda m: (lower_factor(m.T).T if upper else lower_factor(m),), (a,), result)[0]
