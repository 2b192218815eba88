"""The primitives that library code is written on.

Library code may also index and slice arrays, loop, branch, raise, and call any NumPy function that
the library has. A test such as `a.ndim == 2`, `axis is None` or `a.dtype.kind == "c"` is decided at
compile time. `raise CompileError(...)` refuses at compile time; other exceptions are raised at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from adlab.frontend.host import call_python
from adlab.ir.core import Const, Value
from adlab.ir.errors import CompileError, IntegerOverflow, read_only_write
from adlab.ir.ops import Effect
from adlab.ir.types import F32, F64, INT, SCALARS, Array, Scalar, scalar_type
from adlab.values.abstract import Arr, Num, Obj, Opaque, is_static, number, number_type, python_type
from adlab.values.exceptions import Diverged
from adlab.values.registry import intrinsic
from adlab.values.templates import Hole

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

    Cx: TypeAlias = Interpreter
else:
    Cx = Any


def element_type(cx: Cx, dtype: Any) -> Scalar:
    """The IR type for anything that NumPy takes as a `dtype`."""
    if number_type(dtype) is not None or isinstance(dtype, Arr):
        cx.fail(
            TypeError("Cannot interpret a number as a data type; a shape or a list of items needs its own brackets")
        )
    if python_type(dtype) in (list, dict):
        raise CompileError("adlab does not support a dtype with fields", hint="keep each field in an array of its own")
    try:
        dtype = np.dtype(cx.static(dtype, "a dtype"))
    except TypeError as error:
        cx.fail(error)
    if dtype not in SCALARS:
        raise CompileError(
            f"adlab does not support the dtype {dtype}", hint="use float64, float32, an integer type, bool or complex"
        )
    return SCALARS[dtype]


def computed_type(dtype: np.dtype[Any]) -> Scalar:
    """Where NumPy would compute in half precision, as for the sine of a uint8, adlab uses single."""
    return F32 if dtype == np.float16 else scalar_type(dtype)


@intrinsic
def dtype_of_call(cx: Cx, function: Any, *args: Any) -> Any:
    """The dtype that an elementwise function gives, which differs between versions of SciPy."""

    def sample(arg: Any) -> Any:
        one = np.ones(1, as_array(cx, arg).element.dtype)
        return one.item() if (kind := number_type(arg)) and kind[1] else one

    return function(*map(sample, args)).dtype


def as_array(cx: Cx, value: Any) -> Arr:
    result = value if isinstance(value, Arr) else cx.call(np.asarray, value)
    if not isinstance(result, Arr):
        raise CompileError(
            f"adlab cannot make an array of numbers from this `{python_type(value).__name__}`",
            hint="convert it outside the function",
        )
    return result


def as_integer(cx: Cx, value: Any) -> Value:
    if isinstance(value, Arr) and value.rank == 0:
        value = Num(cx.b.load(value.ir, []), False)
    elif isinstance(value, Obj) and (hook := cx.special_method(value, "__index__")) is not None:
        value = cx.call(hook)
    kind = number_type(value)
    if isinstance(value, Opaque):
        raise CompileError(f"adlab cannot use a `{value.cls.__name__}` as an integer", hint="convert it with `int`")
    if kind is None or kind[0].is_inexact:
        cx.fail(TypeError(f"'{python_type(value).__name__}' object cannot be interpreted as an integer"))
    ir = cx.ir(value, INT)
    if kind[0].dtype == np.uint64:
        cx.check(cx.b.op("ge", ir, 0), lambda: IntegerOverflow("cannot convert this uint64 to a signed 64-bit integer"))
    return ir


def as_extents(cx: Cx, shape: Any) -> list[Value]:
    """An int, or a sequence of them."""
    is_single = number_type(shape) is not None or (isinstance(shape, Arr) and shape.rank == 0)
    return [as_integer(cx, extent) for extent in ([shape] if is_single else cx.unpack(shape))]


def as_scalar(cx: Cx, value: Any) -> Any:
    """A number as it is, or the only element of an array."""
    if not isinstance(value, Arr):
        return value
    if value.rank:
        cx.fail(TypeError("only 0-dimensional arrays can be converted to Python scalars"))
    return Num(cx.b.load(value.ir, []), False)


def require_writable(cx: Cx, array: Arr) -> None:
    if not array.ir.array.writable:
        # No handler may see this until a run has shown that the array is read-only to Python too.
        cx.b.check(cx.ir(False), read_only_write)
        raise Diverged


def build_array(
    cx: Cx, shape: Sequence[Value], element: Callable[[list[Value]], Any], order: Sequence[int] | None = None
) -> Arr:
    """`element` maps an index to a number, and may do anything that has no side effect."""

    def body(index: list[Value]) -> Value:
        mark = cx.heap.mark()
        cx.upper_bounds.update(zip(index, shape, strict=True))
        try:
            value = as_scalar(cx, element(index))
        except Diverged:
            value = Num(Const(F64, 0), False)
        if cx.heap.undo(mark) or number_type(value) is None:
            raise CompileError(
                "a function applied to each element must return a number and change nothing else", hint="use a loop"
            )
        return cx.ir(value)

    return Arr(cx.b.tabulate(shape, body, order))


@intrinsic
def tabulate(cx: Cx, shape: Any, function: Any) -> Arr:
    """The array whose element at `index` is `function(*index)`. It fuses with whatever reads it."""
    return build_array(cx, as_extents(cx, shape), lambda index: cx.call(function, *map(number, index)))


@intrinsic
def require_extents(cx: Cx, shape: Any) -> None:
    for extent in as_extents(cx, shape):
        cx.check(cx.b.op("ge", extent, 0), lambda: ValueError("negative dimensions are not allowed"))


@intrinsic
def allocate(cx: Cx, shape: Any, dtype: Any, zero: bool = False, order: Any = None) -> Arr:
    """`order` lists the axes from slowest to fastest."""
    extents = as_extents(cx, shape)
    require_extents.emit(cx, tuple(map(number, extents)))
    return Arr(cx.b.alloc(element_type(cx, dtype), extents, order, zero))


@intrinsic
def memory_order(cx: Cx, a: Arr) -> tuple[int, ...]:
    return a.ir.array.order


@intrinsic
def strides_of(cx: Cx, a: Arr) -> tuple[Any, ...]:
    """In elements."""
    return tuple(map(number, cx.b.strides(a.ir)))


@intrinsic
def strided_view(cx: Cx, a: Arr, offset: Any, shape: Any, strides: Any, writable: bool = True) -> Arr:
    """Unchecked, and in elements. A view that repeats elements must not be `writable`."""
    extents = as_extents(cx, shape)
    like = Array.strided(a.element, len(extents), writable and a.ir.array.writable)
    return Arr(cx.b.view(a.ir, as_integer(cx, offset), extents, as_extents(cx, strides), like))


@intrinsic
def scalar_op(cx: Cx, name: str, *operands: Any) -> Any:
    """An op of `adlab.ir.ops.SCALAR_OPS`, in the type of the first operand. It never raises."""
    first = cx.ir(operands[0])
    return number(cx.b.op(name, first, *(cx.ir(x, first.scalar) for x in operands[1:])), weak=False)


@intrinsic
def select(cx: Cx, condition: Any, then: Any, otherwise: Any) -> Any:
    """`then if condition else otherwise` with both sides computed, which vectorises. In the type of `then`."""
    first = cx.ir(then)
    return number(cx.b.select(cx.truth(condition), first, cx.ir(otherwise, first.scalar)), weak=False)


@intrinsic
def detach(cx: Cx, value: Any, like: Any = None) -> Any:
    """A number with the derivative of `like`, or with none. The primal never computes `like`."""
    ir = cx.ir(value)
    others = [] if like is None else [cx.ir(like, ir.scalar)]
    return number(cx.b.pure("detach", [ir, *others], ir.type), isinstance(value, Num) and value.weak)


@intrinsic
def static(cx: Cx, value: Any, what: str = "this argument") -> Any:
    """The value, made known at compile time: the program is specialised on it. Lists become tuples."""
    is_sequence = isinstance(value, Arr | tuple) or python_type(value) is list
    return cx.static(tuple(cx.call(static, item, what) for item in cx.unpack(value)) if is_sequence else value, what)


@intrinsic
def is_known(cx: Cx, value: Any) -> bool:
    return is_static(value)


@intrinsic
def normal_axis(cx: Cx, axis: Any, rank: int) -> int:
    """Static, and in range(rank)."""
    if isinstance(axis, Arr) and axis.rank:
        cx.fail(TypeError("only integer scalar arrays can be converted to a scalar index"))
    as_integer(cx, axis)
    known, rank = int(cx.static(axis, "an axis")), int(cx.static(rank, "the number of axes"))
    if not -rank <= known < rank:
        cx.fail(np.exceptions.AxisError(known, rank))
    return known % rank


@intrinsic
def normal_axes(cx: Cx, axes: Any, rank: int) -> tuple[int, ...]:
    """For None (all of them), one axis, or a sequence."""
    if axes is None:
        return tuple(range(rank))
    listed = [axes] if number_type(axes) or isinstance(axes, str) else cx.unpack(axes)
    result = tuple(cx.call(normal_axis, axis, rank) for axis in listed)
    if len(set(result)) < len(result):
        cx.fail(ValueError("duplicate value in 'axis'"))
    return result


@intrinsic
def lapack(cx: Cx, routine: str, *args: Any) -> None:
    """Call BLAS or LAPACK, inside a `primitive`. Integers go as int32, and one-letter strings as characters.

    An array goes as its data pointer, so lay it out as the routine expects. Pass `info` as an int32 array.
    """

    def operand(value: Any) -> Value:
        if isinstance(value, str):
            return Const(scalar_type("u1"), ord(value))
        ir = cx.ir(value)
        return cx.b.cast(ir, scalar_type("i4")) if isinstance(ir.type, Scalar) and ir.type.is_integer else ir

    cx.b.emit("lapack", list(map(operand, args)), routine=routine)


@intrinsic
def python_array(cx: Cx, dtype: Any, rank: int, function: Any, *args: Any, **kwargs: Any) -> Any:
    """The array that a pure Python function returns, inside a `primitive` if it needs a derivative."""
    type_ = Array(element_type(cx, dtype), (None,) * rank, tuple(range(rank)), rank)
    return call_python(cx, function, args, kwargs, expect=Hole(type_), effect=Effect.NONE)


def checked_index(cx: Cx, position: Value, extent: Value, axis: int | None = None) -> Value:
    return position if cx.upper_bounds.get(position) == extent else cx.b.index(position, extent, axis)


_FARTHEST = 2**62  # A slice may have bounds of any size.


def slice_bounds(cx: Cx, key: slice, extent: Value) -> tuple[Value, Value, Value]:
    """`key.indices(extent)`."""

    def as_bound(bound: Any) -> Value:
        return as_integer(cx, max(-_FARTHEST, min(bound, _FARTHEST)) if type(bound) is int else bound)

    b, step = cx.b, as_bound(1 if key.step is None else key.step)
    cx.check(b.op("ne", step, 0), lambda: ValueError("slice step cannot be zero"))
    forwards = b.op("gt", step, 0)
    low, high = b.select(forwards, 0, -1), b.select(forwards, extent, b.op("sub", extent, 1))

    def clamp(bound: Any, default: Value) -> Value:
        if bound is None:
            return default
        ir = as_bound(bound)
        return b.select(b.op("lt", ir, 0), b.op("max", b.op("add", ir, extent), low), b.op("min", ir, high))

    return clamp(key.start, b.select(forwards, low, high)), clamp(key.stop, b.select(forwards, high, low)), step
