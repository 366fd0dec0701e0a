"""uLSIF."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import nnls

import pucvx
from pucvx import InputError, ratio_problem

from ..reference import DOWN, gaussian_features, minimum, require

CENTERS = np.random.default_rng(1).normal(size=(15, 3))
BASIS = pucvx.GaussianBasis(1.5, centers=CENTERS)


def features(data):
    return [gaussian_features(X, CENTERS, 1.5) for X in (data.positive, data.unlabeled)]


@pytest.mark.parametrize("solver", ["native", "osqp", "ecos", "clarabel"])
@pytest.mark.parametrize("constraint", ["nonnegative", "bounded", "unconstrained"])
@pytest.mark.parametrize("direction", ["p/u", "u/p"])
def test_against_a_separate_model(data, direction, constraint, solver):
    require(solver)
    problem = ratio_problem(data, DOWN, direction=direction, basis=BASIS, constraint=constraint)
    solution = problem.solve(solver)
    w, b = cp.Variable(15), cp.Variable()
    on_p, on_u = (F @ w + b for F in features(data))
    top, bottom = (on_p, on_u) if direction == "p/u" else (on_u, on_p)
    r = cp.hstack([on_p, on_u])
    constraints = {
        "nonnegative": {"nonnegative": cp.hstack([w, b]) >= 0},
        "bounded": {"lower": r >= 0, "upper": r <= 1 / 0.7}
        if direction == "p/u"
        else {"lower": r >= 0.7},
        "unconstrained": {},
    }[constraint]
    objective = cp.sum_squares(bottom) / (2 * bottom.size) - cp.mean(top) + 5e-4 * cp.sum_squares(w)
    assert solution.objective == pytest.approx(minimum(objective, constraints.values()), rel=2e-6)
    assert solution.duals.keys() - {"loss"} == constraints.keys()
    for name, reference in constraints.items():
        np.testing.assert_allclose(solution.duals[name], reference.dual_value, atol=1e-3)


def test_agrees_with_nnls(data):
    on_p, on_u = features(data)
    root = np.linalg.cholesky(on_u.T @ on_u / 200 + 1e-3 * np.eye(15))
    expected, _ = nnls(root.T, np.linalg.solve(root, on_p.mean(axis=0)))
    solution = ratio_problem(data, DOWN, basis=BASIS, fit_intercept=False).solve()
    np.testing.assert_allclose(solution.coef, expected, atol=1e-6)
    assert np.array_equal(solution.coef == 0, expected == 0)


def test_squared_risk_is_unconstrained_ulsif(data):
    even = pucvx.Scenario(0.7)
    ratio = ratio_problem(data, even, basis=BASIS, lam=0.01, constraint="unconstrained").solve()
    risk = pucvx.risk_problem(data, even, loss="squared", basis=BASIS, lam=0.01 / 2).solve()
    X = data.unlabeled
    expected = ratio.decision_function(X) / even.threshold
    np.testing.assert_allclose(risk.decision_function(X), expected, atol=1e-9)
    np.testing.assert_allclose(risk.posterior(X), ratio.posterior(X), atol=1e-9)


def test_retarget_keeps_what_is_omitted(data):
    moved = ratio_problem(data, DOWN, basis=BASIS).solve().retarget(cost_fn=3).retarget(cost_fp=2)
    target = pucvx.Scenario(0.7, 0.3, cost_fn=3, cost_fp=2)
    assert moved.scenario == target
    assert not hasattr(moved, "kkt")
    refitted = ratio_problem(data, target, basis=BASIS).solve()
    assert np.array_equal(moved.predict(data.unlabeled), refitted.predict(data.unlabeled))


def test_unsuitable_constraints_are_refused(data):
    with pytest.raises(InputError, match="without negative values"):
        ratio_problem(data, DOWN, basis="linear")
    with pytest.raises(InputError, match="fit_intercept=True"):
        ratio_problem(data, DOWN, constraint="bounded", fit_intercept=False)
