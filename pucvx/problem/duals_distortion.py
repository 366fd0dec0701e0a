"""How far a user's terms have moved a model's outputs off the link that reads them."""

import numpy as np

from ..program.certificate import stationarity_gradient
from ..program.design import dot
from ..program.program import Point, Program
from .links import NoLink
from .predictor_model import Model

#: The loss's curvature is its change of slope over so wide an interval, which spreads out a kink.
_SPAN = 0.1
#: These shares of the unit and of the diagonal keep the Newton system solvable.
_LIFT_BY_UNIT, _LIFT_BY_DIAGONAL = 1e-9, 1e-12


def distortion(own: Program, point: Point, model: Model) -> float:
    """Return the share by which the ratio would change, were the outputs scaled and shifted freely.

    `own` is the builder's program, at whose optimum the link holds. Terms that only narrow the
    choice of models, such as signs, leave scale and shift at their best; a cap on a rate does not.
    """
    design, loss, theta = own.design, own.loss, point.theta
    z, weights = design.scores(theta), abs(own.weighted(point.duals).weights)
    curvature = weights * (loss.derivative(z + _SPAN / 2) - loss.derivative(z - _SPAN / 2)) / _SPAN
    moves = [z, 0 * z + 1][: 1 + design.has_intercept]
    hessian = np.array([[dot(curvature * a, b) for a in moves] for b in moves])
    hessian[0, 0] += own.ridge @ theta**2
    gradient = stationarity_gradient(own, point)
    slopes = [gradient @ theta, gradient[-1]][: len(moves)]
    # Where the outputs are constant, to scale them is to shift them.
    lift = np.diag(_LIFT_BY_UNIT * own.unit + _LIFT_BY_DIAGONAL * hessian.diagonal())
    step = np.linalg.solve(hessian + lift, slopes)
    moved = z - sum(length * move for length, move in zip(step, moves, strict=True))
    link = model.link
    assert not isinstance(link, NoLink)
    before, after = (link.ratio(each, model.scenario.train_prior) for each in (z, moved))
    return dot(weights, abs(before - after)) / (dot(weights, np.maximum(before, after)) or 1.0)
