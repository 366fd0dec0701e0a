"""Scenarios, data and bases."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

import pucvx
from pucvx import GaussianBasis, InputError, PUData, Scenario

from ..reference import DOWN, gaussian_features

shares, costs = st.floats(0.01, 0.99), st.floats(0.01, 100)


@given(shares, shares)
def test_threshold_of_a_shift(train, test):
    expected = train * (1 - test) / (train + test - 2 * train * test)
    assert Scenario(train, test).threshold == pytest.approx(expected)


@given(shares, shares)
def test_threshold_of_asymmetric_error_is_alpha(train, alpha):
    assert Scenario.asymmetric(train, alpha).threshold == pytest.approx(alpha)


@given(shares, shares, costs, costs)
def test_equivalence_maps_keep_the_threshold(train, test, cost_fn, cost_fp):
    scenario = Scenario(train, test, cost_fn=cost_fn, cost_fp=cost_fp)
    shift, asymmetric = scenario.as_shift(), scenario.as_asymmetric()
    assert (shift.cost_fn, shift.cost_fp, asymmetric.test_prior) == (1, 1, train)
    assert [shift.threshold, asymmetric.threshold] == pytest.approx([scenario.threshold] * 2)


def test_scenario_and_data_are_immutable():
    rows = np.ones((2, 2))
    data = PUData(rows, rows)
    rows[0, 0] = 5
    assert data.positive[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        data.positive[0, 0] = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        DOWN.test_prior = 0.5


ROWS, NAMED = np.ones((3, 2)), pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Scenario(70), r"train_prior .* pass 0\.7"),
        (lambda: Scenario(0.5, 1), "test_prior must be strictly between"),
        (lambda: Scenario("0.5"), "train_prior must be a finite number"),
        (lambda: Scenario(0.5, cost_fp=0), "cost_fp must be positive"),
        (lambda: PUData([[np.nan, 1]], ROWS), "positive, column 0, has NaN"),
        (lambda: PUData(ROWS, sparse.csr_array([[0, np.inf]])), "unlabeled, column 1"),
        (lambda: PUData(np.empty((0, 2)), ROWS), "positive is empty"),
        (lambda: PUData(ROWS, np.ones((3, 4))), "unlabeled has 4 features, but positive is exp"),
        (lambda: PUData([1, 2], ROWS), "must be 2-D"),
        (lambda: PUData([[1, 2], [3]], ROWS), "different lengths"),
        (lambda: PUData(NAMED, NAMED[["b"]]), "unlabeled lacks the column 'a'"),
        (lambda: PUData(ROWS, ROWS, positive_weight=[1, -1, 1]), "positive_weight has a neg"),
        (lambda: PUData(ROWS, ROWS, unlabeled_weight=[0, 0, 0]), "all zero"),
        (
            lambda: PUData.from_labels(
                ROWS, ["fraud", "unknown", "unknown"], sampling="two_sample"
            ),
            "pos_label",
        ),
        (lambda: PUData.from_labels(ROWS, [1, 0, -1], sampling="two_sample"), "3 classes"),
        (lambda: PUData.from_labels(ROWS, [1, 1, 1], sampling="two_sample"), "one class"),
        (lambda: PUData.from_labels(ROWS, [1, np.nan, np.nan], sampling="two_sample"), "missing"),
        (lambda: PUData.from_labels(ROWS, [1, 0], sampling="two_sample"), "2 labels"),
        (
            lambda: PUData.from_labels(ROWS, [1, 0, 0], pos_label=2, sampling="two_sample"),
            "not in y",
        ),
        (lambda: GaussianBasis(-1), "width must be positive"),
        (lambda: pucvx.risk_problem(PUData(ROWS, ROWS), 0.7), "must be a Scenario"),
        (lambda: pucvx.risk_problem(PUData(ROWS, ROWS), DOWN, loss="hinge"), "'double_hinge'"),
        (lambda: pucvx.risk_problem(PUData(ROWS, ROWS), DOWN, basis="rbf"), "'gaussian'"),
        (lambda: pucvx.risk_problem(PUData(ROWS, ROWS), DOWN, lam=-1), "lam must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_sampling_schemes():
    X, y = np.arange(4.0)[:, None], ["fraud", "unknown", "unknown", "fraud"]
    two = PUData.from_labels(
        X, y, pos_label="fraud", sample_weight=[1, 1, 3, 4], sampling="two_sample"
    )
    one = PUData.from_labels(X, y, pos_label="fraud", sampling="single_sample")
    assert two.positive.ravel().tolist() == one.positive.ravel().tolist() == [0, 3]
    assert two.unlabeled_weight == pytest.approx([0.25, 0.75])
    assert one.unlabeled.ravel().tolist() == [0, 1, 2, 3]
    with pytest.raises(InputError, match=r"below the marked share of the rows, 0\.5"):
        pucvx.risk_problem(one, Scenario(0.4))


def fitted(data, basis):
    return pucvx.risk_problem(data, DOWN, loss="squared", basis=basis).solve().basis


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array, lambda X: X + 1e7])
def test_gaussian_features_follow_the_formula(data, convert):
    moved = PUData(convert(data.positive), convert(data.unlabeled))
    basis = fitted(moved, GaussianBasis(1.5, centers=moved.positive[:7]))
    expected = gaussian_features(data.unlabeled, data.positive[:7], 1.5)
    np.testing.assert_allclose(basis.transform(moved.unlabeled), expected, atol=1e-7)


def test_whitened_features_reproduce_the_kernel(data):
    features = fitted(data, GaussianBasis(1.0, n_centers=None, whiten=True)).transform(
        data.positive
    )
    kernel = gaussian_features(data.positive, data.positive, 1.0)
    np.testing.assert_allclose(features @ features.T, kernel, atol=1e-6)


def test_rows_without_weight_are_never_centres():
    data = PUData([[1.0], [9.0]], [[0.0], [2.0]], positive_weight=[1, 0])
    assert sorted(fitted(data, "gaussian").centers.ravel()) == [0, 1, 2]


def test_a_transformer_is_cloned(data):
    transformer = PolynomialFeatures(2, include_bias=False)
    assert fitted(data, transformer).size == 9
    assert not hasattr(transformer, "n_features_in_")


def test_a_fitted_basis_is_immutable_and_checks_its_columns(data):
    basis = fitted(data, "gaussian")
    assert fitted(data, basis) is basis
    with pytest.raises(ValueError, match="read-only"):
        basis.centers[0] = 0
    with pytest.raises(InputError, match="fitted on 3 features, but the data has 1"):
        fitted(PUData([[1.0]], [[0.0]]), basis)
