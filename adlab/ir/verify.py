"""Checks that a function is well formed. The tests run it after every pass."""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ir.core import Block, Const, Function, Op, Value
from adlab.ir.ops import SCALAR_OPS
from adlab.ir.types import BOOL, INT, Array, List, Type


class InvalidIR(Exception):
    pass


def verify(function: Function) -> None:
    defined: set[Value] = set()

    def invalid(op: Op | None, problem: str) -> InvalidIR:
        return InvalidIR(f"{function.name}: {op.name if op else 'a block'} {problem}")

    def define(values: Sequence[Value], visible: set[Value], op: Op | None) -> None:
        if not defined.isdisjoint(values):
            raise invalid(op, "defines a value twice")
        defined.update(values)
        visible.update(values)

    def visit(block: Block, visible: set[Value], owner: Op | None) -> None:
        define(block.params, visible, owner)
        for op in block.ops:
            for arg in op.args:
                if not isinstance(arg, Const) and arg not in visible:
                    raise invalid(op, f"reads {arg}, which is out of scope")
            for values, types in _typing_rules(op):
                given = [value.type for value in values]
                if given != types and (len(given) != len(types) or not all(map(_fits, given, types))):
                    raise invalid(op, f"has {list(values)} where it needs {list(types)}")
            for inner in op.blocks:
                visit(inner, set(visible), op)
            define(op.results, visible, op)
        for result in block.results:
            if not isinstance(result, Const) and result not in visible:
                raise invalid(owner, f"yields {result}, which is out of scope")

    visit(function.body, set(), None)


def _fits(given: Type, wanted: Type) -> bool:
    """What is known of an array's extents may differ from place to place; its element and rank may not."""
    if isinstance(given, Array) and isinstance(wanted, Array):
        return given.element is wanted.element and given.rank == wanted.rank
    if isinstance(given, List) and isinstance(wanted, List):
        return _fits(given.element, wanted.element)
    return given == wanted


def _typing_rules(op: Op) -> list[tuple[Sequence[Value], Sequence[Type]]]:
    results = [result.type for result in op.results]
    if op.name in SCALAR_OPS:
        return [(op.args, [op.args[0].type] * len(op.args))]
    if op.name == "select":
        return [(op.args, [BOOL, *results * 2])]
    if op.name == "if":
        return [(op.args, [BOOL]), *((block.results, results) for block in op.blocks)]
    if op.name == "for":
        (body,) = op.blocks
        carried = results[: len(results) - op.attrs["breaks"]]
        yielded = carried + [BOOL] * op.attrs["breaks"]
        return [(op.args, [INT, INT, *carried]), (body.params, [INT, *carried]), (body.results, yielded)]
    if op.name == "call":
        body = op.attrs["callee"].body
        return [(op.args, [param.type for param in body.params]), (body.results, results)]
    if op.name in ("load", "store", "accumulate"):
        container = op.args[0].type
        assert isinstance(container, Array | List)
        index: list[Type] = [INT] * (container.rank if isinstance(container, Array) else 1)
        return [([*op.args[1:], *op.results], [*index, container.element])]
    return []
