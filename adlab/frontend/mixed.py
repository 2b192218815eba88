"""Numbers whose kind depends on the path, such as `max(0, x)` or a total that starts at the integer 0.

Such a number is an `Either`, so any use of it is exact by default: it is compiled once for each kind. But a run-time
float variant holds the value of the narrower ones too. So where the kind cannot matter that variant is used without a
test, and a tag that nobody reads is dead code.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.ir.types import BOOL, F64, INT
from adlab.values.abstract import (
    KINDS,
    Arr,
    Either,
    Growable,
    Items,
    Num,
    Obj,
    assemble,
    is_mixed,
    number_type,
    parts_of,
)
from adlab.values.templates import Grow, widen

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter


def _operators(names: str) -> list[Any]:
    return [getattr(operator, name) for name in names.split()]


_CLOSED = (abs, pow, *_operators("abs neg pos add sub mul floordiv mod pow iadd isub imul ifloordiv imod ipow"))
"""These give an integer of integers, and the same value of the equal floats."""
_POWERS = (pow, operator.pow, operator.ipow)
_DIVISIONS = _operators("mod floordiv imod ifloordiv")
"""After these, the rounding of a large integer would be all that is left of it."""
_BLIND = (bool, float, complex, int, *_operators("truth not_ eq ne lt le gt ge truediv itruediv"))
"""These give the same of an integer and of the equal float."""
_COUNTING = frozenset("comb factorial gcd isqrt lcm ldexp nextafter perm prod sumprod".split())
_EXACT = 2.0**53


def without_splitting(cx: Interpreter, function: Any, args: Sequence[Any]) -> Any:
    """`function(*args)`, or NotImplemented if the kinds may matter."""
    if function is operator.setitem:
        is_blind = isinstance(args[0], Arr) and args[0].element.is_inexact and is_mixed(args[-1])
        return cx.call(function, *args[:-1], cx.widest(args[-1])) if is_blind else NotImplemented
    mixed, others = [arg for arg in args if is_mixed(arg)], [arg for arg in args if not is_mixed(arg)]
    kinds = [arg.element if isinstance(arg, Arr) else (number_type(arg) or (None,))[0] for arg in others]
    widest = {_widest_kind(arg) for arg in mixed}
    if None in kinds or not widest or not widest <= {"f", "c"}:
        return NotImplemented
    is_closed = any(function is other for other in _CLOSED)
    is_absorbed = any(kind.kind == "c" or {kind.kind} == widest for kind in kinds if kind)
    is_blind = widest == {"f"} and _is_blind(function, len(args))
    if is_blind or (is_absorbed and (is_closed or _is_uniform(function, len(args)))):
        return cx.call(function, *(cx.widest(arg) if is_mixed(arg) else arg for arg in args))
    return _tagged(cx, function, args) if is_closed and widest == {"f"} and len(args) < 3 else NotImplemented


def _widest_kind(value: Either) -> str:
    return max((kind[0].kind for kind in map(number_type, value.variants) if kind), key=KINDS.index)


def _is_uniform(function: Any, count: int) -> bool:
    """Whether it is a ufunc that brings all of its operands to one type."""
    return isinstance(function, np.ufunc) and function.nin == count and _loop(function, "d") == "d" * count


def _loop(ufunc: np.ufunc, code: str) -> str:
    try:
        dtypes = ufunc.resolve_dtypes((*[np.dtype(code)] * ufunc.nin, *[None] * ufunc.nout))
    except TypeError:
        return ""
    return "".join(dtype.char for dtype in dtypes[: ufunc.nin])


def _is_blind(function: Any, count: int) -> bool:
    if isinstance(function, np.ufunc):
        return _is_uniform(function, count) and _loop(function, "q") == "d" * count
    is_math = getattr(function, "__self__", None) is math
    return function.__name__ not in _COUNTING if is_math else any(function is other for other in _BLIND)


def _tagged(cx: Interpreter, function: Any, args: Sequence[Any]) -> Any:
    """Computes in floats, and works out beside that whether Python would have an integer."""
    variants = [variant for arg in args for variant in (arg.variants if is_mixed(arg) else [arg])]
    kinds = list(map(number_type, variants))
    if not all(kind and (kind[0] is INT or kind[0].kind == "f" or kind == (BOOL, True)) for kind in kinds):
        return NotImplemented
    widened = [cx.widest(arg) if is_mixed(arg) else arg for arg in args]
    if any(function is division for division in _DIVISIONS):
        for size in (cx.b.op("abs", cx.ir(arg, F64)) for arg in widened):
            cx.check(cx.b.op("not", cx.b.op("ge", size, _EXACT)), _too_large)
    result = cx.dynamic(cx.call(function, *widened))
    tests = [cx.b.op("ne", arg.tag, _float_tag(arg)) for arg in filter(is_mixed, args)]
    tests += [cx.b.op("ge", cx.ir(widened[1], F64), 0.0)] if any(function is power for power in _POWERS) else []
    tests.append(cx.b.op("lt", cx.b.op("abs", cx.ir(result, F64)), _EXACT))
    is_weak = all(kind[1] for kind in kinds if kind and not kind[0].is_inexact)
    wide = Num(result.ir, result.weak, is_weak and not result.weak)
    return Either(cx.b.select(cx.b.all(tests), 0, 1), (Num(cx.ir(result, INT), is_weak), wide))


def _too_large() -> CompileError:
    problem = "a number that is an integer on some paths and a float on others has passed 2**53, and lost digits"
    return CompileError(problem, hint="give it one kind on all paths, with `int` or `float`")


def _float_tag(value: Either) -> int:
    return next(k for k, kind in enumerate(map(number_type, value.variants)) if kind and kind[0].is_inexact)


def widen_throughout(cx: Interpreter, value: Any, seen: set[Obj] | None = None) -> Any:
    """For what is differentiated, since a derivative has one type. Objects are changed in place."""
    seen = set() if seen is None else seen
    if is_mixed(value):
        return cx.widest(value)
    if isinstance(value, Growable):
        wider = widen(value.element, inside_lists=True)
        return value if wider == value.element else cx.regrow(value, Grow(wider, value.shared))
    if isinstance(value, Obj) and value not in seen:
        seen.add(value)
        for key, field in list(value.fields.items()):
            if (new := widen_throughout(cx, field, seen)) is not field:
                cx.heap.write(value, key, new)
    if not isinstance(value, tuple | Items):
        return value
    parts = [widen_throughout(cx, part, seen) for part in parts_of(value) or ()]
    return value if all(map(operator.is_, parts, parts_of(value) or ())) else assemble(type(value), parts)
