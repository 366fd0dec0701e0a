"""scikit-learn's tools give the right values with ours, or say why they cannot."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pucvx import Estimate, InputError, RiskClassifier, Scenario, metrics
from pucvx.theory import GaussianPopulation

from ..reference import labeled

POPULATION, SCENARIO, TWO = GaussianPopulation(1.5, -1.5), Scenario(0.4), {"sampling": "two_sample"}
X, Y = labeled(POPULATION.sample(200, 600, 0.4, random_state=0))
MODEL = RiskClassifier(0.4, loss="logistic", lam=0.01, cv=2, sampling="two_sample")
FIRST, LABELS = clone(MODEL).set_params(pos_label=1), 2 - Y
WEIGHT = np.random.default_rng(0).uniform(0.1, 3, len(Y))
FOLDS = StratifiedKFold(2)


@pytest.mark.parametrize("name", ["risk", "recall", "precision", "auc"])
def test_scorers_take_the_estimator_s_positive_label(name):
    scorer = pickle.loads(pickle.dumps(metrics.make_scorer(name, SCENARIO, **TWO)))
    expected = scorer(clone(MODEL).fit(X, Y), X, Y)
    wrapped = GridSearchCV(make_pipeline(StandardScaler(), FIRST), {}, cv=2)
    for model in clone(FIRST), wrapped:
        assert scorer(model.fit(X, LABELS), X, LABELS) == pytest.approx(expected)


def by_hand(metric, **known):
    for train, test in FOLDS.split(X, Y):
        model = clone(MODEL).fit(X[train], Y[train], **{k: v[train] for k, v in known.items()})
        told = {k: v[test] for k, v in known.items()}
        yield metric(Y[test], model.predict(X[test]), SCENARIO, **TWO, **told).value


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="it gives no scorer the weights")
def test_a_weighted_search_with_several_metrics():
    scoring = {name: metrics.make_scorer(name, SCENARIO, **TWO) for name in ("f1", "auc")}
    search = GridSearchCV(MODEL, {}, scoring=scoring, refit="f1", cv=FOLDS, error_score="raise")
    expected = np.mean(list(by_hand(metrics.f1, sample_weight=WEIGHT)))
    assert search.fit(X, Y, sample_weight=WEIGHT).best_score_ == pytest.approx(expected)


def test_metadata_is_routed():
    known = {"sample_weight": WEIGHT, "propensity": WEIGHT[::-1] / 3}
    with sklearn.config_context(enable_metadata_routing=True):
        wanted = dict.fromkeys(known, True)
        scorer = metrics.make_scorer("recall", SCENARIO, **TWO).set_score_request(**wanted)
        model = clone(MODEL).set_fit_request(**wanted)
        found = cross_validate(model, X, Y, scoring=scorer, cv=FOLDS, params=known)["test_score"]
    assert found == pytest.approx(list(by_hand(metrics.recall, **known)))


def test_a_threshold_is_tuned():
    costly = Scenario(0.4, cost_fn=6)

    def tuned(**label):
        scorer = metrics.make_scorer("risk", costly, **TWO, **label)
        return TunedThresholdClassifierCV(FIRST, scoring=scorer, cv=2, thresholds=20).fit(X, LABELS)

    flags = tuned(pos_label=1).predict
    assert POPULATION.risk(lambda rows: 1.5 - flags(rows), costly) < 1.3 * POPULATION.bayes_risk(
        costly
    )
    with pytest.raises(InputError, match="Give make_scorer its pos_label"):
        tuned()


def test_a_scorer_never_guesses_the_positive_label():
    model = LogisticRegression().fit(X, Y + 1)
    with pytest.raises(InputError, match="Give make_scorer its pos_label"):
        metrics.make_scorer("recall", SCENARIO, **TWO)(model, X, Y + 1)
    found = metrics.make_scorer("recall", SCENARIO, pos_label=2, **TWO)(model, X, Y + 1)
    assert found == pytest.approx(np.mean(model.predict(X[Y == 1]) == 2))


def test_an_estimate_is_a_number():
    scorer = sklearn.metrics.make_scorer(metrics.recall, scenario=SCENARIO, **TWO)
    found = cross_val_score(MODEL, X, Y, scoring=scorer, cv=FOLDS)
    assert found == pytest.approx(list(by_hand(metrics.recall)))
    prior = Estimate.between(0.25, 0.75)
    assert (1 - prior, prior > 0.4, round(prior, 1), np.mean([prior, 1])) == (0.5, True, 0.5, 0.75)
    assert prior == 0.5 != prior + 1
    assert prior != Estimate.between(0, 1)
    assert pickle.loads(pickle.dumps(prior)).interval == (0.25, 0.75)


@pytest.mark.parametrize(
    "use",
    [
        lambda model, y: cross_val_predict(model, X, y, method="predict_proba", cv=2),
        lambda model, y: VotingClassifier([("pu", model)]).fit(X, y),
        lambda model, y: BaggingClassifier(model, 2, random_state=0).fit(X, y),
    ],
)
@pytest.mark.filterwarnings("ignore:The (estimated|model)")
def test_labels_that_were_encoded_anew_do_not_swap_silently(use):
    with pytest.raises(ValueError, match="look reversed"):
        use(FIRST, LABELS)
    with pytest.raises((InputError, ValueError), match="renumber"):
        use(clone(MODEL).set_params(pos_label=2), Y + 1)


@pytest.mark.filterwarnings("ignore:The (estimated|model)")
def test_reversed_labels_are_refused_and_many_marks_are_not():
    clone(MODEL).fit(*labeled(POPULATION.sample(900, 300, 0.4, random_state=0)))
    with pytest.raises(InputError, match="look reversed"):
        clone(MODEL).fit(X, 1 - Y)


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_a_frame_as_y_and_names_of_mixed_types():
    table, y = pd.DataFrame({"a": X[:, 0], 7: WEIGHT}), pd.DataFrame({"marked": Y})
    model = clone(MODEL).fit(table, y)
    assert model.score(table[[7, "a"]], y) == model.score(table, Y)
    assert np.array_equal(model.review(table, y, 5).rows, model.review(table, Y, 5).rows)
