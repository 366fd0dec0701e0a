"""From a `solver` argument to a method, and from a bare point to one with multipliers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._program.certificate import certify, corrected_slopes
from .._program.program import Point, Program
from .._program.report import worst_residual
from .._task.errors import InputError, SolveError
from .._task.losses import is_smooth
from .method import Candidate, Method, solve_convex
from .native import Native, native_obstacle
from .protocol import Solver


def choose_method(solver: Any, program: Program) -> Method:
    """Return the method that a `solver` argument names. CVXPY is loaded only if it is needed."""
    if not isinstance(solver, str):
        if isinstance(solver, type) or not isinstance(solver, Solver):
            raise InputError(
                "solver must be 'auto', 'native', the name of a CVXPY solver, or an object with "
                f"a method solve(qp, *, tol, options); got {solver!r}."
            )
        from .plugin import Plugin

        return _WithMultipliers(Plugin(solver))
    obstacle = native_obstacle(program)
    if solver.lower() in ("auto", "native") and obstacle is None:
        return Native()
    from .general import General, alternatives

    if solver.lower() == "native":
        raise InputError(
            f"solver='native' cannot take this problem: {obstacle}. {alternatives(program)}"
        )
    return _WithMultipliers(General("clarabel" if solver.lower() == "auto" else solver, program))


def dual_shapes(program: Program) -> dict[str, tuple[int, ...]]:
    """Return the shape of each multiplier without which a point cannot be checked."""
    design, block = program.design, program.block
    shapes: dict[str, tuple[int, ...]] = {bound.name: (design.n_rows,) for bound in program.bounds}
    if not is_smooth(program.loss):
        shapes["loss"] = (design.n_rows,)
    if program.nonnegative:
        shapes["nonnegative"] = (design.size,)
    if len(program.risks) > 1:
        shapes["clamp"] = ()
    if block is not None:
        shapes["cones"] = block.h.shape
    return shapes


def completed(program: Program, point: Point, tol: float) -> Point:
    """Return `point` with the best multipliers and auxiliary values for what it lacks."""
    if not np.isfinite(point.theta).all():
        return point
    options = _filled(program, point, tol)
    # On a curved constraint, a conic solver's point is only as good as the root of its gap.
    if (program.block is not None or len(program.risks) > 1) and "loss" not in point.duals:
        options = [_with_best_slopes(program, option, tol) for option in options]
    return options[0] if len(options) == 1 else _best(program, options, tol)


def _with_best_slopes(program: Program, point: Point, tol: float) -> Point:
    if program.has_concave_term or not np.isfinite(point.theta).all():
        return point
    if certify(program, point, tol)[1].ok:
        return point
    duals = point.duals | {"loss": corrected_slopes(program, point)}
    return _best(program, [point, replace(point, duals=duals)], tol)


def _best(program: Program, points: list[Point], tol: float) -> Point:
    return min(points, key=lambda point: worst_residual(certify(program, point, tol)[1]))


def _filled(program: Program, point: Point, tol: float) -> list[Point]:
    """Return the ways to fill in what is missing, from a solve of the program.

    The optimum's multipliers give the highest dual bound, so they are the best for any point.
    """
    missing = dual_shapes(program).keys() - point.duals.keys()
    block, size = program.block, program.design.size
    n_auxiliary = 0 if block is None else len(block.c) - size
    if not missing and len(point.auxiliary) == n_auxiliary:
        return [point]
    try:
        optimum = solve_convex(choose_method("auto", program), program, tol / 100, {})
        best = optimum.candidate.point
    except SolveError:  # with no optimum, any multipliers will show that the point is none
        best = Point(point.theta)
    duals = {name: np.zeros(shape) for name, shape in dual_shapes(program).items()}
    duals |= {name: best.duals[name] for name in duals.keys() & best.duals.keys()} | point.duals
    if len(point.auxiliary) == n_auxiliary:
        return [replace(point, duals=duals)]
    from .general import best_auxiliary

    guesses = (best.auxiliary, best_auxiliary(program, point.theta), np.zeros(n_auxiliary))
    return [Point(point.theta, duals, guess) for guess in guesses if len(guess) == n_auxiliary]


class _WithMultipliers:
    """A method whose points are given multipliers, if they come without."""

    def __init__(self, method: Method) -> None:
        self._method, self.name = method, method.name

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, Any], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the method's candidates, completed."""
        for candidate in self._method.candidates(program, tol, options, start):
            point = completed(program, candidate.point, tol)
            yield replace(candidate, point=_with_best_slopes(program, point, tol))
