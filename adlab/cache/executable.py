"""A program without its IR: all that is needed to run it, and so all that the disk cache keeps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adlab.backend.build import Build
from adlab.boundary.from_python import Change
from adlab.boundary.native import NativeProgram
from adlab.cache.typed_call import TypedCall
from adlab.support.compile_log import CompileLog

FastDispatch = Callable[[tuple[Any, ...]], Any]
"""From the positional arguments to (result, gradients), or None."""


class NeedsStages(Exception):
    """A program must be compiled after all: it is from the disk cache and has no IR, or its arrays now overlap."""


@dataclass(frozen=True)
class Traits:
    """What the caller of a program's machine code must know."""

    name: str
    call_graph: dict[str, list[str]]
    """The user's functions, each with those that it calls."""
    written: list[int]
    """The parameters whose arrays it may write to."""
    returns_aliases: bool
    """Whether an array that it returns may share memory with an argument or with another result."""
    calls_python: bool
    is_gradient: bool
    shadowed: list[int]
    scalars: list[int]
    """As in `GradientProgram`."""
    groups: tuple[int, ...]
    """Parameters with equal labels may share memory that it writes."""
    size: int
    """In ops."""
    assigned: list[Change]
    changes_lists: bool
    """Whether it may change a long list that it is given."""
    has_handlers: bool
    stages_functions: bool
    """As a `grad` or a solver inside it does. Then it may have derivatives."""
    checks_kinks: bool
    """Then a run may stop at one, and start again."""

    @property
    def unwinds(self) -> bool:
        """Whether an error must run handlers or write state back, and so cannot just end the run."""
        return bool(self.has_handlers or self.assigned or self.changes_lists)


@dataclass(eq=False)
class Executable:
    """All that it takes to run a program. The fields after `build` are about `native`, and go when it does."""

    call: TypedCall
    traits: Traits
    native: NativeProgram
    build: Build
    is_stored: bool = False
    """Whether it came from the program cache, or has been offered to it."""
    fast_dispatch: FastDispatch | None = None

    def rebuild(self, compile_log: CompileLog | None = None, **changes: bool) -> None:
        """Make the machine code again, with these changes to `build`."""
        raise NeedsStages
