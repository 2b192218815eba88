"""Travel to any moment of a run. Going back means going forward from a checkpoint.

The long methods are generators that yield every few milliseconds, so that the kernel stays responsive.
"""

from __future__ import annotations

import sys
from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from adlab.interpreter.bytecode import Registers
from adlab.interpreter.machine import Machine, Watch

T = TypeVar("T")
Job: TypeAlias = Generator[None, None, T]

SLICE = 20_000
END = sys.maxsize - 1
_MOST_CHECKPOINTS = 96
_MOST_BYTES = 2**27


@dataclass
class _Checkpoint:
    machine: Machine
    size: int


class Timeline:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.furthest = 0
        self.length: int | None = None
        """Known once some run has reached the end."""
        self._checkpoints = [_Checkpoint(*machine.fork())]
        self._spacing = SLICE
        self._nearby = self._checkpoints[0].machine

    def advance(self, machine: Machine, until: int, watch: Watch | None = None) -> Job[bool]:
        """True if the watch paused it."""
        while machine.results is None and machine.clock < until:
            paused = machine.run(min(until, machine.clock + SLICE), watch)
            self._note(machine)
            if paused:
                return True
            yield
        return False

    def _note(self, machine: Machine) -> None:
        self.furthest = max(self.furthest, machine.clock)
        if machine.results is not None:
            self.length = machine.clock
        if machine.clock >= self._checkpoints[-1].machine.clock + self._spacing:
            self._checkpoints.append(_Checkpoint(*machine.fork()))
            if len(self._checkpoints) > _MOST_CHECKPOINTS or sum(c.size for c in self._checkpoints) > _MOST_BYTES:
                self._checkpoints, self._spacing = self._checkpoints[::2], 2 * self._spacing

    def before(self, clock: int) -> Machine:
        """A new machine, at the last saved moment that is not after `clock`."""
        saved = [self._nearby, self.machine, *(checkpoint.machine for checkpoint in self._checkpoints)]
        return max((machine for machine in saved if machine.clock <= clock), key=lambda m: m.clock).fork()[0]

    def seek(self, clock: int) -> Job[None]:
        self.machine = self.before(clock)
        yield from self.advance(self.machine, clock)

    def survey(self) -> Job[None]:
        """Find the length, and leave checkpoints all along, without moving."""
        yield from self.advance(self.before(END), END)

    def retreat(self, stops: Watch) -> Job[None]:
        """Back to the last moment at which the watch would have paused, or to the start."""
        now, reach, found = self.machine.clock, 256, 0
        while not found and now > 1:
            start = max(0, now - reach)
            scout = self.before(start)
            yield from self.advance(scout, start - 4096)
            self._nearby = scout.fork()[0]  # The next steps back start from here.
            yield from self.advance(scout, start)
            while (yield from self.advance(scout, now - 1, stops)):
                found = scout.clock
            now, reach = start + 1, reach * 8
        yield from self.seek(found)


def always(_: Registers, __: int) -> bool:
    return True
