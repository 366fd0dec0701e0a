"""What checks consist of: rounds of verdicts, and how far each round reached.

A `Round` holds only the rows that it checked. What the rounds did to all other rows is summed up in
one `Reach`, so that a round costs what its verdicts cost, and not what the table does.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.names import located
from ..data.sampling import NEGATIVE, POSITIVE, UNCHECKED
from .identity import Landmarks
from .words import are_answers, meanings


@dataclass(frozen=True, eq=False)
class Round:
    """Rows that were chosen together.

    Attributes
    ----------
    rows : ndarray of int
        Their entries in the roster, ascending.
    verdicts : ndarray of int
        As in a `Ledger`; or if there are `words`, the position of each row's word.
    chances : ndarray or None
        The chance that each had of being chosen, or None if the round measures nothing.
    kind : str
        "planned" for an audit or a review, and "own" for the user's. A round of "second" opinions
        also holds the rows that it passed over, as unchecked.
    landmarks : Landmarks or None
        Those of the rows, if the round saw their columns.
    words : tuple of str
        The verdicts as they were given, if they still have to be read by the labels of y.
    """

    rows: Array
    verdicts: Array
    chances: Array | None
    kind: Literal["planned", "own", "second"]
    landmarks: Landmarks | None = None
    words: tuple[str, ...] = ()

    @property
    def is_legible(self) -> bool:
        """Whether the verdicts can be read without the labels of y."""
        return are_answers(self.words)

    def read(self, labels: Sequence[Hashable] = ()) -> "Round":
        """Return the round with verdicts in place of words."""
        if not self.words:
            return self
        verdicts = meanings("verdicts", self.words, labels, UNCHECKED)[self.verdicts]
        return replace(self, verdicts=verdicts, words=())

    def moved(self, old: Array, new: Array) -> "Round":
        """Return the round in another roster, where the entries `old` have become those `new`."""
        found = located(old, self.rows)
        order = np.flatnonzero(found >= 0)
        order = order[np.argsort(new[order], kind="stable")]
        own = found[order]
        return replace(
            self,
            rows=new[order],
            verdicts=self.verdicts[own],
            chances=None if self.chances is None else self.chances[own],
            landmarks=self.landmarks and self.landmarks.take(own),
        )

    def repeats(self, earlier: "Round") -> bool:
        """Tell whether this is an earlier draw, recorded again."""
        if not np.array_equal(self.rows, earlier.rows):
            return False
        if self.chances is None or earlier.chances is None:
            return self.chances is earlier.chances
        return np.array_equal(self.chances, earlier.chances)

    def completed_by(self, later: "Round") -> "Round":
        """Return the round with the rows settled that a `later` record of it settles."""
        return replace(self, verdicts=verdicts_of([self.read(), later.read()])[1], words=())


def verdicts_of(rounds: Sequence[Round]) -> tuple[Array, Array]:
    """Return the rows of some rounds and their verdicts, which may be settled but not changed."""
    listed = np.concatenate([np.arange(0), *(each.rows for each in rounds)])
    given = np.concatenate([np.zeros(0, np.int8), *(each.verdicts for each in rounds)])
    rows, number = np.unique(listed, return_inverse=True)
    verdicts = np.full(len(rows), UNCHECKED, dtype=np.int8)
    np.maximum.at(verdicts, number, given)
    if len(both := np.unique(listed[(given == NEGATIVE) & (verdicts[number] == POSITIVE)])):
        raise InputError(
            f"checks calls {len(both)} rows both positive and negative. To correct a verdict, add "
            "the rounds up anew, with the corrected one in place of the old. For second opinions, "
            "use checks.plan_recheck."
        )
    return rows, verdicts


@dataclass(frozen=True, eq=False)
class Reach:
    """What the rounds did to each entry of a roster, checked or not.

    Attributes
    ----------
    cohort : ndarray of int
        Entries that came, left and were marked together are one cohort.
    shares : ndarray, cohorts × rounds
        What each round counts for. It is about the number of its draws, and zero for rows that were
        not in its table. Scaled to sum to one, a row's shares are its ω.
    marked : ndarray of bool, cohorts × rounds
        Whether the rows were marked when the round was planned.
    exposure : ndarray
        Each entry's sum of ``share²·(1 − p)/p`` over the rounds that could draw it. It is infinite
        if one gave it no chance, until an earlier round is added that had checked it.
    guess : ndarray
        A first guess at each label, from before any verdict on it, or NaN.
    """

    cohort: Array
    shares: Array
    marked: Array
    exposure: Array
    guess: Array

    @classmethod
    def of(
        cls,
        marked: Array,
        share: Array | float = 0.0,
        chances: Array | None = None,
        guess: Array | None = None,
    ) -> "Reach":
        """Return the reach of one round, which gave each row of its table one of the `chances`."""
        share = np.broadcast_to(share, marked.shape)
        values = np.unique(share)
        cohort = _compact(2 * np.searchsorted(values, share) + marked)
        exposure = np.zeros(len(marked), np.float32 if chances is None else chances.dtype)
        if chances is not None:
            at_risk = (share > 0) & ~marked
            with np.errstate(divide="ignore"):
                exposure[at_risk] = share[at_risk] ** 2 * (1 / chances[at_risk] - 1)
        guess = np.full(len(marked), np.nan, np.float32) if guess is None else guess
        shares = np.repeat(values, 2).astype(float)[:, None]
        return cls(cohort, shares, np.arange(len(shares))[:, None] % 2 == 1, exposure, guess)

    @property
    def total(self) -> Array:
        """The sum of each entry's shares."""
        return self.shares.sum(axis=1)[self.cohort]

    @property
    def was_marked(self) -> Array:
        """Which entries some round has seen marked."""
        return (self.marked.sum(axis=1) > 0)[self.cohort]

    def take(self, entries: Array) -> "Reach":
        """Return the reach of some entries. -1 stands for a row that no round has seen."""
        is_seen = entries >= 0
        return Reach(
            _compact(np.where(is_seen, self.cohort[entries].astype(np.int32), len(self.shares))),
            np.pad(self.shares, ((0, 1), (0, 0))),
            np.pad(self.marked, ((0, 1), (0, 0))),
            np.where(is_seen, self.exposure[entries], 0),
            np.where(is_seen, self.guess[entries], np.nan),
        )

    def placed(self, columns: Array, n_rounds: int) -> "Reach":
        """Return the reach with its rounds at some `columns` of so many. -1 leaves one out."""
        shares = np.zeros((len(self.shares), n_rounds))
        marked = np.zeros(shares.shape, dtype=bool)
        kept = columns >= 0
        shares[:, columns[kept]] = self.shares[:, kept]
        marked[:, columns[kept]] = self.marked[:, kept]
        return replace(self, shares=shares, marked=marked)

    def __add__(self, other: "Reach") -> "Reach":
        """Return what both did to the same entries in the same rounds. The first guess stands."""
        pairs = self.cohort.astype(np.int64) * len(other.shares) + other.cohort
        distinct = np.unique(pairs)
        mine, theirs = np.divmod(distinct, len(other.shares))
        return Reach(
            _compact(np.searchsorted(distinct, pairs)),
            self.shares[mine] + other.shares[theirs],
            self.marked[mine] | other.marked[theirs],
            self.exposure + other.exposure,
            np.where(np.isnan(self.guess), other.guess, self.guess),
        )


def _compact(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))
