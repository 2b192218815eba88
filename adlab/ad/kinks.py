"""Finds out, as a program runs, whether a second derivative is taken exactly at a kink.

There the usual slopes can lose curvature, and `drivers/two_sided.py` restores it at some cost. So that other programs
need not pay, a transform only marks its active kinks. A mark does nothing unless another round of AD finds it, and then
it becomes a check.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from adlab.ad.activity import Activity
from adlab.ad.buffers import like
from adlab.analysis.alias import Aliases
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Function, Op, Role, Value, literal
from adlab.ir.rewrite import Redirector, rewrite_program
from adlab.ir.types import INT
from adlab.passes.squares import radicand


@dataclass(frozen=True)
class Signal:
    """Makes the exception that ends a run at a kink."""

    make: Callable[[], BaseException]

    def __call__(self) -> BaseException:
        return self.make()


def has_kink_checks(body: Block) -> bool:
    return any(op.name == "check" and isinstance(op.attrs["error"], Signal) for op in body.walk())


def _is_kink(op: Op) -> bool:
    may_be = op.name in ("abs", "min", "max", "hypot") or "tie" in op.attrs or radicand(op) is not None
    return may_be and op.result.scalar.kind == "f"


def gap(b: Builder, op: Op, value: Callable[[Value], Value]) -> Value:
    """What is zero at the kink, given the counterpart of each of the op's values."""
    if op.name in ("min", "max"):
        return b.op("sub", *map(value, op.args))
    if "tie" not in op.attrs:
        return value(op.result)
    if (choice := op.args[2].made_by("select")) and literal(choice.args[2]) == 1:
        return b.cast(b.op("not", value(choice.args[0])), INT)  # That says as much as the gap, which takes a loop.
    return value(op.args[2])


def _has_own_kinks(body: Block) -> bool:
    """Those of a derivative are the business of the transform that made it."""
    ops = list(body.walk())
    return any(map(_is_kink, ops)) and all(op.site.role is Role.PRIMAL for op in ops)


def has_kinks(main: Function) -> bool:
    return any(function.survey(_has_own_kinks) for function in main.reachable())


def active_kinks(main: Function, params: Sequence[bool], results: Sequence[bool]) -> set[Op]:
    owners = {function for function in main.reachable() if function.survey(_has_own_kinks)}
    found, seen = set[Op](), set[tuple[Function, tuple[bool, ...], tuple[bool, ...]]]()
    work = [(main, tuple(params), tuple(results))]
    while work:
        function, *masks = use = work.pop()
        if use in seen or function.pullback is not None or owners.isdisjoint(function.reachable()):
            continue
        seen.add(use)
        is_active = Activity(function, Aliases(function), *masks).is_active
        for op in function.body.walk():
            if op.name == "call":
                work.append((op.attrs["callee"], tuple(map(is_active, op.args)), tuple(map(is_active, op.results))))
            elif function in owners and _is_kink(op) and is_active(op.result):
                found.add(op)
    return found


def mark_kinks(main: Function, kinks: set[Op], signal: Signal) -> Function:
    if _may_be_softmax(main, kinks):
        kinks = {op for op in kinks if "tie" not in op.attrs}
    return rewrite_program(main, lambda copies: _Marker(copies, kinks, signal), lambda f: _has_any(f, kinks))


def _may_be_softmax(main: Function, kinks: set[Op]) -> bool:
    """Its largest element cancels, and ties whenever it starts at zero. A pair that matters needs its smallest too."""
    ends = {op.attrs["tie"] for op in kinks if "tie" in op.attrs}
    return len(ends) == 1 and any(function.ops_named("exp") for function in main.reachable())


def _has_any(function: Function, kinks: set[Op]) -> bool:
    return not kinks.isdisjoint(function.body.walk())


class _Marker(Redirector):
    def __init__(self, copies: Mapping[Function, Function], kinks: set[Op], signal: Signal) -> None:
        super().__init__(copies)
        self.kinks, self.signal = kinks, signal

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.copy(op, kink=self.signal) if op in self.kinks else super().rewrite(op)


def check_kinks(main: Function) -> Function:
    return rewrite_program(main, _Checker, lambda function: function.survey(_has_marks))


def _has_marks(body: Block) -> bool:
    return any("kink" in op.attrs for op in body.walk())


class _Checker(Redirector):
    """It counts the ties, and checks once at the end. A check in each loop would keep loops from being merged."""

    def run(self, function: Function) -> Function:
        marked = [op for op in function.body.walk() if "kink" in op.attrs]
        if not marked:
            return super().run(function)
        with self.b.inside(Block(like(function.body.params))) as body:
            self.b.site = site = marked[0].derived_site(Role.PRIMAL)
            self.ties = self.b.alloc(INT, [], zero=True)
            body.results = self.splice(function.body, body.params)
            self.b.site = site
            self.b.check(self.b.op("eq", self.b.load(self.ties, []), 0), marked[0].attrs["kink"])
        return replace(function, body=body)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if "kink" not in op.attrs:
            return super().rewrite(op)
        b, options = self.b, {name: value for name, value in op.attrs.items() if name != "kink"}
        self.bind(op.results, [b.pure(op.name, self.values(op.args), op.result.type, **options)])
        with b.acting_as(Role.PRIMAL):
            b.accumulate(self.ties, [], b.cast(b.op("eq", gap(b, op, self.value), 0), INT))
        return self.values(op.results)
