"""Everything that the compiler made for one kind of call."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adlab.ad.differentiate import Differentiator
from adlab.ad.drivers.gradient import GradientProgram, gradient_program
from adlab.ad.kinks import has_kink_checks
from adlab.ad.prepare import has_derivatives
from adlab.ad.tape import TapePolicy
from adlab.analysis.alias import EFFECTS
from adlab.backend.build import Build, has_large, own_sizes, wants_threads
from adlab.backend.marks import Marks
from adlab.boundary.native import NativeProgram
from adlab.cache.derivatives import IncrementalDifferentiator
from adlab.cache.executable import Executable, Traits
from adlab.cache.typed_call import TypedCall
from adlab.ir.core import Block, Function, Site
from adlab.ir.ops import Effect, HostCall
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import Array, List
from adlab.passes.tuned.specialise import specialise
from adlab.pipeline.machine_code import compile_program
from adlab.pipeline.optimise import tune_before_ad
from adlab.pipeline.overlap import overlap_groups
from adlab.pipeline.primal import primal_of
from adlab.pipeline.session import compiling
from adlab.pipeline.sizes import Sizes, with_sizes
from adlab.pipeline.threads import starts_threads, with_threads
from adlab.support.compile_log import CompileLog, Step, working
from adlab.support.deep_stack import on_deep_stack
from adlab.support.side_table import SideTable

_gradients: SideTable[Function, dict[Any, GradientProgram]] = SideTable(lambda _: {})
"""By the primal, so that each fresh `grad` of a function finds the same machine code."""
_tuned: SideTable[Function, dict[tuple[Sizes, bool], Function]] = SideTable(lambda _: {})
_inlined: SideTable[Function, Function] = SideTable(lambda main: specialise(main, is_after_ad=True))
_LONG, _LARGEST_TUNED, _LARGEST_INLINED = 3000, 25_000, 50_000
"""In ops."""


def _host_calls(body: Block) -> list[HostCall]:
    return [op.attrs["call"] for op in body.walk() if op.name == "host"]


def _changes_lists(body: Block) -> bool:
    return any(op.effects.changes_first and isinstance(op.args[0].type, List) for op in body.walk())


def _inlined_size(main: Function) -> int:
    """A function counts once for each call, so a few that share callees can be far larger than they look."""
    sizes: dict[Function, int] = {}

    def size(function: Function) -> int:
        if function not in sizes:
            sizes[function] = function.survey(_size)  # For a recursion, which is not inlined.
            sizes[function] += sum(map(size, function.calls()))
        return sizes[function]

    return size(main)


def _size(body: Block) -> int:
    return sum(1 for _ in body.walk())


def _tuned_primal(primal: Function, sizes: Sizes, build: Build) -> Function:
    if (key := (sizes, build.is_repeatable)) not in (made := _tuned[primal]):
        with working(Step.OPTIMISING, primal.qualname):
            made[key] = tune_before_ad(with_sizes(primal, sizes), build)
    return made[key]


def _gradient_of(
    primal: Function,
    wrt: Sequence[int],
    output: int | None,
    groups: tuple[int, ...],
    is_tuned: bool,
    policy: TapePolicy,
) -> GradientProgram:
    made, key = _gradients[primal], (tuple(wrt), output, groups, policy)
    if key not in made:
        differentiator = Differentiator(True, is_tuned, policy) if is_tuned else IncrementalDifferentiator(policy)
        made[key] = gradient_program(primal, wrt, output, groups, differentiator)
    return made[key]


class Program(Executable):
    """`typed` is the front end's function, `primal` is that made ready for AD, and `gradient` is AD's output."""

    @on_deep_stack
    def __init__(
        self,
        call: TypedCall,
        wrt: Sequence[int] | None,
        leaves: Sequence[Any],
        policy: TapePolicy = TapePolicy.AUTO,
        sizes: Sizes | None = None,
        build: Build | None = None,
    ) -> None:
        """`wrt` are the positions of the IR parameters to differentiate by; None compiles the primal alone.
        `leaves` are those of the first call. The last two are for `tuned`."""
        self.typed, self._wrt, self.policy = call.specialisation.function, wrt, policy
        self.primal = primal_of(self.typed)
        written = sorted({position for position, kind in EFFECTS[self.primal].writes if kind is Array})
        groups = overlap_groups(leaves, written if wrt is not None else ())
        roots = [root for result in EFFECTS[self.primal].points_to[len(self.primal.body.params) :] for root in result]
        aliases = len({root for root in roots if root < 0}) < len(roots)
        if sizes is not None and build is not None:
            self.primal = _tuned_primal(self.primal, sizes, build)
        self.gradient: GradientProgram | None = None
        if wrt is not None:
            output = 0 if call.specialisation.returns else None
            self.gradient = _gradient_of(self.primal, wrt, output, groups, sizes is not None, policy)
        self.main = self.primal if self.gradient is None else self.gradient.function
        # The reverse pass has some too, in user rules.
        hosts = [call for function in self.main.reachable() for call in function.survey(_host_calls)]
        calls_python = any(call.effect for call in hosts)
        takes_lists = any(isinstance(param.type, List) for param in self.primal.body.params)
        adjoints = (self.gradient.shadowed, self.gradient.scalars) if self.gradient else ([], [])
        made = call.specialisation
        traits = Traits(
            *(self.typed.name, call.call_graph(), written, aliases, calls_python, wrt is not None),
            *adjoints,
            groups=groups,
            size=sum(function.survey(_size) for function in self.main.reachable()),
            assigned=made.assigned,
            changes_lists=takes_lists and any(f.survey(_changes_lists) for f in self.primal.reachable()),
            has_handlers=any(part.dependencies.has_handlers for part in made.reachable()),
            stages_functions=any(part.dependencies.staged for part in made.reachable()),
            checks_kinks=any(function.survey(has_kink_checks) for function in self.main.reachable()),
        )
        build = build or self._first_build(hosts, bool(written), takes_lists, leaves, traits.size)
        super().__init__(call, traits, self._machine_code(build), build)

    def _first_build(
        self, hosts: list[HostCall], writes: bool, takes_lists: bool, leaves: Sequence[Any], size: int
    ) -> Build:
        """A program with effects is not stopped half-way, so it starts out slow only if long, and on small data."""
        has_effects = any(call.effect & ~Effect.RESTARTS for call in hosts)
        guarded = self._wrt is not None and (writes or takes_lists or has_effects)
        guarded |= has_derivatives(self.primal)  # There a NaN may never come out, and yet steer a branch.
        has_threads = any(function.survey(starts_threads) for function in self.main.reachable())
        is_quick = not (writes or has_effects or has_threads)
        return Build(
            guarded,
            is_rough=is_quick or (size > _LONG and not (has_threads or has_large(leaves))),
            is_draft=any(call.is_untyped for call in hosts),
            is_threaded=not is_quick and wants_threads([*leaves, *own_sizes(self.typed)]),
            is_quick=is_quick,
            is_repeatable=is_quick,
        )

    def tuned(self, sizes: Sizes, leaves: Sequence[Any], is_inlined: bool, marks: Marks | None = None) -> Program:
        """One that is not inlined is only optimised, function by function, and for any sizes."""
        is_threaded = wants_threads([*leaves, *own_sizes(self.typed)])
        build = replace(self.build, is_threaded=is_threaded, is_quick=False, is_rough=False, marks=marks)
        if not is_inlined or self.traits.size > _LARGEST_TUNED or _inlined_size(self.primal) > _LARGEST_INLINED:
            return Program(self.call, self._wrt, leaves, self.policy, build=build)
        build = replace(build, is_tuned=True, are_apart=sizes.are_apart)
        return Program(self.call, self._wrt, leaves, self.policy, sizes, build)

    def with_policy(self, policy: TapePolicy, leaves: Sequence[Any]) -> Program:
        return Program(self.call, self._wrt, leaves, policy, build=self.build)

    @on_deep_stack
    def _machine_code(self, build: Build) -> NativeProgram:
        for_threads = replace(build, is_concurrent=True, are_apart=False, is_repeatable=False)
        main = self.main if build.marks is None else self._with_reverse_at(Site(build.marks.reverse))
        main = _inlined[main] if build.is_tuned else main
        return compile_program(with_threads(main, functools.partial(compile_program, build=for_threads)), build)

    def _with_reverse_at(self, site: Site) -> Function:
        assert self.gradient is not None
        body, reverse = self.main.body, self.gradient.derivatives[0].reverse
        ops = [replace(op, site=site) if op.attrs.get("callee") is reverse else op for op in body.ops]
        return Rewriter().run(replace(self.main, body=replace(body, ops=ops)))

    def rebuild(self, compile_log: CompileLog | None = None, **changes: Any) -> None:
        with compiling(compile_log):
            build = replace(self.build, **changes)
            self.native, self.build = self._machine_code(build), build
            self.is_stored, self.fast_dispatch = False, None
