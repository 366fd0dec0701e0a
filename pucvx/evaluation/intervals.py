"""How the noise of shares carries over to a formula of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import special

from ..data.arrays import Array, Numbers
from ..data.estimate import TAIL, Z_95
from .shares import CLOPPER_PEARSON, Share

#: The correlation of each pair of shares that has one, by their positions.
Correlations: TypeAlias = Mapping[tuple[int, int], Numbers]

#: A Kronecker lattice stands in for random draws, so that intervals are smooth and repeatable.
_LATTICE = np.outer(np.sqrt([2, 3, 5, 7, 11]), np.arange(1, 4097)) % 1
#: Each axis gives a share a normal level, and says which of its two limits to take there.
_LEVELS, _IS_UPPER = special.ndtri(2 * _LATTICE % 1), _LATTICE > 0.5
#: The levels at which limits are computed; those between are interpolated.
_NODES = np.linspace(-4, 4, 41)
#: The step of the central differences, in standard errors.
_STEP = 1e-4
#: A standard error below this is rounding.
_NO_ERROR = 1e-10


@dataclass(frozen=True)
class Quantity:
    """``formula(*shares, *priors)``, whose true value lies between 0 and `most`.

    Each share is drawn from its mid-p confidence distribution, which unlike a normal one keeps
    its width at a count of none or all, and a Gaussian copula gives the draws their
    `correlations`. The interval holds the middle 95% of the results.
    """

    formula: Callable[..., Numbers]
    shares: Sequence[Share]
    most: float = 1.0
    correlations: Correlations = field(default_factory=dict)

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
        steps = _STEP * np.diag(np.sqrt([share.variance for share in self.shares]))
        up, down = (self.formula(*(values + sign * steps).T, *priors) for sign in (1, -1))
        error = float(self._combined((up - down) / (2 * _STEP)))
        return error if error > _NO_ERROR else float(np.ptp(self.interval(*priors)) / (2 * Z_95))

    def interval(self, *priors: float) -> tuple[float, float]:
        """Return the 95% interval. An estimate out of range counts as one at its edge."""
        results = np.append(
            np.quantile(self.formula(*self._draws, *priors), [TAIL, 1 - TAIL]), self.value(*priors)
        )
        results[:2] += [side * self._slack(side, *priors) for side in (-1, 1)]
        limits = np.clip(results - self.excess(*priors), 0, self.most)
        return float(limits.min()), float(limits.max())

    def limit(self, side: int, level: float, *priors: float) -> Numbers:
        """Return the upper (`side` 1) or lower (-1) limit that fails with chance `level`.

        The effects of the shares' own limits add as errors do (Zou and Donner, 2008), which is
        exact for one share and close for a formula that is nearly linear.
        """
        effects = self._effects(
            side, [(s.lower(level), s.upper(level)) for s in self.shares], priors
        )
        slack = self._slack(side, *priors) if level < 0.5 else 0.0
        value = self.formula(*(share.value for share in self.shares), *priors)
        return value + side * (self._combined(effects) + slack)

    def _slack(self, side: int, *priors: float) -> Numbers:
        """Return how far unsettled rows can move the result. Being no noise, their effects add."""
        if not any(np.any(end) for share in self.shares for end in share.doubt):
            return 0.0
        ends = [
            (np.maximum(s.value - s.doubt[0], 0), np.minimum(s.value + s.doubt[1], 1))
            for s in self.shares
        ]
        return sum(map(np.abs, self._effects(side, ends, priors)))

    def _effects(
        self, side: int, ends: Sequence[tuple[Numbers, Numbers]], priors: Sequence[float]
    ) -> list[Numbers]:
        """Return how far each share, at the worse of its `ends`, moves the result to a side."""
        values = [share.value for share in self.shares]
        value, effects = self.formula(*values, *priors), []
        for index, pair in enumerate(ends):
            low, high = (
                side * (self.formula(*values[:index], end, *values[index + 1 :], *priors) - value)
                for end in pair
            )
            effects.append(np.sign(high - low) * np.maximum(np.maximum(low, high), 0))
        return effects

    def _combined(self, effects: Sequence[Numbers]) -> Numbers:
        """Return the error that results from each share's own, signed as it rises."""
        squares = sum(effect**2 for effect in effects)
        products = sum(r * effects[i] * effects[j] for (i, j), r in self.correlations.items())
        return np.sqrt(np.maximum(squares + 2 * products, 0))

    @cached_property
    def _draws(self) -> list[Array]:
        levels = _LEVELS[: len(self.shares)]
        if self.correlations:
            matrix = np.eye(len(levels))
            for (i, j), r in self.correlations.items():
                matrix[i, j] = matrix[j, i] = r
            values, vectors = np.linalg.eigh(matrix)
            levels = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T @ levels
        return list(map(_drawn, self.shares, levels, _IS_UPPER))


def _drawn(share: Share, levels: Array, is_upper: Array) -> Array:
    if share.is_exact:
        return np.full(len(levels), share.value)
    # The mid-p distribution is the even mixture of the two exact ones. Limits that lie halfway
    # already would be discounted twice, and fail where no positive was drawn.
    share = replace(share, caution=CLOPPER_PEARSON)
    lower, upper = share.lower(special.ndtr(_NODES)), share.upper(special.ndtr(-_NODES))
    is_upper = np.full(len(levels), share.side > 0) if share.side else is_upper
    return np.where(is_upper, *(np.interp(levels, _NODES, limits) for limits in (upper, lower)))
