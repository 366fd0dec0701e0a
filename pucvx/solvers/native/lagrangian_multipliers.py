"""The multipliers of one support function, and their update in the method of multipliers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array
from ...program.sets_base import MultiplierSet

#: A violation is slow to fall if this share of it is left, unless it is as small as the second.
_SLOW, _NEGLIGIBLE = 0.5, 1e-9
#: The metric of such a term is raised by this factor, up to so many times.
_BOOST, _BOOSTS = 10, 4


class Update(NamedTuple):
    """A support function's argument, and the multipliers it calls for, before and in their set."""

    u: Array
    trial: Array
    y: Array


@dataclass
class Multipliers:
    """Present `values`, and the `metric` that turns a change of the argument into one of theirs.

    Violations are measured against `size`, and each entry counts in the objective by `weight`.
    """

    set: MultiplierSet
    values: Array
    metric: Array | float = 1.0
    size: Array | float = 1.0
    weight: Array | float = 1.0
    _last_violation: float = np.inf
    _boosts: int = 0

    def update(self, u: Array, rho: float) -> Update:
        """Return the projected step at `u`. Its `y` is the slope of the smoothed function."""
        trial = self.values + rho * self.metric * u
        return Update(u, trial, self.set.project(trial))

    def error(self, update: Update, objective: float) -> float:
        """Return the relative complementarity after an update, or the violation if it is worse."""
        slackness = float(np.sum(self.weight * self.set.slackness(update.u, update.y)))
        return max(slackness / objective, self.set.violation(update.u, self.size))

    def movement(self, update: Update) -> float:
        """Return the squared length of an update."""
        change = update.y - self.values
        return float(np.sum(self.weight / self.metric * change * change))

    def boost_if_slow(self, update: Update) -> None:
        """Raise the metric while a violation hardly falls.

        A row's length can much overstate its curvature, as in a long chain of differences.
        """
        violation = self.set.violation(update.u, self.size)
        if violation > max(_SLOW * self._last_violation, _NEGLIGIBLE) and self._boosts < _BOOSTS:
            self.metric, self._boosts = _BOOST * self.metric, self._boosts + 1
        self._last_violation = violation
