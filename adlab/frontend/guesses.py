"""What common calls into Python return. A right guess saves a compile; a wrong one is caught like any new type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adlab.frontend.machine import list_items
from adlab.frontend.templates import Hole, Template
from adlab.frontend.values import Arr, Items, number_type
from adlab.ir.types import F64, INT, OBJECT, Array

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
    return Hole(Array(element, (None,) * rank, tuple(range(rank)), rank)) if rank else Hole(element, weak=True)
