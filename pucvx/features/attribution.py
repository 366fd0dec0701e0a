"""Seeing into a fitted basis: each column's part in it, its linear form, and a cheaper equal.

Each function walks down the maps that a basis is made of, and takes the coefficients along.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..data.arrays import TINY, Array, Matrix, known_dense, scaled_columns, to_dense
from .encoding import Curves, Encoding, Indicators, Lookup, TableMap
from .forest import ForestMap
from .maps import (
    CapMap,
    ChainMap,
    EitherMap,
    FeatureMap,
    GaussianMap,
    LinearMap,
    ProjectionMap,
    ScaleMap,
    ScoreMap,
    TransformerMap,
    UnionMap,
    UnitMap,
)
from .mixtures import MixtureMap


def contributions(basis: FeatureMap, coef: Array, X: Matrix) -> Matrix:
    """Return rows × columns that sum to ``coef·basis(X)``, less one constant.

    They are exact for a sum of functions of one column each, and sparse if that leaves them so.
    """
    match basis:
        case ScoreMap(inner, own):
            return contributions(inner, coef[0] * own, X)
        case UnionMap(first, second):
            of_first, of_second = np.split(coef, [first.size])
            if not (of_first.any() and of_second.any()):
                return contributions(
                    *((first, of_first) if of_first.any() else (second, of_second)), X
                )
            return contributions(first, of_first, X) + contributions(second, of_second, X)
        case ChainMap(first, EitherMap() as either):
            return coef[0] * _of_either(first, either, X)
        case ChainMap(first, second) if _sources(first) is not None:
            return _by_column(first, contributions(second, coef, first.transform(X)))
        case ChainMap(first, second) if form := linear_form(second, coef):
            return contributions(first, form[0], X)
        case ProjectionMap(_, axes):
            return scaled_columns(X, axes @ coef)
        case GaussianMap():
            return _of_bumps(basis, coef, to_dense(X))
        case MixtureMap():
            return basis.contributions(to_dense(X), coef)
        case ForestMap():
            return coef[0] * basis.contributions(known_dense(X))
    if _sources(basis) is not None:
        return _by_column(basis, scaled_columns(basis.transform(X), coef))
    start = basis.typical if isinstance(basis, TransformerMap) else 0.0
    return _by_walking(basis, coef, to_dense(X), start)


def is_opaque(basis: FeatureMap, beside_others: bool = False) -> bool:
    """Tell whether `contributions` cannot see into a basis, or only at too great a cost.

    That is so of a user's own learner, of a transformer of cells, and of any curve through terms.
    """
    match basis:
        case TransformerMap():
            return basis.takes_cells or beside_others
        case ChainMap(TableMap(has_terms=True), second):
            return _sources(second) is None and linear_form(second, np.ones(second.size)) is None
        case ScoreMap(inner):
            return is_opaque(inner, beside_others=True)
        case ChainMap(first, second) | UnionMap(first, second):
            return is_opaque(first, beside_others) or is_opaque(second, beside_others)
    return False


def _sources(basis: FeatureMap) -> Array | slice | None:
    """Return the one column behind each feature, or None if features mix columns."""
    match basis:
        case TableMap():
            return basis.sources
        case LinearMap() | ScaleMap() | CapMap() | UnitMap():
            return slice(None)
        case ChainMap(first, second) if isinstance(_sources(second), slice):
            return _sources(first)
    return None


def _by_column(basis: FeatureMap, parts: Matrix) -> Matrix:
    """Sum the `parts` of the features that come from the same column."""
    while isinstance(basis, ChainMap):
        basis = basis.first
    if not isinstance(basis, TableMap):
        return parts
    entries = np.ones(basis.size), (np.arange(basis.size), basis.sources)
    return to_dense(parts @ sparse.csr_array(entries, (basis.size, basis.n_columns)))


def _of_either(both: FeatureMap, either: EitherMap, X: Matrix) -> Matrix:
    """Share out each of the two inputs' gain as the columns share in that input."""
    # The second input holds a multiple of the first, which need not be shared out twice.
    multiple = (
        both.second.axes[0, 1]
        if isinstance(both, ChainMap) and isinstance(both.second, ProjectionMap)
        else 0.0
    )
    first = contributions(both, np.array([1.0, 0.0]), X)
    parts = first, multiple * first + contributions(both, np.array([-multiple, 1.0]), X)
    inputs = to_dense(both.transform(X))
    start = inputs - np.column_stack([each.sum(axis=1) for each in parts])
    slopes = either.slopes(start, inputs)
    return sparse.diags_array(slopes[:, 0]) @ parts[0] + sparse.diags_array(slopes[:, 1]) @ parts[1]


def _of_bumps(bumps: GaussianMap, coef: Array, X: Array) -> Array:
    """Share out each bump's change from the centres' mean as the columns change its distance.

    This is the rescale rule of DeepLIFT (Shrikumar et al., 2017).
    """
    centers = to_dense(bumps.centers)
    rate = -0.5 / bumps.width**2
    origin = centers.mean(axis=0)
    heights = coef if bumps.whitener is None else bumps.whitener @ coef
    before = rate * bumps.squared_distances(origin[None])
    after = rate * bumps.squared_distances(X)
    step = -np.abs(after - before) - TINY
    slopes = heights * rate * np.exp(np.maximum(before, after)) * np.expm1(step) / step
    X = X - origin
    return X * (X * slopes.sum(axis=1)[:, None] - 2 * slopes @ (centers - origin))


def _by_walking(basis: FeatureMap, coef: Array, X: Array, start: Array | float) -> Array:
    """Switch the columns from a `start` to their values one by one, in both orders, and average."""
    parts = np.zeros(X.shape)
    for order in range(X.shape[1]), reversed(range(X.shape[1])):
        rows = np.full(X.shape, start)
        output = basis.transform(rows) @ coef
        for column in order:
            rows[:, column] = X[:, column]
            last = output
            output = basis.transform(rows) @ coef
            parts[:, column] += (output - last) / 2
    return parts


def linear_form(basis: FeatureMap, coef: Array) -> tuple[Array, float] | None:
    """Return ``coef·basis(x)`` as slopes and a constant, if it is linear short of any caps."""
    match basis:
        case LinearMap() | CapMap():
            return coef, 0.0
        case ScaleMap(shift, factor):
            return coef * factor, -(coef * factor) @ shift
        case ProjectionMap(origin, axes):
            return axes @ coef, -origin @ axes @ coef
        case ScoreMap(inner, own, intercept) if form := linear_form(inner, coef[0] * own):
            return form[0], form[1] + coef[0] * intercept
        case ChainMap(first, second) if outer := linear_form(second, coef):
            form = linear_form(first, outer[0])
            return form and (form[0], form[1] + outer[1])
    return None


def folded(basis: FeatureMap, coef: Array) -> tuple[FeatureMap, Array]:
    """Return a cheaper basis, and the coefficients on it that give the same outputs.

    Whitening a kernel takes a product with a square matrix for every row, and a curve takes one
    interpolation for each of its pieces. Once the coefficients are known, each is done only once.
    """
    match basis:
        case GaussianMap(whitener=np.ndarray() as whitener):
            return replace(basis, whitener=None), whitener @ coef
        case ProjectionMap(origin, axes):
            return ProjectionMap(origin, axes @ coef[:, None]), np.ones(1)
        case ChainMap(first, second):
            second, coef = folded(second, coef)
            return ChainMap(first, second), coef
        case UnionMap(first, second):
            of_first, of_second = np.split(coef, [first.size])
            first, of_first = folded(first, of_first)
            second, of_second = folded(second, of_second)
            return UnionMap(first, second), np.append(of_first, of_second)
        case TableMap(encodings, is_sparse=False) if encodings:
            parts = np.split(coef, np.cumsum([each.size for each in encodings])[:-1])
            summed = tuple(map(_summed, encodings, parts))
            return replace(basis, encodings=summed), np.ones(len(summed))
    return basis, coef


def _summed(encoding: Encoding, coef: Array) -> Encoding:
    """Return the one feature that is the sum of a column's features, each times its coefficient."""
    match encoding:
        case Curves(heights=heights):
            return replace(encoding, heights=heights @ coef[:, None])
        case Indicators(column, height=height, keys=keys):
            order = np.argsort(keys)
            return Lookup(column, "whole", keys[order], height * coef[order])
    assert isinstance(encoding, Lookup)  # the terms of text are never dense
    return replace(encoding, heights=encoding.heights * coef)
