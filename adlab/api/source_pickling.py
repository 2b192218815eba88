"""Makes a plain function keep its source when cloudpickle, and so Dask or joblib, sends it to another process.

cloudpickle sends a notebook's or a script's functions as bytecode with no file name, which adlab cannot compile.
What is added here needs only the standard library where it arrives.
"""

from __future__ import annotations
import __future__

import ast
import functools
import hashlib
import importlib
import io
import operator
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from adlab.ir.errors import CompileError
from adlab.ir.source import CELL_LABELS
from adlab.source.finding import find, first_line
from adlab.source.scopes import FunctionNode
from adlab.source.texts import SENT, parse


class OnArrival:
    """Unpickles as `function(*args)`."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


@functools.lru_cache(maxsize=1024)
def _source_of(code: types.CodeType, filename: str) -> list[str]:
    """Its own text, at its own line if there is room. The rest of the cell or file is nobody else's business.

    Code from two files may compare equal, so the file's name is part of the cache's key.
    """
    try:
        node, lines = find(code, {"get_ipython": vars(sys.modules["__main__"]).get("get_ipython")}, verify=True)
    except (CompileError, ValueError, RecursionError):
        return []
    own = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]
    own[-1] = own[-1][: node.end_col_offset]
    margin, own[0] = own[0][: node.col_offset].decode(), own[0][node.col_offset :]
    text, headers = b"".join(own).decode(), _headers(code, node, lines)
    if isinstance(node, ast.Lambda):  # It may stand anywhere in a statement, so it gets one of its own.
        text = f"{_margin(headers[-1]) if headers else ''}{' ' * bool(headers)}({text})"
    else:
        # Python counts a function's lines from its first decorator.
        text = f"{margin}@_\n" * (node.lineno - first_line(node)) + margin + text
        headers = headers or ["if True:\n"] * bool(margin)
    if code.co_flags & __future__.annotations.compiler_flag:
        headers.insert(0, "from __future__ import annotations\n")
    return [*headers, *["\n"] * (first_line(node) - 1 - len(headers)), *io.StringIO(text + "\n").readlines()]


def _headers(code: types.CodeType, node: FunctionNode, lines: list[str]) -> list[str]:
    """Empty scopes in place of those around it, so that its free variables and private names compile as before."""
    scopes = [
        outer
        for outer in _ancestors(parse("".join(lines)), node)
        if isinstance(outer, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    is_in_class = any(isinstance(scope, ast.ClassDef) for scope in scopes)
    free = ", ".join(name for name in code.co_freevars if not (name == "__class__" and is_in_class))
    headers = [
        _margin(lines[scope.lineno - 1])
        + (f"class {scope.name}:\n" if isinstance(scope, ast.ClassDef) else f"def {scope.name}({free}):\n")
        for scope in scopes
    ]
    if free and all(isinstance(scope, ast.ClassDef) for scope in scopes):  # A lambda in a lambda or a comprehension.
        headers.append(f"{_margin(headers[-1]) + ' ' if headers else ''}def _({free}):\n")
    return headers


def _ancestors(outer: ast.AST, node: FunctionNode) -> list[ast.AST]:
    """From the outermost in."""
    for child in ast.iter_child_nodes(outer):
        if child is node:
            return [outer]
        is_near = first_line(child) <= node.lineno <= getattr(child, "end_lineno", node.lineno)
        if is_near and (inner := _ancestors(child, node)):
            return [outer, *inner]
    return []


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _reduce_with_source(plain: Callable[[types.CodeType], Any], code: types.CodeType) -> Any:
    reduced, lines = plain(code), _source_of(code, code.co_filename)
    if not lines:  # By this name the front end knows the methods that `@dataclass` wrote.
        return (
            (_renaming("<string>"), (OnArrival(reduced[0], *reduced[1]),))
            if code.co_filename == "<string>"
            else reduced
        )
    text = "".join(lines)
    home = CELL_LABELS.get(code.co_filename) or os.path.basename(code.co_filename).strip("<>").partition(SENT)[0]
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]  # Equal code pickles equally.
    name = f"<{home}{SENT}{digest}>"
    cache = OnArrival(getattr, OnArrival(importlib.import_module, "linecache"), "cache")
    remember = OnArrival(operator.setitem, cache, name, (len(text), None, lines, name))
    renamed = OnArrival(_renaming(name), OnArrival(reduced[0], *reduced[1]))
    return operator.getitem, ((renamed, remember), 0)


def _renaming(filename: str) -> Callable[[types.CodeType], types.CodeType]:
    return operator.methodcaller("replace", co_filename=filename)


def send_sources() -> None:
    table = cloudpickle.Pickler.dispatch_table
    table[types.CodeType] = functools.partial(_reduce_with_source, table[types.CodeType])
