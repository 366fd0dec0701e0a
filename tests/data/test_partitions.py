"""The practitioner's workflow on Dask frames and arrays."""

from itertools import pairwise

import cloudpickle
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import pucvx
from pucvx.checks import drawing, matching

from ..intervals import binomial_width

ONE_TABLE = {"sampling": "single_sample"}
WORDS = "the of pump valve was checked and found in order on site".split()  # noqa: SIM905

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def few_rows(monkeypatch):
    """Make the table too large to be brought into memory."""
    monkeypatch.setattr(matching, "ENOUGH_ROWS", 500)
    monkeypatch.setattr(drawing, "ENOUGH_ROWS", 500)


def table(n_rows, seed=0, text=False):
    """Return a frame with levels and gaps, its true labels, and marks that favour large sizes."""
    rng = np.random.default_rng(seed)
    truth = rng.random(n_rows) < 0.3
    kind = np.where(rng.random(n_rows) < 0.2 + 0.4 * truth, "a", rng.choice(["b", "c"], n_rows))
    X = pd.DataFrame({"size": rng.normal(1.5 * truth), "kind": kind, "age": rng.random(n_rows)})
    marked = truth & (rng.random(n_rows) < np.where(X["size"] > 1.5, 0.5, 0.1))
    X.loc[rng.random(n_rows) < 0.1, "age"] = np.nan
    if text:
        tells = np.where(rng.random(n_rows) < 0.1 + 0.6 * truth, " leaking", " dry")
        X["note"] = [" ".join(rng.choice(WORDS, 9)) + tell for tell in tells]
    return X, truth, marked


def spread(X):
    """Cut a frame into unequal partitions, one of them empty, which each count their rows anew."""
    ends = [0, 1, 1, len(X) // 3, len(X)]
    parts = [X.iloc[a:b].reset_index(drop=True) for a, b in pairwise(ends)]
    return dd.from_map(lambda number: parts[number], range(len(parts)), meta=X.iloc[:0])


def linear(prior="auto", **settings):
    return pucvx.RiskClassifier(prior, loss="logistic", **ONE_TABLE, **settings)


def test_a_small_parquet_file_gives_the_model_that_memory_does(tmp_path):
    X, _, marked = table(600, text=True)
    X = X.astype({"kind": "category"})
    dd.from_pandas(X.assign(marked=marked), 3).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    local = linear(0.3).fit(X, marked)
    remote = linear(0.3).fit(frame.drop(columns="marked"), frame["marked"])
    assert str(remote.schema_) == str(local.schema_)
    for method in "decision_function", "predict", "predict_proba":
        lazy = getattr(remote, method)(frame)
        assert isinstance(lazy, da.Array)
        np.testing.assert_allclose(lazy.compute(), getattr(local, method)(X), atol=1e-6)


def test_scores_can_be_assigned_to_the_frame_that_they_are_of(tmp_path):
    X, _, marked = table(300)
    dd.from_pandas(X.assign(**dict.fromkeys("uvwxyz", 1.0)), 12).to_parquet(tmp_path)
    frame, model = dd.read_parquet(tmp_path), linear(0.3).fit(X, marked)
    scored = frame.assign(score=model.decision_function(frame[list(X)])).compute()
    np.testing.assert_allclose(scored["score"], model.decision_function(X))


def test_scores_read_nothing_until_they_are_asked_for():
    X, _, marked = table(300)
    model, reads = linear(0.3).fit(X, marked), []
    frame = spread(X).map_partitions(lambda part: reads.append(1) or part, meta=X.iloc[:0])
    scores = model.decision_function(frame)
    assert not reads
    np.testing.assert_allclose(scores.compute(), model.decision_function(X))
    with pytest.raises(pucvx.InputError, match="lacks the column 'size'"):
        model.predict(frame.drop(columns="size"))


def test_a_model_travels_once_however_many_partitions_there_are():
    X, _, marked = table(300)
    model = linear(0.3, basis="gaussian", lam=0.01, width=1.0).fit(X, marked)
    graph = model.decision_function(dd.from_pandas(X, 10)).dask
    centres = model.solution_.basis.second.centers.nbytes
    assert sum(len(cloudpickle.dumps(task)) > centres for task in graph.values()) == 1


def test_the_loop_on_a_table_that_is_never_collected(few_rows):
    X, truth, marked = table(6000)
    frame = spread(X)
    audit = pucvx.plan_audit(frame, marked, 300, **ONE_TABLE)
    checks = audit.record(truth[audit.rows])
    model = linear().fit(frame, marked, checks=checks)
    review = model.review(frame, marked, 100, checks=checks, explore=0.2)
    in_memory = model.review(X, marked, 100, checks=checks, explore=0.2)
    np.testing.assert_array_equal(review.rows, in_memory.rows)
    checks += review.record(truth[review.rows])
    report = model.fit(frame, marked, checks=checks).retarget(alert_rate=0.3).report()

    flagged = model.retarget(alert_rate=0.3).predict(X)
    hidden = (truth & ~marked).sum() - checks.to_frame()["verdict"].sum()
    truths = {"train_prior": truth.mean(), "recall": flagged[truth].mean(), "remaining": hidden}
    for name, value in (truths | {"precision": truth[flagged].mean()}).items():
        low, high = getattr(report, name).interval
        assert low < value < high < low + 0.6 * value, name
    assert model.score(frame, marked, checks=checks) == model.score(X, marked, checks=checks)
    with pytest.raises(pucvx.InputError, match="another table"):
        linear().fit(spread(X.iloc[::-1]), marked, checks=checks)


def test_rows_drawn_through_a_pool_have_the_chances_that_are_stated(few_rows):
    rng = np.random.default_rng(0)
    guess, weight = rng.random(4000) ** 4, rng.choice([0, 1, 5], 4000)
    weight[:2] = 10**6  # sure to be drawn
    totals = []
    for _ in range(400):
        rows, chances = drawing.draw(guess, weight, 40, rng)
        assert len(set(rows)) == 40
        assert (chances[:2] == 1).all()
        assert ((chances > 0) == (weight > 0)).all()
        totals.append([(1 / chances[rows]).sum(), (guess[rows] / chances[rows]).sum()])
    truths = np.count_nonzero(weight), guess @ (weight > 0)
    np.testing.assert_allclose(np.mean(totals, axis=0), truths, rtol=0.02)


def test_a_thinned_table_measures_what_the_whole_one_does(few_rows, tmp_path):
    X, truth, marked = table(6000)
    first = pucvx.plan_audit(spread(X), marked, 150, **ONE_TABLE)
    checks = first.record(truth[first.rows])
    pucvx.save(pucvx.plan_audit(spread(X), marked, 150, checks=checks, **ONE_TABLE), tmp_path / "a")
    second = pucvx.load(tmp_path / "a")
    checks += second.record(truth[second.rows])
    whole, thin = (linear().fit(rows, marked, checks=checks).report() for rows in (X, spread(X)))
    assert len(checks.to_frame()) == 300
    for mine, theirs in (
        (thin.remaining, whole.remaining),
        (thin.train_prior, whole.train_prior),
        (second.estimate(truth[second.rows]), whole.train_prior),
    ):
        width = np.ptp(theirs.interval)
        assert abs(mine - theirs) < width / 2
        assert width < np.ptp(mine.interval) < 2 * width


def test_checks_of_a_frame_know_parts_of_it_again():
    X, truth, marked = table(3000)
    audit = pucvx.plan_audit(spread(X), marked, 200, **ONE_TABLE)
    checks, part = (
        audit.record(truth[audit.rows]),
        np.random.default_rng(0).permutation(3000)[:2000],
    )
    model = linear().fit(X.iloc[part], marked[part], checks=checks[part])
    low, high = model.train_prior_estimate_.interval
    assert low < truth.mean() < high < low + 1.5 * binomial_width(truth.mean(), 200 * 2 / 3)
    with pytest.raises(pucvx.InputError, match="other values"):
        linear().fit(X.iloc[part[::-1]], marked[part], checks=checks[part])


def test_a_round_that_is_left_out_is_noticed_on_rows_that_are_not_collected(few_rows):
    X, truth, marked = table(6000)
    first = pucvx.plan_audit(spread(X), marked, 1, **ONE_TABLE)
    checks = first.record(truth[first.rows])
    second = pucvx.plan_audit(spread(X), marked, 50, checks=checks, **ONE_TABLE)
    with pytest.raises(pucvx.InputError, match="gave no chance to 1 rows"):
        linear(0.3).fit(spread(X), marked, checks=second.record(truth[second.rows]))


@pytest.mark.parametrize("cv", [3, KFold(3)], ids=["count", "splitter"])
def test_a_sample_of_an_array_stands_for_all_its_rows(few_rows, cv):
    X, truth, _ = table(6000)
    X, marked = X[["size"]].to_numpy(), truth & (np.arange(6000) % 2 == 0)
    weight = da.from_array(1.0 + (X[:, 0] > 0), 1000)
    lazy = da.from_array(X, 2500), da.from_array(marked, 2000), weight
    remote = linear(0.4, cv=cv).fit(*lazy)
    local = linear(0.4, cv=cv).fit(X, marked, weight.compute())
    assert np.abs(remote.predict_proba(X) - local.predict_proba(X)).mean() < 0.04
    assert roc_auc_score(truth, remote.decision_function(X)) > 0.84


def test_drift_and_the_test_prior_of_a_frame():
    (X, truth, _), (batch, *_) = table(1500), table(1000, seed=1)
    model = linear(0.3).fit(X, truth & (np.arange(1500) % 2 == 0))
    assert model.estimate_test_prior(spread(batch)) == model.estimate_test_prior(batch)
    assert model.check_drift(spread(batch.assign(age=batch["age"] + 0.3))).columns == ["age"]


def test_labels_of_another_length_are_refused():
    X, _, marked = table(100)
    with pytest.raises(pucvx.InputError, match="y has 99 labels, but X has 100 rows"):
        linear(0.3).fit(spread(X), marked[1:])


def test_side_knowledge_may_be_lazy_too():
    X, truth, marked = table(600)
    known = {"groups": np.arange(600) // 3, "known_negative": ~truth & (np.arange(600) % 5 == 0)}
    lazy = {name: dd.from_pandas(pd.Series(values), 3) for name, values in known.items()}
    local, remote = linear(0.3).fit(X, marked, **known), linear(0.3).fit(spread(X), marked, **lazy)
    np.testing.assert_allclose(remote.decision_function(X), local.decision_function(X), atol=1e-6)
