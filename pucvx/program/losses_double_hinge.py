"""The double hinge."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..data.arrays import Array
from .losses import Kinks, Surrogate
from .losses_tilt import LEVEL

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True)
class DoubleHinge(Surrogate):
    """The loss ``t·max(−1 − z, 0) + (1 − t)·max(1 − z, 0)``, for the `tilt` t.

    When it is level, that is ``max(−z, (1 − z)/2, 0)``.
    """

    tilt: float = LEVEL

    name = "double_hinge"
    title = "the double hinge"
    counts_errors = True

    def __post_init__(self) -> None:
        low = np.array([[-self.tilt], [self.tilt - 1]])
        vars(self).update(kinks=Kinks((-1.0, 1.0), low, 0.0), offset=2 * self.tilt - 1)

    def tilted(self, tilt: float) -> "DoubleHinge":
        return DoubleHinge(tilt)

    def value(self, z: Array) -> Array:
        return np.maximum(np.maximum(-z - self.offset, (1 - self.tilt) * (1 - z)), 0)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        # At a tilt of 0 or 1, the middle piece is one of the other two.
        middle = [(1 - self.tilt) * (1 - z)] if 0 < self.tilt < 1 else []
        return cp.maximum(-z - self.offset, *middle, 0)

    def derivative(self, z: Array) -> Array:
        return -self.tilt * (z < -1) - (1 - self.tilt) * (z < 1)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        conjugate = np.maximum(-slope - 2 * (1 - self.tilt), slope)
        return np.maximum(self.value(z) + conjugate - slope * z, 0)

    def normal_mean(self, mean: float, spread: float) -> float:
        below = (np.array([-1, 1]) - mean) / spread
        density = np.exp(-(below**2) / 2) / np.sqrt(2 * np.pi)
        hinges = spread * (below * special.ndtr(below) + density)
        return float(hinges @ [self.tilt, 1 - self.tilt])
