"""Compiled code learns which lines raise as it runs, and compiles again. An export must be ready for all at once."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from adlab.exporter.failures import class_raised
from adlab.ir.core import Function
from adlab.ir.source import Span
from adlab.source.guarded_lines import lines_in_try
from adlab.values.profile import Profile


def learn_all_raises(typed: Function, profile: Profile) -> bool:
    """Has each check inside a `try` jump to its handler. Gives whether that was news."""
    guarded = cache(lines_in_try)
    seen: set[tuple[Function, tuple[Span, ...]]] = set()

    def failures(function: Function, calls: tuple[Span, ...]) -> Iterator[tuple[type, tuple[Span, ...]]]:
        """`calls` lead there from a line in a `try`."""
        seen.add((function, calls))
        for op in function.body.walk():
            span = op.site.span
            is_inside = span is not None and (bool(calls) or span.line in guarded(span.source))
            spans = tuple(dict.fromkeys((*calls, span))) if span and is_inside else calls
            if op.name == "call" and (op.attrs["callee"], spans) not in seen:
                yield from failures(op.attrs["callee"], spans)
            elif spans and op.name == "check":
                yield class_raised(op), spans
            elif spans and op.name == "index" and op.attrs["checked"]:
                yield IndexError, spans

    return any([profile.learn_raises(cls, spans) for cls, spans in failures(typed, ())])  # noqa: C419
