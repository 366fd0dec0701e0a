"""Risks on any rows: `Problem.mean_loss`, `Problem.on`, and sums of their maxima."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import pucvx
from pucvx import InputError, PUData, Scenario, risk_problem
from pucvx.theory import GaussianPopulation

from ..compositions import COMPOSITIONS, ByHand, Ours
from ..reference import DOWN, LOSSES, UP, blobs, gaussian_features, minimum, require

LAM = 0.01
DATA = blobs(30, 70)


def by_hand(name, loss, scenario, clamp=False, features=lambda X: X, more=lambda w: []):
    P, U = features(DATA.positive), features(DATA.unlabeled)
    w, b = cp.Variable(P.shape[1]), cp.Variable()
    model = ByHand(P @ w + b, U @ w + b, DATA, loss, clamp)
    objective, caps = COMPOSITIONS[name](model, scenario, np.random.default_rng(0))
    return minimum(objective + LAM / 2 * cp.sum_squares(w), caps + more(w))


def composed(name, loss, scenario, data=DATA, **settings):
    problem = risk_problem(data, scenario, loss=loss, lam=LAM, **settings)
    objective, caps = COMPOSITIONS[name](Ours(problem, data), scenario, np.random.default_rng(0))
    return problem.minimize(objective).subject_to(caps)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("scenario", "clamp"), [(DOWN, False), (UP, True)])
@pytest.mark.parametrize("name", COMPOSITIONS)
def test_compositions_are_solved_natively(name, loss, scenario, clamp):
    solution = composed(name, loss, scenario, clamp_risk=clamp).solve()
    assert (solution.solver, solution.status) == ("native", "optimal")
    assert solution.objective == pytest.approx(by_hand(name, loss, scenario, clamp), abs=2e-6)


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "scs"])
@pytest.mark.parametrize("name", ["sum_of_maxima", "pairs", "capped_groups"])
def test_other_solvers_take_them(name, solver):
    require(solver)
    solution = composed(name, "double_hinge", DOWN).solve(solver)
    assert solution.objective == pytest.approx(by_hand(name, "double_hinge", DOWN), abs=2e-6)


@pytest.mark.parametrize("name", ["worst_group", "signed_weights"])
def test_they_combine_with_a_basis_and_any_dcp_term(name):
    centers = DATA.unlabeled[:6]
    problem = composed(name, "logistic", DOWN, basis=pucvx.GaussianBasis(2.0, centers=centers))
    solution = problem.subject_to(cp.norm2(problem.coef) <= 0.5).solve()
    expected = by_hand(
        *(name, "logistic", DOWN),
        features=lambda X: gaussian_features(X, centers, 2.0),
        more=lambda w: [cp.norm2(w) <= 0.5],
    )
    assert solution.objective == pytest.approx(expected, abs=2e-6)
    assert np.linalg.norm(solution.coef) == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize("convert", [sparse.csr_array, lambda X: X + np.array([1.7e9, 0, 0])])
@pytest.mark.parametrize("name", COMPOSITIONS)
def test_sparse_rows_and_timestamps_change_nothing(name, convert):
    data = PUData(convert(DATA.positive), convert(DATA.unlabeled))
    found = composed(name, "logistic", DOWN, data).solve().objective
    assert found == pytest.approx(composed(name, "logistic", DOWN).solve().objective, abs=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_labels_as_weights_give_logistic_regression(fit_intercept):
    X, y = GaussianPopulation([1, 0], [-1, 1]).sample_labeled(200, 0.3, random_state=0)
    data = PUData(X[y == 1], X)
    problem = risk_problem(data, DOWN, loss="logistic", lam=LAM, fit_intercept=fit_intercept)
    solution = problem.minimize(problem.mean_loss(problem.output(X), y == 1, y != 1)).solve(
        tol=1e-9
    )
    other = LogisticRegression(C=1 / (LAM * len(X)), fit_intercept=fit_intercept, tol=1e-10)
    np.testing.assert_allclose(solution.coef, other.fit(X, y).coef_[0], atol=1e-4)


def test_other_data_is_read_by_name_and_has_its_own_prior():
    def frame(X):
        return pd.DataFrame(
            {"x": X[:, 0].clip(-1, 1), "shop": np.where(X[:, 1] > 0, "north", "south")}
        )

    own, other = (PUData(frame(d.positive), frame(d.unlabeled)) for d in (DATA, blobs(seed=1)))
    turned = PUData(
        *(frame(X).iloc[:, ::-1] for X in (blobs(seed=1).positive, blobs(seed=1).unlabeled))
    )
    problem = risk_problem(own, DOWN, loss="logistic", lam=LAM)
    found = problem.minimize(problem.on(turned, UP).risk()).solve().objective
    assert found == pytest.approx(
        risk_problem(other, UP, loss="logistic", lam=LAM).solve().objective
    )


def test_ten_clamped_risks_stay_ten_maxima():
    scenarios = [Scenario(0.7, prior) for prior in np.linspace(0.1, 0.9, 10)]
    problem = risk_problem(DATA, DOWN, lam=LAM, clamp_risk=True)
    solution = problem.minimize(sum(map(problem.risk, scenarios))).solve()
    w, b = cp.Variable(3), cp.Variable()
    model = ByHand(DATA.positive @ w + b, DATA.unlabeled @ w + b, DATA, "double_hinge", clamp=True)
    expected = minimum(sum(map(model.risk, scenarios)) + LAM / 2 * cp.sum_squares(w))
    assert solution.objective == pytest.approx(expected, rel=2e-6)
    assert solution.solver == "native"
    np.testing.assert_allclose(solution.duals["max_of"].reshape(10, 2).sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            lambda z: (z, 1.0, np.where(np.arange(30) == 7, -1.5, 0)),
            r"not convex at row 7.*1 \+ -1.5",
        ),
        (lambda z: (z, np.ones(3)), r"positive must be one number, or one for each entry"),
        (lambda z: (z, 1.0, np.where(np.arange(30) == 4, np.nan, 0)), "negative is missing.*row 4"),
        (lambda z: (cp.square(z),), "output must be real and affine"),
        (lambda z: (DATA.positive,), r"pass problem.output\(X\)"),
    ],
)
def test_a_bad_mean_loss_is_named(arguments, message):
    problem = risk_problem(DATA, DOWN)
    with pytest.raises(InputError, match=message):
        problem.mean_loss(*arguments(problem.output(DATA.positive)))


def test_bad_other_data_is_named():
    problem = risk_problem(DATA, Scenario(0.1))
    with pytest.raises(InputError, match="data must be a PUData"):
        problem.on(DATA.positive)
    with pytest.raises(InputError, match="has 2 features"):
        problem.on(blobs(n_features=2))
    half = PUData.from_labels(DATA.unlabeled, np.arange(70) < 35, sampling="single_sample")
    with pytest.raises(InputError, match=r"below the marked share.*on\(data, scenario\)"):
        problem.on(half).risk()
