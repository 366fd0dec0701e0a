"""Fitting whatever a `basis` argument holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._task.arrays import stack_rows, take_rows
from .._task.data import PUData, distinct_samples, refuse_dask
from .._task.errors import InputError
from .gaussian import GaussianBasis, fit_gaussian
from .inputs import Inputs
from .maps import FeatureMap, LinearMap, TransformerMap


@dataclass(frozen=True, eq=False)
class Applied:
    """A basis that the data has been through already, as when all folds share its output."""

    basis: FeatureMap
    inputs: Inputs


def fit_basis(basis: Any, data: PUData) -> FeatureMap:
    """Fit a basis to the rows of both samples."""
    if isinstance(basis, str) and basis in ("linear", "gaussian"):
        return LinearMap(data.n_features) if basis == "linear" else fit_basis(GaussianBasis(), data)
    if isinstance(basis, GaussianBasis):
        return fit_gaussian(basis, data)
    if not isinstance(basis, type) and hasattr(basis, "fit") and hasattr(basis, "transform"):
        return _fit_transformer(basis, data)
    if isinstance(basis, FeatureMap):
        basis.transform(take_rows(data.positive, np.arange(1)))  # it checks the columns
        return basis
    raise InputError(
        "basis must be 'linear', 'gaussian', a GaussianBasis or a scikit-learn transformer; "
        f"got {basis!r}."
    )


def _fit_transformer(transformer: Any, data: PUData) -> TransformerMap:
    from sklearn.base import clone

    refuse_dask("A scikit-learn transformer as basis", data.positive)
    rows = stack_rows([X for X, _ in distinct_samples(data)])
    first = rows[:1].copy()
    try:
        fitted = clone(transformer, safe=False)
        fitted.fit(rows)
        return TransformerMap(fitted, np.shape(fitted.transform(first))[1])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"basis: {type(transformer).__name__} could not be fitted to the rows alone, "
            f"without labels: {error}"
        ) from error
