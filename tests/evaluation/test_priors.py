"""The bound on the training prior and the audit, against known populations."""

import numpy as np
import pandas as pd
import pytest

import pucvx
from pucvx import InputError
from pucvx.checks.audit import drawn_audit
from pucvx.checks.matching import Listing
from pucvx.checks.planning import Planner
from pucvx.data.samples import PUData
from pucvx.evaluation.priors import prior_bound

from ..intervals import Tally, binomial_width, covers
from ..populations import SETTINGS, draw, scored

X, Y, TRUTH, HOW = draw("single_sample", 600, 0.3, 0)


@pytest.mark.parametrize(
    ("n_marked", "n_unlabeled", "prior"), [(100, 400, 0.9), (5, 5000, 0.3), (500, 2000, 0.05)]
)
def test_the_bound_holds_where_it_is_tight(n_marked, n_unlabeled, prior):
    """The classes are apart, so that overlap gives the limit no slack."""
    y, limits = np.arange(n_marked + n_unlabeled) < n_marked, []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        scores = rng.random(len(y)) + (y | (rng.random(len(y)) < prior))
        limits.append(prior_bound(PUData.of_marks(y, np.ones(len(y)), False), scores).interval[1])
    assert np.mean(np.array(limits) >= prior) >= 0.95
    assert np.median(limits) < prior * (1.5 if n_marked > 5 else 3)


def audit_by(rows, scores, n, rng):
    """Plan an audit by given scores, which spares fitting a model for each run."""
    table = Listing(rows.X, rows.schema, None, rows.is_marked)
    planner = Planner(table, (False, True), rows.sampling.name, rows.weights["U"], None)
    return drawn_audit(planner, rows, rows, scores, n, rng)


def test_the_bound_uses_every_row_and_starts_at_the_marked_share():
    rng = np.random.default_rng(0)
    truth = np.arange(50_000) < 25
    X, y = rng.normal(4.0 * truth[:, None], 1, (50_000, 2)), np.arange(50_000) < 5
    prior = pucvx.estimate_train_prior(pucvx.PUData.from_labels(X, y, sampling="single_sample"))
    assert prior.interval[0] == pytest.approx(1e-4)
    assert 25 / 50_000 <= prior.interval[1] < 0.005


@pytest.mark.parametrize("setting", SETTINGS)
def test_an_audit_covers_and_beats_a_plain_sample(setting):
    both = []
    for seed in range(200):
        rows, scores, truth = scored(setting, 6000, 0.1, seed)
        audit = audit_by(rows, scores, 200, np.random.default_rng(seed))
        assert len(set(audit.rows)) == 200
        assert not rows.is_marked[audit.rows].any()
        both.append([audit.estimate(truth[audit.rows], assume_random=f) for f in (False, True)])
    hidden = 0.1 if setting == "two_sample" else 0.06 / 0.96
    plain_width = 2 * 1.96 * np.sqrt(hidden * (1 - hidden) / 200)
    widths = [np.median([np.ptp(each.interval) for each in one]) for one in zip(*both, strict=True)]
    for estimates in zip(*both, strict=True):
        assert np.mean([each.interval[0] <= 0.1 <= each.interval[1] for each in estimates]) >= 0.93
        assert np.mean([each.value for each in estimates]) == pytest.approx(0.1, rel=0.03)
        assert np.mean([each.kind == "biased_marks" for each in estimates]) <= 0.05
    assert widths[1] < 0.75 * plain_width
    assert widths[1] < widths[0] < plain_width


@pytest.mark.parametrize(("size", "n"), [(150, 90), (3000, 10)])
def test_an_audit_of_most_rows_or_of_few_covers(size, n):
    tally = Tally()
    for seed in range(400):
        rows, scores, truth = scored("single_sample", size, 0.3, seed)
        audit = audit_by(rows, scores, n, np.random.default_rng(seed))
        assert len(set(audit.rows)) == n
        tally.add("prior", audit.estimate(truth[audit.rows]), 0.3)
    assert tally.coverage["prior"] >= 0.92
    tally.assert_narrow(1.4)


def test_biased_marking_is_noticed_and_allowed_for():
    tally = Tally()
    for seed in range(30):
        _, scores, truth = scored("single_sample", 4000, 0.3, seed)
        rng = np.random.default_rng(seed)
        rows = PUData.of_marks(truth & (scores + rng.normal(0, 0.5, 4000) > 2), np.ones(4000), True)
        rows = rows.with_features(scores[:, None])
        audit = audit_by(rows, scores, 200, rng)
        tally.add("prior", prior := audit.estimate(truth[audit.rows]), 0.3)
        assert prior.kind == "biased_marks"
        assert "score lower" in prior.assumption
    assert tally.coverage["prior"] >= 0.85
    tally.assert_narrow(1.5)
    assert "NOT" in str(
        pucvx.RiskClassifier(prior, loss="squared", assume_random=True, **HOW).fit(X, Y).report()
    )


def test_an_audit_is_planned_saved_and_used(tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(600)[::-1])
    weight, y = np.arange(600) >= 50, np.where(Y, "fraud", "unknown")
    audit = pucvx.plan_audit(frame, y, 80, pos_label="fraud", sample_weight=weight, **HOW)
    assert audit.rows.min() >= 50
    assert not Y[audit.rows].any()
    pucvx.save(audit, tmp_path / "audit")
    prior = pucvx.load(tmp_path / "audit").estimate(
        pd.Series(1 * TRUTH, frame.index).iloc[audit.rows]
    )
    assert prior == audit.estimate(TRUTH[audit.rows])
    assert covers(prior, 0.3, within=1.5 * binomial_width(0.3, 80))
    model = pucvx.RiskClassifier(prior, loss="squared", assume_random=True, **HOW).fit(X, Y)
    pucvx.save(model, tmp_path / "model")
    assert pucvx.load(tmp_path / "model").report().train_prior == prior
    assert model.train_prior_ == prior.value

    for found in (np.zeros(80), np.ones(80)):
        assert pucvx.Scenario(audit.estimate(found)).train_prior >= Y[50:].mean() - 1e-12
    for labels, message in [
        (TRUTH[:79], "79 values.*80 rows"),
        (["maybe"] * 80, "'maybe', which is no verdict"),
        (np.full(80, -1), "'-1', which is no verdict"),
        ([False] + [True] * 78 + [np.nan], "a verdict for every row"),
        (pd.array([None] * 80, "boolean"), "labels is empty"),
        (np.ma.masked_array(TRUTH[:80], np.arange(80) < 5), "a verdict for every row"),
    ]:
        with pytest.raises(InputError, match=message):
            audit.estimate(labels, assume_random=True)
    with pytest.raises(InputError, match="Lower n"):
        pucvx.plan_audit(X, Y, 600, **HOW)


@pytest.mark.parametrize("setting", SETTINGS[:2])
def test_verified_rows_cover(setting):
    tally = Tally()
    for seed in range(200):
        X, y, truth, how = draw(setting, 1000, 0.05, seed)
        data = pucvx.PUData.from_labels(X, y, **how)
        tally.add("prior", pucvx.estimate_train_prior(data, verified=truth[~y][:50]), 0.05)
    assert 0.93 <= tally.coverage["prior"] < 1
    tally.assert_narrow(1.4)


def test_verified_rows_must_suit_the_weights():
    data = pucvx.PUData.from_labels(X, Y, sample_weight=1 + (X[:, 0] > 0), sampling="two_sample")
    with pytest.raises(pucvx.InputError, match="weights"):
        pucvx.estimate_train_prior(data, verified=TRUTH[:50])
    with pytest.raises(InputError, match="rows are unmarked"):
        pucvx.estimate_train_prior(data, verified=TRUTH)
