"""The error for code that adlab cannot compile."""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ir.source import Span


class CompileError(Exception):
    """adlab cannot compile or differentiate this code. The message says where, and what to do."""

    __module__ = "adlab"

    def __init__(self, problem: str, *, at: Span | None = None, hint: str = "", notes: Sequence[str] = ()) -> None:
        super().__init__(problem)
        self.problem = problem
        self.at = at
        self.hint = hint
        self.notes = list(notes)
        self.callers: list[Span] = []

    def __copy__(self) -> CompileError:
        duplicate = CompileError(self.problem, at=self.at, hint=self.hint, notes=self.notes)
        duplicate.callers += self.callers
        return duplicate

    def __str__(self) -> str:
        lines = [self.problem]
        if self.at is not None:
            lines.append(f"  {self.at}, in {self.at.source.name}")
            lines += [f"    {line}" for line in self.at.excerpt()]
        lines += [f"  called from {span}, in {span.source.name}" for span in self.callers]
        lines += [f"  note: {note}" for note in self.notes]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, whose frames would all be adlab's."""
        return f"CompileError: {self}".splitlines()
