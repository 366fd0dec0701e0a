"""The error rates of a classifier on PU rows, and the metrics that follow from them."""

import warnings
from typing import Any

import numpy as np

from .._task.arrays import Array
from .._task.errors import InputError, PucvxWarning
from .._task.labels import label_values, positive_label
from .._task.matrices import as_numbers
from .._task.rows import Rows
from .._task.scenario import Scenario, risk_weights
from .estimate import Estimate, normal_estimate


class Rates:
    """The true and false positive rates of some flags, with the covariance of their estimates."""

    def __init__(self, rows: Rows, flagged: Array, scenario: Scenario) -> None:
        self.scenario, prior = scenario, scenario.train_prior
        unmix = np.array([[1, 0], [-prior / (1 - prior), 1 / (1 - prior)]])
        means, covariance = rows.means(flagged, flagged)
        self.hit, self.alarm = unmix @ means
        self.covariance = unmix @ covariance @ unmix.T

    def recall(self) -> Estimate:
        """Return the true positive rate."""
        return self._estimate(self.hit, 1, 0)

    def false_positive_rate(self) -> Estimate:
        """Return the false positive rate."""
        return self._estimate(self.alarm, 0, 1)

    def risk(self) -> Estimate:
        """Return the expected cost at the test prior."""
        a, c, d = risk_weights(self.scenario)
        return self._estimate(a * (1 - self.hit) + (d - c) * self.alarm, -a, d - c, most=a + d - c)

    def accuracy(self) -> Estimate:
        """Return the accuracy at the test prior."""
        prior = self.scenario.test_prior
        return self._estimate(prior * self.hit + (1 - prior) * (1 - self.alarm), prior, prior - 1)

    def precision(self) -> Estimate:
        """Return the precision at the test prior."""
        return self._share_of_hits(1, 0)

    def f1(self) -> Estimate:
        """Return F1 at the test prior."""
        return self._share_of_hits(2, self.scenario.test_prior)

    def _share_of_hits(self, factor: float, extra: float) -> Estimate:
        """Return ``factor·TP / (TP + FP + extra)``; a negative FP would give it a pole."""
        prior = self.scenario.test_prior
        true, false = prior * self.hit, (1 - prior) * max(self.alarm, 0)
        total = (true + false + extra) or 1.0
        by_hit, by_alarm = prior * (false + extra), -(1 - prior) * true
        return self._estimate(
            factor * true / total, *np.array([by_hit, by_alarm]) * factor / total**2
        )

    def _estimate(
        self, value: float, by_hit: float, by_alarm: float, *, most: float = 1.0
    ) -> Estimate:
        gradient = np.array([by_hit, by_alarm])
        error = np.sqrt(max(gradient @ self.covariance @ gradient, 0))
        return normal_estimate(value, error, most=most)


def read_flags(y: Any, y_pred: Any, pos_label: Any) -> Array:
    """Return which rows `y_pred` flags."""
    labels, classes = label_values(y)
    predicted, positive = np.asarray(y_pred), positive_label(classes, pos_label)
    if predicted.shape != labels.shape:
        raise InputError(f"y_pred has shape {predicted.shape}, but y has {labels.shape}.")
    if predicted.dtype == bool and labels.dtype != bool:
        return predicted
    values = set(predicted.tolist())
    if values <= set(classes.tolist()):
        if values <= {-1, 1} and positive != 1 and (1 in values or positive == -1):
            warnings.warn(
                f"y_pred is read as labels of y, so {positive!r} means flagged. If it is the ±1 "
                "of Solution.predict, pass y_pred == 1 instead.",
                PucvxWarning,
                stacklevel=4,
            )
        return predicted == positive
    if values <= {-1, 1}:
        return predicted == 1
    raise InputError(
        f"y_pred must hold the labels {classes.tolist()}, booleans or ±1. "
        "Pass the output of predict, not scores."
    )


def read_scores(y_score: Any, n_rows: int) -> Array:
    """Return one score a row."""
    scores = as_numbers("y_score", y_score)
    if scores.shape != (n_rows,) or np.isnan(scores).any():
        raise InputError(f"y_score must be {n_rows} numbers without NaN; got shape {scores.shape}.")
    return scores


def share_below(scores: Array, weights: Array) -> Array:
    """Return for each row the weight of the rows that score lower, and half that of its ties."""
    _, rank = np.unique(scores, return_inverse=True)
    mass = np.bincount(rank, weights)
    return (np.cumsum(mass) - mass / 2)[rank]
