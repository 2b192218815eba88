"""Primitives that stand for a solver's answer, and whose rules come from the equation that it solves.

Each rule is made of the equation's own derivatives and of the answer itself, so it can be differentiated again.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from adlab.ad.activity import FLOWS
from adlab.ad.buffers import call, duplicate, each_element, like, zeros_like
from adlab.ad.drivers.interface import AtKinks, ends_of, new_body, tangent_slot
from adlab.ad.drivers.jvp import push_forward
from adlab.ad.drivers.vjp import pull_back
from adlab.ad.forward import has_tangent
from adlab.ir.builder import Builder, as_index
from adlab.ir.core import Const, Function, Op, Site, Value
from adlab.ir.ops import Effect
from adlab.ir.rewrite import Redirector, rewrite_program
from adlab.ir.types import F64, Scalar, is_differentiable

_MOST_ROUNDS = 1000
"""More than any state asks for."""


def repeatable(function: Function) -> Function:
    """A rule calls the user's function more often than the solver did. So its calls into Python stay out of the log,
    and it prints nothing."""
    return rewrite_program(function, _Repeatable, lambda f: bool(f.ops_named("host")))


class _Repeatable(Redirector):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.name != "host" or not op.attrs["call"].is_logged:
            return super().rewrite(op)
        host = op.attrs["call"]
        if host.name == "print" and not op.results:
            return ()
        effect = host.effect & ~(Effect.READS | Effect.ACTS) | Effect.RESTARTS | Effect.WATCHED
        return self.copy(op, call=replace(host, effect=effect))


def sources_of(function: Function) -> set[int]:
    """The positions of the parameters that its results depend on."""
    return {source for source, target in FLOWS[function] if target >= len(function.body.params)}


def identity(name: str, solution: Sequence[Value], rest: Sequence[Value], site: Site) -> Function:
    """(solution, rest) -> a copy of the solution."""
    b = new_body(like([*solution, *rest]), site)
    b.block.results = [duplicate(b, leaf) for leaf in b.block.params[: len(solution)]]
    return Function(name, b.block)


def outputs_of(function: Function) -> list[int]:
    return list(range(len(function.body.params), len(ends_of(function))))


@dataclass(frozen=True)
class Equation:
    """A function that a rule differentiates."""

    function: Function
    at_kinks: AtKinks

    def _product(self, driver: Callable[..., Function], wrt: Sequence[int], site: Site) -> Function:
        outputs = outputs_of(self.function)
        return driver(self.at_kinks(self.function, wrt, outputs, site), wrt, outputs, site)

    def pushed(self, b: Builder, args: Sequence[Value], tangents: dict[int, Value]) -> list[Value]:
        """The tangents of its results."""
        product = self._product(push_forward, list(tangents), b.site)
        return call(b, product, [*args, *tangents.values()])[len(self.function.body.results) :]

    def pulled(self, b: Builder, args: Sequence[Value], wrt: Sequence[int], seeds: Sequence[Value]) -> list[Value]:
        """The adjoints of its arguments at `wrt`."""
        return call(b, self._product(pull_back, wrt, b.site), [*args, *seeds])[len(self.function.body.results) :]


class Implicit(ABC):
    """The `PartialRules` of `primitive`, which does what `body` does. All of its results have tangents."""

    def __init__(self, body: Function, sources: Collection[int], site: Site) -> None:
        self.sources, self.site = sources, site
        self.pullback, self.pushforward = functools.cache(self._pullback), functools.cache(self._pushforward)
        whole = functools.partial(self.pullback, tuple(sources))
        self.primitive = replace(body, pullback=whole, partial_rules=self)

    @abstractmethod
    def adjoints(
        self, b: Builder, args: list[Value], results: list[Value], wrt: list[int], seeds: list[Value]
    ) -> list[Value]:
        """Of the arguments at `wrt`."""

    @abstractmethod
    def tangents(self, b: Builder, args: list[Value], results: list[Value], given: dict[int, Value]) -> list[Value]:
        """Of the results, `given` those of some arguments."""

    def _ends(self) -> tuple[list[Value], list[Value]]:
        return like(self.primitive.body.params), like(self.primitive.body.results)

    def _pullback(self, wrt: tuple[int, ...]) -> Function:
        args, results = self._ends()
        seeds, active = list(map(tangent_slot, results)), [k for k in wrt if k in self.sources and has_tangent(args[k])]
        b = new_body([*args, *results, *seeds], self.site)
        found = dict(zip(active, self.adjoints(b, args, results, active, seeds), strict=True))
        b.block.results = [found.get(k, Const(v.type, None)) for k, v in enumerate(args) if is_differentiable(v.type)]
        return Function(f"{self.primitive.name}_pullback", b.block)

    def _pushforward(self, wrt: tuple[int, ...]) -> Function:
        args, results = self._ends()
        given = {k: tangent_slot(args[k]) for k in wrt}
        b = new_body([*args, *results, *given.values()], self.site)
        b.block.results = self.tangents(b, args, results, {k: v for k, v in given.items() if k in self.sources})
        return Function(f"{self.primitive.name}_pushforward", b.block)


class Obstructed(Implicit):
    """There is no rule yet. `obstacle(builder, arguments, results)` refuses, or emits what stops the run."""

    def __init__(
        self,
        body: Function,
        sources: Collection[int],
        site: Site,
        obstacle: Callable[[Builder, list[Value], list[Value]], object],
    ) -> None:
        super().__init__(body, sources, site)
        self.obstacle = obstacle

    def adjoints(
        self, b: Builder, args: list[Value], results: list[Value], wrt: list[int], seeds: list[Value]
    ) -> list[Value]:
        self.obstacle(b, args, results)
        return [zeros_like(b, args[k]) for k in wrt]

    def tangents(self, b: Builder, args: list[Value], results: list[Value], given: dict[int, Value]) -> list[Value]:
        self.obstacle(b, args, results)
        return [zeros_like(b, result) for result in results]


class FixedPoint(Implicit):
    """(solution, captures) -> solution. Its derivative is that of `step(solution, state, captures)` by the captures
    alone, where the state is `prepare(solution, captures)`. For a root, the step is Newton's."""

    def __init__(self, body: Function, sources: Collection[int], site: Site, prepare: Function, step: Equation) -> None:
        super().__init__(body, sources, site)
        self.prepare, self.step = prepare, step
        self.shift = len(prepare.body.results)

    def _step_arguments(self, b: Builder, args: list[Value], results: list[Value]) -> list[Value]:
        captures = args[len(results) :]
        return [*results, *call(b, self.prepare, [*results, *captures]), *captures]

    def adjoints(
        self, b: Builder, args: list[Value], results: list[Value], wrt: list[int], seeds: list[Value]
    ) -> list[Value]:
        return self.step.pulled(b, self._step_arguments(b, args, results), [k + self.shift for k in wrt], seeds)

    def tangents(self, b: Builder, args: list[Value], results: list[Value], given: dict[int, Value]) -> list[Value]:
        shifted = {k + self.shift: tangent for k, tangent in given.items()}
        return self.step.pushed(b, self._step_arguments(b, args, results), shifted)


class LinearSystem:
    """A x = b. `apply`, `solve` and `solve_adjoint` each map (a vector, captures) to a vector."""

    def __init__(self, apply: Equation, solve: Function, solve_adjoint: Function, site: Site) -> None:
        self.apply, self.site = apply, site
        self.sources = sources_of(apply.function) | {0}
        self.solvers = [
            LinearSolve(body, self.sources, self, is_adjoint) for is_adjoint, body in enumerate((solve, solve_adjoint))
        ]

    @functools.cached_property
    def apply_adjoint(self) -> Equation:
        b = new_body(like(self.apply.function.body.params), self.site)
        b.block.results = self.apply.pulled(b, b.block.params, [0], b.block.params[:1])
        return replace(self.apply, function=Function(f"{self.apply.function.name}_adjoint", b.block))


class LinearSolve(Implicit):
    """(b, captures) -> x, for the system or for its adjoint. The rules solve again, for `dx = A^-1 (db - dA x)`.

    Any other parameters come last. The rules start by calling `verify(x, captures)`.
    """

    def __init__(
        self,
        body: Function,
        sources: Collection[int],
        system: LinearSystem,
        is_adjoint: int,
        verify: Function | None = None,
    ) -> None:
        super().__init__(body, sources, system.site)
        self.verify = verify
        self.system, self.is_adjoint, self.count = system, is_adjoint, len(system.apply.function.body.params)

    def _solve(self, b: Builder, is_adjoint: int, vector: Value, args: list[Value]) -> Value:
        return call(b, self.system.solvers[is_adjoint].primitive, [duplicate(b, vector), *args[1 : self.count]])[0]

    def _verify(self, b: Builder, args: list[Value], results: list[Value]) -> None:
        if self.verify is not None:
            call(b, self.verify, [*results, *args[1 : self.count]])

    def _apply(self) -> Equation:
        return self.system.apply_adjoint if self.is_adjoint else self.system.apply

    def _in_matrix(self, positions: Collection[int]) -> list[int]:
        return [k for k in positions if 0 < k < self.count]

    def adjoints(
        self, b: Builder, args: list[Value], results: list[Value], wrt: list[int], seeds: list[Value]
    ) -> list[Value]:
        self._verify(b, args, results)
        found = {0: self._solve(b, 1 - self.is_adjoint, seeds[0], args)}
        if inner := self._in_matrix(wrt):
            seed = _difference(b, zeros_like(b, found[0]), found[0])
            adjoints = self._apply().pulled(b, [*results, *args[1 : self.count]], inner, [seed])
            found |= dict(zip(inner, adjoints, strict=True))
        return [found.get(k) or zeros_like(b, args[k]) for k in wrt]

    def tangents(self, b: Builder, args: list[Value], results: list[Value], given: dict[int, Value]) -> list[Value]:
        self._verify(b, args, results)
        change = given.get(0) or zeros_like(b, args[0])
        if inner := self._in_matrix(given):
            (moved,) = self._apply().pushed(b, [*results, *args[1 : self.count]], {k: given[k] for k in inner})
            change = _difference(b, change, moved)
        return [self._solve(b, self.is_adjoint, change, args)]


def _difference(b: Builder, x: Value, y: Value) -> Value:
    made = b.alloc(x.array.element, b.shape(x))
    b.nest(b.shape(x), lambda at, _: b.store(made, at, b.op("sub", b.load(x, at), b.load(y, at)), first=True))
    return made


class AdaptiveSum(Implicit):
    """(sum, captures) -> sum. Its derivative is that of `total(sum, state, captures)` by the captures.

    The state suits that derivative. It comes from `start(sum, captures)`, and then from `refine(sum, state, terms,
    slopes, captures)` while its second leaf is true. The slopes are those of `terms(sum, state, captures)` along an
    irregular direction, and the state's third leaf says how far to move the captures that way first.
    """

    def __init__(
        self, body: Function, sources: Collection[int], site: Site, parts: Sequence[Function], total: Equation
    ) -> None:
        super().__init__(body, sources, site)
        (self.start, self.terms, self.refine), self.total = parts, total
        self.shift = len(self.start.body.results)

    def _arguments(self, b: Builder, args: list[Value], results: list[Value], wrt: Collection[int]) -> list[Value]:
        captures, direction = args[1:], {k: _mapped(b, args[k], functools.partial(_irregular, b, k)) for k in wrt}

        def trip(_: Value, state: list[Value]) -> list[Value]:
            def nudged(k: int) -> Value:
                return _mapped(b, args[k], lambda x, at: b.op("add", x, _scaled(b, _irregular(b, k, x, at), state[2])))

            moved = [*results, *state, *(nudged(k) if k in direction else args[k] for k in range(1, len(args)))]
            product = push_forward(self.terms, [k + self.shift for k in wrt], outputs_of(self.terms), b.site)
            terms = call(b, product, [*moved, *direction.values()])
            return call(b, self.refine, [*results, *state, *terms, *captures])

        def guarded(k: Value, state: list[Value]) -> Sequence[Value]:
            return b.branch(state[1], lambda: trip(k, state), lambda: state)

        state = call(b, self.start, [*results, *captures])
        return [*results, *b.loop(as_index(_MOST_ROUNDS), guarded, state), *captures]

    def adjoints(
        self, b: Builder, args: list[Value], results: list[Value], wrt: list[int], seeds: list[Value]
    ) -> list[Value]:
        return self.total.pulled(b, self._arguments(b, args, results, wrt), [k + self.shift for k in wrt], seeds)

    def tangents(self, b: Builder, args: list[Value], results: list[Value], given: dict[int, Value]) -> list[Value]:
        shifted = {k + self.shift: tangent for k, tangent in given.items()}
        return self.total.pushed(b, self._arguments(b, args, results, given), shifted)


def _mapped(b: Builder, value: Value, change: Callable[[Value, list[Value]], Value]) -> Value:
    """A copy with `change(number, index)` in place of each number."""
    if isinstance(value.type, Scalar):
        return change(value, [])
    made = duplicate(b, value)
    each_element(b, made, made, lambda numbers, _, at: b.store(numbers, at, change(b.load(numbers, at), at)))
    return made


def _scaled(b: Builder, x: Value, factor: Value) -> Value:
    return b.op("mul", x, b.cast(factor, x.scalar))


def _irregular(b: Builder, position: int, x: Value, at: list[Value]) -> Value:
    """In proportion to the number, unless that is zero or infinite."""
    count = as_index(position)
    for index in at:
        count = b.op("add", b.op("mul", count, 37), index)
    factor = b.op("add", b.op("sin", b.op("mul", b.cast(count, F64), Const(F64, 2.4))), Const(F64, 1.5))
    zero = Const(x.type, 0)
    has_size = b.op("and", b.op("ne", x, zero), b.op("eq", b.op("sub", x, x), zero))
    return _scaled(b, b.select(has_size, x, Const(x.type, 1)), factor)
