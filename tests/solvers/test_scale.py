"""Sparse, wide, blockwise and distributed data, and the fast paths that large data takes."""

import tracemalloc

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse, special

import pucvx
from pucvx import GaussianBasis, InputError, PUData, ratio_problem, risk_problem
from pucvx.program import pu_risks as samples
from pucvx.solvers.native.working_set import Band
from pucvx.tuning import recipe, split

from ..reference import DOWN, LOSSES, UP, blobs, linear_model, minimum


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
    monkeypatch.setattr(samples, "STORED_ENTRIES", 0)
    assert risk_problem(data, DOWN, loss=loss, basis=basis).solve().objective == pytest.approx(
        stored.objective
    )


@pytest.mark.parametrize("lam", [1e-2, 1e-3])
@pytest.mark.parametrize("scenario", [DOWN, UP], ids=["down", "up"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_working_set_needs_no_other_method(monkeypatch, form, scenario, lam):
    data, sizes = blobs(300, 1200, 40), []
    narrow = Band.narrow
    monkeypatch.setattr(Band, "narrow", lambda b, r: (narrow(b, r), sizes.append(len(b.index))))
    problem = risk_problem(PUData(form(data.positive), form(data.unlabeled)), scenario)
    solution = problem.solve_path([3 * lam, 2 * lam, lam])[-1]
    best = minimum(linear_model(data, scenario, "double_hinge", lam)[2])
    assert solution.objective == pytest.approx(best, rel=1e-6)
    assert solution.method == "working set"
    assert min(sizes) < 300


def test_the_working_set_enlarges_a_sketch_that_misleads():
    # Independent columns are the worst case for a Hessian from a few rows.
    X = np.random.default_rng(0).standard_normal((10_000, 100))
    X[:7600] += 0.2
    solution = risk_problem(PUData(X[:2000], X[2000:]), DOWN).solve()
    assert solution.method == "working set"
    assert solution.iterations < 70


def test_streamed_rows_are_read_once_a_step(data):
    reads = []

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    rows = da.from_array(data.unlabeled, (50, -1)).map_blocks(read, meta=np.empty((0, 0)))
    solution = risk_problem(PUData(data.positive, rows), DOWN, loss="logistic", lam=0.01).solve()
    best = minimum(linear_model(data, DOWN, "logistic", 0.01)[2])
    assert solution.objective == pytest.approx(best, rel=1e-6)
    assert solution.iterations > 3
    assert sum(reads) / len(data.unlabeled) < solution.iterations + 5


@pytest.mark.parametrize("kind", [pucvx.PUClassifier, pucvx.RiskClassifier])
def test_empty_columns_change_nothing_and_take_no_room(tmp_path, kind):
    rng, positive = np.random.default_rng(0), np.arange(300) < 150
    used = sparse.csr_array(1.0 * (rng.random((300, 400)) < 0.02))
    used = sparse.hstack([used, sparse.csr_array(1.0 * positive[:, None])], format="csr")
    places = np.sort(rng.choice(2**18, 401, replace=False))
    hashed = sparse.csr_array((used.data, places[used.indices], used.indptr), (300, 2**18))
    narrow, wide = (
        kind(0.4, cv=3, sampling="two_sample").fit(X, np.arange(300) < 50) for X in (used, hashed)
    )
    pucvx.save(wide, tmp_path / "model")
    loaded = pucvx.load(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 2**18
    np.testing.assert_allclose(loaded.coef_[:, places], narrow.coef_, atol=1e-3)
    assert np.count_nonzero(loaded.coef_) <= 401
    drift = loaded.check_drift(hashed[100:]), narrow.check_drift(used[100:])  # by the folds' models
    assert drift[0].p_value == pytest.approx(drift[1].p_value, abs=0.02)


def test_a_fit_on_a_part_of_the_rows_speaks_for_all(monkeypatch):
    """Thinning takes marked and other rows at different rates, which the weights must undo."""
    monkeypatch.setattr(split, "_TUNING_ROWS", 300)
    monkeypatch.setattr(split, "_VALIDATION_ROWS", 800)
    monkeypatch.setattr(recipe, "ENOUGH_ROWS", 1500)
    rng = np.random.default_rng(0)
    positive = rng.random(20_000) < 0.3
    X, marked = rng.normal(2.0 * positive)[:, None], positive & (rng.random(20_000) < 0.3)
    model = pucvx.PUClassifier(0.3, sampling="single_sample", assume_random=True).fit(X, marked)
    truth = special.expit(2 * X[:, 0] - 2 + special.logit(0.3))
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.04
    assert model.report().alert_rate.value == pytest.approx(model.predict(X).mean(), abs=0.03)


@pytest.mark.parametrize("kind", [pucvx.RiskClassifier, pucvx.RatioClassifier])
def test_estimators_refuse_too_many_centres(kind):
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    with pytest.raises(InputError, match=r"20,000 centres.*GB.*n_centers"):
        kind(0.5, basis=GaussianBasis(n_centers=20_000), sampling="two_sample").fit(
            X, np.arange(30_000) < 500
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
    chunked = da.from_array(data.unlabeled, chunks=(120, 2))
    return [PUData(data.positive, U, unlabeled_weight=weight) for U in (data.unlabeled, chunked)]


@pytest.mark.parametrize(
    ("build", "settings", "basis"),
    [
        (risk_problem, {"loss": "squared"}, GaussianBasis(n_centers=10)),
        (risk_problem, {"loss": "logistic"}, "linear"),
        (ratio_problem, {"constraint": "unconstrained", "direction": "u/p"}, "linear"),
        (ratio_problem, {"constraint": "nonnegative"}, GaussianBasis(n_centers=10)),
    ],
    ids=["squared", "logistic", "ratio", "non-negative ratio"],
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
def test_constraints_and_groups_on_dask_rows(one_thread, data, loss):
    def solve(data):
        problem = risk_problem(data, UP, loss=loss, group_l1=0.01, feature_groups=[0, 0, 1])
        return problem.subject_to(cp.diff(problem.coef) <= 0, problem.coef <= 0.2).solve()

    local, spread = map(solve, lazy(data))
    np.testing.assert_allclose(spread.coef, local.coef, atol=1e-6)
    assert spread.coef.max() == 0.2


def test_estimators_predict_on_dask_rows(data):
    X = np.vstack([data.positive, data.unlabeled])
    model = pucvx.RiskClassifier(0.7, loss="squared", sampling="two_sample").fit(
        X, np.arange(260) < 60
    )
    for method in (model.predict, model.predict_proba):
        np.testing.assert_allclose(method(da.from_array(X, 100)).compute(), method(X))


@pytest.mark.parametrize(
    "call",
    [
        lambda d: risk_problem(d, DOWN).to_cvxpy(),
        lambda d: (p := risk_problem(d, DOWN)).minimize(cp.exp(p.miss_rate)).solve(),
        lambda d: risk_problem(d, DOWN, loss="logistic", formulation="literal"),
        lambda d: risk_problem(d, DOWN, loss="squared").solve("clarabel"),
        lambda d: ratio_problem(d, DOWN, constraint="bounded"),
        lambda d: pucvx.estimate_train_prior(d),
        lambda d: PUData.from_labels(d.unlabeled, np.arange(200) < 50, sampling="two_sample"),
    ],
)
def test_nothing_is_collected_silently(data, call):
    with pytest.raises(InputError, match=r"without collecting.*risk_problem"):
        call(lazy(data)[1])


def test_nan_in_a_chunk_is_named(data):
    rows = da.from_array(np.where(data.unlabeled > 3, np.nan, data.unlabeled), 50)
    with pytest.raises(InputError, match=r"unlabeled, column \d, has NaN"):
        risk_problem(PUData(data.positive, rows), DOWN, loss="squared")
