"""The Gaussian basis, and fitting it to data."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from ..data.arrays import Matrix, read_only
from ..data.errors import InputError
from ..data.samples import Rows
from ..data.tables.containers import TableLike
from ..data.validation_checks import Seed, check_positive, check_random_state
from .kernels_centers import check_centers, chosen_centers, draw_rows
from .maps import GaussianMap

#: Rows among which the median distance is taken.
_MEDIAN_ROWS = 200
#: Two rows are the same if their squared distance is below this share of the largest.
_ROUNDING = 1e-12
#: Whitening drops the directions whose eigenvalue is below this share of the largest.
NULL_EIGENVALUE = 1e-10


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
        vars(self)["centers"] = check_centers(self)


def median_distance(rows: Matrix) -> float:
    """Return the median distance between rows that differ, or 1 if none do."""
    distances = GaussianMap(rows, 1.0).squared_distances(rows)
    distances = distances[distances > _ROUNDING * distances.max()]
    return float(np.sqrt(np.median(distances))) if distances.size else 1.0


def whitened(bumps: GaussianMap, cutoff: float = NULL_EIGENVALUE) -> GaussianMap:
    """Return features whose inner products approximate the Gaussian kernel (Nyström)."""
    values, vectors = np.linalg.eigh(bumps.transform(bumps.centers))
    keep = values > cutoff * values[-1]
    return replace(bumps, whitener=read_only(vectors[:, keep] / np.sqrt(values[keep])))


def fit_gaussian(basis: GaussianBasis, rows: Rows) -> GaussianMap:
    """Draw the centres and settle the width."""
    rng = check_random_state(basis.random_state)
    centers, width = chosen_centers(basis, rows, rng), basis.width
    if isinstance(width, str):
        width = median_distance(draw_rows(rows, _MEDIAN_ROWS, rng))
    bumps = GaussianMap(centers, float(width))
    return whitened(bumps) if basis.whiten else bumps
