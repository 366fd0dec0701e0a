"""What is remembered of the table that checks belong to. Only the rows to check are named.

`Keys` recognise the table by its index, and `Landmarks` by the order of some of its values.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array, Matrix, issparse
from ..data.labels import positions_of
from ..data.partitions import Partitions
from ..data.tables.schema import Schema

#: So many columns are kept, and a majority decides: a mended cell does not make another table.
_COLUMNS = 3
#: So many rows show which columns vary most, and which is most like a landmark.
_GLANCE = 200
#: A column may have been saved in single precision since, which moves it by this share.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Identity:
    """The table's pandas index as `keys`, the `landmarks` of each round, and a `guess` a row.

    The guess at a row's label was made before any verdict, and `sampling` is as it was stated then.
    """

    keys: "Keys | None" = None
    landmarks: "tuple[Landmarks, ...]" = ()
    guess: Array | None = None
    sampling: str | None = None

    @classmethod
    def of(
        cls, X: Matrix | Partitions, schema: Schema, index: Array | None, rows: Array, sampling: str
    ) -> "Identity":
        """Return what a round that is to check some `rows` remembers of its table."""
        keys = None if index is None else Keys.of(index).naming(rows)
        return cls(keys, (Landmarks.of(X, schema, np.sort(rows)),), sampling=sampling)

    def naming(self, rows: Array) -> "Identity":
        """Forget what is known of all but some rows."""
        landmarks = tuple(each.within(rows) for each in self.landmarks)
        return replace(self, keys=self.keys and self.keys.naming(rows), landmarks=landmarks)

    def names_of(self, rows: Array) -> Array:
        """Return the index of some rows, or else their positions."""
        return rows if self.keys is None else self.keys.names_of(rows)

    def take(self, index: Array) -> "Identity":
        """Return what is remembered of some rows."""
        landmarks = tuple(each.take(index) for each in self.landmarks)
        guess = None if self.guess is None else self.guess[index]
        return Identity(self.keys and self.keys.take(index), landmarks, guess, self.sampling)

    def completed_by(self, other: "Identity") -> "Identity":
        """Return this, with what the `other` knows beside it."""
        keys = self.keys or other.keys
        if self.keys and other.keys and other.keys.agree_with(self.keys):
            keys = self.keys.joined(other.keys)
        landmarks = {each.rows.tobytes(): each for each in self.landmarks + other.landmarks}
        guess = other.guess if self.guess is None else self.guess
        return Identity(keys, tuple(landmarks.values()), guess, self.sampling or other.sampling)


@dataclass(frozen=True, eq=False)
class Keys:
    """A table's index: the `names` of some `rows`, and for every row one of the `digests`.

    The `salt` is a digest of all names together. So the same rows have the same salt in any order,
    and no list of digests fits another table. An index that only numbers the rows hides nothing:
    it has no salt, and is its own digests.
    """

    names: Array
    rows: Array
    digests: Array
    salt: str

    @classmethod
    def of(cls, index: Array, salt: str | None = None) -> "Keys":
        """Return the keys of an index, with every row named, and perhaps another table's `salt`."""
        numbers = np.arange(len(index))
        if salt is None:
            is_numbered = index.dtype.kind in "iu" and np.array_equal(np.sort(index), numbers)
            whole = b"" if is_numbered else b"\0".join(sorted(_as_bytes(index)))
            salt = hashlib.blake2b(whole, digest_size=16).hexdigest() if whole else ""
        return cls(index, numbers, _digests(index, salt), salt)

    def naming(self, rows: Array) -> "Keys":
        """Forget the names of all but some rows."""
        kept = np.isin(self.rows, rows)
        return replace(self, names=self.names[kept], rows=self.rows[kept])

    def names_of(self, rows: Array) -> Array:
        """Return the names of some rows, with None for one whose name was never given."""
        if not self.salt:
            return self.digests[rows]
        if (found := positions_of(rows, self.rows)) is not None:
            return self.names[found]
        known = dict(zip(self.rows.tolist(), self.names.tolist(), strict=True))
        return np.array([known.get(row) for row in rows.tolist()], dtype=object)

    def take(self, index: Array) -> "Keys":
        """Return the keys of some rows."""
        rows = np.flatnonzero(np.isin(index, self.rows))
        names = self.names[np.searchsorted(self.rows, index[rows])]
        return Keys(names, rows, self.digests[index], self.salt)

    def joined(self, other: "Keys") -> "Keys":
        """Return these keys, with the names that another copy of them has too."""
        rows, first = np.unique(np.append(self.rows, other.rows), return_index=True)
        return replace(self, names=np.append(self.names, other.names)[first], rows=rows)

    def order_of(self, other: "Keys") -> Array | None:
        """Return where each row of the `other` stands here, or None if they name other rows."""
        found = positions_of(other.digests, self.digests) if self.salt == other.salt else None
        if found is not None:
            return found
        return np.arange(len(self.digests)) if self.agree_with(other) else None

    def agree_with(self, other: "Keys") -> bool:
        """Tell whether the rows that are named here have those names in the `other`."""
        return np.array_equal(_digests(self.names, other.salt), other.digests[self.rows])


def _digests(names: Array, salt: str) -> Array:
    if not salt:
        return names
    key = bytes.fromhex(salt)
    each = (hashlib.blake2b(name, digest_size=8, key=key).digest() for name in _as_bytes(names))
    return np.frombuffer(b"".join(each), dtype="<i8")


def _as_bytes(names: Array) -> list[bytes]:
    return [str(name).encode(errors="surrogatepass") for name in names.tolist()]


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
    def of(cls, X: Matrix | Partitions, schema: Schema, rows: Array) -> "Landmarks":
        """Keep the columns that tell the most of these ascending `rows` apart."""
        table = _dense(X[rows])
        is_sparse = issparse(X)
        variety = [len(np.unique(column)) for column in _glance(table).T]
        chosen = np.argsort(np.negative(variety), kind="stable")[:_COLUMNS]
        names = () if is_sparse or not schema.names else tuple(schema.names[j] for j in chosen)
        return cls(_ranks(table[:, chosen]), rows, names, X.shape[1], is_sparse)

    def within(self, rows: Array) -> "Landmarks":
        """Forget all but some rows."""
        if (kept := np.isin(self.rows, rows)).all():
            return self
        return replace(self, values=_ranks(self.values[kept]), rows=self.rows[kept])

    def take(self, index: Array) -> "Landmarks":
        """Return the landmarks of a table of some rows."""
        known = np.flatnonzero(np.isin(index, self.rows))
        values = self.values[np.searchsorted(self.rows, index[known])]
        return replace(self, values=values, rows=known)

    def are_missing_in(self, X: Matrix, schema: Schema) -> bool:
        """Tell whether these very rows should hold the columns, but lack most, in this order."""
        if issparse(X) != self.is_sparse or not len(self.rows):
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


def contradict(landmarks: Sequence[Landmarks], X: Matrix | Partitions, schema: Schema) -> bool:
    """Tell whether a table has other rows where those of some round stood."""
    rows = np.unique(np.concatenate([np.arange(0), *(each.rows for each in landmarks)]))
    if not len(rows):
        return False
    some = X[rows]  # one pass, if the table is on a cluster
    return any(
        each.are_missing_in(some[np.searchsorted(rows, each.rows)], schema) for each in landmarks
    )


def _ranks(table: Array) -> Array:
    """Return how many values of its column lie below each cell, and NaN for a gap."""
    below = [np.searchsorted(np.sort(column), column) for column in table.T]
    return np.where(np.isnan(table), np.nan, np.reshape(below, table.shape[::-1]).T)


def _directions(table: Array) -> Array:
    """Return each column's ranks at a glance, centred and of unit length."""
    table = _glance(table)
    ranks = np.nan_to_num(_ranks(table), nan=len(table))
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
