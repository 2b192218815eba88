"""A primitive's rule for one mode, from its rule for the other. Each is linear, and the other's transpose.

A rule takes the primitive's arguments and results, then a tangent of each argument or an adjoint of each
result, and returns the adjoints of the arguments or the tangents of the results.
"""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from adlab.ad.buffers import call, like, repeat
from adlab.ad.forward import has_tangent
from adlab.ad.jacobian import Vector, element_of
from adlab.ad.products import ends_of, pull_back, tangent_slot
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.types import F64, is_differentiable

# Where a linear rule is differentiated. Not at zero, which a rule may skip, and too close for it to clip.
_NEAR_ZERO = 2.0**-60
_pushforwards: WeakKeyDictionary[Function, Function] = WeakKeyDictionary()


def pushforward_of(primitive: Function) -> Function:
    if primitive.pushforward is not None:
        return primitive.pushforward()
    if primitive not in _pushforwards:
        assert primitive.pullback is not None
        body = primitive.body
        _pushforwards[primitive] = transpose(primitive.pullback(), primitive, body.results, body.params)
    return _pushforwards[primitive]


def transpose(rule: Function, primitive: Function, sources: Sequence[Value], targets: Sequence[Value]) -> Function:
    """`rule` maps derivatives of `sources` to those of `targets`; each is the primitive's parameters or its results."""
    ends = ends_of(primitive)
    fixed, given = like(ends), [tangent_slot(value) for value in targets if has_tangent(value)]
    b = Builder(Block([*fixed, *given]))
    b.site = Site(next((op.site.span for op in primitive.body.walk()), None))
    first = 0 if sources is primitive.body.params else len(primitive.body.params)
    primals = [value for value in fixed[first : first + len(sources)] if is_differentiable(value.type)]
    # An array that the rule leaves undefined is one that it has no derivative for.
    live = [
        (k, seed)
        for (k, result), seed in zip(
            ((k, r) for k, r in enumerate(rule.body.results) if has_tangent(r)), given, strict=True
        )
        if not isinstance(result, Const)
    ]
    inputs = Vector(b, primals)
    try:
        wrt = range(len(fixed), len(rule.body.params))
        product = pull_back(rule, wrt, [len(rule.body.params) + k for k, _ in live], b.site)
    except CompileError:
        if any(element_of(value).kind == "c" for value in (*primals, *(seed for _, seed in live))):
            raise
        b.block.results = _probe(b, rule, fixed, inputs, live)
    else:
        point = [inputs.build(leaf, lambda _: Const(F64, _NEAR_ZERO)) for leaf in range(len(primals))]
        b.block.results = call(b, product, [*fixed, *point, *(seed for _, seed in live)])[len(rule.body.results) :]
    return Function(f"{rule.name}_transposed", b.block, rule.source)


def _probe(
    b: Builder, rule: Function, fixed: list[Value], inputs: Vector, live: list[tuple[int, Value]]
) -> list[Value]:
    """For a rule that only Python can run: apply it to each unit vector. That is exact, but slow."""
    flat = b.alloc(F64, [inputs.size], zero=True)
    leaves = range(len(inputs.leaves))

    def entry(number: Value) -> None:
        images = call(b, rule, [*fixed, *(inputs.unit(leaf, number) for leaf in leaves)])
        for k, seed in live:
            _add_inner_product(b, flat, number, seed, images[k])

    repeat(b, inputs.size, entry)
    return [inputs.build(leaf, lambda number: b.load(flat, [number])) for leaf in leaves]


def _add_inner_product(b: Builder, flat: Value, number: Value, seed: Value, image: Value) -> None:
    (shape,) = Vector(b, [seed]).shapes

    def term(at: list[Value], _: list[Value]) -> None:
        x, y = (b.cast(b.load(v, at) if v.type is not element_of(v) else v, F64) for v in (seed, image))
        b.accumulate(flat, [number], b.op("scale", x, y))

    b.nest(shape, term)
