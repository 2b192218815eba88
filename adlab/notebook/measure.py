"""The tape's slots, and the bytes that each really took: the forward pass is run, and its pushes counted."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.ad.tape import Slot
from adlab.ir.core import Op
from adlab.ir.interpreter import AtExit, Hook, Machine, Watch
from adlab.ir.routine import Registers, Routine
from adlab.ir.types import is_reference
from adlab.notebook.abridge import code_of
from adlab.notebook.links import Data
from adlab.notebook.recording import Recording
from adlab.notebook.remarks import readers, why_stored
from adlab.notebook.sections import Section
from adlab.notebook.timeline import SLICE, always
from adlab.notebook.values import in_bytes

if TYPE_CHECKING:
    from adlab.notebook.stages import IRStage

_SECONDS_FOR_TEXT = 5.0


class TapeMeter:
    """An array on the tape is charged to the first slot that holds it. The caller's arrays cost nothing."""

    def __init__(self, recording: Recording, stage: IRStage) -> None:
        self._recording, self._stage = recording, stage
        self._slots = [(section, slot) for section in stage.sections for slot in section.slot_names]
        self._counts: dict[Slot, list[int]] = {}
        self._held: Counter[Slot] = Counter()
        self._seen: set[int] = set()
        self._machine: Machine | None = None
        self._watch = Watch(self._hook_for)
        self.done = not self._slots or recording.result is None

    def work(self, seconds: float) -> None:
        if self.done:
            return
        if self._machine is None:
            self._machine = self._recording.machine()
            self._seen.update(map(id, _buffers(self._machine.arguments)))
        machine, deadline = self._machine, time.perf_counter() + seconds
        while not self.done and time.perf_counter() < deadline:
            self.done = machine.run(machine.clock + SLICE, self._watch) or machine.results is not None
        if self.done:
            self._machine = None

    def _hook_for(self, routine: Routine, position: int) -> Hook | None:
        op = routine.ops[position]
        if op is not None and op.name == "tape_bytes":
            return always
        if op is not None and op.name == "for":
            return self._count_trips(routine, op)
        if op is None or op.name != "push" or "slot" not in op.attrs or _is_once_a_trip(routine, op):
            return None
        slot, pushed = op.attrs["slot"], routine.register(op.args[1])
        count = self._counts.setdefault(slot, [0])

        def count_push(_: Registers, __: int) -> None:
            count[0] += 1

        def weigh_push(registers: Registers, _: int) -> None:
            count[0] += 1
            for buffer in _buffers([registers[pushed]]):
                if id(buffer) not in self._seen:
                    self._seen.add(id(buffer))
                    self._held[slot] += buffer.nbytes

        return weigh_push if is_reference(slot.value.type) else count_push

    def _count_trips(self, routine: Routine, loop: Op) -> Hook:
        pushes = [op for op in loop.blocks[0].ops if op.name == "push" and "slot" in op.attrs]
        counts = [self._counts.setdefault(op.attrs["slot"], [0]) for op in pushes if _is_once_a_trip(routine, op)]

        def add_trips(registers: Registers, _: int) -> None:
            for count in counts:
                count[0] += registers[routine.progress[loop]]

        return AtExit(routine.exits[loop], add_trips)

    def _describe_slot(self, section: Section, slot: Slot) -> Data:
        (count,), links = self._counts.get(slot, [0]), self._stage.links
        item = slot.value.op or slot.value
        span, size = section.span(item), count * slot.bytes_each + self._held[slot]
        if slot.value.op is None and (update := _update(slot)) is not None:
            span = update.site.span or span
        return {
            "item": links.number(item),
            "name": section.slot_names[slot],
            "code": code_of(span, 30) if span and not slot.value.name else "",
            "function": section.function.name,
            "type": str(slot.value.type),
            "count": count,
            "bytes": size,
            "size": in_bytes(size),
            "place": links.place(span),
            "where": f"line {span.file_line}" if span else "",
            "readers": readers(slot),
            "reason": slot.reason,
        }

    def describe(self) -> Data:
        result = self._recording.result
        return {
            "done": self.done,
            "ran": result is not None,
            "peak": in_bytes(result.tape_bytes if result else 0),
            "slots": [self._describe_slot(section, slot) for section, slot in self._slots],
        }

    def text(self) -> str:
        if not self._slots:
            return "The tape is empty: all that the reverse pass reads is an argument, or is recomputed."
        self.work(_SECONDS_FOR_TEXT)
        described = self.describe()
        lines = [f"At its peak the tape holds {described['peak']}."] if described["ran"] else []
        if not self.done:
            lines.append("The run is too long to count in full, so these counts are too low.")
        for (section, slot), row in zip(self._slots, described["slots"], strict=True):
            measured = f" x {row['count']:,} = {row['size']}" if described["ran"] else ""
            place = ", ".join(filter(None, (row["function"], row["where"])))
            lines += ["", f"{row['name']}: {row['type']}{measured}  ({place})", f"    {why_stored(section, slot)}"]
        return "\n".join(lines).lstrip()


def _is_once_a_trip(routine: Routine, push: Op) -> bool:
    """Such pushes are counted by their loop's trips, which is quicker than one by one."""
    around = [op.name for _, op in routine.enclosing(push)]
    return around[1:2] == ["for"] and not is_reference(push.args[1].type)


def _update(slot: Slot) -> Op | None:
    """For a variable that a loop carries, the op that gives it its next value."""
    position = slot.block.params.index(slot.value) - 1
    return slot.block.results[position].op if slot.loops else None


def _buffers(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from _buffers(value)
        elif isinstance(value, np.ndarray) and value.base is not None:
            yield value.base
