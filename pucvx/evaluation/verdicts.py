"""Sums over the true labels of all rows, from the verdicts on a few.

With a guess h and the ledger's weight v, ``h + v·(y − h)`` is unbiased for a row's label y, however
poor the guess and however the marks came about. This is the model-assisted estimator of survey
sampling (Särndal, Swensson and Wretman, 1992). A good guess only makes it less noisy.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..data.arrays import TINY, Array, Numbers, column_moments
from ..data.samples import Rows
from ..data.sampling_ledger import Ledger
from .logistic import Logistic, log_odds
from .shares import Share
from .shares_values import Values, share_below

#: The prior spreads of a calibration's intercept, and of its slope in each standardised score.
_LEVEL, _SLOPE = 3.0, 1.0
#: A score is cut off at so many standard deviations.
_FAR = 5.0
#: The verdicts' own residuals have this part in the variance, and the guesses' h(1 − h) the rest.
#: Alone they would show no variance where no positive was drawn.
_OBSERVED = 0.5
#: Between the limits of Jeffreys and of Clopper and Pearson. On real tables, floors on the recall
#: failed a little too often with the first, and flagged needlessly many rows with the second.
CAUTION = 0.6
#: The size of a share that is known exactly. It is finite, so that it can enter any formula.
_EXACT = 1e13


def calibrated(rows: Rows, *scores: Array) -> Rows:
    """Return the rows with their guesses fitted to the verdicts, and to any held-out `scores`.

    So few coefficients are fitted that a row's own verdict hardly moves its guess.
    """
    if not rows.sampling.is_verified:
        return rows
    ledger, rest = rows.ledger, rows.weights["U"] * ~rows.marked
    heights = (-np.log1p(-share_below(each, rest) * (1 - 1 / len(rows))) for each in scores)
    X = np.column_stack([log_odds(ledger.guess), *heights])
    mean, variance = column_moments(X, rest)
    X = np.clip((X - mean) / np.sqrt(variance + 1e-9), -_FAR, _FAR)
    X, drawn = np.column_stack([np.ones(len(X)), X]), ledger.settled & (ledger.weight > 0)
    spread = np.append(_LEVEL, np.full(len(mean), _SLOPE))
    guess = special.expit(X @ Logistic.of(X[drawn], ledger.verdict[drawn], spread).coef)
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
    def of(cls, rows: Rows) -> "Assisted":
        """Return the unmarked rows of U, as a sample of their population."""
        ledger = rows.ledger
        return cls(ledger, rows.on("U") * ~rows.marked, rows.sampling.inflation)

    @cached_property
    def labels(self) -> Array:
        """The unbiased stand-in for each row's label."""
        return self.counted * self.ledger.guess + self.ledger.weight * self.ledger.residual

    @cached_property
    def noise(self) -> Array:
        """What each row adds to the variance of a sum of `labels`, by the luck of the checks."""
        ledger = self.ledger
        expected = ledger.exposure * ledger.guess * (1 - ledger.guess)
        return _OBSERVED * ledger.noise * ledger.residual**2 + (1 - _OBSERVED) * expected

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
        widest, of_rows = level * (1 - level), self.inflation * squares(1.0)
        variance = squares(self.noise) + of_rows * widest
        typical = np.where(total > TINY, squares(self.ledger.exposure) + of_rows, 1.0)
        size = (widest + typical + 1 / _EXACT) / (variance + typical**2 + 1 / _EXACT**2)
        size = np.minimum(size, _EXACT)
        return Share(value, variance, size, CAUTION, (mean(self.doubts[0]), mean(self.doubts[1])))
