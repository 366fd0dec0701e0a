"""The area under the ROC curve, from positive and unlabeled rows."""

from typing import Any

import numpy as np

from .._task.arrays import Array
from .._task.rows import Rows
from .._task.scenario import Scenario
from .metric import Metric
from .quantity import Quantity
from .shares import Share, marked_part, sides


def wins(rows: Rows, scores: Array) -> Share:
    """Return how often a marked row outscores one that is not, with ties as one half."""
    on_marked, on_rest = (
        Share.of(share_below(sign * scores, rows.weights[other] * ~mask)[mask], weights)
        for (mask, weights), other, sign in zip(sides(rows), "UP", (1, -1), strict=True)
    )
    size = 1 / (1 / on_marked.size + 1 / on_rest.size)
    won = Share(on_marked.value, on_marked.variance + on_rest.variance, size)
    return won.inflated(rows.inflation)


def area(rows: Rows, scores: Array, scenario: Scenario, refuted: bool = False) -> Metric:
    """Return the AUC of positives against negatives."""
    quantity = Quantity(_area, (wins(rows, scores), marked_part(rows)))
    return Metric(quantity, scenario, rows.marked_share, (quantity,), refuted)


def share_below(scores: Array, weights: Array) -> Array:
    """Return for each row the share of the weight that scores lower, and half that of its ties."""
    _, rank = np.unique(scores, return_inverse=True)
    mass = np.bincount(rank, weights / weights.sum())
    return (np.cumsum(mass) - mass / 2)[rank]


def _area(won: Any, part: Any, train_prior: float, _: float) -> Any:
    return ((1 - part) * won + (part - train_prior) / 2) / (1 - train_prior)
