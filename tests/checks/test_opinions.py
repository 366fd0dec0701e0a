"""Reviewers make mistakes, and second opinions allow for them."""

import numpy as np
import pandas as pd
import pytest

import pucvx
from pucvx import Checks, InputError
from pucvx.checks.matching import read_checks
from pucvx.data.samples import PUData
from pucvx.evaluation.knowledge import knowledge_of

from ..intervals import Tally
from ..populations import biased

HOW = {"sampling": "single_sample"}


def prior_by(checks, y):
    """Return the prior as `fit` measures it, without fitting."""
    rows = read_checks(checks, PUData.read(y, "single_sample", None, None), (False, True), None)
    return knowledge_of(rows).prior(None)


def sample(truth, drawn, chance, rng, wrong=0.05):
    return Checks.of(np.where(drawn, truth ^ (rng.random(len(truth)) < wrong), np.nan), chance)


@pytest.mark.parametrize("share", [0.02, 0.3])
@pytest.mark.parametrize("plan", ["one recheck", "two rechecks", "verdicts after the recheck"])
def test_the_prior_holds_again_and_is_nearly_as_sharp(share, plan):
    tally = Tally()
    for seed in range(80):
        rng = np.random.default_rng(seed)
        truth = rng.random(3000) < share
        y = truth & (rng.random(3000) < 0.3)
        drawn = ~y & (rng.random(3000) < 0.17)
        first = checks = sample(truth, drawn, 0.17, rng)
        for n in (100, 50) if plan == "two rechecks" else (150,):
            again = checks.plan_recheck(n, random_state=seed)
            checks += again.record(truth[again.rows])
        if plan == "verdicts after the recheck":
            checks += sample(truth, ~y & ~drawn & (rng.random(3000) < 0.1), 0.1, rng)
        perfect = sample(truth, drawn, 0.17, rng, wrong=0)
        for name, each in ("first", first), ("second", checks), ("perfect", perfect):
            tally.add(name, prior_by(each, y), truth.mean())
    assert share > 0.1 or tally.coverage["first"] < 0.1
    assert tally.coverage["second"] >= 0.93
    assert tally.needed_width["second"] < 1.5 * tally.needed_width["perfect"]
    assert tally.width["second"] < 1.6 * tally.width["perfect"]


def test_the_whole_workflow(tmp_path):
    rows, y, truth = biased(3000, 0, prior=0.06)
    X = pd.DataFrame(rows, [f"case {i}" for i in range(3000)])
    audit = pucvx.plan_audit(X, y, 500, **HOW)
    said = truth[audit.rows] ^ (np.random.default_rng(0).random(500) < 0.05)
    checks = audit.record(said)
    model = pucvx.RiskClassifier("auto", lam=1e-3)
    assert "The verdicts are right" in str(model.fit(X, y, checks=checks).report())
    assert model.train_prior_estimate_.interval[0] > truth.mean()

    pucvx.save(checks.plan_recheck(150), tmp_path / "again")
    again = pucvx.load(tmp_path / "again")
    assert np.isin(audit.rows[said], again.rows).mean() > 0.9
    assert again.to_frame().columns.tolist() == ["row"]
    checks += again.record(pd.Series(truth, X.index)[again.to_frame().index][::-1])
    frame = checks.to_frame().loc[again.to_frame().index]
    assert frame["verdict"].tolist() == truth[again.rows].tolist()
    assert frame["first_verdict"].tolist() == said[np.isin(audit.rows, again.rows)].tolist()

    report = model.fit(X[::-1], y[::-1], checks=checks).report()
    left = (truth & ~y).sum() - (checks.to_frame()["verdict"] & truth[audit.rows]).sum()
    for estimate, value in (report.train_prior, truth.mean()), (report.remaining, left):
        assert estimate.interval[0] < value < estimate.interval[1] < 2.2 * value
    no, yes = model._fit.findings.errors
    assert yes.interval[0] < np.mean(~truth[audit.rows][said]) < yes.interval[1]
    assert no.interval[1] < 0.08
    assert f"{yes:.1%}" in str(report)


def test_a_recheck_is_of_settled_verdicts_that_have_had_none():
    checks = Checks.of([True, "?", False, None, False])
    again = checks.plan_recheck(2)
    checks += again.record([False, False])
    assert sorted([*again.rows, *checks.plan_recheck(1).rows]) == [0, 2, 4]
    with pytest.raises(InputError, match="only 1 verdicts lack a second"):
        checks.plan_recheck(2)
    with pytest.raises(InputError, match=r"Give Checks\.of booleans"):
        Checks.of(["fraud", "fine"]).plan_recheck(1)
