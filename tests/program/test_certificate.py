"""The certificate accepts optima and nothing else."""

import clarabel
import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pucvx
from pucvx import risk_problem

from ..campaign import TIES
from ..reference import DOWN, LOSSES, UP, blobs, unit_of


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("with_duals", [True, False])
def test_perturbed_coefficients_fail(data, loss, with_duals):
    problem = risk_problem(data, DOWN, loss=loss, lam=0.03)
    solution = problem.solve()
    duals = solution.duals if with_duals else None
    assert problem.certify(solution.coef, solution.intercept, duals).ok
    assert not problem.certify(solution.coef + 3e-3, solution.intercept, duals).ok
    assert not problem.certify(solution.coef, solution.intercept + 2e-2, duals).ok


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda d: risk_problem(d, DOWN), "loss"),
        (lambda d: risk_problem(d, UP, loss="squared", clamp_risk=True), "clamp"),
        (lambda d: pucvx.ratio_problem(d, DOWN), "nonnegative"),
        (lambda d: pucvx.ratio_problem(d, DOWN, constraint="bounded"), "lower"),
        (lambda d: (p := risk_problem(d, DOWN)).subject_to(p.coef <= 0.01), "cones"),
    ],
)
def test_wrong_multipliers_fail(data, build, name):
    problem = build(data)
    solution = problem.solve()

    def check(factor):
        duals = solution.duals | {name: factor * solution.duals[name]}
        return problem.certify(solution.coef, solution.intercept, duals)

    assert check(1).ok
    assert not check(0.9).ok
    assert check(-1).dual_feasibility > 1e-6


@given(st.sampled_from(LOSSES), st.floats(0.1, 0.9), st.floats(-3, 1), st.integers(0, 99))
def test_gap_bounds_the_true_excess(loss, test_prior, log_distance, seed):
    scenario = pucvx.Scenario(0.7, test_prior)
    problem = risk_problem(blobs(), scenario, loss=loss, lam=0.1)
    best = problem.solve(tol=1e-9)
    move = 10**log_distance * np.random.default_rng(seed).normal(size=4)
    coef, intercept = best.coef + move[:3], best.intercept + move[3]
    value = problem.value(coef, intercept)
    unit = unit_of(scenario)
    gap = problem.certify(coef, intercept).duality_gap * max(abs(value), unit)
    assert gap >= (value - best.objective) * (1 - 1e-9)


class Honest:
    def solve(self, qp, *, tol, options):
        n_equal = int((qp.l == qp.u).sum())
        cones = [clarabel.ZeroConeT(n_equal), clarabel.NonnegativeConeT(len(qp.u) - n_equal)]
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-11, 1e-11
        result = clarabel.DefaultSolver(qp.P, qp.q, qp.A, qp.u, cones, settings).solve()
        return np.array(result.x), np.array(result.z)


class Altered(Honest):
    def __init__(self, alter):
        self.alter = alter

    def solve(self, qp, *, tol, options):
        return self.alter(*super().solve(qp, tol=tol, options=options))


@pytest.mark.parametrize("solver", [Honest(), Altered(lambda x, y: x)], ids=["duals", "primal"])
@pytest.mark.parametrize(
    "build",
    [
        lambda d: risk_problem(d, DOWN, l1=0.01),
        lambda d: pucvx.ratio_problem(d, DOWN, basis=pucvx.GaussianBasis(n_centers=10)),
        lambda d: (p := risk_problem(d, UP, loss="squared")).subject_to(p.coef <= 0.1),
    ],
)
def test_a_users_solver_is_certified(data, build, solver):
    problem = build(data)
    solution = problem.solve(solver)
    assert (solution.status, solution.solver) == ("optimal", type(solver).__name__)
    assert solution.objective == pytest.approx(problem.solve().objective, rel=1e-6)
    qp = problem.to_qp()
    x, _ = Honest().solve(qp, tol=0, options={})
    assert x @ qp.P @ x / 2 + qp.q @ x + qp.constant == pytest.approx(solution.objective)
    assert problem.value(*qp.unpack(x)) == pytest.approx(solution.objective)


@pytest.mark.parametrize(
    "lie",
    [
        lambda x, y: (1.05 * x, y),
        lambda x, y: 0 * x,
        lambda x, y: (x, -y),
        lambda x, y: (np.nan * x, y),
        lambda x, y: None,
        lambda x, y: x[:-1],
    ],
)
def test_a_solver_that_lies_is_caught(data, lie):
    with pytest.raises(pucvx.SolveError):
        risk_problem(data, DOWN).solve(Altered(lie))


def test_what_is_no_qp_is_refused(data):
    with pytest.raises(pucvx.InputError, match="not a QP: it needs exp"):
        risk_problem(data, DOWN, loss="logistic").to_qp()


@pytest.mark.parametrize("epsilon", [1e-2, 1e-5, 1e-7, 1e-10])
@pytest.mark.parametrize("name", TIES)
def test_nearly_dependent_constraints_hide_no_better_point(name, epsilon):
    problem = risk_problem(blobs(30, 60), UP, lam=0.01)
    tie, meaning = TIES[name]
    best = problem.subject_to(meaning(problem.coef[0])).solve().objective
    tied = problem.subject_to(tie(problem.coef[0], cp.Variable(), cp.Variable(), epsilon))
    solution = tied.solve(check=False)
    assert solution.kkt.ok or epsilon < 1e-3
    assert not solution.kkt.ok or solution.objective == pytest.approx(best, abs=2e-5)
