"""Where a derivative is lost on its way to a result that it never reaches.

Idea: walk back from the result through everything that decides its value, integers and branches
included. The result is not varied, so wherever the walk meets a varied value, that op is a cut.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from adlab.ad.activity import Dependence
from adlab.analysis.alias import EFFECTS, Aliases
from adlab.ir.core import Block, Const, Function, Op, Value
from adlab.ir.source import Span

_READS_SHAPE = ("dim", "stride", "length", "overlaps")


@dataclass(frozen=True)
class Cut:
    """`op` reads a varied value, and passes on no derivative. `callers` are innermost first."""

    op: Op
    callers: tuple[Span, ...] = ()


class _Influence:
    """For each node of one function: the values that decide it, and the calls that do."""

    def __init__(self, function: Function) -> None:
        self.graph = Dependence(function, Aliases(function))
        self.sources: dict[Value, list[tuple[Value, Op]]] = defaultdict(list)
        self.calls: dict[Value, list[tuple[Op, int]]] = defaultdict(list)
        self._shapes: dict[Value, list[Value]] = defaultdict(list)
        self._scan(function.body, ())
        for op in function.body.walk():
            if op.name in _READS_SHAPE:
                self._link(op, self._shapes[self.graph.node(op.args[0])], op.results)

    def _link(self, op: Op, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        for target in targets:
            self.sources[self.graph.node(target)] += [(s, op) for s in sources if not isinstance(s, Const)]

    def _scan(self, block: Block, control: tuple[Value, ...]) -> None:
        """`control` decides whether the block runs, and how often."""
        for op in block.ops:
            if op.blocks:
                self._region(op, control)
            elif op.name == "call" and op.attrs["callee"].pullback is None:
                self._call(op, control)
            elif op.effects.changes_first:
                self._link(op, (*op.args[1:], *control), op.args[:1])
                self._link(op, op.args, op.results)
            elif op.name in ("alloc", "view"):
                self._link(op, op.args[op.name == "view" :], op.results)
                self._shapes[self.graph.node(op.result)] += op.args[op.name == "view" :]
            elif op.name not in _READS_SHAPE:
                self._link(op, op.args, op.results)
            if op.name in ("push", "pop"):
                self._shapes[self.graph.node(op.args[0])] += control

    def _region(self, op: Op, control: tuple[Value, ...]) -> None:
        own = op.args[:1] if op.name == "if" else (*op.args[:2], *op.blocks[0].results[len(op.args) - 2 :])
        self._link(op, own, op.results)
        for source, target in op.definition.aliasing(op):
            self._link(op, [source], [target])
        for block in op.blocks:
            self._link(op, op.args[:1], block.params[:1])
            self._scan(block, (*control, *own))

    def _call(self, op: Op, control: tuple[Value, ...]) -> None:
        written = {position for position, _ in EFFECTS[op.attrs["callee"]].writes}
        for position, end in enumerate((*op.args, *op.results)):
            if position >= len(op.args) or position in written:
                self.calls[self.graph.node(end)].append((op, position))
        self._link(op, control, [op.args[position] for position in written])


class CutFinder:
    def __init__(self) -> None:
        self._influences: dict[Function, _Influence] = {}
        self._found: dict[tuple[Function, tuple[int, ...], int], tuple[list[Cut], Collection[int]]] = {}

    def cuts(self, function: Function, param: int, result: int) -> list[Cut]:
        """Given that no derivative flows between the two. With no cuts, the parameter has no effect at all."""
        return self._search(function, (param,), len(function.body.params) + result)[0]

    def _search(self, function: Function, varied: tuple[int, ...], end: int) -> tuple[list[Cut], Collection[int]]:
        """The cuts before one of the parameters and results, and the other parameters that decide it."""
        key, params = (function, varied, end), function.body.params
        if key not in self._found:
            self._found[key] = [], [k for k in range(len(params)) if k not in varied]  # For a recursive call.
            if function not in self._influences:
                self._influences[function] = _Influence(function)
            influence, seen = self._influences[function], set[Value]()
            start = (*params, *function.body.results)[end]
            cuts = list(dict.fromkeys(self._walk(influence, [params[k] for k in varied], start, seen)))
            self._found[key] = cuts, [k for k, param in enumerate(params) if influence.graph.node(param) in seen]
        return self._found[key]

    def _walk(self, influence: _Influence, inputs: list[Value], start: Value, seen: set[Value]) -> Iterator[Cut]:
        graph, work = influence.graph, [start]
        varied = graph.reach(inputs, graph.forward)
        while work:
            if (node := graph.node(work.pop())) in seen or node in varied:
                continue
            seen.add(node)
            for source, op in influence.sources.get(node, ()):
                work.append(source)
                if graph.node(source) in varied:
                    yield Cut(op)
            for call, end in influence.calls.get(node, ()):
                given = tuple(k for k, arg in enumerate(call.args) if graph.node(arg) in varied)
                cuts, needed = self._search(call.attrs["callee"], given, end)
                work += [call.args[k] for k in needed]
                here = () if call.site.span is None else (call.site.span,)
                # One chain of calls for each op is enough, and keeps their number from doubling at each level.
                yield from {cut.op: Cut(cut.op, cut.callers + here) for cut in cuts}.values()
