"""A `class` statement inside a function.

Python would make a new class at each call. If the statement uses only constants, all those classes are alike. So one
is made when compiling, and serves as a class of the module would. Whatever could tell that it is shared is refused.
"""

from __future__ import annotations

import abc
import ast
import builtins
import dataclasses
import functools
import types
import typing
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from adlab.boundary.from_python import is_foreign, is_literal
from adlab.frontend.expressions import evaluate
from adlab.frontend.reads import ask
from adlab.ir.errors import CompileError
from adlab.source.finding import inner_compiled
from adlab.source.scopes import bound_names, own_nodes
from adlab.values.abstract import CONTENT, UNBOUND, Num, is_static
from adlab.values.templates import exactly

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_PURE = (
    *(property, staticmethod, classmethod, abc.abstractmethod, dataclasses.dataclass, dataclasses.field),
    *(functools.cached_property, functools.total_ordering),
)
_MOST_KEPT = 256
_made: dict[Any, tuple[type, types.CodeType, dict[str, Any]]] = {}


def define_class(cx: Interpreter, node: ast.ClassDef) -> None:
    try:
        cls = _class_of(cx, node)
    except _Varies as reason:
        problem = f"adlab does not support a class definition inside a function if {reason}"
        cx.refuse(
            node, CompileError(problem, hint="define the class outside the function, and pass values to its `__init__`")
        )
    else:
        cx.local_classes[cls] = cx.b.site.span
        cx.store_name(node.name, cls)


class _Varies(Exception):
    """The class might not be the same each time."""


def _class_of(cx: Interpreter, node: ast.ClassDef) -> type:
    code = cx.frame.code
    body = inner_compiled(code.first_compiled, node)
    if body is None or cx.frame.loop_depth or code.scope.is_generator:
        raise _Varies("it is in a loop or a generator")
    decorators = tuple(_decorator(cx, decorator) for decorator in node.decorator_list)
    bases = tuple(_constant(cx, base) for base in node.bases)
    if node.keywords or not all(map(_is_plain_base, bases)):
        raise _Varies("a metaclass or `__init_subclass__` takes part")
    _require_no_class_state(node, {node.name, "cls", *body.co_freevars})
    captured = tuple(_captured(cx, name, node) for name in body.co_freevars)
    recipe = body, code.namespace, bases, decorators, captured, tuple(_constants_of_body(cx, node))
    try:
        _build(*recipe)
    except Exception as error:
        cx.fail(error)
    return typing.cast(type, ask(cx, node.name, _build, *recipe))


def _build(body: types.CodeType, namespace: dict[str, Any], *parts: tuple[Any, ...]) -> type:
    """The last of the parts are the constants that the body will read for itself."""
    key, (bases, decorators, captured, _) = (id(body), id(namespace), exactly(parts)), parts
    if key not in _made:
        cells = tuple(types.CellType() if value is UNBOUND else types.CellType(value) for value in captured)
        run = types.FunctionType(body, namespace, closure=cells)
        cls = builtins.__build_class__(run, body.co_name, *bases)
        for decorator, options in reversed(decorators):
            cls = (decorator if options is None else decorator(**dict(options)))(cls)
        for cell in (cell for cell, value in zip(cells, captured, strict=True) if value is UNBOUND):
            cell.cell_contents = cls
        _made[key] = cls, body, namespace  # The last two keep their ids.
        if len(_made) > _MOST_KEPT:
            del _made[next(iter(_made))]
    return _made[key][0]


def _is_plain_base(base: Any) -> bool:
    if not isinstance(base, type):
        return base is typing.NamedTuple
    hooks = (owner for owner in base.__mro__ if "__init_subclass__" in vars(owner))
    return all(map(is_foreign, (type(base), *hooks)))


def _require_no_class_state(node: ast.ClassDef, classes: set[str]) -> None:
    for part in ast.walk(node):
        if isinstance(part, ast.Attribute) and not isinstance(part.ctx, ast.Load):
            owner = ast.unparse(part.value)
            if owner in classes or owner.startswith("type(") or owner.endswith("__class__"):
                raise _Varies(f"it assigns to `{ast.unparse(part)}`")


def _captured(cx: Interpreter, name: str, node: ast.ClassDef) -> Any:
    """A variable of the function that the class uses. `UNBOUND` stands for the class itself."""
    scope = cx.frame.code.scope
    count = sum(name in bound_names([statement]) for statement in scope.body)
    count += any(isinstance(arg, ast.arg) and arg.arg == name for arg in ast.walk(scope.node.args))
    count += any(isinstance(part, ast.Nonlocal) and name in part.names for part in ast.walk(scope.node))
    # Within the statement that holds the class, it might be assigned again afterwards.
    around = next(statement for statement in scope.body if any(part is node for part in own_nodes([statement])))
    count += name != node.name and name in bound_names([around])
    if count == 1 and name in scope.locals:
        cell = cx.frame.cells.get(name)
        value = cell.fields[CONTENT] if cell else cx.frame.variables.fields.get(name, UNBOUND)
        if name == node.name:
            return UNBOUND
        if value is not UNBOUND:
            return _as_constant(cx, value, name)
    raise _Varies(f"it uses `{name}`, which may be assigned later")


def _constants_of_body(cx: Interpreter, node: ast.ClassDef) -> Iterator[Any]:
    own: set[str] = set()
    for statement in node.body:
        match statement:
            case ast.FunctionDef(args=args, decorator_list=decorators):
                for decorator in decorators:
                    yield from () if _root(decorator) in own else _decorator(cx, decorator)
                values = [*args.defaults, *args.kw_defaults]
            case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.Expr(value):
                values = [value]
            case ast.Pass():
                values = []
            case _:
                raise _Varies("its body has other statements than `def` and assignments")
        for value in filter(None, values):
            yield from _constants_in(cx, value, own)
        own |= bound_names([statement])


def _constants_in(cx: Interpreter, node: ast.AST, own: set[str]) -> Iterator[Any]:
    """What an expression of the body reads from outside the class."""
    if isinstance(node, ast.Name | ast.Attribute):
        yield from () if _root(node) in own else [_constant(cx, node)]
        return
    parts = list(ast.iter_child_nodes(node.args if isinstance(node, ast.Lambda) else node))
    if isinstance(node, ast.Call):
        yield _pure(cx, node.func)
        parts.remove(node.func)
    elif isinstance(node, ast.expr) and not isinstance(
        node, ast.Constant | ast.Tuple | ast.BinOp | ast.UnaryOp | ast.Lambda
    ):
        raise _Varies(f"`{ast.unparse(node)}` is not a constant")
    for part in parts:
        yield from _constants_in(cx, part, own)


def _decorator(cx: Interpreter, node: ast.expr) -> tuple[Any, Any]:
    if not isinstance(node, ast.Call) or node.args or not all(keyword.arg for keyword in node.keywords):
        return _pure(cx, node), None
    return _pure(cx, node.func), tuple((keyword.arg, _constant(cx, keyword.value)) for keyword in node.keywords)


def _pure(cx: Interpreter, node: ast.expr) -> Any:
    function = _constant(cx, node)
    if not any(function is known for known in _PURE):
        raise _Varies(f"it calls `{ast.unparse(node)}`")
    return function


def _root(node: ast.expr) -> str | None:
    return _root(node.value) if isinstance(node, ast.Attribute) else getattr(node, "id", None)


def _constant(cx: Interpreter, node: ast.expr) -> Any:
    value = evaluate(cx, node) if _root(node) or isinstance(node, ast.Constant) else UNBOUND
    return _as_constant(cx, value, ast.unparse(node))


def _as_constant(cx: Interpreter, value: Any, text: str) -> Any:
    if isinstance(value, Num) and value.ir.scalar.is_integer:
        return cx.static(value, f"`{text}`, which a class uses,")
    if value is UNBOUND or not (is_static(value) and is_literal(value)):
        raise _Varies(f"`{text}` is not a constant")
    return value
