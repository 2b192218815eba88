"""Running a function a second time as it ran the first: on the same values, with its side effects left out.

Each call keeps a log of what Python answered. A *bookmark* is a place in such a log; after resuming from
one, calls into Python get the old answers, so a `print` stays silent and a random draw repeats.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from adlab.ir.builder import Builder
from adlab.ir.core import Function, Value
from adlab.ir.errors import CompileError
from adlab.ir.ops import HostCall
from adlab.ir.types import OBJECT

BOOKMARK = HostCall(
    "bookmark",
    lambda *_: None,
    lambda bookmark: [bookmark],
    CompileError("a bookmark has no derivative"),
)
"""The log itself answers this call, with its present place. Given a bookmark, it then goes there."""


def has_side_effects(function: Function) -> bool:
    ops = (op for reached in function.reachable() for op in reached.body.walk())
    return any(op.name == "host" and op.attrs["call"].is_logged for op in ops)


def bookmark(b: Builder, function: Function) -> list[Value]:
    """What `resuming` needs, taken just before the first run. Nothing if the function never calls Python."""
    return list(b.emit("host", [], [OBJECT], call=BOOKMARK).results) if has_side_effects(function) else []


@contextmanager
def resuming(b: Builder, bookmarks: list[Value]) -> Iterator[None]:
    present = [b.emit("host", [mark], [OBJECT], call=BOOKMARK).result for mark in bookmarks]
    yield
    for mark in present:
        b.emit("host", [mark], [OBJECT], call=BOOKMARK)
