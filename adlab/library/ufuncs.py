"""NumPy's ufuncs: type resolution, broadcasting, `out` and `where`, around a scalar kernel."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from adlab.frontend.registry import Intrinsic, implements
from adlab.frontend.values import Arr, number, number_type, python_type
from adlab.ir.core import Value
from adlab.ir.errors import CompileError
from adlab.ir.types import BOOL, INT, Scalar
from adlab.library.broadcasting import as_operand, assign, elementwise
from adlab.library.core import Cx, as_array, computed_type, element_type

F = TypeVar("F")
_WEAK = {"i": int, "f": float, "c": complex}
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_KERNELS: dict[tuple[np.ufunc, str], Any] = {}


def kernel(*ufuncs: Any, kinds: str = "biuf") -> Callable[[F], F]:
    """Implement ufuncs, for operands of these dtype kinds, by a function of numbers or an IR op's name.

    The kernel gets NumPy scalars of the types that NumPy would choose, and its result is cast likewise.
    """

    def register(function: F) -> F:
        for given in ufuncs:
            ufunc = inspect.unwrap(given)  # SciPy wraps its own if the array API is switched on.
            _KERNELS.update({(ufunc, kind): function for kind in kinds})
            implements(given, ufunc)(_entry(ufunc))
        return function

    return register


def _entry(ufunc: np.ufunc) -> Intrinsic:
    def emit(
        cx: Cx, /, *args: Any, out: Any = None, where: Any = True, dtype: Any = None, casting: str = "same_kind"
    ) -> Any:
        return apply(cx, ufunc, *args, out=out, where=where, dtype=dtype, casting=casting)

    return Intrinsic(emit)


@functools.cache
def _resolve(ufunc: np.ufunc, operands: tuple[Any, ...], result: Any, casting: str) -> list[Scalar]:
    options: dict[str, Any] = {} if result is None else {"signature": (*[None] * ufunc.nin, result), "casting": casting}
    dtypes = ufunc.resolve_dtypes((*operands, *[None] * ufunc.nout), **options)
    if any(dtype.kind not in "biufc" or dtype.itemsize > 8 * (1 + (dtype.kind == "c")) for dtype in dtypes):
        raise CompileError(
            f"adlab does not support `{ufunc.__name__}` for these types", hint="convert the operands to float64"
        )
    return list(map(computed_type, dtypes))


def _loop_types(cx: Cx, ufunc: np.ufunc, operands: list[Any], dtype: Any, casting: str) -> list[Scalar]:
    kinds = [(x.element, False) if isinstance(x, Arr) else number_type(x) or (BOOL, False) for x in operands]
    # Python numbers give way only to NumPy's own.
    some_strong = dtype is not None or not all(weak for _, weak in kinds)
    given = [_WEAK[t.kind] if weak and some_strong and t is not BOOL else t.dtype for t, weak in kinds]
    try:
        return _resolve(ufunc, tuple(given), None if dtype is None else element_type(cx, dtype).dtype, casting)
    except TypeError as error:
        cx.fail(TypeError(str(error)))


def _unsure(operand: Any, type_: Scalar) -> bool:
    """Whether it is a Python integer that may lie outside an integer type."""
    if python_type(operand) is not int or type_.kind not in "iu" or type_ is INT:
        return False
    return not (isinstance(operand, int) and np.iinfo(type_.dtype).min <= operand <= np.iinfo(type_.dtype).max)


def _may_not_fit(operands: list[Any], inputs: list[Scalar]) -> bool:
    return {type_.kind for type_ in inputs} == {"i", "u"} or any(map(_unsure, operands, inputs))


def _require_fit(cx: Cx, operands: list[Any], inputs: list[Scalar]) -> None:
    for operand, type_ in zip(operands, inputs, strict=True):
        if _unsure(operand, type_):
            ir, message = cx.ir(operand), f"Python integer {{}} out of bounds for {type_.dtype}"
            fits = _compare_exactly(cx, "eq", ir, cx.b.cast(ir, type_))
            cx.check(fits, lambda n, message=message: OverflowError(message.format(n)), ir)


def _compare_exactly(cx: Cx, name: str, left: Value, right: Value) -> Value:
    """For integers of any two types. Only a uint64 may not fit in an int64, and it then wraps to a negative one."""
    a, b = cx.b.cast(left, INT), cx.b.cast(right, INT)
    result = cx.b.op(name, a, b)
    for ir, wrapped, order in ((left, a, (1, 0)), (right, b, (0, 1))):
        if ir.scalar.dtype == np.uint64:
            result = cx.b.select(cx.b.op("lt", wrapped, 0), cx.b.op(name, *map(cx.ir, order)), result)
    return result


def apply(
    cx: Cx,
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nin + 1:
        cx.fail(TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands but {len(args)} were given"))
    out = args[-1] if len(args) > ufunc.nin else out[0] if isinstance(out, tuple) else out
    operands = [as_operand(cx, arg) for arg in args[: ufunc.nin]]
    *inputs, output = _loop_types(cx, ufunc, operands, dtype, casting)
    chosen = _KERNELS.get((ufunc, inputs[0].kind))
    if chosen is None:
        raise CompileError(
            f"adlab does not support `{ufunc.__name__}` of {inputs[0]}", hint="write it with real floats"
        )
    is_mixed = ufunc in _COMPARISONS and _may_not_fit(operands, inputs)
    if not is_mixed:
        _require_fit(cx, operands, inputs)

    def scalar(*items: Any) -> Any:
        if is_mixed:
            return number(_compare_exactly(cx, chosen, *(cx.ir(item) for item in items)), False)
        irs = [cx.ir(item, type_) for item, type_ in zip(items, inputs, strict=True)]
        if isinstance(chosen, str):
            # An operand of another type joins the first one's.
            return number(cx.b.cast(cx.b.op(chosen, *(cx.b.cast(ir, inputs[0]) for ir in irs)), output), False)
        return number(cx.ir(cx.call(chosen, *(number(ir, False) for ir in irs)), output), False)

    if out is None:
        if where is not True:
            raise CompileError(
                "`where=` without `out=` leaves the other elements undefined", hint="pass `out=`, or use `np.where`"
            )
        return elementwise(cx, scalar, operands)
    out = as_array(cx, out)
    if not np.can_cast(output.dtype, out.element.dtype, casting):  # type: ignore[arg-type]
        cast = f"from dtype('{output}') to dtype('{out.element}') with casting rule '{casting}'"
        cx.fail(TypeError(f"Cannot cast ufunc '{ufunc.__name__}' output {cast}"))

    def masked(chosen_here: Any, old: Any, *items: Any) -> Any:
        return number(cx.b.select(cx.truth(chosen_here), cx.ir(scalar(*items), out.element), cx.ir(old)), False)

    assign(
        cx,
        out,
        elementwise(cx, scalar, operands) if where is True else elementwise(cx, masked, [where, out, *operands]),
    )
    return out
