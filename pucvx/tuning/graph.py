"""What the unlabeled rows say of the classes' shape: a graph of neighbours, through anchors.

Each row is linked to its nearest anchors, which are centres from k-means (Liu, He and Chang, 2010).
Two anchors are close in the graph if many rows link to both. The features are the functions that
vary least along those links, so a few marks speak for the whole cluster that they lie in. No label
shapes the graph, and so one serves every fold.
"""

import numpy as np
from scipy import linalg

from ..data.arrays import TINY, Array, to_dense
from ..data.privacy import LEAST_ROWS
from ..data.samples import PUData
from ..features.maps import AnchorMap, ChainMap, FeatureMap, ProjectionMap
from .kernels import cluster

#: Distances are taken along so many principal axes. With fewer columns, the kernel's own centres
#: cover the rows well enough, and a graph was found to add nothing.
_AXES = 40
#: The eigenvectors take a time that grows as the cube of this.
_MOST_ANCHORS = 800
#: So many of the smoothest functions are features.
_DIRECTIONS = 60
#: A function's roughness is raised by this, so that one which is constant on a cluster is finite.
_LEAST_ROUGHNESS = 0.01


def graph_basis(rows: PUData, scaler: FeatureMap, rng: np.random.Generator) -> FeatureMap | None:
    """Return the features of the graph of some rows, if they are many measurements of one thing.

    Each is scaled so that a ridge on them penalises roughness along the graph.
    """
    count = min(len(rows) // LEAST_ROWS, _MOST_ANCHORS)
    if not (rows.schema.is_plain and rows.schema.count > _AXES and count > _DIRECTIONS):
        return None
    X = to_dense(scaler.transform(rows.X))
    projection = _principal_axes(X)
    points = projection.transform(X)
    drawn = points[rng.permutation(len(points))[:count]]
    anchors = np.unique(cluster(points, np.ones(len(points)), drawn), axis=0)
    if len(anchors) <= _DIRECTIONS:  # the rows are copies of a few
        return None
    links = AnchorMap(projection, anchors, np.eye(len(anchors))).links(X)
    root_degree = np.sqrt(links.sum(axis=0) + TINY)
    closeness = (links.T @ links).toarray() / np.outer(root_degree, root_degree)
    largest = len(anchors) - _DIRECTIONS, len(anchors) - 1
    smoothness, functions = linalg.eigh(closeness, subset_by_index=largest)
    heights = functions / np.outer(root_degree, np.sqrt(1 - smoothness + _LEAST_ROUGHNESS))
    return ChainMap(scaler, AnchorMap(projection, anchors, heights))


def _principal_axes(X: Array) -> ProjectionMap:
    from sklearn.utils.extmath import randomized_svd

    origin = X.mean(axis=0)
    return ProjectionMap(origin, randomized_svd(X - origin, _AXES, n_iter=2, random_state=0)[2].T)
