"""How a few columns order the rows that are to be checked, by which they are known again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix
from ..data.tables.schema import Schema

#: So many columns are kept, and a majority decides: a mended cell does not make another table.
_COLUMNS = 3
#: So many rows show which columns vary most, and which is most like a landmark.
_GLANCE = 200
#: A column may have been saved in single precision since, which moves it by this share.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The ranks, as `values`, of some `rows` in some columns of a table of this `width`.

    Those have `names`, if the table has. Of one that `is_sparse`, they are each row's sum and its
    number of entries. The table may later be scaled, rounded or rearranged by column.
    """

    values: Array
    rows: Array
    names: tuple[str, ...]
    width: int
    is_sparse: bool

    @classmethod
    def of(cls, X: Matrix, schema: Schema, rows: Array) -> "Landmarks":
        """Keep the columns that tell the most of these ascending `rows` apart."""
        table, is_sparse = _dense(X[rows]), sparse.issparse(X)
        variety = [len(np.unique(column)) for column in _glance(table).T]
        chosen = np.argsort(np.negative(variety), kind="stable")[:_COLUMNS]
        names = () if is_sparse or not schema.names else tuple(schema.names[j] for j in chosen)
        return cls(_order(table[:, chosen]), rows, names, X.shape[1], is_sparse)

    def within(self, rows: Array) -> "Landmarks":
        """Forget all but some rows."""
        if (kept := np.isin(self.rows, rows)).all():
            return self
        return replace(self, values=_order(self.values[kept]), rows=self.rows[kept])

    def take(self, index: Array) -> "Landmarks":
        """Return the landmarks of a table of some rows."""
        known = np.flatnonzero(np.isin(index, self.rows))
        values = self.values[np.searchsorted(self.rows, index[known])]
        return replace(self, values=values, rows=known)

    def are_missing_in(self, X: Matrix, schema: Schema) -> bool:
        """Tell whether these very rows should hold the columns, but lack most, in this order."""
        if sparse.issparse(X) != self.is_sparse or not len(self.rows):
            return False
        expected = np.full(self.values.shape[1], X.shape[1] == self.width)
        expected |= np.isin(self.names, schema.names or ()) if self.names else False
        landmarks, table = self.values[:, expected], _dense(X)
        likeness = _ranks(_glance(landmarks)).T @ _ranks(_glance(table))
        likest = np.abs(likeness).argmax(axis=1)
        found = [
            _rises_with(landmark, np.sign(likeness[i, j]) * table[:, j])
            for i, (landmark, j) in enumerate(zip(landmarks.T, likest, strict=True))
        ]
        return 2 * sum(found) < len(found)


def contradict(landmarks: Sequence[Landmarks], X: Matrix, schema: Schema) -> bool:
    """Tell whether a table has other rows where those of some round stood."""
    rows = np.unique(np.concatenate([np.arange(0), *(each.rows for each in landmarks)]))
    if not len(rows):
        return False
    X = X[rows]  # one pass, if the table is on a cluster
    return any(
        each.are_missing_in(X[np.searchsorted(rows, each.rows)], schema) for each in landmarks
    )


def _order(table: Array) -> Array:
    """Return how many values of its column lie below each cell, and NaN for a gap."""
    below = [np.searchsorted(np.sort(column), column) for column in table.T]
    return np.where(np.isnan(table), np.nan, np.reshape(below, table.shape[::-1]).T)


def _dense(X: Matrix) -> Array:
    return np.column_stack([X.sum(axis=1), (X != 0).sum(axis=1)]) if sparse.issparse(X) else X


def _glance(table: Array) -> Array:
    return table[:: 1 + len(table) // _GLANCE]


def _ranks(table: Array) -> Array:
    """Return each column's ranks, centred and of unit length."""
    ranks = np.nan_to_num(_order(table), nan=len(table))
    ranks -= ranks.mean(axis=0)
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1)


def _rises_with(first: Array, second: Array) -> bool:
    """Tell whether some order of the rows sorts both columns, but for their gaps and rounding."""
    known = ~np.isnan(first + second)
    first, second = first[known].astype(np.float32), second[known]
    steps = np.diff(second[np.lexsort((second, first))])
    return bool((steps >= -_ROUNDING * np.abs(second).max(initial=0)).all())
