"""Whether a function, a class or the like that Python returns may have a number inside it.

Compiled code takes such a result for a constant (`Fixed`), and that number would then have no derivative.
"""

from __future__ import annotations

import inspect
import sys
import types
from typing import Any

import numpy as np

from adlab.boundary.from_python import is_immutable_type
from adlab.ir.source import is_installed


def may_hold_number(code: Any, is_new: bool, may_be_older: bool) -> bool:
    """For a call that was given one. If that came inside an object, it `may_be_older` than the call."""
    if type(code) is types.FunctionType:
        has_state = bool(code.__closure__ or code.__defaults__)
        if is_installed(code.__code__.co_filename):
            return has_state and (is_new or may_be_older) and not _has_its_name(code)
        return is_new or (may_be_older and (bool(code.__closure__) or not _has_its_name(code)))
    if issubclass(type(code), type):
        return (is_new or may_be_older) and not (is_immutable_type(code) or _has_its_name(code))
    if issubclass(type(code), types.ModuleType):
        return sys.modules.get(code.__name__) is not code
    return type(code) is np.ufunc and code.__name__.endswith("(vectorized)")


def _has_its_name(code: Any) -> bool:
    found = sys.modules.get(code.__module__)
    for name in code.__qualname__.split("."):
        found = inspect.getattr_static(found, name, None)
    return code is getattr(found, "__func__", found)
