"""Dicts. Their keys are static; one that is known only at run time is compared with each of them."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from adlab.frontend.registry import implements, intrinsic, method, storing_intrinsic
from adlab.frontend.values import UNBOUND, Deferred, Either, Obj, is_static, number_type, python_type
from adlab.ir.errors import CompileError
from adlab.library.core import Cx


def _with_key(cx: Cx, obj: Obj, key: Any, use: Callable[[Any], Any], no_match: Callable[[], Any]) -> Any:
    """`use` the static key that equals `key`."""
    if isinstance(key, Either):
        return cx.split(key, lambda variant: _with_key(cx, obj, variant, use, no_match))
    if is_static(key):
        return use(key)
    cx.prefer_static(key)
    if isinstance(key, Deferred):
        cx.need_static(key, "a dict's key")

    def among(keys: list[Any]) -> Any:
        if not keys:
            return no_match()
        equal = cx.truth(cx.call(operator.eq, key, keys[0]))
        return cx.branch(equal, lambda: use(keys[0]), lambda: among(keys[1:]))

    def is_comparable(known: Any) -> bool:
        return bool(number_type(known)) if number_type(key) else issubclass(python_type(key), type(known))

    return among(list(filter(is_comparable, obj.fields)))


@method(dict, "items")
@intrinsic
def _items(cx: Cx, obj: Obj) -> tuple[tuple[Any, Any], ...]:
    if any(isinstance(value, Either) and UNBOUND in value.variants for value in obj.fields.values()):
        raise CompileError(
            "which keys this dict has depends on a branch or a loop", hint="give every key a value before it"
        )
    return tuple((key, value) for key, value in obj.fields.items() if value is not UNBOUND)


@method(dict, "keys", "__iter__")
def _keys(obj: Any) -> Any:
    return tuple(key for key, _ in obj.items())


@method(dict, "values")
def _values(obj: Any) -> Any:
    return tuple(value for _, value in obj.items())


@method(dict, "__len__")
def _size(obj: Any) -> Any:
    return len(obj.items())


@intrinsic
def _look_up(cx: Cx, obj: Obj, key: Any, present: Any, absent: Any) -> Any:
    """`present(value)` or `absent()`."""

    def found(value: Any) -> Any:
        return cx.call(absent) if value is UNBOUND else cx.call(present, value)

    return _with_key(
        cx, obj, key, lambda known: cx.if_bound(obj.fields.get(known, UNBOUND), found), lambda: found(UNBOUND)
    )


@method(dict, "__getitem__")
def _entry(obj: Any, key: Any) -> Any:
    def missing() -> Any:
        raise KeyError(key)

    return _look_up(obj, key, lambda value: value, missing)


@method(dict, "get")
def _entry_or(obj: Any, key: Any, default: Any = None) -> Any:
    return _look_up(obj, key, lambda value: value, lambda: default)


@method(dict, "__contains__")
def _has(obj: Any, key: Any) -> Any:
    return _look_up(obj, key, lambda _: True, lambda: False)


@method(dict, "__setitem__")
@storing_intrinsic
def _set_entry(cx: Cx, obj: Obj, key: Any, value: Any = UNBOUND) -> None:
    def new_key() -> None:
        if not obj.fields:
            cx.need_static(key, "a dict's key")
        problem = "a dict gets a new key that is known only at run time"
        cx.fail(CompileError(problem, at=cx.b.site.span, hint="give every key a value first, or use an array"))

    _with_key(cx, obj, key, lambda known: cx.heap.write(obj, known, value), new_key)


@method(dict, "pop", "__delitem__")
def _pop_entry(obj: Any, key: Any, *default: Any) -> Any:
    value = obj.get(key, *default) if default else obj[key]
    _set_entry(obj, key)
    return value


@method(dict, "setdefault")
def _set_default(obj: Any, key: Any, default: Any = None) -> Any:
    if key not in obj:
        obj[key] = default
    return obj[key]


@method(dict, "update", "__ior__")
def _update(obj: Any, other: Any = (), /, **more: Any) -> Any:
    for key, value in other.items() if isinstance(other, dict) else other:
        obj[key] = value
    for key, value in more.items():
        obj[key] = value
    return obj


@implements(dict, OrderedDict)
@method(dict, "copy")
def _dict(other: Any = (), /, **more: Any) -> Any:
    return _update({}, other, **more)


@method(dict, "__or__")
def _union(obj: Any, other: Any) -> Any:
    return {**obj, **other}


@implements(dict.fromkeys)
def _from_keys(keys: Any, value: Any = None) -> Any:
    return {key: value for key in keys}  # noqa: C420
