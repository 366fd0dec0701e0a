"""A few columns of a table, by which it is known again, in the same order."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from ..partitions import Partitions
from ..tables.schema import Schema

#: So many columns are kept, and a majority decides: a mended cell does not make another table.
_COLUMNS = 3
#: So many rows show which columns vary most, and which is most like a landmark.
_GLANCE = 200
#: A column may have been saved in single precision since, which moves it by this share.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The `values` of some columns, their `names` if they have any, and the table's `width`.

    Of a table that `is_sparse`, they are each row's sum and its number of entries.
    Only the order of the values counts, so a table may be scaled, rounded or rearranged by column.
    """

    values: Array
    names: tuple[str, ...]
    width: int
    is_sparse: bool

    @classmethod
    def of(cls, X: Matrix, schema: Schema) -> "Landmarks":
        """Keep the columns that tell the most rows apart."""
        if isinstance(X, Partitions):  # only the rows at a glance are known, and the rest are gaps
            glanced = cls.of(X[index := _glance_at(X)], schema)
            values = np.full((X.shape[0], glanced.values.shape[1]), np.nan)
            values[index] = glanced.values
            return replace(glanced, values=values)
        table = _dense(X)
        variety = [len(np.unique(column)) for column in _glance(table).T]
        chosen = np.argsort(np.negative(variety), kind="stable")[:_COLUMNS]
        names = () if sparse.issparse(X) or not schema.names else schema.names
        return cls(
            table[:, chosen],
            tuple(names[j] for j in chosen if names),
            X.shape[1],
            sparse.issparse(X),
        )

    def take(self, index: Array) -> "Landmarks":
        """Return the landmarks of some rows."""
        return replace(self, values=self.values[index])

    def contradict(self, X: Matrix, schema: Schema) -> bool:
        """Tell whether `X` should hold these columns, but lacks most, at least in this order."""
        if isinstance(X, Partitions):
            return self.take(index := _glance_at(X)).contradict(X[index], schema)
        if sparse.issparse(X) != self.is_sparse:
            return False
        expected = np.full(self.values.shape[1], X.shape[1] == self.width)
        expected |= np.isin(self.names, schema.names or ()) if self.names else False
        return self._are_missing(self.values[:, expected], _dense(X))

    def differ(self, other: "Landmarks") -> bool:
        """Tell whether two sets of landmarks that should be alike are not."""
        are_comparable = (self.width, self.names, self.is_sparse) == (
            other.width,
            other.names,
            other.is_sparse,
        )
        return are_comparable and self._are_missing(self.values, other.values)

    @staticmethod
    def _are_missing(landmarks: Array, table: Array) -> bool:
        likeness = _ranks(_glance(landmarks)).T @ _ranks(_glance(table))
        likest = np.abs(likeness).argmax(axis=1)
        found = [
            _rises_with(landmark, np.sign(likeness[i, j]) * table[:, j])
            for i, (landmark, j) in enumerate(zip(landmarks.T, likest, strict=True))
        ]
        return 2 * sum(found) < len(found)


def _dense(X: Matrix) -> Array:
    return np.column_stack([X.sum(axis=1), (X != 0).sum(axis=1)]) if sparse.issparse(X) else X


def _glance(table: Array) -> Array:
    return table[_glance_at(table)]


def _glance_at(X: Matrix) -> Array:
    return np.arange(0, X.shape[0], 1 + X.shape[0] // _GLANCE)


def _ranks(table: Array) -> Array:
    """Return each column's ranks, centred and of unit length."""
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in table.T], dtype=float)
    ranks = ranks.reshape(table.shape[::-1]).T
    ranks -= ranks.mean(axis=0)
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1)


def _rises_with(first: Array, second: Array) -> bool:
    """Tell whether some order of the rows sorts both columns, but for their gaps and rounding."""
    known = ~np.isnan(first + second)
    first, second = first[known].astype(np.float32), second[known]
    steps = np.diff(second[np.lexsort((second, first))])
    return bool((steps >= -_ROUNDING * np.abs(second).max(initial=0)).all())
