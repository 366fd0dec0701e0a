"""The logistic loss."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..data.arrays import TINY, Array, Numbers
from .losses import Surrogate

if TYPE_CHECKING:
    import cvxpy as cp

#: The exponential of a greater number would overflow.
_HUGE = 700


@dataclass(frozen=True)
class Logistic(Surrogate):
    """The loss ``log(1 + exp(−z − offset))``.

    It is tilted by moving it, so that probabilities stay a sigmoid of the margin.
    """

    offset: float = 0.0

    name = "logistic"
    title = "the logistic loss"
    is_smooth = True
    link = name

    def tilted(self, tilt: float) -> "Logistic":
        return Logistic(float(special.logit(tilt)))

    def value(self, z: Array) -> Array:
        z = self._moved(z)
        return np.log1p(np.exp(-np.abs(z))) + np.maximum(-z, 0)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.logistic(-self._moved(z))

    def derivative(self, z: Array) -> Array:
        return -1 / (1 + np.exp(np.minimum(self._moved(z), _HUGE)))

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        slope = self.derivative(z)
        return slope, -slope * (1 + slope)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        entropy = special.entr(-slope) + special.entr(1 + slope)
        return np.maximum(self.value(z) - entropy - slope * self._moved(z), 0)

    def probability(self, z: Array, tilt: float) -> Array:
        return 1 / (1 + np.exp(np.minimum(-z - special.logit(tilt), _HUGE)))

    def margin(self, probability: float, tilt: float) -> float:
        # After a fall of the training prior, a threshold can lie beyond every output.
        return np.log(probability / max(1 - probability, TINY)) - special.logit(tilt)

    def _moved(self, z: Numbers) -> Numbers:
        return z + self.offset if self.offset else z
