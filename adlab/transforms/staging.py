"""Inside compiled code: a call that is typed but not yet made, so that a transform can make it instead."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from adlab.ad.buffers import call, like
from adlab.ad.diagnostics import Refusals
from adlab.ad.drivers.interface import AtKinks
from adlab.boundary.from_python import Place
from adlab.boundary.shares import SHARED
from adlab.cache.relinking import plain_throughout
from adlab.frontend.host import name_of, observe
from adlab.frontend.mixed import widen_throughout
from adlab.frontend.specialise import CompiledCaller, take_outcome
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.types import Array
from adlab.library.core import Cx
from adlab.passes.distant_squares import smooth_across_calls
from adlab.pipeline.primal import before_ad
from adlab.support.compile_log import Step, note
from adlab.support.side_table import SideTable
from adlab.transforms.kinks import at_kinks
from adlab.transforms.structure import FloatDescriber, Structure, detached_copy
from adlab.values.abstract import Either, Num, Obj, Partial
from adlab.values.registry import Intrinsic, storing_intrinsic
from adlab.values.templates import Again, CallDescriber, Known, Parts, Template, hole_types

Body = Callable[[Cx, Any, Sequence[Any], dict[str, Any]], tuple[Any, Any]]
"""Calls a function with arguments and keywords, and gives (what to differentiate, anything else)."""
Select = Callable[[Cx, Any], Structure]
"""Finds the leaves of an argument to differentiate by."""

T = TypeVar("T")
_transformed: WeakKeyDictionary[Function, dict[Any, Any]] = WeakKeyDictionary()
_wrappers: SideTable[Function, dict[tuple[int, ...], Function]] = SideTable(lambda _: {})


def whole_result(cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    def present(variant: Any) -> Any:
        return cx.fail(TypeError("the function returned None, which has no derivative")) if variant is None else variant

    result = cx.call(function, *args, **kwargs)
    result = cx.split(result, present) if isinstance(result, Either) else result
    return _settled(cx, widen_throughout(cx, result)), None


def _settled(cx: Cx, result: Any) -> Any:
    """A derivative needs one structure. If the run decides it, as for a squeezed array, compile for this run's."""
    if not isinstance(result, Either):
        return result
    # What was observed is kept by place, so the place must be the user's, and not the one `jvp` that all calls share.
    site, maker = cx.b.site, result.tag.op
    ops = [] if maker is None else [*(maker.attrs["callee"].body.walk() if maker.name == "call" else ()), maker]
    span = next((op.site.span for op in reversed(ops) if op.site.span), site.span)
    refusal = CompileError(
        "the result's structure keeps changing from call to call",
        at=span,
        hint="give it the same structure, dtype and rank on every path",
    )
    cx.b.site = replace(site, span=span)
    tag, cx.b.site = observe(cx, Num(result.tag, True), refusal), site
    if tag >= len(result.variants):  # It was observed for other types of argument.
        raise refusal
    return result.variants[tag]


def constant_result(cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    return None, cx.call(function, *args, **kwargs)


class _ArgumentDescriber(FloatDescriber):
    """Objects met before the `first` are described again, as if they were others."""

    first, floats = 0, True

    def describe_leaf(self, value: Any) -> Template:
        return super().describe_leaf(value) if self.floats else CallDescriber.describe_leaf(self, value)

    def describe_object(self, obj: Obj) -> Template:
        if obj in self.objects[self.first :]:
            return Again(self.objects.index(obj, self.first))
        self.objects.append(obj)
        return self.describe_fields(obj)


class _Sender(CompiledCaller):
    """The caller's side. The differentiated arguments come first, and share no object with any other,
    so that each gets a partial derivative of its own."""

    def __init__(self, cx: Cx, marker: Any, differentiated: Sequence[Any], rest: Any) -> None:
        describer = _ArgumentDescriber()
        super().__init__(cx, describer)
        for value in differentiated:
            self.send(value)
            describer.first = len(describer.objects)
        describer.floats = False
        self.send(rest)
        self.arguments = Parts(tuple, (Known(None, marker), *(template for template, _ in self.sent)))


class StagedCall:
    """`function` is the callee's IR, and `leaves` its arguments. Its results start with the leaves of the value.

    `inputs` describe the arguments at `argnums`, and `wrt` are the positions of the leaves that are differentiated
    by: those of these `kinds` of dtype, or else those that `select` finds.
    """

    def __init__(
        self,
        cx: Cx,
        function: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        body: Body = whole_result,
        kinds: str = "f",
        select: Select | None = None,
        name: str = "",
    ) -> None:
        self.cx, self.site, self.name = cx, Site(cx.b.site.span), name or short_name(function)
        args = [widen_throughout(cx, arg) if k in argnums else arg for k, arg in enumerate(args)]
        others = [k for k in range(len(args)) if k not in argnums]
        rest = (tuple(args[k] for k in others), tuple(kwargs.items()), function)
        order = [*argnums, *others]

        def sender() -> _Sender:
            return _Sender(cx, (body, tuple(order), self.site.span), [args[k] for k in argnums], rest)

        def run(inner: Cx, received: Any) -> Any:
            inner.b.site = self.site
            _, *first, (last, keywords, callee) = received
            given = [*first, *last]
            value, aux = body(inner, callee, [given[order.index(k)] for k in range(len(given))], dict(keywords))
            return detached_copy(inner, value), aux

        def fits() -> bool:
            self._side = sender()
            return all(self._side.read(place) == template for place, template in self.made.captures.items())

        template, cx.inputs.dependencies.is_rigid = sender().arguments, True
        for self.made in cx.specialiser.known[template]:
            if fits():
                break
        else:
            self.made = cx.specialiser.specialise(self.name, template, sender, run)
            fits()
        cx.inputs.dependencies.staged.append(self.made)
        self.function, self.leaves = plain_throughout(self.made.function), self._side.leaves()
        self.objects = self._side.describer.objects
        *first, last = template.parts
        assert isinstance(last, Parts)
        self.argument_count = sum(len(hole_types(part)) for part in (*first, last.parts[0]))
        """How many of the leaves belong to the positional arguments. They come first."""
        self._refuse_recursion()
        self.inputs = [select(cx, args[k]) if select else Structure(cx, args[k], kinds) for k in argnums]
        self.wrt: list[int] = []
        start = 0
        for structure in self.inputs:
            self.wrt += [start + k for k in structure.positions]
            start += len(structure.leaves)
        if SHARED in self.made.captures:
            self._pass_arrays_once()

    def _pass_arrays_once(self) -> None:
        """An array that is shared with Python arrives twice, which a transform would take for two that overlap."""
        first = tuple(self.leaves.index(v) if isinstance(v.type, Array) else k for k, v in enumerate(self.leaves))
        if first not in (wrappers := _wrappers[self.function]):
            b = Builder(Block(like(self.function.body.params)))
            b.site = self.site
            b.block.results = list(call(b, self.function, [b.block.params[k] for k in first]))
            wrappers[first] = Function(self.function.name, b.block, self.function.source)
        self.function = wrappers[first]
        self.leaves = [leaf if first[k] == k else Const(leaf.type, None) for k, leaf in enumerate(self.leaves)]

    def _refuse_recursion(self) -> None:
        unfinished = {made.function for made in self.cx.specialiser.in_order if not made.finished}
        if not unfinished.isdisjoint(self.function.reachable()):
            raise CompileError(
                f"`{self.name}` is transformed inside its own recursion", hint="apply the transform outside it"
            )

    def require_return(self) -> None:
        """A function that always raises has no derivative to make, so it is just called."""
        if not self.made.returns:
            take_outcome(self.cx, self.made, iter(call(self.cx.b, self.function, self.leaves)), self.objects)

    def outputs(self, kinds: str = "fc") -> list[int]:
        """The positions of the value's differentiable leaves among the function's parameters and results."""
        self.require_return()
        value = self.value_from(like(self.function.body.results))
        return [len(self.leaves) + k for k in Structure(self.cx, value, kinds).positions]

    def value_from(self, results: Sequence[Value]) -> Any:
        assert self.made.outcome is not None
        return self.cx.build(self.made.outcome, iter(results), list(self.objects))[0][0]

    def transformed(
        self, transform: Callable[..., T], wrt: Sequence[int], outputs: Sequence[int], site: Site, *options: Any
    ) -> T:
        try:
            made: T = transformed(self.function, _after, at_kinks(self.cx), transform, wrt, outputs, site, *options)
            return made
        except CompileError as error:
            inputs = {k: self.function.body.params[k].name or "an input" for k in self.wrt}
            outputs = [k - len(self.leaves) for k in self.outputs()]
            raise Refusals(before_ad(self.function), inputs, outputs).merged_with(error) from None

    def run(self, function: Function, extra: Sequence[Value] = (), **attrs: Any) -> tuple[Any, Any, list[Value]]:
        """Call something that does what the staged function does. Gives the value, the rest, and its extra results."""
        self.require_return()
        cx, objects = self.cx, self.objects
        results = iter(call(cx.b, function, [*self.leaves, *extra], **attrs))
        if any(objects.count(objects[at[0]]) > 1 for at in self.made.changes if not isinstance(at, Place)):
            raise CompileError(
                f"`{self.name}` changes an object that it can reach through two of its arguments or globals",
                hint="pass a copy in one of the places",
            )
        value, aux = take_outcome(cx, self.made, results, objects)
        return value, aux, list(results)


def _after(primal: Function, prepare: AtKinks, transform: Callable[..., T], *options: Any) -> T:
    return transform(prepare(primal, *options[:3]), *options)


def transformed(typed: Function, transform: Callable[..., T], *options: Any) -> T:
    """`transform(optimised function, *options)`, made once although the front end visits a loop's body many times."""
    key = (transform, *(tuple(option) if isinstance(option, list) else option for option in options))
    known = _transformed.setdefault(typed, {})
    if key not in known:
        for function in typed.reachable():
            note(Step.DIFFERENTIATING, function.qualname, "it is part of a transform that was made anew")
        known[key] = transform(smooth_across_calls(before_ad(typed)), *options)
    made: T = known[key]
    return made


def staged_functions() -> dict[Function, Function]:
    """For the function that each transform made, the typed function that it was made from."""
    return {
        getattr(made, "forward", made): typed for typed, known in list(_transformed.items()) for made in known.values()
    }


def short_name(function: Any) -> str:
    if isinstance(function, Partial):  # A transform's first argument is the function that it transforms.
        return short_name(function.args[0] if isinstance(function.func, Intrinsic) and function.args else function.func)
    return name_of(function).rpartition("<locals>.")[2].strip("<>")


@storing_intrinsic
def call_recomputed(cx: Cx, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    staged = StagedCall(cx, function, args, kwargs, (), constant_result)
    return staged.run(staged.function, checkpoint=True)[1]
