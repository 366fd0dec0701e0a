"""The rows near a kink of the loss, with all the others summed into a linear term."""

from functools import reduce

import numpy as np

from ...data.arrays import Array
from ...program.losses import Kinks
from ...program.program import Program

#: Fewer rows would not show how far a step moves the scores of the others.
_LEAST_ROWS = 30
#: Copying the rows of a narrower band pays only if it keeps at most this share of them.
_MOST_KEPT = 0.6


class Band:
    """Some rows, their weights, and the risk's `linear` term with that of all other rows added.

    Its arrays have a row for each kink: `u` is the distance from it, `centres` the multipliers,
    and `trial` and `y` their next value, before and after it is cut to the loss's slopes.
    """

    def __init__(
        self, program: Program, kinks: Kinks, theta: Array, centres: Array, rho: float
    ) -> None:
        self.low, self.high = kinks.low, kinks.high
        self.index, self.all_centres = np.arange(program.design.n_rows), centres.copy()
        self.rows, self.weights = program.design.stacked, program.plain.weights
        self.columns, self.linear = self.rows.T, program.plain.linear
        self.centres, self.rho = centres, rho
        #: How far the scores may move before a row outside can reach a kink.
        self.room = np.inf
        self.move_to(self.rows @ theta + program.design.offsets - np.array(kinks.at)[:, None])

    def move_to(self, u: Array) -> None:
        """Set the distances from the kinks."""
        self.u, self.trial = u, self.centres + self.rho * u
        self.y = self.cut(self.trial)

    def cut(self, trial: Array) -> Array:
        """Return the nearest slopes that a kink has."""
        return trial.clip(self.low, self.high)

    def pull(self, y: Array) -> Array:
        """Return the risk's gradient at these multipliers."""
        return self.linear + self.columns @ (self.weights * reduce(np.add, y))

    def narrow(self, room: float) -> None:
        """Drop the rows that have settled farther than `room` from every kink, if they are many."""
        near = reduce(np.logical_or, (np.abs(self.u) < room) | (self.y != self.centres))
        if not _LEAST_ROWS <= len(kept := near.nonzero()[0]) <= _MOST_KEPT * len(near):
            return
        self.linear, self.all_centres = self.pull(self.y * ~near), self.everywhere(self.centres)
        self.index, self.rows, self.weights = self.index[kept], self.rows[kept], self.weights[kept]
        self.columns, self.centres, self.room = self.rows.T, self.centres.take(kept, axis=1), room
        if self.low.shape[1] > 1:
            self.low = self.low.take(kept, axis=1)
        self.move_to(self.u.take(kept, axis=1))

    def everywhere(self, y: Array) -> Array:
        """Return the multipliers of all rows, given those of the band."""
        self.all_centres[:, self.index] = y
        return self.all_centres

    def movement(self) -> float:
        """Return the squared length of the multipliers' next step, in the objective's units."""
        return sum((np.square(self.y - self.centres) @ self.weights).tolist()) / self.rho

    def slackness(self) -> float:
        """Return how far the next multipliers are from complementary."""
        best = np.where(self.u > 0, self.high, self.low)
        return sum((((best - self.y) * self.u) @ self.weights).tolist())
