"""Reports, review lists and operating points, against exact rates of a known population."""

import sys
import warnings
from contextlib import nullcontext

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import pucvx
from pucvx import Estimate, InputError, PUData, RiskClassifier, Scenario

from ..intervals import Tally, binomial_width, covers
from ..populations import POPULATION, SETTINGS, draw, fitted, true_rates

X, Y, TRUTH, HOW = draw("single_sample", 1500, 0.3, 0)
NEW = POPULATION.sample_labeled(20_000, 0.3, random_state=1)
POINTS = {"recall": 0.8, "alert_rate": 0.2, "false_positive_rate": 0.15}


def linear(*priors, loss="logistic"):
    return RiskClassifier(*priors, loss=loss, lam=1e-3, cv=3, sampling="two_sample")


@pytest.fixture(scope="module")
def model():
    return fitted(linear(0.3), X, Y, HOW)


@pytest.fixture(scope="module", params=SETTINGS)
def runs(request):
    draws = [draw(request.param, 1200, 0.3, seed) for seed in range(80)]
    return [(fitted(linear(0.3), X, y, how), X, y, truth) for X, y, truth, how in draws]


@pytest.mark.parametrize(
    "priors", [{}, {"train_prior": Estimate.between(0.29, 0.4), "test_prior": 0.1}]
)
def test_reports_cover(runs, priors):
    tally = Tally()
    for model, *_ in runs:
        moved = model.retarget(**priors, recall=0.7 if priors else None)
        report, truths = moved.report(), true_rates(moved, priors.get("test_prior", 0.3))
        for name, truth in truths.items():
            tally.add(name, getattr(report, name), truth)
    assert tally.coverage.min() >= 0.88
    assert tally.coverage.mean() >= 0.93
    tally.assert_narrow(2.5 if priors else 1.5)  # a doubtful prior adds its own range


@pytest.mark.parametrize("name", POINTS)
def test_operating_points_are_aimed_at_or_met(runs, name):
    rate, side = POINTS[name], 1 if name == "recall" else -1
    aimed, sure = (
        np.array(
            [true_rates(m.retarget(**{name: rate}, confidence=level), 0.3)[name] for m, *_ in runs]
        )
        for level in (None, 0.95)
    )
    assert aimed.mean() == pytest.approx(rate, abs=3 * aimed.std() / np.sqrt(len(runs)))
    assert np.mean(side * (sure - rate) >= 0) >= 0.92
    assert abs(sure.mean() - rate) < 0.13


def test_review_lists_hold_what_they_promise(runs):
    tally, hits = Tally(), []
    for seed, (model, *_) in enumerate(runs):
        X, y, truth, _ = draw(model.sampling, 1200, 0.3, seed)
        review = model.review(X, y, 150)
        assert not y[review.rows].any()
        hits.append(truth[review.rows].sum())
        tally.add("hits", review.expected_hits, hits[-1])
    assert tally.coverage["hits"] >= 0.93
    assert abs(tally.bias["hits"]) <= 0.1 * np.mean(hits)
    tally.assert_narrow(2)


def test_a_review_allows_for_its_rows_being_unmarked():
    """Marking has taken 70% of the positives, so the rest are positive less often."""
    rows, y, truth, how = draw("single_sample", 40_000, 0.3, 0, marked=0.7)
    model = fitted(linear(0.3), rows, y, how)
    review = model.review(rows, y, 12_000)
    bands = np.split(np.array([review.probabilities, truth[review.rows]]), 4, axis=1)
    for claimed, found in bands:
        assert claimed.mean() == pytest.approx(found.mean(), abs=0.03)
    assert model.predict_proba(rows[review.rows])[:, 1].mean() > truth[review.rows].mean() + 0.15


def test_a_review_lists_the_highest_unmarked_scores(model):
    review = model.review(X, Y, 200)
    scores = np.where(Y, -np.inf, model.decision_function(X))
    assert np.array_equal(review.rows, np.argsort(-scores)[:200])
    assert review.expected_hits.value == pytest.approx(review.probabilities.sum())
    vague = model.retarget(train_prior=Estimate.between(0.2, 0.4)).review(X, Y, 200).expected_hits
    assert vague.interval[0] < 0.7 * review.expected_hits.interval[0]

    batch, truth = POPULATION.sample_labeled(3000, 0.1, random_state=2)
    review = model.retarget(test_prior=0.1).review(batch, np.zeros(3000, dtype=bool), 300)
    assert covers(review.expected_hits, (truth[review.rows] == 1).sum(), within=300 / 2)
    for y, k, message in [(Y, 1500, "Lower k"), (Y, 0, "k must"), (Y + 1, 5, "as in fit")]:
        with pytest.raises(InputError, match=message):
            model.review(X, y, k)


@pytest.mark.parametrize(
    "estimator",
    [
        pucvx.PUClassifier(0.3, cv=3, sampling="two_sample"),
        RiskClassifier(0.3, lam=0.01, sampling="two_sample"),
        pucvx.RatioClassifier(
            0.3,
            direction="u/p",
            constraint="unconstrained",
            width=2,
            lam=0.01,
            sampling="two_sample",
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_estimator_decides_with_any_labels_and_after_loading(estimator, tmp_path):
    y = np.where(Y, "fraud", "unknown")
    model = fitted(estimator.set_params(pos_label="fraud"), X, y, HOW)
    pucvx.save(model.retarget(recall=0.8, confidence=0.95), tmp_path / "model")
    loaded = pucvx.load(tmp_path / "model")
    recall = np.mean(loaded.predict(NEW[0][NEW[1] == 1]) == "fraud")
    assert 0.8 <= recall < 0.92
    assert covers(loaded.report().recall, recall, within=1.5 * binomial_width(recall, Y.sum()))
    assert "recall=0.8" in str(loaded.report())
    budget = loaded.retarget(alert_rate=0.1, train_prior=0.25)
    assert np.mean(budget.predict(NEW[0]) == "fraud") == pytest.approx(0.1, abs=0.02)
    review = loaded.review(X, y, 200)
    assert covers(review.expected_hits, TRUTH[review.rows].sum(), within=200 / 2)
    assert (np.diff(review.probabilities) <= 1e-12).all()


def test_held_out_rows_do_not_shape_the_kernel_that_scores_them():
    """No column tells anything, so whatever the held-out scores show has leaked into them."""
    areas = []
    for seed in range(4):
        X = np.random.default_rng(seed).random((600, 60)) < 0.1
        with warnings.catch_warnings(action="ignore"):
            model = pucvx.PUClassifier(0.1, cv=3, sampling="two_sample").fit(X, np.arange(600) < 40)
            areas.append(model.report().auc.value)
    assert np.mean(areas) < 0.56


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
def test_a_hinge_that_ranks_by_rounding_claims_no_precise_auc():
    X, y, _, how = draw("single_sample", 4000, 0.03, 0)
    model = fitted(
        RiskClassifier(0.03, loss="double_hinge", lam=10, sampling="two_sample"), X, y, how
    )
    assert np.ptp(model.decision_function(X)) < 0.05
    low, high = model.report().auc.interval
    assert high - low > 0.4


def test_many_rows_are_scored_beyond_those_tuned_on():
    X, y, _, how = draw("single_sample", 60_000, 0.3, 0)
    model = fitted(linear(0.3), X, y, how)
    report = model.report()
    assert f"{y.sum():,} of them marked" in str(report)
    for name, truth in true_rates(model, 0.3).items():
        assert getattr(report, name).value == pytest.approx(truth, abs=0.02)


def test_a_new_training_prior_needs_no_refit():
    """The ratio does not depend on the prior, so the exact ratio gives the Bayes classifier."""
    population = pucvx.theory.FinitePopulation([0.5, 0.3, 0.15, 0.05], [0.05, 0.15, 0.3, 0.5])
    data, points = population.data(0.3), population.points
    free = {"basis": "linear", "constraint": "unconstrained"}
    for solve in (
        lambda s: pucvx.risk_problem(data, s, loss="logistic", lam=1e-9).solve(),
        lambda s: pucvx.risk_problem(data, s, loss="squared", lam=1e-9).solve(),
        lambda s: pucvx.ratio_problem(data, s, lam=1e-9, **free).solve(),
        lambda s: pucvx.ratio_problem(data, s, lam=1e-9, direction="u/p", **free).solve(),
    ):
        moved = solve(Scenario(0.35)).retarget(train_prior=0.3)
        expected = population.posterior(points, 0.3)
        assert moved.scenario == Scenario(0.3)
        np.testing.assert_allclose(moved.posterior(points), expected, atol=1e-4)
        assert np.array_equal(moved.predict(points) == 1, expected > 0.5)
        assert (moved.retarget(train_prior=0.01).predict(points) == -1).all()


def test_what_retarget_omits_is_kept(model):
    budget = model.retarget(alert_rate=0.1)
    assert budget.retarget(test_prior=0.6).report().alert_rate.value == pytest.approx(0.1, abs=0.01)
    assert np.array_equal(budget.retarget(cost_fn=1).predict(X), model.predict(X))
    assert model.retarget(train_prior=0.2).scenario_ == Scenario(0.2)
    moved = model.retarget(test_prior=0.3).retarget(train_prior=0.2)
    assert (moved.scenario_, moved.train_prior_) == (Scenario(0.2, 0.3), 0.2)
    assert (model.train_prior, model.train_prior_, model.test_prior) == (0.3, 0.3, None)


def test_a_predictor_meets_a_rate_on_held_out_rows():
    data, held = (POPULATION.sample(100, 400, 0.3, random_state=seed) for seed in (0, 1))
    solution = pucvx.risk_problem(data, Scenario(0.3)).solve()
    moved = solution.retarget(recall=0.8, confidence=0.95, on=held)
    # The j-th lowest score is a threshold with the confidence P(Binomial(n, 0.2) >= j).
    lowest = max(j for j in range(1, 100) if stats.binom.sf(j - 1, 100, 0.2) >= 0.95)
    assert (moved.predict(held.positive) == -1).sum() == lowest - 1
    assert np.array_equal(moved.retarget(test_prior=0.5).predict(X), moved.predict(X))
    for arguments, message in [
        ({"recall": 0.8}, "on=PUData"),
        ({"recall": 0.8, "on": X}, "on must be a PUData"),
        ({"test_prior": 0.5}, "needs a density ratio"),
    ]:
        with pytest.raises(InputError, match=message):
            solution.retarget(**arguments)
    for count in (13, 14):  # 0.8¹⁴ is the first power below 0.05
        few = PUData(held.positive[:count], held.unlabeled)
        with pytest.raises(InputError, match="least 14 held") if count < 14 else nullcontext():
            solution.retarget(recall=0.8, confidence=0.95, on=few)
    with pytest.raises(InputError, match="least 2,995 held-out unmarked rows"):
        solution.retarget(alert_rate=0.001, confidence=0.95, on=held)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"recall": 0.8, "alert_rate": 0.1}, "Keep one"),
        ({"confidence": 0.9}, "needs a rate"),
        ({"recall": 0.8, "confidence": 0.05}, "Did you mean 0.95"),
        ({"recall": 80}, "pass 0.8"),
        ({"recall": 0.999, "confidence": 0.95}, "at least 2,995 held-out marked"),
        ({"train_prior": 0.05}, "below the marked share"),
    ],
)
def test_bad_requests_are_named(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.retarget(**arguments)


def test_a_prior_that_the_marks_refute_is_refused(model):
    with pytest.raises(InputError, match=r"0\.7 is refuted"):
        model.retarget(train_prior=0.7)
    with pytest.raises(InputError, match=r"0\.7 is refuted"):
        fitted(linear(0.7), X, Y, HOW)


def test_a_report_shows_its_figures_and_its_plot(model, monkeypatch):
    report = model.report()
    for text in (str(report), report._repr_html_()):
        assert f"{report.precision.value:.3f}" in text
        assert "random sample of all positives" in text
    assert max(map(len, str(report).splitlines())) <= 88
    assert "<img" in report._repr_html_()
    precision, recall, own = report.plot(ax=Figure().subplots()).lines
    for line, estimate in ((precision, report.precision), (recall, report.recall)):
        drawn = np.interp(own.get_xdata()[0], *line.get_data())
        assert drawn == pytest.approx(estimate.value, abs=0.03)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "There is no plot" in report._repr_html_()
