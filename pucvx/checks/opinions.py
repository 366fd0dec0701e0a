"""Second opinions: which verdicts need one, and what they say of all the others.

A second opinion y₂ is taken as right. With e the chance that a row is positive given its first
verdict, and q its chance of a second, ``e + (y₂ − e)/q`` on the rows that had one and e on the rest
is unbiased for y₂. That is two-phase sampling (Särndal, Swensson and Wretman, 1992).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..data.arrays import Array
from ..data.estimate import TAIL, Estimate
from ..data.names import located
from ..data.sampling import NEGATIVE, POSITIVE, UNCHECKED
from ..evaluation.logistic import Logistic, log_odds
from ..evaluation.shares import Values
from .rounds import Round, verdicts_of

#: Before any second opinion, so large a share of the verdicts is expected to be wrong.
_USUAL_ERRORS = 0.05
#: The prior spreads of the intercept and the slope by which the verdicts go with the first guess.
_BY_GUESS = np.array([3.0, 1.0])
#: The prior spreads of what second opinions add to logit e: for "no", for "yes", and by the guess.
_BY_OPINIONS = np.array([1.5, 1.5, 0.5])
#: No row is expected to be positive, or negative, with less than this chance.
_LEAST_CHANCE = 0.01
#: The opinions' own residuals have this part in the variance, and e(1 − e) the rest. Alone they
#: would show none where no verdict was overturned.
_OBSERVED = 0.5
#: The logarithm of the factor from a row's need to its chance lies within this.
_FARTHEST = 50.0


class Opinions(NamedTuple):
    """For some rows: the `first` verdict, the `second` or else unchecked, and its `chance`."""

    first: Array
    second: Array
    chance: Array

    @classmethod
    def of(cls, rows: Array, first: Array, rounds: Sequence[Round]) -> "Opinions":
        """Return what some `rounds` of second opinions hold of the `rows`."""
        passed_over = np.ones(len(rows))
        for each in rounds:
            assert each.chances is not None
            found = located(each.rows, rows)
            is_here = found >= 0
            chances = each.chances[is_here] * _answered(
                each.verdicts[is_here], first[found[is_here]]
            )
            passed_over[found[is_here]] *= 1 - chances
        listed, verdicts = verdicts_of(rounds)
        second = np.append(verdicts, [UNCHECKED])[located(rows, listed)]
        return cls(first, np.where(second >= NEGATIVE, second, UNCHECKED), 1 - passed_over)

    @property
    def are_given(self) -> Array:
        """Which rows have a second opinion."""
        return self.second != UNCHECKED

    def corrections(self, guess: Array) -> tuple[Array, Array, Array]:
        """Return each row's chance of being positive, its unbiased label, and that one's variance.

        A verdict that came after the last second opinions is taken to err as those before it did.
        """
        given = self.are_given
        if not given.any():
            return 1.0 * self.first, 1.0 * self.first, np.zeros(len(given))
        expected = self._expected(guess)
        chance = np.where(self.chance > 0, self.chance, 1.0)
        residual = given * (self.second - expected)
        spread = expected * (1 - expected)
        variance = _OBSERVED * residual**2 / chance + (1 - _OBSERVED) * spread
        variance *= (1 - chance) / chance
        # Rows that had no chance share the error of e, which rests on the opinions of their kind.
        later = self.chance == 0
        alike, known = (np.bincount(self.first, each, 2)[self.first] for each in (later, given))
        variance += later * spread * (1 + alike / (1 + known))
        return np.where(given, self.second, expected), expected + residual / chance, variance

    def chances_of_more(self, n: int, guess: Array, weight: Array) -> Array:
        """Return each row's chance of being among `n` more, had it no second opinion yet.

        All rounds together then give a row a chance in proportion to the root of its `weight` and
        of its chance of being wrong. With rare positives, that is near one for a "yes".
        """
        need = np.sqrt(weight * np.abs(self._expected(guess) - self.first))
        before = np.minimum(self.chance, 1 - 1e-9)

        def chances(log_factor: float) -> Array:
            return np.clip((np.exp(log_factor) * need - before) / (1 - before), 0, 1)

        def excess(log_factor: float) -> float:
            return float(chances(log_factor)[~self.are_given].sum() - n)

        return chances(optimize.brentq(excess, -_FARTHEST, _FARTHEST, xtol=1e-14))

    def error_rates(self) -> tuple[Estimate | None, Estimate | None]:
        """Return the shares that were wrong of the first verdicts "no", and of those "yes"."""
        no, yes = (self._wrong_among(self.are_given & (self.first == v)) for v in (0, 1))
        return no, yes

    def _wrong_among(self, chosen: Array) -> Estimate | None:
        if not chosen.any():
            return None
        share = Values((self.first != self.second)[chosen]).share(1 / self.chance[chosen])
        interval = float(share.lower(TAIL)), float(share.upper(TAIL))
        return Estimate(float(share.value), float(np.sqrt(share.variance)), interval)

    def _expected(self, guess: Array) -> Array:
        """Return e: by Bayes' rule at the usual rate of errors, and then fitted to the opinions."""
        height = log_odds(guess) - log_odds(guess).mean()
        design = np.column_stack([np.ones(len(guess)), height])
        says_yes = special.expit(design @ Logistic.of(design, self.first, _BY_GUESS).coef)
        positive = (says_yes - _USUAL_ERRORS) / (1 - 2 * _USUAL_ERRORS)
        offset = special.logit(np.clip(positive, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
        offset += (1 - 2 * self.first) * special.logit(_USUAL_ERRORS)
        design = np.column_stack([self.first == NEGATIVE, self.first == POSITIVE, height])
        given = self.are_given
        coef = Logistic.of(design[given], self.second[given], _BY_OPINIONS, offset[given]).coef
        return special.expit(offset + design @ coef)


def _answered(second: Array, first: Array) -> Array:
    """Return for each row the share that was settled of those drawn with the same first verdict."""
    drawn, settled = (
        np.bincount(first, each, 2) for each in (second != UNCHECKED, second >= NEGATIVE)
    )
    return np.where(drawn > 0, settled / np.maximum(drawn, 1), 1.0)[first]
