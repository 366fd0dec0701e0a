"""The augmented Lagrangian: a smooth stand-in for a program, for Newton's method to minimise.

Every kink of the loss, every term and every outer function of risks is a support function. Each
is replaced by its Moreau envelope around the present multipliers, with the parameter ρ
(Rockafellar, 1976). For a smooth program there is nothing to replace, and this is the objective.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array, RowVector
from ...program.design import Gradient, Hessian, dot
from ...program.program import Point, Program
from ...program.sets import Box, MultiplierSet
from ...program.terms import NO_SCORES, Combinations, Losses

#: A violation is slow to fall if an update leaves this share of it.
_SLOW = 0.5
#: A violation this small need not fall any more.
_NEGLIGIBLE = 1e-9
#: The metric of a term whose violation is slow to fall is raised by this factor.
_BOOST = 10
#: It is raised at most so many times.
_BOOSTS = 4
#: If fewer than this share of the rows changed their slope, only those are read again.
_FEW_CHANGED = 0.15


class _Update(NamedTuple):
    """A support function's argument, and the multipliers it calls for, before and in their set."""

    u: Array
    trial: Array
    y: Array


@dataclass
class _Multipliers:
    """Present `values`, and the `metric` that turns a change of the argument into one of theirs.

    Violations are measured against `size`, and each entry counts in the objective by `weight`.
    """

    set: MultiplierSet
    values: Array
    metric: Array | float = 1.0
    size: Array | float = 1.0
    weight: Array | float = 1.0
    _last_violation: float = np.inf
    _boosts: int = 0

    def update(self, u: Array, rho: float) -> _Update:
        """Return the projected step at `u`. Its `y` is the slope of the smoothed function."""
        trial = self.values + rho * self.metric * u
        return _Update(u, trial, self.set.project(trial))

    def error(self, update: _Update, objective: float) -> float:
        """Return the relative complementarity after an update, or the violation if it is worse."""
        slackness = float(np.sum(self.weight * self.set.slackness(update.u, update.y)))
        return max(slackness / objective, self.set.violation(update.u, self.size))

    def movement(self, update: _Update) -> float:
        """Return the squared length of an update."""
        change = update.y - self.values
        return float(np.sum(self.weight / self.metric * change * change))

    def boost_if_slow(self, update: _Update) -> None:
        """Raise the metric while a violation hardly falls.

        A row's length can much overstate its curvature, as in a long chain of differences.
        """
        violation = self.set.violation(update.u, self.size)
        if violation > max(_SLOW * self._last_violation, _NEGLIGIBLE) and self._boosts < _BOOSTS:
            self.metric = _BOOST * self.metric
            self._boosts += 1
        self._last_violation = violation


@dataclass
class Evaluation:
    """The Lagrangian's derivatives at a point."""

    theta: Array
    z: RowVector
    #: The gradient, but for what the terms add to the parameters' own part of it.
    gradient: Gradient
    of_terms: Array | float = 0.0
    updates: dict[str, _Update] = field(default_factory=dict)
    #: The loss's slope and, if it is smooth, its curvature; and the weight of each row.
    loss_slope: RowVector = field(default_factory=lambda: NO_SCORES)
    loss_curvature: RowVector = field(default_factory=lambda: NO_SCORES)
    weights: RowVector = field(default_factory=lambda: NO_SCORES)
    #: Each sample's share of those weights and, once it is needed, the gradient of its mean loss.
    shares: Array = field(default_factory=lambda: NO_SCORES)
    by_sample: Array | None = None

    def slope_along(self, direction: Array, dz: RowVector) -> float:
        """Return the derivative along `direction`, which moves the scores by `dz`."""
        rows = 0.0 if self.gradient.rows is None else dot(self.gradient.rows, dz)
        return rows + float((self.gradient.own + self.of_terms) @ direction)


class Lagrangian:
    """A program, with multipliers for its non-smooth parts and the penalty parameter `rho`.

    A quadratic risk is evaluated from its matrix, and then costs no pass over the rows.
    """

    def __init__(self, program: Program, start: Point, rho: float) -> None:
        self.program = program
        self.rho = rho
        self.multipliers = _first_multipliers(program, start)
        self.uses_rows = not program.is_quadratic or program.bounds_scores
        self._last_pull: tuple[RowVector, Array] | None = None
        if (kinks := program.loss.kinks) is not None:
            self._kinks_at = np.array(kinks.at)[:, None]

    def restart(self, theta: Array) -> Evaluation:
        """Evaluate from the data alone, free of the drift of step-by-step updates."""
        self._last_pull = None
        return self.at(theta, self.program.design.scores(theta) if self.uses_rows else NO_SCORES)

    def at(self, theta: Array, z: RowVector) -> Evaluation:
        """Evaluate the Lagrangian's slopes at `theta`, whose scores are `z`."""
        program = self.program
        here = Evaluation(theta, z, Gradient(program.ridge * theta))
        if program.is_quadratic:
            here.gradient.own += program.quadratic[0] @ theta + program.quadratic[1]
        else:
            self._add_risks(here)
        if program.terms:
            pull = Gradient(np.zeros_like(theta), here.gradient.rows)
            for term in program.terms:
                term.pull(theta, self._update(here, term.name, term.argument(theta, z)), pull)
            here.gradient.rows = pull.rows
            here.of_terms = pull.own
        if program.extension is not None:
            here.of_terms += program.extension.gradient(theta)
        return here

    def gradient(self, here: Evaluation) -> Array:
        """Return the gradient."""
        own = here.gradient.own + here.of_terms
        if self.program.has_outer and not self.program.bounds_scores:
            return own + here.shares @ self._by_sample(here)  # the Hessian needs that pass anyway
        rows = here.gradient.rows
        return own if rows is None else own + self._pull(rows)

    def hessian_without_losses(self, here: Evaluation) -> Hessian:
        """Return the curvature of the terms, any squares and the outer functions."""
        hessian = Hessian(np.zeros_like(here.theta))
        for term in self.program.terms:
            metric = self.rho * self.multipliers[term.name].metric
            _, trial, y = here.updates[term.name]
            term.add_curvature(here.theta, y, term.set.jacobian(trial).scaled(metric), hessian)
        if (extension := self.program.extension) is not None:
            hessian.add_factor(extension.root, np.ones(len(extension.target)))
        if self.program.has_outer:
            self._add_outer_curvature(here, hessian)
        return hessian

    def hessian(self, here: Evaluation) -> Hessian:
        """Return the Hessian, but for a quadratic risk's own matrix."""
        program = self.program
        hessian = self.hessian_without_losses(here)
        hessian.diagonal += program.ridge
        if program.loss.kinks is not None:
            update = here.updates["loss"]
            hessian.add_rows(self.rho * (update.trial == update.y).sum(axis=0) * here.weights)
        elif not program.is_quadratic:
            hessian.add_rows(here.weights * here.loss_curvature)
        return hessian

    def error(self, here: Evaluation, objective: float) -> float:
        """Return how far the new multipliers are from complementary, relative to `objective`."""
        pairs = self.multipliers.items()
        return max((each.error(here.updates[name], objective) for name, each in pairs), default=0.0)

    def movement(self, here: Evaluation) -> float:
        """Return the squared length of the multipliers' next step, in the objective's units."""
        pairs = self.multipliers.items()
        return sum(each.movement(here.updates[name]) for name, each in pairs) / self.rho

    def advance(self, here: Evaluation, rho: float) -> Evaluation:
        """Adopt the new multipliers and `rho`, and evaluate again."""
        for term in self.program.terms:
            if isinstance(term.operator, Combinations | Losses):
                self.multipliers[term.name].boost_if_slow(here.updates[term.name])
        for name, each in self.multipliers.items():
            each.values = self.program.design.keep(here.updates[name].y)
        self.rho = rho
        return self.at(here.theta, here.z)

    def point(self, here: Evaluation) -> Point:
        """Return the parameters with the new multipliers."""
        duals = {name: update.y for name, update in here.updates.items()}
        return Point(here.theta, duals | ({"loss": here.loss_slope} if "loss" in duals else {}))

    def _update(self, here: Evaluation, name: str, u: Array) -> Array:
        update = here.updates[name] = self.multipliers[name].update(u, self.rho)
        return update.y

    def _pull(self, row_slope: RowVector) -> Array:
        """Return ``Aᵀ·row_slope``. Only rows near a kink change their slope from step to step."""
        design = self.program.design
        last = self._last_pull
        may_skip = "loss" in self.multipliers and design.in_memory
        if may_skip and last and (changed := row_slope != last[0]).mean() < _FEW_CHANGED:
            pull = last[1] + design.take(changed).adjoint((row_slope - last[0])[changed])
        else:
            pull = design.adjoint(row_slope)
        self._last_pull = row_slope, pull
        return pull

    def _by_sample(self, here: Evaluation) -> Array:
        if here.by_sample is None:
            here.by_sample = self.program.design.sample_gradients(here.loss_slope)
        return here.by_sample

    def _add_risks(self, here: Evaluation) -> None:
        program = self.program
        if program.loss.kinks is not None:
            here.loss_slope = self._update(here, "loss", here.z - self._kinks_at).sum(axis=0)
        else:
            here.loss_slope, here.loss_curvature = program.loss.derivatives(here.z)
        mix = {}
        if program.has_outer:
            values = program.risk_values(here.theta, self._losses(here))
            mix = {o.name: self._update(here, o.name, values[o.places]) for o in program.outer}
        here.shares, here.weights, linear = program.weighted(mix)
        here.gradient.rows = here.weights * here.loss_slope
        here.gradient.own += linear

    def _losses(self, here: Evaluation) -> RowVector:
        """Return each row's loss, with its kinks smoothed."""
        if "loss" not in self.multipliers:
            return self.program.loss.value(here.z)
        u, _, y = here.updates["loss"]
        return (y * u - (y - self.multipliers["loss"].values) ** 2 / (2 * self.rho)).sum(axis=0)

    def _add_outer_curvature(self, here: Evaluation, hessian: Hessian) -> None:
        """Add curvature along the gradient of each mix of risks whose multiplier can move."""
        gradients = self.program.table.gradients(self._by_sample(here))
        for outer in self.program.outer:
            root = np.sqrt(self.rho * self.multipliers[outer.name].metric)
            mixes = root * outer.set.free_directions(here.updates[outer.name].y)
            hessian.add_factor(mixes @ gradients[outer.places], np.ones(len(mixes)))


def _first_multipliers(program: Program, start: Point) -> dict[str, _Multipliers]:
    """Return the multipliers of all that is to be smoothed: those of `start`, or a guess."""
    found = {}
    unit = program.unit
    for term in program.terms:
        metric = term.metric(program.typical, unit)
        size = term.size(program.typical)
        found[term.name] = _Multipliers(term.set, np.zeros(len(term.operator)), metric, size)
    for name, allowed, _, size in program.outer:
        if allowed.is_constraint:
            found[name] = _Multipliers(allowed, np.zeros(len(size)), unit / size**2, size)
        else:
            found[name] = _Multipliers(allowed, program.simplices.vertex(), 2 / size, size)
    for name in found.keys() & start.duals.keys():
        found[name].values = found[name].set.project(start.duals[name])
    if (kinks := program.loss.kinks) is not None:
        total = start.duals["loss"] if "loss" in start.duals else program.design.filled(-0.5)
        weight = program.design.row_weights(program.table.shares.max(axis=0))
        box = Box(kinks.low, kinks.high)
        found["loss"] = _Multipliers(box, kinks.shared_out(total), weight=weight)
    return found
