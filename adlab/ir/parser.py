"""Reads the text form of the IR, which `syntax.py` describes. Ops are made as written, with no folding."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from adlab.ir import syntax
from adlab.ir.core import Block, Const, Function, Op, Role, Site, Value
from adlab.ir.declaration import OPS
from adlab.ir.source import LibraryCall, Source, Span
from adlab.ir.tokens import Line, lines_of
from adlab.ir.types import BOOL, F64, INT, Array, List, Scalar, Type

_ROLES = {role.value: role for role in Role}
_LITERALS: dict[type, Type] = {bool: BOOL, int: INT, float: F64}


def parse(text: str, objects: Mapping[str, Any] | None = None, first_line: int = 1) -> list[Function]:
    """The functions, in the order of the text. `objects` says what each `$symbol` stands for."""
    return _Parser(text, objects or {}, first_line).functions()


class _Target(NamedTuple):
    spelling: str
    type: Type | None


class _Parser:
    def __init__(self, text: str, objects: Mapping[str, Any], first_line: int) -> None:
        self.objects, self.lines = objects, deque(lines_of(text, first_line))
        self.source = Source("", "IR", first_line, tuple(text.split("\n")))
        self.declared: dict[str, Function] = {}
        self.labels: dict[str, Block] = {}
        self.values: dict[str, Value] = {}
        for line in self.lines:
            if line.peek().text == "def" and (spelling := line.peek(1)).kind == "name":
                if spelling.text in self.declared:
                    raise line.error(f"`{spelling.text}` is defined twice")
                self.declared[spelling.text] = Function(line.name_in(spelling.text), Block())

    def functions(self) -> list[Function]:
        while self.lines:
            self._function()
        return list(self.declared.values())

    def _start_line(self, block: Block, around: Site) -> Line:
        """The ops on the next line will go into `block`."""
        line = self.line = self.lines.popleft()
        row = line.number - self.source.first_line
        site = replace(around, span=Span(self.source, row, line.indent, row, len(line.text)))
        for tag in line.tags:
            if tag in _ROLES:
                site = replace(site, role=_ROLES[tag])
            elif tag in ("arrays", "scalars"):
                site = replace(site, library_call=LibraryCall("", on_arrays=True) if tag == "arrays" else None)
            elif tag not in ("label", "mirrors") or line.tokens[-1:] != [("mark", ":")]:
                raise line.error(f"`@{tag}` is not a tag for this line")
        self.block, self.site = block, site
        return line

    def _function(self) -> None:
        line = self._start_line(Block(), Site())
        line.expect("def")
        function = self.declared[line.take("name")]
        self.source = function.source = replace(self.source, name=function.name)
        if "mirrors" not in line.tags:
            self.values = {}
        line.expect("(")
        for _ in line.until(")"):
            if line.peek(1).text != "=":
                function.body.params.append(self._define(line, self._target(), None))
                continue
            key, value = self._attribute()
            if key not in syntax.FUNCTION_ATTRIBUTES:
                raise line.error(f"a function has no attribute `{key}`")
            setattr(function, key, syntax.KnownRule(value) if isinstance(value, Function) else value)
        self._suite(function.body, "return")

    def _suite(self, block: Block, last_word: str = "yield") -> Block:
        """The colon that ends the current line, and the lines below it."""
        header, site = self.line, self.site
        header.expect(":")
        header.finish()
        self._link(block, header)
        if not self.lines or self.lines[0].indent <= header.indent:
            raise header.error("expected an indented block below this line")
        indent = self.lines[0].indent
        while self.lines and self.lines[0].indent > header.indent:
            line = self._start_line(block, site)
            if line.indent != indent:
                raise line.error("this line is not indented as the others in its block are")
            if block.results:
                raise line.error(f"nothing may follow `{last_word}` in its block")
            if line.accept(last_word):
                block.results = line.separated(self._operand)
            elif line.peek().text in ("return", "yield"):
                raise line.error(f"this block ends with `{last_word}`")
            elif not line.accept("pass"):
                self._statement(line)
            line.finish()
        return block

    def _link(self, block: Block, header: Line) -> None:
        if (label := header.tags.get("mirrors")) is not None:
            if label not in self.labels:
                raise header.error(f"no earlier block has `@label={label}`")
            block.mirrors = self.labels[label]
        if "label" in header.tags:
            self.labels[header.tags["label"]] = block

    def _statement(self, line: Line) -> None:
        targets = []
        if line.peek(1).text in (",", ":", "="):
            targets = line.separated(self._target)
            line.expect("=")
        op = self._loop() if line.accept("for") else self._branch() if line.accept("if") else self._other()
        op.results = tuple(
            self._define(line, *pair, op) for pair in zip(targets, syntax.implied_types(op), strict=False)
        )

    def _emit(self, name: str, args: Sequence[Value], attrs: dict[str, Any]) -> Op:
        self.block.ops.append(Op(name, tuple(args), (), (), syntax.default_attributes(name) | attrs, self.site))
        return self.block.ops[-1]

    def _loop(self) -> Op:
        line = self.line
        counter = self._target()
        line.expect("in", "range", "(")
        bounds, attrs = self._arguments()
        if len(bounds) != 2:
            raise line.error("`range` takes a start and a stop")
        carried = line.separated(self._carried) if line.accept("carrying") else []
        op = self._emit("for", [*bounds, *(init for _, init in carried)], attrs)
        params = [
            self._define(line, counter, INT),
            *(self._define(line, target, init.type) for target, init in carried),
        ]
        op.blocks = (self._suite(Block(params)),)
        return op

    def _carried(self) -> tuple[_Target, Value]:
        target = self._target()
        self.line.expect("=")
        return target, self._operand()

    def _branch(self) -> Op:
        condition = self._operand()
        attrs = dict(self.line.separated(self._attribute)) if self.line.accept(",") else {}
        op = self._emit("if", [condition], attrs)
        then, *others = self._regions(op)
        op.blocks = (then, *(others or [Block()]))
        return op

    def _other(self) -> Op:
        op = self._application()
        if self.line.peek().text in ("with", ":"):
            op.blocks = tuple(self._regions(op))
        return op

    def _regions(self, op: Op) -> list[Block]:
        indent, blocks = self.line.indent, [self._region()]
        while self.lines and self.lines[0].indent == indent and self.lines[0].peek().text == "else":
            self._start_line(Block(), op.site).expect("else")
            blocks.append(self._region())
        return blocks

    def _region(self) -> Block:
        targets = self.line.separated(self._target) if self.line.accept("with") else []
        return self._suite(Block([self._define(self.line, target, INT) for target in targets]))

    def _application(self) -> Op:
        if (name := self.line.take("name")) not in OPS:
            raise self.line.error(f"there is no op `{name}`")
        callee = {"callee": self._named_function()} if name == "call" else {}
        self.line.expect("(")
        args, attrs = self._arguments()
        return self._emit(name, args, callee | attrs)

    def _arguments(self) -> tuple[list[Value], dict[str, Any]]:
        args, attrs = [], []
        for _ in self.line.until(")"):
            if self.line.peek(1).text == "=":
                attrs.append(self._attribute())
            else:
                args.append(self._operand())
        return args, dict(attrs)

    def _target(self) -> _Target:
        """A colon that ends the line opens a block, and starts no type."""
        line = self.line
        spelling = line.take("name")
        return _Target(spelling, self._type() if line.peek(1).text and line.accept(":") else None)

    def _define(self, line: Line, target: _Target, implied: Type | None, op: Op | None = None) -> Value:
        if (type_ := target.type or implied) is None:
            raise line.error(f"`{target.spelling}` needs a type")
        value = self.values[target.spelling] = Value(type_, line.name_in(target.spelling), op)
        return value

    def _operand(self) -> Value:
        line = self.line
        (kind, text), following = line.peek(), line.peek(1).text
        if kind == "number" or text in ("True", "False"):
            number = self._datum()
            return self._constant(_LITERALS[type(number)], [number])
        if kind != "name":
            raise line.unexpected("an operand")
        if following == "[" or (following == "(" and text in syntax.TYPES):
            type_ = self._type()
            line.expect("(")
            return self._constant(type_, [self._datum() for _ in line.until(")")])
        if following == "(" or text == "call":
            op = self._application()
            if (implied := syntax.implied_type(op)) is None:
                raise line.error(f"`{op.name}` needs a line of its own, which gives its result a type")
            op.results = (Value(implied, "", op),)
            return op.result
        if text not in self.values:
            raise line.error(f"`{text}` is not defined")
        return self.values[line.take("name")]

    def _constant(self, type_: Type, parts: Sequence[Any]) -> Const:
        try:
            (value,) = [complex(*parts)] if isinstance(type_, Scalar) and type_.kind == "c" else parts
            return Const(type_, value)
        except (OverflowError, TypeError, ValueError):
            raise self.line.error(f"`{', '.join(map(repr, parts))}` is not a constant of type {type_}") from None

    def _type(self) -> Type:
        line = self.line
        if line.accept("list"):
            line.expect("[")
            element = self._type()
            line.expect("]")
            return List(element)
        if line.peek().text not in syntax.TYPES:
            raise line.unexpected("a type")
        type_ = syntax.TYPES[line.take("name")]
        return self._array(type_) if isinstance(type_, Scalar) and line.accept("[") else type_

    def _array(self, element: Scalar) -> Array:
        line, shape, options = self.line, list[int | None](), []
        for _ in line.until("]"):
            if line.peek().text in ("order", "packed", "writable"):
                options.append(self._attribute())
            elif line.peek().text.isdecimal():
                shape.append(int(line.take("number")))
            else:
                line.expect(":")
                shape.append(None)
        return replace(Array(element, tuple(shape), tuple(range(len(shape))), len(shape)), **dict(options))

    def _attribute(self) -> tuple[str, Any]:
        key = self.line.take("name")
        self.line.expect("=")
        return key, self._datum()

    def _datum(self) -> Any:
        line = self.line
        kind, text = line.peek()
        if line.accept("("):
            return tuple(self._datum() for _ in line.until(")"))
        if line.accept("["):
            return [self._datum() for _ in line.until("]")]
        if kind == "number":
            return _number(line.take(kind))
        if kind == "string":
            return line.unquoted(line.take(kind))
        if kind == "symbol":
            if text[1:] not in self.objects:
                raise line.error(f"no object was given for `{text}`")
            return self.objects[line.take(kind)[1:]]
        return syntax.WORDS[line.take(kind)] if text in syntax.WORDS else self._named_function()

    def _named_function(self) -> Function:
        if (spelling := self.line.take("name")) not in self.declared:
            raise self.line.error(f"there is no function `{spelling}`")
        return self.declared[spelling]


def _number(text: str) -> int | float:
    if text.startswith("nan("):
        return float(struct.unpack(">d", bytes.fromhex(text[6:-1]))[0])
    return int(text) if text.lstrip("-").isdecimal() else float(text)
