"""A compiled program, callable from Python."""

from __future__ import annotations

import ctypes
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adlab.backend.direct import DirectCall, can_call_directly
from adlab.backend.jit import compile_module
from adlab.backend.lower import ENTRY, lower_program
from adlab.backend.runtime import MOST_POOLED_BYTES, Context, support_code
from adlab.backend.slots import Marshaller, layout
from adlab.ir.core import Function, Op
from adlab.ir.ops import HostCall
from adlab.ir.source import Span
from adlab.ir.types import Array, Type

_EntryPoint = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p)
idle_contexts: list[Context] = []

HostRunner = Callable[[HostCall, list[Any]], Any]


def run_host(call: HostCall, args: list[Any]) -> Any:
    return call.run(*args)


class NativeProgram:
    def __init__(
        self, main: Function, bodies: Mapping[Function, Function], guarded: bool, is_draft: bool = False
    ) -> None:
        text, module = lower_program(main, bodies, guarded, is_draft)
        self._sites = module.sites
        self._code = compile_module(
            text, [ENTRY], support_code().addresses | module.imports, level=0 if is_draft else 2
        )
        self._entry = _EntryPoint(self._code.addresses[ENTRY])
        self._param_types = tuple(param.type for param in main.body.params)
        self._result_types = tuple(result.type for result in main.body.results)
        self._params, self._results = layout(self._param_types), layout(self._result_types)
        self._result_buffer = ctypes.c_char * (self._results.size + 1)

    @property
    def llvm(self) -> str:
        """The module as LLVM left it after optimising."""
        return str(self._code.optimised)

    def direct(self, watched: int) -> DirectCall | None:
        """The faster way in, if this program can have one."""
        calls_python = any(event == "host" for _, event in self._sites)
        if calls_python or not can_call_directly(self._param_types, self._result_types):
            return None
        return DirectCall(self._code.addresses[ENTRY], self._param_types, self._result_types, watched)

    def __call__(self, args: Sequence[Any], host: HostRunner = run_host) -> list[Any]:
        """Arrays among `args` are used in place, and lists are updated afterwards."""
        try:
            context = idle_contexts.pop()
        except IndexError:
            context = Context()
        reusable = False
        try:
            results = self._run(context, args, host)
            reusable = context.live_bytes == 0 and context.pooled_bytes + context.spare_bytes <= MOST_POOLED_BYTES
            return results
        finally:
            if reusable:
                idle_contexts.append(context)
            else:
                context.free_all()

    def _run(self, context: Context, args: Sequence[Any], host: HostRunner) -> list[Any]:
        marshaller = Marshaller(context)

        def callback(site: int, slots: int) -> None:
            op, event = self._sites[site]
            if event == "host":
                _call_host(op, slots, marshaller, host)
            else:
                _raise_at(_error(op, event, slots, marshaller), op.site.span)

        context.callback, context.deepest = id(callback), sys.getrecursionlimit()
        buffer = self._result_buffer()
        self._entry(context.address, marshaller.pack(args, self._param_types, self._params), buffer)
        results = marshaller.unpack(self._results.unpack_from(buffer), self._result_types, release=True)
        inner = {id(item) for items, _, _ in marshaller.lists for item in items if isinstance(item, list)}
        for items, type_, block in marshaller.lists:
            if id(items) not in inner:
                items[:] = marshaller.items(block, type_)
                context.release(block)
        return results


def _fields(slots: int, types_: tuple[Type, ...]) -> tuple[Any, ...]:
    return layout(types_).unpack(ctypes.string_at(slots, layout(types_).size)) if types_ else ()


def _call_host(op: Op, slots: int, marshaller: Marshaller, host: HostRunner) -> None:
    """Python may keep what it is given, so it gets copies of pooled arrays, and its writes are copied back."""
    call: HostCall = op.attrs["call"]
    arg_types, result_types = tuple(arg.type for arg in op.args), tuple(result.type for result in op.results)
    args: list[Any] = (
        [None] * len(arg_types) if call.borrows else marshaller.unpack(_fields(slots, arg_types), arg_types)
    )
    exposed, position = [], slots
    for k, type_ in enumerate(arg_types):
        if call.borrows:
            own = _fields(position, (type_,))
            args[k] = (
                marshaller.window(own[1:], type_) if isinstance(type_, Array) else marshaller.unpack(own, [type_])[0]
            )
        elif isinstance(type_, Array) and type_.writable and call.writes_arrays:
            window = marshaller.window(_fields(position, (type_,))[1:], type_)
            is_active = k in op.attrs.get("active", ())
            args[k] = np.array(args[k]) if is_active else args[k]
            exposed.append((window, args[k], is_active))
        position += layout((type_,)).size
    returned = host(call, args)
    for window, array, is_active in exposed:
        if array.shape != window.shape or (is_active and not np.array_equal(window, array, equal_nan=True)):
            raise call.refusal  # A write that AD has not seen would spoil the gradient.
        window[...] = array
    results = call.unpack(returned)
    if result_types:
        packed = marshaller.pack(results, result_types, layout(result_types), copy=True)
        ctypes.memmove(slots, packed, len(packed))


def _error(op: Op, event: str, slots: int, marshaller: Marshaller) -> BaseException:
    if event == "memory":
        return marshaller.context.out_of_memory()
    if event == "overflow":
        return OverflowError("the result does not fit in the 64 bits that adlab gives a Python integer")
    if event == "recursion":
        return RecursionError("maximum recursion depth exceeded")
    arg_types = tuple(arg.type for arg in op.args[event == "check" :])
    args = marshaller.unpack(_fields(slots, arg_types), arg_types)
    if event == "check":
        return op.attrs["error"](*args)  # type: ignore[no-any-return]
    if op.attrs["axis"] is None:
        return IndexError("list index out of range")
    return IndexError(f"index {args[0]} is out of bounds for axis {op.attrs['axis']} with size {args[1]}")


def _raise_at(error: BaseException, span: Span | None) -> None:
    """Raise from a frame that stands at the user's line, so that the traceback shows it."""
    if span is None:
        raise error
    code = compile("raise error", span.source.filename, "exec")
    name = span.source.name.rpartition(".")[2]
    code = code.replace(
        co_name=name, co_qualname=span.source.name, co_firstlineno=span.file_line, co_linetable=_one_line(code)
    )
    exec(code, {"error": error})


def _one_line(code: types.CodeType) -> bytes:
    """A location table that puts every instruction on the code's first line, with no columns."""
    no_columns, units = 0x80 | 13 << 3, len(code.co_code) // 2
    return bytes((no_columns, 0)) * units
