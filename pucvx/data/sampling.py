"""The design of a sample: how its rows were drawn and marked, and so how much they vary."""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array
from .errors import InputError
from .sampling_ledger import Ledger
from .validation_checks import check_choice

SAMPLINGS = ("two_sample", "single_sample")


def stated_sampling(given: str | None, of_checks: str | None = None) -> str:
    """Return the argument `sampling`, or else the one that some checks were planned with."""
    if given is None and of_checks is None:
        raise InputError(
            'sampling must be stated. Pass sampling="single_sample" if the rows are one table in '
            'which some positives are marked, or sampling="two_sample" if the marked rows were '
            "collected apart from the others. The wrong one gives plausible but wrong figures."
        )
    sampling = check_choice("sampling", of_checks if given is None else given, SAMPLINGS)
    if of_checks not in (None, sampling):
        raise InputError(
            f"sampling={given!r} contradicts checks, which were planned with {of_checks!r}. Leave "
            "sampling out, or plan the checks anew."
        )
    return sampling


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
        Each known positive's chance of being known, if they are no random sample.
    inflation : float
        A factor on the variance of whatever depends on the rows' scores, for dependence that the
        contributions do not show.
    ledger : Ledger or None
        The verdicts on any checked rows, and their weights.
    """

    single_sample: bool
    groups: Array | None = None
    propensity: Array | None = None
    inflation: float = 1.0
    ledger: Ledger | None = None

    @property
    def name(self) -> str:
        """The argument `sampling` that says so."""
        return SAMPLINGS[self.single_sample]

    @property
    def rests_on_random_marks(self) -> bool:
        """Whether figures hold only if the marks of one table happen to be a random sample."""
        return self.holds_marks_evenly and not self.is_verified

    @property
    def is_verified(self) -> bool:
        """Whether checked rows measure the positives, so that nothing is assumed of the marks."""
        return self.ledger is not None and self.ledger.measures

    @property
    def holds_marks_evenly(self) -> bool:
        """Whether U holds the marked rows, and they are a random sample of its positives."""
        return self.single_sample and self.propensity is None

    def take(self, index: Array) -> "Sampling":
        """Return the design of some of the rows."""
        groups, propensity = (
            None if each is None else each[index] for each in (self.groups, self.propensity)
        )
        ledger = self.ledger and self.ledger.take(index)
        return replace(self, groups=groups, propensity=propensity, ledger=ledger)

    def by_draw(self, contributions: Array) -> Array:
        """Return the rows' contributions to a statistic, summed over each independent draw."""
        return contributions if self.groups is None else np.bincount(self.groups, contributions)

    def covariance(self, contributions: Array) -> Array:
        """Return the covariance matrix of statistics, given a row of contributions for each."""
        draws = np.array([self.by_draw(each) for each in contributions])
        return self.inflation * draws @ draws.T
