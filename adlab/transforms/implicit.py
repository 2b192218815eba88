"""The intrinsics that `library/implicit/intrinsics.py` declares: a solver's answer becomes the result of a primitive.

The solver runs as any other call does. No derivative flows from its answer, so AD does not look into it.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from adlab.ad.buffers import call, duplicate, like, require_same_extents
from adlab.ad.drivers.custom import protected
from adlab.ad.drivers.implicit import (
    AdaptiveSum,
    Equation,
    FixedPoint,
    Implicit,
    LinearSolve,
    LinearSystem,
    Obstructed,
    identity,
    repeatable,
    sources_of,
)
from adlab.ad.drivers.interface import new_body, refuse_sharing
from adlab.ad.forward import has_tangent
from adlab.frontend.handlers import abort
from adlab.frontend.mixed import widen_throughout
from adlab.ir.builder import Builder
from adlab.ir.core import Const, Function, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.types import Array, List, Scalar, is_differentiable
from adlab.library.core import Cx
from adlab.library.implicit import intrinsics
from adlab.passes.distant_squares import smooth_across_calls
from adlab.pipeline.primal import before_ad
from adlab.transforms.custom_rules import detached
from adlab.transforms.derivatives import gradient_at, jacobian_at
from adlab.transforms.kinks import at_kinks
from adlab.transforms.pullbacks import vjp_at
from adlab.transforms.staging import Body, StagedCall, whole_result
from adlab.transforms.structure import FloatDescriber, Structure, wrap
from adlab.values.abstract import Arr, ir_values, python_type
from adlab.values.exceptions import RESTART_HINTS, NeedsStatic
from adlab.values.registry import implements, intrinsic, storing_intrinsic
from adlab.values.templates import Parts, hole_types


def _unhandled(cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Plain Python never runs a rule, so no handler of the user's is there to catch what it raises."""
    return cx.catch(lambda: whole_result(cx, function, args, kwargs)[0], lambda e: abort(cx, e.exception)), None


def _like_first(cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The leaves of a result that must be like the first argument."""

    def matched() -> tuple[Any, ...]:
        structure, what = Structure(cx, args[0], "fc"), "what the function of a solver returns"
        leaves = structure.match(cx.call(function, *args), what)
        for leaf, primal in zip(leaves, structure.primals, strict=True):
            require_same_extents(cx.b, leaf, primal, what)
        return tuple(wrap(duplicate(cx.b, leaf)) for leaf in leaves)

    return cx.catch(matched, lambda e: abort(cx, e.exception)), None


@dataclass
class _Part:
    """A function that a rule calls. What it changes is dropped."""

    staged: StagedCall

    @property
    def captures(self) -> list[Value]:
        return [leaf for leaf in self.staged.leaves[self.staged.argument_count :] if not isinstance(leaf, Const)]

    @property
    def results(self) -> list[Value]:
        outcome = self.staged.made.outcome
        if not (self.staged.made.returns and isinstance(outcome, Parts)):
            return []
        return self.staged.function.body.results[: len(hole_types(outcome.parts[0]))]

    def stand_in(self) -> Any:
        """For its result."""
        return self.staged.value_from(like(self.staged.function.body.results))

    def lifted(self, captures: Sequence[Value]) -> Function:
        """(its arguments, the captures of all the parts) -> its results."""
        staged, count = self.staged, self.staged.argument_count
        b = new_body(like([*staged.function.body.params[:count], *captures]), staged.site)
        own = dict(zip(captures, b.block.params[count:], strict=True))
        args = [*b.block.params[:count], *(own.get(leaf, leaf) for leaf in staged.leaves[count:])]
        function = repeatable(smooth_across_calls(before_ad(staged.function)))
        if not _calls_python(function):  # Python may write to any array, but seldom does.
            refuse_sharing(b, function, args)
        results = call(b, function, protected(b, function, args))[: len(self.results)]
        b.block.results = [duplicate(b, result) for result in results]
        return Function(function.name, b.block, function.source)


def _calls_python(function: Function) -> bool:
    return any(f.ops_named("host") for f in function.reachable())


def _may_hide_reads(function: Function) -> bool:
    """Until its calls into Python have run, nobody knows what they read, nor what follows them."""
    hosts = [op.attrs["call"] for f in function.reachable() for op in f.ops_named("host")]
    return any(host.is_logged or host.is_untyped for host in hosts)


class Attachment:
    """Gathers the parts of the rules for one solution, and then emits the primitive."""

    def __init__(self, cx: Cx, name: str, solution: Any, functions: Sequence[Any]) -> None:
        self.cx, self.name, self.site, self.functions = cx, name, Site(cx.b.site.span), tuple(functions)
        solution = widen_throughout(cx, solution)
        self.template = FloatDescriber().describe(solution)
        self.leaves = cx.flatten(self.template, solution)
        if not self.leaves or not all(has_tangent(v) and isinstance(v.type, Scalar | Array) for v in self.leaves):
            raise CompileError(
                f"adlab cannot differentiate a solution that is this `{python_type(solution).__name__}`",
                hint="have the solver return a float, an array of floats, or a tuple or dict of those",
            )
        self.parts: list[_Part] = []

    def stand_in(self) -> Any:
        return self.cx.build(self.template, iter(like(identity("", self.leaves, (), self.site).body.results)))

    def stage(self, function: Any, args: Sequence[Any], body: Body = _like_first) -> _Part:
        self.parts.append(_Part(StagedCall(self.cx, function, args, {}, range(len(args)), body, "fc")))
        return self.parts[-1]

    @functools.cached_property
    def hidden(self) -> list[Value]:
        """All that the solver could have read, if the parts do not show it. The rule is then run if any of that is
        active, and its run finds out the rest."""
        if self.parts and not any(_may_hide_reads(part.staged.function) for part in self.parts):
            return []
        reachable = ir_values((self.functions, self.cx.inputs.places))
        return [v for v in reachable if is_differentiable(v.type) and not isinstance(v, Const)]

    @functools.cached_property
    def captures(self) -> list[Value]:
        return list(dict.fromkeys([*(leaf for part in self.parts for leaf in part.captures), *self.hidden]))

    def sources(self, function: Function | None, first: int) -> set[int]:
        """The captures that the function depends on, for a primitive in which they start at position `first`."""
        found = {first + self.captures.index(value) for value in self.hidden}
        if function is not None:
            own = len(function.body.params) - len(self.captures)
            found |= {k - own + first for k in sources_of(function) if k >= own}
        return found

    def equation(self, function: Function) -> Equation:
        return Equation(function, at_kinks(self.cx))

    def identity(self) -> Function:
        return identity(self.name, self.leaves, self.captures, self.site)

    def obstructed(self, obstacle: Callable[[Builder, list[Value], list[Value]], object]) -> Implicit:
        first = len(self.leaves)
        return Obstructed(self.identity(), range(first, first + len(self.captures)), self.site, obstacle)

    def emit(self, rules: Callable[[], tuple[Implicit, Sequence[Value], Sequence[Value]]]) -> Any:
        """`rules` stages the parts. It also gives the primitive's arguments before and after the captures.

        A solve that needs no derivative must run whatever its function is like, so any refusal is put off."""
        answers = self.cx.specialiser.answers
        asked = len(answers)
        try:
            made, before, after = rules()
        except (CompileError, NeedsStatic) as failure:
            if isinstance(failure, NeedsStatic) and failure.error.at not in RESTART_HINTS.get().observed:
                raise  # Somebody further out may yet make it static.
            error, self.parts = failure.error if isinstance(failure, NeedsStatic) else failure, []
            self.cx.inputs.dependencies.answers.update(answers[asked:])  # Another answer might mend it.
            error.at = error.at or self.site.span
            error.__traceback__ = error.__context__ = None
            made, before, after = self.obstructed(functools.partial(_refuse, error)), self.leaves, ()
        b = self.cx.b
        # The reverse pass keeps an array as it was, but not a list.
        captures = [duplicate(b, v) if isinstance(v.type, List) else v for v in self.captures]
        return self.cx.build(self.template, iter(call(b, made.primitive, [*before, *captures, *after])))


def _refuse(error: CompileError, *_: object) -> NoReturn:
    raise copy.copy(error)


def _run_in_turn(functions: Sequence[Function], b: Builder, args: list[Value], results: list[Value]) -> None:
    """The last never returns: it raises, or stops the program to learn what a call into Python gives."""
    state: list[Value] = []
    for function in functions:
        state = call(b, function, [*results, *state, *args[len(results) :]])


@implements(intrinsics.fixed_point_of)
@storing_intrinsic
def _fixed_point_of(cx: Cx, solution: Any, step: Any, prepare: Any) -> Any:
    at = Attachment(cx, "solution", solution, (step, prepare))

    def rules() -> tuple[Implicit, Sequence[Value], Sequence[Value]]:
        last = first = at.stage(prepare, [at.stand_in()], _unhandled)
        if first.staged.made.returns:
            last = at.stage(step, [at.stand_in(), first.stand_in()])
        functions = [part.lifted(at.captures) for part in at.parts]
        if not last.staged.made.returns:
            return at.obstructed(functools.partial(_run_in_turn, functions)), at.leaves, ()
        sources = at.sources(functions[1], len(at.leaves))
        return FixedPoint(at.identity(), sources, at.site, functions[0], at.equation(functions[1])), at.leaves, ()

    return at.emit(rules)


@implements(intrinsics.adaptive_sum)
@storing_intrinsic
def _adaptive_sum(cx: Cx, value: Any, total: Any, start: Any, terms: Any, refine: Any) -> Any:
    at = Attachment(cx, "integral", value, (total, start, terms, refine))

    def rules() -> tuple[Implicit, Sequence[Value], Sequence[Value]]:
        first = at.stage(start, [at.stand_in()], _unhandled)
        probe = at.stage(terms, [at.stand_in(), first.stand_in()], _unhandled)
        if probe.staged.made.returns:
            at.stage(refine, [at.stand_in(), first.stand_in(), probe.stand_in(), probe.stand_in()], _unhandled)
            at.stage(total, [at.stand_in(), first.stand_in()])
        functions = [part.lifted(at.captures) for part in at.parts]
        if not probe.staged.made.returns:
            return at.obstructed(functools.partial(_run_in_turn, functions)), at.leaves, ()
        # A number that the integrand only compares with may move a jump, which the rule must get to see.
        compared = {1 + k for k, v in enumerate(at.captures) if has_tangent(v) and not isinstance(v.type, List)}
        sources = at.sources(functions[3], 1) | compared
        return AdaptiveSum(at.identity(), sources, at.site, functions[:3], at.equation(functions[3])), at.leaves, ()

    return at.emit(rules)


@implements(intrinsics.solution_of)
@storing_intrinsic
def _solution_of(cx: Cx, x: Any, b: Arr, apply: Any, solve: Any, solve_adjoint: Any, verify: Any) -> Any:
    at = Attachment(cx, "linear_solve", x, (apply, solve, solve_adjoint, b))

    def rules() -> tuple[Implicit, Sequence[Value], Sequence[Value]]:
        parts = [at.stage(function, [at.stand_in()]) for function in (apply, solve, solve_adjoint, verify)]
        functions = [part.lifted(at.captures) for part in parts]
        for function in functions:  # One that stops the run must still seem to give a vector.
            function.body.results = function.body.results or function.body.params[:1]
        system = LinearSystem(at.equation(functions[0]), functions[1], functions[2], at.site)
        builder = new_body(like([b.ir, *at.captures, *at.leaves]), at.site)
        builder.block.results = [duplicate(builder, builder.block.params[-1])]
        body = Function(at.name, builder.block)
        sources = {0} | at.sources(functions[0], 1)
        return LinearSolve(body, sources, system, False, functions[3]), [b.ir], at.leaves

    return at.emit(rules)


@implements(intrinsics.leaves_of)
@intrinsic
def _leaves_of(cx: Cx, value: Any) -> Any:
    value = widen_throughout(cx, value)
    leaves = cx.flatten(FloatDescriber().describe(value), value)
    if not leaves or not all(has_tangent(leaf) and isinstance(leaf.type, Scalar | Array) for leaf in leaves):
        raise CompileError(
            f"adlab cannot differentiate a solve for this `{python_type(value).__name__}`",
            hint="use a float, an array of floats, or a tuple or dict of those",
        )
    return tuple(map(wrap, leaves))


@implements(intrinsics.with_leaves)
@intrinsic
def _with_leaves(cx: Cx, value: Any, leaves: Any) -> Any:
    template = FloatDescriber().describe(widen_throughout(cx, value))
    return cx.build(template, map(cx.ir, cx.unpack(leaves)))


implements(intrinsics.jacobian)(storing_intrinsic(lambda cx, f, x: cx.call(jacobian_at, f, 0, True, x)))
implements(intrinsics.gradient)(storing_intrinsic(lambda cx, f, x: cx.call(gradient_at, f, 0, False, False, x)))
implements(intrinsics.constant_copy)(detached)
implements(intrinsics.vjp)(vjp_at)
