"""Direct solvers for semidefinite systems."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf
from scipy.sparse.linalg import splu

from ..data.arrays import Array, Matrix, to_dense

Solve = Callable[[Array], Array]

#: Woodbury's identity cancels too many digits on a diagonal below this share of the Gram's.
LEAST_DIAGONAL = 1e-8
#: NumPy's and SciPy's thread pools stall each other, so from this size on NumPy does the factoring.
_THREADED = 64
_TINY = np.finfo(float).tiny
#: The lifts of the diagonal that are tried in turn, as shares of it.
_LIFTS = 1e-14, 1e-12, 1e-9, 1e-5, 1.0


def cholesky(matrix: Array, diagonal: Array, floor: Array | float = 0.0) -> Solve:
    """Factor the semidefinite ``matrix + diag(diagonal)``, lifting it as little as it needs.

    The lift is relative to each diagonal entry, or to `floor` where that is larger.
    """
    lifted, diagonal = np.array(matrix, order="C"), matrix.diagonal() + diagonal
    lift = np.maximum(np.maximum(diagonal, floor), _TINY)
    for relative in (*_LIFTS, float(len(matrix))):  # the last makes any matrix diagonally dominant
        lifted.flat[:: len(matrix) + 1] = diagonal + relative * lift
        if (upper := _upper_factor(lifted)) is not None:
            return lambda rhs: dtrsv(upper, dtrsv(upper, rhs, trans=1))
    return lambda rhs: np.full_like(rhs, np.nan)


def _upper_factor(matrix: Array) -> Array | None:
    if len(matrix) < _THREADED:
        upper, failure = dpotrf(matrix.T)
        return None if failure else upper
    try:
        return np.linalg.cholesky(matrix).T
    except np.linalg.LinAlgError:
        return None


def in_rows(rows: Matrix, diagonal: Array, *, keep_sparse: bool = False) -> Solve:
    """Solve with ``rowsᵀ·rows + diag(diagonal)`` by Woodbury's identity.

    With `keep_sparse`, the right-hand side may be a matrix.
    """
    root, count = 1 / np.sqrt(diagonal), rows.shape[0]
    rows = rows * root
    if sparse.issparse(rows):
        rows = rows.tocsr()  # one COO row times a vector would be a scalar
    if keep_sparse:
        inner = splu(sparse.csc_array(rows @ rows.T + sparse.eye_array(count))).solve
    else:
        inner = cholesky(to_dense(rows @ rows.T), np.ones(count))
    columns = rows.T

    def solve(rhs: Array) -> Array:
        scaled = (root * rhs.T).T
        return (root * (scaled - columns @ inner(rows @ scaled)).T).T

    return solve


def with_rows(solve: Solve, rows: Array) -> Solve:
    """Turn a solver for M, which takes matrices, into one for ``M + rowsᵀ·rows``."""
    solved = solve(rows.T)
    inner = cholesky(rows @ solved, np.ones(len(rows)))
    return lambda rhs: solve(rhs) - solved @ inner(rhs @ solved)
