"""`checkpoint`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from adlab.library.core import Cx
from adlab.transforms.staging import StagedCall, constant_result
from adlab.values.abstract import Partial
from adlab.values.registry import implements, storing_intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def _recomputed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def checkpoint(function: F) -> F:
    """The same function, but a gradient keeps only its arguments, and runs it again in the reverse pass."""
    return cast(F, functools.update_wrapper(functools.partial(_recomputed, function), function, updated=()))


@implements(_recomputed)
@storing_intrinsic
def _call_recomputed(cx: Cx, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    staged = StagedCall(cx, function, args, kwargs, (), constant_result)
    return staged.run(staged.function, checkpoint=True)[1]


implements(checkpoint)(storing_intrinsic(lambda cx, function: Partial(_call_recomputed, (function,), ())))
