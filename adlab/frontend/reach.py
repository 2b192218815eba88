"""What a call into Python can reach from its function and its arguments, found by walking CPython's heap.

A function of the user's leads to the globals that its code names. One of the standard library or of a package that
adlab calls is taken to use only what it is given. So `print`, a logger or a random generator reaches next to nothing.
"""

from __future__ import annotations

import dis
import gc
import io
import logging
import sys
import types
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlab.frontend.outside import Place, is_foreign

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, np.float64, np.int64, np.ufunc})
_DEAD_ENDS = (logging.Logger, io.IOBase, types.FrameType, types.CodeType, types.TracebackType, np.dtype, np.number)
_REFLECTIVE = frozenset({"globals", "eval", "exec", "vars", "__globals__", "modules", "__import__", "import_module"})
_STORES = frozenset({"STORE_SUBSCR", "STORE_SLICE"})


class Reach:
    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}
        self.names: dict[tuple[int, str], dict[str, Any]] = {}
        """The globals, each with its namespace."""
        self.has_users_code = False
        self.may_store = False
        """Whether the user's code that it reaches assigns to any subscript."""
        self._words: set[str] = set()
        self._modules: list[types.ModuleType] = []

    def extend(self, roots: Iterable[Any], known: Iterable[Any] = ()) -> None:
        """`known` are arrays that the call is given as operands, which the IR accounts for."""
        work, skipped = list(roots), set(map(id, known))
        while work:
            thing = work.pop()
            if type(thing) not in _ATOMS and id(thing) not in self.objects and id(thing) not in skipped:
                self.objects[id(thing)] = thing
                work += self._next(thing)
            if not work and self._modules:
                work += self._in_modules()

    def has(self, place: Place) -> bool:
        owners = place.owner.__mro__[:-1] if isinstance(place.owner, type) else (place.owner,)
        return (place.owner_id, place.name) in self.names or any(id(owner) in self.objects for owner in owners)

    def _next(self, thing: Any) -> Iterable[Any]:
        if isinstance(thing, np.ndarray):
            return [
                thing.base,
                owner_of(thing),
                *(thing.flat if thing.dtype == object else ()),
                *gc.get_referents(thing),
            ]
        if isinstance(thing, types.FunctionType):
            return [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing), *self._globals(thing)]
        if isinstance(thing, types.ModuleType):
            self._modules.append(thing)
            return ()
        if isinstance(thing, type):
            return () if _is_closed(thing) else [*vars(thing).values(), *thing.__bases__]
        if isinstance(thing, _DEAD_ENDS) or (type(thing) is dict and "__builtins__" in thing):
            return ()
        if str(type(thing).__module__).startswith("adlab.") and hasattr(thing, "__dict__"):
            return [vars(thing).get("__wrapped__")]
        referents = gc.get_referents(thing)
        return () if _ATOMS.issuperset(map(type, referents)) else referents

    def _globals(self, function: types.FunctionType) -> list[Any]:
        if _is_closed(function):
            return []
        words, stores = _words_of(function.__code__)
        self.has_users_code, self.may_store = True, self.may_store or stores
        self._words |= words
        namespace = function.__globals__
        imported = [sys.modules[word] for word in words if word in sys.modules and word not in namespace]
        return [*self._read(namespace, words if _REFLECTIVE.isdisjoint(words) else {*words, *namespace}), *imported]

    def _in_modules(self) -> list[Any]:
        """Any code that was reached may be handed a module, and name any of its attributes."""
        found: list[Any] = []
        for module in self._modules:
            namespace, is_users = vars(module), not _is_closed(module)
            names = namespace.keys() if is_users and "getattr" in self._words else self._words & namespace.keys()
            values = self._read(namespace, names)
            found += values if is_users else [value for value in values if isinstance(value, types.ModuleType)]
        return found

    def _read(self, namespace: dict[str, Any], names: Iterable[str]) -> list[Any]:
        new = [name for name in names if (id(namespace), name) not in self.names]
        self.names.update({(id(namespace), name): namespace for name in new})
        return [namespace.get(name) for name in new]


def _is_closed(thing: Any) -> bool:
    if isinstance(thing, types.FunctionType):
        home = thing.__globals__.get("__name__")
    else:
        home = thing.__module__ if isinstance(thing, type) else thing.__name__
    return str(home).partition(".")[0] == "adlab" or is_foreign(thing)


@lru_cache(maxsize=4096)
def _words_of(code: types.CodeType) -> tuple[frozenset[str], bool]:
    inner = [_words_of(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    stores = any(instruction.opname in _STORES for instruction in dis.get_instructions(code))
    return frozenset(code.co_names).union(*(words for words, _ in inner)), stores or any(s for _, s in inner)


def owner_of(array: NDArray[Any]) -> NDArray[Any]:
    """The array whose memory it is a view of, or else itself."""
    base = getattr(array.base, "owner", array.base)  # A view that compiled code made keeps its array so.
    return owner_of(base) if isinstance(base, np.ndarray) else array
