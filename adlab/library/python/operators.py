"""Python's operators, sent to the right kind of operand."""

from __future__ import annotations

import array
import copy
import functools
import math
import operator
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adlab.boundary.from_python import has_own_methods, is_foreign
from adlab.frontend.expressions import text
from adlab.frontend.fallbacks import is_not_imitated
from adlab.frontend.host import IGNORED, call_python
from adlab.frontend.real_iterators import ask_for_real, is_own_iterator
from adlab.ir.errors import CompileError
from adlab.ir.ops import SCALAR_OPS, Effect
from adlab.ir.types import BOOL, F64, INT
from adlab.library import ufuncs
from adlab.library.broadcasting import assign
from adlab.library.core import Cx
from adlab.library.python.comparisons import is_or_equals
from adlab.library.python.entries import refuse_if_reached
from adlab.library.python.numbers import compare_exactly, python_arithmetic
from adlab.values.abstract import (
    Arr,
    Deferred,
    Either,
    Frozen,
    Num,
    Obj,
    Opaque,
    Range,
    is_inner_list,
    is_static,
    list_items,
    number,
    number_type,
    python_type,
)
from adlab.values.exceptions import Restart
from adlab.values.hooks import numpys_hook
from adlab.values.registry import Intrinsic, as_seen, foldable, implements, intrinsic
from adlab.values.templates import Hole, exactly

_ARITHMETIC: dict[str, Any] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "matmul": np.matmul, "lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}
_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"},
    **{"lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}
_UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
_SCALAR_PRIORITY = np.float64().__array_priority__
_PLAIN_SEQUENCES = (array.array, deque, list, memoryview)
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _is_numeric(value: Any) -> bool:
    return isinstance(value, Arr) or number_type(value) is not None


def _is_sequence(value: Any) -> bool:
    if isinstance(value, Opaque | Obj) and as_seen(value.cls) in _PLAIN_SEQUENCES:
        return True
    return isinstance(value, tuple | range | Range) or list_items(value) is not None


def _in_python(cx: Cx, function: Any, operands: tuple[Any, ...], **options: Any) -> Any:
    cls = next(python_type(x) for x in operands if isinstance(x, Opaque | Deferred))
    hint = "convert it first, with `float`, `np.asarray` or `.to_numpy()`"
    return call_python(
        cx,
        function,
        operands,
        {},
        CompileError(f"adlab cannot differentiate through a `{cls.__name__}`", hint=hint),
        **options,
    )


def _reflected(name: str) -> str:
    return f"__{_MIRRORED.get(name, f'r{name}')}__"


def _operate(cx: Cx, name: str, ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    kinds = [number_type(operand) for operand in operands]
    if all(kind is not None and kind[1] for kind in kinds) and name != "matmul":
        if name in _COMPARISONS and {kind[0] for kind in kinds if kind} == {INT, F64}:
            return compare_exactly(cx, name, operands)
        return python_arithmetic(cx, ufunc, operands)
    left, right = operands[0], operands[-1]
    if all(
        kind is not None and (kind[1] or getattr(x, "may_be_weak", False))
        for x, kind in zip(operands, kinds, strict=True)
    ):
        return _operate_ambiguously(cx, name, ufunc, operands)
    has_array = isinstance(left, Arr) or isinstance(right, Arr)
    if all(_is_numeric(x) or (has_array and _is_sequence(x)) for x in operands):
        return cx.call(ufunc, *operands) if name == "matmul" else ufuncs.apply(cx, ufunc, *operands)
    if python_type(left) is str and (name == "mod" or (name == "add" and python_type(right) is str)):
        return text(getattr(operator, name), left, right)
    if name == "mul" and {python_type(left), python_type(right)} == {str, int}:
        return text(operator.mul, left, right)
    if any(isinstance(x, Opaque | Deferred) for x in operands):
        # To learn each result's type would take a compile for each string that a key is compared with.
        compares_text = name in _MIRRORED and python_type(left) is python_type(right) is str
        known = {"expect": Hole(BOOL, weak=True), "effect": Effect.NONE} if compares_text else {}
        return _in_python(cx, getattr(operator, f"__{name}__"), operands, **known)
    if python_type(left).__module__ == "numpy" and _is_taken_by_numpy(left, python_type(right)):
        return cx.call(ufunc, *operands)
    reflected = _reflected(name)
    turns = [(left, f"__{name}__", operands[1:]), (right, reflected, operands[:-1])][: len(operands)]
    base, derived = python_type(left), python_type(right)
    if base in derived.__mro__[1:] and (not is_foreign(derived) or has_own_methods(derived)):
        overrides = getattr(derived, reflected, None) is not getattr(base, reflected, None)
        turns = turns[::-1] if overrides or name in _MIRRORED else turns
    return _by_methods(cx, turns, lambda: _by_default(cx, name, ufunc, operands))


def _is_taken_by_numpy(left: Any, cls: type) -> bool:
    """Otherwise the right operand has its turn. A scalar ends by giving it one, unless it can be read as an array."""
    if hasattr(cls, "__array_ufunc__") or not has_own_methods(cls):
        return getattr(cls, "__array_ufunc__", None) is not None
    is_array_like = (
        hasattr(cls, "__array__")
        or numpys_hook(cls) is not None
        or (hasattr(cls, "__len__") and hasattr(cls, "__getitem__"))
    )
    if getattr(cls, "__array_priority__", -math.inf) > (0 if isinstance(left, Arr) else _SCALAR_PRIORITY):
        return False
    if isinstance(left, Arr) and left.rank and not is_array_like:
        problem = f"NumPy would apply this operator to the `{cls.__name__}` and each element, for an array of objects"
        raise CompileError(problem, hint="give the class `__array_ufunc__ = None`, for its method to get the array")
    return is_array_like


def _by_methods(cx: Cx, turns: list[tuple[Any, str, tuple[Any, ...]]], otherwise: Callable[[], Any]) -> Any:
    """The first result that is not `NotImplemented`."""
    if not turns:
        return otherwise()
    (owner, special, others), *rest = turns

    def settle(result: Any) -> Any:
        if isinstance(result, Either) and any(variant is NotImplemented for variant in result.variants):
            return cx.split(result, settle)
        if result is NotImplemented:
            return _by_methods(cx, rest, otherwise)
        return cx.call(operator.not_, result) if is_negated else result

    found = cx.special_method(owner, special)
    if is_negated := found is None and special == "__ne__" and has_own_methods(python_type(owner)):
        found = cx.special_method(owner, "__eq__")  # As `object.__ne__` does.
    return settle(NotImplemented if found is None else cx.call(found, *others))


def _by_default(cx: Cx, name: str, ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    left, right = operands[0], operands[-1]
    if any(issubclass(python_type(x), np.generic) for x in operands) and any(map(_is_sequence, operands)):
        if name == "mul" and any(python_type(x) in (list, tuple) for x in operands):
            cx.fail(TypeError("can't multiply sequence by non-int"))
        return ufuncs.apply(cx, ufunc, *operands)
    is_elementwise = name in ("eq", "ne") and any(isinstance(x, Arr) for x in operands)
    if name == "ne" and not is_elementwise:
        return number(cx.b.op("not", cx.truth(cx.call(operator.eq, left, right))))
    names = " and ".join(f"'{as_seen(python_type(x)).__name__}'" for x in operands)
    is_for_python = is_elementwise or any(isinstance(x, bytes) for x in operands)
    if is_for_python or is_not_imitated(left, f"__{name}__") or is_not_imitated(right, _reflected(name)):
        problem = f"adlab does not support `{_SYMBOLS.get(name, name)}` for {names}"
        refusal = CompileError(problem, hint="write it out with a loop")
        return call_python(cx, getattr(operator, f"__{name}__"), operands, {}, refusal)
    if name == "eq":
        return _is(cx, left, right)
    for array_ in (x for x in operands if isinstance(x, Arr)):
        cx.call(_refuse_if_empty, array_)
    if name in _MIRRORED:
        cx.fail(TypeError(f"'{_SYMBOLS[name]}' not supported between instances of {names}"))
    cx.fail(TypeError(f"unsupported operand type(s) for {_SYMBOLS.get(name, name)}: {names}"))


def _refuse_if_empty(a: Any) -> None:
    """NumPy tries the operator on each element, so with none it finds nothing wrong."""
    if a.size == 0:
        refuse_if_reached("NumPy would give an empty array of objects here", "use the operator with numbers")


def _operate_ambiguously(cx: Cx, name: str, ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    """Python's numbers raise on a division by zero and NumPy's do not, and here it is not known which these are."""
    if name in ("truediv", "floordiv", "mod"):
        problem = "this divides by zero, and a number here is Python's on some paths and NumPy's on others"
        refusal = CompileError(
            problem, at=cx.b.site.span, hint="make it one or the other, with `float` or `np.float64`"
        )
        cx.check(cx.truth(operands[1]), functools.partial(copy.copy, refusal))
    result = cx.call(ufunc, *operands) if name == "matmul" else ufuncs.apply(cx, ufunc, *operands)
    return replace(result, may_be_weak=True) if isinstance(result, Num) and name in (*_ARITHMETIC, *_UNARY) else result


def _register(name: str, ufunc: np.ufunc) -> None:
    def plain(cx: Cx, *operands: Any) -> Any:
        return _operate(cx, name, ufunc, operands)

    def in_place(cx: Cx, left: Any, right: Any) -> Any:
        if isinstance(left, Opaque):
            return _in_python(cx, getattr(operator, f"i{name}"), (left, right))
        if isinstance(left, Arr) and name == "matmul":
            assign(cx, left, plain(cx, left, right))
            return left
        if isinstance(left, Arr):
            return ufuncs.apply(cx, ufunc, left, right, out=left)
        turns: list[Any] = [(left, f"__i{name}__", (right,))] if isinstance(left, Obj) else []
        return _by_methods(cx, turns, lambda: plain(cx, left, right))

    functions = {getattr(operator, f"__{name}__"): plain} | (
        {getattr(operator, f"i{name}"): in_place} if name in _ARITHMETIC else {}
    )
    for function, emit in functions.items():
        implements(function)(Intrinsic(emit, looks_inside=False))
        foldable(function)


for _name, _ufunc in (_ARITHMETIC | _COMPARISONS | _UNARY).items():
    _register(_name, _ufunc)
foldable(
    abs, bool, len, operator.getitem, operator.contains, operator.not_, operator.truth, operator.is_, operator.is_not
)


@implements(divmod)
@intrinsic
def _divmod(cx: Cx, x: Any, y: Any) -> Any:
    if _is_numeric(x) and _is_numeric(y):
        return cx.call(operator.floordiv, x, y), cx.call(operator.mod, x, y)
    if isinstance(x, Opaque) or isinstance(y, Opaque):
        return _in_python(cx, divmod, (x, y))
    turns: list[Any] = [(x, "__divmod__", (y,)), (y, "__rdivmod__", (x,))]
    return _by_methods(cx, turns, lambda: call_python(cx, divmod, (x, y), {}))


@implements(abs)
def _abs(x: Any) -> Any:
    return operator.abs(x)


def _is(cx: Cx, left: Any, right: Any) -> Any:
    for flag, other in ((left, right), (right, left)):
        if isinstance(flag, Num) and python_type(flag) is bool and isinstance(other, bool):
            return number(cx.b.op("eq", flag.ir, other))
    if left is right or (isinstance(left, Opaque) and left == right):
        return True
    if isinstance(left, Arr) and isinstance(right, Arr):
        # A view that changes nothing, such as `a[:]`, is a new `Arr` with the same IR.
        is_new = all(x.ir.made_by("alloc", "tabulate") for x in (left, right))
        is_view = left == right and not left.ir.made_by("load")  # Or else one item of a list, read twice.
        if is_new or is_view or (left.element, left.rank) != (right.element, right.rank):
            return False
        return cx.call(_is_same_array, left, right)
    if not cx.in_library and is_own_iterator(right):
        ask_for_real(cx, left, "it is compared with `is`")
    cls = python_type(left)
    if cls is not python_type(right):
        return False
    if issubclass(cls, BaseException) and not (isinstance(left, Opaque) and isinstance(right, Opaque)):
        # A throw copies its exception, so Python could not tell either.
        problem = "adlab cannot tell whether two exceptions are one object"
        cx.refuse_if_reached(problem, "compare their `args`")
    if isinstance(left, Obj) or isinstance(right, Obj):
        _require_two_objects(cx, *((left, right) if isinstance(left, Obj) else (right, left)))
        return False
    if isinstance(left, Opaque) or isinstance(right, Opaque):
        return _in_python(cx, operator.is_, (left, right), expect=Hole(BOOL, weak=True))
    # A tuple is made anew at each call and join, so two that are alike may be one.
    if is_static((left, right)) and not (isinstance(left, tuple) and exactly(left) == exactly(right)):
        return False
    if left != right and all(
        isinstance(x, Num) and x.ir.scalar.is_inexact and x.ir.made_by(*SCALAR_OPS) for x in (left, right)
    ):
        return False  # Each piece of arithmetic makes a new object.
    if number_type(left) and (is_static(left) or is_static(right)):
        return cx.call(_is_constant, left, right)
    raise CompileError(
        f"adlab cannot tell whether two `{cls.__name__}` values are one object",
        hint="pass a flag instead",
    )


_overlaps = Intrinsic(lambda cx, a, b: number(cx.b.pure("overlaps", [a.ir, b.ir], BOOL)))
_is_writable = Intrinsic(lambda cx, a: a.ir.array.writable)


def _is_constant(a: Any, b: Any) -> Any:
    """As in `x is np.nan`."""
    if a == b or (a != a and b != b):
        refuse_if_reached("adlab cannot tell whether two equal numbers are one object", "use `==`, or `math.isnan`")
    return False


def _is_same_array(a: Any, b: Any) -> Any:
    """Two views of the whole of one array count as one."""
    if a.shape != b.shape or a.strides != b.strides:
        return False
    corner = (*(slice(1) for _ in a.shape), ...)
    is_same = _overlaps(a[corner], b[corner])
    if not (is_same or (a.size and _is_writable(a) and _is_writable(b))):  # A read-only one may be our own copy.
        refuse_if_reached("adlab cannot tell whether two empty or read-only arrays are one object", "pass a flag")
    return is_same


def _require_two_objects(cx: Cx, obj: Obj, other: Any) -> None:
    """Once an object has been copied, or put in a growing list, several values may stand for it."""
    if isinstance(other, Opaque) and (obj.frozen or is_inner_list(obj)):
        problem = f"adlab cannot tell whether this `{obj.cls.__name__}` is the one that Python holds a copy of"
        cx.refuse_if_reached(problem, "compare what they hold")
    if is_inner_list(obj) and is_inner_list(other):
        cx.refuse_if_reached("adlab cannot tell whether two lists in a growing list are one", "compare their positions")
    if isinstance(other, Obj) and obj.frozen & other.frozen & Frozen.BY_COMPILED_CODE:
        raise Restart.keeping_objects(obj.cls)


implements(operator.is_)(Intrinsic(_is))


@implements(operator.is_not)
def _is_not(left: Any, right: Any) -> Any:
    return not operator.is_(left, right)


@implements(operator.not_)
def _not(value: Any) -> Any:
    return not value


@implements(bool, operator.truth)
@intrinsic
def _bool(cx: Cx, value: Any) -> Any:
    if number_type(value) is not None:
        return number(cx.ir(value, BOOL))
    if isinstance(value, Opaque | Deferred):
        return _in_python(cx, bool, (value,), expect=Hole(BOOL, weak=True))
    if (special := cx.special_method(value, "__bool__") or cx.special_method(value, "__len__")) is not None:
        return number(cx.truth(cx.call(special)))
    return bool(value) if is_static(value) else True


def _protocol(function: Any, special: str, complaint: str, **options: Any) -> None:
    """An operator that is just a method of its first operand."""

    def emit(cx: Cx, receiver: Any, *args: Any) -> Any:
        if isinstance(receiver, Opaque | Deferred):
            return _in_python(cx, function, (receiver, *args), **options)
        found = cx.special_method(receiver, special)
        if found is None and special == "__contains__":
            return cx.call(_contains, receiver, *args)
        if found is None and is_static(receiver) and hasattr(type(receiver), special):
            return cx.call(function, receiver, *cx.static(args, "this subscript"))
        is_generic = special == "__getitem__" and isinstance(receiver, type)  # It may have a `__class_getitem__`.
        if found is None and (is_generic or is_not_imitated(receiver, special)):
            return call_python(cx, function, (receiver, *args), {}, **options)
        if found is None:
            cx.fail(TypeError(complaint.format(as_seen(python_type(receiver)).__name__)))
        return cx.call(found, *args)

    implements(function)(Intrinsic(emit, splits=False))


_protocol(len, "__len__", "object of type '{}' has no len()", expect=Hole(INT, weak=True))
_protocol(operator.getitem, "__getitem__", "'{}' object is not subscriptable")
_protocol(operator.setitem, "__setitem__", "'{}' object does not support item assignment", expect=IGNORED)
_protocol(operator.delitem, "__delitem__", "'{}' object does not support item deletion", expect=IGNORED)
_protocol(operator.contains, "__contains__", "", expect=Hole(BOOL, weak=True))


def _contains(container: Any, item: Any) -> Any:
    if isinstance(container, np.ndarray):
        return bool(np.any(container == item))
    if isinstance(container, str) and not isinstance(item, str):
        raise TypeError("'in <string>' requires string as left operand")
    return any(is_or_equals(element, item) for element in container)
