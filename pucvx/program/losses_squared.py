"""The squared loss."""

from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array
from .losses import Surrogate
from .losses_tilt import level_share, tilted_share

if TYPE_CHECKING:
    import cvxpy as cp


class Squared(Surrogate):
    """The loss ``(z − 1)² / 4``."""

    name, title = "squared", "the squared loss"
    growth = np.inf
    is_smooth, is_quadratic, link = True, True, name

    def value(self, z: Array) -> Array:
        return (z - 1) ** 2 / 4

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.square(z - 1) / 4

    def derivative(self, z: Array) -> Array:
        return (z - 1) / 2

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        return self.derivative(z), np.full_like(z, 0.5)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        return (self.derivative(z) - slope) ** 2

    def left_half(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.square(cp.neg(z)) / 4

    def probability(self, z: Array, tilt: float) -> Array:
        return tilted_share((z + 1) / 2, tilt)

    def margin(self, probability: float, tilt: float) -> float:
        return 2 * level_share(probability, tilt) - 1

    def normal_mean(self, mean: float, spread: float) -> float:
        return ((mean - 1) ** 2 + spread**2) / 4
