"""Checks that a function is well formed, and that each op is as declared. The tests run it after every pass."""

from __future__ import annotations

from collections.abc import Sequence
from types import UnionType

from adlab.ir.core import Block, Const, Function, Op, Value
from adlab.ir.declaration import OPS, Wanted
from adlab.ir.types import Array, List, Type


class InvalidIR(Exception):
    pass


def verify(function: Function) -> None:
    defined: set[Value] = set()
    visible: set[Value] = set()

    def invalid(op: Op | None, problem: str) -> InvalidIR:
        return InvalidIR(f"{function.name}: {op.name if op else 'a block'} {problem}")

    def define(values: Sequence[Value], op: Op | None) -> None:
        if not defined.isdisjoint(values):
            raise invalid(op, "defines a value twice")
        defined.update(values)
        visible.update(values)

    def require_visible(values: Sequence[Value], op: Op | None, verb: str) -> None:
        for value in values:
            if not isinstance(value, Const) and value not in visible:
                raise invalid(op, f"{verb} {value}, which is out of scope")

    def visit(block: Block, owner: Op | None) -> None:
        define(block.params, owner)
        for op in block.ops:
            require_visible(op.args, op, "reads")
            if problem := _departure(op):
                raise invalid(op, f"{problem}. {OPS[op.name].meaning}" if op.name in OPS else problem)
            for inner in op.blocks:
                visit(inner, op)
            define(op.results, op)
        require_visible(block.results, owner, "yields")
        visible.difference_update(block.params, *(op.results for op in block.ops))

    visit(function.body, None)


def _departure(op: Op) -> str:
    """How the op differs from its declaration, if it does."""
    if (definition := OPS.get(op.name)) is None:
        return "is not declared"
    for name in definition.attributes:
        if name not in op.attrs:
            return f"lacks the attribute `{name}`"
    for name in op.attrs:
        if name not in definition.attributes and name not in definition.options:
            return f"has the attribute `{name}`, which is not declared"
    try:
        pairs: list[tuple[Sequence[Value], Sequence[Wanted]]]
        pairs = [(op.args, definition.operands(op)), (op.results, definition.results(op))]
        regions = definition.regions(op)
    except (
        AssertionError,
        IndexError,
        TypeError,
        ValueError,
    ) as error:  # A signature reads the types that it is given.
        return f"cannot take {list(op.args)} and give {list(op.results)}: {error}"
    if len(regions) != len(op.blocks):
        return f"has {len(op.blocks)} blocks where it needs {len(regions)}"
    for block, (params, yields) in zip(op.blocks, regions, strict=True):
        pairs += [(block.params, params), (block.results, yields)]
    for values, wanted in pairs:
        given = [value.type for value in values]
        if given != wanted and (len(given) != len(wanted) or not all(map(_fits, given, wanted))):
            return f"has {list(values)} where it needs {list(wanted)}"
    return ""


def _fits(given: Type, wanted: Wanted) -> bool:
    """What is known of an array's extents may differ from place to place; its element and rank may not."""
    if isinstance(wanted, type | UnionType):
        return isinstance(given, wanted)
    if isinstance(given, Array) and isinstance(wanted, Array):
        return given.element is wanted.element and given.rank == wanted.rank
    if isinstance(given, List) and isinstance(wanted, List):
        return _fits(given.element, wanted.element)
    return given == wanted
