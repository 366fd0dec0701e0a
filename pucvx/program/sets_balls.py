"""Balls of multipliers: the group lasso."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, is_small
from .sets_base import MultiplierSet

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True, eq=False)
class Balls(MultiplierSet):
    """The penalty ``Σ_g radius[g]·‖u_g‖₂``, where `group` numbers each entry's group from zero."""

    group: Array
    radius: Array

    def support(self, u: Array) -> float:
        return float(self.radius @ self._norms(u))

    def project(self, y: Array) -> Array:
        return y * (self.radius / np.maximum(self._norms(y), self.radius))[self.group]

    def jacobian(self, y: Array) -> tuple[Array, Matrix]:
        """Outside its ball, a group moves only across its own direction, and shrunken."""
        norms = np.maximum(self._norms(y), self.radius)
        shrink, outside = self.radius / norms, norms > self.radius
        entries = np.flatnonzero(outside[self.group])
        values = (y * (np.sqrt(shrink) / norms)[self.group])[entries]
        places, shape = (
            ((np.cumsum(outside) - 1)[self.group[entries]], entries),
            (outside.sum(), len(y)),
        )
        if not is_small(shape):
            return shrink[self.group], sparse.csr_array((values, places), shape)
        directions = np.zeros(shape)
        directions[places] = values
        return shrink[self.group], directions

    def even(self, scale: Array) -> Array:
        mean = np.bincount(self.group, np.log(scale)) / np.bincount(self.group)
        return np.exp(mean)[self.group]

    def expression(self, u: "cp.Expression") -> "tuple[cp.Expression, list[cp.Constraint]]":
        import cvxpy as cp

        # All groups of one size make one matrix: CVXPY is slow on thousands of small atoms.
        order, sizes = np.argsort(self.group, kind="stable"), np.bincount(self.group)
        total = 0.0
        for size in np.unique(sizes):
            members = order[sizes[self.group[order]] == size]
            groups = cp.reshape(u[members], (len(members) // size, size), order="C")
            norms = cp.norm(groups, 2, axis=1) if size > 1 else cp.abs(u[members])
            total += self.radius[sizes == size] @ norms
        return total, []

    def _norms(self, u: Array) -> Array:
        return np.sqrt(np.bincount(self.group, u * u))
