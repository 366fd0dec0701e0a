"""Fitted maps in which each feature is a function of one column of a table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, ReadOnlyArrays, to_dense
from ..data.arrays_table_matrix import terms_of
from ..data.errors import InputError
from ..data.validation_checks import check_choice

#: The cycles of a date: each one's length, and a New Year or a Monday in days since 1970.
CYCLES = {"year": (365.2425, 0.0), "week": (7.0, 4.0), "day": (1.0, 0.0)}


def part_of(values: Array, part: str) -> Array:
    """Return the "whole" of a column, the "date" of moments, or how far they lie into a cycle."""
    if part not in CYCLES:
        return values if part == "whole" else np.floor(values)
    length, start = CYCLES[part]
    elapsed = (values - start) % length
    return np.round(elapsed, 6) if part == "day" else np.floor(elapsed)


def keys_of(codes: Array) -> Array:
    """Return the codes of levels with infinity for a gap, which unlike NaN is equal to itself."""
    return np.where(np.isnan(codes), np.inf, codes)


@dataclass(frozen=True, eq=False)
class Curves(ReadOnlyArrays):
    """Lines through the rows of `heights` at the `knots`, flat beyond them. A gap is `fill`."""

    column: int
    part: str
    fill: float
    knots: Array
    heights: Array

    def __post_init__(self) -> None:
        check_choice("part", self.part, ("whole", *CYCLES))
        super().__post_init__()

    @property
    def size(self) -> int:
        """The number of features."""
        return self.heights.shape[1]

    def transform(self, values: Array) -> Array:
        """Return the features of the column's values."""
        values = part_of(values, self.part)
        values = np.where(np.isnan(values), self.fill, values)
        return np.array([np.interp(values, self.knots, line) for line in self.heights.T]).T


@dataclass(frozen=True, eq=False)
class Indicators(ReadOnlyArrays):
    """One feature for each of `codes`, which is `height` where the column has it. NaN is a gap."""

    column: int
    codes: Array
    height: float = 1.0

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.codes)

    @cached_property
    def keys(self) -> Array:
        """The codes, in a form that can be compared."""
        return keys_of(self.codes)

    def transform(self, values: Array) -> Array:
        """Return the features of the column's values."""
        return self.height * (self.keys[:, None] == keys_of(values)).T

    def as_sparse(self, values: Array) -> sparse.csr_array:
        """Return the same features, in memory that does not grow with their number."""
        keys, codes = keys_of(values), self.keys
        order = np.argsort(codes)
        nearest = order[np.minimum(np.searchsorted(codes[order], keys), self.size - 1)]
        has = codes[nearest] == keys
        parts = np.full(has.sum(), self.height), nearest[has], np.append(0, np.cumsum(has))
        return sparse.csr_array(parts, (len(keys), self.size))


@dataclass(frozen=True, eq=False)
class Lookup(ReadOnlyArrays):
    """One feature: a height for each of the ascending `codes`, and zero for any other level."""

    column: int
    part: str
    codes: Array
    heights: Array
    size = 1

    def transform(self, values: Array) -> Array:
        """Return the feature of the column's values."""
        values = keys_of(part_of(values, self.part))
        index = np.searchsorted(self.codes, values)
        is_known = np.append(self.codes, np.nan)[index] == values
        return np.where(is_known, np.append(self.heights, 0)[index], 0)[:, None]


@dataclass(frozen=True)
class Terms:
    """The block of a column of text, which has `size` terms."""

    column: int
    size: int


Encoding = Curves | Indicators | Lookup | Terms


@dataclass(frozen=True, eq=False)
class TableMap:
    """The features of some `encodings` side by side, for a table with `n_columns`.

    With `Terms`, or with many levels, it `is_sparse`.
    """

    encodings: tuple[Encoding, ...]
    n_columns: int
    is_sparse: bool = False

    @property
    def size(self) -> int:
        """The number of features."""
        return sum(encoding.size for encoding in self.encodings)

    @property
    def has_terms(self) -> bool:
        """Whether any of the features are the terms of text."""
        return any(isinstance(each, Terms) for each in self.encodings)

    @cached_property
    def sources(self) -> Array:
        """The column behind each feature."""
        sizes = [encoding.size for encoding in self.encodings]
        return np.repeat([encoding.column for encoding in self.encodings], sizes).astype(int)

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows, as a schema has read them."""
        if X.shape[1] != self.n_columns or hasattr(X, "columns"):
            raise InputError(
                f"basis takes a matrix with {self.n_columns} columns, as PUData holds it. For a "
                "table, call the model's own methods."
            )
        columns = np.ascontiguousarray(to_dense(X).T)
        if self.is_sparse:
            blocks = [_sparse_block(each, X, columns[each.column]) for each in self.encodings]
            return sparse.hstack(blocks, format="csr")
        dense = (each for each in self.encodings if not isinstance(each, Terms))
        features = [each.transform(columns[each.column]).T for each in dense]
        return np.concatenate([columns[:0], *features]).T


def _sparse_block(encoding: Encoding, X: Matrix, values: Array) -> sparse.csr_array:
    match encoding:
        case Terms(column):
            return terms_of(X, column)
        case Indicators():
            return encoding.as_sparse(values)
    return sparse.csr_array(encoding.transform(values))
