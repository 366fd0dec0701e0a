"""The centres of a kernel basis: checking the arguments about them, and drawing them."""

from typing import Protocol

import numpy as np
from scipy import sparse

from ..data.arrays import (
    Array,
    Matrix,
    RowVector,
    gigabytes,
    is_dask,
    row_blocks,
    stack_rows,
    take_rows,
)
from ..data.errors import InputError
from ..data.privacy import LEAST_ROWS
from ..data.samples import Rows
from ..data.samples_data import refuse_dask
from ..data.validation import check_columns, check_matrix
from ..data.validation_checks import check_count, check_flag
from .maps import GaussianMap

#: A solve holds a few matrices of this many rows and columns, 800 MB each.
MAX_CENTERS = 10_000
#: Distances that differ by less than this share of the mean one are tied.
_TIE = 1e-6


class HasCenters(Protocol):
    """The arguments that all kernel bases share."""

    @property
    def n_centers(self) -> int | None:
        """How many rows to draw as centres."""

    @property
    def centers(self) -> Matrix:
        """The centres, if they were given."""

    @property
    def whiten(self) -> bool:
        """Whether the features are made orthonormal in the kernel's own norm."""


def check_centers(basis: HasCenters) -> Matrix:
    """Check the arguments that all kernel bases have, and return a copy of the centres, if any."""
    if basis.n_centers is not None:
        check_count("n_centers", basis.n_centers)
    check_flag("whiten", basis.whiten)
    refuse_dask("centers", basis.centers)
    return None if basis.centers is None else check_matrix("centers", basis.centers).copy()


def chosen_centers(basis: HasCenters, rows: Rows, rng: np.random.Generator) -> Matrix:
    """Return the centres that a basis was given, or else a draw of rows."""
    if basis.centers is None:
        return draw_rows(rows, basis.n_centers, rng)
    check_center_count(basis.centers.shape[0])
    return check_columns("centers", basis.centers, rows.schema.count, "the basis")


def draw_rows(rows: Rows, count: int | None, rng: np.random.Generator) -> Matrix:
    """Draw up to `count` rows, each at most once and none that has no weight."""
    samples = rows.disjoint_samples
    pools: list[RowVector] = [
        range(X.shape[0]) if is_dask(X) else np.flatnonzero(weight) for X, weight in samples
    ]
    starts = np.cumsum([0, *map(len, pools)])
    size = starts[-1] if count is None else min(count, starts[-1])
    check_center_count(size)
    chosen = np.sort(rng.choice(starts[-1], size, replace=False))
    parts = []
    for (X, _), pool, start in zip(samples, pools, starts, strict=False):
        index = chosen[(start <= chosen) & (chosen < start + len(pool))] - start
        parts.append(take_rows(X, index if is_dask(X) else pool[index]))
    return stack_rows(parts)


def pooled(centers: Matrix, X: Matrix) -> Matrix:
    """Return for each centre the mean of the few rows nearest to it, which is no one's own row."""
    count = min(LEAST_ROWS, X.shape[0])
    distances = GaussianMap(X, 1.0).squared_distances
    nearest = np.concatenate(
        [
            _nearest(distances(centers[block]), count)
            for block in row_blocks(centers.shape[0], X.shape[0])
        ]
    )
    starts = count * np.arange(len(nearest) + 1)
    parts = np.full(nearest.size, 1 / count), nearest.ravel(), starts
    return sparse.csr_array(parts, (len(nearest), X.shape[0])) @ X


def _nearest(distances: Array, count: int) -> Array:
    """Return the least of each row. Discrete features tie often, and rounding must not decide."""
    steps = np.round(distances / (_TIE * distances.mean() or 1.0))
    by_position = steps * distances.shape[1] + np.arange(distances.shape[1])
    return np.argpartition(by_position, count - 1)[:, :count]


def check_center_count(count: int) -> None:
    """Refuse more centres than a solve can hold."""
    if count > MAX_CENTERS:
        raise InputError(
            f"A kernel basis with {count:,} centres needs matrices of {gigabytes(count**2)} "
            f"each. Set n_centers to at most {MAX_CENTERS:,}; a few hundred usually do."
        )
