"""Newton's method, inside the method of multipliers where the program is not smooth.

It takes any program that the native solver does, which is

    minimise  f(θ) + Σ_j max_{y ∈ C_j} y·(K_j·θ − o_j)

for a smooth f. The sum holds the kinks of the loss, the penalties and the constraints. The outer
iteration sets each y to the projection of ``y + ρ·(K_j·θ − o_j)`` onto C_j, and raises ρ. The inner
one minimises the augmented Lagrangian by semismooth Newton steps (Li, Sun and Toh, 2018). Near the
optimum only the few rows on a kink have curvature, so a step costs little more than two products
with the data. A previous solution, with its multipliers, is a good start.

On features that are read or computed afresh each time, a line search and separate products would
each need a pass of their own. For a smooth loss and a ridge, `sweeps` therefore has the objective,
its gradient and its Hessian come together. It takes a step on trust, and shortens it if it fails.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...data.arrays import Array
from ...program.linear_systems import cholesky, newton_system
from ...program.program import Point, Program
from ...program.sets import Equality
from ...program.terms import NO_SCORES
from ..interface import ITERATION_LIMIT, SAFETY, Candidate, RayFound, Stop
from ..solve import falls_forever
from .lagrangian import Evaluation, Lagrangian
from .quasi_newton import QuasiNewton, suits_quasi_newton
from .steps import LAST_RHO, Job, damping, has_stalled, is_full_step, softened, step_length

#: Each rejected candidate makes the next ten times as accurate, down to rounding error.
_CANDIDATES = 7
#: So many updates of the multipliers at the last ρ, all in vain, end the iteration.
_PATIENCE = 20
#: The growth of ρ while it is kept low for the sake of conjugate gradients.
_SLOW_GROWTH = 1.3
#: A step may not be trusted on its slope alone if it is so many times as long as θ.
_LEAP = 100
#: A step that gains less than this many units has found the multipliers of a nearly right point.
_SETTLED = 1e-9
#: The first ρ, with guessed multipliers.
_COLD = 0.5
#: Multipliers from a nearby problem deserve a sharper start.
_WARM = 10.0
#: Under equalities alone there is no active set to be found, so ρ starts high and grows fast.
_EQUALITY_RHO = 1e3
_EQUALITY_GROWTH = 30.0
#: An update of the multipliers is in vain if it leaves this share of the least error so far.
_NO_PROGRESS = 0.99
#: Conjugate gradients stop at this relative residual if there are multipliers.
_ROUGH_STEP = 0.2
#: In a smooth program they stop at this one, or at less near the optimum.
_SMOOTH_STEP = 0.1

#: Armijo's rule: a step taken on trust must gain this share of what its slope promises.
_ARMIJO = 1e-4
#: It may fall short by this many units, which is rounding error.
_ROUNDING = 1e-12
#: A step that fails is cut to no less than this share of its length.
_SHORTEST = 0.1


def newton(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Yield ever more accurate minimisers."""
    run = Newton(job.program, job.origin, Schedule.of(job.program, job.origin), job.memory)
    for target in job.tol / SAFETY ** np.arange(1, _CANDIDATES + 1):
        converged = run.converge(target, max_iter)
        is_cut_short = not converged and run.steps >= max_iter
        yield Candidate(run.point(), run.steps, ITERATION_LIMIT if is_cut_short else Stop())
        if not converged:
            return
        run.here = run.lagrangian.restart(run.here.theta)


@dataclass(frozen=True)
class Schedule:
    """The first ρ, and its growth at each update of the multipliers.

    Below `lingers_until` it grows slowly. With `may_soften`, it first fits itself to the scores.
    """

    first: float
    growth: float = 2.5
    lingers_until: float = 0.0
    may_soften: bool = False

    @classmethod
    def of(cls, program: Program, start: Point) -> "Schedule":
        """Return the schedule that suits a program."""
        cold = not start.duals
        soften = cold and program.loss.kinks is not None
        smooth = program.loss.is_smooth and not program.has_outer
        if smooth and all(isinstance(term.set, Equality) for term in program.terms):
            return cls(_EQUALITY_RHO, _EQUALITY_GROWTH)
        if program.design.wide:  # matrix-free steps get dearer with ρ
            return cls(first=_COLD, lingers_until=_WARM, may_soften=soften)
        return cls(first=_COLD if cold else _WARM, may_soften=soften)

    def after(self, rho: float) -> float:
        """Return the next ρ."""
        lingers = self.first <= rho < self.lingers_until
        return min(rho * (_SLOW_GROWTH if lingers else self.growth), LAST_RHO)


class Newton:
    """The state of the iteration. With a `memory`, steps are approximate where that pays."""

    def __init__(
        self, program: Program, start: Point, schedule: Schedule, memory: QuasiNewton | None = None
    ) -> None:
        self.program = program
        self.schedule = schedule
        self.lagrangian = Lagrangian(program, start, schedule.first)
        self.here = self.lagrangian.restart(start.theta)
        self.steps = 0
        self._may_soften = schedule.may_soften
        self._memory = memory if suits_quasi_newton(program) else None
        if self._memory:
            self._memory.begin(program)

    def point(self) -> Point:
        """Return the present parameters and multipliers."""
        return self.lagrangian.point(self.here)

    def converge(self, target: float, max_iter: int) -> bool:
        """Iterate until the relative residuals are about `target`; False if that fails."""
        program = self.program
        lagrangian = self.lagrangian
        decrease = np.inf
        length = 0.0
        least_error = np.inf
        in_vain = 0
        while True:
            gradient = lagrangian.gradient(self.here)
            residual = program.steepness(gradient)
            size = max(program.unit, program.ridge @ self.here.theta**2)
            flat = residual <= target or has_stalled(decrease, target, size)
            # The inner problem needs no more accuracy than the multipliers' step has.
            if flat or (is_full_step(length) and decrease < lagrangian.movement(self.here)):
                if (error := lagrangian.error(self.here, size)) > target:
                    is_stuck = lagrangian.rho == LAST_RHO and error > _NO_PROGRESS * least_error
                    least_error = min(error, least_error)
                    in_vain = in_vain + 1 if is_stuck else 0
                    gradient = self._advance(gradient)
                elif flat and decrease < np.inf:
                    return True
            if self.steps >= max_iter or in_vain > _PATIENCE:
                return False
            decrease, length = self._step(gradient, residual)

    def settle(self, max_iter: int) -> None:
        """Step, without updating the multipliers, until little is left to gain."""
        while self.steps < max_iter:
            gradient = self.lagrangian.gradient(self.here)
            decrease, _ = self._step(gradient, self.program.steepness(gradient))
            if decrease <= _SETTLED * self.program.unit:
                return

    def _advance(self, gradient: Array) -> Array:
        """Update the multipliers, and return the gradient as it then is."""
        lagrangian = self.lagrangian
        before = self.here
        self.here = lagrangian.advance(before, self.schedule.after(lagrangian.rho))
        self._may_soften = False
        if self._memory:  # only the terms have changed, so no pass over the rows is needed
            return gradient + (self.here.of_terms - before.of_terms)
        return lagrangian.gradient(self.here)

    def _step(self, gradient: Array, residual: float) -> tuple[float, float]:
        """Take a Newton step; return about twice its decrease, and its length."""
        self.steps += 1
        lagrangian = self.lagrangian
        direction = self._direction(gradient, residual)
        slope = float(gradient @ direction)
        if not slope < 0:
            return 0.0, 0.0
        self.here, length = _line_search(lagrangian, self.here, direction, slope)
        if self._may_soften and (rho := softened(lagrangian.rho, self.here.z)) < lagrangian.rho:
            lagrangian.rho = rho
            self.here = lagrangian.at(self.here.theta, self.here.z)
        if falls_forever(self.program, self.here.theta):
            raise RayFound
        return -slope * length, length

    def _direction(self, gradient: Array, residual: float) -> Array:
        program = self.program
        lagrangian = self.lagrangian
        if self._memory and not self._memory.is_exhausted:
            of_terms = None if program.is_plain else lagrangian.hessian_without_losses(self.here)
            return self._memory.direction(self.here, gradient, of_terms)
        hessian = lagrangian.hessian(self.here)
        hessian.diagonal += damping(program, residual, lagrangian.rho)
        accuracy = _ROUGH_STEP if lagrangian.multipliers else min(_SMOOTH_STEP, np.sqrt(residual))
        return -newton_system(program, hessian, accuracy)(gradient)


def _line_search(
    lagrangian: Lagrangian, start: Evaluation, direction: Array, slope: float
) -> tuple[Evaluation, float]:
    """Return the point at which the slope along `direction` nearly vanishes, and how far it is."""
    design = lagrangian.program.design
    scale = lagrangian.program.column_scale
    dz = design.times(direction) if lagrangian.uses_rows else NO_SCORES

    @lru_cache(maxsize=1)
    def at(length: float) -> Evaluation:
        z = start.z + length * dz
        return lagrangian.at(start.theta + length * direction, design.keep(z) if np.ndim(z) else z)

    leap = _LEAP * (1 + np.linalg.norm(start.theta * scale)) / np.linalg.norm(direction * scale)
    length = step_length(lambda t: at(t).slope_along(direction, dz), slope, float(leap))
    return at(length) if length else start, length


def suits_sweeps(program: Program) -> bool:
    """Tell whether a program is a curved loss and a ridge, on features that are not stored."""
    is_plain = program.is_curved and program.lam > 0 and program.is_plain
    design = program.design
    return is_plain and design.n_entries == np.inf and not (design.wide or design.is_affine)


def sweeps(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Yield the end of each step that promises so little that it should be the last."""
    program = job.program
    tol = job.tol
    theta = job.origin.theta
    step = 0 * theta
    level = np.inf
    slope = 0.0
    for count in range(1, max_iter + 1):
        value, gradient, hessian = _sweep(program, theta + step)
        if not value <= level + _ARMIJO * slope + _ROUNDING * program.unit:
            # This is the lowest point of the parabola through what is known of the step.
            share = max(_SHORTEST, slope / (slope - (value - level)) / 2)
            step *= share
            slope *= share
            continue
        theta = theta + step
        level = value
        step = -cholesky(hessian, program.ridge, program.typical_curvature)(gradient)
        if -(slope := gradient @ step) <= tol * program.unit:
            yield Candidate(Point(theta + step), count)
            if has_stalled(-slope, tol, program.unit):
                return
    yield Candidate(Point(theta), max_iter, ITERATION_LIMIT)


def _sweep(program: Program, theta: Array) -> tuple[float, Array, Array]:
    risk = program.plain
    of_ridge = program.ridge * theta
    value, gradient, hessian = program.design.sweep(theta, program.losses, risk.shares)
    return value + (risk.linear + of_ridge / 2) @ theta, gradient + risk.linear + of_ridge, hessian
