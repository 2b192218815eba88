"""What each op without regions computes, as a Python function of its operands.

A float64, an int64 and a bool are Python's own numbers, for speed. The other scalars are NumPy's.
"""

from __future__ import annotations

import ctypes
import importlib
import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from adlab.interpreter import memory
from adlab.ir.core import Op
from adlab.ir.declaration import OutsideAD, require_cases
from adlab.ir.errors import out_of_range, too_large
from adlab.ir.ops import SCALAR_OPS
from adlab.ir.types import BOOL, F32, F64, INT, Array, List, Scalar, Tape, Type, size_in_bytes

Meaning: TypeAlias = Callable[..., Any]
_PYTHON_TYPES: dict[Type, Meaning] = {F64: float, INT: int, BOOL: bool}
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_MAY_RAISE = {
    "div": operator.truediv,
    "unscale": SCALAR_OPS["unscale"].evaluate,
    "pow": math.pow,
    **{name: getattr(math, name) for name in "sqrt exp log log1p expm1 sin cos tan tanh".split()},
}


def as_held(value: Any, type_: Type) -> Any:
    """A value from outside, or a constant, in the form that the interpreter holds for its type."""
    if isinstance(type_, Scalar):
        return _converter(type_)(value)
    if isinstance(type_, List):
        return [as_held(item, type_.element) for item in value or ()]
    if isinstance(type_, Array) and value is None:
        return memory.allocate(type_, [0] * type_.rank)
    return value


def as_plain(value: Any) -> Any:
    """As native code hands it to Python."""
    if isinstance(value, list):
        return list(map(as_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _converter(type_: Scalar) -> Meaning:
    return _PYTHON_TYPES.get(type_, type_.dtype.type)


def meaning(op: Op) -> Meaning:
    if op.name in SCALAR_OPS:
        return _scalar(op)
    if op.name in _FIXED:
        return _FIXED[op.name]
    if op.name not in _MADE_TO_FIT:
        raise NotImplementedError(f"the interpreter cannot run `{op.name}`")
    return _MADE_TO_FIT[op.name](op)


def _scalar(op: Op) -> Meaning:
    name, type_, evaluate = op.name, op.args[0].scalar, SCALAR_OPS[op.name].evaluate
    wrap, convert = type_.dtype.type, _converter(op.result.scalar)

    def as_numpy_does(*args: Any) -> Any:
        return convert(evaluate(*map(wrap, args)))

    if type_ in _PYTHON_TYPES and (SCALAR_OPS[name].is_predicate or name in ("and", "or", "xor")):
        return evaluate
    if type_.is_inexact and name in (*_ARITHMETIC, "neg", "abs", "scale", "scale_root"):
        return {**_ARITHMETIC, "neg": operator.neg, "abs": abs}.get(name, evaluate)  # type: ignore[return-value]
    if type_ is F32 and name in _MAY_RAISE:  # But NumPy's scalars do not.
        return operator.truediv if name == "div" else evaluate
    if SCALAR_OPS[name].is_predicate:
        return lambda x, y: bool(evaluate(x, y))
    if type_ is F64 and name in _MAY_RAISE:
        return _or_else(_MAY_RAISE[name], as_numpy_does)
    if type_ is INT and name in _ARITHMETIC:
        return _within_64_bits(_ARITHMETIC[name], bool(op.attrs.get("checked")))
    if type_ is INT and name in ("min", "max"):
        return min if name == "min" else max
    return operator.not_ if type_ is BOOL and name == "not" else as_numpy_does


def _or_else(quick: Meaning, careful: Meaning) -> Meaning:
    def run(x: float, y: float | None = None) -> Any:
        try:
            return quick(x) if y is None else quick(x, y)
        except (ArithmeticError, ValueError):
            return careful(x) if y is None else careful(x, y)

    return run


def _within_64_bits(exact: Meaning, checked: bool) -> Meaning:
    def run(x: int, y: int) -> int:
        result: int = exact(x, y)
        if -(2**63) <= result < 2**63:
            return result
        if checked:
            raise too_large()
        return (result + 2**63) % 2**64 - 2**63

    return run


def _cast(op: Op) -> Meaning:
    source, target = op.args[0].scalar, op.result.scalar
    if target.is_inexact:
        return _converter(target)
    convert = _converter(target)
    return lambda x: convert(source.dtype.type(x).astype(target.dtype))


def _index(op: Op) -> Meaning:
    def run(position: int, extent: int) -> int:
        if not -extent <= position < extent and op.attrs["checked"]:
            raise out_of_range(position, extent, op.attrs["axis"])
        return position + extent if position < 0 else position

    return run


def _check(op: Op) -> Meaning:
    def run(ok: bool, *args: Any) -> None:
        if not ok:
            raise op.attrs["error"](*map(as_plain, args))

    return run


def _load(op: Op) -> Meaning:
    if isinstance(op.args[0].type, Array) and op.result.type in _PYTHON_TYPES:
        return np.ndarray.item
    return operator.getitem if len(op.args) == 2 else lambda array, *index: array[index]


def _store(op: Op) -> Meaning:
    def run(array: Any, *rest: Any) -> None:
        array[rest[:-1]] = rest[-1]

    return operator.setitem if len(op.args) == 3 else run


def _accumulate(container: Any, *rest: Any) -> None:
    container[rest[0] if len(rest) == 2 else rest[:-1]] += rest[-1]


def _push(op: Op) -> Meaning:
    size = size_in_bytes(op.args[1].type)
    return (lambda tape, value: tape.push(value, op, size)) if isinstance(op.args[0].type, Tape) else list.append


def _pop(op: Op) -> Meaning:
    size = size_in_bytes(op.result.type)
    return (lambda tape: tape.pop(size)) if isinstance(op.args[0].type, Tape) else list.pop


def _matmul(op: Op) -> Meaning:
    adjoint = op.attrs.get("adjoint")

    def run(c: NDArray[Any], a: NDArray[Any], b: NDArray[Any]) -> None:
        product = a @ b
        if adjoint and np.isnan(product).any():  # A zero adjoint times anything is zero.
            pairs = zip(a.T[:, :, None], b[:, None, :], strict=True)
            product = sum(np.where(pair[adjoint - 1] == 0, 0, pair[0] * pair[1]) for pair in pairs)
        c += product

    return run


def _overlaps(a: NDArray[Any], b: NDArray[Any]) -> bool:
    (low_a, high_a), (low_b, high_b) = byte_bounds(a), byte_bounds(b)
    return low_a < high_b and low_b < high_a


def _lapack(op: Op) -> Meaning:
    def run(*args: Any) -> None:
        pairs = zip(args, op.args, strict=True)
        cells = [arg if isinstance(arg, np.ndarray) else np.array(arg, value.scalar.dtype) for arg, value in pairs]
        _fortran_routine(op.attrs["routine"], len(cells))(*map(memory.address, cells))

    return run


def _fft(op: Op) -> Meaning:
    transform = getattr(importlib.import_module("numpy.fft._pocketfft_umath"), op.attrs["routine"])
    return lambda out, a, scale: transform(a, scale, out=out)


@cache
def _fortran_routine(name: str, arity: int) -> Meaning:
    tables = (importlib.import_module(f"scipy.linalg.cython_{part}").__pyx_capi__ for part in ("blas", "lapack"))
    capsule = next(table[name] for table in tables if name in table)

    def api(symbol: str, signature: Sequence[Any]) -> Any:
        return ctypes.PYFUNCTYPE(*signature)((symbol, ctypes.pythonapi))

    tag = api("PyCapsule_GetName", [ctypes.c_char_p, ctypes.py_object])(capsule)
    pointer = api("PyCapsule_GetPointer", [ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p])(capsule, tag)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arity)(pointer)


_FIXED: dict[str, Meaning] = {
    "select": lambda condition, then, otherwise: then if condition else otherwise,
    "detach": lambda x, *_: x,
    "broadcast_index": lambda position, extent: 0 if extent == 1 else position,
    "accumulate": _accumulate,
    "overlaps": _overlaps,
    "length": len,
    "new_list": list,
    "new_tape": memory.Stack,
    "record_tape_peak": memory.Stack.record_tape_peak,
    "tape_bytes": operator.attrgetter("peak"),
}
_MADE_TO_FIT: dict[str, Callable[[Op], Meaning]] = {
    "cast": _cast,
    "index": _index,
    "check": _check,
    "load": _load,
    "store": _store,
    "push": _push,
    "pop": _pop,
    "matmul": _matmul,
    "lapack": _lapack,
    "fft": _fft,
    "alloc": lambda op: lambda *shape: memory.allocate(op.result.array, shape),
    "view": lambda op: lambda array, offset, *layout: memory.view(array, op.result.array, offset, layout),
    "dim": lambda op: lambda array: array.shape[op.attrs["axis"]],
    "stride": lambda op: lambda array: array.strides[op.attrs["axis"]] // array.itemsize,
}
# `bytecode.py` runs the ops that have regions or make calls. The interpreter stops short of the last passes.
require_cases(
    {*SCALAR_OPS, *_FIXED, *_MADE_TO_FIT, "if", "for", "call", "host"},
    lambda op: not isinstance(op.derivative, OutsideAD),
    "meaning in the interpreter",
)
