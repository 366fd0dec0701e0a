"""Solving ``(Aᵀ·diag(h)·A + diag(e))·x = r``, the system behind every Newton step."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsv
from scipy.sparse.linalg import LinearOperator, cg

from .._task.arrays import Array, RowVector, to_dense
from .design import Design

Solve = Callable[[Array], Array]

#: Up to so many rows, a wide system is preconditioned through a rows × rows matrix.
_DENSE_ROWS, _SPARSE_ROWS = 3000, 300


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
    if not design.wide:
        return cholesky(design.gram(curvature), diagonal, floor)
    active = curvature != 0
    if active.mean() < 0.8:
        design, curvature = design.take(active), curvature[active]
    diagonal, scale = diagonal + 1e-13 * floor, np.sqrt(floor)
    precondition = _preconditioner(design, np.abs(curvature), diagonal)

    def product(vector: Array) -> Array:
        x = vector / scale
        return (design.adjoint(curvature * design.scores(x)) + diagonal * x) / scale

    shape = (design.size, design.size)
    operator = LinearOperator(shape, product, dtype=float)
    inverse = LinearOperator(shape, lambda r: precondition(r * scale) * scale, dtype=float)
    return lambda rhs: cg(operator, rhs / scale, rtol=accuracy, maxiter=500, M=inverse)[0] / scale


def _preconditioner(design: Design, curvature: Array, diagonal: Array) -> Solve:
    squares = design.squares(curvature)
    few_rows = _SPARSE_ROWS if design.samples[0].is_sparse else _DENSE_ROWS
    if not 0 < design.n_rows <= few_rows:
        # The full diagonal would scatter the eigenvalue that all unseen directions share.
        damped = diagonal + 0.01 * squares
        return lambda residual: residual / damped
    # Woodbury's identity, with the diagonal raised where it would cancel every digit.
    inverse = 1 / np.maximum(diagonal, 1e-9 * squares)
    rows = sparse.diags_array(np.sqrt(curvature)) @ design.matrix()
    scaled = rows * np.sqrt(inverse)
    in_rows = cholesky(to_dense(scaled @ scaled.T), np.ones(design.n_rows))
    return lambda residual: inverse * (residual - rows.T @ in_rows(rows @ (inverse * residual)))
