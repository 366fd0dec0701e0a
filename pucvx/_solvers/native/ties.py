"""One support function, rounded off around its multipliers by the method of multipliers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._program.sets.base import MultiplierSet
from ..._task.arrays import Array

#: A violation is slow to fall if this share of it is left, and gets so many tenfold boosts.
_SLOW, _BOOSTS = 0.5, 4


class Move(NamedTuple):
    """A support function's argument, and the multipliers it calls for, before and in their set."""

    u: Array
    trial: Array
    y: Array


@dataclass
class Tie:
    """Multipliers, and the `metric` that turns a change of the argument into one of theirs.

    Violations are measured against `size`, and each entry counts in the objective by `weight`.
    """

    set: MultiplierSet
    multipliers: Array
    metric: Any = 1.0
    size: Any = 1.0
    weight: Any = 1.0
    _last_violation: float = np.inf
    _boosts: int = 0

    def move(self, u: Array, stiffness: float) -> Move:
        """Return the step of the multipliers at `u`; its `y` is the rounded function's slope."""
        trial = self.multipliers + stiffness * self.metric * u
        return Move(u, trial, self.set.project(trial))

    def error(self, move: Move, objective: float) -> float:
        """Return the relative complementarity after a move, or the violation if that is worse."""
        slackness = float((self.weight * self.set.slackness(move.u, move.y)).sum())
        return max(slackness / objective, self.set.violation(move.u, self.size))

    def movement(self, move: Move) -> float:
        """Return the squared length of a move."""
        return float(
            np.vdot(self.weight / self.metric * (change := move.y - self.multipliers), change)
        )

    def stiffen_if_slow(self, move: Move) -> None:
        """Raise the metric while a violation hardly falls.

        A row's length can much overstate its stiffness, as in a long chain of differences.
        """
        violation = self.set.violation(move.u, self.size)
        if violation > max(_SLOW * self._last_violation, 1e-9) and self._boosts < _BOOSTS:
            self.metric, self._boosts = 10 * self.metric, self._boosts + 1
        self._last_violation = violation
