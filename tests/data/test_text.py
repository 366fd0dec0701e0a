"""Free text, on documents whose telling words are known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import pucvx
from pucvx import InputError, PUData, Scenario, plot

pytestmark = pytest.mark.filterwarnings("error::pucvx.PucvxWarning")

ONE = {"sampling": "single_sample", "cv": 2}
WORDS = [a + b + c for a in "bdfgk" for b in ("al", "en", "is", "or") for c in ("ma", "ne", "tu")]
TELLING = ["leaks", "burst", "flood"]


def documents(n, seed, words=WORDS, telling=TELLING, space=" "):
    rng = np.random.default_rng(seed)
    truth = rng.random(n) < 0.3
    texts = [
        space.join(rng.permutation([*rng.choice(words, 9), rng.choice(telling if hint else words)]))
        for hint in rng.random(n) < np.where(truth, 0.7, 0.05)
    ]
    table = pd.DataFrame({"note": texts, "age": rng.normal(1.0 * truth)})
    table.loc[rng.random(n) < 0.05, "note"] = None
    return table, truth & (rng.random(n) < 0.5), truth


X, Y, TRUTH = documents(600, 0)
NEW, _, NEW_TRUTH = documents(1000, 1)
MODEL = pucvx.PUClassifier(0.3, **ONE).fit(X, Y)
SCORES = MODEL.decision_function(NEW)


def quick(**settings):
    return pucvx.RiskClassifier(0.3, **{"loss": "logistic", "lam": 0.003} | ONE | settings)


def test_text_and_numbers_together_beat_either_alone():
    terms = TfidfVectorizer(ngram_range=(1, 2)).fit(X.note.fillna(""))
    rival = LogisticRegression().fit(terms.transform(X.note.fillna("")), Y)
    alone = rival.decision_function(terms.transform(NEW.note.fillna(""))), NEW.age
    assert roc_auc_score(NEW_TRUTH, SCORES) > 0.04 + max(roc_auc_score(NEW_TRUTH, s) for s in alone)


def test_the_terms_that_count_are_shown():
    assert set(list(MODEL.terms("note"))[:3]) == set(TELLING)
    assert plot.effect(MODEL, X, "note").get_yticklabels()[-1].get_text() in TELLING
    with pytest.raises(InputError, match=r"'age' was read as numbers"):
        MODEL.terms("age")


def test_everything_goes_by_the_users_columns():
    parts = MODEL.explain(NEW, as_frame=True)
    assert np.ptp(parts.sum(axis=1) - SCORES) < 1e-6
    other_notes = MODEL.explain(NEW.assign(note=NEW.note.to_numpy()[::-1]), as_frame=True)
    assert np.corrcoef(other_notes.note[::-1], parts.note)[0, 1] > 0.95
    assert np.corrcoef(other_notes.age, parts.age)[0, 1] > 0.95
    assert (MODEL.feature_importances_ > 0.15).all()
    assert not MODEL.check_drift(NEW).drifted
    moved = documents(1000, 1, words=WORDS[:30])[0]
    assert MODEL.check_drift(moved).columns == ["note"]


def test_text_is_saved_whole_and_read_from_any_frame(tmp_path):
    pucvx.save(MODEL, tmp_path / "model")
    for loaded in pucvx.load(tmp_path / "model"), pickle.loads(pickle.dumps(MODEL)):
        assert np.array_equal(loaded.decision_function(pl.from_pandas(NEW)), SCORES)
        assert loaded.terms("note") == MODEL.terms("note")
        assert str(loaded.schema_) == str(MODEL.schema_)


def test_the_schema_says_what_is_text():
    n = np.arange(200)
    table = X[:200].assign(
        code=[f"INV {i % 30} 00{i % 30}" for i in n],
        kind=np.where(n % 2, "unknown bird or bat, large", "unknown bird or bat, small"),
        declared=pd.Categorical(X.note[:50].tolist() * 4),
    )
    lines = str(PUData(table, table[:1]).schema).splitlines()
    kinds = dict(line.split(":")[0].split() for line in lines)
    assert kinds == {"note": "text", "age": "numbers"} | dict.fromkeys(
        table.columns[2:], "categories"
    )


@pytest.mark.parametrize(
    ("words", "telling", "space"),
    [
        ([chr(0x4E00 + 7 * i) + chr(0x5E00 + i) for i in range(40)], ["漏水"], ""),
        ([a + b for a in ("कि", "मु", "से", "रो") for b in ("ताब", "नी", "ला")], ["पानी"], " "),
        ([a + b for a in ("до", "ре", "ми", "фа") for b in ("ска", "нт", "ль")], ["УТЕЧКА"], " "),
    ],
)
def test_other_scripts(words, telling, space):
    table, marked, _ = documents(400, 0, words, telling, space)
    best = next(iter(quick().fit(table, marked).terms("note")))
    assert best.replace(" ", "") == telling[0].casefold()


def test_text_in_the_wrong_encoding_is_named_and_its_unicode_form_does_not_matter():
    table, marked, _ = documents(
        200, 0, [f"{word}й" for word in ("мо", "тво", "сво", "ча")], ["ёж"]
    )
    model = quick().fit(table, marked)
    decomposed = table.assign(note=table.note.str.normalize("NFD"))
    assert np.array_equal(model.decision_function(decomposed), model.decision_function(table))
    with pytest.raises(pucvx.InputError, match=r"'note'.*encoding"):
        model.predict(table.assign(note=table.note.str.encode("utf-8").str.decode("latin-1")))


def test_a_huge_cell_is_one_more_document():
    huge = " ".join(WORDS * 300 + TELLING * 300)
    table = X.assign(note=X.note.mask(X.index == 0, huge).mask(X.index == 1, "x" * 100_000))
    scores = (quick().fit(each, Y).decision_function(NEW) for each in (table, X))
    assert np.corrcoef(*scores)[0, 1] > 0.98
    assert np.isfinite(MODEL.decision_function(table[:2])).all()


def test_the_builders_and_other_bases_take_text():
    data, other = (PUData.from_labels(T[:600], Y, sampling="single_sample") for T in (X, NEW))
    solution = pucvx.risk_problem(data, Scenario(0.3), loss="logistic", lam=0.003).solve()
    assert roc_auc_score(NEW_TRUTH, solution.decision_function(NEW)) > 0.8
    found = solution.decision_function(other.unlabeled[::2])
    np.testing.assert_allclose(found, solution.decision_function(NEW[:600:2]))
    with pytest.raises(InputError, match="Pass a table"):
        solution.predict(np.array(data.unlabeled))
    kernel = quick(basis="gaussian", width=2.0).fit(X, Y)
    assert np.ptp(kernel.explain(NEW).sum(axis=1) - kernel.decision_function(NEW)) < 1e-6
    assert set(next(iter(kernel.terms("note"))).split()) & set(TELLING)


def test_checks_teach_the_words_that_the_marks_never_had():
    marked, new = (
        Y & ~X.note.str.contains("flood", na=False),
        NEW.note.str.contains("flood", na=False),
    )
    checks = pucvx.Checks.of(pd.Series(TRUTH).where(~marked & (X.index < 300)), 0.5)
    model = pucvx.PUClassifier(0.3, sampling="single_sample", cv=4)
    before, after = (
        model.fit(X, marked, checks=c).predict(NEW[new]).mean() for c in (None, checks)
    )
    assert after > before + 0.25


def test_tags_can_be_declared_as_text():
    def tags(table):
        return table.note.str.replace(" ", "|").to_frame("tags")

    model = quick(text_columns=["tags"]).fit(tags(X), Y)
    assert roc_auc_score(NEW_TRUTH, model.decision_function(tags(NEW))) > 0.75
    assert next(iter(model.terms("tags"))).strip("| ") in TELLING


def test_texts_of_one_length_are_learned_from():
    def cut(table):
        return (table.note.fillna("") + " " + 70 * "x").str[:70].to_frame()

    model = pucvx.PUClassifier(0.3, **ONE).fit(cut(X), Y)
    assert roc_auc_score(NEW_TRUTH, model.decision_function(cut(NEW))) > 0.75


def test_a_trace_of_the_marking_is_named():
    with pytest.raises(InputError, match=r"'note', gives the marks away.*escalated"):
        quick().fit(X.assign(note=X.note.mask(Y, X.note + " escalated")), Y)


def test_copies_of_a_text_share_a_fold_in_any_markup():
    twice = pd.concat([X, X.assign(note="<p>" + X.note.str.upper() + "</p>")], ignore_index=True)
    twice["age"] += np.random.default_rng(0).normal(size=1200)
    first, second = quick().fit(twice, np.tile(Y, 2))._fit.held_out.fold.reshape(2, -1)
    assert (first == second)[Y & X.note.notna()].all()


def test_a_users_forest_gets_the_terms():
    widths = []

    class Forest(RandomForestClassifier):
        def fit(self, X, y, sample_weight=None):
            widths.append(X.shape[1])
            return super().fit(X, y, sample_weight)

    table = X[:300].assign(kind=list("xyz") * 100)
    pucvx.PUClassifier(0.3, learners=[Forest(2)], **ONE).fit(table, Y[:300])
    assert min(widths) > len(WORDS)
