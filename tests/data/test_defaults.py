"""What matters is stated or refused, and never assumed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import pucvx
from pucvx import InputError, PUData, RiskClassifier, Scenario, metrics

from ..populations import draw

ARRAY, Y, TRUTH, ONE = draw("single_sample", 1500, 0.3, 0)
X = pd.DataFrame(ARRAY, columns=list("abc"))
UNSTATED = RiskClassifier(0.3, lam=1e-3, cv=2)
MODEL = clone(UNSTATED).set_params(**ONE).fit(X, Y)
AUDIT = pucvx.plan_audit(X, Y, 300, **ONE)
CHECKS = AUDIT.record(TRUTH[AUDIT.rows])


@pytest.mark.parametrize(
    "use",
    [
        lambda **how: (
            clone(UNSTATED).set_params(sampling=how.pop("sampling", None)).fit(X, Y, **how).coef_
        ),
        lambda **how: len(PUData.from_labels(X, Y, **how).unlabeled),
        lambda **how: metrics.precision(Y, X.a > 1, Scenario(0.3), **how).value,
        lambda **how: pucvx.plan_audit(X, Y, 10, **how).rows,
    ],
    ids=["fit", "from_labels", "precision", "plan_audit"],
)
def test_the_sampling_is_stated_or_comes_from_the_checks(use):
    with pytest.raises(InputError, match="sampling must be stated"):
        use()
    assert np.array_equal(use(checks=CHECKS), use(checks=CHECKS, **ONE))
    with pytest.raises(InputError, match="contradicts checks"):
        use(checks=CHECKS, sampling="two_sample")


def test_a_ranking_needs_no_sampling_but_its_report_does():
    model = clone(UNSTATED).set_params(train_prior=None).fit(X, Y)
    assert np.corrcoef(model.decision_function(X), X.a)[0, 1] > 0.95
    with pytest.raises(InputError, match="sampling must be stated"):
        model.report()


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.report().recall,
        lambda model: model.retarget(recall=0.8).predict(X).mean(),
        lambda model: model.retarget(false_positive_rate=0.1).predict(X).mean(),
        lambda model: model.review(X, Y, 10).expected_hits,
    ],
)
def test_figures_from_the_marks_of_one_table_need_assume_random(use):
    with pytest.raises(pucvx.PucvxError, match="assume_random=True"):
        use(MODEL)
    assert use(clone(MODEL).set_params(assume_random=True).fit(X, Y)) > 0


def test_rankings_and_budgets_do_not():
    scores = np.where(Y, -np.inf, MODEL.decision_function(X))
    assert np.array_equal(MODEL.review(X, Y, 10).rows, np.argsort(-scores)[:10])
    assert MODEL.retarget(alert_rate=0.1).predict(X).mean() == pytest.approx(0.1, abs=0.01)


def test_a_test_prior_that_says_nothing_moves_no_threshold():
    with pytest.raises(InputError, match="larger batch"):
        MODEL.retarget(test_prior=MODEL.estimate_test_prior(X[:1]))
    assert MODEL.retarget(test_prior=MODEL.estimate_test_prior(X)).scenario_.test_prior < 0.35


def test_a_prior_that_the_checks_refute_is_refused():
    with pytest.raises(InputError, match=r"train_prior is 0\.5, but the checks"):
        clone(MODEL).set_params(train_prior=0.5).fit(X, Y, checks=CHECKS)


def test_explanations_point_toward_the_positives_whatever_their_label():
    text = clone(MODEL).set_params(pos_label="fraud").fit(X, np.where(Y, "fraud", "open"))
    np.testing.assert_allclose(text.explain(X[:9]), MODEL.explain(X[:9]))


def test_a_model_with_checks_never_lists_their_rows_again():
    model = clone(MODEL).fit(X, Y, checks=CHECKS)
    with pytest.raises(InputError, match="checks=checks"):
        model.review(X, Y, 100)
    assert not np.isin(model.review(X, Y, 100, checks=CHECKS).rows, AUDIT.rows).any()


@pytest.mark.usefixtures("one_thread")
def test_a_shuffled_dask_frame_must_be_persisted():
    frame = dd.from_pandas(X.assign(y=Y), npartitions=3).set_index("c")
    with pytest.raises(InputError, match="persist"):
        clone(MODEL).fit(frame[["a", "b"]], frame["y"])
    frame = frame.persist()
    found = clone(MODEL).fit(frame[["a", "b"]], frame["y"]).coef_
    np.testing.assert_allclose(found, clone(MODEL).fit(X[["a", "b"]], Y).coef_, atol=1e-4)
