"""One call of a compiled function, with enough kept to run it again on copies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from adlab.ad.tape import TapePolicy
from adlab.api.compiled import CompiledFunction, Gradient
from adlab.boundary.arguments import Arguments, Call
from adlab.boundary.host_log import HostLog
from adlab.boundary.to_python import rebuild
from adlab.cache.relinking import original, wiring
from adlab.interpreter.bytecode import Bytecode
from adlab.interpreter.machine import Machine
from adlab.interpreter.memory import copy_values
from adlab.ir.core import Function
from adlab.ir.ops import HostCall
from adlab.pipeline.detaching import copy_leaves, detached
from adlab.pipeline.program import Program
from adlab.pipeline.report import CompileReport
from adlab.pipeline.running import adjoints_after, run_native, zero_shadows
from adlab.pipeline.session import compiling
from adlab.pipeline.version import Version
from adlab.support.compile_log import CompileLog
from adlab.support.quiet import quietly
from adlab.values.labels import leaf_labels, parameter_name
from adlab.values.templates import Parts


@dataclass(frozen=True)
class Result:
    """`gradients` has one entry for each differentiated argument."""

    value: Any
    gradients: list[Any]
    tape_bytes: int
    adjoints: dict[int, Any] = field(default_factory=dict)
    """By the position of the leaf."""


class _Replay(HostLog):
    """Answers calls into Python from the native run's log, so that they have no second effect."""

    def __init__(self, log: HostLog) -> None:
        vars(self).update(vars(log))
        self.rewind()

    def __call__(self, call: HostCall, args: list[Any]) -> Any:
        if call.is_logged and self._position == len(self._entries):
            raise RuntimeError(f"the native run did not call `{call.name}` here, so stepping cannot go on")
        return super().__call__(call, args)


@dataclass(frozen=True)
class Recording:
    """`leaves` are the program's arguments as they were at entry. With no `result`, it has not run."""

    version: Version
    wrt: tuple[int, ...]
    leaves: list[Any]
    log: HostLog
    report: CompileReport | None
    result: Result | None
    objects: Sequence[Any] = ()
    first_adjoints: dict[int, Any] = field(default_factory=dict)
    """Of the call itself, before any edit."""
    labels: Sequence[str] = ()
    """What the user calls each leaf of the positional arguments, which come first."""
    request: tuple[CompiledFunction, Call] | None = None
    """What was called, with the caller's own arguments."""
    template: Parts | None = None

    @property
    def program(self) -> Program:
        return self.version.program

    def call_at_entry(self) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """The function, and copies of the arguments as they were, since the caller's own may have changed."""
        assert self.request is not None and self.template is not None
        call = self.request[1]
        *args, kwargs = rebuild(Parts(tuple, self.template.parts[:-1]), iter(copy_leaves(self.leaves, {})), [])
        by_position = dict(zip(call.order, args, strict=True))
        return call.function, tuple(by_position[k] for k in range(len(args))), dict(kwargs)

    def same_call(self) -> tuple[CompiledFunction, tuple[Any, ...], dict[str, Any]]:
        """What to call in order to reach this program again, which an edit makes impossible."""
        assert self.request is not None
        compiled, (_, args, kwargs) = self.request[0], self.call_at_entry()
        if self.program.call.match(compiled._call(args, kwargs)) is None:
            raise ValueError("the function has been edited since this run, so run the cell again")
        return compiled, args, kwargs

    def run_again(self) -> Recording:
        """Another real run, whose calls into Python have their effects again."""
        if not self.program.traits.calls_python:
            return self
        compiled, args, kwargs = self.same_call()
        with quietly():
            return record(compiled, args, kwargs, on_copies=True).with_policy(self.program.policy)

    def fresh_inputs(self) -> list[Any]:
        """What the program takes: copies of the leaves, then a gradient's zeroed shadows."""
        leaves = copy_values(self.leaves)
        return [*leaves, *zero_shadows(leaves, self.program.traits)]

    def machine(self, translate: Callable[[Function], Bytecode] | None = None) -> Machine:
        """The same run on the interpreter, not yet begun."""
        return Machine(self.program.main, self.fresh_inputs(), _Replay(self.log), translate or _as_shown)

    def primal_machine(self) -> Machine:
        """The same, for the typed IR alone."""
        return Machine(self.program.typed, self.leaves, _Replay(self.log), _as_shown)

    def adjoints(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> dict[int, Any]:
        """By the position of the leaf, after a run of the program."""
        return adjoints_after(self.program.traits, inputs, outputs)

    def result_of(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Result:
        return self._result(outputs, self.adjoints(inputs, outputs))

    def _result(self, outputs: Sequence[Any], adjoints: dict[int, Any]) -> Result:
        if self.program.gradient is not None:
            return Result(outputs[0], self.version.layout.build(adjoints), outputs[-1], adjoints)
        outcome = self.program.call.specialisation.outcome
        assert outcome is not None
        return Result(rebuild(outcome, iter(outputs), list(self.objects))[0], [], 0)

    def with_leaf(self, position: int, number: float) -> Recording:
        """The native code's run with one scalar changed."""
        if self.program.traits.calls_python:
            raise ValueError("this function calls back into Python, and another run would repeat its side effects")
        leaves = [number if k == position else leaf for k, leaf in enumerate(self.leaves)]
        outputs, outcome = run_native(self.program, copy_values(leaves), HostLog())
        return replace(self, leaves=leaves, result=self._result(outputs, outcome.adjoints))

    def with_policy(self, policy: TapePolicy) -> Recording:
        """The same call of a gradient that chooses its tape in another way."""
        if policy is self.program.policy:
            return self
        with compiling():
            version = Version(self.program.with_policy(policy, self.leaves), self.version.layout, self.version.returns)
        if self.result is None:
            return replace(self, version=version)
        outputs, outcome = run_native(version.program, copy_values(self.leaves), _Replay(self.log))
        return replace(self, version=version, result=self._result(outputs, outcome.adjoints))


def _as_shown(function: Function) -> Bytecode:
    return Bytecode(function, original(function).body, wiring(function))


def record(compiled: CompiledFunction, args: tuple[Any, ...], kwargs: dict[str, Any], on_copies: bool) -> Recording:
    """Call `compiled` once. With `on_copies`, whatever it does to its arguments is done to copies."""
    call, copies = compiled._call(args, kwargs), dict[int, Any]()
    latest: Any = None  # The call may start again, and then the last run counts.

    def adapt(arguments: Arguments) -> Arguments:
        nonlocal latest
        latest = list(copy_values(arguments.leaves)), list(arguments.objects), arguments.template
        return detached(arguments, copies) if on_copies else arguments

    evaluation = compiled._evaluate(call, adapt)
    version, outcome = evaluation.version, evaluation.outcome
    value = outcome.result if version.program.gradient is None else outcome.result[0]
    result = Result(value, version.layout.build(outcome.adjoints), outcome.tape_bytes, outcome.adjoints)
    report, adjoints, request = compiled.last_compile, outcome.adjoints, (compiled, call)
    log, (at_entry, objects, template) = evaluation.log, latest
    parts = zip(call.order, template.parts, strict=False)
    labels = [label for k, part in parts for label in leaf_labels(part, parameter_name(call.function, k))]
    return Recording(version, call.wrt, at_entry, log, report, result, objects, adjoints, labels, request, template)


def compile_only(gradient: Gradient, args: tuple[Any, ...]) -> Recording:
    call, compile_log = gradient._call(args, {}), CompileLog()
    version, arguments = gradient._versions.prepare(call, compile_log, with_stages=True)
    gradient.last_compile = CompileReport.of(version.program.traits.call_graph, compile_log)
    leaves = copy_values(arguments.leaves)
    return Recording(
        version,
        call.wrt,
        leaves,
        HostLog(),
        gradient.last_compile,
        None,
        request=(gradient, call),
        template=arguments.template,
    )
