"""What is known of the labels: marks alone, or with known negatives, propensities or checks.

Each kind of knowledge is a class that weights the positives, estimates the prior, and gives every
figure its limits. `knowledge_of` picks the class, so that other code need not ask which it has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self, TypeAlias

import numpy as np

from ..data.arrays import TINY, Array, Matrix, squared_norms
from ..data.errors import InputError
from ..data.estimate import TAIL, Estimate, as_estimate
from ..data.samples import PUData, refuse_dask
from ..data.scenario import Scenario
from ..data.validation import check_type
from .intervals import BY_CHECKS, Metric, Quantity
from .marks import Rates, area
from .priors import (
    prior_bound,
    prior_from_checks,
    prior_from_negatives,
    prior_from_propensities,
    prior_within,
    upper_limit,
)
from .shares import Values
from .verdicts import VerifiedRates, calibrated, class_means, verified_wins

RANDOM_MARKS = (
    "Assumes that the marks are a random sample of the positives; an audit (pucvx.plan_audit) "
    "removes that assumption."
)
_PROPENSITIES = "Assumes that the propensities are right."
#: A true prior is refused so seldom, for each way in which that can happen.
_REFUSED_BY_CHANCE = 1e-3

#: Fits a model that needs no prior, and returns the rows that it held out with their scores.
_Ranked: TypeAlias = Callable[[], tuple[PUData, Array]]


def knowledge_of(rows: PUData) -> "Marks":
    """Return what is known of the labels of some rows."""
    sampling = rows.sampling
    if sampling.ledger is not None:
        return _Audited(rows) if sampling.ledger.measures else _Finds(rows)
    if sampling.single_sample and sampling.propensity is not None:
        return _Propensities(rows)
    return _KnownNegatives(rows) if rows.is_negative.any() else Marks(rows)


@dataclass(frozen=True, eq=False)
class Marks:
    """Some `rows` whose marks are taken for a sample of all positives. Other kinds add to it."""

    rows: PUData
    #: Whether figures are measured on checked rows, and so need neither a prior nor random marks.
    measures: ClassVar[bool] = False
    #: Whether anything but the marks is known. It then enters a risk by way of a prior.
    says_more: ClassVar[bool] = False

    @property
    def basis(self) -> str:
        """What every figure assumes, in words."""
        return RANDOM_MARKS if self.rows.sampling.propensity is None else _PROPENSITIES

    @property
    def rests_on_random_marks(self) -> bool:
        """Whether figures hold only if the marks of one table happen to be a random sample."""
        return self.rows.sampling.holds_marks_evenly

    @property
    def can_be_measured(self) -> bool:
        """Whether there are rows enough for any figure."""
        return self._has_unmarked_rows and bool(self.rows.is_marked.sum() > 1)

    @property
    def evidence(self) -> tuple[str, int]:
        """What a recall is measured on, in words, and how many there are."""
        return "marked rows", int(self.rows.is_marked.sum())

    def for_fitting(self, features: Callable[[Matrix], Matrix]) -> Callable[[PUData], PUData]:
        """Return what weights the positives of these rows, or of some of them, for a risk."""
        return lambda same: same

    def for_measuring(self) -> PUData:
        """Return the rows with P weighted as the figures need it: with no finds in it."""
        return self.rows.with_positives(self.rows.is_marked * self.rows.weights["P"])

    def calibrated(self, *scores: Array) -> Self:
        """Return the knowledge with any guesses at the labels fitted to held-out `scores`."""
        return self

    def prior(self, ranked: _Ranked) -> Estimate:
        """Return the training prior. The marks alone give only an upper bound."""
        return prior_bound(*ranked())

    def prior_within(self, inside: Array, whole: Estimate) -> Estimate:
        """Return the prior of a group of the rows, given that of them all."""
        return prior_within(whole, self.rows, inside, self.basis)

    def highest_prior(self, scores: Array, chance: float = 2 * TAIL) -> float:
        """Return the highest prior that held-out scores allow, but for this `chance`."""
        return upper_limit(self.rows, scores, chance)

    def check_not_refuted(self, prior: float, scores: Array) -> None:
        """Refuse a prior that lies above what held-out scores allow, beyond any doubt."""
        if as_estimate(prior).interval[0] > self.highest_prior(scores, _REFUSED_BY_CHANCE):
            raise InputError(
                f"train_prior={prior:.3g} is refuted: if the marks are a random sample of the "
                f"positives, it is at most {self.highest_prior(scores):.3g}. So the prior is too "
                "high, the marks are biased, or y and pos_label name the wrong class. To measure "
                'it under any marks, fit train_prior="auto" with the checks of pucvx.plan_audit. '
                "To rank rows, pass None."
            )

    def rates(
        self, flags: Values, scenario: Scenario, refuted: bool = False
    ) -> Rates | VerifiedRates:
        """Return the rates of some flags. Other evidence may have `refuted` the prior."""
        return Rates.of(self.rows, flags, scenario, refuted, self.basis)

    def area(self, scores: Array, scenario: Scenario, refuted: bool = False) -> Metric:
        """Return the AUC of some scores."""
        return area(self.rows, scores, scenario, refuted, self.basis)

    def means(self, values: Array) -> tuple[Array, Array]:
        """Return the means of some values over P and over U, and their covariance."""
        samples = np.array([self.rows.on("P"), self.rows.on("U")])
        contributions = np.array([Values(values).contributions(weights) for weights in samples])
        return samples @ values, self.rows.sampling.covariance(contributions)

    @property
    def _has_unmarked_rows(self) -> bool:
        return bool((self.rows.is_unlabeled & ~self.rows.is_marked).sum() > 1)


class _KnownNegatives(Marks):
    """Marks beside a random sample of the negatives."""

    says_more = True

    def prior(self, ranked: _Ranked) -> Estimate:
        """Return where U lies between the two classes."""
        return prior_from_negatives(*ranked())


class _Propensities(Marks):
    """The marks of one table, with the chance that each had of being made."""

    says_more = True

    def prior(self, ranked: _Ranked) -> Estimate:
        """Return the number of positives that the marks stand for, as a share of the rows."""
        return prior_from_propensities(self.rows)


class _Finds(Marks):
    """Marks beside checks that were not drawn by chance, which teach but do not measure."""

    says_more = True

    def for_fitting(self, features: Callable[[Matrix], Matrix]) -> Callable[[PUData], PUData]:
        """Return what adds the finds to P."""
        return partial(as_checked, trust=_trust_in_weights(self.rows, features))


class _Audited(_Finds):
    """Marks beside checks that were drawn with known chances. Nothing is assumed of the marks."""

    measures = True

    @property
    def basis(self) -> str:
        """That the figures come from the checks."""
        return BY_CHECKS

    @property
    def rests_on_random_marks(self) -> bool:
        """Never."""
        return False

    @property
    def can_be_measured(self) -> bool:
        """Whether there are unmarked rows. No mark is needed."""
        return self._has_unmarked_rows

    @property
    def evidence(self) -> tuple[str, int]:
        """The rows that were drawn by chance."""
        return "checks from pucvx.plan_audit", int(np.count_nonzero(self.rows.ledger.noise))

    def for_measuring(self) -> PUData:
        """Return the rows with P weighted into a sample of all positives."""
        return as_checked(self.rows)

    def calibrated(self, *scores: Array) -> Self:
        """Return the knowledge with its guesses fitted to the verdicts."""
        return type(self)(calibrated(self.rows, *scores))

    def prior(self, ranked: _Ranked) -> Estimate:
        """Return the share of positives that the verdicts show."""
        return prior_from_checks(calibrated(self.rows))

    def prior_within(self, inside: Array, whole: Estimate) -> Estimate:
        """Return the share of positives that a group's own verdicts show."""
        return prior_from_checks(self.rows.take(inside))

    def highest_prior(self, scores: Array, chance: float = 2 * TAIL) -> float:
        """Return 1, since a bound from scores would rest on the marks."""
        return 1.0

    def rates(self, flags: Values, scenario: Scenario, refuted: bool = False) -> VerifiedRates:
        """Return the rates by the verdicts."""
        return VerifiedRates.of(self.rows, flags, scenario)

    def area(self, scores: Array, scenario: Scenario, refuted: bool = False) -> Metric:
        """Return the AUC by the verdicts."""
        wins = Quantity(lambda won, *_: won, (verified_wins(self.rows, scores),))
        return Metric(wins, scenario, 0.0, basis=self.basis)

    def means(self, values: Array) -> tuple[Array, Array]:
        """Return the means over the positives and over the negatives, which take the place of U."""
        return class_means(self.rows, values)


def rows_to_measure(name: str, data: PUData, job: str) -> PUData:
    """Return the rows of the argument `name`, for a `job` that needs them in one matrix."""
    check_type(name, data, PUData)
    refuse_dask(job, data.kind)
    return knowledge_of(data.joined()).for_measuring()


def needs_random_marks(caller: str) -> str:
    """Return why figures are not given of one table of which only the marks are known."""
    return (
        f"{caller} would rest on the marks being a random sample of the positives. Real marks "
        "seldom are, and then every figure is far too good. Fit with the checks of "
        "pucvx.plan_audit. Or, if the marks are random, say so: set_params(assume_random=True)."
    )


def as_checked(rows: PUData, trust: float = 1.0) -> PUData:
    """Return the rows with P weighted into a sample of all positives, however they were marked.

    A `trust` below one mixes in the marks and finds at their plain weights, which are less noisy.
    Checks that measure nothing give only those.
    """
    ledger = rows.ledger
    unlabeled = rows.weights["U"]
    marks = rows.is_marked * rows.weight
    finds = ledger.belief * unlabeled
    plain = marks + finds
    if not ledger.measures:
        return rows.with_positives(plain)
    if not rows.sampling.single_sample:
        # Marks from elsewhere say nothing sure of U. As one typical find, they fill an empty P.
        typical = (ledger.weight**2 @ unlabeled) / ledger.weight.sum()
        marks = marks * typical / marks.sum()
    weighted = marks + ledger.weight * finds
    mixed = trust * weighted + (1 - trust) * plain * weighted.sum() / plain.sum()
    chance = 1 / np.where(ledger.found, np.maximum(ledger.weight, 1), 1)
    return rows.with_positives(mixed).sampled(propensity=chance)


def _trust_in_weights(rows: PUData, features: Callable[[Matrix], Matrix]) -> float:
    """Return how much of the gap between the weighted and the plain positives is more than noise.

    This is the factor of James and Stein (1961) for the two means of their `features`. It is near
    zero if the marks are random, and then the weights would only add noise.
    """
    weighted, plain = (as_checked(rows, trust).on("P") for trust in (1.0, 0.0))
    known = plain > 0
    X = features(rows.X[known])
    step = (weighted - plain)[known]
    mean = X.T @ weighted[known]
    gap = X.T @ step
    distances = squared_norms(X) - 2 * X @ mean + mean @ mean
    return float(np.clip(1 - step**2 @ distances / max(gap @ gap, TINY), 0, 1))
