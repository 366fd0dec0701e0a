"""The augmented Lagrangian: a smooth stand-in for a program, for Newton's method to minimise.

Every kink, and the maximum of two risks, is rounded off around its current multiplier. For a
smooth program there is nothing to round off, and this is the objective itself.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._program.design import dot
from .._program.normal_equations import Solve, cholesky, normal_equations
from .._program.program import Point, Program
from .._task.arrays import Array, RowVector
from .kinks import as_point, find_kinks

_FIRST_STIFFNESS, _WARM_STIFFNESS, _LAST_STIFFNESS = 0.5, 10.0, 1e6
#: Matrix-free steps get dearer with the stiffness, so for wide data it lingers at first.
_GROWTH, _WIDE_GROWTH = 2.5, 1.3


@dataclass
class Local:
    """The Lagrangian at a point: its gradient is ``Aᵀ·row_slope + own_slope``."""

    theta: Array
    z: RowVector
    own_slope: Array
    row_slope: Any = None
    #: The loss's slope and, if it is smooth, its curvature and weight at each row.
    loss_slope: Any = None
    loss_curvature: Any = None
    weights: Any = None
    #: For each kink, the new multipliers before and after clipping.
    trials: list[Array] = field(default_factory=list)
    slopes: list[Array] = field(default_factory=list)
    #: The new weight on the first of two risks, and by how much that risk is the greater.
    mu: float = 1.0
    lead: float = 0.0

    def slope_along(self, direction: Array, dz: RowVector) -> float:
        """Return the derivative along `direction`, which moves the scores by `dz`."""
        rows = 0.0 if self.row_slope is None else dot(self.row_slope, dz)
        return rows + float(self.own_slope @ direction)


class Lagrangian:
    """A program, with multipliers for its non-smooth parts and a stiffness that ties to them.

    A quadratic risk is evaluated from its matrix, and then costs no pass over the rows.
    """

    def __init__(self, program: Program, start: Point) -> None:
        self.program = program
        self.kinks = find_kinks(program, start)
        self.clamped = len(program.risks) > 1
        self.mu = float(start.duals.get("clamp", 1.0))
        # Multipliers from a nearby problem deserve a stiffer start than guessed ones.
        self.has_advanced = bool(start.duals)
        self.stiffness = (
            _WARM_STIFFNESS if start.duals and not program.design.wide else _FIRST_STIFFNESS
        )
        self.is_exact = not self.kinks and not self.clamped
        self.uses_rows = not program.is_quadratic or bool(program.bounds)
        self._hinge = bool(self.kinks) and self.kinks[0].name == "loss"
        self._lead_unit = float(np.abs(program.risks[0].shares - program.risks[-1].shares).sum())
        self._last_pull: tuple[RowVector, Array] | None = None
        self._floor = program.unit * program.column_scale**2

    def scores(self, theta: Array) -> RowVector:
        """Return ``A·θ``, or zero if no term needs it."""
        return self.program.design.scores(theta) if self.uses_rows else 0.0

    def restart(self, theta: Array) -> Local:
        """Evaluate from the data alone, free of the drift of step-by-step updates."""
        self._last_pull = None
        return self.at(theta, self.scores(theta))

    def at(self, theta: Array, z: RowVector) -> Local:
        """Evaluate the Lagrangian's slopes at `theta`, whose scores are `z`."""
        program = self.program
        local = Local(theta, z, program.ridge * theta)
        for kink in self.kinks:
            local.trials.append(kink.trial(self._argument(kink.on_rows, local), self.stiffness))
            local.slopes.append(kink.clip(local.trials[-1]))
        if program.is_quadratic:
            local.own_slope += program.quadratic[0] @ theta + program.quadratic[1]
        else:
            self._add_losses(local)
        for kink, slopes in zip(
            self.kinks[self._hinge :], local.slopes[self._hinge :], strict=True
        ):
            term = kink.weight * slopes[0]
            if not kink.on_rows:
                local.own_slope += program.column_scale * term
            else:
                local.row_slope = term if local.row_slope is None else local.row_slope + term
        return local

    def gradient(self, local: Local) -> Array:
        """Return the gradient."""
        if local.row_slope is None:
            return local.own_slope
        return self._pull(local.row_slope) + local.own_slope

    def inverse_hessian(self, local: Local, damping: float, accuracy: float) -> Solve:
        """Return a solver for the Newton system, with `damping` on its scaled diagonal."""
        program = self.program
        diagonal = program.ridge + damping * self._floor
        rows = None if local.loss_curvature is None else local.weights * local.loss_curvature
        for kink, trial, slopes in zip(self.kinks, local.trials, local.slopes, strict=True):
            bend = self.stiffness * (trial == slopes).sum(axis=0)
            if not kink.on_rows:
                diagonal = diagonal + bend * (kink.low < kink.high) * self._floor
            else:
                term = bend * (local.weights if kink.name == "loss" else kink.weight)
                rows = term if rows is None else rows + term
        if program.is_quadratic:
            hessian = program.quadratic[0] + (0 if rows is None else program.design.gram(rows))
            return cholesky(hessian, diagonal, self._floor)
        solve = normal_equations(program.design, rows, diagonal, self._floor, accuracy)
        return self._with_clamp(solve, local) if 0 < local.mu < 1 else solve

    def error(self, local: Local, size: float) -> float:
        """Return how far the new multipliers are from complementary, relative to `size`."""
        errors = [(max(local.lead, 0) - local.mu * local.lead) / size]
        for kink, slopes in zip(self.kinks, local.slopes, strict=True):
            errors.append(kink.error(self._argument(kink.on_rows, local), slopes, size))
        return max(errors)

    def movement(self, local: Local) -> float:
        """Return the squared length of the multipliers' next step, in the objective's units."""
        total = self._lead_unit * (local.mu - self.mu) ** 2
        for kink, slopes in zip(self.kinks, local.slopes, strict=True):
            total += float((kink.weight * (slopes - kink.slopes) ** 2).sum())
        return total / self.stiffness

    def advance(self, local: Local) -> Local:
        """Adopt the new multipliers, stiffen, and evaluate again."""
        for kink, slopes in zip(self.kinks, local.slopes, strict=True):
            kink.slopes = slopes
        if self._hinge:
            self.kinks[0].weight = local.weights
        self.mu, self.has_advanced = local.mu, True
        lingers = self.program.design.wide and _FIRST_STIFFNESS <= self.stiffness < _WARM_STIFFNESS
        self.stiffness = min(
            self.stiffness * (_WIDE_GROWTH if lingers else _GROWTH), _LAST_STIFFNESS
        )
        return self.at(local.theta, local.z)

    def soften(self, local: Local) -> Local:
        """Round the hinge off more widely if the scores turn out to be far beyond its kinks."""
        if not self._hinge or self.has_advanced:
            return local
        fitting = 10 / (1 + np.abs(local.z).mean())
        if fitting > self.stiffness / 2:
            return local
        self.stiffness = fitting
        return self.at(local.theta, local.z)

    def point(self, local: Local) -> Point:
        """Return the parameters with the new multipliers."""
        point = as_point(self.program, local.theta, self.kinks, local.slopes)
        if self.clamped:
            return replace(point, duals=point.duals | {"clamp": np.array(local.mu)})
        return point

    def _pull(self, row_slope: RowVector) -> Array:
        """Return ``Aᵀ·row_slope``. Only rows near a kink change their slope from step to step."""
        design, last = self.program.design, self._last_pull
        if self._hinge and last and (changed := row_slope != last[0]).mean() < 0.15:
            pull = last[1] + design.take(changed).adjoint((row_slope - last[0])[changed])
        else:
            pull = design.adjoint(row_slope)
        self._last_pull = row_slope, pull
        return pull

    def _argument(self, on_rows: bool, local: Local) -> Array:
        return local.z if on_rows else self.program.column_scale * local.theta

    def _add_losses(self, local: Local) -> None:
        program = self.program
        if self._hinge:
            local.loss_slope = local.slopes[0][0] + local.slopes[0][1]
        else:
            local.loss_slope, local.loss_curvature = program.loss._derivatives(local.z)
        if self.clamped:
            first, second = program.risk_values(local.theta, self._losses(local))
            local.lead = first - second
            local.mu = min(max(self.mu + self.stiffness * local.lead / self._lead_unit, 0.0), 1.0)
        risk, local.weights = program.weighted(local.mu)
        local.row_slope = local.weights * local.loss_slope
        local.own_slope += risk.linear

    def _losses(self, local: Local) -> RowVector:
        if not self._hinge:
            return self.program.loss.value(local.z)
        hinge, slopes = self.kinks[0], local.slopes[0]
        rounding = (slopes - hinge.slopes) ** 2 / (2 * self.stiffness)
        return (slopes * (local.z - hinge.at) - rounding).sum(axis=0)

    def _with_clamp(self, solve: Solve, local: Local) -> Solve:
        """Add the rank-one curvature of the rounded maximum, by Sherman and Morrison."""
        program = self.program
        (first, second), (weights, other_weights) = program.risks, program.row_weights
        lead = program.design.adjoint((weights - other_weights) * local.loss_slope)
        lead += first.linear - second.linear
        solved = solve(lead)
        denominator = self._lead_unit / self.stiffness + lead @ solved
        return lambda rhs: solve(rhs) - solved * (solved @ rhs) / denominator
