"""The calls back into Python that one call has made. If the program must start again, they are not repeated."""

from __future__ import annotations

import copy
from collections import deque
from typing import Any

from adlab.ad.replay import BOOKMARK
from adlab.frontend.outside_state import OutsideState
from adlab.frontend.python_call import PythonCall
from adlab.frontend.replies import Reply
from adlab.ir.ops import Effect, HostCall


class HostLog:
    def __init__(self) -> None:
        self.outside = OutsideState()
        self._entries: list[tuple[Reply, HostCall]] = []
        self._own, self._position = self._entries, 0

    def rewind(self) -> None:
        self._entries, self._position = self._own, 0

    def __call__(self, call: HostCall, args: list[Any]) -> Any:
        if call is BOOKMARK:
            present = deque[Any]((self._entries, self._position))  # Compiled code does not look into a deque.
            self._entries, self._position = args[0] if args else present
            return present
        if not call.is_logged:
            return call.run(*args)
        assert isinstance(call.run, PythonCall)
        if self._position < len(self._entries) and not _is_same(call, self._entries[self._position][1]):
            self._forget_the_rest(call)
        if self._position == len(self._entries):
            self._entries.append((call.run.watched(self.outside, args), call))
        self._position += 1
        return call.run.deliver(self._entries[self._position - 1][0], self.outside, args)

    def _forget_the_rest(self, call: HostCall) -> None:
        """A helper that was compiled as far as these calls has now been left to Python, which will make them again."""
        if any(Effect.ACTS in made.effect for _, made in self._entries[self._position :]):
            error = copy.copy(call.refusal)
            error.notes.append(f"if `{call.name}` needs no derivative, call again: Python will then run all of it")
            raise error
        del self._entries[self._position :]


def _is_same(call: HostCall, other: HostCall) -> bool:
    return call is other or (call.name, call.refusal.at) == (other.name, other.refusal.at)
