"""A problem or a fit gives the same answer in another process."""

import pickle
import subprocess
import sys

import cvxpy as cp
import joblib
import numpy as np
import pytest

import pucvx
from pucvx import risk_problem

from ..processes import arrived
from ..reference import DOWN, blobs, labeled, linear_model

DATA = blobs(30, 80, 4)


def in_a_ball(radius=0.2):
    """The user's own variable and parameter each stand in two terms."""
    problem = risk_problem(DATA, DOWN, loss="squared", lam=0.1)
    slack, limit = cp.Variable(name="slack"), cp.Parameter(name="limit", value=radius)
    problem = problem.subject_to(
        cp.norm2(problem.coef) <= limit + slack, problem.coef[2] <= limit / 2
    )
    return problem.penalized(5 * cp.square(slack))


def check_ball(solution):
    w, _, objective = linear_model(DATA, DOWN, "squared", lam=0.1)
    slack = cp.Variable()
    constraints = [cp.norm2(w) <= 0.2 + slack, w[2] <= 0.1]
    value = cp.Problem(cp.Minimize(objective + 5 * cp.square(slack)), constraints).solve(
        cp.CLARABEL
    )
    assert solution.objective == pytest.approx(value, rel=1e-6)
    assert solution.variables["slack"] == pytest.approx(slack.value, abs=1e-4)
    prices = [float(each.dual_value) for each in constraints]
    assert min(prices) > 1e-3
    np.testing.assert_allclose(solution.shadow_prices[:2], prices, atol=1e-4)


def solved_first():
    (problem := in_a_ball()).solve()
    return problem


@pytest.mark.parametrize("build", [in_a_ball, solved_first])
def test_ids_that_are_handed_out_again_change_nothing(build):
    with arrived(build) as problem:
        check_ball(problem.solve())
        extra = cp.Variable(4)
        check_ball(problem.subject_to(extra == problem.coef).penalized(0 * cp.norm1(extra)).solve())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_new_interpreter_gives_the_same_answer():
    script = (
        "import pickle, sys; problems = pickle.load(sys.stdin.buffer);"
        "pickle.dump([each.solve() for each in problems], sys.stdout.buffer)"
    )
    base = risk_problem(DATA, DOWN)
    capped = base.minimize(base.mean_loss(-base.output(DATA.unlabeled))).subject_to(
        base.miss_rate <= 0.2
    )
    sent = pickle.dumps([in_a_ball(), capped])
    done = subprocess.run(
        [sys.executable, "-c", script], input=sent, capture_output=True, check=True
    )
    far_ball, far_capped = pickle.loads(done.stdout)
    check_ball(far_ball)
    assert far_capped.objective == pytest.approx(capped.solve().objective, rel=1e-9)
    assert far_capped.shadow_prices == pytest.approx(capped.solve().shadow_prices)


def test_dask_workers_give_the_same_answer():
    dask = pytest.importorskip("dask")
    (solution,) = dask.compute(
        dask.delayed(in_a_ball().solve)(), scheduler="processes", num_workers=1
    )
    check_ball(solution)


def in_the_unit_ball(problem):
    return [cp.norm2(problem.coef) <= 0.3]


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "estimator",
    [
        pucvx.RiskClassifier(
            0.7,
            loss=["squared", "logistic"],
            lam=0.1,
            constraints=in_the_unit_ball,
            cv=2,
            sampling="two_sample",
        ),
        pucvx.PUClassifier(0.7, cv=2, sampling="two_sample"),
    ],
    ids=["risk", "recipe"],
)
def test_every_backend_of_joblib_fits_the_same_model(estimator, n_jobs):
    X, y = labeled(DATA)
    expected = estimator.set_params(n_jobs=None).fit(X, y).decision_function(X)
    with joblib.parallel_config(backend="multiprocessing"):
        found = estimator.set_params(n_jobs=n_jobs, verbose=True).fit(X, y).decision_function(X)
    np.testing.assert_allclose(found, expected, atol=1e-6)
