"""Figures from checked rows, against a known population whose marks miss one kind of positive."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special, stats
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score, roc_auc_score

import pucvx
from pucvx import Checks, Scenario, metrics
from pucvx.checks.hits import Scored
from pucvx.evaluation.logistic import Logistic
from pucvx.evaluation.shares import NONE, Share
from pucvx.evaluation.verdicts import VerifiedRates
from pucvx.tuning import split

from ..intervals import Tally, binomial_width, covers
from ..populations import biased

pytestmark = pytest.mark.filterwarnings("ignore:The audit suggests")
X_TEST, _, TRUTH_TEST = biased(20_000, 10**6)


def sampled(setting, n, seed):
    """Return rows, marks, true labels, and how they were sampled."""
    X, y, truth = biased(n, seed)
    rng, how = np.random.default_rng([seed, 1]), {}
    if setting == "two_sample":
        others, marks, _ = biased(n, seed + 10**5)
        X, y = np.vstack([X, others[marks]]), np.arange(n + marks.sum()) >= n
        truth = np.append(truth, y[n:])
    if setting == "weighted":
        how["sample_weight"] = np.where(X[:, 1] > 0.5, 3.0 * (rng.random(n) < 1 / 3), 1)
    if setting == "groups":
        how["groups"] = groups = np.arange(n) // 4
        X, y, truth = X[groups], y[groups], truth[groups]
    return X, y, truth, how


def drawn(X, y, truth, seed, chance=0.12):
    """Return checks whose chances rise with the first column, as they would by the marks."""
    chances = chance * (0.5 + special.expit(X[:, 0])) * ~y
    is_drawn = np.random.default_rng([seed, 2]).random(len(y)) < chances
    return Checks.of(np.where(is_drawn, truth, np.nan), chances)


def linear(setting="single_sample", **settings):
    sampling = setting if setting == "two_sample" else "single_sample"
    return pucvx.RiskClassifier("auto", loss="squared", lam=1e-3, sampling=sampling, **settings)


def exact(model):
    """Return the rates and the AUC of a linear classifier on the population."""
    coef, intercept = model.coef_[0], model.intercept_[0]
    gaps, spread = 2.5 * coef[:2], np.linalg.norm(coef)
    hit, alarm = (
        stats.norm.cdf((intercept + gaps) / spread).mean(),
        stats.norm.cdf(intercept / spread),
    )
    precision = 0.3 * hit / (0.3 * hit + 0.7 * alarm)
    auc = stats.norm.cdf(gaps / spread / np.sqrt(2)).mean()
    return {"recall": hit, "false_positive_rate": alarm, "precision": precision, "auc": auc}


@pytest.mark.parametrize("setting", ["single_sample", "two_sample", "weighted", "groups"])
def test_every_figure_holds_under_biased_marks(setting):
    tally, promised = Tally(), []
    for seed in range(60):
        X, y, truth, how = sampled(setting, 2000, seed)
        checks = drawn(X, y, truth, seed)
        model = linear(setting).fit(X, y, checks=checks, **how)
        report, review = model.report(), model.review(X, y, 40, checks=checks)
        for name, rate in exact(model).items():
            tally.add(name, getattr(report, name), rate)
        left = (truth & ~y & (how.get("sample_weight", 1) > 0)).copy()
        left[checks.to_frame()["row"]] = False
        batch = biased(500, seed + 1000, prior=0.1)[0]
        tally.add("prior", report.train_prior, 0.3)
        tally.add("remaining", report.remaining, left.sum())
        tally.add("hits", review.expected_hits, truth[review.rows].sum())
        tally.add("test prior", model.estimate_test_prior(batch), 0.1)
        floored = exact(model.retarget(recall=0.8, confidence=0.95))
        capped = exact(model.retarget(false_positive_rate=0.1, confidence=0.95))
        promised.append((floored["recall"], capped["false_positive_rate"]))
    recall, alarms = np.transpose(promised)
    covered = tally.coverage
    covered["floor"], covered["cap"] = np.mean(recall >= 0.8), np.mean(alarms <= 0.1)
    assert covered.min() >= 0.88, covered
    assert covered.mean() >= 0.94
    assert recall.mean() < 0.94
    assert alarms.mean() > 0.1 - 4 * alarms.std()  # flagging nothing would keep the cap too
    assert abs(tally.bias["prior"]) <= 0.012
    assert tally.width["recall"] < 0.3
    tally.assert_narrow(1.6)


def test_hits_hold_if_the_audit_has_taken_another_kind_of_row_than_is_listed():
    """Two kinds of row share the top scores. The audit takes most of the worse kind."""
    by_the_guess, without = Tally(), Tally()
    for seed in range(100):
        rng = np.random.default_rng(seed)
        kind = np.repeat([0, 1, 2], [1800, 50, 70])
        scores = rng.normal(4 * (kind > 0))
        guess = rng.normal(np.array([0, 4, 0.5])[kind])
        truth = rng.random(len(kind)) < np.array([0.04, 0.5, 0.9])[kind]
        checked = rng.random(len(kind)) < np.array([0.08, 0.8, 0.08])[kind]
        verdicts = Scored(1.0 * truth[checked], guess[checked], scores[checked])
        rows, everyone = np.argsort(np.where(checked, np.inf, -scores))[:60], kind >= 0
        for tally, each in (by_the_guess, guess), (without, None):
            tally.add("hits", verdicts.hits(rows, scores, everyone, each)[1], truth[rows].sum())
    assert without.coverage["hits"] < 0.7 < 0.92 < by_the_guess.coverage["hits"]
    by_the_guess.assert_narrow(3.4)  # wide, but the whole range of 60 rows is 3.7


def test_without_checks_the_true_prior_is_refuted_and_the_same_floor_fails():
    X, y, _ = biased(2000, 0)
    with pytest.raises(pucvx.InputError, match="marks are biased"):
        linear(assume_random=True).set_params(train_prior=0.3).fit(X, y)
    model = linear(assume_random=True).set_params(train_prior=0.18).fit(X, y)
    model = model.retarget(recall=0.8, confidence=0.95)
    assert exact(model)["recall"] < 0.6


@pytest.mark.parametrize("n_unsettled", [0, 15])
def test_the_metrics_cover_and_are_unbiased(n_unsettled):
    """The rows that stay unsettled are all positives that the rule misses."""
    truths = exact(type("Rule", (), {"coef_": np.array([[1, 0.3, 0]]), "intercept_": [-1.0]}))
    tally = Tally()
    for seed in range(400):
        X, y, truth = biased(3000, seed)
        scores, is_drawn = (
            X @ [1, 0.3, 0] - 1,
            ~y & (np.random.default_rng([seed, 3]).random(3000) < 0.1),
        )
        verdicts = np.where(is_drawn, truth.astype(str), "")
        verdicts[np.flatnonzero(is_drawn & truth & (scores < 0))[:n_unsettled]] = "?"
        known = {"sampling": "single_sample", "checks": Checks.of(verdicts, 0.1)}
        for name, rate in truths.items():
            output = scores if name == "auc" else scores > 0
            tally.add(name, getattr(metrics, name)(y, output, Scenario(0.5), **known), rate)
    assert tally.coverage.min() >= 0.92
    assert n_unsettled or tally.bias.abs().max() < 0.01
    tally.assert_narrow(1.6 if n_unsettled else 1.3)


@pytest.mark.parametrize("sampling", ["single_sample", "two_sample"])
def test_with_every_row_checked_the_metrics_are_the_plain_ones(sampling):
    X, y, truth, _ = sampled(sampling, 400, 0)
    weight, scores = np.random.default_rng(0).uniform(1, 3, len(y)), X[:, 0].round(1)
    checks, inside = Checks.of(np.where(y, np.nan, truth), 1.0), ~y | (sampling != "two_sample")
    known = {"sampling": sampling, "checks": checks, "sample_weight": weight}
    pairs = {"accuracy": accuracy_score, "f1": f1_score, "auc": roc_auc_score}
    for name, plain in (pairs | {"precision": precision_score, "recall": recall_score}).items():
        output = scores if name == "auc" else scores > 1
        expected = plain(truth[inside], output[inside], sample_weight=weight[inside])
        assert getattr(metrics, name)(y, output, Scenario(0.5), **known) == pytest.approx(expected)
    data = pucvx.PUData.from_labels(X, y, **known)
    prior = np.average(truth[inside], weights=weight[inside])
    assert pucvx.estimate_train_prior(data) == pytest.approx(prior, rel=1e-12)
    fitted = linear(sampling).fit(X, y, checks=checks)
    assert fitted.report().remaining.interval == (0, 0)
    flagged = fitted.predict(X)
    assert fitted.score(X, y, checks=checks) == pytest.approx(-(flagged != truth)[inside].mean())


def test_the_positives_of_pudata_are_a_sample_of_all_positives():
    X, y, truth = biased(20_000, 0)
    data = pucvx.PUData.from_labels(X, y, sampling="single_sample", checks=drawn(X, y, truth, 0))
    assert data.positive_weight @ data.positive == pytest.approx([1.25, 1.25, 0], abs=0.12)
    solution = pucvx.risk_problem(data, Scenario(0.3), loss="logistic").solve()
    assert solution.coef[1] == pytest.approx(solution.coef[0], rel=0.3)
    promised = solution.retarget(recall=0.8, confidence=0.99, on=data)
    assert 0.8 < (promised.predict(X_TEST[TRUTH_TEST]) == 1).mean() < 0.88


def test_finds_without_chances_join_the_risk_but_no_measurement():
    X, y, truth = biased(600, 0)
    checks = Checks.of(np.where(~y & (X[:, 1] > 2), truth, np.nan))
    plain, taught = (
        pucvx.PUData.from_labels(X, y, sampling="single_sample", checks=c) for c in (None, checks)
    )
    assert len(taught.positive) == len(plain.positive) + (truth & ~y & (X[:, 1] > 2)).sum()
    solution = pucvx.risk_problem(plain, Scenario(0.3), loss="squared").solve()
    first, second = (solution.retarget(recall=0.8, on=data).predict(X) for data in (plain, taught))
    assert (first == second).all()


def test_rounds_that_explore_keep_the_count_of_those_that_remain_true():
    errors, tally = [], Tally()
    for seed in range(30):
        X, y, truth = biased(1500, seed)
        checks, model = drawn(X, y, truth, seed, 0.06), linear(random_state=seed)
        for _ in range(3):
            review = model.fit(X, y, checks=checks).review(X, y, 60, checks=checks, explore=0.5)
            assert not (y[review.rows] | np.isin(review.rows, checks.to_frame()["row"])).any()
            checks += review.record(truth[review.rows])
        remaining = model.fit(X, y, checks=checks).report().remaining
        left = (truth & ~y).sum() - checks.to_frame()["verdict"].sum()
        errors.append((remaining - left) / remaining.standard_error)
        tally.add("remaining", remaining, left)
    assert tally.coverage["remaining"] >= 0.9
    tally.assert_narrow(1.6)
    assert abs(np.mean(errors)) < 0.4
    assert 0.6 < np.std(errors) < 1.3


def test_a_table_too_large_to_validate_whole_keeps_every_check(monkeypatch):
    X, y, truth = biased(6000, 0)
    checks = drawn(X, y, truth, 0, 0.05)
    whole = linear().fit(X, y, checks=checks).report()
    monkeypatch.setattr(split, "_TUNING_ROWS", 600)
    monkeypatch.setattr(split, "_VALIDATION_ROWS", 1500)
    part = linear().fit(X, y, checks=checks).report()
    assert part.train_prior == whole.train_prior
    assert part.remaining == pytest.approx(whole.remaining, rel=0.1)
    assert part.recall == pytest.approx(whole.recall, abs=0.03)
    assert np.ptp(part.recall.interval) == pytest.approx(np.ptp(whole.recall.interval), rel=0.25)


def test_the_report_says_where_the_marks_are_biased_and_seldom_cries_wolf():
    X, y, truth = biased(2000, 0)
    frame = pd.DataFrame(X, columns=["size", "<age>", "noise"])
    report = linear().fit(frame, y, checks=drawn(X, y, truth, 0)).report()
    text = " ".join(str(report).split())
    assert "strongly biased" in text
    assert "where '<age>' is above" in text
    assert "noise" not in text
    assert "random sample of all positives" not in text
    assert "&lt;age&gt;" in report._repr_html_()
    alarms = []
    for seed in range(40):
        X, _, truth = biased(1500, seed)
        y = truth & (np.arange(1500) % 3 == 0)
        alarms.append(
            "no bias shows"
            not in " ".join(
                str(linear().fit(X, y, checks=drawn(X, y, truth, seed)).report()).split()
            )
        )
    assert np.mean(alarms) <= 0.1


def test_a_given_prior_is_held_against_the_checks():
    X, y, truth = biased(2000, 0)
    model, checks = linear(), drawn(X, y, truth, 0)
    with pytest.raises(pucvx.InputError, match=r"train_prior is 0\.15, but the checks put it"):
        model.set_params(train_prior=0.15).fit(X, y, checks=checks)
    model.set_params(train_prior=0.23).fit(X, y, checks=checks)
    precision, n_checked = (
        exact(model)["precision"],
        model.predict(X)[checks.to_frame()["row"]].sum(),
    )
    assert covers(model.report().precision, precision, within=2 * binomial_width(0.5, n_checked))


@pytest.mark.parametrize(
    "estimator",
    [
        pucvx.PUClassifier(0.3, cv=3),
        pucvx.RiskClassifier(0.3, cv=3),
        pucvx.RatioClassifier(0.3, constraint="unconstrained", cv=3),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.parametrize("sampling", ["single_sample", "two_sample"])
def test_checks_teach_the_kind_of_positive_that_no_mark_shows(estimator, sampling, tmp_path):
    rows, labels, areas = X_TEST[:3000], TRUTH_TEST[:3000], []
    for seed in 1, 2, 3:  # in one audit, a few heavy finds can mislead the choice of a width
        X, y, truth, _ = sampled(sampling, 1000, seed)
        checks = drawn(X, y, truth, seed, 0.2)
        model = estimator.set_params(sampling=sampling).fit(X, y, checks=checks)
        scores = model.decision_function(rows)
        areas.append(roc_auc_score(labels, scores))
    # The first column alone, which is all that the marks show, gives 0.73, and the best rule 0.93.
    assert np.median(areas) > 0.87
    assert model.solution_.status == "optimal"
    assert np.ptp(model.explain(rows[:50]).sum(axis=1) - scores[:50]) < 1e-6
    assert model.feature_importances_.argmin() == 2
    pucvx.save(model, tmp_path / "model")
    assert (pucvx.load(tmp_path / "model").decision_function(rows) == scores).all()
    if isinstance(model, pucvx.PUClassifier):
        chances = model.predict_proba(rows)[:, 1]
        assert chances.mean() == pytest.approx(labels.mean(), abs=0.03)
        assert labels[chances > 0.7].mean() == pytest.approx(
            chances[chances > 0.7].mean(), abs=0.08
        )


def test_verdicts_without_chances_teach_too_and_text_stays_sparse():
    rng = np.random.default_rng(0)
    topic = rng.choice(3, 800, p=[0.7, 0.15, 0.15])
    words = np.column_stack([rng.integers(3000, size=(800, 10)), rng.integers(5, size=(800, 3))])
    words[:, 10:] += 5 * topic[:, None]
    X = sparse.csr_array(
        (np.ones(words.size), (np.repeat(range(800), 13), words.ravel())), (800, 3000)
    )
    y = (topic == 1) & (rng.random(800) < 0.5)
    checks = Checks.of(np.where(~y & (np.arange(800) < 150), topic > 0, np.nan))
    model = pucvx.PUClassifier(0.3, sampling="single_sample", cv=3).fit(X, y, checks=checks)
    listed = model.review(X, y, 100, checks=checks).rows
    assert (topic[listed] > 0).mean() > 0.95
    assert (topic[listed] == 2).mean() > 0.3
    assert sparse.issparse(model.explain(X[:5]))


def test_the_small_logistic_fit_from_a_far_offset_and_its_evidence():
    rng = np.random.default_rng(0)
    X, y, spread = np.ones((200, 1)), 1.0 * (rng.random(200) < 0.7), np.array([5.0])
    offset = rng.normal(-12, 1, 200)

    def log_joint(b):
        return stats.bernoulli.logpmf(y, special.expit(offset + b)).sum() + stats.norm.logpdf(
            b, 0, 5
        )

    fit, grid = Logistic.of(X, y, spread, offset), np.linspace(10, 16, 601)
    best = optimize.minimize_scalar(lambda b: -log_joint(b), bounds=(10, 16)).x
    assert fit.coef[0] == pytest.approx(best, abs=1e-3)
    integral = special.logsumexp([*map(log_joint, grid)]) + np.log(0.01)
    assert fit.evidence == pytest.approx(integral, abs=0.01)


def test_the_plot_of_progress_shows_the_finds_and_those_that_remain():
    X, y, truth = biased(1500, 0)
    first = drawn(X, y, truth, 0)
    review = linear().fit(X, y, checks=first).review(X, y, 60, checks=first)
    checks = first + review.record(truth[review.rows])
    model, frame = linear().fit(X, y, checks=checks), checks.to_frame()
    ax = pucvx.plot.progress(model)
    assert ax.lines[0].get_xydata()[-1].tolist() == [len(frame), frame["verdict"].sum()]
    band = ax.collections[0].get_paths()[0].vertices
    ends = band[band[:, 0] == len(frame), 1] - frame["verdict"].sum()
    assert (ends.min(), ends.max()) == model.report().remaining.interval
    with pytest.raises(pucvx.InputError, match="fitted with checks"):
        pucvx.plot.progress(linear().set_params(train_prior=0.3).fit(X, y))


@pytest.mark.parametrize("explore", [-0.1, 20, "some"])
def test_explore_is_a_share(explore):
    X, y, _ = biased(300, 0)
    with pytest.raises(pucvx.InputError, match="explore"):
        linear().set_params(train_prior=0.3).fit(X, y).review(X, y, 5, explore=explore)


@pytest.mark.parametrize("finds", [2, 4, 12])
def test_a_threshold_at_the_last_find_has_the_recall_of_an_order_statistic(finds):
    """The share of positives above the lowest of k random ones follows Beta(k, 1)."""
    half, above, below = Share(0.5, 0, np.inf), Share(finds / 2000, 0, 2000), Share(0, 0, 2000)
    rates = VerifiedRates((NONE, NONE, half, above, below), pucvx.Scenario(0.01))
    low = rates.cut_at_a_find().recall().estimate().interval[0]
    assert low == pytest.approx(0.025 ** (1 / finds), abs=0.01)
    assert rates.recall().estimate().interval[0] > low + 0.02
