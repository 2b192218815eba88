"""Iterators that Python must make.

Compiled code runs an iterator inline, so there is no object to pickle, to copy or to resume. Each one therefore
remembers the call that made it. If the program turns out to need the real thing, the `Profile` notes that call, and
typing starts again with the call left to Python.
"""

from __future__ import annotations

import ast
import inspect
import types
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from adlab.ir.errors import CompileError
from adlab.source.packages import is_foreign
from adlab.source.scopes import contains
from adlab.values.abstract import Bound, Closure, Either, Generator, Obj, Opaque, has_floats, is_static, parts_of
from adlab.values.exceptions import Restart
from adlab.values.profile import NewType, Question, Topic
from adlab.values.registry import as_seen, implementation_of

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_ORIGIN = "<origin>"
_PLAIN, _OF_FLOATS = Topic("iterator"), Topic("iterator of floats")
_BUILT_IN = (iter, reversed, enumerate, zip, map, filter)
_AS_LONG_AS_THEIR_SOURCE = ("_flatten", "_numbered", "_filtered", "_mapped", "_accumulated", "_pairs", "_dropping")


def is_own_iterator(value: Any) -> bool:
    return isinstance(value, Generator) or (isinstance(value, Obj) and as_seen(value.cls) is Iterator)


def may_be_endless(value: Any) -> bool:
    if isinstance(value, Generator):
        code = value.closure.code
        if code.is_library and code.name in _AS_LONG_AS_THEIR_SOURCE:
            return may_be_endless(value.arguments)
        last = code.scope.body[-1]
        if not isinstance(last, ast.While) or contains(last.body, ast.Break, ast.Return):
            return False
        return code.is_library or isinstance(last.test, ast.Constant)
    if isinstance(value, tuple):
        return any(map(may_be_endless, value))
    return isinstance(value, Opaque | Obj) and hasattr(value.cls, "__next__")


def origin_for(cx: Interpreter, function: Any, operands: tuple[Any, ...]) -> Question | None:
    """For a call of the user's that makes an iterator. Its answer holds the reasons to leave the call to Python."""
    if cx.in_library or not _makes_iterators(function):
        return None
    return cx.b.site.span, _OF_FLOATS if has_floats((function, operands)) else _PLAIN


def _makes_iterators(function: Any) -> bool:
    if isinstance(function, Bound):
        return _makes_iterators(function.function)
    if isinstance(function, Closure):
        compiled = function.code.compiled
        return bool(compiled and compiled.co_flags & inspect.CO_GENERATOR) and not function.code.is_library
    if isinstance(function, types.FunctionType):
        return inspect.isgeneratorfunction(function) and not is_foreign(function)
    if not isinstance(function, type | types.BuiltinFunctionType) or implementation_of(function) is None:
        return False
    home = function if isinstance(function, type) or function.__module__ else function.__self__
    return function in _BUILT_IN or home.__module__ == "itertools"


def refusal_to_differentiate(reasons: Sequence[str]) -> CompileError:
    return CompileError(
        f"adlab cannot differentiate through this iterator, since {reasons[0]}", hint="make a list of it"
    )


def note_origin(result: Any, origin: Question) -> None:
    for iterator in filter(is_own_iterator, result if isinstance(result, tuple) else (result,)):
        _state(iterator).fields.setdefault(_ORIGIN, origin)


def origin_of(value: Any) -> Question | None:
    """None for a generator expression, and for an iterator that a branch has chosen."""
    origin: Question | None = _state(value).fields.get(_ORIGIN) if is_own_iterator(value) else None
    return origin if is_static(origin) else None


def _state(iterator: Generator | Obj) -> Obj:
    return iterator.started if isinstance(iterator, Generator) else iterator


def ask_for_real(cx: Interpreter, value: Any, reason: str) -> None:
    """Returns if the value is no iterator that Python could make."""
    if (origin := origin_of(value)) is not None:
        cx.specialiser.profile.learn(NewType({origin: (reason,)}, refusal_to_differentiate([reason])))
        raise Restart


def before_handing_over(cx: Interpreter, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """The iterators that are left will be run to their end, for Python to get their items.

    That is enough for a class such as `Counter`. It is also all that can be done where floats may need a derivative.
    """
    drains = isinstance(function, type) and not hasattr(function, "__next__")
    for iterator in _iterators_in((function, *args, *kwargs.values()), set()):
        is_named, origin = _state(iterator).born < cx.frame.statement_began, origin_of(iterator)
        can_give_items = any(iterator is arg for arg in args) and not (is_named and isinstance(iterator, Obj))
        can_give_items &= not may_be_endless(iterator)
        if origin and not (can_give_items and (origin[1] == _OF_FLOATS or (drains and not is_named))):
            ask_for_real(cx, iterator, "it is passed to code that runs in Python")


def _iterators_in(value: Any, seen: set[Obj]) -> Iterator[Any]:
    if is_own_iterator(value):
        yield value
    elif isinstance(value, Obj):
        if value not in seen:
            seen.add(value)
            yield from _iterators_in(tuple(value.fields.values()), seen)
    else:
        for part in value.variants if isinstance(value, Either) else parts_of(value) or ():
            yield from _iterators_in(part, seen)
