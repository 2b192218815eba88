"""Finds the comparisons, and the rounding, that make a function jump within a large step.

Idea: a hash of each comparison's answers shows whether it flips between two points. Cut the step in three, keep a third
in which it flips, and go on until the ends nearly touch. Across a kink the value then hardly moves, and across a jump
it does. So each jump that is reported has been seen.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlab.api.decisions import COUNT, HASH, INVERTED, LIMIT, WHEN, Decisions, whole_text
from adlab.api.probes import Budget, Direction, OutOfBudget, Point, Probe
from adlab.ir.errors import show_hint, show_place
from adlab.ir.source import Span

_STEPS = (0.1, 0.01, 0.001)
"""Relative to the inputs. The later ones are for a function that fails at the first."""
_LEAST_SHARE = 1e-3
"""Of the change over the step. Smaller jumps, such as those of a loop that runs until it converges, mislead nobody."""
_MOST_JUMPS = 5


@dataclass(frozen=True, repr=False)
class Jump:
    """The flips of the comparison, or the rounding, `at` make the function jump as `input` moves by `step` of its size
    either way. `slope` is the function's over that whole step, unless Python would have had to be called again.
    `size` is that of one jump, or 0 if they are too close together to part. In a search such as bisection, they are all
    that moves the result."""

    at: Span
    input: str
    step: float
    slope: float | None
    gradient: float
    size: float
    is_search: bool

    def __repr__(self) -> str:
        if self.is_search:
            title = (
                f"the result moves in tiny jumps, which the gradient misses, as `{whole_text(self.at)}` steers a search"
            )
            hint = (
                "a comparison passes on no derivative: end the search with one Newton step from "
                "`adlab.stop_gradient` of its result, or give it a rule with `adlab.custom_jvp`"
            )
        else:
            title = f"the result jumps where `{whole_text(self.at)}` changes"
            hint = (
                "the gradient is the slope between jumps, and leaves out all that they add. So for a mean over random "
                "draws it is not the gradient of the expected value, however many draws there are. Smooth the step, "
                "with a sigmoid for example, or weight each draw by its likelihood ratio"
            )
        outcome = "this happens" if self.slope is None else f"the slope is {self.slope:.4g}"
        note = (
            f"  note: when {self.input} moves by {100 * self.step:g}% either way, {outcome}; "
            f"the gradient gives {self.gradient:.4g}"
        )
        return "\n".join([title, *show_place(self.at), note, *show_hint(hint)])


@dataclass(frozen=True)
class _Sample:
    t: float
    value: float
    counters: NDArray[Any]
    is_faithful: bool


@dataclass(frozen=True)
class _Piece:
    low: _Sample
    high: _Sample

    @property
    def rise(self) -> float:
        return self.high.value - self.low.value

    @property
    def width(self) -> float:
        return self.high.t - self.low.t

    @property
    def flipped(self) -> list[int]:
        """The rows whose choices differ at the two ends."""
        differ = self.low.counters[:, HASH] != self.high.counters[:, HASH]
        return list(np.flatnonzero(differ)) if math.isfinite(self.rise) else []


def find_jumps(point: Point, directions: Sequence[Direction], budget: Budget) -> tuple[tuple[Jump, ...], bool]:
    """Those that were found, and whether the time ran out."""
    decisions = Decisions(point.program.primal)
    if not decisions.ops or not directions:
        return (), False
    found: dict[Span, Jump] = {}
    with contextlib.suppress(OutOfBudget):
        probe = Probe(point, decisions, decisions.functions, budget)
        for direction in directions if probe.here else ():
            _Line(point, probe, decisions, direction).search(found)
        return tuple(found.values()), False
    return tuple(found.values()), True


class _Line:
    """The function along one direction."""

    def __init__(self, point: Point, probe: Probe, decisions: Decisions, direction: Direction) -> None:
        self.point, self.probe, self.decisions, self.direction = point, probe, decisions, direction
        self.spans = {row: span for span, row in decisions.rows.items()}
        self.gradient = float(point.gradient[direction.elements] @ direction.step)

    def at(self, t: float, limits: Any = 2**62, inverted: Any = 0) -> _Sample:
        vector, counters = self.point.vector.copy(), self.probe.counters()
        vector[self.direction.elements] += t * self.direction.step
        counters[1:, LIMIT], counters[1:, INVERTED] = limits, inverted
        run = self.probe.run(vector, counters)
        return _Sample(t, float(run.outputs[0]) if run else math.nan, counters, run is not None and run.is_faithful)

    def around(self, step: float) -> _Piece:
        return _Piece(self.at(-step), self.at(step))

    def thirds(self, piece: _Piece) -> list[_Piece]:
        """The likeliest to hold a jump comes first. No end is the call's own point, which may be a special case."""
        inner = (self.at(piece.low.t + piece.width * k / 3) for k in (1, 2))
        parts = [_Piece(*ends) for ends in itertools.pairwise([piece.low, *inner, piece.high])]
        parts = [part for part in parts if math.isfinite(part.rise)]
        smooth = min(
            (part.rise for part in parts), key=lambda rise: abs(rise - self.gradient * piece.width / 3), default=0
        )
        return sorted(parts, key=lambda part: -abs(part.rise - smooth))

    def search(self, found: dict[Span, Jump]) -> None:
        whole = next((piece for piece in map(self.around, _STEPS) if math.isfinite(piece.rise)), None)
        if whole is None:
            return
        thirds = self.thirds(whole)
        least = _LEAST_SHARE * sum(abs(third.rise) for third in thirds)
        for third in thirds:
            for row in third.flipped:
                if self.spans[row] not in found and len(found) < _MOST_JUMPS:
                    flips = sum(row in other.flipped for other in thirds)
                    if jump := self._follow(row, third, flips, least, whole):
                        found.setdefault(jump.at, jump)

    def _follow(self, row: int, piece: _Piece, flips: int, least: float, whole: _Piece) -> Jump | None:
        """`flips` estimates their number in the whole step: each level multiplies it by the thirds that have some."""
        while piece.width > max(1e-11, 32 * self.point.eps):
            thirds = self.thirds(piece)
            flipping = [third for third in thirds if row in third.flipped]
            if not flipping or (len(flipping) == 1 and flips * max(abs(third.rise) for third in thirds) < least / 9):
                return None
            piece, flips = flipping[0], flips * len(flipping)
        size = abs(piece.rise) if flips * abs(piece.rise) > least and self._stands_out(piece) else 0
        if not size and not (flips * piece.width > whole.width / 1000 and self._gradient_misses_the_slope()):
            return None
        at, unit = self._cause(piece), self.direction.unit
        # In a simulation each choice flips about once. In a search a few choices flip over and over.
        choices = int(piece.low.counters[self.decisions.rows[at], COUNT])
        is_search = not size or (self.decisions.only_compares(at) and 3 < choices < flips / 10)
        slope = whole.rise / whole.width / unit if whole.low.is_faithful and whole.high.is_faithful else None
        return Jump(at, self.direction.label, whole.high.t, slope, self.gradient / unit + 0.0, size, is_search)

    def _stands_out(self, piece: _Piece) -> bool:
        """From rounding errors, and from the slope on each side, which is steep at a cusp or a pole."""
        if abs(piece.rise) <= 16 * self.point.eps * abs(piece.low.value):
            return False
        sides = ((end, sign * k) for end, sign in ((piece.low, -1), (piece.high, 1)) for k in (1, 2, 3))
        return all(abs(self.at(end.t + k * piece.width).value - end.value) < abs(piece.rise) / 8 for end, k in sides)

    def _gradient_misses_the_slope(self) -> bool:
        """For flips so close together that the function looks smooth. A chaotic one does not."""
        pieces = [self.around(self.point.eps**0.25 / k) for k in (1, 4)]
        wide, narrow = (piece.rise / piece.width for piece in pieces)
        error = abs(wide - narrow) + self.point.eps * abs(pieces[1].low.value) / pieces[1].width
        return 100 * error < abs(narrow) and abs(narrow - self.gradient) > 20 * error + _LEAST_SHARE * abs(narrow)

    def _cause(self, piece: _Piece) -> Span:
        """Of the places that flip together, the first to do so. The others follow from it, unless it is a mere kink
        at the same threshold, which shows when it is flipped alone."""
        if len(rows := piece.flipped) == 1:
            return self.spans[rows[0]]
        # For all the places at once, find the number of the first choice that differs.
        counts = np.minimum(piece.low.counters[1:, COUNT], piece.high.counters[1:, COUNT])
        same, first = np.zeros_like(counts), counts + 1
        while (first - same > 1)[np.subtract(rows, 1)].any():
            middle = (same + first) // 2
            low, high = (self.at(end.t, middle).counters[1:, HASH] for end in (piece.low, piece.high))
            same, first = np.where(low == high, middle, same), np.where(low == high, first, middle)
        clocks = self.at(piece.low.t, first).counters[:, WHEN]
        rows.sort(key=lambda row: (first[row - 1] > counts[row - 1], clocks[row]))
        for row in rows:
            if not self.decisions.can_invert(self.spans[row]):
                return self.spans[row]
            alone = self.at(piece.low.t, inverted=np.where(np.arange(1, len(clocks)) == row, first, 0))
            if not abs(alone.value - piece.low.value) < abs(piece.rise) / 8:
                return self.spans[row]
        return self.spans[rows[0]]
