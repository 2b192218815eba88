"""What a call into Python can reach from its function and its arguments, found by walking CPython's heap.

A function of the user's leads to the globals that its code names. One of the standard library or of a package that
adlab calls is taken to use only what it is given, and those of its package's globals that compiled code uses. So
`print`, a logger or a random generator reaches next to nothing.
"""

from __future__ import annotations

import dis
import gc
import io
import itertools
import logging
import os
import sys
import threading
import types
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from pathlib import PurePath
from typing import Any

import numpy as np

from adlab.boundary.from_python import Place, dissolves, fields_of, is_foreign
from adlab.ir.errors import CompileError
from adlab.ir.source import is_installed
from adlab.source.bytecode_writes import Base, Store, stores_in
from adlab.source.packages import home_of, is_adlabs
from adlab.values.abstract import CONTENT

_PLAIN_NUMBERS = frozenset({int, Fraction, Decimal})
_ATOMS = _PLAIN_NUMBERS | {type(None), bool, float, complex, str, bytes, range, np.float64, np.int64, np.ufunc}
_DEAD_ENDS = (types.FrameType, types.CodeType, types.TracebackType, np.dtype, np.number)
_REFLECTIVE = frozenset({"globals", "eval", "exec", "vars", "__globals__", "modules", "__import__", "import_module"})
_CODE = (type, types.ModuleType, types.BuiltinFunctionType)
_BULK = _ATOMS | {weakref.ref}  # pandas keeps a long list of those for each block.
_FEW, _MANY, _MOST_TEXTS = 16, 300, 100
_MOST_ITEMS = 200_000_000
_THREADS = (threading.Thread, ThreadPoolExecutor)
_NOT_ARRAYS = (dict, list, deque, int, float, str)


class Reach:
    def __init__(self, trusts_packages: bool = False, from_code: Callable[[Any, bool], Reach] | None = None) -> None:
        """If it `trusts_packages`, every installed one counts as a package that adlab calls. `from_code` gives the
        reach of a class or a function, more quickly than a walk would."""
        self._trusts_packages, self._from_code = trusts_packages, from_code
        self.objects: dict[int, Any] = {}
        self.names: dict[tuple[int, str], dict[str, Any]] = {}
        """The globals, each with its namespace."""
        self.texts: set[str] = set()
        """Strings that it mentions, any of which may name a file."""
        self.packages: set[str] = set()
        """Those whose functions it meets, and does not follow into their globals."""
        self.has_users_code = False
        self.has_threads = False
        self.has_pipes = False
        self._stores: set[Store] = set()
        self._variables: list[dict[str, Any]] = []
        self._looked_at = 0
        self._words: set[str] = set()
        self.modules: dict[int, types.ModuleType] = {}
        self._not_followed: dict[int, Any] = {}
        self._searched = 0, 0
        """How many words have been looked up, in how many modules."""

    def extend(self, roots: Iterable[Any], known: Iterable[Any] = ()) -> None:
        """`known` are arrays that the call is given as operands, which the IR accounts for."""
        work, skipped = list(roots), set(map(id, known))
        while work:
            thing = work.pop()
            if type(thing) is str and len(self.texts) < _MOST_TEXTS:
                self.texts.add(thing)
            elif type(thing) in weakref.ProxyTypes:  # It is not kept, since even `isinstance` of a dead one raises.
                work += _behind(thing)
            elif type(thing) is types.MethodType:  # Nor is this, since each call brings a new one.
                work += [thing.__self__, thing.__func__]
            elif type(thing) not in _ATOMS and id(thing) not in self.objects and id(thing) not in skipped:
                is_code = type(thing) is types.FunctionType or issubclass(type(thing), type)
                if not (is_code and self._absorb(thing, skipped)):
                    self.objects[id(thing)] = thing
                    work += self._next(thing)
            if not work and self._searched != (searched := (len(self._words), len(self.modules))):
                self._searched = searched
                work += self._in_modules()

    def _absorb(self, code: Any, skipped: Set[int]) -> bool:
        """Only the first of the user's, since the rest mostly lead to the same things."""
        if self._from_code is None or self.has_users_code or self._is_closed(code):
            return False
        other = self._from_code(code, self._trusts_packages)
        if not other.objects.keys().isdisjoint(skipped):
            return False
        for name, part in vars(other).items():
            if isinstance(part, dict | set):
                getattr(self, name).update(part)
        self._variables += other._variables
        self._looked_at += other._looked_at
        self._searched, self.has_pipes = other._searched, self.has_pipes or other.has_pipes
        self.has_users_code, self.has_threads = other.has_users_code, self.has_threads or other.has_threads
        return True

    def add_global(self, place: Place) -> None:
        self.extend([place.read()])
        self.names[place.owner_id, place.name] = place.owner if isinstance(place.owner, dict) else vars(place.owner)

    def globals_now(self) -> list[Any]:
        """What its globals hold, but for a package's own things, such as `sys.modules`, which lead everywhere."""
        values = (namespace.get(name) for (_, name), namespace in self.names.items())
        return [value for value in values if id(value) in self.objects or id(value) not in self._not_followed]

    @property
    def is_large(self) -> bool:
        """Too large to walk afresh at each call."""
        return len(self.objects) > _MANY or self._looked_at > 3 * _MANY

    def may_store(self, *bases: Base) -> bool:
        """Whether the user's code that it reaches looks as if it writes an array: see `source/bytecode_writes.py`."""
        if any(store.base in bases for store in self._stores):
            return True
        names = {store.name for store in self._stores if store.base is Base.NAMED}
        instances = [fields_of(thing) for thing in self.objects.values() if dissolves(type(thing))] if names else []
        for name in names:
            values = [scope[name] for scope in (*self._variables, *instances) if name in scope]
            if not (values and all(isinstance(value, _NOT_ARRAYS) for value in values)):
                return True
        return False

    @property
    def is_inert(self) -> bool:
        """Whether it is only a package's code, into which no other call can put anything."""
        return not self.has_users_code and all(issubclass(type(thing), _CODE) for thing in self.objects.values())

    def meets(self, other: Reach) -> bool:
        shared = self.objects.keys() & other.objects.keys()
        return bool(shared) and any(not isinstance(self.objects[key], type | types.ModuleType) for key in shared)

    def files(self) -> set[str]:
        return {os.path.abspath(text) for text in self.texts if os.path.isfile(text)}

    def _next(self, thing: Any) -> Iterable[Any]:
        if type(thing) is dict and "__builtins__" in thing:  # Only code leads into a namespace, and only by name.
            return ()
        cls: Any = type(thing)
        if cls is types.BuiltinFunctionType:  # The name of its module is no file's.
            return [thing.__self__]
        if _is_ordinary(cls):
            referents = gc.get_referents(thing) if cls not in (list, tuple) else _unless_vast(thing)
            self.has_threads = self.has_threads or issubclass(cls, _THREADS)
            self._looked_at += len(referents)
            is_bulk = len(referents) > _FEW and _BULK.issuperset(map(type, referents))
            return () if is_bulk else referents
        if isinstance(thing, weakref.ref):
            return filter(_is_local, [thing()])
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
            self.modules[id(thing)] = thing
            return [logging.root] if thing is logging else ()
        if isinstance(thing, type):
            self.packages.add(str(thing.__module__).partition(".")[0])
            return () if self._is_closed(thing) else [*vars(thing).values(), *thing.__bases__]
        if isinstance(thing, logging.Logger):  # Its manager leads to every other logger.
            return [thing.parent, *filter(_is_local, (*thing.handlers, *thing.filters))]
        if issubclass(cls, io.IOBase) and not _is_local(thing):  # A notebook's output leads to the whole kernel.
            self.has_pipes = self.has_pipes or is_pipe(thing)
            return [getattr(thing, "name", None)] if "r" in access_of(thing) else ()
        if isinstance(thing, PurePath):
            return [str(thing)]
        if isinstance(thing, _DEAD_ENDS):
            return ()
        if is_adlabs(type(thing)) and hasattr(thing, "__dict__"):
            return [vars(thing).get("__wrapped__")]
        return gc.get_referents(thing)

    def _is_closed(self, thing: Any) -> bool:
        return _is_closed(thing) or (self._trusts_packages and is_installed(home_of(thing)[1] or ""))

    def _globals(self, function: types.FunctionType) -> list[Any]:
        if self._is_closed(function):
            self.packages.add(str(function.__globals__.get("__name__")).partition(".")[0])
            return [logging.root] if function.__module__ == "logging" else []
        words, texts, stores = _summary(function.__code__)
        self.has_users_code = True
        self._words |= words
        self._stores |= stores
        namespace = function.__globals__
        if stores:
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            self._variables += [namespace, {name: fields_of(cell)[CONTENT] for name, cell in cells}]
        if (package := namespace.get("__package__")) and _imports(function.__code__):  # For a relative import.
            homes = itertools.accumulate(package.split("."), "{}.{}".format)
            self.modules |= {id(sys.modules[name]): sys.modules[name] for name in homes if name in sys.modules}
        imported = [sys.modules[word] for word in words if word in sys.modules and word not in namespace]
        named = words if _REFLECTIVE.isdisjoint(words) else {*words, *namespace}
        return [*self._read(namespace, named), *imported, *texts]

    def _in_modules(self) -> list[Any]:
        """Any code that was reached may be handed a module, and name any of its attributes."""
        found: list[Any] = []
        for module in self.modules.values():
            namespace, is_users = vars(module), not self._is_closed(module)
            names = namespace.keys() if is_users and "getattr" in self._words else self._words & namespace.keys()
            values = self._read(namespace, names)
            self._not_followed |= {id(value): value for value in values if not is_users}
            found += values if is_users else [value for value in values if isinstance(value, types.ModuleType)]
        return found

    def _read(self, namespace: dict[str, Any], names: Set[str]) -> list[Any]:
        new = [key for name in names if (key := (id(namespace), name)) not in self.names]
        self.names.update(dict.fromkeys(new, namespace))
        return [namespace.get(name) for _, name in new]


@lru_cache(maxsize=1024)
def _is_ordinary(cls: type) -> bool:
    special = (np.ndarray, types.FunctionType, types.ModuleType, type, logging.Logger, io.IOBase, PurePath, *_DEAD_ENDS)
    return not (issubclass(cls, (*special, weakref.ref)) or is_adlabs(cls))


def access_of(stream: io.IOBase) -> str:
    """It has an r if it can be read, and then a w if it can be written."""
    try:
        return "" if stream.closed else "r" * stream.readable() + "w" * stream.writable()
    except ValueError:  # It has been detached.
        return ""


def is_pipe(stream: io.IOBase) -> bool:
    return access_of(stream) in ("r", "w") and isinstance(getattr(stream, "name", None), int) and not stream.seekable()


def hooks_of(function: Any) -> list[Any]:
    """What the user has put in the place of the standard library's own, and this function calls."""
    if function is print:
        return list(filter(_is_local, [sys.stdout]))
    return [warnings.showwarning] if function is warnings.warn else []


def is_plain_number(thing: Any) -> bool:
    """A `Fraction` or a long integer leads nowhere and never changes, so any one is as harmless as another."""
    return type(thing) in _PLAIN_NUMBERS


def _unless_vast(items: Sequence[Any]) -> Sequence[Any]:
    if len(items) > _MOST_ITEMS:
        problem = f"a call into Python can reach a list or tuple of more than {_MOST_ITEMS:,} items"
        raise CompileError(problem, hint="keep them in an array")
    return items


def _behind(proxy: Any) -> list[Any]:
    try:
        return [proxy.__repr__.__self__]
    except (ReferenceError, AttributeError):
        return []


def _imports(code: types.CodeType) -> bool:
    return dis.opmap["IMPORT_NAME"] in code.co_code[::2]


def _is_local(instance: Any) -> bool:
    """Whether its class is the user's own, and not that of any installed package."""
    home = getattr(sys.modules.get(type(instance).__module__), "__file__", None) or ""
    return not (_is_closed(type(instance)) or is_installed(home))


def _is_closed(thing: Any) -> bool:
    if isinstance(thing, types.FunctionType):
        home = thing.__globals__.get("__name__")
    else:
        home = thing.__module__ if isinstance(thing, type) else thing.__name__
    return str(home).partition(".")[0] == "adlab" or is_foreign(thing)


_Summary = tuple[frozenset[str], frozenset[str], frozenset[Store]]
_summaries: weakref.WeakKeyDictionary[types.CodeType, _Summary] = weakref.WeakKeyDictionary()
"""It has no bound, since each walk of a heap with more code than the bound would miss every time."""


def _summary(code: types.CodeType) -> _Summary:
    if (known := _summaries.get(code)) is None:
        known = _summaries[code] = _summarise(code)
    return known


def _summarise(code: types.CodeType) -> _Summary:
    """The names and the strings in the code, and what it writes into."""
    words, texts = set(code.co_names), {constant for constant in code.co_consts if isinstance(constant, str)}
    stores = stores_in(code)
    for inner in (_summary(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)):
        words, texts, stores = words | inner[0], texts | inner[1], stores | inner[2]
    return frozenset(words), frozenset(texts), frozenset(stores)


def owner_of(array: Any) -> Any:
    """The array or the buffer whose memory it is a view of, or else itself."""
    base = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    base = getattr(base, "owner", base)  # A view that compiled code made keeps its array so.
    return array if base is None or base is array or isinstance(base, bytes) else owner_of(base)
