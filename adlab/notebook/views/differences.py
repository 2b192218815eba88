"""A diff of generated code, in which a temporary that was only renumbered is no difference."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from adlab.notebook.views.links import Data

_CONTEXT = 3
_SHORTEST_FOLD = 3
_MOST_LINES_MATCHED_IN_FULL = 1500  # Beyond this, very common lines anchor no match, which keeps the time down.
_LINES_TRIED = 5
_ALIKE = 0.55
_NOTHING = re.compile(r"(?!)")
_WORD = re.compile(r"\s*(?:[%@]?[\w.]+|\S)")


@dataclass(frozen=True)
class Row:
    """The `comment` is shown and not compared."""

    text: str
    comment: str = ""


@dataclass(frozen=True)
class Dialect:
    """`made_up` finds the names that the compiler may have numbered, with the stem in a group."""

    made_up: re.Pattern[str] = _NOTHING
    ignored: re.Pattern[str] = _NOTHING

    def outline(self, text: str) -> str:
        return self.made_up.sub(lambda name: name[name.lastindex or 0], self.ignored.sub("", text))

    def names(self, text: str) -> list[str]:
        return [name[0].lstrip("%") for name in self.made_up.finditer(self.ignored.sub("", text))]


class _Renaming:
    """Lines with one outline are the same only if each old name stands for one new name throughout."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._new: dict[str, str] = {}
        self._old: dict[str, str] = {}

    def explains(self, old: str, new: str) -> bool:
        pairs = zip(self._dialect.names(old), self._dialect.names(new), strict=False)
        fits = [self._bind(*pair) for pair in pairs]
        return all(fits)

    def _bind(self, old: str, new: str) -> bool:
        if old not in self._new and new not in self._old:
            self._new[old], self._old[new] = new, old
        return self._new.get(old) == new

    def word(self, text: str, is_old: bool) -> str:
        """What to compare a word by: its new name, or its stem if it has no counterpart."""
        text = text.strip()
        name = text.lstrip("%")
        if name in (self._new if is_old else self._old):
            return f" {self._new[name] if is_old else name}"
        return self._dialect.outline(text)


def compare(old: Sequence[Row], new: Sequence[Row], dialect: Dialect) -> Data | None:
    """Runs of rows, with those far from any change marked to be folded. None if nothing changed."""
    renaming = _Renaming(dialect)
    pairs = list(_aligned(old, new, dialect, renaming))
    rows: list[Data] = []
    for is_same, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
        _, olds, news = (list(filter(None, side)) for side in zip(*group, strict=True))
        rows += [_row(" ", row) for row in news] if is_same else _replaced(olds, news, renaming)
    removed, added = (sum(row["sign"] == sign for row in rows) for sign in "-+")
    return {"removed": removed, "added": added, "runs": list(_runs(rows))} if removed or added else None


def _aligned(
    old: Sequence[Row], new: Sequence[Row], dialect: Dialect, renaming: _Renaming
) -> Iterator[tuple[bool, Row | None, Row | None]]:
    outlines = ([dialect.outline(row.text) for row in rows] for rows in (old, new))
    matcher = SequenceMatcher(None, next(outlines), next(outlines), autojunk=len(new) > _MOST_LINES_MATCHED_IN_FULL)
    for tag, old_start, old_stop, start, stop in matcher.get_opcodes():
        for before, after in itertools.zip_longest(old[old_start:old_stop], new[start:stop]):
            yield tag == "equal" and renaming.explains(before.text, after.text), before, after


def _replaced(olds: list[Row], news: list[Row], renaming: _Renaming) -> list[Data]:
    """Where a line has become one much like it, the words that differ are marked."""
    removed, added = [_row("-", row) for row in olds], [_row("+", row) for row in news]
    new_words = [_WORD.findall(row.text) for row in news]
    new_keys = [[renaming.word(word, is_old=False) for word in words] for words in new_words]
    unpaired = 0
    for old, minus in zip(olds, removed, strict=True):
        old_words = _WORD.findall(old.text)
        old_keys = [renaming.word(word, is_old=True) for word in old_words]
        candidates = range(unpaired, min(unpaired + _LINES_TRIED, len(news)))
        matchers = {k: SequenceMatcher(None, old_keys, new_keys[k], autojunk=False) for k in candidates}
        equivalence = {k: matcher.ratio() for k, matcher in matchers.items()}
        if equivalence and equivalence[best := max(equivalence, key=equivalence.__getitem__)] >= _ALIKE:
            edits, words, unpaired = matchers[best].get_opcodes(), new_words[best], best + 1
            minus["parts"] = [["".join(old_words[i:j]), tag != "equal"] for tag, i, j, _, _ in edits if j > i]
            added[best]["parts"] = [["".join(words[i:j]), tag != "equal"] for tag, _, _, i, j in edits if j > i]
    return removed + added


def _row(sign: str, row: Row) -> Data:
    return {"sign": sign, "parts": [[row.text, False]], "comment": row.comment}


def _runs(rows: list[Data]) -> Iterator[Data]:
    changes = (k for k, row in enumerate(rows) if row["sign"] != " ")
    near = {other for k in changes for other in range(k - _CONTEXT, k + _CONTEXT + 1)}
    for is_near, group in itertools.groupby(enumerate(rows), key=lambda entry: entry[0] in near):
        run = [row for _, row in group]
        yield {"folded": not is_near and len(run) >= _SHORTEST_FOLD, "rows": run}
