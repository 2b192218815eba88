"""Broadcasting, elementwise maps, and assignment of one array to another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from adlab.ir.builder import as_index
from adlab.ir.core import Const, Value, literal
from adlab.ir.types import Scalar
from adlab.library.core import Cx, as_array, build_array, require_writable
from adlab.library.layouts import agreed_order, moving_axes
from adlab.values.abstract import Arr, Num, number_type
from adlab.values.registry import intrinsic

Shape = Sequence[Value]


def shape_error(message: str, shapes: Sequence[Shape], cls: type[Exception] = ValueError) -> tuple[Any, ...]:
    """The last arguments of `cx.check`, for an error whose message has a `{}` for each shape."""
    ranks = list(map(len, shapes))

    def error(*extents: int) -> Exception:
        stream = iter(extents)
        return cls(message.format(*(str(tuple(next(stream) for _ in range(r))).replace(" ", "") for r in ranks)))

    return error, *(extent for shape in shapes for extent in shape)


def _covered(extent: Value) -> set[Value]:
    """The extents that this one is already the broadcast of."""
    choice = extent.made_by("select")
    test = choice.args[0].made_by("eq") if choice else None
    if choice and test and test.args[0] is choice.args[2] and literal(test.args[1]) == 1:
        return {extent} | _covered(choice.args[1]) | _covered(choice.args[2])
    return {extent}


def broadcast_shape(cx: Cx, shapes: Sequence[Shape], cls: type[Exception] = ValueError) -> list[Value]:
    b, result = cx.b, []
    message = "operands could not be broadcast together with shapes " + "{} " * len(shapes)
    for back in range(max(map(len, shapes), default=0), 0, -1):
        extent = as_index(1)
        for other in (shape[-back] for shape in shapes if len(shape) >= back):
            if literal(extent) == 1 or extent in _covered(other):
                extent = other
            elif literal(other) != 1 and other not in _covered(extent):
                fits = b.op("or", b.op("eq", extent, other), b.op("or", b.op("eq", extent, 1), b.op("eq", other, 1)))
                cx.check(fits, *shape_error(message, shapes, cls))
                extent = other if isinstance(other, Const) else b.select(b.op("eq", extent, 1), other, extent)
        result.append(extent)
    return result


def require_broadcasts_to(cx: Cx, given: Shape, wanted: Shape) -> None:
    for back, extent in enumerate(reversed(given), 1):
        target = wanted[-back] if back <= len(wanted) else as_index(1)
        fits = cx.b.op("or", cx.b.op("eq", extent, target), cx.b.op("eq", extent, 1))
        cx.check(fits, *shape_error("could not broadcast input array from shape {} into shape {}", [given, wanted]))


def element_of(cx: Cx, operand: Any, shape: Shape, index: Sequence[Value]) -> Any:
    """What a number or an array has at `index`, when broadcast to `shape`."""
    if not isinstance(operand, Arr):
        return operand
    own = []
    for back, extent in enumerate(reversed(cx.b.shape(operand.ir)), 1):
        if back > len(shape):
            own.append(as_index(0))
        else:
            own.append(index[-back] if extent == shape[-back] else cx.b.op("broadcast_index", index[-back], extent))
    return Num(cx.b.load(operand.ir, own[::-1]), False)


def as_operand(cx: Cx, value: Any) -> Any:
    return value if number_type(value) is not None else as_array(cx, value)


def result_order(cx: Cx, arrays: Sequence[Arr], rank: int) -> tuple[int, ...]:
    """The axes of an elementwise result from slowest to fastest, as NumPy chooses them from the operands'."""
    if all(list(a.ir.array.order) == sorted(a.ir.array.order) for a in arrays):
        return tuple(range(rank))
    orders = [[axis + rank - a.rank for axis in moving_axes(cx, a)[::-1]] for a in arrays]
    return agreed_order(orders, range(rank)[::-1])[::-1]


def elementwise(cx: Cx, function: Callable[..., Any], operands: Sequence[Any], keep_0d: bool = False) -> Any:
    """`function` of the operands' elements. As with a ufunc, the result is a number if it has no axes."""
    operands = [as_operand(cx, operand) for operand in operands]
    arrays = [operand for operand in operands if isinstance(operand, Arr)]
    shape = broadcast_shape(cx, [cx.b.shape(array.ir) for array in arrays])

    def element(index: list[Value]) -> Any:
        return function(*(element_of(cx, operand, shape, index) for operand in operands))

    return build_array(cx, shape, element, result_order(cx, arrays, len(shape))) if shape or keep_0d else element([])


@intrinsic
def map_elements(cx: Cx, function: Any, *operands: Any) -> Any:
    return elementwise(cx, lambda *items: cx.call(function, *items), operands)


def snapshot(
    cx: Cx, value: Any, element: Scalar, shape: Shape, order: Sequence[int] | None = None
) -> Callable[[list[Value]], Value]:
    """The elements to store into an array. They are read first, in case the two overlap.

    Where they cannot, fusion drops the copy.
    """
    value = as_operand(cx, value)
    if not isinstance(value, Arr):
        scalar = cx.ir(value, element)
        return lambda _: scalar
    require_broadcasts_to(cx, cx.b.shape(value.ir), shape)
    copy = build_array(cx, shape, lambda index: Num(cx.ir(element_of(cx, value, shape, index), element), False), order)
    return lambda index: cx.b.load(copy.ir, index)


def assign(cx: Cx, target: Arr, value: Any) -> None:
    """`target[...] = value`."""
    require_writable(cx, target)
    if value == target:  # The end of `a[i:j] += b`.
        return
    shape, order = cx.b.shape(target.ir), target.ir.array.order
    element = snapshot(cx, value, target.element, shape, order)

    def store(index: list[Value], _: list[Value]) -> None:
        cx.b.emit("store", [target.ir, *index, element(index)], first=False, assigns=True)

    cx.b.nest(shape, store, order=order)
