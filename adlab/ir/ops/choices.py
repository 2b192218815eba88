"""The ops on numbers whose operands differ in type, or that hand one of them on: casts, selection and subscripts."""

from __future__ import annotations

from adlab.ir.declaration import NO_DERIVATIVE, PURE, Effects, declare, nothing
from adlab.ir.ops.partials import Partials, Term, same
from adlab.ir.ops.scalar import KINK
from adlab.ir.types import BOOL, INT, Scalar

declare(
    name="cast",
    meaning="cast(x) converts a real number to the result's type.",
    operands=lambda op: [Scalar],
    results=lambda op: [Scalar],
    effects=PURE,
    aliasing=nothing,
    derivative=Partials.of(lambda x, out: (lambda g: Term(g.b, g.b.cast(g.value, x.value.scalar)),), 1, is_linear=True),
    title=lambda op: str(op.result.type),
)
declare(
    name="select",
    meaning="select(c, x, y) is x if c holds, and else y. Both have been computed. A `blend` must take no branch.",
    operands=lambda op: [BOOL, op.result.type, op.result.type],
    results=lambda op: [Scalar],
    options=["blend", *KINK],
    effects=PURE,
    aliasing=nothing,
    derivative=Partials.of(lambda c, x, y, out: (None, lambda g: g.where(c, 0), lambda g: g.like(0).where(c, g)), 3),
)
declare(
    name="detach",
    meaning="""detach(x) is x with no derivative, and detach(x, like) is x with the derivative of `like`.
        With a `tie`, which is max or min, a third operand is zero where `like` is the mean of two numbers that tie
        for that, and is then their difference. See `ad/kinks.py`.
        If x is varied, `ad/draws.py` raises the `refusal`. `passes/squares.py` marks its own with `square`.""",
    operands=lambda op: [op.result.type] * min(len(op.args), 3),
    results=lambda op: [op.args[0].scalar],
    options=["refusal", "square", "tie", *KINK],
    effects=PURE,
    aliasing=nothing,
    derivative=Partials.of(lambda x, *rest: (None, same, None)[: len(rest)], 3),
)
declare(
    name="index",
    meaning="""index(i, n) is Python's index i into n items, counted from the front. If it is `checked`, one that is
        out of range raises IndexError. The message names the `axis`, which is None for a list.""",
    operands=lambda op: [INT, INT],
    results=lambda op: [INT],
    attributes=["checked", "axis"],
    effects=Effects(is_pure=True, raises=lambda op: op.attrs["checked"]),
    aliasing=nothing,
    derivative=NO_DERIVATIVE,
    title=lambda op: "check_index",
)
declare(
    name="broadcast_index",
    meaning="broadcast_index(i, n) is the subscript i of an axis of n elements that may be broadcast: 0 if n is 1.",
    operands=lambda op: [INT, INT],
    results=lambda op: [INT],
    effects=PURE,
    aliasing=nothing,
    derivative=NO_DERIVATIVE,
)
