"""The convex-concave procedure, for a risk in which one sample's loss has a negative weight.

Each round replaces the concave term by its tangent, which lies above it, and minimises the convex
program that results (Yuille and Rangarajan, 2003). So the objective never rises.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ..data.arrays import Array
from ..program.certificate import certify
from ..program.design import dot
from ..program.program import Point, Program
from ..program.risks_risk import Block, Risk
from .interface import Method, Result
from .solve import solve_convex

_MAX_ROUNDS = 2000


def majorant(program: Program, theta: Array) -> Program:
    """Return the convex program in which each concave term is its tangent at `theta`."""
    above = partial(_above, program, theta)
    return replace(
        program, objective=program.objective.map(above), caps=tuple(map(above, program.caps))
    )


def _above(program: Program, theta: Array, risk: Risk) -> Risk:
    if not (concave := [block for block in risk.blocks if block.share < 0]):
        return risk
    design = replace(program.base, samples=tuple(block.sample for block in concave))
    weights, z = design.row_weights(block.share for block in concave), design.scores(theta)
    gradient = design.adjoint(weights * program.level_loss.derivative(z))
    constant = dot(weights, program.level_loss.value(z)) - gradient @ theta
    blocks = tuple(Block(b.sample, max(b.share, 0.0), b.slope, b.tilt) for b in risk.blocks)
    return Risk(blocks, risk.linear + gradient, risk.constant + constant)


def convex_concave(
    method: Method, program: Program, first: Result, tol: float, options: Mapping[str, object]
) -> Result:
    """Descend from the point of `first` to one that minimises its own majorant.

    Any tangent gives a majorant, so it is taken ahead of the point while that keeps lowering
    the objective. This cuts the hundreds of rounds that a smooth loss needs to dozens.
    """
    point, iterations = first.candidate.point, first.candidate.iterations
    history, previous, streak = [program.value(point)], point.theta, 0
    start: Point | None = None  # the first solution's multipliers may be for other rows
    for _ in range(_MAX_ROUNDS):
        # This is Nesterov's momentum, which starts again whenever it overshoots.
        ahead = point.theta + streak / (streak + 3) * (point.theta - previous)
        result = solve_convex(method, majorant(program, ahead), tol, options, start)
        start, iterations = result.candidate.point, iterations + result.candidate.iterations
        if not result.kkt.ok:
            return replace(result, objective=program.value(start), history=tuple(history))
        if (value := program.value(start)) < history[-1]:
            previous, point, streak = point.theta, start, streak + 1
            history.append(value)
        elif streak:
            streak = 0
            continue
        else:  # no descent is left: the point solves its majorant as well as `start` does
            point, streak = replace(point, duals=start.duals), -1
        _, kkt = certify(majorant(program, point.theta), point, tol)
        if streak < 0 and not kkt.ok:
            point, kkt = start, result.kkt
        if kkt.ok:
            break
    candidate = replace(result.candidate, point=point, iterations=iterations)
    return Result(candidate, program.value(point), kkt, tuple(history))
