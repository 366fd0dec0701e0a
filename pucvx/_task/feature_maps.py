"""Fitted bases: the maps from input rows to the features that a model is linear in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix, squared_norms, to_dense
from .tables import check_matrix


class FeatureMap(Protocol):
    """A fitted basis."""

    @property
    def size(self) -> int:
        """The number of features."""

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows."""


@dataclass(frozen=True)
class LinearMap:
    """The input columns, untouched."""

    size: int

    def transform(self, X: Matrix) -> Matrix:
        """Return `X`."""
        return X


@dataclass(frozen=True, eq=False)
class GaussianMap:
    """Gaussian bumps at fixed centres, multiplied by `whitener` if there is one."""

    centers: Matrix
    width: float
    whitener: Array | None = None

    @property
    def size(self) -> int:
        """The number of features."""
        return self.centers.shape[0] if self.whitener is None else self.whitener.shape[1]

    def transform(self, X: Matrix) -> Array:
        """Return the features of in-memory rows."""
        kernel = self.squared_distances(X)
        kernel *= -0.5 / self.width**2
        # Below this the kernel is nothing, and its products would be slow subnormal numbers.
        np.exp(np.maximum(kernel, -150, out=kernel), out=kernel)
        return kernel if self.whitener is None else kernel @ self.whitener

    def squared_distances(self, X: Matrix) -> Array:
        """Return the squared distance from each row to each centre."""
        if sparse.issparse(X) or sparse.issparse(self.centers):
            X, centers = sparse.csr_array(X), self.centers
        else:
            origin, centers = self._centred
            X = X - origin
        distances = to_dense(X @ (-2 * centers.T))
        distances += squared_norms(X)[:, None]
        distances += squared_norms(centers)
        return np.maximum(distances, 0, out=distances)

    @cached_property
    def _centred(self) -> tuple[Array, Array]:
        """The centres about their mean: far from the origin, ‖x‖² − 2x·c + ‖c‖² would cancel."""
        origin = self.centers.mean(axis=0)
        return origin, self.centers - origin


@dataclass(frozen=True, eq=False)
class TransformerMap:
    """A fitted scikit-learn transformer."""

    transformer: Any
    size: int

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows."""
        return check_matrix("The output of basis", self.transformer.transform(X.copy()))
