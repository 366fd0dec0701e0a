"""How the noise of independent shares carries over to a formula of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._task.arrays import Array
from .._task.estimate import Z_95
from .shares import Share

#: A Kronecker lattice stands in for random draws, so that intervals are smooth and repeatable.
_LATTICE = np.outer(np.sqrt([2, 3, 5, 7, 11]), np.arange(1, 4097)) % 1
#: Each axis gives a share a normal level, and says which of its two limits to take there.
_LEVELS, _IS_UPPER = special.ndtri(2 * _LATTICE % 1), _LATTICE > 0.5
_NODES = np.linspace(-4, 4, 41)


@dataclass(frozen=True)
class Quantity:
    """``formula(*shares, *priors)``, whose true value lies between 0 and `most`.

    Each share is drawn from its mid-p confidence distribution, which unlike a normal one keeps
    its width at a count of none or all. The interval holds the middle 95% of the results.
    """

    formula: Callable[..., Any]
    shares: Sequence[Share]
    most: float = 1.0

    def value(self, *priors: float) -> float:
        """Return the estimate, which noise or a wrong prior can put out of range."""
        return float(self.formula(*(share.value for share in self.shares), *priors))

    def excess(self, *priors: float) -> float:
        """Return how far the estimate lies above its range, or if negative, below it."""
        value = self.value(*priors)
        return value - min(max(value, 0.0), self.most)

    def standard_error(self, *priors: float) -> float:
        """Return the delta method's error; where that has none, the one the interval implies."""
        values = np.array([share.value for share in self.shares])
        steps = 1e-4 * np.diag(np.sqrt([share.variance for share in self.shares]))
        up, down = (self.formula(*(values + sign * steps).T, *priors) for sign in (1, -1))
        error = float(np.linalg.norm(up - down) / 2e-4)
        return error if error > 1e-10 else float(np.ptp(self.interval(*priors)) / (2 * Z_95))

    def interval(self, *priors: float) -> tuple[float, float]:
        """Return the 95% interval. An estimate out of range counts as one at its edge."""
        results = np.append(
            np.quantile(self.formula(*self._draws, *priors), [0.025, 0.975]), self.value(*priors)
        )
        limits = np.clip(results - self.excess(*priors), 0, self.most)
        return float(limits.min()), float(limits.max())

    def limit(self, side: int, level: float, *priors: float) -> Any:
        """Return the upper (`side` 1) or lower (-1) limit that fails with chance `level`.

        The shares may be arrays. The effects of their own limits add in squares (Zou and Donner,
        2008), which is exact for one share and close for a formula that is nearly linear.
        """
        values = [share.value for share in self.shares]
        value, squares = self.formula(*values, *priors), 0.0
        for index, share in enumerate(self.shares):
            low, high = (
                side * (self.formula(*values[:index], end, *values[index + 1 :], *priors) - value)
                for end in (share.lower(level), share.upper(level))
            )
            squares += np.maximum(np.maximum(low, high), 0) ** 2
        return value + side * np.sqrt(squares)

    @cached_property
    def _draws(self) -> list[Array]:
        return [_drawn(share, axis) for axis, share in enumerate(self.shares)]


def _drawn(share: Share, axis: int) -> Array:
    if np.isinf(share.size):
        return np.full(_LATTICE.shape[1], share.value)
    lower, upper = share.lower(special.ndtr(_NODES)), share.upper(special.ndtr(-_NODES))
    return np.where(_IS_UPPER[axis], *(np.interp(_LEVELS[axis], _NODES, v) for v in (upper, lower)))
