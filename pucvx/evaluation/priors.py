"""The training prior: an upper bound from the marks alone, and an estimate from anything more.

For any set h, the share of positives among the unmarked rows is at most their share in h over
that of the marked rows in h, with equality if h holds positives only. Known negatives,
propensities and verdicts each identify the prior. That of a group of rows follows by Bayes' rule.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..data.arrays import TINY, Array, Numbers
from ..data.errors import InputError
from ..data.estimate import HIGHEST_PRIOR, TAIL, Z_95, Estimate
from ..data.labels import true_labels
from ..data.samples import PUData
from .intervals import BY_CHECKS, Quantity
from .marks import Shares, marked_part
from .shares import JEFFREYS, Above, Share, Values, cuts_between, effective_rows, share_below
from .verdicts import Assisted, with_marks

_BOUND = (
    "An upper bound, and often far above the truth: the marks alone cannot say more. It assumes "
    "that the marks are a random sample of the positives; an audit (pucvx.plan_audit) does not."
)
_NEGATIVES = (
    "Assumes that the marked rows and the known negatives are random samples of each class; an "
    "audit (pucvx.plan_audit) does not."
)
_RANDOM_CHECKS = "Assumes that the verified rows are a random sample of the unmarked rows."
_PROPENSITIES = "Assumes that the propensities are right, and that every positive had a chance."
#: A group's share of positives is kept so far from 0 and 1.
GROUP_EDGE = 1e-4
#: Guesses that vary by less than this are constant.
_ROUNDING = 1e-12
#: The bins that the limit is taken over, by the share of the marked rows that each holds.
_BINS = np.array([0.04, 0.08, 0.15, 0.25, 0.4, 0.6, 0.8, 0.95])


def prior_bound(rows: PUData, scores: Array) -> Estimate:
    """Return the best-bin estimate, in an interval from what is certain to a limit that holds."""
    low = rows.marked_share
    high = upper_limit(rows, scores)
    value = min(_best_bin(rows, scores), high)
    error = (high - low) / (2 * Z_95)
    return replace(_usable(value, error, (low, high), low, len(rows), _BOUND), kind="upper_bound")


def upper_limit(rows: PUData, scores: Array, chance: float = 2 * TAIL) -> float:
    """Return a prior that the truth exceeds with at most this `chance`.

    The limits of all bins hold at once (Bonferroni), so the least of them may be chosen.
    """
    cuts = cuts_between(scores)
    reached = Above(scores, cuts).total(rows.on("P"))
    cuts = np.unique(cuts[np.searchsorted(reached, _BINS)])
    marked, rest, part, _ = Shares.of(rows, Above(scores, cuts)).each
    level = chance / len(cuts)
    hidden = np.minimum(rest.value / marked.value, 1)
    most = np.minimum(_quotient_limit(rest, marked, level), 1)
    margins = (1 - part.value) * (most - hidden), (1 - hidden) * (part.upper(level) - part.value)
    return float(min(np.min(part.value + (1 - part.value) * hidden + np.hypot(*margins)), 1))


def _best_bin(rows: PUData, scores: Array) -> float:
    """Return the quotient in the top bin where it is least, with slack (Garg et al., 2021)."""
    flags = Above(scores, cuts_between(scores))
    marked = flags.total(rows.on("P"))
    unlabeled = flags.total(rows.on("U"))
    # 1/√n for each sample: the size of the largest error in any bin's share.
    slack = np.linalg.norm(rows.on("P")) + np.linalg.norm(rows.on("U"))
    best = np.argmin((unlabeled + slack) / np.maximum(marked, TINY))
    return unlabeled[best] / marked[best]


def _quotient_limit(top: Share, bottom: Share, level: float) -> Numbers:
    """Return the upper limit of ``top / bottom`` from their own limits (Donner and Zou, 2012)."""
    high = top.upper(level)
    low = bottom.lower(level)
    product = top.value * bottom.value
    scale = np.maximum(low * (2 * bottom.value - low), TINY)
    root = np.sqrt(np.maximum(product**2 - high * (2 * top.value - high) * scale, 0))
    return np.where(low > 0, (product + root) / scale, 1.0)


def prior_from_negatives(rows: PUData, scores: Array) -> Estimate:
    """Return where the unmarked rows' mean of a score lies between those of the two classes."""
    values = share_below(scores, rows.weights["U"]) ** 3  # the top is where the classes differ
    shares = Shares.of(rows, Values(values))
    # Negatives that outscore the rest do so by chance, which must not shrink the interval to zero.
    negative = replace(shares.negative, value=min(shares.negative.value, shares.rest.value))
    shares = replace(shares, negative=negative)
    quantity = shares.quantity(_mixture)
    tells = shares.quantity(lambda marked, _, __, known: marked - known).limit(-1, TAIL) > 0
    interval = quantity.interval() if tells else (0.0, 1.0)
    error = quantity.standard_error()
    return _usable(quantity.value(), error, interval, rows.marked_share, len(rows), _NEGATIVES)


def _mixture(marked: Numbers, rest: Numbers, part: Numbers, negative: Numbers) -> Numbers:
    hidden = (rest - negative) / np.maximum(marked - negative, 1e-12)
    return part + (1 - part) * np.clip(hidden, 0, 1)


def prior_from_propensities(rows: PUData) -> Estimate:
    """Return the mean of marked/propensity, with the gamma interval of Fay and Feuer (1997)."""
    parts = rows.on("U") * rows.is_marked / rows.sampling.propensity
    mean = parts.sum()
    variance = np.square(rows.sampling.by_draw(parts - mean * rows.on("U"))).sum()
    # The upper limit allows for one more mark, as heavy as the heaviest.
    extra = np.array([0, rows.sampling.by_draw(parts).max()])
    means = mean + extra
    variances = variance + extra**2
    low, high = special.gammaincinv(means**2 / variances, [TAIL, 1 - TAIL]) * variances / means
    if low > 1:
        raise InputError(
            f"propensity implies that a share of {mean:.3g} of the rows is positive, which cannot "
            "be. Pass the true chances; if you know them only up to a factor, give train_prior."
        )
    error = float(np.sqrt(variance))
    return _usable(mean, error, (low, high), rows.marked_share, len(rows), _PROPENSITIES)


def prior_from_checks(rows: PUData) -> Estimate:
    """Return the share of positives in U, which is never below that of those that are known.

    The interval adds the luck of the checks to that of drawing U from its population.
    """
    rest = replace(Assisted.of(rows), inflation=0.0)
    part = rows.marked_share
    hidden = rest.share()
    found = rest.weight @ (rows.ledger.belief == 1) / (1 - part)
    value, *by_checks = part + (1 - part) * np.array(hidden.at_least(found))
    size = effective_rows(rows.on("U")) / _design_effect(rows)
    drawn = Share(value, value * (1 - value) / size, size, JEFFREYS)
    by_rows = float(drawn.lower(TAIL)), float(drawn.upper(TAIL))
    below, above = np.hypot(np.subtract(by_checks, value), np.subtract(by_rows, value))
    error = float(np.sqrt((1 - part) ** 2 * hidden.variance + drawn.variance))
    return _usable(value, error, (value - below, value + above), part, len(rows), BY_CHECKS)


def _design_effect(rows: PUData) -> float:
    """Return by how much groups raise the variance of the mean label, going by the guesses."""
    of_rows = Values(with_marks(rows, rows.ledger.guess)).contributions(rows.on("U"))
    of_draws = rows.sampling.by_draw(of_rows)
    return max(float(of_draws @ of_draws / (of_rows @ of_rows + _ROUNDING**2)), 1.0)


def verified_prior(rows: PUData, verified: ArrayLike) -> Estimate:
    """Return the prior from the true labels of a plain random sample of the unmarked rows."""
    found = true_labels("verified", verified)
    weights = rows.weights["U"][rows.is_unlabeled & ~rows.is_marked]
    if len(found) > len(weights):
        raise InputError(
            f"verified has {len(found)} labels, but only {len(weights)} rows are unmarked. Pass "
            "the true labels of a random sample of those rows, and none of marked rows."
        )
    if np.ptp(weights) > 1e-9 * weights.max():
        raise InputError(
            "verified must be a plain random sample, but the unmarked rows have unequal weights. "
            "Draw the rows with pucvx.plan_audit, or pass Checks.of(verdicts, chances) as checks=."
        )
    share = Values(found).share(np.ones(len(found)))
    return prior_from_finds(share, marked_part(rows), len(rows), _RANDOM_CHECKS)


def prior_from_finds(
    found: Share, part: Share, n_rows: int, assumption: str, priorities: Sequence[Share] = ()
) -> Estimate:
    """Return the prior if `part` of U is marked, and the share `found` of the rest is positive.

    If that share was weighted by some priority, `priorities` holds its means over the marks and
    over the rest. Random marks then show how far the weights have favoured positives.
    """

    def prior(found: Numbers, *others: Numbers) -> Numbers:
        *means, part = others
        hidden = found * means[1] / np.maximum(means[0], TINY) if means else found
        return part + (1 - part) * hidden

    quantity = Quantity(prior, (found, *priorities, part))
    least = float(part.value)
    error = quantity.standard_error()
    return _usable(quantity.value(), error, quantity.interval(), least, n_rows, assumption)


def _usable(
    value: float, error: float, ends: tuple[float, float], least: float, n_rows: int, basis: str
) -> Estimate:
    """Return the nearest prior that a model can be fitted with. `least` is the marked share."""
    value = float(max(min(value, HIGHEST_PRIOR), least, 0.5 / n_rows))
    interval = float(np.clip(ends[0], least, value)), float(np.clip(ends[1], value, 1))
    return Estimate(value, error, interval, basis)


def prior_within(prior: Estimate, rows: PUData, inside: Array, assumption: str) -> Estimate:
    """Return the prior times the group's share of P over its share of U, by Bayes' rule."""
    of_p, of_u = (Values(inside).share(rows.on(each)) for each in "PU")
    of_p = of_p.inflated(rows.sampling.inflation)
    steps = (
        np.hypot(np.log(max(p(TAIL), GROUP_EDGE) / of_p.value), np.log(u(TAIL) / of_u.value))
        for p, u in ((of_p.lower, of_u.upper), (of_p.upper, of_u.lower))
    )
    ratio = of_p.value / of_u.value
    factors = np.exp([-1, 1] * np.array(list(steps)))
    low, high = ratio * factors * prior.interval
    kind = "measured" if prior.kind == "given" else prior.kind
    like = replace(prior, assumption=assumption, kind=kind)
    least = rows.take(inside).marked_share
    return estimate_like(prior.value * float(ratio), low, high, least, like)


def estimate_like(value: float, low: float, high: float, least: float, like: Estimate) -> Estimate:
    """Return a share that can serve as a prior, of the kind of the estimate `like`."""
    value, low, high = np.clip([value, low, high], max(least, GROUP_EDGE), 1 - GROUP_EDGE).tolist()
    interval = min(low, value), max(high, value)
    return Estimate(value, (high - low) / (2 * Z_95), interval, like.assumption, like.kind)
