"""Minimum cut of a small flow network."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

SOURCE, SINK = "source", "sink"


class Network:
    def __init__(self) -> None:
        self._spare: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))

    def connect(self, tail: Hashable, head: Hashable, capacity: float) -> None:
        self._spare[tail][head] += capacity
        self._spare[head][tail] += 0

    def sink_side(self) -> set[Hashable]:
        """The smallest set of nodes around the sink whose incoming edges are a minimum cut."""
        while True:
            toward_sink = self._search()
            if SOURCE not in toward_sink:
                return set(toward_sink)
            # One search serves every path that it found, so a round fills many of them.
            for start in [node for node in self._spare[SOURCE] if node in toward_sink]:
                path: list[tuple[Hashable, Hashable]] = [(SOURCE, start)]
                while path[-1][1] != SINK:
                    path.append((path[-1][1], toward_sink[path[-1][1]]))
                amount = min(self._spare[tail][head] for tail, head in path)
                for tail, head in path:
                    self._spare[tail][head] -= amount
                    self._spare[head][tail] += amount

    def _search(self) -> dict[Hashable, Hashable]:
        """For each node that can still send flow to the sink, its next step."""
        toward_sink: dict[Hashable, Hashable] = {SINK: SINK}
        queue: list[Hashable] = [SINK]
        for head in queue:
            for tail in self._spare[head] if head != SOURCE else ():
                if tail not in toward_sink and self._spare[tail][head] > 0:
                    toward_sink[tail] = head
                    queue.append(tail)
        return toward_sink
