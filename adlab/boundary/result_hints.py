"""What common calls into Python return. A right guess saves a compile; a wrong one is caught like any new type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adlab.ir.types import BOOL, F64, INT, OBJECT, SCALARS, Array, Scalar
from adlab.values.abstract import Arr, Items, list_items, number_type, python_type
from adlab.values.templates import Hole, Parts, Template

# For each draw: the type of its numbers, and how many parameters come before `size`.
_DRAWS = {
    **dict.fromkeys(("random", "standard_normal"), (F64, 0)),
    **dict.fromkeys(("exponential", "chisquare", "standard_t"), (F64, 1)),
    **dict.fromkeys(("normal", "uniform", "lognormal", "gamma", "beta", "laplace"), (F64, 2)),
    "poisson": (INT, 1),
    "binomial": (INT, 2),
}


def guess_result(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Template | None:
    if function is np.random.default_rng:
        return Hole(OBJECT, cls=np.random.Generator)
    if isinstance(function, np.ufunc):
        return None if kwargs or function.signature else _of_ufunc(function, args)
    owner, _, name = str(getattr(function, "__qualname__", "")).partition(".")
    if owner not in ("Generator", "RandomState") or name not in _DRAWS:
        return None
    element, before_size = _DRAWS[name]
    args = args if hasattr(function, "__self__") else args[1:]
    size = args[before_size] if len(args) > before_size else kwargs.get("size")
    if size is None:
        rank = max((value.rank for value in (*args, *kwargs.values()) if isinstance(value, Arr)), default=0)
    else:
        items = list_items(size)
        extents = items.values if isinstance(items, Items) else size
        rank = len(extents) if isinstance(extents, tuple) else int(number_type(size) is not None)
    return _new_array(element, rank) if rank else Hole(element, weak=True)


def _new_array(element: Scalar, rank: int) -> Hole:
    return Hole(Array(element, (None,) * rank, tuple(range(rank)), rank))


def _of_ufunc(ufunc: np.ufunc, args: Sequence[Any]) -> Template | None:
    """NumPy knows the dtypes for sure, so a call that needs a derivative is refused before anything runs."""
    kinds = [(arg.element, False) if isinstance(arg, Arr) else number_type(arg) for arg in args]
    given = [
        python_type(arg) if kind[1] and kind[0] is not BOOL else kind[0].dtype
        for arg, kind in zip(args, kinds, strict=True)
        if kind is not None
    ]
    if not len(given) == len(args) == ufunc.nin:
        return None
    try:
        elements = [SCALARS[dtype] for dtype in ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))[ufunc.nin :]]
    except (TypeError, KeyError):
        return None
    rank = max((arg.rank for arg in args if isinstance(arg, Arr)), default=0)
    holes = tuple(_new_array(element, rank) if rank else Hole(element) for element in elements)
    return holes[0] if len(holes) == 1 else Parts(tuple, holes)
