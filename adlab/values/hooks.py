"""The hooks that compiled code follows: those of Python's data model, and of NumPy's and `copy`'s protocols.

An instance of a class with any other stays in Python, and so is refused once it meets a differentiated value.
"""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.source.packages import is_replacement, is_users
from adlab.values.abstract import Either, Partial, python_type
from adlab.values.registry import storing_intrinsic

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or".split()
_FOLLOWED = frozenset(
    f"__{name}__"
    for name in (
        *(prefix + name for name in _BINARY for prefix in ("", "r", "i")),
        *"neg pos abs invert lt le eq ne gt ge bool int float complex index round trunc floor ceil".split(),
        *"len length_hint getitem setitem delitem missing contains iter next reversed call enter exit".split(),
        *"init post_init getattr setattr delattr get set delete dict weakref".split(),
        *"array array_ufunc array_function copy deepcopy replace".split(),
        # Python calls these, on an instance that has no derivative or on a copy that it only prints.
        *"repr str format bytes hash dir sizeof fspath del await aiter anext aenter aexit".split(),
        *"reduce reduce_ex getstate setstate getnewargs getnewargs_ex".split(),
        # These belong to the class.
        *"init_subclass class_getitem subclasshook set_name mro_entries annotate annotate_func".split(),
        *"attrs_pre_init attrs_init attrs_post_init".split(),
    )
)
_RESULTS: dict[str, Any] = {
    "__init__": types.NoneType,
    "__bool__": bool,
    "__int__": int,
    "__index__": int,
    "__float__": float,
    "__complex__": complex,
    "__len__": int | np.integer,
}


def unfollowed_hook(cls: type) -> str | None:
    """Among the class's own members. A special name that holds plain data is no hook, except NumPy's."""
    for name, member in vars(cls).items() if is_users(cls) else ():
        is_code = hasattr(type(member), "__get__") or (callable(member) and not isinstance(member, type))
        is_hook = name in ("__array_interface__", "__array_struct__") or (is_code and name[:2] == name[-2:] == "__")
        if is_hook and name not in _FOLLOWED:
            return name
    return None


def why_in_python(cls: type) -> str | None:
    hook = next(filter(None, map(unfollowed_hook, cls.__mro__)), None)
    return hook and f"a `{cls.__name__}` stays in Python, as adlab does not follow its `{hook}`: remove or rename it"


def formats_itself(cls: type) -> bool:
    """Then the user's own code makes an instance's text, and may do more besides."""
    return any(is_replacement(getattr(cls, hook)) for hook in ("__format__", "__str__", "__repr__"))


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
