"""Fitted bases: the maps from input rows to the features that a model is linear in.

Each is a frozen record with a `size` and a `transform`. `ChainMap`, `UnionMap` and `ScoreMap`
compose them, so that even a blend of many models is one basis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from ..data.arrays import (
    Array,
    Matrix,
    ReadOnlyArrays,
    TableMatrix,
    issparse,
    known_dense,
    scaled_columns,
    squared_norms,
    to_dense,
)
from ..data.errors import InputError
from ..data.partitions import Partitions, map_rows
from ..data.tables.containers import cells_of, table_of_matrix
from ..data.tables.schema import Schema
from ..data.validation import check_matrix

if TYPE_CHECKING:
    from sklearn.base import TransformerMixin

#: Below this exponent a kernel is nothing, and its products would be slow subnormal numbers.
_LEAST_EXPONENT = -150
#: A forest is one feature, but holds about so many numbers for each row while it is computed.
_WORKING_WIDTH = 128


@runtime_checkable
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
        _check_width(X, self.size)
        return np.asarray(X) if isinstance(X, TableMatrix) else X


@dataclass(frozen=True, eq=False)
class SelectMap(ReadOnlyArrays):
    """Some of the input `columns`."""

    columns: Array

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.columns)

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows."""
        return X[:, self.columns]


@dataclass(frozen=True, eq=False)
class ScaleMap(ReadOnlyArrays):
    """Each column minus its `shift`, times its `factor`. Sparse rows fill in only where shifted."""

    shift: Array
    factor: Array

    def __post_init__(self) -> None:
        if self.shift.ndim != 1 or self.shift.shape != self.factor.shape:
            raise InputError("shift and factor must be vectors of one length.")
        super().__post_init__()

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.factor)

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows."""
        _check_width(X, self.size)
        if not issparse(X):
            return (X - self.shift) * self.factor
        if self.shift.any():
            X = X - sparse.kron(np.ones((X.shape[0], 1)), sparse.csr_array(self.shift[None]), "csr")
        return scaled_columns(sparse.csr_array(X), self.factor)


@dataclass(frozen=True, eq=False)
class CapMap(ReadOnlyArrays):
    """Each column cut to lie between its `low` and `high`. The zeros of sparse rows stay."""

    low: Array
    high: Array

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.low)

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows."""
        _check_width(X, self.size)
        if not issparse(X):
            return np.clip(X, self.low, self.high)
        rows = X.tocsr()
        data = np.clip(rows.data, self.low[rows.indices], self.high[rows.indices])
        return sparse.csr_array((data, rows.indices, rows.indptr), X.shape)


@dataclass(frozen=True, eq=False)
class UnitMap:
    """Each sparse row, scaled so that its product with `joined` has a length of one."""

    joined: sparse.csr_array

    @property
    def size(self) -> int:
        """The number of features."""
        return self.joined.shape[0]

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows."""
        lengths = np.sqrt(squared_norms(X @ self.joined))
        return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ X


@dataclass(frozen=True, eq=False)
class ProjectionMap(ReadOnlyArrays):
    """The coordinates of each row along the columns of `axes`, about `origin`."""

    origin: Array
    axes: Array

    @property
    def size(self) -> int:
        """The number of features."""
        return self.axes.shape[1]

    def transform(self, X: Matrix) -> Array:
        """Return the features of in-memory rows."""
        return X @ self.axes - self.origin @ self.axes


@dataclass(frozen=True, eq=False)
class GaussianMap(ReadOnlyArrays):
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
        kernel = self._scaled_distances(X, -0.5 / self.width**2)
        np.exp(kernel.clip(_LEAST_EXPONENT, 0, out=kernel), out=kernel)
        return kernel if self.whitener is None else kernel @ self.whitener

    def squared_distances(self, X: Matrix) -> Array:
        """Return the squared distance from each row to each centre."""
        distances = self._scaled_distances(X, 1.0)
        return np.maximum(distances, 0, out=distances)

    def _scaled_distances(self, X: Matrix, factor: float) -> Array:
        """Return a multiple of the squared distances. Rounding can put one just past zero."""
        _check_width(X, self.centers.shape[1])
        if issparse(X) or issparse(self.centers):
            X = sparse.csr_array(X)
            distances = to_dense(X @ (-2 * self.centers.T))
            distances += squared_norms(X)[:, None] + squared_norms(self.centers)
            return np.multiply(distances, factor, out=distances)
        origin, of_centers = self._expansion
        of_rows = np.empty_like(X, float, subok=False, shape=(len(X), len(of_centers)))
        centred = np.subtract(X, origin, out=of_rows[:, :-2])
        centred *= factor
        of_rows[:, -2] = squared_norms(centred) / factor
        of_rows[:, -1] = factor
        return of_rows @ of_centers

    @cached_property
    def _expansion(self) -> tuple[Array, Array]:
        """The centres' mean, and their side of ‖x‖² − 2x·c + ‖c‖², which cancels least there."""
        origin = self.centers.mean(axis=0)
        centers = known_dense(self.centers) - origin
        return origin, np.vstack([-2 * centers.T, np.ones(len(centers)), squared_norms(centers)])


@dataclass(frozen=True, eq=False)
class TransformerMap:
    """A fitted scikit-learn transformer.

    If it `takes_cells`, it is given the user's own, of the columns `inputs`.
    It is known to accept each column's `typical` value, where it may not accept a zero.
    """

    transformer: "TransformerMixin"
    size: int
    takes_cells: bool
    inputs: Schema
    typical: Array | float = 0.0

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows."""
        features = self.transformer.transform(handed(X, self.takes_cells, self.inputs))
        return check_matrix("The output of basis", features)


def handed(X: Matrix, as_cells: bool, inputs: Schema) -> Matrix:
    """Return a copy of some rows for a user's own code, which may write to them."""
    if issparse(X):
        copy = sparse.csr_array(X, copy=True)
        if max(copy.nnz, *copy.shape) < 2**31:  # scikit-learn's trees refuse 64-bit indices
            copy.indices = copy.indices.astype(np.int32)
            copy.indptr = copy.indptr.astype(np.int32)
        return copy
    if hasattr(X, "columns"):
        return X.copy()
    if not as_cells:
        return np.array(X)
    if (cells := cells_of(X)) is not None:
        return cells.as_given(inputs.labels)
    if inputs.has_codes:
        raise InputError(
            "The rows are a matrix of numbers, but a transformer or a learner was fitted on a "
            "table with text or dates. Pass a table, with the same columns."
        )
    return table_of_matrix(X).as_given(inputs.labels) if inputs.labels else np.array(X)


def _check_width(X: Matrix, width: int) -> None:
    if X.shape[1] != width:  # NumPy would broadcast a single column
        raise InputError(f"basis was fitted on {width} features, but the data has {X.shape[1]}.")


# --------------------------------------------------------------------------------------------------
# Maps that are made of others.


@dataclass(frozen=True, eq=False)
class ChainMap:
    """One map applied to the output of another."""

    first: FeatureMap
    second: FeatureMap

    @property
    def size(self) -> int:
        """The number of features."""
        return self.second.size

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows."""
        return self.second.transform(self.first.transform(X))


@dataclass(frozen=True, eq=False)
class UnionMap:
    """The features of two dense maps, side by side."""

    first: FeatureMap
    second: FeatureMap

    @property
    def size(self) -> int:
        """The number of features."""
        return self.first.size + self.second.size

    def transform(self, X: Matrix) -> Array:
        """Return the features of in-memory rows."""
        return np.hstack([known_dense(each.transform(X)) for each in (self.first, self.second)])


@dataclass(frozen=True, eq=False)
class ScoreMap(ReadOnlyArrays):
    """One feature: the output of a model that is linear in `basis`."""

    basis: FeatureMap
    coef: Array
    intercept: float
    size = 1

    def transform(self, X: Matrix) -> Array:
        """Return the feature of in-memory rows."""
        width = max(len(self.coef), _WORKING_WIDTH)
        scores = map_rows(lambda rows: self.basis.transform(rows) @ self.coef, X, width)
        return scores[:, None] + self.intercept


@dataclass(frozen=True)
class EitherMap:
    """The log-odds of ``m + (1 − m)·h``, from two features that are those of m and of h.

    That is the chance that a row is marked, or else is a hidden positive.
    """

    size = 1

    def transform(self, X: Matrix) -> Array:
        """Return the feature of in-memory rows."""
        X = known_dense(X)
        return np.logaddexp(np.logaddexp(*X.T), X.sum(axis=1))[:, None]

    def slopes(self, start: Array, X: Array) -> Array:
        """Return for each row two slopes that carry the feature from `start` to that row.

        Each input is moved first, and last, and gets the mean of the two gains.
        """
        corners = [np.where(moved, X, start) for moved in ([0, 0], [1, 0], [0, 1], [1, 1])]
        neither, first, second, both = map(self.transform, corners)
        gains = (both - neither + np.hstack([first - second, second - first])) / 2
        return gains / np.where(start == X, 1, X - start)


def union(maps: Sequence[FeatureMap]) -> FeatureMap:
    """Return the features of any number of dense maps, side by side.

    If all begin with the same step, it is taken once.
    """
    chains = [each for each in maps if isinstance(each, ChainMap)]
    if len(chains) == len(maps) and all(each.first is chains[0].first for each in chains):
        return ChainMap(chains[0].first, union([each.second for each in chains]))
    half = len(maps) // 2
    return UnionMap(union(maps[:half]), union(maps[half:])) if half else maps[0]


def sharing_first_steps(X: Matrix) -> Callable[[FeatureMap], Matrix]:
    """Return a function that applies a map to `X`. Chains that begin alike take that step once."""
    begun: dict[FeatureMap, Matrix] = {}

    def transform(basis: FeatureMap) -> Matrix:
        if not isinstance(basis, ChainMap):
            return basis.transform(X)
        if basis.first not in begun:
            begun[basis.first] = basis.first.transform(X)
        return basis.second.transform(begun[basis.first])

    return transform


def hidden_log_odds(basis: FeatureMap, X: Matrix | Partitions) -> Array | None:
    """Return logit h, if the basis is made of an `EitherMap` and what calibrates it."""
    match basis:
        case ChainMap(ChainMap(both, EitherMap()), _):
            return map_rows(lambda rows: known_dense(both.transform(rows))[:, 1], X, _WORKING_WIDTH)
    return None
