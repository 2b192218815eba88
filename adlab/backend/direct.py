"""A second way into a compiled program, as a CPython builtin that reads NumPy's arrays itself.

It saves the few microseconds that ctypes and `slots.py` take, for programs whose parameters are
real numbers and contiguous arrays, and whose results are real numbers.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from adlab.backend.emitter import Emitter, Module, Parts, machine_types
from adlab.backend.jit import compile_module
from adlab.backend.lower import ENTRY
from adlab.backend.memory import MemoryLowering
from adlab.backend.runtime import CALLBACK_OFFSET
from adlab.ir.types import F64, INT, Array, Scalar, Type, size_in_bytes

# In NumPy's PyArrayObject, after the object header.
_DATA, _RANK, _SHAPE, _DTYPE, _FLAGS = (object.__basicsize__ + offset for offset in (0, 8, 16, 40, 48))
_C_CONTIGUOUS, _F_CONTIGUOUS, _ALIGNED, _WRITABLE = 0x1, 0x2, 0x100, 0x400
_METH_FASTCALL = 0x80


def can_call_directly(params: Sequence[Type], results: Sequence[Type]) -> bool:
    def is_plain(type_: Type) -> bool:
        if isinstance(type_, Array):
            return type_.packed == type_.rank and sorted(type_.order) in (list(type_.order), list(type_.order[::-1]))
        return type_ is INT or (isinstance(type_, Scalar) and type_.kind == "f")

    return all(map(is_plain, params)) and all(type_ in (F64, INT) or _is_single(type_) for type_ in results)


def _is_single(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.dtype == np.float32


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_size_t), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class DirectCall:
    """`function(context address, *arguments)` gives a tuple of the results. It gives False, having done
    nothing, if an array does not fit its type. It gives None if the program failed, or if one of the last
    `watched` arguments then holds a NaN; the caller finds out why by the general way in."""

    def __init__(self, entry: int, params: Sequence[Type], results: Sequence[Type], watched: int) -> None:
        module = Module(guarded=False)
        text = module.text([_Wrapper(module).text(params, results, watched), *map(_nan_search, ("float", "double"))])
        code = compile_module(text, ["adlab_direct"], {ENTRY: entry})
        definition = _MethodDef(b"compiled", code.addresses["adlab_direct"], _METH_FASTCALL, None)
        # The last argument becomes its `__module__`, and so keeps alive the memory that it points to.
        make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
        self.function: Any = make(("PyCFunction_NewEx", ctypes.pythonapi))(
            ctypes.byref(definition), _ignore_error, (definition, code)
        )


def _ignore_error(site: int, slots: int) -> None:
    pass


def _address(obj: object) -> str:
    """Only of objects that live as long as the process does."""
    return f"inttoptr (i64 {id(obj)} to ptr)"


def _nan_search(machine: str) -> str:
    return f"""define internal i1 @has_nan.{machine}(ptr %data, i64 %count) noinline {{
entry:
  br label %test
test:
  %k = phi i64 [ 0, %entry ], [ %next, %step ]
  %found = phi i1 [ false, %entry ], [ %either, %step ]
  %more = icmp slt i64 %k, %count
  br i1 %more, label %step, label %done
step:
  %place = getelementptr {machine}, ptr %data, i64 %k
  %x = load {machine}, ptr %place
  %is_nan = fcmp uno {machine} %x, 0.0
  %either = or i1 %found, %is_nan
  %next = add i64 %k, 1
  br label %test
done:
  ret i1 %found
}}"""


class _Wrapper:
    def __init__(self, module: Module) -> None:
        self.out = Emitter(module)
        self.memory = MemoryLowering(self.out, set())

    def text(self, params: Sequence[Type], results: Sequence[Type], watched: int) -> str:
        out = self.out
        context, *objects = out.read("%args", ["ptr"] * (1 + len(params)))
        context = out.call("ptr", "PyLong_AsVoidPtr", [("ptr", context)])
        values = [self._unbox(obj, type_) for obj, type_ in zip(objects, params, strict=True)]
        given, returned = (out.stack(sum(map(size_in_bytes, types))) for types in (params, results))
        out.write(given, [part for type_ in params for part in machine_types(type_)], [p for v in values for p in v])
        out.write(out.offset(context, CALLBACK_OFFSET), ["ptr"], ["%self"])
        status = out.call("i32", ENTRY, [("ptr", context), ("ptr", given), ("ptr", returned)])
        with out.unless(out.let(f"icmp ne i32 {status}, 0")):
            interrupted = out.call("ptr", "PyErr_Occurred", [])
            self._give_unless(out.let(f"icmp ne ptr {interrupted}, null"), None)
            out.do("br label %failed")
            out.begin(out.fresh("unused"))
        for parts, type_ in list(zip(values, params, strict=True))[len(params) - watched :]:
            assert isinstance(type_, Array)
            count = "1"
            for extent in parts[2 : 2 + type_.rank]:
                count = out.let(f"mul i64 {count}, {extent}")
            found = out.let(f"call i1 @has_nan.{machine_types(type_.element)[0]}(ptr {parts[1]}, i64 {count})")
            self._give_unless(out.let(f"xor i1 {found}, true"), None)
        out.do(f"ret ptr {self._box(out.read(returned, [machine_types(type_)[0] for type_ in results]), results)}")
        return out.function("define ptr @adlab_direct(ptr %self, ptr %args, i64 %count) nounwind", "ret ptr null")

    def _give_unless(self, condition: str, answer: bool | None) -> None:
        with self.out.unless(condition):
            self.out.call("void", "Py_IncRef", [("ptr", _address(answer))])
            self.out.do(f"ret ptr {_address(answer)}")
            self.out.begin(self.out.fresh("unused"))

    def _field_is(self, obj: str, offset: int, machine: str, wanted: object, mask: int = 0) -> None:
        (field,) = self.out.read(self.out.offset(obj, offset), [machine])
        field = self.out.let(f"and {machine} {field}, {mask}") if mask else field
        self._give_unless(self.out.let(f"icmp eq {machine} {field}, {wanted}"), False)

    def _unbox(self, obj: str, type_: Type) -> Parts:
        out = self.out
        if type_ is INT:
            return [out.call("i64", "PyLong_AsLongLong", [("ptr", obj)])]
        if not isinstance(type_, Array):
            number = out.call("double", "PyFloat_AsDouble", [("ptr", obj)])
            return [out.let(f"fptrunc double {number} to float") if _is_single(type_) else number]
        layout = _ALIGNED | (_C_CONTIGUOUS if list(type_.order) == sorted(type_.order) else _F_CONTIGUOUS)
        self._field_is(obj, object.__basicsize__ - 8, "ptr", _address(np.ndarray))
        self._field_is(obj, _DTYPE, "ptr", _address(type_.element.dtype))
        self._field_is(obj, _RANK, "i32", type_.rank)
        self._field_is(obj, _FLAGS, "i32", layout | _WRITABLE * type_.writable, layout | _WRITABLE)
        data, shape = (out.read(out.offset(obj, offset), ["ptr"])[0] for offset in (_DATA, _SHAPE))
        for axis, extent in enumerate(type_.shape):
            if extent is not None:
                self._field_is(shape, 8 * axis, "i64", extent)
        return self.memory.with_known_layout(["null", data, *out.read(shape, ["i64"] * type_.rank)], type_)

    def _box(self, numbers: Parts, types: Sequence[Type]) -> str:
        out = self.out
        boxed = out.call("ptr", "PyTuple_New", [("i64", str(len(numbers)))])
        for position, (number, type_) in enumerate(zip(numbers, types, strict=True)):
            if type_ is INT:
                item = out.call("ptr", "PyLong_FromLongLong", [("i64", number)])
            else:
                wide = out.let(f"fpext float {number} to double") if _is_single(type_) else number
                item = out.call("ptr", "PyFloat_FromDouble", [("double", wide)])
            out.call("i32", "PyTuple_SetItem", [("ptr", boxed), ("i64", str(position)), ("ptr", item)])
        return boxed
