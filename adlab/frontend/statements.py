"""Execution of statements.

The IR has no jumps, so `continue`, `break` and `return` set a hidden variable, `EXIT`. Where it
is not static, whatever follows runs under a test of it.
"""

from __future__ import annotations

import ast
import functools
import importlib
import operator
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.frontend.calls import unpacking_error
from adlab.frontend.expressions import BINARY, evaluate, make_closure
from adlab.frontend.host import raise_exception
from adlab.frontend.iteration import iterate, repeat
from adlab.frontend.machine import FALSE, TRUE
from adlab.frontend.outside import Place, is_foreign
from adlab.frontend.patterns import matches
from adlab.frontend.scopes import bound_names, contains
from adlab.frontend.values import UNBOUND, Deferred, Either, number, python_type
from adlab.ir.core import Value
from adlab.ir.errors import CompileError

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Frame, Interpreter

EXIT, RESULT = "<exit>", "<result>"
ONWARD, CONTINUE, BREAK, RETURN = range(4)
_LEAVES_FUNCTION = (ast.Return, ast.Yield, ast.YieldFrom)  # A generator returns when its consumer stops.
_WITHOUT_EFFECT = (np.errstate, warnings.catch_warnings)  # Compiled code gives no warnings to silence.
_UNSUPPORTED = {
    ast.Try: ("`try`", "test for the failure beforehand with `if`, or catch it outside the function"),
    ast.ClassDef: ("a class definition inside a function", "define the class outside the function"),
}


def run_block(cx: Interpreter, statements: Sequence[ast.stmt]) -> None:
    for position, statement in enumerate(statements):
        rest = statements[position + 1 :]
        if isinstance(statement, ast.If) and rest and _always_jumps(statement.body) != _always_jumps(statement.orelse):
            # The rest belongs to the other arm alone, so no flag is needed.
            jumps = _always_jumps(statement.body)
            with cx.at(statement.test):
                _if(
                    cx,
                    statement.test,
                    statement.body + ([] if jumps else list(rest)),
                    statement.orelse + (list(rest) if jumps else []),
                    rest[-1],
                )
            return
        cx.frame.variables.live = None
        with cx.at(statement):
            cx.execute(statement)
        leaving = _exit(cx)
        if leaving != cx.ir(ONWARD):
            if rest:
                with cx.at(statement):
                    _unless_leaving(cx, rest)
            return


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    return bool(block) and isinstance(block[-1], ast.Return | ast.Break | ast.Continue)


def _exit(cx: Interpreter) -> Value:
    return cx.ir(cx.frame.variables.fields[EXIT])


def _set_exit(cx: Interpreter, how: Value | int) -> None:
    cx.heap.write(cx.frame.variables, EXIT, number(how) if isinstance(how, Value) else how)


def _arm(cx: Interpreter, action: Callable[[], object], last: ast.stmt) -> Callable[[], None]:
    """One side of a branch, after which only the variables that are live after `last` matter."""
    frame = cx.frame

    def run() -> None:
        action()
        frame.variables.live = frame.code.scope.liveness.after[last]

    return run


def _unless_leaving(cx: Interpreter, block: Sequence[ast.stmt]) -> None:
    def onward() -> None:
        _set_exit(cx, ONWARD)
        run_block(cx, block)

    def leaving() -> None:
        if not cx.frame.loop_depth:
            _set_exit(cx, RETURN)

    cx.branch(cx.b.op("eq", _exit(cx), ONWARD), _arm(cx, onward, block[-1]), _arm(cx, leaving, block[-1]))


def _if(
    cx: Interpreter, test: ast.expr, then: Sequence[ast.stmt], otherwise: Sequence[ast.stmt], last: ast.stmt
) -> None:
    cx.frame.variables.live = None
    condition = cx.truth(evaluate(cx, test))
    if condition in (TRUE, FALSE):
        run_block(cx, then if condition == TRUE else otherwise)
    else:
        cx.branch(
            condition, _arm(cx, lambda: run_block(cx, then), last), _arm(cx, lambda: run_block(cx, otherwise), last)
        )


def execute(cx: Interpreter, node: ast.stmt) -> None:
    match node:
        case ast.Assign(targets, value):
            result = evaluate(cx, value)
            for target in targets:
                assign(cx, target, result)
        case ast.AugAssign(target, op, value):
            _update(cx, target, getattr(operator, f"i{BINARY[type(op)]}"), value)
        case ast.AnnAssign(target, _, value):
            if value is not None:
                assign(cx, target, evaluate(cx, value))
        case ast.Return(value):
            result = evaluate(cx, value) if value else None
            if cx.frame.code is cx.code:
                cx.returns.append((cx.code.span(value or node), python_type(result)))
            cx.heap.write(cx.frame.variables, RESULT, result)
            _set_exit(cx, RETURN)
        case ast.If(test, body, orelse):
            with cx.at(test):
                _if(cx, test, body, orelse, node)
        case ast.For() | ast.While():
            _loop(cx, node)
        case ast.Expr(ast.Yield(value)):
            _yield(cx, evaluate(cx, value) if value else None)
        case ast.Expr(ast.YieldFrom(value)):
            iterate(cx, evaluate(cx, value), functools.partial(_relay, cx, cx.frame))
        case ast.Expr(value):
            cx.unused_call = cx.frame.code.span(value) if not cx.in_library else cx.unused_call
            evaluate(cx, value)
        case ast.Break() | ast.Continue():
            _set_exit(cx, BREAK if isinstance(node, ast.Break) else CONTINUE)
        case ast.Raise(exception) if exception is not None:
            _raise(cx, evaluate(cx, exception))
        case ast.Assert(test, message):

            def failure() -> None:
                _raise(cx, Deferred(AssertionError, AssertionError, (evaluate(cx, message),) if message else ()))

            cx.branch(cx.b.op("not", cx.truth(evaluate(cx, test))), failure, lambda: None)
        case ast.FunctionDef():
            decorators = [evaluate(cx, decorator) for decorator in node.decorator_list]
            function: Any = make_closure(cx, node)
            for decorator in reversed(decorators):
                function = cx.call(decorator, function)
            cx.store_name(node.name, function)
        case ast.With(items, body):
            _with(cx, [item for item in items if not _has_no_effect(cx, item)], body)
        case ast.Match(subject, cases):
            _match(cx, evaluate(cx, subject), cases, node)
        case ast.Import() | ast.ImportFrom():
            _import(cx, node)
        case ast.Delete(targets):
            for target in targets:
                _delete(cx, target)
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case _:
            cx.refuse(node, unsupported(node))


def unsupported(node: ast.stmt) -> CompileError:
    what, hint = _UNSUPPORTED.get(type(node), ("this kind of statement", "move it outside the function"))
    return CompileError(f"adlab does not support {what}", hint=hint)


def assign(cx: Interpreter, target: ast.expr, value: Any) -> None:
    match target:
        case ast.Name(name):
            cx.store_name(name, value)
        case ast.Attribute(owner, name):
            cx.set_attribute(evaluate(cx, owner), cx.frame.code.mangle(name), value)
        case ast.Subscript(container, index):
            with cx.at(target):
                cx.call(operator.setitem, evaluate(cx, container), evaluate(cx, index), value)
        case ast.Tuple(targets) | ast.List(targets):
            if isinstance(value, Either):
                cx.split(value, lambda variant: assign(cx, target, variant))
            else:
                _destructure(cx, targets, value)


def _destructure(cx: Interpreter, targets: Sequence[ast.expr], value: Any) -> None:
    star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    values = list(cx.unpack(value, len(targets) if star is None else None))
    if star is not None and len(values) >= len(targets) - 1:
        end = len(values) - (len(targets) - 1 - star)
        values[star:end] = [cx.heap.new_list(values[star:end])]
    if len(values) != len(targets):
        cx.fail(unpacking_error(len(targets), len(values)))
    for target, item in zip(targets, values, strict=True):
        assign(cx, target.value if isinstance(target, ast.Starred) else target, item)


def _update(cx: Interpreter, target: ast.expr, operation: Any, value: ast.expr) -> None:
    match target:
        case ast.Name(name):
            cx.store_name(name, cx.call(operation, cx.load_name(name), evaluate(cx, value)))
        case ast.Attribute(owner, name):
            obj, name = evaluate(cx, owner), cx.frame.code.mangle(name)
            cx.set_attribute(obj, name, cx.call(operation, cx.get_attribute(obj, name), evaluate(cx, value)))
        case ast.Subscript(container, index):
            obj, key = evaluate(cx, container), evaluate(cx, index)
            cx.call(
                operator.setitem, obj, key, cx.call(operation, cx.call(operator.getitem, obj, key), evaluate(cx, value))
            )


def _delete(cx: Interpreter, target: ast.expr) -> None:
    if isinstance(target, ast.Name):
        cx.load_name(target.id)
        cx.store_name(target.id, UNBOUND)
    elif isinstance(target, ast.Subscript):
        cx.call(operator.delitem, evaluate(cx, target.value), evaluate(cx, target.slice))
    else:
        raise CompileError("adlab does not support this `del`", hint="assign None instead")


def _raise(cx: Interpreter, exception: Any) -> None:
    if cx.in_library and isinstance(exception, Deferred) and exception.cls is CompileError:
        raise CompileError(*cx.static(exception.args, "a message"), **dict(exception.keywords))
    raise_exception(cx, exception)


def _yield(cx: Interpreter, item: Any) -> Value:
    go_on = cx.yield_to_consumer(item)
    cx.frame.variables.live = None
    _set_exit(cx, cx.b.select(go_on, ONWARD, RETURN))
    if go_on != TRUE:
        cx.heap.write(cx.frame.variables, RESULT, True)
    return go_on


def _relay(cx: Interpreter, frame: Frame, item: Any) -> Value:
    with cx.in_frame(frame):
        return _yield(cx, item)


def _loop(cx: Interpreter, node: ast.For | ast.While) -> None:
    frame = cx.frame
    live = frame.code.scope.liveness.at_head[node]
    assigned = [(frame.variables, name) for name in sorted(bound_names(node.body) & live)]
    breaks, leaves = contains(node.body, ast.Break), contains(node.body, *_LEAVES_FUNCTION)

    def trip(item: Any = None) -> Value:
        with cx.in_frame(frame), cx.at(node):
            _set_exit(cx, ONWARD)
            if isinstance(node, ast.For):
                assign(cx, node.target, item)
            frame.loop_depth += 1
            try:
                run_block(cx, node.body)
            finally:
                frame.loop_depth -= 1
            if contains(node.body, ast.Continue):
                stops = cx.b.op("gt", _exit(cx), CONTINUE) if breaks or leaves else FALSE
                _set_exit(cx, cx.b.select(stops, _exit(cx), ONWARD))
            frame.variables.live = live
            return cx.b.op("eq", _exit(cx), ONWARD)

    endless = False
    if isinstance(node, ast.For):
        iterable = cx.iterable(evaluate(cx, node.iter))
        with cx.at(node.iter):
            iterate(cx, iterable, trip, assigned)
    else:
        endless = isinstance(node.test, ast.Constant) and bool(node.test.value)

        def tested_trip(_: Value) -> Value:
            frame.variables.live = None
            go_on = cx.branch(cx.truth(evaluate(cx, node.test)), lambda: number(trip()), lambda: False)
            frame.variables.live = live
            return cx.ir(go_on)

        with cx.at(node.test):
            repeat(cx, tested_trip, assigned)
    frame.variables.live = None
    finished = cx.b.op("eq", _exit(cx), ONWARD)
    if endless and not breaks:
        _set_exit(cx, RETURN)
    elif breaks:
        _set_exit(cx, cx.b.select(cx.b.op("eq", _exit(cx), RETURN) if leaves else FALSE, RETURN, ONWARD))
    if node.orelse and not endless:

        def otherwise() -> None:
            _set_exit(cx, ONWARD)
            run_block(cx, node.orelse)

        cx.branch(finished, _arm(cx, otherwise, node), _arm(cx, lambda: None, node))


def _match(cx: Interpreter, subject: Any, cases: Sequence[ast.match_case], whole: ast.stmt) -> None:
    if not cases:
        return
    case = cases[0]
    cx.frame.variables.live = None
    fits = matches(cx, case.pattern, subject)
    if (guard := case.guard) is not None:
        fits = cx.ir(cx.branch(fits, lambda: number(cx.truth(evaluate(cx, guard))), lambda: False))
    cx.branch(
        fits,
        _arm(cx, lambda: run_block(cx, case.body), whole),
        _arm(cx, lambda: _match(cx, subject, cases[1:], whole), whole),
    )


def _has_no_effect(cx: Interpreter, item: ast.withitem) -> bool:
    call = item.context_expr
    if not isinstance(call, ast.Call) or item.optional_vars is not None:
        return False
    if not any(evaluate(cx, call.func) is manager for manager in _WITHOUT_EFFECT):
        return False
    if any(isinstance(keyword.value, ast.Constant) and keyword.value.value == "raise" for keyword in call.keywords):
        raise CompileError("compiled code cannot raise on a floating-point warning", hint="test with `np.isfinite`")
    return True


def _with(cx: Interpreter, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
    """An exception leaves compiled code at once, so `__exit__` runs only when the body ends without one."""
    managers = []
    for item in items:
        managers.append(evaluate(cx, item.context_expr))
        entered = cx.call(cx.get_attribute(managers[-1], "__enter__"))
        if item.optional_vars is not None:
            assign(cx, item.optional_vars, entered)
    run_block(cx, body)
    for manager in reversed(managers):
        cx.unused_call = cx.b.site.span
        cx.call(cx.get_attribute(manager, "__exit__"), None, None, None)


def _import(cx: Interpreter, node: ast.Import | ast.ImportFrom) -> None:
    names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
    try:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                module = __import__(node.module or "", cx.frame.code.namespace, None, [alias.name], node.level)
                cx.store_name(alias.asname or alias.name, cx.get_attribute(module, alias.name))
            else:
                module, top = importlib.import_module(alias.name), alias.name.partition(".")[0]
                cx.store_name(alias.asname or top, module if alias.asname else importlib.import_module(top))
    except ImportError as error:
        cx.fail(error)
    finally:
        for name in () if cx.in_library else names:
            if name not in sys.modules or not is_foreign(sys.modules[name]):
                cx.read_place(Place.of(sys.modules, name))  # It may be imported afresh, or at last.
