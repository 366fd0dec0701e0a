"""A sample of positives and a sample of unlabeled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix, RowVector, is_dask, read_only, stack_rows
from .checks import check_type
from .errors import InputError, import_extra
from .estimate import estimate_in
from .matrices import as_numbers, check_columns, check_matrix, check_weights, column_names
from .rows import Rows

#: Samples with more entries than this (64 MB) are viewed rather than copied.
_COPY_LIMIT = 2**23


@dataclass(frozen=True, init=False, eq=False, repr=False)
class PUData:
    """Known positives, and unlabeled rows drawn from the whole population.

    Parameters
    ----------
    positive, unlabeled : array-like, sparse matrix or Dask array
        One row a case, with the same columns. They are never changed. A sample over 64 MB
        is not copied, so leave it unchanged while it is in use.
    positive_weight, unlabeled_weight : array-like, optional
        Non-negative row weights, normalised to sum to one within each sample.

    Attributes
    ----------
    marked : ndarray of bool or None
        Under single-sample sampling, which unlabeled rows are also the known positives.
    feature_names : tuple of str or None
        The column names, if the rows came as a data frame.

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
    feature_names: tuple[str, ...] | None

    def __init__(
        self,
        positive: Any,
        unlabeled: Any,
        *,
        positive_weight: Any = None,
        unlabeled_weight: Any = None,
    ) -> None:
        names = column_names(positive)
        P = check_matrix("positive", positive)
        U = check_columns("unlabeled", unlabeled, P.shape[1], names, "positive")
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
            feature_names=names or column_names(unlabeled),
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
        X : array-like or sparse matrix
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
        rows = Rows.read(
            y, sampling, pos_label, sample_weight, check_matrix("X", X), column_names(X)
        )
        parts = two_samples(rows)
        weights = {name: getattr(parts, name) for name in ("positive_weight", "unlabeled_weight")}
        data = cls(parts.positive, parts.unlabeled, **weights)
        marked = read_only(rows.marked) if rows.single_sample else None
        vars(data).update(marked=marked, feature_names=rows.names)
        return data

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
        feature_names=rows.names,
    )
    return data


def one_table(data: PUData, name: str = "data", job: str = "Estimating a prior") -> Rows:
    """Return the rows of both samples, each once. `data` is the argument `name` of a `job`."""
    check_type(name, data, PUData)
    refuse_dask(job, data.positive)
    if data.marked is not None:
        return Rows.of(data.marked, data.unlabeled_weight, True, data.unlabeled)
    weights = [w * len(w) for w in (data.positive_weight, data.unlabeled_weight)]
    marked = np.repeat([True, False], [len(w) for w in weights])
    X = stack_rows([data.positive, data.unlabeled])
    return Rows.of(marked, np.concatenate(weights), False, X)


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


def _hold_in_memory(name: str, X: Matrix, weight: Any) -> tuple[Matrix, RowVector]:
    weight = check_weights(name, None if weight is None else as_numbers(name, weight), X.shape[0])
    if sparse.issparse(X):
        return (X.copy() if X.nnz <= _COPY_LIMIT else X), weight
    if X.size <= _COPY_LIMIT or not X.flags.forc:
        X = np.array(X, order="C")
    return read_only(X), weight


def _hold_in_dask(name: str, X: Matrix, weight: Any) -> tuple[Matrix, RowVector]:
    da = import_extra("dask.array", "dask")
    if sparse.issparse(X):
        raise InputError("A sparse sample cannot be paired with a Dask one. Pass both one way.")
    if not is_dask(X):
        X = da.from_array(X, chunks=("auto", -1))
    if weight is None:
        return X, da.full(X.shape[0], 1 / X.shape[0], chunks=(X.chunks[0],))
    return X, da.asarray(check_weights(name, weight, X.shape[0])).rechunk((X.chunks[0],))
