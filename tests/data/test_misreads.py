"""What a user declared is read as that, and a column that may be misread is named."""

import datetime as dt
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import pucvx
from pucvx import InputError, PucvxWarning, PUData, RiskClassifier, Scenario
from pucvx.data.tables import schema
from pucvx.data.tables import text as prose

pytestmark = pytest.mark.filterwarnings("error::pucvx.PucvxWarning")

RNG = np.random.default_rng(0)
TRUTH = RNG.random(400) < 0.3
Y = TRUTH & (RNG.random(400) < 0.5)
X = pd.DataFrame({"a": RNG.normal(1.0 * TRUTH)})
HINT = TRUTH ^ (RNG.random(400) < 0.1)
MOMENTS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(1, 10**7, 400), "s"))
BIRTHS = pd.Series(pd.Timestamp("1940-01-01") + pd.to_timedelta(RNG.integers(0, 20_000, 400), "D"))
AMOUNTS = pd.Series(RNG.integers(1, 4000, 400))


def model(**settings):
    how = {"loss": "logistic", "lam": 0.01, "cv": 2, "sampling": "single_sample"}
    return RiskClassifier(0.3, **how | settings)


def read(cells):
    return PUData({"c": cells}, {"c": cells}).positive[:, 0]


@pytest.mark.parametrize(
    "pair",
    [
        ("071", "0071"),
        (2**60 + 1, 2**60 + 2),
        ("a", "A"),
        ("1.1", "1.10"),
        ("NA", None),
        ("x", "x "),
    ],
)
def test_declared_levels_stay_apart(pair, tmp_path):
    def scores(first, second):
        table = X.assign(c=pd.Categorical([first if each else second for each in HINT]))
        pucvx.save(model().fit(table, Y), tmp_path / "model")
        undeclared = X.assign(c=np.array([first, second], dtype=object)[1 - HINT])
        return pucvx.load(tmp_path / "model").decision_function(undeclared)

    np.testing.assert_allclose(scores(*pair), scores("one", "other"), atol=1e-6)


@pytest.mark.parametrize(
    "cells", [["071", "71", "0071"], ["1.1", "1.10", "1.2"], [f"{2**60 + n}" for n in range(3)]]
)
def test_codes_made_of_digits_are_not_merged_as_numbers(cells):
    assert len(set(read(5 * cells))) == 3


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("Tuesday, 3rd Sept 2024", dt.datetime(2024, 9, 3)),
        ("1/31/24 5:07 PM", dt.datetime(2024, 1, 31, 17, 7)),
        ("31.01.2024 12:00:30.5", dt.datetime(2024, 1, 31, 12, 0, 30, 500_000)),
        ("31 Jan 2024 12:00 GMT+0200", dt.datetime(2024, 1, 31, 10)),
        ("2024/1/2 03:04:05 UTC", dt.datetime(2024, 1, 2, 3, 4, 5)),
        ("2024-03", dt.datetime(2024, 3, 1)),
        ("March 2024", dt.datetime(2024, 3, 1)),
        ("31-Jan-24", dt.datetime(2024, 1, 31)),
        ("20240131T120030Z", dt.datetime(2024, 1, 31, 12, 0, 30)),
        ("13:45", dt.datetime(1970, 1, 1, 13, 45)),
    ],
)
def test_spellings_of_a_moment(text, moment):
    assert read([text])[0] == pytest.approx(
        (moment - dt.datetime(1970, 1, 1)) / dt.timedelta(1), abs=1e-9
    )


def test_dates_of_two_units_are_joined_without_overflow():
    first, last = np.array(["2024-01-01"], "M8[ns]"), np.array(["9999-12-31"], "M8[us]")
    data = PUData(pd.DataFrame({"c": first}), pd.DataFrame({"c": last}))
    assert data.unlabeled[0, 0] == (dt.date(9999, 12, 31) - dt.date(1970, 1, 1)).days


def test_a_moment_is_the_same_in_every_zone():
    aware = MOMENTS.dt.tz_localize("Asia/Tokyo")
    fitted = model().fit(X.assign(c=aware), Y)
    for batch in aware.dt.tz_convert("America/New_York"), aware.astype(str), aware.astype(object):
        found = fitted.decision_function(X.assign(c=batch))
        np.testing.assert_allclose(found, fitted.decision_function(X.assign(c=aware)))


@pytest.mark.parametrize(
    ("fitted_on", "batch", "message"),
    [
        (MOMENTS.dt.tz_localize("Asia/Tokyo"), MOMENTS, "no time zone.*Asia/Tokyo"),
        (MOMENTS, MOMENTS.dt.tz_localize("Asia/Tokyo").astype(str), "time zone ..0900"),
        (MOMENTS, MOMENTS.dt.date, "no time of day"),
        (MOMENTS, MOMENTS.dt.strftime("%Y-%m-%d"), "no time of day"),
        (BIRTHS, BIRTHS.dt.strftime("%d/%m/%y"), "two digits"),
        (BIRTHS, BIRTHS - pd.DateOffset(years=100), "far beyond"),
        (AMOUNTS.astype(str) + "%", AMOUNTS / 100, "no unit.*'%'"),
        (AMOUNTS, AMOUNTS.astype(str) + "k", "'k'.*no unit"),
        (AMOUNTS, AMOUNTS.map("{:,}".format).str.replace(",", "."), "point or a decimal comma"),
        (np.where(HINT, "yes", "no"), HINT, "another encoding or type"),
        (HINT, np.where(HINT, "yes", "no"), "should hold numbers"),
    ],
)
def test_a_batch_that_is_spelt_otherwise_is_named(fitted_on, batch, message):
    fitted = model().fit(X.assign(c=fitted_on), Y)
    with pytest.raises(InputError, match=f"'c'.*{message}"):
        fitted.predict(X.assign(c=batch))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, range(30)), "1.5k"], "mixes units"),
        ([*map(str, range(30)), ">200"], "should hold numbers.*'>200'"),
        ([f"{month}-{year}" for month in ("Jan", "May") for year in range(10, 25)], "dates"),
        ([f"{days} days 07:00:00" for days in range(30)], "should hold dates"),
        (["24-01-31", "23-02-15"], "day first or the year first"),
        ([f"2024-01-{day:02} 10:00 CST" for day in range(1, 30)], "should hold dates"),
        (["950", "1.200"], "point or a decimal comma"),
        (["31/01/55", "31/01/85"], "two digits"),
        (["2024-01-01 10:00", "2024-01-01 10:00+02:00"], "others without"),
        (np.array([2**60 + 1, 2**60 + 2]), "too long"),
    ],
)
def test_an_ambiguous_column_is_named(cells, message):
    with pytest.raises(InputError, match=f"'c'.*{message}"):
        read(cells)


def test_names_that_differ_only_in_case_are_never_mixed_up():
    table = X.assign(A=RNG.normal(size=400))
    fitted = model().fit(table, Y)
    assert np.array_equal(fitted.explain(table[["A", "a"]]), fitted.explain(table))
    for names in ["a ", "A "], [" A", "z"]:
        with pytest.raises(InputError, match="not clear which"):
            fitted.predict(table.set_axis(names, axis=1))


def test_unused_columns_may_hold_anything_and_an_index_is_no_column():
    fitted, frame = model().fit(X, Y), pl.from_pandas(X)
    odd = frame.with_columns(pl.struct("a").alias("s"), pl.concat_list("a").alias("l"))
    assert np.array_equal(fitted.predict(odd), fitted.predict(X))
    stored = pa.Table.from_pandas(X.set_axis(RNG.permutation(400)))
    assert PUData(stored, pl.from_arrow(stored)).feature_names == ("a",)


def test_a_transformer_sees_the_users_types():
    table = X.assign(c=pd.Categorical(1 + HINT), flag=~HINT[::-1], when=MOMENTS)
    encoder = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        ("passthrough", make_column_selector(dtype_include="bool")),
    )
    by_hand = np.column_stack([~HINT, HINT, ~HINT[::-1]]) * 1.0
    fitted, expected = model(basis=encoder).fit(table, Y), model(scale=False).fit(by_hand, Y)
    scores = expected.decision_function(by_hand)
    np.testing.assert_allclose(
        fitted.decision_function(pl.from_pandas(table.astype({"c": int}))), scores
    )
    assert np.ptp(fitted.explain(table).sum(axis=1) - scores) < 1e-9
    assert fitted.feature_importances_[1] > 0.8
    data = PUData.from_labels(table, Y, sampling="single_sample")
    solution = pucvx.risk_problem(data, Scenario(0.3), basis=encoder).solve()
    assert solution.coef.shape == (3,)
    with pytest.raises(InputError, match="Pass a table"):
        solution.predict(data.positive)


@pytest.mark.parametrize("loss", ["double_hinge", "logistic", "squared"])
def test_a_frame_of_integers_is_its_matrix(loss):
    def solved(rows):
        problem = pucvx.risk_problem(PUData(rows[Y], rows), Scenario(0.3), loss=loss)
        return problem.subject_to(problem.output(rows[:3]) <= -1).solve().coef

    frame = pd.DataFrame({"a": AMOUNTS // 1000, "b": HINT})
    assert np.array_equal(solved(frame), solved(frame.to_numpy(float)))


def test_explain_hands_a_transformer_no_value_that_the_table_lacks():
    table = np.exp(X).assign(b=AMOUNTS)
    fitted = model(basis=FunctionTransformer(np.log), scale=False).fit(table, Y)
    expected = model(scale=False).fit(np.log(table), Y).explain(np.log(table))
    np.testing.assert_allclose(fitted.explain(table), expected, atol=1e-6)


def test_masked_cells_of_a_dask_array_are_refused():
    solution = pucvx.risk_problem(PUData(X[Y].to_numpy(), X.to_numpy()), Scenario(0.3)).solve()
    batch = da.ma.masked_equal(da.from_array(np.array([[1.0], [-999.0]])), -999)
    with pytest.raises(InputError, match="masked"):
        solution.decision_function(batch).compute()


def test_an_xarray_in_memory_is_a_matrix():
    found = model().fit(xarray.DataArray(X.to_numpy()), Y).coef_
    assert np.array_equal(found, model().fit(X.to_numpy(), Y).coef_)


@pytest.mark.parametrize(
    "leak",
    [
        MOMENTS.where(Y),
        MOMENTS.where(Y & HINT),
        np.where(Y, "closed", "open"),
        AMOUNTS * Y,
        MOMENTS.mask(Y),
    ],
)
def test_a_column_that_gives_the_marks_away_is_named(leak):
    with pytest.raises(InputError, match="'c', gives the marks away"):
        model().fit(X.assign(c=leak), Y)
    model().fit(X.assign(c=MOMENTS.where(TRUTH)), Y)  # it tells the classes apart, not the marks


@pytest.mark.parametrize("row", [np.argmax(Y), np.argmin(Y)])
def test_one_weight_that_drowns_the_others_is_named(row):
    weight = np.where(np.arange(400) == row, 1e12, 1)
    with pytest.raises(PucvxWarning, match=f"sample_weight.*position {row} "):
        model().fit(X, Y, weight)
    with pytest.raises(PucvxWarning, match="unlabeled_weight"):
        PUData(X[Y], X, unlabeled_weight=weight)


def test_many_levels_take_little_memory_and_give_the_dense_optimum():
    table = pd.DataFrame(RNG.integers(100, size=(3000, 8))).astype("category")
    marked = RNG.random(3000) < 0.1

    def solved(rows):
        data = PUData.from_labels(rows, marked, sampling="single_sample")
        problem = pucvx.risk_problem(data, Scenario(0.2), loss="logistic", lam=0.01)
        return tracemalloc.get_traced_memory()[1], problem.solve().objective

    dense = pd.get_dummies(table, dtype=float).to_numpy()
    tracemalloc.start()
    peak, objective = solved(table)
    tracemalloc.stop()
    assert peak < dense.nbytes / 2
    assert objective == pytest.approx(solved(dense)[1])


def test_a_table_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(prose, "MOST_CHARACTERS", 20)
    with pytest.raises(InputError, match=r"'c'.*46 characters.*limit"):
        read(["a text of several words"])
    monkeypatch.setattr(schema, "MOST_CELLS", 399)
    with pytest.raises(InputError, match=r"400 cells.*limit"):
        model().fit(X, Y)


def test_long_integers_with_gaps_keep_their_digits():
    codes = pd.array([2**60 + 1 * each for each in HINT.tolist()], "Int64")
    codes[::50] = None
    fitted = model().fit(X.assign(c=pd.Categorical(codes)), Y)
    scores = (fitted.decision_function(X.assign(c=c)) for c in (codes, pd.Categorical(codes)))
    assert np.array_equal(*scores)
    with pytest.raises(InputError, match=r"'c'.*too long"):
        model().fit(X.assign(c=codes), Y)


def test_levels_that_utf_8_cannot_hold_stay_apart_and_are_saved(tmp_path):
    def scores(*pair):
        table = X.assign(c=pd.Series(np.array(pair, object)[1 * HINT], dtype=object))
        pucvx.save(model().fit(table, Y), tmp_path / "model")
        return pucvx.load(tmp_path / "model").decision_function(table)

    np.testing.assert_allclose(scores("a\udc80", "a\udc81"), scores("one", "other"), atol=1e-6)


def test_every_level_with_enough_rows_is_learned_from():
    shop = np.arange(9000) % 300
    truth = shop % 10 < 3
    table = pd.DataFrame({"shop": [f"shop {each}" for each in shop]})
    marked = truth & (RNG.random(9000) < 0.7)
    for fitted in model(lam=1e-4), pucvx.PUClassifier(0.3, sampling="single_sample"):
        assert np.mean(fitted.fit(table, marked).predict(table) == truth) > 0.98
