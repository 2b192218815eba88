"""Generators that run to their end before Python would have asked for their items.

A generator's body is inlined into the one loop that it drives, so `zip` must make a list of any other. That is allowed
only if nobody can tell: the generator changes nothing, and nothing that it reads changes while its items are in use.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from adlab.frontend.heap import Location, read
from adlab.frontend.real_iterators import ask_for_real, refusal_to_differentiate
from adlab.frontend.scopes import contains
from adlab.frontend.values import Either, Generator, Obj, Opaque, parts_of
from adlab.ir.core import Op, Value, base_of
from adlab.ir.ops import ALLOCATES, WRITES_FIRST_OPERAND, Effect, may_write
from adlab.ir.types import Array, List

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_AS_LONG_AS_THEIR_SOURCE = ("_flatten", "_numbered", "_filtered", "_mapped", "_accumulated", "_pairs", "_dropping")
_REASON = "adlab must run it ahead of its loop, with which it shares state"


@dataclass(frozen=True)
class Ahead:
    """What a generator that has run ahead may have read, and the last op of its run."""

    generator: Generator
    items: Any
    fields: dict[Location, Any]
    memory: set[Value]
    last: Op | None


def may_be_endless(value: Any) -> bool:
    if isinstance(value, Generator):
        code = value.closure.code
        if code.is_library and code.name in _AS_LONG_AS_THEIR_SOURCE:
            return may_be_endless(value.arguments)
        last = code.scope.body[-1]
        if not isinstance(last, ast.While) or contains(last.body, ast.Break, ast.Return):
            return False
        return code.is_library or isinstance(last.test, ast.Constant)
    if isinstance(value, tuple):
        return any(map(may_be_endless, value))
    return isinstance(value, Opaque | Obj) and hasattr(value.cls, "__next__")


def run_unseen(cx: Interpreter, generator: Generator, run: Callable[[], Any]) -> Any:
    before, start = _fields(cx, generator), len(cx.b.block.ops)
    result = run()
    ops = _all(cx.b.block.ops[start:])
    own = {result for op in ops for result in op.results if op.name in ALLOCATES}
    own |= {value for op in ops for block in op.blocks for value in block.params if isinstance(value.type, List)}
    if _has_changed(before) or any(map(_acts, ops)) or not own.issuperset(_written(ops)):
        _give_up(cx, generator)
    memory = set(_memory(arg for op in ops for arg in op.args)) - own
    cx.ahead.append(Ahead(generator, result, _fields(cx, generator), memory, ops[-1] if ops else None))
    return result


def require_unchanged(cx: Interpreter, ahead: Ahead, ops: Sequence[Op], lasting: Any) -> None:
    """`ops` hold the generator's run, and then all that uses its items, unless `lasting` leads to them."""
    if isinstance(ahead.items, Obj) and ahead.items in _objects(lasting):
        _give_up(cx, ahead.generator)
    later = list(itertools.dropwhile(lambda op: op is not ahead.last, _all(ops)))[1:]
    new = {result for op in later for result in op.results if op.name in ALLOCATES}
    written = set(_written(later)) - new
    if _has_changed(ahead.fields) or any(_may_meet(cx, one, other) for one in written for other in ahead.memory):
        _give_up(cx, ahead.generator)


def _give_up(cx: Interpreter, generator: Generator) -> None:
    ask_for_real(cx, generator, _REASON)
    raise refusal_to_differentiate([_REASON])


def _all(ops: Iterable[Op]) -> list[Op]:
    return [inner for op in ops for inner in op.walk()]


def _memory(values: Iterable[Value]) -> Iterator[Value]:
    return (base_of(value) for value in values if isinstance(value.type, Array | List))


def _acts(op: Op) -> bool:
    if op.name == "call":
        callees = op.attrs["callee"].reachable()
        return any(_acts(host) for callee in callees for host in callee.ops_named("host"))
    return op.name == "host" and Effect.ACTS in op.attrs["call"].effect


def _written(ops: Iterable[Op]) -> Iterator[Value]:
    for op in ops:
        if op.name in WRITES_FIRST_OPERAND:
            yield from _memory(op.args[:1])
        elif op.name == "call":
            yield from _memory(op.args) if any(map(may_write, op.attrs["callee"].body.ops)) else ()
        elif op.name == "lapack" or (op.name == "host" and op.attrs["call"].writes):
            yield from _memory(op.args)


def _may_meet(cx: Interpreter, one: Value, other: Value) -> bool:
    """Two bases differ if one is new, and the other is new too or is an argument."""
    if one is other or type(one.type) is not type(other.type):
        return one is other
    older = [value for value in (one, other) if not value.made_by(*ALLOCATES)]
    return len(older) == 2 or any(value not in cx.inputs.params for value in older)


def _fields(cx: Interpreter, generator: Generator) -> dict[Location, Any]:
    """Those that it can reach, with the globals."""
    return {(obj, key): value for obj in _objects((generator, cx.inputs.places)) for key, value in obj.fields.items()}


def _objects(root: Any) -> set[Obj]:
    objects: set[Obj] = set()
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, Generator):
            waiting += value.closure, value.arguments
        elif not isinstance(value, Obj):
            waiting += value.variants if isinstance(value, Either) else parts_of(value) or ()
        elif value not in objects:
            objects.add(value)
            waiting += value.fields.values()
    return objects


def _has_changed(fields: dict[Location, Any]) -> bool:
    return any(read(location) is not value for location, value in fields.items())
