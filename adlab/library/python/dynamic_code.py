"""`exec` and `compile`, which take the `__future__` imports of their caller. That must be the user's code, not ours."""

from __future__ import annotations

import functools
from typing import Any

from adlab.frontend.advice import refusal_of
from adlab.frontend.host import call_python
from adlab.library.core import Cx
from adlab.source.code import future_flags
from adlab.values.registry import implements, storing_intrinsic


@functools.cache
def _caller(flags: int) -> Any:
    source = "lambda function, /, *args, **kwargs: function(*args, **kwargs)"
    caller = eval(compile(source, __file__, "eval", flags, dont_inherit=True), {"__name__": __name__})
    caller.__qualname__ = "exec"
    return caller


def _call(function: Any, cx: Cx, /, *args: Any, **kwargs: Any) -> Any:
    caller = _caller(future_flags(cx.code.compiled) if cx.code and cx.code.compiled else 0)
    return call_python(cx, caller, [function, *args], kwargs, refusal_of(function))


implements(exec)(storing_intrinsic(lambda cx, /, *args, **kwargs: _call(exec, cx, *args, **kwargs)))
implements(compile)(storing_intrinsic(lambda cx, /, *args, **kwargs: _call(compile, cx, *args, **kwargs)))
