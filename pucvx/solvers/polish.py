"""From a point that lacks multipliers, or is not quite right, to one that can be certified."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ..program.certificate import certify, corrected_slopes, implied_multipliers
from ..program.certificate_report import worst_residual
from ..program.program import Point, Program
from .interface import SAFETY, Candidate, Method, NoFeasiblePoint, RayFound
from .native.solver import Native, native_obstacle
from .polish_polish import polish
from .solve import solve_convex


class Finished(Method):
    """An outside solver, each of whose answers is offered as it is, and then polished."""

    def __init__(self, method: Method, polishes: bool = True) -> None:
        self._method, self.name = method, method.name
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
    if (nearby := polish(program, point, tol)) is not None:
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
    if (nearby := polish(program, point, tol)) is not None:
        if not is_complete:
            yield replace(point, duals=nearby.duals | point.duals), True
        yield nearby, True
    if is_complete:
        yield _with_best_slopes(program, point, tol), False
    else:  # the last resort, for what the polish cannot take
        yield _from_optimum(program, point, tol), False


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


def _from_optimum(program: Program, point: Point, tol: float) -> Point:
    """Fill in what is missing from a solve of the program.

    The optimum's multipliers give the highest dual bound, so they are the best for any point.
    """
    best = _optimum(program, tol / SAFETY**2) or Point(point.theta)
    duals = {
        name: best.duals.get(name, np.zeros(shape)) for name, shape in program.dual_shapes.items()
    }
    guesses = [point.auxiliary]
    if len(point.auxiliary) != program.n_auxiliary:
        from .cvxpy_model_diagnosis import best_auxiliary

        guesses = [
            best.auxiliary,
            best_auxiliary(program, point.theta),
            np.zeros(program.n_auxiliary),
        ]
    points = [
        Point(point.theta, duals | point.duals, g) for g in guesses if len(g) == program.n_auxiliary
    ]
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
