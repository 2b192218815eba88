"""Everything that the compiler made for one kind of call."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adlab.ad.drivers.gradient import GradientProgram, gradient_program
from adlab.ad.prepare import has_derivatives
from adlab.analysis.alias import EFFECTS
from adlab.backend.build import Build, own_sizes, wants_threads
from adlab.boundary.native import NativeProgram
from adlab.cache.derivatives import IncrementalDifferentiator
from adlab.cache.executable import Executable, Traits
from adlab.cache.typed_call import TypedCall
from adlab.ir.core import Block, Function
from adlab.ir.ops import Effect, HostCall
from adlab.ir.types import Array, List
from adlab.pipeline.machine_code import compile_program
from adlab.pipeline.overlap import overlap_groups
from adlab.pipeline.primal import primal_of
from adlab.pipeline.session import compiling
from adlab.pipeline.threads import with_threads
from adlab.support.compile_log import CompileLog
from adlab.support.deep_stack import on_deep_stack
from adlab.support.side_table import SideTable

_gradients: SideTable[Function, dict[Any, GradientProgram]] = SideTable(lambda _: {})
"""By the primal, so that each fresh `grad` of a function finds the same machine code."""


def _host_calls(body: Block) -> list[HostCall]:
    return [op.attrs["call"] for op in body.walk() if op.name == "host"]


def _changes_lists(body: Block) -> bool:
    return any(op.effects.changes_first and isinstance(op.args[0].type, List) for op in body.walk())


def _gradient_of(primal: Function, wrt: Sequence[int], output: int | None, groups: tuple[int, ...]) -> GradientProgram:
    made, key = _gradients[primal], (tuple(wrt), output, groups)
    if key not in made:
        made[key] = gradient_program(primal, wrt, output, groups, IncrementalDifferentiator())
    return made[key]


class Program(Executable):
    """`typed` is the front end's function, `primal` is that made ready for AD, and `gradient` is AD's output."""

    @on_deep_stack
    def __init__(self, call: TypedCall, wrt: Sequence[int] | None, leaves: Sequence[Any]) -> None:
        """`wrt` are the positions of the IR parameters to differentiate by; None compiles the primal alone.
        `leaves` are those of the first call."""
        self.typed = call.specialisation.function
        self.primal = primal_of(self.typed)
        written = sorted({position for position, kind in EFFECTS[self.primal].writes if kind is Array})
        groups = overlap_groups(leaves, written if wrt is not None else ())
        self.gradient: GradientProgram | None = None
        if wrt is not None:
            self.gradient = _gradient_of(self.primal, wrt, 0 if call.specialisation.returns else None, groups)
        self.main = self.primal if self.gradient is None else self.gradient.function
        # The reverse pass has some too, in user rules.
        hosts = [call for function in self.main.reachable() for call in function.survey(_host_calls)]
        calls_python = any(call.effect for call in hosts)
        takes_lists = any(isinstance(param.type, List) for param in self.primal.body.params)
        guarded = wrt is not None and bool(written or takes_lists or any(c.effect & ~Effect.RESTARTS for c in hosts))
        guarded |= has_derivatives(self.primal)  # There a NaN may never come out, and yet steer a branch.
        is_draft = any(call.is_untyped for call in hosts)
        roots = [root for result in EFFECTS[self.primal].points_to[len(self.primal.body.params) :] for root in result]
        aliases = len({root for root in roots if root < 0}) < len(roots)
        adjoints = (self.gradient.shadowed, self.gradient.scalars) if self.gradient else ([], [])
        made = call.specialisation
        traits = Traits(
            *(self.typed.name, call.call_graph(), written, aliases, calls_python, wrt is not None),
            *adjoints,
            groups=groups,
            assigned=made.assigned,
            changes_lists=takes_lists and any(f.survey(_changes_lists) for f in self.primal.reachable()),
            has_handlers=any(part.dependencies.has_handlers for part in made.reachable()),
        )
        build = Build(guarded, is_draft, wants_threads([*leaves, *own_sizes(self.typed)]))
        super().__init__(call, traits, self._machine_code(build), build)

    @on_deep_stack
    def _machine_code(self, build: Build) -> NativeProgram:
        compile_body = functools.partial(compile_program, build=replace(build, is_concurrent=True))
        return compile_program(with_threads(self.main, compile_body), build)

    def rebuild(self, compile_log: CompileLog | None = None, **changes: bool) -> None:
        with compiling(compile_log):
            build = replace(self.build, **changes)
            self.native, self.build = self._machine_code(build), build
            self.is_stored, self.has_run, self.fast_dispatch = False, False, None
