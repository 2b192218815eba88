"""Calls of special methods, with Python's checks on what they return."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.values.abstract import Either, Partial, python_type
from adlab.values.registry import storing_intrinsic

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_RESULTS: dict[str, Any] = {
    "__init__": types.NoneType,
    "__bool__": bool,
    "__int__": int,
    "__index__": int,
    "__float__": float,
    "__complex__": complex,
    "__len__": int | np.integer,
}


def with_result_checked(name: str, method: Any) -> Any:
    """Python insists on the class of what some hooks return."""
    return Partial(_call_and_check, (name, method), ()) if name in _RESULTS else method


@storing_intrinsic
def _call_and_check(cx: Interpreter, name: str, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    def check(result: Any) -> Any:
        if isinstance(result, Either):
            return cx.split(result, check)
        if not (issubclass(python_type(result), _RESULTS[name]) or getattr(result, "may_be_weak", False)):
            cx.fail(TypeError(f"{name} should not return '{python_type(result).__name__}'"))
        if name == "__len__":
            cx.check(cx.b.op("ge", cx.ir(result), 0), lambda: ValueError("__len__() should return >= 0"))
        return cx.call(float, result) if name == "__float__" else result

    return check(cx.call(method, *args, **kwargs))


@storing_intrinsic
def switched_off(cx: Interpreter, /, *args: Any, **kwargs: Any) -> None:
    """Stands for a hook that is set to None."""
    cx.fail(TypeError("'NoneType' object is not callable"))
