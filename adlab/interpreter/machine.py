"""Runs IR one instruction at a time: for stepping with real values, and as a second opinion on native code."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from adlab.interpreter.bytecode import FRAME_CHANGED, Bytecode, Instruction, Registers
from adlab.interpreter.compiled_loop import CompiledLoop, can_compile
from adlab.interpreter.memory import Copier, copy_values
from adlab.interpreter.semantics import as_held, as_plain
from adlab.ir.core import Function, Op, Value
from adlab.ir.ops import HostCall
from adlab.ir.types import Tape, is_reference

_SHORTEST_SPRINT = 3

Host: TypeAlias = Callable[[HostCall, list[Any]], Any]
"""Answers the calls into Python. A fork gets a shallow copy of it."""
Hook: TypeAlias = Callable[[Registers, int], bool | None]
"""Runs after an instruction, given the registers and the next position. True pauses the machine."""


@dataclass(slots=True)
class Frame:
    """`last` is the position of the instruction that ran last, and -1 on entry."""

    bytecode: Bytecode
    registers: Registers
    position: int = 0
    last: int = -1

    @property
    def op(self) -> Op | None:
        return self.bytecode.ops[self.last]

    def __getitem__(self, value: Value) -> Any:
        return self.registers[self.bytecode.register(value)]


class _Pause(Exception):
    pass


class _InCompiledLoop(Exception):
    pass


@dataclass(frozen=True)
class AtExit:
    """A hook for a loop's instructions that runs only when the loop ends, and so does not slow its trips."""

    exit: int
    hook: Hook

    def __call__(self, registers: Registers, following: int) -> bool | None:
        return following == self.exit and self.hook(registers, following)


class Watch:
    """Hooks on chosen instructions. The others run at full speed."""

    def __init__(self, hook_for: Callable[[Bytecode, int], Hook | None]) -> None:
        self._hook_for = hook_for
        self._code: dict[Bytecode, list[Instruction]] = {}

    def code(self, bytecode: Bytecode) -> list[Instruction]:
        if bytecode not in self._code:
            hooks = [self._hook_for(bytecode, position) for position in range(len(bytecode.code))]
            code = self._code[bytecode] = list(map(_hooked, bytecode.code, hooks))
            for compiled in _compiled_loops(bytecode):
                last = compiled.start + compiled.length - 1
                if not any(hooks[compiled.start : last]) and isinstance(hooks[last], AtExit | None):
                    code[last] = _then_compiled(code[last], compiled)
        return self._code[bytecode]


@lru_cache(maxsize=64)
def _compiled_loops(bytecode: Bytecode) -> list[CompiledLoop]:
    return [CompiledLoop(bytecode, loop) for loop in bytecode.progress if can_compile(loop)]


def _then_compiled(repeat: Instruction, compiled: CompiledLoop) -> Instruction:
    def run(registers: Registers) -> int:
        following = repeat(registers)
        if compiled.room(registers) >= _SHORTEST_SPRINT:
            raise _InCompiledLoop(compiled)
        return following

    return run


def _hooked(instruction: Instruction, hook: Hook | None) -> Instruction:
    if hook is None:
        return instruction

    def run(registers: Registers) -> int:
        following = instruction(registers)
        if hook(registers, following):
            raise _Pause(following)
        return following

    return run


def _call_now(call: HostCall, args: list[Any]) -> Any:
    return call.run(*args)


class Machine:
    """One run of a function, on copies of its arguments. `clock` counts the instructions that have run."""

    def __init__(
        self,
        function: Function,
        args: Sequence[Any],
        host: Host = _call_now,
        translate: Callable[[Function], Bytecode] = Bytecode,
    ) -> None:
        self.clock = 0
        self.frames: list[Frame] = []
        self.returned: Frame | None = None
        """The frame of the call that ended last."""
        self.results: list[Any] | None = None
        self._host, self._unwatched = host, Watch(lambda *_: None)
        self._bytecodes = {callee: translate(callee) for callee in function.reachable()}
        pushes = (op for bytecode in self._bytecodes.values() for op in bytecode.body.walk() if op.name == "push")
        self._tapes_hold_references = any(
            isinstance(op.args[0].type, Tape) and is_reference(op.args[1].type) for op in pushes
        )
        self.enter(function, _adopt(args, self._bytecodes[function].body.params), 0)

    @property
    def arguments(self) -> list[Any]:
        """The machine's own copies, as the run has left them so far."""
        root = self.frames[0]
        return [root.registers[k] for k in root.bytecode.params]

    def run(self, until: int = sys.maxsize - 1, watch: Watch | None = None) -> bool:
        """Go on until the clock reads `until` or the function returns. True if a hook paused it first."""
        with np.errstate(all="ignore"):
            while self.results is None and self.clock < until:
                if self._run_frame(self.frames[-1], until, watch):
                    return True
        return False

    def _run_frame(self, frame: Frame, until: int, watch: Watch | None) -> bool:
        code = (watch or self._unwatched).code(frame.bytecode)
        registers, position, last, paused = frame.registers, frame.position, frame.last, False
        try:
            for self.clock in range(self.clock + 1, until + 1):  # noqa: B020  (Hooks read the clock.)
                last = position
                position = code[position](registers)
                if position < 0:
                    break
        except _Pause as pause:
            position, paused = pause.args[0], True
        except _InCompiledLoop as signal:
            compiled: CompiledLoop = signal.args[0]
            trips = min(compiled.room(registers), (until - self.clock) // compiled.length)
            compiled.run(registers, trips)
            position, self.clock = compiled.start, self.clock + trips * compiled.length
        frame.last = last
        if position != FRAME_CHANGED:
            frame.position = position
        return paused

    def fork(self) -> tuple[Machine, int]:
        """An independent machine in the same state, and the bytes that it took."""
        twin, copier = copy.copy(self), Copier(self._tapes_hold_references)

        def fork_frame(frame: Frame) -> Frame:
            return replace(frame, registers=[twin, *map(copier, frame.registers[1:])])

        twin._host = copy.copy(self._host)
        twin.frames = list(map(fork_frame, self.frames))
        twin.returned = self.returned and fork_frame(self.returned)
        twin.results = self.results and list(map(copier, self.results))
        return twin, copier.size

    def enter(self, function: Function, args: list[Any], resume_at: int) -> int:
        if len(self.frames) > 2 * sys.getrecursionlimit():
            raise RecursionError("maximum recursion depth exceeded")
        bytecode = self._bytecodes[function]
        registers = bytecode.initial.copy()
        registers[0] = self
        for target, value in zip(bytecode.params, args, strict=True):
            registers[target] = value
        if self.frames:
            self.frames[-1].position = resume_at
        self.frames.append(Frame(bytecode, registers))
        return FRAME_CHANGED

    def leave(self, results: list[Any]) -> int:
        if len(self.frames) == 1:
            self.results = results
            return FRAME_CHANGED
        self.returned, caller = self.frames.pop(), self.frames[-1]
        assert caller.op is not None
        for target, value in zip(caller.bytecode.registers(caller.op.results), results, strict=True):
            caller.registers[target] = value
        return FRAME_CHANGED

    def call_python(self, op: Op, args: list[Any]) -> list[Any]:
        call = op.attrs["call"]
        return _adopt(call.unpack(self._host(call, list(map(as_plain, args)))), op.results)


def _adopt(values: Sequence[Any], like: Sequence[Value]) -> list[Any]:
    copies = iter(copy_values([value for value, model in zip(values, like, strict=True) if is_reference(model.type)]))
    pairs = zip(values, like, strict=True)
    return [as_held(next(copies) if is_reference(model.type) else value, model.type) for value, model in pairs]
