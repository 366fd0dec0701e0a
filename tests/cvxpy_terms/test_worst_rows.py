"""Each row's loss as a vector, its worst share and Euclidean norms, against plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import pucvx
from pucvx import Scenario, risk_problem
from pucvx.program.sets import Balls, Bounded, WorstRows
from pucvx.solvers.native import solver

from ..reference import blobs, linear_model, minimum

DATA = blobs(40, 100, 4, prior=0.4)
SCENARIO = Scenario(0.4)
LOSSES = {
    "double_hinge": lambda z: cp.maximum(-z, 0, (1 - z) / 2),
    "logistic": lambda z: cp.logistic(-z),
    "squared": lambda z: cp.square(z - 1) / 4,
}
WEIGHTS = np.linspace(0.5, 2, 40)
#: Each takes the losses of P, those of U as negatives, and the coefficients.
NATIVE = {
    "cvar": lambda p, u, w: (0.3 * cp.cvar(p, 0.83), []),
    "cvar under a bound": lambda p, u, w: (0, [cp.cvar(p, 0.75) <= 0.45]),
    "largest of both": lambda p, u, w: (cp.sum_largest(u, 7) / 50, [2 * cp.max(p) - w[0] <= 1.2]),
    "some rows, weighted": lambda p, u, w: (
        cp.sum_largest(cp.multiply(WEIGHTS - 0.5, p), 6) / 30,
        [cp.cvar(2 * u[10:70], 0.8) <= 1.4],
    ),
    "all rows": lambda p, u, w: (cp.sum_largest(p, 40) / 90, []),
    "sums": lambda p, u, w: (
        cp.mean(u) / 5 + WEIGHTS @ p / 99,
        [cp.sum(cp.multiply(WEIGHTS, p)) <= 20],
    ),
    "ball": lambda p, u, w: (0, [cp.norm(w) <= 0.2]),
    "norms": lambda p, u, w: (
        0.05 * cp.norm(w) + 0.1 * cp.norm(w[:2] - 1),
        [cp.norm(w[1:]) <= w[0]],
    ),
    "a norm at zero": lambda p, u, w: (9 * cp.norm(w), []),
}
FOREIGN = {
    "each under a bound": lambda p, u, w: (0, [p <= 0.9]),
    "the worst of pairs": lambda p, u, w: (cp.sum_largest(p[:20] + p[20:], 3) / 30, []),
    "the worst of both samples": lambda p, u, w: (cp.cvar(cp.hstack([p, u]), 0.9) / 9, []),
    "a square": lambda p, u, w: (cp.sum_squares(cp.pos(p)) / 40, []),
}


def both(kind, loss, data=DATA):
    """Return our problem, and the least objective and the prices of the same one by hand."""
    terms = (NATIVE | FOREIGN)[kind]
    problem = risk_problem(data, SCENARIO, loss=loss)
    of_p = problem.losses(problem.output(DATA.positive))
    penalty, constraints = terms(
        of_p, problem.losses(problem.output(DATA.unlabeled), 0, 1), problem.coef
    )
    problem = problem.penalized(cp.Constant(0) + penalty).subject_to(constraints)
    w, b, objective = linear_model(DATA, SCENARIO, loss)
    by_hand = LOSSES[loss](DATA.positive @ w + b), LOSSES[loss](-DATA.unlabeled @ w - b)
    penalty, constraints = terms(*by_hand, w)
    least = minimum(objective + penalty, constraints)
    return problem, least, [np.squeeze(c.dual_value) for c in constraints]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", NATIVE | FOREIGN)
def test_the_optimum_and_the_prices_are_those_of_cvxpy(kind, loss):
    problem, least, prices = both(kind, loss)
    solution = problem.solve()
    assert solution.solver == ("native" if kind in NATIVE else "clarabel")
    assert solution.objective == pytest.approx(least, rel=3e-6)
    if kind in NATIVE:
        np.testing.assert_allclose(solution.shadow_prices, prices, rtol=5e-3, atol=1e-5)
    assert not problem.certify(solution.coef + 0.05, solution.intercept).ok


@pytest.mark.parametrize("loss", ["double_hinge", "logistic"])
def test_other_solvers_and_sparse_rows_agree(loss):
    problem, least, _ = both("largest of both", loss)
    assert problem.solve("clarabel").objective == pytest.approx(least, rel=3e-6)
    data = pucvx.PUData(sparse.csr_array(DATA.positive), sparse.csr_array(DATA.unlabeled))
    assert both("largest of both", loss, data)[0].solve("native").objective == pytest.approx(
        least, rel=3e-6
    )


@pytest.mark.parametrize("method", ["interior point", "Newton"])
@pytest.mark.parametrize("kind", ["cvar", "largest of both", "some rows, weighted"])
def test_either_method_finds_the_worst_kinked_losses_alone(kind, method, monkeypatch):
    monkeypatch.setattr(solver, "METHODS", [m for m in solver.METHODS if m.name == method])
    problem, least, prices = both(kind, "double_hinge")
    solution = problem.solve("native")
    assert solution.objective == pytest.approx(least, rel=3e-6)
    np.testing.assert_allclose(solution.shadow_prices, prices, rtol=5e-3, atol=1e-5)


def test_the_interior_point_takes_the_worst_rows_beside_a_cap():
    problem = risk_problem(DATA, SCENARIO)
    worst = cp.cvar(problem.losses(problem.output(DATA.positive)), 0.75)
    problem = problem.minimize(worst).subject_to(problem.false_alarm_rate <= 0.2)
    solution, reference = problem.solve(), problem.solve("clarabel")
    assert solution.method == "interior point"
    assert solution.shadow_prices[0] > 0.01
    assert solution.objective == pytest.approx(reference.objective, rel=3e-6)


def test_bounds_that_cannot_be_met_are_infeasible():
    problem = risk_problem(DATA, SCENARIO)
    worst = cp.cvar(problem.losses(problem.output(DATA.positive)), 0.5)
    for constraint in worst <= -0.1, cp.norm(problem.coef) <= -0.1:
        with pytest.raises(pucvx.InfeasibleError):
            problem.subject_to(constraint).solve()


@pytest.mark.parametrize(
    "allowed",
    [
        WorstRows(2.5),
        WorstRows(1.7, 3),
        Bounded(WorstRows(2.0, 2)),
        Bounded(Balls(np.zeros(12, int), np.ones(1))),
    ],
    ids=repr,
)
def test_projections_and_their_jacobians(allowed):
    rng = np.random.default_rng(0)
    for scale in 0.1, 1, 10:
        y, move = scale * rng.normal(size=(2, 12 + isinstance(allowed, Bounded)))
        # By Moreau's identity, the projection is y less the proximal point of the support function.
        u = cp.Variable(len(y))
        penalty, constraints = allowed.expression(u)
        minimum(penalty + cp.sum_squares(u - y) / 2, constraints)
        np.testing.assert_allclose(allowed.project(y), y - u.value, atol=1e-4 * max(scale, 1))
        change = (allowed.project(y + 1e-7 * move) - allowed.project(y - 1e-7 * move)) / 2e-7
        np.testing.assert_allclose(allowed.jacobian(y).times(move), change, atol=1e-5 * scale)
