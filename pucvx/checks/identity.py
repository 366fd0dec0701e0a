"""How checks know their rows again. Only the rows to check are named.

A `Roster` knows rows by digests of their names. Rows that are only numbered could be any others
under the same numbers, so `Landmarks` also know them by the order of some of their values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array, Matrix, issparse
from ..data.names import Look, Names, digests_of, located
from ..data.partitions import Partitions
from ..data.tables.schema import Schema

#: So many columns are kept, and a majority decides: a mended cell does not make another table.
_COLUMNS = 3
#: So many rows show which columns vary most, and which is most like a landmark.
_GLANCE = 200
#: A column may have been saved in single precision since, which moves it by this share.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Roster:
    """Every row that some checks have seen. A row's place in the roster is its *entry*.

    Attributes
    ----------
    digests : ndarray of int
        One for each entry, of its name and one of the salts.
    salts : tuple of str
        None for rows that go by position, and "" for rows that are numbered from zero. Rounds that
        were made apart can bring several, and a row may then have an entry for each.
    are_declared : bool
        As for `Names`.
    named, names, look
        The entries whose names are kept, ascending, those names, and how they looked.
    view : ndarray of int
        The entry of each row of the table that positions refer to: the latest that was planned on.
    is_cut : bool
        Whether a user has indexed the view.
    is_pinned : bool
        Whether verdicts were added by their position in the view, which no name has confirmed.
    """

    digests: Array
    salts: tuple[str, ...]
    are_declared: bool
    named: Array
    names: Array
    look: Look
    view: Array
    is_cut: bool = False
    is_pinned: bool = False

    @classmethod
    def of(cls, names: Names | None, n_rows: int, salt: str | None = None) -> "Roster":
        """Return the roster of one table, with all its `names`, perhaps under an earlier `salt`.

        Rows whose names repeat go by position.
        """
        rows = np.arange(n_rows, dtype=np.int32)
        if names is None:
            return cls(rows, (), False, rows[:0], rows[:0], (), rows)
        if names.repeated:
            return cls(rows, (), False, rows, names.values, names.look, rows)
        salt = names.salt() if salt is None else salt
        digests = digests_of(names.values, salt)
        return cls(digests, (salt,), names.are_declared, rows, names.values, names.look, rows)

    def naming(self, entries: Array) -> "Roster":
        """Forget the names of all but some entries."""
        kept = np.isin(self.named, entries)
        return replace(self, named=self.named[kept], names=self.names[kept])

    def names_of(self, entries: Array) -> Array:
        """Return the names of some entries. One that was never named shows its position."""
        found = located(entries, self.named)
        if (found >= 0).all():
            return self.names[found]
        known = np.append(self.names.astype(object), 0)[found]
        return np.where(found >= 0, known, self.positions_of(entries))

    def positions_of(self, entries: Array) -> Array:
        """Return where some entries stand in the view, or -1 for those that have left it."""
        return located(entries, self.view)

    def entries_of(self, names: Array) -> Array:
        """Return for each salt the entry of each of some names, or -1 where there is none."""
        return np.array([located(digests_of(names, salt), self.digests) for salt in self.salts])

    def take(self, entries: Array) -> "Roster":
        """Return the roster of some entries alone, in their order."""
        found = located(entries, self.named)
        rows = np.arange(len(entries), dtype=np.int32)
        digests = self.digests[entries] if self.salts else rows
        names = self.names[found[found >= 0]]
        return replace(self, digests=digests, named=rows[found >= 0], names=names, view=rows)

    def joined(self, other: "Roster") -> tuple["Roster", Array]:
        """Return the roster with the new rows of the `other`, and the entries that all its get."""
        where = located(other.digests, self.digests)
        if other.salts != self.salts:
            by_name = self.entries_of(other.names).max(axis=0)
            is_free = (where[other.named] < 0) & ~np.isin(by_name, where)
            where[other.named[is_free]] = by_name[is_free]
        is_new = where < 0
        where[is_new] = len(self.digests) + np.arange(is_new.sum())
        named, first = np.unique(np.append(self.named, where[other.named]), return_index=True)
        both = replace(
            self,
            digests=np.append(self.digests, other.digests[is_new]),
            salts=tuple(dict.fromkeys(self.salts + other.salts)),
            are_declared=self.are_declared or other.are_declared,
            named=named,
            names=np.append(self.names, other.names)[first],
            look=self.look or other.look,
        )
        return both, where


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The ranks, as `values`, of a round's rows in some columns of a table of this `width`.

    Those have `names`, if the table has. Of one that `is_sparse`, they are each row's sum and its
    number of entries. The table may later be scaled, rounded or rearranged by column.
    """

    values: Array
    names: tuple[str, ...]
    width: int
    is_sparse: bool

    @classmethod
    def of(cls, X: Matrix, schema: Schema) -> "Landmarks":
        """Keep the columns that tell the most of the rows `X` apart."""
        table = _dense(X)
        variety = [len(np.unique(column)) for column in _glance(table).T]
        chosen = np.argsort(np.negative(variety), kind="stable")[:_COLUMNS]
        names = () if issparse(X) or not schema.names else tuple(schema.names[j] for j in chosen)
        return cls(ranks_of(table[:, chosen]), names, X.shape[1], issparse(X))

    def take(self, index: Array) -> "Landmarks":
        """Return the landmarks of some of the rows."""
        return replace(self, values=self.values[index])

    def are_missing_in(self, X: Matrix, schema: Schema) -> bool:
        """Tell whether these very rows should hold the columns, but lack most, in this order."""
        if issparse(X) != self.is_sparse or not len(self.values):
            return False
        expected = np.full(self.values.shape[1], X.shape[1] == self.width)
        expected |= np.isin(self.names, schema.names or ()) if self.names else False
        landmarks = self.values[:, expected]
        table = _dense(X)
        likeness = _directions(landmarks).T @ _directions(table)
        likest = np.abs(likeness).argmax(axis=1)
        found = [
            _rises_with(landmark, np.sign(likeness[i, j]) * table[:, j])
            for i, (landmark, j) in enumerate(zip(landmarks.T, likest, strict=True))
        ]
        return 2 * sum(found) < len(found)


def contradict(
    landmarks: Sequence[tuple[Array, Landmarks]], X: Matrix | Partitions, schema: Schema
) -> bool:
    """Tell whether a table has other values in some rows than the landmarks of those rows."""
    rows = np.unique(np.concatenate([np.arange(0), *(own for own, _ in landmarks)]))
    if not len(rows):
        return False
    some = X[rows]  # one pass, if the table is on a cluster
    return any(
        each.are_missing_in(some[np.searchsorted(rows, own)], schema) for own, each in landmarks
    )


def ranks_of(table: Array) -> Array:
    """Return how many values of its column lie below each cell, and NaN for a gap."""
    below = [np.searchsorted(np.sort(column), column) for column in table.T]
    return np.where(np.isnan(table), np.nan, np.reshape(below, table.shape[::-1]).T)


def _directions(table: Array) -> Array:
    """Return each column's ranks at a glance, centred and of unit length."""
    table = _glance(table)
    ranks = np.nan_to_num(ranks_of(table), nan=len(table))
    ranks -= ranks.mean(axis=0)
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1)


def _dense(X: Matrix) -> Array:
    return np.column_stack([X.sum(axis=1), (X != 0).sum(axis=1)]) if issparse(X) else X


def _glance(table: Array) -> Array:
    return table[:: 1 + len(table) // _GLANCE]


def _rises_with(first: Array, second: Array) -> bool:
    """Tell whether some order of the rows sorts both columns, but for their gaps and rounding."""
    known = ~np.isnan(first + second)
    first = first[known].astype(np.float32)
    second = second[known]
    steps = np.diff(second[np.lexsort((second, first))])
    return bool((steps >= -_ROUNDING * np.abs(second).max(initial=0)).all())
