"""Inside a class `C`, Python renames each `__name` to `_C__name`. The front end gets a tree with that done."""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterator

from adlab.source.scopes import FunctionNode

_NAME_FIELDS: dict[type, str] = {
    **{ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.alias: "asname", ast.MatchMapping: "rest"},
    **dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name"),
}


def mangled(root: FunctionNode, qualname: str) -> FunctionNode:
    """A copy if anything is renamed, since the functions of a file share one tree."""
    pairs = itertools.pairwise(qualname.split("."))
    classes = [name for name, following in pairs if name.isidentifier() and following != "<locals>"]
    owner = classes[-1].lstrip("_") if classes else ""
    if not (owner and any(map(_is_private, _names(root)))):
        return root
    root = copy.deepcopy(root)
    _Mangler(owner).generic_visit(root)
    return root


def _names(root: ast.AST) -> Iterator[object]:
    return (value for node in ast.walk(root) for _, value in ast.iter_fields(node))


def _is_private(name: object) -> bool:
    return isinstance(name, str) and name.startswith("__") and not name.endswith("__")


class _Mangler(ast.NodeTransformer):
    def __init__(self, owner: str) -> None:
        self._owner = owner

    def _mangle(self, name: str) -> str:
        return f"_{self._owner}{name}" if _is_private(name) else name

    def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
        if field := _NAME_FIELDS.get(type(node)):
            setattr(node, field, self._mangle(getattr(node, field)))
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = list(map(self._mangle, node.names))
        self.generic_visit(node)
        if not (isinstance(node, ast.FunctionDef) and _is_private(node.name)):
            return node
        # The function keeps its `__name__`, and only the variable is renamed.
        binding = ast.Assign([ast.Name(self._mangle(node.name), ast.Store())], ast.Name(node.name, ast.Load()))
        return [node, ast.fix_missing_locations(ast.copy_location(binding, node))]
