"""The lines of a function whose errors it may catch."""

from __future__ import annotations

import ast
import textwrap

from adlab.ir.source import Source


def lines_in_try(source: Source) -> set[int]:
    """A `with` may catch too, unless it is NumPy's `errstate`."""
    try:
        tree = ast.parse("if 1:\n" + textwrap.indent("\n".join(source.lines), " "))
    except SyntaxError:  # The lines around a lambda, which can have no `try`.
        return set()
    guards = [node for node in ast.walk(tree) if isinstance(node, ast.Try | ast.With) and _may_catch(node)]
    return {line - 2 for node in guards for line in range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1)}


def _may_catch(node: ast.Try | ast.With) -> bool:
    return isinstance(node, ast.Try) or not all("errstate" in ast.unparse(item) for item in node.items)
