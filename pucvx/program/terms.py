"""The linear maps that terms act through.

Each takes ``x``, the parameters followed by any auxiliary variables, and their scores ``z``.
`typical` is the size of a significant change in each entry of ``x``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, Numbers, RowVector
from .design_derivatives import Gradient, Hessian

if TYPE_CHECKING:
    import cvxpy as cp


class Operator(Protocol):
    """A matrix K, kept in the form that makes it cheap."""

    def __len__(self) -> int:
        """Return the number of rows."""

    def apply(self, x: Array, z: RowVector) -> Array:
        """Return ``K·x``."""

    def pull(self, y: Array, gradient: Gradient) -> None:
        """Add ``Kᵀ·y`` to a gradient."""

    def add_curvature(self, weights: Array, directions: Matrix | None, hessian: Hessian) -> None:
        """Add ``Kᵀ·(diag(weights) − directionsᵀ·directions)·K`` to a Hessian."""

    def size(self, typical: Array) -> Numbers:
        """Return how far each entry of ``K·x`` moves when ``x`` moves by `typical`."""

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        """Return ``K·diag(steps)·x`` for the CVXPY vectors `x` and `z`."""


@dataclass(frozen=True)
class Scores:
    """The scores of all `n_rows` rows, times a sign."""

    sign: float
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def apply(self, x: Array, z: RowVector) -> Array:
        return self.sign * z

    def pull(self, y: Array, gradient: Gradient) -> None:
        gradient.add_rows(self.sign * y)

    def add_curvature(self, weights: Array, directions: Matrix | None, hessian: Hessian) -> None:
        assert directions is None, "only boxes act on the scores"
        hessian.add_rows(weights)

    def size(self, typical: Array) -> Numbers:
        return 1.0

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        return self.sign * z


@dataclass(frozen=True, eq=False)
class Entries:
    """Single parameters, each times a factor. A term on these can be met exactly."""

    index: Array
    factor: Numbers = 1.0

    def __len__(self) -> int:
        return len(self.index)

    def apply(self, x: Array, z: RowVector) -> Array:
        return self.factor * x[self.index]

    def undo(self, values: Numbers) -> Array:
        """Return what each parameter is when `apply` gives `values`; never a negative zero."""
        return values / self.factor + np.zeros(len(self))

    def pull(self, y: Array, gradient: Gradient) -> None:
        gradient.own += np.bincount(self.index, self.factor * y, len(gradient.own))

    def add_curvature(self, weights: Array, directions: Matrix | None, hessian: Hessian) -> None:
        width = len(hessian.diagonal)
        hessian.diagonal += np.bincount(self.index, self.factor**2 * weights, width)
        if directions is None:
            return
        if sparse.issparse(directions):
            spread = directions @ self._matrix(width)
        else:
            spread = np.zeros((len(directions), width))
            np.add.at(spread.T, self.index, (directions * self.factor).T)
        hessian.add_factor(spread, -np.ones(spread.shape[0]))

    def size(self, typical: Array) -> Numbers:
        return np.abs(self.factor) * typical[self.index]

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        return (self._matrix(len(steps)) @ sparse.diags_array(steps)) @ x

    def _matrix(self, width: int) -> Matrix:
        values, starts = self.factor * np.ones(len(self)), np.arange(len(self) + 1)
        return sparse.csr_array((values, self.index, starts), (len(self), width))


@dataclass(frozen=True, eq=False)
class Combinations:
    """The rows of any dense or CSR matrix."""

    matrix: Matrix

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def apply(self, x: Array, z: RowVector) -> Array:
        return self.matrix @ x

    def pull(self, y: Array, gradient: Gradient) -> None:
        gradient.own += self._transposed @ y

    def add_curvature(self, weights: Array, directions: Matrix | None, hessian: Hessian) -> None:
        hessian.add_factor(self.matrix, weights)
        if directions is not None:
            hessian.add_factor(directions @ self.matrix, -np.ones(directions.shape[0]))

    def size(self, typical: Array) -> Numbers:
        return np.sqrt(self._squares @ typical**2)

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        return (self.matrix @ sparse.diags_array(steps)) @ x

    @cached_property
    def _transposed(self) -> Matrix:
        return self.matrix.T  # for a sparse matrix, making this view costs as much as using it

    @cached_property
    def _squares(self) -> Matrix:
        return self.matrix**2
