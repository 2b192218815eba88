"""Gives SSA values the names of variables, for the printer.

Two values share a name only if neither is set while the other is still needed, so the listing
means what the IR means. Where one is copied to the other they share it if they can, and the copy vanishes.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from adlab.ir.core import Const, Value
from adlab.ir.statements import Outline, Statement


def name_variables(outline: Outline, hint: Callable[[Value], str]) -> dict[Value, str]:
    clashes = _Clashes(outline).clashes
    statements = [inner for statement in outline.body for inner in statement.walk()]
    values = [*outline.params, *(value for statement in statements for value in _defined(statement))]
    groups = {value: [value] for value in values}

    def stem(group: list[Value]) -> str:
        return next(filter(None, map(hint, group)), "")

    def clash(group: list[Value], others: Iterable[Value]) -> bool:
        return any(not clashes[other].isdisjoint(group) for other in others)

    for copy in (statement for statement in statements if statement.op is None):
        for target, operand in zip(copy.targets, copy.operands, strict=True):
            ours, theirs = groups[target], groups.get(outline.carrier.get(operand, operand))
            if theirs and theirs is not ours and len({stem(ours), stem(theirs)} - {""}) < 2 and not clash(ours, theirs):
                ours += theirs
                groups.update(dict.fromkeys(theirs, ours))

    names: dict[Value, str] = {}
    holders: dict[str, list[Value]] = defaultdict(list)
    hinted = set(map(hint, values))
    temporaries = (name for k in itertools.count(1) if (name := f"t{k}") not in hinted)
    for value in values:
        if value not in names:
            group = groups[value]
            name = wanted = stem(group) or next(temporaries)
            numbered = (name for k in itertools.count(1) if (name := f"{wanted}_{k}") not in hinted)
            while clash(group, holders[name]):
                name = next(numbered)
            holders[name] += group
            names.update(dict.fromkeys(group, name))
    return names | {result: names[carried] for result, carried in outline.carrier.items()}


def _defined(statement: Statement) -> list[Value]:
    op = statement.op
    if op is None or not op.blocks:
        return list(statement.targets)
    return [*op.blocks[0].params, *(op.results[-1:] if statement.go_on else op.results if op.name != "for" else ())]


class _Clashes:
    """Liveness, walking backwards: a value clashes with all that is live where it is set."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.clashes: dict[Value, set[Value]] = defaultdict(set)
        self._set(outline.params, self._suite(outline.body, outline.reads(outline.results)))

    def _set(self, targets: Sequence[Value], live: set[Value], sources: Sequence[Value] = ()) -> set[Value]:
        for target, source in itertools.zip_longest(targets, sources):
            # A copy holds what its source holds, unless the same statement sets the source too.
            same = None if isinstance(source, Const) else self.outline.carrier.get(source, source)
            for other in {*(live - {same}), *targets} - {target}:
                self.clashes[target].add(other)
                self.clashes[other].add(target)
        return live - set(targets)

    def _suite(self, suite: list[Statement], live: set[Value]) -> set[Value]:
        for statement in reversed(suite):
            op = statement.op
            if op is None:
                live = self._set(statement.targets, live, statement.operands)
            elif op.name == "if":
                live = set().union(*(self._suite(branch, live) for branch in statement.suites))
            elif op.blocks:
                live = self._loop(statement, live)
            else:
                live = self._set(statement.targets, live)
            live = live | self.outline.reads(statement.operands)
        return live

    def _loop(self, loop: Statement, after: set[Value]) -> set[Value]:
        assert loop.op is not None
        (body,), (suite,) = loop.op.blocks, loop.suites
        if loop.go_on:
            after = self._set(loop.op.results[-1:], after)
        inner = [statement for outer in suite for statement in outer.walk()]
        read = self.outline.reads([*body.results, *(value for statement in inner for value in statement.operands)])
        set_inside = {value for statement in inner for value in _defined(statement)}
        is_table = loop.op.name == "tabulate"
        between_trips = after | (read - set_inside - set(loop.targets)) | set(() if is_table else body.params[1:])
        last_line = self.outline.reads([*loop.targets, *body.results]) if is_table else {loop.go_on or body.params[0]}
        return self._set(loop.targets, self._suite(suite, between_trips | last_line) | between_trips)
