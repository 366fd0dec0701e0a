"""Solving ``(Aᵀ·diag(h)·A + diag(e))·x = r``, the system behind every Newton step."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsv

from .._task.arrays import Array, RowVector, to_dense
from .design import Design

Solve = Callable[[Array], Array]

#: Up to so many rows, a wide system is preconditioned through a rows × rows matrix.
_DENSE_ROWS, _SPARSE_ROWS = 3000, 100
#: Woodbury's identity cancels too many digits on a diagonal below this share of the Gram's.
_LEAST_DIAGONAL = 1e-8


def cholesky(matrix: Array, diagonal: Array, floor: Array | float = 0.0) -> Solve:
    """Factor the semidefinite ``matrix + diag(diagonal)``, lifting it as little as it needs.

    The lift is relative to each diagonal entry, or to `floor` where that is larger.
    """
    lifted, diagonal = np.array(matrix), matrix.diagonal() + diagonal
    lift = np.maximum(np.maximum(diagonal, floor), np.finfo(float).tiny)
    for relative in (1e-14, 1e-12, 1e-9, 1e-5, 1.0, float(len(matrix))):
        np.fill_diagonal(lifted, diagonal + relative * lift)
        try:
            # NumPy's and SciPy's thread pools stall each other, so NumPy does the heavy part.
            upper = np.linalg.cholesky(lifted).T
        except np.linalg.LinAlgError:
            continue
        return lambda rhs: dtrsv(upper, dtrsv(upper, rhs, trans=1))
    return lambda rhs: np.full_like(rhs, np.nan)


def normal_equations(
    design: Design, curvature: RowVector, diagonal: Array, floor: Array, accuracy: float
) -> Solve:
    """Return a solver for the system, working in features, in rows or matrix-free.

    `floor` is a typical diagonal, a trace of which keeps a singular system solvable.
    An iterative solve stops at the relative residual `accuracy`.
    """
    if not design.wide and not (design.in_memory and design.size > 100):
        return cholesky(design.gram(curvature), diagonal, floor)
    active = curvature != 0
    count = np.count_nonzero(active)
    if not design.wide and not 0 < count < design.size / 2:
        return cholesky(design.gram(curvature), diagonal, floor)
    if count < 0.8 * design.n_rows:
        design, curvature = design.take(active), curvature[active]
    if design.wide:
        return _conjugate_gradients(design, curvature, diagonal + 1e-13 * floor, accuracy)
    least = _LEAST_DIAGONAL * design.squares(curvature)
    if (diagonal >= least)[: design.n_features].all():
        return _in_rows(design, curvature, np.maximum(diagonal, least))
    return cholesky(design.gram(curvature), diagonal, floor)


def _in_rows(design: Design, curvature: Array, diagonal: Array) -> Solve:
    """Solve through a rows × rows matrix, by Woodbury's identity."""
    root = 1 / np.sqrt(diagonal)
    rows = design.matrix() * np.sqrt(curvature)[:, None] * root
    if sparse.issparse(rows):
        rows = rows.tocsr()  # one COO row times a vector would be a scalar
    inner = cholesky(to_dense(rows @ rows.T), np.ones(design.n_rows))
    return lambda rhs: root * (root * rhs - rows.T @ inner(rows @ (root * rhs)))


def _conjugate_gradients(
    design: Design, curvature: Array, diagonal: Array, accuracy: float
) -> Solve:
    squares = design.squares(np.abs(curvature))
    few_rows = _SPARSE_ROWS if design.samples[0].is_sparse else _DENSE_ROWS
    if 0 < design.n_rows <= few_rows:
        raised = np.maximum(diagonal, _LEAST_DIAGONAL * squares)
        precondition = _in_rows(design, np.abs(curvature), raised)
    else:
        # The full diagonal would scatter the eigenvalue that all unseen directions share.
        precondition = partial(np.multiply, 1 / (diagonal + 0.01 * squares))

    def solve(rhs: Array) -> Array:
        x, residual = np.zeros_like(rhs), rhs.copy()
        search = precondition(residual)
        first = size = residual @ search
        for _ in range(500):
            image = design.adjoint(curvature * design.scores(search)) + diagonal * search
            if not (bend := search @ image) > 0:
                break
            x += size / bend * search
            residual -= size / bend * image
            smoothed = precondition(residual)
            size, last = residual @ smoothed, size
            if size <= accuracy**2 * first:
                break
            search = smoothed + size / last * search
        return x

    return solve
