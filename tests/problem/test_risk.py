"""The convex risk on every solver, against a formula and a model written separately."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

import pucvx
from pucvx import InputError, PUData, Scenario, risk_problem

from ..reference import (
    DOWN,
    LOSS_VALUES,
    LOSSES,
    UP,
    gaussian_features,
    linear_model,
    minimum,
    require,
    risk_value,
)

CENTERS = np.random.default_rng(1).normal(size=(12, 3))
BASES = {
    "linear": ("linear", lambda X: X),
    "gaussian": (
        pucvx.GaussianBasis(2.0, centers=CENTERS),
        lambda X: gaussian_features(X, CENTERS, 2.0),
    ),
    "transformer": (PolynomialFeatures(2), PolynomialFeatures(2).fit_transform),
}


@pytest.mark.parametrize("solver", ["native", "osqp", "ECOS", "Clarabel", "scs"])
@pytest.mark.parametrize("scenario", [DOWN, UP], ids=["down", "up"])
@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_solver_is_certified_and_agrees(data, loss, basis, scenario, solver):
    require(solver)
    basis, features = BASES[basis]
    problem = risk_problem(data, scenario, loss=loss, basis=basis, lam=1e-2)
    if (loss, solver) == ("logistic", "osqp"):
        with pytest.raises(InputError, match=r"cannot take.*native, clarabel"):
            problem.solve(solver)
        return
    solution = problem.solve(solver)
    assert (solution.status, solution.solver, solution.kkt.ok) == ("optimal", solver.lower(), True)
    mapped = PUData(features(data.positive), features(data.unlabeled))
    g_p, g_u = (X @ solution.coef + solution.intercept for X in (mapped.positive, mapped.unlabeled))
    formula = risk_value(data, scenario, loss, g_p, g_u) + 5e-3 * solution.coef @ solution.coef
    assert solution.objective == pytest.approx(formula, rel=1e-10)
    assert solution.objective == pytest.approx(problem.value(solution.coef, solution.intercept))
    best = minimum(linear_model(mapped, scenario, loss, 1e-2)[2])
    assert solution.objective == pytest.approx(best, abs=1e-6)
    np.testing.assert_allclose(solution.decision_function(data.positive), g_p, atol=1e-10)


@pytest.mark.parametrize("loss", LOSSES)
def test_without_shift_it_is_the_risk_of_du_plessis(data, loss):
    w, b = np.array([0.3, -1.0, 2.0]), 0.4
    risk = -0.7 * np.mean(data.positive @ w + b) + LOSS_VALUES[loss](-data.unlabeled @ w - b).mean()
    assert risk_problem(data, Scenario(0.7), loss=loss, lam=0).value(w, b) == pytest.approx(risk)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("test_prior", [0.3, 0.9])
def test_equivalent_scenarios_have_one_minimiser(data, loss, test_prior):
    scenario = Scenario(0.7, test_prior, cost_fn=3, cost_fp=2)
    coefs = [
        risk_problem(data, s, loss=loss, lam=0.05 * s.cost_fn * s.test_prior).solve().coef
        for s in (scenario, scenario.as_shift(), scenario.as_asymmetric())
    ]
    np.testing.assert_allclose(coefs[1:], [coefs[0]] * 2, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_weights_are_repeated_rows(data, loss):
    counts = np.arange(200) % 3
    weighted = PUData(data.positive, data.unlabeled, unlabeled_weight=counts)
    repeated = PUData(data.positive, np.repeat(data.unlabeled, counts, axis=0))
    first, second = (risk_problem(d, DOWN, loss=loss).solve() for d in (weighted, repeated))
    assert first.objective == pytest.approx(second.objective, rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("scenario", [DOWN, UP], ids=["down", "up"])
@pytest.mark.parametrize(("l1", "clamp"), [(0.1, False), (0, True), (0.01, True)])
def test_l1_and_the_clamp(loss, solver, scenario, l1, clamp):
    rng = np.random.default_rng(0)
    data = PUData(rng.normal(0.4, 1, (20, 15)), rng.normal(size=(50, 15)))
    solution = risk_problem(data, scenario, loss=loss, l1=l1, clamp_risk=clamp).solve(solver)
    w, _, objective = linear_model(data, scenario, loss, clamp=clamp)
    assert solution.objective == pytest.approx(
        minimum(objective + l1 * cp.norm1(w)), rel=2e-6, abs=1e-6
    )
    scores = map(solution.decision_function, (data.positive, data.unlabeled))
    penalty = 5e-4 * solution.coef @ solution.coef + l1 * np.abs(solution.coef).sum()
    expected = risk_value(data, scenario, loss, *scores, clamp=clamp) + penalty
    assert solution.objective == pytest.approx(expected)
    if clamp:
        assert 0 <= solution.duals["clamp"] < 0.999
    elif solver == "native":
        assert np.array_equal(solution.coef == 0, np.abs(w.value) < 1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_path_equals_single_solves_in_the_order_given(data, loss):
    lams = [1e-3, 1.0, 1e-5, 1e-3, 0.03]
    path = risk_problem(data, DOWN, loss=loss, basis=BASES["gaussian"][0]).solve_path(lams)
    for lam, solution in zip(lams, path, strict=True):
        alone = risk_problem(data, DOWN, loss=loss, basis=BASES["gaussian"][0], lam=lam).solve()
        assert solution.objective == pytest.approx(alone.objective, rel=2e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_to_cvxpy_is_the_same_problem(data, loss, fit_intercept):
    problem = risk_problem(data, DOWN, loss=loss, l1=0.01, fit_intercept=fit_intercept)
    model, solution = problem.to_cvxpy(), problem.solve()
    assert model.is_dcp()
    assert model.solve(cp.CLARABEL) == pytest.approx(solution.objective, rel=1e-6)
    np.testing.assert_allclose(problem.coef.value, solution.coef, atol=2e-3)


def test_solution_is_immutable_picklable_and_readable(data):
    solution = pickle.loads(pickle.dumps(risk_problem(data, DOWN).solve("clarabel")))
    with pytest.raises(ValueError, match="read-only"):
        solution.coef[0] = 1
    with pytest.raises(AttributeError):
        solution.status = "other"
    solution.duals["loss"][:] = 7
    assert solution.duals["loss"].max() < 1e-6
    assert "duality gap" in str(solution)
    assert len(str(solution).splitlines()) == 8
    with pytest.raises(InputError, match="X has 2 features"):
        solution.predict(np.ones((1, 2)))
    with pytest.raises(InputError, match="double hinge gives none"):
        solution.posterior(data.positive)


def test_a_replaced_field_takes_effect(data):
    solution = risk_problem(data, DOWN).solve()
    scores = replace(solution, intercept=0.0).decision_function(data.positive)
    np.testing.assert_allclose(scores, data.positive @ solution.coef)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_unbounded_says_so(loss, solver):
    data = PUData([[1.0, 1.0], [2.0, 1.0]], [[0.0, 0.0], [1.0, 0.0], [3.0, 0.0]])
    with pytest.raises(pucvx.UnboundedError, match="lam above zero"):
        risk_problem(data, DOWN, loss=loss, lam=0).solve(solver)


@pytest.mark.parametrize("solver", ["native", "osqp", "ecos", "clarabel", "scs"])
def test_iteration_limit_is_never_optimal(data, solver):
    require(solver)
    problem = risk_problem(data, DOWN)
    with pytest.raises(pucvx.SolveError, match="inaccurate") as caught:
        problem.solve(solver, options={"max_iter": 2})
    assert pickle.loads(pickle.dumps(caught.value)).solution.status == "inaccurate"
    assert not problem.solve(solver, options={"max_iter": 2}, check=False).kkt.ok
    assert problem.solve(solver).kkt.ok  # the option did not persist


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solver": "clarbel"}, "Did you mean 'clarabel'.*native"),
        ({"solver": "mosek"}, "not installed.*native"),
        ({"solver": 3}, "solver must be"),
        ({"tol": 0}, "tol must be positive"),
        ({"options": {"speed": 1}}, "speed"),
        ({"solver": "clarabel", "options": {"speed": 1}}, "speed"),
    ],
)
def test_bad_solver_arguments(data, arguments, message):
    with pytest.raises(InputError, match=message):
        risk_problem(data, DOWN).solve(**arguments)
