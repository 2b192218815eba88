"""Calls back into CPython, for code that adlab cannot compile and that needs no derivative.

The type of such a call's result cannot be known without making the call, and making it early would
repeat its side effects. So the first compile ends the path at the call. When a run gets there it notes
the type in the `Profile` and raises `NewType`; the program is compiled again, and is run again with the
calls that were already made answered from a log.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.frontend.guesses import guess_result
from adlab.frontend.outside import PythonDescriber, array_type, element_template, is_array, number_hole
from adlab.frontend.profile import NewType, Question
from adlab.frontend.rebuild import can_rebuild, rebuild
from adlab.frontend.registry import as_seen
from adlab.frontend.signals import Diverged
from adlab.frontend.templates import (
    CallDescriber,
    Fresh,
    Grow,
    Hole,
    Known,
    Parts,
    Template,
    Union,
    family,
    hole_types,
    join,
)
from adlab.frontend.values import ITEMS, Generator, Num, Obj, Opaque, python_type
from adlab.ir.core import Value
from adlab.ir.errors import CompileError
from adlab.ir.ops import HostCall
from adlab.ir.types import OBJECT, Array, List, Scalar, Type

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

IGNORED = Known.of(None)
"""As the expected result: whatever the call returns is dropped."""
_RARE = Known.of("rare")


def call_python(
    cx: Interpreter,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    refusal: CompileError | None = None,
    *,
    expect: Template | None = None,
    pure: bool = False,
    also_reads: Sequence[Any] = (),
) -> Any:
    """`also_reads` are values that the call can reach by other ways, and so may depend on."""
    name, span = name_of(function), cx.b.site.span
    refusal = refusal or CompileError(
        f"adlab cannot differentiate `{name}`",
        hint="write it with arithmetic and the supported NumPy functions, or keep differentiated values out of it",
    )
    refusal.at = refusal.at or span
    args = [cx.call(list, arg) if _is_own_iterator(arg) else arg for arg in args]
    describer, call = CallDescriber(), (function, tuple(args), tuple(kwargs.items()), tuple(also_reads))
    template = describer.describe(call)
    if not can_rebuild(template):
        raise refusal
    if expect is None and cx.is_unused_call():
        expect = IGNORED
    refusal.__traceback__ = refusal.__context__ = None  # Their frames hold the user's arrays, and the IR outlives them.
    cx.inputs.receipt.held.append(template)
    result = expect or _expected(cx, (span, template)) or guess_result(function, args, kwargs)
    has_objects = any(isinstance(obj, Obj) for obj in describer.objects)

    def run(*leaves: Any) -> Any:
        objects: list[Any] = []
        target, positional, keywords, _ = rebuild(template, iter(leaves), objects)
        before = _state(objects) if has_objects else None
        returned = target(*positional, **dict(keywords))
        if has_objects and _state(objects) != before:
            problem = f"`{name}` runs in Python on a copy of a list, dict or object, and changed it"
            raise CompileError(problem, at=span, hint="have it return the new value instead", notes=[refusal.problem])
        return _Returned(returned, sys.getrefcount(returned) <= 2)

    def unpack(returned: _Returned) -> list[Any]:
        if expect == IGNORED:
            return []
        seen = _describe_result(returned.value, returned.is_unshared)
        if expect is None and (result is None or join(result, seen) != result):
            raise NewType((span, template), seen, refusal)
        assert result is not None
        return _result_leaves(result, returned.value)

    host = HostCall(name, run, unpack, refusal, pure, not pure and function is not print, is_untyped=result is None)
    results = cx.b.emit("host", cx.flatten(template, call), hole_types(result) if result else [], call=host).results
    if result is None:
        raise Diverged
    return cx.build(result, iter(results))


def _is_own_iterator(value: Any) -> bool:
    return isinstance(value, Generator) or (isinstance(value, Obj) and as_seen(value.cls) is Iterator)


def _expected(cx: Interpreter, question: Question) -> Any:
    answer = cx.inputs.receipt.answers[question] = cx.specialiser.profile.expected(question)
    cx.specialiser.answers.append((question, answer))
    return answer


def observe(cx: Interpreter, value: Num, refusal: CompileError) -> int:
    """An integer that nothing known when compiling determines, taken to be what it was in the last run."""
    question = cx.b.site.span, None
    expected: int | None = _expected(cx, question)

    def note(seen: int) -> list[Any]:
        raise NewType(question, seen, refusal)

    call = HostCall("observe", int, note, refusal, True, True, is_untyped=expected is None)
    _stop_if(cx, cx.ir(True) if expected is None else cx.b.op("ne", value.ir, expected), call, value.ir)
    assert expected is not None
    return expected


def can_rule_out(cx: Interpreter, rare: Value) -> bool:
    """True until a run meets the `rare` condition, which stops it to be compiled again."""
    question = cx.b.site.span, _RARE
    if _expected(cx, question) is not None:
        return False
    refusal = CompileError("adlab cannot differentiate a test")

    def note(_: bool) -> list[Any]:
        raise NewType(question, _RARE, refusal)

    _stop_if(cx, rare, HostCall("observe", bool, note, refusal, True, True), rare)
    return True


def _stop_if(cx: Interpreter, condition: Value, call: HostCall, observed: Value) -> None:
    def stop() -> None:
        cx.b.emit("host", [observed], call=call)
        raise Diverged

    cx.branch(condition, stop, lambda: None)


class _Returned:
    """An array that Python still holds comes back read-only, since a write to the copy would be lost."""

    def __init__(self, value: Any, is_unshared: bool) -> None:
        base = getattr(value, "base", None) if is_array(value) else None
        self.value, self.is_unshared = value, is_unshared and (base is None or sys.getrefcount(base) <= 3)


def raise_exception(cx: Interpreter, exception: Any) -> None:
    template = CallDescriber().describe(exception)
    cx.inputs.receipt.held.append(template)

    def error(*leaves: Any) -> BaseException:
        made = rebuild(template, iter(leaves), [])
        return made() if isinstance(made, type) else made  # type: ignore[no-any-return]

    cx.check(cx.ir(False), error, *cx.flatten(template, exception))


def name_of(function: Any) -> str:
    inner = getattr(function, "function", None) or getattr(function, "code", None) or function
    name = getattr(inner, "__qualname__", None) or getattr(inner, "__name__", None) or getattr(inner, "name", None)
    return name if isinstance(name, str) and not isinstance(inner, Opaque) else python_type(inner).__name__


def _state(objects: list[Any]) -> tuple[Template, list[str]]:
    describer = PythonDescriber()
    template = describer.describe(tuple(objects))
    copies = set(map(id, objects))  # A set or a deque among them is a leaf, which would hide what it holds.
    return template, [
        repr(leaf) if np.isscalar(leaf) or isinstance(leaf, list) or id(leaf) in copies else str(id(leaf))
        for leaf in describer.leaves
    ]


def _describe_result(value: Any, is_unshared: bool) -> Template:
    if value is None:
        return IGNORED
    if (hole := number_hole(value)) is not None:
        return hole
    if is_array(value):
        type_ = array_type(_dense(value))
        return Hole(Array(type_.element, type_.shape, type_.order, type_.rank, type_.writable and is_unshared))
    if isinstance(value, tuple) and (type(value) is tuple or hasattr(value, "_fields")):
        return Parts(
            type(value), tuple(_describe_result(part, is_unshared and sys.getrefcount(part) <= 3) for part in value)
        )
    if type(value) is list and is_unshared and value and (element := element_template(value)) is not None:
        return Fresh(list, (ITEMS,), (Grow(element),))
    return Hole(OBJECT, cls=type(value))


def _dense(array: Any) -> Any:
    return np.asarray(array, array.dtype.newbyteorder("="), "K" if array.flags.forc else "C")


def _result_leaves(template: Template, value: Any) -> list[Any]:
    if isinstance(template, Union):
        families = [family(variant) for variant in template.variants]
        own = (family(_describe_result(value, unshared)) for unshared in (True, False))
        tag = next(families.index(kind) for kind in own if kind in families)
        parts = [
            _result_leaves(v, value) if k == tag else list(map(_blank, hole_types(v)))
            for k, v in enumerate(template.variants)
        ]
        return [tag, *(leaf for part in parts for leaf in part)]
    if isinstance(template, Parts):
        return [leaf for part, inner in zip(template.parts, value, strict=True) for leaf in _result_leaves(part, inner)]
    if isinstance(template, Hole) and isinstance(template.type, Array):
        # The pool copies the bytes, so they must already lie as the type says.
        order = template.type.order
        return [np.asarray(np.transpose(value, order), template.type.element.dtype, "C").transpose(np.argsort(order))]
    if isinstance(template, Hole) and isinstance(template.type, Scalar):
        return [template.type.dtype.type(value)]
    return [] if isinstance(template, Known) else [value]


def _blank(type_: Type) -> Any:
    if isinstance(type_, Array):
        return np.zeros([0] * type_.rank, type_.element.dtype)
    return [] if isinstance(type_, List) else 0
