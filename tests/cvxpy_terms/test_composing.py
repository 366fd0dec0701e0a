"""Risks and rates as expressions, against the same programs written by hand."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import pucvx
from pucvx import InputError, Scenario, risk_problem
from pucvx.theory import GaussianPopulation

from ..reference import DOWN, LOSS_EXPRESSIONS, LOSSES, UP, blobs, minimum, require
from ..reference import risk_expression as by_hand

DATA, LAM = blobs(), 1e-2


class ByHand:
    """The names of a `Problem`, in plain CVXPY."""

    def __init__(self, loss, data=DATA):
        self.coef, self.intercept = cp.Variable(data.n_features), cp.Variable()
        g_p, g_u = (X @ self.coef + self.intercept for X in (data.positive, data.unlabeled))
        self.risk = lambda s=DOWN: by_hand(data, s, loss, g_p, g_u)
        self.miss_rate, self.alert_rate = (cp.mean(LOSS_EXPRESSIONS[loss](g)) for g in (g_p, -g_u))
        self.false_alarm_rate = (cp.mean(cp.pos(1 + g_u)) - 0.7 * cp.mean(1 + g_p)) / 0.6


def rates(p):
    return cp.hstack([p.miss_rate, p.alert_rate])


def epigraph(p):
    worst = cp.Variable()
    return worst, [p.risk(DOWN) <= worst, p.risk(UP) <= worst]


NATIVE = {
    "the sparsest model": lambda p: (cp.norm1(p.coef), [p.miss_rate <= 0.3, p.alert_rate <= 1.3]),
    "a maximum": lambda p: (cp.maximum(p.risk(DOWN), p.risk(UP)), []),
    "the largest entry": lambda p: (cp.max(rates(p)) / 2, []),
    "a weighted sum": lambda p: (np.array([1, 2.0]) @ rates(p) + 0.1 * p.coef[0] + 3, []),
    "two maxima": lambda p: (cp.pos(p.miss_rate - 0.5) + cp.maximum(p.risk(), p.alert_rate), []),
    "a sum of scenarios": lambda p: (p.risk(UP) + p.risk() + p.risk(Scenario(0.7, 0.1)), []),
    "a cap": lambda p: (p.miss_rate, [p.alert_rate <= 0.9]),
    "a cap, turned round": lambda p: (p.false_alarm_rate, [0.2 - p.miss_rate >= 0]),
    "a vector of caps": lambda p: (p.risk(), [rates(p) <= [0.25, 9], p.coef >= 0.1]),
    "a cap on a maximum": lambda p: (p.risk(), [cp.maximum(p.miss_rate, p.coef[0]) <= 0.3]),
    "no risk to minimise": lambda p: (-p.intercept, [p.alert_rate <= 1.5]),
}
GENERAL = {
    "a norm beside": lambda p: (p.risk() + 0.1 * cp.norm_inf(p.coef), [p.miss_rate <= 0.3]),
    "a square of a rate": lambda p: (cp.square(cp.pos(p.miss_rate)) + p.alert_rate, []),
    "an epigraph": epigraph,
}


#: These take a risk for an error rate, which only that of the double hinge is.
COMPARED = {"a maximum", "the largest entry", "two maxima", "a cap, turned round", "an epigraph"}
BROKEN_BY_SQUARES = {"the sparsest model", "a cap"}


def is_sound(case, loss):
    unsound = {"logistic": COMPARED, "squared": COMPARED | BROKEN_BY_SQUARES}
    return case not in unsound.get(loss, ())


PAIRS = [(case, loss) for case in NATIVE | GENERAL for loss in LOSSES]


@pytest.mark.parametrize(("case", "loss"), [pair for pair in PAIRS if not is_sound(*pair)])
def test_a_smooth_loss_is_not_taken_for_an_error_rate(case, loss):
    def solve(base):
        objective, constraints = (NATIVE | GENERAL)[case](base)
        base.minimize(objective).subject_to(constraints).solve()

    with pytest.raises(InputError, match=r"no error rate.*double_hinge"):
        solve(risk_problem(DATA, DOWN, loss=loss, lam=LAM))


@pytest.mark.parametrize(("case", "loss"), [pair for pair in PAIRS if is_sound(*pair)])
def test_compositions_reach_the_optimum(case, loss):
    write, hand = (NATIVE | GENERAL)[case], ByHand(loss)
    objective, expected = write(hand)
    best = minimum(objective + LAM / 2 * cp.sum_squares(hand.coef), expected)
    base = risk_problem(DATA, DOWN, loss=loss, lam=LAM)
    objective, constraints = write(base)
    problem = base.minimize(objective).subject_to(constraints)
    solution = problem.solve()
    assert solution.solver == ("native" if case in NATIVE else "clarabel")
    assert solution.objective == pytest.approx(best, abs=2e-6)
    assert problem.value(solution.coef, solution.intercept) == pytest.approx(best, abs=1e-5)
    if case in NATIVE:
        assert problem.to_cvxpy().solve(cp.CLARABEL) == pytest.approx(best, abs=2e-6)
    assert problem.certify(solution.coef, solution.intercept, solution.duals, tol=1e-5).ok
    assert not problem.certify(solution.coef + 0.2, solution.intercept).ok
    for price, constraint in zip(solution.shadow_prices, expected, strict=True):
        np.testing.assert_allclose(price, constraint.dual_value, atol=2e-3, rtol=1e-2)


@pytest.mark.parametrize("solver", ["osqp", "ecos", "clarabel", "scs", "piqp", "highs"])
@pytest.mark.parametrize("case", ["a maximum", "a cap"])
def test_every_able_solver_agrees(case, solver):
    require(solver)
    base = risk_problem(DATA, DOWN, lam=LAM)
    objective, constraints = NATIVE[case](base)
    problem = base.minimize(objective).subject_to(constraints)
    assert problem.solve(solver).objective == pytest.approx(problem.solve().objective, abs=2e-6)


@pytest.mark.parametrize(
    "settings", [{"l1": 0.01}, {"basis": "gaussian"}, {"fit_intercept": False}]
)
def test_the_own_risk_is_the_objective(settings):
    far = pucvx.PUData(DATA.positive + 1e4, DATA.unlabeled + 1e4)
    data = DATA if "fit_intercept" in settings else far
    problem = risk_problem(data, DOWN, clamp_risk=True, **settings)
    plain, again = problem.solve(), problem.minimize(problem.risk()).solve()
    assert again.objective == pytest.approx(plain.objective, abs=2e-6)
    problem.coef.value = plain.coef
    if "fit_intercept" not in settings:
        problem.intercept.value = plain.intercept
    penalty = 1e-3 / 2 * plain.coef @ plain.coef + settings.get("l1", 0) * np.abs(plain.coef).sum()
    assert problem.risk().value + penalty == pytest.approx(again.objective, abs=2e-6)


@pytest.mark.parametrize(
    "scenarios",
    [
        [Scenario(0.7, 0.2), Scenario(0.7, 0.5), Scenario(0.7, 0.9)],
        [Scenario(0.7, cost_fn=4), Scenario(0.7, cost_fp=4)],
        [Scenario(0.5), Scenario(0.8)],
        [DOWN],
    ],
)
def test_minimax(scenarios, tmp_path):
    hand, worst = ByHand("double_hinge"), cp.Variable()
    under = [hand.risk(scenario) <= worst for scenario in scenarios]
    best = minimum(worst + LAM / 2 * cp.sum_squares(hand.coef), under)
    solution = risk_problem(DATA, scenarios, lam=LAM).solve()
    pucvx.save(solution, tmp_path / "model")
    for found in solution, pucvx.load(tmp_path / "model"), pickle.loads(pickle.dumps(solution)):
        assert (found.solver, found.objective) == ("native", pytest.approx(best, abs=2e-6))
        np.testing.assert_allclose(found.scenario_weights, [c.dual_value for c in under], atol=2e-3)


def test_parameters_are_read_at_each_solve():
    base, cap, weight = risk_problem(DATA, DOWN), cp.Parameter(), cp.Parameter(nonneg=True)
    problem = base.penalized(weight * base.alert_rate).subject_to(base.miss_rate <= cap)
    for cap.value, weight.value in (0.1, 0.0), (0.3, 2.0):
        fixed = base.penalized(weight.value * base.alert_rate)
        expected = fixed.subject_to(base.miss_rate <= cap.value).solve("clarabel").objective
        assert problem.solve("native").objective == pytest.approx(expected, abs=2e-6)


def test_a_risk_works_in_a_plain_cvxpy_problem():
    base = risk_problem(DATA, DOWN, lam=LAM)
    own = cp.Problem(cp.Minimize(base.risk() + LAM / 2 * cp.sum_squares(base.coef)))
    expected = base.minimize(base.risk()).solve().objective
    assert own.solve(cp.CLARABEL) == pytest.approx(expected, abs=2e-6)


def test_the_literal_risk_takes_caps_too():
    base = risk_problem(DATA, DOWN, formulation="literal", lam=0.1)
    solution = base.subject_to(base.miss_rate <= 0.2).solve()
    g = solution.decision_function(DATA.positive)
    assert solution.status == "stationary"
    assert np.mean(np.maximum(-g, np.maximum((1 - g) / 2, 0))) == pytest.approx(0.2, abs=1e-6)
    assert base.minimize(base.risk()).solve("native").status == "optimal"


def test_a_solution_names_what_binds():
    base = risk_problem(DATA, DOWN)
    text = str(base.subject_to(base.coef <= 99, base.miss_rate <= 0.1, base.coef >= 0.1).solve())
    assert "constraint 0" not in text
    assert "active: constraint 1, 'miss_rate <= 0.1'" in text
    assert "no constraint binds" in str(base.subject_to(cp.norm2(base.coef) <= 99).solve())
    assert "constraint 0" in str(base.subject_to(cp.norm2(base.coef - 1) <= 0.1).solve())
    flexible = {"basis": pucvx.GaussianBasis(0.3), "clamp_risk": True}
    assert "active: the clamp" in str(risk_problem(DATA, UP, lam=1e-5, **flexible).solve())
    assert "active" not in str(risk_problem(DATA, UP, lam=10, **flexible).solve())
    assert "active: the nonnegative bound" in str(pucvx.ratio_problem(DATA, UP).solve())


@pytest.mark.filterwarnings("error::pucvx.PucvxWarning")
def test_probabilities_are_refused_only_when_the_link_is_broken(tmp_path):
    data = GaussianPopulation([0.8, 1.4, -0.2], [0, 0, 0]).sample(200, 600, 0.3, random_state=0)
    base, X = risk_problem(data, Scenario(0.3), loss="logistic"), data.unlabeled
    misses = cp.mean(cp.pos(1 - base.output(data.positive)))
    for broken in [
        base.subject_to(misses <= 0.2),
        base.subject_to(base.miss_rate <= 0.2),
        base.subject_to(base.intercept >= 0),
        base.subject_to(cp.norm_inf(base.coef) <= 0.1),
        base.minimize(base.miss_rate + base.alert_rate),
    ]:
        pucvx.save(broken.solve(), tmp_path / "model")
        solution = pucvx.load(tmp_path / "model")
        solution.predict(X)
        for call in solution.posterior, solution.density_ratio:
            with pytest.raises(InputError, match="uncalibrated"):
                call(X)
        with pytest.raises(InputError, match="uncalibrated"):
            solution.retarget(test_prior=0.5)
    for sound in base.subject_to(base.coef >= 0, misses <= 9), base.minimize(base.risk()):
        assert sound.solve().posterior(X).mean() == pytest.approx(0.3, abs=1e-4)


PROBLEM = risk_problem(DATA, DOWN)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PROBLEM.minimize(-PROBLEM.miss_rate), "miss_rate.*not convex"),
        (lambda: PROBLEM.subject_to(PROBLEM.alert_rate >= 0.1), "not convex"),
        (lambda: PROBLEM.minimize(PROBLEM.risk), "scalar CVXPY expression"),
        (lambda: PROBLEM.minimize(risk_problem(DATA, UP).risk()), "another problem"),
        (lambda: PROBLEM.risk(0.3), "must be a Scenario"),
        (lambda: risk_problem(DATA, []), "empty"),
        (lambda: risk_problem(DATA, [DOWN, UP], formulation="literal"), "minimax needs a convex"),
        (lambda: pucvx.ratio_problem(DATA, DOWN).miss_rate, "Use risk_problem"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("loss", LOSSES)
def test_caps_that_cannot_hold(loss):
    base = risk_problem(DATA, DOWN, loss=loss)
    with pytest.raises(pucvx.InfeasibleError):
        base.subject_to(base.miss_rate <= 0.01, base.alert_rate <= 0.01).solve()
