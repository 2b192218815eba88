"""What each round of AD made, kept for the explorer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from adlab.ad.context import Derivative
from adlab.ir.core import Function, Op


@dataclass(frozen=True)
class ReverseRound:
    derivatives: Sequence[Derivative]
    """The outermost function's comes first."""


@dataclass(frozen=True)
class ForwardRound:
    function: Function
    is_added: Mapping[Op, bool]
    """For each op as forward mode emitted it: whether it is there for the tangents."""


Round = ReverseRound | ForwardRound
ROUNDS: WeakKeyDictionary[Function, Round] = WeakKeyDictionary()
"""By the function that wraps the round's output."""
