"""The double hinge."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..arrays import Array
from .surrogate import Kinks, Surrogate

if TYPE_CHECKING:
    import cvxpy as cp


class DoubleHinge(Surrogate):
    """The loss ``max(−z, (1 − z)/2, 0)``: half a hinge at −1 plus half a hinge at 1."""

    name, title = "double_hinge", "the double hinge"
    kinks = Kinks((-1.0, 1.0), -0.5, 0.0)

    def value(self, z: Array) -> Array:
        return np.maximum(np.maximum(-z, (1 - z) / 2), 0)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.maximum(-z, (1 - z) / 2, 0)

    def derivative(self, z: Array) -> Array:
        return -0.5 * (z < -1) - 0.5 * (z < 1)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        return np.maximum(self.value(z) - np.minimum(-slope, 1 + slope) - slope * z, 0)

    def normal_mean(self, mean: float, spread: float) -> float:
        below = (np.array([-1, 1]) - mean) / spread
        density = np.exp(-(below**2) / 2) / np.sqrt(2 * np.pi)
        return float(spread * (below * special.ndtr(below) + density).sum() / 2)
