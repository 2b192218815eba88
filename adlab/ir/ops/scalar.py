"""How to declare an op whose operands are numbers of one type.

Such an op is pure, and follows NumPy: floats never raise, and integers wrap.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from adlab.ir.core import Op
from adlab.ir.declaration import PURE, OpDef, Rule, Wanted, declaring, nothing
from adlab.ir.ops.partials import Formula, Partials
from adlab.ir.types import Scalar

FLOATS, INTEGERS, COMPLEX = "f", "biu", "c"
"""Kinds of dtype, by NumPy's letters."""
REALS = FLOATS + INTEGERS
KINK = ["kink"]
"""The option by which `ad/kinks.py` marks an op."""


class Provider(Enum):
    """Where an op's machine code comes from."""

    INLINE = auto()
    """A few instructions, from the tables in `backend/scalars.py`."""
    LIBM = auto()
    """The C library's function of the same name."""
    SCIPY = auto()
    """The function of the same name in `scipy.special`, for float64 alone."""


@dataclass(frozen=True, kw_only=True)
class ScalarDef(OpDef):
    kinds: str
    result: Callable[[Scalar], Scalar]
    evaluate: Callable[..., Any]
    provider: Provider
    is_predicate: bool

    @property
    def is_costly(self) -> bool:
        """Then it is better stored than made again, and not worth computing in case it is needed."""
        return self.provider is not Provider.INLINE


SCALAR_OPS: dict[str, ScalarDef] = {}


def scalar(
    name: str,
    operands: str,
    kinds: str,
    evaluate: Callable[..., Any],
    derivative: Formula | Rule,
    *,
    result: Callable[[Scalar], Scalar] = lambda type_: type_,
    symbol: str = "",
    options: Collection[str] = (),
    provider: Provider = Provider.INLINE,
    is_predicate: bool = False,
    is_linear: bool = False,
    is_root: bool = False,
) -> None:
    """Declares one. `operands` are their names, as in "x y", and `kinds` are the kinds of number that they may be.

    `evaluate` computes it on NumPy's scalars, for constant folding and for the interpreter, and must round as the
    machine code does. `derivative` is a `Formula`, or else NO_DERIVATIVE. See `Partials` for `is_linear` and `is_root`.
    """
    names = operands.split()

    def operand_types(op: Op) -> list[Wanted]:
        type_ = op.args[0].scalar
        if type_.kind not in kinds:
            raise TypeError(f"it does not apply to {type_}")
        return [type_] * len(names)

    SCALAR_OPS[name] = declaring(ScalarDef)(
        name=name,
        meaning=f"{name}({', '.join(names)})",
        operands=operand_types,
        results=lambda op: [result(op.args[0].scalar)],
        options=options,
        effects=PURE,
        aliasing=nothing,
        derivative=Partials.of(derivative, len(names), is_linear, is_root) if callable(derivative) else derivative,
        symbol=symbol,
        kinds=kinds,
        result=result,
        evaluate=evaluate,
        provider=provider,
        is_predicate=is_predicate,
    )


def from_scipy(name: str) -> Callable[..., Any]:
    """An `evaluate` from `scipy.special`, which is slow to import and which most programs never need."""

    def evaluate(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return evaluate
