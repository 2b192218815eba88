"""Makes a plain function keep its source when cloudpickle, and so Dask or joblib, sends it to another process.

cloudpickle sends a notebook's or a script's functions as bytecode with no file name, which adlab cannot compile.
What is added here needs only the standard library where it arrives.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib
import linecache
import operator
import sysconfig
import types
import warnings
from collections.abc import Callable
from typing import Any

import cloudpickle

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class _OnArrival:
    """Unpickles as `function(*args)`."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


@functools.lru_cache(maxsize=64)
def _statements(text: str) -> list[range]:
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body
    except (SyntaxError, ValueError):
        return []
    starts = [min(node.lineno for node in (s, *getattr(s, "decorator_list", ()))) for s in body]
    return [range(start, (s.end_lineno or start) + 1) for start, s in zip(starts, body, strict=True)]


def _source_of(code: types.CodeType) -> list[str]:
    """The top-level statement that defines it, at its own line. The rest of the cell is nobody else's business."""
    lines = [] if code.co_filename.startswith(_INSTALLED) else linecache.getlines(code.co_filename)
    span = next((span for span in _statements("".join(lines)) if code.co_firstlineno in span), None)
    return [] if span is None else ["\n"] * (span.start - 1) + lines[span.start - 1 : span.stop - 1]


def _reduce_with_source(plain: Callable[[types.CodeType], Any], code: types.CodeType) -> Any:
    reduced, lines = plain(code), _source_of(code)
    if not lines:
        return reduced
    text = "".join(lines)
    name = f"<sent {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}>"  # Equal code pickles equally.
    cache = _OnArrival(getattr, _OnArrival(importlib.import_module, "linecache"), "cache")
    remember = _OnArrival(operator.setitem, cache, name, (len(text), None, lines, name))
    renamed = _OnArrival(operator.methodcaller("replace", co_filename=name), _OnArrival(reduced[0], *reduced[1]))
    return operator.getitem, ((renamed, remember), 0)


def send_sources() -> None:
    table = cloudpickle.Pickler.dispatch_table
    table[types.CodeType] = functools.partial(_reduce_with_source, table[types.CodeType])
