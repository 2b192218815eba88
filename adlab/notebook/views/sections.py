"""One function as one stage shows it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from adlab.ad.context import Derivative
from adlab.ad.tape import Slot
from adlab.cache.relinking import original
from adlab.ir.core import Const, Function, Op, Role, Value
from adlab.ir.printer import Listing, default_name, title
from adlab.ir.source import Span
from adlab.ir.types import BOOL, Scalar, Tape
from adlab.notebook.views.abridge import code_of
from adlab.notebook.views.links import Item

_FEEDS_ONLY_ITS_VALUE = {"load": slice(0, 1), "view": slice(0, 1), "alloc": slice(0), "tabulate": slice(0)}


@dataclass(frozen=True)
class Remark:
    """What a stage says of an item. `look` picks its style, and `chain` are items to light up with it."""

    look: str = "plain"
    caption: str = ""
    note: str = ""
    comment: str = ""
    chain: list[Item] = field(default_factory=list)


class Section:
    """`derivative` is None for a function that needed none."""

    def __init__(self, function: Function, derivative: Derivative | None = None, types: bool = False) -> None:
        self.function, self.derivative, self._types = function, derivative, types
        self.body = original(function).body

    @cached_property
    def listing(self) -> Listing:
        return Listing(original(self.function), self._types, self._slot_hints())

    @cached_property
    def slot_names(self) -> Mapping[Slot, str]:
        """One name for a stored value, in the augmented primal and the reverse code alike."""
        names: dict[Slot, str] = {}
        earlier: Counter[str] = Counter()
        for slot in self.derivative.tape.slots if self.derivative else ():
            maker = slot.value.op
            made = "" if maker is None else "_total" if maker.name == "for" else f"_{maker.name}"
            if maker is not None and maker.attrs.get("breaks") and slot.value is maker.results[-1]:
                made = "_stop"
            stem = default_name(slot.value) or f"saved{made}"
            names[slot] = f"{stem}_{earlier[stem]}" if earlier[stem] and not slot.value.name else stem
            earlier[stem] += 1
        return names

    def slot_of(self, op: Op) -> Slot | None:
        """The slot of this function's tape that a push or a pop moves."""
        return op.attrs["slot"] if op.attrs.get("slot") in self.slot_names else None

    def result_shadows(self, call: Op) -> list[Value]:
        """For the reverse of a call, the shadows of its results. The callee finds them on the tape."""
        forward: Op | None = call
        while forward is not None and forward.site.role is Role.ADJOINT:
            forward = forward.site.origin
        if forward is None or forward is call:
            return []
        pops = (op for op in self._ops if op.name == "pop" and (slot := self.slot_of(op)) and slot.value.op is forward)
        return [pop.result for pop in pops]

    def _slot_hints(self) -> dict[Value, str]:
        hints = {slot.value: name for slot, name in self.slot_names.items()}
        for op in self.body.walk():
            if slot := self.slot_of(op):
                hints[op.results[0] if op.results else op.args[1]] = self.slot_names[slot]
        return hints

    @cached_property
    def owners(self) -> Mapping[Value, Op | None]:
        """Each parameter, and the loop that it belongs to."""
        inner = {param: op for op in self.body.walk() for block in op.blocks for param in block.params}
        return dict.fromkeys(self.body.params) | inner

    def items(self) -> Iterator[Item]:
        yield from self.owners
        yield from self.body.walk()

    def span(self, item: Item) -> Span | None:
        op = item if isinstance(item, Op) else item.op or self.owners.get(item)
        return op.site.span if op else None

    def name(self, item: Item, limit: int = 52) -> str:
        """The item in a few characters of code."""
        value = subject(item)
        if isinstance(item, Op) and (value is None or not value.name):
            span = item.site.span if item.site.role is Role.PRIMAL else None
            return code_of(span, limit) if span else self._brief(item)
        assert value is not None
        return value.name or self.listing.names.get(value, "")

    def _brief(self, op: Op) -> str:
        return self.listing.brief(op, 40) if op in self._ops else title(op)

    @cached_property
    def _ops(self) -> set[Op]:
        return set(self.body.walk())

    @cached_property
    def plumbing(self) -> set[Item]:
        """What a picture is clearer without: checks, and the arithmetic of subscripts and shapes."""
        body = self.body
        wanted: set[Value] = {*body.results, *(slot.value for slot in self.slot_names)}
        wanted.update(result for op in body.walk() for block in op.blocks for result in block.results)
        hidden: set[Item] = set()
        for op in reversed(list(body.walk())):
            is_optional = op.effects.is_pure or op.name in ("length", "load")
            if op.name in ("check", "record_tape_peak", "tape_bytes") or (
                is_optional and wanted.isdisjoint(op.results)
            ):
                hidden.add(op)
            else:
                wanted.update(data_operands(op))
                if op.name in ("dim", "stride", "index", "broadcast_index") or _is_widening(op):
                    hidden.add(op)
        counters = {op.blocks[0].params[0] for op in body.walk() if op.name == "for"}
        counters.update(param for op in body.walk() if op.name == "tabulate" for param in op.blocks[0].params)
        return hidden | (counters - wanted) | {param for param in body.params if isinstance(param.type, Tape)}


def subject(item: Item) -> Value | None:
    """The value that an item makes or moves, if there is just one."""
    if isinstance(item, Value):
        return item
    if item.effects.changes_first and not item.results:
        return item.args[0 if item.name == "matmul" else -1]
    return item.results[0] if len(item.results) == 1 else None


def data_operands(op: Op) -> list[Value]:
    """The operands that are not subscripts, extents or the tape."""
    if op.name in ("store", "accumulate"):
        args: tuple[Value, ...] = (op.args[0], op.args[-1])
    elif op.name in ("dim", "stride"):
        args = ()
    else:
        args = op.args[slice(2, None) if op.name == "for" else _FEEDS_ONLY_ITS_VALUE.get(op.name, slice(None))]
    return [arg for arg in args if not isinstance(arg, Const) and not isinstance(arg.type, Tape)]


def _is_widening(op: Op) -> bool:
    source = op.args[0].type if op.name == "cast" else None
    return isinstance(source, Scalar) and not source.is_inexact and source is not BOOL
