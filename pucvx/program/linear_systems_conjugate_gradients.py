"""Solving with the Hessian of wide data, which is never formed."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, column_squares, stack_rows, to_dense
from .design import Design
from .design_derivatives import Hessian
from .linear_systems_factoring import LEAST_DIAGONAL, Solve, in_rows, with_rows

#: Up to so many rows, the system is preconditioned through a rows × rows matrix.
_DENSE_ROWS, _SPARSE_ROWS = 3000, 100
#: Sparse rows that each share columns with at most so many others are factored as they are.
_FILL = 20
#: A rough Newton step is still a descent direction, so more iterations than this are not worth it.
_MAX_ITER = 500
#: The preconditioner takes only this share of the rows' diagonal. All of it would scatter the one
#: eigenvalue that the directions which no row has seen share.
_DIAGONAL_SHARE = 0.01


def conjugate_gradients(times: Solve, precondition: Solve, accuracy: float) -> Solve:
    """Return a solver for the product `times`, which stops at the relative residual `accuracy`."""

    def solve(rhs: Array) -> Array:
        x, residual = np.zeros_like(rhs), rhs.copy()
        search = precondition(residual)
        first = size = residual @ search
        for _ in range(_MAX_ITER):
            image = times(search)
            if not (curvature := search @ image) > 0:
                break
            x += size / curvature * search
            residual -= size / curvature * image
            smoothed = precondition(residual)
            size, last = residual @ smoothed, size
            if size <= accuracy**2 * first:
                break
            search = smoothed + size / last * search
        return x

    return solve


def preconditioner(design: Design, hessian: Hessian) -> Solve:
    """Invert as much of the Hessian as is cheap: all, the terms' part, or about the diagonal."""
    others, squares = hessian.factor_roots(), design.squares(np.abs(hessian.rows))
    diagonal = np.maximum(hessian.diagonal, LEAST_DIAGONAL * squares)
    terms = stack_rows(others) if others else np.empty((0, design.size))
    is_banded = sparse.issparse(terms) and _gram_entries(terms) <= _FILL * terms.shape[0]
    few = _SPARSE_ROWS if design.samples[0].is_sparse else _DENSE_ROWS
    if is_banded and 0 < design.n_rows <= few:
        rows = to_dense(replace(hessian, factors=[]).root(design))
        return with_rows(in_rows(terms, diagonal, keep_sparse=True), rows)
    if others and not is_banded:
        diagonal = np.maximum(diagonal, LEAST_DIAGONAL * column_squares(terms))
    if 0 < design.n_rows + terms.shape[0] <= few:
        return in_rows(hessian.root(design), diagonal)
    diagonal += _DIAGONAL_SHARE * squares
    if is_banded or 0 < terms.shape[0] <= few:
        return in_rows(terms, diagonal, keep_sparse=is_banded)
    return partial(np.multiply, 1 / (diagonal + _DIAGONAL_SHARE * column_squares(terms)))


def _gram_entries(rows: Matrix) -> float:
    """Return a bound on the entries of ``rows·rowsᵀ``."""
    return float(np.square(np.bincount(rows.indices).astype(float)).sum())
