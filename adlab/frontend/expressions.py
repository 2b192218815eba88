"""Evaluation of expressions. Operators become calls to `operator`'s functions, which the library implements."""

from __future__ import annotations

import ast
import operator
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from adlab.frontend import registry
from adlab.frontend.iteration import for_each
from adlab.frontend.machine import list_items
from adlab.frontend.scopes import Comprehension, FunctionNode
from adlab.frontend.values import CONTENT, Closure, Deferred, Growable, Num, Super, is_static, number, python_type
from adlab.ir.errors import CompileError
from adlab.ir.types import BOOL

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

BINARY = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
}
_UNARY = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_COMPARISONS = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not},
}
_UNSUPPORTED = {
    ast.SetComp: ("a set comprehension", "use a list or a tuple"),
    ast.Yield: ("the value of `yield`", "write `yield` as a statement of its own"),
}


def evaluate(cx: Interpreter, node: ast.expr) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    with cx.at(node):
        return _evaluate(cx, node)


def _evaluate(cx: Interpreter, node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return cx.load_name(name)
        case ast.BinOp(left, op, right):
            return cx.call(getattr(operator, f"__{BINARY[type(op)]}__"), evaluate(cx, left), evaluate(cx, right))
        case ast.Call():
            return _call(cx, node)
        case ast.Attribute(value, name):
            return cx.get_attribute(evaluate(cx, value), cx.frame.code.mangle(name))
        case ast.Subscript(value, index):
            return cx.call(operator.getitem, evaluate(cx, value), evaluate(cx, index))
        case ast.Compare(left, ops, comparators):
            return _compare(cx, evaluate(cx, left), ops, comparators)
        case ast.UnaryOp(ast.Not(), operand):
            return number(cx.b.op("not", cx.truth(evaluate(cx, operand))))
        case ast.UnaryOp(op, operand):
            return cx.call(_UNARY[type(op)], evaluate(cx, operand))
        case ast.BoolOp(op, values):
            return _short_circuit(cx, isinstance(op, ast.And), values)
        case ast.IfExp(test, body, orelse):
            return cx.branch(cx.truth(evaluate(cx, test)), lambda: evaluate(cx, body), lambda: evaluate(cx, orelse))
        case ast.Tuple(elements):
            return tuple(_elements(cx, elements))
        case ast.List(elements):
            return _list(cx, elements)
        case ast.Set(elements):
            return frozenset(cx.static(tuple(_elements(cx, elements)), "a set's elements"))
        case ast.Dict(keys, values):
            return _dict(cx, keys, values)
        case ast.Slice():
            return slice(*(part and evaluate(cx, part) for part in (node.lower, node.upper, node.step)))
        case ast.Lambda():
            return make_closure(cx, node)
        case ast.GeneratorExp() | ast.ListComp() | ast.DictComp():
            generator = cx.call(make_closure(cx, node), evaluate(cx, node.generators[0].iter))
            return (
                generator
                if isinstance(node, ast.GeneratorExp)
                else cx.call(list if isinstance(node, ast.ListComp) else dict, generator)
            )
        case ast.NamedExpr(target, value):
            cx.store_name(target.id, result := evaluate(cx, value))
            return result
        case ast.JoinedStr(values):
            return text(_concatenate, *(evaluate(cx, part) for part in values))
        case ast.FormattedValue(value, conversion, spec):
            return text(_format, evaluate(cx, value), conversion, evaluate(cx, spec) if spec else "")
    what, hint = _UNSUPPORTED.get(type(node), ("this kind of expression", "compute it outside the function"))
    return cx.refuse(node, CompileError(f"adlab does not support {what}", hint=hint))


def text(function: Any, *args: Any) -> Any:
    """A string: now if its ingredients are static, or else when Python needs it."""
    return function(*args) if is_static(args) else Deferred(str, function, args)


def _concatenate(*parts: str) -> str:
    return "".join(parts)


def _format(value: Any, conversion: int, spec: str) -> str:
    return format(value if conversion < 0 else {"r": repr, "s": str, "a": ascii}[chr(conversion)](value), spec)


def make_closure(cx: Interpreter, node: FunctionNode | Comprehension) -> Closure:
    code = cx.frame.code.inner(node)
    spec = code.scope.node.args
    defaults = tuple(evaluate(cx, default) for default in spec.defaults)
    named = tuple(
        (arg.arg, evaluate(cx, value)) for arg, value in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if value
    )
    return Closure(code, tuple(cx.frame.cells[name] for name in code.free_names), defaults, named)


def _elements(cx: Interpreter, nodes: Sequence[ast.expr]) -> list[Any]:
    values: list[Any] = []
    for node in nodes:
        values += cx.unpack(evaluate(cx, node.value)) if isinstance(node, ast.Starred) else [evaluate(cx, node)]
    return values


def _list(cx: Interpreter, nodes: Sequence[ast.expr]) -> Any:
    if not any(isinstance(node, ast.Starred) for node in nodes):
        return cx.heap.new_list(_elements(cx, nodes))
    result = cx.heap.new_list()
    append = cx.get_attribute(result, "append")
    for node in nodes:
        part = evaluate(cx, node.value) if isinstance(node, ast.Starred) else (evaluate(cx, node),)
        for_each(cx, part, lambda item: cx.call(append, item))
    return result


def _entries(cx: Interpreter, mapping: Any) -> Sequence[tuple[Any, Any]]:
    return cx.unpack(cx.call(cx.get_attribute(mapping, "items")))


def _dict(cx: Interpreter, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> Any:
    entries: dict[Any, Any] = {}
    for key, value in zip(keys, values, strict=True):
        if key is None:
            entries.update(_entries(cx, evaluate(cx, value)))
        else:
            name = cx.static(evaluate(cx, key), "a dict's key")
            entries[name] = evaluate(cx, value)
    return cx.heap.new(dict, entries)


def _call(cx: Interpreter, node: ast.Call) -> Any:
    function = evaluate(cx, node.func)
    spread = (
        registry.implementation_of((function, "*")) if is_static(function) and isinstance(function, Hashable) else None
    )
    if spread is not None and len(node.args) == 1 and isinstance(node.args[0], ast.Starred) and not node.keywords:
        items = cx.call(list, evaluate(cx, node.args[0].value))
        return (
            cx.call(spread, items) if isinstance(list_items(items), Growable) else cx.call(function, *cx.unpack(items))
        )
    args, kwargs = _elements(cx, node.args), {}
    for keyword in node.keywords:
        value = evaluate(cx, keyword.value)
        for name, item in [(keyword.arg, value)] if keyword.arg else _entries(cx, value):
            if name in kwargs:
                cx.fail(TypeError(f"got multiple values for keyword argument '{name}'"))
            kwargs[name] = item
    if function is super:
        spec = cx.frame.code.scope.node.args
        return Super(
            *args or (cx.frame.cells["__class__"].fields[CONTENT], cx.load_name([*spec.posonlyargs, *spec.args][0].arg))
        )
    return cx.call(function, *args, **kwargs)


def _compare(cx: Interpreter, left: Any, ops: Sequence[ast.cmpop], rest: Sequence[ast.expr]) -> Any:
    right = evaluate(cx, rest[0])
    if isinstance(ops[0], ast.In | ast.NotIn):
        found = cx.truth(cx.call(operator.contains, right, left))
        result = number(found if isinstance(ops[0], ast.In) else cx.b.op("not", found))
    else:
        result = cx.call(_COMPARISONS[type(ops[0])], left, right)
    if len(ops) == 1:
        return result
    return cx.branch(
        cx.truth(result), lambda: _compare(cx, right, ops[1:], rest[1:]), lambda: _known_to_be(result, False)
    )


def _short_circuit(cx: Interpreter, is_and: bool, nodes: Sequence[ast.expr]) -> Any:
    first = evaluate(cx, nodes[0])
    if len(nodes) == 1:
        return first
    arms = (lambda: _short_circuit(cx, is_and, nodes[1:]), lambda: _known_to_be(first, not is_and))
    return cx.branch(cx.truth(first), *arms[:: 1 if is_and else -1])


def _known_to_be(value: Any, truth: bool) -> Any:
    return python_type(value)(truth) if isinstance(value, Num) and value.ir.type is BOOL else value
