"""A mean of values between 0 and 1, with limits that hold for small counts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..data.arrays import Array, Numbers
from ..data.estimate import TAIL

#: A few rows understate the spread of values, so it is mixed with so many rows of the widest.
_WIDEST_ROWS = 1.0
#: A share that is nearer than this to 0 or 1 counts as none or all.
_ROUNDING = 1e-12
#: The lower limit of a smaller count is zero.
_LEAST_COUNT = 1e-3
#: A share of more rows than this is its own limit. SciPy's quantiles are slow there, and then fail.
_AS_GOOD_AS_EXACT = 1e10
#: The rows that a limit adds against itself: one makes it exact for every share, and a half makes
#: it right on average over the shares (Brown, Cai and DasGupta, 2001).
CLOPPER_PEARSON, JEFFREYS = 1.0, 0.5
#: The chance that each limit of a 95% interval fails.
_TAIL = TAIL


@dataclass(frozen=True)
class Share:
    """A mean, its `variance`, and the `size` of a binomial sample that would be as certain.

    For equally weighted flags, the size is their number and the limits are exact. Rows that could
    not be settled may move the value down and up by `doubt`, which the limits leave to the caller.
    A count that was stopped at a hit has the exact lower distribution, and one that was stopped
    just before a hit the upper: their `side` is -1 and 1.
    """

    value: Numbers
    variance: Numbers
    size: Numbers
    caution: float = CLOPPER_PEARSON
    doubt: tuple[Numbers, Numbers] = (0.0, 0.0)
    side: int = 0

    @classmethod
    def of(cls, value: Numbers, variance: Numbers, n_rows: float, *, of_flags: bool) -> "Share":
        """Return a mean over so many effective rows, with the size of Korn and Graubard (1998)."""
        widest = value * (1 - value)
        spread = np.where(widest > _ROUNDING, n_rows * variance / np.maximum(widest, _ROUNDING), 1)
        size = n_rows * (n_rows + _WIDEST_ROWS) / (n_rows * spread + _WIDEST_ROWS)
        return cls(value, variance, np.minimum(size, n_rows) if of_flags else size)

    @property
    def is_exact(self) -> Array:
        """Where the share has no noise to speak of."""
        return np.greater(self.size, _AS_GOOD_AS_EXACT)

    def inflated(self, factor: float) -> "Share":
        """Return the share with `factor` times the variance. None or all have none to inflate."""
        varies = self.value * (1 - self.value) > _ROUNDING
        return Share(self.value, self.variance * factor, self.size / (1 + (factor - 1) * varies))

    def grown(self, factor: float) -> "Share":
        """Return the share with the limits that `factor` times the rows would give it."""
        return replace(self, size=self.size * factor)

    def allowing_for(self, weight: float) -> "Share":
        """Return the share widened for one more row of this `weight`, at either end."""
        if not weight:
            return self
        extra = (weight * np.maximum(self.value, 1 - self.value)) ** 2
        widest = np.maximum(self.value * (1 - self.value), weight)
        return Share(self.value, self.variance + extra, 1 / (1 / self.size + extra / widest))

    def lower(self, level: Numbers) -> Numbers:
        """Return the limit below which the truth lies with chance `level`."""
        if (is_exact := self.is_exact).all():
            return self.value
        size = np.where(is_exact, 1.0, self.size)
        count = self.value * size
        shapes = np.maximum(count + 1 - self.caution, _LEAST_COUNT), size - count + self.caution
        limit = np.where(count > _LEAST_COUNT, special.betaincinv(*shapes, level), 0.0)
        return np.where(is_exact, self.value, limit)

    def upper(self, level: Numbers) -> Numbers:
        """Return the limit above which the truth lies with chance `level`."""
        return 1 - replace(self, value=1 - self.value).lower(level)

    def at_least(self, floor: float) -> tuple[float, float, float]:
        """Return the value and its 95% limits, with their `doubt`, if the share is `floor` or more.

        A floor near the value says that the sample ran low. The value and the upper limit then
        move up as the distribution of the share does when it is cut off there.
        """
        count = self.value * self.size
        shapes = count + self.caution, self.size - count + 1 - self.caution
        above = max(special.betaincc(*shapes, floor), _TAIL)
        moved = self.upper(above / 2) - self.upper(0.5)
        short = max(floor - self.upper(_TAIL), 0)
        value = min(max(self.value + moved + short, floor), 1)
        low, high = self.lower(_TAIL) - self.doubt[0], self.upper(above * _TAIL) + short
        return (
            float(value),
            float(np.clip(low, floor, value)),
            float(np.clip(high + self.doubt[1], value, 1)),
        )


#: A share of nothing, with no noise: that of the marked rows in a separate unlabeled sample.
NONE = Share(0.0, 0.0, np.inf)


def effective_rows(weights: Array) -> float:
    """Return the number of equally weighted rows that say as much as these do (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))
