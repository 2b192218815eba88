"""Prints IR so that it reads like Python, under the user's names.

An unnamed value that is used once is written where it is used. The values that a loop carries,
or that a branch yields, appear as assignments at the end of the block.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adlab.ir.core import Block, Const, Function, Op, Value, literal
from adlab.ir.ops import FOREVER, PURE, SCALAR_OPS, may_write
from adlab.ir.types import BOOL

_ATOM, _UNARY = 10, 8
_PRECEDENCE = {"*": 7, "/": 7, "//": 7, "%": 7, "+": 6, "-": 6, "<<": 5, ">>": 5, "&": 4, "^": 3, "|": 2}
_TRANSPARENT = ("index", "spread")


@dataclass(frozen=True)
class Line:
    """`ops` are all the ops that the text shows, the outermost last; `defines` are its targets."""

    depth: int
    text: str
    ops: tuple[Op, ...]
    defines: tuple[Value, ...]


class Listing:
    """The lines of one function, and the name that each value has in them."""

    def __init__(self, function: Function, types: bool = False) -> None:
        self.lines: list[Line] = []
        self.names: dict[Value, str] = {}
        self._types = types
        self._taken: set[str] = set()
        self._inline: set[Value] = set()
        self._shown: list[Op] = []
        body = function.body
        self._uses = Counter([*body.results, *(value for op in body.ops for value in op.uses())])
        self._choose_inline(body)
        params = ", ".join(f"{self.name(p)}: {p.type}" if types else self.name(p) for p in body.params)
        returns = f" -> {', '.join(str(r.type) for r in body.results) or None}" if types else ""
        self._add(0, f"def {function.name}({params}){returns}:", None, body.params)
        self._ops(body, 1)
        self._add(1, f"return {self._list(body.results)}".rstrip(), None)

    def text(self, comment: Callable[[Line], str] = lambda _: "") -> str:
        rows = [("    " * line.depth + line.text, comment(line)) for line in self.lines]
        width = min(60, max((len(code) for code, remark in rows if remark), default=0))
        return "\n".join(f"{code:{width}}  # {remark}" if remark else code for code, remark in rows)

    def name(self, value: Value) -> str:
        if value not in self.names:
            stem, count = value.name or "t", 0 if value.name else 1
            while (name := f"{stem}{'_' if value.name else ''}{count}" if count else stem) in self._taken:
                count += 1
            self._taken.add(name)
            self.names[value] = name
        return self.names[value]

    def _choose_inline(self, block: Block) -> None:
        waiting: dict[Value, bool] = {}  # Whether the value's expression reads memory.
        for op in block.ops:
            reads = op.name in ("load", "length")
            for arg in op.args:
                if arg in waiting:
                    self._inline.add(arg)
                    reads |= waiting.pop(arg)
            for inner in op.blocks:
                self._choose_inline(inner)
            if may_write(op):
                waiting = {value: False for value, in_memory in waiting.items() if not in_memory}
            if op.name in PURE or op.name in ("load", "length"):
                result = op.result
                if (op.name in _TRANSPARENT or (op.name in ("dim", "stride") and not result.name)) and self._uses[
                    result
                ]:
                    self._inline.update(op.results)
                elif self._uses[result] == 1 and (not result.name or result in block.results):
                    waiting[result] = reads
        self._inline.update(result for result in block.results if result in waiting)

    def _add(self, depth: int, text: str, op: Op | None, defines: Sequence[Value] = ()) -> None:
        self.lines.append(Line(depth, text, (*self._shown, *([op] if op else [])), tuple(defines)))
        self._shown = []

    def _ops(self, block: Block, depth: int) -> None:
        for op in block.ops:
            if op.blocks:
                {"if": self._if, "for": self._for, "tabulate": self._tabulate}[op.name](op, depth)
            elif not (op.results and op.results[0] in self._inline):
                text = self._expression(op)[0]
                self._add(depth, self._targets(op.results) + text, op, op.results)

    def _targets(self, values: Sequence[Value]) -> str:
        if self._types and len(values) == 1:
            return f"{self.name(values[0])}: {values[0].type} = "
        return f"{', '.join(map(self.name, values))} = " if values else ""

    def _assign(self, targets: Sequence[Value], values: Sequence[Value], depth: int) -> None:
        pairs = [(t, v) for t, v in zip(targets, values, strict=True) if self.names.get(v) != self.name(t)]
        # One assignment to a line, unless a later one reads what an earlier one sets.
        later_reads = (self._reads(value) & {t for t, _ in pairs[:k]} for k, (_, value) in enumerate(pairs))
        for group in [pairs] if any(later_reads) else [[pair] for pair in pairs]:
            left = [target for target, _ in group]
            self._add(depth, self._targets(left) + self._list([value for _, value in group]), None, left)

    def _reads(self, value: Value) -> set[Value]:
        if value in self._inline and value.op is not None:
            return set().union(*map(self._reads, value.op.args))
        return {value}

    def _suite(self, block: Block, targets: Sequence[Value], depth: int) -> None:
        before = len(self.lines)
        self._ops(block, depth)
        self._assign(targets, block.results[: len(targets)], depth)
        if len(self.lines) == before:
            self._add(depth, "pass", None)

    def _if(self, op: Op, depth: int) -> None:
        then, otherwise = op.blocks
        self._add(depth, f"if {self._operand(op.args[0])}:", op)
        self._suite(then, op.results, depth + 1)
        if otherwise.ops or op.results:
            self._add(depth, "else:", op)
            self._suite(otherwise, op.results, depth + 1)

    def _for(self, op: Op, depth: int) -> None:
        (body,) = op.blocks
        counter, *carried = body.params
        start, stop, *inits = op.args
        self._assign(carried, inits, depth)
        self.names.update(zip(op.results, map(self.name, carried), strict=False))
        step = op.attrs["step"]
        if literal(stop) == FOREVER:
            header = f"for {self.name(counter)} in count():" if self._uses[counter] else "while True:"
        else:
            bounds = self._list([stop] if literal(start) == 0 and step == 1 else [start, stop])
            trips = f"range({bounds}{'' if step == 1 else f', {step}'})"
            header = f"for {self.name(counter)} in {f'reversed({trips})' if op.attrs['reverse'] else trips}:"
        self._add(depth, header, op, [counter])
        if not op.attrs["breaks"]:
            self._suite(body, carried, depth + 1)
            return
        go_on, end = Value(BOOL, "go_on"), op.results[-1]
        self._suite(body, [*carried, go_on], depth + 1)
        self._add(depth + 1, f"if not {self.name(go_on)}: break", op)
        if self._uses[end]:
            self._add(depth, f"{self.name(end)} = where the loop stopped", op, [end])

    def _tabulate(self, op: Op, depth: int) -> None:
        (body,) = op.blocks
        self._add(depth, f"{self._targets(op.results)}empty({self._list(op.args)})", op, op.results)
        index = ", ".join(map(self.name, body.params)) or "()"
        self._add(depth, f"for {index} in indices({self.name(op.result)}):", op, body.params)
        self._ops(body, depth + 1)
        self._add(depth + 1, f"{self.name(op.result)}[{index}] = {self._list(body.results)}", op)

    def _list(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self._operand, values))

    def _operand(self, value: Value, binding: int = 0) -> str:
        if isinstance(value, Const):
            return repr(value.value)
        if value not in self._inline or value.op is None:
            return self.name(value)
        text, precedence = self._expression(value.op)
        self._shown.append(value.op)
        return f"({text})" if precedence < binding else text

    def _expression(self, op: Op) -> tuple[str, int]:
        args = op.args
        symbol = SCALAR_OPS[op.name].symbol if op.name in SCALAR_OPS else ""
        if op.name == "not" and op.result.type is BOOL:
            return f"not {self._operand(args[0], 1)}", 0
        if symbol and len(args) == 1:
            return symbol + self._operand(args[0], _UNARY), _UNARY
        if symbol:
            level = _PRECEDENCE.get(symbol, 1)
            return f"{self._operand(args[0], max(level, 2))} {symbol} {self._operand(args[1], level + 1)}", level
        if op.name == "select":
            return f"{self._operand(args[1], 1)} if {self._operand(args[0], 1)} else {self._operand(args[2], 1)}", 0
        if op.name in _TRANSPARENT and self._uses[op.result]:
            return self._operand(args[0]), _ATOM if args[0] not in self._inline else 0
        return self._call_like(op), _ATOM

    def _call_like(self, op: Op) -> str:
        name, args = op.name, op.args
        if name in ("load", "store", "accumulate"):
            place = f"{self._operand(args[0], _ATOM)}[{self._list(args[1 : None if name == 'load' else -1]) or '()'}]"
            return place if name == "load" else f"{place} {'=' if name == 'store' else '+='} {self._operand(args[-1])}"
        if name == "dim" and args[0].array.rank == 1:
            return f"len({self._operand(args[0])})"
        if name in ("dim", "stride"):
            return f"{self._operand(args[0], _ATOM)}.{'shape' if name == 'dim' else 'strides'}[{op.attrs['axis']}]"
        if name in ("push", "pop"):
            return f"{self._operand(args[0], _ATOM)}.{name}({self._list(args[1:])})"
        if name == "matmul":
            return f"{self._operand(args[0])} += {self._operand(args[1], _UNARY)} @ {self._operand(args[2], _UNARY)}"
        if name == "view":
            rank = op.result.array.rank
            layout = f"shape=[{self._list(args[2 : 2 + rank])}], strides=[{self._list(args[2 + rank :])}]"
            return f"view({self._operand(args[0])}, offset={self._operand(args[1])}, {layout})"
        if name == "check":
            return f"check({self._operand(args[0])})"
        return f"{title(op)}({self._list(args)})"


def title(op: Op) -> str:
    """What to call an op in front of a user."""
    match op.name:
        case "call":
            return str(op.attrs["callee"].name)
        case "host":
            return f"python[{op.attrs['call'].name}]"
        case "lapack":
            return f"lapack.{op.attrs['routine']}"
        case "alloc":
            return "zeros" if op.attrs["zero"] else "empty"
        case "cast":
            return str(op.result.type)
    return {"length": "len", "index": "check_index"}.get(op.name, op.name)
