"""What runs have shown that no compile can know: the type of a call into Python, the value of an integer, what such a
call shares with compiled code, and which lines raise.

Compiled code checks each answer as it runs, so a wrong one costs only another compile.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
from cachetools import LRUCache

from adlab.ir.errors import CompileError
from adlab.ir.source import Source, Span
from adlab.values.templates import Fresh, Known, Parts, Template, family, join


@dataclass(frozen=True)
class Topic:
    """Its answer is a tuple, which only ever grows."""

    name: str


Question: TypeAlias = tuple[Span | None, Template | Topic | tuple[Any, ...] | None]
"""Where, and what: the template of a call for its result, a tuple for what it assigns, or None for an integer."""

RAISES = Topic("raises")
NEEDED = Topic("needed")
"""Whether the program would be refused at this place. Asking offers to try harder there, at some cost."""
REACHED = Topic("reached")
"""Whether a run has taken a branch that cannot be compiled."""
_LASTING = (type, FunctionType)
_MOST_ANSWERS = 20
_MOST_ADDITIONS = 100
_MOST_SAMPLES = 8
_hints: LRUCache[Any, Any] = LRUCache(maxsize=4096)
"""The latest answers in any program, so that a function that was edited or wrapped anew need not ask again.
Even reading it needs the compiler's lock."""


class NewType(Exception):
    """A run met answers that the program was not compiled for."""

    def __init__(self, answers: dict[Question, Any], refusal: CompileError, result: Any = None) -> None:
        self.answers, self.refusal, self.result = answers, refusal, result

    def __str__(self) -> str:
        return self.refusal.problem


class Profile:
    """The answers for one compiled function."""

    def __init__(self) -> None:
        self._seen: dict[Question, Any] = {}
        self._hinted: dict[Question, Any] = {}
        self._like: dict[Any, tuple[Template | None, Template]] = {}
        """The latest two results of each kind of call, from which to guess that of such a call on another line."""
        self._counts: Counter[Question] = Counter()
        self._takes_hints = True
        self.may_pack, self.is_packed = True, False
        """Whether long containers may cross as run-time lists, and whether any did in the latest compile."""
        self.offers: set[Span | None] = set()
        """The places that have asked about `NEEDED`, and got no for an answer."""
        self.weighed: set[Span | None] = set()
        """Those of them that a survey of the program has considered."""
        self.too_long: set[Hashable] = set()
        """The branches and calls that `frontend/installed/` gave up on, which the next compile must do too."""
        self.samples: dict[type, list[Any]] = {}
        """During a call: by class, the latest objects that it has met which stay in Python."""
        self.traced: dict[Any, Sequence[Any]] = {}
        """During a call: by IR value or by a parameter's name, the objects that it may be."""
        self._results: dict[Question, Any] = {}
        """During a call: the latest result that was news."""
        self._trusted: set[Question] = set()
        self._may_raise: dict[tuple[Source, int], tuple[type, ...]] = {}
        """During a call: by line, the classes that it is guessed to raise."""
        self.revision = 0
        """Goes up with each line that is found to raise. A program from before may not be ready to catch there."""

    def expected(self, question: Question, guess: Callable[[], Any] = lambda: None) -> Any:
        """`guess` is better than the answers to questions like it, but not than an old answer to this one."""
        question = _steady(question)
        if question[1] is NEEDED and question not in self._seen:
            self.offers.add(question[0])
        if (
            question[1] is RAISES
            and (span := question[0])
            and (guessed := self._may_raise.get((span.source, span.line)))
        ):
            return tuple(dict.fromkeys([*self._seen.get(question, ()), *guessed]))
        if self._takes_hints and _is_general(question) and question not in self._seen and question not in self._hinted:
            hint = _hints.get(question, _hints.get(_loosely(question)))
            hint = guess() or self.like_others(question) if hint is None else hint
            self._hinted |= {} if hint is None else {question: hint}
        return self._seen.get(question, self._hinted.get(question))

    def like_others(self, question: Question, loosely: bool = False) -> Template | None:
        """A kind of call that is only a loose likeness must have given the same result twice running."""
        for looseness, kind in enumerate(_kinds_of_call(_steady(question))[: None if loosely else 1]):
            before, latest = self._like.get(kind, (None, None))
            if latest is not None and (not looseness or before == latest):
                return latest
        return None

    def trust(self, question: Question, guess: Template | None) -> Template | None:
        """For a guess from real objects. A run that shows more adds to it."""
        self._trusted.update([_steady(question)] * (guess is not None))
        return guess

    def results_of(self, question: Question | None) -> list[Any]:
        return [self._results[key]] if question and (key := _steady(question)) in self._results else []

    def forget_samples(self) -> None:
        self.samples, self.traced, self._results, self._may_raise = {}, {}, {}, {}

    def note_samples(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, tuple):
                self.note_samples(value)
            elif not isinstance(value, int | float | str | list | np.generic | np.ndarray):
                others = [other for other in self.samples.get(type(value), ()) if other is not value]
                self.samples[type(value)] = [*others[1 - _MOST_SAMPLES :], value]

    def learn(self, news: NewType) -> None:
        self.note_samples([news.result])
        for question, answer in zip(map(_steady, news.answers), news.answers.values(), strict=True):
            self._counts[question] += 1
            is_topic = isinstance(question[1], Topic)
            if self._counts[question] > (_MOST_ADDITIONS if is_topic else _MOST_ANSWERS):
                raise (news.refusal if question[1] is None else unsettled(news.refusal.at)) from None
            if is_topic:
                answer = tuple(dict.fromkeys([*self._seen.get(question, ()), *answer]))
            elif question[1] is not None:
                self._results[question] = news.result
                if known := self._seen.get(question) or (question in self._trusted and self._hinted.get(question)):
                    answer = join(known, answer)
            self._seen[question] = answer
            for kind in _kinds_of_call(question):
                self._like[kind] = self._like.get(kind, (None, None))[1], answer
            if _is_general(question):
                _hints[question] = _hints[_loosely(question)] = answer

    def accept_offers(self, places: Iterable[Span | None]) -> bool:
        """Whether there were any at these places."""
        accepted = self.offers.intersection(places)
        self._seen |= {(span, NEEDED): (True,) for span in accepted}
        self.offers -= accepted
        return bool(accepted)

    def learn_raises(self, cls: type, spans: Iterable[Span | None]) -> list[Question]:
        """Gives the questions to which this was news."""
        new: list[Question] = [(span, RAISES) for span in spans if cls not in self._seen.get((span, RAISES), ())]
        self._seen |= {question: (*self._seen.get(question, ()), cls) for question in new}
        self.revision += len(new)
        return new

    def guess_raises(self, cls: type, source: Source, lines: Iterable[int]) -> None:
        for line in lines if self._takes_hints else ():
            self._may_raise[source, line] = (*self._may_raise.get((source, line), ()), cls)

    def answered(self) -> set[Question]:
        return set(self._seen)

    def forget(self, questions: Iterable[Question]) -> None:
        for question in questions:
            self._seen.pop(question, None)

    def drop_hints(self) -> bool:
        """Whether there were any, in which case an error may have been theirs. Packing is the first to go."""
        if self.is_packed:
            self.may_pack = self.is_packed = False
            return True
        had_any = bool(self._may_raise) or not self._hinted.keys() <= self._seen.keys()
        self._hinted, self._may_raise, self._takes_hints = {}, {}, False
        return had_any


def _steady(question: Question) -> Question:
    """An object such as `np.iinfo(int)` is made anew by each compile, and must not make the question a new one."""

    def steady(template: Template) -> Template:
        if isinstance(template, Parts | Fresh):
            return replace(template, parts=tuple(map(steady, template.parts)))
        if isinstance(template, Known) and isinstance(template.key, int) and not isinstance(template.value, _LASTING):
            return Known(None, (type(template.value), getattr(template.value, "__name__", None)))
        return template

    return (question[0], steady(question[1])) if isinstance(question[1], Parts) else question


def is_among(questions: Iterable[Question], asked: Iterable[Question]) -> bool:
    return not set(map(_steady, questions)).isdisjoint(map(_steady, asked))


def unsettled(at: Span | None) -> CompileError:
    problem = "this call into Python keeps giving or changing something new, and adlab compiles again for each"
    return CompileError(problem, at=at, hint="make the call outside the function, and pass its result in")


def _is_general(question: Question) -> bool:
    """The others name the objects of one program."""
    return not isinstance(question[1], Topic | tuple)


def _loosely(question: Question) -> Any:
    span, call = question
    return span and (span.source.name, span.text), call


def _kinds_of_call(question: Question) -> list[Any]:
    """From the closest likeness to the loosest, which is to be any call from the same function."""
    match question:
        case span, Parts(_, (function, Parts(_, args), keywords, fixed, _)):
            return [(function, tuple(map(family, args)), keywords, fixed), (function, fixed), span and span.source]
    return []
