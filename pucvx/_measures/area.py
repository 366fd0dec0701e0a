"""The area under the ROC curve, from positive and unlabeled rows."""

from typing import Any

import numpy as np

from .._task.arrays import Array
from .._task.estimate import as_estimate
from .._task.rows import Rows
from .._task.scenario import Scenario
from .metric import Metric
from .quantity import Quantity
from .shares import Share, effective_rows, marked_part, sides, unseen_weight


def wins(rows: Rows, scores: Array, others: Array | None = None) -> Share:
    """Return how often a marked row outscores one of the rest, with ties as one half.

    Row weights in `others` stand in for the rest.
    """
    if others is None:
        others = rows.weights["U"] * sides(rows)[1][0]
    on_marked, on_rest = (
        Share.of(share_below(sign * scores, against)[own > 0], own[own > 0])
        for own, against, sign in ((rows.weights["P"], others, 1), (others, rows.weights["P"], -1))
    )
    on_marked = on_marked.allowing_for(unseen_weight(rows))
    size = 1 / (1 / on_marked.size + 1 / on_rest.size)
    won = Share(on_marked.value, on_marked.variance + on_rest.variance, size)
    return won.inflated(rows.inflation)


def area(rows: Rows, scores: Array, scenario: Scenario, refuted: bool = False) -> Metric:
    """Return the AUC of positives against negatives: the known ones, if they say more."""
    from_pu = Quantity(_area, (wins(rows, scores), marked_part(rows)))
    quantity = from_pu
    if _negatives_say_more(rows, scenario.train_prior):
        quantity = Quantity(lambda won, *_: won, (wins(rows, scores, rows.weights["N"]),))
    return Metric(quantity, scenario, rows.marked_share, (from_pu,), refuted)


def _negatives_say_more(rows: Rows, prior: float) -> bool:
    if not rows.negative.any():
        return False
    of_p, of_u, of_n = (1 / effective_rows(rows.weights[sample]) for sample in "PUN")
    gain, doubt = 1 - marked_part(rows).value, np.ptp(as_estimate(prior).interval)
    return bool(of_p + of_n < (gain**2 * (of_p + of_u) + doubt**2 / 10) / (1 - prior) ** 2)


def share_below(scores: Array, weights: Array) -> Array:
    """Return for each row the share of the weight that scores lower, and half that of its ties."""
    _, rank = np.unique(scores, return_inverse=True)
    mass = np.bincount(rank, weights / weights.sum())
    return (np.cumsum(mass) - mass / 2)[rank]


def _area(won: Any, part: Any, train_prior: float, _: float) -> Any:
    return ((1 - part) * won + (part - train_prior) / 2) / (1 - train_prior)
