"""One pass over many rows, which leaves a small model of their mean loss around a point.

A kinked loss is its tangent at the point plus a gap, and a row's gap is zero until its score
crosses a kink. The tangents are summed exactly. The gaps are estimated from a few rows, drawn by
priority sampling (Duffield, Lund and Thorup, 2007), so that rows near a kink are sure to be drawn.
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array, Matrix, RowVector, stack_rows
from ...program.losses import Kinks, Surrogate
from ...program.sample import Sample

#: A score this close to a kink is on it.
ON_KINK = 1e-5
#: About this share of the draws ignores the kinks, so that the model also foresees long steps.
_EVENLY = 0.1


class Request(NamedTuple):
    """Where to model the `loss`, the size of each column, and which `share` of the rows to draw."""

    loss: Surrogate
    coef: Array
    intercept: float
    column_scale: Array
    share: float
    seed: int

    @property
    def kinks(self) -> Kinks:
        """The kinks of the loss."""
        assert self.loss.kinks is not None
        return self.loss.kinks


class LocalModel(NamedTuple):
    """The mean loss is about ``weights·ℓ(rows·w + b) + linear·(w, b) + constant``.

    `positions` has the rows' places in the sample, and `slopes` those of their tangents. A row
    that `is_sure` had to be drawn. Each of the others stands for several.
    """

    rows: Matrix
    weights: Array
    positions: Array
    slopes: Array
    is_sure: Array
    is_on_kink: Array
    linear: Array
    constant: float


def draw(sample: Sample, requests: Sequence[Request]) -> list[LocalModel]:
    """Return a model of the sample's mean loss for each request, all from one pass.

    Each is exact at the point, and so is its slope.
    """
    by_chunk = sample.each_chunk(partial(_draw_each, requests))
    return [_of_all_chunks(parts) for parts in zip(*by_chunk, strict=True)]


def _of_all_chunks(parts: Sequence[LocalModel]) -> LocalModel:
    rows, *vectors, linear, constant = zip(*parts, strict=True)
    weights, index, slopes, is_sure, is_on_kink = map(np.concatenate, vectors)
    return LocalModel(
        stack_rows(rows),
        weights,
        index,
        slopes,
        is_sure,
        is_on_kink,
        np.sum(linear, 0),
        sum(constant),
    )


def tangent_slopes(kinks: Kinks, z: RowVector) -> RowVector:
    """Return the slope at each score. On a kink it is the middle one, which can move either way."""
    sides = (1.0 * (z > at + ON_KINK) - (z < at - ON_KINK) for at in kinks.at)
    pairs = zip(kinks.low, sides, strict=True)
    return sum((kinks.high + low + (kinks.high - low) * side) / 2 for low, side in pairs)


def _draw_each(requests: Sequence[Request], chunk: Sample, start: int) -> list[LocalModel]:
    return [_draw_in_chunk(request, chunk, start) for request in requests]


def _draw_in_chunk(request: Request, chunk: Sample, start: int) -> LocalModel:
    z, slopes, lengths, linear = _sweep(request, chunk)
    at, low, high = request.kinks
    distances = np.min([np.abs(z - place) for place in compress(at, low < high)], axis=0)
    # A step moves a score by about the row's length, and the gap then counts by its square.
    nearness = 1 / np.maximum(distances, ON_KINK)
    importance = chunk.weights * lengths * (nearness + _EVENLY * nearness.mean())
    rng = np.random.default_rng([request.seed, start])
    index, chances = _priority_sample(importance, int(np.ceil(request.share * len(z))), rng)

    at_zero = request.loss.value(z) - slopes * z
    rows, weights = chunk.take(index).features(), _weights(chunk.weights, slopes, index, chances)
    linear -= Sample(rows, weights).adjoint(weights * slopes[index])
    constant = chunk.weights @ at_zero - weights @ at_zero[index]
    is_on_kink = distances[index] <= ON_KINK
    return LocalModel(
        rows, weights, start + index, slopes[index], chances == 1, is_on_kink, linear, constant
    )


def _weights(own: Array, slopes: Array, index: Array, chances: Array) -> Array:
    """Return the weights of the drawn rows, which on each linear piece add up to those of all.

    The model then has the true slope far out along the intercept, and no ray that is only noise.
    """
    weights = own[index] / chances
    for slope in np.unique(slopes[index[chances < 1]]):
        on_piece = slopes[index] == slope
        guessed = on_piece & (chances < 1)
        left = own @ (slopes == slope) - weights @ (on_piece & ~guessed)
        weights[guessed] *= max(left, own[index] @ guessed) / (weights @ guessed)
    return weights


def _sweep(request: Request, chunk: Sample) -> tuple[Array, Array, Array, Array]:
    """Return the rows' scores, slopes and squared lengths, and the gradient, from one reading."""
    z, slopes, lengths = np.empty((3, chunk.n_rows))
    gradient = np.zeros(chunk.n_features + 1)
    for block, features in chunk.blocks(small=True):
        z[block] = features @ request.coef + request.intercept
        lengths[block] = (features * features) @ request.column_scale**-2 + 1
        slopes[block] = tangent_slopes(request.kinks, z[block])
        gradient += Sample(features, None).adjoint(chunk.weights[block] * slopes[block])
    return z, slopes, lengths, gradient


def _priority_sample(importance: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return `size` positions, and the chance that each had. None of no importance is drawn."""
    if size >= np.count_nonzero(importance):
        return (index := np.flatnonzero(importance)), np.ones(len(index))
    priority = importance / (1 - rng.random(len(importance)))
    order = np.argpartition(-priority, size)
    index, threshold = np.sort(order[:size]), priority[order[size]]
    return index, np.minimum(importance[index] / threshold, 1)
