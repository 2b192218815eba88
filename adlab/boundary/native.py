"""A compiled program, callable from Python."""

from __future__ import annotations

import copy
import ctypes
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from adlab.backend.emitter import CallSite
from adlab.backend.jit import Effort, link, to_object_code
from adlab.backend.lower import ENTRY, MAIN, lower_entry
from adlab.backend.runtime import MOST_POOLED_BYTES, OUT_OF_FUEL, Context, Meter, OutOfFuel, memory_limit, support_code
from adlab.backend.units import SITE_BITS, Entry
from adlab.boundary.entry_point import DirectCall, can_call_directly
from adlab.boundary.frames import add_frames
from adlab.boundary.host_log import HostLog
from adlab.boundary.marshalling import Marshaller, layout
from adlab.boundary.windows import copy_together
from adlab.ir.errors import out_of_range, too_large
from adlab.ir.ops import Effect, HostCall, PythonRaised
from adlab.ir.types import Array, List, Type

_EntryPoint = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p)
_LIMITS = ("memory", "overflow", "recursion")
idle_contexts: list[Context] = []

HostRunner = Callable[[HostCall, list[Any]], Any]


def run_host(call: HostCall, args: list[Any]) -> Any:
    return call.run(*args)


class NativeProgram:
    def __init__(self, main: Entry, params: tuple[Type, ...], results: tuple[Type, ...]) -> None:
        self.main, self.param_types, self.result_types = main, params, results
        self._units = {linked.unit.number: linked.unit for linked in main.reachable}
        imports = support_code().addresses | {MAIN: main.address}
        self._code = link(to_object_code(lower_entry(params), Effort.QUICK), [ENTRY], imports)
        self._entry = _EntryPoint(self._code.addresses[ENTRY])
        self._params, self._results = layout(self.param_types), layout(self.result_types)
        self._result_buffer = ctypes.c_char * (self._results.size + 1)

    @property
    def llvm(self) -> str:
        """The modules as LLVM left them after any optimising."""
        return "\n".join(unit.code.llvm for unit in self._units.values())

    def direct(self, watched: int) -> DirectCall | None:
        """The faster way in, if this program can have one. It gives up at a call into Python, so any such call
        must be one that is only there to stop the program, as when `eig` first meets a complex result."""
        sites = (site for unit in self._units.values() if unit.calls_python for site in unit.sites)
        hosts = (site for site in sites if site.event == "host")
        calls_python = any(site.results or site.attrs["call"].effect is not Effect.RESTARTS for site in hosts)
        if calls_python or not can_call_directly(self.param_types, self.result_types):
            return None
        return DirectCall(self._code.addresses[ENTRY], self.param_types, self.result_types, watched, self._is_host)

    def _is_host(self, number: int) -> bool:
        return self._site(number).event == "host"

    def __call__(self, args: Sequence[Any], host: HostRunner = run_host, meter: Meter | None = None) -> list[Any]:
        """Arrays among `args` are used in place, and lists are updated afterwards."""
        try:
            context = idle_contexts.pop()
        except IndexError:
            context = Context()
        reusable = False
        try:
            with context.metered(meter) if meter else nullcontext():
                results = self._run(context, args, host)
            reusable = context.live_bytes == 0 and context.pooled_bytes + context.spare_bytes <= MOST_POOLED_BYTES
            return results
        finally:
            if reusable:
                idle_contexts.append(context)
            else:
                context.free_all()

    def _site(self, number: int) -> CallSite:
        unit, position = divmod(number, 1 << SITE_BITS)
        return self._units[unit].sites[position]

    def _run(self, context: Context, args: Sequence[Any], host: HostRunner) -> list[Any]:
        marshaller = Marshaller(context)

        def callback(number: int, slots: int) -> None:
            if number == OUT_OF_FUEL:
                raise OutOfFuel
            site = self._site(number)
            try:
                if site.event != "host":
                    raise PythonRaised(_error(site, slots, marshaller))
                _call_host(site, slots, marshaller, host)
            except PythonRaised as raised:
                own.append(raised.error)
            except BaseException:
                failed.append(site)
                raise
            if own:
                failed.append(site)
                raise own[0]

        context.callback, context.deepest, context.limit = id(callback), sys.getrecursionlimit(), memory_limit()
        buffer, failed, own = self._result_buffer(), list[CallSite](), list[BaseException]()
        try:
            self._entry(context.address, marshaller.pack(args, self.param_types, self._params), buffer)
        except BaseException as error:
            marshaller.objects.clear()  # A notebook keeps the last traceback, which must not keep threads' tapes.
            failed += map(self._site, context.trail[: context.failed_calls])
            is_repeatable = bool(own) and own.pop() is error and failed[0].event not in _LIMITS
            add_frames(error, (span for site in failed for span in site.spans), is_repeatable)
            raise
        fields, types = self._results.unpack_from(buffer), self.result_types
        if not marshaller.lists:
            return marshaller.unpack(fields, types, release=True)
        # The lists that it has changed come out with the results, since they may hold the same arrays.
        nested = (given for given in marshaller.lists if isinstance(given.type.element, List))
        inner = {id(item) for given in nested for item in given.items}
        outer = [given for given in marshaller.lists if id(given.items) not in inner]
        changed = [given for given in outer if given.may_have_changed()]
        fields, every_type = (
            (*fields, *(given.block for given in changed)),
            (*types, *(given.type for given in changed)),
        )
        values = marshaller.unpack(fields, every_type, release=True)
        for given, new in zip(changed, values[len(types) :], strict=True):
            given.items[:] = new
        for block in {given.block for given in outer}.difference(given.block for given in changed):
            context.release(block)
        return values[: len(types)]


def _fields(slots: int, types_: tuple[Type, ...]) -> tuple[Any, ...]:
    return layout(types_).unpack(ctypes.string_at(slots, layout(types_).size)) if types_ else ()


def _call_host(site: CallSite, slots: int, marshaller: Marshaller, host: HostRunner) -> None:
    call: HostCall = site.attrs["call"]
    if not isinstance(host, HostLog) or (results := host.recall(call)) is None:
        results = call.unpack((_call_on_memory if call.borrows else _call_on_copies)(site, slots, marshaller, host))
    if site.results:
        packed = marshaller.pack(results, site.results, layout(site.results), True, call.lends)
        ctypes.memmove(slots, packed, len(packed))


def _each_argument(site: CallSite, slots: int) -> Iterator[tuple[Type, tuple[Any, ...]]]:
    for type_ in site.args:
        yield type_, _fields(slots, (type_,))
        slots += layout((type_,)).size


def _call_on_memory(site: CallSite, slots: int, marshaller: Marshaller, host: HostRunner) -> Any:
    args = [
        marshaller.window(fields[1:], type_) if isinstance(type_, Array) else marshaller.unpack(fields, [type_])[0]
        for type_, fields in _each_argument(site, slots)
    ]
    return host(site.attrs["call"], args)


def _call_on_copies(site: CallSite, slots: int, marshaller: Marshaller, host: HostRunner) -> Any:
    """Python may keep what it is given, so it gets copies of pooled arrays, and its writes are copied back."""
    call, active = site.attrs["call"], site.attrs.get("active", ())
    args, windows = marshaller.unpack(_fields(slots, site.args), site.args), {}
    may_write = call.writes and Array in map(type, site.args)
    for k, (type_, fields) in enumerate(_each_argument(site, slots) if may_write else ()):
        if isinstance(type_, Array) and type_.writable:
            windows[k] = marshaller.window(fields[1:], type_)
    lent = [k for k, window in windows.items() if k in active and np.may_share_memory(args[k], window)]
    for k, own in zip(lent, lent and copy_together([args[k] for k in lent]), strict=True):
        args[k] = own
    given = list(_each_argument(site, slots)) if call.keeps else []
    returned = host(call, args + [marshaller.lasting_window(*given[k]) for k in call.keeps])
    for k, window in windows.items():
        if args[k].shape != window.shape or (k in active and not np.array_equal(window, args[k], equal_nan=True)):
            raise copy.copy(call.refusal)  # A write that AD has not seen would spoil the gradient.
        window[...] = args[k]
    return returned


def _error(site: CallSite, slots: int, marshaller: Marshaller) -> BaseException:
    event = site.event
    if event == "memory":
        return marshaller.context.out_of_memory(next(iter(site.spans), None))
    if event == "overflow":
        return too_large()
    if event == "recursion":
        return RecursionError("maximum recursion depth exceeded")
    arg_types = site.args[event == "check" :]
    args = marshaller.unpack(_fields(slots, arg_types), arg_types)
    if event == "check":
        return site.attrs["error"](*args)  # type: ignore[no-any-return]
    return out_of_range(args[0], args[1], site.attrs["axis"])
