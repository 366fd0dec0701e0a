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
#: In fewer rows than this, any column could pass for a landmark.
_FEWEST = 10
#: A column may have been saved in single precision since, which moves it by this share.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The `values` of some columns, their `names` if they have any, and the table's `width`.

    Of a table that `is_sparse`, they are each row's sum and its number of entries.
    Only the order of the values counts, so a table may be scaled, rounded or rearranged by column.
    Of a table on a cluster, they are known only in a few `rows`.
    """

    values: Array
    names: tuple[str, ...]
    width: int
    is_sparse: bool
    rows: Array | None = None

    @classmethod
    def of(cls, X: Matrix, schema: Schema) -> "Landmarks":
        """Keep the columns that tell the most rows apart."""
        if isinstance(X, Partitions):
            rows = _glance_at(X)
            return replace(cls.of(X[rows], schema), rows=rows)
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
        if self.rows is None:
            return replace(self, values=self.values[index])
        known = np.flatnonzero(np.isin(index, self.rows))
        values = self.values[np.searchsorted(self.rows, index[known])]
        return replace(self, values=values, rows=known)

    def contradict(self, X: Matrix, schema: Schema) -> bool:
        """Tell whether `X` should hold these columns, but lacks most, at least in this order."""
        if self.rows is not None or isinstance(X, Partitions):
            rows = _glance_at(X) if self.rows is None else self.rows
            return len(rows) >= _FEWEST and self._in(rows).contradict(X[rows], schema)
        if sparse.issparse(X) != self.is_sparse:
            return False
        expected = np.full(self.values.shape[1], X.shape[1] == self.width)
        expected |= np.isin(self.names, schema.names or ()) if self.names else False
        return self._are_missing(self.values[:, expected], _dense(X))

    def differ(self, other: "Landmarks") -> bool:
        """Tell whether two sets of landmarks that should be alike are not."""
        if known := [each.rows for each in (self, other) if each.rows is not None]:
            rows = np.intersect1d(known[0], known[-1])
            return len(rows) >= _FEWEST and self._in(rows).differ(other._in(rows))
        mine, theirs = ((each.width, each.names, each.is_sparse) for each in (self, other))
        return mine == theirs and self._are_missing(self.values, other.values)

    def _in(self, rows: Array) -> "Landmarks":
        """Return the landmarks of a table of just these `rows`, which must all be known."""
        return replace(self.take(rows), rows=None)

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
