"""Inputs that strain the numerics, and a short run of the random campaign."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import pucvx
from pucvx import PUData, Scenario

from ..campaign import DISTORTIONS, Case, draw_case, excesses, outcome, run, with_kinds, with_terms
from ..reference import DOWN, LOSSES, UP, blobs, require

EXTREMES = [
    Scenario(0.001),
    Scenario(0.999),
    Scenario(0.001, 0.999),
    Scenario(0.999, 0.001),
    Scenario(0.5, 0.001),
    Scenario(0.5, 0.999),
    Scenario(0.5, cost_fn=1e4),
    Scenario(0.5, cost_fp=1e4),
]


def make_case(loss, scenario, distortion="none", n_positive=30, lam=1e-3):
    plain = blobs(n_positive, 80)
    rows = np.vstack([plain.positive, plain.unlabeled])
    P, U = np.split(DISTORTIONS[distortion](rows, np.random.default_rng(0)), [n_positive])
    P.flags.writeable = U.flags.writeable = False  # so that a write to the caller's rows raises
    return Case(
        PUData(P, U), scenario, {"loss": loss, "lam": lam}, [P.astype(float), U.astype(float)]
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scenario", EXTREMES)
def test_extreme_scenarios_are_certified(loss, scenario):
    assert outcome(make_case(loss, scenario)) == "certified"


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scenario", [DOWN, UP], ids=["down", "up"])
@pytest.mark.parametrize("n_positive", [1, 30])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_awkward_rows_are_certified(loss, scenario, distortion, n_positive):
    assert outcome(make_case(loss, scenario, distortion, n_positive)) == "certified"


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("lam", [0, 1e-10])
def test_a_vanishing_ridge(loss, lam):
    for scenario in Scenario(0.3, 0.5), Scenario(0.3, 0.1):
        assert outcome(make_case(loss, scenario, "collinear columns", lam=lam)) == "certified"


@pytest.mark.parametrize("loss", LOSSES)
def test_wide_rows_with_no_ridge_are_unbounded(loss):
    assert outcome(make_case(loss, DOWN, "wide", lam=0)) == "unbounded"


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_a_column_of_timestamps_changes_only_the_intercept(data, loss, convert):
    def problems(offset):
        P, U = (convert(X + np.array([offset, 0, 0])) for X in (data.positive, data.unlabeled))
        base = pucvx.risk_problem(PUData(P, U), Scenario(0.4, 0.3), loss=loss, lam=0, l1=0.01)
        return base, base.subject_to(base.output(P) >= -0.5), P

    (base, floored, P), (plain, plain_floored, rows) = problems(1.7e9), problems(0)
    free, expected = base.solve(), plain.solve()
    np.testing.assert_allclose(
        free.decision_function(P), expected.decision_function(rows), atol=1e-3
    )
    assert base.solve("clarabel").objective == pytest.approx(expected.objective, rel=1e-5)
    assert base.value(free.coef, free.intercept) == pytest.approx(expected.objective, rel=1e-5)
    assert floored.solve().objective == pytest.approx(plain_floored.solve().objective, rel=1e-5)
    assert floored.certify(free.coef, free.intercept).primal_feasibility > 0.01


# A one-row sparse system, and constant columns with no ridge.
@pytest.mark.parametrize("seed", [675, 1244, 1608])
def test_faults_that_the_campaign_found(seed):
    require((case := draw_case(seed)).solver)
    assert outcome(case) == "certified"


# A small objective under very unequal costs, and a cone with no offset.
@pytest.mark.parametrize("seed", [155, 190, 443, 952, 1082, 2574])
def test_faults_of_rescaled_and_composed_problems(seed):
    assert run(seed)[2] == "certified"


def test_a_cap_that_splits_a_loss_into_its_sides_leaves_the_certificate_as_strict():
    assert run(7283)[2] != "FAULT"


def test_a_worst_group_under_very_unequal_costs_is_no_worse_than_any_reference():
    case = with_kinds(with_terms(draw_case(727), 727), 727)
    assert case.solve().objective <= min(best for _, best in case.references())


@pytest.mark.parametrize("seed", [2469, 5264])
def test_huge_constant_outputs_under_a_constraint(seed):
    assert outcome(with_terms(draw_case(seed), seed)) == "certified"


@pytest.mark.parametrize("loss", LOSSES)
def test_what_a_constraint_holds_is_not_called_unbounded(loss):
    free = make_case(loss, DOWN, "more features than rows", lam=0)
    assert outcome(free) == "unbounded"
    assert outcome(replace(free, user="norm1")) == outcome(replace(free, user="box")) == "certified"


@pytest.mark.parametrize("case", [draw_case(5378), with_terms(draw_case(5628), 5628)])
def test_an_optimum_beyond_double_precision_is_refused_and_the_advice_mends_it(case):
    """A norm and the clamp bound these two. No reference solver reaches their optimum either."""
    assert outcome(case) == "inaccurate"
    P, U = (X / case.features[1].std(axis=0) for X in case.features)
    advised = Case(
        PUData(P, U), case.scenario, case.settings | {"basis": "linear", "lam": 1e-3}, [P, U]
    )
    assert outcome(replace(advised, user=case.user)) == "certified"


def test_campaign():
    ends = [run(seed) for seed in range(120)]
    assert excesses(ends) == {}
    assert np.mean([end[2] == "certified" for end in ends]) > 0.8


def test_a_solver_that_always_gave_up_would_fail_the_campaign():
    assert excesses([("native", "lam >= 1e-5", "inaccurate")])
    assert excesses([("clarabel", "lam >= 1e-5", "inaccurate")])
    assert excesses([("osqp", "lam >= 1e-5", "not taken")])


def test_the_campaign_can_fail(monkeypatch):
    case = make_case("logistic", DOWN)
    solution = replace(case, settings=case.settings | {"lam": 3e-3}).problem().solve()
    claim = replace(solution, objective=float(case.objective(solution.coef, solution.intercept)))
    with pytest.raises(AssertionError):
        case.confirms(claim)
    monkeypatch.setattr(Case, "references", lambda case: iter(()))
    assert outcome(case) == "unconfirmed"
    assert excesses([("native", "lam >= 1e-5", "unconfirmed")])


def test_solving_from_several_threads(data):
    base = pucvx.risk_problem(data, DOWN)

    def solve(job):
        problem = base.subject_to(base.coef <= job / 100) if job % 2 else base
        return problem.solve(["auto", "auto", "clarabel"][job % 3]).objective

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(solve, range(12)))
    assert together == pytest.approx([solve(job) for job in range(12)], rel=1e-12)
