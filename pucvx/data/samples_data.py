"""A sample of positives and a sample of unlabeled rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..checks.checks import Checks, sampling_of
from ..evaluation.knowledge import as_checked, as_marked, read_checks
from .arrays import Array, Matrix, RowVector, is_dask, read_only
from .arrays_table_matrix import TableMatrix, text_columns
from .errors import InputError, import_extra
from .estimate import estimate_in
from .labels import label_pair
from .labels_keys import check_paired
from .samples import Rows, Weighted
from .sampling import stated_sampling
from .tables.containers import Table, TableLike, table_in
from .tables.schema import Schema, matched, read_table
from .validation import as_numbers, check_weights, warn_if_lopsided
from .validation_checks import check_type

#: Samples with more entries than this (64 MB) are viewed rather than copied.
_COPY_LIMIT = 2**23
_SAMPLES = {"P": "positive", "U": "unlabeled", "N": "negative"}


@dataclass(frozen=True, init=False, eq=False, repr=False)
class PUData:
    """Known positives, and unlabeled rows drawn from the whole population.

    Parameters
    ----------
    positive, unlabeled : data frame, array-like, sparse matrix or Dask array
        One row a case, with the same columns. They are never changed. A sample over 64 MB
        is not copied, so leave it unchanged while it is in use. The attributes of these names
        hold one number a cell: a date's days since 1970, a level's code, or a text's length.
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
    _rows: Rows

    def __init__(
        self,
        positive: TableLike,
        unlabeled: TableLike,
        *,
        positive_weight: ArrayLike | None = None,
        unlabeled_weight: ArrayLike | None = None,
        negative: TableLike | None = None,
        negative_weight: ArrayLike | None = None,
    ) -> None:
        given = {"positive": positive, "unlabeled": unlabeled}
        check_paired(positive=positive, positive_weight=positive_weight)
        check_paired(unlabeled=unlabeled, unlabeled_weight=unlabeled_weight)
        check_paired(negative=negative, negative_weight=negative_weight)
        if negative is not None:
            given["negative"] = negative
        elif negative_weight is not None:
            raise InputError("negative_weight has no rows to weigh. Pass negative too.")
        schema, matrices = _read_samples(given)
        hold = _hold_in_dask if any(map(is_dask, matrices)) else _hold_in_memory
        weights = positive_weight, unlabeled_weight, negative_weight
        samples = list(map(hold, (f"{name}_weight" for name in given), matrices, weights))
        self._show(Rows.of_samples(samples, schema))

    @classmethod
    def from_labels(
        cls,
        X: TableLike,
        y: ArrayLike,
        *,
        sampling: str | None = None,
        pos_label: Hashable = None,
        sample_weight: ArrayLike | None = None,
        checks: Checks | None = None,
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
            It must be stated, unless the `checks` say it.
        pos_label : optional
            The value that marks positives. Defaults to the greater number; required for text.
        sample_weight : array-like, optional
            Non-negative row weights.
        checks : Checks, optional
            The positives that they found join `positive`, weighted by the inverse of their chances.
            It is then a sample of all positives, however the marks came about.

        Examples
        --------
        >>> PUData.from_labels([[1.0], [2.0], [3.0]], [0, 0, 1], sampling="single_sample")
        PUData(1 positive, 3 unlabeled, 1 features)
        """
        refuse_dask("PUData.from_labels", X, y)
        check_paired(X=X, y=y, sample_weight=sample_weight)
        sampling = stated_sampling(sampling, sampling_of(checks))
        rows = Rows.read(y, sampling, pos_label, sample_weight, _own_copy(X))
        if checks is not None:
            rows = as_checked(read_checks(checks, rows, label_pair(y, pos_label), X, y))
        data = cls.__new__(cls)
        data._show(replace(rows, X=_held(rows.X)))
        return data

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The column names, if the rows came as a data frame."""
        return self._rows.schema.names

    @property
    def schema(self) -> Schema:
        """How each column was read. Print it."""
        return self._rows.schema

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self._rows.schema.count

    def __repr__(self) -> str:
        sizes = (f"{X.shape[0]} {_SAMPLES[key]}" for key, (X, _) in self._rows.samples.items())
        return f"PUData({', '.join(sizes)}, {self.n_features} features)"

    def _show(self, rows: Rows) -> None:
        """Set the attributes to views of the rows, through which they cannot be changed."""
        marked = rows.marked if rows.sampling.single_sample else None
        shown = {"marked": marked, "negative": None, "negative_weight": None}
        for key, (X, weights) in rows.samples.items():
            shown |= {_SAMPLES[key]: X, f"{_SAMPLES[key]}_weight": weights}
        for name, value in shown.items():
            if isinstance(value, np.ndarray) and not text_columns(value):
                value = read_only(value)
            vars(self)[name] = value
        vars(self)["_rows"] = rows


def rows_in(name: str, data: PUData | Rows) -> Rows:
    """Return the table behind the argument `name`. Tuning passes its own rows to the builders."""
    if isinstance(data, Rows):
        return data
    check_type(name, data, PUData)
    return data._rows


def rows_in_memory(name: str, data: PUData, job: str) -> Rows:
    """Return the rows of the argument `name`, for a `job` that measures them in one matrix."""
    rows = rows_in(name, data)
    refuse_dask(job, rows.kind)
    only_teach = rows.sampling.ledger is not None and not rows.sampling.is_verified
    return (as_marked(rows) if only_teach else rows).joined()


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
        f"{what} cannot run on Dask data without collecting it. The estimators take such data, and "
        "so do risk_problem and ratio_problem, as PUData(positive, unlabeled), with a linear or "
        "kernel basis and the native solver. Otherwise, .compute() a sample that fits in memory."
    )


def refuse_dask(what: str, *arrays: object) -> None:
    """Raise `dask_refusal` if any of `arrays` is a Dask collection."""
    if any(map(is_dask, arrays)):
        raise dask_refusal(what)


def _read_samples(given: dict[str, TableLike]) -> tuple[Schema, Sequence[Matrix]]:
    """Return one schema for all samples, and the samples as it reads them."""
    tables = {name: table for name, X in given.items() if (table := table_in(name, X))}
    if len(tables) < len(given):  # then a table, if there is one, says what the columns are
        first = next(iter(tables), "positive")
        schema, matrix = read_table(first, given[first])
        samples = [
            matrix if n == first else schema.read(X, n, first, guard=False)
            for n, X in given.items()
        ]
        return schema, samples
    whole = P = tables.pop("positive")
    ends = [0, P.shape[0]]
    for name, table in tables.items():
        if P.labels and table.labels and P.shape[1] < table.shape[1]:
            matched(P, table.labels, table.shape[1], "positive", name)  # it names what is lacking
        whole = whole.above(matched(table, P.labels, P.shape[1], name, "positive"))
        ends.append(whole.shape[0])
    schema, matrix = read_table(" and ".join(given), whole, np.arange(ends[-1]) < ends[1])
    return schema, [matrix[start:end] for start, end in pairwise(ends)]


def _own_copy(X: TableLike) -> TableLike | Table:
    """Return a table whose cells the user cannot change. `_held` copies a matrix."""
    table = table_in("X", X)
    return X if table is None else table.rows(np.arange(table.n_rows))


def _hold_in_memory(name: str, X: Matrix, weight: ArrayLike | None) -> Weighted:
    weight = None if weight is None else as_numbers(name, weight)
    warn_if_lopsided(name, weights := check_weights(name, weight, X.shape[0]))
    return Weighted(_held(X), weights)


def _held(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return X.copy() if X.nnz <= _COPY_LIMIT else X
    if isinstance(X, TableMatrix) and X.source:  # its numbers are our own already
        return X
    if X.size <= _COPY_LIMIT or not X.flags.forc:
        X = np.array(X, order="C")
    return read_only(X)


def _hold_in_dask(name: str, X: Matrix, weight: ArrayLike | None) -> Weighted:
    da = import_extra("dask.array", "dask")
    if sparse.issparse(X):
        raise InputError("A sparse sample cannot be paired with a Dask one. Pass both one way.")
    if not is_dask(X):
        X = da.from_array(X, chunks=("auto", -1))
    if weight is None:
        return Weighted(X, da.full(X.shape[0], 1 / X.shape[0], chunks=(X.chunks[0],)))
    return Weighted(X, da.asarray(check_weights(name, weight, X.shape[0])).rechunk((X.chunks[0],)))
