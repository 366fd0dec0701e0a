"""Newton's method with one pass a step, for features that are read or computed afresh each time.

It minimises ``Σ_i weight_i·ℓ(z_i) + linear·θ + (lam/2)·‖w‖²`` for a smooth loss ℓ.

A line search and separate products would each need a pass of their own. Here the objective, its
gradient and its Hessian come together, and a step is taken on trust, and shortened if it fails.
"""

from collections.abc import Iterator

import numpy as np

from ...data.arrays import Array
from ...program.linear_systems_factoring import cholesky
from ...program.program import Point, Program
from ..interface import ITERATION_LIMIT, Candidate
from .steps import has_stalled
from .steps_job import Job

#: Armijo's rule: a step must gain this share of what its slope promises, up to rounding error.
_ARMIJO, _ROUNDING = 1e-4, 1e-12
#: A step that fails is cut to no less than this share of its length.
_SHORTEST = 0.1


def suits_sweeps(program: Program) -> bool:
    """Tell whether a program is a curved loss and a ridge, on features that are not stored."""
    is_plain = program.is_curved and program.lam > 0 and program.is_plain
    design = program.design
    return is_plain and design.n_entries == np.inf and not (design.wide or design.is_affine)


def sweeps(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Yield the end of each step that promises so little that it should be the last."""
    program, tol, theta = job.program, job.tol, job.origin.theta
    step, level, slope = 0 * theta, np.inf, 0.0
    for count in range(1, max_iter + 1):
        value, gradient, hessian = _sweep(program, theta + step)
        if not value <= level + _ARMIJO * slope + _ROUNDING * program.unit:
            # This is the lowest point of the parabola through what is known of the step.
            share = max(_SHORTEST, slope / (slope - (value - level)) / 2)
            step, slope = share * step, share * slope
            continue
        theta, level = theta + step, value
        step = -cholesky(hessian, program.ridge, program.typical_curvature)(gradient)
        if -(slope := gradient @ step) <= tol * program.unit:
            yield Candidate(Point(theta + step), count)
            if has_stalled(-slope, tol, program.unit):
                return
    yield Candidate(Point(theta), max_iter, ITERATION_LIMIT)


def _sweep(program: Program, theta: Array) -> tuple[float, Array, Array]:
    risk, of_ridge = program.plain, program.ridge * theta
    value, gradient, hessian = program.design.sweep(theta, program.losses, risk.shares)
    return value + (risk.linear + of_ridge / 2) @ theta, gradient + risk.linear + of_ridge, hessian
