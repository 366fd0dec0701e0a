"""The columns that a model was fitted on, by which all later rows are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, Matrix, is_dask, to_dense
from ..errors import InputError
from ..matrices import as_array, check_finite, check_matrix, check_shape, check_width
from .cells import folded
from .column import Column
from .containers import Table, table_in, table_of_matrix

_NUMBERS = Column(None, "number")


@dataclass(frozen=True)
class Schema:
    """How many columns there are, their `names` if all are text, and what each holds.

    A bare matrix has no `columns`, and neither has a model from a version-1 file: they take
    finite numbers alone. A `raw` schema hands on the cells as they are, to a user's transformer.
    """

    count: int
    names: tuple[str, ...] | None = None
    columns: tuple[Column, ...] | None = None
    raw: bool = False

    def __post_init__(self) -> None:
        if any(part and len(part) != self.count for part in (self.names, self.columns)):
            raise InputError("names and columns must have one entry for each column.")

    @property
    def is_plain(self) -> bool:
        """Whether rows are read as finite numbers, which need no encoding."""
        return all(column.is_plain for column in self.columns or ())

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """What the columns are called, in text or not."""
        if self.columns and self.columns[0].label is not None:
            return tuple(column.label for column in self.columns)
        return self.names

    def label(self, position: int) -> Any:
        """Return a column's name, or else its position."""
        return self.labels[position] if self.labels else int(position)

    def position(self, column: Any) -> int:
        """Return where the argument `column` is, given by its name or position."""
        if column in (self.labels or ()):
            return (self.labels or ()).index(column)
        if isinstance(column, int | np.integer) and 0 <= column < self.count:
            return int(column)
        choices = _some(list(self.labels)) if self.labels else f"0 to {self.count - 1}"
        raise InputError(f"column={column!r} is not one of the model's. Choose from {choices}.")

    def column(self, position: int) -> Column:
        """Return what is known of a column."""
        return self.columns[position] if self.columns else _NUMBERS

    def read(self, X: Any, name: str = "X", reader: str = "the model") -> Matrix:
        """Return the argument `name` as one number a cell, with these columns in their order."""
        if (table := table_in(name, X)) is not None:
            table = matched(table, self.labels, self.count, name, reader)
            return table.objects() if self.raw else self._numbers(table, name)
        if self.is_plain:
            return check_width(name, check_matrix(name, X), self.count, reader)
        return self._from_codes(X, name, reader)

    def _numbers(self, table: Table, name: str) -> Array:
        matrix = np.empty(table.shape)
        for j, vector in enumerate(table.vectors):
            where = _where(name, self.label(j))
            read = self.columns[j].read if self.columns else _NUMBERS.quantities
            matrix[:, j] = read(where, vector)
        if not self.columns:
            check_finite(name, matrix, self.labels)
        return matrix

    def _from_codes(self, X: Any, name: str, reader: str) -> Array:
        """Read a matrix such as `PUData` holds, with codes for levels and days for dates."""
        if is_dask(X) or self.raw:
            raise InputError(
                f"{name} is a matrix of numbers, but {reader} was fitted on a table with text, "
                "dates or gaps. Pass a table in memory, with the same columns."
            )
        matrix = to_dense(X) if hasattr(X, "toarray") else as_array(name, X)
        check_shape(name, matrix.shape)
        table = table_of_matrix(check_width(name, matrix, self.count, reader))
        columns = (
            c if c.kind == "category" else replace(c, kind="number", unit="")
            for c in self.columns or ()
        )
        return replace(self, columns=tuple(columns))._numbers(table, name)


def read_table(name: str, X: Any) -> tuple[Schema, Matrix]:
    """Learn the schema of training rows, and return it with the rows as it reads them."""
    if (table := table_in(name, X)) is None:
        matrix = check_matrix(name, X)
        return Schema(matrix.shape[1]), matrix
    matrix, columns = np.empty(table.shape), []
    for j, (vector, declared) in enumerate(zip(table.vectors, table.declared, strict=True)):
        label = table.labels[j] if table.labels else None
        where = _where(name, j if label is None else label)
        column, matrix[:, j] = Column.fit(where, label, vector, declared)
        columns.append(column)
    names: Any = table.labels
    is_text = names and all(isinstance(label, str) for label in names)
    return Schema(len(columns), names if is_text else None, tuple(columns)), matrix


def matched(
    table: Table, labels: Sequence[Any] | None, count: int, name: str, reader: str
) -> Table:
    """Return the columns of a table that have these `labels`; by position if either has none."""
    if not (labels and table.labels) or _is_numbered(labels, table.labels):
        return check_width(name, table, count, reader)
    exact = {label: j for j, label in enumerate(table.labels)}
    wanted = set(labels)
    loose = {folded(str(label)): j for label, j in exact.items() if label not in wanted}
    found = [exact.get(label, loose.get(folded(str(label)), -1)) for label in labels]
    if missing := [label for label, j in zip(labels, found, strict=True) if j < 0]:
        others = [label for label, j in exact.items() if j not in found]
        raise InputError(
            f"{name} lacks the column{'s' * (len(missing) > 1)} {_some(missing)}, which {reader} "
            f"needs{f'; it has {_some(others)} instead' if others else ''}. Columns are matched by "
            "name: add or rename them."
        )
    return table.columns(found)


def _is_numbered(wanted: Sequence[Any], found: Sequence[Any]) -> bool:
    """Tell whether one side has only the numbers that a frame gets when it is given no names."""
    counted = [tuple(labels) == tuple(range(len(labels))) for labels in (wanted, found)]
    return any(counted) and not set(map(str, wanted)) & set(map(str, found))


def _some(labels: list[Any]) -> str:
    return ", ".join(f"{label!r:.60}" for label in labels[:5]) + ", ..." * (len(labels) > 5)


def _where(name: str, label: Any) -> str:
    return f"{name}, column {label!r},"
