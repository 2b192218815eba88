"""When a function, class or module that was defined anew may stand in for the old one.

Running a cell again makes new objects of everything in it. What the front end reads from them through a `Place` is
compared place by place. A `Fingerprint` holds all else that it may look at.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from adlab.boundary.from_python import Place, is_foreign, is_literal
from adlab.source.code import Code
from adlab.values import registry
from adlab.values.templates import Fresh, Grow, Hole, Known, Parts, Template, Union, inner_templates

_DESCRIPTORS = (property, staticmethod, classmethod, functools.cached_property)
_ADDED_BY_PYTHON = frozenset({"__annotations__", "__slotnames__"})
_UNREAD = frozenset({"__doc__", "cache_parameters"})
_TABLES = frozenset({"__match_args__", "__dataclass_fields__", "_field_defaults", "_member_map_"})


@dataclass(frozen=True)
class Fingerprint:
    """`facts` are plain data. `parts` are the objects that it leads to."""

    facts: tuple[Any, ...]
    parts: tuple[Any, ...] = ()


Fingerprints: TypeAlias = dict[int, tuple[Any, Fingerprint | None]]
"""By `id`: each object, and its fingerprint at the time of one compile."""


def fingerprint_of(thing: Any) -> Fingerprint | None:
    """None for what only an equal value, or the very same object, can stand in for."""
    if type(thing) is dict:
        return Fingerprint(("namespace", thing.get("__name__")))
    if isinstance(thing, types.CodeType):
        return Fingerprint(("bytecode",))  # Its function's fingerprint has the `Code`.
    if not has_fingerprint(thing):
        return None
    if isinstance(thing, Code):
        return Fingerprint(("code", thing.signature), (thing.namespace,))
    if isinstance(thing, _DESCRIPTORS):
        names = ("fget", "fset", "__func__", "func")
        return Fingerprint((type(thing).__name__,), _static(getattr(thing, name, None) for name in names))
    if isinstance(thing, types.ModuleType):
        return Fingerprint(("module",), (vars(thing),))
    if isinstance(thing, type):
        return _class_fingerprint(thing)
    attributes = {name: value for name, value in vars(thing).items() if name not in _UNREAD}
    if not isinstance(thing, types.FunctionType):
        return Fingerprint(("instance", *attributes), (type(thing), *_static(attributes.values())))
    facts = ("function", thing.__name__, thing.__qualname__, bool(thing.__defaults__), bool(thing.__kwdefaults__))
    return Fingerprint((*facts, *attributes), (Code.of(thing), vars(thing), *_static([attributes.get("__wrapped__")])))


def has_fingerprint(thing: Any) -> bool:
    """Apart from namespaces and bytecode, which are known for what they are only from where they are found."""
    if isinstance(thing, types.FunctionType | types.ModuleType | type):
        return _is_users(thing)
    if isinstance(thing, enum.Enum):
        return _is_users(type(thing))
    # The last are functions that adlab has wrapped, as `jit` and `custom_vjp` do.
    return isinstance(thing, (Code, *_DESCRIPTORS)) or (registry.is_constant(thing) and hasattr(thing, "__wrapped__"))


def _is_users(thing: Any) -> bool:
    if isinstance(thing, types.FunctionType):
        module = thing.__globals__.get("__name__")
    else:
        module = thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__
    return not is_foreign(thing) and str(module).partition(".")[0] != "adlab"


def _class_fingerprint(cls: type) -> Fingerprint:
    members = {name: member for name, member in vars(cls).items() if name not in _ADDED_BY_PYTHON}
    parts = [*_folded(cls).values(), cls.__new__.__defaults__ if hasattr(cls.__new__, "__defaults__") else None]
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        parts += [field.name, field.default, field.default_factory, field.init, field.kw_only]
    options = repr(members.get("__dataclass_params__"))
    facts = ("class", cls.__module__, cls.__qualname__, options, *members)
    return Fingerprint(facts, (type(cls), cls.__bases__, *_static(parts)))


def _folded(cls: type) -> dict[str, Any]:
    """The members that the front end takes as they are, and does not read through a `Place`."""
    is_rigid = issubclass(cls, tuple | enum.Enum)

    def is_folded(name: str, member: Any) -> bool:
        is_constant = is_literal(member) and not isinstance(member, (types.FunctionType, *_DESCRIPTORS))
        is_own_constant = is_rigid and is_constant and not name.startswith("__")
        return is_own_constant or name in _TABLES or isinstance(member, property | enum.Enum)

    return {name: member for name, member in vars(cls).items() if is_folded(name, member)}


@dataclass(frozen=True)
class Stamp:
    """A quick test that an object has not been changed in place, as by `%autoreload`, since its fingerprint."""

    attributes: Mapping[str, Any]
    count: int
    folded: dict[str, Any]

    def holds(self) -> bool:
        now = self.attributes
        return len(now) == self.count and all(now.get(name) is member for name, member in self.folded.items())


def stamps_of(fingerprints: Fingerprints) -> list[Stamp]:
    things = [
        thing
        for thing, fingerprint in fingerprints.values()
        if fingerprint and fingerprint.facts[0] in ("class", "instance")
    ]
    return [Stamp(vars(t), len(vars(t)), _folded(t) if isinstance(t, type) else dict(vars(t))) for t in things]


def _static(values: Iterable[Any]) -> tuple[Any, ...]:
    """Of any other value, only Python sees more than the type."""
    return tuple(
        _static(v) if type(v) is tuple else v if _is_static_object(v) else type(v).__qualname__ for v in values
    )


def _is_static_object(value: Any) -> bool:
    return isinstance(value, types.FunctionType) or is_literal(value)


def take_fingerprints(fingerprints: Fingerprints, things: Iterable[Any]) -> None:
    for thing in things:
        if id(thing) not in fingerprints:
            fingerprint = fingerprint_of(thing)
            fingerprints[id(thing)] = thing, fingerprint
            take_fingerprints(fingerprints, thing if type(thing) is tuple else fingerprint.parts if fingerprint else ())


class Equivalence:
    """Pairs old objects with new ones, one to one, as their templates are compared.

    It is of no more use once a comparison has failed. An old object that has no partner stands for itself.
    """

    def __init__(self, then: Fingerprints, now: Fingerprints) -> None:
        self._then, self._now = then, now
        self.pairs: dict[int, tuple[Any, Any]] = {}
        self._taken: set[int] = set()

    def of_things(self, old: Any, new: Any) -> bool:
        if id(old) in self.pairs:
            return self.pairs[id(old)][1] is new
        if type(old) is tuple:
            return type(new) is tuple and len(old) == len(new) and all(map(self.of_things, old, new))
        before = self._then.get(id(old), (old, None))[1]
        if before is None:
            return old is new or Known.of(old) == Known.of(new)
        after = self._fingerprint_now(new)
        if after is None or before.facts != after.facts or id(new) in self._taken:
            return False
        self.pairs[id(old)] = old, new
        self._taken.add(id(new))
        return self.of_things(before.parts, after.parts)

    def _fingerprint_now(self, thing: Any) -> Fingerprint | None:
        take_fingerprints(self._now, [thing])
        return self._now[id(thing)][1]

    def of_templates(self, old: Template | None, new: Template | None) -> bool:
        if isinstance(old, Known) and isinstance(new, Known):
            return old == new if old.value is None else self.of_things(old.value, new.value)
        if isinstance(old, Hole) and isinstance(new, Hole):
            return replace(old, cls=object) == replace(new, cls=object) and self.of_things(old.cls, new.cls)
        if isinstance(old, Parts) and isinstance(new, Parts):
            alike = self.of_things(old.kind, new.kind)
        elif isinstance(old, Fresh) and isinstance(new, Fresh):
            alike = old.frozen == new.frozen and self.of_things((old.cls, old.keys), (new.cls, new.keys))
        elif isinstance(old, Grow) and isinstance(new, Grow):
            alike = old.shared == new.shared
        elif isinstance(old, Union) and isinstance(new, Union):
            alike = True
        else:
            return old == new
        before, after = inner_templates(old), inner_templates(new)
        return alike and len(before) == len(after) and all(map(self.of_templates, before, after))

    def of_places(self, old: Place, new: Place) -> bool:
        """Unlike the other comparisons, it may be tried on unrelated places."""
        if old.name != new.name:
            return False
        before, after = self._then.get(old.owner_id, (None, None))[1], self._fingerprint_now(new.owner)
        is_related = before is None or (after is not None and before.facts == after.facts)
        return is_related and self.of_things(old.owner, new.owner)

    def thing(self, old: Any) -> Any:
        if type(old) is tuple:
            return tuple(map(self.thing, old))
        return self.pairs[id(old)][1] if id(old) in self.pairs else old

    def place(self, old: Place) -> Place:
        return Place.of(self.thing(old.owner), old.name)

    def template(self, old: Template) -> Template:
        """The old template, in terms of the new objects."""
        if isinstance(old, Known):
            return Known.of(self.thing(old.value)) if id(old.value) in self.pairs else old
        if isinstance(old, Hole):
            return old if old.cls is object else replace(old, cls=self.thing(old.cls))
        parts = tuple(map(self.template, inner_templates(old)))
        if isinstance(old, Parts):
            return Parts(self.thing(old.kind), parts)
        if isinstance(old, Fresh):
            return Fresh(self.thing(old.cls), self.thing(old.keys), parts, old.frozen)
        return Grow(parts[0], old.shared) if isinstance(old, Grow) else Union(parts) if isinstance(old, Union) else old
