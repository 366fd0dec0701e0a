"""Newton's method, inside the method of multipliers where the program is not smooth.

Near the optimum only the few rows on a kink have curvature, so a step costs little more than
two products with the data. A previous solution, with its multipliers, is a good start.
"""

from collections.abc import Iterator

import numpy as np

from .._program.program import Point, Program
from .._task.arrays import Array
from .lagrangian import Lagrangian, Local
from .method import Candidate, unbounded
from .quasi_newton import QuasiNewton, suits_quasi_newton

#: Each rejected candidate makes the next ten times as accurate, down to rounding error.
_CANDIDATES = 7


def newton(
    program: Program, tol: float, max_iter: int, start: Point, memory: QuasiNewton
) -> Iterator[Candidate]:
    """Yield ever more accurate minimisers."""
    run = _Run(program, start, memory)
    for target in tol / 10 ** np.arange(1, _CANDIDATES + 1):
        converged = run.converge(target, max_iter)
        remark = "stalled" if converged else f"reached max_iter={max_iter}"
        yield Candidate(run.lagrangian.point(run.local), run.steps, remark)
        if not converged:
            return
        run.local = run.lagrangian.restart(run.local.theta)


class _Run:
    """The state of the iteration."""

    def __init__(self, program: Program, start: Point, memory: QuasiNewton) -> None:
        self.program, self.lagrangian = program, Lagrangian(program, start)
        self.local = self.lagrangian.restart(start.theta)
        self.steps = 0
        self.memory = memory if self.lagrangian.is_exact and suits_quasi_newton(program) else None
        if self.memory:
            self.memory.begin(program)

    def converge(self, target: float, max_iter: int) -> bool:
        """Iterate until the relative residuals are about `target`; False if the steps run out."""
        program, lagrangian = self.program, self.lagrangian
        decrease, length = np.inf, 0.0
        while True:
            gradient = lagrangian.gradient(self.local)
            residual = np.abs(gradient / program.column_scale).max() / program.unit
            size = max(program.unit, program.ridge @ self.local.theta**2)
            flat = residual <= target or decrease <= (target / 100) ** 2 * size
            # The inner problem needs no more accuracy than the multipliers' step has.
            near = abs(length - 1) < 0.5 and decrease < lagrangian.movement(self.local)
            if flat or near:
                if lagrangian.error(self.local, size) > target:
                    self.local = lagrangian.advance(self.local)
                    gradient = lagrangian.gradient(self.local)
                elif flat and decrease < np.inf:
                    return True
            if self.steps >= max_iter:
                return False
            decrease, length = self._step(gradient, residual)

    def _step(self, gradient: Array, residual: float) -> tuple[float, float]:
        """Take a Newton step; return about twice its decrease, and its length."""
        program, lagrangian = self.program, self.lagrangian
        self.steps += 1
        direction = self._direction(gradient, residual)
        slope = float(gradient @ direction)
        if not slope < 0:
            return 0.0, 0.0
        local, length = _line_search(lagrangian, self.local, direction, slope)
        self.local = lagrangian.soften(local)
        if program.falls_forever(self.local.theta):
            raise unbounded(program)
        return -slope * length, length

    def _direction(self, gradient: Array, residual: float) -> Array:
        if self.memory and not self.memory.is_exhausted:
            return self.memory.direction(self.local, gradient)
        # Damping that fades with the gradient keeps steps finite where there is no curvature.
        damping = 1e-6 * min(residual, 1.0)
        accuracy = min(0.1, np.sqrt(residual)) if self.lagrangian.is_exact else 0.2
        return -self.lagrangian.inverse_hessian(self.local, damping, accuracy)(gradient)


def _line_search(
    lagrangian: Lagrangian, start: Local, direction: Array, slope: float
) -> tuple[Local, float]:
    """Find where the slope along `direction` nearly vanishes, by a safeguarded secant method.

    Slopes keep their accuracy near the optimum, where differences of values are only noise.
    """
    dz, keep = lagrangian.scores(direction), lagrangian.program.design.keep
    low, low_slope, high, high_slope = 0.0, slope, np.inf, np.inf
    length, best = 1.0, start
    for trial in range(60):
        z = start.z + length * dz
        local = lagrangian.at(start.theta + length * direction, keep(z) if np.ndim(z) else z)
        here = local.slope_along(direction, dz)
        if 0.2 * slope <= here <= -0.02 * slope:
            return local, length
        if here < 0:
            low, low_slope, best = length, here, local
        else:
            high, high_slope = length, here
        if low == 0 and trial > 1:
            length /= 10  # far too long a step: out here the slope says little about the root
        elif high < np.inf:
            length = low + (high - low) * np.clip(low_slope / (low_slope - high_slope), 0.1, 0.9)
        elif length < 1e8:
            length *= min(slope / min(slope - here, slope / 10), 10)
        else:
            break
    return best, low
