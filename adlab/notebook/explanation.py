"""`explain`, and the `Explanation` that it returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adlab.api.compiled import Argnums, grad
from adlab.notebook.links import Links
from adlab.notebook.recording import Recording, record
from adlab.notebook.remarks import why_stored
from adlab.notebook.stages import IRStage, Stage, build_stages


class Explanation:
    """What the compiler did for one call of a gradient."""

    def __init__(self, function: Callable[..., Any], recording: Recording, stage: str = "typed") -> None:
        self._recording, self._stage = recording, stage
        self.stages: dict[str, Stage] = build_stages(recording, Links(recording.program.typed), self._tape_text)

    @property
    def tape_bytes(self) -> int:
        """The tape's peak size, with the arrays that it keeps alive."""
        return self._recording.result.tape_bytes if self._recording.result else 0

    def _tape_text(self) -> str:
        tape = self.stages["tape"]
        assert isinstance(tape, IRStage)
        reasons = [why_stored(section, slot) for section in tape.sections for slot in section.slot_names]
        return "\n".join(reasons) or "The tape is empty."

    def __repr__(self) -> str:
        result = self._recording.result
        head = f"value {result.value}\ngradient {', '.join(map(str, result.gradients))}\n\n" if result else ""
        return head + self.stages[self._stage].text


def explain(function: Callable[..., Any], /, *args: Any, argnums: Argnums = 0, **kwargs: Any) -> Explanation:
    """Differentiate `function` on copies of these arguments, and return every stage of the compilation."""
    return Explanation(function, record(grad(function, argnums), args, kwargs, on_copies=True))
