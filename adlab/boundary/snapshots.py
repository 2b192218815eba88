"""Copies of objects and arrays from before a call into Python, and what has changed since."""

from __future__ import annotations

import functools
import gc
import io
import types
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlab.boundary.from_python import dissolves, fields_of, has_fields, is_extension_type
from adlab.boundary.to_python import set_field
from adlab.boundary.watch.reach import access_of
from adlab.values.abstract import ITEMS, UNBOUND, Items

Patch = tuple[Any, NDArray[Any]]
"""A subscript of an array, and what to store there."""

_SMALL = 4096
_IMMUTABLE = (tuple, frozenset, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_TRANSPARENT = frozenset(
    {"builtins", "collections", "_collections", "types", "functools", "operator", "itertools", "weakref", "_queue"}
    | {"re", "datetime", "decimal", "_thread", "_abc", "_random", "numpy", "pandas"}
)
"""The extension types of these hold numbers only in the objects that they refer to."""


def is_same(array: NDArray[Any], snapshot: NDArray[Any]) -> bool:
    """To the bit, so that NaN is the same as itself."""
    if array.shape != snapshot.shape or array.dtype != snapshot.dtype:
        return array.shape == snapshot.shape and np.array_equal(array, snapshot, equal_nan=True)
    return not _differs(array, snapshot).any() if _is_large(array) else array.tobytes() == snapshot.tobytes()


def _is_large(array: NDArray[Any]) -> bool:
    return array.size > _SMALL and array.dtype.kind in "biuf" and array.itemsize <= 8


def _differs(array: NDArray[Any], snapshot: NDArray[Any]) -> Any:
    bits = f"u{array.itemsize}"
    return np.not_equal(np.asarray(array).view(bits), np.asarray(snapshot).view(bits))


def patch_from(old: NDArray[Any], array: NDArray[Any]) -> Patch:
    """The log keeps it, so a few writes to a large array must not cost a copy."""
    if _is_large(array) and array.shape == old.shape:
        changed = _differs(array, old)
        if np.count_nonzero(changed) * (array.ndim + 1) < array.size:
            return (where := np.nonzero(changed)), array[where]
    return ..., array.copy()


def snapshot_of(array: NDArray[Any]) -> NDArray[Any]:
    copy = np.array(array, array.dtype.newbyteorder("="), order="K" if array.flags.forc else "C")
    copy.flags.writeable = False
    return copy


def appearance(obj: Any) -> Any:
    """It changes if the object does. The text of a sparse matrix leaves out its entries."""
    if not (str(type(obj).__module__).startswith("scipy.sparse") and hasattr(obj, "tocoo")):
        return repr(obj)
    entries = obj.tocoo(copy=True)
    entries.sum_duplicates()
    return entries.shape, *(part.tobytes() for part in (entries.data, np.array(entries.coords, np.int64)))


def contents(obj: Any) -> dict[Any, Any]:
    return {ITEMS: list(obj)} if isinstance(obj, list) else dict(fields_of(obj))


def differences(obj: Any, before: dict[Any, Any]) -> dict[Any, Any]:
    if isinstance(obj, list):
        old = before[ITEMS]
        return {} if list(map(id, obj)) == list(map(id, old)) else {ITEMS: Items(tuple(obj))}
    now = fields_of(obj)
    return {key: now.get(key, UNBOUND) for key in before | now if now.get(key, UNBOUND) is not before.get(key, UNBOUND)}


def restore(obj: Any, before: dict[Any, Any]) -> None:
    if isinstance(obj, dict) and list(obj) != list(before):
        obj.clear()
    for key in differences(obj, before):
        set_field(obj, key, before.get(key, UNBOUND))


def shallow_copy(thing: Any) -> Any:
    if isinstance(thing, np.ndarray):
        return thing.copy()
    if isinstance(thing, type):
        return list(vars(thing).values())
    if dissolves(type(thing)) and not hasattr(type(thing), "__getattr__"):  # It might answer for a missing field.
        return list(fields_of(thing).values())
    # An instance's `__dict__` comes into being when it is first asked for, which would look like a change.
    cls: Any = type(thing)
    fields = object.__getattribute__(thing, "__dict__") if has_fields(cls) else {}
    return [*fields.values(), *gc.get_referents(thing)]


def has_changed(thing: Any, before: Any) -> bool:
    if isinstance(thing, np.ndarray):
        return not is_same(thing, before)
    return list(map(id, shallow_copy(thing))) != list(map(id, before))


def is_immutable(thing: Any) -> bool:
    return isinstance(thing, _IMMUTABLE)


def hides_numbers(thing: Any) -> bool:
    """Whether it has state in C, in which no snapshot would show a change."""
    if issubclass(type(thing), io.IOBase):  # `isinstance` would ask the thing for its `__class__`.
        return access_of(thing) == "rw"
    cls: Any = type(thing)
    return _has_state_in_c(cls)


@functools.lru_cache(maxsize=1024)
def _has_state_in_c(cls: type) -> bool:
    homes = (base.__module__.partition(".")[0] for base in cls.__mro__ if is_extension_type(base))
    return issubclass(cls, bytearray | memoryview) or not _TRANSPARENT.issuperset(homes)
