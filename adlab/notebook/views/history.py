"""The program that was explained before this one, under the same name."""

from __future__ import annotations

from collections.abc import Hashable

from cachetools import LRUCache

from adlab.cache.relinking import original
from adlab.ir.core import Function
from adlab.ir.printer import Listing
from adlab.notebook.views.links import Links
from adlab.notebook.views.recording import Recording
from adlab.notebook.views.stages import IRStage, build_stages
from adlab.source.code import Code
from adlab.support.locks import compiler_lock

_MOST_NAMES = 16


class Revision:
    """One program's stages. It leaves out the recording and the program's guards, which hold the user's arrays."""

    def __init__(self, recording: Recording, links: Links) -> None:
        stages = build_stages(recording, links, tape_text=str)
        self.stages = {name: stage for name, stage in stages.items() if isinstance(stage, IRStage)}
        self.links, self.main, self.native = links, recording.program.main, recording.program.native

    def is_same_as(self, other: Revision) -> bool:
        """A function keeps its `Source` through any change of comments, layout or position."""
        ours, theirs = self.main.reachable(), other.main.reachable()
        if self.links.sources != other.links.sources or len(ours) != len(theirs):
            return False
        return all(map(_reads_the_same, ours, theirs))


def _reads_the_same(ours: Function, theirs: Function) -> bool:
    """A cell that defines a class makes a new one at each run, and so compiles the same code again."""
    ours, theirs = original(ours), original(theirs)
    return ours is theirs or Listing(ours, types=True).text() == Listing(theirs, types=True).text()


_revisions: LRUCache[Hashable, tuple[Revision, Revision | None]] = LRUCache(_MOST_NAMES)
"""The latest for each name, and the one before it."""


def note_revision(name: str, revision: Revision) -> Revision | None:
    """Makes it the latest under this name, and gives the last one that was different."""
    root = revision.stages["typed"].root.function
    code = root.source and Code.with_source(root.source)
    key = name, root.qualname, code and id(code.namespace), "program" in revision.stages
    with compiler_lock():  # An `LRUCache` is not made for two threads.
        latest, previous = _revisions.get(key, (None, None))
        if latest is not None and not revision.is_same_as(latest):
            previous = latest
        _revisions[key] = revision, previous
    return previous
