"""The two classes as checked rows show them: their shares, their means and their overlap."""

from dataclasses import replace

import numpy as np

from ..data.arrays import Array
from ..data.estimate import TAIL, Z_95, Estimate
from ..data.samples import Rows
from .intervals_metric import BY_CHECKS
from .priors import usable_prior
from .shares import JEFFREYS, Share, effective_rows
from .shares_values import Values, share_below
from .verdicts import CAUTION, Assisted

_TINY = 1e-12


def prior_from_checks(rows: Rows) -> Estimate:
    """Return the share of positives in U, which is never below that of those that are known.

    The interval adds the luck of the checks to that of drawing U from its population.
    """
    rest, part = replace(Assisted.of(rows), inflation=0.0), rows.marked_share
    hidden, found = rest.share(), rest.weight @ rows.ledger.found / (1 - part)
    value, *by_checks = part + (1 - part) * np.array(hidden.at_least(found))
    size = effective_rows(rows.on("U")) / _design_effect(rows)
    drawn = Share(value, value * (1 - value) / size, size, JEFFREYS)
    by_rows = drawn.lower(TAIL), drawn.upper(TAIL)
    below, above = np.hypot(np.subtract(by_checks, value), np.subtract(by_rows, value))
    usable = usable_prior(value, part, len(rows))
    interval = float(np.clip(value - below, part, usable)), float(np.clip(value + above, usable, 1))
    error = np.sqrt((1 - part) ** 2 * hidden.variance + drawn.variance)
    return Estimate(usable, float(error), interval, BY_CHECKS)


def verified_wins(rows: Rows, scores: Array) -> Share:
    """Return the AUC, with the variance of its first-order expansion in the rows' labels."""
    rest, weight = Assisted.of(rows), rows.on("U")
    positives, guess = weight * _of_all(rows, rest.labels), _of_all(rows, rows.ledger.guess)
    prior = np.clip(positives.sum(), _TINY, 1 - _TINY)
    value = (positives @ share_below(scores, weight) / prior - prior / 2) / (1 - prior)
    value, guessed = np.clip(value, 0, 1), weight @ guess
    # What a row adds to the error of the AUC if it is positive, and if it is negative.
    as_positive = weight * (share_below(scores, weight * (1 - guess)) - value) / guessed
    as_negative = weight * (share_below(-scores, weight * guess) - value) / (1 - guessed)
    slope = (as_positive - as_negative) * ~rows.marked
    of_rows = guess @ as_positive**2 + (1 - guess) @ as_negative**2
    variance = slope**2 @ rest.noise + rest.inflation * of_rows
    # One more positive of typical weight, which may score anywhere.
    exposed = rest.weight**2 @ (rest.ledger.exposure + rest.inflation) / rest.weight.sum()
    typical, (fall, rise) = min(exposed / guessed / 2, 1.0), rest.doubts
    size = (value * (1 - value) + typical) / (variance + typical**2)
    up, down = np.maximum(slope, 0), np.maximum(-slope, 0)
    doubt = up @ fall + down @ rise, up @ rise + down @ fall
    return Share(value, variance, size, CAUTION, doubt)


def class_means(rows: Rows, values: Array) -> tuple[Array, Array]:
    """Return the means of some values over positives and over negatives, and their covariance."""
    rest, weight = Assisted.of(rows), rows.on("U")
    labels, guess = _of_all(rows, rest.labels), _of_all(rows, rows.ledger.guess)
    classes, guesses = (weight * np.array([h, 1 - h]) for h in (labels, guess))
    # The stand-ins for labels can be negative, so a class that was hardly seen is left to guesses.
    is_seen = classes.sum(axis=1) > guesses.sum(axis=1) / 2
    classes = np.where(is_seen[:, None], classes, guesses)
    sizes = classes.sum(axis=1)
    means = np.clip(classes @ values / sizes, values.min(), values.max())
    contributions = (values - means[:, None]) / sizes[:, None]
    slopes = rest.weight * contributions * [[1], [-1]]
    # Unsettled rows count as a noise that 1.96 standard errors cover, in any mix of the two means.
    doubt = np.abs(slopes) @ np.maximum(*rest.doubts) / Z_95
    of_rows = rest.inflation * (weight * guesses * contributions**2).sum(axis=1)
    return means, slopes * rest.noise @ slopes.T + np.diag(of_rows + 2 * doubt**2)


def _of_all(rows: Rows, labels: Array) -> Array:
    """Return the unmarked rows' `labels`, and one for each marked row."""
    return np.where(rows.marked, 1.0, labels)


def _design_effect(rows: Rows) -> float:
    """Return by how much groups raise the variance of the mean label, going by the guesses."""
    of_rows = Values(_of_all(rows, rows.ledger.guess)).contributions(rows.on("U"))
    of_draws = rows.sampling.by_draw(of_rows)
    return max(float(of_draws @ of_draws / (of_rows @ of_rows + _TINY**2)), 1.0)
