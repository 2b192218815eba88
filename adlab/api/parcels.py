"""Sends functions by value through plain `pickle`, which on its own would only name them.

They go in a payload that cloudpickle makes. Anything in it would arrive as a copy of its own, so a model that holds
`grad(self.loss)` would get the gradient of another model. The payload therefore has gaps for the data, which the outer
pickle carries with all else that refers to it.

That pickle names classes, and the receiver may not have those of the sender's script or notebook. For that case there
is a spare payload, in which only arrays are gaps.
"""

from __future__ import annotations

import io
import pickle
import sys
import types
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import cloudpickle
import numpy as np

from adlab.api.compiled import CompiledFunction
from adlab.api.source_pickling import OnArrival
from adlab.boundary.from_python import is_immutable_type
from adlab.cache.equivalence import has_fingerprint

_NEVER_SHARED = (type(None), int, float, str, bytes, tuple, types.FunctionType, CompiledFunction, OnArrival)
_tokens: WeakKeyDictionary[type, str] = WeakKeyDictionary()
"""For each class that has been sent and has no name to be found by, such as one defined in a function."""
_local_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


@dataclass(frozen=True)
class Parcel:
    """It is opened by `finish(begin(*spare), shared, payload)`, with `shared` unpickled after `begin` has run."""

    spare: tuple[Any, ...]
    shared: list[Any]
    payload: bytes
    has_bytecode: bool


def pack(contents: Any) -> Parcel:
    names: set[str] = set()
    tokens: set[str] = set()

    def gap_for(obj: Any) -> Any:
        if (needed := _names_in_main(obj)) is not None:
            names.update(needed)
            return obj
        if isinstance(obj, type) and not is_immutable_type(obj):
            tokens.add(token := _tokens.setdefault(obj, uuid.uuid4().hex))
            _local_classes[token] = obj
            return token
        return None

    first = last = _Packer(contents, gap_for)
    spare: tuple[Any, ...] = [], [], [], b""
    if names or tokens:
        definitions = {name: getattr(sys.modules["__main__"], name) for name in sorted(names)}
        last = _Packer((definitions, contents), _array_or_none)
        spare = sorted(names), sorted(tokens), last.gaps, last.payload
    return Parcel(spare, first.gaps, first.payload, first.has_bytecode or last.has_bytecode)


def begin(names: list[str], tokens: list[str], arrays: list[Any], payload: bytes) -> tuple[list[str], Any] | None:
    """If the spare payload is needed: the names lent to `__main__` for the outer pickle to find, and the contents."""
    main = vars(sys.modules["__main__"])
    missing = [name for name in names if name not in main]
    if not missing and all(token in _local_classes for token in tokens):
        return None
    definitions, contents = _unpack(payload, arrays)
    main.update({name: definitions[name] for name in missing})
    return missing, contents


def finish(begun: tuple[list[str], Any] | None, shared: list[Any], payload: bytes) -> Any:
    if begun is None:
        return _unpack(payload, shared)
    for name in begun[0]:
        vars(sys.modules["__main__"]).pop(name, None)
    return begun[1]


def _unpack(payload: bytes, gaps: list[Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return _local_classes[gaps[number]] if type(gaps[number]) is str else gaps[number]

    return Unpacker(io.BytesIO(payload)).load()


def _array_or_none(obj: Any) -> Any:
    return obj if type(obj) is np.ndarray and not obj.dtype.hasobject else None


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves a gap for each object for which `gap_for` gives something to fill it with."""

    def __init__(self, contents: Any, gap_for: Callable[[Any], Any]) -> None:
        super().__init__(stream := io.BytesIO())
        self.gaps: list[Any] = []
        self.has_bytecode = False
        self._gap_for = gap_for
        self._numbers: dict[int, tuple[Any, int | None]] = {}
        self.dump(contents)
        self.payload = stream.getvalue()

    def persistent_id(self, obj: Any) -> int | None:
        self.has_bytecode |= isinstance(obj, types.CodeType)
        if isinstance(obj, _NEVER_SHARED) or (type(obj) in self.dispatch_table and type(obj) is not types.MethodType):
            return None
        if id(obj) not in self._numbers:
            gap = self._gap_for(obj)
            self._numbers[id(obj)] = obj, None if gap is None else len(self.gaps)
            self.gaps += [] if gap is None else [gap]
        return self._numbers[id(obj)][1]

    def reducer_override(self, obj: Any) -> Any:
        """Given a class's tracking id, cloudpickle would make one class for all loads, and reset it at each."""
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and reduced is not NotImplemented and "skeleton" in reduced[0].__name__:
            maker, (*args, _tracking_id, extra), *rest = reduced
            return maker, (*args, None, extra), *rest
        return reduced


def _names_in_main(obj: Any) -> set[str] | None:
    """What plain `pickle` would look up in `__main__` to load the object. None if it should not be left to it."""
    names: set[str] = set()
    # An instance must stay one object, whatever it holds. A function that is merely in a list or a dict goes by value.
    owner = obj.__self__ if isinstance(obj, types.MethodType) else obj
    is_instance = has_fingerprint(type(owner)) or type(owner) is types.SimpleNamespace

    class Trial(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if isinstance(part, type | types.FunctionType) and part.__module__ == "__main__":
                if not (is_instance or isinstance(part, type)):
                    raise pickle.PicklingError
                names.add(part.__qualname__.partition(".")[0])
            return 0 if isinstance(part, CompiledFunction) or _array_or_none(part) is not None else None

    try:
        Trial(io.BytesIO()).dump(obj)
    except Exception:
        return None
    return names
