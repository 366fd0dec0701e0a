"""The mathematics written out again, with none of the package's code, and shared test data."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import pucvx

LOSS_VALUES = {
    "squared": lambda z: (z - 1) ** 2 / 4,
    "double_hinge": lambda z: np.maximum(-z, np.maximum((1 - z) / 2, 0)),
    "logistic": lambda z: np.logaddexp(0, -z),
}
LOSS_EXPRESSIONS = {
    "squared": lambda z: cp.square(z - 1) / 4,
    "double_hinge": lambda z: (cp.pos(-1 - z) + cp.pos(1 - z)) / 2,
    "logistic": lambda z: cp.logistic(-z),
}
LOSSES = list(LOSS_VALUES)
DOWN, UP = pucvx.Scenario(0.7, 0.3), pucvx.Scenario(0.7, 0.8)


def require(solver):
    if solver not in ("native", "auto") and solver.upper() not in cp.installed_solvers():
        pytest.skip(f"{solver} is not installed")


def blobs(n_positive=60, n_unlabeled=200, n_features=3, prior=0.7, seed=0):
    rng = np.random.default_rng(seed)
    centre = np.where(np.arange(n_unlabeled) < prior * n_unlabeled, 0.5, -0.5)[:, None]
    positive = rng.normal(0.5, 1, (n_positive, n_features))
    return pucvx.PUData(positive, rng.normal(centre, 1, (n_unlabeled, n_features)))


def gaussian_features(X, centers, width):
    return np.exp(-((X[:, None] - centers[None]) ** 2).sum(axis=2) / (2 * width**2))


def acd(scenario, kind=float):
    train, test = kind(scenario.train_prior), kind(scenario.test_prior)
    a, d = kind(scenario.cost_fn) * test, kind(scenario.cost_fp) * (1 - test) / (1 - train)
    return a, train * d, d


def unit_of(scenario):
    """The risk of the better constant classifier, or a hundredth of what a tilt takes up."""
    a, c, d = acd(scenario)
    return max(min(a, d - c), (c - a) / 100)


def tilted_value(loss, t, g):
    """The tilted loss on U, for the threshold t."""
    if loss == "logistic":
        return np.logaddexp(0, g + np.log(t / (1 - t)))
    ell = LOSS_VALUES.get(loss, loss)
    zero = ell(0 * g)
    return 2 * t * zero + t * g + 2 * np.where(g < 0, t, 1 - t) * (ell(-g) - g / 2 - zero)


def tilted_expression(loss, t, g):
    if loss == "logistic":
        return cp.logistic(g + np.log(t / (1 - t)))
    if loss == "squared":
        return t / 2 + t * g + (t * cp.square(cp.neg(g)) + (1 - t) * cp.square(cp.pos(g))) / 2
    return t * cp.pos(1 + g) + (1 - t) * cp.pos(g - 1)


def tilted_constant(loss, a, c):
    if loss == "logistic":
        return (a + c) / 2 * np.log(a / c)
    return (a - c) * LOSS_VALUES.get(loss, loss)(0 * a)


def risk_value(data, scenario, loss, g_p, g_u, formulation="convex", clamp=False):
    """The risk in its two-sided form, which does not use that the loss is linear-odd."""
    ell, p, u = LOSS_VALUES.get(loss, loss), data.positive_weight, data.unlabeled_weight
    kind = g_p.dtype.type
    if loss == "squared" and np.abs(g_p).max() > 1e9:  # no float could cancel such squares
        kind = Fraction
        g_p, g_u, p, u = (np.array([*map(kind, v.astype(float))]) for v in (g_p, g_u, p, u))
    a, c, d = acd(scenario, kind)
    if a >= c or formulation == "literal":
        positives = a * p @ ell(g_p)
        negatives = d * u @ ell(-g_u) - c * p @ ell(-g_p)
        return float(positives + (max(negatives, 0) if clamp else negatives))
    on_p, on_u = (tilted_value(loss, c / (a + c), g) for g in (g_p, g_u))
    tilted = max(u @ on_u * d / c, p @ on_p) if clamp else u @ on_u * d / c
    return float((a + c) / 2 * (tilted - p @ g_p) + tilted_constant(loss, a, c))


def risk_expression(data, scenario, loss, g_p, g_u, clamp=False):
    a, c, d = acd(scenario)
    ell, p, u = LOSS_EXPRESSIONS[loss], data.positive_weight, data.unlabeled_weight
    if a >= c:
        risk = (a - c) * p @ ell(g_p) - c * p @ g_p + d * u @ ell(-g_u)
        return cp.maximum(risk, a * p @ ell(g_p)) if clamp else risk
    on_p, on_u = (tilted_expression(loss, c / (a + c), g) for g in (g_p, g_u))
    tilted = cp.maximum(u @ on_u * d / c, p @ on_p) if clamp else u @ on_u * d / c
    return (a + c) / 2 * (tilted - p @ g_p) + tilted_constant(loss, a, c)


def linear_model(data, scenario, loss, lam=1e-3, clamp=False):
    """Return the variables and the objective of the linear risk problem, in plain CVXPY."""
    w, b = cp.Variable(data.n_features), cp.Variable()
    risk = risk_expression(
        data, scenario, loss, data.positive @ w + b, data.unlabeled @ w + b, clamp
    )
    return w, b, risk + lam / 2 * cp.sum_squares(w)


def minimum(objective, constraints=(), **options):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(cp.CLARABEL, **options)


def labeled(data):
    """Return two samples as one table with PU labels."""
    sizes = len(data.positive), len(data.unlabeled)
    return np.vstack([data.positive, data.unlabeled]), np.repeat([1, 0], sizes)
