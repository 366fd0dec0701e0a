"""A linear model's coefficients, multiplied into the linear steps of its basis.

Whitening a kernel takes a product with a square matrix for every row, and a curve takes one
interpolation for each of its pieces. Once the coefficients are known, each needs to be done once.
"""

from dataclasses import replace

import numpy as np

from ..data.arrays import Array
from .encoding_columnwise import Curves, Encoding, Indicators, Lookup, TableMap
from .maps import ChainMap, FeatureMap, GaussianMap, ProjectionMap, UnionMap


def folded(basis: FeatureMap, coef: Array) -> tuple[FeatureMap, Array]:
    """Return a cheaper basis, and the coefficients on it that give the same outputs."""
    match basis:
        case GaussianMap(whitener=np.ndarray() as whitener):
            return replace(basis, whitener=None), whitener @ coef
        case ProjectionMap(origin, axes):
            return ProjectionMap(origin, axes @ coef[:, None]), np.ones(1)
        case ChainMap(first, second):
            second, coef = folded(second, coef)
            return ChainMap(first, second), coef
        case UnionMap(first, second):
            bases, coefs = zip(
                *map(folded, (first, second), np.split(coef, [first.size])), strict=True
            )
            return UnionMap(*bases), np.concatenate(coefs)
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
