"""All mutable state of the code being compiled, with a journal so that a region can be tried and undone."""

from __future__ import annotations

import types
from dataclasses import dataclass
from typing import Any

from adlab.frontend.signals import Restart
from adlab.frontend.values import CONTENT, ITEMS, UNBOUND, Items, Obj

Location = tuple[Obj, Any]


@dataclass(frozen=True)
class Mark:
    """A moment. Objects born before it are *older* than the region that starts there."""

    time: int
    entries: int


class Heap:
    def __init__(self) -> None:
        self.time = 0
        self._journal: list[tuple[Obj, Any, Any]] = []

    def new(self, cls: type, fields: dict[Any, Any] | None = None) -> Obj:
        return Obj(cls, {} if fields is None else fields, self.time)

    def new_list(self, values: Any = ()) -> Obj:
        return self.new(list, {ITEMS: Items(tuple(values))})

    def new_cell(self, content: Any = UNBOUND) -> Obj:
        return self.new(types.CellType, {CONTENT: content})

    def write(self, obj: Obj, key: Any, value: Any) -> None:
        if obj.frozen:
            raise Restart.keeping_objects(obj.cls)
        old = obj.fields.get(key, UNBOUND)
        self._journal.append((obj, key, old))
        if old is UNBOUND:
            obj.fields.pop(key, None)  # A key that comes back goes to the end, as in a dict.
        obj.fields[key] = value

    def mark(self) -> Mark:
        self.time += 1
        return Mark(self.time, len(self._journal))

    def undo(self, mark: Mark) -> dict[Location, Any]:
        """Restore the older objects, and return what had been written to them."""
        entries = [entry for entry in self._journal[mark.entries :] if entry[0].born < mark.time]
        del self._journal[mark.entries :]
        written = {(obj, key): obj.fields[key] for obj, key, _ in entries}
        for obj, key, old in reversed(entries):
            obj.fields[key] = old
        return written

    def redo(self, written: dict[Location, Any]) -> None:
        for (obj, key), value in written.items():
            frozen, obj.frozen = obj.frozen, False  # The write was allowed when it was made.
            self.write(obj, key, value)
            obj.frozen = frozen


def read(location: Location) -> Any:
    return location[0].fields.get(location[1], UNBOUND)
