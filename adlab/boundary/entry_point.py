"""A second way into a compiled program, as a CPython builtin that reads NumPy's arrays itself.

It saves the tens of microseconds that ctypes and `marshalling.py` take, for programs whose parameters and results are
real numbers and contiguous arrays. An array that is returned must be a new one.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adlab.backend import abi
from adlab.backend.emitter import Emitter, Module, Parts, machine_types
from adlab.backend.jit import compile_module
from adlab.backend.lower import ENTRY
from adlab.backend.memory import MemoryLowering
from adlab.backend.runtime import CALLBACK_OFFSET, support_code
from adlab.ir.types import INT, SCALARS, Array, Scalar, Type, size_in_bytes

_METH_FASTCALL = 0x80
_OBJECTS: dict[str, object] = {
    "none": None,
    "false": False,
    "ndarray": np.ndarray,
    "empty": np.empty,
    "C": "C",
    "F": "F",
}
_OBJECTS |= {scalar.dtype.name: scalar.dtype for scalar in SCALARS.values()}
_ADDRESSES = {f"object.{name}": id(obj) for name, obj in _OBJECTS.items()}


def can_call_directly(params: Sequence[Type], results: Sequence[Type]) -> bool:
    def is_plain(type_: Type) -> bool:
        if isinstance(type_, Array):
            return type_.packed == type_.rank and sorted(type_.order) in (list(type_.order), list(type_.order[::-1]))
        return type_ is INT or (isinstance(type_, Scalar) and type_.kind == "f")

    return all(map(is_plain, (*params, *results)))


def _is_single(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.dtype == np.float32


class NeedsPython(Exception):
    """The program came to a call into Python, which only the general way in can make."""


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_size_t), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class DirectCall:
    """`function(context address, *arguments)` gives a tuple of the results. It gives False, having done
    nothing, if an array does not fit its type. It gives None if the program failed, or if one of the last
    `watched` arguments then holds a NaN; the caller finds out why by the general way in.
    It raises `NeedsPython` at a site that `is_host`."""

    def __init__(
        self, entry: int, params: Sequence[Type], results: Sequence[Type], watched: int, is_host: Callable[[int], bool]
    ) -> None:
        def callback(site: int, slots: int) -> None:
            if is_host(site):
                raise NeedsPython

        module = Module(guarded=False)
        text = module.text([_Wrapper(module).text(params, results, watched), *map(_nan_search, ("float", "double"))])
        code = compile_module(text, ["adlab_direct"], {ENTRY: entry, **_ADDRESSES, **support_code().addresses})
        definition = _MethodDef(b"compiled", code.addresses["adlab_direct"], _METH_FASTCALL, None)
        # The last argument becomes its `__module__`, and so keeps alive the memory that it points to.
        make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
        self.function: Any = make(("PyCFunction_NewEx", ctypes.pythonapi))(
            ctypes.byref(definition), callback, (definition, code)
        )


def _order(type_: Array) -> str:
    return "C" if list(type_.order) == sorted(type_.order) else "F"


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
            self._give_unless(out.let(f"icmp ne ptr {interrupted}, null"), "none")
            out.do("br label %failed")
            out.begin(out.fresh("unused"))
        for parts, type_ in list(zip(values, params, strict=True))[len(params) - watched :]:
            assert isinstance(type_, Array)
            count = self._product("1", parts[2 : 2 + type_.rank])
            found = out.let(f"call i1 @has_nan.{machine_types(type_.element)[0]}(ptr {parts[1]}, i64 {count})")
            self._give_unless(out.let(f"xor i1 {found}, true"), "none")
        made = iter(out.read(returned, [part for type_ in results for part in machine_types(type_)]))
        boxed = [self._box([next(made) for _ in machine_types(type_)], type_, context) for type_ in results]
        out.do(f"ret ptr {self._tuple(boxed)}")
        return out.function("define ptr @adlab_direct(ptr %self, ptr %args, i64 %count) nounwind", "ret ptr null")

    def _object(self, name: str) -> str:
        self.out.module.declarations[f"@object.{name} = external global i8"] = None
        return f"@object.{name}"

    def _product(self, first: str, others: Parts) -> str:
        for factor in others:
            first = self.out.let(f"mul i64 {first}, {factor}")
        return first

    def _give_unless(self, condition: str, answer: str) -> None:
        with self.out.unless(condition):
            self.out.call("void", "Py_IncRef", [("ptr", self._object(answer))])
            self.out.do(f"ret ptr {self._object(answer)}")
            self.out.begin(self.out.fresh("unused"))

    def _field_is(self, obj: str, offset: int, machine: str, wanted: object, mask: int = 0) -> None:
        (field,) = self.out.read(self.out.offset(obj, offset), [machine])
        field = self.out.let(f"and {machine} {field}, {mask}") if mask else field
        self._give_unless(self.out.let(f"icmp eq {machine} {field}, {wanted}"), "false")

    def _unbox(self, obj: str, type_: Type) -> Parts:
        out = self.out
        if type_ is INT:
            return [out.call("i64", "PyLong_AsLongLong", [("ptr", obj)])]
        if not isinstance(type_, Array):
            number = out.call("double", "PyFloat_AsDouble", [("ptr", obj)])
            return [out.let(f"fptrunc double {number} to float") if _is_single(type_) else number]
        layout = abi.ALIGNED | (abi.C_CONTIGUOUS if _order(type_) == "C" else abi.F_CONTIGUOUS)
        self._field_is(obj, abi.TYPE, "ptr", self._object("ndarray"))
        self._field_is(obj, abi.DTYPE, "ptr", self._object(type_.element.dtype.name))
        self._field_is(obj, abi.RANK, "i32", type_.rank)
        self._field_is(obj, abi.FLAGS, "i32", layout | abi.WRITABLE * type_.writable, layout | abi.WRITABLE)
        data, shape = (out.read(out.offset(obj, offset), ["ptr"])[0] for offset in (abi.DATA, abi.SHAPE))
        for axis, extent in enumerate(type_.shape):
            if extent is not None:
                self._field_is(shape, 8 * axis, "i64", extent)
        return self.memory.with_known_layout(["null", data, *out.read(shape, ["i64"] * type_.rank)], type_)

    def _box(self, parts: Parts, type_: Type, context: str) -> str:
        out = self.out
        if type_ is INT:
            return out.call("ptr", "PyLong_FromLongLong", [("i64", parts[0])])
        if not isinstance(type_, Array):
            wide = out.let(f"fpext float {parts[0]} to double") if _is_single(type_) else parts[0]
            return out.call("ptr", "PyFloat_FromDouble", [("double", wide)])
        block, data, *extents = parts[: 2 + type_.rank]
        options = [self._object(type_.element.dtype.name), self._object(_order(type_))]
        for option in options:
            out.call("void", "Py_IncRef", [("ptr", option)])
        request = self._tuple([self._tuple([self._box([n], INT, context) for n in extents]), *options])
        array = out.call("ptr", "PyObject_CallObject", [("ptr", self._object("empty")), ("ptr", request)])
        out.call("void", "Py_DecRef", [("ptr", request)])
        with out.unless(out.let(f"icmp ne ptr {array}, null"), returns=False):
            pass
        (target,) = out.read(out.offset(array, abi.DATA), ["ptr"])
        size = self._product(str(type_.element.size), extents)
        is_unset = out.let(f"icmp eq ptr {data}, null")  # As for a variant that the call did not choose.
        size = out.let(f"select i1 {is_unset}, i64 0, i64 {size}")
        out.call("ptr", "memcpy", [("ptr", target), ("ptr", data), ("i64", size)])
        out.call("void", "adlab_release", [("ptr", context), ("ptr", block)])
        return array

    def _tuple(self, items: Parts) -> str:
        """It takes over the references to the items."""
        made = self.out.call("ptr", "PyTuple_New", [("i64", str(len(items)))])
        for position, item in enumerate(items):
            self.out.call("i32", "PyTuple_SetItem", [("ptr", made), ("i64", str(position)), ("ptr", item)])
        return made
