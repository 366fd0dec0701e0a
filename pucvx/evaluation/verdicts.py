"""The rates and the AUC of a classifier by checked rows, which assume nothing of the marks.

With a guess h and the ledger's weight v, ``h + v·(y − h)`` is unbiased for a row's label y, however
poor the guess and however the marks came about. This is the model-assisted estimator of survey
sampling (Särndal, Swensson and Wretman, 1992). A good guess only makes it less noisy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..data.arrays import TINY, Array, Numbers, column_moments
from ..data.estimate import Z_95
from ..data.samples import PUData
from ..data.sampling import Ledger
from ..data.scenario import Scenario, has_shift
from .intervals import BY_CHECKS, Metric, Quantity
from .logistic import Logistic, log_odds
from .marks import Formulas, part_of
from .shares import NONE, Share, Values, share_below

#: The prior spread of a calibration's intercept.
_LEVEL = 3.0
#: The prior spread of its slope in each standardised score.
_SLOPE = 1.0
#: A score is cut off at so many standard deviations.
_FAR = 5.0
#: The verdicts' own residuals have this part in the variance, and the guesses' h(1 − h) the rest.
#: Alone they would show no variance where no positive was drawn.
_OBSERVED = 0.5
#: Between the limits of Jeffreys and of Clopper and Pearson. On real tables, floors on the recall
#: failed a little too often with the first, and flagged needlessly many rows with the second.
_CAUTION = 0.6
#: The size of a share that is known exactly. It is finite, so that it can enter any formula.
_EXACT = 1e13
#: The AUC needs some of each class, so the share of positives is kept so far from 0 and 1.
_EDGE = 1e-12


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
    def of(cls, rows: PUData, flags: Values, scenario: Scenario) -> "VerifiedRates":
        """Return the rates of some flags."""
        rest = Assisted.of(rows)
        inflation = rows.sampling.inflation
        marks = rows.on("U") * rows.is_marked
        hit = flags.share(marks).inflated(inflation) if marks.any() else NONE
        flagged = flags.share(rest.weight)
        flagged = flagged.inflated(rows.sampling.inflation_of(flagged.size))
        part = Values(rows.is_marked).share(rows.on("U")) if rows.sampling.single_sample else NONE
        return cls((part, hit, flagged, rest.share(flags), rest.share(flags.negated())), scenario)

    def cut_at_a_find(self) -> "VerifiedRates":
        """Return the rates for a threshold that was lowered until it reached a checked positive."""
        *marks, above, below = self.shares
        return replace(self, shares=(*marks, replace(above, side=-1), replace(below, side=1)))

    def grown(self, factor: float) -> "VerifiedRates":
        """Return the rates with the limits that `factor` times the checks would give them."""
        *marks, above, below = self.shares
        return replace(self, shares=(*marks, above.grown(factor), below.grown(factor)))

    @property
    def _test_priors(self) -> tuple[float, float]:
        return super()._test_priors if has_shift(self.scenario) else (0.0, 1.0)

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
            return formula(part_of(caught, missed), part_of(alarms, cleared), prior)

        quantity = Quantity(of_shares, self.shares, most)
        return Metric(quantity, self.scenario, 0.0, basis=BY_CHECKS)


def verified_wins(rows: PUData, scores: Array) -> Share:
    """Return the AUC, with the variance of its first-order expansion in the rows' labels."""
    rest = Assisted.of(rows)
    weight = rows.on("U")
    positives = weight * with_marks(rows, rest.labels)
    guess = with_marks(rows, rows.ledger.guess)
    prior = np.clip(positives.sum(), _EDGE, 1 - _EDGE)
    value = (positives @ share_below(scores, weight) / prior - prior / 2) / (1 - prior)
    value = np.clip(value, 0, 1)
    guessed = weight @ guess
    # What a row adds to the error of the AUC if it is positive, and if it is negative.
    as_positive = weight * (share_below(scores, weight * (1 - guess)) - value) / guessed
    as_negative = weight * (share_below(-scores, weight * guess) - value) / (1 - guessed)
    slope = (as_positive - as_negative) * ~rows.is_marked
    of_rows = guess @ as_positive**2 + (1 - guess) @ as_negative**2
    variance = slope**2 @ rest.noise + rest.inflation * of_rows
    # One more positive of typical weight, which may score anywhere.
    exposed = rest.weight**2 @ (rest.ledger.exposure + rest.inflation) / rest.weight.sum()
    typical = min(exposed / guessed / 2, 1.0)
    fall, rise = rest.doubts
    size = (value * (1 - value) + typical) / (variance + typical**2)
    up = np.maximum(slope, 0)
    down = np.maximum(-slope, 0)
    doubt = up @ fall + down @ rise, up @ rise + down @ fall
    return Share(value, variance, size, _CAUTION, doubt)


def class_means(rows: PUData, values: Array) -> tuple[Array, Array]:
    """Return the means of some values over positives and over negatives, and their covariance."""
    rest = Assisted.of(rows)
    weight = rows.on("U")
    labels = with_marks(rows, rest.labels)
    guess = with_marks(rows, rows.ledger.guess)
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


def calibrated(rows: PUData, *scores: Array) -> PUData:
    """Return the rows with their guesses fitted to the verdicts, and to any held-out `scores`.

    So few coefficients are fitted that a row's own verdict hardly moves its guess.
    """
    ledger = rows.ledger
    rest = rows.weights["U"] * ~rows.is_marked
    heights = (-np.log1p(-share_below(each, rest) * (1 - 1 / len(rows))) for each in scores)
    X = np.column_stack([log_odds(ledger.guess), *heights])
    mean, variance = column_moments(X, rest)
    X = np.clip((X - mean) / np.sqrt(variance + 1e-9), -_FAR, _FAR)
    X = np.column_stack([np.ones(len(X)), X])
    drawn = ledger.taught & (ledger.weight > 0)
    spread = np.append(_LEVEL, np.full(len(mean), _SLOPE))
    guess = special.expit(X @ Logistic.of(X[drawn], ledger.belief[drawn], spread).coef)
    return rows.sampled(ledger=replace(ledger, guess=guess))


@dataclass(frozen=True, eq=False)
class Assisted:
    """The unmarked rows of a `ledger`, by their `weight`, which is zero for all other rows.

    `inflation` is the factor on the variance of drawing the rows from their population. At zero,
    the figures are those of the table itself. Only the `counted` rows' labels are summed.
    """

    ledger: Ledger
    weight: Array
    inflation: float
    counted: Array | bool = True

    @classmethod
    def of(cls, rows: PUData) -> "Assisted":
        """Return the unmarked rows of U, as a sample of their population."""
        return cls(rows.ledger, rows.on("U") * ~rows.is_marked, rows.sampling.inflation)

    @cached_property
    def labels(self) -> Array:
        """The unbiased stand-in for each row's label."""
        return self.counted * self.ledger.guess + self.ledger.weight * self.ledger.residual

    @cached_property
    def noise(self) -> Array:
        """What each row adds to the variance of a sum of `labels`, by the luck of the checks."""
        ledger = self.ledger
        expected = ledger.exposure * ledger.guess * (1 - ledger.guess)
        squares = ledger.belief * (1 - 2 * ledger.guess) + ledger.settled * ledger.guess**2
        of_draws = _OBSERVED * ledger.noise * squares + (1 - _OBSERVED) * expected
        return of_draws + ledger.weight**2 * ledger.blur

    @cached_property
    def doubts(self) -> tuple[Array, Array]:
        """How far each of `labels` would fall and rise, were its unsettled row settled."""
        weight = self.ledger.weight * self.ledger.unsettled
        return weight * self.ledger.guess, weight * (1 - self.ledger.guess)

    def share(self, flags: Values | None = None) -> Share:
        """Return the share of positives among the flagged rows, or among all.

        Its size allows for one more positive of typical weight, and so stays finite at a share of
        zero. Where no row is flagged, nothing is known.
        """
        flags = flags or Values(np.ones(len(self.weight), dtype=bool))
        total = np.maximum(flags.total(self.weight), TINY)

        def mean(values: Array) -> Numbers:
            return flags.total(self.weight * values) / total

        def squares(values: Array | float) -> Numbers:
            return flags.total(self.weight**2 * values) / total / total

        value = np.clip(mean(self.labels), 0, 1)
        level = _OBSERVED * value + (1 - _OBSERVED) * mean(self.counted * self.ledger.guess)
        widest = level * (1 - level)
        of_rows = self.inflation * squares(1.0)
        variance = squares(self.noise) + of_rows * widest
        typical = np.where(total > TINY, squares(self.ledger.exposure) + of_rows, 1.0)
        size = (widest + typical + 1 / _EXACT) / (variance + typical**2 + 1 / _EXACT**2)
        size = np.minimum(size, _EXACT)
        return Share(value, variance, size, _CAUTION, (mean(self.doubts[0]), mean(self.doubts[1])))


def with_marks(rows: PUData, labels: Array) -> Array:
    """Return the unmarked rows' `labels`, and one for each marked row."""
    return np.where(rows.is_marked, 1.0, labels)
