"""A tape that can be read many times: one list for each type of value, read by cursor instead of popped.

The result is plain IR, so it can be differentiated again. The forward pass also notes each shadow that it makes,
so that a later reverse pass can start from zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from adlab.ad.buffers import like, repeat
from adlab.ad.context import Derivative
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Op, Role, Value
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import INT, TAPE, Array, List, Scalar, Type, is_reference


class Holds(Enum):
    VALUES = "tape"
    SHADOWS = "d_tape"
    TO_CLEAR = "shadows"


class Column(NamedTuple):
    element: Type
    holds: Holds


class _Part(NamedTuple):
    """One half of a derivative. The calls in a checkpoint's halves undo themselves, and so are left as they are."""

    takes_tape: bool
    is_forward: bool
    is_checkpoint: bool


class Columns:
    """The functions of a derivative, and `extra` ones of the forward pass, with lists in place of their tape."""

    def __init__(self, derivative: Derivative, extra: Sequence[Function]) -> None:
        self.parts = dict.fromkeys(extra, _Part(takes_tape=False, is_forward=True, is_checkpoint=False))
        self._shadows: set[Value] = set()
        self.has_rules = False
        """Whether the reverse pass calls a primitive's pullback."""
        self._gather(derivative, is_checkpoint=False)
        own = {f: [c for op in f.body.walk() if (c := self.column_of(f, op))] for f in self.parts}
        self.all = list(dict.fromkeys(column for columns in own.values() for column in columns))
        self.needs = {f: list(dict.fromkeys(c for g in self._reachable(f) for c in own[g])) for f in self.parts}
        self.copies = {function: replace(function) for function in self.parts}
        for function, copy in self.copies.items():
            copy.body = _Lister(self, function).whole()

    @property
    def has_checkpoints(self) -> bool:
        return any(part.is_checkpoint for part in self.parts.values())

    def _gather(self, derivative: Derivative, is_checkpoint: bool) -> None:
        if derivative.augmented in self.parts:
            return
        self.parts[derivative.augmented] = _Part(0 in derivative.augmented_takes, True, is_checkpoint)
        self.parts[derivative.reverse] = _Part(0 in derivative.reverse_takes, False, is_checkpoint)
        forward = derivative.tape.forward
        self._shadows.update(forward.shadows.values())
        self.has_rules |= any(op.name == "call" for op in forward.kept)
        for op, inner in () if is_checkpoint else forward.calls.items():
            self._gather(inner.derivative, op.site.origin is not None and "checkpoint" in op.site.origin.attrs)

    def _reachable(self, function: Function) -> list[Function]:
        found = [function]
        for reached in found:
            callees = () if self.parts[reached].is_checkpoint else reached.callees()
            found += [callee for callee in callees if callee in self.parts and callee not in found]
        return found

    def column_of(self, function: Function, op: Op) -> Column | None:
        part = self.parts[function]
        if op.name in ("push", "pop") and part.takes_tape and op.args[0] is function.body.params[0]:
            value = op.attrs["slot"].value
            is_shadow = value in self._shadows or (value.op is not None and value.op.site.role is Role.SHADOW)
            holds = Holds.SHADOWS if is_shadow and is_reference(value.type) else Holds.VALUES
            return Column(_any_layout(value.type), holds)
        if part.is_forward and op.site.role is Role.SHADOW and op.name in ("alloc", "new_list"):
            type_ = op.result.type
            if isinstance(type_, Array):
                return Column(_flat(type_.element), Holds.TO_CLEAR)
            if isinstance(type_, List) and isinstance(type_.element, Scalar):
                return Column(type_, Holds.TO_CLEAR)
        return None

    def call(
        self, b: Builder, function: Function, args: Sequence[Value], lists: dict[Column, Value], cursors: Value | None
    ) -> list[Value]:
        """`args` leave out the tape. Only the reverse pass has `cursors`, one for each of `all`."""
        extra = [*(lists[column] for column in self.needs[function]), *([cursors] if cursors else [])]
        types = [result.type for result in function.body.results]
        return list(b.emit("call", [*args, *extra], types, callee=self.copies[function]).results)

    def new_lists(self, b: Builder) -> dict[Column, Value]:
        lists = {column: b.emit("new_list", [], [List(column.element)]).result for column in self.all}
        for column, items in lists.items():
            items.name = column.holds.value
        return lists

    def rewound(self, b: Builder, lists: dict[Column, Value]) -> Value:
        """New cursors, at the ends."""
        cursors = b.alloc(INT, [len(self.all)])
        cursors.name = "cursors"
        for k, column in enumerate(self.all):
            length = b.length(lists[column])
            with b.acting_as(Role.SHADOW):
                b.store(cursors, [k], length)
        return cursors


class _Lister(Rewriter):
    def __init__(self, columns: Columns, function: Function) -> None:
        super().__init__()
        self.columns, self.function, self.part = columns, function, columns.parts[function]
        self.tape = function.body.params[0] if self.part.takes_tape else None
        self.lists = {column: Value(List(column.element), column.holds.value) for column in columns.needs[function]}
        self.cursors = None if self.part.is_forward else Value(Array(INT, (len(columns.all),), (0,), 1), "cursors")

    def whole(self) -> Block:
        body = self.function.body
        own = like(body.params)
        params = [*own[self.part.takes_tape :], *self.lists.values(), *([self.cursors] if self.cursors else [])]
        with self.b.inside(Block(params)) as block:
            if self.tape is not None and self.part.is_checkpoint:
                own[0] = self.b.emit("new_tape", [], [TAPE]).result
            block.results = self.splice(body, own)
        return block

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, column = self.b, self.columns.column_of(self.function, op)
        if op.name == "call" and op.attrs["callee"] in self.columns.parts and not self.part.is_checkpoint:
            args = self.values(arg for arg in op.args if arg is not self.tape)
            return self.columns.call(b, op.attrs["callee"], args, self.lists, self.cursors)
        if column is None:
            return self.copy(op)
        if op.name == "push":
            return b.emit("push", [self.lists[column], self.value(op.args[1])], **op.attrs).results
        if op.name == "pop":
            assert self.cursors is not None
            at = [self.columns.all.index(column)]
            with b.acting_as(Role.SHADOW):  # No other integers have this role, so a cursor can stay in a register.
                position = b.op("sub", b.load(self.cursors, at), 1)
                b.store(self.cursors, at, position)
            return b.emit("load", [self.lists[column], position], [op.result.type], **op.attrs).results
        (shadow,) = self.copy(op)
        if isinstance(column.element, Array):
            b.emit("push", [self.lists[column], b.view(shadow, 0, [b.product(b.shape(shadow))], [1], column.element)])
        else:
            b.emit("push", [self.lists[column], shadow])
        return [shadow]


def lengths_of(b: Builder, lists: Value) -> Value:
    lengths = b.emit("new_list", [], [List(INT)]).result
    repeat(b, b.length(lists), lambda k: b.emit("push", [lengths, b.length(b.load(lists, [k]))]))
    return lengths


def clear(b: Builder, shadows: Value, lengths: Value | None) -> None:
    """Make each shadow as the forward pass left it. A reverse pass changes the `lengths` of lists too."""

    def clear_one(k: Value) -> None:
        shadow = b.load(shadows, [k])
        assert isinstance(shadow.type, Array | List)
        zero = Const(shadow.type.element, 0)
        if lengths is None:
            repeat(b, b.dim(shadow, 0), lambda i: b.store(shadow, [i], zero))
        else:
            repeat(b, b.length(shadow), lambda _: b.emit("pop", [shadow], [zero.type]))
            repeat(b, b.load(lengths, [k]), lambda _: b.emit("push", [shadow, zero]))

    with b.acting_as(Role.SHADOW):
        repeat(b, b.length(shadows), clear_one)


def _flat(element: Scalar) -> Array:
    return Array(element, (None,), (0,), 1)


def _any_layout(type_: Type) -> Type:
    if isinstance(type_, List):
        return List(_any_layout(type_.element))
    return Array.strided(type_.element, type_.rank) if isinstance(type_, Array) else type_
