"""What audits and reviews share: the table that a new round is planned on, and its draft."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ..data.arrays import Array
from ..data.sampling import UNSETTLED
from ..evaluation.shares import share_below
from .checks import Checks
from .drawing import draw
from .identity import Landmarks, Roster
from .matching import Listing, Matched
from .rounds import Reach, Round

#: A share is rounded to so many decimals, so that rows that are alike get the very same.
_DECIMALS = 3
#: So many quantiles carry the guesses at new rows over to the scale of the earlier ones.
_QUANTILES = 101


@dataclass(frozen=True, eq=False)
class Planner:
    """A `table`, the `labels` of its y, its `sampling`, its rows' `weight` and `earlier` checks."""

    table: Listing
    labels: tuple[Hashable, Hashable]
    sampling: str
    weight: Array
    earlier: Matched | None

    @property
    def marked(self) -> Array:
        """Which rows are marked, other than as finds."""
        return self.earlier.marked | self.earlier.later if self.earlier else self.table.marked

    @property
    def is_open(self) -> Array:
        """Which rows can be chosen."""
        return (self.weight > 0) & (self.earlier.is_open if self.earlier else ~self.table.marked)

    @property
    def n_rounds(self) -> int:
        """The number of earlier rounds."""
        return len(self.earlier.checks._rounds) if self.earlier else 0

    def draft(
        self, sure: Array, n: int, guess: Array, first_guess: Array | None, rng: np.random.Generator
    ) -> Checks:
        """Return the round of the `sure` rows, and of `n` others that are drawn by a `guess`.

        Rows that earlier rounds have measured less get more of the draws, and so does the round
        count for more in them. A `first_guess` owes nothing to any verdict, and is kept for the
        rows that lack one. Without it, the `guess` is kept for those that no round has reached.
        """
        if not n:
            return self._draft(np.sort(sure), None, Reach.of(self.marked))
        lack = np.ones(1, np.float32)
        if self.earlier:
            lack = 1 / (self.earlier.checks._reach.total + n)
            lack /= lack[(self.weight > 0) & ~self.earlier.marked].mean()
        sizes = self.weight * self.is_open * lack
        sizes[sure] = 0
        drawn, chances = draw(guess, sizes, n, rng)
        chances[sure] = 1
        count = max(int((chances[drawn] < 1).sum()), 1)
        share = (self.weight > 0) * np.round(count * lack, _DECIMALS)
        rows = np.sort(np.append(sure, drawn))
        reach = Reach.of(self.marked, share, chances, self._kept(guess, first_guess))
        return self._draft(rows, chances[rows], reach)

    def _draft(self, rows: Array, chances: Array | None, reach: Reach) -> Checks:
        X, schema, names, marked = self.table
        landmarks = Landmarks.of(X[rows], schema)
        own = Round(rows, np.full(len(rows), UNSETTLED, np.int8), chances, "planned", landmarks)
        roster = self.earlier.roster if self.earlier else Roster.of(names, len(marked))
        return Checks((own,), roster, reach, self.labels, self.sampling)

    def _kept(self, guess: Array, first_guess: Array | None) -> Array:
        """Return the guesses to keep, on the scale of any earlier ones.

        Whether a row gets one must not depend on its having been drawn, or figures would be biased.
        """
        kept = guess if first_guess is None else first_guess
        if self.earlier is None:
            return kept
        reach = self.earlier.checks._reach
        is_known = ~np.isnan(reach.guess)
        if is_known.any() and not is_known.all():
            levels = np.linspace(0, 1, _QUANTILES)
            ranks = share_below(kept, np.ones(len(kept)))
            kept = np.interp(ranks, levels, np.quantile(reach.guess[is_known], levels))
        if first_guess is None:
            kept = np.where(reach.total == 0, kept, np.nan)
        return np.where(is_known, reach.guess, kept)
