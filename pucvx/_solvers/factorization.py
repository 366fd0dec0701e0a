"""The minimiser of an unconstrained quadratic, in closed form."""

import numpy as np

from .._program.normal_equations import cholesky
from .._program.program import Point, Program
from .method import Candidate


def suits_factorization(program: Program) -> bool:
    """Tell whether a program is a quadratic and nothing more."""
    return program.is_quadratic and not (program.l1 or program.nonnegative or program.bounds)


def factorization(program: Program) -> Candidate:
    """Solve the normal equations by Cholesky."""
    hessian, linear, _ = program.quadratic
    matrix = hessian + np.diag(program.ridge)
    solve = cholesky(matrix, program.unit * program.column_scale**2)
    theta = -solve(linear)
    # One refinement undoes the lift that the factorisation gave the diagonal.
    return Candidate(Point(theta - solve(matrix @ theta + linear)), 1)
