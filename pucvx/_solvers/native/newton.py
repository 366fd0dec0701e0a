"""Newton's method, inside the method of multipliers where the program is not smooth.

Near the optimum only the few rows on a kink have curvature, so a step costs little more than
two products with the data. A previous solution, with its multipliers, is a good start.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..._program.normal_equations import newton_system
from ..._program.program import Point, Program
from ..._program.rays import falls_forever
from ..._program.sets.box import Equality
from ..._task.arrays import Array
from ..method import ITERATION_LIMIT, Candidate, RayFound, Stop
from .lagrangian import Lagrangian, Local
from .line_search import step_length
from .quasi_newton import QuasiNewton, suits_quasi_newton

#: Each rejected candidate makes the next ten times as accurate, down to rounding error.
_CANDIDATES = 7
_LAST_STIFFNESS = 1e6
#: So many updates of the multipliers at the last stiffness, all in vain, end the iteration.
_PATIENCE = 20


@dataclass(frozen=True)
class Schedule:
    """The first stiffness, and its growth at each update of the multipliers.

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
        smooth = program.loss.is_smooth and not program.joints
        if smooth and all(isinstance(term.set, Equality) for term in program.terms):
            return cls(1e3, 30.0)  # there is no active set to be found
        if program.design.wide:  # matrix-free steps get dearer with the stiffness
            return cls(0.5, lingers_until=10.0, may_soften=soften)
        # Multipliers from a nearby problem deserve a stiffer start than guessed ones.
        return cls(0.5 if cold else 10.0, may_soften=soften)

    def after(self, stiffness: float) -> float:
        """Return the next stiffness."""
        lingers = self.first <= stiffness < self.lingers_until
        return min(stiffness * (1.3 if lingers else self.growth), _LAST_STIFFNESS)


def newton(
    program: Program, tol: float, max_iter: int, start: Point, memory: QuasiNewton
) -> Iterator[Candidate]:
    """Yield ever more accurate minimisers."""
    run = Newton(program, start, Schedule.of(program, start), memory)
    for target in tol / 10 ** np.arange(1, _CANDIDATES + 1):
        converged = run.converge(target, max_iter)
        is_cut_short = not converged and run.steps >= max_iter
        yield Candidate(run.point(), run.steps, ITERATION_LIMIT if is_cut_short else Stop())
        if not converged:
            return
        run.local = run.lagrangian.restart(run.local.theta)


class Newton:
    """The state of the iteration. With a `memory`, steps are approximate where that pays."""

    def __init__(
        self, program: Program, start: Point, schedule: Schedule, memory: QuasiNewton | None = None
    ) -> None:
        self.program, self.schedule = program, schedule
        self.lagrangian = Lagrangian(program, start, schedule.first)
        self.local = self.lagrangian.restart(start.theta)
        self.steps = self._advances = 0
        self._memory = memory if suits_quasi_newton(program) else None
        if self._memory:
            self._memory.begin(program)

    def point(self) -> Point:
        """Return the present parameters and multipliers."""
        return self.lagrangian.point(self.local)

    def converge(self, target: float, max_iter: int) -> bool:
        """Iterate until the relative residuals are about `target`; False if that fails."""
        program, lagrangian = self.program, self.lagrangian
        decrease, length, least_error, in_vain = np.inf, 0.0, np.inf, 0
        while True:
            gradient = lagrangian.gradient(self.local)
            residual = program.steepness(gradient)
            size = max(program.unit, program.ridge @ self.local.theta**2)
            flat = residual <= target or decrease <= (target / 100) ** 2 * size
            # The inner problem needs no more accuracy than the multipliers' step has.
            near = abs(length - 1) < 0.5 and decrease < lagrangian.movement(self.local)
            if flat or near:
                if (error := lagrangian.error(self.local, size)) > target:
                    is_stuck = (
                        lagrangian.stiffness == _LAST_STIFFNESS and error > 0.99 * least_error
                    )
                    least_error, in_vain = min(error, least_error), (in_vain + 1) * is_stuck
                    gradient = self._advance(gradient)
                elif flat and decrease < np.inf:
                    return True
            if self.steps >= max_iter or in_vain > _PATIENCE:
                return False
            decrease, length = self._step(gradient, residual)

    def settle(self, max_iter: int) -> None:
        """Step, with the multipliers' centres held, until little is left to gain."""
        while self.steps < max_iter:
            gradient = self.lagrangian.gradient(self.local)
            if (
                self._step(gradient, self.program.steepness(gradient))[0]
                <= 1e-9 * self.program.unit
            ):
                return

    def _advance(self, gradient: Array) -> Array:
        """Update the multipliers, and return the gradient as it then is."""
        lagrangian, before = self.lagrangian, self.local
        self.local = lagrangian.advance(before, self.schedule.after(lagrangian.stiffness))
        self._advances += 1
        if self._memory:  # only the terms have changed, so no pass over the rows is needed
            return gradient + (self.local.of_terms - before.of_terms)
        return lagrangian.gradient(self.local)

    def _step(self, gradient: Array, residual: float) -> tuple[float, float]:
        """Take a Newton step; return about twice its decrease, and its length."""
        self.steps += 1
        direction = self._direction(gradient, residual)
        slope = float(gradient @ direction)
        if not slope < 0:
            return 0.0, 0.0
        self.local, length = _line_search(self.lagrangian, self.local, direction, slope)
        if self.schedule.may_soften and not self._advances:
            self._soften()
        if falls_forever(self.program, self.local.theta):
            raise RayFound
        return -slope * length, length

    def _soften(self) -> None:
        """Round the loss off more widely if the scores turn out to be far beyond its kinks."""
        fitting = 10 / (1 + np.abs(self.local.z).mean())
        if fitting <= self.lagrangian.stiffness / 2:
            self.lagrangian.stiffness = fitting
            self.local = self.lagrangian.at(self.local.theta, self.local.z)

    def _direction(self, gradient: Array, residual: float) -> Array:
        program, lagrangian = self.program, self.lagrangian
        if self._memory and not self._memory.is_exhausted:
            of_terms = lagrangian.hessian_of_terms(self.local) if program.terms else None
            return self._memory.direction(self.local, gradient, of_terms)
        hessian = lagrangian.hessian(self.local)
        # Damping that fades with the gradient keeps steps finite where there is no curvature.
        # It must stay below the curvature of kinks that have been softened.
        damping = 1e-6 * min(residual, 1.0) * min(2 * lagrangian.stiffness, 1.0)
        hessian.diagonal += damping * program.typical_curvature
        accuracy = 0.2 if lagrangian.ties else min(0.1, np.sqrt(residual))
        return -newton_system(program, hessian, accuracy)(gradient)


def _line_search(
    lagrangian: Lagrangian, start: Local, direction: Array, slope: float
) -> tuple[Local, float]:
    """Return the point at which the slope along `direction` nearly vanishes, and how far it is."""
    dz, program = lagrangian.scores(direction), lagrangian.program

    @lru_cache(maxsize=1)
    def at(length: float) -> Local:
        z = start.z + length * dz
        theta = start.theta + length * direction
        return lagrangian.at(theta, program.design.keep(z) if np.ndim(z) else z)

    scale = program.column_scale
    leap = 100 * (1 + np.linalg.norm(start.theta * scale)) / np.linalg.norm(direction * scale)
    length = step_length(lambda t: at(t).slope_along(direction, dz), slope, float(leap))
    return at(length) if length else start, length
