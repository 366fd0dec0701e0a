"""Users' own constraints, penalties and losses."""

from itertools import cycle, product

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize

import pucvx
from pucvx import InputError, risk_problem

from ..reference import DOWN, LOSSES, UP, linear_model, minimum, require, risk_value

MIXER = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]])


def epigraph(w, b):
    t = cp.Variable(3, name="t", nonneg=True)
    return [w <= t, -w <= t], 0.1 * cp.sum(t)


TERMS = {
    "linear": lambda w, b: ([w[0] >= w[1] + 0.3, cp.sum(w) == 0.2, b <= -0.2], 0),
    "norm1": lambda w, b: ([cp.norm1(w) <= 0.2], 0),
    "soc": lambda w, b: ([cp.SOC(cp.Constant(0.1), w)], 0.1 * cp.norm2(w[:2] - 1)),
    "quadratic": lambda w, b: ([], cp.quad_form(w, MIXER) + cp.sum_squares(w - 1) + 3),
    "exp": lambda w, b: ([cp.log_sum_exp(w) <= 1], 0.1 * cp.exp(b)),
    "power": lambda w, b: ([cp.PowCone3D(w[0], w[1], 1.5 + 0 * w[2], 0.3)], 0),
    "psd": lambda w, b: ([cp.lambda_max(cp.diag(w) + MIXER / 10) <= 0.3], 0),
    "own variable": epigraph,
}


#: A cone is compiled apart from the loss, so one kind of cone meets every loss and the rest one.
PAIRS = [
    *product(["linear", "quadratic", "soc"], LOSSES),
    *zip([kind for kind in TERMS if kind not in ("linear", "quadratic", "soc")], cycle(LOSSES)),
]


@pytest.mark.parametrize(("kind", "loss"), PAIRS)
def test_any_dcp_term_is_solved_and_certified(data, loss, kind):
    base = risk_problem(data, DOWN, loss=loss)
    constraints, penalty = TERMS[kind](base.coef, base.intercept)
    problem = base.subject_to(*constraints).penalized(penalty + cp.Constant(0))
    solution = problem.solve()
    w, b, objective = linear_model(data, DOWN, loss)
    constraints, penalty = TERMS[kind](w, b)
    assert (solution.status, solution.solver) == (
        "optimal",
        "native" if kind in ("linear", "quadratic") else "clarabel",
    )
    assert solution.objective == pytest.approx(minimum(objective + penalty, constraints), rel=1e-6)
    assert problem.value(solution.coef, solution.intercept) == pytest.approx(solution.objective)
    assert problem.certify(solution.coef, solution.intercept).ok
    assert not problem.certify(solution.coef + 0.05, solution.intercept).ok
    if kind != "power":
        for price, constraint in zip(solution.shadow_prices, constraints, strict=True):
            dual = constraint.dual_value
            if kind == "soc":  # CVXPY gives the cone's two parts apart
                dual = np.concatenate(dual, axis=None)
            np.testing.assert_allclose(price, dual, atol=2e-3)
    assert base.coef.value is None
    assert base.solve().solver == "native"


def test_shadow_price_is_the_rate_of_improvement(data):
    base, budget = risk_problem(data, UP, loss="squared"), cp.Parameter(value=0.1)
    problem = base.subject_to(cp.mean(base.output(data.unlabeled)) <= budget)
    tight = problem.solve()
    budget.value += 1e-4
    rate = (tight.objective - problem.solve().objective) / 1e-4
    assert tight.shadow_prices[0] == pytest.approx(rate, rel=1e-2)
    assert tight.decision_function(data.unlabeled).mean() == pytest.approx(0.1, abs=1e-6)


def test_own_variables_are_reported(data):
    base = risk_problem(data, UP, loss="squared")
    constraints, penalty = epigraph(base.coef, base.intercept)
    solution = base.subject_to(constraints).penalized(penalty).solve()
    np.testing.assert_allclose(solution.variables["t"], np.abs(solution.coef), atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "osqp", "ecos", "scs"])
def test_infeasible_says_so(data, solver):
    require(solver)
    problem = risk_problem(data, DOWN)
    with pytest.raises(pucvx.InfeasibleError, match="subject_to"):
        problem.subject_to(problem.coef >= 1, cp.sum(problem.coef) <= 1).solve(solver)


def test_unbounded_unless_a_constraint_holds_it():
    data = pucvx.PUData([[1.0, 1.0], [2.0, 1.0]], [[0.0, 0.0], [1.0, 0.0], [3.0, 0.0]])
    problem = risk_problem(data, DOWN, lam=0)
    assert problem.subject_to(problem.coef <= 5).solve().coef[1] == pytest.approx(5)
    with pytest.raises(pucvx.UnboundedError):
        problem.subject_to(problem.coef >= -5).solve()


@pytest.mark.parametrize(
    ("extend", "message"),
    [
        (lambda p, q: p.subject_to(cp.norm1(p.coef) >= 1), "norm1.*not convex"),
        (lambda p, q: p.penalized(cp.sqrt(p.coef[0])), "not convex"),
        (lambda p, q: p.penalized(p.coef), "scalar"),
        (lambda p, q: p.penalized(cp.quad_form(p.coef, cp.psd_wrap(-MIXER))).solve(), "psd_wrap"),
        (lambda p, q: p.subject_to(True), "CVXPY constraints"),
        (lambda p, q: p.subject_to(q.coef >= 0), "coef of another problem"),
        (lambda p, q: p.subject_to(p.coef <= cp.Variable(name="on", boolean=True)), "variable on"),
        (lambda p, q: p.subject_to(p.coef <= cp.Parameter()).solve(), "without a value"),
        (
            lambda p, q: p.subject_to(cp.norm1(p.coef) <= 1).solve("native"),
            "can solve it: clarabel",
        ),
        (lambda p, q: p.subject_to(cp.norm2(p.coef) <= 1).solve("osqp"), "cannot take"),
    ],
)
def test_bad_terms_are_named(data, extend, message):
    with pytest.raises(InputError, match=message):
        extend(risk_problem(data, DOWN), risk_problem(data, DOWN))


@pytest.mark.parametrize("solver", ["piqp", "highs"])
@pytest.mark.parametrize("loss", ["double_hinge", "squared"])
def test_inferred_bounds_never_give_a_wrong_optimum(data, loss, solver):
    """CVXPY infers wrong bounds for `pos(1 - 0.5 * (X @ w))`, and these solvers use them."""
    require(solver)
    base, X = risk_problem(data, DOWN, loss=loss, lam=0.1), data.positive
    w, _, objective = linear_model(data, DOWN, loss, 0.1)
    assert base.solve(solver).objective == pytest.approx(minimum(objective), rel=1e-6)
    solution = base.penalized(cp.mean(cp.pos(1 - 0.5 * (X @ base.coef)))).solve(solver)
    expected = minimum(objective + cp.mean(cp.pos(1 - 0.5 * (X @ w))))
    assert solution.objective == pytest.approx(expected, rel=1e-6)


def make_loss(value, expression, **more):
    methods = {"value": value, "expression": expression, **more}
    return type("Mine", (pucvx.Loss,), {k: staticmethod(v) for k, v in methods.items()})()


def matsushita(**more):
    return make_loss(
        lambda z: (np.hypot(z, 1) - z) / 2,
        lambda z: (cp.norm(cp.vstack([z, np.ones(z.shape)]), axis=0) - z) / 2,
        **more,
    )


@pytest.mark.parametrize("scenario", [DOWN, UP])
def test_a_users_loss_on_both_kinds_of_solver(data, scenario):
    smooth = matsushita(
        derivative=lambda z: (z / np.hypot(z, 1) - 1) / 2,
        curvature=lambda z: np.hypot(z, 1) ** -3 / 2,
    )
    plain, fast = (risk_problem(data, scenario, loss=x).solve() for x in (matsushita(), smooth))
    assert (plain.solver, fast.solver) == ("clarabel", "native")
    scores = map(fast.decision_function, (data.positive, data.unlabeled))
    expected = risk_value(data, scenario, smooth.value, *scores) + 5e-4 * fast.coef @ fast.coef
    assert [plain.objective, fast.objective] == pytest.approx([expected] * 2, rel=1e-6)


def test_a_steep_loss_is_taken(data):
    steep = make_loss(
        lambda z: np.cosh(z) - z / 2,
        lambda z: (cp.exp(z) + cp.exp(-z) - z) / 2,
        derivative=lambda z: np.sinh(z) - 0.5,
        curvature=np.cosh,
    )
    problem = risk_problem(data, UP, loss=steep)
    assert problem.solve().objective == pytest.approx(problem.solve("clarabel").objective, rel=1e-6)


def test_a_users_kinked_loss_equals_ours(data):
    mine = make_loss(
        lambda z: np.maximum(np.abs(z), 1) / 2 - z / 2,
        lambda z: cp.maximum(cp.abs(z), 1) / 2 - z / 2,
    )
    problem, ours = risk_problem(data, DOWN, loss=mine), risk_problem(data, DOWN).solve()
    assert problem.solve().objective == pytest.approx(ours.objective, rel=1e-6)
    assert not problem.certify(ours.coef + 0.01, ours.intercept).ok


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (make_loss(lambda z: np.maximum(1 - z, 0), lambda z: cp.pos(1 - z)), "not linear-odd"),
        (make_loss(lambda z: (1 - z) ** 2, lambda z: cp.square(1 - z)), "Divide the loss by 4"),
        (make_loss(lambda z: (1 - z) ** 2 / 4, lambda z: cp.square(1 - z)), "differ"),
        (make_loss(lambda z: -(z**2) - z / 2, lambda z: -cp.square(z) - z / 2), "DCP"),
        (matsushita(derivative=np.tanh), "derivative disagrees"),
    ],
)
def test_unsound_losses_are_refused(data, loss, message):
    with pytest.raises(InputError, match=message):
        risk_problem(data, DOWN, loss=loss)


def test_a_change_in_cvxpy_s_internals_is_named(data, monkeypatch):
    problem = pucvx.risk_problem(data, pucvx.Scenario(0.7))
    monkeypatch.setattr(cp.Problem, "get_problem_data", lambda *_, **__: ({}, None, None))
    with pytest.raises(pucvx.PucvxError, match=r"internals.*1\.7\.5 to 1\.10\.0"):
        problem.penalized(cp.norm_inf(problem.coef)).solve()


def support_of_a_ball(w):
    y = cp.Variable(3)
    return cp.suppfunc(y, [cp.norm2(y) <= 0.1])(w)


def partial_optimum(w):
    y = cp.Variable(3)
    return partial_optimize(cp.Problem(cp.Minimize(cp.norm1(y)), [y >= w]), opt_vars=[y])


#: A penalty in an unusual form, and then the usual penalty and constraints that it amounts to.
UNUSUAL = {
    "concave form": lambda w: (-cp.quad_form(w, -np.eye(3)), cp.sum_squares(w), []),
    "concave form of a parameter": lambda w: (
        -cp.quad_form(w, cp.Parameter((3, 3), NSD=True, value=-np.eye(3))),
        cp.sum_squares(w),
        [],
    ),
    "indicator": lambda w: (2 * cp.transforms.indicator([w <= 0.1]), 0, [w <= 0.1]),
    "infinite bound": lambda w: (
        cp.transforms.indicator([w <= [0.1, np.inf, 0.2], w >= -np.inf]),
        0,
        [w[0] <= 0.1, w[2] <= 0.2],
    ),
    "support function": lambda w: (support_of_a_ball(w), 0.1 * cp.norm2(w), []),
    "partial optimum": lambda w: (0.1 * partial_optimum(w), 0.1 * cp.sum(cp.pos(w)), []),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_every_form_of_a_convex_term_is_taken(data, name):
    w, _, objective = linear_model(data, DOWN, "squared")
    _, penalty, constraints = UNUSUAL[name](w)
    best = minimum(objective + penalty, constraints)
    problem = risk_problem(data, DOWN, loss="squared")
    problem = problem.penalized(UNUSUAL[name](problem.coef)[0]).subject_to(problem.intercept <= 9)
    solution = problem.solve()
    assert solution.objective == pytest.approx(best, abs=2e-6)
    assert problem.value(solution.coef, solution.intercept) == pytest.approx(best, abs=1e-5)
    assert solution.shadow_prices == (pytest.approx(0, abs=1e-6),)
