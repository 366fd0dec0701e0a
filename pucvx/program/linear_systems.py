"""Solving with a `Hessian`, as every Newton step does."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, column_squares, to_dense
from .design import Design
from .design_derivatives import Hessian
from .linear_systems_conjugate_gradients import conjugate_gradients, preconditioner
from .linear_systems_factoring import LEAST_DIAGONAL, Solve, cholesky, in_rows
from .program import Program

#: This share of the typical curvature keeps a diagonal positive where there is no ridge.
_LIFT = 1e-13
#: With at most so many parameters, a system in the features is cheap whatever the rows are.
_FEW_PARAMETERS = 100
#: For rows like text: the share of their diagonal that preconditions, and the relative residual.
_DIAGONAL_SHARE, _ROUGH = 0.004, 0.1
#: Leaving out the rows with no curvature takes a copy, which pays if fewer than this share remain.
_MOST_KEPT = 0.8


def newton_system(program: Program, hessian: Hessian, accuracy: float) -> Solve:
    """Return a solver for `hessian`, working in features, in rows or matrix-free.

    A quadratic risk's own matrix is added to it. An iterative solve stops at the relative
    residual `accuracy`.
    """
    design, floor = program.design, program.typical_curvature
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
    design, floor = program.design, program.typical_curvature
    if not rows.shape[0]:
        return lambda rhs: rhs / (diagonal + _LIFT * floor)
    if design.wide and sparse.issparse(rows):
        columns, diagonal = rows.T, diagonal + _LIFT * floor
        scale = 1 / (diagonal + _DIAGONAL_SHARE * column_squares(rows))
        return conjugate_gradients(
            lambda x: columns @ (rows @ x) + diagonal * x, lambda x: scale * x, _ROUGH
        )
    is_few = design.wide or (design.size > _FEW_PARAMETERS and rows.shape[0] < design.size / 2)
    if is_few and (solve := _in_rows_if_sound(design, rows, diagonal)):
        return solve
    return cholesky(to_dense(rows.T @ rows), diagonal, floor)


def _matrix_free(design: Design, hessian: Hessian, accuracy: float) -> Solve:
    def times(vector: Array) -> Array:
        return design.adjoint(hessian.rows * design.times(vector)) + hessian.times(vector)

    return conjugate_gradients(times, preconditioner(design, hessian), accuracy)


def _in_rows_if_sound(design: Design, rows: Matrix, diagonal: Array) -> Solve | None:
    least = LEAST_DIAGONAL * column_squares(rows)
    if design.wide or (diagonal >= least)[: design.n_features].all():
        return in_rows(rows, np.maximum(diagonal, least))
    return None


def _has_few_rows(program: Program, hessian: Hessian) -> bool:
    design = program.design
    if program.is_quadratic or not design.in_memory or design.size <= _FEW_PARAMETERS:
        return False
    weights = [hessian.rows, *(weights for _, weights in hessian.factors)]
    return (
        0 < sum(map(np.count_nonzero, weights)) < design.size / 2 and min(map(np.min, weights)) >= 0
    )


def _without_flat_rows(design: Design, hessian: Hessian) -> tuple[Design, Hessian]:
    active = hessian.rows != 0
    if np.count_nonzero(active) >= _MOST_KEPT * design.n_rows:
        return design, hessian
    return design.take(active), replace(hessian, rows=hessian.rows[active])
