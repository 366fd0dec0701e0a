"""Sparse, wide, blockwise and distributed data, and the fast paths that large data takes."""

import tracemalloc

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import pucvx
from pucvx import GaussianBasis, InputError, PUData, ratio_problem, risk_problem
from pucvx._program import sample

from .reference import DOWN, LOSSES, UP, blobs, linear_model, minimum


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scenario", [DOWN, UP], ids=["down", "up"])
def test_wide_sparse_data_stays_sparse(loss, scenario):
    words = np.random.default_rng(0).zipf(1.2, 6000) % 50_000
    X = sparse.csr_array((np.full(6000, 0.3), words, np.arange(0, 6001, 10)), (600, 50_000))
    tracemalloc.start()
    solution = risk_problem(PUData(X[:150], X[150:]), scenario, loss=loss, lam=0.01).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * 50_000 * 8 / 10
    used = X[:, np.unique(words)]
    best = minimum(linear_model(PUData(used[:150], used[150:]), scenario, loss, 0.01)[2])
    assert solution.objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_path_on_many_features(loss):
    data, lams = blobs(100, 300, 110), [1, 0.5, 0.3, 0.2, 0.1, 0.05]
    problem = risk_problem(data, UP, loss=loss)
    path = problem.solve_path(lams)
    assert path[-1].objective == pytest.approx(
        minimum(linear_model(data, UP, loss, 0.05)[2]), rel=1e-6
    )
    for lam, solution in zip(lams, path, strict=True):
        alone = risk_problem(data, UP, loss=loss, lam=lam)
        assert alone.certify(solution.coef, solution.intercept, solution.duals).ok


@pytest.mark.parametrize("loss", LOSSES)
def test_features_computed_by_blocks(monkeypatch, loss):
    data, basis = blobs(300, 6000), GaussianBasis(n_centers=120)
    stored = risk_problem(data, DOWN, loss=loss, basis=basis).solve()
    monkeypatch.setattr(sample, "STORED_ENTRIES", 0)
    assert risk_problem(data, DOWN, loss=loss, basis=basis).solve().objective == pytest.approx(
        stored.objective
    )


def test_what_cannot_fit_is_refused_at_once():
    data = PUData(np.ones((10, 1)), np.zeros((2_000_000, 1)))
    with pytest.raises(InputError, match=r"2,000,010 centres.*GB.*n_centers"):
        risk_problem(data, DOWN, basis=GaussianBasis(n_centers=None))
    with pytest.raises(InputError, match=r"general solver.*GB.*native"):
        risk_problem(data, DOWN).solve(cp.CLARABEL)


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(dashboard_address=None, **settings) as local, Client(local) as client:
        yield client


def lazy(data):
    weight = 1 + np.arange(len(data.unlabeled)) % 2
    chunked = da.from_array(data.unlabeled, chunks=(70, 2))
    return [PUData(data.positive, U, unlabeled_weight=weight) for U in (data.unlabeled, chunked)]


@pytest.mark.parametrize(
    "basis", ["linear", GaussianBasis(n_centers=10)], ids=["linear", "gaussian"]
)
@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (risk_problem, {"loss": "squared"}),
        (risk_problem, {"loss": "logistic"}),
        (ratio_problem, {"constraint": "unconstrained", "direction": "u/p"}),
        (ratio_problem, {"constraint": "nonnegative"}),
    ],
)
def test_a_cluster_gives_the_same_answer(cluster, data, build, settings, basis):
    local, spread = lazy(PUData(np.abs(data.positive), np.abs(data.unlabeled)))
    expected, solution = (
        build(d, UP, basis=basis, lam=0.1, **settings).solve() for d in (local, spread)
    )
    assert solution.objective == pytest.approx(expected.objective, rel=1e-8)
    scores = solution.decision_function(spread.unlabeled)
    assert isinstance(scores, da.Array)
    np.testing.assert_allclose(
        scores.compute(), expected.decision_function(local.unlabeled), atol=1e-6
    )
    np.testing.assert_allclose(
        solution.posterior(spread.unlabeled), expected.posterior(local.unlabeled), atol=1e-6
    )


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_constraints_and_groups_on_dask_rows(data, loss):
    def solve(data):
        problem = risk_problem(data, UP, loss=loss, group_l1=0.01, feature_groups=[0, 0, 1])
        return problem.subject_to(cp.diff(problem.coef) <= 0, problem.coef <= 0.2).solve()

    local, spread = map(solve, lazy(data))
    np.testing.assert_allclose(spread.coef, local.coef, atol=1e-6)
    assert spread.coef.max() == 0.2


def test_estimators_predict_on_dask_rows(data):
    X = np.vstack([data.positive, data.unlabeled])
    model = pucvx.RiskClassifier(0.7, loss="squared").fit(X, np.arange(260) < 60)
    for method in (model.predict, model.predict_proba):
        np.testing.assert_allclose(method(da.from_array(X, 100)).compute(), method(X))


@pytest.mark.parametrize(
    "call",
    [
        lambda d: risk_problem(d, DOWN),
        lambda d: risk_problem(d, DOWN, loss="logistic", formulation="literal"),
        lambda d: risk_problem(d, DOWN, loss="squared").solve("clarabel"),
        lambda d: ratio_problem(d, DOWN, constraint="bounded"),
        lambda d: pucvx.estimate_train_prior(d),
        lambda d: pucvx.PUClassifier(0.5).fit(d.unlabeled, np.arange(200) < 50),
    ],
)
def test_nothing_is_collected_silently(data, call):
    with pytest.raises(InputError, match=r"without collecting.*risk_problem"):
        call(lazy(data)[1])


def test_nan_in_a_chunk_is_named(data):
    rows = da.from_array(np.where(data.unlabeled > 3, np.nan, data.unlabeled), 50)
    with pytest.raises(InputError, match=r"unlabeled, column \d, has NaN"):
        risk_problem(PUData(data.positive, rows), DOWN, loss="squared")
