"""Squares, absolute values and bounded maxima on the native solver, against plain CVXPY."""

from itertools import cycle, product, repeat

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import pucvx
from pucvx import InputError, PUData, Scenario, risk_problem
from pucvx.theory import GaussianPopulation

from ..reference import DOWN, LOSSES, blobs, linear_model, minimum
from .test_constraints import SHAPES, both_ways


def ramp(w):
    return np.linspace(0, 1, w.size)


def laplacian(w):
    steps = sparse.eye_array(w.size - 1, w.size) - sparse.eye_array(w.size - 1, w.size, k=1)
    return (steps.T @ steps).tocsc()


#: Each takes the coefficients, the intercept, and the outputs on U.
PENALTIES = {
    "smooth": lambda w, b, u: cp.sum_squares(cp.diff(w)) / 2,
    "Laplacian": lambda w, b, u: 0.3 * cp.quad_form(w, cp.psd_wrap(laplacian(w))),
    "pull": lambda w, b, u: cp.norm(w - ramp(w) / 9) ** 2 + cp.square(b - 1),
    "weighted squares": lambda w, b, u: ramp(w) @ cp.square(w) + cp.quad_over_lin(u[:9], 90),
    "adaptive lasso": lambda w, b, u: 0.2 * cp.norm1(cp.multiply(ramp(w), w)),
    "weighted abs": lambda w, b, u: 0.04 * ramp(w) @ cp.abs(w - 0.02) + cp.sum(w) / 99 + 3,
    "fused": lambda w, b, u: 0.02 * cp.norm1(cp.diff(w)) + 0.01 * cp.norm(w, 1),
}
BOUNDS = {
    "parity": lambda w, b, p, u: [cp.abs(cp.mean(p) - cp.mean(u)) <= 0.05],
    "largest": lambda w, b, p, u: [cp.norm(w, "inf") <= 0.02, b == 0],
    "each": lambda w, b, p, u: [0.01 + ramp(w) / 50 >= 2 * cp.abs(w - 0.01)],
    "mixed": lambda w, b, p, u: [cp.hstack([cp.max(cp.abs(u[:20])) / 2, b]) <= 0.1 - w[0]],
}


def penalized(data, loss, penalty, **settings):
    """Return our problem, and the coefficients and the least value of a separate model."""
    base = risk_problem(data, DOWN, loss=loss, lam=0.05, **settings)
    problem = base.penalized(penalty(base.coef, base.intercept, base.output(data.unlabeled)))
    w, b, objective = linear_model(data, DOWN, loss, 0.05)
    objective += penalty(w, b, data.unlabeled @ w + b) + settings.get("l1", 0) * cp.norm1(w)
    least = minimum(objective, [])
    return problem, w.value, least


@pytest.mark.parametrize(
    ("kind", "shape", "loss"),
    [*product(PENALTIES, ["tall"], LOSSES), *zip(PENALTIES, repeat("wide"), cycle(LOSSES))],
)
def test_penalties_run_natively(kind, shape, loss):
    problem, _, least = penalized(SHAPES[shape], loss, PENALTIES[kind])
    solution = problem.solve("native")
    assert solution.objective == pytest.approx(least, rel=2e-6, abs=2e-6)
    assert problem.value(solution.coef, solution.intercept) == pytest.approx(solution.objective)
    assert problem.certify(solution.coef, solution.intercept).ok
    assert not problem.certify(solution.coef + 0.01, solution.intercept).ok


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("kind", BOUNDS)
def test_bounded_maxima_run_natively(kind, shape, loss):
    problem, _, objective, constraints = both_ways(SHAPES[shape], loss, BOUNDS[kind])
    solution = problem.solve("native")
    least = minimum(objective, constraints, tol_gap_abs=1e-10, tol_gap_rel=1e-10)  # for its prices
    assert solution.objective == pytest.approx(least, abs=2e-6)
    assert "active: constraint 0" in str(solution)
    if loss != "double_hinge":  # whose prices need not be unique
        for price, constraint in zip(solution.shadow_prices, constraints, strict=True):
            np.testing.assert_allclose(price, constraint.dual_value, atol=2e-4)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("l1", [0, 0.01])
def test_a_weighted_lasso_gives_exact_zeros(l1, solver):
    problem, theirs, _ = penalized(SHAPES["tall"], "logistic", PENALTIES["adaptive lasso"], l1=l1)
    zeros = problem.solve(solver).coef == 0
    assert 5 < zeros.sum() < 39
    assert np.array_equal(zeros, np.abs(theirs) < 1e-6)


@pytest.mark.parametrize("solver", ["native", "osqp", "clarabel"])
def test_two_kinks_on_one_coefficient(solver):
    problem, _, least = penalized(SHAPES["tall"], "squared", PENALTIES["weighted abs"], l1=0.02)
    assert problem.solve(solver, polish=False).objective == pytest.approx(least, rel=2e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_sum_of_squares_is_a_ridge(loss):
    """The columns lie far from zero, so that the program is solved about another origin."""
    data = PUData(blobs().positive + 1e4, blobs().unlabeled + 1e4)
    bare = risk_problem(data, DOWN, loss=loss, lam=0)
    found = bare.penalized(0.1 * cp.sum_squares(bare.coef)).solve_path([0.3, 0], "native")
    for solution, lam in zip(found, [0.5, 0.2], strict=True):
        expected = risk_problem(data, DOWN, loss=loss, lam=lam).solve()
        assert solution.objective == pytest.approx(expected.objective, abs=1e-6)


def test_only_the_symmetric_part_of_a_form_counts(data):
    problem = risk_problem(data, DOWN, loss="logistic")
    size = problem.coef.size
    lopsided = np.eye(size) + np.eye(size, k=1) - np.eye(size, k=-1)
    found = problem.penalized(cp.quad_form(problem.coef, lopsided, assume_PSD=True)).solve("native")
    expected = risk_problem(data, DOWN, loss="logistic", lam=2 + found.lam).solve()
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-5)


@pytest.mark.parametrize("kind", ["smooth", "adaptive lasso"])
def test_the_optimum_has_derivatives_under_them(kind):
    problem = penalized(SHAPES["tall"], "logistic", PENALTIES[kind])[0]
    above, middle, below = problem.solve_path([0.0501, 0.05, 0.0499], tol=1e-9)
    found = problem.sensitivity(middle).derivative("lam")[:-1]
    np.testing.assert_allclose(found, (above.coef - below.coef) / 2e-4, atol=1e-3)


def test_a_solution_names_the_term_that_needs_a_general_solver(data, tmp_path):
    base = risk_problem(data, DOWN, loss="logistic")
    easy = base.penalized(cp.sum_squares(base.coef)).subject_to(cp.abs(base.intercept) <= 9)
    assert "native solver (" in str(easy.solve())
    assert "not for" not in str(easy.solve("clarabel"))
    hard = easy.subject_to(cp.norm1(base.coef) <= 5)
    pucvx.save(hard.solve(), tmp_path / "hard.pucvx")
    named = r"the term 'norm1\(coef\) <= 5.0' needs a cone"
    with pytest.raises(InputError, match=named):
        hard.solve("native")
    printed = str(pucvx.load(tmp_path / "hard.pucvx"))
    assert "clarabel solver" in printed
    assert "not for the native solver: the term 'norm1" in printed


MEAN = np.array([0.8, 0.7, 0.6, 0.5, 0, 0])
POPULATION, EVEN = GaussianPopulation(MEAN, 0 * MEAN), Scenario(0.3)
FIRST, SECOND = (POPULATION.sample(3000, 9000, 0.3, random_state=seed) for seed in (0, 1))


def parity(p, column):
    X = SECOND.unlabeled
    gap = cp.mean(p.output(X[X[:, column] > 0])) - cp.mean(p.output(X[X[:, column] <= 0]))
    return p.subject_to(cp.abs(gap) <= 0.001)


#: Whether a change of the problem breaks its probabilities, and the change.
CHANGES = [
    (False, lambda p: p.penalized(0.001 * cp.sum_squares(cp.diff(p.coef)))),
    (False, lambda p: p.penalized(9 * cp.sum_squares(p.coef - MEAN))),
    (False, lambda p: p.penalized(cp.norm1(cp.multiply(MEAN == 0, p.coef)))),
    (False, lambda p: p.subject_to(cp.norm_inf(p.coef) <= 2)),
    (False, lambda p: parity(p, 5)),
    (False, lambda p: p.minimize(cp.maximum(p.risk(EVEN), p.on(SECOND).risk(EVEN)))),
    (True, lambda p: p.penalized(0.1 * cp.sum_squares(p.coef))),
    (True, lambda p: p.penalized(9 * cp.sum_squares(p.coef - 2 * MEAN))),
    (True, lambda p: p.penalized(0.04 * cp.norm1(p.coef))),
    (True, lambda p: p.subject_to(cp.norm_inf(p.coef) <= 0.2)),
    (True, lambda p: p.minimize(p.on(SECOND).risk(Scenario(0.3, cost_fn=5)))),
    (True, lambda p: p.minimize(p.mean_loss(p.output(FIRST.positive - FIRST.unlabeled[:3000])))),
]


@pytest.mark.parametrize(("is_broken", "change"), CHANGES)
def test_probabilities_are_refused_exactly_when_they_are_wrong(is_broken, change):
    problem = change(risk_problem(FIRST, EVEN, loss="logistic", lam=1e-4))
    solution, X = problem.solve(), SECOND.unlabeled
    truth = 1 / (1 + 0.7 / 0.3 * np.exp(MEAN @ MEAN / 2 - X @ MEAN))
    by_the_link = 1 / (1 + np.exp(-solution.decision_function(X)))
    assert (np.abs(by_the_link - truth).mean() > 0.03) == is_broken
    for model in solution, problem.predictor(solution.coef, solution.intercept):
        if is_broken:
            with pytest.raises(pucvx.InputError, match="uncalibrated"):
                model.posterior(X)
        else:
            np.testing.assert_allclose(model.posterior(X), by_the_link)
