"""The templates of real Python objects, and the places outside a function that it reads."""

from __future__ import annotations

import builtins
import enum
import functools
import sys
import types
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adlab.boundary.unboxing import classes_of
from adlab.ir.types import OBJECT, SCALARS, Array
from adlab.source.code import Code
from adlab.source.packages import is_adlabs, is_standard, is_superlu
from adlab.source.packages import is_foreign as is_foreign
from adlab.values import registry
from adlab.values.abstract import CONTENT, ITEMS, KINDS, PYTHON_NUMBERS, UNBOUND, Bound, Closure, Items, Marker, Partial
from adlab.values.attached import stand_in_for
from adlab.values.exceptions import NeedsStatic
from adlab.values.hooks import unfollowed_hook
from adlab.values.templates import Again, Fresh, Grow, Hole, Known, Parts, Template, join

LONGEST_FIXED_LIST = 16
"""A longer list of like numbers or arrays is looped over, and its length recompiles nothing."""
_LONGEST_FIXED_TABLE = 64  # A short list of tuples is more often a model's layers, each with its own layout.

_CONSTANT_TYPES = (
    *(type(None), type(...), type(NotImplemented), bool, str, bytes, range, frozenset, type, enum.Enum, Marker, Code),
    *(
        types.ModuleType,
        types.CodeType,
        types.MethodDescriptorType,
        types.WrapperDescriptorType,
        types.MemberDescriptorType,
    ),
    *(property, functools.cached_property, staticmethod, classmethod, registry.Intrinsic),
    *(np.dtype, np.ufunc, np.finfo, np.iinfo, type(np.sum)),
)
DICTS = (dict, OrderedDict)
_HARMLESS = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol", "types.SimpleNamespace")


def is_constant(value: Any) -> bool:
    """Whether the object itself can stand in compiled code, guarded only by its identity."""
    if isinstance(value, types.FunctionType):
        return value.__closure__ is None or is_foreign(value) or stand_in_for(value) is not None
    if isinstance(value, types.BuiltinFunctionType | types.MethodType):
        # Such as `np.random.normal`, which is a method of a generator that NumPy keeps.
        is_known = registry.implementation_of(value) is not None
        is_builtin = isinstance(value, types.BuiltinFunctionType)
        return is_known or (is_builtin and isinstance(value.__self__, types.ModuleType | type | np.ufunc | str | None))
    if type(value) is object:  # It can only be a sentinel.
        return True
    return isinstance(value, _CONSTANT_TYPES) or registry.is_constant(value) or _is_cython_function(value)


def _is_cython_function(value: Any) -> bool:
    """Each build of Cython has a class of its own for these."""
    return type(value).__name__ in ("cython_function_or_method", "fused_cython_function")


def is_immutable_type(cls: type) -> bool:
    return bool(cls.__flags__ & 1 << 8)  # Py_TPFLAGS_IMMUTABLETYPE


def is_extension_type(cls: type) -> bool:
    """Its instances may hold state that is no attribute. A `class` statement makes no methods in C."""
    in_c = (types.WrapperDescriptorType, types.MethodDescriptorType, types.GetSetDescriptorType)
    members = (member for name, member in vars(cls).items() if name not in ("__dict__", "__weakref__"))
    return is_immutable_type(cls) or any(isinstance(member, in_c) and member.__objclass__ is cls for member in members)


def _is_harmless(cls: type) -> bool:
    return f"{cls.__module__}.{cls.__name__}" in _HARMLESS


def _is_plain_class(cls: type) -> bool:
    """Whether an instance is nothing more than its attributes and its Python methods."""
    return all(_is_harmless(base) or not (is_extension_type(base) or unfollowed_hook(base)) for base in cls.__mro__)


def is_array_subclass(cls: type) -> bool:
    """Of `ndarray`, written in Python, and with none of the hooks that change what NumPy's functions do."""
    if np.ndarray not in cls.__mro__[1:] or type(cls).__call__ is not type.__call__:
        return False
    own = [base for base in cls.__mro__ if base is not np.ndarray and not _is_harmless(base)]
    names = {name for base in own for name in vars(base)} - {"__array_finalize__"}
    has_hook = any(name.startswith("__array") or name in ("__getattribute__", "__del__", "__slots__") for name in names)
    return not (has_hook or any(is_foreign(base) or is_extension_type(base) for base in own))


def is_mixin(cls: type) -> bool:
    """A class of the standard library that is there to be a base, as `Mapping` and `UserList` are."""
    is_stateless = "__init__" not in vars(cls) and "__new__" not in vars(cls)
    return cls.__module__ == "collections" or (is_stateless and is_standard(cls))


class StaysInPython:
    """A base for those of adlab's own objects that compiled code must hand on whole."""


def _dissolves(cls: type) -> bool:
    """Whether compiled code takes any instance apart. One of another plain class is, only if compiled code made it."""
    foreign = [base for base in cls.__mro__ if is_foreign(base) and not _is_harmless(base)]
    is_open = registry.is_fixed_data(cls) if cls in foreign else all(map(is_mixin, foreign))
    return is_open and not issubclass(cls, StaysInPython) and is_plain_class(cls)


def has_own_methods(cls: type) -> bool:
    """Whether a value of this class, unless it stays in Python, follows the special methods in the class's source."""
    return not is_adlabs(cls) and (not is_foreign(cls) or (is_plain_class(cls) and not _is_harmless(cls)))


is_plain_class: Callable[[type], bool] = functools.lru_cache(maxsize=1024)(_is_plain_class)
dissolves: Callable[[type], bool] = functools.lru_cache(maxsize=1024)(_dissolves)


@dataclass(frozen=True)
class Place:
    """A global (`owner` is its module's namespace), or an attribute of a class or a function.

    A class's methods include those that it inherits. Its variables do not, since an assignment must change one place.
    An `owner` that is a tuple is a question: a function and its arguments, as in `(issubclass, Model, Sized)`.
    """

    owner: Any = field(compare=False, repr=False)
    name: str
    owner_id: Any

    @staticmethod
    def of(owner: Any, name: str) -> Place:
        return Place(owner, name, tuple(map(Known.of, owner)) if type(owner) is tuple else id(owner))

    def read(self) -> Any:
        if isinstance(self.owner, dict):
            value = self.owner.get(self.name, UNBOUND)
            return vars(builtins).get(self.name, UNBOUND) if value is UNBOUND else value
        if type(self.owner) is tuple:
            return self.owner[0](*self.owner[1:])
        if not isinstance(self.owner, type):
            return getattr(self.owner, self.name)
        is_own = is_class_variable(self.owner, self.name)
        return vars(self.owner).get(self.name, UNBOUND) if is_own else class_attribute(self.owner, self.name)

    @functools.cached_property
    def seldom_changes(self) -> bool:
        """Then a number that it holds is compiled in, as `np.pi` is, and is not passed at each call."""
        if isinstance(self.owner, dict):
            module = sys.modules.get(str(self.owner.get("__name__")))
            return getattr(module, "__dict__", None) is self.owner and is_foreign(module)
        return type(self.owner) is tuple or (isinstance(self.owner, type) and is_foreign(self.owner))


def class_attribute(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return UNBOUND


def is_class_variable(cls: type, name: str) -> bool:
    """Whether the attribute is data or is absent, as opposed to a method, a descriptor or a special name."""
    return not (name[:2] == name[-2:] == "__" or hasattr(type(class_attribute(cls, name)), "__get__"))


def fields_of(obj: Any) -> dict[Any, Any]:
    if isinstance(obj, dict):
        return obj
    if isinstance(obj, types.CellType):
        try:
            return {CONTENT: obj.cell_contents}
        except ValueError:
            return {CONTENT: UNBOUND}
    in_slots = {name: getattr(obj, name) for name in slots_of(type(obj)) if hasattr(obj, name)}
    return in_slots | getattr(obj, "__dict__", {})


def slots_of(cls: type) -> list[str]:
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return [name for name, v in members if isinstance(v, types.MemberDescriptorType) and name != "__dict__"]


def array_type(array: NDArray[Any], with_shape: bool = False) -> Array:
    rank, size, flags = array.ndim, array.itemsize, array.flags
    if flags.c_contiguous or flags.f_contiguous:
        order, packed = tuple(range(rank))[:: 1 if flags.c_contiguous else -1], rank
    else:
        order = tuple(sorted(range(rank), key=lambda axis: -abs(array.strides[axis])))
        packed = int(array.strides[order[-1]] == size)
    return Array(SCALARS[array.dtype], array.shape if with_shape else (None,) * rank, order, packed, flags.writeable)


def as_native(array: NDArray[Any]) -> NDArray[Any]:
    """The array itself if compiled code can address it, each element on its own. If not, a read-only copy."""
    if array.dtype.isnative and array.flags.aligned and (array.flags.forc or _is_tidy(array)):
        return np.asarray(array)
    copy = np.array(array, array.dtype.newbyteorder("="), order="K")
    copy.flags.writeable = False
    return copy


def _is_tidy(array: NDArray[Any]) -> bool:
    reach = array.itemsize
    for stride, extent in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride < reach or stride % array.itemsize:
            return False
        reach += stride * (extent - 1)
    return True


def is_array(value: Any) -> bool:
    """Other subclasses, such as masked arrays and matrices, mean something else by the same operations."""
    is_numeric = type(value) in (np.ndarray, np.memmap) and value.dtype.kind in KINDS
    return is_numeric and value.dtype.newbyteorder("=") in SCALARS


class PythonDescriber:
    """Finds the templates of real objects, and collects what fills their holes.

    Integers, arrays and long lists are counted as they are met. Those whose count is in `pins` are
    specialised on: by value, by shape, by length.
    """

    def __init__(self, pins: Collection[int] = ()) -> None:
        self.pins = pins
        self.leaves: list[Any] = []
        self.counts: list[int] = []
        """For each leaf, its count."""
        self.objects: list[Any] = []
        self.lists: list[tuple[list[Any], list[list[Any]], Template]] = []
        """Each long list, with the leaves that stand for it and its element's template."""
        self.copied: list[tuple[NDArray[Any], NDArray[Any]]] = []
        """Each array that compiled code reads through a copy, with that copy."""
        self._numbers: dict[int, int] = {}
        self._count = 0

    def _leaf(self, value: Any, template: Template) -> Template:
        self.leaves.append(value)
        self.counts.append(self._count)
        return template

    def forget_sharing(self) -> None:
        self._numbers = {}

    def _is_pinned(self) -> bool:
        self._count += 1
        return self._count in self.pins

    def read(self, place: Place) -> Template:
        value = place.read()
        if place.name == "__kwdefaults__":
            items = tuple(value.items())
            return _literal(items) if is_literal(items) else self.describe(items)
        if place.seldom_changes and (is_literal(value) or _is_foreign_code(value)):
            return _literal(value)
        # Defaults are literals in all but name.
        is_fixed = isinstance(place.owner, types.FunctionType) and is_literal(value)
        return Known(value, id(value)) if is_fixed else self.describe(value)

    def pass_on(self, need: NeedsStatic, positions: list[int]) -> None:
        """Floats are never pinned: they are what gets differentiated."""
        need.pins = {
            self.counts[k] for k in positions if isinstance(self.leaves[k], int | np.integer | np.ndarray | list)
        }

    def describe(self, value: Any) -> Template:
        cls = type(value)
        if cls is np.ndarray or cls is np.memmap:
            if is_array(value):
                native = as_native(value)
                self.copied += [] if native is value or native.base is not None else [(value, native)]
                return self._leaf(native, Hole(array_type(native, self._is_pinned())))
        elif cls is not bool and (hole := number_hole(value)) is not None:
            return Known.of(value) if self._is_pinned() else self._leaf(value, hole)
        elif cls is tuple or is_named_tuple(value):
            return Parts(cls, tuple(map(self.describe, value)))
        elif is_constant(value):
            return Known.of(value)
        elif value is sys.modules:
            pass  # Any import changes it.
        elif cls is list or cls is types.CellType or (cls in DICTS and all(map(is_literal, value))) or dissolves(cls):
            return self._object(value)
        elif (parts := record_parts(value)) is not None:
            return Parts(parts[0], tuple(map(self.describe, parts[1:])))
        self._count += 1
        return self._leaf(value, Hole(OBJECT, cls=cls, patched=patched_methods(value)))

    def _object(self, obj: Any) -> Template:
        if id(obj) in self._numbers:
            return Again(self._numbers[id(obj)])
        self._numbers[id(obj)] = len(self.objects)
        self.objects.append(obj)
        if type(obj) is not list:
            fields = fields_of(obj)
            return Fresh(type(obj), tuple(fields), tuple(map(self.describe, fields.values())))
        if len(obj) > LONGEST_FIXED_LIST and not self._is_pinned() and (found := _as_columns(obj)) is not None:
            element, columns = found
            self.lists.append((obj, columns, element))
            self.leaves += columns
            self.counts += [self._count] * len(columns)
            return Fresh(list, (ITEMS,), (Grow(element),))
        return Fresh(list, (ITEMS,), (Parts(Items, tuple(map(self.describe, obj))),))


@functools.lru_cache(maxsize=1024)
def has_fields(cls: type) -> bool:
    """Whether an instance has a `__dict__` that can be read without running anybody's code."""
    return isinstance(class_attribute(cls, "__dict__"), types.GetSetDescriptorType | types.MemberDescriptorType)


def patched_methods(value: Any) -> frozenset[str]:
    cls: Any = type(value)
    fields = object.__getattribute__(value, "__dict__") if has_fields(cls) else {}
    own = tuple(fields.items())  # Another thread may be adding to it.
    return frozenset(name for name, held in own if callable(held) and callable(class_attribute(cls, name)))


def is_named_tuple(value: Any) -> bool:
    """With nothing but its items, unlike many of SciPy's results."""
    return isinstance(value, tuple) and hasattr(value, "_fields") and not getattr(value, "__dict__", None)


def is_literal(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_literal, value))
    return isinstance(value, int | float | complex | np.generic) or is_constant(value)


def _literal(value: Any) -> Template:
    return Parts(tuple, tuple(map(_literal, value))) if type(value) is tuple else Known.of(value)


def _is_foreign_code(value: Any) -> bool:
    if isinstance(value, types.MethodType):
        return is_foreign(type(value.__self__)) and (is_foreign(value.__func__) or _is_cython_function(value.__func__))
    is_code = callable(value) or hasattr(type(value), "__get__")
    return is_code and not isinstance(value, types.FunctionType | functools.partial) and is_foreign(type(value))


def number_hole(value: Any) -> Hole | None:
    cls = type(value)
    if cls in PYTHON_NUMBERS:
        return Hole(PYTHON_NUMBERS[cls], weak=True) if cls is not int or -(2**63) <= value < 2**63 else None
    is_numpys = isinstance(value, np.generic) and cls is value.dtype.type  # A subclass may have methods of its own.
    return Hole(SCALARS[value.dtype]) if is_numpys and value.dtype in SCALARS else None


def element_template(items: list[Any]) -> Hole | None:
    """The one hole that fits every element, if there is one."""
    holes: set[Hole | None]
    classes = classes_of(items)
    if classes <= {np.ndarray, np.memmap}:
        # Each kind is looked at once, since a list may be very long.
        kinds = {(item.dtype, item.ndim): item for item in items}.values()
        if not all(map(is_array, kinds)):
            return None
        writable = all(as_native(item).flags.writeable for item in items)
        holes = {Hole(Array.strided(SCALARS[item.dtype.newbyteorder("=")], item.ndim, writable)) for item in kinds}
    elif classes == {int}:
        holes = {number_hole(min(items)), number_hole(max(items))}
    else:
        holes = set(map(number_hole, items[:1] if len(classes) == 1 else items))
    if None in holes or len({hole.type for hole in holes if hole}) != 1:
        return None
    return reduce(join, holes)  # type: ignore[arg-type]


def row_template(items: list[Any]) -> Template | None:
    """The same for numbers and arrays, and for the tuples of a long table."""
    found = _as_columns(items)
    return found and found[0]


def _as_columns(items: list[Any]) -> tuple[Template, list[list[Any]]] | None:
    """The template that fits every element, and a list for each of its holes. Like tuples make a table."""
    first = items[0]
    if not isinstance(first, tuple):
        if (hole := element_template(items)) is None:
            return None
        return (hole, [list(map(as_native, items)) if isinstance(first, np.ndarray) else list(items)])
    cls, width = type(first), len(first)
    if len(items) <= _LONGEST_FIXED_TABLE or not (width and (cls is tuple or is_named_tuple(first))):
        return None
    if not all(type(item) is cls and len(item) == width for item in items):
        return None
    fields = [field for values in zip(*items, strict=True) if (field := _as_columns(list(values))) is not None]
    if len(fields) < width:
        return None
    return Parts(cls, tuple(part for part, _ in fields)), [column for _, columns in fields for column in columns]


def record_parts(value: Any) -> tuple[Any, ...] | None:
    if isinstance(value, types.FunctionType):
        return (
            Closure,
            Code.of(value),
            value.__closure__,
            value.__defaults__ or (),
            tuple((value.__kwdefaults__ or {}).items()),
            value.__name__,
            vars(value) or None,
        )
    if isinstance(value, types.MethodType):
        return Bound, value.__func__, value.__self__
    if isinstance(value, types.BuiltinMethodType) and is_superlu(type(value.__self__)):  # As `factorized` returns.
        return Bound, getattr(type(value.__self__), value.__name__), value.__self__
    if type(value) is functools.partial:
        attributes = tuple(item for item in vars(value).items() if not item[0].startswith("__"))
        return Partial, value.func, value.args, tuple(value.keywords.items()), attributes
    return (slice, value.start, value.stop, value.step) if isinstance(value, slice) else None


Change: TypeAlias = Place | tuple[int, Any]
"""A place, or a key of the input object with that number."""
