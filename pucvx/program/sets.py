"""Curved cones, which only users' terms have, and only general solvers take."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array, Numbers
from .sets_base import MultiplierSet

if TYPE_CHECKING:
    import cvxpy as cp

#: So many halvings take a bracket down to rounding error.
_BISECTIONS = 60
#: Any move takes a multiplier off a cone's curved edge. Up to this share of its size, it is noise.
_NEAR = 0.01


@dataclass(frozen=True)
class Cones(MultiplierSet):
    """The constraint that ``−u`` lies in cones of one kind, `dimension` entries at a time.

    The kinds are "soc", "psd" (the lower triangle by columns, its off-diagonal times √2),
    "exp" and "power" (with `exponent`). The multipliers lie in the dual cones.
    """

    kind: str
    dimension: int
    exponent: float = 0.0

    is_constraint = True
    can_project = False

    def violation(self, u: Array, size: Numbers) -> float:
        return float((self._shortfall(self._points(-u)) / self._points(size).max(axis=1)).max())

    def admit(self, y: Array, size: Numbers) -> tuple[Array, float]:
        return y, float((self._dual_shortfall(y) * self._points(size).max(axis=1)).max())

    def is_outside(self, y: Array, room: Array) -> Array:
        is_outside = self._dual_shortfall(y) > _NEAR * self._points(room).max(axis=1)
        return np.repeat(is_outside, self.dimension)

    def shared(self, sizes: Array) -> Array:
        return np.repeat(self._points(sizes).max(axis=1), self.dimension)

    def expression(self, u: "cp.Expression") -> "tuple[cp.Expression, list[cp.Constraint]]":
        import cvxpy as cp

        slack = cp.Variable(u.size)
        return 0.0, [u + slack == 0, self._membership(slack)]

    def _points(self, values: Array) -> Array:
        return values.reshape(-1, self.dimension)

    def _membership(self, slack: "cp.Expression") -> "cp.Constraint":
        import cvxpy as cp

        points = cp.reshape(slack, (slack.size // self.dimension, self.dimension), order="C")
        match self.kind:
            case "soc":
                return (
                    cp.SOC(points[:, 0], points[:, 1:], axis=1)
                    if self.dimension > 1
                    else slack >= 0
                )
            case "exp":
                return cp.ExpCone(points[:, 0], points[:, 1], points[:, 2])
            case "power":
                # CVXPY 1.7 takes a single power cone only as three scalars.
                rows = slice(None) if points.shape[0] > 1 else 0
                return cp.PowCone3D(
                    points[rows, 0], points[rows, 1], points[rows, 2], self.exponent
                )
        index, factor = _triangle_to_square(self.dimension)
        return cp.multiply(factor, cp.reshape(slack[index.ravel()], index.shape, order="C")) >> 0

    def _dual_shortfall(self, y: Array) -> Array:
        points = self._points(y)  # each dual cone is a linear image of its cone
        if self.kind == "exp":
            points = points[:, [1, 0, 2]] * [-1, -1, np.e]
        elif self.kind == "power":
            points = points / [self.exponent, 1 - self.exponent, 1]
        return self._shortfall(points)

    def _shortfall(self, points: Array) -> Array:
        """Return how far each point must move along a fixed inward direction to be inside."""
        match self.kind:
            case "soc":
                shortfall = np.linalg.norm(points[:, 1:], axis=1) - points[:, 0]
            case "psd":
                shortfall = np.array([-np.linalg.eigvalsh(_unpack(row))[0] for row in points])
            case "exp":
                shortfall = _shift_needed(_in_exp_cone, points, np.array([-1.0, 1.0, 1.0]))
            case _:
                shortfall = _shift_needed(self._in_power_cone, points, np.array([1.0, 1.0, 0.0]))
        return np.maximum(shortfall, 0)

    def _in_power_cone(self, x: Array, y: Array, z: Array) -> Array:
        return (x >= 0) & (y >= 0) & (x**self.exponent * y ** (1 - self.exponent) >= np.abs(z))


def _triangle_to_square(length: int) -> tuple[Array, Array]:
    """Return the index into a packed triangle, and the factor, of each entry of its matrix."""
    side = int(np.sqrt(2 * length))
    index = np.zeros((side, side), dtype=int)
    index[np.triu_indices(side)] = np.arange(length)
    return np.maximum(index, index.T), np.where(np.eye(side), 1, np.sqrt(0.5))


def _unpack(triangle: Array) -> Array:
    index, factor = _triangle_to_square(len(triangle))
    return triangle[index] * factor


def _in_exp_cone(x: Array, y: Array, z: Array) -> Array:
    return (y > 0) & (z > 0) & (x <= y * (np.log(z) - np.log(y)))


def _shift_needed(inside: Callable[..., Array], points: Array, inward: Array) -> Array:
    """Find by bisection the least multiple of `inward` that takes each point inside."""
    low, high = np.zeros(len(points)), 4 * np.abs(points).max(axis=1)
    with np.errstate(all="ignore"):
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            found = inside(*(points + middle[:, None] * inward).T)
            low, high = np.where(found, low, middle), np.where(found, middle, high)
    return high
