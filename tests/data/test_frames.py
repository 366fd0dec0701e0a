"""Results as pandas frames, and reports by group."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pucvx
from pucvx import InputError, PucvxWarning, RiskClassifier

from ..intervals import Tally

#: Each region's share of positives, and how far they lie from its negatives.
REGIONS = {"north": (0.4, 2.0), "south": (0.1, 1.0)}


def regions(n, seed):
    rng = np.random.default_rng(seed)
    region = rng.choice(list(REGIONS), n)
    share, gap = np.array([REGIONS[each] for each in region]).T
    truth = rng.random(n) < share
    X = pd.DataFrame({"x": rng.normal(gap * truth), "z": rng.normal(size=n)}, 3 * np.arange(n) + 7)
    return X, truth & (rng.random(n) < 0.5), truth, region


def fitted(X, y, prior=0.25, **known):
    model = RiskClassifier(
        prior, loss="logistic", lam=1e-3, cv=2, sampling="single_sample", assume_random=True
    )
    return model.fit(X, y, **known)


X, Y, TRUTH, REGION = regions(1500, 0)
MODEL = fitted(X, Y)


def test_frames_have_the_users_index_and_names():
    parts = MODEL.explain(X[5:9], as_frame=True)
    assert parts.equals(pd.DataFrame(MODEL.explain(X[5:9]), X.index[5:9], X.columns))
    review, report = MODEL.review(X, Y, 10), MODEL.report()
    assert review.to_frame().index.equals(X.index[review.rows])
    assert review.to_frame()["probability"].sum() == pytest.approx(review.expected_hits.value)
    assert report.to_frame().loc["recall"].tolist()[:3] == [
        report.recall.value,
        *report.recall.interval,
    ]
    drift = MODEL.check_drift(X.assign(z=X.z + 1)).to_frame()
    assert drift["moved"].to_dict() == {"z": True, "x": False}
    assert drift.loc["z", "p_value"] < 1e-6 < drift.loc["x", "p_value"]
    rows = sparse.csr_array(X.clip(0).to_numpy())
    model = fitted(rows, Y)
    assert np.array_equal(model.explain(rows, as_frame=True), model.explain(rows).toarray())


@pytest.mark.parametrize("has_checks", [False, True])
def test_reports_by_group_cover_each_groups_own_figures(has_checks):
    new, _, new_truth, new_region = regions(40_000, 999)
    tally = Tally()
    for seed in range(12):
        rows, y, truth, region = regions(1500, seed)
        drawn = np.random.default_rng(seed + 50).random(1500) < 0.3
        checks = pucvx.Checks.of(pd.Series(truth, rows.index).where(drawn & ~y), 0.3)
        model = fitted(rows, y, "auto", checks=checks) if has_checks else fitted(rows, y)
        flagged = model.predict(new)
        for name, report in model.report(by=region).items():
            inside = new_region == name
            truths = {
                "train_prior": REGIONS[name][0],
                "recall": flagged[inside & new_truth].mean(),
                "precision": new_truth[inside & flagged].mean(),
                "false_positive_rate": flagged[inside & ~new_truth].mean(),
            }
            for figure, rate in truths.items():
                tally.add(f"{figure} in the {name}", getattr(report, figure), rate)
            assert np.ptp(report.train_prior.interval) < 0.2
    assert tally.coverage.mean() > 0.92
    tally.assert_narrow(2 if has_checks else 2.6)  # the spread of twelve runs is itself rough


def test_groups_follow_their_rows_through_weights_and_a_file(tmp_path):
    weight = 1.0 * (np.arange(1500) % 3 > 0)
    pucvx.save(fitted(X, Y, sample_weight=weight).retarget(test_prior=0.1), tmp_path / "model")
    reports = pucvx.load(tmp_path / "model").report(by=pd.Series(REGION, X.index))
    assert f"{weight @ (REGION == 'north'):.0f} held-out rows" in str(reports["north"])
    # By Bayes' rule, the north then holds 0.08 of positives beside 0.36 of negatives.
    assert "share of positives is 0.18" in " ".join(str(reports["north"]).split())


def test_groups_that_cannot_be_reported_are_named():
    with pytest.raises(InputError, match="each of the 1500 training rows"):
        MODEL.report(by=REGION[:10])
    with pytest.raises(InputError, match="by does not have the index"):
        MODEL.report(by=pd.Series(REGION, X.index)[::-1])
    with pytest.warns(PucvxWarning, match="such as 'west'"):
        reports = MODEL.report(by=np.where(~Y & (X.z > 2), "west", None))
    assert list(reports) == [None]
