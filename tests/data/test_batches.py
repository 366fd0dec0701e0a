"""The guard for batches refuses a column that cannot be the fitted one, and lets shifts pass."""

import numpy as np
import pandas as pd
import pytest

import pucvx
from pucvx import InputError, RiskClassifier

pytestmark = pytest.mark.filterwarnings("error::pucvx.PucvxWarning")


def table(n, share, seed):
    """Positives are rare, and in every column but the last two they are unlike the other rows."""
    rng = np.random.default_rng(seed)
    truth = rng.random(n) < share
    columns = {
        "amount": rng.lognormal(4 - 6 * truth).round(2) + 0.01,
        "income": np.where(rng.random(n) < 0.01 + 0.9 * truth, np.nan, rng.normal(50, 9, n)),
        "device": np.where(truth, rng.integers(10**6, size=n), rng.integers(9, size=n)),
        "city": rng.choice(["Bern", "Basel", "Chur", "Zürich"], n, p=[0.3, 0.3, 0.3, 0.1]),
        "rate": rng.uniform(5, 95, n).round(1),
    }
    frame = pd.DataFrame(columns)
    return frame.assign(device="d" + frame.device.astype(str)), truth & (rng.random(n) < 0.5)


X, Y = table(4000, 0.03, 0)
NEW = table(500, 0.03, 1)[0]
MODEL = RiskClassifier(0.03, lam=0.01, cv=2, sampling="single_sample").fit(X, Y)


def garbled(column, written, read):
    return column.str.encode(written).str.decode(read, errors="replace")


FAULTS = {
    "in cents": ("amount", 100 * NEW.amount, "far beyond"),
    "as a share": ("rate", NEW.rate / 100, "far too small"),
    "other sign": ("rate", -NEW.rate, "far too small"),
    "saved as ASCII": ("city", NEW.city.str.replace("ü", "?"), "encoding"),
    "zeros": ("rate", 0.0, "far too small"),
    "placeholders": ("rate", NEW.rate.mask(NEW.index % 10 == 0, -999), "such as -999"),
    "three placeholders": (
        "rate",
        NEW.rate.mask(NEW.index < 3, -999),
        "placeholder in 3 of 500 cells, such as -999",
    ),
    "empty": ("income", np.nan, "gaps in 500 of 500"),
    "half empty": ("rate", NEW.rate.mask(NEW.index % 2 == 0), "gaps in 250 of 500"),
    "no levels": ("city", None, "gaps in 500 of 500"),
    "renamed levels": ("city", NEW.city.str[:2], "new or rare levels"),
    "read as Latin-1": ("city", garbled(NEW.city, "utf-8", "latin-1"), "encoding"),
    "read as UTF-8": ("city", garbled(NEW.city, "cp1252", "utf-8"), "encoding"),
    "units on top": ("amount", ["EUR", *NEW.amount[1:]], "'EUR'"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_column_that_cannot_be_the_fitted_one_is_refused(fault, tmp_path):
    name, cells, message = FAULTS[fault]
    pucvx.save(MODEL, tmp_path / "model")
    model, batch = pucvx.load(tmp_path / "model"), NEW.assign(**{name: cells})
    for use in model.predict, model.explain, model.solution_.predict:
        with pytest.raises(InputError, match=f"'{name}'.*{message}"):
            use(batch)
    assert name in model.check_drift(batch).columns or fault.startswith(("units", "three"))
    assert np.isfinite(model.set_params(check_batches=False).decision_function(batch)).all()


@pytest.mark.parametrize("share", [0, 0.03, 1])
@pytest.mark.parametrize("size", [1, 5, 2000])
def test_no_share_of_positives_is_refused_in_any_batch(size, share):
    rows = table(max(size, 100), share, 2)[0]
    flags = [MODEL.predict(rows[start : start + size]) for start in range(0, len(rows), size)]
    assert np.concatenate(flags).mean() == pytest.approx(share, abs=0.1)


def test_five_rows_in_another_unit_are_refused_even_as_a_matrix():
    model = RiskClassifier(0.03, lam=0.01, cv=2, cost_fn=30, sampling="single_sample")
    model.fit(X[["amount", "rate"]], Y)
    batch = NEW[["amount", "rate"]][:5] * [1, 100]
    for rows in batch, batch.to_numpy():
        with pytest.raises(InputError, match=r"'rate'.*5 of 5.*check_batches=False"):
            model.predict(rows)


def test_rounding_is_no_drift():
    def thirds(rows):
        return rows.assign(rate=np.resize([1 / 3, 2 / 3, 1 / 7], len(rows)))

    model = RiskClassifier(0.03, lam=0.01, cv=2, sampling="single_sample").fit(thirds(X), Y)
    assert not model.check_drift(thirds(NEW).round(2)).drifted
    assert model.check_drift(thirds(NEW).replace(1 / 3, 0.4)).columns == ["rate"]
