"""Running a method until the certificate accepts a candidate, or there proves to be no optimum.

Each candidate is first given the exact zeros and bounds that the tolerance allows. One that fails
may show that the constraints contradict each other, or point along a ray on which the objective
falls without end. A program that is not convex is solved as a series of convex ones.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..data.arrays import TINY, Array, RowVector
from ..program.certificate import certify, worst_residual
from ..program.design import dot
from ..program.program import Point, Program
from ..program.risks import Risk, SumOfMaxima
from ..program.terms import NO_SCORES, Entries, Term
from .interface import Candidate, Method, NoFeasiblePoint, RayFound, Result

#: A candidate that violates a constraint by more than this is not worth waiting on.
_GROSS_VIOLATION = 1e-3
#: A unit that was guessed so many times too large is worth another solve.
_WRONG_UNIT = 3


def solve_convex(
    method: Method,
    program: Program,
    tol: float,
    options: Mapping[str, object],
    start: Point | None = None,
) -> Result:
    """Return the method's first certified candidate, or else its best."""

    @cache
    def check_feasible() -> None:
        if program.is_constrained and not _is_feasible(method, program, tol):
            raise NoFeasiblePoint

    try:
        if _intercept_falls(program):
            raise RayFound(by_intercept=True)
        candidates = method.candidates(program, tol, options, start)
        result = _best(candidates, program, tol, check_feasible)
    except RayFound:
        check_feasible()  # a ray means nothing without a point to start from
        raise
    if result.kkt.primal_feasibility > tol:
        check_feasible()
    if result.kkt.ok or result.candidate.stop.option in options:
        return result
    better = program.in_unit_of(result.objective)
    if _WRONG_UNIT * better.unit < program.unit:
        again = solve_convex(method, better, tol, options)
        spent = result.candidate.iterations + again.candidate.iterations
        return replace(again, candidate=replace(again.candidate, iterations=spent))
    return result


def _best(
    candidates: Iterable[Candidate],
    program: Program,
    tol: float,
    check_feasible: Callable[[], None],
) -> Result:
    seen: list[Candidate] = []
    results = []
    for candidate in candidates:
        for point in _snapped_forms(program, candidate.point, tol):
            if (result := _judged(program, candidate, point, tol)).kkt.ok:
                return result
        seen.append(candidate)
        results.append(result)
        if result.kkt.primal_feasibility > _GROSS_VIOLATION:
            check_feasible()
        if falls_forever(program, candidate.point.theta):
            raise RayFound
    if any(isinstance(term.operator, Entries) for term in program.terms):
        # Exact zeros are worth more iterations, but not the loss of a certificate.
        own = [term for term in program.terms if not term.is_users]
        results += [_judged(program, each, _clipped(own, each.point), tol) for each in seen]
    best = min(reversed(results), key=lambda result: worst_residual(result.kkt))
    # Whichever point is best, it is the last candidate that tells why the method stopped.
    ending = replace(best.candidate, iterations=seen[-1].iterations, stop=seen[-1].stop)
    return replace(best, candidate=ending)


def _judged(program: Program, candidate: Candidate, point: Point, tol: float) -> Result:
    return Result(replace(candidate, point=point), *certify(program, point, tol))


def _is_feasible(method: Method, program: Program, tol: float) -> bool:
    """Tell whether the constraints may be met. A general solver knows, if it can hold the rows."""
    from .cvxpy_model import is_feasible

    if program.design.in_memory:
        return is_feasible(program)
    constraints = tuple(term for term in program.terms if term.set.is_constraint)
    bare = replace(program, objective=SumOfMaxima(), terms=constraints, caps=(), extension=None)
    if not is_feasible(replace(bare, base=program.base.first_rows())):
        return False
    if not program.caps:
        return True
    # The caps can be met just if the least of their greatest excess is zero.
    sizes = program.outer[-1].size
    excess = (cap.times(1 / size) for cap, size in zip(program.caps, sizes, strict=True))
    worst = SumOfMaxima.largest_of([Risk(), *excess])
    least = replace(bare, objective=worst, lam=0.0, unit=1.0, least_unit=None, witness=None)
    result = solve_convex(method, least, tol, {})
    return not (result.kkt.ok and result.objective > tol)


# --------------------------------------------------------------------------------------------------
# Exact zeros and exact bounds, for terms on single parameters.


def _snapped_forms(program: Program, point: Point, tol: float) -> list[Point]:
    """Return the point with as many exact zeros as `tol` may allow, and then with fewer."""
    if not any(isinstance(term.operator, Entries) for term in program.terms):
        return [point]
    bold, careful = (_snapped(program, point, near) for near in (tol, 0.0))
    return [bold] if np.array_equal(bold.theta, careful.theta) else [bold, careful]


def _snapped(program: Program, point: Point, near: float) -> Point:
    """Put exactly on its kink or bound each parameter that is `near` it, or held there."""
    theta = point.theta.copy()
    for term in program.terms:
        if isinstance(term.operator, Entries) and term.name in point.duals:
            u = term.argument(point.theta, NO_SCORES)
            metric = term.metric(program.typical, program.unit)
            held = term.set.jacobian(point.duals[term.name] + metric * u)[0] == 1
            held |= np.abs(u) <= near * term.operator.size(program.typical)
            theta[term.operator.index[held]] = term.operator.undo(term.offset)[held]
    return _clipped(program.terms, replace(point, theta=theta))


def _clipped(terms: Sequence[Term], point: Point) -> Point:
    """Make the bounds on single parameters hold exactly, not only within the tolerance."""
    theta = point.theta.copy()
    for term in terms:
        if isinstance(term.operator, Entries) and term.set.is_constraint:
            broken = np.abs(term.set.project(term.argument(theta, NO_SCORES))) > 0
            theta[term.operator.index[broken]] = term.operator.undo(term.offset)[broken]
    return replace(point, theta=theta)


# --------------------------------------------------------------------------------------------------
# Rays along which a program's objective falls without end.

#: A direction may violate a constraint by this much, for each unit of its length.
_VIOLATION = 1e-8
#: The most that such a violation could buy, in units of the objective.
_PRICE = 100
#: The relative rounding error of a sum of products.
_PRODUCT_NOISE = 1e-11
#: The relative rounding error of a slope.
_SLOPE_NOISE = 1e-9
#: The relative rounding error of a sum of squares.
_SQUARE_NOISE = 1e-15


def falls_forever(program: Program, theta: Array) -> bool:
    """Tell whether the direction of `theta`, bent to fit any bounds, is such a ray."""
    if program.lam > 0:
        return False
    direction = theta.copy()
    for term in program.terms:
        if isinstance(term.operator, Entries) and term.set.is_constraint:
            blocked = term.set.project(term.operator.apply(direction, NO_SCORES)) != 0
            direction[term.operator.index[blocked]] = 0
    if _is_one_sided(program) and program.design.has_intercept:
        direction[-1] -= _highest(program, program.design.times(direction))
    return _is_ray(program, direction)


def _intercept_falls(program: Program) -> bool:
    """Tell whether moving the intercept alone, which no ridge holds, is such a ray."""
    design = program.design
    table = program.table
    if not design.has_intercept or np.isinf(program.loss.growth):
        return False

    def slope(sign: int) -> float:
        pairs = zip(design.samples, program.losses, strict=True)
        means = [s.mean_of(loss.far_slope(np.multiply(sign, s.on_intercept))) for s, loss in pairs]
        return program.of_objective(table.shares @ means + sign * table.linear[:, -1])

    intercept = 1 - design.penalised
    # That slope needs no pass over the features, and is seldom negative.
    return any(slope(sign) < 0 and _is_ray(program, sign * intercept) for sign in (1, -1))


def _is_ray(program: Program, direction: Array) -> bool:
    """Tell whether every constraint holds along a direction, and the objective falls."""
    length = float(np.linalg.norm(direction * program.column_scale))
    x = np.append(direction, np.zeros(program.n_auxiliary))
    extension = program.extension
    if not 0 < length < np.inf or (extension is not None and (extension.root @ x).any()):
        return False
    z = program.design.times(direction)
    rise = 0.0 if extension is None else float(extension.c @ x)
    violation = 0.0
    for term in program.terms:
        u = term.far_out(x, z)
        size = term.operator.size(program.typical) + TINY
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
    curvatures = table.totals(z * z)
    sizes = table.sizes
    # Any square falls at first, by as much as its trace of curvature explains.
    noise = _SLOPE_NOISE * sizes * length + 10 * np.sqrt(np.abs(curvatures) * sizes)
    is_curved = curvatures > _SQUARE_NOISE * sizes * length**2
    return np.where(is_curved, np.inf, slopes - table.totals(z) / 2 + noise)


def _is_one_sided(program: Program) -> bool:
    """Tell whether the loss is the exponential, which outruns any line only as scores rise."""
    return bool(np.isinf(program.loss.growth) and np.isfinite(program.loss.least_slope))


def _highest(program: Program, z: RowVector) -> float:
    """Return the highest score of the rows whose loss counts."""
    return float(np.where(program.plain.weights > 0, z, -np.inf).max())


# --------------------------------------------------------------------------------------------------
# The convex-concave procedure, for a risk in which one sample's loss has a negative weight.

_MAX_ROUNDS = 2000


def convex_concave(
    method: Method, program: Program, first: Result, tol: float, options: Mapping[str, object]
) -> Result:
    """Descend from the point of `first` to one that minimises its own majorant.

    Each round replaces the concave term by its tangent, which lies above it, and minimises the
    convex program that results (Yuille and Rangarajan, 2003). So the objective never rises.

    Any tangent gives a majorant, so it is taken ahead of the point while that keeps lowering
    the objective. This cuts the hundreds of rounds that a smooth loss needs to dozens.
    """
    point = first.candidate.point
    iterations = first.candidate.iterations
    history = [program.value(point)]
    previous = point.theta
    streak = 0
    start: Point | None = None  # the first solution's multipliers may be for other rows
    for _ in range(_MAX_ROUNDS):
        # This is Nesterov's momentum, which starts again whenever it overshoots.
        ahead = point.theta + streak / (streak + 3) * (point.theta - previous)
        result = solve_convex(method, majorant(program, ahead), tol, options, start)
        start = result.candidate.point
        iterations += result.candidate.iterations
        if not result.kkt.ok:
            return replace(result, objective=program.value(start), history=tuple(history))
        if (value := program.value(start)) < history[-1]:
            previous = point.theta
            point = start
            streak += 1
            history.append(value)
        elif streak:
            streak = 0
            continue
        else:  # no descent is left: the point solves its majorant as well as `start` does
            point = replace(point, duals=start.duals)
            streak = -1
        _, kkt = certify(majorant(program, point.theta), point, tol)
        if streak < 0 and not kkt.ok:
            point = start
            kkt = result.kkt
        if kkt.ok:
            break
    candidate = replace(result.candidate, point=point, iterations=iterations)
    return Result(candidate, program.value(point), kkt, tuple(history))


def majorant(program: Program, theta: Array) -> Program:
    """Return the convex program in which each concave term is its tangent at `theta`."""
    above = partial(_above, program, theta)
    caps = tuple(map(above, program.caps))
    return replace(program, objective=program.objective.map(above), caps=caps)


def _above(program: Program, theta: Array, risk: Risk) -> Risk:
    if not (concave := [block for block in risk.blocks if block.share < 0]):
        return risk
    design = replace(program.base, samples=tuple(block.sample for block in concave))
    weights = design.row_weights(block.share for block in concave)
    z = design.scores(theta)
    gradient = design.adjoint(weights * program.level_loss.derivative(z))
    constant = dot(weights, program.level_loss.value(z)) - gradient @ theta
    blocks = tuple(block._replace(share=max(block.share, 0.0)) for block in risk.blocks)
    return Risk(blocks, risk.linear + gradient, risk.constant + constant)
