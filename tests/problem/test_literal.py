"""The paper's own risk, on the side where it is not convex."""

import numpy as np
import pytest
from scipy.optimize import minimize

import pucvx
from pucvx import risk_problem

from ..reference import DOWN, LOSSES, UP, blobs, risk_value

DATA = blobs(300, 600, 2)


def objective(theta, loss):
    scores = (X @ theta[:2] + theta[2] for X in (DATA.positive, DATA.unlabeled))
    return risk_value(DATA, DOWN, loss, *scores, "literal") + 0.025 * theta[:2] @ theta[:2]


def literal(loss, scenario=DOWN, **settings):
    return risk_problem(DATA, scenario, loss=loss, formulation="literal", lam=0.05, **settings)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("loss", ["double_hinge", "logistic"])
def test_descends_to_a_stationary_point(loss, solver):
    solution = literal(loss).solve(solver)
    assert (solution.status, solution.kkt.ok) == ("stationary", True)
    start = risk_problem(DATA, DOWN, loss=loss, lam=0.05).solve(solver)
    assert solution.history[0] == pytest.approx(
        objective([*start.coef, start.intercept] @ np.eye(3), loss)
    )
    assert len(solution.history) > 2
    assert np.diff(solution.history).max() <= 0
    theta = np.append(solution.coef, solution.intercept)
    assert solution.objective == pytest.approx(objective(theta, loss))
    nearby = theta + 1e-4 * np.random.default_rng(0).normal(size=(50, 3))
    assert min(objective(point, loss) for point in nearby) > solution.objective - 1e-7


@pytest.mark.parametrize("solver", ["native", "osqp"])
def test_a_convex_quadratic_is_solved_exactly(solver):
    solution = literal("squared").solve(solver)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(minimize(objective, np.zeros(3), ("squared",)).fun)


@pytest.mark.parametrize("n_features", [2, 400])
def test_an_indefinite_quadratic_is_unbounded(n_features):
    rng = np.random.default_rng(0)
    data = pucvx.PUData(rng.normal(0, 5, (30, n_features)), rng.normal(size=(60, n_features)))
    with pytest.raises(pucvx.UnboundedError, match="negative eigenvalue"):
        risk_problem(data, DOWN, loss="squared", formulation="literal").solve()
    problem = risk_problem(data, DOWN, loss="squared", formulation="literal", lam=1e4)
    assert problem.solve().status == "optimal"


@pytest.mark.parametrize("loss", LOSSES)
def test_equals_the_convex_formulation_on_the_other_side(loss):
    solution = literal(loss, UP).solve()
    assert solution.status == "optimal"
    assert solution.objective == risk_problem(DATA, UP, loss=loss, lam=0.05).solve().objective


@pytest.mark.parametrize(
    "call",
    [
        lambda: literal("double_hinge").to_cvxpy(),
        lambda: literal("double_hinge").to_qp(),
        lambda: literal("logistic", clamp_risk=True),
        lambda: literal("squared").solve().posterior(DATA.positive),
    ],
)
def test_the_unsound_is_refused(call):
    with pytest.raises(pucvx.InputError, match="formulation='convex'"):
        call()
