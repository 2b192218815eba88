"""What the pullbacks of orthonormal bases share: free phases and free columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.errors import Unsupported
from adlab.library.core import select, tabulate
from adlab.library.numpy.linalg.matrices import adjoint

_NEGLIGIBLE = 1e-9
_ASYMMETRY = 1e-5  # Seeds may have been rounded to single precision.


def turning(vectors: Any, seed: Any) -> Any:
    """The adjoint of each complex column's phase."""
    return np.sum(np.conj(vectors) * seed, 0).imag


def with_fixed_phase(vectors: Any, seed: Any, turn: Any, real_row: Any) -> Any:
    """The seed, allowing for how LAPACK turns column j so as to keep its entry in row `real_row(j)` real."""

    def element(i: Any, j: Any) -> Any:
        is_anchor = (i == real_row(j)) & (abs(vectors[i, j]) > _NEGLIGIBLE)
        return seed[i, j] - 1j * select(is_anchor, turn[j], 0) / select(is_anchor, vectors[i, j].real, 1)

    return tabulate(vectors.shape, element)


def onto_leading_columns(basis: Any, seed: Any, count: Any) -> Any:
    """A seed for the first `count` columns that stands for the others too, which only complete the basis."""
    rest, d_rest = basis[:, count:], seed[:, count:]
    overlaps = adjoint(rest) @ d_rest
    is_free = rest.shape[1] > (0 if basis.dtype.kind == "c" else 1)
    # Forward mode transposes this at a uniform seed. It cannot tell whether the free columns will be used,
    # so it gives them NaN tangents instead of raising.
    is_probed = is_free and d_rest[0, 0] != 0 and np.all(d_rest == d_rest[0, 0])
    if not is_probed and np.sum(np.abs(overlaps - adjoint(overlaps))) > _ASYMMETRY * np.sum(np.abs(d_rest)):
        raise Unsupported(
            "the result depends on which vectors complete the basis in a full SVD or QR, and adlab cannot "
            "differentiate that choice: use `full_matrices=False`, or the reduced QR"
        )
    return seed[:, :count] - rest @ (adjoint(d_rest) @ basis[:, :count] * (np.nan if is_probed else 1.0))
