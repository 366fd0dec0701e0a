"""Finding what a rule has missed, and refitting from a warm start."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pucvx
from pucvx.tuning import recipe

from ..populations import biased

HOW = {"sampling": "single_sample", "cv": 3}


def ruled(n=4000):
    """Positives show in three columns. A rule has marked all that are high in the first."""
    rng = np.random.default_rng(0)
    truth = rng.random(n) < 0.04
    X = rng.normal(truth[:, None] * [0.5, 1.5, 1.5, 0], size=(n, 4))
    return X, truth & (X[:, 0] > 1), truth


def test_lists_leave_the_box_in_which_a_rule_has_marked_everything(tmp_path):
    X, y, truth = ruled()
    model = pucvx.PUClassifier(truth.mean(), warm_start=True, **HOW).fit(X, y)
    by_the_marks = np.flatnonzero(~y)[np.argsort(-model.decision_function(X[~y]))[:60]]
    pucvx.save(model, tmp_path / "model")
    first = pucvx.load(tmp_path / "model").review(X, y, 60)
    assert truth[first.rows].sum() >= 2 * truth[by_the_marks].sum() + 5
    checks = first.record(truth[first.rows])
    second = model.fit(X, y, checks=checks).review(X, y, 60, checks=checks)
    is_open = ~y & ~np.isin(np.arange(len(X)), first.rows)
    best = np.flatnonzero(is_open)[
        np.argsort(-((X @ [0.5, 1.5, 1.5, 0]) - 99 * (X[:, 0] > 1))[is_open])
    ]
    assert truth[second.rows].sum() >= 0.75 * truth[best[:60]].sum()
    np.testing.assert_allclose(
        np.ptp(model.explain(X).sum(axis=1) - model.decision_function(X)), 0, atol=1e-6
    )


def test_a_box_that_is_full_of_positives_is_searched_first():
    rng = np.random.default_rng(0)
    truth = rng.random(1000) < 0.2
    X, y = rng.normal(8 * truth[:, None], size=(1000, 2)), truth & (rng.random(1000) < 0.3)
    assert truth[pucvx.PUClassifier(0.2, **HOW).fit(X, y).review(X, y, 50).rows].all()


def test_a_list_needs_no_prior():
    X, y, truth = biased(1000, 0)
    review = pucvx.RiskClassifier(None, assume_random=True, **HOW).fit(X, y).review(X, y, 20)
    assert truth[review.rows].mean() > 0.7
    with pytest.raises(pucvx.InputError, match="prior"):
        review.expected_hits  # noqa: B018


ROWS, Y, TRUTH = biased(1200, 0)
X = pd.DataFrame(ROWS, [f"case {i}" for i in range(1200)])
AUDIT = pucvx.plan_audit(X, Y, 100, sampling="single_sample")
CHECKS = AUDIT.record(TRUTH[AUDIT.rows])
MORE = CHECKS + pucvx.Checks.of(pd.Series(TRUTH, X.index)[~Y][:100])
NEW, _, NEW_TRUTH = biased(3000, 1)


def test_a_warm_fit_keeps_the_model_of_the_marks_only_for_the_same_rows(monkeypatch):
    tunings = []
    tune = recipe.Recipe.tune
    monkeypatch.setattr(recipe.Recipe, "tune", lambda self: tunings.append(1) or tune(self))
    model = pucvx.PUClassifier("auto", warm_start=True, **HOW).fit(X, Y, checks=CHECKS)
    cold = pickle.loads(pickle.dumps(model)).fit(X, Y, checks=MORE)
    assert len(tunings) == 2
    order = np.argsort(ROWS[:, 0])
    for rows in slice(None), order:
        model.fit(X.iloc[rows], Y[rows], checks=MORE)
        assert len(tunings) == 2
        warm_auc, cold_auc = (
            roc_auc_score(NEW_TRUTH, m.decision_function(NEW)) for m in (model, cold)
        )
        assert warm_auc > cold_auc - 0.01
        # Rows that had changed folds would be scored by models that had seen them.
        assert model.report().auc == pytest.approx(cold.report().auc, abs=0.02)
    model.fit(X * [1, 1, 2], Y, checks=MORE)
    model.set_params(random_state=1).fit(X * [1, 1, 2], Y, checks=MORE)
    assert len(tunings) == 4


@pytest.mark.parametrize("estimator", [pucvx.RiskClassifier, pucvx.RatioClassifier])
def test_a_warm_fit_of_the_others_keeps_their_choice(estimator):
    model = estimator("auto", warm_start=True, **HOW).fit(X, Y, checks=CHECKS)
    chosen, before = model.best_params_, model.decision_function(NEW)
    assert model.fit(X, Y, checks=MORE).cv_results_["params"] == [chosen]
    after = model.decision_function(NEW)
    assert not np.allclose(after, before)
    assert roc_auc_score(NEW_TRUTH, after) > roc_auc_score(NEW_TRUTH, before) - 0.02


def test_a_promise_that_would_flag_nearly_all_says_how_many_checks_it_takes():
    rng = np.random.default_rng(0)
    truth = rng.random(20_000) < 0.02
    rows, y = rng.normal(1.5 * truth[:, None], size=(20_000, 2)), truth & (rng.random(20_000) < 0.3)

    def promised(n):
        audit = pucvx.plan_audit(rows, y, n, sampling="single_sample")
        model = pucvx.RiskClassifier("auto", lam=1e-3).fit(
            rows, y, checks=audit.record(truth[audit.rows])
        )
        return model.retarget(recall=0.8, confidence=0.95).predict(rows)

    with pytest.raises(pucvx.InputError, match=r"about [\d,]+ more checks") as refusal:
        promised(150)
    more = int(str(refusal.value).split("about ")[1].split()[0].replace(",", ""))
    assert 100 < more < 3000
    flagged = promised(150 + 2 * more)
    assert flagged.mean() < 0.7
    assert flagged[truth].mean() > 0.8
