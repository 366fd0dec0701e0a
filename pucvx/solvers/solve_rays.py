"""Rays along which a program's objective falls without end."""

import numpy as np

from ..data.arrays import TINY, Array, RowVector
from ..program.program import Program
from ..program.terms import Entries

#: A direction may violate a constraint by this much, for each unit of its length.
_VIOLATION = 1e-8
#: The most that such a violation could buy, in units of the objective.
_PRICE = 100
#: The rounding errors of a sum of products, of a slope, and of a sum of squares.
_PRODUCT_NOISE, _SLOPE_NOISE, _SQUARE_NOISE = 1e-11, 1e-9, 1e-15


def intercept_falls(program: Program) -> bool:
    """Tell whether moving the intercept alone, which no ridge holds, is such a ray."""
    design, table = program.design, program.table
    if not design.has_intercept or np.isinf(program.loss.growth):
        return False

    def slope(sign: int) -> float:
        pairs = zip(design.samples, program.losses, strict=True)
        means = [s.mean_of(loss.far_slope(sign * s.on_intercept)) for s, loss in pairs]
        return program.of_objective(table.shares @ means + sign * table.linear[:, -1])

    # That slope needs no pass over the features, and is seldom negative.
    return any(
        slope(sign) < 0 and _is_ray(program, sign * (1 - design.penalised)) for sign in (1, -1)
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
    if _is_one_sided(program) and program.design.has_intercept:
        direction[-1] -= _highest(program, program.design.times(direction))
    return _is_ray(program, direction)


def _is_one_sided(program: Program) -> bool:
    """Tell whether the loss is the exponential, which outruns any line only as scores rise."""
    return bool(np.isinf(program.loss.growth) and np.isfinite(program.loss.least_slope))


def _highest(program: Program, z: RowVector) -> float:
    """Return the highest score of the rows whose loss counts."""
    return float(np.where(program.plain.weights > 0, z, -np.inf).max())


def _is_ray(program: Program, direction: Array) -> bool:
    """Tell whether every constraint holds along a direction, and the objective falls."""
    length = float(np.linalg.norm(direction * program.column_scale))
    x, extension = np.append(direction, np.zeros(program.n_auxiliary)), program.extension
    if not 0 < length < np.inf or (extension is not None and (extension.root @ x).any()):
        return False
    z = program.design.times(direction)
    rise, violation = 0.0 if extension is None else float(extension.c @ x), 0.0
    for term in program.terms:
        u, size = term.operator.apply(x, z), term.operator.size(program.typical) + TINY
        rise += term.set.support(u)
        violation = max(violation, term.set.violation(u / length, size))
    slopes = _risk_slopes(program, direction, z, length)
    falls = program.of_objective(slopes) + rise + _PRICE * violation * program.unit * length < 0
    keeps_caps = (slopes[len(program.objective.risks) :] <= 0).all()
    return bool(violation <= _VIOLATION and falls and keeps_caps)


def _risk_slopes(program: Program, direction: Array, z: RowVector, length: float) -> Array:
    """Return the slope of each risk far out along a direction, plus its rounding error."""
    table = program.table
    slopes = table.linear @ direction
    if np.isfinite(program.loss.growth):
        noise = _PRODUCT_NOISE * (np.abs(table.linear) @ np.abs(direction))
        return slopes + table.totals(program.loss.far_slope(z)) + noise
    if _is_one_sided(program):
        rises = _highest(program, z) > _PRODUCT_NOISE * length
        return slopes + (np.inf if rises else _SLOPE_NOISE * length)
    curvatures, sizes = table.totals(z * z), table.sizes
    # Any square falls at first, by as much as its trace of curvature explains.
    noise = _SLOPE_NOISE * sizes * length + 10 * np.sqrt(np.abs(curvatures) * sizes)
    is_curved = curvatures > _SQUARE_NOISE * sizes * length**2
    return np.where(is_curved, np.inf, slopes - table.totals(z) / 2 + noise)
