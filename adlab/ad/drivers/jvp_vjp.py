"""Jacobian-vector and vector-Jacobian products as ordinary functions: shadows and tapes stay inside them.

`wrt` are positions among the primal's parameters. `outputs` are positions among its *ends*, the parameters
and then the results, because what a buffer holds on return is an output too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from numpy.linalg import LinAlgError

from adlab.ad.activity import Activity
from adlab.ad.buffers import (
    add_to_shadow,
    assign,
    call,
    duplicate,
    each_array,
    each_element,
    like,
    map_list,
    require_same_extents,
    written_params,
    zeros_like,
)
from adlab.ad.context import Request
from adlab.ad.differentiate import Differentiator
from adlab.ad.draws import refuse_draws
from adlab.ad.drivers.rounds import ROUNDS, ForwardRound, ReverseRound
from adlab.ad.forward import Linearizer, Mask
from adlab.ad.prepare import for_forward, for_reverse
from adlab.analysis.alias import EFFECTS, Aliases
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Op, Role, Site, Value
from adlab.ir.errors import TIED, CompileError
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import BOOL, INT, TAPE, Array, List, is_reference
from adlab.passes.dce import drop_dead
from adlab.passes.distant_squares import smooth_across_calls

_WRAPPERS = 3  # The calls from a product's own body down to the reverse function of the gradient in it.


def ends_of(function: Function) -> list[Value]:
    return [*function.body.params, *function.body.results]


def tangent_slot(value: Value) -> Value:
    """A parameter for a tangent or a cotangent of `value`, which may be laid out in any way."""
    type_ = value.type
    return Value(Array.strided(type_.element, type_.rank) if isinstance(type_, Array) else type_)


def push_forward(primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site, width: int = 1) -> Function:
    """(parameters, `width` tangents for each of `wrt`) -> (results, `width` tangents for each of `outputs`)."""
    primal = for_forward(smooth_across_calls(primal))
    params, results = active_ends(primal, wrt, outputs)
    linearizer = Linearizer(width)
    linear = linearizer.linearize(primal, params, results)
    if may_meet_ties := linearizer.may_meet_ties:
        linearizer = Linearizer(width, keeps_nans=True)
        linear = linearizer.linearize(primal, params, results)
    own, count = like(primal.body.params), len(params)
    given = {k: [tangent_slot(own[k]) for _ in range(width)] for k in wrt}
    b = new_body([*own, *(tangent for k in wrt for tangent in given[k])], site)
    args = separated(b, primal, own, wrt)

    written, sources = written_params(primal), EFFECTS[primal].points_to
    # A shadow that is only read, and that no result can be a view of, may be the caller's tangent itself.
    borrowed = set(wrt).difference(written, outputs, *sources[count:])
    tangents = {
        k: [_first_shadow(b, args[k], given[k][d] if k in given else None, k in borrowed) for d in range(width)]
        for k in range(count)
        if params[k]
    }
    made = call(b, linear, [*args, *(tangent for group in tangents.values() for tangent in group)])
    stream = iter(made[len(results) :])
    tangents |= {count + k: [next(stream) for _ in range(width)] for k, active in enumerate(results) if active}
    b.block.results = [*made[: len(results)], *(_without_gaps(b, tangent) for k in outputs for tangent in tangents[k])]
    for tangent in b.block.results[len(results) :] if may_meet_ties else ():
        _refuse_nans(b, tangent)
    product = Function(f"{primal.name}_jvp", b.block, primal.source)
    ROUNDS[product] = ForwardRound(linear, linearizer.is_added)
    return product


def _refuse_nans(b: Builder, tangent: Value) -> None:
    def require_number(x: Value) -> None:
        parts = [b.op(part, x) for part in ("real", "imag")] if x.scalar.kind == "c" else [x]
        b.check(b.all([b.op("eq", part, part) for part in parts]), lambda: LinAlgError(TIED))

    if is_reference(tangent.type):
        each_element(b, tangent, tangent, lambda container, _, at: require_number(b.load(container, at)))
    else:
        require_number(tangent)


def tangents_only(primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site) -> Function:
    """`push_forward`, with nothing in place of the outputs themselves. Over a gradient, this saves adding that up."""
    product, count = push_forward(primal, wrt, outputs, site), len(primal.body.params)
    results = [Const(r.type, None) if count + k in outputs else r for k, r in enumerate(product.body.results)]
    slim = replace(product, body=replace(product.body, results=results))
    for _ in range(_WRAPPERS):
        slim = _Unwrapper(slim).run(slim)
    slim = drop_dead(slim)
    ROUNDS[slim] = ROUNDS[product]
    return slim


class _Unwrapper(Rewriter):
    """Inlines the plain calls that are the only ones to their callees, so that dead results show."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        calls = Counter(op.attrs["callee"] for f in function.reachable() for op in f.body.walk() if op.name == "call")
        plain = (op for op in function.body.ops if op.attrs.keys() == {"callee"})
        self.inlined = {op for op in plain if calls[op.attrs["callee"]] == 1 and op.attrs["callee"].pullback is None}

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.splice(op.attrs["callee"].body, self.values(op.args)) if op in self.inlined else self.copy(op)


def _first_shadow(b: Builder, arg: Value, tangent: Value | None, may_borrow: bool) -> Value:
    if tangent is None:
        return zeros_like(b, arg, as_shadow=True)
    if not is_reference(arg.type):
        return tangent
    require_same_extents(b, tangent, arg, "a tangent")

    def copied() -> list[Value]:
        shadow = zeros_like(b, arg, as_shadow=True)
        assign(b, shadow, tangent)
        return [shadow]

    if not (may_borrow and isinstance(arg.type, Array)):
        return copied()[0]
    fits = b.all([b.op("eq", x, y) for x, y in zip(b.strides(arg), b.strides(tangent), strict=True)])
    return b.branch(fits, lambda: [b.view(tangent, 0, b.shape(arg), b.strides(arg), arg.array)], copied)[0]


def _without_gaps(b: Builder, shadow: Value) -> Value:
    is_dense = isinstance(shadow.type, Array) and shadow.type.packed == shadow.type.rank and shadow.type.writable
    return shadow if is_dense else duplicate(b, shadow)


def pull_back(primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site) -> Function:
    """(parameters, a cotangent for each of `outputs`) -> (results, the gradient by each of `wrt`)."""
    primal = for_reverse(smooth_across_calls(primal))
    params, results = active_ends(primal, wrt, outputs)
    own, count, ends = like(primal.body.params), len(params), ends_of(primal)
    differentiator = Differentiator()
    derivative = differentiator.derive(primal, Request(params, results, (False,) * len(ends), tuple(range(count))))
    seeds = {k: tangent_slot(ends[k]) for k in outputs}
    b = new_body([*own, *seeds.values()], site)
    args = separated(b, primal, own, wrt)
    adjoints = {k: zeros_like(b, arg, True) for k, arg in enumerate(args) if params[k] and is_reference(arg.type)}
    inputs = [b.emit("new_tape", [], [TAPE]).result, *args, *adjoints.values()]
    made = call(b, derivative.augmented, [inputs[k] for k in derivative.augmented_takes])
    returned = [k for k in sorted(outputs) if k >= count]
    adjoints |= zip((k for k in returned if is_reference(ends[k].type)), made[len(results) :], strict=True)
    for k in outputs:
        if k in adjoints:
            require_same_extents(b, seeds[k], adjoints[k], "a cotangent")
            add_to_shadow(b, adjoints[k], seeds[k])
    scalar_seeds = [seeds[k] for k in returned if k not in adjoints]
    scalars = call(b, derivative.reverse, [*(inputs[k] for k in derivative.reverse_takes), *scalar_seeds])
    adjoints |= zip([k for k in sorted(wrt) if k not in adjoints], scalars, strict=True)
    b.block.results = [*made[: len(results)], *(duplicate(b, adjoints[k], Role.ADJOINT) for k in wrt)]
    product = Function(f"{primal.name}_vjp", b.block, primal.source)
    ROUNDS[product] = ReverseRound(list(differentiator.derivatives.values()))
    return product


def new_body(params: list[Value], site: Site) -> Builder:
    b = Builder(Block(params))
    b.site = site
    return b


def active_ends(primal: Function, wrt: Sequence[int], outputs: Sequence[int]) -> tuple[Mask, Mask]:
    """A buffer that is neither an input nor an output still needs a shadow if active values pass through it."""
    body, count = primal.body, len(primal.body.params)
    results = tuple(count + k in outputs for k in range(len(body.results)))
    asked = [k in wrt or k in outputs for k in range(count)]
    activity = Activity(primal, Aliases(primal), asked, results)
    refuse_draws(primal, activity)
    return tuple(
        asked[k] or (is_reference(p.type) and activity.is_active(p)) for k, p in enumerate(body.params)
    ), results


def separated(b: Builder, primal: Function, args: Sequence[Value], wrt: Sequence[int]) -> list[Value]:
    """The arguments, such that each element that is differentiated by or written has one name only."""
    refuse_sharing(b, primal, args)
    written = written_params(primal)
    return [_without_repeats(b, arg) if k in wrt and k not in written else arg for k, arg in enumerate(args)]


def _without_repeats(b: Builder, value: Value) -> Value:
    """A read-only view may be a broadcast, whose shadow would add up the gradients of its copies."""
    type_ = value.type
    if isinstance(type_, List) and is_reference(type_.element):
        return map_list(b, value, lambda item: _without_repeats(b, item)) if not _is_writable(type_) else value
    return (
        duplicate(b, value) if isinstance(type_, Array) and not type_.writable and type_.packed < type_.rank else value
    )


def _is_writable(type_: List) -> bool:
    inner = type_.element
    return _is_writable(inner) if isinstance(inner, List) else not isinstance(inner, Array) or inner.writable


def refuse_sharing(b: Builder, primal: Function, args: Sequence[Value]) -> None:
    """Each argument has a shadow of its own, so a write through one must not be seen through another."""

    def error() -> CompileError:
        return CompileError(
            f"`{primal.name}` writes to memory that it can reach through two of its arguments or globals",
            hint="pass a copy in one of the places",
        )

    def require_alone(array: Value) -> None:
        met = b.alloc(INT, [], zero=True)
        for arg in args:
            each_array(
                b, arg, lambda other: b.accumulate(met, [], b.cast(b.pure("overlaps", [array, other], BOOL), INT))
            )
        b.check(b.op("le", b.load(met, []), 1), error)

    for position in written_params(primal):
        each_array(b, args[position], require_alone)
