"""What makes PUClassifier quick must not change its answers."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import pucvx
from pucvx.features import forest
from pucvx.features.attribution import folded
from pucvx.features.maps import ChainMap, ScaleMap, union
from pucvx.tuning import forests as trees
from pucvx.tuning import search
from pucvx.tuning.forests import log_odds_link
from pucvx.tuning.kernels import KernelFeatures
from pucvx.tuning.search import Trial

from ..answers import table

RNG = np.random.default_rng(0)


def test_a_folded_kernel_gives_the_same_outputs_without_its_whitener():
    X = RNG.normal(size=(300, 4))
    basis = KernelFeatures.clustered(X, np.ones(300), np.arange(1.0, 5), RNG).basis(3.0)
    coef = RNG.normal(size=basis.size)
    short, own = folded(basis, coef)
    assert short.second.first.whitener is None
    np.testing.assert_allclose(short.transform(X) @ own, basis.transform(X) @ coef, atol=1e-9)


def test_folded_curves_keep_gaps_and_new_levels():
    X = table(200).assign(shop=lambda X: X["shop"].where(X.index % 9 > 0))
    data = pucvx.PUData.from_labels(X, np.arange(200) % 3 == 0, sampling="two_sample")
    basis = pucvx.risk_problem(data, pucvx.Scenario(0.3), basis="additive").solve().basis
    rows, coef = np.array(data.unlabeled), RNG.normal(size=basis.size)
    rows[0, 2] = -1.0  # the code of no level
    short, own = folded(basis, coef)
    assert short.size < basis.size / 4
    np.testing.assert_allclose(short.transform(rows) @ own, basis.transform(rows) @ coef)


def test_a_union_takes_a_shared_first_step_once():
    first, *seconds = (ScaleMap(*RNG.normal(size=(2, 3))) for _ in range(4))
    chains, X = [ChainMap(first, second) for second in seconds], RNG.normal(size=(5, 3))
    assert union(chains).first is first
    expected = np.hstack([each.transform(X) for each in chains])
    np.testing.assert_array_equal(union(chains).transform(X), expected)


@pytest.mark.parametrize("peak", range(12))
def test_climbing_finds_any_peak_and_tries_little_else(peak):
    lams = (10.0 ** -np.arange(12)).tolist()
    trials = search._climb(lambda lam: Trial(None, lam, None, -abs(np.log10(lam) + peak)), lams)
    assert max(trials, key=lambda trial: trial.score).lam == lams[peak]
    assert len(trials) <= abs(peak - 5) + 3


def test_climbing_backs_out_of_ridges_that_fail():
    def trial_at(lam):
        return Trial(None, lam, None, -lam if lam >= 0.01 else -np.inf)

    trials = search._climb(trial_at, (10.0 ** -np.arange(12)).tolist())
    assert max(trials, key=lambda trial: trial.score).lam == 0.01


def test_a_forest_predicts_as_its_trees_do_and_must_not_lead_out_of_them():
    X, new = RNG.random((2, 400, 3))
    grown = [DecisionTreeRegressor(random_state=s).fit(X, RNG.random(400)) for s in range(3)]
    own = forest._forest_of([tree.tree_ for tree in grown], link := log_odds_link())
    expected = link.transform(np.mean([tree.predict(new) for tree in grown], axis=0))
    np.testing.assert_allclose(own.transform(new), expected, atol=1e-5)
    with pytest.raises(pucvx.InputError, match="lead down"):
        replace(own, child=np.append(len(own.child) - 1, own.child[1:]))


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
def test_each_forest_reads_its_own_rates_from_the_shared_encoding(monkeypatch):
    X, share, seen = table(300), trees._on_one_encoding, []
    monkeypatch.setattr(trees, "_on_one_encoding", lambda *a: seen.append(a) or share(*a))
    model = pucvx.PUClassifier(0.3, cv=3, sampling="two_sample").fit(X, np.arange(300) % 3 == 0)
    ((encoding, grown),), rows = seen, model.schema_.read(X)
    for shared, (own, rates) in zip(share(encoding, grown), grown, strict=True):
        assert (own.feature >= encoding.size).any()
        alone = ChainMap(replace(encoding, encodings=encoding.encodings + rates), own)
        np.testing.assert_array_equal(shared.transform(rows), alone.transform(rows))
