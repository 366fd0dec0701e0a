"""All that the package ever asks of a loss."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array
from .link_table import LinkTable

if TYPE_CHECKING:
    import cvxpy as cp


class Kinks(NamedTuple):
    """A loss that is the sum over ``at`` of ``max(low·(z − at), high·(z − at))``."""

    at: tuple[float, ...]
    low: float
    high: float

    def shared_out(self, slopes: Array) -> Array:
        """Split `slopes` into a row for each kink; earlier kinks fill first."""
        count, width = len(self.at), self.high - self.low
        excess = slopes - count * self.low - width * np.arange(count)[:, None]
        return self.low + np.clip(excess, 0, width)


class Surrogate(ABC):
    """A convex loss. All but the exponential have ``ℓ(z) − ℓ(−z) = −z``."""

    #: What users call it, and what messages do.
    name: str
    title: str
    #: The limit of the slope as the margin grows.
    growth: float = 0.0
    is_smooth = False
    #: Whether this is ``(z − 1)²/4``, whose risks follow from the features' moments.
    is_quadratic = False
    kinks: Kinks | None = None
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

    def slope_range(self, z: Array) -> tuple[float, float]:
        """Return the least and the greatest slope that a multiplier at `z` may have."""
        return self.least_slope, self.growth

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """Return the slope and the curvature of a smooth loss."""
        raise NotImplementedError

    def probability(self, z: Array) -> Array:
        """Return the share of positives for which the margin `z` is the best."""
        raise NotImplementedError

    def margin(self, probability: float) -> float:
        """Undo `probability`."""
        raise NotImplementedError

    def normal_mean(self, mean: float, spread: float) -> float:
        """Return the mean loss of a normally distributed margin."""
        from scipy import integrate

        def integrand(u: float) -> float:
            return self.value(np.array([mean + spread * u]))[0] * np.exp(-u * u / 2)

        return integrate.quad(integrand, -9, 9, epsabs=1e-12, limit=200)[0] / np.sqrt(2 * np.pi)
