"""The ops, each declared once. `ir/declaration.py` says what a declaration holds.

arithmetic   `+`, `*`, comparisons, rounding, bits and complex parts
elementary   the functions of the C library, such as `exp` and `sin`
special      the functions of `scipy.special`
choices      casts, selection and subscripts
memory       arrays, lists and tapes
control      branches, loops, calls and errors
host         calls into CPython, LAPACK and the FFT
"""

from __future__ import annotations

from adlab.ir.core import Op
from adlab.ir.declaration import NO_DERIVATIVE
from adlab.ir.ops import arithmetic, choices, elementary, memory, special  # noqa: F401
from adlab.ir.ops.control import FOREVER
from adlab.ir.ops.host import Effect, HostCall, PythonRaised
from adlab.ir.ops.scalar import FLOATS, SCALAR_OPS, Provider

__all__ = [
    "FOREVER",
    "LIBM",
    "SCALAR_OPS",
    "SPECIAL",
    "STEPS",
    "Effect",
    "HostCall",
    "PythonRaised",
    "may_raise",
    "may_write",
]

LIBM = frozenset(name for name, op in SCALAR_OPS.items() if op.provider is Provider.LIBM)
SPECIAL = frozenset(name for name, op in SCALAR_OPS.items() if op.provider is Provider.SCIPY)
STEPS = frozenset(name for name, op in SCALAR_OPS.items() if op.derivative is NO_DERIVATIVE and op.kinds == FLOATS)
"""The ops on floats that are flat between jumps, as rounding is."""


def may_raise(op: Op) -> bool:
    return op.effects.raises(op)


def may_write(op: Op) -> bool:
    """Counts the ops in its regions too."""
    return any((effects := inner.effects).changes_first or effects.is_opaque for inner in op.walk())
