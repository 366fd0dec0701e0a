"""Metrics and priors, against the labels that they are not shown."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as truth_metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import pucvx
from pucvx import Scenario, metrics
from pucvx.theory import GaussianPopulation

from ..intervals import Tally
from ..reference import labeled

POPULATION, SCENARIO = GaussianPopulation(1, -1), Scenario(0.4, 0.2, cost_fn=3)
SEPARATED = GaussianPopulation([2, 1], [-1, -1])


def draw(sampling, size, seed):
    if sampling == "two_sample":
        return labeled(POPULATION.sample(size // 4, size, 0.4, random_state=seed))
    X, truth = POPULATION.sample_labeled(size, 0.4, random_state=seed)
    return X, (truth == 1) & (np.random.default_rng([seed, 1]).random(size) < 0.6)


@pytest.fixture(scope="module")
def true_values():
    X, y = POPULATION.sample_labeled(400_000, 0.2, random_state=0)
    flags = np.where(X[:, 0] > 0, 1, -1)
    return {
        "risk": np.mean((flags != y) * np.where(y == 1, 3, 1)),
        "accuracy": truth_metrics.accuracy_score(y, flags),
        "recall": truth_metrics.recall_score(y, flags),
        "false_positive_rate": np.mean(flags[y == -1] == 1),
        "precision": truth_metrics.precision_score(y, flags),
        "f1": truth_metrics.f1_score(y, flags),
        "auc": truth_metrics.roc_auc_score(y, X[:, 0].round()),
    }


@pytest.fixture(scope="module", params=["two_sample", "single_sample"])
def draws(request):
    return request.param, [draw(request.param, 2000, seed) for seed in range(300)]


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) - {"make_scorer"}))
def test_values_and_standard_errors(true_values, name, draws):
    (sampling, samples), estimates = draws, []
    for X, y in samples:
        output = X[:, 0].round() if name == "auc" else X[:, 0] > 0
        estimates.append(getattr(metrics, name)(y, output, SCENARIO, sampling=sampling))
    values = [estimate.value for estimate in estimates]
    assert np.mean(values) == pytest.approx(true_values[name], abs=0.006)
    assert np.mean([e.standard_error for e in estimates]) == pytest.approx(np.std(values), rel=0.12)


def moved_by(prior, name):
    """Return how far apart a metric's values are at the two ends of the prior's interval."""
    X, y = draw("two_sample", 40_000, 0)
    output = X[:, 0].round() if name == "auc" else X[:, 0] > 0
    ends = (Scenario(end, 0.2, cost_fn=3) for end in prior.interval)
    return np.ptp([getattr(metrics, name)(y, output, at, sampling="two_sample") for at in ends])


@pytest.mark.parametrize("sampling", ["two_sample", "single_sample"])
@pytest.mark.parametrize(("size", "prior"), [(32, 0.4), (1000, pucvx.Estimate.between(0.2, 0.42))])
def test_intervals_cover_on_few_rows_or_an_uncertain_prior(true_values, sampling, size, prior):
    tally, scenario = Tally(), Scenario(prior, 0.2, cost_fn=3)
    for seed in range(150):
        X, y = draw(sampling, size, seed)
        if sampling == "single_sample" and not 0 < y.mean() <= 0.4:
            continue
        for name, truth in true_values.items():
            output = X[:, 0].round() if name == "auc" else X[:, 0] > 0
            tally.add(name, getattr(metrics, name)(y, output, scenario, sampling=sampling), truth)
    assert tally.coverage.min() >= 0.9
    if size == 32:  # the limits of the range cut these intervals short
        tally.assert_narrow(1)
    else:  # the noise at the far end of the prior's interval is greater than that at the truth
        tally.assert_narrow(1.6, plus=[moved_by(prior, name) for name in true_values])


@pytest.mark.parametrize(("hits", "count"), [(2, 2), (0, 5), (7, 10), (80, 100)])
def test_a_recall_has_the_mid_p_interval(hits, count):
    y, flagged = np.arange(200) < count, np.arange(200) < hits
    low, high = metrics.recall(y, flagged, Scenario(0.1), sampling="two_sample").interval

    def tail(rate):
        return stats.binom.cdf(hits, count, rate) - stats.binom.pmf(hits, count, rate) / 2

    assert low == 0 if hits == 0 else tail(low) == pytest.approx(0.975, abs=0.002)
    assert high == 1 if hits == count else tail(high) == pytest.approx(0.025, abs=0.002)


@pytest.mark.parametrize("name", ["auc", "false_positive_rate", "precision"])
def test_a_figure_that_shows_the_prior_to_be_too_high_is_refused(name):
    X, y = draw("two_sample", 4000, 0)
    output = X[:, 0].round() if name == "auc" else X[:, 0] > 0
    with pytest.raises(pucvx.InputError, match="prior"):
        getattr(metrics, name)(y, output, Scenario(0.7, 0.2), sampling="two_sample")


def test_an_estimate_stays_with_its_scenario():
    prior = pucvx.Estimate.between(0.2, 0.5, 0.4)
    X, y = draw("two_sample", 2000, 0)

    def interval(scenario, metric=metrics.precision):
        return metric(y, X[:, 0] > 0, scenario, sampling="two_sample").interval

    copied = pickle.loads(pickle.dumps(replace(Scenario(prior), cost_fn=2)))
    assert copied.train_prior == 0.4
    assert interval(copied) == (interval(Scenario(0.2))[0], interval(Scenario(prior))[1])
    assert interval(copied)[1] > interval(Scenario(0.4))[1]
    assert interval(copied, metrics.recall) == interval(Scenario(0.4), metrics.recall)
    for bad in [(0.3, 0.2), (5, 20), (0.1, 0.2, 0.3), (0, 0), ("a", 1)]:
        with pytest.raises(pucvx.InputError, match=r"low|value"):
            pucvx.Estimate.between(*bad)


def test_predictions_in_any_vocabulary_and_weights():
    X, y = draw("two_sample", 200, 0)
    flags, counts, text = X[:, 0] > 0, 1 + np.arange(250) % 3, np.array(["unknown", "fraud"])

    def f1(y, y_pred, **more):
        return metrics.f1(y, y_pred, SCENARIO, sampling="two_sample", **more).value

    assert f1(y, flags) == f1(y, 2 * flags - 1) == f1(text[y], text[1 * flags], pos_label="fraud")
    repeated = f1(np.repeat(y, counts), np.repeat(flags, counts))
    assert f1(y, flags, sample_weight=counts) == pytest.approx(repeated)
    with pytest.raises(pucvx.InputError, match="not scores"):
        f1(y, X[:, 0])


def test_scorers_rescue_a_grid_search():
    X, y = draw("two_sample", 1000, 0)
    y = np.where(y, "fraud", "unknown")
    labels = {"sampling": "two_sample", "pos_label": "fraud"}
    scoring = {name: metrics.make_scorer(name, SCENARIO, **labels) for name in ("risk", "auc")}
    grid = {"class_weight": [None, "balanced"]}
    search = GridSearchCV(
        LogisticRegression(), grid, scoring=pickle.loads(pickle.dumps(scoring)), refit="risk"
    )
    assert search.fit(X, y).best_params_ == {"class_weight": "balanced"}
    assert search.cv_results_["mean_test_auc"] == pytest.approx(0.92, abs=0.05)


def test_both_priors_from_two_samples():
    data = SEPARATED.sample(400, 1200, 0.3, random_state=0)
    train = pucvx.estimate_train_prior(data, cv=3)
    batch, _ = SEPARATED.sample_labeled(2000, 0.6, random_state=1)
    test = pucvx.estimate_test_prior(data, batch, train, cv=3)
    told = pucvx.estimate_test_prior(data, batch, train.value, cv=3)
    assert train.value == pytest.approx(0.3, abs=0.04)
    assert train.interval[0] == 0 < 0.3 < train.interval[1] < 0.4
    assert told.interval[0] < 0.6 < told.interval[1] < told.interval[0] + 0.12
    # Were the training prior 0, this batch would hold (0.6 - 0.3) / (1 - 0.3) positives.
    assert test.interval[0] < 3 / 7 < 0.6 < told.interval[1] < test.interval[1]
    assert "upper bound" in str(train)


def test_an_upper_bound_is_a_prior_only_on_purpose():
    X, truth = SEPARATED.sample_labeled(2000, 0.3, random_state=0)
    y = (truth == 1) & (np.arange(2000) % 2 == 0)
    model = pucvx.RiskClassifier("auto", loss="logistic", sampling="single_sample", cv=3)
    with pytest.raises(pucvx.InputError, match=r"upper bound.*plan_audit.*between.*None"):
        model.fit(X, y)
    data = pucvx.PUData.from_labels(X, y, sampling="single_sample")
    model.set_params(train_prior=pucvx.estimate_train_prior(data, cv=3)).fit(X, y)
    assert model.train_prior_estimate_.interval[0] == pytest.approx(y.mean())
    assert model.train_prior_ == pytest.approx(0.3, abs=0.04)
    estimate = model.estimate_test_prior(SEPARATED.sample_labeled(2000, 0.7, random_state=1)[0])
    assert estimate.value == pytest.approx(0.7, abs=0.04)
    assert model.retarget(test_prior=estimate.value).scenario_.test_prior == estimate.value


def test_test_prior_intervals_cover():
    tally = Tally()
    for seed in range(100):
        model = pucvx.RiskClassifier(0.4, loss="squared", lam=0.01, sampling="two_sample").fit(
            *draw("two_sample", 600, seed)
        )
        batch, _ = POPULATION.sample_labeled(300, 0.2, random_state=1000 + seed)
        tally.add("test prior", model.estimate_test_prior(batch), 0.2)
    assert 0.87 <= tally.coverage["test prior"] < 1
    tally.assert_narrow(1.5)


@pytest.mark.filterwarnings("ignore:The model flags")
def test_uninformative_features_give_no_test_prior():
    with pytest.warns(pucvx.PucvxWarning):
        model = pucvx.RiskClassifier(0.4, loss="squared", sampling="two_sample").fit(
            np.ones((40, 1)), np.arange(40) % 2
        )
    with pytest.raises(pucvx.InputError, match="alike"):
        model.estimate_test_prior(np.ones((5, 1)))


def test_outputs_that_may_be_upside_down_are_refused():
    X, y = draw("two_sample", 400, 0)
    with pytest.raises(pucvx.InputError, match="positives last"):
        metrics.auc(y, -X[:, 0], SCENARIO, sampling="two_sample")
    with pytest.raises(pucvx.InputError, match="y_pred"):
        metrics.recall(y + 1, np.ones(500), SCENARIO, sampling="two_sample")
