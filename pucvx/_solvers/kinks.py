"""The piecewise-linear terms of a program, all in one form.

The double hinge, the l1 penalty, the sign constraint and the bounds on scores are each a sum
of ``weight·max(low·(u − at), high·(u − at))``, where an infinite slope is a constraint.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._program.program import Point, Program
from .._task.arrays import Array
from .._task.losses import DoubleHinge


@dataclass
class Kinks:
    """Kinks in the scores if `on_rows`, else in the scaled parameters, and their slopes.

    `slopes` are the multipliers, each in ``[low, high]``: a row of them for each entry of `at`.
    """

    name: str
    on_rows: bool
    at: Array
    low: Any
    high: Any
    weight: Any
    slopes: Array

    def trial(self, u: Array, stiffness: float) -> Array:
        """Return the slopes after a step of the method of multipliers, before clipping."""
        return self.slopes + stiffness * (u - self.at)

    def clip(self, slopes: Array) -> Array:
        """Return the nearest slopes that the kinks allow."""
        return np.minimum(np.maximum(slopes, self.low), self.high)

    def error(self, u: Array, slopes: Array, unit: float) -> float:
        """Return the relative complementarity of `slopes`, or the violation if that is worse."""
        offset = u - self.at
        side = np.where(offset > 0, self.high, self.low)
        walled = np.isinf(side)
        slackness = np.abs((np.where(walled, 0, side) - slopes) * offset)
        return max(float((self.weight * slackness).sum()) / unit, np.abs(offset * walled).max())


def find_kinks(program: Program, start: Point) -> list[Kinks]:
    """Return the kinks of a program, with the multipliers of `start` where it has them."""
    kinks = []
    design, zero = program.design, np.zeros((1, 1))
    if isinstance(program.loss, DoubleHinge):
        total = start.duals.get("loss", np.full(design.n_rows, -0.5))
        slopes = np.array([np.minimum(total + 0.5, 0), np.maximum(total, -0.5)])
        at = np.array([[-1.0], [1.0]])
        kinks.append(Kinks("loss", True, at, -0.5, 0.0, program.row_weights[0], slopes))
    for bound in program.bounds:
        weight = 10 * program.unit / design.n_rows
        given = start.duals.get(bound.name, np.zeros(design.n_rows))
        low, high = (-np.inf, 0.0) if bound.sign > 0 else (0.0, np.inf)
        slopes = -bound.sign * given[None] / weight
        kinks.append(Kinks(bound.name, True, zero + bound.level, low, high, weight, slopes))
    if program.nonnegative:
        given = start.duals.get("nonnegative", np.zeros(design.size))
        slopes = -given[None] / (program.unit * program.column_scale)
        kinks.append(Kinks("nonnegative", False, zero, -np.inf, 0.0, program.unit, slopes))
    if program.l1:
        limit = program.l1 * program.penalised / (program.unit * program.column_scale)
        slopes = limit * np.sign(start.theta)[None]
        kinks.append(Kinks("l1", False, zero, -limit, limit, program.unit, slopes))
    return kinks


def as_point(program: Program, theta: Array, kinks: list[Kinks], slopes: list[Array]) -> Point:
    """Return the point with these slopes as multipliers, and exact zeros where θ is on a kink."""
    duals = {}
    for kink, slope in zip(kinks, slopes, strict=True):
        scale = 1.0
        if not kink.on_rows:
            scale = program.column_scale  # type: ignore[assignment]
            pushed = slope[0] + scale * theta
            theta = np.where((kink.low < pushed) & (pushed < kink.high), 0.0, theta)
        if kink.name == "loss":
            duals["loss"] = slope.sum(axis=0)
        elif kink.name != "l1":  # the certificate finds the best l1 subgradient by itself
            duals[kink.name] = np.abs(slope[0]) * kink.weight * scale
    return Point(theta, duals)
