"""Checking arguments: numbers, choices, matrices and weights."""

import math
from collections.abc import Collection, Hashable, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .arrays import Array, Matrix, RowVector, array_of, check_stable, is_dask, issparse, read_only
from .errors import InputError, warn

if TYPE_CHECKING:
    import dask.array as da

_IMPUTE = "Drop or fill in such values, or fit on a data frame, whose gaps are learned from."
#: Lopsided weights leave under `_FEW_ROWS` effective rows, and under a `_LOPSIDED` share of all.
_FEW_ROWS = 5
_LOPSIDED = 0.1

#: What the argument `random_state` may be.
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


@runtime_checkable
class Shaped(Protocol):
    """A data frame of any library, a sparse matrix or a Dask array."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of columns."""


_Rows = TypeVar("_Rows", bound=Shaped)


def check_number(name: str, value: object) -> float:
    """Return `value` as a finite float."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        if hasattr(value, "interval"):
            raise InputError(f"{name} must be a number, not an estimate. Pass its .value.")
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    return float(value)


def check_share(name: str, value: object) -> float:
    """Return `value`, or that of an `Estimate`, as a float strictly between 0 and 1."""
    share = check_number(name, value)
    if not 0 < share < 1:
        hint = f" For {share:g}%, pass {share / 100:g}." if 1 < share < 100 else ""
        raise InputError(f"{name} must be strictly between 0 and 1, got {share:g}.{hint}")
    return share


def check_positive(name: str, value: object, *, or_zero: bool = False) -> float:
    """Return `value` as a positive float."""
    number = check_number(name, value)
    if number < 0 or (number == 0 and not or_zero):
        allowed = "positive or zero" if or_zero else "positive"
        raise InputError(f"{name} must be {allowed}, got {number:g}.")
    return number


def check_count(name: str, value: object, *, least: int = 1) -> int:
    """Return `value` as an integer no smaller than `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool; a string such as "no" would otherwise count as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_type(name: str, value: object, kind: type) -> None:
    """Require `value` to be an instance of the public class `kind`."""
    if not isinstance(value, kind):
        raise InputError(
            f"{name} must be a {kind.__name__}, got {type(value).__name__}. "
            f"Build one with pucvx.{kind.__name__}(...)."
        )


def check_random_state(seed: Seed) -> np.random.Generator:
    """Return a generator for a `random_state` argument."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31 - 1)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be a non-negative integer, a NumPy generator or None, got {seed!r}."
        ) from error


def check_matrix(name: str, X: object) -> Matrix:
    """Return `X` as a finite float64 matrix: NumPy, CSR, or Dask cut by rows alone."""
    if is_dask(X):
        return _check_dask(name, X)
    _refuse_masked(name, X)
    matrix = X if issparse(X) else as_array(name, X)
    _check_layout(name, matrix)
    if issparse(matrix):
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


def check_width(name: str, X: _Rows, width: int, reader: str) -> _Rows:
    """Return `X`, which must have `width` columns. The wording is scikit-learn's."""
    if X.shape[1] != width:
        raise InputError(
            f"{name} has {X.shape[1]} features, but {reader} is expecting {width} features as "
            "input. Pass the same columns in the same order."
        )
    return X


def check_weights(name: str, given: ArrayLike | None, n_rows: int) -> RowVector:
    """Return non-negative row weights that sum to one; None means equal weights."""
    if given is None:
        return read_only(np.full(n_rows, 1 / n_rows))
    is_lazy = is_dask(given) and hasattr(given, "chunks") and given.shape == (n_rows,)
    weights = cast(RowVector, given) if is_lazy else as_numbers(name, given)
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
    count = np.count_nonzero(weights)
    effective = weights.sum() ** 2 / (weights @ weights)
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


def _refuse_masked(name: str, X: object) -> None:
    if np.ma.is_masked(X):
        raise InputError(f"{name} has masked entries. {_IMPUTE}")


def _check_layout(name: str, X: Matrix) -> None:
    check_shape(name, X.shape)
    if X.dtype.kind in "cmM":
        kind = "Complex" if X.dtype.kind == "c" else "Date and time"
        raise InputError(f"{kind} data not supported: convert {name} to real numbers.")


def check_finite(name: str, X: Matrix, labels: Sequence[Hashable] | None = None) -> None:
    """Refuse NaN and infinite values, and name their column."""
    values = X.data if issparse(X) else X
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()):  # one pass, and no mask the size of the data
            return
    bad = np.argwhere(~np.isfinite(values))
    if len(bad) == 0:
        raise InputError(f"{name} has values so large that their sum overflows. Rescale them.")
    index = X.indices[bad[0, 0]] if issparse(X) else bad[0, 1]
    label = labels[index] if labels else int(index)
    raise InputError(f"{name}, column {label!r}, has NaN or infinite values. {_IMPUTE}")


def _check_dask(name: str, X: "da.Array") -> Matrix:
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
