"""Boxes of multipliers: kinks such as l1's, linear inequalities and linear equalities."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array, Numbers
from .sets_base import MultiplierSet

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True, eq=False)
class Box(MultiplierSet):
    """The penalty ``Σ max(low·u, high·u)``."""

    low: Numbers
    high: Numbers

    def support(self, u: Array) -> float:
        return 0.0 if self.is_constraint else float(np.maximum(self.low * u, self.high * u).sum())

    def slackness(self, u: Array, y: Array) -> Array:
        if self.is_constraint:
            return np.abs(y * u)
        return (np.where(u > 0, self.high, self.low) - y) * u

    def project(self, y: Array) -> Array:
        return np.minimum(np.maximum(y, self.low), self.high)

    def jacobian(self, y: Array) -> tuple[Array, None]:
        return (self.low <= y) & (y <= self.high), None

    def expression(self, u: "cp.Expression") -> "tuple[cp.Expression, list[cp.Constraint]]":
        import cvxpy as cp

        return cp.sum(cp.maximum(self.low * u, self.high * u)), []


class Inequality(Box):
    """The constraint ``u ≤ 0``."""

    is_constraint = True

    def __init__(self) -> None:
        super().__init__(0.0, np.inf)

    def violation(self, u: Array, size: Numbers) -> float:
        return float((u / size).max(initial=0))

    def jacobian(self, y: Array) -> tuple[Array, None]:
        return y > 0, None

    def free_directions(self, y: Array) -> Array:
        return np.eye(len(y))[y > 0]

    def expression(self, u: "cp.Expression") -> "tuple[cp.Expression, list[cp.Constraint]]":
        return 0.0, [u <= 0]


class Equality(Box):
    """The constraint ``u = 0``."""

    is_constraint = True

    def __init__(self) -> None:
        super().__init__(-np.inf, np.inf)

    def violation(self, u: Array, size: Numbers) -> float:
        return float(np.abs(u / size).max())

    def slackness(self, u: Array, y: Array) -> Numbers:
        return abs(y @ u)

    def expression(self, u: "cp.Expression") -> "tuple[cp.Expression, list[cp.Constraint]]":
        return 0.0, [u == 0]
