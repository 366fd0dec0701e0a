"""Solving with a `Hessian`, as every Newton step does, in the way that its shape makes cheapest.

With few features it is formed and factored. With few rows that have curvature, Woodbury's identity
turns it into a system in those rows. Wide data takes conjugate gradients, which need only products.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf
from scipy.sparse.linalg import splu

from ..data.arrays import Array, Matrix, Sparse, column_squares, issparse, stack_rows, to_dense
from .design import Design, Hessian
from .program import Program

Solve = Callable[[Array], Array]

#: Up to so many dense rows, the system is preconditioned through a rows × rows matrix.
_DENSE_ROWS = 3000
#: Up to so many sparse rows, it is too.
_SPARSE_ROWS = 100
#: Sparse rows that each share columns with at most so many others are factored as they are.
_FILL = 20
#: A rough Newton step is still a descent direction, so more iterations than this are not worth it.
_MAX_ITER = 500
#: The preconditioner takes only this share of the rows' diagonal. All of it would scatter the one
#: eigenvalue that the directions which no row has seen share.
_DIAGONAL_SHARE = 0.01
#: This share of the typical curvature keeps a diagonal positive where there is no ridge.
_LIFT = 1e-13
#: With at most so many parameters, a system in the features is cheap whatever the rows are.
_FEW_PARAMETERS = 100
#: The share of their diagonal that preconditions rows like text.
_TEXT_DIAGONAL_SHARE = 0.004
#: The relative residual at which a solve with rows like text stops.
_ROUGH = 0.1
#: Leaving out the rows with no curvature takes a copy, which pays if fewer than this share remain.
_MOST_KEPT = 0.8
#: Woodbury's identity cancels too many digits on a diagonal below this share of the Gram's.
_LEAST_DIAGONAL = 1e-8
#: NumPy's and SciPy's thread pools stall each other, so from this size on NumPy does the factoring.
_THREADED = 64
_TINY = np.finfo(float).tiny
#: The lifts of the diagonal that are tried in turn, as shares of it.
_LIFTS = 1e-14, 1e-12, 1e-9, 1e-5, 1.0


def newton_system(program: Program, hessian: Hessian, accuracy: float) -> Solve:
    """Return a solver for `hessian`, working in features, in rows or matrix-free.

    A quadratic risk's own matrix is added to it. An iterative solve stops at the relative
    residual `accuracy`.
    """
    design = program.design
    floor = program.typical_curvature
    if design.wide:
        hessian = replace(hessian, diagonal=hessian.diagonal + _LIFT * floor)
        return _matrix_free(*_without_flat_rows(design, hessian), accuracy)
    if _has_few_rows(program, hessian):
        design, hessian = _without_flat_rows(design, hessian)
        if solve := _in_rows_if_sound(design, hessian.root(design), hessian.diagonal):
            return solve
    own = program.quadratic[0] if program.is_quadratic else 0
    return cholesky(hessian.added_to(own, design), hessian.diagonal, floor)


def rows_system(program: Program, rows: Matrix, diagonal: Array) -> Solve:
    """Return a solver for ``rowsᵀ·rows + diag(diagonal)``; a rough one, if they are like text."""
    design = program.design
    floor = program.typical_curvature
    if not rows.shape[0]:
        return lambda rhs: rhs / (diagonal + _LIFT * floor)
    if design.wide and issparse(rows):
        columns = rows.T
        diagonal = diagonal + _LIFT * floor
        scale = 1 / (diagonal + _TEXT_DIAGONAL_SHARE * column_squares(rows))
        return _conjugate_gradients(
            lambda x: columns @ (rows @ x) + diagonal * x, lambda x: scale * x, _ROUGH
        )
    is_few = design.wide or (design.size > _FEW_PARAMETERS and rows.shape[0] < design.size / 2)
    if is_few and (solve := _in_rows_if_sound(design, rows, diagonal)):
        return solve
    return cholesky(to_dense(rows.T @ rows), diagonal, floor)


def cholesky(matrix: Array, diagonal: Array, floor: Array | float = 0.0) -> Solve:
    """Factor the semidefinite ``matrix + diag(diagonal)``, lifting it as little as it needs.

    The lift is relative to each diagonal entry, or to `floor` where that is larger.
    """
    lifted = np.array(matrix, order="C")
    diagonal = matrix.diagonal() + diagonal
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


def _has_few_rows(program: Program, hessian: Hessian) -> bool:
    design = program.design
    if program.is_quadratic or not design.in_memory or design.size <= _FEW_PARAMETERS:
        return False
    weights = [hessian.row_weights, *(weights for _, weights in hessian.factors)]
    count = sum(map(np.count_nonzero, weights))
    return 0 < count < design.size / 2 and min(map(np.min, weights)) >= 0


def _without_flat_rows(design: Design, hessian: Hessian) -> tuple[Design, Hessian]:
    active = hessian.row_weights != 0
    if np.count_nonzero(active) >= _MOST_KEPT * design.n_rows:
        return design, hessian
    return design.take(active), replace(hessian, rows=hessian.row_weights[active])


def _in_rows_if_sound(design: Design, rows: Matrix, diagonal: Array) -> Solve | None:
    least = _LEAST_DIAGONAL * column_squares(rows)
    if design.wide or (diagonal >= least)[: design.n_features].all():
        return _in_rows(rows, np.maximum(diagonal, least))
    return None


def _in_rows(rows: Matrix, diagonal: Array, *, keep_sparse: bool = False) -> Solve:
    """Solve with ``rowsᵀ·rows + diag(diagonal)`` by Woodbury's identity.

    With `keep_sparse`, the right-hand side may be a matrix.
    """
    root = 1 / np.sqrt(diagonal)
    count = rows.shape[0]
    rows = rows * root
    if issparse(rows):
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


def _with_rows(solve: Solve, rows: Array) -> Solve:
    """Turn a solver for M, which takes matrices, into one for ``M + rowsᵀ·rows``."""
    solved = solve(rows.T)
    inner = cholesky(rows @ solved, np.ones(len(rows)))
    return lambda rhs: solve(rhs) - solved @ inner(rhs @ solved)


def _matrix_free(design: Design, hessian: Hessian, accuracy: float) -> Solve:
    def times(vector: Array) -> Array:
        return design.adjoint(hessian.rows * design.times(vector)) + hessian.times(vector)

    return _conjugate_gradients(times, _preconditioner(design, hessian), accuracy)


def _conjugate_gradients(times: Solve, precondition: Solve, accuracy: float) -> Solve:
    """Return a solver for the product `times`, which stops at the relative residual `accuracy`."""

    def solve(rhs: Array) -> Array:
        x = np.zeros_like(rhs)
        residual = rhs.copy()
        search = precondition(residual)
        first = size = residual @ search
        for _ in range(_MAX_ITER):
            image = times(search)
            if not (curvature := search @ image) > 0:
                break
            x += size / curvature * search
            residual -= size / curvature * image
            smoothed = precondition(residual)
            last = size
            size = residual @ smoothed
            if size <= accuracy**2 * first:
                break
            search = smoothed + size / last * search
        return x

    return solve


def _preconditioner(design: Design, hessian: Hessian) -> Solve:
    """Invert as much of the Hessian as is cheap: all, the terms' part, or about the diagonal."""
    others = hessian.factor_roots()
    squares = design.squares(np.abs(hessian.row_weights))
    diagonal = np.maximum(hessian.diagonal, _LEAST_DIAGONAL * squares)
    terms = stack_rows(others) if others else np.empty((0, design.size))
    is_banded = issparse(terms) and _gram_entries(terms) <= _FILL * terms.shape[0]
    few = _SPARSE_ROWS if design.samples[0].is_sparse else _DENSE_ROWS
    if is_banded and 0 < design.n_rows <= few:
        rows = to_dense(replace(hessian, factors=[]).root(design))
        return _with_rows(_in_rows(terms, diagonal, keep_sparse=True), rows)
    if others and not is_banded:
        diagonal = np.maximum(diagonal, _LEAST_DIAGONAL * column_squares(terms))
    if 0 < design.n_rows + terms.shape[0] <= few:
        return _in_rows(hessian.root(design), diagonal)
    diagonal += _DIAGONAL_SHARE * squares
    if is_banded or 0 < terms.shape[0] <= few:
        return _in_rows(terms, diagonal, keep_sparse=is_banded)
    return partial(np.multiply, 1 / (diagonal + _DIAGONAL_SHARE * column_squares(terms)))


def _gram_entries(rows: Sparse) -> float:
    """Return a bound on the entries of ``rows·rowsᵀ``."""
    return float(np.square(np.bincount(rows.indices).astype(float)).sum())
