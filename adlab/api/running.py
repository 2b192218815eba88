"""One call of a compiled program: run it, and leave the arguments as the plain function would."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlab.ad.replay import BOOKMARK
from adlab.api.gradients import has_nan, zero_shadow
from adlab.frontend.outside import Place
from adlab.frontend.profile import NewType
from adlab.frontend.rebuild import rebuild, set_field
from adlab.frontend.templates import Grow
from adlab.frontend.values import UNBOUND
from adlab.ir.errors import CompileError
from adlab.ir.ops import HostCall
from adlab.ir.work import Ledger
from adlab.pipeline.build import wants_threads
from adlab.pipeline.program import Executable
from adlab.pipeline.typing_stage import Arguments

_ONLY_READ = ("getattr", "getitem", "len", "array")


@dataclass
class Outcome:
    result: Any
    adjoints: dict[int, Any] = field(default_factory=dict)
    """By the position of the leaf."""
    tape_bytes: int = 0


class HostLog:
    """The calls back into Python that one call has made. If the program must start again, they are not repeated."""

    def __init__(self) -> None:
        self._entries: list[tuple[Any, list[NDArray[Any]], HostCall]] = []
        self._own, self._position = self._entries, 0

    def rewind(self) -> None:
        self._entries, self._position = self._own, 0

    def __call__(self, call: HostCall, args: list[Any]) -> Any:
        if call is BOOKMARK:
            present = deque[Any]((self._entries, self._position))  # Compiled code does not look into a deque.
            self._entries, self._position = args[0] if args else present
            return present
        if call.pure:
            return call.run(*args)
        arrays = [arg for arg in args if call.writes_arrays and isinstance(arg, np.ndarray) and arg.flags.writeable]
        if self._position < len(self._entries) and not _is_same(call, self._entries[self._position][2]):
            self._forget_the_rest(call)
        if self._position == len(self._entries):
            self._entries.append((call.run(*args), [array.copy() for array in arrays], call))
        else:
            for array, afterwards in zip(arrays, self._entries[self._position][1], strict=False):
                array[...] = afterwards
        self._position += 1
        return self._entries[self._position - 1][0]

    def _forget_the_rest(self, call: HostCall) -> None:
        """A helper that was compiled as far as these calls has now been left to Python, which will make them again."""
        if not all(made.name in _ONLY_READ for *_, made in self._entries[self._position :]):
            error = copy.copy(call.refusal)
            error.notes.append(f"if `{call.name}` needs no derivative, call again: Python will then run all of it")
            raise error
        del self._entries[self._position :]


def _is_same(call: HostCall, other: HostCall) -> bool:
    return call is other or (call.name, call.refusal.at) == (other.name, other.refusal.at)


def run(program: Executable, arguments: Arguments, log: HostLog, ledger: Ledger | None = None) -> Outcome:
    leaves = arguments.leaves
    if not program.build.is_threaded and wants_threads(leaves):
        program.rebuild(ledger, is_threaded=True)
    written = [array for position in program.traits.written for array in _arrays(leaves[position])]
    specialisation = program.call.specialisation
    if program.traits.is_gradient and specialisation.outcome is not None and (written or specialisation.changes):
        _refuse_sharing(program, arguments, written)
    saved = [array.copy() for array in written] if program.traits.calls_python else ()
    try:
        results, outcome = _run_native(program, leaves, log, ledger)
    except (NewType, CompileError):
        for array, before in zip(written, saved, strict=False):
            array[...] = before
        raise
    if program.build.is_draft:
        program.rebuild(ledger, is_draft=False)
    assert specialisation.outcome is not None
    for original, columns, element in arguments.lists:
        original[:] = rebuild(Grow(element), iter(columns), [])
    outcome.result, *values = rebuild(specialisation.outcome, iter(results), list(arguments.objects))
    for change, value in zip(specialisation.changes, values, strict=True):
        if not isinstance(change, Place):
            set_field(arguments.objects[change[0]], change[1], value)
        elif value is UNBOUND:
            change.owner.pop(change.name, None)
        else:
            change.owner[change.name] = value
    return outcome


def _run_native(
    program: Executable, leaves: list[Any], log: HostLog, ledger: Ledger | None
) -> tuple[list[Any], Outcome]:
    traits = program.traits
    if not traits.is_gradient:
        return program.native(leaves, log), Outcome(None)
    shadows = [zero_shadow(leaves[position]) for position in traits.shadowed]
    *results, tape_bytes = program.native([*leaves, *shadows], log)
    scalars = results[len(results) - len(traits.scalars) :]
    if not program.build.guarded and any(map(has_nan, (*shadows, *scalars))):
        program.rebuild(ledger, guarded=True)
        return _run_native(program, leaves, log, ledger)
    return results, Outcome(
        None, dict(zip((*traits.shadowed, *traits.scalars), (*shadows, *scalars), strict=True)), tape_bytes
    )


def _arrays(leaf: Any) -> Iterator[NDArray[Any]]:
    return (item for item in (leaf if isinstance(leaf, list) else [leaf]) if isinstance(item, np.ndarray))


def _refuse_sharing(program: Executable, arguments: Arguments, written: list[NDArray[Any]]) -> None:
    """Each argument has a shadow of its own, so a write through one must not be seen through another."""
    every = [array for leaf in arguments.leaves for array in _arrays(leaf)]
    changed = [arguments.objects[at[0]] for at in program.call.specialisation.changes if not isinstance(at, Place)]
    if any(sum(np.may_share_memory(a, b) and np.shares_memory(a, b) for b in every) > 1 for a in written) or any(
        sum(obj is other for other in arguments.objects) > 1 for obj in changed
    ):
        raise CompileError(
            f"`{program.traits.name}` writes to memory that it can reach through two of its arguments or globals",
            hint="pass a copy in one of the places",
        )
