"""Solving with a `Hessian`, as every Newton step does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsv
from scipy.sparse.linalg import splu

from .._task.arrays import Array, Matrix, squared_norms, stack_rows, to_dense
from .derivatives import Hessian
from .design import Design
from .program import Program

Solve = Callable[[Array], Array]

#: Up to so many rows, a wide system is preconditioned through a rows × rows matrix.
_DENSE_ROWS, _SPARSE_ROWS = 3000, 100
#: Woodbury's identity cancels too many digits on a diagonal below this share of the Gram's.
_LEAST_DIAGONAL = 1e-8
#: Sparse rows that each share columns with at most so many others are factored as they are.
_FILL = 20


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


def newton_system(program: Program, hessian: Hessian, accuracy: float) -> Solve:
    """Return a solver for `hessian`, working in features, in rows or matrix-free.

    A quadratic risk's own matrix is added to it. An iterative solve stops at the relative
    residual `accuracy`.
    """
    design, floor = program.design, program.typical_curvature
    if design.wide:
        hessian = replace(hessian, diagonal=hessian.diagonal + 1e-13 * floor)
        return _conjugate_gradients(*_without_flat_rows(design, hessian), accuracy)
    if _has_few_rows(program, hessian):
        design, hessian = _without_flat_rows(design, hessian)
        rows = _root(design, hessian)
        least = _LEAST_DIAGONAL * _column_squares(rows)
        if (hessian.diagonal >= least)[: design.n_features].all():
            return _in_rows(rows, np.maximum(hessian.diagonal, least))
    gram = 0 if hessian.rows is None else design.gram(hessian.rows)
    if program.is_quadratic:
        gram = gram + program.quadratic[0]
    return cholesky(hessian.plus_factors(gram), hessian.diagonal, floor)  # type: ignore[arg-type]


def _has_few_rows(program: Program, hessian: Hessian) -> bool:
    design = program.design
    if program.is_quadratic or not design.in_memory or design.size <= 100:
        return False
    weights = [hessian.rows, *(weights for _, weights in hessian.factors)]
    return (
        0 < sum(map(np.count_nonzero, weights)) < design.size / 2 and min(map(np.min, weights)) >= 0
    )


def _without_flat_rows(design: Design, hessian: Hessian) -> tuple[Design, Hessian]:
    active = hessian.rows != 0
    if np.count_nonzero(active) >= 0.8 * design.n_rows:
        return design, hessian
    return design.take(active), replace(hessian, rows=hessian.rows[active])


def _factor_roots(hessian: Hessian) -> list[Matrix]:
    """Return the factors that add curvature, each row times the root of its weight."""
    return [rows * np.sqrt(w)[:, None] for rows, w in hessian.factors if w.min() > 0]


def _column_squares(rows: Matrix) -> Array:
    return squared_norms(rows.T)


def _root(design: Design, hessian: Hessian) -> Matrix:
    """Return the rows whose Gram matrix is the Hessian but for its diagonal."""
    rows, others = design.matrix() * np.sqrt(np.abs(hessian.rows))[:, None], _factor_roots(hessian)
    if not others:
        return rows
    return stack_rows([rows, *(others if sparse.issparse(rows) else map(to_dense, others))])


def _in_rows(rows: Matrix, diagonal: Array, *, keep_sparse: bool = False) -> Solve:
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


def _with_rows(solve: Solve, rows: Array) -> Solve:
    """Turn a solver for M, which takes matrices, into one for ``M + rowsᵀ·rows``."""
    solved = solve(rows.T)
    inner = cholesky(rows @ solved, np.ones(len(rows)))
    return lambda rhs: solve(rhs) - solved @ inner(rhs @ solved)


def _preconditioner(design: Design, hessian: Hessian) -> Solve:
    """Invert as much of the Hessian as is cheap: all, the terms' part, or about the diagonal."""
    others, squares = _factor_roots(hessian), design.squares(np.abs(hessian.rows))
    diagonal = np.maximum(hessian.diagonal, _LEAST_DIAGONAL * squares)
    terms = stack_rows(others) if others else np.empty((0, design.size))
    is_banded = sparse.issparse(terms) and _gram_entries(terms) <= _FILL * terms.shape[0]
    few = _SPARSE_ROWS if design.samples[0].is_sparse else _DENSE_ROWS
    if is_banded and 0 < design.n_rows <= few:
        rows = to_dense(_root(design, replace(hessian, factors=[])))
        return _with_rows(_in_rows(terms, diagonal, keep_sparse=True), rows)
    if others and not is_banded:
        diagonal = np.maximum(diagonal, _LEAST_DIAGONAL * _column_squares(terms))
    if 0 < design.n_rows + terms.shape[0] <= few:
        return _in_rows(_root(design, hessian), diagonal)
    # The full diagonal would scatter the eigenvalue that all unseen directions share.
    diagonal += 0.01 * squares
    if is_banded or 0 < terms.shape[0] <= few:
        return _in_rows(terms, diagonal, keep_sparse=is_banded)
    return partial(np.multiply, 1 / (diagonal + 0.01 * _column_squares(terms)))


def _gram_entries(rows: Matrix) -> float:
    """Return a bound on the entries of ``rows·rowsᵀ``."""
    return float(np.square(np.bincount(rows.indices).astype(float)).sum())


def _conjugate_gradients(design: Design, hessian: Hessian, accuracy: float) -> Solve:
    precondition = _preconditioner(design, hessian)

    def solve(rhs: Array) -> Array:
        x, residual = np.zeros_like(rhs), rhs.copy()
        search = precondition(residual)
        first = size = residual @ search
        for _ in range(500):
            image = design.adjoint(hessian.rows * design.scores(search)) + hessian.times(search)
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
