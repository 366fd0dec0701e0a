"""Derivatives of the optimum, against refits and against resampling from a known population."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import pucvx
from pucvx import InputError, PucvxWarning, PUData, Scenario, ratio_problem, risk_problem

pytestmark = pytest.mark.filterwarnings("error::pucvx.PucvxWarning")

RNG = np.random.default_rng(0)
MEAN = np.array([1.2, 0.8, 0.1, 0.0])
P = RNG.normal(MEAN, 1, (40, 4))
U = RNG.normal(np.outer(RNG.random(120) < 0.4, MEAN))
N = RNG.normal(size=(30, 4))
UP, DOWN = Scenario(0.4, 0.55, cost_fn=1.2), Scenario(0.4, 0.25)


def risk(loss, terms=lambda problem: problem, **settings):
    return lambda data, scenario, lam: terms(
        risk_problem(data, scenario, loss=loss, lam=lam, **settings)
    )


def minimax(loss):
    def build(data, scenario, lam):
        other = replace(scenario, test_prior=scenario.test_prior + 0.35)
        return risk_problem(data, [scenario, other], loss=loss, lam=lam)

    return build


def ratio(**settings):
    basis = pucvx.GaussianBasis(2.0, centers=P[:6])
    return lambda data, scenario, lam: ratio_problem(
        data, scenario, lam=lam / 50, basis=basis, **settings
    )


def bounded(problem):
    return problem.subject_to(problem.coef <= 0.3, cp.sum(problem.coef[1:]) == 0.2)


CASES = {
    "logistic": (risk("logistic"), UP),
    "squared, no intercept": (risk("squared", fit_intercept=False), DOWN),
    "hinge": (risk("double_hinge"), DOWN),
    "hinge, l1": (risk("double_hinge", l1=0.06), UP),
    "groups and l1": (risk("logistic", l1=0.01, group_l1=0.06, feature_groups=[0, 0, 1, 1]), UP),
    "affine": (risk("logistic", bounded), UP),
    "hinge, affine": (risk("double_hinge", bounded), UP),
    "cap": (risk("logistic", lambda p: p.subject_to(p.miss_rate <= 0.25)), DOWN),
    "clamp": (risk("logistic", clamp_risk=True), Scenario(0.75, 0.8)),
    "logistic, tilted": (risk("logistic"), DOWN),
    "squared, tilted and clamped": (risk("squared", clamp_risk=True), Scenario(0.8, 0.7)),
    "hinge, minimax": (minimax("double_hinge"), Scenario(0.4, 0.33)),
    "literal": (risk("logistic", formulation="literal"), Scenario(0.4, 0.35)),
    "hinge, literal": (risk("double_hinge", formulation="literal"), DOWN),
    "uLSIF": (ratio(constraint="nonnegative"), UP),
    "uLSIF, bounded": (ratio(constraint="bounded"), Scenario(0.7, 0.5)),
}


def optimum(problem):
    solution = problem.solve(tol=1e-11, check=False)
    assert problem.certify(solution.coef, solution.intercept, solution.duals, tol=1e-8).ok
    return np.append(solution.coef, solution.intercept)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max() + 1e-5)


@pytest.mark.parametrize("case", CASES)
def test_derivatives_are_those_of_refits(case):
    (build, scenario), data, step = CASES[case], PUData(P, U), 1e-5
    problem = build(data, scenario, 0.05)
    found = pickle.loads(pickle.dumps(problem)).sensitivity(problem.solve())
    for name in "train_prior", "test_prior", "cost_fn", "cost_fp":
        ends = (replace(scenario, **{name: getattr(scenario, name) + s}) for s in (step, -step))
        above, below = (optimum(build(data, each, 0.05)) for each in ends)
        assert_close(found.derivative(name), (above - below) / (2 * step))
    above, below = (optimum(build(data, scenario, 0.05 + s)) for s in (step, -step))
    assert_close(
        found.derivative("lam") / (50 if "uLSIF" in case else 1), (above - below) / (2 * step)
    )
    for sample, rows in ("positive", P), ("unlabeled", U):
        direction = np.cos(np.arange(len(rows)))
        ends = (
            PUData(P, U, **{f"{sample}_weight": 1 + s * direction}) for s in (10 * step, -10 * step)
        )
        above, below = (optimum(build(each, scenario, 0.05)) for each in ends)
        assert_close(direction @ found.influence[sample], (above - below) / (20 * step))


def test_the_cases_have_what_they_are_named_for():
    def solved(case):
        return CASES[case][0](PUData(P, U), CASES[case][1], 0.05).solve()

    assert 0 < solved("clamp").duals["clamp"] < 1
    assert all(solved(case).scenario_weights.min() > 0.01 for case in CASES if "minimax" in case)
    assert all(0 < np.count_nonzero(solved(case).coef) < 4 for case in CASES if "l1" in case)
    assert all(np.max(solved(case).shadow_prices[0]) > 0 for case in ("affine", "cap"))
    assert "upper bound" in str(solved("uLSIF, bounded"))


def test_known_negatives_and_far_columns():
    def build(prior):
        data = PUData(P + 1e4, U + 1e4, negative=N + 1e4)
        return risk_problem(data, Scenario(prior, 0.6), loss="squared")

    found = build(0.4).sensitivity(build(0.4).solve("clarabel"))
    assert_close(
        found.derivative("train_prior"), (optimum(build(0.401)) - optimum(build(0.399))) / 0.002
    )
    assert found.influence["negative"].shape == (30, 5)


def test_the_influence_is_about_minus_the_effect_of_leaving_out():
    problem = risk_problem(PUData(P, U), UP, loss="logistic", lam=0.05)
    influence = problem.sensitivity(problem.solve()).influence["unlabeled"]
    for row in range(5):
        without = risk_problem(PUData(P, np.delete(U, row, 0)), UP, loss="logistic", lam=0.05)
        error = optimum(without) - optimum(problem) + influence[row]
        assert np.linalg.norm(error) < 0.1 * np.linalg.norm(influence[row])


def test_no_shift_is_a_kink_with_two_sides():
    def build(*priors):
        return risk_problem(PUData(P, U), Scenario(*priors), loss="logistic", lam=0.05)

    found, here = build(0.4).sensitivity(build(0.4).solve()), optimum(build(0.4))
    for side, step in ("above", 1e-5), ("below", -1e-5):
        assert_close(
            found.derivative("test_prior", side=side),
            (optimum(build(0.4, 0.4 + step)) - here) / step,
        )
    with pytest.warns(PucvxWarning, match="one-sided"):
        assert np.array_equal(
            found.derivative("test_prior"), found.derivative("test_prior", side="above")
        )
    assert_close(found.derivative("train_prior"), (optimum(build(0.40001)) - here) / 1e-5)


@pytest.mark.parametrize("sampling", ["two_sample", "single_sample"])
def test_wald_intervals_cover_the_population_optimum(sampling):
    """With the squared loss and no shift, that is the regression of ±1 on x."""
    prior, rng, results = 0.4, np.random.default_rng(1), []
    slope = 2 * prior * (1 - prior) * MEAN / (1 + prior * (1 - prior) * MEAN @ MEAN)
    truth = np.append(slope, 2 * prior - 1 - prior * MEAN @ slope)
    for _ in range(200):
        positive = rng.random(600) < prior
        marked = positive & (rng.random(600) < 0.7)
        if sampling == "two_sample":
            marked = np.arange(600) < 150
        data = PUData.from_labels(
            rng.normal(np.outer(positive | marked, MEAN)), marked, sampling=sampling
        )
        problem = risk_problem(data, Scenario(prior), loss="squared", lam=0)
        errors = np.append((solution := problem.solve()).coef, solution.intercept) - truth
        results.append(errors / np.sqrt(np.diag(problem.sensitivity(solution).covariance)))
    assert np.mean(np.abs(results) < 1.96) > 0.93
    assert 0.9 < np.std(results) < 1.1


def test_what_has_no_derivative_says_why():
    data = PUData(P, U)
    free = risk_problem(data, UP, loss="squared")
    touching = free.subject_to(free.coef[0] <= free.solve().coef[0])
    twins = risk_problem(PUData(P[:, [0, 0]], U[:, [0, 0]]), UP, loss="logistic", lam=0)
    hinge = risk_problem(data, UP)
    for problem, ask, message in [
        (touching, lambda s: s.derivative("lam"), "one-sided.*binds"),
        (twins, lambda s: s.influence, "not unique"),
        (hinge, lambda s: s.covariance, "smooth loss"),
        (free, lambda s: s.derivative(cp.Parameter(value=1.0)), "no scalar cp.Parameter of this"),
        (free.subject_to(cp.norm1(free.coef) <= 0.1), repr, "cone"),
        (free, lambda s: s.derivative("prior"), "name must be"),
    ]:
        with pytest.raises(InputError, match=message):
            ask(problem.sensitivity(problem.solve()))
    with pytest.raises(InputError, match="no optimum of this problem"):
        free.sensitivity(risk_problem(data, DOWN, loss="squared").solve())


def test_a_path_in_l1_gives_the_builders_own_solutions():
    problem = risk_problem(PUData(P, U), UP, loss="logistic", lam=0.05, l1=0.5)
    for l1, solution in zip([0.01, 0.1, 0], problem.solve_path(l1=[0.01, 0.1, 0]), strict=True):
        own = risk_problem(PUData(P, U), UP, loss="logistic", lam=0.05, l1=l1)
        assert (solution.lam, solution.l1) == (0.05, l1)
        np.testing.assert_allclose(solution.coef, own.solve().coef, atol=1e-6)
        assert_close(*(p.sensitivity(solution).derivative("lam") for p in (problem, own)))
    with pytest.raises(InputError, match="either lams or l1"):
        problem.solve_path([1], l1=[1])


def test_expressions_and_points_from_elsewhere():
    problem, bound = risk_problem(PUData(P, U), UP, loss="squared"), cp.Variable(name="t")
    problem = problem.subject_to(problem.coef <= bound).penalized(0.01 * bound)
    solution = problem.solve()
    scores = P @ solution.coef + solution.intercept
    np.testing.assert_allclose(problem.evaluate(problem.output(P), solution), scores)
    assert problem.evaluate(problem.miss_rate, solution) == pytest.approx(
        np.mean((scores - 1) ** 2) / 4
    )
    assert problem.evaluate(2 * bound, solution) == pytest.approx(2 * solution.coef.max(), abs=1e-5)
    again = problem.predictor(solution.coef.tolist(), solution.intercept)
    assert np.array_equal(again.decision_function(U), solution.decision_function(U))
    with pytest.raises(InputError, match="uses t, which has no value"):
        problem.evaluate(bound, again)


def test_without_the_polish_a_rough_answer_stays_rough():
    problem, how = risk_problem(PUData(P, U), UP), {"options": {"max_iter": 10}, "check": False}
    assert problem.solve("clarabel", **how).polished
    rough = problem.solve("clarabel", polish=False, **how)
    assert (rough.polished, rough.status) == (False, "inaccurate")
