"""The plots show what the model does."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pucvx
from pucvx import plot

from .reference import blobs, labeled

X, Y = labeled(blobs(n_features=2))


@pytest.fixture(scope="module")
def model():
    yield pucvx.RiskClassifier(0.7, loss="logistic", basis="gaussian", width=[1, 2], cv=2).fit(X, Y)
    plt.close("all")


def test_the_boundary_is_where_the_score_is_zero(model):
    _, ax = plt.subplots()
    assert plot.decision_boundary(model, X, Y, ax=ax) is ax
    boundary = ax.collections[1].get_paths()[0].vertices
    np.testing.assert_allclose(model.decision_function(boundary), 0, atol=0.01)


def test_the_tuning_surface_marks_the_choice(model):
    *curves, chosen = plot.tuning_surface(model).lines
    assert [curve.get_label() for curve in curves] == ["width 1", "width 2"]
    assert chosen.get_xdata() == [model.best_params_["lam"]]


def test_sensitivity_agrees_with_retargeting(model):
    shares, risks, _ = plot.prior_sensitivity(model, X, Y, priors=[0.4, 0.7]).lines
    moved = model.retarget(test_prior=0.4)
    assert shares.get_ydata()[0] == pytest.approx(moved.predict(X[Y == 0]).mean())
    assert risks.get_ydata()[0] == pytest.approx(-moved.score(X, Y))
    assert (
        plot.prior_sensitivity(model, X, Y, vary="train_prior").get_xlabel()
        == "assumed train prior"
    )


def test_a_missing_extra_names_its_install_command(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        plot.tuning_surface(model)
