"""One call of a compiled program: run it, and leave the arguments as the plain function would."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlab.backend.build import wants_threads
from adlab.backend.runtime import Meter
from adlab.boundary.arguments import Arguments
from adlab.boundary.from_python import Place
from adlab.boundary.gradients import has_nan, zero_shadow
from adlab.boundary.host_log import HostLog
from adlab.boundary.native import HostRunner
from adlab.boundary.snapshots import is_same
from adlab.boundary.to_python import rebuild, set_field, set_place
from adlab.boundary.watch.late_reads import require_none_read_late
from adlab.cache.executable import Executable, NeedsStages, Traits
from adlab.frontend.unwinding import Raised
from adlab.interpreter.memory import copy_values
from adlab.ir.errors import CompileError, UnsupportedValue, is_read_only_write
from adlab.pipeline.overlap import arrays_of, overlaps
from adlab.support.compile_log import CompileLog
from adlab.values.templates import Grow


@dataclass
class Outcome:
    result: Any
    adjoints: dict[int, Any] = field(default_factory=dict)
    """By the position of the leaf."""
    tape_bytes: int = 0
    raised: Raised | None = None
    """The exception that left the program, once it had run its handlers and written its state back."""


def run(
    program: Executable,
    arguments: Arguments,
    log: HostLog,
    compile_log: CompileLog,
    will_retry: Callable[[BaseException], bool],
    meter: Meter | None = None,
) -> Outcome:
    """If it fails with an error for which the caller `will_retry`, the arrays are put back as they were."""
    leaves = arguments.leaves
    if not (program.build.is_threaded or program.build.is_quick) and wants_threads(leaves):
        program.rebuild(compile_log, is_threaded=True)
    written = [array for position in program.traits.written for array in arrays_of(leaves[position])]
    specialisation = program.call.specialisation
    if program.traits.is_gradient and specialisation.outcome is not None and (written or specialisation.changes):
        _refuse_sharing(program, arguments)
    traits = program.traits
    may_restart = traits.calls_python or traits.unwinds or traits.checks_kinks or arguments.packed
    saved = [array.copy() for array in written] if may_restart else ()
    try:
        require_none_read_late(log)
        results, outcome = run_native(program, leaves, log, compile_log, meter)
        log.outside.require_nothing_missed()
        if arguments.copied and (written or program.traits.calls_python):
            _require_fresh_copies(arguments, written)
    except BaseException as error:
        if is_read_only_write(error) and any(original.flags.writeable for original, _ in arguments.copied):
            problem = "adlab cannot write to a byte-swapped, unaligned or self-overlapping array; pass a `.copy()`"
            raise UnsupportedValue(problem).with_traceback(error.__traceback__) from None
        if will_retry(error) or isinstance(error, CompileError):
            for array, before in zip(written, saved, strict=False):
                array[...] = before
        raise
    if program.build.is_draft:
        program.rebuild(compile_log, is_draft=False)
    assert specialisation.outcome is not None
    for original, columns, element in arguments.lists if program.traits.changes_lists else ():
        original[:] = rebuild(Grow(element), iter(columns), [])
    outcome.result, *values, outcome.raised = rebuild(specialisation.outcome, iter(results), list(arguments.objects))
    for change, value in zip(specialisation.changes, values, strict=True):
        if not isinstance(change, Place):
            set_field(arguments.objects[change[0]], change[1], value)
        elif not arguments.is_detached:
            set_place(change, value)
    return outcome


def run_native(
    program: Executable,
    leaves: list[Any],
    log: HostRunner,
    compile_log: CompileLog | None = None,
    meter: Meter | None = None,
) -> tuple[list[Any], Outcome]:
    """The machine code's outputs. A gradient with a NaN is made again with guarded products, which may remove it."""
    traits, guarded = program.traits, program.build.guarded  # Another thread may rebuild it while this one runs.
    if not traits.is_gradient:
        return program.native(leaves, log, meter), Outcome(None)
    inputs = [*leaves, *zero_shadows(leaves, traits)]
    outputs = program.native(inputs, log, meter)
    adjoints = adjoints_after(traits, inputs, outputs)
    if not guarded and any(map(has_nan, adjoints.values())):
        program.rebuild(compile_log, guarded=True)
        return run_native(program, leaves, log, compile_log, meter)
    return outputs, Outcome(None, adjoints, outputs[-1])


def adjoints_after(traits: Traits, inputs: Sequence[Any], outputs: Sequence[Any]) -> dict[int, Any]:
    """By the position of the leaf, after a run of a `GradientProgram`. Any other program has none."""
    shadows, scalars = inputs[len(inputs) - len(traits.shadowed) :], outputs[-1 - len(traits.scalars) : -1]
    return dict(zip((*traits.shadowed, *traits.scalars), (*shadows, *scalars), strict=True))


def _require_fresh_copies(arguments: Arguments, written: list[NDArray[Any]]) -> None:
    for original, copy in arguments.copied:
        if any(np.may_share_memory(original, array) for array in written) or not is_same(original, copy):
            raise CompileError(
                "a byte-swapped, unaligned or self-overlapping array is read through a copy, and its memory is written",
                hint="make that view inside the function, or pass a `.copy()` of it",
            )


def _refuse_sharing(program: Executable, arguments: Arguments) -> None:
    """Each differentiated argument has a shadow of its own, so a write through one must not be seen through another."""
    leaves, pairs = arguments.leaves, overlaps(arguments.leaves, program.traits.written)
    changed = [arguments.objects[at[0]] for at in program.call.specialisation.changes if not isinstance(at, Place)]
    if any(k < arguments.differentiated or isinstance(leaves[k], list) for pair in pairs for k in pair) or any(
        sum(obj is other for other in arguments.objects) > 1 for obj in changed
    ):
        raise CompileError(
            f"`{program.traits.name}` writes to memory that it can reach through two of its arguments or globals",
            hint="pass a copy in one of the places",
        )
    if any(program.traits.groups[first] != program.traits.groups[second] for first, second in pairs):
        raise NeedsStages


def zero_shadows(leaves: list[Any], traits: Traits) -> list[Any]:
    """Those of arrays that overlap do so too."""
    groups = [traits.groups[position] for position in traits.shadowed]
    if len(set(groups)) == len(groups):
        return [zero_shadow(leaves[position]) for position in traits.shadowed]
    shadows = copy_values([leaves[k].view() if isinstance(leaves[k], np.ndarray) else None for k in traits.shadowed])
    for shadow in filter(lambda shadow: shadow is not None, shadows):
        shadow.flags.writeable = True
        shadow[...] = 0
    return [zero_shadow(leaves[k]) if own is None else own for k, own in zip(traits.shadowed, shadows, strict=True)]
