"""The training prior, where known negatives or known chances of marking identify it."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..data.arrays import Array, Numbers
from ..data.errors import InputError
from ..data.estimate import TAIL, Estimate
from ..data.samples import Rows
from .marks_shares import Shares
from .priors import prior_estimate, usable_prior
from .shares_values import Values, share_below

_NEGATIVES = (
    "Assumes that the marked rows and the known negatives are random samples of each class; an "
    "audit (pucvx.plan_audit) does not."
)
_PROPENSITIES = "Assumes that the propensities are right, and that every positive had a chance."


def prior_from_negatives(rows: Rows, scores: Array) -> Estimate:
    """Return where the unmarked rows' mean of a score lies between those of the two classes."""
    values = share_below(scores, rows.weights["U"]) ** 3  # the top is where the classes differ
    shares = Shares.of(rows, Values(values))
    # Negatives that outscore the rest do so by chance, which must not shrink the interval to zero.
    negative = replace(shares.negative, value=min(shares.negative.value, shares.rest.value))
    shares = replace(shares, negative=negative)
    quantity = shares.quantity(_mixture)
    tells = shares.quantity(lambda marked, _, __, known: marked - known).limit(-1, TAIL) > 0
    interval = quantity.interval() if tells else (0.0, 1.0)
    return prior_estimate(quantity, interval, rows.marked_share, len(rows), _NEGATIVES)


def prior_from_propensities(rows: Rows) -> Estimate:
    """Return the mean of marked/propensity, with the gamma interval of Fay and Feuer (1997)."""
    parts = rows.on("U") * rows.marked / rows.sampling.propensity
    mean = parts.sum()
    variance = np.square(rows.sampling.by_draw(parts - mean * rows.on("U"))).sum()
    # The upper limit allows for one more mark, as heavy as the heaviest.
    extra = np.array([0, rows.sampling.by_draw(parts).max()])
    means, variances = mean + extra, variance + extra**2
    low, high = special.gammaincinv(means**2 / variances, [TAIL, 1 - TAIL]) * variances / means
    if low > 1:
        raise InputError(
            f"propensity implies that a share of {mean:.3g} of the rows is positive, which cannot "
            "be. Pass the true chances; if you know them only up to a factor, give train_prior."
        )
    value = usable_prior(mean, rows.marked_share, len(rows))
    interval = float(np.clip(low, rows.marked_share, value)), float(np.clip(high, value, 1))
    return Estimate(value, float(np.sqrt(variance)), interval, _PROPENSITIES)


def _mixture(marked: Numbers, rest: Numbers, part: Numbers, negative: Numbers) -> Numbers:
    hidden = (rest - negative) / np.maximum(marked - negative, 1e-12)
    return part + (1 - part) * np.clip(hidden, 0, 1)
