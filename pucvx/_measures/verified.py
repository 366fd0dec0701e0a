"""The prior, the rates and the AUC from checked rows, which assume nothing of the marks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._task.arrays import Array
from .._task.estimate import Z_95, Estimate
from .._task.rows import Rows
from .._task.scenario import Scenario, has_shift
from .assisted import CAUTION, Assisted
from .bound import usable_prior
from .metric import BY_CHECKS, Metric
from .quantity import Quantity
from .rates import Formulas, Rates
from .share import JEFFREYS, NONE, Numbers, Share, effective_rows
from .values import Values, share_below

_TINY = 1e-12


@dataclass(frozen=True)
class VerifiedRates(Formulas):
    """The rates of some flags, from five independent `shares`.

    They are the share of U that is marked; the shares flagged of the marked rows and of the rest;
    and the shares of positives among the rest that is flagged, and among the rest that is not.
    No training prior enters. With no shift, the test prior is the one that the shares give.
    """

    shares: tuple[Share, ...]
    scenario: Scenario

    @classmethod
    def of(cls, rows: Rows, flags: Values, scenario: Scenario) -> "VerifiedRates":
        """Return the rates of some flags."""
        rest, inflation = Assisted.of(rows), rows.sampling.inflation
        marks = rows.on("U") * rows.marked
        hit = flags.share(marks).inflated(inflation) if marks.any() else NONE
        flagged = flags.share(rest.weight).inflated(inflation)
        shares = _marked(rows), hit, flagged, rest.share(flags), rest.share(flags.negated())
        return cls(shares, scenario)

    def _metric(
        self, formula: Callable[..., Numbers], *, most: float = 1.0, needs_prior: bool = True
    ) -> Metric:
        is_shifted = has_shift(self.scenario)

        def of_shares(part: Numbers, hit: Numbers, flagged: Numbers, *rest: Numbers) -> Numbers:
            above, below, _, test_prior = rest
            caught = part * hit + (1 - part) * flagged * above
            missed = part * (1 - hit) + (1 - part) * (1 - flagged) * below
            alarms = flagged * (1 - above)
            cleared = (1 - flagged) * (1 - below)
            prior = test_prior if is_shifted else caught + missed
            return formula(_part(caught, missed), _part(alarms, cleared), prior)

        if most != 1 and not is_shifted:  # a risk, at whatever prior the shares give
            most = max(self.scenario.cost_fn, self.scenario.cost_fp)
        quantity = Quantity(of_shares, self.shares, most)
        return Metric(quantity, self.scenario, 0.0, basis=BY_CHECKS)


def rates_of(
    rows: Rows, flags: Values, scenario: Scenario, refuted: bool = False
) -> Rates | VerifiedRates:
    """Return the rates of some flags: by the checks if there are any, and else by the marks."""
    if rows.sampling.is_verified:
        return VerifiedRates.of(rows, flags, scenario)
    return Rates.of(rows, flags, scenario, refuted)


def prior_from_checks(rows: Rows) -> Estimate:
    """Return the share of positives in U, which is never below that of those that are known.

    The interval adds the luck of the checks to that of drawing U from its population.
    """
    rest, part = replace(Assisted.of(rows), inflation=0.0), rows.marked_share
    hidden, found = rest.share(), rest.weight @ rows.ledger.found / (1 - part)
    value, *ends = part + (1 - part) * np.array(hidden.at_least(found))
    # Groups make the labels vary more together, by about as much as they do the guesses.
    of_rows = Values(np.where(rows.marked, 1.0, rows.ledger.guess)).contributions(rows.on("U"))
    of_draws = rows.sampling.by_draw(of_rows)
    size = effective_rows(rows.on("U")) / max(
        of_draws @ of_draws / (of_rows @ of_rows + _TINY**2), 1
    )
    drawn = Share(value, value * (1 - value) / size, size, JEFFREYS)
    below, above = np.hypot(
        np.array(ends) - value, [drawn.lower(0.025) - value, drawn.upper(0.025) - value]
    )
    usable = usable_prior(value, part, len(rows))
    interval = float(np.clip(value - below, part, usable)), float(np.clip(value + above, usable, 1))
    error = np.sqrt((1 - part) ** 2 * hidden.variance + drawn.variance)
    return Estimate(usable, float(error), interval, BY_CHECKS)


def verified_area(rows: Rows, scores: Array, scenario: Scenario) -> Metric:
    """Return the AUC, with the variance of its first-order expansion in the rows' labels."""
    rest, weight = Assisted.of(rows), rows.on("U")
    labels, guess = (np.where(rows.marked, 1.0, h) for h in (rest.labels, rest.ledger.guess))
    prior = np.clip(weight @ labels, _TINY, 1 - _TINY)
    value = ((weight * labels) @ share_below(scores, weight) / prior - prior / 2) / (1 - prior)
    value, prior = np.clip(value, 0, 1), weight @ guess
    # What a row adds to the error of the AUC if it is positive, and if it is negative.
    as_positive = weight * (share_below(scores, weight * (1 - guess)) - value) / prior
    as_negative = weight * (share_below(-scores, weight * guess) - value) / (1 - prior)
    slope = (as_positive - as_negative) * ~rows.marked
    of_rows = guess @ as_positive**2 + (1 - guess) @ as_negative**2
    variance = slope**2 @ rest.noise + rest.inflation * of_rows
    # One more positive of typical weight, which may score anywhere.
    exposed = rest.weight**2 @ (rest.ledger.exposure + rest.inflation) / rest.weight.sum()
    typical, (fall, rise) = min(exposed / prior / 2, 1.0), rest.doubts
    size = (value * (1 - value) + typical) / (variance + typical**2)
    up, down = np.maximum(slope, 0), np.maximum(-slope, 0)
    doubt = up @ fall + down @ rise, up @ rise + down @ fall
    share = Share(value, variance, size, CAUTION, doubt)
    return Metric(Quantity(lambda won, *_: won, (share,)), scenario, 0.0, basis=BY_CHECKS)


def class_means(rows: Rows, values: Array) -> tuple[Array, Array]:
    """Return the means of some values over positives and over negatives, and their covariance."""
    rest, weight = Assisted.of(rows), rows.on("U")
    labels, guess = (np.where(rows.marked, 1.0, h) for h in (rest.labels, rest.ledger.guess))
    classes, guesses = (weight * np.array([h, 1 - h]) for h in (labels, guess))
    # The stand-ins for labels can be negative, so a class that was hardly seen is left to guesses.
    classes = np.where(
        classes.sum(axis=1, keepdims=True) > guesses.sum(axis=1, keepdims=True) / 2,
        classes,
        guesses,
    )
    sizes = classes.sum(axis=1)
    means = np.clip(classes @ values / sizes, values.min(), values.max())
    contributions = (values - means[:, None]) / sizes[:, None]
    slopes = rest.weight * contributions * [[1], [-1]]
    doubt = np.abs(slopes) @ np.maximum(*rest.doubts) / Z_95
    of_rows = rest.inflation * (weight * guesses * contributions**2).sum(axis=1)
    return means, slopes * rest.noise @ slopes.T + np.diag(of_rows + 2 * doubt**2)


def _marked(rows: Rows) -> Share:
    return Values(rows.marked).share(rows.on("U")) if rows.sampling.single_sample else NONE


def _part(some: Numbers, others: Numbers) -> Numbers:
    return some / np.maximum(some + others, _TINY)
