"""All that a program assumes of its arguments and of the places that it reads, as one digest.

Two calls with the same digest can share a program, even in different processes. The objects that the guards lead to
are numbered as they are met, so the one at a position in either call stands in for the one there in the other.
"""

from __future__ import annotations

import hashlib
from dataclasses import astuple
from typing import Any

from adlab.boundary.from_python import Place
from adlab.cache.equivalence import fingerprint_of
from adlab.cache.serialise import PLAIN_DATA, serialise
from adlab.ir.types import Array
from adlab.source.code import Code
from adlab.values.templates import Fresh, Grow, Hole, Known, Parts, Template, inner_templates


class Guards:
    def __init__(self, arguments: Template) -> None:
        self.things: list[Any] = []
        self._positions: dict[Known, int] = {}
        self._hash = hashlib.sha256()
        self._note(self._structure(arguments))

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def position(self, thing: Any) -> int | None:
        return self._positions.get(Known.of(thing))

    def add(self, place: Place, template: Template) -> None:
        self._note(self._mention(place.owner), place.name, self._structure(template))

    def _note(self, *words: Any) -> None:
        self._hash.update(ascii(words).encode())

    def _structure(self, template: Template) -> Any:
        own: Any = ()
        match template:
            case Known(value):
                own = self._mention(value)
            case Hole(type_, weak, cls, may_be_weak, patched):
                own = astuple(type_) if isinstance(type_, Array) else type_, weak, self._mention(cls), may_be_weak
                own += (*sorted(patched),)
            case Parts(kind):
                own = self._mention(kind)
            case Fresh(cls, keys, _, serialised):
                own = self._mention((cls, keys)), serialised
            case Grow(_, shared):
                own = shared
            case _ if not inner_templates(template):
                own = template
        return type(template).__name__, own, list(map(self._structure, inner_templates(template)))

    def _mention(self, thing: Any) -> Any:
        if type(thing) is tuple:
            return list(map(self._mention, thing))
        if (position := self.position(thing)) is None:
            position = self._positions[Known.of(thing)] = len(self.things)
            self.things.append(thing)
            self._note(position, self._appearance(thing))
        return position

    def _appearance(self, thing: Any) -> Any:
        if thing is None or type(thing) in PLAIN_DATA:
            return thing
        if (fingerprint := fingerprint_of(thing)) is not None:
            return fingerprint.facts, isinstance(thing, Code) and thing.fingerprint, self._mention(fingerprint.parts)
        if isinstance(thing, tuple):
            return type(thing).__name__, self._mention((type(thing) if hasattr(thing, "_fields") else None, *thing))
        if type(thing) is frozenset and all(type(item) in PLAIN_DATA for item in thing):
            return sorted(map(ascii, thing))  # Its own order differs from process to process.
        serialised = serialise(thing)  # Another package's function or class goes by the name that it has there.
        return serialised.data, self._mention(tuple(serialised.things))
