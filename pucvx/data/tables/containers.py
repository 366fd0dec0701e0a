"""The columns of whatever holds a table. Data frames of any library are read through narwhals."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, TableMatrix, array_of, is_dask, issparse
from ..errors import InputError, import_extra
from ..validation import Shaped, as_array, check_shape

if TYPE_CHECKING:
    import narwhals as nw
    import pandas as pd

#: Whatever a user may pass as rows.
TableLike: TypeAlias = ArrayLike | Shaped | Mapping[str, ArrayLike] | Sequence[Mapping[str, object]]
#: What a column is called.
Label: TypeAlias = str | int
#: From here on, floats skip integers.
EXACT_INTEGERS = 2**53
#: pandas' types of text and levels.
_LISTED = ("object", "str", "string", "category")


class Vector(NamedTuple):
    """The `values` of a column, whether it `is_declared` to hold categories, and its time `zone`.

    Moments and durations are in microseconds. Those with a zone are in UTC.
    """

    values: Array
    is_declared: bool = False
    zone: str = ""

    @classmethod
    def of(cls, column: "nw.Series | ArrayLike") -> "Vector":
        """Read a series of any library, or a sequence."""
        import narwhals as nw

        # Wrapping a column takes longer than predicting one row, so the commonest kinds are not.
        held = getattr(column, "dtype", None)
        if isinstance(held, np.dtype) and held.kind != "O":
            return cls(in_microseconds(vector_of(column)))
        name = getattr(held, "name", None)
        if name in _LISTED and nw.dependencies.is_pandas_series(column):
            return cls(np.fromiter(column.tolist(), object), name == "category")
        series = nw.from_native(column, series_only=True, pass_through=True)  # type: ignore[call-overload]
        if not isinstance(series, nw.Series):
            return cls(in_microseconds(vector_of(column)))
        dtype = series.dtype
        if zone := getattr(dtype, "time_zone", None) or "":
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        is_wide = isinstance(dtype, (nw.Int128, nw.UInt128, nw.Decimal))
        is_plain = dtype.is_numeric() or isinstance(dtype, (nw.Boolean, nw.Datetime, nw.Duration))
        if dtype.is_integer() and 0 < series.null_count() < len(series):  # floats have the gaps
            is_wide = is_wide or max(-int(series.min()), int(series.max())) > EXACT_INTEGERS
        if is_plain and not is_wide:
            return cls(in_microseconds(series.to_numpy()), zone=zone)
        # By way of a list, text is not padded to its longest cell and no integer is rounded.
        return cls(
            np.fromiter(series.to_list(), object), isinstance(dtype, (nw.Categorical, nw.Enum))
        )

    def above(self, other: "Vector") -> "Vector":
        """Return these values, followed by those of another column."""
        is_declared = self.is_declared or other.is_declared
        kinds = {self.kind, other.kind}
        if (len(kinds) == 1 or kinds <= set("biuf")) and bool(self.zone) == bool(other.zone):
            return Vector(np.concatenate([self.values, other.values]), is_declared, self.zone)
        return Vector(np.concatenate([self.objects(), other.objects()]), is_declared)

    @property
    def kind(self) -> str:
        """NumPy's letter for the type of the values."""
        return self.values.dtype.kind

    def objects(self) -> Array:
        """Return the cells as Python's own values."""
        cells = self.values.astype(object)
        if not self.zone:
            return cells
        return np.array([cell and cell.replace(tzinfo=dt.UTC) for cell in cells], dtype=object)


def vector_of(column: object) -> Array:
    """Return one value a row as a NumPy vector, with None in its masked cells."""
    if isinstance(column, np.ma.MaskedArray) and column.mask.any():
        return np.where(column.mask, np.array(None), in_microseconds(column.data).astype(object))
    if hasattr(column, "to_pylist") and hasattr(getattr(column, "type", None), "index_type"):
        return np.array(column.to_pylist(), dtype=object)  # Arrow would make its nulls a level
    return array_of(column)


def in_microseconds(values: Array) -> Array:
    """Return any moments or durations in microseconds, which hold any year."""
    return values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "mM" else values


@dataclass(frozen=True, eq=False)
class Table:
    """Some columns of `n_rows`, and their `labels` if they have any.

    The `sources` are converted only when they are read, so an unused column may hold anything.
    """

    labels: tuple[Label, ...] | None
    sources: "tuple[Vector | nw.Series | pd.Series, ...]"
    n_rows: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.n_rows, len(self.sources)

    @cached_property
    def vectors(self) -> tuple[Vector, ...]:
        """The values of each column."""
        return tuple(each if isinstance(each, Vector) else Vector.of(each) for each in self.sources)

    def rows(self, index: Array) -> "Table":
        """Return a copy of the rows at some positions."""
        vectors = tuple(each._replace(values=each.values[index]) for each in self.vectors)
        return Table(self.labels, vectors, len(index))

    def columns(self, positions: Sequence[int]) -> "Table":
        """Return some columns."""
        labels = self.labels and tuple(self.labels[j] for j in positions)
        return Table(labels, tuple(self.sources[j] for j in positions), self.n_rows)

    def above(self, other: "Table") -> "Table":
        """Return the rows of this table, followed by those of one with the same columns."""
        vectors = tuple(map(Vector.above, self.vectors, other.vectors))
        return Table(self.labels or other.labels, vectors, self.n_rows + other.n_rows)

    def as_given(self, labels: Sequence[Label] | None) -> "pd.DataFrame | Array":
        """Return a pandas frame with the user's types, or without `labels` a matrix of objects."""
        if labels is None:
            return np.column_stack([vector.objects() for vector in self.vectors])
        pandas = import_extra("pandas", "tables")
        columns = {}
        for label, (values, is_declared, zone) in zip(labels, self.vectors, strict=True):
            series = pandas.Series(values, copy=True).infer_objects()
            series = series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series
            columns[label] = series.astype("category") if is_declared else series
        return pandas.DataFrame(columns)


def table_in(name: str, X: object, wanted: Collection[Label] = ()) -> Table | None:
    """Return the table that the argument `name` holds, or None for a bare matrix of numbers.

    An index that pandas has left among the columns is dropped, unless it is `wanted` by name.
    """
    if isinstance(X, Table):
        return X
    if (table := cells_of(X)) is not None:
        return table
    if is_dask(X) or issparse(X):
        return None
    if (table := _frame_in(name, X) or _records_in(name, X)) is not None:
        index = _index_labels(X, table.labels or ()) - set(wanted)
        kept = [j for j, label in enumerate(table.labels or ()) if label not in index]
        return _checked(name, table.columns(kept))
    array = X if isinstance(X, np.ma.MaskedArray) and X.mask.any() else as_array(name, X)
    if array.dtype.kind in "biufc" and not np.ma.is_masked(array):
        return None
    check_shape(name, array.shape)
    return table_of_matrix(array)


def cells_of(X: object) -> Table | None:
    """Return a copy of the cells that some rows were read from, if they still know them."""
    if isinstance(X, TableMatrix) and X.source and isinstance(X.source.table, Table):
        return X.source.table.rows(X.rows)
    return None


def table_of_matrix(matrix: Array, labels: tuple[Label, ...] | None = None) -> Table:
    """Return a matrix as a table."""
    return Table(labels, tuple(map(Vector.of, matrix.T)), len(matrix))


def _frame_in(name: str, X: object) -> Table | None:
    if isinstance(X, np.ndarray | list | tuple):
        return None
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(X):  # it may have twins, which `_checked` names
        pairs = list(X.items())
        return Table(tuple(label_of(key) for key, _ in pairs), tuple(s for _, s in pairs), len(X))
    try:
        frame = nw.from_native(X, pass_through=True)
        if frame is X and hasattr(X, "column_names"):  # one of Arrow's record batches
            frame = nw.from_arrow(X, backend="pyarrow")  # type: ignore[arg-type]
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"{name} has columns of one name. Rename them. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise InputError(f"{name} is a lazy frame. Call .collect() on it first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    return Table(tuple(map(label_of, frame.columns)), tuple(frame.iter_columns()), len(frame))


def _records_in(name: str, X: object) -> Table | None:
    """Read a mapping of columns, a list of mappings, or an array with named fields."""
    if isinstance(X, np.ndarray) and X.dtype.names:
        X = {field: X[field] for field in X.dtype.names}
    elif isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        keys = dict.fromkeys(key for row in X for key in row)
        X = {key: np.fromiter((row.get(key) for row in X), object) for key in keys}
    if not isinstance(X, Mapping):
        return None
    vectors = tuple(map(Vector.of, X.values()))
    for label, (values, *_) in zip(X, vectors, strict=True):
        if values.ndim != 1 or values.shape != vectors[0].values.shape:
            raise InputError(
                f"{name}, column {label!r}, has shape {values.shape}. Give every column one value "
                "a row."
            )
    return Table(tuple(map(label_of, X)), vectors, len(vectors[0].values) if vectors else 1)


def label_of(key: object) -> Label:
    """Return what a column with this key is called."""
    return int(key) if isinstance(key, int | np.integer) else str(key)


def _index_labels(X: object, labels: Sequence[Label]) -> set[Label]:
    noted = getattr(getattr(X, "schema", None), "pandas_metadata", None)
    index = noted.get("index_columns", ()) if isinstance(noted, dict) else ()
    return {c for c in labels if c in index or re.fullmatch(r"__index_level_\d+__", str(c))}


def _checked(name: str, table: Table) -> Table:
    check_shape(name, table.shape)
    _check_unique(name, labels := table.labels or ())
    for separator in ";\t|" if len(labels) == 1 else "":
        if separator in str(labels[0]) and separator in str(table.vectors[0].values[0]):
            raise InputError(
                f"{name} has the one column {labels[0]!r:.60}, whose fields were not split. Read "
                f"the file again with {separator!r} as its separator."
            )
    return table


def _check_unique(name: str, labels: Sequence[Label]) -> None:
    if len(set(labels)) < len(labels):
        label, count = Counter(labels).most_common(1)[0]
        raise InputError(f"{name} has {count} columns named {label!r}. Rename or drop the others.")
