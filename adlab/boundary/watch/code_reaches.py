"""What the user's classes and functions lead to, kept from one call into Python to the next.

Most of a walk goes through code, to its globals and on to more code, and that seldom changes. To see that no link in it
has changed takes a few calls to C, where the walk takes thousands of steps of Python.
"""

from __future__ import annotations

import gc
import logging
import operator
import sys
from typing import Any

import numpy as np

from adlab.boundary.watch.reach import Reach

_MOST_KEPT = 64


class _Kept:
    def __init__(self, reach: Reach) -> None:
        things = list(reach.objects.values())
        tables = gc.get_referents(*(vars(thing) for thing in things if issubclass(type(thing), type)))
        loggers = [thing for thing in things if issubclass(type(thing), logging.Logger)]
        self.reach, self._holders = reach, [*things, *tables, *gc.get_referents(*loggers)]
        self._arrays = [thing for thing in things if issubclass(type(thing), np.ndarray) and thing.dtype == object]
        self._globals = list(reach.names.values()), [name for _, name in reach.names]
        namespaces = [*self._globals[0], *map(vars, reach.modules.values())]
        self._growing = [sys.modules, *{id(namespace): namespace for namespace in namespaces}.values()]
        self._sizes, self._links = list(map(len, self._growing)), self._present_links()

    def _present_links(self) -> list[Any]:
        links = gc.get_referents(*self._holders)
        links += map(dict.get, *self._globals)
        links += (item for array in self._arrays for item in array.flat)
        return links

    def is_current(self) -> bool:
        links, sizes = self._present_links(), list(map(len, self._growing))
        return (len(links), sizes) == (len(self._links), self._sizes) and all(map(operator.is_, links, self._links))


class CodeReaches:
    def __init__(self) -> None:
        self._kept: dict[tuple[int, bool], _Kept] = {}

    def reach(self, code: Any, trusts_packages: bool) -> Reach:
        key = id(code), trusts_packages
        if (kept := self._kept.get(key)) is None or not kept.is_current():
            reach = Reach(trusts_packages)
            reach.extend([code])
            if len(self._kept) >= _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            kept = self._kept[key] = _Kept(reach)
        return kept.reach
