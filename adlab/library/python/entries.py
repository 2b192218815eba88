"""Live iteration over a dict, a set or a deque, which a loop's body may change."""

from __future__ import annotations

from collections import abc
from collections.abc import Iterator
from typing import Any

from adlab.library.core import Cx, is_known
from adlab.values.registry import imitates, intrinsic


@imitates(abc.Sequence)
class Entries:
    """What a container's `__entries__` gives: a sequence that reads each item only when it is asked for.

    The `owner` says where its items are, and `_require_unchanged` raises once those places no longer hold.
    As in Python, that happens when an iterator asks whether there is more. `view._read` gives the item at a place.
    """

    def __init__(self, owner: Any, view: Any) -> None:
        self.owner, self.view = owner, view
        self.places, self.stamp = owner._places(), owner._stamp()

    def __real__(self) -> Any:
        return list(self.view)

    def __len__(self) -> Any:
        self.owner._require_unchanged(self.stamp)
        return len(self.places)

    def __getitem__(self, position: Any) -> Any:
        return self.view._read(self.places[position])

    def __iter__(self) -> Iterator[Any]:
        self.owner._require_unchanged(self.stamp)
        for place in self.places:
            yield self.view._read(place)
            self.owner._require_unchanged(self.stamp)


def positions_in(items: Any) -> Any:
    """A loop over them unrolls if the length is static, so that unlike items can be told apart."""
    return tuple(range(len(items))) if is_known(len(items)) else range(len(items))


@intrinsic
def refuse_if_reached(cx: Cx, problem: str, hint: str) -> None:
    """`raise CompileError` would refuse the program even if no run gets here."""
    cx.refuse_if_reached(problem, hint)
