"""A primitive's rule for one mode, from its rule for the other. Each is linear, and the other's transpose.

A rule takes the primitive's arguments and results, then a tangent of each argument or an adjoint of each
result, and returns the adjoints of the arguments or the tangents of the results.
"""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakKeyDictionary

from adlab.ad.buffers import call, like, repeat, zeros_like
from adlab.ad.drivers.interface import ends_of, tangent_slot
from adlab.ad.drivers.unit_vectors import Vector, element_of
from adlab.ad.drivers.vjp import pull_back
from adlab.ad.forward import has_tangent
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
        _pushforwards[primitive] = transpose(primitive.pullback(), primitive, is_forward=False)
    return _pushforwards[primitive]


def transpose(rule: Function, primitive: Function, is_forward: bool) -> Function:
    """The pullback if `rule` `is_forward`, and else the pushforward."""
    fixed, count = like(ends_of(primitive)), len(primitive.body.params)
    sources, targets = (fixed[:count], fixed[count:])[:: 1 if is_forward else -1]
    given = [tangent_slot(value) for value in targets if has_tangent(value)]
    b = Builder(Block([*fixed, *given]))
    b.site = Site(next((op.site.span for op in primitive.body.walk()), None))
    images = [(k, result) for k, result in enumerate(rule.body.results) if has_tangent(result)]
    live = [(k, seed) for (k, image), seed in zip(images, given, strict=True) if not isinstance(image, Const)]
    read = {*rule.body.results, *(value for op in rule.body.ops for value in op.uses())}
    slots = dict(enumerate(filter(has_tangent, sources), len(fixed)))
    wrt = [k for k in slots if rule.body.params[k] in read]
    inputs = Vector(b, [slots[k] for k in wrt])

    def arguments(leaf: Callable[[int], Value]) -> list[Value]:
        return [*fixed, *(leaf(wrt.index(k)) if k in wrt else Const(slots[k].type, None) for k in slots)]

    try:
        product = pull_back(rule, wrt, [len(rule.body.params) + k for k, _ in live], b.site)
    except CompileError:
        if any(element_of(value).kind == "c" for value in (*inputs.leaves, *(seed for _, seed in live))):
            raise
        # Only Python can run it, so apply it to each unit vector. That is exact, but slow.
        flat = b.alloc(F64, [inputs.size], zero=True)

        def entry(number: Value) -> None:
            column = call(b, rule, arguments(lambda leaf: inputs.unit(leaf, number)))
            for k, seed in live:
                _add_inner_product(b, flat, number, seed, column[k])

        repeat(b, inputs.size, entry)
        found = [inputs.build(leaf, lambda number: b.load(flat, [number])) for leaf in range(len(wrt))]
    else:
        point = arguments(lambda leaf: inputs.build(leaf, lambda _: Const(F64, _NEAR_ZERO)))
        found = call(b, product, [*point, *(seed for _, seed in live)])[len(rule.body.results) :]
    known = dict(zip(inputs.leaves, found, strict=True))
    b.block.results = [known.get(v) or zeros_like(b, v) for v in sources if is_differentiable(v.type)]
    return Function(f"{rule.name}_transposed", b.block, rule.source)


def _add_inner_product(b: Builder, flat: Value, number: Value, seed: Value, image: Value) -> None:
    (shape,) = Vector(b, [seed]).shapes

    def term(at: list[Value], _: list[Value]) -> None:
        x, y = (b.cast(b.load(v, at) if v.type is not element_of(v) else v, F64) for v in (seed, image))
        b.accumulate(flat, [number], b.op("scale", x, y))

    b.nest(shape, term)
