"""The order in memory that NumPy gives to new arrays. It decides whether `ravel` and `reshape` give views."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from adlab.ir.core import literal
from adlab.library.core import Cx, allocate, memory_order
from adlab.values.abstract import Arr
from adlab.values.registry import intrinsic


@intrinsic
def order_letter(cx: Cx, order: Any, default: str, allowed: str = "CFAK") -> str:
    """An `order` argument as one capital."""
    given = default if order is None else cx.static(order, "`order`")
    if not isinstance(given, str | bytes):
        cx.fail(TypeError(f"order must be str, not {type(given).__name__}"))
    letter = (given if isinstance(given, str) else given.decode()).upper()
    if letter not in tuple(allowed):
        cx.fail(ValueError(f"order must be one of {', '.join(map(repr, allowed))} (got {given!r})"))
    return letter


def laid_out_like(a: Any, values: Any) -> Any:
    """A new array of the rank of `a`, or else a copy of it, with its axes in the order that those of `a` have."""
    if memory_order(values) == memory_order(a):
        return values
    result = allocate(values.shape, values.dtype, False, memory_order(a))
    result[...] = values
    return result


@intrinsic
def fortran_or_c(cx: Cx, a: Arr) -> str:
    """The letter F for an array that is contiguous in that order alone, and C for any other."""
    type_ = a.ir.array
    return "F" if replace(type_, order=type_.order[::-1]).is_c_contiguous and not type_.is_c_contiguous else "C"


@intrinsic
def known_fortran(cx: Cx, a: Arr) -> Arr:
    """An array that is contiguous in Fortran order, with a type that says so."""
    type_, shape = a.ir.array, cx.b.shape(a.ir)
    like = replace(type_, order=tuple(range(a.rank))[::-1], packed=a.rank)
    if a.rank < 2 or like == type_:
        return a
    return Arr(cx.b.view(a.ir, 0, shape, [cx.b.product(shape[:axis]) for axis in range(a.rank)], like))


def moving_axes(cx: Cx, a: Arr) -> list[int]:
    """From slowest to fastest, without those along which the array is known to repeat one element."""
    type_, strides = a.ir.array, cx.b.strides(a.ir)
    return [axis for axis in type_.order if type_.shape[axis] != 1 and literal(strides[axis]) != 0]


def agreed_order(orders: Sequence[Sequence[int]], axes: Iterable[int]) -> tuple[int, ...]:
    """`axes`, sorted as in `orders`. One passes another only if no order disagrees."""
    result: list[int] = []
    for axis in axes:
        place = len(result)
        for k, other in reversed(list(enumerate(result))):
            is_before = [own.index(axis) < own.index(other) for own in orders if axis in own and other in own]
            if not all(is_before):
                break
            place = k if is_before else place
        result.insert(place, axis)
    return tuple(result)


@intrinsic
def joined_order(cx: Cx, *parts: Arr) -> tuple[int, ...]:
    """The axes of a concatenation from slowest to fastest."""
    orders = [[axis for axis in part.ir.array.order if part.ir.array.shape[axis] != 1] for part in parts]
    return agreed_order(orders, range(parts[0].rank))
