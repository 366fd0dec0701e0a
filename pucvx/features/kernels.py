"""Bases with one feature for each centre c: a Gaussian bump at c, or any kernel k(x, c).

The centres are given, or drawn from the rows. Whitening multiplies the features by the inverse
square root of the centres' kernel matrix, so that their inner products approximate the kernel
(Nyström's method), and the ridge penalty is the norm of its RKHS.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..data.arrays import (
    Array,
    Matrix,
    ReadOnlyArrays,
    gigabytes,
    is_dask,
    row_blocks,
    stack_rows,
    take_rows,
    to_dense,
)
from ..data.errors import InputError, warn
from ..data.privacy import LEAST_ROWS
from ..data.samples import PUData, refuse_dask
from ..data.tables.containers import TableLike
from ..data.validation import (
    Seed,
    check_choice,
    check_columns,
    check_count,
    check_flag,
    check_matrix,
    check_positive,
    check_random_state,
)
from .maps import GaussianMap

#: A solve holds a few matrices of this many rows and columns, 800 MB each.
MAX_CENTERS = 10_000
#: Distances that differ by less than this share of the mean one are tied.
TIED_DISTANCE = 1e-6
#: The median distance is taken among so many rows.
_MEDIAN_ROWS = 200
#: Two rows are the same if their squared distance is below this share of the largest.
_ROUNDING = 1e-12
#: Whitening drops the directions whose eigenvalue is below this share of the largest.
_NULL_EIGENVALUE = 1e-10
#: A kernel in single precision can miss symmetry, or semidefiniteness, by this share.
_SINGLE_PRECISION = 1e-6


@dataclass(frozen=True, eq=False)
class GaussianBasis:
    r"""The features $\phi_j(x) = \exp(-\|x - c_j\|^2 / (2\,\text{width}^2))$.

    Parameters
    ----------
    width : float or "median"
        The width of each bump. "median" is the median distance between distinct rows, taken
        over 200 rows drawn at random.
    n_centers : int or None
        How many rows of the two samples to draw as centres. None takes every row.
    centers : array-like, optional
        The centres themselves, in place of a draw.
    whiten : bool
        Multiply by the inverse square root of the centres' kernel matrix, so that the
        penalty $\|w\|^2$ is the RKHS norm. Directions that are numerically null are dropped.
    random_state : int or None
        Seeds the draws.

    Examples
    --------
    >>> GaussianBasis(0.5, n_centers=50).width
    0.5
    """

    width: float | str = "median"
    _: KW_ONLY
    n_centers: int | None = 200
    centers: TableLike | None = None
    whiten: bool = False
    random_state: Seed = 0

    def __post_init__(self) -> None:
        if not isinstance(self.width, str):
            check_positive("width", self.width)
        elif self.width != "median":
            raise InputError(f"width must be a positive number or 'median', got {self.width!r}.")
        vars(self)["centers"] = _checked_centers(self)


@dataclass(frozen=True, eq=False)
class KernelBasis:
    r"""The features $\phi_j(x) = k(x, c_j)$ of any kernel.

    Parameters
    ----------
    kernel : str or callable
        ``kernel(A, B)`` returns the matrix between the rows of A and of B. A name is one of
        scikit-learn's `pairwise_kernels`, at its default settings. Only a name can be saved.
    n_centers, centers, whiten, random_state
        As for `GaussianBasis`.

    Examples
    --------
    >>> import pucvx
    >>> data = pucvx.PUData([[0.0], [0.5]], [[-2.0], [0.2], [2.0], [3.0]])
    >>> basis = KernelBasis(lambda A, B: (1 + A @ B.T) ** 2)
    >>> pucvx.risk_problem(data, pucvx.Scenario(0.3), basis=basis).solve().predict([[0], [-3]])
    array([ 1, -1])
    """

    kernel: str | Callable[[Matrix, Matrix], ArrayLike]
    _: KW_ONLY
    n_centers: int | None = 200
    centers: TableLike | None = None
    whiten: bool = True
    random_state: Seed = 0

    def __post_init__(self) -> None:
        if not callable(self.kernel):
            from sklearn.metrics.pairwise import kernel_metrics

            check_choice("kernel, unless it is a function,", self.kernel, sorted(kernel_metrics()))
        vars(self)["centers"] = _checked_centers(self)


def _checked_centers(basis: GaussianBasis | KernelBasis) -> Matrix | None:
    """Check the arguments that all kernel bases have, and return a copy of the centres, if any."""
    if basis.n_centers is not None:
        check_count("n_centers", basis.n_centers)
    check_flag("whiten", basis.whiten)
    refuse_dask("centers", basis.centers)
    return None if basis.centers is None else check_matrix("centers", basis.centers).copy()


@dataclass(frozen=True, eq=False)
class KernelMap(ReadOnlyArrays):
    """A `kernel` at fixed `centers`, multiplied by `whitener` if there is one."""

    kernel: str | Callable[[Matrix, Matrix], ArrayLike]
    centers: Matrix
    whitener: Array | None = None

    @property
    def size(self) -> int:
        """The number of features."""
        return self.centers.shape[0] if self.whitener is None else self.whitener.shape[1]

    def transform(self, X: Matrix) -> Array:
        """Return the features of in-memory rows."""
        shape = X.shape[0], self.centers.shape[0]
        try:
            matrix = to_dense(self._between(X.copy(), self.centers.copy())).astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"kernel failed on these rows: {error}") from error
        if matrix.shape != shape or not np.isfinite(matrix).all():
            raise InputError(
                f"kernel(A, B) must return finite numbers of shape {shape}, one for each row of A "
                f"and row of B; got shape {matrix.shape}."
            )
        return matrix if self.whitener is None else matrix @ self.whitener

    def _between(self, A: Matrix, B: Matrix) -> ArrayLike:
        if callable(self.kernel):
            return self.kernel(A, B)
        from sklearn.metrics.pairwise import pairwise_kernels

        return pairwise_kernels(A, B, self.kernel)


def fit_gaussian(basis: GaussianBasis, rows: PUData) -> GaussianMap:
    """Draw the centres and settle the width."""
    rng = check_random_state(basis.random_state)
    centers = chosen_centers(basis, rows, rng)
    width = basis.width
    if isinstance(width, str):
        width = median_distance(_draw_rows(rows, _MEDIAN_ROWS, rng))
    bumps = GaussianMap(centers, float(width))
    return whitened(bumps) if basis.whiten else bumps


def fit_kernel(basis: KernelBasis, rows: PUData) -> KernelMap:
    """Draw the centres, and whiten if asked to."""
    centers = chosen_centers(basis, rows, check_random_state(basis.random_state))
    plain = KernelMap(basis.kernel, centers)
    gram = plain.transform(plain.centers)  # a kernel that fails does so now, whitened or not
    if not basis.whiten:
        return plain
    if not gram.any() or np.abs(gram - gram.T).max() > _SINGLE_PRECISION * np.abs(gram).max():
        raise InputError(
            "kernel is zero or not symmetric on the centres. Mend it, or set whiten=False."
        )
    values, vectors = np.linalg.eigh(gram)
    sizes = np.abs(values)
    if values[0] < -_SINGLE_PRECISION * sizes.max():
        warn(
            "kernel is not positive semidefinite, so the penalty is no RKHS norm. Its negative "
            "eigenvalues count by their size; whiten=False takes the kernel as it is."
        )
    return replace(plain, whitener=_inverse_root(sizes, vectors, _NULL_EIGENVALUE))


def whitened(bumps: GaussianMap, cutoff: float = _NULL_EIGENVALUE) -> GaussianMap:
    """Return features whose inner products approximate the Gaussian kernel."""
    values, vectors = np.linalg.eigh(bumps.transform(bumps.centers))
    return replace(bumps, whitener=_inverse_root(values, vectors, cutoff))


def _inverse_root(values: Array, vectors: Array, cutoff: float) -> Array:
    """Return the whitener of a matrix with these eigenvalues and eigenvectors."""
    keep = values > cutoff * values.max()
    return vectors[:, keep] / np.sqrt(values[keep])


def median_distance(rows: Matrix) -> float:
    """Return the median distance between rows that differ, or 1 if none do."""
    distances = GaussianMap(rows, 1.0).squared_distances(rows)
    distances = distances[distances > _ROUNDING * distances.max()]
    return float(np.sqrt(np.median(distances))) if distances.size else 1.0


def chosen_centers(
    basis: GaussianBasis | KernelBasis, rows: PUData, rng: np.random.Generator
) -> Matrix:
    """Return the centres that a basis was given, or else a draw of rows."""
    if basis.centers is None:
        return _draw_rows(rows, basis.n_centers, rng)
    centers = check_columns("centers", basis.centers, rows.schema.count, "the basis")
    check_center_count(centers.shape[0])
    return centers


def check_center_count(count: int) -> None:
    """Refuse more centres than a solve can hold."""
    if count > MAX_CENTERS:
        raise InputError(
            f"A kernel basis with {count:,} centres needs matrices of {gigabytes(count**2)} "
            f"each. Set n_centers to at most {MAX_CENTERS:,}; a few hundred usually do."
        )


def _draw_rows(rows: PUData, count: int | None, rng: np.random.Generator) -> Matrix:
    """Draw up to `count` rows, each at most once and none that has no weight."""
    samples = rows.disjoint_samples
    pools: list[range | Array] = [
        range(X.shape[0]) if is_dask(X) else np.flatnonzero(weight) for X, weight in samples
    ]
    starts = np.cumsum([0, *map(len, pools)])
    size = starts[-1] if count is None else min(count, starts[-1])
    check_center_count(size)
    chosen = np.sort(rng.choice(starts[-1], size, replace=False))
    parts = []
    for (X, _), pool, start in zip(samples, pools, starts, strict=False):
        index = chosen[(start <= chosen) & (chosen < start + len(pool))] - start
        parts.append(take_rows(X, index if isinstance(pool, range) else pool[index]))
    return stack_rows(parts)


def pooled(centers: Matrix, X: Matrix) -> Matrix:
    """Return for each centre the mean of the few rows nearest to it, which is no one's own row."""
    count = min(LEAST_ROWS, X.shape[0])
    distances = GaussianMap(X, 1.0).squared_distances
    blocks = row_blocks(centers.shape[0], X.shape[0])
    nearest = np.concatenate([_nearest(distances(centers[block]), count) for block in blocks])
    starts = count * np.arange(len(nearest) + 1)
    parts = np.full(nearest.size, 1 / count), nearest.ravel(), starts
    return sparse.csr_array(parts, (len(nearest), X.shape[0])) @ X


def _nearest(distances: Array, count: int) -> Array:
    """Return the least of each row. Discrete features tie often, and rounding must not decide."""
    steps = np.round(distances / (TIED_DISTANCE * distances.mean() or 1.0))
    by_position = steps * distances.shape[1] + np.arange(distances.shape[1])
    return np.argpartition(by_position, count - 1)[:, :count]
