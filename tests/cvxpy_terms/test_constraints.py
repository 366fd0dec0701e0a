"""Affine constraints and the group lasso on the native solver."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pucvx
from pucvx import InputError, PUData, risk_problem
from pucvx.cvxpy_terms.native_form import NativeForm
from pucvx.data.arrays import to_dense
from pucvx.solvers.conic_form import ConicForm

from ..reference import DOWN, LOSSES, UP, acd, blobs, labeled, linear_model, minimum

#: Each takes the coefficients, the intercept, and the outputs on P and on U.
CONSTRAINTS = {
    "signs": lambda w, b, p, u: [w[::2] <= 0, b >= 0],
    "bounds": lambda w, b, p, u: [w >= -0.01, 3 * w <= 0.09],
    "monotone": lambda w, b, p, u: [cp.diff(w) <= 0],
    "parity": lambda w, b, p, u: [cp.mean(u[:100]) == cp.mean(u[100:])],
    "outputs": lambda w, b, p, u: [p >= 0.2, cp.mean(u) <= 0.4, u <= 0.5],
}


def sparse_and_wide():
    seed = np.random.default_rng(0)
    rows = sparse.random_array((200, 400), density=0.03, random_state=seed, format="csr")
    return PUData(rows[:50] + sparse.eye_array(50, 400), rows[50:])


SHAPES = {"narrow": blobs(), "tall": blobs(n_features=40), "wide": sparse_and_wide()}


def both_ways(data, loss, constrain, lam=0.05, **settings):
    """Return our problem, and the objective and constraints of a separate model."""
    base = risk_problem(data, DOWN, loss=loss, lam=lam, **settings)
    samples = data.positive, data.unlabeled
    problem = base.subject_to(constrain(base.coef, base.intercept, *map(base.output, samples)))
    w, b, objective = linear_model(data, DOWN, loss, lam)
    return problem, w, objective, constrain(w, b, *(X @ w + b for X in samples))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", CONSTRAINTS)
def test_affine_constraints_run_natively(kind, shape, loss):
    problem, _, objective, constraints = both_ways(SHAPES[shape], loss, CONSTRAINTS[kind])
    solution = problem.solve()
    assert (solution.solver, solution.status) == ("native", "optimal")
    assert solution.objective == pytest.approx(minimum(objective, constraints), abs=2e-6)
    assert problem.certify(solution.coef, solution.intercept, solution.duals).ok
    assert max(np.abs(price).max() for price in solution.shadow_prices) > 1e-4
    if loss != "double_hinge":  # whose prices need not be unique
        for price, constraint in zip(solution.shadow_prices, constraints, strict=True):
            np.testing.assert_allclose(price, constraint.dual_value, atol=2e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", ["bounds", "outputs"])
def test_a_constrained_path(kind, loss):
    lams = [1, 0.3, 0.1, 0.03, 0.01]
    path = both_ways(SHAPES["tall"], loss, CONSTRAINTS[kind])[0].solve_path(lams)
    _, _, objective, constraints = both_ways(SHAPES["tall"], loss, CONSTRAINTS[kind], lam=0.01)
    assert {solution.solver for solution in path} == {"native"}
    assert path[-1].objective == pytest.approx(minimum(objective, constraints), abs=2e-6)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("loss", LOSSES)
def test_bounds_hold_exactly(loss, solver):
    problem, w, objective, constraints = both_ways(SHAPES["tall"], loss, lambda w, *_: [w >= 0])
    coef = problem.solve(solver).coef
    minimum(objective, constraints)
    assert np.array_equal(coef == 0, w.value < 1e-6)
    assert not np.signbit(coef).any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "idle", [lambda w: w <= 100, lambda w: cp.sum(w) <= 100, lambda w: cp.norm2(w) <= 100]
)
def test_l1_keeps_its_zeros_under_constraints(loss, idle):
    problem = risk_problem(SHAPES["tall"], UP, loss=loss, l1=0.03, lam=0.05)
    zeros = problem.solve().coef == 0
    assert 5 < zeros.sum() < 39
    assert np.array_equal(problem.subject_to(idle(problem.coef)).solve().coef == 0, zeros)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", SHAPES)
def test_contradictions_are_infeasible(shape, loss):
    problem = both_ways(SHAPES[shape], loss, lambda w, b, p, u: [p >= 1, cp.mean(p) <= 0.99])[0]
    with pytest.raises(pucvx.InfeasibleError):
        problem.solve("native", check=False)


@pytest.mark.parametrize(
    "constrain",
    [lambda w: [w[0] == 1, w[0] == 2], lambda w: [0 * w[0] >= 1], lambda w: [w >= 1, w <= 0]],
)
def test_plain_contradictions_are_infeasible(data, constrain):
    problem = risk_problem(data, DOWN, loss="logistic")
    with pytest.raises(pucvx.InfeasibleError):
        problem.subject_to(constrain(problem.coef)).solve()


def test_options_never_switch_the_solver(data):
    problem = both_ways(data, "logistic", CONSTRAINTS["signs"])[0]
    assert problem.solve("clarabel", options={"time_limit": 60}).solver == "clarabel"
    with pytest.raises(InputError, match=r"takes only 'max_iter'.*solver='clarabel'"):
        problem.solve(options={"time_limit": 60})


def test_auto_says_when_clarabel_stands_in():
    """Clarabel needs about a dozen iterations here, and the native solver more than twenty."""
    problem = both_ways(SHAPES["wide"], "double_hinge", CONSTRAINTS["monotone"])[0]
    with pytest.warns(pucvx.PucvxWarning, match="iteration limit.*went on to Clarabel"):
        solution = problem.solve(options={"max_iter": 20})
    assert (solution.solver, solution.status) == ("clarabel", "optimal")
    for solver, max_iter in [("native", 20), ("auto", 2)]:
        with pytest.raises(pucvx.SolveError, match="native solver"):
            problem.solve(solver, options={"max_iter": max_iter})


M = np.random.default_rng(0).normal(size=(4, 6))


@pytest.mark.parametrize("size", [6, 400])
@pytest.mark.parametrize(
    "constrain",
    [
        lambda w, b: [w >= np.arange(6), b == 2, -w[[4, 1]] / [2, 4] <= b],
        lambda w, b: [M @ w + b <= 1, w @ M.T == -b, M[0] @ w >= 3],
        lambda w, b: [sparse.csc_matrix(M) @ w - cp.Parameter(4, value=M[:, 0]) >= 0],
        lambda w, b: [cp.multiply(M, cp.vstack([w, w, -w, 2 * w])) + b <= M],
        lambda w, b: [M[:3, :2] <= cp.reshape(w, (2, 3), order="C").T, cp.diff(w, 2) == 0],
        lambda w, b: [cp.sum(cp.reshape(w, (2, 3), order="F"), axis=1) == [1, 2]],
        lambda w, b: [M[:, :2] @ cp.reshape(w, (2, 3), order="F") >= 1],
        lambda w, b: [cp.hstack([w[M[0] > 0], b, 1.0]) <= 4, cp.mean(w[::-2]) >= 0],
        lambda w, b: [cp.constraints.NonNeg(w - 1), cp.constraints.Zero(b - w[0])],
    ],
)
def test_affine_constraints_are_read_as_cvxpy_reads_them(constrain, size):
    variables = cp.Variable(size), cp.Variable()
    constraints = constrain(variables[0][:6], variables[1])
    ours, theirs = NativeForm([], constraints, variables), ConicForm(0, constraints, variables)
    np.testing.assert_allclose(to_dense(ours.block.G), to_dense(theirs.block.G), atol=1e-14)
    np.testing.assert_allclose(ours.block.h, theirs.block.h, atol=1e-14)
    x, y = np.zeros(size + 1), np.arange(len(ours.block.h), dtype=float)
    for constraint in constraints:
        prices = (np.ravel(form.read(x, y)[1][constraint.id], "F") for form in (ours, theirs))
        np.testing.assert_allclose(*prices)


def test_running_sums_are_affine_too(data):
    problem, _, objective, constraints = both_ways(
        data, "logistic", lambda w, *_: [cp.cumsum(w) <= 0.1]
    )
    assert problem.solve("native").objective == pytest.approx(minimum(objective, constraints))


def test_the_duals_in_a_version_1_file_still_certify(data):
    """That release moved (c − a)/2 from c to a, which gave a multiple of the risk at a = c."""
    saved = pucvx.load(Path(__file__).parents[1] / "version1/clamped.pucvx")
    a, c, d = acd(DOWN)
    level = pucvx.Scenario((a + c) / 2 / d, cost_fn=d, cost_fp=d)
    p = risk_problem(data, level, loss="squared", clamp_risk=True)
    p = p.subject_to(p.coef[0] >= 0.3, cp.sum(p.coef) == 0.5, p.output(data.positive[:4]) <= 0.5)
    assert p.certify(saved.coef, saved.intercept, saved.duals).ok


GROUPS = np.array([*"aaabbbbbcc", *(f"g{j % 6}" for j in range(29)), "alone"])


def group_norms(w, groups):
    return sum(np.sqrt(np.sum(groups == g)) * cp.norm2(w[groups == g]) for g in set(groups))


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("l1", "constrain"), [(0, lambda *_: []), (0.02, CONSTRAINTS["parity"])])
def test_the_group_lasso(solver, loss, l1, constrain):
    rng = np.random.default_rng(0)
    shift = np.append(rng.uniform(0.2, 1, 10), np.zeros(30))
    data = pucvx.theory.GaussianPopulation(shift, 0 * shift).sample(100, 200, 0.7, random_state=0)
    settings = {"l1": l1, "group_l1": 0.08, "feature_groups": GROUPS}
    problem, w, objective, constraints = both_ways(data, loss, constrain, **settings)
    solution = problem.solve(solver)
    best = minimum(objective + l1 * cp.norm1(w) + 0.08 * group_norms(w, GROUPS), constraints)
    assert solution.objective == pytest.approx(best, abs=2e-6)
    assert problem.value(solution.coef, solution.intercept) == pytest.approx(solution.objective)
    dropped = {g for g in set(GROUPS) if not solution.coef[g == GROUPS].any()}
    assert dropped == {g for g in set(GROUPS) if np.abs(w.value[g == GROUPS]).max() < 1e-5}
    assert 0 < len(dropped) < 10
    assert not problem.certify(solution.coef + 0.01, solution.intercept).ok


@pytest.mark.parametrize("loss", LOSSES)
def test_groups_of_one_are_l1_on_wide_data_too(loss):
    def solve(**penalty):
        return risk_problem(SHAPES["wide"], DOWN, loss=loss, lam=0.05, **penalty).solve()

    grouped, plain = solve(group_l1=0.02, feature_groups=range(400)), solve(l1=0.02)
    assert grouped.objective == pytest.approx(plain.objective, rel=2e-6)
    assert np.array_equal(grouped.coef == 0, plain.coef == 0)


def test_the_estimator_tunes_the_group_lasso(tmp_path):
    X, y = labeled(blobs(200, 400, 2))
    X = np.c_[X, np.random.default_rng(1).normal(size=(600, 3))]
    groups = ["signal"] * 2 + ["noise"] * 3
    model = pucvx.RiskClassifier(
        0.7, loss="logistic", group_l1=[0.1, 9.0], feature_groups=groups, sampling="two_sample"
    )
    pucvx.save(model.fit(X, y), tmp_path / "model")
    assert model.best_params_["group_l1"] == 0.1
    assert (model.coef_[0] != 0).tolist() == [True] * 2 + [False] * 3
    assert pucvx.load(tmp_path / "model").feature_groups == groups


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group_l1": 0.1}, "group_l1 needs feature_groups"),
        ({"group_l1": -1, "feature_groups": [0, 0, 1]}, "group_l1 must be positive"),
        ({"group_l1": 0.1, "feature_groups": [0, 1]}, "basis's 3 features.*got 2"),
        ({"group_l1": 0.1, "feature_groups": [[0], [1, 2], []]}, "one label for each"),
        ({"group_l1": 0.1, "feature_groups": "abc"}, "one label for each"),
        ({"group_l1": 0.1, "feature_groups": [0, np.nan, 1]}, "missing label"),
    ],
)
def test_bad_groups_are_named(data, settings, message):
    with pytest.raises(InputError, match=message):
        risk_problem(data, DOWN, **settings)


def test_groups_indexed_in_another_order_are_refused():
    X, y = labeled(blobs())
    frame, groups = pd.DataFrame(X, columns=list("abc")), pd.Series([0, 0, 1], index=list("abc"))
    model = pucvx.RiskClassifier(
        0.7, loss="squared", group_l1=0.01, feature_groups=groups, sampling="two_sample"
    )
    assert model.fit(frame, y).solution_.kkt.ok
    with pytest.raises(InputError, match="another order"):
        model.set_params(feature_groups=groups[::-1]).fit(frame, y)
