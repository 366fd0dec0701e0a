"""The minimiser of an unconstrained quadratic, in closed form.

The least value of ``½·θᵀ·H·θ + q·θ + (lam/2)·‖w‖²`` is where ``(H + lam·D)·θ = −q``, for the
diagonal D that is one for each coefficient. Each `lam` takes a Cholesky factorisation. One
eigendecomposition would serve a whole path, but costs as much as ten to twenty of those.

A tilted squared loss is one quadratic for each way of putting the rows' scores left or right of
zero. Solving that of the present sides, again and again, is Newton's method, and ends in a few
steps. Only the rows that change sides are read to update H.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ...data.arrays import Array
from ...program.design import Design
from ...program.linear_systems import cholesky
from ...program.program import Point, Program
from ..interface import ITERATION_LIMIT, SAFETY, Candidate, Stop
from .steps import Job

#: The scores of a whole path are held at once, up to this many (16 MB).
_PATH_ENTRIES = 2**21
#: From so many values of `lam` on, it pays to solve them all at once.
_LEAST_PATH = 5
#: Rows that still change sides after so many steps may do so in a circle, and need a line search.
SIDE_STEPS = 20


def suits_factorization(program: Program) -> bool:
    """Tell whether a program is a quadratic and nothing more."""
    return program.is_quadratic and program.is_plain


def factorization(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Solve the normal equations by Cholesky."""
    yield Candidate(Point(_minimiser(job.program, job.program.ridge)), 1)


def _minimiser(program: Program, ridge: Array) -> Array:
    hessian, linear, _ = program.quadratic
    solve = cholesky(hessian, ridge, program.typical_curvature)
    theta = -solve(linear)
    # One refinement undoes the lift that the factorisation gave the diagonal.
    return theta - solve(hessian @ theta + ridge * theta + linear)


def suits_sides(program: Program) -> bool:
    """Tell whether a program is a tilted squared loss and a ridge, on features that are stored."""
    design = program.design
    is_tilted_square = program.level_loss.is_quadratic and program.is_curved and program.is_plain
    return is_tilted_square and design.n_entries < np.inf and not (design.wide or design.is_affine)


def by_sides(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Yield the point at which the rows stay on their sides, or else the last one."""
    quadratic = _PiecewiseQuadratic(job.program)
    steps, is_settled = quadratic.settle(job.program, job.tol, max_iter)
    yield Candidate(Point(quadratic.theta), steps, Stop() if is_settled else ITERATION_LIMIT)


class _PiecewiseQuadratic:
    """A tilted squared risk, as the quadratic that it is while each row stays on its side."""

    def __init__(self, program: Program) -> None:
        design = program.design
        shares = program.plain.shares
        tilts = np.array(program.tilts)
        self.theta = np.zeros(design.size)
        # All rows start on the left, where most of them belong if the threshold is high.
        self._is_right = np.zeros(design.n_rows, dtype=bool)
        self._hessian = design.second_moments(shares * tilts)
        self._linear = program.plain.linear + design.mean(shares * (tilts - 1))
        #: By how much each row's curvature is less on the right.
        self._drop = design.row_weights(shares * (2 * tilts - 1))

    def settle(self, program: Program, tol: float, max_iter: int) -> tuple[int, bool]:
        """Minimise under the ridge of `program`; return the steps, and whether they sufficed."""
        for step in range(1, max_iter + 1):
            solve = cholesky(self._hessian, program.ridge, program.typical_curvature)
            self.theta = self.theta - solve(self._gradient(program))
            self._move_rows(program.design)
            if program.steepness(self._gradient(program)) <= tol / SAFETY:
                return step, True
        return max_iter, False

    def _gradient(self, program: Program) -> Array:
        return self._hessian @ self.theta + program.ridge * self.theta + self._linear

    def _move_rows(self, design: Design) -> None:
        is_right = design.times(self.theta) > 0
        for moved, sign in (is_right > self._is_right, -1), (is_right < self._is_right, 1):
            if moved.any():
                self._hessian = self._hessian + sign * design.take(moved).gram(self._drop[moved])
        self._is_right = is_right


def whole_path(program: Program, lams: Sequence[float], tol: float) -> dict[float, Point]:
    """Solve a squared risk for many `lams` at once; leave out those that do not come easily."""
    design = program.design
    grid = np.array([lam for lam in lams if lam > 0])
    fits = design.in_memory and design.n_rows * len(grid) <= _PATH_ENTRIES
    if len(grid) < _LEAST_PATH or not (fits and program.table.shares.any()):
        return {}
    if suits_factorization(program) and not (program.has_concave_term or design.is_affine):
        return _ridge_path(program, grid, tol)
    points = {}
    if suits_sides(program):
        quadratic = _PiecewiseQuadratic(program)
        for lam in grid.tolist():
            if not quadratic.settle(program.rescaled(lam=lam), tol, SIDE_STEPS)[1]:
                break
            points[lam] = Point(quadratic.theta)
    return points


def _ridge_path(program: Program, grid: Array, tol: float) -> dict[float, Point]:
    """Solve for each `lam` in the `grid`, and leave out those that rounding spoils."""
    hessian, linear, _ = program.quadratic
    ridges = np.outer(program.design.penalised, grid)
    thetas = np.column_stack([_minimiser(program, ridge) for ridge in ridges.T])
    residuals = hessian @ thetas + ridges * thetas + linear[:, None]
    scales = np.sqrt(hessian.diagonal()[:, None] + ridges)
    is_sound = (np.abs(residuals) <= tol / SAFETY**2 * np.sqrt(program.unit) * scales).all(axis=0)
    return dict(zip(grid[is_sound].tolist(), map(Point, thetas.T[is_sound]), strict=True))
