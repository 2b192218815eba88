"""Shortens an expression for a label, keeping its outermost operation."""

from __future__ import annotations

import ast
from functools import lru_cache

from adlab.ir.source import Span

_GAP = "…"
_SHORTEST_LEFT_OUT = 7


def code_of(span: Span, limit: int) -> str:
    """The user's own text if it fits."""
    lines = list(span.source.lines[span.line : span.end_line + 1])
    lines[-1] = lines[-1][: span.end_column]
    lines[0] = lines[0][span.column :]
    return abridge("\n".join(lines), limit)


@lru_cache(maxsize=4096)
def abridge(code: str, limit: int) -> str:
    if len(code) <= limit and "\n" not in code:
        return code
    try:
        tree = ast.parse(f"({code}\n)", mode="eval").body
    except SyntaxError:  # A statement.
        return _cut(code.splitlines()[0], limit)
    _shorten(tree, limit)
    return _cut(ast.unparse(tree), limit)


def _shorten(tree: ast.expr, limit: int) -> bool:
    """Leaves out operands, the longest first, but keeps a call's name if there is room. Says whether it then fits."""
    for holder, field, position in sorted(_operands(tree), key=lambda slot: -len(ast.unparse(_at(*slot)))):
        operand = _at(holder, field, position)
        length, excess = len(ast.unparse(operand)), len(ast.unparse(tree)) - limit
        if excess <= 0 or length < _SHORTEST_LEFT_OUT:
            break
        room = length - excess
        if isinstance(operand, ast.Call) and room >= _SHORTEST_LEFT_OUT and _shorten(operand, room):
            break
        if position is None:
            setattr(holder, field, ast.Name(_GAP))
        else:
            getattr(holder, field)[position] = ast.Name(_GAP)
    if len(ast.unparse(tree)) > limit and isinstance(tree, ast.Call):
        tree.args, tree.keywords = [ast.Name(_GAP)], []
    return len(ast.unparse(tree)) <= limit


def _operands(tree: ast.expr) -> list[tuple[ast.AST, str, int | None]]:
    found: list[tuple[ast.AST, str, int | None]] = [
        (tree, field, None)
        for field in ("left", "right", "operand", "value")
        if isinstance(getattr(tree, field, 0), ast.expr)
    ]
    if isinstance(tree, ast.Call):
        found += [(tree, "args", position) for position in range(len(tree.args))]
        if isinstance(tree.func, ast.Attribute) and not isinstance(tree.func.value, ast.Name | ast.Attribute):
            found.append((tree.func, "value", None))
    return found


def _at(holder: ast.AST, field: str, position: int | None) -> ast.AST:
    found: ast.AST = getattr(holder, field) if position is None else getattr(holder, field)[position]
    return found


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + _GAP
