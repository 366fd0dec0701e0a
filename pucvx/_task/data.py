"""A sample of positives and a sample of unlabeled rows."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix, RowVector, is_dask, read_only, stack_rows, to_dense
from .checks import check_type
from .errors import InputError, import_extra
from .estimate import estimate_in
from .labels import warn_if_shuffled
from .matrices import as_numbers, check_weights
from .rows import Rows
from .tables.containers import Table, table_in, table_of_matrix
from .tables.schema import Schema, matched, read_table

#: Samples with more entries than this (64 MB) are viewed rather than copied.
_COPY_LIMIT = 2**23


@dataclass(frozen=True, init=False, eq=False, repr=False)
class PUData:
    """Known positives, and unlabeled rows drawn from the whole population.

    Parameters
    ----------
    positive, unlabeled : data frame, array-like, sparse matrix or Dask array
        One row a case, with the same columns. They are never changed. A sample over 64 MB
        is not copied, so leave it unchanged while it is in use. The attributes of these names
        hold one number a cell: a date is its days since 1970, and a level of text is a code.
    positive_weight, unlabeled_weight : array-like, optional
        Non-negative row weights, normalised to sum to one within each sample.

    Attributes
    ----------
    marked : ndarray of bool or None
        Under single-sample sampling, which unlabeled rows are also the known positives.

    Examples
    --------
    >>> PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0]])
    PUData(2 positive, 3 unlabeled, 1 features)
    """

    positive: Matrix
    unlabeled: Matrix
    positive_weight: RowVector
    unlabeled_weight: RowVector
    marked: Array | None
    _schema: Schema
    #: The cells of both samples as they came, if they are more than numbers.
    _tables: tuple[Table, Table] | None

    def __init__(
        self,
        positive: Any,
        unlabeled: Any,
        *,
        positive_weight: Any = None,
        unlabeled_weight: Any = None,
    ) -> None:
        schema, (P, U), tables = _read_samples(positive, unlabeled)
        lazy = is_dask(P) or is_dask(U)
        hold = _hold_in_dask if lazy else _hold_in_memory
        P, positive_weight = hold("positive_weight", P, positive_weight)
        U, unlabeled_weight = hold("unlabeled_weight", U, unlabeled_weight)
        vars(self).update(
            positive=P,
            unlabeled=U,
            positive_weight=positive_weight,
            unlabeled_weight=unlabeled_weight,
            marked=None,
            _schema=schema,
            _tables=tables,
        )

    @classmethod
    def from_labels(
        cls,
        X: Any,
        y: Any,
        *,
        sampling: str = "two_sample",
        pos_label: Any = None,
        sample_weight: Any = None,
    ) -> "PUData":
        """Split one table into the two samples.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            One row a case.
        y : array-like
            Two values: one marks the known positives, the other every other row.
        sampling : {"two_sample", "single_sample"}
            With "two_sample", positives and a population sample were collected separately, and
            the unlabeled sample is the rows not marked. With "single_sample", the table is one
            population sample in which some positives are marked, and all rows are unlabeled.
        pos_label : optional
            The value that marks positives. Defaults to the greater number; required for text.
        sample_weight : array-like, optional
            Non-negative row weights.

        Examples
        --------
        >>> PUData.from_labels([[1.0], [2.0], [3.0]], [0, 0, 1], sampling="single_sample")
        PUData(1 positive, 3 unlabeled, 1 features)
        """
        refuse_dask("PUData.from_labels", X, y)
        warn_if_shuffled(X, y)
        table = table_in("X", X)
        rows = Rows.read(y, sampling, pos_label, sample_weight, X if table is None else table)
        data = two_samples(rows)
        for name in ("positive", "unlabeled"):
            vars(data)[name] = _held(getattr(data, name))
        if rows.single_sample:
            vars(data)["marked"] = read_only(rows.marked)
        if table is not None and not rows.schema.is_plain:
            vars(data)["_tables"] = table.rows(rows.marked), table.rows(rows.unlabeled)
        return data

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The column names, if the rows came as a data frame."""
        return self._schema.names

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.positive.shape[1]

    def __repr__(self) -> str:
        return (
            f"PUData({self.positive.shape[0]} positive, {self.unlabeled.shape[0]} unlabeled, "
            f"{self.n_features} features)"
        )


def two_samples(rows: Rows, chosen: Array | bool = True) -> PUData:
    """Return the `chosen` rows as the builders take them, with no second check or copy."""
    p, u = rows.marked & chosen, rows.unlabeled & chosen
    data = object.__new__(PUData)
    vars(data).update(
        positive=rows.X[p],
        unlabeled=rows.X if u.all() else rows.X[u],
        positive_weight=check_weights("positive_weight", rows.weights["P"][p], p.sum()),
        unlabeled_weight=check_weights("unlabeled_weight", rows.weights["U"][u], u.sum()),
        marked=None,
        _schema=rows.schema,
        _tables=None,
    )
    return data


def schema_of(data: PUData) -> Schema:
    """Return the schema that has read the samples."""
    return data._schema


def transformed(data: PUData, transform: Callable[[Matrix], Matrix]) -> PUData:
    """Return the samples with their rows turned into plain features."""
    P, U = transform(data.positive), transform(data.unlabeled)
    return _changed(data, positive=P, unlabeled=U, _schema=Schema(P.shape[1]))


def as_given(data: PUData) -> PUData:
    """Return the samples with their text, dates and gaps as the user gave them."""
    if data._tables is None:
        return data
    P, U = (table.objects() for table in data._tables)
    return _changed(data, positive=P, unlabeled=U, _schema=replace(data._schema, raw=True))


def read_again(data: PUData, schema: Schema, name: str) -> PUData:
    """Return the argument `name` as a model's `schema` reads it."""
    samples: Sequence[Any] = data._tables or (data.positive, data.unlabeled)
    if data._tables is None and data._schema.labels:
        samples = [
            replace(table_of_matrix(to_dense(X)), labels=data._schema.labels) for X in samples
        ]
    P, U = (schema.read(X, name) for X in samples)
    return _changed(data, positive=P, unlabeled=U, _schema=schema)


def one_table(data: PUData, name: str = "data", job: str = "Estimating a prior") -> Rows:
    """Return the rows of both samples, each once. `data` is the argument `name` of a `job`."""
    check_type(name, data, PUData)
    refuse_dask(job, data.positive)
    if data.marked is not None:
        return Rows.of(data.marked, data.unlabeled_weight, True, data.unlabeled, data._schema)
    weights = [w * len(w) for w in (data.positive_weight, data.unlabeled_weight)]
    marked = np.repeat([True, False], [len(w) for w in weights])
    X = stack_rows([data.positive, data.unlabeled])
    return Rows.of(marked, np.concatenate(weights), False, X, data._schema)


def distinct_samples(data: PUData) -> list[tuple[Matrix, Array]]:
    """Return the matrices, with their weights, that hold each row once."""
    samples = [(data.positive, data.positive_weight), (data.unlabeled, data.unlabeled_weight)]
    return samples if data.marked is None else samples[1:]


def marked_share(data: PUData) -> float:
    """Return the weighted share of the unlabeled rows that is known to be positive."""
    return 0.0 if data.marked is None else float(data.unlabeled_weight[data.marked].sum())


def check_prior(train_prior: float, share: float) -> None:
    """Refuse a prior that the marked `share` of the unlabeled sample contradicts."""
    if train_prior < share * (1 - 1e-12):
        origin = ", the value of its Estimate," if estimate_in(train_prior) else ""
        raise InputError(
            f"train_prior={train_prior:g}{origin} is below the marked share of the rows, "
            f"{share:.4g}. "
            'With sampling="single_sample" the prior counts all positives, marked or not. Raise '
            'it, or use sampling="two_sample" if the positives were collected separately.'
        )


def dask_refusal(what: str) -> InputError:
    """Return the error for what would pull Dask arrays into memory, with the alternatives."""
    return InputError(
        f"{what} cannot run on Dask arrays without collecting them. Give "
        "PUData(positive, unlabeled) to risk_problem (squared or logistic loss, convex "
        "formulation) or ratio_problem (unconstrained or nonnegative) with a linear or "
        "Gaussian basis and the native solver, or .compute() a sample that fits in memory."
    )


def refuse_dask(what: str, *arrays: Any) -> None:
    """Raise `dask_refusal` if any of `arrays` is a Dask collection."""
    if any(map(is_dask, arrays)):
        raise dask_refusal(what)


def _changed(data: PUData, **changes: Any) -> PUData:
    result = copy.copy(data)
    vars(result).update(changes, _tables=None)
    return result


def _read_samples(positive: Any, unlabeled: Any) -> tuple[Schema, Sequence[Matrix], Any]:
    """Return one schema for both samples, the samples as it reads them, and their cells."""
    P, U = table_in("positive", positive), table_in("unlabeled", unlabeled)
    if P is None or U is None:  # then the table, if either is one, says what the columns are
        given = {"positive": positive, "unlabeled": unlabeled}
        first, second = list(given)[:: 1 if U is None else -1]
        schema, matrix = read_table(first, given[first])
        given |= {first: matrix, second: schema.read(given[second], second, first)}
        return schema, list(given.values()), None
    if P.labels and U.labels and P.shape[1] < U.shape[1]:
        matched(P, U.labels, U.shape[1], "positive", "unlabeled")  # it names what is lacking
    both = P.above(matched(U, P.labels, P.shape[1], "unlabeled", "positive"))
    schema, matrix = read_table("positive and unlabeled", both)
    parts = slice(P.shape[0]), slice(P.shape[0], None)
    tables = None if schema.is_plain else tuple(map(both.rows, parts))
    return schema, [matrix[part] for part in parts], tables


def _hold_in_memory(name: str, X: Matrix, weight: Any) -> tuple[Matrix, RowVector]:
    weight = check_weights(name, None if weight is None else as_numbers(name, weight), X.shape[0])
    return _held(X), weight


def _held(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return X.copy() if X.nnz <= _COPY_LIMIT else X
    if X.size <= _COPY_LIMIT or not X.flags.forc:
        X = np.array(X, order="C")
    return read_only(X)


def _hold_in_dask(name: str, X: Matrix, weight: Any) -> tuple[Matrix, RowVector]:
    da = import_extra("dask.array", "dask")
    if sparse.issparse(X):
        raise InputError("A sparse sample cannot be paired with a Dask one. Pass both one way.")
    if not is_dask(X):
        X = da.from_array(X, chunks=("auto", -1))
    if weight is None:
        return X, da.full(X.shape[0], 1 / X.shape[0], chunks=(X.chunks[0],))
    return X, da.asarray(check_weights(name, weight, X.shape[0])).rechunk((X.chunks[0],))
