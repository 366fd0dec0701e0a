"""Finding the few values, such as -999, that lie far from all others of their column."""

import numpy as np

from ..data.arrays import Array

#: Outliers lie beyond a gap of so many times the span of the values before it.
_GAP = 5
#: They are at most this share of the distinct values, or else at most three of them.
_SHARE = 0.05
#: Beyond so vast a gap they may be as many as this.
_VAST_GAP, _VAST_SHARE = 1000, 0.35
#: The other values must differ from their commonest in so many rows, or they set no scale.
_VARIED = 20
#: The quick look takes about so many rows, and their span between these two quantiles.
_GLANCE, _MIDDLE = 1000, (0.4, 0.6)


def fences(values: Array) -> tuple[float, float]:
    """Return where to cap a column; a side that has no outliers is infinite.

    A heavy tail has no gap, and is left alone. A capped value still lies apart from the others.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3:
        return -np.inf, np.inf
    first, last = len(distinct) - _inliers(-distinct[::-1]), _inliers(distinct) - 1
    if (kept := counts[first : last + 1]).sum() - kept.max() < _VARIED:
        return -np.inf, np.inf
    margin = (distinct[last] - distinct[first]) / 4
    low = distinct[first] - margin if first else -np.inf
    return low, distinct[last] + margin if last < len(distinct) - 1 else np.inf


def suspects(X: Array) -> Array:
    """Return the columns that may have outliers: a quick look, which spares sorting the rest."""
    if len(X) < 2 * _GLANCE:
        return np.arange(X.shape[1])
    some = X[:: len(X) // _GLANCE]
    low, high = np.quantile(some, _MIDDLE, axis=0)
    is_smooth = np.diff(np.sort(some, axis=0), axis=0).max(axis=0) < _GAP * (high - low)
    reach = np.maximum(X.max(axis=0) - some.max(axis=0), some.min(axis=0) - X.min(axis=0))
    return np.flatnonzero(~is_smooth | (reach > np.ptp(some, axis=0)))


def _inliers(ascending: Array) -> int:
    """Return how many of the distinct values come before the first wide gap near the top."""
    count = len(ascending)
    base = min(-(-count // 4), count - 3)
    start = max(count - 1 - max(3, int(_VAST_SHARE * count)), count // 2, base + 1)
    are_few = np.arange(count - start - 1, 0, -1) <= max(3, int(_SHARE * count))
    gap = np.where(are_few, _GAP, _VAST_GAP) * (ascending[start:-1] - ascending[base])
    wide = np.diff(ascending[start:]) > gap
    return start + 1 + int(np.argmax(wide)) if wide.any() else count
