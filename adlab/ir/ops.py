"""The ops and their meaning.

Scalar ops are in `SCALAR_OPS`. Their operands all have one type, and they follow NumPy: floats
never raise and integers wrap. With `checked=True`, integer `add`, `sub` and `mul` raise
OverflowError instead. Complex numbers have only `add`, `complex`, `real` and `imag`; the library
spells out the rest of their arithmetic.

    cast(x)                         to the result's type
    select(c, a, b)
    detach(x[, like])               x, with the derivative of `like`, or with none
    index(i, n)                     Python's index i into n items, as 0 <= i < n; raises if `checked`
    broadcast_index(i, n)           broadcasting: 0 if n == 1, else i

    alloc(*shape)                   a new array; `zero` clears it
    tabulate(*shape) {*index}       a new array whose elements the block yields
    view(a, offset, *shape, *strides)   in elements of the result's type
    dim(a), stride(a)               along `axis`
    load(a, *index)                 unchecked; also reads a list
    store(a, *index, x)             `first`: nothing has read or written the element before;
                                    `assigns`: the only store of a nest that visits each element once
    accumulate(a, *index, x)        a[index] += x
    matmul(c, a, b)                 c += a @ b, for real matrices; c overlaps neither;
                                    `adjoint` is the position of an operand that is a shadow
    lapack(*args)                   calls `routine`, which may write any of the arrays
    overlaps(a, b)                  whether the two address ranges meet

    new_list(), new_tape(), length(list), push(stack, x), pop(stack)
    record_tape_peak(tape)          notes the bytes on the tape and in the buffers that are still held
    tape_bytes(tape)                the most that `record_tape_peak` has noted
    advance(tape, bytes)            moves the top, for pushes or pops that are made through cursors
    cursor(tape, bytes)             the same storage, with a top of its own that far from the tape's

    if(c) {then} {else}             `likely`: a loop's fast version may take c for granted
    for(start, stop, *inits) {i, *carried}
        Runs over range(start, stop, `step`), backwards if `reverse`. The block yields the next
        carried values. With `breaks` it then yields whether to go on, and the op has one more
        result: the `stop` that would have given the same trips. A `while` counts to FOREVER.
        Threads may run the trips of a `shared` one in any order; see passes/share.py.
    call(*args)                     of `callee`; `borrows`: it keeps none of its arguments
        A gradient runs a call with `checkpoint` again instead of taping it. For `nested`, `schedule`
        and `threads`, see ad/schedule.py, passes/outline.py and passes/parallel.py.
    check(ok, *args)                unless ok, raises `error(*args)`
    host(*args)                     calls back into Python; `call` is a `HostCall`, which must not
                                    write to the arrays at the positions in `active`

An `accumulate`, a `matmul` or a `call` may have `sums`, the positions of single-precision shadows that the
loops around it only add to. With `overwritten`, some of those loops may do more. See passes/long_sums.py.

A `for` or a `call` marked `cold` runs too seldom to be worth optimising.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Any

import numpy as np

from adlab.ir.core import Op
from adlab.ir.errors import CompileError

FOREVER = 2**63 - 1


@dataclass(frozen=True)
class ScalarOp:
    evaluate: Callable[..., Any]
    symbol: str = ""
    is_predicate: bool = False
    is_costly: bool = False


def _special(name: str) -> Callable[..., Any]:
    def evaluate(*args: Any) -> Any:
        import scipy.special  # Slow to import, and most programs never need it.

        return getattr(scipy.special, name)(*args)

    return evaluate


LIBM = {
    **{name: getattr(np, name) for name in "exp exp2 expm1 log log2 log10 log1p cbrt hypot".split()},
    **{name: getattr(np, name) for name in "sin cos tan sinh cosh tanh fmod nextafter".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan tan2 sinh cosh tanh".split()},
    "pow": np.power,
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "lgamma": _special("gammaln"),
    "tgamma": _special("gamma"),
}
"""Functions that the C library has under the same name."""

SPECIAL = (
    *"psi zeta gammasgn loggamma rgamma beta betaln binom poch".split(),
    *"erfcx erfi dawsn erfinv erfcinv log_ndtr ndtri ndtri_exp owens_t stdtr stdtrit".split(),
    *"gammainc gammaincc gammaincinv gammainccinv betainc betaincc betaincinv betainccinv".split(),
    *"j0 j1 jv y0 y1 yv i0 i1 iv i0e i1e ive k0 k1 kv k0e k1e kve".split(),
    *"exp1 expi expn spence ellipk ellipe ellipkinc ellipeinc hyp1f1 hyp2f1 sindg cosdg tandg".split(),
)
"""Functions of float64 that `scipy.special` has under the same name."""

SCALAR_OPS: dict[str, ScalarOp] = {
    "add": ScalarOp(np.add, "+"),
    "sub": ScalarOp(np.subtract, "-"),
    "mul": ScalarOp(np.multiply, "*"),
    "div": ScalarOp(np.divide, "/"),
    # A derivative times, or over, a partial derivative: zero if either factor is, even if the other is infinite.
    "scale": ScalarOp(lambda adjoint, x: adjoint * x if adjoint and x else type(adjoint)(0), "*"),
    "unscale": ScalarOp(lambda adjoint, x: adjoint / x if adjoint and abs(x) != np.inf else type(adjoint)(0), "/"),
    # The same, except that only the first factor cancels the other. See ad/roots.py.
    "scale_root": ScalarOp(lambda adjoint, x: adjoint * x if adjoint else adjoint, "*"),
    "floordiv": ScalarOp(np.floor_divide, "//"),  # Integers only, as is `mod`.
    "mod": ScalarOp(np.mod, "%"),
    "min": ScalarOp(np.minimum),  # NaN wins. At a tie each side gets half of the derivative.
    "max": ScalarOp(np.maximum),
    "neg": ScalarOp(np.negative, "-"),
    "abs": ScalarOp(np.abs),
    "sqrt": ScalarOp(np.sqrt),
    "copysign": ScalarOp(np.copysign),
    **{name: ScalarOp(getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint")},
    "and": ScalarOp(operator.and_, "&"),
    "or": ScalarOp(operator.or_, "|"),
    "xor": ScalarOp(operator.xor, "^"),
    "not": ScalarOp(np.invert, "~"),
    "shl": ScalarOp(np.left_shift, "<<"),
    "shr": ScalarOp(np.right_shift, ">>"),
    **{
        name: ScalarOp(getattr(operator, name), symbol, is_predicate=True)
        for name, symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items()
    },
    "complex": ScalarOp(complex),
    "real": ScalarOp(np.real),
    "imag": ScalarOp(np.imag),
    **{name: ScalarOp(evaluate, is_costly=True) for name, evaluate in LIBM.items()},
    **{name: ScalarOp(_special(name), is_costly=True) for name in SPECIAL},
}

PURE = frozenset(
    {*SCALAR_OPS, "cast", "select", "detach", "index", "broadcast_index", "view", "dim", "stride", "overlaps"}
)
"""Ops whose result depends on their operands alone, not on memory."""

WRITES_FIRST_OPERAND = frozenset({"store", "accumulate", "matmul", "push", "pop", "advance", "record_tape_peak"})
ALLOCATES = frozenset({"alloc", "tabulate", "new_list", "new_tape"})


def may_raise(op: Op) -> bool:
    """Whether the op must run even when nobody reads its results. An unread overflow may go unseen."""
    return op.name in ("check", "host", "call") or (op.name == "index" and op.attrs["checked"])


def may_write(op: Op) -> bool:
    return any(inner.name in WRITES_FIRST_OPERAND or inner.name in ("call", "host", "lapack") for inner in op.walk())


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
