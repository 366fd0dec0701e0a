"""Any number of risks, under a maximum or as caps, on every kind of solver."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import pucvx
from pucvx.program.certificate import certify, certify_together
from pucvx.program.program import Point
from pucvx.program.risks import Block, Risk, SumOfMaxima
from pucvx.solvers.dispatch import choose_method
from pucvx.solvers.interface import NoFeasiblePoint
from pucvx.solvers.solve import solve_convex

from ..reference import LOSS_EXPRESSIONS, LOSSES, UP, blobs

DATA, LAM = blobs(), 0.01
#: The weights on E_P[l(g)] and on E_U[l(-g)], and a constant.
MISS, ALERT, MIXED = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.2, 0.2, 0.1)
CASES = {
    "the last of three binds": ([MIXED, MISS, ALERT], []),
    "one cap": ([MISS], [(0.0, 1.0, -0.2)]),
    "a maximum and two caps": ([MIXED, MISS], [(1.0, 1.0, -9.0), (0.0, 1.0, -0.2)]),
}


def program_of(loss, max_of, caps):
    base = pucvx.risk_problem(DATA, UP, loss=loss, lam=LAM)._compile()._program

    def risk(on_p, on_u, constant):
        positive, unlabeled = base.base.samples
        return Risk((Block(positive, on_p, 0.0), Block(unlabeled, on_u, on_u)), constant=constant)

    objective = SumOfMaxima.largest_of(risk(*r) for r in max_of)
    return replace(base, objective=objective, caps=tuple(risk(*r) for r in caps))


def solved(program, solver="native"):
    return solve_convex(choose_method(solver, program), program, 1e-6, {})


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("case", CASES)
def test_value_and_multipliers_are_those_of_a_separate_model(case, loss, solver):
    max_of, caps = CASES[case]
    w, b, worst, ell = cp.Variable(3), cp.Variable(), cp.Variable(), LOSS_EXPRESSIONS[loss]
    miss, alert = cp.mean(ell(DATA.positive @ w + b)), cp.mean(ell(-DATA.unlabeled @ w - b))
    under = [p * miss + u * alert + constant <= worst for p, u, constant in max_of]
    capped = [p * miss + u * alert + constant <= 0 for p, u, constant in caps]
    best = cp.Problem(cp.Minimize(worst + LAM / 2 * cp.sum_squares(w)), under + capped).solve(
        cp.CLARABEL
    )

    result = solved(program_of(loss, max_of, caps), solver)
    assert result.kkt.ok
    assert result.objective == pytest.approx(best, rel=2e-6)
    duals = result.candidate.point.duals
    found = np.append(duals.get("max_of", 1.0), duals.get("caps", []))
    np.testing.assert_allclose(found, [float(c.dual_value) for c in under + capped], atol=2e-3)
    assert found[-1] > 0.1


@pytest.mark.parametrize("loss", LOSSES)
def test_a_point_that_ignores_a_risk_is_not_certified(loss):
    two = solved(program_of(loss, [MIXED, MISS], [])).candidate.point
    duals = two.duals | {"max_of": np.append(two.duals["max_of"], 0)}
    report = certify(program_of(loss, [MIXED, MISS, ALERT], []), replace(two, duals=duals), 1e-6)[1]
    assert report.complementarity > 0.01
    capped = program_of(loss, [MIXED, MISS], [(0.0, 1.0, -0.2)])
    report = certify(capped, replace(two, duals=two.duals | {"caps": np.zeros(1)}), 1e-6)[1]
    assert report.primal_feasibility > 0.01


@pytest.mark.parametrize("loss", LOSSES)
def test_a_concave_term_in_any_risk_is_seen(loss):
    concave = (-0.5, 0.1, -9.0)
    assert program_of(loss, [MISS, ALERT], []).is_convex
    assert not program_of(loss, [MISS, ALERT, concave], []).is_convex
    assert not program_of(loss, [MISS], [concave]).is_convex


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_caps_that_cannot_both_hold(solver):
    with pytest.raises(NoFeasiblePoint):
        solved(program_of("logistic", [MIXED], [(1.0, 0.0, -0.1), (0.0, 1.0, -0.1)]), solver)


def test_certifying_together_changes_no_report():
    program = program_of("squared", [MIXED], [])
    programs = [program.rescaled(lam=lam) for lam in (1.0, 0.1, 0.0)]
    points = [Point(theta) for theta in np.random.default_rng(0).normal(size=(3, 4))]
    for each, point, (value, report) in zip(
        programs, points, certify_together(programs, points, 1e-6), strict=True
    ):
        alone = certify(replace(program, lam=each.lam), point, 1e-6)
        assert value == pytest.approx(alone[0])
        assert vars(report) == pytest.approx(vars(alone[1]))
        assert not report.ok
