"""Dicts. A plain one has static keys, and a key known only at run time is compared with each of them.

If a dict must gain such a key, the program is compiled again with `Table`s, which keep their keys as data.
"""

from __future__ import annotations

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

from adlab.boundary.from_python import DICTS, class_attribute, is_foreign
from adlab.ir.errors import CompileError
from adlab.library.core import Cx, is_known
from adlab.library.python.comparisons import is_or_equals
from adlab.library.python.entries import Entries, positions_in
from adlab.library.python.hashing import Keys, require_hashable, require_same_keys
from adlab.library.python.sets import SetOperators
from adlab.values.abstract import UNBOUND, Deferred, Either, Obj, Opaque, is_static, number, number_type, python_type
from adlab.values.exceptions import RESTART_HINTS, NeedsStatic, ask_for_tables
from adlab.values.heap import keys_of
from adlab.values.registry import as_seen, imitates, implements, intrinsic, method, storing_intrinsic


def _with_key(cx: Cx, obj: Obj, key: Any, use: Callable[[Any], Any], no_match: Callable[[], Any]) -> Any:
    """`use` the static key that equals `key`."""
    if isinstance(key, Either):
        return cx.split(key, lambda variant: _with_key(cx, obj, variant, use, no_match))
    if not isinstance(key, str):
        cx.call(require_hashable, key)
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
        if isinstance(key, Obj | Opaque) and key.cls is not str:  # It may say that it equals anything.
            return class_attribute(key.cls, "__eq__") is not object.__eq__
        return bool(number_type(known)) if number_type(key) else issubclass(python_type(key), type(known))

    return among(list(filter(is_comparable, obj.fields)))


@method(dict, "_places")
@intrinsic
def _present_keys(cx: Cx, obj: Obj) -> tuple[Any, ...]:
    if tags := [value.tag for value in obj.fields.values() if isinstance(value, Either) and UNBOUND in value.variants]:
        problem, span = "which keys this dict has depends on a branch or a loop", cx.b.site.span
        error = CompileError(problem, at=span, hint="give every key a value before it")
        if span not in RESTART_HINTS.get().observed:
            raise NeedsStatic(tags, error)  # The length of an argument may settle it, as in `dict(zip(names, x))`.
        ask_for_tables()
        raise error
    return tuple(key for key, value in obj.fields.items() if value is not UNBOUND)


@method(dict, "_stamp")
@intrinsic
def _numbered_keys(cx: Cx, obj: Obj) -> frozenset[tuple[int, Any]]:
    """One constant. In a tuple, the keys of two dicts that a branch chooses from would join into run-time numbers."""
    return frozenset(enumerate((cx.heap.moves_of(obj), *cx.call(_present_keys, obj))))


@method(dict, "_require_unchanged")
@intrinsic
def _require_keys(cx: Cx, obj: Obj, stamp: frozenset[tuple[int, Any]]) -> None:
    """The loop's body may add or remove a key on some paths only, so the keys are counted at run time."""
    moves, *keys = (part for _, part in sorted(stamp))
    if not any(type(value) is Either for value in obj.fields.values()):
        now = list(keys_of(obj))
        cx.call(require_same_keys, len(now) == len(keys), now == keys and cx.heap.moves_of(obj) <= moves, True)
        return
    known, count, kept = set(keys), cx.ir(0), cx.ir(0)
    for key, value in obj.fields.items():
        present = cx.ir(cx.if_bound(value, lambda found: int(found is not UNBOUND)))
        count, kept = cx.b.op("add", count, present), cx.b.op("add", kept, present) if key in known else kept
    is_in_order = all(map(operator.eq, keys, filter(known.__contains__, obj.fields)))
    is_as_long, has_all = (number(cx.b.op("eq", total, len(keys))) for total in (count, kept))
    cx.call(require_same_keys, is_as_long, is_in_order and has_all, True)


@method(dict, "_key_at")
def _key_at(obj: Any, key: Any) -> Any:
    return key


class _View:
    def __init__(self, mapping: Any) -> None:
        self._mapping = mapping

    def __len__(self) -> Any:
        return len(self._mapping)

    def __entries__(self) -> Any:
        return Entries(self._mapping, self)

    __iter__ = __entries__


@imitates(type({}.keys()))
class _KeysView(SetOperators, _View):
    def __real__(self) -> Any:
        return self._mapping.keys()

    def _read(self, place: Any) -> Any:
        return self._mapping._key_at(place)

    def __contains__(self, key: Any) -> Any:
        return key in self._mapping


@imitates(type({}.values()))
class _ValuesView(_View):
    def __real__(self) -> Any:
        return self._mapping.values()

    def _read(self, place: Any) -> Any:
        return self._mapping._value_at(place)


@imitates(type({}.items()))
class _ItemsView(SetOperators, _View):
    def __real__(self) -> Any:
        return self._mapping.items()

    def _read(self, place: Any) -> Any:
        return self._mapping._key_at(place), self._mapping._value_at(place)

    def __contains__(self, item: Any) -> Any:
        if not isinstance(item, tuple) or len(item) != 2:
            return False
        return item[0] in self._mapping and is_or_equals(self._mapping[item[0]], item[1])


@method(dict, "keys")
def _keys(obj: Any) -> Any:
    return _KeysView(obj)


@method(dict, "values")
def _values(obj: Any) -> Any:
    return _ValuesView(obj)


@method(dict, "items")
def _items(obj: Any) -> Any:
    return _ItemsView(obj)


@method(dict, "__iter__", "__entries__")
def _each_key(obj: Any) -> Any:
    return Entries(obj, _KeysView(obj))


@method(dict, "__len__")
def _size(obj: Any) -> Any:
    return len(_present_keys(obj))


@intrinsic
def _look_up(cx: Cx, obj: Obj, key: Any, present: Any, absent: Any) -> Any:
    """`present(value)` or `absent()`."""

    def found(value: Any) -> Any:
        return cx.call(absent) if value is UNBOUND else cx.call(present, value)

    return _with_key(
        cx, obj, key, lambda known: cx.if_bound(obj.fields.get(known, UNBOUND), found), lambda: found(UNBOUND)
    )


@method(dict, "__getitem__", "_value_at")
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
        if python_type(key) is not str:
            ask_for_tables()
        if not obj.fields:
            cx.need_static(key, "a dict's key")
        problem = "a dict gets a new key that is known only at run time"
        cx.refuse_if_reached(problem, "give every key a value first, or use an array")

    _with_key(cx, obj, key, lambda known: cx.heap.write(obj, known, value), new_key)


@method(dict, "pop")
def _pop_entry(obj: Any, key: Any, *default: Any) -> Any:
    value = obj.get(key, *default) if default else obj[key]
    _set_entry(obj, key)
    return value


@method(dict, "__delitem__")
def _delete_entry(obj: Any, key: Any) -> None:
    obj.pop(key)


@method(dict, "setdefault")
def _set_default(obj: Any, key: Any, default: Any = None) -> Any:
    if key not in obj:
        obj[key] = default
    return obj[key]


@method(dict, "popitem")
def _pop_item(obj: Any, last: Any = True) -> Any:
    if not obj:
        raise KeyError("popitem(): dictionary is empty")
    key = obj._places()[-1 if last else 0]
    return key, obj.pop(key)


@method(dict, "move_to_end")
def _move_to_end(obj: Any, key: Any, last: Any = True) -> None:
    obj[key] = obj.pop(key)
    for other in () if last else list(obj)[:-1]:
        obj[other] = obj.pop(other)


@method(dict, "clear")
def _clear(obj: Any) -> None:
    for key in reversed(list(obj)):
        del obj[key]


@intrinsic
def _is_mapping(cx: Cx, value: Any) -> bool:
    """`dict` goes by the method, and so takes a pandas column as one too."""
    return hasattr(as_seen(python_type(value)), "keys")


@intrinsic
def _has_own_items(cx: Cx, value: Any) -> bool:
    cls = as_seen(python_type(value))
    return is_foreign(cls) and hasattr(cls, "items")


def _pairs(source: Any) -> Any:
    if not _is_mapping(source):
        return source
    return source.items() if _has_own_items(source) else ((key, source[key]) for key in list(source.keys()))


@method(dict, "update")
def _update(obj: Any, other: Any = (), /, **more: Any) -> None:
    for key, value in _pairs(other):
        obj[key] = value
    for key, value in more.items():
        obj[key] = value


@method(dict, "__ior__")
def _updated(obj: Any, other: Any = (), /, **more: Any) -> Any:
    _update(obj, other, **more)
    return obj


@intrinsic
def _wants_table(cx: Cx, source: Any, named: Any) -> bool:
    """Names are for the programmer, and mostly label values that are too unlike for one list."""
    keys = source.fields if isinstance(source, Obj) and source.cls in DICTS else ()
    return RESTART_HINTS.get().has_tables and not named.fields and not any(isinstance(key, str) for key in keys)


@implements(dict)
@method(dict, "copy")
def _dict(other: Any = (), /, **more: Any) -> Any:
    return _updated(Table() if _wants_table(other, more) else {}, other, **more)


@implements(OrderedDict)
@method(OrderedDict, "copy")
def _ordered_dict(other: Any = (), /, **more: Any) -> Any:
    return _updated(_OrderedTable() if _wants_table(other, more) else _new_ordered(), other, **more)


_new_ordered = intrinsic(lambda cx: cx.heap.new(OrderedDict))


@method(dict, "__or__")
def _union(obj: Any, other: Any) -> Any:
    if not isinstance(other, dict):
        return NotImplemented
    if isinstance(other, defaultdict) and type(obj) is dict:
        return NotImplemented  # A subclass on the right comes first.
    is_ordered = isinstance(other, OrderedDict) and type(obj) is dict
    return _updated(OrderedDict(obj) if is_ordered else obj.copy(), other)


@method(dict, "__eq__")
def _equal(obj: Any, other: Any) -> Any:
    if not isinstance(other, dict):
        return NotImplemented
    if len(obj) != len(other):
        return False
    if isinstance(obj, OrderedDict) and isinstance(other, OrderedDict) and list(obj) != list(other):
        return False
    return all(key in other and is_or_equals(value, other[key]) for key, value in obj.items())


@implements(dict.fromkeys)
def _from_keys(keys: Any, value: Any = None) -> Any:
    return {key: value for key in keys}  # noqa: C420


@imitates(dict)
class Table(Keys):
    def __init__(self) -> None:
        Keys.__init__(self)
        self.held: Any = []

    def __real__(self) -> Any:
        return {self.listed[position]: self.held[position] for position in self._occupied()}

    def _columns(self) -> Any:
        return self.listed, self.held

    def _places(self) -> Any:
        return positions_in(self.listed) if is_known(len(self.listed)) else self._occupied()

    def _key_at(self, position: Any) -> Any:
        return self.listed[position]

    def _value_at(self, position: Any) -> Any:
        return self.held[position]

    def __getitem__(self, key: Any) -> Any:
        position = self._find(key)
        if position < 0:
            raise KeyError(key)
        return self.held[position]

    def __setitem__(self, key: Any, value: Any) -> None:
        position = self._find(key)
        if position < 0:
            self._append(key)
            self.held.append(value)
        else:
            self.held[position] = value

    def get(self, key: Any, default: Any = None) -> Any:
        position = self._find(key)
        return default if position < 0 else self.held[position]

    def pop(self, key: Any, *default: Any) -> Any:
        position = self._find(key)
        if position >= 0:
            return self._take(position)
        if not default:
            raise KeyError(key)
        return default[0]

    def popitem(self, last: Any = True) -> Any:
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        position = len(self.listed) - 1 if last else self._first()
        return self.listed[position], self._take(position)

    def _take(self, position: Any) -> Any:
        value = self.held[position]
        self._remove_at(position)
        return value

    __delitem__ = _delete_entry
    __iter__ = __entries__ = _each_key
    keys, values, items, copy = _keys, _values, _items, _dict
    setdefault, update, move_to_end = _set_default, _update, _move_to_end
    __or__, __ior__, __eq__ = _union, _updated, _equal


@imitates(OrderedDict)
class _OrderedTable(Table):
    def __real__(self) -> Any:
        return OrderedDict(Table.__real__(self))

    copy = _ordered_dict
