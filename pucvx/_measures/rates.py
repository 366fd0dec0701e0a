"""The error rates of a classifier on PU rows, and the metrics that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._task.arrays import Array
from .._task.estimate import as_estimate
from .._task.rows import Rows
from .._task.scenario import Scenario, has_shift
from .metric import Metric
from .quantity import Quantity
from .shares import Share, Shares, pn_weight_of


@dataclass(frozen=True)
class Rates:
    """The `shares` of rows that are flagged, read under a `scenario`.

    `refuted` says that other evidence has shown the training prior to be too high. If some
    negatives are known, the share flagged of those is `negative`, and counts by `pn_weight`. Their
    correlation with the rest, among which they may lie, is at most `overlap`.
    """

    shares: Shares
    scenario: Scenario
    refuted: bool = False
    negative: Share | None = None
    pn_weight: float = 0.0
    overlap: float = 0.0

    @classmethod
    def of(cls, rows: Rows, flagged: Array, scenario: Scenario, refuted: bool = False) -> "Rates":
        """Return the rates of some flags."""
        rates = cls(Shares.of(rows, flagged), scenario, refuted)
        return rates._with_negatives(rows, lambda mask, w: Share.of(flagged[mask], w))

    @classmethod
    def above(cls, rows: Rows, cuts: Array, scores: Array, scenario: Scenario) -> "Rates":
        """Return the rates of flagging the scores above each of the `cuts`."""
        rates = cls(Shares.above(rows, cuts, scores), scenario)
        return rates._with_negatives(rows, lambda mask, w: Share.above(cuts, scores[mask], w))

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
        ends = as_estimate(self.scenario.test_prior).interval
        return self._metric(
            lambda hit, alarm, prior: miss * prior * (1 - hit) + false * (1 - prior) * alarm,
            most=max(miss * prior + false * (1 - prior) for prior in ends),
        )

    def accuracy(self) -> Metric:
        """Return the accuracy at the test prior."""
        return self._metric(lambda hit, alarm, prior: prior * hit + (1 - prior) * (1 - alarm))

    def precision(self) -> Metric:
        """Return the precision at the test prior."""
        return self._metric(lambda hit, alarm, prior: _part(prior * hit, (1 - prior) * alarm))

    def f1(self) -> Metric:
        """Return F1 at the test prior."""
        return self._metric(
            lambda hit, alarm, prior: 2 * _part(prior * hit, (1 - prior) * alarm, prior)
        )

    def hidden_precision(self) -> Metric:
        """Return the share of positives among the flagged rows of U that are not marked."""

        def formula(hit: Any, rest: Any, part: Any, prior: float, _: float) -> Any:
            hidden = np.maximum(prior - part, 0) * hit
            return _part(hidden, (1 - part) * rest - hidden)

        return self._judged(Quantity(formula, self.shares))

    def _metric(
        self, formula: Callable[..., Any], *, most: float = 1.0, needs_prior: bool = True
    ) -> Metric:
        """Return a formula of the recall, the false positive rate and the test prior."""

        def of_shares(hit: Any, rest: Any, part: Any, train: float, test: float) -> Any:
            return formula(hit, _alarm(hit, rest, part, train, test), test)

        def with_negatives(hit: Any, rest: Any, part: Any, known: Any, *priors: float) -> Any:
            alarm = _alarm(hit, rest, part, *priors)
            return formula(hit, alarm + self.pn_weight * (known - alarm), priors[1])

        marked, rest, part = self.shares
        if not needs_prior:
            return Metric(Quantity(of_shares, self.shares, most), self.scenario, part.value)
        if self.negative is None:
            return self._judged(Quantity(of_shares, self.shares, most))
        rest, known = (share.inflated(1 + self.overlap) for share in (rest, self.negative))
        return self._judged(Quantity(with_negatives, (marked, rest, part, known), most))

    def _with_negatives(self, rows: Rows, share: Callable[[Array, Array], Share]) -> "Rates":
        if not (mask := rows.negative).any():
            return self
        return replace(
            self,
            negative=share(mask, rows.weights["N"][mask]).inflated(rows.inflation),
            pn_weight=pn_weight_of(rows, self.scenario.train_prior),
            overlap=float(np.sqrt(rows.on_unlabeled @ mask / (rows.on_unlabeled @ ~rows.marked))),
        )

    def _judged(self, quantity: Quantity) -> Metric:
        witnesses = (Quantity(_alarm, self.shares),)
        return Metric(quantity, self.scenario, self.shares.part.value, witnesses, self.refuted)


def _alarm(hit: Any, rest: Any, part: Any, train_prior: float, _: float) -> Any:
    return ((part - train_prior) * hit + (1 - part) * rest) / (1 - train_prior)


def _part(true: Any, false: Any, extra: float = 0.0) -> Any:
    """Return ``true / (true + false + extra)``; a negative `false` would give it a pole."""
    return true / np.maximum(true + np.maximum(false, 0) + extra, 1e-300)
