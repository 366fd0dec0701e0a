"""Bringing the inputs to one scale, which no single cell can upset.

Outliers are capped, and the columns are then standardised. Sparse rows are never centred, and by
default only those of their columns that hold amounts are scaled.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import (
    TINY,
    Array,
    Matrix,
    Sparse,
    column_moments,
    issparse,
    scaled_columns,
    to_dense,
)
from ..data.errors import InputError, warn
from ..data.samples import PUData
from ..data.validation import check_flag
from .encoding import as_it_is, encoded, fences, standardised, suspects, with_terms
from .maps import CapMap, ChainMap, FeatureMap, LinearMap, ScaleMap

#: A sparse matrix with more columns than this is taken for text, perhaps with a few amounts.
WIDE = 1000
#: In a wide matrix, an amount is so many times as large as the values of the median column.
_AMOUNT = 20
#: Capping makes up to this share of outliers harmless.
_MANY_FAR = 0.04
#: Among so few values, such as tax rates, one that lies apart is as real as the others.
_FEW_VALUES = 20
#: A variance below this share of the squared mean is rounding error.
_DENSE_NOISE = 1e-24
#: The same for a sparse column, whose variance is a difference of squares and loses more digits.
_SPARSE_NOISE = 1e-14
#: Beyond this factor from one, a value's square is about to leave the range of floats.
_EXTREME = 1e100


class Scaling(NamedTuple):
    """The `map` from a table to plain numbers, and the user's `scale`, with None for "auto"."""

    map: FeatureMap
    scale: bool | None

    @classmethod
    def of(cls, rows: PUData, scale: bool | str) -> "Scaling":
        """Check the argument `scale`, and fit the map."""
        if isinstance(scale, str) and scale != "auto":
            raise InputError(f"scale must be 'auto', True or False, got {scale!r}.")
        asked = None if isinstance(scale, str) else check_flag("scale", scale)
        return cls(_scaler(rows, asked), asked)


def _scaler(rows: PUData, scale: bool | None) -> FeatureMap:
    """Return the map from a table to plain numbers."""
    if not rows.schema.is_plain:
        numbers = encoded(rows.schema, rows.X, as_it_is if scale is False else standardised)
        return with_terms(rows.schema, numbers)
    if scale is False:
        return LinearMap(rows.X.shape[1])
    cap = _cap(rows.X)
    X = rows.X if cap is None else cap.transform(rows.X)
    if issparse(X) and scale is None:
        scaler = _amounts(X, rows.weight)
    else:
        scaler = _standard(X, rows.weight)
    return scaler if cap is None else ChainMap(cap, scaler)


def _cap(X: Matrix) -> CapMap | None:
    """Return the map that caps any outliers. The zeros of sparse rows stay within its limits."""
    limits = np.repeat([[-np.inf], [np.inf]], X.shape[1], axis=1)
    if issparse(X):
        columns = _amount_columns(X)
        amounts = sparse.csc_array(X[:, columns])
        for i, j in enumerate(columns):
            low, high = fences(amounts[:, [i]].toarray())
            limits[:, j] = min(low, 0), max(high, 0)
    else:
        for j in suspects(X):
            limits[:, j] = fences(X[:, j])
    return CapMap(*limits) if np.isfinite(limits).any() else None


def _standard(X: Matrix, weights: Array) -> FeatureMap:
    is_sparse = issparse(X)
    size = np.maximum(to_dense(X.max(axis=0)), -to_dense(X.min(axis=0))).ravel()
    # A column whose squares would underflow or overflow is first divided by its size.
    is_extreme = (size > _EXTREME) | ((size > TINY) & (size < 1 / _EXTREME))
    size = np.where(is_extreme, size, 1.0)
    mean, variance = column_moments(scaled_columns(X, 1 / size) if is_extreme.any() else X, weights)
    varies = variance > (_SPARSE_NOISE if is_sparse else _DENSE_NOISE) * mean**2
    factor = varies / np.sqrt(np.where(varies, variance, 1))
    return ScaleMap(size * mean * (not is_sparse), factor / size)


def _amounts(X: Sparse, weights: Array) -> FeatureMap:
    """Scale the columns of a sparse matrix that hold amounts, and leave words and flags alone.

    Standardising a rare word inflates it, and halved the accuracy on tf-idf. So an amount that is
    mostly zero is divided by the size of its other values, and becomes like a flag.
    """
    if (amounts := _amount_columns(X)).size == 0:
        return LinearMap(X.shape[1])
    part = X[:, amounts]
    mean, variance = column_moments(part, weights)
    filled, _ = column_moments(1.0 * (part != 0), weights)
    squares = np.where(filled > 0.5, variance, (variance + mean**2) / np.maximum(filled, TINY))
    factor = np.ones(X.shape[1])
    factor[amounts] = (squares > _SPARSE_NOISE * mean**2) / np.sqrt(np.maximum(squares, TINY))
    return ScaleMap(np.zeros_like(factor), factor)


def _amount_columns(X: Sparse) -> Array:
    """Return the columns that hold more than flags, or than the weights of words."""
    sizes = np.abs(X.data)
    if sizes.max(initial=0) <= 1:
        return np.arange(0)
    if X.shape[1] <= WIDE:
        return np.unique(X.indices[(sizes != 1) & (sizes != 0)])
    used, column = np.unique(X.indices, return_inverse=True)
    typical = np.sqrt(np.bincount(column, sizes**2) / np.bincount(column))
    return used[typical > max(_AMOUNT * np.median(typical), 1)]


def check_variety(rows: PUData, scaler: FeatureMap, *, only_warn: bool = False) -> None:
    """Refuse rows that no model could tell apart. A constant model can be fitted to numbers."""
    if rows.schema.is_plain:
        spread = rows.X.max(axis=0) - rows.X.min(axis=0)
        if spread.count_nonzero() if issparse(spread) else spread.any():
            return
    elif scaler.size:
        return
    message = (
        "X has no varying column to learn from: each is constant, empty or an identifier. Check "
        "that the file was read as you meant."
    )
    if not (only_warn and scaler.size):
        raise InputError(message)
    warn(message)


def check_sentinels(rows: PUData) -> None:
    """Refuse a column with so many capped values that they would bend a line through it."""
    if issparse(rows.X):
        return
    for j, values in enumerate(np.asarray(rows.X).T):
        known = values[~np.isnan(values)]
        is_quantity = rows.schema.column(j).kind in ("number", "date")
        low, high = fences(known) if is_quantity else (-np.inf, np.inf)
        far = known[(known < low) | (known > high)]
        if len(far) > _MANY_FAR * len(rows) and len(np.unique(known)) > _FEW_VALUES:
            example = "" if rows.schema.column(j).kind == "date" else f", such as {far[0]:g},"
            raise InputError(
                f"X, column {rows.schema.label(j)!r}, has values far from all others{example} in "
                f"{len(far) / len(rows):.0%} of rows, which would bend this model. If they stand "
                "for gaps, make them NaN, as in X.replace(-999, np.nan). If they are real, use "
                "basis='additive' or PUClassifier, or keep them as they are with scale=False."
            )
