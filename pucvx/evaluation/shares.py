"""Weighted means of values between 0 and 1, with limits that hold for small counts.

A mean m with the weights w, which sum to one, has the contributions ``w·(value − m)``. The sum of
their squares is its variance, and the sum of their products with those of another mean is the
covariance of the two.
"""

from dataclasses import dataclass, replace
from functools import cached_property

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
#: The beta function needs a positive count.
_NO_COUNT = 1e-9
#: A share of more rows than this is its own limit. SciPy's quantiles are slow there, and then fail.
_AS_GOOD_AS_EXACT = 1e10

#: A limit that adds one row against itself is exact for every share.
CLOPPER_PEARSON = 1.0
#: One that adds half a row is right on average over the shares (Brown, Cai and DasGupta, 2001).
JEFFREYS = 0.5
#: Scores that differ by less than this share of a typical one count as tied.
_TIED = 1e-10
#: The outer cuts lie this share of the largest score beyond all scores.
_MARGIN = 1e-6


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

    def inflated(self, factor: Numbers) -> "Share":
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

    def chance_of_gap(self, other: "Share") -> float:
        """Return the two-sided chance of so wide a gap, were both shares of one population.

        The smaller sample's count is taken as binomial, since a normal one overstates a rare event.
        """
        large, small = (other, self) if self.size < other.size else (self, other)
        pooled = (large.value * large.size + small.value * small.size) / (large.size + small.size)
        size = small.size * (1 + small.size / large.size)
        share, pooled = (
            (small.value, pooled) if small.value >= pooled else (1 - small.value, 1 - pooled)
        )
        count = np.clip(share * size, _NO_COUNT, size)
        return float(2 * special.betainc(count, size - count + 1, np.clip(pooled, 0, 1)))

    def at_least(self, floor: float) -> tuple[float, float, float]:
        """Return the value and its 95% limits, with their `doubt`, if the share is `floor` or more.

        A floor near the value says that the sample ran low. The value and the upper limit then
        move up as the distribution of the share does when it is cut off there.
        """
        count = self.value * self.size
        shapes = count + self.caution, self.size - count + 1 - self.caution
        above = max(special.betaincc(*shapes, floor), TAIL)
        moved = self.upper(above / 2) - self.upper(0.5)
        short = max(floor - self.upper(TAIL), 0)
        value = min(max(self.value + moved + short, floor), 1)
        low = self.lower(TAIL) - self.doubt[0]
        high = self.upper(above * TAIL) + short
        limits = np.clip(low, floor, value), np.clip(high + self.doubt[1], value, 1)
        return float(value), float(limits[0]), float(limits[1])


#: A share of nothing, with no noise: that of the marked rows in a separate unlabeled sample.
NONE = Share(0.0, 0.0, np.inf)


def effective_rows(weights: Array) -> float:
    """Return the number of equally weighted rows that say as much as these do (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))


@dataclass(frozen=True, eq=False)
class Values:
    """Flags, or numbers between 0 and 1."""

    values: Array

    def total(self, weights: Array) -> Numbers:
        """Return the sum of the values times the `weights`."""
        return weights @ self.values

    def products(self, weights: Array, first: Numbers, second: Numbers) -> Numbers:
        """Return the sum of ``weights·(value − first)·(value − second)``."""
        return weights @ ((self.values - first) * (self.values - second))

    def contributions(self, weights: Array) -> Array:
        """Return what each row adds to the error of the mean with these `weights`."""
        return weights * (self.values - self.total(weights))

    def share(self, weights: Array) -> Share:
        """Return the weighted mean, as certain as it is if the rows are independent."""
        weights = weights / weights.sum()
        value = np.clip(self.total(weights), 0, 1)
        variance = self.products(weights**2, value, value)
        return Share.of(value, variance, effective_rows(weights), of_flags=self._are_flags)

    def negated(self) -> "Values":
        """Return the flags of the other rows."""
        return Values(~self.values)

    @property
    def _are_flags(self) -> bool:
        return self.values.dtype == bool


@dataclass(frozen=True, eq=False)
class Above(Values):
    """The flags ``values > cut`` for each of many `cuts`, which are never spelt out."""

    cuts: Array

    def total(self, weights: Array) -> Array:
        """Return for each cut the sum of the flagged rows' `weights`."""
        order, counts = self._ranking
        return np.append(0, np.cumsum(weights[order]))[counts]

    def products(self, weights: Array, first: Numbers, second: Numbers) -> Array:
        """Return for each cut the sum of ``weights·(flag − first)·(flag − second)``."""
        flagged = self.total(weights)
        rest = np.maximum(weights.sum() - flagged, 0)
        return (1 - first) * (1 - second) * flagged + first * second * rest

    def negated(self) -> "Above":
        """Return the flags ``values <= cut``."""
        return Above(-self.values, np.nextafter(-self.cuts, -np.inf))

    @property
    def _are_flags(self) -> bool:
        return True

    @cached_property
    def _ranking(self) -> tuple[Array, Array]:
        """The rows from the highest value down, and how many of them each cut flags."""
        order = np.argsort(-self.values)
        return order, np.searchsorted(-self.values[order], -self.cuts)


def cuts_between(scores: Array) -> Array:
    """Return a cut above all scores, one in each gap and one below all, from the highest down.

    Scores that differ by rounding alone count as tied, so that no cut depends on it.
    """
    values = np.unique(scores)[::-1]
    least_gap = _TIED * np.median(np.abs(values))
    inner = ((values[:-1] + values[1:]) / 2)[-np.diff(values) > least_gap]
    margin = _MARGIN * (np.abs(values).max() or 1.0)
    return np.concatenate([[values[0] + margin], inner, [values[-1] - margin]])


def share_below(scores: Array, weights: Array) -> Array:
    """Return for each row the share of the weight that scores lower, and half that of its ties."""
    _, rank = np.unique(scores, return_inverse=True)
    mass = np.bincount(rank, weights / weights.sum())
    return (np.cumsum(mass) - mass / 2)[rank]
