"""A user's constraints and penalties as one conic block of plain arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._task.arrays import Array, Matrix


@dataclass(frozen=True)
class Cone:
    """`count` cones of one kind and `dimension`, on consecutive rows from `start`.

    The kinds are "zero", "nonneg", "soc", "psd" (the lower triangle by columns, its
    off-diagonal times √2), "exp" and "power" (with `exponent`).
    """

    kind: str
    start: int
    dimension: int
    count: int = 1
    exponent: float = 0.0

    @property
    def rows(self) -> slice:
        """The rows of the block that lie in these cones."""
        return slice(self.start, self.start + self.dimension * self.count)

    def points(self, values: Array) -> Array:
        """Return the part of `values` that belongs here, one cone a row."""
        return values[self.rows].reshape(self.count, self.dimension)

    def violation(self, points: Array) -> Array:
        """Return how far each point must move along a fixed inward direction to be inside."""
        match self.kind:
            case "zero":
                return np.abs(points[:, 0])
            case "nonneg":
                shortfall = -points[:, 0]
            case "soc":
                shortfall = np.linalg.norm(points[:, 1:], axis=1) - points[:, 0]
            case "psd":
                shortfall = np.array([-np.linalg.eigvalsh(_unpack(row))[0] for row in points])
            case "exp":
                shortfall = _shift_needed(_in_exp_cone, points, np.array([-1.0, 1.0, 1.0]))
            case _:
                shortfall = _shift_needed(self._in_power_cone, points, np.array([1.0, 1.0, 0.0]))
        return np.maximum(shortfall, 0)

    def dual_violation(self, points: Array) -> Array:
        """Return `violation` for the dual cone, which is a linear image of the cone."""
        match self.kind:
            case "zero":
                return np.zeros(self.count)
            case "exp":
                return self.violation(points[:, [1, 0, 2]] * [-1, -1, np.e])
            case "power":
                return self.violation(points / [self.exponent, 1 - self.exponent, 1])
        return self.violation(points)

    def _in_power_cone(self, x: Array, y: Array, z: Array) -> Array:
        return (x >= 0) & (y >= 0) & (x**self.exponent * y ** (1 - self.exponent) >= np.abs(z))


@dataclass(frozen=True, eq=False)
class ConeBlock:
    """The penalty ``½·xᵀ·P·x + cᵀ·x + constant``, and the constraint ``h − G·x ∈ cones``.

    Here ``x`` is the program's parameters followed by the block's auxiliary variables.
    """

    P: Matrix
    c: Array
    constant: float
    G: Matrix
    h: Array
    cones: tuple[Cone, ...]

    def penalty(self, x: Array) -> float:
        """Return the penalty at `x`."""
        return float(x @ (self.P @ x) / 2 + self.c @ x + self.constant)

    def about(self, origin: Array | None) -> "ConeBlock":
        """Return the block for parameters whose intercept includes ``origin·coef``."""
        if origin is None:
            return self
        size, n = len(self.c), len(origin)
        shear = sparse.csr_array((origin, (np.full(n, n), np.arange(n))), shape=(size, size))
        change = sparse.eye_array(size, format="csr") - shear
        P = sparse.csr_array(change.T @ self.P @ change)
        return replace(self, P=P, c=change.T @ self.c, G=self.G @ change)

    def violations(self, x: Array, y: Array, typical: Array) -> Iterator[tuple[float, float]]:
        """Yield, cone by cone, the relative violation by `x` and the absolute one by `y`.

        `typical` is the size of a significant change in each variable.
        """
        slack = self.h - self.G @ x
        row_size = np.abs(self.h) + np.sqrt(self.G.power(2) @ (x**2 + typical**2))
        for cone in self.cones:
            size = cone.points(row_size).max(axis=1) + np.finfo(float).tiny
            primal = cone.violation(cone.points(slack)) / size
            dual = cone.dual_violation(cone.points(y)) * size
            yield float(primal.max()), float(dual.max())


def triangle_to_square(length: int) -> tuple[Array, Array]:
    """Return the index into a packed triangle, and the factor, of each entry of its matrix."""
    side = int(np.sqrt(2 * length))
    index = np.zeros((side, side), dtype=int)
    index[np.triu_indices(side)] = np.arange(length)
    return np.maximum(index, index.T), np.where(np.eye(side), 1, np.sqrt(0.5))


def _unpack(triangle: Array) -> Array:
    index, factor = triangle_to_square(len(triangle))
    return triangle[index] * factor


def _in_exp_cone(x: Array, y: Array, z: Array) -> Array:
    return (y > 0) & (z > 0) & (x <= y * (np.log(z) - np.log(y)))


def _shift_needed(inside: Callable[..., Array], points: Array, inward: Array) -> Array:
    """Find by bisection the least multiple of `inward` that takes each point inside."""
    low, high = np.zeros(len(points)), 4 * np.abs(points).max(axis=1)
    with np.errstate(all="ignore"):
        for _ in range(60):
            middle = (low + high) / 2
            found = inside(*(points + middle[:, None] * inward).T)
            low, high = np.where(found, low, middle), np.where(found, middle, high)
    return high
