"""Gives a function the curvature that passes through its kinks.

`abs(u)` has slope 0 at 0, the mean of its two sides. That is right for any smooth function of it, such as
`max(u, 0) + log1p(exp(-abs(u)))`. But that function's curvature comes from the square of the slope, which is 1 on both
sides. So beside each value goes its *odd part*, the change that has opposite signs on the two sides. What the usual
slopes lose is half of the second derivative along that, and it is added to the results. It is zero and has slope zero,
so only higher derivatives change. The second become the mean of those on the two sides.

Which sides of two kinks go together is decided by a step in an irregular direction. A norm has more than two sides, but
its square is smooth: its odd part is carried as two factors, whose product is half of that square.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from adlab.ad.activity import Activity
from adlab.ad.buffers import assign, call, each_element, like, repeat, zeros_like
from adlab.ad.drivers.interface import active_ends, new_body, separated
from adlab.ad.drivers.transpose import pushforward_of
from adlab.ad.forward import Linearizer, Tangents, has_tangent
from adlab.ad.kinks import Signal, active_kinks, gap
from adlab.ad.prepare import for_forward
from adlab.ir.builder import Builder
from adlab.ir.core import Const, Function, Op, Role, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.ops.partials import Partials, Term, sign
from adlab.ir.rewrite import Redirector, Rewriter, rewrite_program
from adlab.ir.source import Span
from adlab.ir.types import F64, INT, List, Scalar
from adlab.passes.squares import radicand

_STEP, _BEND, _ODD, _SIZE, _SQUARE, _LOST = _CHANNELS = range(6)
"""The first and second order changes along the step; the odd part; a norm's factors, of which the first is a constant,
the size of the odd part along the step; and what is lost. Each passes through an op as a tangent does."""
_SECOND_ORDER = (
    (_BEND, _STEP, _STEP, 0.5),
    (_BEND, _SIZE, _SIZE, 0.5),
    (_LOST, _ODD, _ODD, 0.5),
    (_LOST, _SIZE, _SQUARE, 1.0),
)
"""An op also adds to a channel its second derivative along two others, times a factor."""
_ROUNDING = 1e-6
_HIDDEN = ("hypot", "i0e", "i1e", "ive")
_WEIGHTS = {"abs": 1, "max": 0.5, "min": -0.5}
"""Each of these ops is a linear function, plus so much of the size of its gap."""


def two_sided(
    primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site, signal: Signal | None = None
) -> Function:
    """It takes and returns what `primal` does.

    Odd parts have mostly cancelled before they meet a primitive, and are costly to carry through one. Given a `signal`,
    they end there, and the run stops if they have not cancelled.
    """
    ready = rewrite_program(for_forward(primal), _PlainKinks, lambda f: any(map(_hides_kink, f.body.walk())))
    params, results = active_ends(ready, wrt, outputs)
    if not (kinks := active_kinks(ready, params, results)):
        return primal
    b = new_body(like(ready.body.params), site)
    args, count = separated(b, ready, b.block.params, wrt), b.alloc(INT, [], zero=True)
    given = {k: [zeros_like(b, arg, as_shadow=True) for _ in _CHANNELS] for k, arg in enumerate(args) if params[k]}
    for k in wrt:
        given[k][_STEP] = _irregular(b, given[k][_STEP], count)
    linear = _TwoSided(kinks, signal).linearize(ready, params, results)
    made = call(b, linear, [*args, *(channel for channels in given.values() for channel in channels)])
    losses = iter(made[len(results) + _LOST :: len(_CHANNELS)])
    for value, is_active in zip(made, results, strict=False):
        b.block.results.append(_restored(b, value, next(losses)) if is_active else value)
    for k in sorted(given.keys() & outputs):
        assign(b, args[k], _restored(b, args[k], given[k][_LOST]))
    return Function(primal.name, b.block, primal.source)


def _mapped(b: Builder, change: Callable[..., Value], *values: Value) -> Value:
    """A new value, laid out as the first is, from the corresponding numbers of them all."""
    first = values[0]
    if isinstance(first.type, Scalar):
        return change(*values)
    if isinstance(first.type, List):
        made = b.emit("new_list", [], [first.type]).result

        def push(k: Value) -> None:
            b.emit("push", [made, _mapped(b, change, *(b.load(value, [k]) for value in values))])

        repeat(b, b.length(first), push)
        return made
    made = zeros_like(b, first, as_shadow=True)
    each_element(b, first, made, lambda _, __, at: b.store(made, at, change(*(b.load(v, at) for v in values))))
    return made


def _restored(b: Builder, value: Value, lost: Value) -> Value:
    return _mapped(b, lambda x, y: b.pure("detach", [x, b.op("add", x, y)], x.type), value, lost)


def _constant(b: Builder, value: Value) -> Value:
    is_plain = isinstance(value, Const) or not has_tangent(value)
    return value if is_plain else _mapped(b, lambda x: b.pure("detach", [x], x.type), value)


def _irregular(b: Builder, zeros: Value, count: Value) -> Value:
    """Filled with numbers that no simple sum cancels."""

    def next_number(type_: Scalar) -> Value:
        b.accumulate(count, [], Const(INT, 1))
        n = b.cast(b.load(count, []), F64)
        return b.cast(b.op("add", b.op("sin", b.op("mul", n, n)), 2), type_)

    return _mapped(b, lambda zero: next_number(zero.scalar), zeros)


def _hides_kink(op: Op) -> bool:
    return op.name in _HIDDEN or "tie" in op.attrs


class _PlainKinks(Redirector):
    """Spells out each op that has a kink inside, at that kink."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not _hides_kink(op):
            return super().rewrite(op)
        result, *args = (Term(self.b, value) for value in (*self.copy(op), *self.values(op.args)))
        if op.name == "detach":
            beyond_mean = args[2].apply("abs") * _WEIGHTS[op.attrs["tie"]]
            return [args[0].sloping_as(args[1] + beyond_mean.where(args[2].apply("eq", 0), 0)).value]
        if op.name == "hypot":
            square = args[0] * args[0] + args[1] * args[1]
            root = result.like(0).where(square.apply("eq", 0), square).apply("sqrt")
            return [root.where(result.apply("eq", 0), result).value]
        unscaled = args[0].apply(op.name.removesuffix("e"), *args[1:])
        return [(unscaled * (-args[-1].apply("abs")).apply("exp")).where(args[-1].apply("eq", 0), result).value]


class _TwoSided(Linearizer):
    def __init__(self, kinks: set[Op], signal: Signal | None) -> None:
        super().__init__(len(_CHANNELS), pushforward_of)
        self.kinks, self.signal = kinks, signal

    def tangents(self, activity: Activity) -> Tangents:
        return _Channels(self, activity)


class _Channels(Tangents):
    """Its slopes are constants, or a second derivative would need each op's fourth."""

    linearizer: _TwoSided

    def _terms(self, old: Value) -> list[Term]:
        return [Term(self.b, channel) for channel in self._of(old)]

    def _fixed(self, term: Term) -> Term:
        return Term(self.b, _constant(self.b, term.value))

    def _coefficients(self, old: Iterable[Value]) -> list[Value]:
        return [_constant(self.b, value) for value in self.values(old)]

    def _scalar(self, op: Op, rule: Partials) -> None:
        super()._scalar(op, rule)
        if not self._is_active(op.result):
            return
        if not (rule.is_linear or op.name in _WEIGHTS):
            self._add_second_order(op)
        if op in self.linearizer.kinks:
            channels = self._terms(op.result)
            if op.name in _WEIGHTS:
                self._at_tie(op, channels)
            elif (square := radicand(op)) is not None:
                self._at_zero_length(op, square, channels)
            self.tangents[op.result] = [channel.value for channel in channels]

    def _call_primitive(self, op: Op) -> None:
        if op.attrs["callee"].partial_rules is not None:  # A solver's rules are too large to differentiate twice more.
            self._end_odd_parts(op, Signal(partial(_refusal, op.site.span)))
        elif self.linearizer.signal is not None:
            self._end_odd_parts(op, self.linearizer.signal)
        else:
            super()._call_primitive(op)
            self._add_second_order(op)

    def _end_odd_parts(self, op: Op, error: Signal) -> None:
        """Only the step goes through the primitive. What is lost so far joins its arguments."""
        b, before = self.b, {arg: self.value(arg) for arg in op.args if self._is_active(arg)}
        for arg, value in before.items():
            channels = self._of(arg)
            _mapped(b, partial(_require_cancelled, b, error), channels[_SIZE], channels[_STEP])
            self.mapping[arg] = _restored(b, value, channels[_LOST])
        self.directions = _CHANNELS[: _STEP + 1]
        super()._call_primitive(op)
        self.directions = _CHANNELS
        self.mapping |= before
        for result in filter(self._is_active, op.results):
            rest = [zeros_like(b, self.value(result), as_shadow=True) for _ in _CHANNELS[1:]]
            self.tangents[result] = [*self.tangents[result], *rest]

    def _add_second_order(self, op: Op) -> None:
        args, results = (list(filter(self._is_active, values)) for values in (op.args, op.results))
        if not results or (second := _second_derivative(op, self._is_active)) is None:
            return
        point = self._coefficients(op.args)
        for target, *pair, factor in _SECOND_ORDER:
            directions = [self._of(arg)[k] for k in pair for arg in args]
            terms = Rewriter(self.b).splice(second.body, [*point, *directions])[-len(results) :]
            for result, term in zip(results, terms, strict=True):
                channels = list(self._of(result))
                channels[target] = _mapped(self.b, partial(self._add_scaled, factor), channels[target], term)
                self.tangents[result] = channels

    def _add_scaled(self, factor: float, total: Value, term: Value) -> Value:
        if total.scalar.kind == "c":
            parts = ((self.b.op(part, total), self.b.op(part, term)) for part in ("real", "imag"))
            return self.b.op("complex", *(self._add_scaled(factor, *pair) for pair in parts))
        return self.b.op("add", total, self.b.op("mul", term, factor))

    def _matmul(self, op: Op) -> None:
        super()._matmul(op)
        if all(map(self._is_active, op.args)):
            result, left, right = map(self._of, op.args)
            for target, one, other, _ in _SECOND_ORDER:
                for j, k in {(one, other): None, (other, one): None}:
                    self.b.emit("matmul", [result[target], left[j], right[k]], adjoint=2 if k == _SQUARE else 1)

    def _at_tie(self, op: Op, channels: list[Term]) -> None:
        """Starts an odd part. But a gap may only open on one side: it is itself an odd part, or it is a square."""
        first, *other = (self._terms(arg) for arg in op.args)
        gaps = [x - y for x, y in zip(first, *other, strict=True)] if other else first
        distance = Term(self.b, gap(self.b, op, self.value) if other else self.value(op.args[0]))
        change, is_open = distance.like(0).sloping_as(distance), distance.apply("eq", 0)
        sides = {}
        for k in (_STEP, _SIZE, _BEND):
            sides[k] = self._fixed((sign(gaps[k]) * _WEIGHTS[op.name]).where(is_open, 0))
            is_open = is_open.apply("and", gaps[k].apply("eq", 0))
        channels[_ODD] += change.apply("scale", sides[_STEP])
        channels[_SIZE] += self._fixed(gaps[_STEP].apply("scale", sides[_STEP]))
        for k in (_ODD, _SIZE, _SQUARE):
            channels[k] += gaps[k].apply("scale", sides[_SIZE])
        channels[_BEND] += gaps[_BEND].apply("scale", sides[_BEND])
        channels[_LOST] += (change + gaps[_LOST]).apply("scale", sides[_BEND])

    def _at_zero_length(self, op: Op, square: Value, channels: list[Term]) -> None:
        """A root at zero is a length only if what is under it is flat, and bends."""
        under, is_zero = self._terms(square), Term(self.b, self.value(op.result)).apply("eq", 0)
        is_length = is_zero.apply("and", under[_STEP].apply("eq", 0)).apply("and", under[_BEND].apply("gt", 0))
        size = self._fixed(under[_BEND].where(is_length, 1).apply("sqrt"))
        factors = {_SIZE: size, _SQUARE: (Term(self.b, self.value(square)) + under[_LOST]) / (size * 2)}
        for k in _CHANNELS:
            channels[k] = factors.get(k, size.like(0)).where(is_length, size.like(0).where(is_zero, channels[k]))


def _refusal(at: Span | None) -> CompileError:
    problem = "this solve depends on a value that is exactly at a kink, so adlab has no second derivative for it"
    return CompileError(problem, at=at, hint="take it slightly away from this point")


def _require_cancelled(b: Builder, error: Signal, size: Value, step: Value) -> Value:
    def magnitude(value: Value) -> Term:
        if value.scalar.kind == "c":
            return magnitude(b.op("real", value)) + magnitude(b.op("imag", value))
        return Term(b, value).apply("abs")

    b.check(b.op("not", magnitude(size).apply("gt", magnitude(step) * _ROUNDING).value), error)
    return size


def _second_derivative(op: Op, is_active: Callable[[Value], bool]) -> Function | None:
    """It takes the operands and two directions of the active ones, and gives the derivatives last. None is zero."""
    b = new_body(like(op.args), op.derived_site(Role.ADJOINT))
    b.block.results = list(b.emit(op.name, b.block.params, [value.type for value in op.results], **op.attrs).results)
    args, results = (tuple(map(is_active, values)) for values in (op.args, op.results))
    linearizer = Linearizer(1, pushforward_of)
    first = linearizer.linearize(Function(op.name, b.block), args, results)
    second = linearizer.linearize(first, args + (False,) * sum(args), (False,) * len(results) + (True,) * sum(results))
    return None if all(isinstance(term, Const) for term in second.body.results[-sum(results) :]) else second
