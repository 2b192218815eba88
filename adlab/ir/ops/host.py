"""Calls of code that the compiler cannot see into: CPython's, LAPACK's and NumPy's FFT."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Any

from adlab.ir.core import Op, Value
from adlab.ir.declaration import OVERWRITES_IN_BULK, Effects, Opaque, always, declare, nothing
from adlab.ir.errors import CompileError
from adlab.ir.types import Array, List, Object, Scalar


class Effect(Flag):
    """What a call into Python may do besides give a result. Every analysis asks this, and never the call's name."""

    NONE = 0
    READS = auto()
    """Its answer depends on Python's state, so a restart takes it from the log."""
    ACTS = auto()
    """It has side effects, and so must be made just once."""
    WRITES = auto()
    """It may write to the arrays and the Python objects among its operands."""
    RESTARTS = auto()
    """It may stop the program, to be compiled again."""
    LENDS = auto()
    """The read-only arrays that it returns may yet change."""
    REFILLS = auto()
    """It may change such arrays."""
    ASSIGNS = auto()
    """It is an assignment to a part of its first operand, so the write is certain."""
    WATCHED = auto()
    """It is lent the state that it shares with compiled code, although it stays out of the log."""
    FREEZES = auto()
    """Its operands may be compiled into the program, which `ad/draws.py` refuses if they are varied."""
    ANY = READS | ACTS | WRITES


@dataclass(eq=False)
class HostCall:
    """A call into CPython at run time. `run` makes it from the op's operands, and `unpack` turns
    what it returned into the op's results.

    `refusal` is the error to raise if the result turns out to need a derivative.
    """

    name: str
    run: Callable[..., Any]
    unpack: Callable[[Any], list[Any]]
    refusal: CompileError
    effect: Effect = Effect.NONE
    overwrites: tuple[int, ...] = ()
    """The positions of the arrays that it is known to write."""
    keeps: tuple[int, ...] = ()
    """Likewise for those of which Python keeps its copy. `run` gets those arrays themselves too, after the operands."""
    only_read: tuple[int, ...] = ()
    """The positions of the objects that it is known not to write."""
    borrows: bool = False
    """It keeps no array, and so is given the memory itself instead of copies."""
    is_untyped: bool = False
    """Nobody has seen it return yet, so the program ends at it and will be compiled again."""

    @cached_property
    def is_logged(self) -> bool:
        return Effect.READS in self.effect

    @cached_property
    def writes(self) -> bool:
        return Effect.WRITES in self.effect

    @cached_property
    def lends(self) -> bool:
        return Effect.LENDS in self.effect


class PythonRaised(Exception):
    """From `HostCall.unpack`: the call raised this, and would again on a replay."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def _writable(op: Op) -> list[Value]:
    return [arg for arg in op.args if isinstance(arg.type, Array) and arg.type.writable]


def _parts_of_objects(op: Op) -> Iterator[tuple[Value, Value]]:
    """Arrays and lists cross as copies, but a Python object may be part of any other."""
    kept = [arg for arg in op.args if not isinstance(arg.type, Scalar | Array | List)]
    return ((arg, result) for result in op.results for arg in kept if arg.type == result.type)


def _through_python(op: Op) -> Iterator[tuple[Value, Value]]:
    objects = [a for k, a in enumerate(op.args) if isinstance(a.type, Object) and k not in op.attrs["call"].only_read]
    changed = [*objects, *_writable(op)]
    targets = [*op.results, *(changed if op.attrs["call"].writes else ())]
    return ((arg, target) for arg in op.args for target in targets)


declare(
    name="host",
    meaning="""host(*args) makes the `call`, a `HostCall`, which must not write to the arrays at the positions in
        `active`. In a program that is typed only to find its problems, `blame` says when the op counts as one.""",
    operands=lambda op: [arg.type for arg in op.args],
    results=lambda op: [result.type for result in op.results],
    attributes=["call"],
    options=["active", "blame"],
    effects=Effects(
        is_opaque=True, overwrites=lambda op: _writable(op) if op.attrs["call"].writes else (), raises=always
    ),
    aliasing=_parts_of_objects,
    derivative=Opaque(_through_python),
    title=lambda op: f"python[{op.attrs['call'].name}]",
)
declare(
    name="lapack",
    meaning="lapack(*args) calls the `routine` of BLAS or LAPACK, which may write to any of the arrays.",
    operands=lambda op: [Scalar | Array] * len(op.args),
    results=nothing,
    attributes=["routine"],
    effects=Effects(is_opaque=True, is_bulk=True, overwrites=_writable),
    aliasing=nothing,
    derivative=Opaque(lambda op: [(arg, target) for target in _writable(op) for arg in op.args]),
    title=lambda op: f"lapack.{op.attrs['routine']}",
)
declare(
    name="fft",
    meaning="""fft(out, a, scale) transforms each row of the matrix a, and puts it times `scale` in that row of `out`.
        The `routine` is one of NumPy's own loops, which `backend/pocketfft.py` lists.""",
    operands=lambda op: [*(Array.strided(arg.array.element, 2) for arg in op.args[:2]), op.args[0].array.element.real],
    results=nothing,
    attributes=["routine"],
    effects=OVERWRITES_IN_BULK,
    aliasing=nothing,
    derivative=Opaque(lambda op: [(source, op.args[0]) for source in op.args[1:]]),
    title=lambda op: f"pocketfft.{op.attrs['routine']}",
)
