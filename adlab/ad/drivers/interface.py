"""What the drivers share: which of a function's parameters and results are active, and that each has its own memory.

`wrt` are positions among the primal's parameters. `outputs` are positions among its *ends*, the parameters
and then the results, because what a buffer holds on return is an output too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adlab.ad.activity import Activity
from adlab.ad.buffers import duplicate, each_array, map_list, written_params
from adlab.ad.draws import refuse_draws
from adlab.ad.forward import Mask
from adlab.analysis.alias import Aliases
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Function, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.types import BOOL, INT, Array, List, is_reference

AtKinks = Callable[[Function, Sequence[int], Sequence[int], Site], Function]
"""From a primal, `wrt` and `outputs` to the function to differentiate in its place. See `ad/kinks.py`."""


def ends_of(function: Function) -> list[Value]:
    return [*function.body.params, *function.body.results]


def tangent_slot(value: Value) -> Value:
    """A parameter for a tangent or a cotangent of `value`, which may be laid out in any way."""
    type_ = value.type
    return Value(Array.strided(type_.element, type_.rank) if isinstance(type_, Array) else type_)


def new_body(params: list[Value], site: Site) -> Builder:
    b = Builder(Block(params))
    b.site = site
    return b


def active_ends(
    primal: Function, wrt: Sequence[int], outputs: Sequence[int], groups: Sequence[int] | None = None
) -> tuple[Mask, Mask]:
    """A buffer that is neither an input nor an output still needs a shadow if active values pass through it."""
    body, count = primal.body, len(primal.body.params)
    results = tuple(count + k in outputs for k in range(len(body.results)))
    asked = [k in wrt or k in outputs for k in range(count)]
    activity = Activity(primal, Aliases(primal, groups), asked, results)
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
