"""The error rates of a classifier on PU rows, and the metrics that follow from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..data.arrays import TINY, Numbers
from ..data.estimate import as_estimate
from ..data.samples import Rows
from ..data.scenario import Scenario, has_shift
from .intervals import Quantity
from .intervals_metric import Metric, basis_of
from .marks_shares import Shares, pn_weight_of
from .shares_values import Values


class Formulas(ABC):
    """Every metric as a formula of the recall, the false positive rate and the test prior."""

    scenario: Scenario

    def recall(self) -> Metric:
        """Return the true positive rate."""
        return self._metric(lambda hit, alarm, prior: hit, needs_prior=False)

    def false_positive_rate(self) -> Metric:
        """Return the false positive rate."""
        return self._metric(lambda hit, alarm, prior: alarm)

    def alert_rate(self) -> Metric:
        """Return the share of rows that are flagged at the test prior."""
        if not has_shift(self.scenario):  # then this is just the share of U that is flagged
            return self._metric(
                lambda hit, alarm, prior: prior * hit + (1 - prior) * alarm, needs_prior=False
            )
        return self._metric(
            lambda hit, alarm, prior: prior * hit + (1 - prior) * np.maximum(alarm, 0)
        )

    def risk(self) -> Metric:
        """Return the expected cost at the test prior."""
        miss, false = self.scenario.cost_fn, self.scenario.cost_fp
        return self._metric(
            lambda hit, alarm, prior: miss * prior * (1 - hit) + false * (1 - prior) * alarm,
            most=max(miss * prior + false * (1 - prior) for prior in self._test_priors),
        )

    def accuracy(self) -> Metric:
        """Return the accuracy at the test prior."""
        return self._metric(lambda hit, alarm, prior: prior * hit + (1 - prior) * (1 - alarm))

    def precision(self) -> Metric:
        """Return the precision at the test prior."""
        return self._metric(lambda hit, alarm, prior: part_of(prior * hit, (1 - prior) * alarm))

    def f1(self) -> Metric:
        """Return F1 at the test prior."""
        return self._metric(
            lambda hit, alarm, prior: 2 * part_of(prior * hit, (1 - prior) * alarm, prior)
        )

    @property
    def _test_priors(self) -> tuple[float, float]:
        """The least and the greatest that the test prior may be."""
        return as_estimate(self.scenario.test_prior).interval

    @abstractmethod
    def _metric(
        self, formula: Callable[..., Numbers], *, most: float = 1.0, needs_prior: bool = True
    ) -> Metric:
        """Return the estimate of a formula, which may depend on the training prior."""


@dataclass(frozen=True)
class Rates(Formulas):
    """The `shares` of rows that are flagged, read under a `scenario`.

    `refuted` says that other evidence has shown the training prior to be too high. The share
    flagged of any known negatives counts by `pn_weight`. `basis` is that of each `Metric`.
    """

    shares: Shares
    scenario: Scenario
    refuted: bool = False
    pn_weight: float = 0.0
    basis: str = ""

    @classmethod
    def of(cls, rows: Rows, flags: Values, scenario: Scenario, refuted: bool = False) -> "Rates":
        """Return the rates of some flags."""
        pn_weight = pn_weight_of(rows, scenario.train_prior)
        return cls(Shares.of(rows, flags), scenario, refuted, pn_weight, basis_of(rows))

    def hidden_precision(self) -> Metric:
        """Return the share of positives among the flagged rows of U that are not marked."""

        def formula(
            hit: Numbers, rest: Numbers, part: Numbers, _: Numbers, prior: float, __: float
        ) -> Numbers:
            hidden = np.maximum(prior - part, 0) * hit
            return part_of(hidden, (1 - part) * rest - hidden)

        return self._judged(self.shares.quantity(formula))

    def _metric(
        self, formula: Callable[..., Numbers], *, most: float = 1.0, needs_prior: bool = True
    ) -> Metric:
        pn_weight = self.pn_weight if needs_prior else 0.0

        def of_shares(
            hit: Numbers, rest: Numbers, part: Numbers, known: Numbers, *priors: float
        ) -> Numbers:
            alarm = _alarm(hit, rest, part, known, *priors)
            return formula(hit, alarm + pn_weight * (known - alarm), priors[1])

        quantity = self.shares.quantity(of_shares, most)
        if needs_prior:
            return self._judged(quantity)
        return Metric(quantity, self.scenario, self.shares.part.value, basis=self.basis)

    def _judged(self, quantity: Quantity) -> Metric:
        witnesses = (self.shares.quantity(_alarm),)
        least = self.shares.part.value
        return Metric(quantity, self.scenario, least, witnesses, self.refuted, self.basis)


def _alarm(
    hit: Numbers, rest: Numbers, part: Numbers, _: Numbers, train_prior: float, __: float
) -> Numbers:
    """Return the false positive rate that P and U imply."""
    return ((part - train_prior) * hit + (1 - part) * rest) / (1 - train_prior)


def part_of(true: Numbers, false: Numbers, extra: float = 0.0) -> Numbers:
    """Return ``true / (true + false + extra)``; a negative `false` would give it a pole."""
    return true / np.maximum(true + np.maximum(false, 0) + extra, TINY)
