"""The calls back into Python that one call has made. If the program must start again, they are not repeated."""

from __future__ import annotations

import copy
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from adlab.ad.replay import BOOKMARK
from adlab.boundary.python_call import IGNORED, PythonCall
from adlab.boundary.replies import NO_EFFECTS, Reply, leaves_of
from adlab.boundary.shares import Share
from adlab.boundary.watch.outside_state import OutsideState
from adlab.ir.ops import Effect, HostCall
from adlab.values.profile import Question

_LONG = 20_000


class HostLog:
    def __init__(self) -> None:
        self.outside = OutsideState()
        self._entries: list[tuple[Reply, HostCall]] = []
        self._own, self._position = self._entries, 0
        self.is_out_of_step = False
        """Whether the run was refused because it makes other calls than the run before it did."""
        self._stops: set[int] = set()
        """The entries that were last when a run ended. Any other has been found to fit the call that made it."""
        self._alike: set[tuple[HostCall, HostCall]] = set()
        """The calls of this run, each with an earlier one whose replies it takes as they are."""
        self._seconds: dict[Hashable, list[float]] = defaultdict(list)

    def usual_seconds(self, call: HostCall) -> float:
        """What it took each time, for a profile. The first time may have had imports to make."""
        times = self._seconds.get((call.name, call.refusal.at), [0.0])
        return sum(times[1:]) / (len(times) - 1) if len(times) > 1 else times[0]

    def rewind(self) -> None:
        self._stops.add(len(self._own) - 1)
        self._entries, self._position = self._own, 0
        self.is_out_of_step, self._alike = False, set()

    @property
    def is_long(self) -> bool:
        """Whether it has so many calls that a replay costs as much as a compile."""
        return len(self._own) > _LONG

    def amend(self, question: Question, share: Share, value: Any) -> None:
        """The latest such call has turned out to have assigned this."""
        k = max(k for k, (_, call) in enumerate(self._own) if getattr(call.run, "question", None) == question)
        reply, call = self._own[k]
        effects = replace(reply.effects, assigned=reply.effects.assigned | {share: value})
        self._own[k] = reply._replace(effects=effects), call

    def recall(self, call: HostCall) -> list[Any] | None:
        """The op's results, if it is replayed and they need no check. Each restart goes through the whole log."""
        position = self._position
        if (
            self._entries is not self._own
            or position >= len(self._own)
            or position in self._stops
            or not call.is_logged
        ):
            return None
        reply, made_by = self._own[position]
        if reply.effects is not NO_EFFECTS or reply.error is not None:
            return None
        assert isinstance(call.run, PythonCall)
        if (call, made_by) not in self._alike:
            if not (_is_same(call, made_by) and call.run.takes_replies_of(made_by.run)):
                return None
            self._alike.add((call, made_by))
            self.outside.compiled_for[call.run.question] = call.run.shares
        self._position += 1
        return leaves_of(call.run.result or IGNORED, reply.value, {})

    def __call__(self, call: HostCall, args: list[Any]) -> Any:
        if call is BOOKMARK:
            present = deque[Any]((self._entries, self._position))  # Compiled code does not look into a deque.
            self._entries, self._position = args[0] if args else present
            return present
        if not (call.is_logged or Effect.WATCHED in call.effect):
            return call.run.unwatched(self.outside, args) if isinstance(call.run, PythonCall) else call.run(*args)
        assert isinstance(call.run, PythonCall)
        if not call.is_logged:
            return call.run.deliver(call.run.watched(self.outside, args), self.outside, args)
        if self._position < len(self._entries) and not _is_same(call, self._entries[self._position][1]):
            self._forget_the_rest(call)
        if self._position == len(self._entries):
            start = time.perf_counter()
            self._entries.append((call.run.watched(self.outside, args), call))
            self._seconds[call.name, call.refusal.at].append(time.perf_counter() - start)
        self._position += 1
        reply, made_by = self._entries[self._position - 1]
        return call.run.deliver(reply if made_by is call else call.run.replayed(reply, args), self.outside, args)

    def _forget_the_rest(self, call: HostCall) -> None:
        """A helper that was compiled as far as these calls has now been left to Python, which will make them again."""
        if any(Effect.ACTS in made.effect for _, made in self._entries[self._position :]):
            self.is_out_of_step, error = True, copy.copy(call.refusal)
            error.notes.append(f"if `{call.name}` needs no derivative, call again: Python will then run all of it")
            raise error
        del self._entries[self._position :]


class Astray(Exception):
    """A run at other inputs has left the path of the call that it repeats, and cannot go on."""


class StockAnswers:
    """Answers the calls of runs at other inputs from the log of one call, so that they have no second effect.

    The first run must be at that call's own inputs. The others may take other paths, so each call into Python gets
    in turn the answers that it got for the same integers and shapes, over again if they run out.
    """

    def __init__(self, log: HostLog) -> None:
        self._outside, self._unsorted = log.outside, iter(log._own)
        self._replies: dict[Hashable, list[Reply]] = defaultdict(list)
        self.ran_out = False
        """Whether the latest run was given an answer over again."""

    def for_one_run(self) -> Callable[[HostCall, list[Any]], Any]:
        turns, unsorted, self._unsorted = Counter[Hashable](), self._unsorted, iter(())
        self.ran_out = False

        def answer(call: HostCall, args: list[Any]) -> Any:
            nonlocal turns
            if call is BOOKMARK:
                present, turns = deque([turns]), (args[0][0] if args else turns).copy()
                return present
            if not call.is_logged:
                return call.run(*args)
            assert isinstance(call.run, PythonCall)
            key = call, *(arg if type(arg) is int else arg.shape if type(arg) is np.ndarray else 0 for arg in args)
            replies = self._replies[key]
            if turns[key] == len(replies) and (entry := next(unsorted, None)) and _is_same(call, entry[1]):
                replies.append(call.run.replayed(entry[0], args))
            if not replies:
                raise Astray
            turns[key] += 1
            self.ran_out |= turns[key] > len(replies)
            return call.run.deliver(replies[(turns[key] - 1) % len(replies)], self._outside, args)

        return answer


def _is_same(call: HostCall, other: HostCall) -> bool:
    return call is other or (call.name, call.refusal.at) == (other.name, other.refusal.at)
