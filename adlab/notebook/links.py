"""What links the panes and the stages.

Each op and each parameter is an *item*, with a number. An item has *keys*, which are the same in
every stage: one for the source expression that it came from, and one for the variable that it sets.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from adlab.ir.core import Function, Op, Value
from adlab.ir.source import Source, Span

Item: TypeAlias = Op | Value
Data: TypeAlias = dict[str, Any]
"""What the front end gets: nothing but JSON."""

_TOKEN = re.compile(
    r"""(?P<comment>\#.*)|(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"|(?P<number>\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?)|(?P<name>\w+)|(?P<space>\s+)|(?P<sign>.)"
)


def tokens(line: str) -> Iterator[tuple[int, str, str]]:
    """The column, text and kind of each piece of a line of Python."""
    for match in _TOKEN.finditer(line):
        yield match.start(), match[0], "keyword" if keyword.iskeyword(match[0]) else match.lastgroup or ""


class Links:
    def __init__(self, typed: Function) -> None:
        self._numbers: dict[Item, int] = {}
        self._sources: dict[Source, int] = {}
        self._spans: dict[Span, None] = {}
        self._variables: set[str] = set()
        for function in typed.reachable():
            ops = list(function.body.walk())
            self._spans.update(dict.fromkeys(op.site.span for op in ops if op.site.span))
            named = [(function.source, param) for param in function.body.params]
            for op in ops:
                values = (*op.results, *(param for block in op.blocks for param in block.params))
                named += [(op.site.span.source, value) for value in values if op.site.span]
            self._variables.update(self.variable_key(source, value.name) for source, value in named if source)

    def number(self, item: Item) -> int:
        return self._numbers.setdefault(item, len(self._numbers))

    def source_number(self, source: Source) -> int:
        return self._sources.setdefault(source, len(self._sources))

    def span_key(self, span: Span) -> str:
        return f"{self.source_number(span.source)}:{span.line}:{span.column}:{span.end_line}:{span.end_column}"

    def variable_key(self, source: Source, name: str) -> str:
        return f"{self.source_number(source)}={name}"

    def keys(self, span: Span | None, source: Source | None, name: str) -> list[str]:
        """The expression's key, then the variable's. The adjoint `d_x` and the tangent `x_dot` go with `x`."""
        source = span.source if span else source
        names = (name, name.removeprefix("d_"), name.removeprefix("d_").removesuffix("_dot"))
        variables = [self.variable_key(source, n) for n in names if source and n]
        return [*([self.span_key(span)] if span else []), *[key for key in variables if key in self._variables][:1]]

    def place(self, span: Span | None) -> list[int] | None:
        return [self.source_number(span.source), span.line] if span else None

    @property
    def sources(self) -> list[Source]:
        for span in self._spans:
            self.source_number(span.source)
        return list(self._sources)

    def describe_sources(self) -> list[Data]:
        """Each token comes with the keys that it belongs to, the innermost first."""
        return [
            {
                "name": source.name,
                "label": source.label,
                "first": source.first_line,
                "lines": [self._describe_line(source, number) for number in range(len(source.lines))],
            }
            for source in self.sources
        ]

    def _describe_line(self, source: Source, number: int) -> list[Any]:
        spans = [span for span in self._spans if span.source is source and span.line <= number <= span.end_line]
        spans.sort(key=lambda span: (span.end_line - span.line, span.end_column - span.column))
        line, described = source.lines[number], []
        for column, text, kind in tokens(line):
            here = (number, column)
            keys = [self.span_key(s) for s in spans if (s.line, s.column) <= here < (s.end_line, s.end_column)]
            if kind == "name" and (variable := self.variable_key(source, text)) in self._variables:
                keys.insert(0, variable)
            described.append([text, kind, [] if kind == "comment" or (kind == "space" and not column) else keys])
        return described
