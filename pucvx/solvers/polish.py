"""From a point that lacks multipliers, or is not quite right, to one that can be certified.

These are Newton steps with every kink rounded off so tightly that only those which the point is
on have any curvature: each step solves for the optimum on that active set, and corrects the set.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..data.arrays import Array
from ..program.certificate import certify, corrected_slopes, implied_multipliers, worst_residual
from ..program.design import dot
from ..program.program import Point, Program
from .interface import SAFETY, Candidate, Method, NoFeasiblePoint, RayFound
from .native.newton import Newton, Schedule
from .native.solver import Native, native_obstacle
from .solve import solve_convex

#: The most linear solves for missing multipliers, and for the point. Two or three are usual.
_STEPS = 20
#: The first ρ of a polish is high, since the multipliers are nearly right.
_SCHEDULE = Schedule(100.0, 4.0)
#: How near to a kink a row must be to count as on it, if no multipliers say: closely, then loosely.
_NEARNESS = (1e-5, 1e-4)
#: An answer is nearly right if it must move by less than this share of its own size.
_REACH = 0.02
#: Missing multipliers are sought with kinks smoothed over so many times that nearness.
_SMOOTHING = 10


class Finished(Method):
    """An outside solver, each of whose answers is offered as it is, and then polished."""

    def __init__(self, method: Method, polishes: bool = True) -> None:
        self._method = method
        self.name = method.name
        self._forms = _forms if polishes else _as_it_is

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, object], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the forms of each answer, from the least changed to the most."""
        for candidate in self._method.candidates(program, tol, options, start):
            for point, polished in self._forms(program, candidate.point, tol):
                duals = implied_multipliers(program, point) if point.is_finite else {}
                point = replace(point, duals=duals | point.duals)
                yield replace(candidate, point=point, polished=polished)


def completed(program: Program, point: Point, tol: float) -> Point:
    """Return `point`, unmoved, with the best multipliers and auxiliary values for what it lacks."""
    if program.is_complete(point):
        return point if "loss" in point.duals else _with_best_slopes(program, point, tol)
    if (nearby := _polish(program, point, tol)) is not None:
        guess = replace(point, duals=nearby.duals | point.duals)
        if certify(program, guess, tol)[1].ok:
            return guess
    return _from_optimum(program, point, tol)


def _as_it_is(program: Program, point: Point, tol: float) -> Iterator[tuple[Point, bool]]:
    """Yield an answer unmoved. Only multipliers that it lacks are found for it."""
    is_ready = program.is_complete(point) or not point.is_finite
    yield point if is_ready else completed(program, point, tol), False


def _forms(program: Program, point: Point, tol: float) -> Iterator[tuple[Point, bool]]:
    """Yield an answer and what can be made of it, each with whether the polish had a part."""
    if not point.is_finite:
        yield point, False
        return
    if is_complete := program.is_complete(point):
        yield point, False
    if (nearby := _polish(program, point, tol)) is not None:
        if not is_complete:
            yield replace(point, duals=nearby.duals | point.duals), True
        yield nearby, True
    if is_complete:
        yield _with_best_slopes(program, point, tol), False
    else:  # the last resort, for what the polish cannot take
        yield _from_optimum(program, point, tol), False


def _polish(program: Program, point: Point, tol: float) -> Point | None:
    """Return the optimum near `point`, with all its multipliers; None if it is not found there."""
    if native_obstacle(program):
        return None
    is_complete = program.is_complete(point)
    with suppress(RayFound):
        for near in _NEARNESS[: 1 if is_complete else None]:
            start = replace(point, duals=_guessed_multipliers(program, point, near) | point.duals)
            if certify(program, start, tol)[1].dual_feasibility > _REACH:
                return None
            if not is_complete:
                run = _newton(program, start, Schedule(1 / (_SMOOTHING * near)))
                run.settle(_STEPS)
                start = replace(start, duals=run.point().duals)
            run = _newton(program, start, _SCHEDULE)
            run.converge(tol / SAFETY**2, _STEPS)
            found = run.point()
            move = _length(program, found.theta - point.theta)
            is_near = move <= _REACH * _length(program, point.theta) + tol
            if is_near and certify(program, found, tol)[1].ok:
                return found
    return None


def _newton(program: Program, start: Point, schedule: Schedule) -> Newton:
    duals = implied_multipliers(program, start) | start.duals
    return Newton(program, replace(start, duals=duals), schedule)


def _guessed_multipliers(program: Program, point: Point, near: float) -> dict[str, Array]:
    """Return the slopes that the point shows: halfway on a kink, and none for a constraint."""
    duals = program.zero_duals()
    if "max_of" in duals:
        duals["max_of"] = program.simplices.centre()
    if "loss" in duals:
        loss = program.loss
        z = program.design.scores(point.theta)
        slopes = (loss.value(z + near) - loss.value(z - near)) / (2 * near)
        duals["loss"] = np.clip(slopes, *loss.slope_range(z))
    return duals


def _length(program: Program, theta: Array) -> float:
    """Return the size of a model by what the objective sees of it: its scores and its ridge."""
    weights = program.design.row_weights(program.sample_shares)
    squares = dot(weights, program.design.times(theta) ** 2) / float(weights.sum())
    return float(np.sqrt(squares + program.ridge @ theta**2 / program.unit))


def _from_optimum(program: Program, point: Point, tol: float) -> Point:
    """Fill in what is missing from a solve of the program.

    The optimum's multipliers give the highest dual bound, so they are the best for any point.
    """
    best = _optimum(program, tol / SAFETY**2) or Point(point.theta)
    duals = {name: best.duals.get(name, zeros) for name, zeros in program.zero_duals().items()}
    count = program.n_auxiliary
    guesses = [point.auxiliary]
    if len(point.auxiliary) != count:
        from .cvxpy_model import best_auxiliary

        guesses = [best.auxiliary, best_auxiliary(program, point.theta), np.zeros(count)]
    points = [Point(point.theta, duals | point.duals, g) for g in guesses if len(g) == count]
    if "loss" not in point.duals:
        points = [_with_best_slopes(program, each, tol) for each in points]
    return _best(program, points, tol)


def _optimum(program: Program, tol: float) -> Point | None:
    method: Method = Native()
    if native_obstacle(program):
        from .external import General

        method = Finished(General("clarabel", program))
    try:
        return solve_convex(method, program, tol, {}).candidate.point
    except (NoFeasiblePoint, RayFound):  # any multipliers will show that none is one
        return None


def _with_best_slopes(program: Program, point: Point, tol: float) -> Point:
    """On a curved constraint, a conic solver's point is only as good as the root of its gap."""
    if program.has_concave_term or certify(program, point, tol)[1].ok:
        return point
    duals = point.duals | {"loss": corrected_slopes(program, point)}
    return _best(program, [point, replace(point, duals=duals)], tol)


def _best(program: Program, points: list[Point], tol: float) -> Point:
    if len(points) == 1:
        return points[0]
    return min(points, key=lambda point: worst_residual(certify(program, point, tol)[1]))
