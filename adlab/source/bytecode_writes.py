"""What a piece of bytecode may write into.

Comparing an array before and after a call shows every write but one: that of the number which was there already. It
changes nothing, and yet carries a derivative. So code that looks as if it writes an array is taken to have done so.
"""

from __future__ import annotations

import dis
import itertools
import types
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

_WRITERS = {"fill", "copyto", "put", "putmask", "place", "fill_diagonal", "at", "flat", "setitem", "__setitem__"}
_NEW = ("LOAD_CONST", "LOAD_SMALL_INT", "BUILD_", "LIST_EXTEND")


class Base(Enum):
    NAMED = auto()
    """A global, a free variable or an attribute, whose value can be looked up."""
    GIVEN = auto()
    """It may be an argument."""
    LOCAL = auto()


class Store(NamedTuple):
    base: Base
    name: str = ""


def stores_in(code: types.CodeType) -> set[Store]:
    instructions = list(dis.get_instructions(code))
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    new = {b.argval for a, b in itertools.pairwise(instructions) if a.opname.startswith(_NEW) and "STORE" in b.opname}
    has_out = any(isinstance(constant, tuple) and "out" in constant for constant in code.co_consts)
    found = {Store(Base.GIVEN)} if has_out or not _WRITERS.isdisjoint(code.co_names) else set()
    for target in _targets(instructions):
        if target is None or not isinstance(target.argval, str) or target.argval in parameters:
            found.add(Store(Base.GIVEN))
        elif "FAST" not in target.opname:
            found.add(Store(Base.NAMED, target.argval))
        elif target.argval not in new:
            found.add(Store(Base.LOCAL))
    return found


def _targets(instructions: Sequence[dis.Instruction]) -> Iterator[dis.Instruction | None]:
    """The instruction that names the `a` of each `a[k] = b` and `a += b`."""
    for position, instruction in enumerate(instructions):
        if instruction.opname in ("STORE_SUBSCR", "STORE_SLICE"):
            yield _subscripted(instruction, instructions[:position])
        elif _is_in_place(instruction):
            store = next(later for later in instructions[position:] if later.opname.startswith("STORE_"))
            yield from [store] * (store.opname not in ("STORE_SUBSCR", "STORE_SLICE"))


def _subscripted(store: dis.Instruction, earlier: Sequence[dis.Instruction]) -> dis.Instruction | None:
    """The latest expression that starts where the target does, and is shorter."""
    whole = store.positions or dis.Positions()
    starts_alike = (
        instruction
        for instruction in reversed(earlier)
        if (part := instruction.positions) and part != whole and not _is_in_place(instruction)
        if (part.lineno, part.col_offset) == (whole.lineno, whole.col_offset)
    )
    return next(starts_alike, None)


def _is_in_place(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=")
