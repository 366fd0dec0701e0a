"""The length of a step along which a convex function falls."""

from collections.abc import Callable
from math import inf

#: A length is accepted if the slope there is between these multiples of the first one. The second
#: is negative: a step may go a little past the minimum.
_SHORT, _PAST = 0.2, -0.02
#: A new trial keeps this share of the bracket from either of its ends.
_SAFEGUARD = 0.1
#: Without a bracket, the length grows or shrinks by at most this factor, and up to the second.
_FACTOR, _LONGEST = 10, 1e8
_MAX_TRIALS = 60


def step_length(slope_at: Callable[[float], float], slope: float, leap: float = inf) -> float:
    """Find where the slope nearly vanishes, by a safeguarded secant method. It is `slope` at 0.

    Slopes keep their accuracy near the optimum, where differences of values are only noise.
    A slight slope past the minimum can still have climbed far, if the length is above `leap`.
    """
    low, low_slope, high, high_slope, length = 0.0, slope, inf, inf, 1.0
    for trial in range(_MAX_TRIALS):
        here = slope_at(length)
        if _SHORT * slope <= here <= _PAST * slope * (length < leap):
            return length
        if here < 0:
            low, low_slope = length, here
        else:
            high, high_slope = length, here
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
