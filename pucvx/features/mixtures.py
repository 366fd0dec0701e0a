"""What the unlabeled rows say of the classes' shape: the clusters of several Gaussian mixtures.

A feature is a row's share in one cluster, so a few marks speak for the whole cluster that they lie
in. Each cluster has a covariance of its own, and follows a thin or tilted class where a kernel
cannot. Mixtures of several sizes err differently. No label shapes them, so they serve every fold.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..data.arrays import TINY, Array, Matrix, ReadOnlyArrays, row_blocks, to_dense
from ..data.privacy import LEAST_ROWS
from .maps import GaussianMap, ProjectionMap

#: Clusters are found along at most so many principal axes.
_AXES = 30
#: Each mixture has so many clusters for each root of the number of axes.
_CLUSTERS_A_ROOT = (6, 3, 4, 8, 11)
#: A cluster of fewer rows is dropped, since its moments would say too much about them.
_LEAST_CLUSTER = 2 * LEAST_ROWS
#: Fewer rows than this show no shape.
_LEAST_ROWS = 300
#: So many steps of expectation and maximisation settle the clusters well enough.
_STEPS = 12
#: The log-densities are divided by this, so that a row belongs to a few clusters and not to one.
_TEMPERATURE = 5.0
#: A cluster's variance is raised by up to this, the more the fewer rows it has for each axis.
_SHRINKAGE = 0.7
#: Every variance is raised by this share of the mean one.
_FLOOR = 1e-4
#: The first mixture must beat one Gaussian by this log-likelihood a row, beyond what luck gives.
_LEAST_SHAPE = 0.1


@dataclass(frozen=True, eq=False)
class MixtureMap(ReadOnlyArrays):
    """A row's shares in the clusters of some mixtures, after a `projection`.

    Each column of `forms` is a cluster's log-density, as the weights of a point's `_products`.
    Within each mixture, which begins at one of the `starts`, the shares sum to one.
    """

    projection: ProjectionMap
    forms: Array
    starts: Array

    @property
    def size(self) -> int:
        """The number of features."""
        return self.forms.shape[1]

    def transform(self, X: Matrix) -> Array:
        """Return the features of in-memory rows."""
        points = self.projection.transform(X)
        shares = np.empty((len(points), self.size))
        for block in row_blocks(len(points), len(self.forms)):
            shares[block] = np.exp(self._log_shares(points[block]))
        return shares

    def contributions(self, X: Array, coef: Array) -> Array:
        """Split ``coef·features``, less its value at the projection's origin, among the inputs.

        A share changes by its logarithmic mean times the change in its logarithm. That is a
        quadratic, whose secant from the origin has the slope that it has halfway.
        """
        points = self.projection.transform(X)
        after = self._log_shares(points)
        before = self._log_shares(0 * points[:1])
        step = -np.abs(after - before) - TINY
        mean = np.exp(np.maximum(before, after)) * np.expm1(step) / step
        pull = mean * (coef - self._totals(mean * coef) / self._totals(mean))
        halfway = np.column_stack([points / 2, np.ones(len(points))])
        slopes = np.einsum("nij,nj->ni", _symmetric(pull @ self.forms.T, halfway.shape[1]), halfway)
        return (X - self.projection.origin) * (slopes[:, :-1] @ self.projection.axes.T)

    def _log_shares(self, points: Array) -> Array:
        mixtures = np.split(_products(points) @ self.forms, self.starts[1:], axis=1)
        return np.hstack([special.log_softmax(each, axis=1) for each in mixtures])

    def _totals(self, values: Array) -> Array:
        """Return for each cluster the sum of some values over its mixture."""
        sizes = np.diff(self.starts, append=self.size)
        return np.repeat(np.add.reduceat(values, self.starts, axis=1), sizes, axis=1)


def fit_mixtures(X: Matrix, rng: np.random.Generator) -> MixtureMap | None:
    """Return the mixtures of some rows of measurements, unless one Gaussian describes them."""
    if X.shape[0] < _LEAST_ROWS or (projection := _principal_axes(to_dense(X))) is None:
        return None
    points = projection.transform(X)
    products = _products(points)
    counts = np.multiply(_CLUSTERS_A_ROOT, np.sqrt(projection.size)).astype(int)
    counts = np.minimum(counts, len(points) // (2 * _LEAST_CLUSTER))
    first = _mixture(points, products, counts[0], rng)
    single = _forms(products.sum(axis=0)[None], projection.size)
    if _fit_of(first, products) < _fit_of(single, products) + _LEAST_SHAPE:
        return None
    mixtures = [first, *(_mixture(points, products, count, rng) for count in counts[1:])]
    starts = np.cumsum([0, *(each.shape[1] for each in mixtures[:-1])])
    return MixtureMap(projection, np.hstack(mixtures) / _TEMPERATURE, starts)


def _principal_axes(X: Array) -> ProjectionMap | None:
    """Return the main axes, halfway whitened, so that thin directions count but noise does not."""
    from sklearn.utils.extmath import randomized_svd

    # A flag would split every mixture by itself. Many flags together are as good as measurements.
    is_flag = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0) & (X.shape[1] <= _AXES)
    origin = X.mean(axis=0)
    centred = (X - origin) * ~is_flag
    if not centred.any():
        return None
    _, sizes, axes = randomized_svd(centred, min(_AXES, np.sum(~is_flag)), n_iter=2, random_state=0)
    axes = axes.T / np.sqrt(sizes + np.sqrt(_FLOOR) * sizes[0])
    return ProjectionMap(origin, axes / (centred @ axes).std())


def _mixture(points: Array, products: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the forms of up to `count` clusters, which start from the cells of random points."""
    seeds = rng.choice(points, count, replace=False)
    shares = np.eye(count)[GaussianMap(seeds, 1.0).squared_distances(points).argmin(axis=1)]
    for _ in range(_STEPS):
        forms = _forms(shares.T @ products, points.shape[1])
        shares = special.softmax(products @ forms, axis=1)
    return forms


def _forms(sums: Array, n_axes: int) -> Array:
    """Return the clusters' log-densities with their weights, from each one's `sums` of products."""
    sums = sums[sums[:, -1] >= _LEAST_CLUSTER]
    mass = sums[:, -1]
    moments = _symmetric(sums / mass[:, None], n_axes + 1) / (1 + np.eye(n_axes + 1))
    lift = _FLOOR + _SHRINKAGE * (n_axes / (n_axes + mass)) ** 2
    moments += lift[:, None, None] * np.diag(np.append(np.ones(n_axes), 0))
    # With z = (x, 1) and the moments M of z, the squared Mahalanobis distance is zᵀM⁻¹z − 1, and
    # M has the determinant of the covariance.
    rows, columns = np.triu_indices(n_axes + 1)
    forms = -np.linalg.inv(moments)[:, rows, columns] / (1 + (rows == columns))
    forms[:, -1] += np.log(mass / mass.sum()) - np.linalg.slogdet(moments)[1] / 2
    return forms.T


def _fit_of(forms: Array, products: Array) -> float:
    """Return a mixture's mean log-likelihood, less what its parameters gain by luck alone."""
    return float(
        special.logsumexp(products @ forms, axis=1).mean() - forms.size / len(products) / 2
    )


def _products(points: Array) -> Array:
    """Return the products of each pair among a point's coordinates and a last one that is 1."""
    padded = np.vstack([points.T, np.ones(len(points))])
    return np.vstack([padded[j] * padded[j:] for j in range(len(padded))]).T


def _symmetric(weights: Array, size: int) -> Array:
    """Return the Hessians of the quadratics that give the products these `weights`."""
    upper = np.zeros((len(weights), size, size))
    upper[:, *np.triu_indices(size)] = weights
    return upper + upper.mT
