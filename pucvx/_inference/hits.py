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
from .._task.estimate import Estimate

_BY_VERDICTS = "From the verdicts on rows that scored alike, however the marks came about."
#: The prior spreads of the curve's intercept and standardised slope, and of a list's own offset.
_CURVE, _OFFSET = np.array([3.0, 3.0]), np.array([1.0])
#: A list is judged by at least so many checked rows.
_NEIGHBOURS = 40
#: In log-odds, a list differs from its neighbours by so much, and by this share of their distance.
_UNLIKE, _FARTHER = 0.2, 0.3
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

    def hits(self, scores: Array) -> tuple[Array, Estimate]:
        """Return the chance that each of some listed rows is positive, and how many are."""
        chances = self._chances(scores, self.verdicts).mean(axis=0)
        # An unsettled row counts against each limit.
        low, high = (
            self._chances(scores, np.where(self.verdicts == UNSETTLED, worst, self.verdicts))
            for worst in (NEGATIVE, POSITIVE)
        )
        value, k = float(chances.sum()), len(scores)
        least = min(int(np.searchsorted(_distribution(low), 0.025)), int(value))
        most = max(min(int(np.searchsorted(_distribution(high), 0.975)), k), int(np.ceil(value)))
        error = np.sqrt(np.vstack([low, high]).sum(axis=1).var() + chances @ (1 - chances))
        return chances, Estimate(value, float(error), (float(least), float(most)), _BY_VERDICTS)

    def _chances(self, scores: Array, verdicts: Array) -> Array:
        """Return a row of the list's chances for each of many equally likely offsets."""
        settled = verdicts >= NEGATIVE
        known, y = self.scores[settled], verdicts[settled]
        everything = np.append(known, scores)
        known, listed = (
            np.column_stack([np.ones(len(s)), (s - everything.mean()) / (everything.std() or 1)])
            for s in (known, scores)
        )
        level, slope = Logistic.of(known, y, _CURVE).coef
        known, listed = (each @ [level, max(slope, 0)] for each in (known, listed))
        low, centre, high = np.quantile(
            listed, [0.1, 0.5, 0.9], weights=special.expit(listed) + 1e-12, method="inverted_cdf"
        )
        count = max(_NEIGHBOURS, ((low <= known) & (known <= high)).sum())
        near = np.argsort(np.abs(known - centre), kind="stable")[:count]
        offset = Logistic.of(np.ones((len(near), 1)), y[near], _OFFSET, known[near]).coef
        fitted = special.expit(known[near] + offset)
        distance = centre - known[near].mean() if len(near) else 0.0
        variance = (
            1 / (fitted @ (1 - fitted) + _OFFSET**-2) + _UNLIKE**2 + (_FARTHER * distance) ** 2
        )
        return special.expit(listed + (offset + np.sqrt(variance) * _NORMAL)[:, None])


def hidden_scores(model: Model, X: Matrix) -> Array:
    """Return scores that rise with the chance that a row is positive, given that it is not marked."""
    own = hidden_log_odds(model.basis, X)
    return model.link.score(model.output(X)) if own is None else own


def _distribution(chances: Array) -> Array:
    """Return the chance of at most 0, 1, 2… hits, taking those at each offset as binomial."""
    k = chances.shape[1]
    return special.bdtr(np.arange(k + 1)[:, None], k, chances.mean(axis=1)).mean(axis=1)
