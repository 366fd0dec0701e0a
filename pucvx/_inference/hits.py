"""How many rows of a list will prove positive, by the verdicts on rows that scored alike.

A row is listed, or checked, for its columns alone. So verdicts need no chances to say this.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._features.either import hidden_log_odds
from .._measures.logistic import Logistic
from .._modeling.model import Model
from .._selection.held_out import HeldOut, rescaled
from .._selection.split import evenly
from .._task.arrays import Array, Matrix
from .._task.checked.verdicts import NEGATIVE, POSITIVE, UNSETTLED
from .._task.estimate import TAIL, Estimate

_BY_VERDICTS = "From the verdicts on rows that scored alike, however the marks came about."
#: The log-odds of a hit are a line in the height, the normal quantile of a score's rank, plus
#: a bump where the list lies. These are the prior spreads of the intercept, the slope and the bump.
_SPREADS = np.array([3.0, 1.0, 1.0])
#: The prior mean of the slope, and the width of the bump.
_SLOPE, _WIDTH = 0.7, 0.6
#: In log-odds, a list differs by so much from checked rows of its height.
_UNLIKE = 0.3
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

    def hits(self, scores: Array, among: Array) -> tuple[Array, Estimate]:
        """Return the chance that each listed row is positive, and how many are.

        The list has the `scores`, and was chosen from `among` rows with these ascending ones.
        """
        known, listed = (_heights(each, among) for each in (self.scores, scores))
        low = high = curves = _chances(listed, known, self.verdicts)
        if (unsettled := self.verdicts == UNSETTLED).any():  # they count against each limit
            low, high = (
                _chances(listed, known, np.where(unsettled, worst, self.verdicts))
                for worst in (NEGATIVE, POSITIVE)
            )
        chances = curves.mean(axis=0)
        value, k = float(chances.sum()), len(scores)
        least = min(int(np.searchsorted(_distribution(low), TAIL)), int(value))
        most = max(min(int(np.searchsorted(_distribution(high), 1 - TAIL)), k), int(np.ceil(value)))
        error = np.sqrt(np.vstack([low, high]).sum(axis=1).var() + chances @ (1 - chances))
        return chances, Estimate(value, float(error), (float(least), float(most)), _BY_VERDICTS)


def hidden_scores(model: Model, X: Matrix) -> Array:
    """Return scores that rise with the chance that a row is positive, if it is not marked."""
    own = hidden_log_odds(model.basis, X)
    return np.asarray(model.link.score(model.output(X)) if own is None else own)


def _heights(scores: Array, ascending: Array) -> Array:
    ends = np.searchsorted(ascending, scores) + np.searchsorted(ascending, scores, "right")
    return special.ndtri((ends + 1) / 2 / (len(ascending) + 1))


def _chances(listed: Array, known: Array, verdicts: Array) -> Array:
    """Return a row of chances at the heights `listed` for each of many equally likely curves."""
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
    spread = np.sqrt(typical @ np.linalg.solve(precision, typical) + _UNLIKE**2)
    # The list is in order of its scores, and so must its chances be.
    return special.expit(np.sort(log_odds)[::-1] + spread * _NORMAL[:, None])


def _distribution(chances: Array) -> Array:
    """Return the chance of at most 0, 1, 2… hits, taking those at each offset as binomial."""
    k = chances.shape[1]
    return special.bdtr(np.arange(k + 1)[:, None], k, chances.mean(axis=1)).mean(axis=1)
