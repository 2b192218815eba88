"""Dividing by the gaps in a spectrum, as the derivative of every eigenvector and singular vector does.

Vector i turns towards vector j at a rate of one over the gap between their values, and the *coupling* of the two is
the adjoint of that turn. If the values are tied, the quotient is one rounding error over another. The true term then
depends on what the caller does with the vectors: in `V f(w) V.T` it holds the slope of f, which no seed reveals. So
a pullback leaves the term out, and `refuse_doubtful` raises unless it is known to be zero.

Gaps are relative to the largest value, and tolerances are powers of the `eps` of the user's dtype.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from adlab.ir.errors import TIED
from adlab.library.core import detach, select, tabulate
from adlab.library.numpy.linalg.matrices import magnitude, over


class Spectrum:
    def __init__(self, values: Any, dtype: Any) -> None:
        self.values, self.eps = values, float(np.finfo(dtype).eps)
        self.radius = largest(values)
        self.accuracy = self.eps**0.4
        """The relative error that a gradient may have: 5e-7 in double precision, and 2e-3 in single."""
        self.tie = self.eps**0.8 * self.radius
        """A gap no wider than this may be all rounding."""
        self.close = self.eps / self.accuracy * self.radius
        """A gap wider than this cannot cost that much accuracy."""

    def has_close_values(self) -> Any:
        for i in range(len(self.values)):
            for j in range(i):
                if abs(self.values[i] - self.values[j]) <= self.close:
                    return True
        return False

    def is_rounding(self, coupling: Any, weight: Any) -> Any:
        """Whether seeds of that length have cancelled, as they do if turning the two vectors changes nothing."""
        return abs(coupling) <= 16 * self.eps * weight

    def is_by_chance(self, vectors: Any, i: Any, j: Any) -> Any:
        """Whether rounding has split this tie, and so turned its vectors to where no seed is likely to miss them.

        At an exact tie, or in a matrix of separate blocks, they follow the matrix's structure, as a seed may too.
        """
        is_split = abs(self.values[j] - self.values[i]) > 16 * self.eps * abs(self.values[i])
        return is_split and np.sum(np.abs(vectors[:, i] * vectors[:, j]) > self.accuracy) > 1

    def over(self, seed: Any, gap: Any, is_dropped: Any = False) -> Any:
        """Zero at a tie, but with NaN for a derivative. Forward mode raises if that reaches its result."""
        size = abs(gap)
        is_tied = size <= self.tie
        if gap.dtype.kind == "c":
            seed, gap = seed * select(~is_tied, np.conj(gap) / size, 1), size
        ratio = over(seed, select(~is_tied, gap, math.nan))
        return detach(select(~(is_tied | is_dropped), ratio, 0), ratio)

    def over_gaps(self, couplings: Any, weights: Any, diagonal: Any) -> Any:
        """`couplings[i, j] / (values[j] - values[i])`, with `diagonal` where i == j."""

        def element(i: Any, j: Any) -> Any:
            gap = self.values[j] - self.values[i]
            is_dropped = (abs(gap) <= self.close) & self.is_rounding(couplings[i, j], weights[i] + weights[j])
            return select(i != j, self.over(couplings[i, j], gap, is_dropped), diagonal[i])

        return tabulate(couplings.shape, element)

    def holding_idle(self, vectors: Any, d_values: Any, is_singular: Any = False) -> Any:
        """The vectors, with no derivative where a tied value is unused, so that it cannot spoil a second derivative.

        At an exact tie a zero seed may be the slope of a function that does use the values, so those stay.
        """
        is_idle = np.zeros(len(d_values), bool)
        for i in range(len(d_values)):
            gap = abs(self.values[i]) if is_singular else np.inf  # A singular value may be tied with the null space.
            for j in range(len(d_values)):
                gap = gap if i == j else min(gap, abs(self.values[i] - self.values[j]))
            is_idle[i] = d_values[i] == 0 and 0 < gap <= self.tie
        return tabulate(vectors.shape, lambda i, j: select(is_idle[j], detach(vectors[i, j]), vectors[i, j]))

    def refuse_doubtful(self, vectors: Any, couplings: Any, weights: Any, d_values: Any, uses_values: Any) -> None:
        """`weights` has the length of each vector's seed. `uses_values` says if the result can depend on the values."""
        heaviest, total = largest(weights), 0.0
        for i, j in np.ndindex(couplings.shape):
            gap = abs(self.values[j] - self.values[i])
            total = math.hypot(total, abs(couplings[i, j]) / gap if gap > self.tie else abs(d_values[i]) * (i == j))
        allowed = self.accuracy * max(total, heaviest / self.radius if self.radius else 0.0)
        for i, j in np.ndindex(couplings.shape):
            gap, weight = abs(self.values[j] - self.values[i]), weights[i] + weights[j]
            slope = abs(d_values[i]) + abs(d_values[j])
            if i == j or not gap <= self.close:
                continue
            if gap > self.tie:
                has_cancelled = self.is_rounding(couplings[i, j], weight)
                error = (16 if has_cancelled else 1) * self.eps * (weight + slope * abs(self.values[i])) / gap
                is_doubtful = weight != 0 and error > allowed and (uses_values or not has_cancelled)
            elif not uses_values:
                is_doubtful = not self.is_rounding(couplings[i, j], 2 * heaviest)
            elif weight == 0:
                # The vectors are unused, or else f is zero there. That shows in the seeds of the values, which then
                # differ, but only if it was rounding that chose the vectors.
                is_doubtful = abs(d_values[i] - d_values[j]) > allowed or not self.is_by_chance(vectors, i, j)
            else:
                is_doubtful = slope > allowed or not self.is_rounding(weight, heaviest)
                is_doubtful = is_doubtful or not self.is_by_chance(vectors, i, j)
            if is_doubtful:
                refuse_tie()


def largest(vector: Any) -> Any:
    size = np.float64(0)
    for item in vector:
        size = max(size, detach(abs(item)))
    return size


def seed_lengths(seed: Any) -> Any:
    """Of each column. The sum of sizes bounds the rounding of an inner product, and unlike squares cannot underflow."""
    lengths = np.zeros(seed.shape[1])
    for i, j in np.ndindex(seed.shape):
        lengths[j] += detach(magnitude(seed[i, j]))
    return lengths


def refuse_tie() -> None:
    raise LinAlgError(TIED)
