"""Prints IR so that it reads like Python, under the user's names."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from adlab.ir.core import Const, Function, Op, Role, Value, base_of, literal
from adlab.ir.ops import FOREVER
from adlab.ir.statements import TRANSPARENT, Outline, Statement
from adlab.ir.types import BOOL, Array
from adlab.ir.variables import name_variables

_ATOM, _UNARY = 10, 8
_PRECEDENCE = {"*": 7, "/": 7, "//": 7, "%": 7, "+": 6, "-": 6, "<<": 5, ">>": 5, "&": 4, "^": 3, "|": 2}
_OPPOSITES = {"eq": "!=", "ne": "=="}  # The orderings have none, because of NaN.


@dataclass(frozen=True)
class Line:
    """`ops` are all the ops that the text shows, the outermost last; `defines` are its targets."""

    depth: int
    text: str
    ops: tuple[Op, ...]
    defines: tuple[Value, ...]


class Listing:
    """The lines of one function, and the name that each value has in them. `hints` suggest names."""

    def __init__(self, function: Function, types: bool = False, hints: Mapping[Value, str] | None = None) -> None:
        self.lines: list[Line] = []
        self._types = types
        self._outline = Outline(function)
        self.names = name_variables(self._outline, lambda value: (hints or {}).get(value) or default_name(value))
        self._declared: set[tuple[str, str]] = set()
        self._shown: list[Op] = []
        self._longest_operand: int | None = None
        body = function.body
        returns = f" -> {', '.join(str(r.type) for r in body.results) or None}" if types else ""
        self._add(0, f"def {function.name}({', '.join(map(self._declare, body.params))}){returns}:", None, body.params)
        self._suite(self._outline.body, 1)
        if body.results or len(self.lines) == 1:
            self._add(1, f"return {self._list(body.results)}".rstrip(), None)

    def text(self, comment: Callable[[Line], str] = lambda _: "") -> str:
        rows = [("    " * line.depth + line.text, comment(line)) for line in self.lines]
        width = min(60, max((len(code) for code, remark in rows if remark), default=0))
        return "\n".join(f"{code:{width}}  # {remark}" if remark else code for code, remark in rows)

    def brief(self, subject: Op | Value, longest_operand: int = 14) -> str:
        """An op's expression, or what stands for a value, with long operands left out."""
        self._longest_operand = longest_operand
        if isinstance(subject, Value):
            op = subject.op if subject in self._outline.inline else None
            text = self._expression(op)[0] if op else self._operand(subject)
        else:
            text = self._header(subject) if subject.blocks else self._expression(subject)[0]
        self._longest_operand, self._shown = None, []
        return text

    def _add(self, depth: int, text: str, op: Op | None, defines: Sequence[Value] = ()) -> None:
        self.lines.append(Line(depth, text, (*self._shown, *([op] if op else [])), tuple(defines)))
        self._shown = []

    def _declare(self, value: Value) -> str:
        """The name, with its type when that is news."""
        declaration = self.names[value], str(value.type)
        if not self._types or declaration in self._declared:
            return self.names[value]
        self._declared.add(declaration)
        return ": ".join(declaration)

    def _targets(self, values: Sequence[Value]) -> str:
        names = [self._declare(values[0])] if len(values) == 1 else [self.names[value] for value in values]
        return f"{', '.join(names)} = " if values else ""

    def _suite(self, suite: list[Statement], depth: int) -> None:
        for statement in suite:
            op = statement.op
            if op is None:
                self._assign(statement, depth)
            elif op.blocks:
                {"if": self._if, "for": self._for, "tabulate": self._tabulate}[op.name](op, statement, depth)
            elif len(op.results) == 1:
                self._set(op.result, op, depth)
            else:
                self._add(depth, self._targets(op.results) + self._expression(op)[0], op, op.results)

    def _set(self, target: Value, op: Op, depth: int) -> None:
        symbol = op.definition.symbol if len(op.args) == 2 else ""
        if symbol in _PRECEDENCE and self.names.get(op.args[0]) == self.names[target]:
            self._add(depth, f"{self.names[target]} {symbol}= {self._operand(op.args[1])}", op, [target])
        else:
            self._add(depth, self._targets([target]) + self._expression(op)[0], op, [target])

    def _assign(self, statement: Statement, depth: int) -> None:
        """One assignment to a line, in an order in which none spoils another; the rest all at once."""
        pairs = zip(statement.targets, statement.operands, strict=True)
        waiting = {target: value for target, value in pairs if self.names.get(value) != self.names[target]}
        reads = {target: {self.names[v] for v in self._outline.reads([value])} for target, value in waiting.items()}
        while target := next(
            (t for t in waiting if not any(self.names[t] in reads[other] for other in waiting if other is not t)), None
        ):
            value = waiting.pop(target)
            if value in self._outline.inline and value.op is not None:
                self._set(target, value.op, depth)
            else:
                self._add(depth, self._targets([target]) + self._operand(value), None, [target])
        if waiting:
            self._add(depth, self._targets([*waiting]) + self._list([*waiting.values()]), None, [*waiting])

    def _indented(self, suite: list[Statement], depth: int) -> bool:
        before = len(self.lines)
        self._suite(suite, depth + 1)
        return len(self.lines) > before

    def _if(self, op: Op, statement: Statement, depth: int) -> None:
        self._add(depth, f"{self._header(op)}:", op)
        if not self._indented(statement.suites[0], depth):
            self._add(depth + 1, "pass", None)
        self._add(depth, "else:", op)
        if not self._indented(statement.suites[1], depth):
            self.lines.pop()

    def _for(self, op: Op, statement: Statement, depth: int) -> None:
        self._add(depth, f"{self._header(op)}:", op, statement.targets)
        has_body = self._indented(statement.suites[0], depth)
        if statement.go_on is not None:
            self._add(depth + 1, f"if not {self.names[statement.go_on]}: break", op)
            if self._outline.uses[op.results[-1]]:
                self._add(depth, f"{self.names[op.results[-1]]} = where the loop stopped", op, op.results[-1:])
        elif not has_body:
            self._add(depth + 1, "pass", None)

    def _tabulate(self, op: Op, statement: Statement, depth: int) -> None:
        (body,) = op.blocks
        self._add(depth, f"{self._targets(op.results)}empty({self._list(op.args)})", op, op.results)
        self._add(depth, f"{self._header(op)}:", op, body.params)
        self._indented(statement.suites[0], depth)
        element = f"{self.names[op.result]}[{self._list(body.params) or '()'}]"
        self._add(depth + 1, f"{element} = {self._list(body.results)}", op)

    def _header(self, op: Op) -> str:
        params = op.blocks[0].params
        if op.name == "if":
            return f"if {self._operand(op.args[0])}"
        if op.name == "tabulate":
            return f"for {self._list(params) or '()'} in indices({self.names[op.result]})"
        (start, stop), step, counter = op.args[:2], op.attrs["step"], self.names[params[0]]
        if literal(stop) == FOREVER:
            first = "" if literal(start) == 0 else self._operand(start)
            return f"for {counter} in count({first})" if self._outline.uses[params[0]] else "while True"
        bounds = self._list([stop] if literal(start) == 0 and step == 1 else [start, stop])
        trips = f"range({bounds}{'' if step == 1 else f', {step}'})"
        return f"for {counter} in {f'reversed({trips})' if op.attrs['reverse'] else trips}"

    def _list(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self._operand, values))

    def _operand(self, value: Value, binding: int = 0) -> str:
        if isinstance(value, Const):
            return repr(value.value)
        if value not in self._outline.inline or value.op is None:
            return self.names[value]
        if value.op.name in TRANSPARENT:
            self._shown.append(value.op)
            return self._operand(value.op.args[0], binding)
        text, precedence = self._expression(value.op)
        self._shown.append(value.op)
        if self._longest_operand is not None and len(text) > self._longest_operand:
            return "…"
        return f"({text})" if precedence < binding else text

    def _expression(self, op: Op) -> tuple[str, int]:
        args = op.args
        symbol = op.definition.symbol
        if op.name == "not" and op.result.type is BOOL:
            if args[0] in self._outline.inline and (test := args[0].made_by(*_OPPOSITES)):
                self._shown.append(test)
                return f"{self._operand(test.args[0], 2)} {_OPPOSITES[test.name]} {self._operand(test.args[1], 2)}", 1
            return f"not {self._operand(args[0], 2)}", 0
        if symbol and len(args) == 1:
            return symbol + self._operand(args[0], _UNARY + 1), _UNARY
        if symbol:
            level = _PRECEDENCE.get(symbol, 1)
            return f"{self._operand(args[0], max(level, 2))} {symbol} {self._operand(args[1], level + 1)}", level
        if op.name == "select":
            return f"{self._operand(args[1], 1)} if {self._operand(args[0], 1)} else {self._operand(args[2], 1)}", 0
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
        if name == "view" and self._longest_operand is not None:
            return f"view({self._operand(args[0])})"
        if name == "view":
            rank = op.result.array.rank
            offset = "" if literal(args[1]) == 0 else f", offset={self._operand(args[1])}"
            layout = f"shape=[{self._list(args[2 : 2 + rank])}], strides=[{self._list(args[2 + rank :])}]"
            return f"view({self._operand(args[0])}{offset}, {layout})"
        return f"{title(op)}({self._list(args[:1] if name == 'check' else args)})"


def title(op: Op) -> str:
    """What to call an op in front of a user."""
    return op.name if op.definition.title is None else op.definition.title(op)


def default_name(value: Value) -> str:
    """The user's name; or for an array, one that tells where it came from."""
    if value.name or value.op is None or not isinstance(value.type, Array):
        return value.name
    if (base := base_of(value)) is not value:
        return (name := default_name(base)) and f"{name}_view"
    call = value.op.site.library_call
    maker = call.name.rpartition(".")[2].strip("_") if call else ""
    return f"{'d_' * (value.op.site.role is Role.SHADOW)}{maker}_out" if maker.isidentifier() else ""
