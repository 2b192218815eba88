"""Prints IR exactly, in the form that `syntax.py` describes. `printer.py` makes the explorer's looser listing."""

from __future__ import annotations

import itertools
import math
import struct
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from adlab.ir import syntax
from adlab.ir.core import Block, Const, Function, Op, Role, Value
from adlab.ir.types import BOOL, F64, INT, Array, List, Scalar, Type

_TYPE_NAMES = {type_: name for name, type_ in syntax.TYPES.items()}
_MOST_NESTED = 6  # Ops in one operand.
_INDENT = "    "


def to_text(*functions: Function, objects: dict[str, Any] | None = None) -> str:
    """These functions, then all that they name. The Python objects that the text has symbols for go into `objects`."""
    return _Printer(functions, {} if objects is None else objects).text()


def type_text(type_: Type) -> str:
    if isinstance(type_, List):
        return f"list[{type_text(type_.element)}]"
    if not isinstance(type_, Array):
        return _TYPE_NAMES[type_]
    parts = [":" if extent is None else str(extent) for extent in type_.shape]
    usual = {"order": tuple(range(type_.rank)), "packed": type_.rank, "writable": True}
    parts += [f"{key}={getattr(type_, key)}" for key in usual if getattr(type_, key) != usual[key]]
    return f"{_TYPE_NAMES[type_.element]}[{', '.join(parts)}]"


def _float_text(number: float) -> str:
    if not math.isnan(number):
        return repr(number)
    bits = struct.pack(">d", number)
    usual = (text for text in ("nan", "-nan") if struct.pack(">d", float(text)) == bits)
    return next(usual, f"nan(0x{bits.hex()})")


def _shortest(number: float, type_: Scalar) -> float:
    """The float with the fewest digits that rounds to this one in its own precision."""
    short = float(str(type_.dtype.type(number)))
    return short if float(type_.dtype.type(short)) == number else number


class _Tags(NamedTuple):
    role: Role = Role.PRIMAL
    on_arrays: bool = False

    @staticmethod
    def of(op: Op) -> _Tags:
        return _Tags(op.site.role, op.site.is_on_arrays)

    def text(self, around: _Tags) -> str:
        role = f" @{self.role.value}" if self.role is not around.role else ""
        return role + ("" if self.on_arrays == around.on_arrays else " @arrays" if self.on_arrays else " @scalars")


class _Names:
    """Gives each thing a spelling of its own, from which the parser can tell its name."""

    def __init__(self) -> None:
        self._spelled: dict[Hashable, str] = {}
        self._uses: Counter[str] = Counter()

    def __call__(self, thing: Value | Function) -> str:
        if thing not in self._spelled:
            name, earlier = thing.name, self._uses[thing.name]
            self._uses[name] += 1
            stem = name if syntax.IDENTIFIER.fullmatch(name) and name not in syntax.KEYWORDS else f"%{name!r}"
            self._spelled[thing] = f"%{earlier + 1}" if not name else f"{stem}.{earlier}" if earlier else stem
        return self._spelled[thing]


class _Printer:
    def __init__(self, functions: Sequence[Function], objects: dict[str, Any]) -> None:
        self.functions = _with_all_named(functions)
        self.objects, self.symbols = objects, {id(thing): name for name, thing in objects.items()}
        self.function_name, self.name = _Names(), _Names()
        for function in self.functions:
            self.function_name(function)
        blocks = [block for function in self.functions for block in _blocks(function.body)]
        self.uses = Counter(value for block in blocks for value in block.results)
        self.uses.update(arg for block in blocks for op in block.ops for arg in op.args)
        mirrored = {block.mirrors: None for block in blocks if block.mirrors is not None}
        self.labels = {block: k for k, block in enumerate((block for block in blocks if block in mirrored), 1)}
        self.nested: set[Op] = set()

    def text(self) -> str:
        return "\n".join("".join(f"{line}\n" for line in self._function(f)) for f in self.functions)

    def _function(self, function: Function) -> Iterator[str]:
        body = function.body
        if body.mirrors is None:
            self.name = _Names()
        roles = {op.site.role for op in body.ops}
        role = Role.ADJOINT if Role.ADJOINT in roles and Role.PRIMAL not in roles else Role.PRIMAL
        tags = _Tags(role, {op.site.is_on_arrays for op in body.ops} == {True})
        attrs = {key: value for key in syntax.FUNCTION_ATTRIBUTES if (value := getattr(function, key))}
        parts = [*(self._definition(param, None) for param in body.params), *self._attributes(attrs)]
        yield f"def {self.function_name(function)}({', '.join(parts)}):{tags.text(_Tags())}{self._links(body)}"
        yield from self._suite(body, tags, _INDENT, "return")

    def _links(self, block: Block) -> str:
        label = f" @label={self.labels[block]}" if block in self.labels else ""
        return label + (f" @mirrors={self.labels.get(block.mirrors, 0)}" if block.mirrors is not None else "")

    def _suite(self, block: Block, tags: _Tags, indent: str, last_word: str = "yield") -> Iterator[str]:
        for op in self._statements(block, tags):
            yield from self._statement(op, tags, indent)
        if block.results:
            yield f"{indent}{last_word} {', '.join(map(self._operand, block.results))}"
        elif not block.ops:
            yield f"{indent}pass"

    def _statements(self, block: Block, tags: _Tags) -> list[Op]:
        """The ops that get a line. One that runs just before its only reader goes inside that instead."""
        lines: list[tuple[Op, int]] = []

        def take_operands(args: Sequence[Value], reader: _Tags) -> int:
            total = 0
            for arg in reversed(args):
                if lines and lines[-1][0] is arg.op and lines[-1][1] <= _MOST_NESTED and self._may_nest(arg.op, reader):
                    self.nested.add(arg.op)
                    total += lines.pop()[1]
            return total

        for op in block.ops:
            size = 1 + take_operands(op.args, _Tags.of(op))
            lines.append((op, size))
        take_operands(block.results, tags)
        return [op for op, _ in lines]

    def _may_nest(self, op: Op, reader: _Tags) -> bool:
        if op.blocks or len(op.results) != 1 or op.result.name or self.uses[op.result] != 1:
            return False
        return op.result.type == syntax.implied_type(op) and _Tags.of(op) == reader

    def _statement(self, op: Op, around: _Tags, indent: str) -> Iterator[str]:
        tags, targets = _Tags.of(op), ", ".join(map(self._definition, op.results, syntax.implied_types(op)))
        start = f"{indent}{targets} = " if targets else indent
        if not op.blocks:
            yield f"{start}{self._application(op)}{tags.text(around)}"
            return
        first, *others = op.blocks
        yield f"{start}{self._header(op)}:{tags.text(around)}{self._links(first)}"
        yield from self._suite(first, tags, indent + _INDENT)
        for block in others:
            if op.name != "if" or block.ops or block.results or self._links(block):
                yield f"{indent}else{self._parameters(block)}:{self._links(block)}"
                yield from self._suite(block, tags, indent + _INDENT)

    def _header(self, op: Op) -> str:
        if op.name == "if":
            return f"if {self._arguments(op.args, op.attrs)}"
        if op.name != "for":
            return self._application(op) + self._parameters(op.blocks[0])
        counter, *params = op.blocks[0].params
        header = f"for {self.name(counter)} in range({self._arguments(op.args[:2], _shown_attributes(op))})"
        pairs = zip(params, op.args[2:], strict=True)
        carried = ", ".join(f"{self._definition(param, init.type)} = {self._operand(init)}" for param, init in pairs)
        return f"{header} carrying {carried}" if carried else header

    def _parameters(self, block: Block) -> str:
        return " with " + ", ".join(self._definition(param, INT) for param in block.params) if block.params else ""

    def _definition(self, value: Value, implied: Type | None) -> str:
        return self.name(value) if value.type == implied else f"{self.name(value)}: {type_text(value.type)}"

    def _application(self, op: Op) -> str:
        attrs = _shown_attributes(op)
        name = f"call {self.function_name(attrs.pop('callee'))}" if op.name == "call" else op.name
        return f"{name}({self._arguments(op.args, attrs)})"

    def _arguments(self, args: Sequence[Value], attrs: Mapping[str, Any]) -> str:
        return ", ".join([*map(self._operand, args), *self._attributes(attrs)])

    def _operand(self, value: Value) -> str:
        if isinstance(value, Const):
            return self._constant(value.value, value.type)
        return self._application(value.op) if value.op is not None and value.op in self.nested else self.name(value)

    def _constant(self, value: Any, type_: Type) -> str:
        if type_ in (BOOL, INT, F64):
            return self._datum(value)
        parts = [value]
        if isinstance(type_, Scalar) and type_.is_inexact:
            parts = [_shortest(x, type_.real) for x in ((value.real, value.imag) if type_.kind == "c" else parts)]
        return f"{type_text(type_)}({', '.join(map(self._datum, parts))})"

    def _attributes(self, attrs: Mapping[str, Any]) -> list[str]:
        return [f"{key}={self._datum(value, key)}" for key, value in attrs.items()]

    def _datum(self, value: Any, key: str = "object") -> str:
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if type(value) is float:
            return _float_text(value)
        if type(value) in (tuple, list):
            items = ", ".join(map(self._datum, value))
            return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
        if isinstance(value, Function | syntax.KnownRule):
            return self.function_name(value if isinstance(value, Function) else value.function)
        return f"${self._symbol(value, key)}"

    def _symbol(self, thing: Any, key: str) -> str:
        if id(thing) not in self.symbols:
            hints = (getattr(thing, "__name__", None), getattr(thing, "name", None), key)
            stem = next(hint for hint in hints if isinstance(hint, str) and syntax.IDENTIFIER.fullmatch(hint))
            spellings = itertools.chain([stem], (f"{stem}.{k}" for k in itertools.count(1)))
            name = self.symbols[id(thing)] = next(name for name in spellings if name not in self.objects)
            self.objects[name] = thing
        return self.symbols[id(thing)]


def _shown_attributes(op: Op) -> dict[str, Any]:
    """Types are compared too, since an `axis` of 0 equals False."""
    defaults = {key: (type(value), value) for key, value in syntax.default_attributes(op.name).items()}
    return {key: value for key, value in op.attrs.items() if (type(value), value) != defaults.get(key)}


def _blocks(body: Block) -> list[Block]:
    return [body, *(block for op in body.walk() for block in op.blocks)]


def _with_all_named(functions: Sequence[Function]) -> list[Function]:
    found = list(dict.fromkeys(functions))
    for function in found:
        data = [getattr(function, key) for key in syntax.FUNCTION_ATTRIBUTES]
        data += [value for op in function.body.walk() for value in op.attrs.values()]
        found += [named for named in dict.fromkeys(_functions_in(data)) if named not in found]
    return found


def _functions_in(data: Iterable[Any]) -> Iterator[Function]:
    for value in data:
        if isinstance(value, Function | syntax.KnownRule):
            yield value if isinstance(value, Function) else value.function
        elif type(value) in (tuple, list):
            yield from _functions_in(value)
