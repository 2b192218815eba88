"""The IR as text: what its printer (`text.py`) and its parser (`parser.py`) agree on.

    def total(a: f64[:], x: f64):
        result = for i in range(0, dim(a, axis=0)) carrying s = 0.0:
            yield add(s, mul(x, load(a, i)))
        return call twice(result)

    def twice(x: f64):
        return add(x, x)

**Ops.** A line is `results = op(operands, attribute=value)`. An op with one result may stand in place of an operand,
and runs just before the op that reads it. A comment starts with `#`.

**Names.** `x.1` is a second value called `x`, `%1` is one with no name, and `%'any text'` is a name that is no
identifier. Functions are named likewise, and may be called before they are defined. A name means its latest
definition; whether that is in scope is for the verifier to say.

**Types** are `bool`, `i64`, `u8`, `f32`, `c128` and so on, `list[f64]`, `Tape` and `object`. The array `f64[:, 3]` is
contiguous, in C's order and writable, unless it says otherwise: `f64[:, :, order=(1, 0), packed=0, writable=False]`.
A result needs a type only where the op's declaration leaves it open; see `implied_type`.

**Constants.** `1`, `1.0` and `True` are an `i64`, an `f64` and a `bool`. The others name their type: `f32(0.5)`,
`c128(1.0, -0.0)`, `f64[:](None)`. An unusual NaN shows its bits, as in `nan(0x7ff8000000000001)`.

**Regions** are indented, and end with `yield` if they have results, whose types the op's results then take.

    y = if c, likely=True:      The `else:` may be left out if it is empty.
    s, stop = for i in range(0, n, step=2, reverse=True, breaks=True) carrying s = 0.0:
    a: f64[:, :] = tabulate(m, n) with i, j:      The form for any other op. Parameters are `i64` by default.

**Attributes** are numbers, strings, tuples, lists, `None` or functions. Any other Python object, such as the error of a
`check`, is a symbol like `$ValueError`. The printer enters it in a table, in which the parser looks it up. A function's
own attributes follow its parameters: `def f(x: f64, pullback=g, qualname='f'):`. A flag that an op must have, such as
the `first` of a `store`, is False if it is left out.

**Tags** end a line. `@adjoint` and the other roles, and `@arrays` or `@scalars` (`Site.is_on_arrays`), hold for the ops
on that line and in the regions below it. A block with `@mirrors=1` undoes the one with `@label=1`. A function that
mirrors the one before it may read that one's values, as a reverse sweep does.

The text leaves out where an op came from. A parsed op's span is its line in the text.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from adlab.ir.core import Function, Op
from adlab.ir.declaration import OPS
from adlab.ir.types import BOOL, INT, OBJECT, SCALARS, TAPE, Array, List, Type

TYPES: dict[str, Type] = {
    **{"bool" if scalar is BOOL else f"{scalar.kind}{8 * scalar.size}": scalar for scalar in SCALARS.values()},
    "Tape": TAPE,
    "object": OBJECT,
}
_DEFAULTS = {"step": 1, **dict.fromkeys(("zero", "first", "reverse", "breaks", "checked"), False)}
WORDS = {"True": True, "False": False, "None": None}
KEYWORDS = frozenset({*WORDS, *"nan inf def return yield pass if else for in carrying with call".split()})
IDENTIFIER = re.compile(r"[^\W\d]\w*")
FUNCTION_ATTRIBUTES = ("pullback", "pushforward", "precondition", "qualname")


@dataclass(frozen=True)
class KnownRule:
    """A primitive's rule that is written in the text. Any other is compiled on demand, and so is only a symbol."""

    function: Function

    def __call__(self) -> Function:
        return self.function


def default_attributes(name: str) -> dict[str, Any]:
    """The flags that the op must have, and a loop's step. The text may leave these out."""
    return {key: _DEFAULTS[key] for key in OPS[name].attributes if key in _DEFAULTS}


def implied_type(op: Op) -> Type | None:
    """The type of a result that the text gives none: what the op's declaration says, if that settles it.

    Otherwise, as for a `cast`, a `select` or a `call`, it is that of the first operand that is no condition.
    """
    if op.name != "call":  # Its callee may come later in the text.
        # A declaration cannot answer if it reads the results, which are not known yet, or if the operands are wrong.
        with suppress(AssertionError, LookupError, TypeError, ValueError):
            (declared,) = op.definition.results(replace(op, results=()))
            if isinstance(declared, Type):
                return declared
    first = next((arg.type for arg in op.args if arg.type is not BOOL), None)
    return first.element if isinstance(first, Array | List) else first


def implied_types(op: Op) -> Iterator[Type | None]:
    """For each result in turn. Those of a region follow from its first block; a loop that breaks adds its `stop`."""
    if not op.blocks:
        return itertools.repeat(implied_type(op))
    block = op.blocks[0]
    known = [*(p.type for p in block.params[1:]), INT] if op.name == "for" else [r.type for r in block.results]
    return itertools.chain(known, itertools.repeat(None))
