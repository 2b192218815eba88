"""Per-function facts that callers use in place of the function's body."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from adlab.ir.core import Function

T = TypeVar("T")


class Summaries(Generic[T]):
    """Memoises `compute`, which may ask for its callees' summaries.

    Recursive functions start from `nothing` and are summarised again until they settle.
    """

    def __init__(self, compute: Callable[[Function], T], nothing: T) -> None:
        self._compute = compute
        self._nothing = nothing
        self._known: WeakKeyDictionary[Function, T] = WeakKeyDictionary()

    def __getitem__(self, function: Function) -> T:
        if function not in self._known:
            if function.is_recursive():
                self._settle(function.recursion())
            else:
                self._known[function] = self._compute(function)
        return self._known[function]

    def __contains__(self, function: Function) -> bool:
        return function in self._known

    def __setitem__(self, function: Function, summary: T) -> None:
        self._known[function] = summary

    def _settle(self, cycle: list[Function]) -> None:
        self._known.update(dict.fromkeys(cycle, self._nothing))
        try:
            while (fresh := {f: self._compute(f) for f in cycle}) != {f: self._known[f] for f in cycle}:
                self._known.update(fresh)
        except BaseException:  # An interrupt must not leave a provisional summary behind.
            for function in cycle:
                del self._known[function]
            raise
