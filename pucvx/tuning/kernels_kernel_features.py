"""The features of `PUClassifier`: a Gaussian kernel on cluster centres, beside linear terms."""

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, column_moments, to_dense
from ..data.privacy import LEAST_ROWS
from ..features.kernels import median_distance, whitened
from ..features.kernels_centers import pooled
from ..features.maps import ChainMap, FeatureMap, GaussianMap, ProjectionMap, ScaleMap, UnionMap

#: So many principal axes of the centres are features too.
_LINEAR_TERMS = 30
#: The linear terms' total standard deviation; the kernel's is at most 1.
_LINEAR_WEIGHT = 0.4
#: So many steps of k-means spread the centres well enough.
_LLOYD_STEPS = 5
#: There are so many centres for each root of the number of rows, within the two limits.
_CENTERS_A_ROOT, _LEAST_CENTERS, _MOST_CENTERS = 3, 100, 200
#: Whitening drops directions below this share of the largest eigenvalue. The ridge would anyway.
_CUTOFF = 1e-6
#: The relevance of the inputs is measured on so many rows.
_RELEVANCE_ROWS = 1000
#: Distances that differ by less than this share of the mean one are tied.
_TIE = 1e-6
#: An axis is scaled as if it had this share of the mean variance more, lest noise be blown up.
_VARIANCE_FLOOR = 0.01


class KernelFeatures:
    """The bases, one for each width, on the rows `X` with each column times its `stretch`.

    The `centers`, and the `drawn` rows that set the unit of width, are in the units of `X`.
    """

    def __init__(
        self, X: Matrix, weights: Array, stretch: Array, centers: Array, drawn: Matrix
    ) -> None:
        self._X, self._weights, self._plain = X, weights, (centers, drawn)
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
        centers = _cluster(rows, weights, to_dense(drawn[:count]) * stretch) / stretch
        return cls(X, weights, stretch, centers, drawn)

    def restretched(self, stretch: Array) -> "KernelFeatures":
        """Return the features with the same centres, and another stretch."""
        return KernelFeatures(self._X, self._weights, stretch, *self._plain)

    def basis(self, width: float) -> FeatureMap:
        """Return the basis whose kernel has the given width."""
        kernel = whitened(GaussianMap(self._centers, width), _CUTOFF)
        return ChainMap(self._stretch, UnionMap(kernel, self._linear))

    def relevance(self, width: float, coefs: Array) -> Array:
        """Return the mean squared slope along each input, of models on `basis(width)`.

        The first row is for the mean of the `coefs`, and the others are for each of them.
        """
        kernel = whitened(GaussianMap(self._centers, width), _CUTOFF)
        rows = self._stretch.transform(self._X[:: -(-len(self._weights) // _RELEVANCE_ROWS)])
        bumps, squares = GaussianMap(self._centers, width).transform(rows), []
        for coef in (coefs.mean(axis=0), *coefs):
            pull = bumps * (kernel.whitener @ coef[: kernel.size])
            slopes = (pull @ self._centers - rows * pull.sum(axis=1)[:, None]) / width**2
            slopes = slopes + self._linear.axes @ coef[kernel.size :]
            squares.append(np.mean(np.square(slopes), axis=0))
        return np.array(squares) * self._stretch.factor**2


def _cluster(X: Matrix, weights: Array, centers: Array) -> Array:
    """Move the centres by Lloyd's steps. scikit-learn's threads would make this irreproducible."""
    for _ in range(_LLOYD_STEPS):
        distances = GaussianMap(centers, 1.0).squared_distances(X)
        # Discrete features tie often, and rounding must not be what breaks the ties.
        nearest = np.argmax(
            distances <= distances.min(axis=1)[:, None] + _TIE * distances.mean(), axis=1
        )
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
    return ProjectionMap(
        origin, _LINEAR_WEIGHT * axes / np.sqrt((variance + floor) * len(variance))
    )
