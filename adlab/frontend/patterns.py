"""The patterns of a `match` statement."""

from __future__ import annotations

import ast
import functools
import operator
from collections import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from adlab.frontend.control_flow import FALSE, TRUE
from adlab.frontend.expressions import evaluate
from adlab.ir.core import Value
from adlab.ir.errors import CompileError
from adlab.values.abstract import Either, Marker, number

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

Test = Callable[[], Value]
_ABSENT = Marker("absent")
_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def matches(cx: Interpreter, pattern: ast.pattern, subject: Any) -> Value:
    """Whether the subject fits. Binds the pattern's names on the way."""
    if isinstance(subject, Either):
        return cx.ir(cx.split(subject, lambda variant: number(matches(cx, pattern, variant))))
    if subject is _ABSENT:
        return FALSE

    def is_a(*classes: Any) -> Value:
        return cx.truth(cx.call(isinstance, subject, classes))

    def part(inner: ast.pattern, *fetch: Any) -> Test:
        return lambda: matches(cx, inner, cx.call(*fetch))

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
        case ast.MatchSequence(parts) if not any(isinstance(one, ast.MatchStar) for one in parts):
            return _all(
                cx,
                lambda: cx.b.op("and", is_a(abc.Sequence), cx.b.op("not", is_a(str, bytes, bytearray))),
                lambda: cx.truth(cx.call(operator.eq, cx.call(len, subject), len(parts))),
                *(part(one, operator.getitem, subject, k) for k, one in enumerate(parts)),
            )
        case ast.MatchClass(name, positional, keys, by_key):
            cls = evaluate(cx, name)

            def by_parts() -> Value:
                pairs = zip([*positional, *by_key], [*_by_position(cx, cls, len(positional)), *keys], strict=True)
                whole = functools.partial(matches, cx, subject=subject)
                tests = (part(p, getattr, subject, k, _ABSENT) if k else functools.partial(whole, p) for p, k in pairs)
                return _all(cx, *tests)

            return _all(cx, lambda: is_a(cls), by_parts)
    raise CompileError("adlab does not support starred or mapping patterns", hint="use `if` tests")


def _by_position(cx: Interpreter, cls: type, count: int) -> Sequence[str | None]:
    """The attributes that positional patterns stand for. None is the subject itself."""
    default = (None,) if issubclass(cls, _MATCH_THEMSELVES) else ()
    names: Sequence[str | None] = cx.get_attribute(cls, "__match_args__", default)
    if count > len(names):
        cx.fail(TypeError(f"{cls.__name__}() accepts {len(names)} positional sub-patterns ({count} given)"))
    return names[:count]


def _all(cx: Interpreter, *tests: Test) -> Value:
    if not tests:
        return TRUE
    return cx.ir(cx.branch(tests[0](), lambda: number(_all(cx, *tests[1:])), lambda: False))
