"""The tilted risk: the right classifier when the threshold is above 1/2, for any loss."""

import pickle

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from scipy import optimize, sparse

import pucvx
from pucvx import InputError, PUData, Scenario, risk_problem
from pucvx.theory import GaussianPopulation

from ..reference import DOWN, LOSS_VALUES, LOSSES, UP, acd, blobs, risk_value
from ..test_theory import Matsushita

DATA, LAM = blobs(), 0.05


class ByValuesAlone(pucvx.Loss):
    value, expression = Matsushita.value, Matsushita.expression


class OwnHinge(pucvx.Loss):
    def value(self, z):
        return LOSS_VALUES["double_hinge"](z)

    def expression(self, z):
        return (cp.abs(z - 1) + cp.abs(z + 1)) / 4 - z / 2


@pytest.mark.parametrize("loss", [*LOSSES, Matsushita()])
@pytest.mark.parametrize(
    "scenario",
    [DOWN, Scenario(0.3, 0.1), Scenario(0.5, cost_fp=4), Scenario(0.4, 0.5, cost_fp=3)],
    ids=["down", "rare", "costs", "up and costs"],
)
def test_a_line_reaches_the_bayes_risk(loss, scenario):
    population = GaussianPopulation([1.5, 0], [-1.5, 0])
    data = population.sample(10_000, 20_000, scenario.train_prior, random_state=0)
    solution = risk_problem(data, scenario, loss=loss).solve()
    # The squared loss fits a line to a sigmoid, which is off where positives are few.
    allowed = 0.01 if loss == "squared" else 0.1 * population.bayes_risk(scenario)
    assert population.risk(solution, scenario) < population.bayes_risk(scenario) + allowed


@pytest.mark.parametrize("loss", LOSSES)
def test_a_rising_prior_reaches_it_too(loss):
    population, scenario = GaussianPopulation(1.5, -1.5), Scenario(0.3, 0.7)
    data = population.sample(10_000, 20_000, 0.3, random_state=0)
    solution = risk_problem(data, scenario, loss=loss).solve()
    assert population.risk(solution, scenario) < 1.1 * population.bayes_risk(scenario)


@pytest.mark.parametrize("loss", [*LOSSES, Matsushita()])
def test_the_two_sides_meet(loss):
    below, at = (risk_problem(DATA, Scenario(0.7, p), loss=loss) for p in (0.7 - 1e-9, 0.7))
    assert below.value([1, -2, 0.5], 0.3) == pytest.approx(at.value([1, -2, 0.5], 0.3), abs=1e-7)


def test_the_logistic_risk_is_the_fit_with_no_shift_moved_to_the_threshold():
    a, c, _ = acd(DOWN)
    tilted = risk_problem(DATA, DOWN, loss="logistic", lam=LAM * (a + c) / 1.4).solve(tol=1e-9)
    level = risk_problem(DATA, Scenario(0.7), loss="logistic", lam=LAM).solve(tol=1e-9)
    moved, X = level.retarget(test_prior=0.3), DATA.unlabeled
    np.testing.assert_allclose(tilted.decision_function(X), moved.decision_function(X), atol=1e-6)
    np.testing.assert_allclose(tilted.posterior(X), moved.posterior(X), atol=1e-6)


def own_objective(theta, scenarios, clamp):
    outputs = [X @ theta[:3] + theta[3] for X in (DATA.positive, DATA.unlabeled)]
    loss = Matsushita().value
    risks = (risk_value(DATA, each, loss, *outputs, clamp=clamp) for each in scenarios)
    return sum(risks) + LAM / 2 * theta[:3] @ theta[:3]


@pytest.mark.parametrize("scenarios", [[DOWN], [DOWN, UP, Scenario(0.7, 0.5)]], ids=["one", "sum"])
@pytest.mark.parametrize(
    ("loss", "solver"),
    [(Matsushita(), "native"), (Matsushita(), "scs"), (ByValuesAlone(), "clarabel")],
)
def test_an_own_loss_is_tilted_on_every_solver(loss, solver, scenarios):
    best = optimize.minimize(own_objective, np.zeros(4), (scenarios, False)).fun
    problem = risk_problem(DATA, DOWN, loss=loss, lam=LAM)
    if len(scenarios) > 1:
        problem = problem.minimize(sum(map(problem.risk, scenarios)))
    solution = pickle.loads(pickle.dumps(problem)).solve(solver)
    assert solution.objective == pytest.approx(best, abs=2e-6)
    assert problem.value(solution.coef, solution.intercept) == pytest.approx(best, abs=2e-6)
    assert problem.to_cvxpy().solve(cp.CLARABEL) == pytest.approx(best, abs=2e-6)
    assert solution.variables == {}


def test_the_risk_of_an_own_loss_is_an_expression_like_any_other():
    problem = risk_problem(DATA, DOWN, loss=Matsushita(), lam=LAM, clamp_risk=True)
    plain = problem.solve()
    theta, ridge = np.append(plain.coef, plain.intercept), LAM / 2 * plain.coef @ plain.coef
    assert plain.objective == pytest.approx(own_objective(theta, [DOWN], True))
    assert problem.evaluate(problem.risk(), plain) == pytest.approx(plain.objective - ridge)
    problem.coef.value, problem.intercept.value = plain.coef, plain.intercept
    assert problem.risk().value == pytest.approx(plain.objective - ridge)
    level = cp.Variable(name="level")
    spelled_out = problem.minimize(level).subject_to(problem.risk() <= level).solve()
    assert spelled_out.objective == pytest.approx(plain.objective, abs=2e-6)
    assert list(spelled_out.variables) == ["level"]


def test_an_own_double_hinge_counts_errors():
    def solved(loss):
        problem = risk_problem(DATA, [DOWN, UP], loss=loss, lam=LAM)
        return problem.subject_to(problem.false_alarm_rate <= 0.1).solve()

    assert solved(OwnHinge()).objective == pytest.approx(solved("double_hinge").objective, abs=2e-6)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("convert", [sparse.csr_array, lambda X: da.from_array(X, (100, -1))])
def test_several_tilts_on_sparse_and_remote_rows(loss, convert):
    def solved(data):
        problem = risk_problem(data, DOWN, loss=loss, lam=LAM)
        return problem.penalized(problem.risk(UP)).solve("native").objective

    converted = PUData(convert(DATA.positive), convert(DATA.unlabeled))
    assert solved(converted) == pytest.approx(solved(DATA), rel=2e-6)


def test_the_tilted_square_is_a_qp_and_takes_a_few_factorisations():
    problem = risk_problem(DATA, DOWN, loss="squared", lam=LAM)
    native = problem.solve()
    assert (native.method, 1 < native.iterations < 8) == ("factorisation", True)
    qp = problem.to_qp()
    x = cp.Variable(len(qp.q))
    objective = cp.quad_form(x, cp.psd_wrap(qp.P)) / 2 + qp.q @ x + qp.constant
    is_equality = qp.l == qp.u
    constraints = [qp.A @ x <= qp.u, qp.A[is_equality] @ x >= qp.l[is_equality]]
    found = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)
    assert found == pytest.approx(native.objective, abs=2e-6)


def test_the_minimax_and_the_cap_reach_the_least_possible_errors():
    population, ends = GaussianPopulation(1, -1), [Scenario(0.7, 0.1), Scenario(0.7, 0.9)]
    problem = risk_problem(population.sample(10_000, 20_000, 0.7, random_state=0), ends)
    solution = problem.solve()
    worst = max(population.risk(solution, each) for each in ends)
    assert worst < population.minimax_risk(ends) + 0.01
    capped = problem.minimize(problem.miss_rate).subject_to(problem.false_alarm_rate <= 0.1).solve()
    negatives = np.random.default_rng(0).normal(-1, 1, (20_000, 1))
    assert np.mean(capped.predict(negatives) == 1) < 0.1


@pytest.mark.parametrize("loss", ["squared", "logistic", Matsushita()])
@pytest.mark.parametrize(
    "write",
    [
        lambda p, loss: risk_problem(DATA, [DOWN, UP], loss=loss),
        lambda p, loss: p.risk([DOWN, UP]),
        lambda p, loss: p.false_alarm_rate,
        lambda p, loss: p.minimize(cp.maximum(p.on(blobs(seed=1), UP).risk(), p.risk())),
        lambda p, loss: p.minimize(cp.log_sum_exp(cp.hstack([p.risk(), p.risk(UP)]))),
        lambda p, loss: p.penalized(cp.maximum(p.risk(Scenario(0.5)), p.risk(Scenario(0.8)))),
        lambda p, loss: (
            p.minimize(t := cp.Variable()).subject_to(p.risk() <= t).subject_to(p.risk(UP) <= t)
        ),
    ],
)
def test_no_scenarios_are_compared_by_a_smooth_loss(write, loss):
    with pytest.raises(InputError, match=r"no error rate.*double_hinge"):
        write(risk_problem(DATA, DOWN, loss=loss), loss)


def test_groups_may_be_compared_by_a_smooth_loss_each_at_its_own_prior():
    problem, other = risk_problem(DATA, Scenario(0.7), loss="logistic"), blobs(prior=0.3, seed=1)
    risks = problem.risk(), problem.on(other, Scenario(0.3)).risk()
    direct = problem.minimize(cp.maximum(*risks)).solve()
    level = cp.Variable()
    spelled_out = problem.minimize(level).subject_to([risk <= level for risk in risks]).solve()
    assert spelled_out.objective == pytest.approx(direct.objective, abs=2e-6)


def test_a_cap_under_a_smooth_loss_holds_for_the_counted_rows_or_is_refused():
    def solved(loss):
        problem = risk_problem(DATA, DOWN, loss=loss, lam=LAM)
        return problem.subject_to(problem.miss_rate <= 0.2).solve()

    assert np.mean(solved("logistic").predict(DATA.positive) == -1) <= 0.2
    with pytest.raises(InputError, match=r"Counted.*'miss_rate <= 0.2'.*double_hinge"):
        solved("squared")


def test_the_default_estimator_finds_rare_positives():
    population = GaussianPopulation([2, 1.3], [0, 0])
    X, truth = population.sample_labeled(6000, 0.02, random_state=0)
    marked = (truth == 1) & (np.arange(6000) % 2 == 0)
    clf = pucvx.RiskClassifier(0.02, sampling="single_sample").fit(X, marked)
    assert population.risk(clf, Scenario(0.02)) < 1.1 * population.bayes_risk(Scenario(0.02))


def test_an_estimator_under_a_cap_is_tuned_by_its_errors_and_gives_no_probabilities():
    X, y = np.vstack([DATA.positive, DATA.unlabeled]), np.arange(260) < 60
    clf = pucvx.RiskClassifier(
        0.7, 0.3, constraints=lambda p: [p.miss_rate <= 0.1], cv=3, sampling="two_sample"
    )
    assert clf.fit(X, y).predict(DATA.positive).mean() >= 0.9
    assert clf.cv_results_["mean_test_score"].max() < 0  # the uLSIF criterion is above zero
    with pytest.raises(InputError, match="uncalibrated"):
        clf.predict_proba(X)
