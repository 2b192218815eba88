"""Which of a call's arrays share memory. AD must know that of those that the program writes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def arrays_of(leaf: Any) -> Iterator[NDArray[Any]]:
    return (item for item in (leaf if isinstance(leaf, list) else [leaf]) if type(item) is np.ndarray)


def overlaps(leaves: Sequence[Any], written: Sequence[int]) -> set[tuple[int, int]]:
    """Pairs of positions. A list of arrays may be paired with itself."""
    every = [(position, array) for position, leaf in enumerate(leaves) for array in arrays_of(leaf)] if written else []
    return {
        (first, second)
        for k, (first, a) in enumerate(every)
        if first in written
        for j, (second, b) in enumerate(every)
        if j != k and np.may_share_memory(a, b) and np.shares_memory(a, b)
    }


def overlap_groups(leaves: Sequence[Any], written: Sequence[int]) -> tuple[int, ...]:
    """A label for each leaf, as `Aliases` takes them."""
    groups = list(range(len(leaves)))
    for pair in overlaps(leaves, written):
        low, high = sorted(groups[position] for position in pair)
        groups = [low if group == high else group for group in groups]
    return tuple(groups)
