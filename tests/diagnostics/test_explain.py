"""Explanations add up, and recover effects that are known."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures

import pucvx
from pucvx import PUClassifier, RatioClassifier, RiskClassifier, plot

from ..claims import CHANNELS, claims

X, Y, TRUTH, _ = claims(2000)
NEW = claims(300, seed=1)[0]
PRIOR, COMMON = TRUTH.mean(), {"sampling": "single_sample", "cv": 2}
ADDITIVE = RiskClassifier(PRIOR, loss="logistic", basis="additive", **COMMON)


@pytest.fixture(scope="module")
def additive():
    table, marked, truth, _ = claims(20_000)
    yield clone(ADDITIVE).set_params(train_prior=truth.mean()).fit(table, marked)
    plt.close("all")


@pytest.mark.parametrize(
    "estimator",
    [
        PUClassifier(PRIOR, 0.2, **COMMON),
        RiskClassifier(PRIOR, lam=0.01, **COMMON),
        RiskClassifier(PRIOR, loss="squared", basis=PolynomialFeatures(2), lam=0.1, **COMMON),
        RatioClassifier(PRIOR, direction="u/p", constraint="unconstrained", width=3.0, **COMMON),
        RatioClassifier(PRIOR, basis="additive", constraint="unconstrained", **COMMON),
    ],
    ids=["blend", "linear", "transformer", "kernel", "additive"],
)
def test_rows_sum_to_the_decision(estimator):
    model = clone(estimator).set_params(pos_label="fraud").fit(X, np.where(Y, "fraud", "other"))
    parts, importance = model.explain(NEW), dict(zip(X, model.feature_importances_, strict=True))
    assert parts.shape == NEW.shape
    assert np.ptp(parts.sum(axis=1) + model.decision_function(NEW)) < 1e-6  # "fraud" sorts first
    assert sum(importance.values()) == pytest.approx(1)
    assert importance["amount"] > 2 * importance["noise"]


def test_a_linear_model_is_explained_by_its_coefficients():
    rows = np.column_stack([np.log(X.amount), X.urgent])
    for form in np.asarray, sparse.csr_array:
        model = clone(ADDITIVE).set_params(basis="linear").fit(form(rows), Y)
        parts = sparse.csr_array(model.explain(form(rows))).toarray()
        assert np.ptp(parts - rows * model.coef_, axis=0).max() < 1e-9


def test_the_additive_model_finds_the_true_curves(additive):
    parts = dict(zip(NEW, additive.explain(NEW).T, strict=True))
    curves = {
        "amount": 1.5 * np.log(NEW.amount),
        "age": (((NEW.age - 49) / 18) ** 2).fillna(3),
        "channel": NEW.channel.map(CHANNELS),
        "noise": 0,
    }
    for name, curve in curves.items():
        assert np.std(parts[name] - curve) < 0.1 + 0.25 * np.std(curve), name


def test_the_group_lasso_drops_whole_columns():
    model = clone(ADDITIVE).set_params(lam=1e-3, group_l1=0.004).fit(X, Y)
    dropped = X.columns[model.feature_importances_ == 0]
    assert "noise" in dropped
    assert not {"amount", "channel"} & set(dropped)
    assert np.array_equal(
        model.decision_function(NEW.assign(noise=3)), model.decision_function(NEW)
    )


def test_the_effect_plot_draws_the_explanation(additive):
    dots = plot.effect(additive, NEW, "amount").collections[0].get_offsets()
    assert np.ptp(np.sort(dots[:, 1]) - np.sort(additive.explain(NEW)[:, 0])) < 1e-9
    ticks = plot.effect(additive, NEW, 2).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == sorted(CHANNELS, key=CHANNELS.get)
    assert plot.effect(additive, NEW, "filed").get_xlabel() == "filed"
    with pytest.raises(pucvx.InputError, match=r"'price'.*'amount'"):
        plot.effect(additive, NEW, "price")
