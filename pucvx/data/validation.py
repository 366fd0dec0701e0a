"""Validation of feature matrices and of their row weights."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix, RowVector, array_of, check_stable, is_dask, read_only
from .errors import InputError, warn

_IMPUTE = "Drop or fill in such values, or fit on a data frame, whose gaps are learned from."
#: Weights are lopsided if they leave fewer effective rows than this, and than this share of all.
_FEW_ROWS, _LOPSIDED = 5, 0.1


def check_matrix(name: str, X: object) -> Matrix:
    """Return `X` as a finite float64 matrix: NumPy, CSR, or Dask cut by rows alone."""
    if is_dask(X):
        return _check_dask(name, X)
    _refuse_masked(name, X)
    matrix = X if sparse.issparse(X) else as_array(name, X)
    _check_layout(name, matrix)
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()  # SciPy would sort the caller's arrays in place
            matrix.sum_duplicates()
    else:
        matrix = as_numbers(name, matrix)
    check_finite(name, matrix)
    return matrix


def check_columns(name: str, X: object, width: int, reader: str) -> Matrix:
    """Return `X` as by `check_matrix`, with the `width` that its `reader` needs."""
    return check_width(name, check_matrix(name, X), width, reader)


def check_width(name: str, X: Matrix, width: int, reader: str) -> Matrix:
    """Return `X`, which must have `width` columns. The wording is scikit-learn's."""
    if X.shape[1] != width:
        raise InputError(
            f"{name} has {X.shape[1]} features, but {reader} is expecting {width} features as "
            "input. Pass the same columns in the same order."
        )
    return X


def check_weights(name: str, weights: RowVector | None, n_rows: int) -> RowVector:
    """Return non-negative row weights that sum to one; None means equal weights."""
    if weights is None:
        return read_only(np.full(n_rows, 1 / n_rows))
    if not (is_dask(weights) and hasattr(weights, "chunks") and weights.shape == (n_rows,)):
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


def warn_if_lopsided(name: str, weights: Array) -> None:
    """Warn if a few rows outweigh all the others of a sample."""
    count, effective = np.count_nonzero(weights), weights.sum() ** 2 / (weights @ weights)
    if effective < min(_FEW_ROWS, _LOPSIDED * count):
        warn(
            f"{name} makes {count:,} rows count as {effective:.1f}: the one at position "
            f"{np.argmax(weights)} alone has {weights.max() / weights.sum():.0%} of their weight. "
            "Check it, or cap the weights."
        )


def as_numbers(name: str, values: object) -> Array:
    """Return `values` as a float array of whatever shape it has."""
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error


def as_array(name: str, X: object) -> Array:
    """Return `X` as an array of whatever type it has."""
    try:
        return array_of(X)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths. Pass a 2-D table.") from error


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    """Require the shape of a table that has rows and columns."""
    # The wording in brackets and on reshaping is what scikit-learn's checks look for.
    if shape[:1] == (0,):
        raise InputError(f"{name} is empty. Pass at least one row.")
    if len(shape) != 2:
        raise InputError(
            f"{name} must be 2-D, one row a case, but has shape {shape}. Reshape your data "
            "with .reshape(-1, 1) for one feature or .reshape(1, -1) for one row, or call "
            ".to_frame() on a Series."
        )
    if shape[1] == 0:
        raise InputError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def _refuse_masked(name: str, X: Matrix) -> None:
    if np.ma.is_masked(X):
        raise InputError(f"{name} has masked entries. {_IMPUTE}")


def _check_layout(name: str, X: Matrix) -> None:
    check_shape(name, X.shape)
    if X.dtype.kind in "cmM":
        kind = "Complex" if X.dtype.kind == "c" else "Date and time"
        raise InputError(f"{kind} data not supported: convert {name} to real numbers.")


def check_finite(name: str, X: Matrix, labels: Sequence[Hashable] | None = None) -> None:
    """Refuse NaN and infinite values, and name their column."""
    values = X.data if sparse.issparse(X) else X
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()):  # one pass, and no mask the size of the data
            return
    bad = np.argwhere(~np.isfinite(values))
    if len(bad) == 0:
        raise InputError(f"{name} has values so large that their sum overflows. Rescale them.")
    index = X.indices[bad[0, 0]] if sparse.issparse(X) else bad[0, 1]
    label = labels[index] if labels else int(index)
    raise InputError(f"{name}, column {label!r}, has NaN or infinite values. {_IMPUTE}")


def _check_dask(name: str, X: Matrix) -> Matrix:
    if not hasattr(X, "chunks"):
        raise InputError(f"{name} must be a Dask array: call .to_dask_array(lengths=True) on it.")
    check_stable(name, X)
    X = X.data if hasattr(X, "dims") else X  # the Dask array inside an xarray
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
        _refuse_masked(name, chunk)
        check_finite(name, chunk := np.asarray(chunk))
        return chunk

    # Checked as each chunk is read: a pass of its own would cost as much as a whole solve.
    return X.map_blocks(checked, meta=np.empty((0, 0)))
