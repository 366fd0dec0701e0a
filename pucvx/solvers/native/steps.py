"""The rules that every variant of the method of multipliers steers by.

The penalty parameter ρ says how sharply kinks are smoothed: over a width of about 1/ρ.
"""

import numpy as np

from ...data.arrays import Array
from ...program.program import Program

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
