"""Derivatives in users' parameters, and in priors and costs through their terms, against refits."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from pucvx import InputError, PUData, Scenario, risk_problem

from ..reference import blobs

DATA, OTHER = blobs(40, 120, 4, prior=0.4), blobs(30, 90, 4, prior=0.4, seed=1)
P = DATA.positive
UP = Scenario(0.4, 0.55, cost_fn=1.2)


def worst(problem):
    return cp.cvar(problem.losses(problem.output(P)), 0.8)


#: Each gives the problem with the parameter t, and the value of t.
TERMS = {
    "bound": (lambda p, t: p.subject_to(p.coef <= t), 0.2),
    "slope of a constraint": (lambda p, t: p.subject_to(t * p.coef[0] + p.coef[1] <= 0.2), 1.5),
    "cap": (lambda p, t: p.subject_to(p.miss_rate <= t), 0.12),
    "weight of a risk": (lambda p, t: p.penalized(t * p.alert_rate), 0.3),
    "weight of squares": (lambda p, t: p.penalized(t * cp.sum_squares(p.coef - 1)), 0.1),
    "weight of a lasso": (lambda p, t: p.penalized(t * cp.norm1(cp.diff(p.coef))), 0.02),
    "radius": (lambda p, t: p.subject_to(cp.norm(p.coef) <= t), 0.3),
    "centre of a ball": (lambda p, t: p.subject_to(cp.norm(p.coef - t) <= 0.3), 0.05),
    "weight of a norm": (lambda p, t: p.penalized(t * cp.norm(p.coef + 0.1)), 0.05),
    "weight of the worst rows": (lambda p, t: p.penalized(t * worst(p)), 0.1),
    "bound on the worst rows": (lambda p, t: p.subject_to(worst(p) <= t), 0.35),
    "radius beside them": (
        lambda p, t: p.penalized(0.1 * worst(p)).subject_to(cp.norm(p.coef) <= t),
        0.3,
    ),
}


def by_refits(build, value, step=1e-5):
    above, below = (build(value + sign * step).solve(tol=1e-10, check=False) for sign in (1, -1))
    return np.append(above.coef - below.coef, above.intercept - below.intercept) / (2 * step)


def assert_close(found, expected):
    assert np.abs(expected).max() > 1e-2
    np.testing.assert_allclose(found, expected, atol=3e-3 * np.abs(expected).max())


@pytest.mark.parametrize("loss", ["logistic", "double_hinge"])
@pytest.mark.parametrize("kind", TERMS)
def test_a_parameter_of_the_users(kind, loss):
    write, value = TERMS[kind]
    base = risk_problem(DATA, UP, loss=loss, lam=0.3)
    parameter = cp.Parameter(nonneg=True, value=value)
    problem = write(base, parameter)
    sensitivity = problem.sensitivity(problem.solve())
    parameter.value = 7.0  # the derivative is at the value that was solved for
    assert_close(sensitivity.derivative(parameter), by_refits(lambda t: write(base, t), value))
    assert parameter.value == 7


def overlapping(seed):
    rng = np.random.default_rng(seed)
    unlabeled = rng.normal(size=(300, 2)) + 0.6 * (rng.random((300, 1)) < 0.4)
    data = PUData(rng.normal(0.6, size=(100, 2)), unlabeled)
    problem = risk_problem(data, Scenario(0.4, 0.3), lam=0.01)
    return problem, problem.losses(problem.output(data.positive))


@pytest.mark.parametrize("seed", range(6))
def test_a_bound_on_more_rows_than_have_any_loss(seed):
    """The others are tied at zero, which holds nothing in place."""
    base, losses = overlapping(seed)
    bound = cp.Parameter(value=0.06)
    problem = base.subject_to(cp.cvar(losses, 0.31) <= bound)
    found = problem.sensitivity(problem.solve()).derivative(bound)
    assert_close(found, by_refits(lambda t: base.subject_to(cp.cvar(losses, 0.31) <= t), 0.06))


@pytest.mark.parametrize("seed", range(6))
def test_a_weight_at_which_the_worst_rows_mostly_hold_the_model_constant(seed):
    base, losses = overlapping(seed)
    weight = cp.Parameter(nonneg=True, value=0.18)
    problem = base.penalized(weight * cp.cvar(losses, 0.83))
    found = problem.sensitivity(problem.solve()).derivative(weight)
    expected = by_refits(lambda t: base.penalized(t * cp.cvar(losses, 0.83)), 0.18)
    np.testing.assert_allclose(found, expected, rtol=3e-3, atol=1e-4)


def test_a_parameter_in_the_output_of_a_mean_loss():
    def write(loss, t):
        problem = risk_problem(DATA, UP, loss=loss)
        return problem.penalized(problem.mean_loss(problem.output(P) - t))

    margin = cp.Parameter(value=0.5)
    smooth, kinked = write("logistic", margin), write("double_hinge", margin)
    expected = by_refits(lambda t: write("logistic", t), 0.5)
    assert_close(smooth.sensitivity(smooth.solve()).derivative(margin), expected)
    with pytest.raises(InputError, match="moves the kinks"):
        kinked.sensitivity(kinked.solve()).derivative(margin)


def test_a_weight_of_zero_is_one_sided():
    problem, weight = risk_problem(DATA, UP, loss="logistic"), cp.Parameter(nonneg=True, value=0.0)
    problem = problem.penalized(weight * cp.norm1(problem.coef))
    with pytest.raises(InputError, match="one-sided"):
        problem.sensitivity(problem.solve()).derivative(weight)


COMPOSED = {
    "own risk": ("logistic", lambda p, s: p.minimize(p.risk() + 0.2 * p.miss_rate)),
    "other rows": ("logistic", lambda p, s: p.penalized(p.on(OTHER).risk())),
    "their own prior": ("logistic", lambda p, s: p.penalized(p.on(OTHER, Scenario(0.3)).risk())),
    "another scenario": (
        "logistic",
        lambda p, s: p.penalized(p.risk(Scenario(s.train_prior, 0.2))),
    ),
    "cap": ("double_hinge", lambda p, s: p.subject_to(p.on(OTHER).false_alarm_rate <= 0.15)),
    "worst group": (
        "double_hinge",
        lambda p, s: p.minimize(cp.maximum(p.risk(), p.on(OTHER).risk())),
    ),
}


@pytest.mark.parametrize("name", ["train_prior", "test_prior", "cost_fp"])
@pytest.mark.parametrize("kind", COMPOSED)
def test_priors_and_costs_reach_through_risks_in_terms(kind, name):
    loss, write = COMPOSED[kind]
    data = PUData(P, DATA.unlabeled, negative=np.random.default_rng(0).normal(-0.3, 1, (20, 4)))

    def build(value):
        scenario = replace(UP, **{name: value})
        return write(risk_problem(data, scenario, loss=loss, lam=0.3), scenario)

    problem = build(getattr(UP, name))
    assert_close(
        problem.sensitivity(problem.solve()).derivative(name), by_refits(build, getattr(UP, name))
    )
