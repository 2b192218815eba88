"""What a call into Python shares with compiled code, besides its arguments and its result.

Compiled code keeps fields, lists and globals in registers, and assumes that nobody else touches its arrays. Python may
read or write any of that *outside state*. So each call is watched as it runs (`watch/`). When it can read
what compiled code changes, or has changed what compiled code reads, the program is compiled again with that as one more
operand or result of the call. Activity and alias analysis then see it like any other.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from adlab.boundary.from_python import Place
from adlab.values.abstract import Obj, parts_of
from adlab.values.profile import Question, Topic
from adlab.values.templates import Fresh, Parts, Template, hole_types

if TYPE_CHECKING:
    pass

Path: TypeAlias = tuple[Any, ...]
"""The way to an object or an array at the program's entry: an argument's position or a `Place`, and then keys."""

shared = None
SHARED = Place.of(globals(), "shared")
"""In compiled code it holds a dict from paths to what they lead to, and so hands those to callees like any global."""
EVERY_PATH: Question = None, Topic("paths")


class How(Enum):
    READS = auto()
    """A field of the object at `where`; or with no `where`, the global that `key` is."""
    ASSIGNS = auto()
    """Likewise."""
    MEETS = auto()
    """An object that it may also be given, and then must not be given a copy of."""
    READS_ARRAY = auto()
    WRITES_ARRAY = auto()
    WRITES = auto()
    """To its operands, though it was declared not to."""
    OVERWRITES = auto()
    """It is taken to write the operand at the position `where`, whether or not that changes it."""
    ASSIGNS_IN_COPY = auto()
    """A field of the object with the number `where`, among those that the call is given copies of."""
    KEEPS_COPY = auto()
    KEEPS_INNER_LIST = auto()
    """A copy of a list that a growing list holds. Its `where` is `INNER_LISTS`."""
    KEEPS_ARRAY = auto()
    """The operand at that position."""
    RELAYS = auto()
    """Values pass between the calls with this `where`, through state that only Python sees."""
    FREEZES = auto()
    """What it is given may become a constant of the program, as in a function that it makes. So none may be varied."""
    LENDS = auto()
    """Python goes on to change an array that it returns."""
    REFILLS = auto()
    """It changes such an array."""


class Share(NamedTuple):
    how: How
    where: Any = ()
    key: Any = None

    @property
    def path(self) -> Path:
        return self.where if isinstance(self.where, tuple) else ()


class Relay(NamedTuple):
    """As the start of a path, an object that stands for the hidden state that this call changes."""

    call: Question


INNER_LISTS: Path = (Relay((None, Topic("inner lists"))),)
"""Nothing tells one list in a growing list from another when compiling. So this stands for them all, and what it leads
to is replaced by None once Python has kept a copy of any."""


def facts_from(shares: dict[Question, tuple[Share, ...]]) -> dict[Question, Any]:
    if not shares:
        return {}
    paths = tuple(share.path for listed in shares.values() for share in listed if share.path)
    return shares | {EVERY_PATH: paths}


def ends_in(template: Template, path: Path) -> Iterator[tuple[Path, Template]]:
    """Each object and each leaf, in the order in which `PythonDescriber` lists them."""
    if isinstance(template, Fresh):
        yield path, template
        for key, part in zip(template.keys, template.parts, strict=True):
            yield from ends_in(part, (*path, key))
    elif isinstance(template, Parts):
        for position, part in enumerate(template.parts):
            yield from ends_in(part, (*path, position))
    else:
        yield from [(path, template)] * len(hole_types(template))


def follow(value: Any, keys: Path) -> Any:
    """None if there is nothing there, as in a call with other arguments than those that showed the path."""
    for key in keys:
        parts = value.fields if isinstance(value, Obj) else dict(enumerate(parts_of(value) or ()))
        value = parts.get(key)
    return value
