"""Solving with a `Hessian`, as every Newton step does."""

from dataclasses import replace

import numpy as np

from .._task.arrays import column_squares
from .conjugate_gradients import conjugate_gradients
from .derivatives import Hessian
from .design import Design
from .factoring import LEAST_DIAGONAL, Solve, cholesky, in_rows
from .program import Program


def newton_system(program: Program, hessian: Hessian, accuracy: float) -> Solve:
    """Return a solver for `hessian`, working in features, in rows or matrix-free.

    A quadratic risk's own matrix is added to it. An iterative solve stops at the relative
    residual `accuracy`.
    """
    design, floor = program.design, program.typical_curvature
    if design.wide:
        hessian = replace(hessian, diagonal=hessian.diagonal + 1e-13 * floor)
        return conjugate_gradients(*_without_flat_rows(design, hessian), accuracy)
    if _has_few_rows(program, hessian):
        design, hessian = _without_flat_rows(design, hessian)
        rows = hessian.root(design)
        least = LEAST_DIAGONAL * column_squares(rows)
        if (hessian.diagonal >= least)[: design.n_features].all():
            return in_rows(rows, np.maximum(hessian.diagonal, least))
    own = program.quadratic[0] if program.is_quadratic else 0
    return cholesky(hessian.added_to(own, design), hessian.diagonal, floor)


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
