"""Whole-value operations on arrays and lists, spelled out as loops, for the code that surrounds a derivative.

The back end assumes that no access in a shadow role meets any other, so each side of a move names its role.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from adlab.analysis.alias import EFFECTS
from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Const, Function, Role, Value, base_of
from adlab.ir.types import BOOL, Array, List, Scalar, is_reference


def call(b: Builder, callee: Function, args: Sequence[Value], **attrs: Any) -> list[Value]:
    return list(b.emit("call", args, [result.type for result in callee.body.results], callee=callee, **attrs).results)


def like(values: Sequence[Value]) -> list[Value]:
    """Parameters that can receive these values."""
    return [Value(value.type, value.name) for value in values]


def written_params(function: Function) -> list[int]:
    """A change to a list or a tape that merely holds an array parameter does not count."""
    writes, params = EFFECTS[function].writes, function.body.params
    return sorted({k for k, kind in writes if kind is Array or isinstance(params[k].type, kind)})


def repeat(b: Builder, count: Value, action: Callable[[Value], object]) -> None:
    def trip(k: Value, _: list[Value]) -> Sequence[Value]:
        action(k)
        return ()

    b.loop(count, trip)


def when(b: Builder, condition: Value, action: Callable[[], object]) -> None:
    def then() -> Sequence[Value]:
        action()
        return ()

    b.branch(condition, then, tuple)


def map_list(b: Builder, items: Value, change: Callable[[Value], Value]) -> Value:
    new = b.emit("new_list", [], [items.type]).result
    repeat(b, b.length(items), lambda k: b.emit("push", [new, change(b.load(items, [k]))]))
    return new


def zeros_like(b: Builder, value: Value, as_shadow: bool = False) -> Value:
    """A shadow has its primal's strides too."""
    type_ = value.type
    if isinstance(type_, List):
        return map_list(b, value, lambda item: zeros_like(b, item, as_shadow))
    if not isinstance(type_, Array):
        return Const(type_, None)
    shape = b.shape(value)
    if not as_shadow or type_.packed == type_.rank:
        return b.alloc(type_.element, shape, type_.order, zero=True)
    strides = b.strides(value)
    reaches = [b.op("mul", b.op("max", b.op("sub", n, 1), 0), step) for n, step in zip(shape, strides, strict=True)]
    below, above = (total(b, [b.op(side, reach, 0) for reach in reaches]) for side in ("min", "max"))
    buffer = b.alloc(type_.element, [b.op("add", b.op("sub", above, below), 1)], zero=True)
    return b.view(buffer, b.op("neg", below), shape, strides, type_)


def total(b: Builder, terms: Sequence[Value]) -> Value:
    return reduce(lambda x, y: b.op("add", x, y), terms, as_index(0))


def duplicate(b: Builder, value: Value, role: Role = Role.PRIMAL) -> Value:
    """A deep copy in ordinary, contiguous memory. `role` is that in which the original is read."""
    type_ = value.type
    if isinstance(type_, List):
        return map_list(b, value, lambda item: duplicate(b, item, role))
    if not isinstance(type_, Array):
        return value
    copy = b.alloc(type_.element, b.shape(value), type_.order)
    each_element(b, value, copy, lambda _, __, at: b.store(copy, at, load(b, value, at, role), first=True))
    return copy


def load(b: Builder, container: Value, index: Sequence[Value], role: Role) -> Value:
    with b.acting_as(role):
        return b.load(container, index)


def each_element(b: Builder, x: Value, y: Value, action: Callable[[Value, Value, list[Value]], object]) -> None:
    """`action(container in x, container in y, index)` for each number in two values of the same extents."""
    type_ = x.type
    if isinstance(type_, Array):

        def visit(at: list[Value], _: list[Value]) -> None:
            action(x, y, at)

        when(b, _is_assigned(b, x), lambda: b.nest(b.shape(x), visit, order=type_.order))
    elif isinstance(type_, List) and is_reference(type_.element):
        repeat(b, b.length(x), lambda k: each_element(b, b.load(x, [k]), b.load(y, [k]), action))
    elif isinstance(type_, List) and isinstance(type_.element, Scalar):
        repeat(b, b.length(x), lambda k: action(x, y, [k]))


def _is_assigned(b: Builder, array: Value) -> Value:
    """A variable that was never assigned is a null array, which seems to have elements if its shape is static."""
    if isinstance(array, Const) or None in array.array.shape or base_of(array).made_by("alloc"):
        return Const(BOOL, not isinstance(array, Const))
    return b.op("not", b.pure("overlaps", [array, Const(array.type, None)], BOOL))


def assign(b: Builder, target: Value, source: Value, role: Role = Role.PRIMAL, source_role: Role = Role.PRIMAL) -> None:
    def move(to: Value, origin: Value, at: list[Value]) -> None:
        number = load(b, origin, at, source_role)
        with b.acting_as(role):
            b.store(to, at, number)

    each_element(b, target, source, move)


def add_to_shadow(b: Builder, shadow: Value, addend: Value, addend_role: Role = Role.PRIMAL, **attrs: Any) -> None:
    def move(to: Value, origin: Value, at: list[Value]) -> None:
        number = load(b, origin, at, addend_role)
        with b.acting_as(Role.ADJOINT):
            b.emit("accumulate", [to, *at, number], **attrs)

    each_element(b, shadow, addend, move)


def each_array(b: Builder, value: Value, action: Callable[[Value], object]) -> None:
    if isinstance(value.type, Array):
        action(value)
    elif isinstance(value.type, List) and is_reference(value.type.element):
        repeat(b, b.length(value), lambda k: each_array(b, b.load(value, [k]), action))


def require_same_extents(b: Builder, given: Value, primal: Value, what: str) -> None:
    if isinstance(primal.type, Array):
        ours, theirs, rank = b.shape(given), b.shape(primal), primal.type.rank
        b.check(
            b.all([b.op("eq", x, y) for x, y in zip(ours, theirs, strict=True)]),
            lambda *n: ValueError(f"{what} has shape {n[:rank]}, but its primal has shape {n[rank:]}"),
            *ours,
            *theirs,
        )
    elif isinstance(primal.type, List):
        lengths = b.length(given), b.length(primal)
        b.check(
            b.op("eq", *lengths), lambda m, n: ValueError(f"{what} has {m} items, but its primal has {n}"), *lengths
        )
        if is_reference(primal.type.element):
            repeat(b, lengths[0], lambda k: require_same_extents(b, b.load(given, [k]), b.load(primal, [k]), what))


def differ(b: Builder, x: Value, y: Value) -> Value:
    """As `!=`, except that NaN is the same as NaN."""
    if x.scalar.kind == "c":
        return b.op("or", *(differ(b, b.op(part, x), b.op(part, y)) for part in ("real", "imag")))
    return b.op("and", b.op("ne", x, y), b.op("or", b.op("eq", x, x), b.op("eq", y, y)))
