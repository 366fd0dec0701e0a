"""The bases that `PUClassifier` chooses from, and how they learn which inputs matter.

A basis is a whitened Gaussian kernel on centres from k-means, beside a few linear terms. Each input
is then stretched by the root of the mean squared slope that earlier models had along it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, column_moments, issparse, to_dense
from ..data.privacy import LEAST_ROWS
from ..features.encoding import COMMON_LEVELS, encoded, evened, for_kernels, lean
from ..features.kernels import TIED_DISTANCE, median_distance, pooled, whitened
from ..features.maps import (
    ChainMap,
    FeatureMap,
    GaussianMap,
    LinearMap,
    ProjectionMap,
    ScaleMap,
    UnionMap,
)
from ..features.scaling import WIDE, Scaling, check_variety
from .search import Builder, Setting, Trial
from .split import Split, evenly

#: So many principal axes of the centres are features too.
_LINEAR_TERMS = 30
#: The linear terms' total standard deviation; the kernel's is at most 1.
_LINEAR_WEIGHT = 0.4
#: So many steps of k-means spread the centres well enough.
_LLOYD_STEPS = 5
#: There are so many centres for each root of the number of rows.
_CENTERS_A_ROOT = 3
#: Their number stays within these limits.
_LEAST_CENTERS = 100
_MOST_CENTERS = 200
#: Whitening drops directions below this share of the largest eigenvalue. The ridge would anyway.
_CUTOFF = 1e-6
#: The relevance of the inputs is measured on so many rows.
_RELEVANCE_ROWS = 1000
#: An axis is scaled as if it had this share of the mean variance more, lest noise be blown up.
_VARIANCE_FLOOR = 0.01
#: The widths to try, as multiples of the median distance between rows.
_WIDTHS = (1.0, 0.5, 0.25)
#: The height of a level's indicator, beside ranks of variance 1.
_LEVEL_HEIGHT = 1.3
#: Every input keeps this share of the mean relevance, so that a later round can still use it.
_LEAST_RELEVANCE = 0.02
#: Two scalers are alike if they agree within this share on the distances between rows.
_ALIKE = 0.1
#: They are compared on so many rows.
_COMPARED_ROWS = 200


class KernelFeatures:
    """The bases, one for each width, on the rows `X` with each column times its `stretch`.

    The `centers`, and the `drawn` rows that set the unit of width, are in the units of `X`.
    """

    def __init__(
        self, X: Matrix, weights: Array, stretch: Array, centers: Array, drawn: Matrix
    ) -> None:
        self._X = X
        self._weights = weights
        self._plain = (centers, drawn)
        self._stretch = ScaleMap(np.zeros_like(stretch), stretch)
        self._centers = centers * stretch
        self.median = median_distance(self._stretch.transform(drawn))
        self._linear = _principal_axes(self._stretch.transform(X), weights, self._centers)

    @classmethod
    def clustered(
        cls, X: Matrix, weights: Array, stretch: Array, rng: np.random.Generator
    ) -> "KernelFeatures":
        """Find the centres of the stretched rows."""
        count = int(np.clip(_CENTERS_A_ROOT * np.sqrt(len(weights)), _LEAST_CENTERS, _MOST_CENTERS))
        drawn = X[rng.permutation(len(weights))[:_MOST_CENTERS]]
        rows = ScaleMap(np.zeros_like(stretch), stretch).transform(X)
        centers = cluster(rows, weights, to_dense(drawn[:count]) * stretch) / stretch
        return cls(X, weights, stretch, centers, drawn)

    def restretched(self, stretch: Array) -> "KernelFeatures":
        """Return the features with the same centres, and another stretch."""
        return KernelFeatures(self._X, self._weights, stretch, *self._plain)

    def basis(self, width: float) -> FeatureMap:
        """Return the basis whose kernel has the given width."""
        kernel = whitened(GaussianMap(self._centers, width), _CUTOFF)
        return ChainMap(self._stretch, UnionMap(kernel, self._linear))

    def relevance(self, trial: Trial) -> Array:
        """Return the mean squared slope along each input, of a trial's models on these features.

        The first row is for the mean of the folds' models, and the others are for each of them.
        """
        width = cast(float, trial.setting.params["width"])
        coefs = np.array([model.coef for model in trial.held_out.models])
        kernel = whitened(GaussianMap(self._centers, width), _CUTOFF)
        rows = self._stretch.transform(self._X[:: -(-len(self._weights) // _RELEVANCE_ROWS)])
        bumps = GaussianMap(self._centers, width).transform(rows)
        squares = []
        for coef in (coefs.mean(axis=0), *coefs):
            pull = bumps * (kernel.whitener @ coef[: kernel.size])
            slopes = (pull @ self._centers - rows * pull.sum(axis=1)[:, None]) / width**2
            slopes = slopes + self._linear.axes @ coef[kernel.size :]
            squares.append(np.mean(np.square(slopes), axis=0))
        return np.array(squares) * self._stretch.factor**2


def cluster(X: Matrix, weights: Array, centers: Array) -> Array:
    """Move the centres by Lloyd's steps. scikit-learn's threads would make this irreproducible."""
    for _ in range(_LLOYD_STEPS):
        distances = GaussianMap(centers, 1.0).squared_distances(X)
        # Discrete features tie often, and rounding must not be what breaks the ties.
        tied = distances.min(axis=1)[:, None] + TIED_DISTANCE * distances.mean()
        nearest = np.argmax(distances <= tied, axis=1)
        members = sparse.csr_array((weights, (nearest, np.arange(len(weights)))))
        mass = members.sum(axis=1)
        centers = to_dense(members @ X)[mass > 0] / mass[mass > 0, None]
    if (is_small := np.bincount(nearest)[mass > 0] < LEAST_ROWS).any():
        centers[is_small] = to_dense(pooled(centers[is_small], X))
    return centers


def _principal_axes(X: Matrix, weights: Array, centers: Array) -> ProjectionMap:
    """Return the main directions of the centres, scaled to nearly equal variance on `X`."""
    origin, _ = column_moments(X, weights)
    axes = np.linalg.svd(centers - origin, full_matrices=False)[2][:_LINEAR_TERMS].T
    _, variance = column_moments(X @ axes, weights)
    floor = _VARIANCE_FLOOR * variance.mean() or 1.0
    spread = np.sqrt((variance + floor) * len(variance))
    return ProjectionMap(origin, _LINEAR_WEIGHT * axes / spread)


@dataclass(frozen=True, eq=False)
class Kernels:
    """The `features` of the final model, which are None if it is linear, and those of each fold.

    They apply after the `scaler`, and at each of the `widths`.
    """

    split: Split
    scaler: FeatureMap
    features: KernelFeatures | None = None
    of_folds: Mapping[int, KernelFeatures] = field(default_factory=dict)
    widths: tuple[float, ...] = _WIDTHS

    @classmethod
    def each_scaling(
        cls, split: Split, scaling: Scaling, rng: np.random.Generator
    ) -> "Iterator[Kernels]":
        """Yield kernels that treat all inputs alike: on the ranks of any skewed ones, and without.

        Ranks suit most skewed columns, but not those whose far tails say the most.
        """
        check_variety(split.rows, scaling.map)
        scaler = for_kernels(scaling.map)
        if is_wide_and_sparse(split.sample.X):
            yield cls(split, scaler)
            return
        if scaling.scale or (scaling.scale is None and not issparse(split.rows.X)):
            some = evenly(split.rows)
            ranks = lean(encoded(some.schema, some.X, evened, COMMON_LEVELS, _LEVEL_HEIGHT))
            # An encoding of knots and flags takes time, and only skewed columns need one.
            if not some.schema.is_plain or not _agree(some.X, ranks, scaler):
                yield cls(split, ranks, _features(split, ranks, rng))
        yield cls(split, scaler, _features(split, scaler, rng))

    @property
    def middle(self) -> "Kernels":
        """The same kernels, at their middle width alone."""
        return replace(self, widths=(self.widths[len(self.widths) // 2],))

    def stretched(self, trials: list[Trial], rng: np.random.Generator) -> "Kernels":
        """Return kernels that are wider along the inputs that mattered little to the `trials`.

        Each fold learns that from its own models. With one stretch for all, held-out rows would
        have shaped the kernel that scores them, and look several points better than new ones.
        """
        if self.features is None:
            return self
        each = [self.features.relevance(trial) for trial in trials]
        overall, *own = map(_stretch, np.sum(each, axis=0))
        final = _features(self.split, self.scaler, rng, overall)
        folds = self.split.folds.numbers(self.split.sample)
        of_folds = dict(zip(folds, map(final.restretched, own), strict=True))
        return Kernels(self.split, self.scaler, final, of_folds)

    def settings(self, build: Builder) -> list[Setting]:
        """Return a setting for each width."""
        scaler = self.scaler
        if self.features is None:
            return [Setting({}, ChainMap(scaler, LinearMap(scaler.size)), build)]

        def basis(features: KernelFeatures, factor: float) -> FeatureMap:
            return ChainMap(scaler, features.basis(factor * features.median))

        return [
            Setting(
                {"width": factor * self.features.median},
                basis(self.features, factor),
                build,
                fold_bases={fold: basis(own, factor) for fold, own in self.of_folds.items()},
            )
            for factor in self.widths
        ]


def _agree(X: Matrix, first: FeatureMap, second: FeatureMap) -> bool:
    """Tell whether two scalers give nearly the same distances between rows."""
    some = X[:_COMPARED_ROWS]
    a, b = (np.diff(to_dense(each.transform(some)), axis=0) for each in (first, second))
    return a.shape == b.shape and np.allclose(a, b, rtol=_ALIKE)


def _features(
    split: Split, scaler: FeatureMap, rng: np.random.Generator, stretch: Array | None = None
) -> KernelFeatures:
    X = scaler.transform(split.sample.X)
    stretch = np.ones(X.shape[1]) if stretch is None else stretch
    return KernelFeatures.clustered(X, split.sample.weight, stretch, rng)


def _stretch(relevance: Array) -> Array:
    return np.sqrt(relevance / (np.mean(relevance) or 1.0) + _LEAST_RELEVANCE)


def is_wide_and_sparse(X: Matrix) -> bool:
    """Tell whether rows are like text, on which a linear model is the best that we have."""
    return issparse(X) and X.shape[1] > min(WIDE, X.shape[0])
