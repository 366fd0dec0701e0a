"""One value a row, and what each row contributes to a weighted mean of them.

A mean m with the weights w, which sum to one, has the contributions ``w·(value − m)``. The sum of
their squares is its variance, and the sum of their products with those of another mean is the
covariance of the two.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.arrays import Array, Numbers
from .shares import Share, effective_rows

#: Scores that differ by less than this share of a typical one count as tied.
_TIED = 1e-10
#: The outer cuts lie this share of the largest score beyond all scores.
_MARGIN = 1e-6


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

    def products(self, weights: Array, first: Array, second: Array) -> Array:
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
