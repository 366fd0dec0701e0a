"""The columns that a model was fitted on, by which all later rows are read."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix, Source, TableMatrix, check_stable, is_dask, issparse
from ..errors import InputError
from ..partitions import ENOUGH_ROWS, DaskCollection, Partitions, Parts, is_dask_frame
from ..validation import as_array, check_finite, check_matrix, check_shape, check_width
from . import quantities, text
from .cells import Block, Cells, folded
from .column import Column
from .containers import Label, Table, TableLike, label_of, table_in, table_of_matrix

#: A table may have so many cells, which take 8 GB as numbers.
MOST_CELLS = 1_000_000_000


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
        return all(column.kind == "number" and not column.strange for column in self.columns or ())

    @property
    def has_codes(self) -> bool:
        """Whether some column's numbers only stand for its levels, dates or text."""
        return any(column.kind != "number" for column in self.columns or ())

    @cached_property
    def labels(self) -> tuple[Label, ...] | None:
        """What the columns are called, in text or not."""
        return tuple(c.label for c in self.columns or () if c.label is not None) or self.names

    def label(self, position: int) -> Label:
        """Return a column's name, or else its position."""
        return self.labels[position] if self.labels else int(position)

    def position(self, column: Label) -> int:
        """Return where the argument `column` is, given by its name or position."""
        if self.labels and column in self.labels:
            return self.labels.index(column)
        if isinstance(column, int | np.integer) and 0 <= column < self.count:
            return int(column)
        choices = _some(self.labels) if self.labels else f"0 to {self.count - 1}"
        raise InputError(f"column={column!r} is not one of the model's. Choose from {choices}.")

    def column(self, position: int) -> Column:
        """Return what is known of a column."""
        return self.columns[position] if self.columns else Column(None, "number")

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
            j: text.read(Cells.of("", texts.get(j, [""] * count)), each.vocabularies).terms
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
            check_stable(name, X)
            labels = tuple(map(label_of, X.columns))
            names_alone = table_of_matrix(np.empty((0, len(labels))), labels)
            matched(names_alone, self.labels, self.count, name, reader)  # it refuses a missing one
            read = partial(self.read, name=name, reader=reader, guard=guard)
            # Like a Dask array, it gives a lazy result wherever rows are scored.
            return cast(Matrix, Partitions(Parts(X), read, self.count))
        if (table := table_in(name, X, self.labels or ())) is not None:
            return self._numbers(matched(table, self.labels, self.count, name, reader), name, guard)
        if self.is_plain:
            return check_width(name, check_matrix(name, X), self.count, reader)
        return self._from_codes(X, name, reader)

    def _numbers(self, table: Table, name: str, guard: bool) -> Array:
        cells = _cells(name, table, self.labels)
        if self.columns:
            blocks = map(partial(Column.read, is_guarded=guard), self.columns, cells)
            return _matrix(table, blocks, self.has_codes)
        matrix = _matrix(table, (quantities.read(each, "number") for each in cells))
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
        as_number = partial(replace, kind="number")
        columns = tuple(c if c.kind == "category" else as_number(c) for c in self.columns or ())
        return np.asarray(replace(self, columns=columns)._numbers(table, name, guard=False))


def read_table(
    name: str, X: TableLike | Table, marked: Array | None = None, texts: Sequence[Label] = ()
) -> tuple[Schema, Matrix]:
    """Learn the schema of training rows, and return it with the rows as it reads them.

    The guard for batches learns from which rows are `marked`. The columns in `texts` are text.
    """
    if (table := table_in(name, X)) is None:
        matrix = check_matrix(name, X)
        _check_arguments(name, matrix.shape[0], (), marked, texts)
        return Schema(matrix.shape[1]), matrix
    labels = table.labels or range(table.shape[1])
    _check_arguments(name, table.n_rows, labels, marked, texts)
    marks = np.zeros(table.n_rows, dtype=bool) if marked is None else marked
    columns = []

    def learn(label: Label, cells: Cells) -> Block:
        is_text = label in list(texts)
        column, block = Column.fit(label if table.labels else None, cells, marks, is_text)
        columns.append(column)
        return block

    matrix = _matrix(table, map(learn, labels, _cells(name, table, labels)))
    names = tuple(label for label in labels if isinstance(label, str))
    return Schema(len(columns), names if names == labels else None, tuple(columns)), matrix


def read_partitions(
    name: str, X: DaskCollection, marked: Array, texts: Sequence[Label] = ()
) -> tuple[Schema, Partitions]:
    """Learn the schema of a Dask collection from some of its `marked` rows and some others."""
    parts = Parts(X if is_dask_frame(X) else check_matrix(name, X))
    _check_arguments(name, sum(parts.lengths), marked=marked, labels=(), texts=())
    rng = np.random.default_rng(0)
    sides = map(np.flatnonzero, (marked, ~marked))
    drawn = [rng.choice(side, min(len(side), ENOUGH_ROWS), replace=False) for side in sides]
    surveyed = np.sort(np.concatenate(drawn))
    schema, _ = read_table(name, parts.take(surveyed), marked[surveyed], texts)
    return schema, Partitions(parts, partial(schema.read, name=name, guard=False), schema.count)


def matched(
    table: Table, labels: Sequence[Label] | None, count: int, name: str, reader: str
) -> Table:
    """Return the columns of a table that have these `labels`; by position if either has none.

    A column may differ from its label in case or spaces, if it is the only one that could be meant.
    """
    if not (labels and table.labels) or _is_numbered(labels, table.labels):
        return check_width(name, table, count, reader)
    position = {label: j for j, label in enumerate(table.labels)}
    missing = [label for label in labels if label not in position]
    spare = sorted(position.keys() - labels, key=position.__getitem__)
    for label in missing.copy():
        offers = [each for each in spare if folded(str(each)) == folded(str(label))]
        rivals = [each for each in missing if folded(str(each)) == folded(str(label))]
        if len(offers) == len(rivals) == 1:
            position[label] = position[offers[0]]
            missing.remove(label)
            spare.remove(offers[0])
        elif offers:
            raise InputError(
                f"{name} has {_some(offers)} where the training rows had {_some(rivals)}, so it is "
                "not clear which is which. Name the columns exactly as in training."
            )
    if missing:
        raise InputError(
            f"{name} lacks the column{'s' if len(missing) > 1 else ''} {_some(missing)}, which "
            f"{reader} needs{f'; it has {_some(spare)} instead' if spare else ''}. Columns are "
            "matched by name: add or rename them."
        )
    return table.columns([position[label] for label in labels])


def _is_numbered(wanted: Sequence[Label], found: Sequence[Label]) -> bool:
    """Tell whether one side has only the numbers that a frame gets when it is given no names."""
    counted = [tuple(labels) == tuple(range(len(labels))) for labels in (wanted, found)]
    return any(counted) and not set(map(str, wanted)) & set(map(str, found))


def _check_arguments(
    name: str, n_rows: int, labels: Sequence[Label], marked: Array | None, texts: Sequence[Label]
) -> None:
    if marked is not None and len(marked) != n_rows:
        raise InputError(f"y has {len(marked)} labels, but {name} has {n_rows} rows.")
    if isinstance(texts, str) or not np.iterable(texts):
        raise InputError(f"text_columns must be a list of names, as in [{texts!r}].")
    if unknown := [each for each in texts if each not in labels]:
        raise InputError(
            f"text_columns names {_some(unknown)}, but the columns of X are "
            f"{_some(labels) or 'bare numbers'}. Name columns of a data frame."
        )


def _cells(name: str, table: Table, labels: Sequence[Label] | None) -> Iterator[Cells]:
    """Return the columns of a table one at a time, unless it is too large."""
    if (size := math.prod(table.shape)) > MOST_CELLS:
        raise InputError(
            f"{name} has {size:,} cells, and the limit for a table is {MOST_CELLS:,}. Fit on a "
            "sample of the rows, and score the others in batches."
        )
    places = (f"{name}, column {label!r}," for label in labels or range(table.shape[1]))
    return map(Cells, places, table.vectors)


def _matrix(table: Table, blocks: Iterable[Block], has_codes: bool = False) -> Array:
    """Return the blocks of a table's columns together. Only floats need no record of its cells."""
    numbers = np.empty(table.shape)
    terms = {}
    for j, block in enumerate(blocks):
        numbers[:, j] = block.values
        if block.terms is not None:
            terms[j] = block.terms
    if all(vector.kind == "f" for vector in table.vectors) and not has_codes:
        return numbers
    cells = Table(table.labels, table.vectors, table.n_rows)
    return TableMatrix.of(numbers, Source(cells, terms), np.arange(table.n_rows))


def _some(labels: Sequence[Label]) -> str:
    shown = ", ".join(f"{label!r:.60}" for label in labels[:5])
    return f"{shown}, ..." if len(labels) > 5 else shown
