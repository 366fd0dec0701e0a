"""Model files."""

import json
import pickle
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import PolynomialFeatures

import pucvx
from pucvx import InputError, load, save
from pucvx.saving.codec import RECORDS, VERSION, fields_of
from pucvx.saving.migrations import Record, upgraded

from ..answers import answers, answers_by_name, answers_with_checks, later_answers, leaves, notes
from ..reference import DOWN, blobs, labeled

DATA, VERSION_1 = blobs(), Path(__file__).parents[1] / "version1"
X, Y = labeled(DATA)
FRAME, TEXT = pd.DataFrame(X, columns=list("abc")), pd.Series(np.where(Y, "fraud", "unknown"))
BASIS = pucvx.GaussianBasis(n_centers=8, whiten=True)


def constrained():
    problem = pucvx.risk_problem(DATA, DOWN)
    return problem.subject_to(problem.coef <= 0.1).solve()


MODELS = {
    "constrained": constrained,
    "sparse": lambda: pucvx.ratio_problem(
        pucvx.PUData.from_labels(sparse.csr_array(X), Y, sampling="two_sample"),
        DOWN,
        basis=BASIS,
        constraint="bounded",
    ).solve(),
    "retargeted": lambda: (
        pucvx.risk_problem(DATA, DOWN, loss="logistic").solve().retarget(cost_fn=2)
    ),
    "pu": lambda: pucvx.PUClassifier(0.7, pos_label="fraud", cv=2, sampling="two_sample").fit(
        FRAME[30:120], TEXT[30:120]
    ),
    "risk": lambda: pucvx.RiskClassifier(0.7, lam=np.array([0.1, 0.01]), sampling="two_sample").fit(
        X, Y == 1
    ),
    "ratio": lambda: pucvx.RatioClassifier(
        0.7, basis=BASIS, lam=0.1, width=2, sampling="two_sample"
    ).fit(X, Y),
}


def rows(model):
    return FRAME if hasattr(model, "feature_names_in_") else X


@pytest.mark.filterwarnings("ignore::pucvx.PucvxWarning")
@pytest.mark.parametrize("name", MODELS)
def test_round_trip(tmp_path, name):
    model = MODELS[name]()
    save(model, tmp_path / "model")
    loaded = load(str(tmp_path / "model"))
    assert (type(loaded), vars(loaded).keys(), str(loaded)) == (
        type(model),
        vars(model).keys(),
        str(model),
    )
    np.testing.assert_allclose(*(m.decision_function(rows(m)) for m in (model, loaded)), atol=1e-10)
    assert np.array_equal(loaded.predict(rows(model)), model.predict(rows(model)))
    if hasattr(model, "fit"):
        values = [m.estimate_test_prior(rows(m)).value for m in (model, loaded)]
        assert values[0] == pytest.approx(values[1])
        assert str(loaded.report()) == str(model.report())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("name", MODELS)
def test_version_1_files_still_open(name):
    """The files and their scores were written by release 0.1.0. Never regenerate them."""
    expected = json.loads((VERSION_1 / "scores.json").read_text())
    model, X = load(VERSION_1 / f"{name}.pucvx"), pd.DataFrame(expected["X"], columns=list("abc"))
    scores = model.decision_function(X if hasattr(model, "feature_names_in_") else X.to_numpy())
    np.testing.assert_allclose(scores, expected[name], atol=1e-8)


VERSION_2 = VERSION_1.with_name("version2")


@pytest.mark.parametrize("name", sorted(path.stem for path in VERSION_2.glob("*.pucvx")))
def test_version_2_files_offer_all_that_they_did(name):
    """The files and their answers were written by release 0.2.0. Never regenerate them."""
    expected = json.loads((VERSION_2 / "answers.json").read_text())[name]
    found = later_answers(load(VERSION_2 / f"{name}.pucvx"))
    assert leaves(found) == pytest.approx(leaves(expected), abs=1e-7, nan_ok=True)


VERSION_3 = VERSION_1.with_name("version3")
ANSWERS_3 = json.loads((VERSION_3 / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS_3)
def test_version_3_files_offer_all_that_they_did(name):
    """The files and their answers were written by release 0.3.0. Never regenerate them."""
    found = answers_with_checks(load(VERSION_3 / f"{name}.pucvx"))
    # The hits were those of a list made without the model's checks, which is now refused.
    expected = {k: v for k, v in leaves(ANSWERS_3[name]).items() if not k.startswith("/hits")}
    assert leaves(found) == pytest.approx(expected, abs=1e-7, nan_ok=True)


VERSION_4 = VERSION_1.with_name("version4")
ANSWERS_4 = json.loads((VERSION_4 / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS_4)
def test_version_4_files_offer_all_that_they_did(name):
    """The files and their answers were written by release 0.4.0. Never regenerate them."""
    found = answers_by_name(*(load(VERSION_4 / f"{each}.pucvx") for each in (name, "checks")))
    assert leaves(found) == pytest.approx(leaves(ANSWERS_4[name]), abs=1e-7, nan_ok=True)


def test_a_version_3_model_guards_batches_and_lists_no_checked_row():
    model, (table, _, marked) = load(VERSION_3 / "checked.pucvx"), notes(240)
    with pytest.raises(InputError, match=r"'amount'.*far beyond"):
        model.predict(table.assign(amount=100 * table.amount))
    with pytest.raises(InputError, match="checks=checks"):
        model.review(table, marked, 10)
    checks = load(VERSION_3 / "checks.pucvx")
    assert not np.isin(
        model.review(table, marked, 10, checks=checks).rows, checks.to_frame().row
    ).any()


def test_version_2_estimates_get_their_kind_from_their_wording():
    def kind(assumption):
        return upgraded(Record("Estimate", {"assumption": assumption}), 2).fields["kind"]

    assert kind("An upper bound, and often far above the truth") == "upper_bound"
    assert kind("The audit suggests biased marking, if its labels") == "biased_marks"
    assert kind("Assumes that the marked positives are a random sample") == "measured"


def test_an_estimates_kind_decides_and_not_its_wording(tmp_path):
    bound = pucvx.Estimate(0.7, 0.1, (0.3, 0.8), "In other words.", "upper_bound")
    save(
        pucvx.RiskClassifier(bound, loss="squared", lam=0.1, sampling="two_sample").fit(X, Y),
        tmp_path / "model",
    )
    report = load(tmp_path / "model").report()
    assert (report.train_prior.kind, report.precision.kind) == ("upper_bound", "best_case")
    assert "only an upper bound" in str(report)


@pytest.mark.parametrize(("given", "expected"), [(None, 0.5), (0.7, 0.7), (0.3, 0.3)])
def test_a_test_prior_follows_the_training_prior_only_if_none_was_given(tmp_path, given, expected):
    solution = pucvx.risk_problem(DATA, pucvx.Scenario(0.7, given), loss="squared").solve()
    estimator = pucvx.RiskClassifier(
        0.7, given, loss="squared", lam=0.1, sampling="two_sample"
    ).fit(X, Y)
    for model, name in (solution, "scenario"), (estimator, "scenario_"):
        save(model, tmp_path / "model")
        for each in model, load(tmp_path / "model"):
            moved = each.retarget(train_prior=0.6).retarget(train_prior=0.5)
            assert getattr(moved, name).test_prior == expected


RELEASED = json.loads((VERSION_1 / "answers.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_version_1_files_offer_all_that_they_did(tmp_path, name):
    """The answers are those that release 0.1.0 gave for these files. Never regenerate them."""
    model, expected = load(VERSION_1 / f"{name}.pucvx"), leaves(RELEASED[name])
    save(model, tmp_path / "again")
    for each in (model, load(tmp_path / "again")):
        assert leaves(answers(each)) == pytest.approx(expected, abs=1e-8, nan_ok=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: pucvx.risk_problem(DATA, DOWN, basis=PolynomialFeatures()).solve(), "Polynomial"),
        (lambda: MODELS["risk"]().set_params(constraints=lambda p: []), "constraints holds a func"),
        (lambda: pucvx.PUClassifier(0.5, sampling="two_sample"), "not fitted"),
        (dict, "dict cannot be saved"),
    ],
)
def test_a_refused_save_leaves_the_old_file(tmp_path, model, message):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(InputError, match=message):
        save(model(), path)
    assert path.read_text() == "old"


def test_the_format_is_the_one_on_record():
    """If this fails, a saved class has changed: that takes a new version and a migration."""
    pinned = json.loads((Path(__file__).parent / "format.json").read_text(encoding="utf-8"))
    found = {
        name: " ".join(f.lstrip("_") for f in fields_of(kind)) for name, kind in RECORDS.items()
    }
    assert {"version": VERSION, "records": found} == pinned


def test_held_out_scores_are_kept_and_saved(tmp_path):
    folds = list(StratifiedKFold(2).split(X, Y))
    model = pucvx.RiskClassifier(
        0.7, loss="squared", lam=0.1, scale=False, cv=folds, sampling="two_sample"
    ).fit(X, Y)
    save(model, tmp_path / "model")
    held_out = load(tmp_path / "model")._fit.held_out
    assert np.array_equal(held_out.rows.is_marked, Y)
    for (train, test), own in zip(folds, held_out.models, strict=True):
        expected = clone(model).set_params(cv=2).fit(X[train], Y[train]).decision_function(X[test])
        np.testing.assert_allclose(own._output(X[test]), expected, atol=1e-8)
        assert (np.diff(held_out.outputs[test][np.argsort(expected)]) >= 0).all()
    assert load(VERSION_1 / "risk.pucvx")._fit.held_out is None


def test_held_out_scores_are_on_the_final_models_scale():
    """On one column, every fold ranks as the final model does, with a slope of its own."""
    model = pucvx.RiskClassifier(0.7, loss="squared", lam=0.1, cv=3, sampling="two_sample").fit(
        X[:, :1], Y
    )
    inner = np.abs(X[:, 0] - X[:, 0].mean()) < 1
    outputs = model._fit.held_out.outputs
    np.testing.assert_allclose(outputs[inner], model.decision_function(X[inner, :1]), atol=1e-8)


def test_a_free_threshold_is_saved(tmp_path):
    solution = pucvx.risk_problem(DATA, DOWN).solve()
    save(replace(solution._alone(), _threshold=0.4), tmp_path / "model")
    scores = load(tmp_path / "model").decision_function(X)
    np.testing.assert_allclose(scores, solution.decision_function(X) - 0.4)


def rewritten(path, change, name="sparse", compression=zipfile.ZIP_STORED):
    with (
        zipfile.ZipFile(VERSION_1 / f"{name}.pucvx") as old,
        zipfile.ZipFile(path, "w", compression) as new,
    ):
        header = json.loads(old.read("model.json"))
        change(header, header["model"].get("fields"))
        new.writestr("model.json", json.dumps(header))
        for member in set(old.namelist()) - {"model.json"}:
            new.writestr(member, old.read(member))
    return path


@pytest.mark.parametrize(
    "change",
    [
        lambda header, model: header.update(format="other"),
        lambda header, model: header["model"].update(record="os.system"),
        lambda header, model: model["coef"].update(shape=[10**13]),
        lambda header, model: model["coef"].update(shape=[2, 4]),
        lambda header, model: model["coef"].update(dtype="|O"),
        lambda header, model: model["coef"].update(dtype="<f4", shape=[16]),
        lambda header, model: model.update(intercept="1"),
        lambda header, model: model.pop("scenario"),
        lambda header, model: model.update(surprise=1),
        lambda header, model: model["scenario"]["fields"].update(train_prior=70),
        lambda header, model: model["inputs"]["fields"].update(count=10**12),
        lambda header, model: model["basis"]["fields"].update(width=0),
        lambda header, model: model["basis"]["fields"]["centers"]["csr"][3].update(tuple=[8, 1]),
    ],
)
def test_a_damaged_header_is_refused(tmp_path, change):
    assert load(rewritten(tmp_path / "intact", lambda header, model: None)).kkt.ok
    with pytest.raises(InputError, match="damaged"):
        load(rewritten(tmp_path / "model", change))


def test_a_newer_or_compressed_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"version 5.*Upgrade"):
        load(rewritten(tmp_path / "new", lambda header, model: header.update(version=5)))
    with pytest.raises(InputError, match="compressed"):
        load(rewritten(tmp_path / "zip", lambda *_: None, compression=zipfile.ZIP_DEFLATED))


def test_truncated_flipped_and_pickled_files_are_refused(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    whole = (VERSION_1 / "pu.pucvx").read_bytes()
    flipped = whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]
    for content in [b"", whole[:100], whole[:-30], flipped, pickle.dumps(Touch())]:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.report(),
        lambda model: model.review(X, Y, 5),
        lambda model: model.check_drift(X),
        lambda model: model.retarget(recall=0.8),
    ],
)
def test_version_1_models_say_what_a_refit_brings(call):
    model = load(VERSION_1 / "risk.pucvx")
    with pytest.raises(InputError, match=r"version-1 file\. A refit"):
        call(model)
    assert str(call(model.fit(X, Y))) == str(call(clone(model).fit(X, Y)))


def test_a_version_1_model_takes_a_better_prior():
    model = load(VERSION_1 / "pu.pucvx")
    assert "upper bound" in model.estimate_test_prior(FRAME).assumption
    moved = model.retarget(train_prior=pucvx.Estimate.between(0.6, 0.8))
    assert moved.train_prior_estimate_.interval == (0.6, 0.8)
    assert (moved.predict_proba(FRAME)[:, 0] <= model.predict_proba(FRAME)[:, 0]).all()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no modes")
def test_saving_over_a_file_respects_it(tmp_path):
    file, link, prior = tmp_path / "model", tmp_path / "link", pucvx.Estimate.between(0.1, 0.3)
    file.touch(0o640)
    link.symlink_to(file)
    pucvx.save(prior, link)
    assert (link.is_symlink(), file.stat().st_mode & 0o777, pucvx.load(file)) == (
        True,
        0o640,
        prior,
    )
    file.chmod(0o440)
    for path, message in [(link, "read-only"), (tmp_path, "folder"), (file / "x", "folder")]:
        with pytest.raises(OSError, match=message) as caught:
            pucvx.save(pucvx.Estimate.between(0, 1), path)
        assert caught.value.filename == str(path)
    assert (pucvx.load(file), set(tmp_path.iterdir())) == (prior, {file, link})
