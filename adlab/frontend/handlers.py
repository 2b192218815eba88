"""`raise`, `try` and `with`, on the throws and catches of `unwinding.py`."""

from __future__ import annotations

import ast
import operator
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from adlab.boundary.strictness import require_lenient
from adlab.boundary.to_python import rebuild
from adlab.boundary.watch.outside_state import enter_manager, exit_manager
from adlab.frontend.blocks import ONWARD, RESULT, arm, exit_of, run_block, set_exit, unless_leaving
from adlab.frontend.control_flow import TRUE
from adlab.frontend.expressions import evaluate
from adlab.frontend.host import IGNORED, call_python
from adlab.frontend.iteration import run_generator
from adlab.frontend.objects.attributes import with_link
from adlab.frontend.targets import assign
from adlab.frontend.unwinding import Raised
from adlab.ir.core import Value
from adlab.ir.errors import CompileError
from adlab.values.abstract import CONTENT, UNBOUND, Deferred, Either, Managed, Obj, Opaque, python_type
from adlab.values.exceptions import Diverged
from adlab.values.templates import CallDescriber

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter


def execute_raise(cx: Interpreter, node: ast.Raise) -> None:
    if node.exc is None:
        if not cx.handling:
            # Refused only when it is reached, since Python could not run it either: the handler is not Python's.
            problem = "a bare `raise` must stand inside its `except` clause"
            cx.refuse_if_reached(problem, "pass the exception in, and raise it by name")
        cx.throw(cx.handling)
    exception = _instance(cx, evaluate(cx, node.exc))
    if cx.in_library and python_type(exception) is CompileError:
        raise CompileError(*cx.static(exception.args, "a message"), **dict(exception.keywords))
    if not isinstance(node.exc, ast.Name) or isinstance(evaluate(cx, node.exc), type):
        exception = in_context(cx, exception)
    if node.cause is not None:
        cause = _instance(cx, evaluate(cx, node.cause))
        cx.each_class(cause, lambda one, cls: _require_cause(cx, cls))
        exception = _linked(cx, exception, "__cause__", cause)
    cx.each_class(exception, lambda one, _: raise_exception(cx, one))


def _instance(cx: Interpreter, value: Any) -> Any:
    return cx.each_class(value, lambda one, _: cx.call(one) if isinstance(one, type) else one)


def _require_cause(cx: Interpreter, cls: type) -> None:
    if not issubclass(cls, BaseException | None):
        cx.fail(TypeError("exception causes must derive from BaseException"))


def in_context(cx: Interpreter, exception: Any) -> Any:
    """A new exception remembers the one that is being handled."""
    return _linked(cx, exception, "__context__", _unlinked(cx, cx.handling.exception)) if cx.handling else exception


def rethrow_from_callee(cx: Interpreter, raised: Any) -> None:
    """A callee is compiled with no knowledge of what its caller is handling."""

    def link(one: Any, cls: type) -> Any:
        has_own = "__context__" in one.fields if isinstance(one, Obj) else getattr(one, "function", None) is with_link
        may_be_same = cx.handling is not None and cls is python_type(cx.handling.exception)
        return one if has_own or may_be_same else in_context(cx, one)

    def throw(one: Raised) -> None:
        cx.throw(Raised(cx.each_class(one.exception, link), one.at) if cx.handling else one)

    cx.if_raised(raised, throw, lambda: None)


@contextmanager
def _handling(cx: Interpreter, raised: Raised | None) -> Iterator[None]:
    outer, cx.handling = cx.handling, raised or cx.handling
    try:
        yield
    finally:
        cx.handling = outer


def _unlinked(cx: Interpreter, exception: Any) -> Any:
    """Without its own context, or a recursion's exceptions would nest for ever."""
    if isinstance(exception, Obj):
        return cx.heap.new(exception.cls, {key: v for key, v in exception.fields.items() if key != "__context__"})
    is_linked = isinstance(exception, Deferred) and exception.function is with_link
    return cx.each_class(exception.args[0], lambda one, _: _unlinked(cx, one)) if is_linked else exception


def _linked(cx: Interpreter, exception: Any, name: str, other: Any) -> Any:
    def link(one: Any, cls: type) -> Any:
        if not isinstance(one, Obj):
            return Deferred(cls, with_link, (one, name, other))
        cx.heap.write(one, name, other)
        return one

    return cx.each_class(exception, link)


def raise_exception(cx: Interpreter, exception: Any) -> NoReturn:
    cls = python_type(exception)
    if not issubclass(cls, BaseException):
        cx.fail(TypeError("exceptions must derive from BaseException"))
    if cx.is_thrown(cls, is_certain=True):
        cx.throw(Raised(exception, cx.b.site.span))
    abort(cx, exception)


def abort(cx: Interpreter, exception: Any) -> NoReturn:
    """End the run with this exception, passing over every handler."""
    template = CallDescriber().describe(exception)
    cx.inputs.dependencies.held.append(template)
    args = [cx.ir(False), *cx.flatten(template, exception)]
    cx.b.emit("check", args, error=lambda *leaves: rebuild(template, iter(leaves), []))
    raise Diverged


def execute_try(cx: Interpreter, node: ast.Try) -> None:
    def guarded() -> None:
        cx.catch(
            _guarded(cx, node.body),
            lambda raised: arm(cx, lambda: _handle(cx, raised, node.handlers), last)(),
            lambda _: arm(cx, lambda: unless_leaving(cx, node.orelse) if node.orelse else None, last)(),
            has_except=bool(node.handlers),
        )

    def cleanup(raised: Raised | None) -> None:
        """A jump out of `finally` overrides the one that led there."""
        pending, result = exit_of(cx), cx.frame.variables.fields[RESULT]

        def resume() -> None:
            set_exit(cx, pending)
            cx.heap.write(cx.frame.variables, RESULT, result)
            cx.rethrow(raised)

        set_exit(cx, ONWARD)
        with _handling(cx, raised):
            run_block(cx, node.finalbody)
        cx.branch(cx.b.op("eq", exit_of(cx), ONWARD), arm(cx, resume, node), arm(cx, lambda: None, node))
        cx.frame.variables.live = cx.frame.code.scope.liveness.after[node]

    cx.inputs.dependencies.has_handlers = True
    last = (node.orelse or node.body)[-1]
    if node.finalbody:
        cx.catch(_guarded(cx, node.body, guarded), cleanup, lambda _: cleanup(None))
    else:
        guarded()


def _guarded(cx: Interpreter, body: Sequence[ast.stmt], run: Callable[[], None] | None = None) -> Callable[[], None]:
    """What is live after the body includes all that its handlers read, however it ends."""
    frame = cx.frame

    def guarded() -> None:
        try:
            run() if run else run_block(cx, body)
        finally:
            frame.variables.live = frame.code.scope.liveness.after[body[-1]]

    return guarded


def _handle(cx: Interpreter, raised: Raised, handlers: Sequence[ast.ExceptHandler]) -> None:
    def dispatch(exception: Any, cls: type) -> None:
        handler = next((handler for handler in handlers if _catches(cx, handler, cls)), None)
        if handler is None:
            cx.throw(Raised(exception, raised.at))
        arm(cx, lambda: run(handler, exception), handler.body[-1])()

    def run(handler: ast.ExceptHandler, exception: Any) -> None:
        set_exit(cx, ONWARD)
        if handler.name:
            cx.store_name(handler.name, exception)
        with _handling(cx, Raised(exception, raised.at)):
            run_block(cx, handler.body)
        if handler.name:
            cx.store_name(handler.name, UNBOUND)

    cx.each_class(raised.exception, dispatch)


def _catches(cx: Interpreter, handler: ast.ExceptHandler, cls: type) -> bool:
    if handler.type is None:
        return True
    classes = cx.static(evaluate(cx, handler.type), "the class to catch")
    listed = classes if isinstance(classes, tuple) else (classes,)
    if not all(isinstance(one, type) and issubclass(one, BaseException) for one in listed):
        cx.fail(TypeError("catching classes that do not inherit from BaseException is not allowed"))
    return any(one in cls.__mro__ for one in listed)


def execute_with(cx: Interpreter, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
    if not items:
        return run_block(cx, body)
    item, frame = items[0], cx.frame
    if _only_silences(cx, item):
        return execute_with(cx, items[1:], body)

    def run(entered: Any) -> None:
        if item.optional_vars is not None:
            assign(cx, item.optional_vars, entered)
        execute_with(cx, items[1:], body)

    def cancel_jump(raised: Raised) -> None:
        set_exit(cx, ONWARD)
        cx.throw(raised)

    def inside(entered: Any) -> None:
        with cx.in_frame(frame):
            cx.catch(_guarded(cx, body, lambda: run(entered)), cancel_jump)

    def manage(manager: Any) -> None:
        if isinstance(manager, Either):
            cx.split(manager, manage)
        elif isinstance(manager, Managed):
            _inside_generator(cx, manager, inside)
        else:
            _inside_manager(cx, manager, inside, is_named=item.optional_vars is not None)
        frame.variables.live = frame.code.scope.liveness.after[body[-1]]

    cx.inputs.dependencies.has_handlers = True
    manage(evaluate(cx, item.context_expr))


def _only_silences(cx: Interpreter, item: ast.withitem) -> bool:
    """Compiled code gives no floating-point warnings, so `np.errstate` has nothing to silence there."""
    call = item.context_expr
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name | ast.Attribute)) or item.optional_vars:
        return False
    names = (node for node in ast.walk(call.func) if isinstance(node, ast.expr))
    if not all(isinstance(node, ast.Name | ast.Attribute) for node in names) or not all(k.arg for k in call.keywords):
        return False
    if evaluate(cx, call.func) is not np.errstate:
        return False
    require_lenient(np.errstate, [evaluate(cx, keyword.value) for keyword in call.keywords])
    return True


def _inside_manager(cx: Interpreter, manager: Any, body: Callable[[Any], None], is_named: bool) -> None:
    cls, site = python_type(manager), cx.b.site
    if not (hasattr(cls, "__enter__") and hasattr(cls, "__exit__")):
        cx.fail(TypeError(f"'{cls.__name__}' object does not support the context manager protocol"))

    def leave(*details: Any) -> Any:
        if isinstance(manager, Opaque):
            return call_python(cx, exit_manager, [manager, *details], {})
        return cx.call(cx.get_attribute(manager, "__exit__"), *details)

    def on_error(raised: Raised) -> None:
        def offer(exception: Any, cls: type) -> None:
            cx.b.site, cx.unused_call = site, None
            with _handling(cx, Raised(exception, raised.at)):
                swallows = cx.truth(leave(cls, exception, Deferred(types.TracebackType, _some_traceback, ())))
            cx.branch(swallows, lambda: None, lambda: cx.throw(Raised(exception, raised.at)))

        cx.each_class(raised.exception, offer)

    def on_result(_: None) -> None:
        cx.b.site, cx.unused_call = site, site.span
        leave(None, None, None)
        cx.unused_call = None

    if isinstance(manager, Opaque):
        entered = call_python(cx, enter_manager, [manager], {}, expect=None if is_named else IGNORED)
    else:
        entered = cx.call(cx.get_attribute(manager, "__enter__"))
    cx.catch(lambda: body(entered), on_error, on_result)


def _some_traceback() -> types.TracebackType:
    """Compiled code has no frames, but `__exit__` may ask whether it was given any."""
    return types.TracebackType(None, sys._getframe(), 0, 0)


def _inside_generator(cx: Interpreter, manager: Managed, body: Callable[[Any], None]) -> None:
    """The body runs at the `yield`, so what it throws meets the generator's own handlers."""
    has_yielded = cx.heap.new_cell(False)

    def require(wanted: bool, message: str) -> None:
        cx.check(cx.truth(cx.call(operator.eq, has_yielded.fields[CONTENT], wanted)), lambda: RuntimeError(message))

    def at_yield(entered: Any) -> Value:
        require(False, "generator didn't stop")
        cx.heap.write(has_yielded, CONTENT, True)
        body(entered)
        return TRUE

    run_generator(cx, manager.generator, at_yield)
    require(True, "generator didn't yield")
