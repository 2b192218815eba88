"""Steps through a program on the interpreter. For a gradient that is the augmented primal, then the reverse code."""

from __future__ import annotations

from collections.abc import Mapping

from adlab.interpreter.bytecode import Bytecode
from adlab.interpreter.machine import AtExit, Hook, Watch
from adlab.ir.core import Function, Op
from adlab.notebook.debugger.nans import NanFinder, Origin
from adlab.notebook.debugger.timeline import END, Job, Timeline, always
from adlab.notebook.views.links import Links
from adlab.notebook.views.recording import Recording
from adlab.notebook.views.stages import IRStage


class Stepper:
    """Each command is a `Job`. With `into_numpy` off, the loops of a NumPy call are one step."""

    def __init__(self, recording: Recording, links: Links, stages: Mapping[str, IRStage]) -> None:
        self.recording, self._links = recording, links
        self.timeline = Timeline(recording.machine())
        self._gradient = recording.program.gradient
        self.into_numpy = False
        self.origin: Origin | None = None
        """The NaN or infinity that the last search went to."""
        self.search: NanFinder | None = None
        self._found: Origin | None = None
        self._plumbing = {item for stage in stages.values() for s in stage.sections for item in s.plumbing}

    def _is_in_numpy_loop(self, bytecode: Bytecode, op: Op) -> bool:
        return any(outer is not op and outer.site.library_call for _, outer in bytecode.enclosing(op))

    def _stop_for(self, bytecode: Bytecode, position: int) -> Hook | None:
        op = bytecode.ops[position]
        if self._gradient is not None and bytecode.function is self._gradient.function:
            return always if op is None or op.name == "call" else None
        if op is None:  # The reverse pass's return is the end of the run, one instruction on.
            is_last = bytecode.function is self._reverse
            return lambda registers, _: not (is_last and len(registers[0].frames) == 1)
        if op in self._plumbing or (not self.into_numpy and self._is_in_numpy_loop(bytecode, op)):
            return None
        if op.site.library_call and op.name in ("alloc", "view") and not self.into_numpy:
            later = (other for other in bytecode.ops[position + 1 :] if other not in self._plumbing)
            if (following := next(later)) and following.site.library_call is op.site.library_call:
                return None  # It only prepares for the call's real work.
        if op.name == "if":
            return always if bytecode.ops.index(op) == position else None
        is_one_step = op.blocks and op.site.library_call and not self.into_numpy
        return AtExit(bytecode.exits[op], always) if is_one_step else always

    def _run_to(self, watch: Watch | None) -> Job[None]:
        yield from self.timeline.advance(self.timeline.machine, END, watch)

    def forward(self) -> Job[None]:
        return self._run_to(Watch(self._stop_for))

    def back(self) -> Job[None]:
        return self.timeline.retreat(Watch(self._stop_for))

    def start(self) -> Job[None]:
        return self.timeline.seek(1)

    def end(self) -> Job[None]:
        return self.timeline.seek(END)

    def seek(self, clock: int) -> Job[None]:
        """To the first step at or after `clock`."""
        yield from self.timeline.seek(max(0, clock - 1))
        yield from self.forward()

    def over(self) -> Job[None]:
        """To the end of the innermost loop or call that is under way."""
        frames = self.timeline.machine.frames
        frame, depth = frames[-1], len(frames)
        around = [op for _, op in frame.bytecode.enclosing(frame.op)] if frame.op else []
        loops = [op for op in around if op in frame.bytecode.progress]
        loop = next((op for op in loops if op is not frame.op or frame.position != frame.bytecode.exits[op]), None)

        def hook_for(bytecode: Bytecode, position: int) -> Hook | None:
            if bytecode is not frame.bytecode or bytecode.ops[position] is not loop:
                return None
            if loop is None:
                return lambda *_: len(frames) < depth
            return AtExit(bytecode.exits[loop], lambda *_: len(frames) == depth)

        if depth == 1 and self._gradient is not None:
            yield from self.forward()
            return
        yield from self._run_to(Watch(hook_for))
        if self.timeline.machine.returned is frame and frame.bytecode.function is self._reverse and len(frames) == 1:
            yield from self.forward()

    @property
    def _reverse(self) -> Function | None:
        return self._gradient.derivatives[0].reverse if self._gradient else None

    def to_line(self, place: list[int]) -> Job[None]:
        def hook_for(bytecode: Bytecode, position: int) -> Hook | None:
            op = bytecode.ops[position]
            return self._stop_for(bytecode, position) if op and self._links.place(op.site.span) == place else None

        return self._run_to(Watch(hook_for))

    def to_nan(self) -> Job[None]:
        if self._found is None:
            self.search = NanFinder(self.recording)
            try:
                self._found = yield from self.search.find()
            finally:
                self.search = None
        if self._found is None:
            raise ValueError("the interpreter's run has no NaN or infinity, so it comes from reordered sums")
        yield from self._to_origin(self._found)

    def to_cause(self) -> Job[None]:
        if self.origin and self.origin.cause:
            yield from self._to_origin(self.origin.cause)

    def _to_origin(self, origin: Origin) -> Job[None]:
        yield from self.timeline.seek(origin.clock)
        self.origin = origin
