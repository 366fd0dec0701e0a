"""What the native methods share: their job, the line search, and the rules that they steer by.

The penalty parameter ρ says how sharply kinks are smoothed: over a width of about 1/ρ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from ...data.arrays import Array
from ...program.program import Point, Program
from .quasi_newton import QuasiNewton

#: A step is too short if the slope at its end is still more than this share of the first one.
_SHORT = 0.2
#: A step may go a little past the minimum, until the slope is this multiple of the first one.
_PAST = -0.02
#: A new trial keeps this share of the bracket from either of its ends.
_SAFEGUARD = 0.1
#: Without a bracket, the length grows or shrinks by at most this factor.
_FACTOR = 10
#: The length grows no further once it is so many times that of Newton's step.
_LONGEST = 1e8
_MAX_TRIALS = 60
#: Beyond this ρ, the Newton systems lose more digits than the multipliers gain.
LAST_RHO = 1e6
#: Levenberg's damping, as a share of the typical curvature, while the gradient is large.
_DAMPING = 1e-6
#: A kink is smoothed over at least a tenth of the scores' distance from it.
_SHARPEST_START = 10.0
#: A step whose length is within this of one was foreseen well by its quadratic model.
_FULL_STEP = 0.5
#: A step that moves the point by less than this share of the target has nothing left to gain.
_STALLED = 0.01


@dataclass(frozen=True, eq=False)
class Job:
    """A program to solve to `tol`, any `start`, and the curvature that earlier solves have seen."""

    program: Program
    tol: float
    start: Point | None
    memory: QuasiNewton
    #: Solves a smaller program from a start, for a method that works through such programs.
    solve_part: Callable[[Program, Point | None], Point]

    @property
    def origin(self) -> Point:
        """The start, or else zero."""
        return self.start or Point(np.zeros(self.program.design.size))


def step_length(slope_at: Callable[[float], float], slope: float, leap: float = inf) -> float:
    """Find where the slope nearly vanishes, by a safeguarded secant method. It is `slope` at 0.

    Slopes keep their accuracy near the optimum, where differences of values are only noise.
    A slight slope past the minimum can still have climbed far, if the length is above `leap`.
    """
    low = 0.0
    low_slope = slope
    high = inf
    high_slope = inf
    length = 1.0
    for trial in range(_MAX_TRIALS):
        here = slope_at(length)
        if _SHORT * slope <= here <= _PAST * slope * (length < leap):
            return length
        if here < 0:
            low = length
            low_slope = here
        else:
            high = length
            high_slope = here
        if low == 0 and trial > 1:
            # The step is far too long, and out here the slope says little about the root.
            length /= _FACTOR
        elif high < inf:
            secant = low_slope / (low_slope - high_slope)
            length = low + (high - low) * min(1 - _SAFEGUARD, max(_SAFEGUARD, secant))
        elif length < _LONGEST:
            length *= min(slope / min(slope - here, slope / _FACTOR), _FACTOR)
        else:
            break
    return low


def damping(program: Program, residual: float, rho: float) -> Array:
    """Return a diagonal that keeps steps finite where there is no curvature.

    It fades with the gradient, and stays below the curvature of widely smoothed kinks.
    """
    return _DAMPING * min(residual, 1.0) * min(2 * rho, 1.0) * program.typical_curvature


def softened(rho: float, distances: Array) -> float:
    """Return a lower ρ if the first steps have put the scores far beyond the kinks."""
    fitting = _SHARPEST_START / (1 + float(np.abs(distances).mean()))
    return fitting if fitting <= rho / 2 else rho


def has_stalled(decrease: float, target: float, size: float) -> bool:
    """Tell whether a step gained so little that the point is far more accurate than `target`."""
    return decrease <= (_STALLED * target) ** 2 * size


def is_full_step(length: float) -> bool:
    """Tell whether a step's decrease shows how much is left to gain."""
    return abs(length - 1) < _FULL_STEP
