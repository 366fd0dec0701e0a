"""No multiple of an objective, and no change of the columns' units, changes a verdict."""

import cvxpy as cp
import numpy as np
import pytest

from pucvx import PUData, Scenario, risk_problem

from ..reference import blobs, minimum, risk_expression

DATA, SCENARIO = blobs(40, 120, 2, prior=0.4), Scenario(0.4)


def retyped(problem):
    """The logistic risk in CVXPY's own atoms, which the package cannot recognise."""
    outputs = map(problem.output, (DATA.positive, DATA.unlabeled))
    return risk_expression(DATA, SCENARIO, "logistic", *outputs)


@pytest.mark.parametrize(
    "objective", [lambda problem: problem.risk(), retyped], ids=["ours", "own"]
)
@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_a_multiple_has_the_same_minimiser_and_the_same_verdicts(objective, factor):
    base = risk_problem(DATA, SCENARIO, loss="logistic", lam=0)
    plain, scaled = (base.minimize(times * objective(base)) for times in (1, factor))
    best, found = base.solve(tol=1e-9), scaled.solve()
    assert found.objective == pytest.approx(factor * best.objective, rel=2e-6)
    for coef in [np.zeros(2), best.coef * 1.02]:
        first, second = (problem.certify(coef, best.intercept) for problem in (plain, scaled))
        assert not second.ok
        assert second.duality_gap == pytest.approx(first.duality_gap, rel=0.01)


@pytest.mark.parametrize("stretch", [1e-5, 1, 1e5])
@pytest.mark.parametrize("norm", [cp.sum_squares, cp.norm1, cp.norm2])
def test_the_least_norm_under_a_cap_in_any_unit(norm, stretch):
    w, b = cp.Variable(2), cp.Variable()
    outputs = DATA.positive @ w + b, DATA.unlabeled @ w + b
    expected = minimum(norm(w), [risk_expression(DATA, SCENARIO, "double_hinge", *outputs) <= 0.3])
    problem = risk_problem(
        PUData(DATA.positive * stretch, DATA.unlabeled * stretch), SCENARIO, lam=0
    )
    problem = problem.minimize(norm(problem.coef)).subject_to(problem.risk() <= 0.3)
    solution = problem.solve()
    assert norm(solution.coef * stretch).value == pytest.approx(expected, rel=1e-4)
    assert not problem.certify(1.4 * solution.coef, solution.intercept).ok


def test_an_optimum_of_zero_is_certified_and_its_neighbours_are_not():
    base = risk_problem(DATA, SCENARIO, lam=0)
    problem = base.minimize(1e-9 * cp.sum_squares(base.coef - 1)).subject_to(base.intercept == 0)
    np.testing.assert_allclose(problem.solve().coef, 1, atol=1e-4)
    assert not problem.certify([1.01, 1], 0).ok
