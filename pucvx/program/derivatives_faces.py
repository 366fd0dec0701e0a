"""What holds an optimum in place: binding constraints, zero coefficients and rows on a kink.

Each is an equation that a small change of the program keeps, if its multiplier lies strictly inside
its set. One whose multiplier is on the edge is weak: it holds for a change one way only.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array, to_dense
from .program import Point, Program
from .sets_balls import Balls
from .sets_box import Box
from .terms import Combinations, Entries, Operator, Scores
from .terms_term import Term

#: A relative slack, or a multiplier's relative distance from its edge, below this is zero.
_ZERO = 1e-8


class Face(NamedTuple):
    """The gradients in θ of some equations, as `rows`, and which of them `are_weak`.

    They are the `entries` of the term called `name`; or with `risks`, those combinations of the
    program's risks.
    """

    name: str
    rows: Array
    are_weak: Array
    entries: Array
    risks: Array | None = None


def faces_at(program: Program, point: Point, A: Array, slopes: Array) -> Iterator[Face]:
    """Yield the faces of an optimum, given the design's matrix and the slope of each row's loss."""
    z, weights = program.design.scores(point.theta), program.weighted(point.duals).weights
    if (kinks := program.loss.kinks) is not None:
        for at, low, share in zip(kinks.at, kinks.low, kinks.shared_out(slopes), strict=True):
            room = np.minimum(share - low, kinks.high - share)
            is_felt = (weights > _ZERO * weights.max()) & (low < kinks.high)
            slack = np.where(is_felt, np.abs(z - at), np.inf)
            yield _face("a row on a kink of the loss", A, slack, room)
    yield from _outer_faces(program, point, z, slopes)
    pressure = _pressure(program, point, A, slopes)
    for term in program.terms:
        K, u = matrix_of(term.operator, A), term.argument(point.theta, z)
        size = term.size(program.typical)
        y = K @ pressure if term.is_implied else point.duals[term.name]
        if isinstance(term.set, Box):
            room = np.minimum(y - term.set.low, term.set.high - y)
            if term.is_implied:  # the groups, which come later, get what is left
                pressure = pressure - K.T @ term.set.project(y)
        else:
            assert isinstance(term.set, Balls)
            u, room = _norms(term.set, u), term.set.radius[term.set.group] - _norms(term.set, y)
        yield _face(term.name, K, np.abs(u) / size, room * size * len(K) / program.unit)


def ball_curvature(term: Term, theta: Array, A: Array) -> Array | float:
    """Return the Hessian of the groups that are not zero, ``radius·(I − û·ûᵀ)/‖u‖`` for each."""
    if not isinstance(balls := term.set, Balls):
        return 0.0
    K = matrix_of(term.operator, A)
    norms = _norms(balls, u := K @ theta)
    inverse = np.divide(1, norms, out=np.zeros(len(u)), where=norms > 0)
    across = np.eye(len(u)) - (balls.group[:, None] == balls.group) * np.outer(*[u * inverse] * 2)
    return K.T @ ((balls.radius[balls.group] * inverse)[:, None] * across) @ K


def matrix_of(operator: Operator, A: Array) -> Array:
    """Return an operator as a dense matrix, given that of the design."""
    match operator:
        case Scores(sign):
            return sign * A
        case Entries(index, factor):
            return np.eye(A.shape[1])[index] * np.reshape(factor, (-1, 1))
    assert isinstance(operator, Combinations)
    return to_dense(operator.matrix)


def _face(name: str, rows: Array, slack: Array, room: Array, risks: Array | None = None) -> Face:
    """Keep the equations whose `slack` is nearer to zero than their multiplier's `room` is."""
    held = np.flatnonzero(slack < np.maximum(room, _ZERO))
    return Face(name, rows[held], room[held] < _ZERO, held, None if risks is None else risks[held])


def _outer_faces(program: Program, point: Point, z: Array, slopes: Array) -> Iterator[Face]:
    """Yield the caps that bind, and the ties of each maximum's pieces with its leading one."""
    if not program.has_outer:
        return
    values = program.risk_values(point.theta, program.loss.value(z))
    gradients = program.table.gradients(slopes)
    for outer in program.outer:
        risks, y = np.eye(len(values))[outer.places], point.duals[outer.name]
        name, size = "a cap", outer.size
        if not outer.set.is_constraint:
            simplices, name = program.simplices, "a piece of a maximum"
            leads = np.array([run.start + np.argmax(y[run]) for run in simplices.runs])
            others = np.setdiff1d(np.arange(len(y)), leads)
            risks, y, size = (
                (risks - risks[leads[simplices.owner]])[others],
                y[others],
                size[others],
            )
        yield _face(name, risks @ gradients, np.abs(risks @ values) / size, y, risks)


def _pressure(program: Program, point: Point, A: Array, slopes: Array) -> Array:
    """Return minus the gradient of all but the penalties that have no multipliers of their own."""
    risk = program.weighted(point.duals)
    gradient = A.T @ (risk.weights * slopes) + risk.linear + program.ridge * point.theta
    if program.extension is not None:
        gradient += program.extension.gradient(point.theta)
    given = (term for term in program.terms if not term.is_implied)
    return -gradient - sum(matrix_of(t.operator, A).T @ point.duals[t.name] for t in given)


def _norms(balls: Balls, u: Array) -> Array:
    return np.sqrt(np.bincount(balls.group, u * u))[balls.group]
