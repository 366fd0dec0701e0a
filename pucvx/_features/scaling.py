"""Standardising the inputs."""

from typing import Any

import numpy as np
from scipy import sparse

from .._task.arrays import column_moments
from .._task.checks import check_flag
from .._task.errors import InputError
from .._task.rows import Rows
from .maps import FeatureMap, LinearMap, ScaleMap


def fit_scaler(rows: Rows, scale: Any) -> FeatureMap:
    """Return the map for a `scale` argument. Sparse rows are never centred."""
    is_sparse = sparse.issparse(rows.X)
    if isinstance(scale, str) and scale != "auto":
        raise InputError(f"scale must be 'auto', True or False, got {scale!r}.")
    # Standardising sparse text inflates its rare words, and halved the accuracy on tf-idf.
    if not (not is_sparse if isinstance(scale, str) else check_flag("scale", scale)):
        return LinearMap(rows.X.shape[1])
    mean, variance = column_moments(rows.X, rows.weight)
    varies = variance > (1e-14 if is_sparse else 1e-24) * mean**2
    return ScaleMap(mean * (not is_sparse), varies / np.sqrt(np.where(varies, variance, 1)))
