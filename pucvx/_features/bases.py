"""Fitting whatever a `basis` argument holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._task.arrays import Array, Matrix, stack_rows, take_rows
from .._task.data import PUData, as_given, distinct_samples, refuse_dask, schema_of, transformed
from .._task.errors import InputError
from .._task.tables.schema import Schema
from .columnwise import TableMap
from .encoding import as_it_is, bent, encoded
from .gaussian import GaussianBasis, fit_gaussian
from .kernel import KernelBasis, fit_kernel
from .maps import ChainMap, FeatureMap, LinearMap, TransformerMap, framed
from .scaling import WIDE


@dataclass(frozen=True, eq=False)
class Applied:
    """A basis that the data has been through already, as when all folds share its output."""

    basis: FeatureMap
    inputs: Schema


def is_transformer(basis: Any) -> bool:
    """Tell whether a `basis` argument is a scikit-learn transformer."""
    return not isinstance(basis, type) and hasattr(basis, "fit") and hasattr(basis, "transform")


def data_for(basis: Any, data: PUData) -> PUData:
    """Return the data as `basis` takes it: a transformer does its own encoding."""
    return as_given(data) if is_transformer(basis) or isinstance(basis, TransformerMap) else data


def fit_basis(basis: Any, data: PUData) -> FeatureMap:
    """Fit a basis to the rows of both samples."""
    if is_transformer(basis):
        return _fit_transformer(basis, data)
    if isinstance(basis, FeatureMap):
        basis.transform(take_rows(data.positive, np.arange(1)))  # it checks the columns
        return basis
    name, schema = basis if isinstance(basis, str) else None, schema_of(data)
    if name == "additive":
        return _fit_additive(data)
    if name not in ("linear", "gaussian") and not isinstance(basis, GaussianBasis | KernelBasis):
        raise InputError(
            "basis must be 'linear', 'additive', 'gaussian', a GaussianBasis, a KernelBasis or a "
            f"scikit-learn transformer; got {basis!r}."
        )
    if not schema.is_plain:
        numbers = encoded(schema, _pooled(data, "A table"), as_it_is)
        return ChainMap(numbers, fit_basis(basis, transformed(data, numbers.transform)))
    if name == "linear":
        return LinearMap(data.n_features)
    if isinstance(basis, KernelBasis):
        return fit_kernel(basis, data)
    return fit_gaussian(GaussianBasis() if name else basis, data)


def encoded_columns(basis: FeatureMap) -> Array | None:
    """Return the column behind each feature, if a basis only encodes a table."""
    match basis:
        case TableMap():
            return basis.sources
        case ChainMap(first, LinearMap()):
            return encoded_columns(first)
    return None


def _pooled(data: PUData, what: str) -> Matrix:
    refuse_dask(what, data.positive)
    return stack_rows([X for X, _ in distinct_samples(data)])


def _fit_additive(data: PUData) -> FeatureMap:
    if sparse.issparse(data.unlabeled) and data.n_features > WIDE:
        raise InputError(
            f"basis='additive' would make {data.n_features:,} sparse columns dense. Use 'linear', "
            "which has one term a column too."
        )
    return encoded(schema_of(data), _pooled(data, "basis='additive'"), bent)


def _fit_transformer(transformer: Any, data: PUData) -> TransformerMap:
    from sklearn.base import clone

    rows, schema = _pooled(data, "A scikit-learn transformer as basis"), schema_of(data)
    failures = []
    # A table of plain numbers goes in as a matrix, unless the transformer asks for names.
    for labels in dict.fromkeys([schema.labels if schema.raw else None, schema.labels]):
        try:
            fitted = clone(transformer, safe=False)
            fitted.fit(framed(rows, labels))
            size = np.shape(fitted.transform(framed(rows[:1], labels)))[1]
            return TransformerMap(fitted, size, labels)
        except (TypeError, ValueError) as error:
            failures.append(error)
    raise InputError(
        f"basis: {type(transformer).__name__} could not be fitted to the rows alone, "
        f"without labels: {failures[0]}"
    ) from failures[0]
