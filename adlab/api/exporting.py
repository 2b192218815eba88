"""`export`."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from adlab.api.compiled import CompiledFunction, Gradient
from adlab.api.transforms import SparseDerived
from adlab.boundary.from_python import Place
from adlab.ir.errors import CompileError
from adlab.ir.ops import Effect
from adlab.pipeline.detaching import detached
from adlab.pipeline.program import Program
from adlab.pipeline.session import compiling
from adlab.pipeline.versions import Versions
from adlab.support.compile_log import CompileLog
from adlab.support.deep_stack import on_deep_stack


def export(function: CompiledFunction, /, *args: Any) -> str:
    """The text of a Python module that needs only NumPy and SciPy, for a function such as `grad(f)` or `jit(f)`.

    The module defines `run`, which takes and returns what `function` does, for arguments of the same types as these
    and of any sizes. Globals keep the values that they have now.
    """
    from adlab.exporter.modules.assembly import module_text
    from adlab.exporter.modules.handlers import learn_all_raises  # Most programs never need the exporter.

    if not isinstance(function, CompiledFunction):
        raise TypeError("export takes a function that adlab made: write `export(grad(f), x)` or `export(jit(f), x)`")
    if isinstance(function, SparseDerived):
        raise CompileError("adlab cannot export a sparse Jacobian or Hessian", hint="leave out `sparse`")
    call, versions = function._call(args, {}), Versions(function._versions.returns)
    versions._profile.may_pack = False
    version, arguments = versions.prepare(call, CompileLog(), with_stages=True)
    if _needs_a_run(version.program):
        with suppress(Exception):  # If it fails, so will the export's.
            versions.evaluate(call, lambda _: None, partial(detached, copies={}))
        version, arguments = versions.prepare(call, CompileLog(), with_stages=True)
    while version.program.traits.has_handlers and learn_all_raises(version.program.typed, versions._profile):
        versions._known = []
        version, arguments = versions.prepare(call, CompileLog(), with_stages=True)

    def arrange(value: str, aux: str, gradients: list[str]) -> str:
        assert isinstance(function, Gradient)
        chosen = [gradients[call.wrt.index(k % len(args))] for k in function._argnums]
        gradient = chosen[0] if function._is_single else f"({''.join(f'{each}, ' for each in chosen)})"
        if function._with_value:
            return f"({value}, {aux}), {gradient}" if function._has_aux else f"{value}, {gradient}"
        return f"{gradient}, {aux}" if function._has_aux else gradient

    with compiling():
        return on_deep_stack(module_text)(version, call, arguments, arrange)


def _needs_a_run(program: Program) -> bool:
    """Only a run shows whether a guess of the compiler's holds. A program with side effects is refused in any case."""
    effects = {op.attrs["call"].effect for function in program.main.reachable() for op in function.ops_named("host")}
    if effects - {Effect.NONE, Effect.RESTARTS} or any(isinstance(at, Place) for at in program.traits.assigned):
        return False
    return Effect.RESTARTS in effects or program.traits.has_handlers or program.traits.checks_kinks
