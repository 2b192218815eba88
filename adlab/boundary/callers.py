"""Makes a call into Python look as if it came from the user's line, which a log record or a warning then names."""

from __future__ import annotations

import ast
import builtins
import sys
import types
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from adlab.ir.source import Span

HANDLING = "<handling>"
"""A keyword that gives the call the exception whose `except` clause it stands in."""


def call_from(span: Span | None, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    caller = _caller(span.source.filename, span.source.name, span.file_line) if span else _caller("<adlab>", "", 1)
    if (exception := kwargs.pop(HANDLING, None)) is None:
        return caller(function, args, kwargs)
    traceback = exception.__traceback__
    try:
        raise exception
    except BaseException:
        exception.__traceback__ = traceback
        return caller(function, args, kwargs)


def without_caller(traceback: types.TracebackType | None) -> types.TracebackType | None:
    """Of a frame that has called `call_from`. The user's line is added later, with those that led to it."""
    if traceback is not None and (own := traceback.tb_next) is not None and own.tb_next is not None:
        traceback.tb_next = own.tb_next.tb_next
    return traceback


@lru_cache(maxsize=4096)
def _caller(filename: str, name: str, line: int) -> Callable[..., Any]:
    tree = ast.increment_lineno(ast.parse("lambda f, args, kwargs: f(*args, **kwargs)", mode="eval"), line - 1)
    code = compile(tree, filename, "eval").co_consts[0].replace(co_name=name.rpartition(".")[2], co_qualname=name)
    namespace = {"__name__": _module_of(filename), "__builtins__": builtins}  # An import from C needs the builtins.
    return types.FunctionType(code, namespace)


@lru_cache(maxsize=256)
def _module_of(filename: str) -> str:
    """For filters of warnings. `inspect.getmodule` is slow, and would load each module that is imported lazily."""
    plain = [(name, module) for name, module in list(sys.modules.items()) if type(module) is types.ModuleType]
    return next((name for name, module in plain if vars(module).get("__file__") == filename), "__main__")
