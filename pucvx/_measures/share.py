"""A mean of values between 0 and 1, with limits that hold for small counts."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from .._task.arrays import Array

#: A number, or an array with one for each of many thresholds or draws. NumPy's own annotations
#: cannot follow a formula through both.
Numbers: TypeAlias = Any

#: A few rows understate the spread of values, so it is mixed with so many rows of the widest.
_WIDEST_ROWS = 1.0
#: A share that is nearer than this to 0 or 1 counts as none or all.
_ROUNDING = 1e-12
#: The lower limit of a smaller count is zero.
_LEAST_COUNT = 1e-3


@dataclass(frozen=True)
class Share:
    """A mean, its `variance`, and the `size` of a binomial sample that would be as certain.

    For equally weighted flags, the size is their number and the limits are exact.
    """

    value: Numbers
    variance: Numbers
    size: Numbers

    @classmethod
    def of(cls, value: Numbers, variance: Numbers, n_rows: float, *, of_flags: bool) -> "Share":
        """Return a mean over so many effective rows, with the size of Korn and Graubard (1998)."""
        widest = value * (1 - value)
        spread = np.where(widest > _ROUNDING, n_rows * variance / np.maximum(widest, _ROUNDING), 1)
        size = n_rows * (n_rows + _WIDEST_ROWS) / (n_rows * spread + _WIDEST_ROWS)
        return cls(value, variance, np.minimum(size, n_rows) if of_flags else size)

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
        """Return the Clopper-Pearson limit below which the truth lies with chance `level`."""
        if np.isinf(self.size).all():
            return self.value
        count = self.value * self.size
        limit = special.betaincinv(np.maximum(count, _LEAST_COUNT), self.size - count + 1, level)
        return np.where(count > _LEAST_COUNT, limit, 0.0)

    def upper(self, level: Numbers) -> Numbers:
        """Return the Clopper-Pearson limit above which the truth lies with chance `level`."""
        return 1 - Share(1 - self.value, self.variance, self.size).lower(level)


#: A share of nothing, with no noise: that of the marked rows in a separate unlabeled sample.
NONE = Share(0.0, 0.0, np.inf)


def effective_rows(weights: Array) -> float:
    """Return the number of equally weighted rows that say as much as these do (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))
