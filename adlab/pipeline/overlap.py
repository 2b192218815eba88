"""Which of a call's arrays share memory. AD must know that of those that the program writes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray


def arrays_of(leaf: Any) -> Iterator[NDArray[Any]]:
    return (item for item in (leaf if isinstance(leaf, list) else [leaf]) if type(item) is np.ndarray)


def overlaps(leaves: Sequence[Any], written: Sequence[int]) -> set[tuple[int, int]]:
    """Pairs of positions. A list of arrays may be paired with itself."""
    every = [(position, array) for position, leaf in enumerate(leaves) for array in arrays_of(leaf)] if written else []
    pairs: set[tuple[int, int]] = set()
    unfinished: list[tuple[int, int]] = []
    # In the order of their addresses, so that each array meets only those that reach as far as its start.
    for (low, high), k in sorted((byte_bounds(array), k) for k, (_, array) in enumerate(every) if array.size):
        unfinished = [(end, j) for end, j in unfinished if end > low]
        for first, second in ((every[a], every[b]) for _, j in unfinished for a, b in ((j, k), (k, j))):
            if first[0] in written and (first[0], second[0]) not in pairs and np.shares_memory(first[1], second[1]):
                pairs.add((first[0], second[0]))
        unfinished.append((high, k))
    return pairs


def overlap_groups(leaves: Sequence[Any], written: Sequence[int]) -> tuple[int, ...]:
    """A label for each leaf, as `Aliases` takes them."""
    groups = list(range(len(leaves)))
    for pair in overlaps(leaves, written):
        low, high = sorted(groups[position] for position in pair)
        groups = [low if group == high else group for group in groups]
    return tuple(groups)
