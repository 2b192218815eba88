"""What runs have shown that no compile can know: the type of a call into Python, or the value of an integer.

Compiled code checks each answer as it runs, so a wrong one costs only another compile.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from types import FunctionType
from typing import Any, TypeAlias

from adlab.frontend.templates import Fresh, Known, Parts, Template, join
from adlab.ir.errors import CompileError
from adlab.ir.source import Span

Question: TypeAlias = tuple[Span | None, Template | None]
"""Where, and the template of the call; or None for an integer."""

_LASTING = (type, FunctionType)
_MOST_ANSWERS = 20
_MOST_HINTS = 4096
_hints: dict[Any, Any] = {}
"""The latest answers in any program, so that a function that was edited or wrapped anew need not ask again."""


class NewType(Exception):
    """A run met an answer that the program was not compiled for."""

    def __init__(self, question: Question, answer: Any, refusal: CompileError) -> None:
        self.question, self.answer, self.refusal = question, answer, refusal


class Profile:
    """The answers for one compiled function."""

    def __init__(self) -> None:
        self._seen: dict[Question, Any] = {}
        self._hinted: dict[Question, Any] = {}
        self._counts: Counter[Question] = Counter()
        self._takes_hints = True

    def expected(self, question: Question) -> Any:
        question = _steady(question)
        if question not in self._seen and question not in self._hinted and self._takes_hints:
            hint = _hints.get(question, _hints.get(_loosely(question)))
            self._hinted |= {} if hint is None else {question: hint}
        return self._seen.get(question, self._hinted.get(question))

    def learn(self, news: NewType) -> None:
        question, answer = _steady(news.question), news.answer
        self._counts[question] += 1
        if question[1] is None and self._counts[question] > _MOST_ANSWERS:
            raise news.refusal from None
        if question[1] is not None and question in self._seen:
            answer = join(self._seen[question], answer)
        self._seen[question] = _hints[question] = _hints[_loosely(question)] = answer
        while len(_hints) > _MOST_HINTS:
            del _hints[next(iter(_hints))]

    def drop_hints(self) -> bool:
        """Whether there were any, in which case an error may have been theirs."""
        had_any, self._hinted, self._takes_hints = not self._hinted.keys() <= self._seen.keys(), {}, False
        return had_any


def _steady(question: Question) -> Question:
    """An object such as `np.iinfo(int)` is made anew by each compile, and must not make the question a new one."""

    def steady(template: Template) -> Template:
        if isinstance(template, Parts | Fresh):
            return replace(template, parts=tuple(map(steady, template.parts)))
        if isinstance(template, Known) and isinstance(template.key, int) and not isinstance(template.value, _LASTING):
            return Known(None, (type(template.value), getattr(template.value, "__name__", None)))
        return template

    return question[0], question[1] and steady(question[1])


def _loosely(question: Question) -> Any:
    span, call = question
    return span and (span.source.name, span.text), call
