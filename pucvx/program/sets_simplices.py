"""Simplices of multipliers: a sum of maxima."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array
from .sets_base import MultiplierSet

if TYPE_CHECKING:
    import cvxpy as cp


class Simplices(MultiplierSet):
    """The sum of the largest entries of consecutive runs of ``u``, which have these `lengths`."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.runs = [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
        #: The run that each entry belongs to.
        self.owner = np.repeat(np.arange(len(lengths)), lengths)
        self._starts = np.array([run.start for run in self.runs], dtype=int)

    def support(self, u: Array) -> float:
        return float(np.maximum.reduceat(u, self._starts).sum())

    def slackness(self, u: Array, y: Array) -> Array:
        return y * (np.maximum.reduceat(u, self._starts)[self.owner] - u)

    def project(self, y: Array) -> Array:
        """Lower each run until its positive entries sum to one (Held, Wolfe and Crowder, 1974)."""
        # This shift changes nothing, but keeps the digits that decide.
        y = y - np.maximum.reduceat(y, self._starts)[self.owner]
        entries = y.tolist()
        levels = np.array([_level(entries[run]) for run in self.runs])
        return np.maximum(y - levels[self.owner], 0)

    def centre(self) -> Array:
        """Return the multipliers that weigh the entries of each run alike."""
        return 1 / np.bincount(self.owner)[self.owner]

    def vertex(self) -> Array:
        """Return the multipliers that pick the first entry of each run."""
        return np.bincount(self._starts, minlength=len(self.owner)).astype(float)

    def free_directions(self, y: Array) -> Array:
        """Return the projection onto the moves within each run's entries that have weight."""
        free = np.flatnonzero(y > 0)
        together = self.owner[free, None] == self.owner[free]
        directions = np.zeros((len(free), len(y)))
        directions[:, free] = np.eye(len(free)) - together / together.sum(axis=1)
        return directions[together.sum(axis=1) > 1]

    def expression(self, u: "cp.Expression") -> tuple["cp.Expression", list["cp.Constraint"]]:
        import cvxpy as cp

        largest = cp.Variable(len(self.runs), name="risk")
        return cp.sum(largest), [u <= largest[self.owner]]


def _level(entries: list[float]) -> float:
    totals = accumulate(sorted(entries, reverse=True))
    return max((total - 1) / count for count, total in enumerate(totals, 1))
