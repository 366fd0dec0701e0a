"""What scores alone say about the training prior: an upper bound.

For any set h, the share of positives among the unmarked rows is at most their share in h over
that of the marked rows in h, with equality if h holds positives only.
"""

import numpy as np

from ..data.arrays import TINY, Array, Numbers
from ..data.errors import InputError
from ..data.estimate import HIGHEST_PRIOR, TAIL, Z_95, Estimate, as_estimate
from ..data.samples import Rows
from .intervals import Quantity
from .marks_shares import Shares
from .shares import Share
from .shares_values import Above, cuts_between

_BOUND = (
    "An upper bound, and often far above the truth: the marks alone cannot say more. It assumes "
    "that the marks are a random sample of the positives; an audit (pucvx.plan_audit) does not."
)
#: A true prior is refused so seldom, for each way in which that can happen.
REFUSED_BY_CHANCE = 1e-3
#: The bins that the limit is taken over, by the share of the marked rows that each holds.
_BINS = np.array([0.04, 0.08, 0.15, 0.25, 0.4, 0.6, 0.8, 0.95])


def prior_bound(rows: Rows, scores: Array) -> Estimate:
    """Return the best-bin estimate, in an interval from what is certain to a limit that holds."""
    low, high = rows.marked_share, upper_limit(rows, scores)
    value = usable_prior(min(_best_bin(rows, scores), high), low, len(rows))
    return Estimate(
        value, (high - low) / (2 * Z_95), (low, max(high, value)), _BOUND, "upper_bound"
    )


def upper_limit(rows: Rows, scores: Array, chance: float = 2 * TAIL) -> float:
    """Return a prior that the truth exceeds with at most this `chance`.

    The limits of all bins hold at once (Bonferroni), so the least of them may be chosen.
    """
    cuts = cuts_between(scores)
    reached = Above(scores, cuts).total(rows.on("P"))
    cuts = np.unique(cuts[np.searchsorted(reached, _BINS)])
    (marked, rest, part, _), level = Shares.of(rows, Above(scores, cuts)).each, chance / len(cuts)
    hidden = np.minimum(rest.value / marked.value, 1)
    most = np.minimum(_quotient_limit(rest, marked, level), 1)
    margins = (1 - part.value) * (most - hidden), (1 - hidden) * (part.upper(level) - part.value)
    return float(min(np.min(part.value + (1 - part.value) * hidden + np.hypot(*margins)), 1))


def is_bound(prior: float) -> bool:
    """Tell whether a prior came from `prior_bound`."""
    return as_estimate(prior).kind == "upper_bound"


def is_refuted(prior: float, rows: Rows, scores: Array) -> bool:
    """Tell whether the whole interval of a prior lies above what held-out scores allow."""
    if rows.sampling.is_verified:  # then no figure rests on the prior
        return False
    return as_estimate(prior).interval[0] > upper_limit(rows, scores)


def check_not_refuted(prior: float, rows: Rows, scores: Array) -> None:
    """Refuse a prior that lies above what held-out scores allow, beyond any doubt."""
    least = as_estimate(prior).interval[0]
    if rows.sampling.is_verified or least <= upper_limit(rows, scores, REFUSED_BY_CHANCE):
        return
    raise InputError(
        f"train_prior={prior:.3g} is refuted: if the marks are a random sample of the positives, "
        f"it is at most {upper_limit(rows, scores):.3g}. So the prior is too high, the marks are "
        "biased, or y and pos_label name the wrong class. To measure it under any marks, fit "
        'train_prior="auto" with the checks of pucvx.plan_audit. To rank rows, pass None.'
    )


def usable_prior(value: float, marked_share: float, n_rows: int) -> float:
    """Return the nearest prior that a model can be fitted with."""
    return float(max(min(value, HIGHEST_PRIOR), marked_share, 0.5 / n_rows))


def prior_estimate(
    quantity: Quantity, interval: tuple[float, float], least: float, n_rows: int, assumption: str
) -> Estimate:
    """Return a prior that is usable and no less than the marked share, within its interval."""
    value = usable_prior(quantity.value(), least, n_rows)
    limits = min(max(interval[0], least), value), max(interval[1], value)
    return Estimate(value, quantity.standard_error(), limits, assumption)


def _best_bin(rows: Rows, scores: Array) -> float:
    """Return the quotient in the top bin where it is least, with slack (Garg et al., 2021)."""
    flags = Above(scores, cuts_between(scores))
    marked, unlabeled = flags.total(rows.on("P")), flags.total(rows.on("U"))
    # 1/√n for each sample: the size of the largest error in any bin's share.
    slack = np.linalg.norm(rows.on("P")) + np.linalg.norm(rows.on("U"))
    best = np.argmin((unlabeled + slack) / np.maximum(marked, TINY))
    return unlabeled[best] / marked[best]


def _quotient_limit(top: Share, bottom: Share, level: float) -> Numbers:
    """Return the upper limit of ``top / bottom`` from their own limits (Donner and Zou, 2012)."""
    high, low = top.upper(level), bottom.lower(level)
    product, scale = top.value * bottom.value, np.maximum(low * (2 * bottom.value - low), TINY)
    root = np.sqrt(np.maximum(product**2 - high * (2 * top.value - high) * scale, 0))
    return np.where(low > 0, (product + root) / scale, 1.0)
