"""Held-out figures stay true when rows come in groups, or in time."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import pucvx
from pucvx import InputError, PUClassifier, RiskClassifier

from ..intervals import Tally, binomial_width

LINEAR = RiskClassifier(
    0.3, loss="logistic", lam=0.01, sampling="single_sample", assume_random=True
)


def customers(count, seed, visits=8, columns=8):
    """Each customer's visits are near copies, with one label and one mark."""
    rng = np.random.default_rng(seed)
    truth = rng.random(count) < 0.3
    X = rng.normal(truth[:, None] * np.eye(columns)[0])
    who = np.repeat(np.arange(count), visits)
    marked = truth & (rng.random(count) < 0.6)
    return rng.normal(X[who], 0.05), marked[who], truth[who], who


NEW, _, TRUTH, _ = customers(5000, 99, visits=1)


def true_auc(model):
    return roc_auc_score(TRUTH, model.decision_function(NEW))


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
def test_groups_stop_copies_from_vouching_for_each_other():
    def optimism(seed, grouped):
        X, y, _, who = customers(200, seed)
        model = PUClassifier(0.3, sampling="single_sample", assume_random=True, cv=3)
        model.fit(X, y, groups=[f"C{n}" for n in who] if grouped else None)
        return model.report().auc.value - true_auc(model)

    with pytest.raises(InputError, match="is refuted"):  # the marks seem too easy to tell apart
        optimism(0, grouped=False)
    assert np.mean([optimism(seed, grouped=True) for seed in range(3)]) < 0.08


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
def test_intervals_allow_for_groups():
    tally = Tally()
    for seed in range(40):
        X, y, _, who = customers(200, seed)
        model = clone(LINEAR).fit(X, y, groups=who).retarget(alert_rate=0.3)
        report, recall = model.report(), model.predict(NEW[TRUTH]).mean()
        tally.add("auc", report.auc, true_auc(model))
        tally.add("recall", report.recall, recall)
    assert tally.coverage.min() >= 0.9
    tally.assert_narrow(1.4)


def buffered(n):
    position = np.arange(n)
    for start in range(0, n, n // 4):
        distance = np.abs(position - start - n // 8)
        yield position[distance > n // 6], position[distance < n // 10]


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(3, gap=20), ShuffleSplit(3, random_state=0), list(buffered(1600))]
)
@pytest.mark.parametrize(
    "estimator", [LINEAR, PUClassifier(0.3, sampling="single_sample", assume_random=True)]
)
def test_any_splitter_will_do(estimator, cv, tmp_path):
    X, y, _, _ = customers(1600, 0, visits=1)
    model = clone(estimator).set_params(cv=cv).fit(X, y)
    low, high = model.report().auc.interval
    assert true_auc(model) > 0.7
    # Each of the splitters holds out over a quarter of the marks.
    assert low < true_auc(model) < high < low + 1.5 * binomial_width(0.5, y.sum() / 4)
    assert not model.check_drift(NEW[:500]).drifted
    pucvx.save(model, tmp_path / "model")
    loaded = pucvx.load(tmp_path / "model")
    assert (loaded.report().auc, repr(loaded.cv)) == (model.report().auc, repr(cv))


def test_no_fold_of_a_time_series_sees_its_future():
    X, y, _, _ = customers(1600, 0, visits=1)
    X[800:] *= -1  # the rule turns round halfway, which no model of the first half can know
    model = clone(LINEAR).set_params(
        cv=TimeSeriesSplit(2, test_size=200, max_train_size=400, gap=600)
    )
    with pytest.warns(pucvx.PucvxWarning):
        assert model.set_params(cost_fp=50).fit(X, y).report().auc.value < 0.4


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (GroupKFold(3), None, r"fit\(groups="),
        (KFold(3, shuffle=True, random_state=0), np.arange(400) // 8, "one of the groups"),
        (5, np.arange(400) % 3, "at least 5 groups"),
        (5, np.arange(399), "one value a row"),
        (5, [None, *range(399)], "gap at position 0"),
    ],
)
def test_bad_folds_are_named(cv, groups, message):
    with pytest.raises(InputError, match=message):
        clone(LINEAR).set_params(cv=cv).fit(*customers(50, 0)[:2], groups=groups)
