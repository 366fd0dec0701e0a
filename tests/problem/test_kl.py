"""The Kullback-Leibler ratio, against closed forms, Maxent's own program and other solvers."""

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from scipy import optimize, sparse, special

import pucvx
from pucvx import InputError, PUData, Scenario, UnboundedError, ratio_problem

RNG = np.random.default_rng(0)
P, U = RNG.normal([0.8, 0.4, 0], 1, (60, 3)), RNG.normal(size=(200, 3))
DATA, SCENARIO = PUData(P, U), Scenario(0.3)


def kl(data=DATA, **settings):
    return ratio_problem(data, SCENARIO, **{"loss": "kl", "basis": "linear"} | settings)


def test_the_slopes_are_maxents_and_the_ratio_averages_one():
    def maxent(w):
        return special.logsumexp(U @ w) - P.mean(axis=0) @ w + 0.05 * w @ w / 2

    solution = kl(lam=0.05).solve()
    np.testing.assert_allclose(solution.coef, optimize.minimize(maxent, np.zeros(3)).x, atol=1e-4)
    assert np.exp(U @ solution.coef + solution.intercept).mean() == pytest.approx(1)


@pytest.mark.parametrize(
    "settings", [{}, {"direction": "u/p"}, {"relative": 0.3}, {"direction": "u/p", "relative": 0.3}]
)
def test_with_one_feature_a_level_the_ratio_is_that_of_the_counts(settings):
    levels = np.eye(3)
    data = PUData(levels.repeat([6, 3, 1], 0), levels.repeat([3, 3, 4], 0))
    solution = kl(data, lam=0, fit_intercept=False, **settings).solve()
    np.testing.assert_allclose(solution.density_ratio(levels), [2, 1, 0.25], rtol=1e-5)
    assert solution.predict(levels).tolist() == [1, -1, -1]


@pytest.mark.parametrize("constraint", ["nonnegative", "bounded"])
@pytest.mark.parametrize("solver", ["native", "clarabel", "scs"])
def test_solvers_agree_with_the_program_written_by_hand(solver, constraint):
    w, b = cp.Variable(3), cp.Variable()
    objective = cp.mean(cp.exp(U @ w + b)) - cp.mean(P @ w + b) + 0.005 * cp.sum_squares(w)
    bounds = [np.vstack([P, U]) @ w + b <= -np.log(0.3)] * (constraint == "bounded")
    expected = cp.Problem(cp.Minimize(objective), bounds).solve(cp.CLARABEL)
    solution = kl(lam=0.01, constraint=constraint).solve(solver)
    assert solution.objective == pytest.approx(expected, abs=1e-5)


def test_paths_other_matrices_terms_and_derivatives():
    problem, step = kl(lam=0.1), 1e-4
    above, here, below = problem.solve_path([0.1 + step, 0.1, 0.1 - step], tol=1e-10)
    found = problem.sensitivity(here).derivative("lam")[:-1]
    np.testing.assert_allclose(found, (above.coef - below.coef) / (2 * step), atol=1e-4)
    for rows in sparse.csr_array(U), da.from_array(U, 100):
        np.testing.assert_allclose(kl(PUData(P, rows), lam=0.1).solve().coef, here.coef, atol=1e-5)
    assert problem.subject_to(problem.coef <= 0.2).solve().coef.max() == 0.2
    assert not problem.certify(1.01 * here.coef, here.intercept).ok
    assert kl(PUData(1e3 * P + 1e6, 1e3 * U + 1e6), lam=0).solve().status == "optimal"


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_positives_outside_the_hull_need_a_ridge(solver):
    apart = PUData(P + 5 * np.eye(3)[0], U)
    with pytest.raises(UnboundedError, match=r"outside the convex hull.*lam"):
        kl(apart, lam=0).solve(solver)
    assert kl(apart, lam=0.01).solve(solver).status == "optimal"
    assert kl(apart, lam=0, constraint="bounded").solve(solver).status == "optimal"


def test_a_solver_without_exponential_cones_says_so():
    with pytest.raises(InputError, match="lacks a kind of cone"):
        kl().solve("osqp")


@pytest.mark.parametrize(
    ("prior", "basis"), [(0.1, pucvx.GaussianBasis(1.0, n_centers=20)), (None, "additive")]
)
def test_the_estimator_finds_the_populations_ratio_and_is_saved(prior, basis, tmp_path):
    marks, others = (special.ndtri((np.arange(n) + 0.5) / n) for n in (200, 600))  # with no noise
    X, y = np.append(1 + 0.6 * marks, others)[:, None], np.arange(800) < 200
    model = pucvx.RatioClassifier(prior, loss="kl", basis=basis, cv=2, sampling="two_sample").fit(
        X, y
    )
    pucvx.save(model, tmp_path / "model")
    x = np.linspace(0, 1.8, 7)
    exact = np.exp(x**2 / 2 - (x - 1) ** 2 / 0.72) / 0.6
    np.testing.assert_allclose(
        pucvx.load(tmp_path / "model").density_ratio(x[:, None]), exact, rtol=0.25
    )
