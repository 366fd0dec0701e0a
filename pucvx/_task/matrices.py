"""Validation of feature matrices, their column names and their row weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix, RowVector, is_dask, read_only
from .errors import InputError

_IMPUTE = "Drop or impute such values first, for example with sklearn.impute.SimpleImputer."
_ENCODE = "Encode it first, for example with sklearn.preprocessing.OneHotEncoder."


def column_names(X: Any) -> tuple[str, ...] | None:
    """Return the column names of a data frame, or None if it has no text names."""
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def check_matrix(name: str, X: Any) -> Matrix:
    """Return `X` as a finite float64 matrix: NumPy, CSR, or Dask cut by rows alone."""
    if is_dask(X):
        return _check_dask(name, X)
    matrix = X if sparse.issparse(X) else _as_array(name, X)
    _check_layout(name, matrix)
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()  # SciPy would sort the caller's arrays in place
            matrix.sum_duplicates()
    else:
        matrix = _as_floats(name, matrix, column_names(X))
    _check_finite(name, matrix, column_names(X))
    return matrix


def check_columns(
    name: str, X: Any, width: int, names: Sequence[str] | None, reference: str
) -> Matrix:
    """Return `X` as by `check_matrix`, requiring the same columns as `reference` has."""
    matrix = check_matrix(name, X)
    if matrix.shape[1] != width:
        raise InputError(
            f"{name} has {matrix.shape[1]} features, but {reference} has {width}. "
            "Pass the same columns in the same order."
        )
    check_names(name, column_names(X), names, reference)
    return matrix


def check_names(
    name: str, names: Sequence[str] | None, wanted: Sequence[str] | None, reference: str
) -> None:
    """Require the column `names` to be those that `reference` has, if both have any."""
    for found, expected in zip(names or (), wanted or (), strict=False):
        if found != expected:
            raise InputError(
                f"{name} has column {found!r} where {reference} has {expected!r}. "
                "Pass the same columns in the same order."
            )


def check_weights(name: str, weights: Any, n_rows: int) -> RowVector:
    """Return non-negative row weights that sum to one; None means equal weights."""
    if weights is None:
        return read_only(np.full(n_rows, 1 / n_rows))
    if not is_dask(weights):
        weights = as_numbers(name, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"{name} must hold one weight a row, ({n_rows},); got {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"{name} has a negative, NaN or infinite weight. Use 0 to omit a row.")
    largest = float(weights.max())
    if largest == 0:
        raise InputError(f"{name} is all zero. Give at least one row a positive weight.")
    shares = weights / largest
    shares = shares / float(shares.sum())
    return shares if is_dask(shares) else read_only(shares)


def as_numbers(name: str, values: Any) -> Array:
    """Return `values` as a float array of whatever shape it has."""
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error


def _as_array(name: str, X: Any) -> Array:
    if np.ma.is_masked(X):
        raise InputError(f"{name} has masked entries. {_IMPUTE}")
    try:
        return np.asarray(X)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths. Pass a 2-D table.") from error


def _check_layout(name: str, X: Matrix) -> None:
    # The wording in brackets and on reshaping is what scikit-learn's checks look for.
    if X.ndim > 0 and X.shape[0] == 0:
        raise InputError(f"{name} is empty. Pass at least one row.")
    if X.ndim != 2:
        raise InputError(
            f"{name} must be 2-D, one row a case, but has shape {X.shape}. Reshape your data "
            "with .reshape(-1, 1) for one feature or .reshape(1, -1) for one row."
        )
    if X.shape[1] == 0:
        raise InputError(
            f"{name} has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    if X.dtype.kind in "cmM":
        kind = "Complex" if X.dtype.kind == "c" else "Date and time"
        raise InputError(f"{kind} data not supported: convert {name} to real numbers.")


def _column(index: int, names: Sequence[str] | None) -> str:
    return f"column {names[index]!r}" if names else f"column {index}"


def _as_floats(name: str, X: Array, names: Sequence[str] | None) -> Array:
    try:
        return X.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        pass
    for (_, index), value in np.ndenumerate(X):
        try:
            float(value)
        except (TypeError, ValueError) as error:
            where = f"{name}, {_column(index, names)},"
            if value is None or str(value) == "<NA>":
                raise InputError(f"{where} has a missing value (NaN). {_IMPUTE}") from None
            kind = _NotNumericError if isinstance(error, TypeError) else InputError
            raise kind(f"{where} is not numeric ({error}). {_ENCODE}") from None
    raise InputError(f"{name} is not a table of numbers. {_ENCODE}")


class _NotNumericError(InputError, TypeError):
    """An entry is neither number nor text; scikit-learn expects a TypeError for that."""


def _check_finite(name: str, X: Matrix, names: Sequence[str] | None) -> None:
    values = X.data if sparse.issparse(X) else X
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()):  # one pass, and no mask the size of the data
            return
    bad = np.argwhere(~np.isfinite(values))
    if len(bad) == 0:
        raise InputError(f"{name} has values so large that their sum overflows. Rescale them.")
    index = X.indices[bad[0, 0]] if sparse.issparse(X) else bad[0, 1]
    raise InputError(f"{name}, {_column(index, names)}, has NaN or infinite values. {_IMPUTE}")


def _check_dask(name: str, X: Any) -> Matrix:
    if not hasattr(X, "chunks"):
        raise InputError(f"{name} must be a Dask array: call .to_dask_array(lengths=True) on it.")
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    _check_layout(name, X)
    if not isinstance(X._meta, np.ndarray) or X.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must have dense, numeric chunks. Pass sparse data as one SciPy matrix."
        )
    heights = tuple(height for height in X.chunks[0] if height)
    X = X.astype(np.float64).rechunk((heights, -1))

    def checked(chunk: Array) -> Array:
        _check_finite(name, chunk, None)
        return chunk

    # Checked as each chunk is read: a pass of its own would cost as much as a whole solve.
    return X.map_blocks(checked, meta=X._meta)
