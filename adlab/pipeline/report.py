"""What one call compiled, and what it reused."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adlab.support.compile_log import NEW, CompileLog, Step

_MOST_NAMED = 4


@dataclass(frozen=True)
class FunctionReport:
    """`reason` says why it was typed or differentiated again, and is empty if it was reused.
    `seconds` include its machine code, which a reused function needs anew if a changed one is inlined into it."""

    name: str
    calls: tuple[str, ...]
    reason: str
    seconds: float
    machine_code_seconds: float


@dataclass(frozen=True, repr=False)
class CompileReport:
    """The user's functions that a call typed or differentiated, those that it reused, and the time that this took."""

    functions: tuple[FunctionReport, ...]
    seconds: float

    @staticmethod
    def of(call_graph: Mapping[str, Sequence[str]], compile_log: CompileLog) -> CompileReport:
        reasons: dict[str, str] = {}
        for task in sorted(compile_log.done, key=lambda task: task.step is not Step.TYPING):
            reasons[task.qualname] = reasons.get(task.qualname) or task.reason
        every, machine = defaultdict[str, float](float), defaultdict[str, float](float)
        for task in compile_log.done:
            every[task.qualname] += task.seconds
            machine[task.qualname] += task.seconds * (task.step is Step.MACHINE_CODE)
        functions = (
            FunctionReport(name, tuple(calls), reasons.get(name, ""), every[name], machine[name])
            for name, calls in call_graph.items()
        )
        return CompileReport(tuple(functions), compile_log.seconds)

    @property
    def compiled(self) -> tuple[str, ...]:
        return tuple(function.name for function in self.functions if function.reason)

    @property
    def reused(self) -> tuple[str, ...]:
        return tuple(function.name for function in self.functions if not function.reason)

    def __repr__(self) -> str:
        parts, names = [], [name.replace(".<locals>", "") for name in self.compiled]
        if names:
            verb = "compiled" if all(f.reason == NEW for f in self.functions) else "recompiled"
            rest = len(names) - _MOST_NAMED + 1
            parts.append(f"{verb} {', '.join(names if rest < 2 else names[:-rest])}{f' and {rest} more' * (rest > 1)}")
        if count := len(self.reused):
            parts.append(f"reused {count} function{'s' * (count > 1)}")
        return "; ".join([*parts, f"{self.seconds:.2f} s"])
