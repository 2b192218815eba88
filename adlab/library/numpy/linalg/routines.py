"""Calling BLAS and LAPACK: the layout that they want, their workspaces, and their 32-bit integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.core import Cx, as_integer, lapack, strided_view, strides_of
from adlab.values.abstract import number_type
from adlab.values.registry import intrinsic

_LARGEST_INTEGER = 2**31 - 1
_BLOCK = 64
"""The widest panel that LAPACK's blocked algorithms use."""


def _too_large(count: int) -> Exception:
    return ValueError(
        f"this matrix is too large for LAPACK: a size or its workspace comes to {count:,} elements, and LAPACK's "
        f"32-bit integers end at {_LARGEST_INTEGER:,}; work on smaller blocks"
    )


@intrinsic
def _require_32_bits(cx: Cx, *args: Any) -> None:
    """Checks the integers among `args`."""
    for arg in args:
        if (kind := number_type(arg)) and kind[0].is_integer:
            count = as_integer(cx, arg)
            cx.check(cx.b.op("le", count, _LARGEST_INTEGER), _too_large, count)


def require_workspace(panel_rows: Any, squares: Any = 0, side: Any = 0) -> None:
    """For a routine that may use a panel of that many rows, and some square matrices.

    LAPACK works out its workspace in 32 bits too, and writes past the end of one whose size has wrapped round. So
    its own answer cannot be checked, and this bound is, before the matrix is copied.
    """
    _require_32_bits(side)
    _require_32_bits(_BLOCK * panel_rows + squares * side * side)


def for_writing(a: Any) -> Any:
    """A column-major copy, for LAPACK to overwrite."""
    return np.array(a, order="F")


def for_reading(a: Any) -> Any:
    """Column-major, and read-only so that the compiler knows that LAPACK leaves it alone."""
    a = np.asfortranarray(a)
    return strided_view(a, 0, a.shape, strides_of(a), False)


def leading(a: Any) -> Any:
    """The leading dimension of a column-major matrix. LAPACK rejects zero."""
    return max(1, len(a))


def routine(a: Any, real: Any, complex_: Any = None) -> Any:
    return "z" + (complex_ or real) if a.dtype.kind == "c" else "d" + real


def call(name: Any, *args: Any) -> None:
    _require_32_bits(*args)
    lapack(name, *args)


def run(name: Any, *args: Any) -> Any:
    """Call a routine whose last argument is `info`, and return that."""
    info = np.zeros(1, np.int32)
    call(name, *args, info)
    return info[0]


def run_with_workspace(name: Any, args: Any, dtypes: Any, after: Any = ()) -> Any:
    """For a routine that takes `args`, a workspace and its length for each dtype, then `after`.

    Call `require_workspace` first.
    """
    sizes = tuple(np.zeros(1, dtype) for dtype in dtypes)
    run(name, *args, *(item for size in sizes for item in (size, -1)), *after)
    spaces = tuple(np.empty(max(1, int(size[0].real)), size.dtype) for size in sizes)
    return run(name, *args, *(item for space in spaces for item in (space, len(space))), *after)
