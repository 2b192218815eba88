"""Differentiates the square of a length as the sum of squares that it is.

`abs`, `hypot` and `norm` have a kink at zero, where they are given slope 0, and `sqrt` has an infinite slope. Their
squares are smooth, but the chain rule through that point gives them no curvature there, so Newton's method on
`norm(u) ** 2` would never leave the origin. The value is still computed as it was written.

An array that holds lengths gets a second array of their squares, which is dead unless a square is taken.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from adlab.ir.core import Const, Function, Op, Value, base_of, literal
from adlab.ir.rewrite import Rewriter
from adlab.passes.simplify import simplify

_MAKE_OR_SCALE = ("abs", "hypot", "sqrt", "select", "load", "mul", "div", "neg")


class _Length(NamedTuple):
    """The op that makes or loads a length, and each `mul` or `div` and operand by which it is then scaled."""

    op: Op
    scalings: tuple[tuple[str, Value], ...] = ()


def smooth_squares(function: Function) -> Function:
    lengths = Lengths(function)
    return simplify(_Smoother(lengths).run(function)) if lengths.squares else function


def _is_zero_test(test: Value, name: str, value: Value) -> bool:
    op = test.made_by(name)
    return op is not None and op.args[0] is value and literal(op.args[1]) == 0


def _unguarded(value: Value) -> Value:
    """The `t` of `0 if t == 0 else t`, which gives a root slope 0 at 0."""
    if (choice := value.made_by("select")) is not None:
        test, then, otherwise = choice.args
        if _is_zero_test(test, "eq", otherwise) and literal(then) == 0:
            return otherwise
    return value


def radicand(op: Op) -> Value | None:
    """The `t` of `sqrt(t)`, also if that is guarded so as to be 0 with slope 0 where t is."""
    if op.name == "sqrt":
        return _unguarded(op.args[0])
    if op.name != "select":
        return None
    test, then, otherwise = op.args
    for name, root, zero in (("eq", otherwise, then), ("ne", then, otherwise)):
        if (taken := root.made_by("sqrt")) is not None and literal(zero) == 0:
            inner, guard = taken.args[0], taken.args[0].made_by("select")
            if guard is not None and _is_zero_test(guard.args[0], "ne", guard.args[1]):
                inner = guard.args[1]
            return inner if _is_zero_test(test, name, inner) else None
    return None


class Lengths:
    """The lengths in one function, the arrays of its own that hold some, and the ops that square them."""

    def __init__(self, function: Function) -> None:
        ops, body = list(function.body.walk()), function.body
        handed_on = [*body.results, *(value for op in ops for block in op.blocks for value in block.results)]
        handed_on += [v for op in ops for v in op.args[op.name in ("load", "store", "view", "dim", "stride") :]]
        self.arrays: set[Value] = set()
        self.holders: set[Value] = set()
        """Also those that go elsewhere, where their squares cannot follow."""
        escaping = {base_of(value) for value in handed_on}
        for op in ops:
            if op.name == "store" and self.of(op.args[-1]):
                self.holders.add(array := base_of(op.args[0]))
                self.arrays.update([array] if array.made_by("alloc") and array not in escaping else ())
        self.arrays -= {base_of(op.args[0]) for op in ops if op.name == "view" and _reinterprets(op)}
        done = {op.args[0] for op in ops if "square" in op.attrs}
        self.squares = {op: pair for op in ops if (pair := self._factors(op)) and op.result not in done}

    def of(self, value: Value, depth: int = 3) -> list[_Length]:
        """Each way to read the value as a scaled length, as in `0.5 * r` or `-r / width`."""
        if (rounded := value.made_by("detach")) and rounded.args[-1].made_by("hypot") and len(rounded.args) == 2:
            value = rounded.args[1]
        if (op := value.op) is None or op.name not in _MAKE_OR_SCALE or getattr(value.type, "kind", "") != "f":
            return []
        if op.name == "load":
            return [_Length(op)] if base_of(op.args[0]) in self.arrays else []
        if op.name in ("abs", "hypot") or radicand(op) is not None:
            return [_Length(op)]
        if not depth or op.name == "select":
            return []
        name, args = ("mul", (*op.args, Const(value.type, -1))) if op.name == "neg" else (op.name, op.args)
        orders = (args, args[::-1]) if name == "mul" else (args,)
        return [_Length(x.op, (*x.scalings, (name, by))) for inner, by in orders for x in self.of(inner, depth - 1)]

    def holds(self, value: Value) -> bool:
        return bool(self.of(value)) or base_of(value) in self.holders

    def _factors(self, op: Op) -> tuple[_Length, _Length] | None:
        if op.name not in ("mul", "pow"):
            return None
        left, right = op.args if op.name == "mul" else op.args[:1] * 2
        return next(((x, y) for x in self.of(left) for y in self.of(right) if x.op is y.op), None)


def _reinterprets(view: Op) -> bool:
    return view.result.array.element is not view.args[0].array.element


class _Smoother(Rewriter):
    def __init__(self, lengths: Lengths) -> None:
        super().__init__()
        self.lengths = lengths
        self.squares: dict[Value, Value] = {}
        """For an array of lengths, a view of one, or an element."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        results, b = self.copy(op), self.b
        if op.name in ("alloc", "view", "load", "store"):
            self._mirror(op)
        if (factors := self.lengths.squares.get(op)) is None:
            return results
        like, (result,), base = self._product(*factors), results, self.value(op.args[0])
        if op.name == "pow":
            like = b.select(b.op("and", b.op("eq", base, 0), b.op("eq", self.value(op.args[1]), 2)), like, result)
        return [b.pure("detach", [result, like], result.type, square=True)]

    def _mirror(self, op: Op) -> None:
        if base_of(op.result if op.name == "alloc" else op.args[0]) not in self.lengths.arrays:
            return
        args = self.values(op.args)
        if op.name != "alloc":
            args[0] = self.squares[op.args[0]]
        if op.name == "store":
            found = self.lengths.of(op.args[-1])
            args[-1] = self._product(found[0], found[0]) if found else self.b.op("mul", args[-1], args[-1])
        made = self.b.emit(op.name, args, [result.type for result in op.results], **op.attrs).results
        self.squares.update(zip(op.results, made, strict=True))

    def _product(self, x: _Length, y: _Length) -> Value:
        under = radicand(x.op)
        square = self.squares[x.op.result] if x.op.name == "load" else under and self.value(under)
        pairs = (
            [(side, side) for side in self.values(x.op.args)] if square is None else [(square, Const(square.type, 1))]
        )
        terms = [self.b.op("mul", self._scaled(left, x), self._scaled(right, y)) for left, right in pairs]
        return reduce(lambda s, t: self.b.op("add", s, t), terms)

    def _scaled(self, value: Value, length: _Length) -> Value:
        return reduce(lambda v, step: self.b.op(step[0], v, self.value(step[1])), length.scalings, value)
