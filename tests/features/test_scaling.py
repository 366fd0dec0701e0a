"""No column's scale can ruin a fit."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler, normalize

import pucvx
from pucvx import PUClassifier, RatioClassifier, RiskClassifier
from pucvx.theory import GaussianPopulation

from ..reference import labeled

POPULATION = GaussianPopulation([1, 0.3, 0], [-1, -0.3, 0])
X, Y = labeled(POPULATION.sample(200, 600, 0.5, random_state=0))
NEW, TRUTH = POPULATION.sample_labeled(4000, 0.5, random_state=1)
LINEAR = RiskClassifier(0.5, loss="logistic", cv=2, sampling="two_sample")


@pytest.mark.parametrize(
    "estimator",
    [
        PUClassifier(0.5, cv=3, sampling="two_sample"),
        RiskClassifier(0.5, sampling="two_sample"),
        RatioClassifier(0.5, cv=2, constraint="nonnegative", sampling="two_sample"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_sentinel_costs_next_to_nothing(estimator):
    def accuracy(rows):
        return np.mean(clone(estimator).fit(rows, Y).predict(NEW) == (TRUTH == 1))

    clean = accuracy(X)
    for cells in np.s_[5], np.s_[500, 0], np.s_[::40, 0]:
        spoilt = X.copy()
        spoilt[cells] = -999
        assert accuracy(spoilt) > clean - 0.02


def test_clean_columns_are_just_standardised():
    rows = np.column_stack(
        [X, np.random.default_rng(0).lognormal(size=800), np.arange(800) % 99 == 0]
    )
    scaled = StandardScaler().fit_transform(rows)
    by_hand = clone(LINEAR).set_params(scale=False).fit(scaled, Y).decision_function(scaled)
    np.testing.assert_allclose(
        clone(LINEAR).fit(rows, Y).decision_function(rows), by_hand, atol=1e-6
    )


@pytest.mark.parametrize("n_flags", [30, 3000])
def test_amounts_in_a_sparse_matrix_are_scaled(n_flags):
    def rows(dense):
        flags = sparse.eye_array(n_flags, format="csr")[np.arange(len(dense)) % n_flags]
        return sparse.hstack([sparse.csr_array(dense * [30, 30, 1e5]), flags], "csr")

    model = clone(LINEAR).fit(rows(X), Y)
    assert np.mean(model.predict(rows(NEW)) == (TRUTH == 1)) > 0.82


def test_the_weights_of_words_are_left_alone():
    words = normalize(
        sparse.random_array((800, 300), density=0.03, random_state=0)
        + sparse.diags_array([1.0] * 300, shape=(800, 300))
    )
    with pytest.warns(pucvx.PucvxWarning):  # the words are noise
        found, expected = (
            clone(LINEAR).set_params(scale=s, cost_fp=9).fit(words, Y) for s in ("auto", False)
        )
    assert np.array_equal(found.coef_, expected.coef_)


def test_constant_rows_are_called_so():
    with pytest.raises(pucvx.InputError, match="no varying column"):
        PUClassifier(0.5, sampling="two_sample").fit(np.ones_like(X), Y)
    with pytest.warns(pucvx.PucvxWarning) as caught:
        clone(LINEAR).fit(np.ones_like(X), Y)
    assert "no varying column" in str(caught[0].message)


@pytest.mark.parametrize("estimator", [LINEAR, PUClassifier(0.5, cv=2, sampling="two_sample")])
def test_a_column_of_any_size_fits(estimator):
    expected = clone(estimator).fit(X, Y).decision_function(NEW)
    for size in 1e-200, 1e200:
        units = np.array([size, 1, 1])
        found = clone(estimator).fit(X * units, Y).decision_function(NEW * units)
        assert np.corrcoef(found, expected)[0, 1] > 0.999


def test_a_few_real_values_that_lie_apart_are_no_placeholders():
    rates = np.resize([0, 0, 0, 19, 20], len(X))
    assert clone(LINEAR).fit(np.column_stack([X, rates]), Y).coef_.shape == (1, 4)
