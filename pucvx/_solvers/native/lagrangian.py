"""The augmented Lagrangian: a smooth stand-in for a program, for Newton's method to minimise.

Every kink of the loss, every term and every joint of risks is rounded off around its current
multipliers. For a smooth program there is nothing to round off, and this is the objective.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from ..._program.derivatives import Gradient, Hessian
from ..._program.design import dot
from ..._program.operators import Combinations
from ..._program.program import Point, Program
from ..._program.sets.box import Box
from ..._task.arrays import Array, RowVector
from .ties import Move, Tie


@dataclass
class Local:
    """The Lagrangian at a point."""

    theta: Array
    z: RowVector
    #: The gradient, but for what the terms add to the parameters' own part of it.
    gradient: Gradient
    of_terms: Any = 0.0
    moves: dict[str, Move] = field(default_factory=dict)
    #: The loss's slope and, if it is smooth, its curvature; and the weight of each row.
    loss_slope: Any = None
    loss_curvature: Any = None
    weights: Any = None

    def slope_along(self, direction: Array, dz: RowVector) -> float:
        """Return the derivative along `direction`, which moves the scores by `dz`."""
        rows = 0.0 if self.gradient.rows is None else dot(self.gradient.rows, dz)
        return rows + float((self.gradient.own + self.of_terms) @ direction)


class Lagrangian:
    """A program, with multipliers for its non-smooth parts and a stiffness that ties to them.

    A quadratic risk is evaluated from its matrix, and then costs no pass over the rows.
    """

    def __init__(self, program: Program, start: Point, stiffness: float) -> None:
        self.program, self.stiffness = program, stiffness
        self.ties = _ties(program, start)
        self._uses_rows = not program.is_quadratic or program.bounds_scores
        self._last_pull: tuple[RowVector, Array] | None = None
        if (kinks := program.loss.kinks) is not None:
            self._kinks_at = np.array(kinks.at)[:, None]

    def scores(self, theta: Array) -> RowVector:
        """Return ``A·θ``, or zero if no term needs it."""
        return self.program.design.scores(theta) if self._uses_rows else 0.0

    def restart(self, theta: Array) -> Local:
        """Evaluate from the data alone, free of the drift of step-by-step updates."""
        self._last_pull = None
        return self.at(theta, self.scores(theta))

    def at(self, theta: Array, z: RowVector) -> Local:
        """Evaluate the Lagrangian's slopes at `theta`, whose scores are `z`."""
        program = self.program
        local = Local(theta, z, Gradient(program.ridge * theta))
        if program.is_quadratic:
            local.gradient.own += program.quadratic[0] @ theta + program.quadratic[1]
        else:
            self._add_risks(local)
        if program.terms:
            pull = Gradient(np.zeros_like(theta), local.gradient.rows)
            for term in program.terms:
                term.operator.pull(self._move(local, term.name, term.argument(theta, z)), pull)
            local.gradient.rows, local.of_terms = pull.rows, pull.own
        return local

    def gradient(self, local: Local) -> Array:
        """Return the gradient."""
        own, rows = local.gradient.own + local.of_terms, local.gradient.rows
        return own if rows is None else own + self._pull(rows)

    def hessian_of_terms(self, local: Local) -> Hessian:
        """Return the terms' part of the Hessian."""
        hessian = Hessian(np.zeros_like(local.theta))
        for term in self.program.terms:
            stiffness = self.stiffness * self.ties[term.name].metric
            slope, directions = term.set.jacobian(local.moves[term.name].trial)
            if directions is not None:
                directions = directions * np.sqrt(stiffness)
            term.operator.bend(stiffness * slope, directions, hessian)
        return hessian

    def hessian(self, local: Local) -> Hessian:
        """Return the Hessian, but for a quadratic risk's own matrix."""
        program, hessian = self.program, self.hessian_of_terms(local)
        hessian.diagonal += program.ridge
        if program.loss.kinks is not None:
            move = local.moves["loss"]
            hessian.add_rows(self.stiffness * (move.trial == move.y).sum(axis=0) * local.weights)
        elif not program.is_quadratic:
            hessian.add_rows(local.weights * local.loss_curvature)
        if program.joints:
            self._bend_joints(local, hessian)
        return hessian

    def error(self, local: Local, objective: float) -> float:
        """Return how far the new multipliers are from complementary, relative to `objective`."""
        errors = (tie.error(local.moves[name], objective) for name, tie in self.ties.items())
        return max(errors, default=0.0)

    def movement(self, local: Local) -> float:
        """Return the squared length of the multipliers' next step, in the objective's units."""
        return (
            sum(tie.movement(local.moves[name]) for name, tie in self.ties.items()) / self.stiffness
        )

    def advance(self, local: Local, stiffness: float) -> Local:
        """Adopt the new multipliers and stiffness, and evaluate again."""
        for term in self.program.terms:
            if isinstance(term.operator, Combinations):
                self.ties[term.name].stiffen_if_slow(local.moves[term.name])
        for name, tie in self.ties.items():
            tie.multipliers = local.moves[name].y
        self.stiffness = stiffness
        return self.at(local.theta, local.z)

    def point(self, local: Local) -> Point:
        """Return the parameters with the new multipliers."""
        duals = {name: move.y for name, move in local.moves.items()}
        return Point(local.theta, duals | ({"loss": local.loss_slope} if "loss" in duals else {}))

    def _move(self, local: Local, name: str, u: Array) -> Array:
        move = local.moves[name] = self.ties[name].move(u, self.stiffness)
        return move.y

    def _pull(self, row_slope: RowVector) -> Array:
        """Return ``Aᵀ·row_slope``. Only rows near a kink change their slope from step to step."""
        design, last = self.program.design, self._last_pull
        if "loss" in self.ties and last and (changed := row_slope != last[0]).mean() < 0.15:
            pull = last[1] + design.take(changed).adjoint((row_slope - last[0])[changed])
        else:
            pull = design.adjoint(row_slope)
        self._last_pull = row_slope, pull
        return pull

    def _add_risks(self, local: Local) -> None:
        program = self.program
        if program.loss.kinks is not None:
            local.loss_slope = self._move(local, "loss", local.z - self._kinks_at).sum(axis=0)
        else:
            local.loss_slope, local.loss_curvature = program.loss.derivatives(local.z)
        mix = {}
        if program.joints:
            values = program.risk_values(local.theta, self._losses(local))
            mix = {j.name: self._move(local, j.name, values[j.places]) for j in program.joints}
        risk, local.weights = program.weighted(mix)
        local.gradient.rows = local.weights * local.loss_slope
        local.gradient.own += risk.linear

    def _losses(self, local: Local) -> RowVector:
        if "loss" not in self.ties:
            return self.program.loss.value(local.z)
        u, _, y = local.moves["loss"]
        return (y * u - (y - self.ties["loss"].multipliers) ** 2 / (2 * self.stiffness)).sum(axis=0)

    def _bend_joints(self, local: Local, hessian: Hessian) -> None:
        """Add curvature along the gradient of each mix of risks whose multiplier can move."""
        program = self.program
        for joint in program.joints:
            root = np.sqrt(self.stiffness * self.ties[joint.name].metric)
            mixes = root * joint.set.free_directions(local.moves[joint.name].y)
            for mix in mixes @ np.eye(len(program.risks))[joint.places]:
                risk, weights = program.mixed(mix)
                gradient = program.design.adjoint(weights * local.loss_slope) + risk.linear
                hessian.add_factor(gradient[None], np.ones(1))


def _ties(program: Program, start: Point) -> dict[str, Tie]:
    """Return what is to be rounded off, with the multipliers of `start` where it has them."""
    ties, unit = {}, program.unit
    for term in program.terms:
        metric, size = term.metric(program.typical, unit), term.size(program.typical)
        ties[term.name] = Tie(term.set, np.zeros(len(term.operator)), metric, size)
    for joint in program.joints:
        guess = np.eye(len(program.risks))[0, joint.places]
        metric = (unit / joint.size if joint.set.is_constraint else 2) / joint.size
        ties[joint.name] = Tie(joint.set, guess, metric, joint.size)
    for name in ties.keys() & start.duals.keys():
        ties[name].multipliers = ties[name].set.project(start.duals[name])
    if (kinks := program.loss.kinks) is not None:
        total = start.duals.get("loss", np.full(program.design.n_rows, -0.5))
        slopes, weight = kinks.shared_out(total), reduce(np.maximum, program.row_weights)
        ties["loss"] = Tie(Box(kinks.low, kinks.high), slopes, weight=weight)
    return ties
