"""Finds the syntax tree of a Python function, and makes sure that it is the one that runs."""

from __future__ import annotations

import ast
import dis
import linecache
import types
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from adlab.frontend.scopes import FunctionNode
from adlab.ir.errors import CompileError


@lru_cache(maxsize=256)
def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has warned already.
        return ast.parse(text)


@lru_cache(maxsize=256)
def _compile(text: str) -> dict[int, list[types.CodeType]]:
    """The functions in the text, by their first line."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = compile(text, "", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    found = defaultdict(list)
    for code in _nested(module):
        found[code.co_firstlineno].append(code)
    return found


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)


def find(code: types.CodeType, namespace: dict[str, Any], verify: bool) -> tuple[FunctionNode, list[str]]:
    found_text = False
    for refresh in (False, True):  # The cached text may be older than a module that was reloaded.
        if refresh:
            linecache.checkcache(code.co_filename)
        lines = linecache.getlines(code.co_filename, namespace)
        found_text |= bool(lines)
        text = "".join(lines)
        try:
            candidates = [node for node in _functions_at(_parse(text), code.co_firstlineno) if _matches(code, node)]
            if candidates and (not verify or _is_current(code, text)):
                return _owner(code, candidates), lines
        except SyntaxError:
            continue
    if found_text:
        problem = f"the source of `{code.co_qualname}` in {code.co_filename} is not what Python is running"
        raise CompileError(problem, hint="if the file has been edited, reload its module or restart the kernel")
    raise CompileError(f"`{code.co_qualname}` has no Python source", hint="define it in a notebook cell or a .py file")


def _functions_at(node: ast.AST, line: int) -> Iterator[FunctionNode]:
    for child in ast.iter_child_nodes(node):
        if line <= getattr(child, "end_lineno", line) and first_line(child) <= line:
            if isinstance(child, FunctionNode) and first_line(child) == line:
                yield child
            yield from _functions_at(child, line)


def first_line(node: ast.AST) -> int:
    return getattr((getattr(node, "decorator_list", None) or [node])[0], "lineno", 0)


def earlier_twins(node: ast.Lambda, lines: list[str]) -> int:
    """How many lambdas before this one in its file are just the same."""
    place = node.lineno, node.col_offset
    before = [other for other in _lambdas("".join(lines)) if (other.lineno, other.col_offset) < place]
    return list(map(ast.dump, before)).count(ast.dump(node))


@lru_cache(maxsize=256)
def _lambdas(text: str) -> list[ast.Lambda]:
    return [node for node in ast.walk(_parse(text)) if isinstance(node, ast.Lambda)]


def _matches(code: types.CodeType, node: ast.AST) -> bool:
    if not isinstance(node, ast.Lambda):
        return code.co_name == getattr(node, "name", None)
    body = node.body
    places = [p for p in code.co_positions() if p[2] is not None and (p[2], p[3]) != (0, 0)]
    inside = [
        (body.lineno, body.col_offset) <= (p[0], p[2]) and (p[1], p[3]) <= (body.end_lineno, body.end_col_offset)
        for p in places
    ]
    return code.co_name == "<lambda>" and (any(inside) or not places)


def _owner(code: types.CodeType, candidates: list[FunctionNode]) -> FunctionNode:
    """Of nested lambdas, the outer ones contain an inner one's instructions too, but have more inside."""
    inner = sum(nested.co_name == "<lambda>" for nested in _nested(code))
    exact = [n for n in candidates if sum(isinstance(m, ast.Lambda) for m in ast.walk(n)) == inner + 1]
    if len(candidates) > 1 and len(exact) != 1:
        raise CompileError(
            f"cannot tell apart the lambdas on line {code.co_firstlineno}", hint="put each on a line of its own"
        )
    return exact[0] if len(candidates) > 1 else candidates[0]


def inner_compiled(outer: types.CodeType | None, node: FunctionNode) -> types.CodeType | None:
    first = first_line(node)
    found = [code for code in _nested(outer) if code.co_firstlineno == first and _matches(code, node)] if outer else []
    return found[0] if found else None


def _is_current(code: types.CodeType, text: str) -> bool:
    if any(name.startswith("@") for inner in (code, *_nested(code)) for name in inner.co_names):
        return True  # An import hook such as pytest's rewrote it, so there is nothing to compare with.
    others = _compile(text).get(code.co_firstlineno, [])
    return code in others or any(_essence(other) == _essence(code) for other in others)


def _essence(code: types.CodeType) -> list[Any]:
    """The names, constants and operators in order. The instructions vary with how a module was compiled."""
    essence: list[Any] = []
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if isinstance(value, types.CodeType):
            essence += _essence(value)
        elif instruction.opcode in dis.hasjrel:
            essence.append(instruction.opname)
        elif instruction.opname not in ("EXTENDED_ARG", "PUSH_NULL", "NOP"):
            detail = value if isinstance(value, frozenset) else repr(value)
            essence.append(("LOAD_ATTR" if instruction.opname == "LOAD_METHOD" else instruction.opname, detail))
    return essence
