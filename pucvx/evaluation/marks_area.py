"""The area under the ROC curve, from positive and unlabeled rows."""

from ..data.arrays import Array, Numbers
from ..data.estimate import prior_variance
from ..data.samples import Rows
from ..data.scenario import Scenario
from .intervals import Quantity
from .intervals_metric import Metric, basis_of
from .marks_shares import marked_part, sides, unseen_weight
from .shares import Share, effective_rows
from .shares_values import Values, share_below
from .verdicts_classes import verified_wins


def wins(rows: Rows, scores: Array, others: Array | None = None) -> Share:
    """Return how often a marked row outscores one of the rest, with ties as one half.

    Row weights in `others` stand in for the rest.
    """
    marked, others = rows.on("P"), sides(rows)[1] if others is None else others
    # The mean of a pair's win is that of each marked row's wins, and of each other row's losses.
    beaten, beating = Values(share_below(scores, others)), Values(share_below(-scores, marked))
    first, second = beaten.share(marked).allowing_for(unseen_weight(rows)), beating.share(others)
    won = Share(
        first.value, first.variance + second.variance, 1 / (1 / first.size + 1 / second.size)
    )
    return won.inflated(rows.sampling.inflation)


def area(rows: Rows, scores: Array, scenario: Scenario, refuted: bool = False) -> Metric:
    """Return the AUC of positives against negatives: the known ones, if they say more."""
    if rows.sampling.is_verified:
        checked = Quantity(lambda won, *_: won, (verified_wins(rows, scores),))
        return Metric(checked, scenario, 0.0, basis=basis_of(rows))
    from_pu = Quantity(_area, (wins(rows, scores), marked_part(rows)))
    quantity = from_pu
    if _negatives_say_more(rows, scenario.train_prior):
        quantity = Quantity(lambda won, *_: won, (wins(rows, scores, rows.on("N")),))
    return Metric(quantity, scenario, rows.marked_share, (from_pu,), refuted, basis_of(rows))


def _negatives_say_more(rows: Rows, prior: float) -> bool:
    if not rows.negative.any():
        return False
    of_p, of_u, of_n = (1 / effective_rows(rows.weights[sample]) for sample in "PUN")
    unmarked = 1 - marked_part(rows).value
    return bool(
        of_p + of_n < (unmarked**2 * (of_p + of_u) + prior_variance(prior)) / (1 - prior) ** 2
    )


def _area(won: Numbers, part: Numbers, train_prior: float, _: float) -> Numbers:
    return ((1 - part) * won + (part - train_prior) / 2) / (1 - train_prior)
