"""Reading an estimator's input, by scikit-learn's conventions but with our own errors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ..data.arrays import Matrix, is_dask
from ..data.errors import InputError, import_extra, warn
from ..data.labels import label_values, positive_label
from ..data.partitions import ENOUGH_ROWS, Partitions
from ..data.samples import Rows
from ..data.samples_data import PUData
from ..data.tables.containers import Label, Table, TableLike, table_in, table_of_matrix
from ..data.validation import as_numbers, check_shape
from ..data.validation_checks import check_flag
from ..problem.predictor import model_of

if TYPE_CHECKING:
    import pandas as pd


def read_training(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    sampling: str,
) -> Rows:
    """Return the arguments of `fit` as rows, and note their columns and labels on `estimator`."""
    if isinstance(X, PUData):
        raise InputError("X must be a table of rows, labelled by y. PUData is for the builders.")
    if y is None:  # in the words that scikit-learn looks for
        raise InputError("fit requires y to be passed, but the target y is None. Pass the marks.")
    with _our_errors():
        y = np.asarray(y) if is_dask(y) else y
        y = column_or_1d(y, warn=True) if np.ndim(np.asarray(y)) == 2 else y
        y, estimator.classes_ = label_values(y)
        if len(estimator.classes_) > 2:
            check_classification_targets(y)
    estimator.pos_label_ = positive_label(estimator.classes_, estimator.pos_label)
    check_flag("check_batches", estimator.check_batches)
    X = _as_table(X) if _has_gaps(X) else X
    rows = Rows.read(y, sampling, estimator.pos_label_, sample_weight, X, estimator.text_columns)
    estimator.n_features_in_ = rows.schema.count
    if rows.schema.names:
        estimator.feature_names_in_ = np.array(rows.schema.names, dtype=object)
    return rows


def read_rows(estimator: BaseEstimator, X: TableLike, guard: bool = True) -> Matrix:
    """Return `X` as the schema of a fitted `estimator` reads it, with any `guard` for batches."""
    check_is_fitted(estimator)
    schema, reader = model_of(estimator.solution_).inputs, type(estimator).__name__
    guard = guard and check_flag("check_batches", estimator.check_batches)
    is_of_numbers = schema.columns and not schema.has_codes and isinstance(X, np.ndarray)
    table = table_in("X", _as_table(X) if is_of_numbers else X, schema.labels or ())
    matrix = schema.read(X if table is None else table, "X", reader, guard)
    labels = getattr(X, "columns", ()) if table is None else table.labels or ()
    has_names = any(isinstance(label, str) for label in labels)
    if schema.names and not has_names:  # scikit-learn's own warnings, which people filter on
        warn(
            f"X does not have valid feature names, but {reader} was fitted with feature names",
            UserWarning,
        )
    elif has_names and not schema.labels:
        warn(f"X has feature names, but {reader} was fitted without feature names", UserWarning)
    return matrix


def read_batch(estimator: BaseEstimator, X: TableLike, guard: bool = True) -> Matrix:
    """Return `X` as by `read_rows`, in a form whose rows come into memory when it is indexed."""
    rows = read_rows(estimator, X, guard)
    return Partitions.of_array(rows) if is_dask(rows) else rows


def read_sample(estimator: BaseEstimator, X: TableLike, guard: bool = True) -> Matrix:
    """Return `X` in memory; from a cluster, more of its rows than training has summarised."""
    rows = read_batch(estimator, X, guard)
    return rows.at_most(2 * ENOUGH_ROWS) if isinstance(rows, Partitions) else rows


def _has_gaps(X: TableLike) -> bool:
    return (
        isinstance(X, np.ndarray)
        and X.dtype.kind == "f"
        and bool(np.isnan(np.asarray(X).min(initial=0)))
    )


def _as_table(X: Matrix) -> TableLike | Table:
    """Return a NumPy matrix as a table, whose columns are read one by one and may have gaps."""
    if (table := table_in("X", X)) is not None:
        return table
    check_shape("X", X.shape)
    return table_of_matrix(as_numbers("X", X))


def frame_like(X: object, values: Matrix, labels: Sequence[Label] | None) -> "pd.DataFrame":
    """Return a pandas frame of one value for each cell of `X`, under its index if it has one."""
    pandas = import_extra("pandas", "tables")
    if sparse.issparse(values):
        return pandas.DataFrame.sparse.from_spmatrix(values).fillna(0.0)  # pandas leaves NaN
    index = X.index if isinstance(X, pandas.DataFrame) else None
    return pandas.DataFrame(values, index, labels and list(labels))


@contextmanager
def _our_errors() -> Iterator[None]:
    """Raise what scikit-learn's validation rejects as our own error."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
