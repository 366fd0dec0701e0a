"""How many rows of a list will prove positive, by the verdicts on rows that scored alike.

A row is listed, or checked, for its columns alone. So verdicts need no chances to say this.

Rows that score alike may still differ. An audit favours the rows that look like marks, and may have
taken nearly all of them, so that the list holds another kind of positive. The audit's first guess
shows how far the two differ, and the interval widens with that.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..data.arrays import TINY, Array, Matrix
from ..data.estimate import TAIL, Estimate
from ..evaluation.logistic import Logistic
from ..features.maps_either import hidden_log_odds
from ..problem.predictor_model import Model
from ..tuning.held_out import HeldOut, rescaled
from ..tuning.split import evenly
from .rounds_verdicts import NEGATIVE, POSITIVE, UNSETTLED

_BY_VERDICTS = "From the verdicts on rows that scored alike, however the marks came about."
#: The log-odds of a hit are a line in the height, the normal quantile of a score's rank, plus
#: a bump where the list lies. These are the prior spreads of the intercept, the slope and the bump.
_SPREADS = np.array([3.0, 1.0, 1.0])
#: The prior mean of the slope, and the width of the bump.
_SLOPE, _WIDTH = 0.7, 0.6
#: In log-odds, a list differs by so much from checked rows of its height, and by so much more for
#: each unit between the heights of their first guesses. Both were set on real and made-up tables,
#: on other seeds than the benchmark's.
_UNLIKE, _UNLIKE_BY_GUESS = 0.3, 0.85
#: The first guesses of a list are compared with those of checked rows within about this height.
_NEAR = 0.3
_NORMAL = special.ndtri((np.arange(99) + 0.5) / 99)


@dataclass(frozen=True, eq=False)
class Scored:
    """The `verdicts` on some `rows`, and `scores` from a model that had not learned from them."""

    rows: Array
    scores: Array
    verdicts: Array

    @classmethod
    def of(cls, model: Model, held_out: HeldOut) -> "Scored":
        """Return the checked training rows, with held-out scores on the scale of the `model`."""
        rows, held = held_out.rows, np.empty(len(held_out.rows))
        ledger = rows.ledger
        others = ~rows.marked & ~ledger.checked
        some = evenly(rows.take(others if others.any() else ledger.checked))
        wanted = ledger.checked | np.isin(rows.index, some.index)
        for fold, own in zip(np.unique(held_out.fold), held_out.models, strict=True):
            chosen = wanted & (held_out.fold == fold)
            held[chosen] = hidden_scores(own, rows.X[chosen])
        source, target = held[np.searchsorted(rows.index, some.index)], hidden_scores(model, some.X)
        scores = rescaled(held[ledger.checked], source, target, np.ones(len(some)))
        return cls(rows.index[ledger.checked], scores, ledger.verdict[ledger.checked])

    def joined(self, other: "Scored") -> "Scored":
        """Return these rows and some others."""
        return Scored(*map(np.append, vars(self).values(), vars(other).values()))

    def hits(
        self, rows: Array, scores: Array, among: Array, guess: Array | None
    ) -> tuple[Array, Estimate]:
        """Return the chance that each of the listed `rows` is positive, and how many are.

        They were chosen from the rows `among` of a table that has these `scores`. Its first `guess`
        is None if the verdicts are not all of that table.
        """
        known, listed = _heights(scores[among], self.scores, scores[rows])
        unlike = _UNLIKE
        if guess is not None:
            of_known, of_list = _heights(guess[among], guess[self.rows], guess[rows])
            near = np.exp(-0.5 * ((known - np.median(listed)) / _NEAR) ** 2) + TINY
            gap = np.average(of_known, weights=near) - of_list.mean()
            unlike = np.hypot(_UNLIKE, _UNLIKE_BY_GUESS * gap)
        low = high = curves = _chances(listed, known, self.verdicts, unlike)
        if (unsettled := self.verdicts == UNSETTLED).any():  # they count against each limit
            low, high = (
                _chances(listed, known, np.where(unsettled, worst, self.verdicts), unlike)
                for worst in (NEGATIVE, POSITIVE)
            )
        chances = curves.mean(axis=0)
        value, k = float(chances.sum()), len(rows)
        least = min(int(np.searchsorted(_distribution(low), TAIL)), int(value))
        most = max(min(int(np.searchsorted(_distribution(high), 1 - TAIL)), k), int(np.ceil(value)))
        error = np.sqrt(np.vstack([low, high]).sum(axis=1).var() + chances @ (1 - chances))
        return chances, Estimate(value, float(error), (float(least), float(most)), _BY_VERDICTS)


def hidden_scores(model: Model, X: Matrix) -> Array:
    """Return scores that rise with the chance that a row is positive, if it is not marked."""
    own = hidden_log_odds(model.basis, X)
    return np.asarray(model.link.score(model.output(X)) if own is None else own)


def _heights(population: Array, *values: Array) -> list[Array]:
    """Return the normal quantiles of the ranks of some values. It sorts the `population`."""
    population.sort()  # in place, as it may be long
    ends = (
        np.searchsorted(population, v) + np.searchsorted(population, v, "right") for v in values
    )
    return [special.ndtri((each + 1) / 2 / (len(population) + 1)) for each in ends]


def _chances(listed: Array, known: Array, verdicts: Array, unlike: float) -> Array:
    """Return a row of chances at the heights `listed` for each of many equally likely curves.

    The list's log-odds may be `unlike` the curve's by that standard deviation.
    """
    settled, centre = verdicts >= NEGATIVE, np.median(listed)

    def design(heights: Array) -> Array:
        bump = np.exp(-0.5 * ((heights - centre) / _WIDTH) ** 2)
        return np.column_stack([np.ones(len(heights)), heights, bump])

    X, of_list = design(known[settled]), design(listed)
    coef = Logistic.of(X, verdicts[settled], _SPREADS, _SLOPE * X[:, 1]).coef
    coef[1] += _SLOPE
    fitted, log_odds = special.expit(X @ coef), of_list @ coef
    precision = X.T * (fitted * (1 - fitted)) @ X + np.diag(_SPREADS**-2)
    typical = of_list.mean(axis=0)
    spread = np.sqrt(typical @ np.linalg.solve(precision, typical) + unlike**2)
    # The list is in order of its scores, and so must its chances be.
    return special.expit(np.sort(log_odds)[::-1] + spread * _NORMAL[:, None])


def _distribution(chances: Array) -> Array:
    """Return the chance of at most 0, 1, 2… hits, taking those at each offset as binomial."""
    k = chances.shape[1]
    return special.bdtr(np.arange(k + 1)[:, None], k, chances.mean(axis=1)).mean(axis=1)
