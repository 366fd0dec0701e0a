"""Bringing the inputs to one scale, which no single cell can upset."""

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
#: There, an amount is so many times as large as the values of the median column.
_AMOUNT = 20
#: Capping makes up to this share of outliers harmless.
_MANY_FAR = 0.04
#: Among so few values, such as tax rates, one that lies apart is as real as the others.
_FEW_VALUES = 20
#: A variance below this share of the squared mean is rounding error. That of a sparse column comes
#: from a difference of squares, which loses more digits.
_DENSE_NOISE = 1e-24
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
    """Return the map from a table to plain numbers. Sparse rows are never centred."""
    if not rows.schema.is_plain:
        numbers = encoded(rows.schema, rows.X, as_it_is if scale is False else standardised)
        return with_terms(rows.schema, numbers)
    if scale is False:
        return LinearMap(rows.X.shape[1])
    cap = _sparse_cap(rows.X) if issparse(rows.X) else _dense_cap(rows.X)
    X = rows.X if cap is None else cap.transform(rows.X)
    scaler = (
        _amounts(X, rows.weight) if issparse(X) and scale is None else _standard(X, rows.weight)
    )
    return scaler if cap is None else ChainMap(cap, scaler)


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


def _standard(X: Matrix, weights: Array) -> FeatureMap:
    is_sparse = issparse(X)
    size = _extreme_sizes(X)
    mean, variance = column_moments(
        X if (size == 1).all() else scaled_columns(X, 1 / size), weights
    )
    varies = variance > (_SPARSE_NOISE if is_sparse else _DENSE_NOISE) * mean**2
    factor = varies / np.sqrt(np.where(varies, variance, 1))
    return ScaleMap(size * mean * (not is_sparse), factor / size)


def _extreme_sizes(X: Matrix) -> Array:
    """Return the size of each column whose squares would underflow or overflow, and else one."""
    size = np.maximum(to_dense(X.max(axis=0)), -to_dense(X.min(axis=0))).ravel()
    return np.where((size > _EXTREME) | ((size > TINY) & (size < 1 / _EXTREME)), size, 1.0)


def _amounts(X: Sparse, weights: Array) -> FeatureMap:
    """Scale the columns of a sparse matrix that hold amounts, and leave words and flags alone.

    Standardising a rare word inflates it, and halved the accuracy on tf-idf. So an amount that is
    mostly zero is divided by the size of its other values, and becomes like a flag.
    """
    if (amounts := _amount_columns(X)).size == 0:
        return LinearMap(X.shape[1])
    part = X[:, amounts]
    (mean, variance), (filled, _) = (column_moments(M, weights) for M in (part, 1.0 * (part != 0)))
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


def _dense_cap(X: Array) -> CapMap | None:
    return _cap({j: fences(X[:, j]) for j in suspects(X)}, X.shape[1])


def _sparse_cap(X: Sparse) -> CapMap | None:
    columns = _amount_columns(X)
    part = sparse.csc_array(X[:, columns])
    found = {j: fences(part[:, [i]].toarray()) for i, j in enumerate(columns)}
    return _cap({j: (min(low, 0), max(high, 0)) for j, (low, high) in found.items()}, X.shape[1])


def _cap(found: dict[int, tuple[float, float]], width: int) -> CapMap | None:
    limits = np.repeat([[-np.inf], [np.inf]], width, axis=1)
    for column, pair in found.items():
        limits[:, column] = pair
    return CapMap(*limits) if np.isfinite(limits).any() else None
