"""The graph of neighbours: its features, when it joins the blend, and what a user sees of it."""

import numpy as np
import pytest
from pucvx.tuning.graph import graph_basis
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import pucvx
from pucvx.features.maps import AnchorMap, LinearMap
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


def graph_of(X):
    table = pucvx.PUData.from_labels(X, np.arange(len(X)) < 50, sampling="single_sample")
    return graph_basis(table, LinearMap(X.shape[1]), np.random.default_rng(0))


def has_graph(model):
    return AnchorMap.__name__ in repr(model.solution_.basis)


def test_the_features_are_the_smoothest_functions_on_the_graph_of_all_rows():
    X = np.random.default_rng(0).normal(size=(500, COLUMNS))
    graph = graph_of(X)
    links = graph.second.links(X).toarray()
    distances = cdist(graph.second.projection.transform(X), graph.second.anchors)
    assert np.array_equal(links > 0, distances.argsort().argsort() < 3)

    walk = links / links.sum(axis=0) @ links.T
    smoothness = np.linalg.eigvalsh(walk)[-60:]
    features = graph.transform(X)
    assert np.allclose(walk.sum(axis=1), 1)
    assert np.allclose(walk @ features, features * smoothness)
    assert np.allclose(graph.transform(sparse.csr_array(X)), features)
    assert distances.min() > 0.1  # no anchor is someone's own row


def test_a_few_marks_speak_for_their_whole_cluster(rows, model, monkeypatch):
    monkeypatch.setattr(recipe, "graph_basis", lambda *_: None)
    X, truth = threads(2000, np.random.default_rng(2))
    with_graph, without = (
        roc_auc_score(truth, each.decision_function(X)) for each in (model, fitted(*rows))
    )
    assert has_graph(model)
    assert with_graph > without + 0.03


def test_the_graph_is_left_out_where_classes_form_no_clusters():
    X = np.random.default_rng(0).normal(size=(900, COLUMNS))
    assert not has_graph(fitted(X, X[:, :3].sum(axis=1) > 0, 200))


@pytest.mark.parametrize("shape", [(900, 40), (200, COLUMNS), (20, COLUMNS)])
def test_no_graph_is_built_of_few_columns_or_few_distinct_rows(shape):
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=shape), (50 if shape[0] == 20 else 1, 1))
    assert graph_of(X) is None


def test_the_model_is_explained_and_saved_like_any_other(rows, model, tmp_path):
    X = rows[0][:200]
    scores = model.decision_function(X)
    assert np.ptp(scores - np.asarray(model.explain(X)).sum(axis=1)) < 1e-8 * np.ptp(scores)
    pucvx.save(model, tmp_path / "model.pucvx")
    assert np.array_equal(pucvx.load(tmp_path / "model.pucvx").decision_function(X), scores)
