"""The builtins that are neither operators nor containers, and their kin in the standard library."""

from __future__ import annotations

import copy
import dataclasses
import functools
import operator
import types
import typing
from typing import Any

import numpy as np

from adlab.frontend.classes import store_attribute
from adlab.frontend.expressions import text
from adlab.frontend.host import IGNORED, call_python
from adlab.frontend.outside import dissolves
from adlab.frontend.reads import class_member, is_subclass, module_attribute
from adlab.frontend.registry import (
    Intrinsic,
    as_seen,
    constants,
    foldable,
    implements,
    intrinsic,
    method,
    storing_intrinsic,
)
from adlab.frontend.values import UNBOUND, Arr, Either, Marker, Obj, Opaque, Partial, assemble, parts_of, python_type
from adlab.library.core import Cx, is_known

foldable(str, repr, format, ord, chr, min, max, sum, sorted, any, all, frozenset, slice, tuple, callable)
foldable(*((cls, "methods") for cls in (str, bytes, frozenset, int, float, range)))
foldable(np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast)
constants(type(int | float), type(typing.Union[int, float]), operator.itemgetter, operator.attrgetter)  # noqa: UP007
_ABSENT = Marker("absent")


@implements(print)
@storing_intrinsic
def _print(cx: Cx, *args: Any, **kwargs: Any) -> None:
    call_python(cx, print, args, kwargs, expect=IGNORED)


def _as_text(function: Any) -> Intrinsic:
    return Intrinsic(lambda cx, *args, **kwargs: text(_apply, function, args, tuple(kwargs.items())))


def _apply(function: Any, args: Any, keywords: Any) -> Any:
    return function(*args, **dict(keywords))


for _function in (str, repr, format):
    implements(_function)(_as_text(_function))
method(str, "format")(_as_text(str.format))
method(str, "join")(Intrinsic(lambda cx, separator, parts: text(str.join, separator, cx.call(list, parts))))


@implements(type)
@intrinsic
def _type(cx: Cx, value: Any) -> type:
    return as_seen(python_type(value))


@implements(isinstance)
@intrinsic
def _isinstance(cx: Cx, value: Any, classes: Any) -> bool:
    cls, classes = python_type(value), cx.static(classes, "the class to test for")
    try:
        return is_subclass(cx, cls, classes) or is_subclass(cx, as_seen(cls), classes)
    except TypeError:
        cx.fail(TypeError("isinstance() arg 2 must be a type, a tuple of types, or a union"))


@implements(issubclass)
@intrinsic
def _issubclass(cx: Cx, cls: Any, classes: Any) -> bool:
    try:
        return is_subclass(cx, cx.static(cls, "the class to test"), cx.static(classes, "the class to test for"))
    except TypeError as error:
        cx.fail(error)


@implements(callable)
@intrinsic
def _callable(cx: Cx, value: Any) -> bool:
    return class_member(cx, python_type(value), "__call__") is not UNBOUND


@implements(slice)
@intrinsic
def _slice(cx: Cx, *bounds: Any) -> slice:
    return slice(*bounds)


@implements(getattr)
@intrinsic
def _getattr(cx: Cx, value: Any, name: Any, default: Any = UNBOUND) -> Any:
    name = cx.static(name, "an attribute's name")
    # Even in the library, as for `hasattr`, a module that is asked in this way is one that the user named.
    if isinstance(value, types.ModuleType) and (found := module_attribute(cx, value, name)) is not UNBOUND:
        return found
    return cx.get_attribute(value, name, default)


@implements(hasattr)
def _hasattr(value: Any, name: Any) -> Any:
    return getattr(value, name, _ABSENT) is not _ABSENT


@implements(setattr)
@storing_intrinsic
def _setattr(cx: Cx, target: Any, name: Any, value: Any) -> None:
    cx.set_attribute(target, cx.static(name, "an attribute's name"), value)


@implements(object.__setattr__)
@storing_intrinsic
def _set_field(cx: Cx, target: Obj, name: Any, value: Any) -> None:
    store_attribute(cx, target, cx.static(name, "an attribute's name"), value)


@implements(object.__init__)
def _initialise(instance: Any) -> None:
    pass


@implements(sum)
def _sum(values: Any, /, start: Any = 0) -> Any:
    for value in values:
        start = start + value
    return start


@implements(any)
def _any(values: Any) -> Any:
    for value in values:  # noqa: SIM110
        if value:
            return True
    return False


@implements(all)
def _all(values: Any) -> Any:
    return not any(not value for value in values)


def _extreme(beats: Any, args: Any, key: Any, default: Any) -> Any:
    """As in Python, the first of equals wins."""
    best, best_key = default, None
    for value in args[0] if len(args) == 1 else args:
        value_key = value if key is None else key(value)
        if best_key is None or beats(value_key, best_key):
            best, best_key = value, value_key
    if best is _ABSENT:
        raise ValueError("min() or max() of an empty sequence")
    return best


@implements(max, (max, "*"))
def _max(*args: Any, key: Any = None, default: Any = _ABSENT) -> Any:
    return _extreme(operator.gt, args, key, default)


@implements(min, (min, "*"))
def _min(*args: Any, key: Any = None, default: Any = _ABSENT) -> Any:
    return _extreme(operator.lt, args, key, default)


@implements(sorted)
def _sorted(values: Any, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(values)
    return _sorted_by(items, items if key is None else [key(item) for item in items], reverse)


@intrinsic
def _sorted_by(cx: Cx, items: Any, keys: Any, reverse: Any) -> Any:
    known = parts_of(keys.fields["items"])
    if known is None or not all(cx.call(is_known, value) for value in (*known, reverse)):
        return cx.call(_merge_sort, items, keys, reverse)
    values = cx.unpack(items)
    return cx.heap.new_list(values[k] for k in sorted(range(len(known)), key=known.__getitem__, reverse=reverse))


def _merge_sort(items: Any, keys: Any, reverse: Any) -> Any:
    count, width = len(items), 1
    order, merged = np.arange(count), np.arange(count)
    while width < count:
        for low in range(0, count, 2 * width):
            middle, high = min(low + width, count), min(low + 2 * width, count)
            left, right = low, middle
            for k in range(low, high):
                if left < middle and (right >= high or not _before(keys[order[right]], keys[order[left]], reverse)):
                    merged[k], left = order[left], left + 1
                else:
                    merged[k], right = order[right], right + 1
        order, merged, width = merged, order, 2 * width
    return [items[k] for k in order]


def _before(a: Any, b: Any, reverse: Any) -> Any:
    return b < a if reverse else a < b


@implements(functools.reduce)
def _reduce(function: Any, values: Any, total: Any = _ABSENT) -> Any:
    for value in values:
        total = value if total is _ABSENT else function(total, value)
    if total is _ABSENT:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


@implements(functools.partial)
@storing_intrinsic
def _partial(cx: Cx, function: Any, /, *args: Any, **kwargs: Any) -> Partial:
    return Partial(function, args, tuple(kwargs.items()))


@implements(functools.wraps)
def _wraps(wrapped: Any) -> Any:
    return lambda wrapper: wrapper


@implements(operator.itemgetter)
def _itemgetter(*keys: Any) -> Any:
    return lambda value: value[keys[0]] if len(keys) == 1 else tuple(value[key] for key in keys)


@implements(operator.attrgetter)
def _attrgetter(*names: Any) -> Any:
    def get(value: Any) -> Any:
        found = tuple(functools.reduce(getattr, name.split("."), value) for name in names)
        return found[0] if len(names) == 1 else found

    return get


@implements(operator.methodcaller)
def _methodcaller(name: Any, /, *args: Any, **kwargs: Any) -> Any:
    return lambda value: getattr(value, name)(*args, **kwargs)


@implements(typing.cast)
def _cast(type_: Any, value: Any) -> Any:
    return value


@implements(copy.copy)
@intrinsic
def _copy(cx: Cx, value: Any) -> Any:
    if (custom := cx.special_method(value, "__copy__")) is not None:
        return cx.call(custom)
    if isinstance(value, Obj) and as_seen(value.cls) is not value.cls:
        return cx.call(cx.get_attribute(value, "copy"))
    if isinstance(value, Opaque):
        return call_python(cx, copy.copy, [value], {})
    if isinstance(value, Obj) and dissolves(value.cls):
        return cx.heap.new(value.cls, dict(value.fields))
    if isinstance(value, Arr):
        return cx.call(np.array, value)
    return cx.call(value.cls, value) if isinstance(value, Obj) else value


@implements(copy.deepcopy)
@intrinsic
def _deepcopy(cx: Cx, value: Any) -> Any:
    copies: dict[Any, Any] = {}

    def deep(part: Any) -> Any:
        if isinstance(part, tuple):
            return assemble(type(part), list(map(deep, part)))
        if isinstance(part, Either):
            return cx.split(part, deep)
        if isinstance(part, Opaque):
            return call_python(cx, copy.deepcopy, [part], {})
        if isinstance(part, Arr | Obj) and part not in copies:
            if (custom := cx.special_method(part, "__deepcopy__")) is not None:
                copies[part] = cx.call(custom, cx.heap.new(dict))
            elif python_type(part) is list:
                copies[part] = cx.call(list, cx.call(map, Intrinsic(lambda _, item: deep(item)), part))
            elif isinstance(part, Obj):
                copies[part] = cx.heap.new(part.cls)
                copies[part].fields.update({key: deep(field) for key, field in part.fields.items()})
            else:
                copies[part] = cx.call(np.array, part)
        return copies[part] if isinstance(part, Arr | Obj) else part

    return deep(value)


@intrinsic
def _field_names(cx: Cx, instance: Any, init_only: bool = False) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(python_type(instance)) if field.init or not init_only)


@implements(dataclasses.replace)
def _replace(instance: Any, /, **changes: Any) -> Any:
    return type(instance)(**{**{name: getattr(instance, name) for name in _field_names(instance, True)}, **changes})


@implements(dataclasses.is_dataclass)
@intrinsic
def _is_dataclass(cx: Cx, value: Any) -> bool:
    return dataclasses.is_dataclass(value if isinstance(value, type) else python_type(value))


def _plain_data(value: Any, by_name: Any) -> Any:
    if dataclasses.is_dataclass(value):
        parts = {name: _plain_data(getattr(value, name), by_name) for name in _field_names(value)}
        return parts if by_name else tuple(parts.values())
    if isinstance(value, dict):
        return {key: _plain_data(item, by_name) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = (_plain_data(item, by_name) for item in value)
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return copy.deepcopy(value)


@implements(dataclasses.astuple)
def _astuple(instance: Any) -> Any:
    return _plain_data(instance, False)


@implements(dataclasses.asdict)
def _asdict(instance: Any) -> Any:
    return _plain_data(instance, True)
