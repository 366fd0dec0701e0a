"""Theorems, checked on exact population optima."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import norm

import pucvx
from pucvx import Scenario, risk_problem
from pucvx.theory import FinitePopulation, GaussianPopulation

from .reference import DOWN, LOSS_VALUES, LOSSES, abcdk

shares = st.floats(0.05, 0.95)
scenarios = st.builds(Scenario, shares, shares, cost_fn=st.floats(0.2, 5))
populations = st.integers(0, 10**6).map(
    lambda seed: FinitePopulation(*np.random.default_rng(seed).uniform(0.02, 1, (2, 6)) ** 2)
)


def true_ratio(population, prior):
    return population.positive / (prior * population.positive + (1 - prior) * population.negative)


@pytest.mark.parametrize("loss", LOSSES)
@given(populations, scenarios, st.booleans())
def test_population_optimum_has_the_bayes_sign(loss, population, scenario, clamp):
    flag = scenario.cost_fn * scenario.test_prior * population.positive
    skip = scenario.cost_fp * (1 - scenario.test_prior) * population.negative
    assume(np.abs(np.log(flag / skip)).min() > 0.01)
    data = population.data(scenario.train_prior)
    solution = risk_problem(data, scenario, loss=loss, lam=0, clamp_risk=clamp).solve(tol=1e-8)
    assert np.array_equal(solution.predict(population.points), np.sign(flag - skip))
    assert population.bayes_risk(scenario) == pytest.approx(np.minimum(flag, skip).sum())
    assert population.risk(solution, scenario) == pytest.approx(population.bayes_risk(scenario))
    exact = population.surrogate_risk(solution, scenario, loss=loss)
    assert solution.objective == pytest.approx(exact)


@pytest.mark.parametrize(
    ("build", "settings"),
    [(risk_problem, {"loss": loss}) for loss in ("squared", "logistic")]
    + [
        (pucvx.ratio_problem, {"direction": direction, "constraint": constraint})
        for direction in ("p/u", "u/p")
        for constraint in ("nonnegative", "bounded", "unconstrained")
    ],
)
@given(populations, scenarios, shares)
def test_the_true_ratio_is_recovered(build, settings, population, scenario, new_prior):
    data, X = population.data(scenario.train_prior), population.points
    solution = build(data, scenario, basis="linear", lam=0, **settings).solve(tol=1e-9)
    ratio = true_ratio(population, scenario.train_prior)
    np.testing.assert_allclose(solution.density_ratio(X), ratio, rtol=1e-4)
    np.testing.assert_allclose(population.density_ratio(X, scenario.train_prior), ratio)
    moved = solution.retarget(test_prior=new_prior)
    np.testing.assert_allclose(moved.posterior(X), population.posterior(X, new_prior), atol=1e-4)
    assert population.risk(moved, moved.scenario) == pytest.approx(
        population.bayes_risk(moved.scenario), abs=1e-4
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("formulation", ["convex", "literal"])
def test_the_risk_estimate_is_unbiased(loss, formulation):
    population, w = GaussianPopulation([1, 0], [-1, 0.5], [[1, 0.3], [0.3, 2]]), np.array([1, -0.5])
    settings = {"loss": loss, "formulation": formulation}
    estimates = [
        risk_problem(
            population.sample(30, 60, 0.7, random_state=seed), DOWN, lam=0, **settings
        ).value(w, 0.2)
        for seed in range(600)
    ]
    exact = population.surrogate_risk(lambda X: X @ w + 0.2, DOWN, **settings)
    assert abs(np.mean(estimates) - exact) < 3.5 * np.std(estimates) / np.sqrt(600)


@pytest.mark.parametrize("loss", LOSSES)
def test_gaussian_surrogate_risk_against_a_grid(loss):
    x, (a, c, d, k), ell = np.linspace(-12, 12, 200_001), abcdk(DOWN), LOSS_VALUES[loss]
    g, pos, neg = 2 * x - 0.5, norm.pdf(x, 1), norm.pdf(x, -1)
    integrand = pos * ((a + k) * ell(g) + k * ell(-g)) + neg * (d - c) * ell(-g)
    exact = GaussianPopulation(1, -1).surrogate_risk(lambda X: 2 * X[:, 0] - 0.5, DOWN, loss=loss)
    assert exact == pytest.approx(np.trapezoid(integrand, x), rel=1e-7)


def test_gaussian_zero_one_risks():
    population, boundary = GaussianPopulation(1, -1), np.log(7 / 3) / 2
    expected = 0.3 * norm.cdf(boundary - 1) + 0.7 * norm.sf(boundary + 1)
    assert population.bayes_risk(DOWN) == pytest.approx(expected, rel=1e-12)
    curved = population.risk(lambda X: np.exp(X[:, 0]) - np.exp(boundary), DOWN)
    assert curved == pytest.approx(expected, abs=1e-4)
