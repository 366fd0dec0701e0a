"""Tables as people have them give the clean result, or a message that names the column."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

import pucvx
from pucvx import InputError, PucvxWarning, PUData, RiskClassifier, Scenario

from ..claims import claims
from ..intervals import binomial_width

pytestmark = pytest.mark.filterwarnings("error::pucvx.PucvxWarning")

X, Y, TRUTH, _ = claims(1200)
NEW, _, NEW_TRUTH, NEW_ODDS = claims(1000, seed=1)
PRIOR, ONE = TRUTH.mean(), {"sampling": "single_sample"}
QUICK = RiskClassifier(PRIOR, loss="logistic", basis="additive", lam=1e-2, cv=2, **ONE)
MODEL = clone(QUICK).fit(X, Y)
SCORES = MODEL.decision_function(NEW)


def spelled(column, how):
    return lambda table: table.assign(**{column: table[column].map(how, na_action="ignore")})


def dated(form):
    return lambda table: table.assign(filed=table.filed.dt.strftime(form))


FORMS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "arrow batch": lambda t: pa.RecordBatch.from_pandas(t[t.columns[::-1]]),
    "arrow dictionary": lambda t: pa.Table.from_pandas(t.astype({"channel": "category"})),
    "polars categorical": lambda t: pl.from_pandas(t.astype({"channel": "category"})),
    "dict": lambda t: {name: column.to_numpy() for name, column in t.items()},
    "nullable": lambda t: t.convert_dtypes(),
    "arrow-backed": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda t: t.astype(object),
    "all text": lambda t: t.astype(str),
    "reordered": lambda t: pa.Table.from_pandas(t[t.columns[::-1]]),
    "header in capitals": lambda t: t.rename(columns=lambda name: f" {name.upper()}"),
    "decimal comma": spelled("amount", lambda x: f"{x}".replace(".", ",")),
    "grouped by spaces": spelled("amount", lambda x: f"{x:,.2f}".replace(",", "\u00a0")),
    "currency": spelled("amount", lambda x: f"${x:,.2f}"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "as in SAS": dated("%d%b%Y"),
    "as in C": dated("%a %b %d %H:%M:%S %Y"),
    "as in Japan": dated("%Y年%m月%d日"),
    "year first": dated("%y-%m-%d"),
    "day first, in two digits": dated("%d.%m.%y"),
    "full stops": lambda t: t.assign(channel=t.channel.mask(t.urgent, t.channel + ".")),
    "month named": dated("%B %d, %Y"),
    "list of dicts": lambda t: t.to_dict("records"),
    "arrow with an index": lambda t: pa.Table.from_pandas(
        t.set_axis(t.index[::-1].to_numpy()).rename_axis("id")
    ),
    "128-bit integers": lambda t: pl.from_pandas(t).with_columns(pl.col("urgent").cast(pl.Int128)),
    "case and spaces": lambda t: t.assign(
        channel=t.channel.where(t.urgent, t.channel + " ").str.title()
    ),
    "gaps as text": lambda t: t.assign(age=t.age.astype(object).fillna("?")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_one_result(form):
    if form == "128-bit integers" and not hasattr(pl, "Int128"):
        pytest.skip("this polars has no such type")
    given, fitted = FORMS[form], clone(QUICK).fit(FORMS[form](X), Y)
    for model, rows in (MODEL, given(NEW)), (fitted, given(NEW)), (fitted, NEW):
        np.testing.assert_allclose(model.decision_function(rows), SCORES, atol=1e-4)
    assert np.array_equal(MODEL.solution_.predict(given(NEW)) > 0, SCORES > 0)


@pytest.mark.parametrize(
    "estimator",
    [
        pucvx.PUClassifier(PRIOR, cv=3, **ONE),
        RiskClassifier(PRIOR, cv=2, **ONE),
        pucvx.RatioClassifier(PRIOR, cv=2, constraint="unconstrained", **ONE),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_table_is_learned_saved_and_left_as_it_was(estimator, tmp_path):
    table = X.copy()
    model = clone(estimator).fit(table, Y)
    pd.testing.assert_frame_equal(table, X)
    scores, best = model.decision_function(NEW), roc_auc_score(NEW_TRUTH, NEW_ODDS)
    is_best = isinstance(model, pucvx.PUClassifier)
    assert roc_auc_score(NEW_TRUTH, scores) > best - (0.03 if is_best else 0.1)
    pucvx.save(model, tmp_path / "model")
    loaded = pucvx.load(tmp_path / "model")
    assert np.array_equal(loaded.decision_function(pl.from_pandas(NEW)), scores)
    assert np.array_equal(loaded.explain(NEW[:9]), model.explain(NEW[:9]))
    assert not loaded.check_drift(NEW).drifted
    assert loaded.check_drift(NEW.assign(channel="phone")).columns[0] == "channel"
    assert len(loaded.review(X, Y, 20).rows) == 20


def test_the_prior_functions_take_tables():
    audit = pucvx.plan_audit(pl.from_pandas(X), Y, 150, **ONE)
    data = PUData.from_labels(X, Y, **ONE)
    # The marks alone give only an upper bound, so that interval starts at their share.
    for estimate, truth, widest in [
        (audit.estimate(TRUTH[audit.rows]), PRIOR, 1.5 * binomial_width(PRIOR, 150)),
        (pucvx.estimate_train_prior(data, cv=2), PRIOR, 2 * PRIOR - Y.mean()),
        (
            pucvx.estimate_test_prior(data, NEW[NEW.columns[::-1]], PRIOR, cv=2),
            NEW_TRUTH.mean(),
            2 * binomial_width(0.5, Y.sum()),
        ),
    ]:
        low, high = estimate.interval
        assert low < truth < high < low + widest


def test_the_builders_encode_levels_as_one_hot_columns_do():
    table, scenario = X[["channel", "noise"]], Scenario(PRIOR)
    by_hand = pd.get_dummies(table, dtype=float)
    encoder = make_column_transformer((OneHotEncoder(), ["channel"]), remainder="passthrough")

    def scores(rows, basis):
        data = PUData(rows[Y], pa.Table.from_pandas(rows[rows.columns[::-1]], preserve_index=False))
        solution = pucvx.risk_problem(data, scenario, loss="squared", basis=basis).solve()
        return solution.decision_function(rows)

    for basis in "linear", encoder:
        np.testing.assert_allclose(scores(table, basis), scores(by_hand, "linear"), atol=1e-6)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X.assign(filed=["01/02/2024", "03/04/2024"] * 600), "'filed'.*day first or the month"),
        (X.assign(filed=["13/02/2024", "02/13/2024"] * 600), "'filed'.*mixes two spellings"),
        (
            X.assign(filed=X.filed.dt.strftime("%d. Mär. %Y")),
            "'filed'.*should hold dates.*to_datetime",
        ),
        (dated("%G-W%V")(X), "'filed'.*should hold dates"),
        (X.assign(amount=["1,200", "2,500"] * 600), "'amount'.*decimal point or a decimal comma"),
        (X.assign(amount=X.amount.astype(str) + [" kg", " lb"] * 600), "'amount'.*units"),
        (X.assign(amount=np.inf), "'amount'.*infinite"),
        (X.assign(noise=[[1]] * 1200), "'noise'.*holds a list"),
        (X.rename(columns={"age": "amount"}), "2 columns named 'amount'"),
        (pd.DataFrame({"a;b": ["1;2"] * 1200}), "';' as its separator"),
        (pl.from_pandas(X).lazy(), "collect"),
        (X[["channel", "age"]].assign(channel="web", age=np.nan), "no varying column"),
    ],
)
def test_what_cannot_be_read_is_named(table, message):
    with pytest.raises(InputError, match=message):
        clone(QUICK).fit(table, Y)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (NEW.drop(columns="age"), "lacks the column 'age'"),
        (NEW.assign(amount="high"), "'amount'.*should hold numbers"),
        (NEW.assign(filed=45000), "'filed'.*should hold dates"),
        (NEW[:1].assign(filed="01/02/2024"), "'filed'.*day first or the month"),
        (NEW.assign(amount="12%"), "'amount'.*'%'"),
    ],
)
def test_a_batch_that_cannot_be_read_is_named(batch, message):
    with pytest.raises(InputError, match=message):
        MODEL.predict(batch)


def test_the_training_spelling_settles_an_ambiguous_batch():
    model, row = clone(QUICK).fit(dated("%d/%m/%Y")(X), Y), NEW[:1]
    found = model.decision_function(row.assign(filed="01/11/2022"))
    assert found == pytest.approx(MODEL.decision_function(row.assign(filed="2022-11-01")))


def test_a_batch_that_shows_its_own_order_of_day_and_month_is_read_in_that():
    model = clone(QUICK).fit(dated("%d/%m/%Y")(X), Y)
    np.testing.assert_allclose(model.decision_function(dated("%m/%d/%Y")(NEW)), SCORES)


def test_placeholders_that_would_bend_a_line_are_refused():
    with pytest.raises(InputError, match=r"'age'.*such as -999"):
        clone(QUICK).set_params(basis="linear").fit(X.fillna(-999), Y)


def test_seats_are_levels_and_durations_are_no_numbers():
    seats = X.age.fillna(0).astype(int).astype(str) + np.resize(list("ABCDEF"), 1200)
    model = clone(QUICK).fit(X.assign(channel=seats, age=pd.to_timedelta(X.age, "h")), Y)
    with pytest.raises(InputError, match=r"'age'.*durations"):
        model.predict(X.assign(channel=seats))


def test_a_few_new_levels_and_new_gaps_are_scored():
    few = NEW[:3]
    new, web, shop = (
        MODEL.decision_function(few.assign(channel=c)) for c in ("app", "web", "shop")
    )
    assert ((shop < new) & (new < web)).all()
    filled, median = (few.assign(amount=each) for each in (np.nan, X.amount.median()))
    np.testing.assert_allclose(*map(MODEL.decision_function, (filled, median)), atol=0.01)


@pytest.mark.parametrize(
    "key",
    [
        np.arange(1200),
        *([form.format(n) for n in range(1200)] for form in ("C{}", "claim {}", "10.0.{}.1")),
    ],
)
def test_an_identifier_is_named_and_does_no_harm(key):
    with pytest.warns(PucvxWarning, match="'key'.*identifier"):
        model = clone(QUICK).fit(X.assign(key=key), Y)
    later = NEW.assign(key=[each * 99 for each in key[:1000]])
    np.testing.assert_allclose(model.decision_function(later), SCORES, atol=1e-6)
    assert not model.check_drift(later).drifted


@pytest.mark.parametrize("form", ["Rs. {:,.2f}", "{:.2f} m2", "{:.2f} x10^9/L", "Rs. {:.0f}"])
def test_amounts_in_an_unknown_spelling_are_not_left_out_as_an_identifier(form):
    amounts = (X.amount.fillna(1) * 100).round(2)
    column = amounts.map(form.format)
    with pytest.raises(InputError, match="'amount', has numbers within text") as refusal:
        clone(QUICK).fit(X.assign(amount=column), Y)
    remedy = re.search(r"as with (.*\(float\))", str(refusal.value))[1]
    np.testing.assert_allclose(eval(remedy, {"column": column}), amounts, atol=0.5)


def test_rows_that_were_numbered_by_their_labels_are_refused():
    numbered = X.assign(key=np.argsort(np.argsort(TRUTH)))
    with pytest.warns(PucvxWarning), pytest.raises(InputError, match=r"'key'.*goes with the marks"):
        clone(QUICK).fit(numbered, Y)


def test_many_levels_are_learned_out_of_fold():
    """One column's 300 levels set the odds. Another's 2,000 are noise, and must not look useful."""
    rng = np.random.default_rng(0)
    shop, risk = rng.integers(300, size=9000), rng.normal(-1, 2, 300)
    table = pd.DataFrame({"shop": shop, "card": rng.integers(2000, size=9000)}).astype("category")
    truth = rng.logistic(risk[shop]) > 0
    marked = truth & (rng.random(9000) < 0.5)
    model = pucvx.PUClassifier(truth.mean(), cv=3, assume_random=True, **ONE)
    model.fit(table[:6000], marked[:6000])
    auc = roc_auc_score(truth[6000:], model.decision_function(table[6000:]))
    assert auc > roc_auc_score(truth, risk[shop]) - 0.06
    assert model.report().auc.value < auc + 0.01


def test_masked_cells_and_nan_in_a_matrix_are_gaps():
    plain = X[["age", "noise"]].to_numpy()
    masked = np.ma.array(np.nan_to_num(plain, nan=1e6), mask=np.isnan(plain))
    expected = clone(QUICK).fit(X[["age", "noise"]], Y).decision_function(X[["age", "noise"]])
    for rows in masked, plain:
        np.testing.assert_allclose(clone(QUICK).fit(rows, Y).decision_function(rows), expected)


def test_labels_may_differ_in_case_but_not_be_missing():
    labels = pd.Series(np.where(Y, "Fraud", "unknown"))
    labels = labels.where(X.urgent, labels.str.upper() + " ")
    model = clone(QUICK).set_params(pos_label="fraud").fit(X, labels)
    np.testing.assert_allclose(-model.decision_function(NEW), SCORES)
    assert model.score(X, labels.str.lower()) == MODEL.score(X, Y)
    for gap in None, np.nan, "", pd.NA:
        with pytest.raises(InputError, match="y has missing values"):
            model.fit(X, labels.astype(object).where(Y, gap))


def test_integer_categories_are_categories():
    def coded(table):
        codes = table.channel.map({"phone": 1, "web": 2, "shop": 3})
        return table.assign(channel=codes.astype("category"))

    linear = clone(QUICK).set_params(basis="linear")
    expected, model = linear.fit(X, Y).decision_function(NEW), clone(linear).fit(coded(X), Y)
    for batch in coded(NEW), coded(NEW).astype({"channel": float}):
        np.testing.assert_allclose(model.decision_function(batch), expected, atol=1e-6)


def test_but_numbers_to_a_version_1_model():
    model = pucvx.load(Path(__file__).parents[1] / "version1/risk.pucvx")
    rows = pd.DataFrame(np.random.default_rng(0).integers(-3, 3, (20, model.n_features_in_)))
    rows.columns = getattr(model, "feature_names_in_", rows.columns)
    found = model.decision_function(rows.astype("category"))
    assert np.array_equal(found, model.decision_function(rows))


def test_no_frame_library_is_needed():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "polars", "pyarrow"]))
import pucvx
table = {"colour": ["red", "blue"] * 20, "size": ["1,5", "2,5", None, "4"] * 10}
table["day"] = ["31.01.2024", "1.2.2024"] * 20
pucvx.RiskClassifier(0.5, sampling="two_sample").fit(table, [1, 0, 0, 0] * 10).predict(table)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
