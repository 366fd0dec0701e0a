"""The columns that a model was fitted on, by which all later rows are read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix, Source, TableMatrix, check_stable, is_dask, issparse
from ..errors import InputError
from ..partitions import ENOUGH_ROWS, DaskCollection, Partitions, Parts, is_dask_frame
from ..validation import as_array, check_finite, check_matrix, check_shape, check_width
from .cells import Cells, folded
from .column import Block, Column
from .containers import Label, Table, TableLike, label_of, table_in, table_of_matrix
from .quantities import Quantities
from .text import read_terms

#: A table may have so many cells, which take 8 GB as numbers.
MOST_CELLS = 1_000_000_000
_NUMBERS = Column(None, "number")


@dataclass(frozen=True)
class Schema:
    """How many columns there are, their `names` if all are text, and what each holds.

    A bare matrix has no `columns`, and takes finite numbers alone.
    Print a schema to see how each column is read.
    """

    count: int
    names: tuple[str, ...] | None = None
    columns: tuple[Column, ...] | None = None

    def __post_init__(self) -> None:
        if any(part and len(part) != self.count for part in (self.names, self.columns)):
            raise InputError("names and columns must have one entry for each column.")

    @property
    def is_plain(self) -> bool:
        """Whether rows are read as finite numbers, which need no encoding."""
        return all(column.is_plain for column in self.columns or ())

    @property
    def has_codes(self) -> bool:
        """Whether some column's numbers only stand for its levels, dates or text."""
        return any(column.kind != "number" for column in self.columns or ())

    @cached_property
    def labels(self) -> tuple[Label, ...] | None:
        """What the columns are called, in text or not."""
        if self.columns and self.columns[0].label is not None:
            return tuple(c.label for c in self.columns if c.label is not None)
        return self.names

    def label(self, position: int) -> Label:
        """Return a column's name, or else its position."""
        return self.labels[position] if self.labels else int(position)

    def position(self, column: Label) -> int:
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

    def __str__(self) -> str:
        if not self.columns:
            return f"{self.count:,} columns of numbers"
        names = [str(self.label(j)) for j in range(self.count)]
        width = max(map(len, names))
        return "\n".join(f"{n:<{width}}  {c}" for n, c in zip(names, self.columns, strict=True))

    __repr__ = __str__

    def typical_rows(self, count: int, texts: Mapping[int, Sequence[str]]) -> Matrix:
        """Return rows of typical values. Their text is empty, unless `texts` has it by column."""
        if not self.columns:
            return sparse.csr_array((count, self.count))
        typical = [each.codes[0] if each.levels else each.typical for each in self.columns]
        terms = {
            j: read_terms(
                "", Cells.of("", np.array(texts.get(j, [""] * count), object)), each.vocabularies
            )
            for j, each in enumerate(self.columns)
            if each.kind == "text"
        }
        return TableMatrix.of(np.tile(typical, (count, 1)), Source(None, terms), np.arange(count))

    def read(
        self, X: TableLike | Table, name: str = "X", reader: str = "the model", guard: bool = True
    ) -> Matrix:
        """Return the argument `name` as one number a cell, with these columns in their order.

        With the `guard`, a table is refused if one of its columns cannot be the fitted one.
        """
        if is_dask_frame(X):
            # Like a Dask array, it gives a lazy result wherever rows are scored.
            return cast(Matrix, self._lazily(X, name, reader, guard))
        if (table := table_in(name, X, self.labels or ())) is not None:
            return self._numbers(matched(table, self.labels, self.count, name, reader), name, guard)
        if self.is_plain:
            return check_width(name, check_matrix(name, X), self.count, reader)
        return self._from_codes(X, name, reader)

    def _lazily(self, frame: DaskCollection, name: str, reader: str, guard: bool) -> Partitions:
        check_stable(name, frame)
        labels = tuple(map(label_of, frame.columns))
        names_alone = table_of_matrix(np.empty((0, len(labels))), labels)
        matched(names_alone, self.labels, self.count, name, reader)  # a missing column is an error
        read = partial(self.read, name=name, reader=reader, guard=guard)
        return Partitions(Parts(frame), read, self.count)

    def _numbers(self, table: Table, name: str, guard: bool) -> Array:
        def block(j: int) -> Block:
            where = _where(name, self.label(j))
            vector = table.vectors[j]
            if self.columns:
                return self.columns[j].read(where, vector, guard)
            return Block(Quantities.of(where, vector, "number").values)

        matrix = _matrix(name, table, block, self.has_codes)
        if not self.columns:
            check_finite(name, matrix, self.labels)
        return matrix

    def _from_codes(self, X: object, name: str, reader: str) -> Array:
        """Read a matrix such as `PUData` holds, with codes for levels and days for dates."""
        if is_dask(X) or any(column.kind == "text" for column in self.columns or ()):
            raise InputError(
                f"{name} is a matrix of numbers, but {reader} was fitted on a table with text, "
                "dates or gaps. Pass a table with the same columns."
            )
        matrix = X.toarray() if issparse(X) else as_array(name, X)
        check_shape(name, matrix.shape)
        table = table_of_matrix(check_width(name, matrix, self.count, reader))
        columns = (
            c if c.kind == "category" else replace(c, kind="number", unit="")
            for c in self.columns or ()
        )
        return np.asarray(replace(self, columns=tuple(columns))._numbers(table, name, False))


def read_table(
    name: str, X: TableLike | Table, marked: Array | None = None, texts: Sequence[Label] = ()
) -> tuple[Schema, Matrix]:
    """Learn the schema of training rows, and return it with the rows as it reads them.

    The guard for batches learns from which rows are `marked`. The columns in `texts` are text.
    """
    if (table := table_in(name, X)) is None:
        matrix = check_matrix(name, X)
        _check_marks(name, matrix.shape[0], marked)
        _positions(texts, ())
        return Schema(matrix.shape[1]), matrix
    marks = _check_marks(name, table.n_rows, marked)
    labels = table.labels
    columns = []
    declared = _positions(texts, labels or range(table.shape[1]))

    def block(j: int) -> Block:
        where = _where(name, labels[j] if labels else j)
        label = labels[j] if labels else None
        column, found = Column.fit(where, label, table.vectors[j], marks, j in declared)
        columns.append(column)
        return found

    matrix = _matrix(name, table, block)
    names = tuple(label for label in labels or () if isinstance(label, str))
    return Schema(len(columns), names if names == labels else None, tuple(columns)), matrix


def read_partitions(
    name: str, X: DaskCollection, marked: Array, texts: Sequence[Label] = ()
) -> tuple[Schema, Partitions]:
    """Learn the schema of a Dask collection from some of its `marked` rows and some others."""
    parts = Parts(X if is_dask_frame(X) else check_matrix(name, X))
    _check_marks(name, sum(parts.lengths), marked)
    rng = np.random.default_rng(0)
    sides = map(np.flatnonzero, (marked, ~marked))
    drawn = [rng.choice(side, min(len(side), ENOUGH_ROWS), replace=False) for side in sides]
    surveyed = np.sort(np.concatenate(drawn))
    schema, _ = read_table(name, parts.take(surveyed), marked[surveyed], texts)
    return schema, Partitions(parts, partial(schema.read, name=name, guard=False), schema.count)


def _check_marks(name: str, n_rows: int, marked: Array | None) -> Array:
    if marked is not None and len(marked) != n_rows:
        raise InputError(f"y has {len(marked)} labels, but {name} has {n_rows} rows.")
    return np.zeros(n_rows, dtype=bool) if marked is None else marked


def _positions(texts: Sequence[Label], labels: Sequence[Label]) -> list[int]:
    """Return where the columns are that the argument `text_columns` names."""
    if isinstance(texts, str) or not np.iterable(texts):
        raise InputError(f"text_columns must be a list of names, as in [{texts!r}].")
    if unknown := [each for each in texts if each not in labels]:
        raise InputError(
            f"text_columns names {_some(unknown)}, but the columns of X are "
            f"{_some(list(labels)) or 'bare numbers'}. Name columns of a data frame."
        )
    return [labels.index(each) for each in texts]


def _matrix(
    name: str, table: Table, block_of: Callable[[int], Block], has_codes: bool = False
) -> Array:
    """Return the blocks of a table's columns together. Only floats need no record of its cells."""
    n_rows, n_columns = table.shape
    if n_rows * n_columns > MOST_CELLS:
        raise InputError(
            f"{name} has {n_rows * n_columns:,} cells, and the limit for a table is "
            f"{MOST_CELLS:,}. Fit on a sample of the rows, and score the others in batches."
        )
    numbers = np.empty(table.shape)
    terms = dict[int, sparse.csr_array]()
    for j in range(n_columns):
        numbers[:, j], own = block_of(j)
        terms |= {} if own is None else {j: own}
    if all(vector.kind == "f" for vector in table.vectors) and not has_codes:
        return numbers
    cells = Table(table.labels, table.vectors, n_rows)
    return TableMatrix.of(numbers, Source(cells, terms), np.arange(n_rows))


def matched(
    table: Table, labels: Sequence[Label] | None, count: int, name: str, reader: str
) -> Table:
    """Return the columns of a table that have these `labels`; by position if either has none."""
    if not (labels and table.labels) or _is_numbered(labels, table.labels):
        return check_width(name, table, count, reader)
    exact = {label: j for j, label in enumerate(table.labels)}
    found = [
        exact[label] if label in exact else _loosely(label, table, labels, name) for label in labels
    ]
    if missing := [label for label, j in zip(labels, found, strict=True) if j < 0]:
        others = [label for label, j in exact.items() if j not in found]
        raise InputError(
            f"{name} lacks the column{'s' * (len(missing) > 1)} {_some(missing)}, which {reader} "
            f"needs{f'; it has {_some(others)} instead' if others else ''}. Columns are matched by "
            "name: add or rename them."
        )
    return table.columns(found)


def _loosely(label: Label, table: Table, wanted: Sequence[Label], name: str) -> int:
    """Return where the one column is that differs from `label` in case or spaces, or else −1."""
    given = table.labels or ()
    key = folded(str(label))
    offers = [each for each in given if each not in wanted and folded(str(each)) == key]
    rivals = [each for each in wanted if each not in given and folded(str(each)) == key]
    if offers and len(offers) + len(rivals) > 2:
        raise InputError(
            f"{name} has {_some(offers)} where the training rows had {_some(rivals)}, so it is not "
            "clear which is which. Name the columns exactly as in training."
        )
    return given.index(offers[0]) if offers else -1


def _is_numbered(wanted: Sequence[Label], found: Sequence[Label]) -> bool:
    """Tell whether one side has only the numbers that a frame gets when it is given no names."""
    counted = [tuple(labels) == tuple(range(len(labels))) for labels in (wanted, found)]
    return any(counted) and not set(map(str, wanted)) & set(map(str, found))


def _some(labels: list[Label]) -> str:
    return ", ".join(f"{label!r:.60}" for label in labels[:5]) + ", ..." * (len(labels) > 5)


def _where(name: str, label: Label) -> str:
    return f"{name}, column {label!r},"
