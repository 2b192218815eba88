"""Generators that run to their end before Python would have asked for their items.

A generator's body is inlined into the one loop that it drives, so `zip` must make a list of any other. That is allowed
only if nobody can tell: the generator changes nothing but what it made and has not yet yielded, and nothing that it
reads or yields changes while its items are in use.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from adlab.frontend.control_flow import TRUE
from adlab.frontend.real_iterators import ask_for_real, refusal_to_differentiate
from adlab.ir.core import Const, Op, Value, base_of
from adlab.ir.ops import Effect, may_write
from adlab.ir.types import Array, List
from adlab.values.abstract import ORDER, Either, Generator, Obj, ir_values, parts_of
from adlab.values.heap import Location, keys_of, read
from adlab.values.registry import Intrinsic, storing_intrinsic

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_SHARES = "adlab must run it ahead of its loop, with which it shares state"
_REUSES = "adlab must run it ahead of its loop, and it changes what it has yielded (yield a copy instead)"


@dataclass(frozen=True)
class _Yield:
    """What an item held when it was yielded. `mark` is an op that does nothing, and shows where that was."""

    mark: Op
    fields: dict[Location, Any]
    memory: list[Value]


@dataclass(frozen=True)
class Ahead:
    """What a generator that has run ahead may have read or yielded, and the last op of its run."""

    generator: Generator
    items: Any
    fields: dict[Location, Any]
    memory: set[Value]
    last: Op | None


def run_unseen(cx: Interpreter, generator: Generator, run: Callable[[Intrinsic], Any]) -> Any:
    """`run` gets a function, which it must call with each item."""
    before, start, yields = _fields(cx, (generator, cx.inputs.places)), len(cx.b.block.ops), list[_Yield]()

    def note(cx: Interpreter, item: Any) -> None:
        mark = cx.b.emit("check", [TRUE], error=AssertionError)
        yields.append(_Yield(mark, _fields(cx, item), list(_memory(ir_values(item)))))

    result = run(storing_intrinsic(note))
    ops = _all(cx.b.block.ops[start:])
    origins, own = _Origins(ops), _allocated(ops)
    if _has_changed(before) or any(map(_acts, ops)) or not own.issuperset(origins.of(_written(ops))):
        _give_up(cx, generator, _SHARES)
    kept = set(ops)
    yields = [each for each in yields if each.mark in kept]  # The others were tried and undone.
    if any(_has_changed(each.fields) for each in yields) or _rewrites(ops, yields, origins):
        _give_up(cx, generator, _REUSES)
    fields = _fields(cx, (generator, cx.inputs.places)) | {
        at: old for each in yields for at, old in each.fields.items()
    }
    memory = origins.of(_memory(arg for op in ops for arg in op.args)) - own
    memory |= origins.of(value for each in yields for value in each.memory)
    cx.ahead.append(Ahead(generator, result, fields, memory, ops[-1] if ops else None))
    return result


def require_unchanged(cx: Interpreter, ahead: Ahead, ops: Sequence[Op], lasting: Any) -> None:
    """`ops` hold the generator's run, and then all that uses its items, unless `lasting` leads to them."""
    if isinstance(ahead.items, Obj) and ahead.items in _objects(lasting):
        _give_up(cx, ahead.generator, _SHARES)
    later = list(itertools.dropwhile(lambda op: op is not ahead.last, _all(ops)))[1:]
    written = _Origins(later).of(_written(later)) - _allocated(later)
    if _has_changed(ahead.fields) or any(_may_meet(cx, one, other) for one in written for other in ahead.memory):
        _give_up(cx, ahead.generator, _SHARES)


def _give_up(cx: Interpreter, generator: Generator, reason: str) -> None:
    ask_for_real(cx, generator, reason)
    raise refusal_to_differentiate([reason])


class _Origins:
    """Where an array or a list may come from, seen through views, loops and branches."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.contents: dict[Value, list[Value]] = defaultdict(list)
        """What a list may hold, and what the result of a call or of a load may be part of."""
        for op in ops:
            for block in op.blocks if op.name in ("for", "if") else ():
                for targets, values in itertools.product((op.results, block.params[1:]), (block.results, op.args[2:])):
                    for target, value in zip(targets, values, strict=False):
                        self.sources[target].append(value)
        for op in ops:
            if not op.effects.allocates and op.name not in ("for", "if", "view"):
                lists = self.of(arg for arg in op.args if isinstance(arg.type, List))
                for holder in (*_memory(op.results), *lists):
                    self.contents[holder] += _memory(op.args)

    def of(self, values: Iterable[Value], with_contents: bool = False) -> set[Value]:
        seen: set[Value] = set()
        waiting = list(_memory(values))
        while waiting:
            if (value := waiting.pop()) not in seen:
                seen.add(value)
                waiting += _memory([*self.sources.get(value, ()), *self.contents.get(value, []) * with_contents])
        return {value for value in seen if value not in self.sources}


def _rewrites(ops: Sequence[Op], yields: Sequence[_Yield], origins: _Origins) -> bool:
    """Whether an array or a list may be written after it is yielded. One made in a loop is new on each trip."""
    place = {op: k for k, op in enumerate(ops)}
    loops = [(place[op], place[op] + len(_all([op]))) for op in ops if op.name == "for"]
    marks: dict[Value, list[int]] = defaultdict(list)
    for each in yields:
        for origin in origins.of(each.memory, with_contents=True):
            marks[origin].append(place[each.mark])
    for write, op in enumerate(ops):
        for target in _written([op]):
            found = origins.of([target])
            birth = max(place[value.op] if value.op and len(found) == 1 else -1 for value in found)
            again = max([write, *(end for begin, end in loops if birth < begin < write < end)])
            if any(birth < mark < again for origin in found for mark in marks[origin]):
                return True
    return False


def _allocated(ops: Sequence[Op]) -> set[Value]:
    """With the constants that stand for an array on the paths that have none."""
    handed = (value for op in ops for values in (op.args, *(block.results for block in op.blocks)) for value in values)
    made = {result for op in ops for result in op.results if op.effects.allocates}
    return made | {value for value in _memory(handed) if isinstance(value, Const)}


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
        if op.effects.changes_first:
            yield from _memory(op.args[:1])
        elif op.name == "call":
            yield from _memory(op.args) if any(map(may_write, op.attrs["callee"].body.ops)) else ()
        elif op.name == "lapack" or (op.name == "host" and op.attrs["call"].writes):
            yield from _memory(op.args)


def _may_meet(cx: Interpreter, one: Value, other: Value) -> bool:
    """Two bases differ if one is new, and the other is new too or is an argument."""
    if one is other or type(one.type) is not type(other.type):
        return one is other
    older = [value for value in (one, other) if not value.is_allocation]
    return len(older) == 2 or any(value not in cx.inputs.params for value in older)


def _fields(cx: Interpreter, root: Any) -> dict[Location, Any]:
    """Those that it can reach, and which ones each object has. The globals gain theirs as they are first read."""
    objects = _objects(root)
    fields = {(obj, key): value for obj in objects for key, value in obj.fields.items()}
    return fields | {(obj, ORDER): keys_of(obj) for obj in objects if obj is not cx.inputs.places}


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
    return any(read(at) != old if at[1] is ORDER else read(at) is not old for at, old in fields.items())
