"""The logistic loss."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..arrays import TINY, Array
from .surrogate import Surrogate

if TYPE_CHECKING:
    import cvxpy as cp

#: The exponential of a greater number would overflow.
_HUGE = 700


class Logistic(Surrogate):
    """The loss ``log(1 + exp(−z))``."""

    name, title = "logistic", "the logistic loss"
    is_smooth, link = True, name

    def value(self, z: Array) -> Array:
        return np.log1p(np.exp(-np.abs(z))) + np.maximum(-z, 0)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.logistic(-z)

    def derivative(self, z: Array) -> Array:
        return -1 / (1 + np.exp(np.minimum(z, _HUGE)))

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        slope = self.derivative(z)
        return slope, -slope * (1 + slope)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        entropy = special.entr(-slope) + special.entr(1 + slope)
        return np.maximum(self.value(z) - entropy - slope * z, 0)

    def probability(self, z: Array) -> Array:
        return -self.derivative(-z)

    def margin(self, probability: float) -> float:
        # After a fall of the training prior, a threshold can lie beyond every output.
        return np.log(probability / max(1 - probability, TINY))
