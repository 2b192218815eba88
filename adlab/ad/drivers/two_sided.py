"""Gives a function the curvature that passes through its kinks.

`abs(u)` has slope 0 at 0, the mean of its two sides. That is right for any smooth function of it, such as
`max(u, 0) + log1p(exp(-abs(u)))`. But that function's curvature comes from the square of the slope, which is 1 on both
sides. So beside each value goes its *odd part*, the change that has opposite signs on the two sides, and each op adds
half of its second derivative along that. The addition is zero and has slope zero, so only second derivatives change.
They become the mean of those on the two sides.

Which sides of two kinks go together is decided by a step in an irregular direction. A norm has more than two sides, but
its square is smooth: its odd part is carried as two factors, whose product is half of that square.

Odd parts end at a matrix product or a primitive. A smooth function's have cancelled by then, and a network of ReLUs
keeps the usual slopes.
"""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ad.activity import Activity
from adlab.ad.buffers import call, each_element, like, zeros_like
from adlab.ad.drivers.interface import active_ends, new_body, separated
from adlab.ad.drivers.transpose import pushforward_of
from adlab.ad.forward import Linearizer, Tangents
from adlab.ad.kinks import active_kinks, gap
from adlab.ad.prepare import for_forward
from adlab.ir.builder import Builder
from adlab.ir.core import Const, Function, Op, Role, Site, Value, literal
from adlab.ir.ops.partials import Partials, Term, sign
from adlab.ir.rewrite import Redirector, Rewriter, rewrite_program
from adlab.ir.types import F64, INT, Scalar
from adlab.passes.squares import radicand

_STEP, _BEND, _ODD, _SIZE, _SQUARE = _CHANNELS = range(5)
"""The first and second order changes along the step; the odd part; and a norm's factors, of which the first is a
constant: the size of the odd part along the step."""
_WEIGHTS = {"abs": 1, "max": 0.5, "min": -0.5}
"""Each of these ops is a linear function, plus so much of the size of its gap."""


def two_sided(primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site) -> Function:
    """It takes and returns what `primal` does."""
    primal = rewrite_program(for_forward(primal), _RootsForHypots, lambda function: bool(function.ops_named("hypot")))
    params, results = active_ends(primal, wrt, outputs)
    linear = _TwoSided(active_kinks(primal, params, results)).linearize(primal, params, results)
    b = new_body(like(primal.body.params), site)
    args, count = separated(b, primal, b.block.params, wrt), b.alloc(INT, [], zero=True)
    channels = []
    for k in (k for k, is_active in enumerate(params) if is_active):
        step, *rest = (zeros_like(b, args[k], as_shadow=True) for _ in _CHANNELS)
        channels += [_irregular(b, step, count) if k in wrt else step, *rest]
    b.block.results = call(b, linear, [*args, *channels])[: len(results)]
    return Function(primal.name, b.block, primal.source)


def _irregular(b: Builder, zeros: Value, count: Value) -> Value:
    """Filled with numbers that no simple sum cancels."""

    def next_number(type_: Scalar) -> Value:
        b.accumulate(count, [], Const(INT, 1))
        n = b.cast(b.load(count, []), F64)
        return b.cast(b.op("add", b.op("sin", b.op("mul", n, n)), 2), type_)

    if isinstance(zeros.type, Scalar):
        return next_number(zeros.type)
    each_element(b, zeros, zeros, lambda items, _, at: b.store(items, at, next_number(b.load(items, at).scalar)))
    return zeros


class _RootsForHypots(Redirector):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.name != "hypot":
            return super().rewrite(op)
        length, x, y = (Term(self.b, value) for value in (*self.copy(op), *self.values(op.args)))
        square = x * x + y * y
        root = x.like(0).where(square.apply("eq", 0), square).apply("sqrt")
        return [root.where(length.apply("eq", 0), length).value]


class _TwoSided(Linearizer):
    def __init__(self, kinks: set[Op]) -> None:
        super().__init__(len(_CHANNELS), pushforward_of)
        self.kinks = kinks

    def tangents(self, activity: Activity) -> Tangents:
        return _Channels(self, activity)


class _Channels(Tangents):
    linearizer: _TwoSided

    def _terms(self, old: Value) -> list[Term]:
        return [Term(self.b, channel) for channel in self._of(old)]

    def _constant(self, value: Value) -> Value:
        return self.b.pure("detach", [value], value.type) if not isinstance(value, Const) else value

    def _point(self, op: Op) -> list[Value]:
        """Its own change would count only in third derivatives."""
        return list(map(self._constant, super()._point(op)))

    def _scalar(self, op: Op, rule: Partials) -> None:
        super()._scalar(op, rule)
        if not self._is_active(op.result) or op.result.scalar.kind != "f":
            return
        channels, addition = self._terms(op.result), Term(self.b, Const(op.result.type, 0))
        if op.name in _WEIGHTS:
            addition = self._at_tie(op, channels) if op in self.linearizer.kinks else addition
        elif not rule.is_linear and (second := _second_derivative(op, tuple(map(self._is_active, op.args)))):
            channels[_BEND] += self._along(op, second, _STEP, _STEP) * 0.5
            addition = self._along(op, second, _ODD, _ODD) * 0.5 + self._along(op, second, _SIZE, _SQUARE)
        if op in self.linearizer.kinks and (square := radicand(op)) is not None:
            addition = addition.like(0).where(self._at_zero_length(op, square, channels), addition)
        self.tangents[op.result] = [channel.value for channel in channels]
        if literal(addition.value) != 0:
            self.b.site, value = op.derived_site(), Term(self.b, self.value(op.result))
            self.bind(op.results, [value.sloping_as(value + addition).value])

    def _along(self, op: Op, second: Function, *channels: int) -> Term:
        directions = [self._of(arg)[k] for k in channels for arg in op.args if self._is_active(arg)]
        return Term(self.b, Rewriter(self.b).splice(second.body, [*self._point(op)[:-1], *directions])[-1])

    def _at_tie(self, op: Op, channels: list[Term]) -> Term:
        """Starts an odd part. But a gap may only open on one side: it is itself an odd part, or it is a square."""
        first, *other = (self._terms(arg) for arg in op.args)
        gaps = [x - y for x, y in zip(first, *other, strict=True)] if other else first
        distance = Term(self.b, gap(self.b, op, self.value) if other else self.value(op.args[0]))
        change, is_open = distance.like(0).sloping_as(distance), distance.apply("eq", 0)
        sides = {}
        for k in (_STEP, _SIZE, _BEND):
            sides[k] = Term(self.b, self._constant((sign(gaps[k]) * _WEIGHTS[op.name]).where(is_open, 0).value))
            is_open = is_open.apply("and", gaps[k].apply("eq", 0))
        channels[_ODD] += change.apply("scale", sides[_STEP])
        channels[_SIZE] += Term(self.b, self._constant(gaps[_STEP].apply("scale", sides[_STEP]).value))
        for k in (_ODD, _SIZE, _SQUARE):
            channels[k] += gaps[k].apply("scale", sides[_SIZE])
        channels[_BEND] += gaps[_BEND].apply("scale", sides[_BEND])
        return change.apply("scale", sides[_BEND])

    def _at_zero_length(self, op: Op, square: Value, channels: list[Term]) -> Term:
        """Gives whether the root is at zero. It is a length there only if what is under it is flat."""
        under, is_zero = self._terms(square), Term(self.b, self.value(op.result)).apply("eq", 0)
        is_length, bend = is_zero.apply("and", under[_STEP].apply("eq", 0)), under[_BEND]
        size = Term(self.b, self._constant(bend.where(bend.apply("gt", 0), 1).apply("sqrt").value))
        factors = {_SIZE: size, _SQUARE: Term(self.b, self.value(square)) / (size * 2)}
        for k in _CHANNELS:
            channels[k] = factors.get(k, size.like(0)).where(is_length, size.like(0).where(is_zero, channels[k]))
        return is_zero

    def _matmul(self, op: Op) -> None:
        Rewriter.visit(self, op)
        if not self._is_active(op.args[0]):
            return
        # For the result and the two factors: the channels of each term, with None for the value.
        terms = [(k, k, None) for k in (_STEP, _BEND)] + [(k, None, k) for k in (_STEP, _BEND)]
        products = [(_BEND, _STEP, _STEP), (None, _ODD, _ODD), (None, _SIZE, _SQUARE), (None, _SQUARE, _SIZE)]
        for term in (*terms, *products):
            if all(k is None or self._is_active(arg) for k, arg in zip(term, op.args, strict=True)):
                args = [self.value(x) if k is None else self._of(x)[k] for k, x in zip(term, op.args, strict=True)]
                self.b.emit("matmul", args, adjoint=1 if term[1] not in (None, _SIZE) else 2)

    def _call_primitive(self, op: Op) -> None:
        self.directions = range(_STEP + 1)
        super()._call_primitive(op)
        self.directions = _CHANNELS
        for result in filter(self._is_active, op.results):
            rest = [zeros_like(self.b, self.value(result), as_shadow=True) for _ in _CHANNELS[1:]]
            self.tangents[result] = [*self.tangents[result], *rest]


def _second_derivative(op: Op, active: tuple[bool, ...]) -> Function | None:
    """From the operands, and two directions of the active ones. It is the last result. None stands for zero."""
    b = new_body(like(op.args), op.derived_site(Role.ADJOINT))
    b.block.results = [b.pure(op.name, b.block.params, op.result.type, **op.attrs)]
    linearizer = Linearizer(1, pushforward_of)
    first = linearizer.linearize(Function(op.name, b.block), active, (True,))
    second = linearizer.linearize(first, (*active, *[False] * sum(active)), (False, True))
    return None if literal(second.body.results[-1]) == 0 else second
