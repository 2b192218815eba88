"""One stage of two revisions, compared function by function."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from adlab.notebook.views.abridge import code_of
from adlab.notebook.views.differences import Dialect, Row, compare
from adlab.notebook.views.history import Revision
from adlab.notebook.views.links import Data
from adlab.notebook.views.sections import Section
from adlab.notebook.views.stages import IRStage

_SOURCE = Dialect()
_IR = Dialect(made_up=re.compile(r"\b(t)\d+\b|\b([^\W\d]\w*?)(?:_\d+)?\b"))
_TAPE = Dialect(made_up=_IR.made_up, ignored=re.compile(r"(?<=line )\d+"))
_LLVM = Dialect(
    made_up=re.compile(r"%([a-z]*)[\w.]*|^([a-z]*)[\w.]*(?=:)|(@f)\d+"),
    ignored=re.compile(r", ![\w.]+ !\d+| #\d+| +; preds.*|(?<=@adlab_sites, i64 )\d+"),
)
_LLVM_FUNCTION = re.compile(r'^define [^@]*@"?(?:f\d+\.)?([^("]*).*?^}$', re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class _Text:
    name: str
    rows: list[Row]


def describe_changes(stage: str, before: Revision, after: Revision) -> Data:
    dialect = {"source": _SOURCE, "tape": _TAPE, "llvm": _LLVM}.get(stage, _IR)
    changed, unchanged = [], []
    for name, old, new in _pairs(list(_texts(before, stage)), list(_texts(after, stage)), dialect):
        if runs := compare(old.rows if old else [], new.rows if new else [], dialect):
            changed.append({"name": name, "status": "changed" if old and new else "new" if new else "gone", **runs})
        else:
            unchanged.append(name)
    return {"changed": changed, "unchanged": list(dict.fromkeys(unchanged))}


def _pairs(olds: list[_Text], news: list[_Text], dialect: Dialect) -> Iterator[tuple[str, _Text | None, _Text | None]]:
    """A function has a text for each set of argument types. Those that read alike go together first."""

    def outline(text: _Text) -> tuple[str, ...]:
        return text.name, *(dialect.outline(row.text) for row in text.rows)

    unpaired, partners = dict(enumerate(olds)), dict[int, _Text]()
    for key in (outline, lambda text: text.name):
        waiting: dict[object, list[int]] = {}
        for position, old in unpaired.items():
            waiting.setdefault(key(old), []).append(position)
        for position, new in enumerate(news):
            if position not in partners and (alike := waiting.get(key(new))):
                partners[position] = unpaired.pop(alike.pop(0))
    yield from ((new.name, partners.get(position), new) for position, new in enumerate(news))
    yield from ((old.name, old, None) for old in unpaired.values())


def _texts(revision: Revision, name: str) -> Iterator[_Text]:
    if name == "source":
        for source in revision.links.sources:
            lines = textwrap.dedent("\n".join(source.lines)).split("\n")
            yield _Text(source.name, list(map(Row, lines)))
    elif name == "llvm":
        for match in _LLVM_FUNCTION.finditer(revision.native.llvm):
            yield _Text(match[1], [Row(line) for line in match[0].split("\n") if line])
    elif stage := revision.stages.get(name):
        for section in stage.sections:
            yield _Text(section.function.name, list(_slots(section) if name == "tape" else _code(stage, section)))


def _slots(section: Section) -> Iterator[Row]:
    """What is stored and why. The bytes depend on the arguments, and are left out."""
    for slot, name in section.slot_names.items():
        span = None if slot.value.name else section.span(slot.value)
        yield Row(f"{name}: {slot.value.type}{f' = {code_of(span, 52)}' if span else ''}  # {slot.reason}")


def _code(stage: IRStage, section: Section) -> Iterator[Row]:
    """The comments of the activity stage are its findings. Others only quote the source."""
    for line in section.listing.lines:
        code, comment = "    " * line.depth + line.text, stage.comment(section, line)
        yield Row(f"{code}  # {comment}") if comment and stage.name == "activity" else Row(code, comment)
