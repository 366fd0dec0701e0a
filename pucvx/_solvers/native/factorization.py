"""The minimiser of an unconstrained quadratic, in closed form.

The least value of ``½·θᵀ·H·θ + q·θ + (lam/2)·‖w‖²`` is where ``(H + lam·D)·θ = −q``, for the
diagonal D that is one for each coefficient. One `lam` takes a Cholesky factorisation, and a whole
path one eigendecomposition, as in ridge regression.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ..._program.factoring import cholesky
from ..._program.program import Point, Program
from ..method import SAFETY, Candidate
from .job import Job

#: The scores of a whole path are held at once, up to this many (16 MB).
_PATH_ENTRIES = 2**21
#: An eigendecomposition costs about as much as so many Cholesky factorisations.
_LEAST_PATH = 5


def suits_factorization(program: Program) -> bool:
    """Tell whether a program is a quadratic and nothing more."""
    return program.is_quadratic and program.is_plain


def factorization(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Solve the normal equations by Cholesky."""
    program = job.program
    hessian, linear, _ = program.quadratic
    solve = cholesky(hessian, program.ridge, program.typical_curvature)
    theta = -solve(linear)
    # One refinement undoes the lift that the factorisation gave the diagonal.
    yield Candidate(Point(theta - solve(hessian @ theta + program.ridge * theta + linear)), 1)


def ridge_path(program: Program, lams: Iterable[float], tol: float) -> dict[float, Point]:
    """Solve for many `lams` with one eigendecomposition; leave out those that rounding spoils."""
    design, grid = program.design, np.array([lam for lam in lams if lam > 0])
    fits = design.in_memory and design.n_rows * len(grid) <= _PATH_ENTRIES
    is_ridge = suits_factorization(program) and not (program.has_concave_term or design.is_affine)
    if len(grid) < _LEAST_PATH or not (fits and is_ridge and program.table.shares.any()):
        return {}
    hessian, linear, _ = program.quadratic
    n = design.n_features
    # The intercept has no ridge, so it is eliminated first.
    mean = hessian[n:, :n] / hessian[n:, n:] if design.has_intercept else hessian[n:]
    values, vectors = np.linalg.eigh(hessian[:n, :n] - hessian[:n, n:] @ mean)
    projected = vectors.T @ (mean.T @ linear[n:] - linear[:n])
    coefs = vectors @ (projected[:, None] / (np.maximum(values, 0)[:, None] + grid))
    thetas = np.vstack([coefs, -(linear[n:] / hessian.diagonal()[n:])[:, None] - mean @ coefs])
    residuals = hessian @ thetas + np.outer(design.penalised, grid) * thetas + linear[:, None]
    scales = np.sqrt(hessian.diagonal()[:, None] + np.outer(design.penalised, grid))
    is_sound = (np.abs(residuals) <= tol / SAFETY**2 * np.sqrt(program.unit) * scales).all(axis=0)
    return dict(zip(grid[is_sound].tolist(), map(Point, thetas.T[is_sound]), strict=True))
