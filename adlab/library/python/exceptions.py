"""Exceptions, and the parts of `contextlib` that need not call into Python."""

from __future__ import annotations

import builtins
import contextlib
import sys
import traceback
import types
from typing import Any

from adlab.frontend.calls import call_manager
from adlab.frontend.host import call_python
from adlab.frontend.objects.attributes import with_link
from adlab.ir.errors import CompileError
from adlab.library.core import Cx
from adlab.values.abstract import Deferred, Opaque, Partial, python_type
from adlab.values.registry import imitates, implements, intrinsic, storing_intrinsic

_CLASSES = [cls for cls in vars(builtins).values() if isinstance(cls, type) and issubclass(cls, BaseException)]


@implements(*(cls.__init__ for cls in _CLASSES))
def _initialise(exception: Any, *args: Any) -> None:
    exception.args = args


@implements(BaseException.with_traceback)
@intrinsic
def _with_traceback(cx: Cx, exception: Any, trace: Any, /) -> Any:
    """A raise would add frames that compiled code does not have, so the result's traceback cannot be read."""
    if not issubclass(python_type(trace), types.TracebackType | None):
        cx.fail(TypeError("__traceback__ must be a traceback or None"))
    if isinstance(exception, Opaque):
        return call_python(cx, BaseException.with_traceback, [exception, trace], {})
    return Deferred(exception.cls, with_link, (exception, "__traceback__", trace))


@implements(sys.exc_info, sys.exception, traceback.format_exc, traceback.print_exc)
def _current_exception(*args: Any, **kwargs: Any) -> None:
    raise CompileError("Python cannot see the exception that compiled code handles", hint="write `except ... as error`")


def _manager_in_python(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return contextlib.contextmanager(function)(*args, **kwargs)


_call_manager = storing_intrinsic(call_manager)
_call_manager.original = _manager_in_python
implements(contextlib.contextmanager)(storing_intrinsic(lambda cx, function: Partial(_call_manager, (function,), ())))


@implements(contextlib.suppress)
@imitates(contextlib.suppress)
class Suppress:
    def __init__(self, *exceptions: Any) -> None:
        self.exceptions = exceptions

    def __real__(self) -> Any:
        return contextlib.suppress(*self.exceptions)

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: Any, *_: Any) -> Any:
        return cls is not None and issubclass(cls, self.exceptions)


@implements(contextlib.nullcontext)
@imitates(contextlib.nullcontext)
class NullContext:
    def __init__(self, enter_result: Any = None) -> None:
        self.enter_result = enter_result

    def __real__(self) -> Any:
        return contextlib.nullcontext(self.enter_result)

    def __enter__(self) -> Any:
        return self.enter_result

    def __exit__(self, *_: Any) -> None:
        pass
