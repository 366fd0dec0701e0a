"""With no prior, and with the user's learners: judged on a population whose ratio is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import pucvx
from pucvx import InputError, PUClassifier, RatioClassifier, RiskClassifier

from ..intervals import binomial_width

PRIOR, GAP = 0.2, 2.0
GRID = np.linspace(-1, 2.5, 15)[:, None]


def true_ratio(x):
    return norm.pdf(x - GAP) / (PRIOR * norm.pdf(x - GAP) + (1 - PRIOR) * norm.pdf(x))


def is_near(estimate, truth):
    """Three standard errors, since dozens of figures are each tried on one sample."""
    return abs(estimate.value - truth) < 3 * estimate.standard_error < 0.3


def table(sampling, n=2500, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random(n) < PRIOR
    marked = truth & (rng.random(n) < 0.6)
    if sampling == "two_sample":
        marked = np.arange(n) < n // 7
        truth |= marked
    return rng.normal(GAP * truth)[:, None], marked, truth


MODELS = {
    "pu": PUClassifier(None, cv=2),
    "hinge": RiskClassifier(None, loss="double_hinge", lam=1e-3, cv=2),
    "logistic": RiskClassifier(None, loss="logistic", basis="additive", cv=2),
    "ratio": RatioClassifier(None, constraint="unconstrained", width=1.0, cv=2),
}


@pytest.mark.parametrize("sampling", ["two_sample", "single_sample"])
@pytest.mark.parametrize("name", MODELS)
def test_the_ratio_is_the_populations_and_a_prior_can_come_later(name, sampling, tmp_path):
    X, y, _ = table(sampling)
    pucvx.save(
        MODELS[name].set_params(sampling=sampling, assume_random=True).fit(X, y), tmp_path / "model"
    )
    model, (U, _, truth) = pucvx.load(tmp_path / "model"), table("single_sample", 4000, 1)
    ratio, exact = model.density_ratio(U), true_ratio(U[:, 0])
    assert np.median(np.abs(ratio - exact)[exact > 0.3] / exact[exact > 0.3]) < 0.3
    assert np.array_equal(model.predict(U), ratio > 1)
    assert np.mean(model.predict(U) != (exact > 1)) < 0.06
    report = model.report()
    assert (model.train_prior_, report.train_prior, report.precision) == (None, None, None)
    assert is_near(report.recall, model.predict(U[truth]).mean())
    assert 0.75 < report.auc.interval[0] < roc_auc_score(truth, ratio)
    assert 0.85 < model.retarget(recall=0.9).predict(U[truth]).mean() < 0.95
    assert not model.check_drift(U).drifted
    told = model.retarget(train_prior=PRIOR)
    assert np.abs(told.predict_proba(U)[:, 1] - PRIOR * exact).mean() < 0.06
    assert np.array_equal(told.predict(U), PRIOR * ratio > 0.5)
    assert is_near(told.report().precision, truth[told.predict(U)].mean())
    assert is_near(told.estimate_test_prior(U), PRIOR)


def test_what_needs_a_prior_says_so():
    X, y, truth = table("single_sample", 500)
    model = RiskClassifier(
        None, loss="logistic", lam=0.01, sampling="single_sample", assume_random=True
    ).fit(X, y)
    assert not hasattr(model, "predict_proba")
    for call in [
        lambda: model.predict_proba(X),
        lambda: model.solution_.posterior(X),
        lambda: model.review(X, y, 5).expected_hits,
        lambda: model.estimate_test_prior(X),
        lambda: model.retarget(test_prior=0.1),
        lambda: model.retarget(cost_fn=3, recall=0.5),
        lambda: model.retarget(false_positive_rate=0.1),
        lambda: model.report().plot(),
        lambda: RiskClassifier(None, cost_fn=2).fit(X, y),
    ]:
        with pytest.raises(InputError, match=r"needs? a prior"):
            call()
    flagged = model.predict(X)
    assert model.score(X, y) == pytest.approx(-(np.mean(~flagged[y]) + np.mean(flagged[~y])) / 2)
    checks = pucvx.Checks.of(pd.Series(truth).where(~y & (np.arange(500) < 250)), 0.5)
    taught = model.fit(X, y, checks=checks)
    assert np.array_equal(taught.predict(X), taught.density_ratio(X) > 1)
    assert is_near(taught.report().precision, truth[taught.predict(X)].mean())


def test_a_dozen_presences_are_enough():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1512, 4))
    X[:12, 0] = rng.normal(1.5, 0.4, 12)
    model = PUClassifier(None, cv=3).fit(X, np.arange(1512) < 12)
    new = rng.normal(size=(1000, 4))
    assert PUClassifier(None).fit(X[10:200], np.arange(190) < 2).density_ratio(X[10:12]).min() > 1
    assert roc_auc_score(np.abs(new[:, 0] - 1.5) < 0.6, model.decision_function(new)) > 0.9


def stripes(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    truth = np.sin(40 * X.a + 40 * X.b).to_numpy() > 0.6
    return X.assign(c=rng.choice(["x", "y"], n)), truth & (rng.random(n) < 0.5), truth


def test_a_learner_that_knows_more_is_followed_and_one_that_memorises_is_not(tmp_path):
    (X, y, truth), (new, _, new_truth) = stripes(700, 0), stripes(500, 1)
    wave = FunctionTransformer(lambda T: np.sin(40 * T.sum(axis=1)).to_frame())
    knowing = make_pipeline(make_column_transformer((wave, ["a", "b"])), LogisticRegression())
    learners = [KNeighborsClassifier(1), knowing]
    model = PUClassifier(truth.mean(), sampling="single_sample", cv=2, learners=learners).fit(X, y)
    scores = model.decision_function(new)
    assert roc_auc_score(new_truth, scores) > 0.97
    assert np.ptp(model.explain(new).sum(axis=1) - scores) < 1e-6
    assert not hasattr(knowing[-1], "coef_")
    with pytest.raises(InputError, match=r"learners holds a KNeighborsClassifier.*pickle"):
        pucvx.save(model, tmp_path / "model")
    alone = model.set_params(learners=learners[:1], assume_random=True).fit(X, y)
    low, high = alone.report().auc.interval
    assert low < 0.55
    assert high - low < 2 * binomial_width(0.5, y.sum())


@pytest.mark.parametrize(
    "learners",
    [LogisticRegression(), [LogisticRegression], [HistGradientBoostingClassifier(max_iter=-1)]],
)
def test_bad_learners_are_named(learners):
    with pytest.raises(InputError, match=r"^learners"):
        PUClassifier(0.3, cv=2, learners=learners, sampling="two_sample").fit(
            *table("two_sample", 70)[:2]
        )


def test_a_learner_that_takes_no_weights_gets_rows_as_often_as_they_weigh():
    seen = []

    class Watching(KNeighborsClassifier):
        def fit(self, X, y):
            seen.append((X[:, 0], y))
            return super().fit(X, y)

    X, y = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) < 200
    weight = np.where(X[:, 0] > 0, 4.0, 1.0)
    model = PUClassifier(0.3, sampling="two_sample", cv=2, scale=False, learners=[Watching()])
    model.fit(X, y, weight)
    column, marks = seen[0]
    assert marks.sum() == 200
    for side in (True, False):
        expected = np.average(X[y == side, 0] > 0, weights=weight[y == side])
        assert np.mean(column[marks == side] > 0) == pytest.approx(expected, abs=0.03)
