"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pucvx
from pucvx import InputError, PUClassifier, PucvxWarning, RatioClassifier, RiskClassifier
from pucvx.theory import GaussianPopulation

from ..reference import DOWN, labeled

POPULATION = GaussianPopulation([1, 0.5], [-1, -0.5])
X, Y = labeled(POPULATION.sample(100, 300, 0.7, random_state=0))
NEW = POPULATION.sample_labeled(200, 0.3, random_state=1)[0]
SMALL = pucvx.GaussianBasis(n_centers=20)
ESTIMATORS = [
    PUClassifier(0.7, 0.3, cv=2, sampling="two_sample"),
    RiskClassifier(0.7, 0.3, cv=2, lam=[0.1, 0.01], sampling="two_sample"),
    RatioClassifier(0.7, 0.3, cv=2, basis=SMALL, constraint="unconstrained", sampling="two_sample"),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def expected_failures(estimator):
    found = {"check_classifiers_classes": "labels of text need pos_label"}
    weights = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    if sklearn.__version__.startswith("1.6."):
        found |= dict.fromkeys(weights, "this release makes y binary differently for the two fits")
        return found | {"check_n_features_in_after_fitting": "it has fewer marks than folds"}
    reason = "kernel centres and widths are drawn from rows, so repeating rows changes the draw"
    return found | ({} if isinstance(estimator, RiskClassifier) else dict.fromkeys(weights, reason))


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
@parametrize_with_checks(
    [
        PUClassifier(0.5, cv=2, sampling="two_sample"),
        RiskClassifier(0.5, sampling="two_sample"),
        RiskClassifier(0.5, cv=2, loss="squared", lam=0.1, sampling="two_sample"),
        RatioClassifier(0.5, cv=2, basis=SMALL, lam=[0.1, 0.01], width=1.0, sampling="two_sample"),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_estimator
def test_the_form_of_the_input_changes_no_decision(estimator):
    def flags(X, y, new, positive=1, **params):
        return clone(estimator).set_params(**params).fit(X, y).predict(new) == positive

    def frame(rows):
        return pd.DataFrame(rows, columns=["a", "b"])

    expected, units = flags(X, Y, NEW), np.array([1e4, 1e-3])
    assert 0.1 < expected.mean() < 0.5
    for found in [
        flags(X.tolist(), 2 * Y - 1, NEW.tolist()),
        flags(X.astype("float32"), Y == 1, NEW.astype("float32")),
        flags(frame(X), np.where(Y, "fraud", "unknown"), frame(NEW), "fraud", pos_label="fraud"),
        flags(X * units + 7, Y, NEW * units + 7, cost_fn=1e3, cost_fp=1e3),
        flags(sparse.csc_matrix(X), Y, sparse.coo_array(NEW), scale=True),
    ]:
        assert np.array_equal(found, expected)


@each_estimator
def test_works_in_the_scikit_learn_ecosystem(estimator):
    pipeline = make_pipeline(StandardScaler(), clone(estimator))
    key = f"{type(estimator).__name__.lower()}__random_state"
    search = GridSearchCV(pipeline, {key: [0]}, cv=StratifiedKFold(2)).fit(X, Y)
    assert -0.3 < search.best_score_ < 0
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    assert POPULATION.risk(restored, DOWN) < POPULATION.bayes_risk(DOWN) + 0.07
    assert restored[-1].solution_.kkt.ok


@each_estimator
def test_rows_without_weight_are_absent(estimator):
    noise = np.random.default_rng(0).normal(-5, 9, (50, 2))
    weight = np.repeat([2.0, 0.0], [400, 50])
    padded = clone(estimator).fit(np.vstack([X, noise]), np.append(Y, [1] * 50), weight)
    expected = clone(estimator).fit(X, Y).decision_function(NEW)
    np.testing.assert_allclose(padded.decision_function(NEW), expected, atol=1e-4)


def test_weights_undo_a_biased_sample():
    X, y = labeled(POPULATION.sample(1000, 3000, 0.7, random_state=0))
    thinned = (y == 0) & (X[:, 0] > 0)
    kept = ~thinned | (np.arange(len(y)) % 3 == 0)
    model = PUClassifier(0.7, 0.3, cv=3, sampling="two_sample").fit(
        X[kept], y[kept], 1 + 2 * thinned[kept]
    )
    assert POPULATION.risk(model, DOWN) < POPULATION.bayes_risk(DOWN) + 0.02


@pytest.mark.parametrize("sampling", ["two_sample", "single_sample"])
def test_probabilities_are_calibrated(sampling):
    errors = []
    for seed in range(5):  # one draw's error lies anywhere from half the mean to twice it
        X, y = labeled(POPULATION.sample(1000, 3000, 0.7, random_state=seed))
        if sampling == "single_sample":
            X, truth = POPULATION.sample_labeled(4000, 0.7, random_state=seed)
            y = (truth == 1) & (np.arange(4000) % 3 == 0)
        model = PUClassifier(0.7, 0.3, sampling=sampling, cv=3).fit(X, y)
        probabilities = model.predict_proba(NEW)
        assert 0 <= probabilities.min() < probabilities.max() <= 1
        errors.append(np.abs(probabilities[:, 1] - POPULATION.posterior(NEW, 0.3)).mean())
    assert np.mean(errors) < 0.04
    moved = model.retarget(cost_fn=5)
    assert np.array_equal(moved.predict(NEW), probabilities[:, 1] > 1 / 6)
    assert (model.cost_fn, moved.cost_fn, moved.test_prior) == (1, 5, 0.3)


def test_workers_and_progress_change_nothing(capsys):
    plain = clone(ESTIMATORS[2]).fit(X, Y)
    other = clone(plain).set_params(n_jobs=2, verbose=True).fit(X, Y)
    assert np.array_equal(plain.decision_function(NEW), other.decision_function(NEW))
    assert "tuning: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("pos_label", [1, 0])
def test_linear_coefficients_are_in_input_units(pos_label):
    model = RiskClassifier(0.7, loss="logistic", pos_label=pos_label, sampling="two_sample")
    model = model.fit(X * [100, 1] + 3, pos_label == Y).retarget(test_prior=0.2)
    expected = NEW @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(NEW), expected)
    assert not hasattr(clone(ESTIMATORS[2]).fit(X, Y), "coef_")


def test_constraints_see_input_rows():
    def constraints(problem):
        return [problem.coef[1] <= 0, problem.output([[100.0, 100.0]]) == 0.5]

    model = RiskClassifier(
        0.7, loss="squared", lam=0.1, cv=2, constraints=constraints, sampling="two_sample"
    )
    model.fit(X + 100, Y)
    assert model.coef_[0, 1] < 1e-6
    assert model.decision_function([[100, 100]]) == pytest.approx(0.5, abs=1e-6)


def test_unbounded_settings_are_skipped():
    model = RiskClassifier(
        0.7,
        0.1,
        loss="squared",
        basis=SMALL,
        formulation="literal",
        width=0.5,
        sampling="two_sample",
    )
    assert model.set_params(lam=[1e-8, 1]).fit(X, Y).cv_results_["status"] == [
        "solved",
        "unbounded",
    ]
    assert not hasattr(model, "predict_proba")
    with pytest.raises(pucvx.UnboundedError, match="No setting"):
        model.set_params(lam=1e-8).fit(X, Y)


def test_wide_sparse_input_gets_a_linear_model():
    rng = np.random.default_rng(0)
    truth, words = np.arange(600) < 350, rng.integers(20, 30_000, (600, 10))
    words[:, :4] = rng.integers(0, 10, (600, 4)) + 10 * truth[:, None]
    X = sparse.csr_array((np.ones(6000), words.ravel(), np.arange(0, 6001, 10)), (600, 30_000))
    model = PUClassifier(0.5, cv=3, sampling="two_sample").fit(X, np.arange(600) < 100)
    assert model.coef_.shape == (1, 30_000)
    assert np.mean(model.predict(X) == truth) > 0.95


FRAME = pd.DataFrame(X, columns=["age", "spend"])


@pytest.mark.parametrize(
    ("params", "X", "y", "message"),
    [
        ({}, np.where(X > 2, np.inf, X), Y, "column 0, has .*infinite"),
        ({}, X, np.where(Y, "yes", "no"), "pos_label"),
        ({"text_columns": ["note"]}, FRAME, Y, "text_columns names 'note'.*'age', 'spend'"),
        ({"text_columns": "age"}, FRAME, Y, "text_columns must be a list"),
        ({"check_batches": "no"}, X, Y, "check_batches"),
        ({}, X, np.arange(400) < 3, "at least 5 marked positives.*Lower cv"),
        ({"sampling": "single_sample", "train_prior": 0.1}, X, Y, "below the marked share"),
        ({"train_prior": 70}, X, Y, "pass 0.7"),
        ({"train_prior": "guess"}, X, Y, "number or 'auto'"),
        ({"cv": [3, 5]}, X, Y, "cv must be"),
        (
            {"cv": [([], np.arange(0, 400, 2)), ([], np.arange(1, 400, 2))]},
            X,
            Y,
            "no marked row to train on",
        ),
        ({"n_jobs": 0}, X, Y, "n_jobs must be"),
        ({"lam": []}, X, Y, "lam is an empty"),
        ({"width": 1.0}, X, Y, "Gaussian basis only"),
        ({}, X, Y[1:], "399 labels"),
    ],
)
def test_bad_input_is_named(params, X, y, message):
    with pytest.raises(InputError, match=message):
        RiskClassifier(0.7, sampling="two_sample").set_params(**params).fit(X, y)


def test_columns_are_matched_by_name():
    model = clone(ESTIMATORS[1]).fit(FRAME, Y)
    for predict in (model.predict, model.solution_.predict):
        assert np.array_equal(predict(FRAME[["spend", "age"]]), predict(FRAME))
        with pytest.raises(InputError, match=r"lacks the column 'age'.*'years' instead"):
            predict(FRAME.rename(columns={"age": "years"}))


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"cost_fp": 1e3, "lam": 100}, Y, "flags no training row"),
        ({"cost_fn": 1e3, "lam": 1}, Y, "flags every training row"),
        ({"test_prior": 0.6, "lam": 1e-3}, X[:, 0] > 1.5, "clearly negative"),
    ],
)
def test_suspect_fits_warn(params, y, message):
    with pytest.warns(PucvxWarning, match=message):
        RiskClassifier(0.7, loss="squared", sampling="two_sample").set_params(**params).fit(X, y)
