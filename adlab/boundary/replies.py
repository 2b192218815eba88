"""What a call into Python gave: kept so that it can be given again, and turned into the results of a `host` op."""

from __future__ import annotations

import enum
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adlab.boundary.from_python import (
    array_type,
    is_array,
    is_constant,
    is_named_tuple,
    number_hole,
    patched_methods,
    row_template,
)
from adlab.boundary.shares import How, Share
from adlab.boundary.snapshots import Patch
from adlab.boundary.watch.outside_state import Mirror
from adlab.ir.types import OBJECT, Array, List, Scalar, Type
from adlab.values.abstract import ITEMS, KINDS, Items, Marker, number_type
from adlab.values.profile import Question
from adlab.values.templates import (
    BOTTOM,
    Fresh,
    Grow,
    Hole,
    Known,
    Parts,
    Template,
    Union,
    family,
    hole_types,
    is_number,
)

UNCHANGED = Marker("unchanged")
_LONGEST_TUPLE = 256  # Each item is a result of its own, so a longer one stays in Python.
_SOLE = 2  # The references to an object that only one container holds, as `sys.getrefcount` counts them.


class Present(NamedTuple):
    """The positions of a call's arrays, and the numbers of its objects, but for variants that were not chosen."""

    arrays: tuple[int, ...] = ()
    objects: tuple[int, ...] = ()

    @staticmethod
    def among(operands: Template, leaves: Sequence[Any]) -> Present:
        arrays, objects, positions, numbers = list[int](), list[int](), itertools.count(), itertools.count()

        def visit(template: Template, is_chosen: bool) -> None:
            if isinstance(template, Union):
                tag = leaves[next(positions)]
                for k, variant in enumerate(template.variants):
                    visit(variant, is_chosen and k == tag)
            elif isinstance(template, Parts | Fresh):
                objects.extend([next(numbers)] * is_chosen if isinstance(template, Fresh) else ())
                for part in template.parts:
                    visit(part, is_chosen)
            else:
                for type_ in hole_types(template):
                    arrays.extend([next(positions)] * (is_chosen and isinstance(type_, Array)))

        visit(operands, True)
        return Present(tuple(arrays), tuple(objects))


@dataclass
class Effects:
    """What a call did, besides giving its result."""

    assigned: dict[Share, Any] = field(default_factory=dict)
    written: dict[int | Share, Patch] = field(default_factory=dict)
    """What it wrote to arrays: operands, by position, and arrays of the outside state."""
    mirrors: list[tuple[Mirror, NDArray[Any]]] = field(default_factory=list)
    """Those that it returned or refilled, with their contents."""
    kept: dict[int, NDArray[Any]] = field(default_factory=dict)
    """By position, the copies of operands that Python has kept."""
    shares: dict[Question, tuple[Share, ...]] = field(default_factory=dict)
    """What it showed of itself, and of other calls."""
    operands: Present = field(default=Present(), compare=False)
    """What the positions and numbers in the rest refer to."""

    def moved(self, to: Present, question: Question) -> Effects:
        """For the same call in a later compile, where a choice among more types has shifted its operands."""
        arrays, objects = (dict(zip(old, new, strict=True)) for old, new in zip(self.operands, to, strict=True))
        tables = {
            How.OVERWRITES: arrays,
            How.KEEPS_ARRAY: arrays,
            How.KEEPS_COPY: objects,
            How.ASSIGNS_IN_COPY: objects,
        }

        def share(old: Share) -> Share:
            return old._replace(where=tables[old.how].get(old.where, old.where)) if old.how in tables else old

        return Effects(
            {share(old): value for old, value in self.assigned.items()},
            {k if isinstance(k, Share) else arrays[k]: patch for k, patch in self.written.items()},
            self.mirrors,
            {arrays[k]: copy for k, copy in self.kept.items() if k in arrays},
            {q: tuple(map(share, shares)) if q == question else shares for q, shares in self.shares.items()},
            to,
        )


NO_EFFECTS = Effects()


class Reply(NamedTuple):
    value: Any = None
    error: BaseException | None = None
    traceback: types.TracebackType | None = None
    effects: Effects = NO_EFFECTS


@dataclass(frozen=True)
class Held:
    """What must stay in Python, as a list that Python goes on using must."""

    value: Any


def objects_of(value: Any) -> Iterator[Any]:
    """Those parts of a result that are neither numbers nor arrays."""
    if type(value) is list or _is_plain_tuple(value):
        for item in () if set(map(type, value)) <= {float, np.float64, np.ndarray} else value:
            yield from objects_of(item)
    elif not issubclass(type(value), float | np.generic | np.ndarray):
        yield value


def take(container: Any, key: Any, hold: Callable[[NDArray[Any]], NDArray[Any]], is_sole: bool = True) -> Any:
    """`container[key]`, with `hold(array)` in place of each array that Python can still reach in another way."""
    is_sole = is_sole and sys.getrefcount(container[key]) <= _SOLE
    value = container[key]
    if is_array(value):
        return value if is_sole and _owns_memory(value) else hold(value)
    if _is_plain_tuple(value):
        return tuple.__new__(type(value), [take(value, k, hold, is_sole) for k in range(len(value))])
    if type(value) is list:
        is_uniform = is_sole and value and row_template(value) is not None
        return [take(value, k, hold) for k in range(len(value))] if is_uniform else Held(value)
    is_new = is_sole and type(value) in (types.FunctionType, object)  # So the next call will give another.
    return Held(value) if is_new else value


def _owns_memory(holder: Any) -> bool:
    """A buffer, or the go-between that `as_strided` makes, may lead on to another array."""
    link = "obj" if isinstance(holder, memoryview) else "base"
    if getattr(holder, link, None) is None or getattr(holder, link) is holder:  # An array of Cython's is its own base.
        return True
    return sys.getrefcount(getattr(holder, link)) <= _SOLE and _owns_memory(getattr(holder, link))


def _is_plain_tuple(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) <= _LONGEST_TUPLE
    return is_named_tuple(value)


class Fixed(enum.IntEnum):
    """Which results compiled code takes to be the same each time. It checks that, and then knows them."""

    NOTHING = 0
    CODE = 1
    """Modules, classes, dtypes, functions and sentinels."""
    OPTIONS = 2
    """Strings, booleans and the members of enums too."""


def is_fixed(value: Any, fixed: Fixed) -> bool:
    if fixed is Fixed.OPTIONS and (type(value) in (str, bool) or isinstance(value, enum.Enum)):
        return True
    is_code = isinstance(value, types.ModuleType | np.dtype) or callable(value) or type(value) is object
    return fixed >= Fixed.CODE and is_code and (type(value) is types.FunctionType or is_constant(value))


def describe(value: Any, fixed: Fixed = Fixed.NOTHING) -> Template:
    if value is None or value is NotImplemented or isinstance(value, Marker) or is_fixed(value, fixed):
        return Known.of(value)
    if (hole := number_hole(value)) is not None:
        return hole
    if is_array(value):
        type_ = array_type(np.asarray(value, value.dtype.newbyteorder("="), "K" if value.flags.forc else "C"))
        return Hole(Array(type_.element, type_.shape, type_.order, type_.rank, value.flags.writeable))
    if _is_plain_tuple(value):
        return Parts(type(value), tuple(describe(item, fixed) for item in value))
    if type(value) is list:
        return Fresh(list, (ITEMS,), (describe(Items(tuple(value))),))
    if isinstance(value, Items):
        element = row_template(list(value.values)) if value.values else BOTTOM
        return Parts(Items, tuple(map(describe, value.values))) if element is None else Grow(element)
    value = value.value if isinstance(value, Held) else value
    return Hole(OBJECT, cls=type(value), patched=patched_methods(value))


def leaves_of(template: Template, value: Any, lent: dict[int, NDArray[Any]]) -> list[Any]:
    """`lent` has, by id, the arrays that stand in for some of the value's own."""
    if isinstance(template, Union):
        families = list(map(family, template.variants))
        tag = next(families.index(own) for how in reversed(Fixed) if (own := family(describe(value, how))) in families)
        parts = [
            leaves_of(variant, value, lent) if k == tag or _holds_too(variant, value) else blanks(variant)
            for k, variant in enumerate(template.variants)
        ]
        return [tag, *(leaf for part in parts for leaf in part)]
    items: Sequence[Any] = value.values if isinstance(value, Items) else value
    if isinstance(template, Fresh):
        return leaves_of(template.parts[0], value, lent)
    if isinstance(template, Parts):
        return [leaf for part, item in zip(template.parts, items, strict=True) for leaf in leaves_of(part, item, lent)]
    if isinstance(template, Grow):
        if isinstance(template.element, Hole) and isinstance(template.element.type, Scalar):
            return [list(items)]
        rows = [leaves_of(template.element, item, lent) or [0] for item in items]
        return [[row[k] for row in rows] for k in range(len(hole_types(template)))]
    if not isinstance(template, Hole):
        return []
    if isinstance(template.type, Array):  # The bytes must already lie as the type says.
        order, value = template.type.order, lent.get(id(value), value)
        if not template.type.packed and value.flags.forc:  # The type allows either order, so it keeps its own.
            return [np.asarray(value, template.type.element.dtype)]
        return [np.asarray(np.transpose(value, order), template.type.element.dtype, "C").transpose(np.argsort(order))]
    if isinstance(template.type, Scalar):
        return [template.type.dtype.type(value)]
    return [value.value if isinstance(value, Held) else value]


def _holds_too(variant: Template, value: Any) -> bool:
    """A float's hole takes a narrower number as well, on which `frontend/mixed.py` relies."""
    kind = number_type(value) if number_hole(value) else None
    if not (kind and is_number(variant) and variant.type.is_inexact):
        return False
    return KINDS.index(kind[0].kind) < KINDS.index(variant.type.kind)


def blanks(template: Template) -> list[Any]:
    return list(map(_blank, hole_types(template)))


def _blank(type_: Type) -> Any:
    if isinstance(type_, Array):
        return np.zeros([0] * type_.rank, type_.element.dtype)
    return [] if isinstance(type_, List) else 0
