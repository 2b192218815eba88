"""Real Python objects, from templates and the values in their holes."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from adlab.boundary.from_python import DICTS, Place, class_attribute, fields_of, has_fields
from adlab.boundary.identity import lasting
from adlab.ir.errors import CompileError
from adlab.ir.types import Scalar
from adlab.source.code import Code
from adlab.source.packages import is_superlu
from adlab.values.abstract import (
    ARRAY,
    CONTENT,
    ORDER,
    UNBOUND,
    Bound,
    Closure,
    Deferred,
    Generator,
    Items,
    Label,
    Packed,
    Partial,
    Range,
    Record,
    Super,
    assemble,
)
from adlab.values.heap import reorder
from adlab.values.registry import Intrinsic, as_seen
from adlab.values.templates import Again, Fresh, Grow, Hole, Known, Parts, Template, Union, hole_types, inner_templates


def set_field(obj: Any, key: Any, value: Any) -> None:
    if isinstance(obj, list):
        obj[:] = value
    elif key is ORDER:
        reorder(obj, value)
    elif isinstance(obj, dict):
        obj.pop(key, None) if value is UNBOUND else obj.update({key: value})
    elif _hides_entry(type(obj), key):
        set_field(object.__getattribute__(obj, "__dict__"), key, value)
    elif value is not UNBOUND:
        object.__setattr__(obj, key, value)
    elif fields_of(obj).get(key, UNBOUND) is not UNBOUND:
        object.__delattr__(obj, key)


def _hides_entry(cls: Any, name: str) -> bool:
    """A descriptor may keep its value in the instance, under its own name. Its setter has had its turn already."""
    member = class_attribute(cls, name)
    is_field = isinstance(member, types.MemberDescriptorType | types.GetSetDescriptorType)
    return member is not UNBOUND and not is_field and has_fields(cls)


def set_place(place: Place, value: Any) -> None:
    if isinstance(place.owner, dict):
        set_field(place.owner, place.name, value)
    elif value is not UNBOUND:
        setattr(place.owner, place.name, value)
    elif place.name in vars(place.owner):
        delattr(place.owner, place.name)


def can_rebuild(template: Template) -> bool:
    """Generators, the library's own closures and a few of its imitations exist only while compiling."""
    if isinstance(template, Known) and isinstance(template.value, Intrinsic):
        return template.value.original is not None
    if isinstance(template, Known):
        return not (isinstance(template.value, Code) and (template.value.compiled is None or template.value.is_library))
    if isinstance(template, Parts) and template.kind in (Generator, Super):
        return False
    if isinstance(template, Fresh) and not (as_seen(template.cls) is template.cls or hasattr(template.cls, "__real__")):
        return False
    return all(map(can_rebuild, inner_templates(template)))


def rebuild(
    template: Template,
    leaves: Iterator[Any],
    objects: list[Any],
    reals: Mapping[int, Any] = {},
    unnumbered: list[Any] | None = None,
) -> Any:
    """The real object with these leaves in its holes. `objects` numbers the objects met so far.

    For a number that is in `reals`, that object is brought up to date, and no new one is made.
    `unnumbered` collects what else is made that is or may hold an object: tuples, functions, a growing list's objects.
    """
    cls: Any
    if isinstance(template, Known):
        return (isinstance(template.value, Intrinsic) and template.value.original) or lasting(template.value)
    if isinstance(template, Hole):
        leaf = next(leaves)
        return template.type.dtype.type(leaf) if isinstance(template.type, Scalar) and not template.weak else leaf
    if isinstance(template, Again):
        if (real := as_seen(cls := type(objects[template.number]))) is not cls:  # So it is still being filled.
            raise CompileError(f"Python cannot be given a `{real.__name__}` that is inside itself", hint="use a list")
        return objects[template.number]
    if isinstance(template, Parts):
        parts = [rebuild(part, leaves, objects, reals, unnumbered) for part in template.parts]
        if template.kind is Items:
            return parts
        made = tuple(parts) if template.kind is tuple else _real(assemble(template.kind, parts))
        if unnumbered is not None and parts:
            unnumbered.append(made)
        return made
    if isinstance(template, Grow):
        columns = [next(leaves) for _ in hole_types(template)]
        if isinstance(hole := template.element, Hole):
            (items,) = columns
            if isinstance(hole.type, Scalar) and not hole.weak:
                return list(np.array(items, hole.type.dtype))
            return items  # The container that it is for makes a copy.
        inner = [] if unnumbered is None else unnumbered
        return [rebuild(template.element, iter(row), inner) for row in zip(*columns, strict=True)]
    if isinstance(template, Union):
        tag = next(leaves)
        variants = [v if k == tag else _inert(v) for k, v in enumerate(template.variants)]
        return [rebuild(variant, leaves, objects, reals, unnumbered) for variant in variants][tag]
    cls = template.cls
    number = len(objects)
    fields = list(zip(template.keys, template.parts, strict=True))
    if template.keys[:1] == (ARRAY,):
        obj = rebuild(fields.pop(0)[1], leaves, objects).view(cls)
        vars(obj).clear()  # Of what its `__array_finalize__` has just set.
    else:
        obj = reals[number] if number in reals else _empty(cls)
    objects.append(obj)
    for key, part in fields:
        value = rebuild(part, leaves, objects, reals, unnumbered)
        if cls is not types.CellType or key == CONTENT:  # A generator's cell also notes the call that made it.
            set_field(obj, key, value)
    if as_seen(cls) is not cls:
        objects[number] = obj.__real__()
    return objects[number]


def _empty(cls: Any) -> Any:
    if cls in (list, *DICTS, types.CellType, types.SimpleNamespace):
        return cls()
    return cls.__new__(cls) if issubclass(cls, BaseException) else object.__new__(cls)


def _inert(template: Template) -> Template:
    """For a variant that was not chosen: it takes the same leaves, but makes no message or exception of them."""
    if isinstance(template, Parts):
        return Parts(tuple, tuple(map(_inert, template.parts)))
    return Union(tuple(map(_inert, template.variants))) if isinstance(template, Union) else template


def _real(value: Any) -> Any:
    match value:
        case Deferred():
            return value.function(*value.args, **dict(value.keywords))
        case Range():
            return range(value.start, value.stop, value.step)
        case Label():
            return value.labels.values[value.position]
        case Packed():
            items: Any = value.values
            return value.cls(items if value.keys is None else zip(value.keys.values, items, strict=True))
        case Bound() if is_superlu(type(value.receiver)):
            return getattr(value.receiver, value.function.__name__)
        case Bound():
            return types.MethodType(value.function, value.receiver)
        case Partial():
            partial = functools.partial(value.func, *value.args, **dict(value.keywords))
            vars(partial).update(value.attributes)
            return partial
        case Closure() if value.code.compiled is not None:
            cells: dict[str, Any] = dict(zip(value.code.free_names, value.cells, strict=True))
            closure = tuple(cells[name] for name in value.code.compiled.co_freevars)
            function = types.FunctionType(value.code.compiled, value.code.namespace, None, value.defaults, closure)
            function.__kwdefaults__ = dict(value.keyword_defaults)
            function.__name__ = value.name or function.__name__
            function.__dict__ = value.attributes or {}  # type: ignore[assignment]
            return function
        case Record():
            problem = "a generator, or a function that the library made, cannot be handed back to Python"
            raise CompileError(problem, hint="return a list, or the function's result")
    return value
