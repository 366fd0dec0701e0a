"""All that the package ever asks of a loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.arrays import TINY, Array, Numbers, RowVector
from .losses_link_table import LinkTable
from .losses_tilt import LEVEL, side_weight, tilted_share

if TYPE_CHECKING:
    import cvxpy as cp


class Kinks(NamedTuple):
    """A loss that is the sum over ``at`` of ``max(low·(z − at), high·(z − at))``.

    `low` has a row for each kink, with one entry for all scores or one for each.
    """

    at: tuple[float, ...]
    low: RowVector
    high: float

    def shared_out(self, slopes: Array) -> Array:
        """Split `slopes` into a row for each kink; earlier kinks fill first."""
        widths = self.high - self.low
        excess = slopes - self.low.sum(axis=0) - (np.cumsum(widths, axis=0) - widths)
        return self.low + np.minimum(np.maximum(excess, 0), widths)


class Surrogate(ABC):
    """A convex loss on a positive's margin z. That on a negative is ``ℓ(z) + z + offset``.

    A linear-odd loss has no `offset`, so that this is ℓ(−z). Its slope at zero is −1/2, and a row
    is then worth flagging if it is positive with a chance above 1/2. `tilted` moves that chance.
    """

    #: What users call it, and what messages do.
    name: str
    title: str
    #: The limit of the slope as the margin grows.
    growth: float = 0.0
    is_smooth = False
    #: Whether this is ``(z − 1)²/4``, whose risks follow from the features' moments.
    is_quadratic = False
    kinks: Kinks | None = None
    #: Whether it is the chance of a miss, for a classifier that flags with the chance (1 + z)/2.
    #: Only then is a risk an error rate.
    counts_errors = False
    offset = 0.0
    #: How margins stand for probabilities, if they do: by the name of a loss that defines
    #: `probability` and `margin`, or by a table.
    link: str | LinkTable | None = None

    @property
    def least_slope(self) -> float:
        """The limit of the slope as the margin falls."""
        return -1 - self.growth

    @abstractmethod
    def value(self, z: Array) -> Array:
        """Return the loss of each margin."""

    @abstractmethod
    def expression(self, z: "cp.Expression") -> "cp.Expression":
        """Return the loss of each margin in a CVXPY vector."""

    @abstractmethod
    def derivative(self, z: Array) -> Array:
        """Return a slope at each margin."""

    @abstractmethod
    def tangent_gap(self, z: Array, slope: Array) -> Array:
        """Return how far the loss at `z` lies above its tangent of the given slope.

        That is ``ℓ(z) + ℓ*(slope) − slope·z``, which is zero exactly for a subgradient.
        """

    def tilted(self, tilt: float) -> "Surrogate":
        """Return the form of a linear-odd loss that has the slope ``tilt − 1`` at zero."""
        return self if tilt == LEVEL else Tilted(self, tilt)

    def left_half(self, z: "cp.Expression") -> "cp.Expression":
        """Return how far the loss lies above its tangent at zero, where z < 0, and else zero."""
        from .positive_part import PositivePart

        left = z - PositivePart(z)
        return self.expression(left) + left / 2 - self.at_zero

    @cached_property
    def at_zero(self) -> float:
        """The loss of a margin of zero."""
        return float(self.value(np.zeros(1))[0])

    def far_slope(self, z: RowVector) -> RowVector:
        """Return the limit of ``ℓ(s·z)/s`` as s grows, for a loss of finite growth."""
        return np.maximum(self.growth * z, self.least_slope * z)

    def slope_range(self, z: Array) -> tuple[float, float]:
        """Return the least and the greatest slope that a multiplier at `z` may have."""
        return self.least_slope, self.growth

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """Return the slope and the curvature of a smooth loss."""
        raise NotImplementedError

    def probability(self, z: Array, tilt: float) -> Array:
        """Return the share of positives for which the margin `z` is the best, at a `tilt`."""
        raise NotImplementedError

    def margin(self, probability: float, tilt: float) -> float:
        """Undo `probability`."""
        raise NotImplementedError

    def normal_mean(self, mean: float, spread: float) -> float:
        """Return the mean loss of a normally distributed margin."""
        from scipy import integrate

        def integrand(u: float) -> float:
            return self.value(np.array([mean + spread * u]))[0] * np.exp(-u * u / 2)

        return integrate.quad(integrand, -9, 9, epsabs=1e-12, limit=200)[0] / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Tilted(Surrogate):
    """Any linear-odd loss, with its two halves weighted unequally.

    With e for how far the `level` loss lies above its tangent at zero, and t for the tilt, this is
    ``2·(1 − t)·ℓ(0) − (1 − t)·z + side_weight·e(z)``.
    """

    level: Surrogate
    tilt: float

    def __post_init__(self) -> None:
        level = self.level
        vars(self).update(
            name=level.name,
            title=level.title,
            is_smooth=level.is_smooth,
            growth=self._tilted_slope(level.growth),
            offset=(4 * self.tilt - 2) * level.at_zero,
        )

    @property
    def least_slope(self) -> float:
        return self._tilted_slope(self.level.least_slope)

    def value(self, z: Array) -> Array:
        return 2 * (1 - self.tilt) * self.level.value(z) + self._extra * self._left_half(z)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        # Each half is convex, and a tilt above 1/2 adds weight to the left one.
        plain = 2 * (1 - self.tilt) * self.level.expression(z)
        return plain + self._extra * self.level.left_half(z)

    def derivative(self, z: Array) -> Array:
        return self._tilted_slope(self.level.derivative(z))

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        slope, curvature = self.level.derivatives(z)
        return self._tilted_slope(slope), side_weight(z, self.tilt) * curvature

    def slope_range(self, z: Array) -> tuple[float, float]:
        low, high = self.level.slope_range(z)
        return self._tilted_slope(low), self._tilted_slope(high)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        """Take the level loss's gap, on the half that the tangent touches."""
        rise = slope + 1 - self.tilt
        weight = side_weight(rise, self.tilt)
        level_gap = self.level.tangent_gap(z, rise / np.maximum(weight, TINY) - 0.5)
        other_half = (side_weight(z, self.tilt) - weight) * self._above_tangent(z)
        return np.maximum(weight * level_gap + other_half, 0)

    @property
    def _extra(self) -> float:
        """How much more the left half weighs than the right."""
        return 4 * self.tilt - 2

    def _above_tangent(self, z: Array) -> Array:
        return self.level.value(z) + z / 2 - self.level.at_zero

    def _left_half(self, z: Array) -> Array:
        return self._above_tangent(np.minimum(z, 0))

    def _tilted_slope(self, slope: Numbers) -> Numbers:
        return tilted_share(slope + 1, self.tilt) - 1
