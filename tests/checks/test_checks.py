"""Checked rows as a value: how verdicts are read, added up, cut, saved and matched with a table."""

import io
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_array
from sklearn.model_selection import GridSearchCV, KFold, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pucvx
from pucvx import Checks, InputError, metrics
from pucvx.checks.history import History
from pucvx.features.maps import LinearMap
from pucvx.tuning.learning import Lessons

from ..intervals import binomial_width, covers
from ..populations import biased

ARRAY, Y, TRUTH = biased(900, 0)
X = pd.DataFrame(ARRAY, [f"case {i}" for i in range(900)][::-1], list("abc"))
HOW = {"sampling": "single_sample"}
AUDIT = pucvx.plan_audit(X, Y, 120, **HOW)
VERDICTS = TRUTH[AUDIT.rows]
CHECKS = AUDIT.record(VERDICTS)
KEYED = pd.Series(VERDICTS, X.index[AUDIT.rows])


def model():
    return pucvx.RiskClassifier("auto", loss="logistic", lam=1e-3, **HOW)


def outcome(checks, X=X, y=Y, **settings):
    fitted = model().set_params(**settings).fit(X, y, checks=checks)
    report = fitted.report()
    return fitted.solution_.objective, report.train_prior, report.recall, report.remaining


FITTED = model().fit(X, Y, checks=CHECKS)
REVIEW = FITTED.review(X, Y, 40, checks=CHECKS, explore=0.25)
LATER = REVIEW.record(TRUTH[REVIEW.rows])


def same(first, second):
    return first.to_frame().equals(second.to_frame())


@pytest.mark.parametrize(
    "labels",
    [
        VERDICTS.tolist(),
        1.0 * VERDICTS,
        np.where(VERDICTS, " Yes", "NO"),
        np.where(VERDICTS, "TRUE", "0"),
        pd.array(VERDICTS, "boolean"),
        KEYED.sample(frac=1, random_state=0),
        KEYED.to_frame(),
        KEYED.astype("category"),
        pd.Series(TRUTH)[AUDIT.rows[::-1]],
        pd.Series(TRUTH, X.index).sort_index(),
    ],
)
def test_verdicts_come_as_people_keep_them(labels):
    frame = AUDIT.record(labels).to_frame()
    assert frame["verdict"].to_dict() == KEYED.to_dict()
    assert frame["row"].tolist() == AUDIT.rows.tolist()


@pytest.mark.parametrize("labels", [("unknown", "fraud"), (-1, 1), (1, 2), (2, 1), (True, False)])
def test_verdicts_may_be_the_labels_of_y(labels):
    y, truth = (np.array(labels)[1 * each] for each in (Y, TRUTH))
    audit = pucvx.plan_audit(X, y, 120, pos_label=labels[1], **HOW)
    assert same(audit.record(VERDICTS), CHECKS)
    if labels != (True, False):  # booleans always say whether a row is positive
        assert same(audit.record(truth[audit.rows]), CHECKS)
        own = pd.Series(truth, X.index).where(X.index.isin(KEYED.index))
        plain = Checks.of(KEYED.reindex(X.index))
        settings = {"train_prior": 0.2, "assume_random": True}
        found = outcome(Checks.of(own), y=y, pos_label=labels[1], **settings)
        assert found == outcome(plain, **settings)


@pytest.mark.parametrize(
    "index", [pd.date_range("2020", periods=900), np.arange(900.0) + 5, np.arange(900) / 7]
)
def test_any_index_survives_a_spreadsheet_and_a_strange_one_is_named(index):
    audit = pucvx.plan_audit(X.set_axis(index), Y, 120, **HOW)
    sheet = pd.Series(VERDICTS, index[audit.rows], name="verdict")[::-1].to_csv()
    column = pd.read_csv(io.StringIO(sheet), index_col=0, float_precision="round_trip")["verdict"]
    assert audit.record(column).to_frame()["verdict"].tolist() == VERDICTS.tolist()
    with pytest.raises(pucvx.InputError, match="does not name the rows"):
        audit.record(KEYED)


def test_zeros_and_ones_are_ambiguous_where_zero_marks():
    audit = pucvx.plan_audit(X, 1 - Y, 120, pos_label=0, **HOW)
    with pytest.raises(InputError, match=r"two ways.*booleans"):
        audit.record(1 * VERDICTS)


@pytest.mark.parametrize("gap", ["", "?", "n/a"])
def test_unsettled_rows_of_a_spreadsheet_widen_the_interval_and_are_not_negative(gap):
    is_open = VERDICTS & (np.arange(120) % 2 == 0)
    cells = pd.DataFrame({"verdict": np.where(is_open, gap, VERDICTS.astype(str))}, KEYED.index)
    column = pd.read_csv(io.StringIO(cells.to_csv()), index_col=0)["verdict"]
    assert AUDIT.record(column).to_frame()["verdict"].isna().tolist() == is_open.tolist()
    unsure, settled, denied = map(AUDIT.estimate, (column, VERDICTS, VERDICTS & ~is_open))
    assert unsure.interval[0] < denied < settled < unsure.interval[1]
    assert np.ptp(unsure.interval) > np.ptp(settled.interval)
    # A later round may settle them.
    assert outcome(AUDIT.record(column) + Checks.of(KEYED.reindex(X.index))) == outcome(CHECKS)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (VERDICTS[1:], "119 values.*120 rows"),
        (KEYED[KEYED], "only 'yes'.*empty cells"),
        (pd.Series(VERDICTS, X.index[:120]), "does not name the rows"),
        (KEYED.sort_values().reset_index(drop=True), "does not name the rows.*index_col=0"),
        (np.where(VERDICTS, "yes", ""), "only 'yes'.*empty cells"),
        (np.where(VERDICTS, "yes", "unsure"), "'unsure', which is no verdict"),
        (0.7 * VERDICTS, "'0.7', which is no verdict"),
        (np.ones((120, 2)), "1-D"),
    ],
)
def test_bad_verdicts_are_named(labels, message):
    with pytest.raises(InputError, match=message):
        AUDIT.record(labels)


def within_marks(seed):
    """Return an order of the rows that leaves the marks where they are."""
    order = np.arange(900)
    order[~Y] = np.random.default_rng(seed).permutation(order[~Y])
    return order


@pytest.mark.parametrize(
    ("rows", "marks"),
    [
        (ARRAY[1:], Y[1:]),
        (X[::-1].reset_index(drop=True), Y[::-1]),
        (X.iloc[within_marks(0)].set_axis(range(1, 901)), Y),
        (ARRAY[within_marks(1)], Y),
        (biased(900, 1)[0], Y),
        (ARRAY, Y & (np.arange(900) > 100)),
        (X, biased(900, 1)[1]),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_checks_of_another_table_are_refused(rows, marks):
    for use in (
        lambda: model().fit(rows, marks, checks=CHECKS),
        lambda: FITTED.review(rows, marks, 5, checks=CHECKS),
        lambda: FITTED.score(rows, marks, checks=CHECKS),
        lambda: pucvx.plan_audit(rows, marks, 5, checks=CHECKS, **HOW),
        lambda: pucvx.PUData.from_labels(rows, marks, checks=CHECKS, **HOW),
    ):
        with pytest.raises(InputError, match="another table, or to this one in another order"):
            use()


def test_the_same_table_may_be_rescaled_or_have_other_columns():
    prior, mended = FITTED.train_prior_estimate_, X.copy()
    mended.iloc[0, 0] = 9
    for rows in (
        X[["c", "a"]],
        X.assign(d=-X["a"]),
        X.round(2),
        -ARRAY[:, ::-1],
        mended,
        csr_array(ARRAY),
    ):
        assert outcome(CHECKS, rows)[1] == prior
    pipeline = make_pipeline(StandardScaler(), model()).fit(X, Y, riskclassifier__checks=CHECKS)
    assert pipeline[-1].train_prior_estimate_ == prior


@pytest.mark.parametrize("sampling", ["single_sample", "two_sample"])
def test_finds_may_be_written_into_y(sampling):
    audit = pucvx.plan_audit(X, Y, 120, sampling=sampling)
    first = audit.record(TRUTH[audit.rows])
    fitted = model().set_params(sampling=None).fit(X, Y, checks=first)
    review = fitted.review(X, Y, 40, checks=first, explore=0.25)
    checks, y = first + review.record(TRUTH[review.rows]), Y.copy()
    y[audit.rows], y[review.rows] = TRUTH[audit.rows], TRUTH[review.rows]
    assert outcome(checks, y=y, sampling=None) == outcome(checks, sampling=sampling)
    lists = [fitted.review(X, marks, 9, checks=checks, explore=0.5) for marks in (y, Y)]
    assert same(*(each.record(TRUTH[each.rows]) for each in lists))


def test_a_round_counts_once_and_rounds_must_be_complete():
    whole = outcome(CHECKS + LATER)
    assert outcome(CHECKS + LATER + LATER) == outcome(CHECKS + (CHECKS + LATER)) == whole
    for wrong in LATER, LATER + CHECKS:
        with pytest.raises(InputError, match=r"no chance to 120 rows.*earliest first"):
            model().fit(X, Y, checks=wrong)
    with pytest.raises(InputError, match="120 rows both positive and negative"):
        CHECKS + AUDIT.record(~VERDICTS)
    assert outcome(CHECKS + CHECKS[within_marks(0)]) == outcome(CHECKS)


def test_own_checks_are_matched_by_index_and_measure_only_with_chances():
    drawn = ~Y & (np.random.default_rng(0).random(900) < 0.2)
    verdicts = pd.Series(TRUTH, X.index).where(drawn)
    expected = outcome(Checks.of(verdicts.to_numpy(), 0.2))
    assert outcome(Checks.of(verdicts.sort_index(), 0.2)) == expected
    assert outcome(Checks.of(verdicts, np.where(drawn, 0.2, np.nan))) == pytest.approx(expected)
    with pytest.raises(InputError, match="If they are finds, pass y as it was"):
        outcome(Checks.of(verdicts, 0.2), y=Y | (drawn & TRUTH))
    # Marked rows that a sample of the whole table happens to hold stay marks.
    assert outcome(Checks.of(verdicts.mask(Y & (np.arange(900) % 5 == 0), True), 0.2)) == expected
    with pytest.raises(InputError, match="only an upper bound"):
        model().fit(X, Y, checks=Checks.of(verdicts))
    taught = model().set_params(train_prior=0.2).fit(X, Y, checks=Checks.of(verdicts))
    with pytest.raises(InputError, match="assume_random=True"):
        taught.report()
    report = taught.set_params(assume_random=True).report()
    assert report.remaining is None
    assert "not drawn by chance" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda v: Checks.of(v, 5.0), "between 0 and 1"),
        (lambda v: Checks.of(v, [0.2, 0.2]), "one a row"),
        (lambda v: Checks.of(v, np.nan), "above 0 for a checked row"),
        (lambda v: Checks.of(v, 1 / 900), "stand for"),
        (lambda v: Checks.of(np.where(v == 1, 1, np.nan), 0.2), "stand for"),
        (lambda v: Checks.of(v, 0.2 * ~np.isnan(v)), "no chance"),
        (lambda v: Checks.of(np.where(Y, 0, v)), "negative that y marks"),
        (lambda v: Checks.of(np.arange(900)), "two classes"),
        (lambda v: Checks.of(np.where(v == 1, "fraud", None)), "'fraud', which is no verdict"),
        (lambda v: v, "must be a Checks"),
    ],
)
def test_bad_checks_are_named(make, message):
    verdicts = np.where(~Y & (np.arange(900) % 5 == 0), TRUTH, np.nan)
    with pytest.raises(InputError, match=message):
        model().fit(X, Y, checks=make(verdicts))


def test_checks_do_not_mix_with_other_knowledge():
    with pytest.raises(InputError, match="takes the place of propensity"):
        model().fit(X, Y, checks=CHECKS, propensity=np.full(900, 0.5))


def test_a_week_later(tmp_path):
    def reopened(value):
        pucvx.save(value, tmp_path / "file")
        return pucvx.load(tmp_path / "file")

    checks = reopened(reopened(AUDIT).record(KEYED)) + reopened(REVIEW).record(TRUTH[REVIEW.rows])
    assert outcome(pickle.loads(pickle.dumps(checks))) == outcome(CHECKS + LATER)
    assert str(reopened(FITTED).report()) == str(FITTED.report())
    again = reopened(FITTED).review(X, Y, 40, checks=reopened(CHECKS), explore=0.25)
    assert (again.rows.tolist(), again.expected_hits) == (
        REVIEW.rows.tolist(),
        REVIEW.expected_hits,
    )
    second = pucvx.plan_audit(X, Y, 50, checks=checks, **HOW)
    assert not np.isin(second.rows, checks.to_frame()["row"]).any()
    prior = outcome(checks + second.record(TRUTH[second.rows]))[1]
    assert reopened(second).estimate(TRUTH[second.rows]) == prior


def test_the_frame_and_the_summary():
    frame = (CHECKS + LATER).to_frame()
    assert frame.groupby("round").size().tolist() == [120, 40]
    assert frame.index.equals(X.index[frame["row"]])
    assert (frame["chance"] == 1).sum() == 30
    counts = f"{VERDICTS.sum()} positive, {(~VERDICTS).sum()} negative"
    assert repr(CHECKS) == f"Checks(120 of 900 rows in 1 round: {counts})"


def test_scikit_learn_cuts_checks():
    train, _, marks, _, checks, _ = train_test_split(X, Y, CHECKS, random_state=0)
    assert set(checks.to_frame().index) == set(train.index) & set(KEYED.index)
    assert covers(
        outcome(checks, train, marks)[1],
        0.3,
        within=1.5 * binomial_width(0.3, len(checks.to_frame())),
    )
    folds = KFold(3)
    with sklearn.config_context(enable_metadata_routing=True):
        asking = model().set_fit_request(checks=True).set_score_request(checks=True)
        found = cross_validate(asking, X, Y, cv=folds, params={"checks": CHECKS})["test_score"]
        scorer = metrics.make_scorer("auc", pucvx.Scenario(0.3), **HOW)
        grid = GridSearchCV(asking, {"lam": [1e-3]}, scoring=scorer.set_score_request(checks=True))
        assert 0.7 < grid.fit(X, Y, checks=CHECKS).best_score_ <= 1
    train, test = next(folds.split(X))
    by_hand = model().fit(X.iloc[train], Y[train], checks=CHECKS[train])
    assert found[0] == by_hand.score(X.iloc[test], Y[test], checks=CHECKS[test])


def test_every_row_has_an_expected_weight_of_one_over_adaptive_rounds():
    """All outcomes of three rounds on five rows, of which the later depend on the verdicts."""
    truth = np.array([1, 0, 1, 0, 0])

    def round_of(rows, chances):
        return Checks.of(np.where(np.isin(np.arange(5), rows), truth, np.nan), chances)

    mean, noise, exposure, totals = *np.zeros((3, 5)), []
    for first in combinations(range(5), 2):
        rest = np.setdiff1d(range(5), first)
        top, *others = rest[::-1] if truth[list(first)].any() else rest
        chances = np.zeros(5)
        chances[others] = (0.8, 0.2) if truth[top] else (0.4, 0.6)
        for last in others:
            rounds = (
                round_of(first, np.full(5, 0.4)),
                round_of([top], None),
                round_of([last], chances),
            )
            checks = rounds[0] + rounds[1] + rounds[2]
            ledger = History.of([r.read() for r in checks._rounds], checks._reach).ledger(truth < 2)
            chance = chances[last] / 10
            mean, noise = mean + chance * ledger.weight, noise + chance * ledger.noise
            exposure = exposure + chance * ledger.exposure
            totals.append(chance * (ledger.weight - 1) ** 2)
    assert mean == pytest.approx(1)
    assert noise == pytest.approx(np.sum(totals, axis=0))
    assert exposure == pytest.approx(noise)


def test_checks_that_measure_nothing_do_not_excuse_reversed_labels():
    rng = np.random.default_rng(0)
    positive = rng.random(900) < np.repeat([1.0, 0.3], [200, 700])
    rows, reversed_marks = rng.normal(3 * positive[:, None], 1, (900, 2)), np.arange(900) >= 200
    one_verdict = Checks.of([True] + [None] * 899)
    with pytest.raises(pucvx.InputError, match="look reversed"):
        model().set_params(train_prior=0.3, sampling="two_sample").fit(
            rows, reversed_marks, checks=one_verdict
        )


def test_verdicts_that_all_lie_in_one_fold_do_not_score_their_own_rows():
    rows = pucvx.PUData.from_labels(ARRAY, Y, checks=CHECKS)
    untaught = Lessons.of(rows, ARRAY[:, :1], LinearMap(3), 0.3).take(np.zeros(120, dtype=bool))
    assert np.ptp(untaught.fit().transform(ARRAY[:, :1], ARRAY) - ARRAY[:, 0]) < 1e-12
