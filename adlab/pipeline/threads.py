"""Compiles the callee of each threaded call as a program of its own, and hands the call to the threads."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from adlab.ad.prepare import Redirector, rewrite_program
from adlab.backend.native import NativeProgram
from adlab.backend.threads import run_in_threads
from adlab.ir.core import Function, Op, Value
from adlab.ir.errors import CompileError
from adlab.ir.ops import HostCall
from adlab.passes.alias import EFFECTS


def with_threads(main: Function, compile_program: Callable[[Function], NativeProgram]) -> Function:
    if not any("threads" in op.attrs for function in main.reachable() for op in function.body.walk()):
        return main
    compile_once = functools.cache(compile_program)
    return rewrite_program(main, lambda copies: _Threader(copies, compile_once))


class _Threader(Redirector):
    def __init__(self, copies: dict[Function, Function], compile_program: Callable[[Function], NativeProgram]) -> None:
        super().__init__(copies)
        self.compile_program = compile_program

    def rewrite(self, op: Op) -> Sequence[Value]:
        if "threads" not in op.attrs or op.attrs["callee"].is_recursive():
            return super().rewrite(op)
        callee, private = op.attrs["callee"], op.attrs["threads"]
        written = sorted({position for position, _ in EFFECTS[callee].writes}.difference(private))
        run = functools.partial(run_in_threads, self.compile_program(callee), written, private)
        refusal = CompileError("threads are started after AD")
        call = HostCall("prange", run, list, refusal, pure=True, writes_arrays=True, borrows=True)
        return self.b.emit("host", self.values(op.args), [result.type for result in op.results], call=call).results
