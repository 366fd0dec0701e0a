"""Reading an estimator's input, by scikit-learn's conventions but with our own errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._task.arrays import Matrix
from .._task.data import PUData, refuse_dask
from .._task.errors import InputError, warn
from .._task.labels import are_numbers, label_values, positive_label
from .._task.matrices import check_matrix, column_names
from .._task.rows import Rows


def read_training(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Rows:
    """Return the arguments of `fit` as rows, and note their columns and labels on `estimator`."""
    refuse_dask(f"{type(estimator).__name__}.fit", X, y)
    if isinstance(X, PUData):
        raise InputError("X must be a table of rows, labelled by y. PUData is for the builders.")
    matrix = check_matrix("X", X)
    with _our_errors():
        validate_data(estimator, X, y, skip_check_array=True)
        y = column_or_1d(y, warn=True) if np.ndim(np.asarray(y)) == 2 else y
        y, estimator.classes_ = label_values(y)
        if len(estimator.classes_) > 2:
            check_classification_targets(y)
    pos_label = estimator.pos_label
    if pos_label is None and len(estimator.classes_) == 2 and not are_numbers(estimator.classes_):
        pos_label = estimator.classes_.tolist()[1]
        warn(
            f"y has the labels {estimator.classes_.tolist()}: taking {pos_label!r}, which sorts "
            "last, to mark the known positives. Set pos_label to say which one does."
        )
    estimator.pos_label_ = positive_label(estimator.classes_, pos_label)
    return Rows.read(
        y, estimator.sampling, estimator.pos_label_, sample_weight, matrix, column_names(X)
    )


def read_rows(estimator: Any, X: Any) -> Matrix:
    """Return `X` as a matrix, which must have the columns that `estimator` was fitted on."""

    def with_checked_columns(X: Any) -> Any:
        with _our_errors():
            return validate_data(estimator, X, reset=False, skip_check_array=True)

    check_is_fitted(estimator)
    if hasattr(X, "columns"):  # wrong names explain a NaN or a wrong width, so they come first
        return check_matrix("X", with_checked_columns(X))
    return with_checked_columns(check_matrix("X", X))


def read_batch(estimator: Any, X: Any, caller: str) -> Matrix:
    """Return `X` as by `read_rows`, for a method that needs it in memory."""
    refuse_dask(caller, X)
    return read_rows(estimator, X)


@contextmanager
def _our_errors() -> Iterator[None]:
    """Raise what scikit-learn's validation rejects as our own error."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
