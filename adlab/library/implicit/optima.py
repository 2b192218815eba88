"""A minimum is a root of the gradient. Under constraints, it and the active ones' multipliers are a root of the
Karush-Kuhn-Tucker equations.

The least value needs no solve: its derivative is the Lagrangian's, with the point held fixed. So it has one even where
the point does not.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from adlab.library.implicit.active_sets import active_set, first_multipliers
from adlab.library.implicit.calls import python_like
from adlab.library.implicit.failures import SOLVED, unless_failed
from adlab.library.implicit.intrinsics import constant_copy, fixed_point_of, gradient, jacobian
from adlab.library.implicit.roots import Tolerance, following, linearised, vector_root
from adlab.library.implicit.vectors import largest


class Constraints(NamedTuple):
    """`values(x)` is zero where `is_equality()`, and not negative elsewhere. An infinite value is no constraint."""

    values: Any
    is_equality: Any
    is_linear: bool


class Minimum:
    """The point `x` at which a solver stopped."""

    def __init__(self, objective: Any, constraints: Any, x: Any, tolerance: Any) -> None:
        self.objective, self.constraints, self.tolerance = objective, constraints, tolerance
        self.x = constant_copy(x)

    def lagrangian(self, x: Any, multipliers: Any, rows: Any) -> Any:
        if self.constraints is None:
            return self.objective(x)
        return self.objective(x) - np.sum(multipliers * self.constraints.values(x)[rows])

    def equations(self, rows: Any) -> Any:
        """A function of the point followed by the multipliers of these constraints."""

        def residual(z: Any) -> Any:
            x, multipliers = z[: len(self.x)].copy(), z[len(self.x) :]
            slopes = gradient(lambda at: self.lagrangian(at, multipliers, rows), x)
            return slopes if self.constraints is None else np.concatenate((slopes, self.constraints.values(x)[rows]))

        return residual

    def start(self) -> Any:
        """The active constraints, the root of their equations, and its tolerance."""
        x, tolerance = constant_copy(self.x), self.tolerance  # Off a tape, even a constant seems to vary.
        if self.constraints is None:
            return None, x, tolerance
        rows = np.flatnonzero(np.isfinite(self.constraints.values(x)))
        is_equality, equations = self.constraints.is_equality(x)[rows], self.equations(rows)
        z = np.concatenate((x, np.zeros(len(rows))))
        residual, matrix = constant_copy(equations(z)), constant_copy(jacobian(equations, z))
        multipliers = python_like(x, first_multipliers, x, matrix, residual, is_equality)
        if not self.constraints.is_linear:
            matrix = constant_copy(jacobian(equations, np.concatenate((x, multipliers))))
        active, multipliers, has_ended = python_like(
            (rows, x, True), active_set, x, matrix, residual, is_equality, multipliers
        )
        tolerance = Tolerance(tolerance.absolute, tolerance.relative, tolerance.has_failed or not has_ended)
        return rows[active], np.concatenate((x, multipliers)), tolerance

    def point(self) -> Any:
        """`x`, with its derivative."""

        def solution() -> Any:
            rows, z, tolerance = self.start()
            return vector_root(self.equations(rows), z, tolerance, len(self.x))[: len(self.x)]

        return solution() if self.constraints is None else following(self.x, solution)

    def value(self, value: Any) -> Any:
        """`value`, which is the objective there, with its derivative."""
        size = len(self.x)

        def prepare(value: Any) -> Any:
            rows, z, tolerance = self.start()
            equations = self.equations(rows)
            slope = largest(equations(z)[:size])
            is_flat = slope <= 1e-5 or slope * largest(self.x) <= 1e-5 * abs(value)
            status = SOLVED if is_flat and not tolerance.has_failed else linearised(equations, z, tolerance, size)[1]
            return rows, vector_root(equations, z, tolerance, size), status

        def step(_: Any, state: Any) -> Any:
            rows, z, status = state
            moving = np.float64(self.lagrangian(z[:size].copy(), z[size:], rows)) if status == SOLVED else np.float64(0)
            return unless_failed(moving, status)

        return fixed_point_of(value, step, prepare)
