"""How rounds add up: what is known of each checked row, since when, and what it weighs.

Each round that was drawn by chance measures the rows that were open then, and takes those that were
checked before it as known. A row's ω are the shares of the rounds whose table held it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data.arrays import TINY, Array
from ..data.sampling import NEGATIVE, POSITIVE, UNCHECKED, Ledger
from .opinions import Opinions
from .rounds import Reach, Round, verdicts_of

#: The guess at every label, if no round has made one.
_NO_GUESS = 0.5
#: The fields of a history that have one value for each of its rows.
_OF_ROWS = "rows", "verdict", "round", "chance", "late", "marked"


@dataclass(frozen=True, eq=False)
class History:
    """The `rows` of which something has become known, and the `reach` of the rounds.

    Each row has its first `verdict`, the `round` that brought it, and any `chance` that it had
    there. One that is `late` was only marked, before that round. Those that are `marked` by now
    are surely positive, and the others may have `second` opinions.
    """

    reach: Reach
    rows: Array
    verdict: Array
    round: Array
    chance: Array
    late: Array
    marked: Array
    second: tuple[Round, ...]

    @classmethod
    def of(
        cls, rounds: Sequence[Round], reach: Reach, later_marks: Array | None = None
    ) -> "History":
        """Go through some rounds, after the first of which the rows `later_marks` were marked."""
        later_marks = np.arange(0) if later_marks is None else later_marks
        first = {n: each for n, each in enumerate(rounds) if each.kind != "second"}
        checked, verdicts = verdicts_of([*first.values()])
        rows = np.union1d(checked, later_marks)
        marked = np.isin(rows, later_marks)
        late = ~np.isin(rows, checked)
        verdict = np.full(len(rows), POSITIVE, dtype=np.int8)
        verdict[~late] = np.where(marked[~late], POSITIVE, verdicts)
        # A late mark is known from the first round that saw it, or else after the last.
        seen = np.pad(reach.marked, ((0, 0), (0, 1)), constant_values=True)
        number = seen.argmax(axis=1)[reach.cohort[rows]]
        chance = np.full(len(rows), np.nan)
        for count, each in reversed(first.items()):
            own = np.searchsorted(rows, each.rows)
            number[own] = count
            chance[own] = np.nan if each.chances is None else each.chances
        second = tuple(each for each in rounds if each.kind == "second")
        return cls(reach, rows, verdict, number, chance, late, marked, second)

    def until(self, n_rounds: int) -> "History":
        """Return what was known after so many rounds, but with all later corrections."""
        if n_rounds == self.reach.shares.shape[1]:
            return self
        reach = replace(self.reach, shares=self.reach.shares[:, :n_rounds])
        # A round adds to the exposure about in proportion to its share.
        part = reach.total / np.maximum(self.reach.total, TINY)
        reach = replace(reach, exposure=part * self.reach.exposure)
        kept = self.round - self.late < n_rounds
        columns = {k: v[kept] for k, v in vars(self).items() if k in _OF_ROWS}
        return replace(self, reach=reach, **columns)

    @cached_property
    def omega(self) -> Array:
        """Each cohort's shares, scaled to sum to one unless there are none."""
        shares = self.reach.shares
        return shares / np.maximum(shares.sum(axis=1, keepdims=True), TINY)

    @cached_property
    def guess(self) -> Array:
        """A first guess at every row. One that has none gets the mean of the others."""
        guess = self.reach.guess
        is_known = ~np.isnan(guess)
        return np.where(is_known, guess, guess[is_known].mean() if is_known.any() else _NO_GUESS)

    @property
    def is_judged(self) -> Array:
        """Which of the `rows` rest on a reviewer's verdict."""
        return (self.verdict >= NEGATIVE) & ~self.marked

    @cached_property
    def opinions(self) -> Opinions:
        """The first and second opinions on the rows that `is_judged` picks."""
        return Opinions.of(self.rows[self.is_judged], self.verdict[self.is_judged], self.second)

    @cached_property
    def standing(self) -> Array:
        """The verdicts on the `rows`, with any second opinion in place of the first."""
        verdict = self.verdict.copy()
        first, second, _ = self.opinions
        verdict[self.is_judged] = np.where(self.opinions.are_given, second, first)
        return verdict

    @cached_property
    def beliefs(self) -> Array:
        """The `belief`, `label` and `blur` of the `rows`, as in a `Ledger`."""
        beliefs = np.outer([1.0, 1.0, 0.0], self.verdict == POSITIVE)
        guess = self.guess[self.rows[self.is_judged]].astype(float)
        beliefs[:, self.is_judged] = self.opinions.corrections(guess)
        return beliefs

    def draws(self) -> tuple[Array, Array]:
        """Return for each of the `rows` the ω of the round that drew it, and its chance there."""
        is_drawn = ~np.isnan(self.chance)
        omega = np.pad(self.omega, ((0, 0), (0, 1)))[self.reach.cohort[self.rows], self.round]
        return omega * is_drawn, np.where(is_drawn, self.chance, 1.0)

    def weights(self) -> tuple[Array, Array]:
        """Return the weight v and the noise of each of the `rows`, as in a `Ledger`."""
        omega, chance = self.draws()
        from_here_on = np.pad(np.cumsum(self.omega[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
        cohort = self.reach.cohort[self.rows]
        known = from_here_on[cohort, self.round + ~self.late]
        # A row that came after every round that measures has only its own verdict to go by.
        known[from_here_on[cohort, 0] == 0] = self.omega.any()
        return omega / chance + known, omega**2 * (1 - chance) / chance**2

    def ledger(self, is_counted: Array) -> Ledger:
        """Return the ledger of a table, in which some unmarked rows count."""

        def spread(values: Array, elsewhere: int = 0) -> Array:
            of_all = np.full(len(is_counted), elsewhere, dtype=values.dtype)
            of_all[self.rows] = values
            return of_all

        verdict = spread(self.standing, UNCHECKED)
        weight, noise = (is_counted * spread(each) for each in self.weights())
        exposure = is_counted * self.reach.exposure / np.maximum(self.reach.total, 1e-9) ** 2
        if (verdict != UNCHECKED)[is_counted].all():  # then nothing is left to estimate
            weight = 1.0 * is_counted
            noise = exposure = np.zeros(len(weight))
        guess = self.guess.astype(float)
        return Ledger(
            verdict, weight, noise, exposure, guess, spread(self.late), *map(spread, self.beliefs)
        )
