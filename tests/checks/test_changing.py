"""Checks follow their rows through a table that is sorted, grows, shrinks and is marked later."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import KFold, cross_validate

import pucvx
from pucvx import Checks, InputError, metrics

from ..intervals import Tally
from ..populations import biased

HOW = {"sampling": "single_sample"}


def export(n, seed, first=0, prior=0.3):
    rows, marked, truth = biased(n, seed, prior=prior)
    index = pd.Index([f"case {first + i:05}" for i in range(n)], name="id")
    return pd.DataFrame(rows, index, list("abc")), pd.Series(marked, index), pd.Series(truth, index)


def model(prior="auto"):
    return pucvx.RiskClassifier(prior, lam=1e-3, cv=2)


def recorded(plan, truth):
    return plan.record(truth[plan.to_frame().index])


def prior(X, y, checks, **ids):
    return model().fit(X, y, checks=checks, **ids).train_prior_estimate_


X, Y, TRUTH = export(900, 0)
GROWN, Y_GROWN, ALL = (
    pd.concat(two) for two in zip((X, Y, TRUTH), export(500, 1, 900, 0.5), strict=True)
)
AUDIT = pucvx.plan_audit(X, Y, 150, **HOW)
CHECKS = recorded(AUDIT, TRUTH)
PRIOR = prior(X, Y, CHECKS)
ORDER = X.sort_values("b").index


def assert_same(found, expected=PRIOR):
    assert [found, *found.interval] == pytest.approx([expected.value, *expected.interval])


def test_order_and_columns_do_not_matter():
    assert_same(prior(X.loc[ORDER], Y[ORDER], CHECKS))
    assert_same(
        prior(
            X.loc[ORDER, ["a"]] + np.random.default_rng(0).normal(size=(900, 1)), Y[ORDER], CHECKS
        )
    )
    assert_same(prior(dd.from_pandas(X.loc[ORDER], 3, sort=False), Y[ORDER].to_numpy(), CHECKS))


@pytest.mark.parametrize("name", [str, lambda name: int(name[5:]) + 1], ids=["text", "integers"])
def test_ids_name_rows_that_the_index_only_numbers(name):
    old, new = (each.rename(index=name).reset_index() for each in (X, X.loc[ORDER]))
    audit = pucvx.plan_audit(old.drop(columns="id"), Y.to_numpy(), 150, ids=old["id"], **HOW)
    checks = recorded(audit, TRUTH.rename(index=name))
    rows, y = new.drop(columns="id"), Y[ORDER].to_numpy()
    assert_same(prior(rows, y, checks, ids=new["id"]))
    assert_same(prior(dd.from_pandas(rows, 3), y, checks, ids=dd.from_pandas(new, 3)["id"]))
    with pytest.raises(InputError, match="ids="):
        prior(rows, y, checks)


def test_a_new_export_is_never_paired_by_its_row_numbers():
    checks = pucvx.plan_audit(X.reset_index(drop=True), Y.to_numpy(), 150, **HOW).record(
        TRUTH.to_numpy()[AUDIT.rows]
    )
    for rows, y in (GROWN, Y_GROWN), (X[:-1], Y[:-1]), (X.loc[ORDER], Y[ORDER]):
        with pytest.raises(InputError, match="ids="):
            prior(rows.reset_index(drop=True), y.to_numpy(), checks)
    kept = X["c"].to_numpy() < 1  # numbers with gaps, as after dropna, are no names either
    with pytest.raises(InputError, match="ids="):
        prior(X.loc[ORDER].reset_index(drop=True)[kept], Y[ORDER].to_numpy()[kept], checks)
    sorted_rows = X.reset_index(drop=True).sort_values("b")
    assert_same(prior(sorted_rows, Y.to_numpy()[sorted_rows.index], checks))
    # The error shows how to give such checks their names.
    checks += Checks.of([None] * len(X), ids=X.index)
    assert_same(prior(X.loc[ORDER], Y[ORDER], checks))


def test_verdicts_given_by_position_do_not_follow_a_sort():
    tip = np.where(np.arange(900) < 10, TRUTH, np.nan)
    assert prior(X, Y, CHECKS + Checks.of(tip)) > 0
    with pytest.raises(InputError, match="given by position"):
        prior(X.loc[ORDER], Y[ORDER], CHECKS + Checks.of(tip))
    by_name = CHECKS + Checks.of(TRUTH[:10])
    assert_same(prior(X.loc[ORDER], Y[ORDER], by_name), prior(X, Y, CHECKS + Checks.of(tip)))
    with pytest.raises(InputError, match="does not name the rows of X"):
        prior(X, Y, CHECKS + Checks.of(TRUTH[:10].rename(str.upper)))


def test_repeated_or_missing_names_are_refused():
    twice = X.rename({X.index[0]: X.index[1]})
    for use in (
        lambda: pucvx.plan_audit(twice, Y.to_numpy(), 5, **HOW),
        lambda: prior(twice, Y.to_numpy(), CHECKS),
        lambda: prior(X, Y, CHECKS, ids=twice.index),
        lambda: Checks.of(TRUTH.to_numpy(), ids=twice.index),
    ):
        with pytest.raises(InputError, match="repeated names, such as 'case 00001'"):
            use()
    with pytest.raises(InputError, match="ids has a gap at position 0"):
        prior(X, Y, CHECKS, ids=[None, *X.index[1:]])
    with pytest.raises(InputError, match="each of the 900 rows"):
        prior(X, Y, CHECKS, ids="id")


def test_new_rows_are_ranked_at_once_and_measured_after_a_round():
    fitted = model().fit(GROWN, Y_GROWN, checks=CHECKS)
    review = fitted.review(GROWN, Y_GROWN, 60, checks=CHECKS, explore=0.5)
    new = (~Y_GROWN[900:]).sum()
    for figure in (
        fitted.report,
        lambda: fitted.train_prior_,
        lambda: fitted.retarget(recall=0.8),
        lambda: fitted.score(GROWN, Y_GROWN, checks=CHECKS),
        lambda: metrics.recall(Y_GROWN, ALL, pucvx.Scenario(0.4), checks=CHECKS),
    ):
        with pytest.raises(InputError, match=f"{new} rows that no round.*plan_audit"):
            figure()
    with pytest.raises(InputError, match="no round of checks has measured"):
        review.expected_hits  # noqa: B018
    assert np.mean(review.rows[30:] >= 900) > 0.7
    low, high = prior(GROWN, Y_GROWN, CHECKS + recorded(review, ALL)).interval
    assert low < ALL.mean() < high < low + 0.2


def test_new_rows_may_be_audited_apart():
    apart = recorded(pucvx.plan_audit(GROWN[900:], Y_GROWN[900:], 100, **HOW), ALL)
    parts = np.array([PRIOR, prior(GROWN[900:], Y_GROWN[900:], apart)])
    assert prior(GROWN, Y_GROWN, CHECKS + apart) == pytest.approx(parts @ [9, 5] / 14, abs=0.01)


def test_figures_hold_while_rows_come_and_go_and_are_marked_late():
    """Each week the oldest rows leave, and a fifth of the hidden positives are marked."""
    tally = Tally()
    for seed in range(25):
        rng = np.random.default_rng(seed)
        weeks = [
            export(600, 3 * seed + k, 600 * k, share) for k, share in enumerate([0.2, 0.4, 0.3])
        ]
        rows, y, truth = map(pd.concat, zip(*weeks, strict=True))
        checks = recorded(
            pucvx.plan_audit(rows[:600], y[:600], 80, random_state=seed, **HOW), truth
        )
        for start, end in (0, 1200), (300, 1800):
            y[:end] |= truth[:end] & (rng.random(end) < 0.2)
            now = rng.permutation(rows.index[start:end])
            fitted = model().set_params(random_state=seed).fit(rows.loc[now], y[now], checks=checks)
            checks += recorded(
                fitted.review(rows.loc[now], y[now], 100, checks=checks, explore=0.8), truth
            )
        y |= truth & (rng.random(1800) < 0.2)
        report = fitted.fit(rows.loc[now], y[now], checks=checks).report()
        tally.add("prior", report.train_prior, truth[now].mean())
        left = (truth & ~y)[now].drop(checks.to_frame().index, errors="ignore")
        tally.add("remaining", report.remaining, left.sum())
    assert tally.coverage.min() >= 0.92
    assert abs(tally.bias["prior"]) < 0.012
    tally.assert_narrow(1.7)


def test_the_rest_of_an_old_sheet_does_not_bring_back_its_table():
    verdicts = TRUTH[AUDIT.to_frame().index]
    checks = AUDIT.record(verdicts.astype("boolean").mask(np.arange(150) < 50))
    now = GROWN.index[200:]
    checks += recorded(pucvx.plan_audit(GROWN.loc[now], Y_GROWN[now], 50, checks=checks), ALL)
    checks += AUDIT.record(verdicts)
    assert len(checks) == len(now)
    assert checks.plan_recheck(100).to_frame().index.isin(now).all()


def test_a_mark_overrules_an_earlier_no():
    verdicts = TRUTH[AUDIT.to_frame().index]
    missed = verdicts.index[verdicts][:5]
    checks = AUDIT.record(verdicts & ~verdicts.index.isin(missed))
    assert_same(prior(X, Y | Y.index.isin(missed), checks))


def test_rows_that_left_because_they_were_checked_are_missed():
    finds = CHECKS.to_frame().query("verdict").index
    for gone in finds, finds.union(Y[Y].index[:30]), finds.union(X.index[:200]):
        with pytest.raises(InputError, match="because they were checked"):
            prior(X.drop(gone), Y.drop(gone), CHECKS)


def test_a_sheet_may_be_recorded_in_halves():
    sheet = TRUTH[AUDIT.to_frame().index]
    half = AUDIT.record(sheet[:70])
    assert "80 unsettled" in repr(half)
    low, high = prior(X, Y, half).interval
    assert low < PRIOR.interval[0] < PRIOR.interval[1] < high
    with pytest.raises(InputError, match=f"several lines for the row {sheet.index[3]!r}"):
        AUDIT.record(pd.concat([sheet, sheet[3:4]]))
    assert repr(sum([half, CHECKS])) == repr(CHECKS)
    for rest in sheet[70:], sheet:
        assert_same(prior(X, Y, half + AUDIT.record(rest)))
        assert repr(half + AUDIT.record(rest)) == repr(CHECKS)
    assert AUDIT.record(sheet.where(~sheet)).to_frame()["verdict"].isna().sum() == sheet.sum()


def test_a_splitter_may_cut_a_table_that_was_sorted_since():
    rows, y = X.sample(frac=1, random_state=0), Y.sample(frac=1, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        asking = model().set_fit_request(checks=True).set_score_request(checks=True)
        found = cross_validate(asking, rows, y, cv=KFold(2), params={"checks": CHECKS})
    by_hand = model().fit(rows[450:], y[450:], checks=CHECKS)
    assert found["test_score"][0] == by_hand.score(rows[:450], y[:450], checks=CHECKS)


def test_the_same_list_comes_from_a_sorted_table():
    fitted = model().fit(X, Y, checks=CHECKS)
    first, second = (fitted.review(X.loc[i], Y[i], 50, checks=CHECKS) for i in (X.index, ORDER))
    assert first.to_frame().index.equals(second.to_frame().index)
    assert first.expected_hits.interval == second.expected_hits.interval


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=900),
        pd.Index(np.arange(900) / 8),
        pd.MultiIndex.from_product([range(30), pd.date_range("2020", periods=30)]),
    ],
)
def test_names_come_back_in_their_own_type(index):
    audit = pucvx.plan_audit(X.set_axis(index), Y.to_numpy(), 20, **HOW)
    assert audit.to_frame().index.equals(index[audit.rows])
    assert CHECKS.to_frame().index.name == "id"


def test_a_round_adds_its_own_rows_to_a_file_and_a_long_name_its_own_length(tmp_path):
    fitted, checks, sizes = model().fit(X, Y, checks=CHECKS), CHECKS, []
    for _ in range(12):
        checks += recorded(fitted.review(X, Y, 5, checks=checks, explore=0.4), TRUTH)
        pucvx.save(checks, tmp_path / "checks")
        sizes.append((tmp_path / "checks").stat().st_size)
    assert np.diff(sizes).max() < 2 * len(X)
    tracemalloc.start()
    fitted.review(X.rename({X.index[0]: "x" * 50_000}), Y.to_numpy(), 5, checks=CHECKS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 50_000
