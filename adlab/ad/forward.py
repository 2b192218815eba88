"""Forward mode: the primal, with `width` tangents computed beside each active value.

A buffer's tangent is a shadow with the same layout, on which every op is repeated. A tape needs none:
tangents go on it next to their values. Each access to a shadow has the role of the access that it repeats.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from adlab.ad.activity import Activity
from adlab.ad.buffers import assign, call, like, zeros_like
from adlab.ad.opaque import mark_host, refuse_opaque
from adlab.analysis.alias import Aliases
from adlab.ir.core import Block, Const, Function, Op, Role, Value
from adlab.ir.declaration import NO_DERIVATIVE, Opaque, Structural, require_cases
from adlab.ir.errors import CompileError
from adlab.ir.ops.partials import AtRoot, Partials, Term
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import Array, List, Scalar, Tape
from adlab.passes.simplify import simplify

Mask = tuple[bool, ...]


def has_tangent(value: Value) -> bool:
    type_ = value.type
    while isinstance(type_, Array | List):
        type_ = type_.element
    return isinstance(type_, Scalar) and type_.is_inexact


class Linearizer:
    """Makes the tangent function of a function and of all that it calls, each once."""

    def __init__(self, width: int, rule_of: Callable[[Function], Function], keeps_nans: bool = False) -> None:
        """`rule_of` gives a primitive's forward rule.

        With `keeps_nans`, a zero factor does not cancel a tangent. In `V f(w) V.T` it would hide a tie.
        """
        self.rule_of, self.keeps_nans = rule_of, keeps_nans
        self.width = width
        self.may_meet_ties = False
        """Whether it has differentiated eigenvectors or singular vectors, whose tangents are NaN at a tie."""
        self._made: dict[tuple[Function, Mask, Mask], Function] = {}
        self.is_added: dict[Op, bool] = {}

    def linearize(self, primal: Function, params: Mask, results: Mask) -> Function:
        """The masks say what is active. The tangents follow the parameters, and the results, value by value."""
        key = primal, params, results
        if key not in self._made:
            made = self._made[key] = Function(f"{primal.name}_tangent", Block(), primal.source)
            tangents = self.tangents(Activity(primal, Aliases(primal), params, results))
            body = tangents.block(primal.body, params, results)
            self.is_added.update({op: op not in tangents.repeated for op in body.walk()})
            made.body = simplify(Function("", body)).body
        return self._made[key]

    def tangents(self, activity: Activity) -> Tangents:
        return Tangents(self, activity)


def _those(values: Iterable[Value], mask: Iterable[bool]) -> list[Value]:
    return [value for value, marked in zip(values, mask, strict=False) if marked and has_tangent(value)]


class Tangents(Rewriter):
    def __init__(self, linearizer: Linearizer, activity: Activity) -> None:
        super().__init__()
        self.linearizer, self.activity = linearizer, activity
        self.directions = range(linearizer.width)
        self.tangents: dict[Value, Sequence[Value]] = {}
        self.repeated: set[Op] = set()
        """The ops that do what the primal's did."""

    def copy(self, op: Op, **changes: Any) -> Sequence[Value]:
        start, results = len(self.b.block.ops), super().copy(op, **changes)
        self.repeated.update(self.b.block.ops[start:])
        return results

    def _is_active(self, old: Value) -> bool:
        return has_tangent(old) and self.activity.is_active(old)

    def _of(self, old: Value) -> Sequence[Value]:
        if isinstance(old, Const) or (isinstance(old.type, Scalar) and old not in self.tangents):
            return [Const(old.type, None) for _ in self.directions]
        return self.tangents[old]

    def _all(self, old: Iterable[Value]) -> list[Value]:
        return [tangent for value in old for tangent in self._of(value)]

    def _slots(self, old: Iterable[Value]) -> list[Value]:
        return [value for value in old for _ in self.directions]

    def _set(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        stream = iter(new)
        for value in old:
            self.tangents[value] = [next(stream) for _ in self.directions]
            for tangent in self.tangents[value]:
                if value.name and not tangent.name and not isinstance(tangent, Const):
                    tangent.name = f"{value.name}_dot"

    def block(self, block: Block, params: Sequence[bool], results: Sequence[bool], trailing: int = 0) -> Block:
        """The results' tangents come before the `trailing` last results."""
        active = _those(block.params, params)
        own, tangents = like(block.params), [Value(value.type) for value in self._slots(active)]
        with self.b.inside(Block([*own, *tangents])) as new:
            self._set(active, tangents)
            for old, param in zip(block.params, own, strict=True):
                if self._is_active(old) and old not in active:  # As is a variable that the caller never assigned.
                    self._set([old], [zeros_like(self.b, param, as_shadow=True) for _ in self.directions])
            yielded = self.splice(block, own)
            cut = len(yielded) - trailing
            new.results = [*yielded[:cut], *self._all(_those(block.results, results)), *yielded[cut:]]
        return new

    def visit(self, op: Op) -> None:
        self.b.site = op.derived_site()
        rule = op.definition.derivative
        if op.blocks:
            _CASES[op.name](self, op)
        elif rule is NO_DERIVATIVE or not any(map(self.activity.is_active, (*op.args, *op.results))):
            super().visit(op)
        elif isinstance(rule, Partials):
            self._scalar(op, rule)
        elif isinstance(rule, Opaque):
            self._opaque(op)
        else:
            _CASES[op.name](self, op)

    def _opaque(self, op: Op) -> None:
        refuse_opaque(op, self.activity)
        self.bind(op.results, self.copy(op, **mark_host(op, self.activity)))
        for result in filter(self._is_active, op.results):
            self._set([result], [zeros_like(self.b, self.value(result), True) for _ in self.directions])

    def _region(self, op: Op) -> None:
        breaks = int(op.attrs.get("breaks", False))
        carried = op.results[: len(op.results) - breaks]
        states = op.blocks[0].params[1:] if op.name == "for" else carried
        mask = [self._is_active(value) for value in states]
        blocks = [self.block(block, [False, *mask], mask, breaks) for block in op.blocks]
        args = [*self.values(op.args), *self._all(_those(op.args[2:], mask))]
        active = _those(carried, mask)
        types = [value.type for value in (*carried, *self._slots(active), *op.results[len(carried) :])]
        results = self.b.emit(op.name, args, types, blocks, **op.attrs).results
        self.repeated.add(self.b.block.ops[-1])
        self.bind(op.results, [*results[: len(carried)], *results[len(results) - breaks :]])
        self._set(active, results[len(carried) :])

    def _scalar(self, op: Op, rule: Partials) -> None:
        super().visit(op)
        if self._is_active(op.result):
            self.b.site = op.derived_site(Role.ADJOINT)  # Like an adjoint's, its arithmetic may be reassociated.
            self._set(op.results, [self._scalar_tangent(op, rule, k) for k in self.directions])

    def _coefficients(self, old: Iterable[Value]) -> list[Value]:
        """The primal's values, as slopes are to be made from them."""
        return self.values(old)

    def _scalar_tangent(self, op: Op, rule: Partials, k: int) -> Value:
        tangents, zero = [self._of(arg)[k] for arg in op.args], Const(op.result.type, 0)
        if rule.is_linear:
            return self.b.pure(op.name, tangents, zero.type)
        if op.name == "select":
            return self.b.select(self.value(op.args[0]), *tangents[1:])
        *args, result = self._coefficients((*op.args, op.result))
        partials = rule.at(self.b, args, result)
        # The square of a root at 0 is better NaN than a wrong 0.
        kind = AtRoot if op.name == "mul" and (op.args[0] is op.args[1] or self.linearizer.keeps_nans) else Term
        terms = [
            partial(kind(self.b, tangent)).value
            for partial, tangent in zip(partials, tangents, strict=True)
            if partial is not None and tangent != Const(tangent.type, 0)
        ]
        return reduce(lambda x, y: self.b.op("add", x, y), terms) if terms else zero

    def _memory(self, op: Op) -> None:
        """The same op again, on the shadows."""
        super().visit(op)
        creates, writes = op.effects.allocates, not op.results
        if not self._is_active(op.result if creates else op.args[0]):
            return
        made: list[Value] = []
        for k in self.directions:
            args = self.values(op.args)
            if not creates:
                args[0] = self._of(op.args[0])[k]
            if writes:
                args[-1] = self._of(op.args[-1])[k]
            made += self.b.emit(op.name, args, [result.type for result in op.results], **op.attrs).results
        self._set(op.results, made)

    def _stack(self, op: Op) -> None:
        (self._tape if isinstance(op.args[0].type, Tape) else self._memory)(op)

    def _tape(self, op: Op) -> None:
        tape, item = self.value(op.args[0]), (*op.args, *op.results)[1]
        with_tangents = has_tangent(item) and self.activity.is_active(op.args[0])
        if op.name == "pop" and with_tangents:
            self._set([item], [self.b.emit("pop", [tape], [item.type]).result for _ in self.directions][::-1])
        super().visit(op)
        if op.name == "push" and with_tangents:
            for tangent in self._of(item):
                self.b.emit("push", [tape, tangent], **op.attrs)

    def _matmul(self, op: Op) -> None:
        super().visit(op)
        for position in (1, 2):
            if self._is_active(op.args[0]) and self._is_active(op.args[position]):
                (factor,) = self._coefficients([op.args[3 - position]])
                for target, tangent in zip(self._of(op.args[0]), self._of(op.args[position]), strict=True):
                    args = [target, tangent, factor] if position == 1 else [target, factor, tangent]
                    guard: dict[str, Any] = {} if self.linearizer.keeps_nans else {"adjoint": position}
                    self.b.emit("matmul", args, **guard | op.attrs)

    def _call(self, op: Op) -> None:
        try:
            if op.attrs["callee"].pullback is None:
                self._call_tangent(op)
            else:
                self._call_primitive(op)
        except CompileError as error:
            error.callers += [op.site.span] if op.site.span and op.site.span != error.at else []
            raise

    def _call_tangent(self, op: Op) -> None:
        params, results = (tuple(map(self.activity.is_active, values)) for values in (op.args, op.results))
        callee = self.linearizer.linearize(op.attrs["callee"], params, results)
        active = _those(op.results, results)
        args = [*self.values(op.args), *self._all(_those(op.args, params))]
        types = [value.type for value in (*op.results, *self._slots(active))]
        kept = {name: op.attrs[name] for name in op.attrs.keys() & {"checkpoint"}}
        made = self.b.emit("call", args, types, callee=callee, **kept).results
        self.repeated.add(self.b.block.ops[-1])
        self.bind(op.results, made[: len(op.results)])
        self._set(active, made[len(op.results) :])

    def _call_primitive(self, op: Op) -> None:
        super().visit(op)
        if not any(map(self._is_active, op.results)):
            return
        if (precondition := op.attrs["callee"].precondition) is not None:
            self.linearizer.may_meet_ties |= precondition(tuple(map(self._is_active, op.results))) is not None
        ends, b = self._coefficients((*op.args, *op.results)), self.b
        if (rules := op.attrs["callee"].partial_rules) is None:
            rule, inputs = self.linearizer.rule_of(op.attrs["callee"]), list(filter(has_tangent, op.args))
        else:
            wrt = tuple(k for k, arg in enumerate(op.args) if self._is_active(arg))
            rule, inputs = rules.pushforward(wrt), [op.args[k] for k in wrt]
        given = [
            self._of(arg) if self._is_active(arg) else [zeros_like(b, self.value(arg))] * len(self.directions)
            for arg in inputs
        ]
        columns = [call(b, rule, [*ends, *(tangents[k] for tangents in given)]) for k in self.directions]
        for result, *tangents in zip(filter(has_tangent, op.results), *columns, strict=True):
            if self._is_active(result):
                self._set([result], [self._laid_out_like(self.value(result), tangent) for tangent in tangents])

    def _laid_out_like(self, primal: Value, tangent: Value) -> Value:
        if isinstance(primal.type, Scalar):
            return tangent
        shadow = zeros_like(self.b, primal, as_shadow=True)
        assign(self.b, shadow, tangent)
        return shadow


_CASES: dict[str, Callable[[Tangents, Op], None]] = {
    **dict.fromkeys(("if", "for"), Tangents._region),
    **dict.fromkeys(("alloc", "new_list", "view", "load", "store", "accumulate"), Tangents._memory),
    **dict.fromkeys(("push", "pop"), Tangents._stack),
    "new_tape": Rewriter.visit,
    "matmul": lambda tangents, op: tangents._matmul(op),
    "call": Tangents._call,
}
require_cases(_CASES, lambda op: isinstance(op.derivative, Structural), "case in forward mode")
