"""The columns of whatever holds a table. No data-frame library is imported for it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array, is_dask
from ..errors import InputError
from ..matrices import as_array, check_shape


class Shaped(Protocol):
    """A data frame of any library, a sparse matrix or a Dask array."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of columns."""


#: Whatever a user may pass as rows.
TableLike: TypeAlias = ArrayLike | Shaped | Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False)
class Table:
    """A vector for each column, and their `labels` if they have any.

    `declared` tells which columns the container itself types as categories.
    """

    labels: tuple[str | int, ...] | None
    vectors: tuple[Array, ...]
    declared: tuple[bool, ...]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.vectors[0]), len(self.vectors)

    def rows(self, index: Any) -> "Table":
        """Return a copy of some rows."""
        return replace(self, vectors=tuple(vector[index] for vector in self.vectors))

    def columns(self, positions: Sequence[int]) -> "Table":
        """Return some columns."""
        labels = self.labels and tuple(self.labels[i] for i in positions)
        vectors, declared = zip(
            *((self.vectors[i], self.declared[i]) for i in positions), strict=True
        )
        return Table(labels, vectors, declared)

    def above(self, other: "Table") -> "Table":
        """Return the rows of this table, followed by those of one with the same columns."""
        vectors = tuple(map(_joined, self.vectors, other.vectors))
        return Table(
            self.labels or other.labels, vectors, tuple(map(max, self.declared, other.declared))
        )

    def objects(self) -> Array:
        """Return the cells as they came, in a matrix of objects."""
        return np.column_stack([_as_objects(vector) for vector in self.vectors])


def table_in(name: str, X: Any) -> Table | None:
    """Return the table that the argument `name` holds, or None for a bare matrix of numbers."""
    if isinstance(X, Table):
        return X
    if is_dask(X) or sparse.issparse(X):
        return None
    if (named := _named_columns(name, X)) is not None:
        return _frame(name, named)
    array = X if np.ma.is_masked(X) else as_array(name, X)
    if array.dtype.kind in "biufc" and not np.ma.is_masked(array):
        return None
    check_shape(name, array.shape)
    return Table(None, tuple(map(vector_of, array.T)), (False,) * array.shape[1])


def table_of_matrix(matrix: Array) -> Table:
    """Return a bare matrix as a table."""
    return Table(None, tuple(matrix.T), (False,) * matrix.shape[1])


def vector_of(column: Any) -> Array:
    """Return one column as a NumPy vector, with None in its masked cells."""
    if np.ma.isMaskedArray(column) and column.mask.any():
        return np.where(column.mask, np.array(None), _as_objects(column.data))
    if "dictionary" in _type_name(column) and hasattr(column, "to_pylist"):
        return np.array(column.to_pylist(), dtype=object)  # as an array, its nulls become a level
    return np.asarray(column)


def _named_columns(name: str, X: Any) -> list[tuple[Any, Any]] | None:
    if hasattr(X, "column_names") and hasattr(X, "column"):  # Arrow
        return [(label, X.column(i)) for i, label in enumerate(X.column_names)]
    if hasattr(X, "collect") and hasattr(X, "collect_schema"):
        raise InputError(f"{name} is a lazy frame. Call .collect() on it first.")
    if hasattr(X, "get_columns"):  # polars
        return [(column.name, column) for column in X.get_columns()]
    if isinstance(X, Mapping) or (hasattr(X, "columns") and hasattr(X, "items")):
        return list(X.items())
    if fields := getattr(getattr(X, "dtype", None), "names", None):
        return [(field, X[field]) for field in fields]
    return None


def _frame(name: str, named: list[tuple[Any, Any]]) -> Table:
    labels = tuple(int(k) if isinstance(k, int | np.integer) else str(k) for k, _ in named)
    vectors = tuple(vector_of(column) for _, column in named)
    for label, vector in zip(labels, vectors, strict=True):
        if vector.ndim != 1 or len(vector) != len(vectors[0]):
            raise InputError(
                f"{name}, column {label!r}, has shape {vector.shape}. Give every column one value "
                "a row."
            )
    check_shape(name, (len(vectors[0]) if vectors else 1, len(vectors)))
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise InputError(f"{name} has {count} columns named {label!r}. Rename or drop the others.")
    for separator in ";\t|" if len(labels) == 1 else "":
        if separator in str(label) and separator in str(vectors[0][0]):
            raise InputError(
                f"{name} has the one column {label!r:.60}, whose fields were not split. Read the "
                f"file again with {separator!r} as its separator."
            )
    declared = (_type_name(c).startswith(("categor", "dictionary", "enum")) for _, c in named)
    return Table(labels, vectors, tuple(declared))


def _type_name(column: Any) -> str:
    return str(getattr(column, "dtype", getattr(column, "type", ""))).lower()


def _as_objects(vector: Array) -> Array:
    if vector.dtype.kind in "mM":  # nanoseconds would turn into integers
        vector = vector.astype(f"{vector.dtype.kind}8[us]")
    return vector.astype(object)


def _joined(first: Array, second: Array) -> Array:
    kinds = {first.dtype.kind, second.dtype.kind}
    if len(kinds) == 1 or kinds <= set("biuf"):
        return np.concatenate([first, second])
    return np.concatenate([_as_objects(first), _as_objects(second)])
