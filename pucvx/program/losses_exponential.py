"""The exponential, which is no margin loss, but the convex part of the Kullback-Leibler fit."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..data.arrays import Array
from .losses import Surrogate

if TYPE_CHECKING:
    import cvxpy as cp

#: A trial step may reach any score. Beyond this one the value is cut off, so that sums stay finite.
_HIGHEST = 300.0


class Exponential(Surrogate):
    """The function ``exp(z)``."""

    name, title = "kl", "the Kullback-Leibler loss"
    growth, is_smooth = np.inf, True

    @property
    def least_slope(self) -> float:
        return 0.0

    def value(self, z: Array) -> Array:
        return np.exp(np.minimum(z, _HIGHEST))

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.exp(z)

    def derivative(self, z: Array) -> Array:
        return self.value(z)

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        return (value := self.value(z)), value

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        return np.maximum(self.value(z) - special.entr(slope) - slope - slope * z, 0)
