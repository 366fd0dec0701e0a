"""Mixtures of the unlabeled rows: their features, when they join the blend, and their use."""

import numpy as np
import pytest
from scipy import sparse, special, stats
from sklearn.cluster import KMeans
from sklearn.metrics import homogeneity_score, roc_auc_score

import pucvx
from pucvx.features import mixtures
from pucvx.features.mixtures import MixtureMap, fit_mixtures
from pucvx.tuning import recipe

COLUMNS = 45


def threads(n, rng):
    """Draw rows along twelve curves, of which every other one is positive."""
    shape = np.random.default_rng(0).normal(size=(12, 6, COLUMNS))
    curve = rng.integers(12, size=n)
    angles = rng.uniform(0, 2 * np.pi, (n, 1)) * [1, 2, 3]
    waves = np.hstack([np.sin(angles), np.cos(angles)])
    X = np.einsum("nk,nkd->nd", waves, shape[curve]) + 0.1 * rng.normal(size=(n, COLUMNS))
    return X, curve % 2 == 0


def fitted(X, truth, n_marked=60):
    marked = truth & (np.cumsum(truth) <= n_marked)
    return pucvx.PUClassifier(0.5, sampling="single_sample", random_state=0).fit(X, marked)


@pytest.fixture(scope="module")
def rows():
    return threads(2000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def model(rows):
    return fitted(*rows)


def has_mixtures(model):
    return MixtureMap.__name__ in repr(model.solution_.basis)


def test_a_cluster_is_the_gaussian_of_its_rows_and_one_of_few_rows_is_dropped(monkeypatch):
    monkeypatch.setattr(mixtures, "_SHRINKAGE", 0.0)
    monkeypatch.setattr(mixtures, "_FLOOR", 0.0)
    rng = np.random.default_rng(0)
    clusters = [rng.normal(size=(n, 3)) @ rng.normal(size=(3, 3)) + n / 50 for n in (40, 9, 120)]
    sums = np.array([mixtures._products(each).sum(axis=0) for each in clusters])
    points = rng.normal(size=(20, 3))
    expected = [
        np.log(len(each))
        + stats.multivariate_normal.logpdf(points, each.mean(axis=0), np.cov(each.T, bias=True))
        for each in clusters[::2]
    ]
    found = mixtures._products(points) @ mixtures._forms(sums, 3)
    assert np.allclose(*(special.log_softmax(each, 1) for each in (found, np.transpose(expected))))


def test_each_mixture_shares_out_a_row_and_follows_thin_classes_better_than_k_means():
    rng = np.random.default_rng(0)
    line = rng.integers(6, size=2000)
    X = rng.normal(size=(6, 3))[line] * rng.normal(size=(2000, 1))
    X += 0.02 * rng.normal(size=X.shape)
    found = fit_mixtures(X, rng)
    shares = found.transform(X)
    assert np.allclose(np.add.reduceat(shares, found.starts, axis=1), 1)
    assert np.allclose(found.transform(sparse.csr_array(X[:50])), shares[:50])
    finest = shares[:, found.starts[-1] :]
    cells = KMeans(finest.shape[1], random_state=0).fit_predict(X)
    assert homogeneity_score(line, finest.argmax(axis=1)) > homogeneity_score(line, cells) + 0.2


def test_the_inputs_account_for_the_whole_change_in_a_score(rows):
    rng = np.random.default_rng(0)
    found = fit_mixtures(rows[0], rng)
    coef = rng.normal(size=found.size)
    X = rows[0][:50]
    change = (found.transform(X) - found.transform(found.projection.origin[None])) @ coef
    assert np.allclose(found.contributions(X, coef).sum(axis=1), change)


def test_a_few_marks_speak_for_their_whole_cluster(rows, model, monkeypatch):
    monkeypatch.setattr(recipe, "fit_mixtures", lambda *_: None)
    X, truth = threads(2000, np.random.default_rng(2))
    with_them, without = (
        roc_auc_score(truth, each.decision_function(X)) for each in (model, fitted(*rows))
    )
    assert has_mixtures(model)
    assert with_them > without + 0.03


def test_clusters_that_say_nothing_of_the_marks_are_left_out(rows):
    X = rows[0][:900]
    assert not has_mixtures(fitted(X, np.random.default_rng(3).random(len(X)) < 0.5, 100))


@pytest.mark.parametrize("kind", ["one Gaussian", "few rows", "flags"])
def test_rows_with_no_shape_get_no_mixtures(kind, rows):
    rng = np.random.default_rng(0)
    X = {
        "one Gaussian": rng.normal(size=(2000, 6)) @ rng.normal(size=(6, 6)),
        "few rows": rows[0][:200],
        "flags": rng.integers(2, size=(2000, 6)).astype(float),
    }[kind]
    assert fit_mixtures(X, rng) is None


def test_the_model_is_explained_and_saved_like_any_other(rows, model, tmp_path):
    X = rows[0][:200]
    scores = model.decision_function(X)
    assert np.ptp(scores - np.asarray(model.explain(X)).sum(axis=1)) < 1e-8 * np.ptp(scores)
    pucvx.save(model, tmp_path / "model.pucvx")
    assert np.array_equal(pucvx.load(tmp_path / "model.pucvx").decision_function(X), scores)
