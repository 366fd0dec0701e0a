"""Exact zeros and exact bounds, for terms on single parameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..program.program import Point, Program
from ..program.terms import Entries
from ..program.terms_term import Term


def snapped_forms(program: Program, point: Point, tol: float) -> list[Point]:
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
            u, metric = term.argument(point.theta, None), term.metric(program.typical, program.unit)
            held = term.set.jacobian(point.duals[term.name] + metric * u)[0] == 1
            held |= np.abs(u) <= near * term.operator.size(program.typical)
            theta[term.operator.index[held]] = term.operator.undo(term.offset)[held]
    return clipped(program.terms, replace(point, theta=theta))


def clipped(terms: Sequence[Term], point: Point) -> Point:
    """Make the bounds on single parameters hold exactly, not only within the tolerance."""
    theta = point.theta.copy()
    for term in terms:
        if isinstance(term.operator, Entries) and term.set.is_constraint:
            broken = np.abs(term.set.project(term.argument(theta, None))) > 0
            theta[term.operator.index[broken]] = term.operator.undo(term.offset)[broken]
    return replace(point, theta=theta)
