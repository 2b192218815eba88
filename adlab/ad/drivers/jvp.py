"""The Jacobian-vector product as an ordinary function: its shadows stay inside it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from numpy.linalg import LinAlgError

from adlab.ad.buffers import (
    assign,
    call,
    duplicate,
    each_element,
    like,
    require_same_extents,
    written_params,
    zeros_like,
)
from adlab.ad.drivers.interface import active_ends, new_body, separated, tangent_slot
from adlab.ad.drivers.rounds import ROUNDS, ForwardRound
from adlab.ad.drivers.transpose import pushforward_of
from adlab.ad.forward import Linearizer
from adlab.ad.prepare import for_forward
from adlab.analysis.alias import EFFECTS
from adlab.ir.builder import Builder
from adlab.ir.core import Const, Function, Op, Site, Value
from adlab.ir.errors import TIED
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import Array, is_reference
from adlab.passes.dce import eliminate_dead_code

_WRAPPERS = 3  # The calls from a product's own body down to the reverse function of the gradient in it.


def push_forward(primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site, width: int = 1) -> Function:
    """(parameters, `width` tangents for each of `wrt`) -> (results, `width` tangents for each of `outputs`)."""
    primal = for_forward(primal)
    params, results = active_ends(primal, wrt, outputs)
    linearizer = Linearizer(width, pushforward_of)
    linear = linearizer.linearize(primal, params, results)
    if may_meet_ties := linearizer.may_meet_ties:
        linearizer = Linearizer(width, pushforward_of, keeps_nans=True)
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
    slim = eliminate_dead_code(slim)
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
