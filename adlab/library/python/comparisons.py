"""Searching and comparing tuples and lists."""

from __future__ import annotations

import functools
import operator
from typing import Any

from adlab.frontend.host import call_python
from adlab.ir.types import BOOL
from adlab.library.core import Cx
from adlab.values.abstract import Arr, Opaque, number, number_type
from adlab.values.registry import Intrinsic, method
from adlab.values.templates import Hole


def _is_or_equals(cx: Cx, a: Any, b: Any) -> Any:
    """How containers compare their items: an object equals itself, even if it is a NaN or an array."""
    if a is b or (isinstance(a, Arr | Opaque) and a == b):
        return True
    if isinstance(a, Opaque) and isinstance(b, Opaque) and a.cls is b.cls is not str:
        return call_python(cx, operator.contains, [(a,), b], {}, expect=Hole(BOOL, weak=True))
    return number(cx.truth(cx.call(operator.eq, a, b)))


is_or_equals = Intrinsic(_is_or_equals, splits=False)


@method((tuple, list), "index")
def _index(sequence: Any, value: Any, start: Any = 0, stop: Any = 2**62) -> Any:
    start, stop, _ = slice(start, stop).indices(len(sequence))
    for k, item in enumerate(sequence):
        if start <= k < stop and is_or_equals(item, value):
            return k
    raise ValueError(f"{value!r} is not in the sequence")


@method((tuple, list), "count")
def _count(sequence: Any, value: Any) -> Any:
    return sum(is_or_equals(item, value) for item in sequence)


@method(list, "remove")
def _remove(obj: Any, value: Any) -> None:
    obj.pop(obj.index(value))


def _lexicographic(compare: Any, left: Any, right: Any) -> Any:
    if not isinstance(right, tuple if isinstance(left, tuple) else list):
        return NotImplemented
    if compare is operator.eq and len(left) != len(right):
        return False
    for a, b in zip(left, right):  # noqa: B905
        if not is_or_equals(a, b):
            return compare is not operator.eq and compare(a, b)
    return compare(len(left), len(right))


def _comparison(compare: Any) -> Intrinsic:
    def from_position(cx: Cx, left: Any, right: Any, k: int = 0) -> Any:
        if not (isinstance(left, tuple) and isinstance(right, tuple)):
            return cx.call(_lexicographic, compare, left, right)
        if k == min(len(left), len(right)):
            return compare(len(left), len(right))

        def decide(test: Any) -> Any:
            return number(cx.truth(cx.call(test, left[k], right[k])))

        if k + 1 == len(left) == len(right) and number_type(left[k]) and left[k] is not right[k]:
            return decide(compare)
        rest = functools.partial(from_position, cx, left, right, k + 1)
        unequal = (lambda: False) if compare is operator.eq else functools.partial(cx.call, compare, left[k], right[k])
        return cx.branch(cx.ir(decide(is_or_equals)), rest, unequal)

    return Intrinsic(from_position, looks_inside=False)


for _name in ("eq", "lt", "le", "gt", "ge"):
    method((tuple, list), f"__{_name}__")(_comparison(getattr(operator, _name)))
