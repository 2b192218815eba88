"""Finds the syntax tree of a Python function, and makes sure that it is the one that runs."""

from __future__ import annotations

import ast
import dis
import itertools
import linecache
import types
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

from adlab.frontend.scopes import FunctionNode, Scope
from adlab.ir.errors import CompileError
from adlab.ir.source import Source, Span

LIBRARY = "adlab.library"


class Code:
    """A function's body and its globals. Nothing is parsed until it is needed."""

    def __init__(
        self, name: str, namespace: dict[str, Any], free_names: tuple[str, ...], compiled: types.CodeType | None
    ) -> None:
        self.name, self.namespace, self.free_names, self.compiled = name, namespace, free_names, compiled
        self.is_library = str(namespace.get("__name__")).startswith(LIBRARY)
        self._inner: dict[ast.AST, Code] = {}
        self._spans: dict[ast.AST, Span] = {}

    def __repr__(self) -> str:
        return f"<code {self.name}>"

    @staticmethod
    def of(function: types.FunctionType) -> Code:
        compiled = function.__code__
        key = id(compiled), id(function.__globals__)
        if key not in _known:
            _known[key] = Code(compiled.co_qualname, function.__globals__, compiled.co_freevars, compiled)
        return _known[key]

    @cached_property
    def parsed(self) -> tuple[Scope, Source]:
        assert self.compiled is not None
        node, lines = _find(self.compiled, self.namespace, verify=not self.is_library)
        first = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
        text = tuple(line.rstrip("\r\n") for line in lines[first - 1 : node.end_lineno])
        return Scope(node), Source(self.name.replace(".<locals>", ""), self.compiled.co_filename, first, text)

    @property
    def scope(self) -> Scope:
        return self.parsed[0]

    @property
    def source(self) -> Source:
        return self.parsed[1]

    def inner(self, node: ast.AST) -> Code:
        """The code of a `def`, a lambda or a comprehension in this function."""
        if node not in self._inner:
            scope = self.scope.inner[node]  # type: ignore[index]
            name = getattr(scope.node, "name", "<lambda>")
            free = tuple(sorted(scope.unresolved & {*self.scope.cells, *self.free_names}))
            compiled = _inner_compiled(self.compiled, node) if isinstance(node, FunctionNode) else None
            code = self._inner[node] = Code(f"{self.name}.<locals>.{name}", self.namespace, free, compiled)
            code.parsed = scope, self.source
        return self._inner[node]

    def span(self, node: Any) -> Span:
        if node not in self._spans:
            source = self.source
            line, end_line = node.lineno - source.first_line, node.end_lineno - source.first_line
            start, end = (
                _column(source.lines[line], node.col_offset),
                _column(source.lines[end_line], node.end_col_offset),
            )
            self._spans[node] = Span(source, line, start, end_line, end)
        return self._spans[node]

    def mangle(self, attribute: str) -> str:
        """Python's renaming of `self.__private` inside a class."""
        if not attribute.startswith("__") or attribute.endswith("__"):
            return attribute
        path = self.name.split(".")
        classes = [name for name, following in itertools.pairwise(path) if "<locals>" not in (name, following)]
        return f"_{classes[-1].lstrip('_')}{attribute}" if classes else attribute


_known: dict[tuple[int, int], Code] = {}


def _column(line: str, utf8_offset: int) -> int:
    return utf8_offset if line.isascii() else len(line.encode()[:utf8_offset].decode())


@lru_cache(maxsize=256)
def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has warned already.
        return ast.parse(text)


@lru_cache(maxsize=256)
def _compile(text: str) -> list[types.CodeType]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(_nested(compile(_parse(text), "", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)))


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)


def _find(code: types.CodeType, namespace: dict[str, Any], verify: bool) -> tuple[FunctionNode, list[str]]:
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
        first = min(
            (n.lineno for n in (child, *getattr(child, "decorator_list", ())) if hasattr(n, "lineno")), default=0
        )
        if first <= line <= (getattr(child, "end_lineno", None) or line):
            if isinstance(child, FunctionNode) and first == line:
                yield child
            yield from _functions_at(child, line)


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


def _inner_compiled(outer: types.CodeType | None, node: FunctionNode) -> types.CodeType | None:
    first = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
    found = [code for code in _nested(outer) if code.co_firstlineno == first and _matches(code, node)] if outer else []
    return found[0] if found else None


def _is_current(code: types.CodeType, text: str) -> bool:
    if any(name.startswith("@") for inner in (code, *_nested(code)) for name in inner.co_names):
        return True  # An import hook such as pytest's rewrote it, so there is nothing to compare with.
    wanted = _essence(code)
    return any(other.co_firstlineno == code.co_firstlineno and _essence(other) == wanted for other in _compile(text))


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
