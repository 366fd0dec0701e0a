"""How the rows of a sample were drawn, marked and checked, and so how much they vary.

Round t draws rows with chances p, and has a share ω of the estimate. A row that is checked in round
τ then weighs ``v = ω_τ/p + Σ ω_t`` over the later rounds, in which it is known for sure. Every
unmarked row has an expected weight of one (Horvitz and Thompson, 1952). A mark that comes later is
a check in a round with no share.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from .arrays import Array, Numbers
from .errors import InputError
from .validation import check_choice

SAMPLINGS = ("two_sample", "single_sample")
#: What can be known of a row's true label.
UNCHECKED, UNSETTLED, NEGATIVE, POSITIVE = range(-2, 2)


@dataclass(frozen=True, eq=False)
class Ledger:
    """One entry a row.

    Attributes
    ----------
    verdict : ndarray of int
        `POSITIVE`, `NEGATIVE`, `UNSETTLED` or `UNCHECKED`. Marked rows are unchecked.
    weight : ndarray
        The weight v.
    noise : ndarray
        ``ω²(1 − p)/p²`` for a row that was drawn. Its sum with the squares of some values
        estimates the variance of their sum with the weights v.
    exposure : ndarray
        The expected `noise`, which every row has, drawn or not.
    guess : ndarray
        A chance of being positive that owes nothing, or next to it, to the row's own verdict.
    late : ndarray of bool
        Whether the row's verdict is a mark that came later, and so was chosen by its label.
    belief : ndarray
        The chance that a settled row is positive, and zero for others. It is the verdict, unless
        second opinions show that verdicts err.
    label, blur : ndarray
        The same chance as an unbiased number, which may lie outside [0, 1], and its variance.
    """

    verdict: Array
    weight: Array
    noise: Array
    exposure: Array
    guess: Array
    late: Array
    belief: Array
    label: Array
    blur: Array

    @property
    def measures(self) -> bool:
        """Whether any row was drawn with a known chance."""
        return bool(self.weight.any())

    @property
    def checked(self) -> Array:
        """Which rows were looked at."""
        return self.verdict != UNCHECKED

    @property
    def settled(self) -> Array:
        """Which rows have a verdict."""
        return self.verdict >= NEGATIVE

    @property
    def taught(self) -> Array:
        """Which rows have a verdict, and were chosen by their columns alone."""
        return self.settled & ~self.late

    @property
    def unsettled(self) -> Array:
        """Which rows were looked at in vain."""
        return self.verdict == UNSETTLED

    @property
    def found(self) -> Array:
        """Which rows were called positive."""
        return self.verdict == POSITIVE

    @property
    def residual(self) -> Array:
        """Each label less its guess, and zero where there is no verdict."""
        return self.label - self.settled * self.guess

    def standing_for(self, count: Array | float) -> "Ledger":
        """Return the ledger of rows that each weigh as much as a `count` of them.

        The checks drew each of those on its own, so their noise averages out.
        """
        return replace(self, exposure=self.exposure / count)

    def take(self, index: Array) -> "Ledger":
        """Return the entries of some rows."""
        return Ledger(*(getattr(self, field.name)[index] for field in fields(self)))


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
    mismatch : float
        The scores may stand in for those of another model, whose threshold then flags slightly
        other rows. However many the rows, that adds this times ``p(1 − p)`` to a share's variance.
    ledger : Ledger or None
        The verdicts on any checked rows, and their weights.
    """

    single_sample: bool
    groups: Array | None = None
    propensity: Array | None = None
    inflation: float = 1.0
    mismatch: float = 0.0
    ledger: Ledger | None = None

    @property
    def name(self) -> str:
        """The argument `sampling` that says so."""
        return SAMPLINGS[self.single_sample]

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

    def inflation_of(self, n_rows: Numbers) -> Numbers:
        """Return the factor on the variance of the share that is flagged of so many rows."""
        return self.inflation + self.mismatch * n_rows

    def by_draw(self, contributions: Array) -> Array:
        """Return the rows' contributions to a statistic, summed over each independent draw."""
        return contributions if self.groups is None else np.bincount(self.groups, contributions)

    def covariance(self, contributions: Array) -> Array:
        """Return the covariance matrix of statistics, given a row of contributions for each."""
        draws = np.array([self.by_draw(each) for each in contributions])
        return self.inflation * draws @ draws.T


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
