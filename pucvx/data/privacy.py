"""Summaries of a column that hold no value which only a few rows have.

What an estimator keeps of its training rows passes through here, so its file can be handed on. Its
kernel centres are `pooled` in `features/kernels.py`. Those of a builder are rows, as the docs say.
"""

import numpy as np

from .arrays import Array

#: A model keeps a level, a word or an exact value only if so many rows share it.
LEAST_ROWS = 5
#: An even number, since the mean of an odd run of whole numbers is the middle one.
_NEIGHBOURS = LEAST_ROWS + 1


def blurred(picked: Array, ascending: Array) -> Array:
    """Return values `picked` from a sorted column, with each rare one as its neighbours' mean."""
    first = np.searchsorted(ascending, picked)
    after = np.searchsorted(ascending, picked, "right")
    size = min(_NEIGHBOURS, len(ascending))
    start = np.clip((first + after - size) // 2, 0, len(ascending) - size)
    means = ascending[start[:, None] + np.arange(size)].mean(axis=1)
    return np.where(after - first >= LEAST_ROWS, picked, means)


def blurred_quantiles(ascending: Array, shares: Array | list[float]) -> Array:
    """Return about the quantiles of a sorted column."""
    positions = np.multiply(shares, len(ascending) - 1).round().astype(int)
    return blurred(ascending[positions], ascending)


def outer_ends(ascending: Array) -> Array:
    """Return two values between which all of a sorted column lies."""
    ends = ascending[[0, -1]]
    return ends + (ends - blurred(ends, ascending))


def common_values(values: Array, most: int | None = None, least: int = LEAST_ROWS) -> Array:
    """Return at `most` so many values that the `least` number of rows share, commonest first."""
    distinct, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return distinct[order[counts[order] >= least]]
