"""Drift is told apart from a prior shift."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats

import pucvx
from pucvx.diagnostics.drift import _surprise

from ..intervals import Tally
from ..populations import POPULATION, SETTINGS, draw, fitted

X, Y, _, HOW = draw("single_sample", 2000, 0.3, 0)


def linear(prior=0.3):
    return pucvx.RiskClassifier(prior, loss="squared", lam=1e-3, cv=3, sampling="two_sample")


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_shift_is_no_drift_but_a_moved_column_is(setting):
    alarms, caught, tally = [], [], Tally()
    for seed in range(60):
        X, y, _, how = draw(setting, 1500, 0.3, seed)
        model, prior = fitted(linear(), X, y, how), (0.01, 0.3, 0.9)[seed % 3]
        batch, _ = POPULATION.sample_labeled(1000, prior, random_state=seed)
        alarms.append(model.check_drift(batch).drifted)
        tally.add("few rows", model.estimate_test_prior(batch[: 2 + seed % 10]), prior)
        tally.add("all rows", model.estimate_test_prior(batch), prior)
        caught.append(model.check_drift(batch + np.eye(3)[2]).columns[:1] == [2])
    assert np.mean(alarms) <= 0.08
    assert tally.coverage.min() >= 0.92
    tally.assert_narrow(1.6)
    assert np.mean(caught) >= 0.95


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
def test_the_test_prior_covers_with_five_marks():
    tally = Tally()
    for seed in range(100):
        X, truth = POPULATION.sample_labeled(1000, 0.3, random_state=seed)
        model = fitted(linear(), X, (truth == 1) & (np.cumsum(truth == 1) <= 5), HOW)
        batch, _ = POPULATION.sample_labeled(1000, 0.6, random_state=1000 + seed)
        tally.add("test prior", model.estimate_test_prior(batch), 0.6)
    assert tally.coverage["test prior"] >= 0.92
    tally.assert_narrow(1.1)  # five marks say little: the whole range is 1.2


def test_the_statistic_is_a_likelihood_ratio():
    counts, mix = np.array([[[30.0, 1, 9]], [[4, 0, 16]], [[200, 50, 10]]]), -0.1
    sizes, total = counts.sum(axis=-1).ravel(), 0
    for seen in counts[:, 0].T:

        def deviance(logs, seen=seen):
            batch, marked = np.exp(logs)
            means = sizes * [batch, marked, (batch - mix * marked) / (1 - mix)]
            return 2 * (stats.poisson.logpmf(seen, seen) - stats.poisson.logpmf(seen, means)).sum()

        total += optimize.minimize(deviance, [-1.0, -1.0]).fun
    found = _surprise(counts[0], counts[1:], np.array([mix]))
    assert found.item() == pytest.approx(-stats.chi2.logsf(total, 2), rel=1e-4)


def test_drift_is_named_after_loading_and_spoils_the_test_prior(tmp_path):
    def table(X):
        frame = pd.DataFrame(X, columns=["age", "spend", "rare"]).assign(constant=0.1)
        return frame.assign(rare=1.0 * (frame.rare > 2))

    pucvx.save(fitted(linear(), table(X), Y, HOW), tmp_path / "model")
    model = pucvx.load(tmp_path / "model")
    batch = table(POPULATION.sample_labeled(1000, 0.1, random_state=1)[0])
    assert model.check_drift(batch.astype("float32")).columns == []
    assert model.check_drift(batch.assign(rare=batch.rare + 0.15)).columns == ["rare"]
    moved = batch.assign(constant=0.2, spend=batch.spend * 1.5)
    assert model.check_drift(moved).columns == ["constant", "spend"]
    with pytest.raises(pucvx.InputError, match=r"drifted.*'constant', 'spend'"):
        model.estimate_test_prior(moved)
    data = pucvx.PUData.from_labels(X[:400], Y[:400], sampling="two_sample")
    with pytest.raises(pucvx.InputError, match="drifted"):
        pucvx.estimate_test_prior(data, X + 2, 0.2, cv=2)


def test_the_score_shows_what_no_column_does():
    rng = np.random.default_rng(0)

    def rows(truth, sign=1):
        common = rng.normal(0, 3, len(truth))
        return np.transpose([common, sign * common + 2 * truth - 1])

    truth = rng.random(3000) < 0.3
    model = fitted(linear(), rows(truth), truth & (rng.random(3000) < 0.5), HOW)
    verdict = model.check_drift(rows(truth, -1))
    assert (verdict.drifted, verdict.columns) == (True, [])


def test_wide_sparse_rows_are_watched():
    def wide(X):
        return sparse.hstack([sparse.csr_array((len(X), 5000)), X], format="csr")

    model = fitted(linear(), wide(X), Y, HOW)
    batch, _ = POPULATION.sample_labeled(500, 0.6, random_state=1)
    assert not model.check_drift(wide(batch)).drifted
    assert model.check_drift(wide(batch + np.eye(3)[1])).columns == [5001]
