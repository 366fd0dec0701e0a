"""Known negatives and known chances of marking, against the truth of a population."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import clone

import pucvx
from pucvx import InputError, PUData, RiskClassifier, Scenario, metrics, risk_problem
from pucvx.evaluation.priors import prior_from_negatives, prior_from_propensities

from ..intervals import Tally
from ..populations import POPULATION, draw, true_rates
from ..reference import (
    DOWN,
    LOSS_EXPRESSIONS,
    LOSSES,
    UP,
    acd,
    blobs,
    minimum,
    tilted_constant,
    tilted_expression,
)

ONE = {"sampling": "single_sample"}
LINEAR = RiskClassifier(0.3, loss="logistic", lam=1e-4, cv=3, **ONE)
NEW = POPULATION.sample_labeled(2000, 0.3, random_state=9)[0]
ESTIMATORS = [
    LINEAR,
    pucvx.PUClassifier(0.3, cv=3, **ONE),
    pucvx.RatioClassifier(0.3, cv=3, constraint="unconstrained", width=3.0, **ONE),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def biased(size, seed, prior=0.3):
    """Positives that are easy to see are marked far more often."""
    rng = np.random.default_rng([seed, 1])
    X, truth = POPULATION.sample_labeled(size, prior, random_state=rng)
    chance = 0.1 + 0.8 * special.expit(2 * (X[:, 0] - 1.5) + X[:, 1])
    return X, (truth == 1) & (rng.random(size) < chance), truth == 1, chance


def verified(setting, size, prior, seed, count=100):
    X, y, truth, how = draw(setting, size, prior, seed)
    rng = np.random.default_rng([seed, 2])
    if setting == "two_sample":
        X = np.vstack([X, rng.normal(size=(count, 3))])
        return X, np.append(y, [False] * count), np.arange(len(X)) >= len(y), how
    return X, y, ~truth & (rng.random(size) < count / size / (1 - prior)), how


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scenario", [DOWN, UP])
@pytest.mark.parametrize("gamma", [0, 0.4, 1])
def test_the_risk_with_negatives(gamma, scenario, loss):
    plain, N = blobs(), np.random.default_rng(1).normal(-0.5, 1, (30, 3))
    data = PUData(plain.positive, plain.unlabeled, negative=N, negative_weight=np.arange(30))
    w, b, ell, (a, c, d) = cp.Variable(3), cp.Variable(), LOSS_EXPRESSIONS[loss], acd(scenario)
    g_p, g_u, g_n = (X @ w + b for X in (data.positive, data.unlabeled, N))

    def over_everyone(f):
        known = 0.7 * cp.mean(f(g_p)) + 0.3 * np.arange(30) / 435 @ f(g_n)
        return (1 - gamma) * cp.mean(f(g_u)) + gamma * known

    if a >= c:
        risk = (a - c) * cp.mean(ell(g_p)) - c * cp.mean(g_p) + d * over_everyone(lambda g: ell(-g))
    else:
        tilted = over_everyone(lambda g: tilted_expression(loss, c / (a + c), g))
        risk = (a + c) / 2 * (tilted / 0.7 - cp.mean(g_p)) + tilted_constant(loss, a, c)
    found = risk_problem(data, scenario, loss=loss, lam=0.01, pn_weight=gamma).solve().objective
    assert found == pytest.approx(minimum(risk + 0.005 * cp.sum_squares(w)), abs=2e-6)


def test_negatives_may_be_a_table_in_another_order():
    P, U, N = (
        pd.DataFrame({"kind": list(t), "size": range(len(t))}) for t in ("aab", "abcab", "cc")
    )
    data = PUData(P, U, negative=N[["size", "kind"]])
    assert repr(data) == "PUData(3 positive, 5 unlabeled, 2 negative, 2 features)"
    assert (risk_problem(data, Scenario(0.5)).solve().predict(N) == -1).all()


@each_estimator
def test_negatives_narrow_what_a_doubtful_prior_widens(estimator, tmp_path):
    X, y, known, _ = verified("single_sample", 1500, 0.3, 0, count=400)
    prior = pucvx.Estimate.between(0.15, 0.45)
    alone = clone(estimator).set_params(train_prior=prior, assume_random=True).fit(X, y)
    helped = clone(alone).fit(X, y, known_negative=known)
    assert 0 <= helped.best_params_["pn_weight"] <= 1
    assert np.abs(helped.predict_proba(NEW)[:, 1] - POPULATION.posterior(NEW, 0.3)).mean() < 0.08
    pucvx.save(helped, tmp_path / "model")
    wide, narrow = (m.report().false_positive_rate for m in (alone, pucvx.load(tmp_path / "model")))
    assert narrow.standard_error < 0.7 * wide.standard_error


def test_tuning_weighs_the_negatives():
    """With few unlabeled rows and many negatives, leaving the negatives out must lose."""
    X, y, known, how = verified("two_sample", 120, 0.3, 0, count=1000)
    model = clone(LINEAR).set_params(**how).fit(X, y, known_negative=known)
    assert model.cv_results_["param_pn_weight"][-1] == 0 < 0.5 < model.best_params_["pn_weight"]


@each_estimator
def test_propensities_undo_biased_marking(estimator, tmp_path):
    X, y, _, chance = biased(6000, 0)

    def error(model):
        return np.abs(model.predict_proba(NEW)[:, 1] - POPULATION.posterior(NEW, 0.3)).mean()

    model = clone(estimator).set_params(train_prior="auto")
    pucvx.save(model.fit(X, y, propensity=np.where(y, chance, np.nan)), tmp_path / "model")
    model = pucvx.load(tmp_path / "model")
    assert model.train_prior_ == pytest.approx(np.mean(y / chance))
    assert error(model) < 0.7 * error(clone(estimator).fit(X, y))
    assert "propensities are right" in str(model.report())
    assert not model.check_drift(NEW).drifted


def test_the_true_coefficients_are_recovered():
    X, y, _, chance = biased(60_000, 0)
    model = clone(LINEAR).fit(X, y, propensity=chance)
    np.testing.assert_allclose(model.coef_[0], [1.5, 0, 0], atol=0.1)


@pytest.mark.filterwarnings("ignore:The training prior is suspect")
@pytest.mark.parametrize(
    ("knowledge", "prior"),
    [("propensity", 0.3), ("propensity", 0.02), ("single_sample", 0.3), ("two_sample", 0.02)],
)
def test_metrics_and_priors_cover(knowledge, prior):
    tally = Tally()
    hit, alarm = stats.norm.cdf([0.5, -1])
    truths = {"recall": hit, "false_positive_rate": alarm, "precision": hit / (hit + alarm)}
    for seed in range(400):
        if knowledge == "propensity":
            X, y, _, chance = biased(2000, seed, prior)
            how, known = ONE, {"propensity": chance, "known_negative": None}
        else:
            X, y, negative, how = verified(knowledge, 2000, prior, seed)
            known = {"propensity": None, "known_negative": negative}
        rows = PUData.read(y, how["sampling"], None, None).knowing(**known)
        found = (
            prior_from_propensities(rows)
            if knowledge == "propensity"
            else prior_from_negatives(rows, X[:, 0])
        )
        at = Scenario(max(prior, rows.marked_share), 0.5)
        tally.add("prior", found, prior)
        tally.add("auc", metrics.auc(y, X[:, 0], at, **how, **known), stats.norm.cdf(1.5 / 2**0.5))
        for name, truth in truths.items():
            tally.add(name, getattr(metrics, name)(y, X[:, 0] > 1, at, **how, **known), truth)
    assert tally.coverage.min() > 0.9
    tally.assert_narrow(2.4 if (knowledge, prior) == ("propensity", 0.02) else 1.5)


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
def test_reports_and_reviews_cover_under_biased_marking():
    tally = Tally()
    for seed in range(30):
        X, y, truth, chance = biased(2000, seed)
        model = clone(LINEAR).set_params(train_prior="auto").fit(X, y, propensity=chance)
        report, review = model.report(), model.review(X, y, 200)
        for name, rate in true_rates(model, 0.3).items():
            tally.add(name, getattr(report, name), rate)
        tally.add("hits", review.expected_hits, truth[review.rows].sum())
    assert tally.coverage.min() >= 0.9
    assert abs(tally.bias["hits"]) < 8
    tally.assert_narrow(4)  # the prior's whole interval is spanned, though it errs with the rates


def test_negatives_identify_the_prior():
    X, y, known, how = verified("two_sample", 3000, 0.3, 0, count=1000)
    data = PUData(X[y], X[~y & ~known], negative=X[known])
    model = clone(LINEAR).set_params(train_prior="auto", **how).fit(X, y, known_negative=known)
    for prior in pucvx.estimate_train_prior(data, cv=3), model.train_prior_estimate_:
        assert 0.2 < prior.interval[0] < 0.3 < prior.interval[1] < 0.4


X, Y, _, CHANCE = biased(300, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clone(LINEAR).fit(X, Y, propensity=1 / CHANCE), "chances, not weights"),
        (lambda: RiskClassifier("auto", **ONE).fit(X, Y, propensity=CHANCE / 9), "implies"),
        (lambda: clone(LINEAR).fit(X, Y, known_negative=~Y & (np.cumsum(~Y) == 1)), "2 known"),
        (lambda: clone(LINEAR).fit(X, Y, propensity=0 * CHANCE), "above 0"),
        (lambda: clone(LINEAR).fit(X, Y, propensity=CHANCE[Y]), "one value a row"),
        (lambda: clone(LINEAR).fit(X, Y, known_negative=[3, 4]), "not a list of positions"),
        (lambda: clone(LINEAR).fit(X, Y, known_negative=Y), "marks as positive"),
        (lambda: clone(LINEAR).fit(X, Y, known_negative=["no"] * 300), "True or False"),
        (
            lambda: RiskClassifier(0.3, sampling="two_sample").fit(X, Y, known_negative=~Y),
            "no unlabeled row",
        ),
        (lambda: risk_problem(blobs(), UP, pn_weight=0.5), "needs known negatives"),
        (lambda: risk_problem(PUData(X, X, negative=X), UP, pn_weight=2), "between 0 and 1"),
        (lambda: PUData(X, X, negative=X[:, :2]), "negative has 2 features"),
        (lambda: PUData(X, X, negative_weight=CHANCE), "Pass negative too"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_group_with_no_known_negative_is_reported_on_by_its_marks():
    X, truth = POPULATION.sample_labeled(4000, 0.3, random_state=0)
    position, positive = np.arange(4000), truth == 1
    marked, negative = positive & (position % 4 < 2), ~positive & (position % 8 == 0)
    model = clone(LINEAR).set_params(assume_random=True).fit(X, marked, known_negative=negative)
    low, high = model.report(by=position % 2)[1].precision.interval
    flagged = model.predict(X) & (position % 2 == 1)
    assert low < positive[flagged].mean() < high < low + 0.4
