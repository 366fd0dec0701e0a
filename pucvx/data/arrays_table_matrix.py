"""A table as one number a cell, with what no number can hold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .errors import InputError


class Source(NamedTuple):
    """The `Table` as it came, and the sparse block of `terms` of each column of text."""

    table: object
    terms: Mapping[int, sparse.csr_array]


class TableMatrix(np.ndarray):
    """A matrix whose rows were read from the `rows` of a `source`.

    Like the mask of a masked array, the source follows a selection of rows. Any other operation
    gives an array without it, and none may write to it, so its numbers are those of its cells.
    """

    source: Source | None = None
    rows: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, source: Source | None, rows: np.ndarray) -> "TableMatrix":
        """Return a view of the `numbers` that knows where they came from."""
        matrix = numbers.view(cls)
        if source is not None:
            matrix.flags.writeable = False
        matrix.source, matrix.rows = source, rows
        return matrix

    def __getitem__(self, index: object) -> np.ndarray:  # type: ignore[override]
        numbers = np.asarray(self)[index]  # type: ignore[call-overload]
        if self.source is None or isinstance(index, tuple) or np.ndim(numbers) != 2:
            return numbers
        return self.of(numbers, self.source, self.rows[index])  # type: ignore[call-overload]

    def __array_wrap__(self, array: np.ndarray, _: object = None, scalar: bool = False) -> object:  # type: ignore[override]
        return array[()] if scalar else np.asarray(array)

    def __reduce__(self) -> tuple[object, ...]:
        return self.of, (np.asarray(self), self.source, getattr(self, "rows", None))

    def __deepcopy__(self, _: object) -> "TableMatrix":
        return self.of(np.array(self), self.source, getattr(self, "rows", np.arange(0)))

    def above(self, others: Sequence[np.ndarray]) -> np.ndarray:
        """Return these rows, followed by some others."""
        numbers = np.concatenate([np.asarray(each) for each in (self, *others)])
        parts = [each for each in others if getattr(each, "source", None) is self.source]
        if self.source is None or len(parts) < len(others):
            return numbers
        rows = np.concatenate([each.rows for each in (self, *parts)])  # type: ignore[attr-defined]
        return self.of(numbers, self.source, rows)


def text_columns(X: object) -> list[int]:
    """Return the positions of the columns that have a block of terms."""
    return list(X.source.terms) if isinstance(X, TableMatrix) and X.source else []


def terms_of(X: object, column: int) -> sparse.csr_array:
    """Return the block of terms of a column of text."""
    if not (isinstance(X, TableMatrix) and X.source and column in X.source.terms):
        raise InputError(
            f"The rows are a matrix of numbers, which cannot hold the text of column {column}. "
            "Pass the table itself."
        )
    return X.source.terms[column][X.rows]
