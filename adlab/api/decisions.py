"""The ops that turn a float into a choice, such as comparisons and rounding, and counters of what they chose."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator

from adlab.ad.activity import Dependence
from adlab.ad.prepare import has_derivatives
from adlab.analysis.alias import Aliases
from adlab.api.probes import CLOCK, Counting
from adlab.ir.core import Block, Function, Op, Role, Value
from adlab.ir.ops import SCALAR_OPS, STEPS
from adlab.ir.source import Span
from adlab.ir.types import INT, Scalar, is_differentiable

COUNT, HASH, LIMIT, WHEN, INVERTED = range(5)
"""The columns of a place's counters: how many choices it made, and a hash of the first `LIMIT` of them, the last of
which came `WHEN` the clock read so. The choice whose number, from 1, is `INVERTED` goes the other way."""
_MIXER = 0x5851F42D4C957F2D
_CONTINUOUS = frozenset(
    "max min amax amin nanmax nanmin maximum minimum fmax fmin ptp clip abs absolute sort median quantile percentile "
    "norm solve inv det softmax log_softmax logsumexp logaddexp expit".split()
)
"""Common functions that compare, and never jump. Leaving them out only saves the time of finding that out."""


class Decisions(Counting):
    """`functions` leave out those with a rule, which answers for what they do."""

    def __init__(self, primal: Function) -> None:
        super().__init__()
        self.functions = [primal]
        for function in self.functions:
            self.functions += [f for f in function.callees() if f.pullback is None and f not in self.functions]
        self.ops = {op: span for function in self.functions for op, span in _decisions(function)}
        self._has_tapes = has_derivatives(primal)

    def can_invert(self, span: Span) -> bool:
        """Only the user's own code is sure to survive a false answer, and only if no reverse pass chooses again."""
        return not self._has_tapes and isinstance(_syntax(span), ast.Compare)

    def observe(self, op: Op, result: Value) -> Value:
        if (span := self.ops.get(op)) is None:
            return result
        b, row = self.b, self.row(span)
        number, clock = self.add(row, COUNT), self.add(0, CLOCK)
        is_hashed, old = b.op("le", number, self.read(row, LIMIT)), self.read(row, HASH)
        new = b.op("mul", b.op("add", b.op("add", old, self._choice(op, result)), 1), _MIXER)
        self.write(row, HASH, b.select(is_hashed, b.op("xor", new, b.op("shr", new, 32)), old))
        self.write(row, WHEN, b.select(is_hashed, clock, self.read(row, WHEN)))
        if _is_comparison(op) and self.can_invert(span):
            return b.op("xor", result, b.op("eq", number, self.read(row, INVERTED)))
        return result

    def _choice(self, op: Op, result: Value) -> Value:
        b, args = self.b, self.values(op.args)
        if op.name == "fmod":
            result = b.op("rint", b.op("div", b.op("sub", args[0], result), args[1]))
        elif op.name == "copysign":
            result = b.op("copysign", 1, args[1])
        elif op.name == "atan2":
            result = b.op("and", b.op("lt", args[0], 0), b.op("lt", args[1], 0))
        return b.cast(result, INT)

    def only_compares(self, span: Span) -> bool:
        return all(_is_comparison(op) for op, at in self.ops.items() if at is span)

    def may_search(self, varied: Collection[int]) -> bool:
        """Whether a loop or a recursion makes a choice by what the parameters at `varied` move, and by a bracket."""
        work = [(self.functions[0], tuple(varied))]
        for function, positions in work:
            graph, ops = Dependence(function, Aliases(function)), list(function.body.walk())
            moved = graph.reach([function.body.params[k] for k in positions], graph.forward)
            for op in ops:
                if op.name == "call" and op.attrs["callee"] in self.functions:
                    callee = op.attrs["callee"], tuple(k for k, arg in enumerate(op.args) if graph.node(arg) in moved)
                    work += [callee] * (bool(callee[1]) and callee not in work)
            bodies = [op.blocks[0] for op in ops if op.name == "for"] + [function.body] * function.is_recursive()
            for body in bodies:
                choices = [op for op in body.walk() if op in self.ops and any(arg in moved for arg in op.args)]
                steered = graph.reach(_brackets(body, graph, moved), graph.forward) if choices else {}
                if any(arg in steered for op in choices for arg in op.args):
                    return True
        return False


def _brackets(body: Block, graph: Dependence, moved: Collection[Value]) -> list[Value]:
    """The floats that it carries and that have no derivative, and the sum or difference of two that it carries."""
    carried = [param for param in body.params if is_differentiable(param.type)]
    pairs = (op for op in body.walk() if op.name in ("add", "sub") and all(arg in carried for arg in op.args))
    return [*(value for value in carried if graph.node(value) not in moved), *(op.result for op in pairs)]


def whole_text(span: Span) -> str:
    """On one line, however many it takes up."""
    lines = list(span.source.lines[span.line : span.end_line + 1])
    lines[-1] = lines[-1][: span.end_column]
    lines[0] = lines[0][span.column :]
    return " ".join(map(str.strip, lines))


def _is_comparison(op: Op) -> bool:
    return op.name in SCALAR_OPS and SCALAR_OPS[op.name].is_predicate


def _decisions(function: Function) -> Iterator[tuple[Op, Span]]:
    users: dict[Value, list[Op | None]] = defaultdict(list)
    ops = list(function.body.walk())
    for block in (function.body, *(block for op in ops for block in op.blocks)):
        for value in block.results:
            users[value].append(None)
    for op in ops:
        for arg in op.args:
            users[arg].append(op)
    checks = set[Op | None]()  # The ops that only decide whether to raise.
    for op in reversed(ops):
        if op.name == "check" or (op.name in SCALAR_OPS and checks.issuperset(users[op.result])):
            checks.add(op)
    for op in ops:
        if op not in checks and op.site.span is not None and _chooses(op) and not _is_continuous(op, op.site.span):
            yield op, op.site.span


def _chooses(op: Op) -> bool:
    if not op.args or not isinstance(type_ := op.args[0].type, Scalar) or type_.kind != "f":
        return False
    if _is_comparison(op):
        return op.args[0] is not op.args[1]  # Which asks for NaN.
    return op.name in (*STEPS, "fmod", "copysign", "atan2") or (op.name == "cast" and op.result.scalar.kind in "iu")


def _is_continuous(op: Op, span: Span) -> bool:
    call = _syntax(span)
    builtin = call.func.id if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) else ""
    name = op.site.library_call.name.rpartition(".")[2] if op.site.library_call else builtin
    return op.site.role is Role.PRIMAL and name in _CONTINUOUS


def _syntax(span: Span) -> ast.expr | None:
    """None for a statement."""
    try:
        return ast.parse(whole_text(span), mode="eval").body
    except SyntaxError:
        return None
