"""Compiled code gives Python a new object for each value at each call. Here is where Python could tell.

Equal values that cannot change may always be one object, so they are given as one. For the rest, a call that might be
given two copies of one object is refused.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import struct
import types
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import Any

import numpy as np

from adlab.boundary.from_python import dissolves, fields_of
from adlab.boundary.watch.reach import Reach
from adlab.source.packages import is_users
from adlab.values.templates import exactly

_VALUES = frozenset({int, float, complex, str, bytes, range})
_constant_nans: dict[bytes, float] = {}


def _is_value(thing: Any) -> bool:
    if type(thing) is tuple:
        return all(map(_is_value, thing))
    return thing is None or type(thing) in _VALUES or isinstance(thing, bool | np.number)


def _is_nan(thing: Any) -> bool:
    return type(thing) is float and thing != thing


def lasting(constant: Any) -> Any:
    """A container finds a NaN only by identity, and each compile of `float("nan")` makes a new one."""
    if not _is_nan(constant) or constant is np.nan or constant is math.nan:
        return constant
    return _constant_nans.setdefault(struct.pack("d", constant), constant)


class Identities:
    """For one call of a compiled function."""

    def __init__(self) -> None:
        self._nans: dict[bytes, float] = {}
        """By their bits, the latest that Python has given, which go back as the same objects."""

    def note_result(self, result: Any) -> None:
        if _is_nan(result):
            self._nans[struct.pack("d", result)] = result

    def restored(self, args: Sequence[Any]) -> Sequence[Any]:
        if self._nans:
            args = [self._nans.get(struct.pack("d", arg), arg) if _is_computed_nan(arg) else arg for arg in args]
        if len(set(map(type, args))) == len(args):
            return args
        first: dict[Any, Any] = {}
        return [first.setdefault(_key(arg), arg) if _is_value(arg) else arg for arg in args]


def _is_computed_nan(thing: Any) -> bool:
    return _is_nan(thing) and thing not in (np.nan, math.nan, *_constant_nans.values())


def _key(value: Any) -> Any:
    """NaNs print alike, though their signs may differ."""
    if type(value) is tuple:
        return tuple(map(_key, value))
    return exactly(value) if value == value else (type(value), np.asarray(value).tobytes())


def objects_among(made: Iterable[Any]) -> list[Any]:
    """Of what `rebuild` leaves unnumbered: the copies of what growing lists hold."""
    return [obj for obj in made if type(obj) in (list, dict) or dissolves(type(obj))]


def has_kept_twin(
    function: Any, copies: list[Any], elements: list[Any], reach: Reach, kept: Set[Any], second_copies: Set[int]
) -> bool:
    """Python would take two copies of one object for two objects. Of a list or a dict, few calls can tell."""
    can_tell = reach.has_users_code or getattr(function, "__module__", None) in ("_pickle", "pickle", "copy")
    copies = [copy for copy in copies if (can_tell and type(copy) in (list, dict)) or is_users(type(copy))]
    copies += [obj for obj in elements if _is_equal_only_to_itself(type(obj))]
    if getattr(function, "__module__", None) == "_operator":  # Two containers may each hold a copy.
        held = [reach.objects[key] for key in second_copies & reach.objects.keys()]
        copies += [obj for obj in held if is_users(type(obj)) and not dataclasses.is_dataclass(obj)]
    classes = set(map(type, copies))
    others = [reach.objects[key] for key in kept & reach.objects.keys()] if copies else []
    alike = defaultdict(set)
    for obj in (obj for obj in others if type(obj) in classes):
        alike[_looks(obj)].add(id(obj))
    return bool(alike) and any(alike[_looks(copy)] - {id(copy)} for copy in copies)


def _is_equal_only_to_itself(cls: Any) -> bool:
    return cls.__eq__ is object.__eq__


def _looks(obj: Any) -> Any:
    """Two copies of one object have the same numbers and strings."""
    items = enumerate(obj) if isinstance(obj, list) else fields_of(obj).items()
    return type(obj), frozenset((key, repr(value)) for key, value in items if isinstance(value, int | float | str))


def class_of_twins(args: Sequence[Any], made: Iterable[Any]) -> type | None:
    """That of an exception or a function that was `made` for this call, if another argument may stand for it too.

    Compiled code copies an exception at each throw. A function is copied only for Python, which may keep it.
    """
    suspects = [arg for arg in args if isinstance(arg, BaseException | types.FunctionType)]
    new = set(map(id, made)) if len(suspects) > 1 else set()
    for one, other in itertools.permutations(suspects if new else (), 2):
        if one is other or id(one) not in new or type(one) is not type(other):
            continue
        if isinstance(one, BaseException) or (id(other) not in new and one.__code__ is other.__code__):  # type: ignore[union-attr]
            return type(one)
    return None
