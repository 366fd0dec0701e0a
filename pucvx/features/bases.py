"""Fitting whatever a `basis` argument holds, which gives a `FeatureMap`.

The linear basis and the kernels take plain numbers, so any other table is encoded for them first.
"""

from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeGuard

import numpy as np

from ..data.arrays import Array, Matrix, issparse, stack_rows, take_rows, to_dense
from ..data.errors import InputError
from ..data.privacy import LEAST_ROWS
from ..data.samples import PUData, refuse_dask
from ..data.tables.schema import Schema
from .encoding import TableMap, as_it_is, bent, encoded, with_terms
from .kernels import GaussianBasis, KernelBasis, fit_gaussian, fit_kernel
from .maps import ChainMap, FeatureMap, LinearMap, TransformerMap, handed
from .scaling import WIDE

#: In a builder's table of fewer rows, as in a worked example, any level that recurs counts.
_BY_HAND = 100


class Transformer(Protocol):
    """A scikit-learn transformer."""

    def fit(self, X: Matrix, /) -> object:
        """Learn from some rows."""

    def transform(self, X: Matrix, /) -> Matrix:
        """Return the features of some rows."""


@dataclass(frozen=True, eq=False)
class Applied:
    """A basis that the data has been through already, as when all folds share its output."""

    basis: FeatureMap
    inputs: Schema


#: What a `basis` argument may hold: a name, a recipe, or a basis that has been fitted already.
Basis: TypeAlias = str | GaussianBasis | KernelBasis | Transformer | FeatureMap | Applied


def fit_basis(basis: Basis, rows: PUData) -> FeatureMap:
    """Fit a basis to the rows of all samples."""
    if is_transformer(basis):
        return _fit_transformer(basis, rows)
    if isinstance(basis, FeatureMap):
        basis.transform(take_rows(rows.samples["P"].X, np.arange(1)))  # it checks the columns
        return basis
    name = basis if isinstance(basis, str) else None
    schema = rows.schema
    if name == "additive":
        if issparse(rows.samples["U"].X) and schema.count > WIDE:
            raise InputError(
                f"basis='additive' would make {schema.count:,} sparse columns dense. Use "
                "'linear', which has one term a column too."
            )
        return with_terms(schema, encoded(schema, _pooled(rows, "basis='additive'"), bent))
    if name not in ("linear", "gaussian") and not isinstance(basis, GaussianBasis | KernelBasis):
        raise InputError(
            "basis must be 'linear', 'additive', 'gaussian', a GaussianBasis, a KernelBasis or a "
            f"scikit-learn transformer; got {basis!r}."
        )
    if not schema.is_plain:
        X = _pooled(rows, "A table")
        least = LEAST_ROWS if X.shape[0] >= _BY_HAND else 2
        numbers = with_terms(schema, encoded(schema, X, as_it_is, least_rows=least))
        return ChainMap(numbers, fit_basis(basis, rows.transformed(numbers.transform)))
    if name == "linear":
        return LinearMap(schema.count)
    if isinstance(basis, KernelBasis):
        return fit_kernel(basis, rows)
    return fit_gaussian(basis if isinstance(basis, GaussianBasis) else GaussianBasis(), rows)


def _fit_transformer(transformer: Transformer, rows: PUData) -> TransformerMap:
    from sklearn.base import clone

    X = _pooled(rows, "A scikit-learn transformer as basis")
    schema = rows.schema
    failures = []
    # A table of plain numbers goes in as a matrix, unless the transformer asks for names.
    for as_cells in dict.fromkeys([not schema.is_plain, bool(schema.columns)]):
        try:
            fitted = clone(transformer, safe=False)
            fitted.fit(handed(X, as_cells, schema))
            size = np.shape(fitted.transform(handed(X[:1], as_cells, schema)))[1]
            typical = 0.0 if issparse(X) else np.quantile(to_dense(X), 0.5, 0, method="lower")
            return TransformerMap(fitted, size, as_cells, schema, typical)
        except (TypeError, ValueError) as error:
            failures.append(error)
    raise InputError(
        f"basis: {type(transformer).__name__} could not be fitted to the rows alone, "
        f"without labels: {failures[0]}"
    ) from failures[0]


def _pooled(rows: PUData, what: str) -> Matrix:
    refuse_dask(what, rows.kind)
    return stack_rows([X for X, _ in rows.disjoint_samples])


def is_transformer(basis: object) -> TypeGuard[Transformer]:
    """Tell whether a `basis` argument is a scikit-learn transformer."""
    return not isinstance(basis, type) and hasattr(basis, "fit") and hasattr(basis, "transform")


def encoded_columns(basis: FeatureMap) -> Array | None:
    """Return the column behind each feature, if a basis only encodes a table."""
    match basis:
        case TableMap():
            return basis.sources
        case ChainMap(first, LinearMap()):
            return encoded_columns(first)
    return None
