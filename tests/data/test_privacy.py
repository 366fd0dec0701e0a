"""A saved file holds nothing that only a few rows have, but for the names of rows to check."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import pucvx
from pucvx.data.tables.cells import code_of
from pucvx.features.maps import GaussianMap

pytestmark = pytest.mark.filterwarnings("ignore:.*looks like an identifier")

RNG, N = np.random.default_rng(0), 600
TRUTH = RNG.random(N) < 0.3
Y = TRUTH & (RNG.random(N) < 0.5)
WORDS = np.array(["rent", "door", "noise", "bill", "window", "key", "again", "today"])
X = pd.DataFrame(
    {
        "salary": RNG.lognormal(10 + TRUTH).round(2),
        "bonus": np.where(np.arange(N) < 3, 7654.32, 0),
        "flat": ["12 secret" if n == 7 else None for n in range(N)],
        "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(RNG.integers(10**9, size=N), "s"),
        "email": [f"secret{n // 4}@example.org" if n < 400 else f"desk {n % 10}" for n in range(N)],
        "account": pd.Categorical(np.where(np.arange(N) < 300, 81_234_567 + np.arange(N) // 2, 1)),
        "note": [" ".join([*RNG.choice(WORDS, 8), f"secret{n // 4}"]) for n in range(N)],
    },
    index=[f"person{n}" for n in range(N)],
)
HOW = {"sampling": "single_sample"}
AUDIT = pucvx.plan_audit(X, Y, 100, **HOW)
CHECKS = AUDIT.record(TRUTH[AUDIT.rows])
ESTIMATORS = [
    pucvx.PUClassifier("auto", cv=2),
    pucvx.RiskClassifier("auto", basis="additive", lam=0.01, cv=2),
    pucvx.RatioClassifier("auto", constraint="unconstrained", lam=0.1, width=2, cv=2),
]


def contents(thing, path):
    """Return the text of a saved file, and every float in it."""
    pucvx.save(thing, path / "file")
    with zipfile.ZipFile(path / "file") as archive:
        text, *arrays = map(archive.read, archive.namelist())
    floats = []
    json.loads(text, parse_float=lambda each: floats.append(float(each)))
    arrays = [np.frombuffer(each[: len(each) // 8 * 8], "<f8") for each in arrays]
    return text.decode(), np.concatenate([floats, *arrays])


def assert_holds_no_rare_value(floats):
    days = (X.born - pd.Timestamp(0)) / pd.Timedelta(days=1)
    rare = np.concatenate([X.salary, [7654.32], days, X.account[:300].astype(float)])
    floats = floats[np.abs(np.nan_to_num(floats)) > 100]
    assert not np.isclose(floats[:, None], rare, rtol=1e-10, atol=0).any()
    assert not np.isin([code_of(each) for each in X.email[:400]], floats).any()


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_an_estimator_holds_no_rare_word_level_or_value(estimator, tmp_path):
    text, floats = contents(estimator.fit(X, Y, checks=CHECKS), tmp_path)
    assert "desk 3" in text
    assert "window" in text
    assert not any(word in text for word in ("secret", "example.org", "person", "812345"))
    assert_holds_no_rare_value(floats)


@pytest.mark.parametrize(
    "estimator",
    [pucvx.PUClassifier(0.3), pucvx.RiskClassifier(0.3, basis="gaussian", lam=0.01, width=1)],
    ids=lambda each: type(each).__name__,
)
def test_no_centre_is_a_row(estimator):
    rows = np.random.default_rng(1).standard_t(2, (N, 3)) + TRUTH[:, None]
    basis = estimator.set_params(cv=2, **HOW).fit(rows, Y).solution_.basis
    distances = [cdist(features, centers).min() for features, centers in kernels(basis, rows)]
    assert min(distances) > 1e-3


def kernels(basis, rows):
    """Yield the centres of each kernel in a basis, and the rows as that kernel gets them."""
    if isinstance(basis, GaussianMap):
        yield rows, basis.centers
    elif hasattr(basis, "basis"):
        yield from kernels(basis.basis, rows)
    elif hasattr(basis, "first"):
        is_chain = type(basis).__name__ == "ChainMap"
        yield from kernels(basis.first, rows)
        yield from kernels(basis.second, basis.first.transform(rows) if is_chain else rows)


def test_audits_reviews_and_checks_name_only_their_own_rows(tmp_path):
    review = ESTIMATORS[1].fit(X, Y, checks=CHECKS).review(X, Y, 20, checks=CHECKS)
    later = review.record(TRUTH[review.rows])
    own = pucvx.Checks.of(pd.Series(TRUTH, X.index).where(np.arange(N) < 7))
    for thing, rows in [
        (AUDIT, AUDIT.rows),
        (review, review.rows),
        (CHECKS + later, [*AUDIT.rows, *review.rows]),
        (own, range(7)),
    ]:
        text, floats = contents(thing, tmp_path)
        assert {name for name in X.index if f'"{name}"' in text} == set(X.index[rows])
        assert_holds_no_rare_value(floats)


def test_saved_verdicts_still_find_their_rows_by_name(tmp_path):
    verdicts = pd.Series(TRUTH, X.index).where(~Y & (np.arange(N) % 3 == 0))
    pucvx.save(pucvx.Checks.of(verdicts.sample(frac=1, random_state=0), 1 / 3), tmp_path / "file")
    model = pucvx.RiskClassifier("auto", lam=0.01, cv=2, **HOW)
    found, expected = (
        model.fit(X[["salary"]], Y, checks=checks).train_prior_
        for checks in (pucvx.load(tmp_path / "file"), pucvx.Checks.of(verdicts.to_numpy(), 1 / 3))
    )
    assert found == expected
