"""With no checks, figures say what they rest on, and are not fooled by order or by copies."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pucvx
from pucvx import Scenario, metrics
from pucvx.data.samples import PUData
from pucvx.tuning.folds import copies_as_groups

from ..intervals import binomial_width, width
from ..populations import POPULATION, draw

X, Y, TRUTH, HOW = draw("single_sample", 2000, 0.3, 0)


def linear(prior=0.3, **settings):
    return pucvx.RiskClassifier(
        prior, loss="logistic", lam=1e-3, assume_random=True, **HOW | settings
    )


MODEL = linear().fit(pd.DataFrame(X), Y)


def test_each_figure_names_the_assumption_and_the_audit():
    report, flagged = MODEL.report(), MODEL.predict(X)
    figures = report, report.recall, report.auc, MODEL.review(X, Y, 20)
    figures += MODEL.estimate_test_prior(X), metrics.f1(Y, flagged, Scenario(0.3), **HOW)
    for text in map(str, figures):
        assert "random sample" in " ".join(text.split())
        assert "plan_audit" in text


def test_an_impossible_figure_is_refused_and_blames_the_marks_too():
    with pytest.raises(pucvx.InputError, match="marks are biased"):
        linear().fit(X, TRUTH & (X[:, 0] > 2)).report()


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("y", lambda X, y, shuffled: MODEL.review(X, shuffled(y), 5)),
        ("y", lambda X, y, shuffled: MODEL.score(X, shuffled(y))),
        ("y", lambda X, y, shuffled: pucvx.plot.prior_sensitivity(MODEL, X, shuffled(y))),
        ("sample_weight", lambda X, y, shuffled: MODEL.score(X, y, shuffled(1 + y))),
        (
            "sample_weight",
            lambda X, y, shuffled: pucvx.PUData.from_labels(
                X, y, sample_weight=shuffled(1 + y), sampling="two_sample"
            ),
        ),
        ("groups", lambda X, y, shuffled: linear().fit(X, y, groups=shuffled(X[1].round(1)))),
        ("propensity", lambda X, y, shuffled: linear().fit(X, y, propensity=shuffled(0.4 + 0 * y))),
        (
            "y_pred",
            lambda X, y, shuffled: metrics.recall(y, shuffled(X[0] > 1), Scenario(0.3), **HOW),
        ),
        ("y_score", lambda X, y, shuffled: metrics.auc(y, shuffled(X[0]), Scenario(0.3), **HOW)),
    ],
)
def test_an_index_in_another_order_is_refused_wherever_rows_are_paired(name, use):
    with pytest.raises(pucvx.InputError, match=f"and {name} do not have the same index"):
        use(pd.DataFrame(X), pd.Series(Y), lambda column: column[::-1])


def test_score_takes_what_fit_takes():
    """The risk of a rule that flags nothing is the prior, once U is free of the known negatives."""
    data = POPULATION.sample(2000, 4000, 0.3, random_state=0)
    negatives = np.random.default_rng(0).normal(size=(3000, 3))
    rows, at = np.vstack([data.positive, data.unlabeled, negatives]), np.arange(9000)
    model = linear(sampling="two_sample").fit(rows, at < 2000, known_negative=at >= 6000)
    fresh, truth = POPULATION.sample_labeled(50_000, 0.3, random_state=1)
    risk = np.mean(model.predict(fresh) != (truth == 1))
    assert -model.score(rows, at < 2000, known_negative=at >= 6000) == pytest.approx(
        risk, abs=0.015
    )
    assert -model.score(rows, at < 2000) < risk - 0.03


def test_copies_of_a_mark_share_a_fold_and_count_once():
    once = MODEL.report().recall
    index = np.append(np.repeat(np.flatnonzero(Y), 4), np.flatnonzero(~Y))
    copied = linear(sampling="two_sample").fit(X[index], Y[index])
    folds = copied._fit.held_out.fold[: 4 * Y.sum()].reshape(-1, 4)
    assert (folds == folds[:, :1]).all()
    assert 0.85 * width(once) < width(copied.report().recall) < 1.5 * binomial_width(0.5, Y.sum())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_equal_rows_are_copies_only_if_chance_cannot_explain_them(form):
    rng, y = np.random.default_rng(0), np.arange(600) < 100

    def groups(table):
        rows = PUData.read(y, "two_sample", None, None, form(1.0 * table))
        return copies_as_groups(rows, 5).sampling.groups

    assert groups(rng.random((600, 7)) < 0.5) is None
    table = rng.random((600, 60)) < 0.2
    assert groups(table) is None
    table[[1, 599]] = table[0]
    assert np.flatnonzero(groups(table) == groups(table)[0]).tolist() == [0, 1, 599]
    assert len(set(groups(table))) == 598


def test_a_short_list_of_sure_hits_has_a_useful_interval_that_holds():
    lows, covered = [], []
    for seed in range(20):
        rows, y, truth, _ = draw("single_sample", 4000, 0.3, seed)
        rows[:, 0] += 1.5 * truth * (seed % 2)
        review = linear().fit(rows, y).review(rows, y, 10)
        low, high = review.expected_hits.interval
        lows.append(low)
        covered.append(low <= truth[review.rows].sum() <= high)
    assert all(covered)
    assert min(lows[1::2]) >= 5


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
@pytest.mark.parametrize(
    ("column", "change"),
    [
        (lambda r: (r.random(2000) < 0.1) * r.uniform(50, 150, 2000), lambda c: 2 * c),
        (lambda r: np.where(r.random(2000) < 0.1, r.normal(size=2000), np.nan), lambda c: c + 1),
        (
            lambda r: [f"shop {n}" for n in r.integers(30, size=2000)],
            lambda c: c.mask(c.index < 40, "new"),
        ),
        (
            lambda r: [f"shop {n}" for n in r.zipf(1.5, 2000)],
            lambda c: c.mask(c.index < 150, "new"),
        ),
    ],
    ids=["mostly zero", "mostly missing", "a new level", "a new level among many rare ones"],
)
def test_drift_hides_neither_in_a_mostly_empty_column_nor_in_a_new_level(column, change):
    def table(seed):
        rows, y, _, _ = draw("single_sample", 2000, 0.3, seed)
        return pd.DataFrame({"a": rows[:, 0], "c": column(np.random.default_rng(seed))}), y

    alarms, named = [], []
    for seed in range(20):
        model, batch = linear().fit(*table(seed)), table(seed + 100)[0]
        alarms.append(model.check_drift(batch).drifted)
        named.append(model.check_drift(batch.assign(c=change(batch["c"]))).columns == ["c"])
    assert np.mean(alarms) <= 0.1
    assert np.mean(named) >= 0.9
