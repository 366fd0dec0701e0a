"""What the rounds of checks come to, row by row.

Round t draws rows with chances p, and has a share ω of the estimate. A row that is checked in round
τ then weighs ``v = ω_τ/p + Σ ω_t`` over the later rounds, in which it is known for sure. Every
unmarked row has an expected weight of one (Horvitz and Thompson, 1952).
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from ..checks.rounds_verdicts import NEGATIVE, POSITIVE, UNCHECKED, UNSETTLED
from .arrays import Array


@dataclass(frozen=True, eq=False)
class Ledger:
    """One entry a row.

    Attributes
    ----------
    verdict : ndarray of int
        `POSITIVE`, `NEGATIVE`, `UNSETTLED` or `UNCHECKED`. Marked rows are unchecked.
    weight : ndarray
        The weight v.
    noise : ndarray
        ``ω²(1 − p)/p²`` for a row that was drawn. Its sum with the squares of some values
        estimates the variance of their sum with the weights v.
    exposure : ndarray
        The expected `noise`, which every row has, drawn or not.
    guess : ndarray
        A chance of being positive that owes nothing, or next to it, to the row's own verdict.
    """

    verdict: Array
    weight: Array
    noise: Array
    exposure: Array
    guess: Array

    @property
    def measures(self) -> bool:
        """Whether any row was drawn with a known chance."""
        return bool(self.weight.any())

    @property
    def checked(self) -> Array:
        """Which rows were looked at."""
        return self.verdict != UNCHECKED

    @property
    def settled(self) -> Array:
        """Which rows have a verdict."""
        return self.verdict >= NEGATIVE

    @property
    def unsettled(self) -> Array:
        """Which rows were looked at in vain."""
        return self.verdict == UNSETTLED

    @property
    def found(self) -> Array:
        """Which rows proved positive."""
        return self.verdict == POSITIVE

    @property
    def residual(self) -> Array:
        """Each verdict less its guess, and zero where there is none."""
        return np.where(self.settled, self.verdict - self.guess, 0.0)

    def standing_for(self, count: Array | float) -> "Ledger":
        """Return the ledger of rows that each weigh as much as a `count` of them.

        The checks drew each of those on its own, so their noise averages out.
        """
        return replace(self, exposure=self.exposure / count)

    def take(self, index: Array) -> "Ledger":
        """Return the entries of some rows."""
        return Ledger(*(getattr(self, field.name)[index] for field in fields(self)))
