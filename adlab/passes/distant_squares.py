"""Brings a length and its square into one function, so that `squares.py` can see them together.

Only a second derivative can tell the difference, so this is for a function that a transform is applied to. It inlines
the calls that pass lengths, and keeps the result only if that uncovers a square.
"""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ir.core import Function, Op, Role, Value
from adlab.ir.rewrite import Redirector
from adlab.passes.simplify import Simplifier
from adlab.passes.squares import Lengths, smooth_squares
from adlab.support.side_table import SideTable

_LARGEST = 5000  # In ops. Calls that nest could otherwise be copied an exponential number of times.


def smooth_across_calls(main: Function) -> Function:
    return _smoothed[main]


def _smooth(main: Function) -> Function:
    has_lengths = any(f.ops_named(name) for f in main.reachable() for name in ("abs", "hypot", "sqrt"))
    return _Joiner().smoothed(main) if has_lengths and main.callees() else main


_smoothed = SideTable(_smooth)


class _Joiner:
    def __init__(self) -> None:
        self._joined: dict[Function, Function] = {}
        self._smoothed: dict[Function, Function] = {}
        self._gives: dict[Function, bool] = {}

    def smoothed(self, function: Function) -> Function:
        if function not in self._smoothed:
            joined = self._join(function)
            base = smooth_squares(joined) if joined is not function and Lengths(joined).squares else function
            copies = {callee: self.smoothed(callee) for callee in base.callees() if _is_ordinary(callee)}
            has_changed = any(old is not new for old, new in copies.items())
            self._smoothed[function] = Redirector(copies).run(base) if has_changed else base
        return self._smoothed[function]

    def _join(self, function: Function) -> Function:
        """With those calls inlined that take or give a length, until there are no more."""
        if function not in self._joined:
            joined = function
            while (calls := self._passing_lengths(joined)) and sum(1 for _ in joined.body.walk()) < _LARGEST:
                joined = _Splicer({op: self._join(op.attrs["callee"]) for op in calls}).run(joined)
            self._joined[function] = joined
        return self._joined[function]

    def _passing_lengths(self, function: Function) -> list[Op]:
        calls = [op for op in function.ops_named("call") if op.attrs.keys() == {"callee"}]
        calls = [op for op in calls if op.site.role is Role.PRIMAL and _is_ordinary(op.attrs["callee"])]
        lengths = Lengths(function) if calls else None
        return [op for op in calls if lengths and (any(map(lengths.holds, op.args)) or self._gives_length(op))]

    def _gives_length(self, call: Op) -> bool:
        if (callee := call.attrs["callee"]) not in self._gives:
            joined = self._join(callee)
            self._gives[callee] = any(map(Lengths(joined).holds, (*joined.body.params, *joined.body.results)))
        return self._gives[callee]


def _is_ordinary(function: Function) -> bool:
    """A derivative has been through this already."""
    is_derivative = any(op.site.role is not Role.PRIMAL for op in function.body.walk())
    return function.pullback is None and not function.is_recursive() and not is_derivative


class _Splicer(Simplifier):
    def __init__(self, bodies: dict[Op, Function]) -> None:
        super().__init__()
        self.bodies = bodies

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.splice(self.bodies[op].body, self.values(op.args)) if op in self.bodies else super().rewrite(op)
