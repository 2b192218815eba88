"""The constructors that Python writes for dataclasses and named tuples, which have no source."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adlab.boundary.from_python import is_literal
from adlab.frontend.reads import ask, is_open
from adlab.ir.errors import CompileError
from adlab.values.abstract import UNBOUND, Closure, Obj, is_immutable_instance

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_MISSING = type(dataclasses.MISSING)  # A class that came in a pickle has a copy of it.


def dataclass_of(function: Any, receiver: Any) -> type | None:
    """If `function` is the `__init__` that `@dataclass` wrote, which has no source: the class it wrote it for."""
    compiled = function.code.compiled if isinstance(function, Closure) else getattr(function, "__code__", None)
    if (
        compiled is None
        or compiled.co_name != "__init__"
        or not compiled.co_filename.startswith("<")
        or not isinstance(receiver, Obj)
    ):
        return None
    own = (base for base in receiver.cls.__mro__ if getattr(vars(base).get("__init__"), "__code__", None) is compiled)
    return next((base for base in own if dataclasses.is_dataclass(base) and compiled.co_filename == "<string>"), None)


def initialise_dataclass(cx: Interpreter, cls: Any, obj: Obj, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    parameters = list(inspect.signature(cls.__init__).parameters)[1:]
    omitted = {name: ask(cx, name, _init_default, cls, name) for name in parameters[len(args) :] if name not in kwargs}
    given = bind_fields(cx, functools.partial(cls.__init__, None), args, kwargs, defaults=False)
    given |= {name: default for name, default in omitted.items() if default is not UNBOUND}
    stored, passed_on = dataclasses.fields(cls), []
    for name, field in cls.__dataclass_fields__.items():
        if name in given:
            value = given[name]
        elif field not in stored and name not in parameters:  # A `ClassVar`.
            continue
        elif not isinstance(field.default_factory, _MISSING):
            value = cx.call(ask(cx, name, _field_option, cls, name, "default_factory"))
        elif not isinstance(field.default, _MISSING):
            value = ask(cx, name, _field_option, cls, name, "default")
        else:
            continue
        if field in stored:
            cx.call(object.__setattr__ if is_immutable_instance(cls) else setattr, obj, name, value)
        else:  # An `InitVar`.
            passed_on.append(value)
    if (finish := cx.special_method(obj, "__post_init__")) is not None:
        cx.call(finish, *passed_on)


def _init_default(cls: Any, name: str) -> Any:
    """`UNBOUND` if the parameter has none, or if a factory makes it."""
    init, code = cls.__init__, cls.__init__.__code__
    positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(init.__defaults__ or ()), strict=False)
    default = dict(positional, **init.__kwdefaults__ or {}).get(name, UNBOUND)
    return UNBOUND if type(default).__name__ == "_HAS_DEFAULT_FACTORY_CLASS" else default


def _field_option(cls: Any, name: str, option: str) -> Any:
    return getattr(cls.__dataclass_fields__.get(name), option, UNBOUND)


def _tuple_defaults(cls: type) -> Any:
    return cls.__new__.__defaults__


def bind_fields(
    cx: Interpreter, maker: Any, args: Sequence[Any], kwargs: dict[str, Any], defaults: bool = True
) -> dict[str, Any]:
    signature = inspect.signature(maker)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        cx.fail(error)
    if defaults:
        if not all(is_literal(p.default) for name, p in signature.parameters.items() if name not in bound.arguments):
            raise CompileError("a named tuple's default is not a constant", hint="pass that field explicitly")
        if len(bound.arguments) < len(signature.parameters) and is_open(cx, maker):
            ask(cx, maker.__name__, _tuple_defaults, maker)
        bound.apply_defaults()
    return dict(bound.arguments)
