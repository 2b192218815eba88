"""The patterns of a `match` statement."""

from __future__ import annotations

import ast
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adlab.frontend.expressions import evaluate
from adlab.frontend.machine import FALSE, TRUE
from adlab.frontend.values import Either, number, python_type
from adlab.ir.core import Value
from adlab.ir.errors import CompileError

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter


def matches(cx: Interpreter, pattern: ast.pattern, subject: Any) -> Value:
    """Whether the subject fits. Binds the pattern's names on the way."""
    if isinstance(subject, Either):
        return cx.ir(cx.split(subject, lambda variant: number(matches(cx, pattern, variant))))
    match pattern:
        case ast.MatchValue(value):
            return cx.truth(cx.call(operator.eq, subject, evaluate(cx, value)))
        case ast.MatchSingleton(value):
            return cx.truth(cx.call(operator.is_, subject, value))
        case ast.MatchAs(inner, name):
            if name is not None:
                cx.store_name(name, subject)
            return TRUE if inner is None else matches(cx, inner, subject)
        case ast.MatchOr([first, *rest]):
            others = rest[0] if len(rest) == 1 else ast.MatchOr(rest)
            return cx.ir(
                cx.branch(matches(cx, first, subject), lambda: True, lambda: number(matches(cx, others, subject)))
            )
        case ast.MatchSequence(parts) if not any(isinstance(part, ast.MatchStar) for part in parts):
            items = cx.unpack(subject) if issubclass(python_type(subject), tuple | list) else None
            return (
                FALSE if items is None or len(items) != len(parts) else _all(cx, list(zip(parts, items, strict=True)))
            )
        case ast.MatchClass(name, positional, keys, by_key):
            cls = evaluate(cx, name)
            if not cx.call(isinstance, subject, cls):
                return FALSE
            names = [*getattr(cls, "__match_args__", [None])[: len(positional)], *keys]
            values = [subject if key is None else cx.get_attribute(subject, key) for key in names]
            return _all(cx, list(zip([*positional, *by_key], values, strict=True)))
    raise CompileError("adlab does not support starred or mapping patterns", hint="use `if` tests")


def _all(cx: Interpreter, pairs: Sequence[tuple[ast.pattern, Any]]) -> Value:
    if not pairs:
        return TRUE
    return cx.ir(cx.branch(matches(cx, *pairs[0]), lambda: number(_all(cx, pairs[1:])), lambda: False))
