"""A sample of positives and a sample of unlabeled rows."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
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
_SAMPLES = ("positive", "unlabeled", "negative")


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
    negative, negative_weight : optional
        Known negatives and their weights, like the other samples. They must be a random sample of
        all negatives, or be weighted into one.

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
    negative: Matrix
    negative_weight: RowVector
    _schema: Schema
    #: The cells of each sample as they came, if they are more than numbers.
    _tables: tuple[Table, ...] | None

    def __init__(
        self,
        positive: Any,
        unlabeled: Any,
        *,
        positive_weight: Any = None,
        unlabeled_weight: Any = None,
        negative: Any = None,
        negative_weight: Any = None,
    ) -> None:
        given = {"positive": positive, "unlabeled": unlabeled}
        if negative is not None:
            given["negative"] = negative
        elif negative_weight is not None:
            raise InputError("negative_weight has no rows to weigh. Pass negative too.")
        schema, samples, tables = _read_samples(given)
        vars(self).update(negative=None, negative_weight=None, marked=None)
        hold = _hold_in_dask if any(map(is_dask, samples)) else _hold_in_memory
        weights = positive_weight, unlabeled_weight, negative_weight
        for name, X, weight in zip(_SAMPLES, samples, weights, strict=False):
            vars(self)[name], vars(self)[f"{name}_weight"] = hold(f"{name}_weight", X, weight)
        vars(self).update(_schema=schema, _tables=tables)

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
        data = as_data(rows)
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
        counts = zip(samples_of(self), _SAMPLES, strict=False)
        sizes = ", ".join(f"{X.shape[0]} {name}" for (X, _), name in counts)
        return f"PUData({sizes}, {self.n_features} features)"


def as_data(rows: Rows, chosen: Array | bool = True) -> PUData:
    """Return the `chosen` rows as the builders take them, with no second check or copy."""
    data = object.__new__(PUData)
    vars(data).update(negative=None, negative_weight=None, marked=None)
    masks = rows.marked, rows.unlabeled, rows.negative
    for name, key, mask in zip(_SAMPLES, "PUN", masks, strict=True):
        if key in rows.weights:
            mask = mask & chosen
            vars(data)[name] = rows.X if mask.all() else rows.X[mask]
            weight = check_weights(f"{name}_weight", rows.weights[key][mask], mask.sum())
            vars(data)[f"{name}_weight"] = weight
    vars(data).update(_schema=rows.schema, _tables=None)
    return data


def samples_of(data: PUData) -> list[tuple[Matrix, RowVector]]:
    """Return P, U and any known negatives, each with its weights."""
    pairs = [(getattr(data, name), getattr(data, f"{name}_weight")) for name in _SAMPLES]
    return [pair for pair in pairs if pair[0] is not None]


def schema_of(data: PUData) -> Schema:
    """Return the schema that has read the samples."""
    return data._schema


def transformed(data: PUData, transform: Callable[[Matrix], Matrix]) -> PUData:
    """Return the samples with their rows turned into plain features."""
    samples = [transform(X) for X, _ in samples_of(data)]
    return _changed(data, samples, Schema(samples[0].shape[1]))


def as_given(data: PUData) -> PUData:
    """Return the samples with their text, dates and gaps as the user gave them."""
    if data._tables is None:
        return data
    samples = [table.objects() for table in data._tables]
    return _changed(data, samples, replace(data._schema, raw=True))


def read_again(data: PUData, schema: Schema, name: str) -> PUData:
    """Return the argument `name` as a model's `schema` reads it."""
    samples: Sequence[Any] = data._tables or [X for X, _ in samples_of(data)]
    if data._tables is None and data._schema.labels:
        samples = [
            replace(table_of_matrix(to_dense(X)), labels=data._schema.labels) for X in samples
        ]
    return _changed(data, [schema.read(X, name) for X in samples], schema)


def one_table(data: PUData, name: str = "data", job: str = "Estimating a prior") -> Rows:
    """Return the rows of all samples, each once. `data` is the argument `name` of a `job`."""
    check_type(name, data, PUData)
    refuse_dask(job, data.positive)
    if data.marked is not None:
        return Rows.of(data.marked, data.unlabeled_weight, True, data.unlabeled, data._schema)
    samples, weights = zip(*samples_of(data), strict=True)
    sample = np.repeat(np.arange(len(weights)), [len(w) for w in weights])
    weight = np.concatenate([w * len(w) for w in weights])
    rows = Rows.of(sample == 0, weight, False, stack_rows(samples), data._schema)
    return rows.with_negatives(sample == 2)


def distinct_samples(data: PUData) -> list[tuple[Matrix, Array]]:
    """Return the matrices, with their weights, that hold each row once."""
    return samples_of(data)[data.marked is not None :]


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
            + " Or are the labels reversed? Check pos_label."
            * (share > 0.5)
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


def _changed(data: PUData, samples: Sequence[Matrix], schema: Schema) -> PUData:
    result = copy.copy(data)
    vars(result).update(zip(_SAMPLES, samples, strict=False), _schema=schema, _tables=None)
    return result


def _read_samples(given: dict[str, Any]) -> tuple[Schema, Sequence[Matrix], Any]:
    """Return one schema for all samples, the samples as it reads them, and their cells."""
    tables: dict[str, Any] = {name: table_in(name, X) for name, X in given.items()}
    if None in tables.values():  # then a table, if there is one, says what the columns are
        first = next((name for name in given if tables[name] is not None), "positive")
        schema, matrix = read_table(first, given[first])
        samples = [matrix if n == first else schema.read(X, n, first) for n, X in given.items()]
        return schema, samples, None
    whole = P = tables.pop("positive")
    ends = [0, P.shape[0]]
    for name, table in tables.items():
        if P.labels and table.labels and P.shape[1] < table.shape[1]:
            matched(P, table.labels, table.shape[1], "positive", name)  # it names what is lacking
        whole = whole.above(matched(table, P.labels, P.shape[1], name, "positive"))
        ends.append(whole.shape[0])
    schema, matrix = read_table(" and ".join(given), whole)
    parts = [slice(*pair) for pair in pairwise(ends)]
    cells = None if schema.is_plain else tuple(map(whole.rows, parts))
    return schema, [matrix[part] for part in parts], cells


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
