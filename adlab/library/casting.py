"""Numbers that do not fit a dtype: where NumPy raises for them, and how it compares them."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.ir.core import Value
from adlab.ir.types import F64, INT, Scalar
from adlab.library.core import Cx
from adlab.values.abstract import python_type


def compare_exactly(cx: Cx, name: str, left: Value, right: Value) -> Value:
    """For integers of any two types. Only a uint64 may not fit in an int64, and it then wraps to a negative one."""
    a, b = cx.b.cast(left, INT), cx.b.cast(right, INT)
    result = cx.b.op(name, a, b)
    for ir, wrapped, order in ((left, a, (1, 0)), (right, b, (0, 1))):
        if ir.scalar.dtype == np.uint64:
            result = cx.b.select(cx.b.op("lt", wrapped, 0), cx.b.op(name, *map(cx.ir, order)), result)
    return result


def is_beyond(value: Any, element: Scalar) -> bool:
    """Whether it is a known Python integer that an integer type cannot hold."""
    if not (isinstance(value, int) and element.is_integer):
        return False
    bounds = np.iinfo(element.dtype)
    return not bounds.min <= value <= bounds.max


def fitted(cx: Cx, value: Any, element: Scalar) -> Value:
    """One number, as NumPy stores it in an array or gives it to a ufunc.

    That goes through `int` or `float`, and so raises where a cast of an array would wrap or drop a part.
    Only NumPy's own numbers are cast to an unsigned type, as in C.
    """
    cls = python_type(value)
    if cls is complex and element.kind in "iuf":
        cx.fail(TypeError(f"a complex number cannot be converted to {element}"))
    if is_beyond(value, element):
        cx.fail(OverflowError(f"Python integer {value} out of bounds for {element}"))
    if element.is_integer and not isinstance(value, int) and (element.kind == "i" or cls in (int, float)):
        _require_in_range(cx, cx.ir(value), element)
    return cx.ir(value, element)


def _require_in_range(cx: Cx, ir: Value, element: Scalar) -> None:
    b, message = cx.b, f"out of bounds for {element}"
    if np.can_cast(ir.scalar.dtype, element.dtype):
        return
    if ir.scalar.is_integer:
        fits = compare_exactly(cx, "eq", ir, b.cast(ir, element))
        cx.check(fits, lambda n: OverflowError(f"Python integer {n} {message}"), ir)
        return
    whole, bounds = b.op("trunc", b.cast(ir, F64)), np.iinfo(element.dtype)
    cx.check(b.op("eq", whole, whole), lambda: ValueError("cannot convert float NaN to integer"))
    fits = b.op("and", b.op("ge", whole, float(bounds.min)), b.op("lt", whole, float(bounds.max + 1)))
    cx.check(fits, lambda: OverflowError(f"the number is {message}"))
