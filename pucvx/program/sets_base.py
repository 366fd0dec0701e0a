"""What the certificate, the native methods and the CVXPY model ask of a set of multipliers."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array, Matrix, Numbers

if TYPE_CHECKING:
    import cvxpy as cp


class MultiplierSet(ABC):
    """A convex set C, which stands for its support function ``u ↦ max over y in C of y·u``.

    For a bounded set that is a penalty. For a cone it is zero or infinite: a constraint.
    `size` is, for each entry of `u`, what a violation there is measured against.
    """

    is_constraint = False
    #: Whether `project` and `jacobian` are defined, which the native methods need.
    can_project = True

    def support(self, u: Array) -> float:
        """Return the penalty; zero for a constraint, even where it is violated."""
        return 0.0

    def violation(self, u: Array, size: Numbers) -> float:
        """Return the largest relative violation of the constraint."""
        return 0.0

    def slackness(self, u: Array, y: Array) -> Numbers:
        """Return parts that sum to at least ``support(u) − y·u``, and vanish at the best `y`."""
        return abs(self.support(u) - y @ u)

    def admit(self, y: Array, size: Numbers) -> tuple[Array, float]:
        """Return the multipliers to use in place of `y`, and how far `y` lies outside."""
        valid = self.project(y)
        return valid, float((np.abs(valid - y) * size).sum())

    def is_outside(self, y: Array, room: Array) -> Array:
        """Tell which multipliers have left the set, by moves of about the size of `room`."""
        return self.project(y) != y

    def project(self, y: Array) -> Array:
        """Return the nearest point of the set."""
        raise NotImplementedError

    def jacobian(self, y: Array) -> tuple[Array, Matrix | None]:
        """Return d and R for which the Jacobian of `project` is ``diag(d) − RᵀR``; R may be None.

        Where d is one, the multiplier is inside the set, and the term is on its kink.
        """
        raise NotImplementedError

    def free_directions(self, y: Array) -> Array:
        """Return R for which ``RᵀR`` projects onto the ways in which `y` can move to and fro."""
        raise NotImplementedError

    def even(self, scale: Array) -> Array:
        """Return the nearest scaling of the entries that leaves the set's shape as it is."""
        return scale

    def shared(self, sizes: Array) -> Array:
        """Return for each entry the largest size among those that it is compared with."""
        return sizes

    @abstractmethod
    def expression(self, u: "cp.Expression") -> "tuple[cp.Expression, list[cp.Constraint]]":
        """Return the penalty and the constraints in CVXPY. The first one's dual is ``y``."""
