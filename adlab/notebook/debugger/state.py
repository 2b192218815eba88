"""What the stepper shows of a paused machine: where it is, the values in scope, and the tape."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from adlab.interpreter.machine import Frame, Machine
from adlab.interpreter.memory import Stack
from adlab.ir.core import Const, Op, Role, Value
from adlab.ir.ops import FOREVER
from adlab.ir.types import Tape
from adlab.notebook.views.abridge import code_of
from adlab.notebook.views.links import Data, Item
from adlab.notebook.views.sections import Section, subject
from adlab.notebook.views.stages import IRStage
from adlab.notebook.views.values import brief, in_bytes

_TAPE_ENTRIES = 6
_INNERMOST_CALLS = 8


@dataclass
class _Level:
    """A frame, as its stage shows it."""

    frame: Frame
    section: Section
    path: str

    def is_inside(self, region: Op) -> bool:
        return region is not self.frame.op or self.frame.position != self.frame.bytecode.exits[region]

    def in_scope(self) -> Iterator[Item]:
        """Only these have their values from this trip and this branch."""
        op, body = self.frame.op, self.section.body
        if op is None:
            yield from (*body.params, *(body.ops if self.frame.last >= 0 else ()))
            return
        for block, holder in self.frame.bytecode.enclosing(op):
            yield from block.params
            yield from itertools.takewhile(lambda earlier, last=holder: earlier is not last, block.ops)  # type: ignore[misc]
        yield from op.blocks[0].params if op.blocks and self.is_inside(op) else (op,)

    def trips(self) -> Iterator[str]:
        bytecode, op = self.frame.bytecode, self.frame.op
        for _, loop in reversed(list(bytecode.enclosing(op))) if op else ():
            if loop in bytecode.progress and self.is_inside(loop):
                made, trips = self.frame.registers[bytecode.progress[loop] : bytecode.progress[loop] + 2]
                trip = trips - made if loop.attrs.get("reverse") else made + 1
                counter = loop.blocks[0].params[0]
                position = f" ({counter.name} = {self.frame[counter]})" if counter.name.strip("_") else ""
                yield f"trip {trip:,}{f' of {trips:,}' if trips < FOREVER // 2 else ''}{position}"


class State:
    def __init__(self, machine: Machine, stages: Mapping[str, IRStage]) -> None:
        self._machine, self._stages = machine, stages
        if "program" in stages:
            frames, self._stage = machine.frames, stages["program"]
        else:
            frames = machine.frames[1:] or ([machine.returned] if machine.returned else [])
            is_reverse = bool(frames) and frames[0].bytecode.function is stages["reverse"].root.function
            self._stage = stages["reverse" if is_reverse else "augmented"]
        self._levels: list[_Level] = []
        section, path = self._stage.root, ""
        for frame in frames:
            self._levels.append(_Level(frame, section, path))
            if frame is not frames[-1] and frame.op is not None:
                section, path = self._stage.enter(section, frame.op), f"{path}{self._stage.links.number(frame.op)}/"

    def describe(self) -> Data:
        links, levels = self._stage.links, self._levels
        ops = [(level.path, level.frame.op) for level in levels if level.frame.op]
        span = next((op.site.span for _, op in reversed(ops) if op.site.span), None)
        return {
            "stage": self._stage.name,
            "stack": [[path, links.number(op)] for path, op in ops],
            "returning": bool(levels) and levels[-1].frame.op is None and levels[-1].frame.last >= 0,
            "place": links.place(span),
            "where": f"{links.as_it_was(span)}: `{code_of(span, 44)}`" if span else "",
            "trips": [trip for level in levels[-_INNERMOST_CALLS:] for trip in level.trips()],
            "action": self._action(),
            "values": dict(itertools.chain.from_iterable(map(self._values, levels[-_INNERMOST_CALLS:]))),
            "tape": self._tape(),
        }

    def _values(self, level: _Level) -> Iterator[tuple[str, str]]:
        is_calling = level is not self._levels[-1]
        for item in level.in_scope():
            if not (is_calling and item is level.frame.op) and (text := _shown(level.frame, item)):
                yield f"{level.path}{self._stage.links.number(item)}", text

    def _action(self) -> str:
        if not self._levels:
            return ""
        level = self._levels[-1]
        frame, op, listing = level.frame, level.frame.op, level.section.listing
        name = level.section.function.name
        if op is None:
            results = ", ".join(brief(frame[value], 8) for value in level.section.body.results)
            return f"`{name}` begins." if frame.last < 0 else f"`{name}` returns{f' {results}' if results else ''}."
        if op.blocks and op.site.library_call and op.site.span and not level.is_inside(op):
            return f"{'The reverse of ' if op.site.role is Role.ADJOINT else ''}`{code_of(op.site.span, 44)}` is done."
        if op.name == "if":
            return f"`{listing.brief(op, 40)}` is {frame[op.args[0]]}."
        if op.blocks:
            return f"`{listing.brief(op, 40)}` {'begins a trip' if level.is_inside(op) else 'ends'}."
        operands = [
            f"`{listing.brief(arg, 30)}` = {brief(frame[arg], 8)}"
            for arg in dict.fromkeys(op.args)
            if not isinstance(arg, Const) and not isinstance(arg.type, Tape) and op.name not in ("view", "alloc")
        ]
        outcome = f" gives {', '.join(brief(frame[value], 8) for value in op.results)}" if op.results else ""
        return f"`{listing.brief(op, 30)}`{outcome}{', with ' if operands else ''}{', '.join(operands[:6])}."

    def _tape(self) -> Data:
        values = (value for frame in self._machine.frames for value in frame.registers)
        tape = next((value for value in values if isinstance(value, Stack)), Stack())
        sections = self._stages["augmented"].sections if "augmented" in self._stages else ()
        names = {slot: name for section in sections for slot, name in section.slot_names.items()}
        newest = itertools.islice(tape.newest_first(), _TAPE_ENTRIES)
        return {
            "bytes": tape.size,
            "size": in_bytes(tape.size),
            "newest": [[names.get(pusher.attrs.get("slot"), ""), brief(value)] for value, pusher in newest],
        }


def _shown(frame: Frame, item: Item) -> str:
    values: list[Value] = [value] if (value := subject(item)) else list(item.results) if isinstance(item, Op) else []
    if isinstance(item, Op) and item.name == "for" and not values:
        targets = [op.args[0] for op in item.walk() if op.name in ("store", "accumulate")]
        values = [value for value in item.captures() if value in targets][-1:]
    return ", ".join(brief(frame[value]) for value in values if not isinstance(value.type, Tape))
