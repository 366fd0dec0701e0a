"""The length of a step along which a convex function falls."""

from collections.abc import Callable
from math import inf


def step_length(slope_at: Callable[[float], float], slope: float, leap: float = inf) -> float:
    """Find where the slope nearly vanishes, by a safeguarded secant method. It is `slope` at 0.

    Slopes keep their accuracy near the optimum, where differences of values are only noise.
    A slight slope past the minimum can still have climbed far, if the length is above `leap`.
    """
    low, low_slope, high, high_slope, length = 0.0, slope, inf, inf, 1.0
    for trial in range(60):
        here = slope_at(length)
        if 0.2 * slope <= here <= -0.02 * slope * (length < leap):
            return length
        if here < 0:
            low, low_slope = length, here
        else:
            high, high_slope = length, here
        if low == 0 and trial > 1:
            length /= 10  # far too long a step: out here the slope says little about the root
        elif high < inf:
            length = low + (high - low) * min(0.9, max(0.1, low_slope / (low_slope - high_slope)))
        elif length < 1e8:
            length *= min(slope / min(slope - here, slope / 10), 10)
        else:
            break
    return low
