"""Compiled code gives no floating-point warnings, so it refuses to run where one would have been an error."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy._core import umath

from adlab.ir.errors import CompileError

settings = umath._extobj_contextvar.get
"""Gives an object that stays the same as long as `np.geterr()` does, some fifty times as fast."""

_LENIENT = ("ignore", "warn", "print", "log", None)
_PROBLEM = "compiled code cannot raise on a floating-point warning"


def require_lenient(function: Any, args: Sequence[Any]) -> None:
    """For a call in compiled code, with the values of its arguments and keywords."""
    special = sys.modules.get("scipy.special", np)
    if any(function is getattr(module, name) for module in (np, special) for name in ("errstate", "seterr")):
        is_strict = not all(isinstance(arg, str | None) and arg in _LENIENT for arg in args)
    elif function is warnings.simplefilter or function is warnings.filterwarnings:
        category = next((arg for arg in args if isinstance(arg, type)), Warning)
        is_strict = issubclass(RuntimeWarning, category) and any(isinstance(a, str) and a == "error" for a in args)
    else:
        is_strict = False
    if is_strict:
        raise CompileError(_PROBLEM, hint="test with `np.isfinite`, and raise yourself")


def is_lenient() -> bool:
    return all(action in _LENIENT for action in np.geterr().values())


def require_lenient_caller() -> None:
    if strict := [f"{kind}={action!r}" for kind, action in np.geterr().items() if action not in _LENIENT]:
        raise CompileError(
            f"{_PROBLEM}, and NumPy is set to {', '.join(strict)}",
            hint='make this call inside `with np.errstate(all="warn")`, and test its results with `np.isfinite`',
        )
