"""Bases of any kernel."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel

import pucvx
from pucvx import InputError, KernelBasis, risk_problem

from ..reference import UP, blobs, gaussian_features, labeled

DATA = blobs()
X, Y = labeled(DATA)


@pytest.mark.parametrize("whiten", [True, False])
def test_a_gaussian_kernel_is_the_gaussian_basis(whiten):
    bases = [
        KernelBasis(lambda A, B: gaussian_features(A, B, 1.5), n_centers=30, whiten=whiten),
        pucvx.GaussianBasis(1.5, n_centers=30, whiten=whiten),
    ]
    own, known = (risk_problem(DATA, UP, loss="logistic", basis=b).solve() for b in bases)
    np.testing.assert_allclose(own.decision_function(X), known.decision_function(X), atol=1e-4)


def test_whitened_features_reproduce_the_kernel():
    basis = risk_problem(DATA, UP, basis=KernelBasis("laplacian", centers=X[:20])).solve().basis
    products = basis.transform(X) @ basis.transform(X[:20]).T
    np.testing.assert_allclose(products, laplacian_kernel(X, X[:20]), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [pucvx.RiskClassifier, pucvx.RatioClassifier])
def test_a_named_kernel_is_tuned_and_saved(kind, form, tmp_path):
    model = kind(
        0.7, basis=KernelBasis("poly", n_centers=20), lam=[0.1, 1], cv=2, sampling="two_sample"
    ).fit(form(X), Y)
    pucvx.save(model, tmp_path / "model")
    loaded = pucvx.load(tmp_path / "model")
    assert np.array_equal(loaded.decision_function(form(X)), model.decision_function(form(X)))
    assert loaded.basis.kernel == "poly"


def test_a_function_cannot_be_saved(tmp_path):
    solution = risk_problem(DATA, UP, basis=KernelBasis(laplacian_kernel, n_centers=9)).solve()
    with pytest.raises(InputError, match="kernel holds a function"):
        pucvx.save(solution, tmp_path / "model")


def test_an_indefinite_kernel_warns():
    with pytest.warns(pucvx.PucvxWarning, match="not positive semidefinite"):
        assert risk_problem(DATA, UP, basis=KernelBasis("sigmoid", n_centers=30)).solve().kkt.ok


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("gauss", "'rbf'"),
        ("chi2", "kernel failed"),
        (lambda A, B: A @ B.T @ B, "must return finite numbers of shape"),
        (lambda A, B: A[:, :1] @ B[:, 1:2].T, "not symmetric"),
    ],
)
def test_a_bad_kernel_is_named(kernel, message):
    with pytest.raises(InputError, match=message):
        risk_problem(DATA, UP, basis=KernelBasis(kernel))
