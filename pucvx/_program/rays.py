"""Rays along which a program's objective falls without end."""

import numpy as np

from .._task.arrays import Array, RowVector
from .design import dot
from .operators import Entries
from .program import Program


def intercept_falls(program: Program) -> bool:
    """Tell whether moving the intercept alone, which no ridge holds, is such a ray."""
    design, growth = program.design, program.loss.growth
    if not design.has_intercept or np.isinf(growth):
        return False
    return any(
        _is_ray(program, sign * (1 - design.penalised))
        for sign, slope in ((1, growth), (-1, 1 + growth))
        # Every score moves alike, so a pass over the rows is seldom needed.
        if all(slope * r.shares.sum() + sign * r.linear[-1] < 0 for r in program.max_of)
    )


def falls_forever(program: Program, theta: Array) -> bool:
    """Tell whether the direction of `theta`, bent to fit any bounds, is such a ray."""
    if program.lam > 0:
        return False
    direction = theta.copy()
    for term in program.terms:
        if isinstance(term.operator, Entries) and term.set.is_constraint:
            blocked = term.set.project(term.operator.apply(direction, None)) != 0
            direction[term.operator.index[blocked]] = 0
    return _is_ray(program, direction)


def _is_ray(program: Program, direction: Array) -> bool:
    """Tell whether every constraint holds along a direction, and the objective falls."""
    length = float(np.linalg.norm(direction * program.column_scale))
    x, extension = np.append(direction, np.zeros(program.n_auxiliary)), program.extension
    if not 0 < length < np.inf or (extension is not None and (extension.P @ x).any()):
        return False
    z = program.design.scores(direction)
    rise, violation = 0.0 if extension is None else float(extension.c @ x), 0.0
    for term in program.terms:
        u, size = term.operator.apply(x, z), term.operator.size(program.typical) + 1e-300
        rise += term.set.support(u)
        violation = max(violation, term.set.violation(u / length, size))
    rates, noise = np.transpose(
        [_rate(program, k, direction, z, length) for k in range(len(program.risks))]
    )
    # A fall that a trace of violation could buy is no evidence.
    rates = rates + noise + 100 * violation * program.unit * length
    count = len(program.max_of)
    return bool(violation <= 1e-8 and rates[:count].max() + rise < 0 and (rates[count:] <= 0).all())


def _rate(
    program: Program, k: int, direction: Array, z: RowVector, length: float
) -> tuple[float, float]:
    """Return the slope of the k-th risk far out along a direction, and its rounding error."""
    linear, weights, growth = program.risks[k].linear, program.row_weights[k], program.loss.growth
    if np.isfinite(growth):
        far = dot(weights, np.maximum(growth * z, (-1 - growth) * z))
        return linear @ direction + far, 1e-11 * (np.abs(linear) @ np.abs(direction))
    if (bend := dot(weights, z * z)) > 1e-15 * program.unit * length**2:
        return np.inf, 0.0
    # Any square falls at first, by as much as its trace of a bend explains.
    noise = 1e-9 * program.unit * length + 10 * np.sqrt(abs(bend) * program.risks[k].size)
    return linear @ direction - dot(weights, z) / 2, noise
