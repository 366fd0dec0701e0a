"""Finishing a nearly right answer, by a few linear solves on the kinks and constraints it is on.

These are Newton steps with every kink rounded off so tightly that only those which the point is
on have any curvature: each step solves for the optimum on that active set, and corrects the set.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..data.arrays import Array
from ..program.certificate import certify, implied_multipliers
from ..program.design import dot
from ..program.program import Point, Program
from .interface import SAFETY, RayFound
from .native.newton import Newton, Schedule
from .native.solver import native_obstacle

#: The most linear solves for missing multipliers, and for the point. Two or three are usual.
_STEPS = 20
#: The first ρ is high, since the multipliers are nearly right.
_SCHEDULE = Schedule(100.0, 4.0)
#: How near to a kink a row must be to count as on it, if no multipliers say: closely, then loosely.
_NEARNESS = (1e-5, 1e-4)
#: An answer is nearly right if it must move by less than this share of its own size.
_REACH = 0.02
#: Missing multipliers are sought with kinks smoothed over so many times that nearness.
_SMOOTHING = 10


def polish(program: Program, point: Point, tol: float) -> Point | None:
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
            if (
                _is_near(program, point.theta, found.theta, tol)
                and certify(program, found, tol)[1].ok
            ):
                return found
    return None


def _newton(program: Program, start: Point, schedule: Schedule) -> Newton:
    duals = implied_multipliers(program, start) | start.duals
    return Newton(program, replace(start, duals=duals), schedule)


def _guessed_multipliers(program: Program, point: Point, near: float) -> dict[str, Array]:
    """Return the slopes that the point shows: halfway on a kink, and none for a constraint."""
    duals = {name: np.zeros(shape) for name, shape in program.dual_shapes.items()}
    if "max_of" in duals:
        duals["max_of"] = program.simplices.centre()
    if "loss" in duals:
        loss, z = program.loss, program.design.scores(point.theta)
        slopes = (loss.value(z + near) - loss.value(z - near)) / (2 * near)
        duals["loss"] = np.clip(slopes, *loss.slope_range(z))
    return duals


def _is_near(program: Program, theta: Array, other: Array, tol: float) -> bool:
    return _length(program, other - theta) <= _REACH * _length(program, theta) + tol


def _length(program: Program, theta: Array) -> float:
    """Return the size of a model by what the objective sees of it: its scores and its ridge."""
    shares = np.abs(program.table.shares).max(axis=0)
    weights = program.design.row_weights(shares if shares.any() else shares + 1)
    squares = dot(weights, program.design.times(theta) ** 2) / float(weights.sum())
    return float(np.sqrt(squares + program.ridge @ theta**2 / program.unit))
