"""The design of a sample: how its rows were drawn and marked, and so how much they vary."""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array

SAMPLINGS = ("two_sample", "single_sample")


@dataclass(frozen=True, eq=False)
class Sampling:
    """What the variance of a statistic depends on, beside the rows' contributions to it.

    Attributes
    ----------
    single_sample : bool
        Whether the marked rows lie within the unlabeled sample.
    groups : ndarray of int or None
        Rows with equal numbers were drawn together, and so are not independent.
    propensity : ndarray or None
        Each marked row's chance of its mark, if the positives were not marked at random.
    inflation : float
        A factor on the variance of whatever depends on the rows' scores, for dependence that the
        contributions do not show.
    """

    single_sample: bool
    groups: Array | None = None
    propensity: Array | None = None
    inflation: float = 1.0

    @property
    def holds_marks_evenly(self) -> bool:
        """Whether U holds the marked rows, and they are a random sample of its positives."""
        return self.single_sample and self.propensity is None

    def take(self, index: Array) -> "Sampling":
        """Return the design of some of the rows."""
        groups, propensity = (
            None if each is None else each[index] for each in (self.groups, self.propensity)
        )
        return replace(self, groups=groups, propensity=propensity)

    def by_draw(self, contributions: Array) -> Array:
        """Return the rows' contributions to a statistic, summed over each independent draw."""
        return contributions if self.groups is None else np.bincount(self.groups, contributions)

    def covariance(self, contributions: Array) -> Array:
        """Return the covariance matrix of statistics, given a row of contributions for each."""
        draws = np.array([self.by_draw(each) for each in contributions])
        return self.inflation * draws @ draws.T
