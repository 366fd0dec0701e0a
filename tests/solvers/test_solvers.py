"""Swapping solvers works, the polish only finishes, and a failure tells its true cause."""

import os
import signal
import subprocess
import sys
import time

import cvxpy as cp
import numpy as np
import pytest

import pucvx
from pucvx import PUData, Scenario, SolveError, risk_problem
from pucvx.solvers import polish as completion

from ..cvxpy_terms.test_terms import make_loss
from ..program.test_certificate import Altered
from ..reference import DOWN, LOSSES, UP, blobs, labeled, linear_model, minimum, require


@pytest.mark.parametrize("solver", ["osqp", "ecos", "scs"])
@pytest.mark.parametrize("seed", range(8))
def test_ordinary_double_hinge_problems(solver, seed):
    require(solver)
    rng = np.random.default_rng(seed)
    data = PUData(rng.normal(1, 1, (50, 2)), rng.normal(0, 1, (200, 2)))
    basis = pucvx.GaussianBasis(n_centers=40) if seed % 2 else "linear"
    problem = risk_problem(data, Scenario(0.4, 0.2), basis=basis)
    assert problem.solve(solver).objective == pytest.approx(problem.solve().objective, rel=2e-6)


@pytest.mark.parametrize("solver", ["native", "osqp", "ecos", "clarabel"])
def test_scores_that_dwarf_the_kinks(solver):
    """Only the ridge bounds this problem, and a column in thousands makes it weak."""
    require(solver)
    rng = np.random.default_rng(0)
    P, U = (rng.normal(mean, 1, (n, 3)) * [1000, 100, 1] for mean, n in [(2, 30), (0, 80)])
    problem = risk_problem(PUData(P, U), Scenario(0.7), lam=1e-3)
    solution = problem.solve(solver)
    assert np.abs(solution.decision_function(U)).mean() > 1e6
    assert solution.objective == pytest.approx(problem.solve(tol=1e-8).objective, rel=2e-6)


def blurred(size):
    return lambda x: x + size * np.random.default_rng(0).normal(size=len(x))


POLISHABLE = {
    "hinge": lambda d: risk_problem(d, DOWN),
    "clamp": lambda d: risk_problem(d, UP, clamp_risk=True, l1=0.01),
    "signs": lambda d: pucvx.ratio_problem(d, DOWN, basis=pucvx.GaussianBasis(n_centers=10)),
    "constrained": lambda d: (p := risk_problem(d, UP)).subject_to(cp.diff(p.coef) <= 0),
}


@pytest.mark.parametrize("kind", POLISHABLE)
@pytest.mark.parametrize(
    "alter",
    [lambda x, y: x, lambda x, y: blurred(1e-4)(x), lambda x, y: (blurred(1e-3)(x), y)],
    ids=["no duals", "blurred, no duals", "blurred"],
)
def test_a_nearly_right_answer_is_polished_without_a_solve(monkeypatch, data, kind, alter):
    problem = POLISHABLE[kind](data)
    best = problem.solve(tol=1e-8)
    monkeypatch.delattr(completion, "solve_convex")
    solution = problem.solve(Altered(alter))
    assert (solution.status, solution.polished, best.polished) == ("optimal", True, False)
    assert solution.objective == pytest.approx(best.objective, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("loss", ["squared", "double_hinge"])
@pytest.mark.parametrize("factor", [0, 0.9])
def test_the_polish_does_no_solvers_job(data, loss, factor):
    """One linear solve would get the squared loss right from anywhere."""
    with pytest.raises(SolveError) as caught:
        risk_problem(data, DOWN, loss=loss).solve(Altered(lambda x, y: factor * x))
    assert not caught.value.solution.polished


@pytest.mark.parametrize("kind", POLISHABLE)
def test_certify_judges_the_point_as_it_is(data, kind):
    problem = POLISHABLE[kind](data)
    best = problem.solve()
    assert not problem.certify(blurred(1e-3)(best.coef), best.intercept).ok


INTERRUPTED = """
import sys, numpy as np, pucvx
from pucvx.solvers.adapters import Adapter

def endless(self, tol, options):
    print("solving", flush=True)
    return {"eps_abs": 1e-30, "eps_rel": 0, self.iteration_limits[0]: 10**9}

Adapter.settings = endless
X = np.random.default_rng(0).normal(size=(200, 3))
try:
    clf = pucvx.RiskClassifier(0.5, loss="double_hinge", solver=sys.argv[1], sampling="two_sample")
    clf.fit(X, X[:, 0] + X[::-1, 1] > 1)
except KeyboardInterrupt:
    sys.exit(7)
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
@pytest.mark.parametrize("solver", ["osqp", "scs"])
def test_ctrl_c_ends_tuning(solver):
    script = "import signal; signal.signal(2, signal.default_int_handler)" + INTERRUPTED
    with subprocess.Popen([sys.executable, "-c", script, solver], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"solving\n"
            time.sleep(0.5)  # the solver has its own handler in place by then, and never converges
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == 7
        finally:
            child.kill()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_while_scs_sets_up():
    """Its set-up takes the signal and ignores it, as the slow stand-in here does."""
    script = """
import ctypes, os, signal, sys, time, pucvx, scs
signal.signal(2, signal.default_int_handler)

def slow_set_up(*args, make=scs.SCS, **kwargs):
    ctypes.CDLL(None).signal(2, ctypes.c_void_p(signal.SIG_IGN))
    time.sleep(0.5)
    os.kill(os.getpid(), 2)
    time.sleep(0.2)  # or the real set-up might take a signal that is still on its way
    return make(*args, **kwargs)

scs.SCS = slow_set_up
try:
    pucvx.risk_problem(pucvx.PUData([[1.0]], [[0.0], [1.0]]), pucvx.Scenario(0.5)).solve("scs")
except KeyboardInterrupt:
    sys.exit(7)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 7


@pytest.mark.parametrize(
    ("solver", "option"),
    [
        ("osqp", "time_limit"),
        ("scs", "time_limit_secs"),
        ("clarabel", "time_limit"),
        ("highs", "time_limit"),
    ],
)
def test_a_time_limit_is_named(data, solver, option):
    require(solver)
    with pytest.raises(SolveError, match=rf"its time limit.*options\['{option}'\]") as caught:
        risk_problem(data, DOWN).solve(solver, options={option: 1e-9})
    assert "iter" not in str(caught.value)


@pytest.mark.parametrize("solver", ["native", "osqp", "ecos", "clarabel", "scs", "highs", "piqp"])
@pytest.mark.parametrize("lam", [0, 1e-3], ids=["LP", "QP"])
def test_an_iteration_limit_is_named(data, solver, lam):
    require(solver)
    with pytest.raises(SolveError, match=r"its iteration limit.*options\['max_iter'\]"):
        risk_problem(data, DOWN, lam=lam, clamp_risk=not lam).solve(solver, options={"max_iter": 2})


def test_a_limit_is_named_as_the_caller_named_it(data):
    with pytest.raises(SolveError, match=r"options\['max_iters'\]"):
        risk_problem(data, DOWN).solve("scs", options={"max_iters": 2})


def test_advice_names_only_what_the_caller_has(data):
    idle = Altered(lambda x, y: 0 * x)
    with pytest.raises(SolveError, match=r"loosen tol.*check=False") as direct:
        risk_problem(data, DOWN).solve(idle)
    with pytest.raises(SolveError, match=r"Raise lam.*another solver") as tuned:
        pucvx.RiskClassifier(
            0.7, loss="double_hinge", lam=0.1, solver=idle, sampling="two_sample"
        ).fit(*labeled(data))
    assert "max_iter" not in str(direct.value)
    assert not any(word in str(tuned.value) for word in ("options", "loosen tol", "check="))
    with pytest.raises(pucvx.InfeasibleError, match="that constraints returns"):
        pucvx.RiskClassifier(
            0.7, constraints=lambda p: [p.coef >= 1, p.coef <= 0], sampling="two_sample"
        ).fit(*labeled(data))


UNHINGED = {"value": lambda z: (1 - z) / 2, "expression": lambda z: (1 - z) / 2}
SMOOTH = {"derivative": lambda z: 0 * z - 0.5, "curvature": lambda z: 0 * z}


@pytest.mark.parametrize(("more", "solver"), [({}, "auto"), ({}, "osqp"), (SMOOTH, "native")])
@pytest.mark.parametrize("scenario", [DOWN, UP], ids=["down", "up"])
def test_a_loss_with_no_floor_is_unbounded_in_the_intercept(data, scenario, more, solver):
    loss = make_loss(**UNHINGED, **more)
    problem = risk_problem(data, scenario, loss=loss, lam=1)
    with pytest.raises(pucvx.UnboundedError, match="fit_intercept=False") as caught:
        problem.solve(solver)
    assert "lam" not in str(caught.value)
    held = problem.subject_to(problem.intercept <= 1, problem.intercept >= -1).solve(solver)
    without = risk_problem(data, scenario, loss=loss, lam=1, fit_intercept=False).solve(solver)
    assert abs(held.intercept) == 1
    np.testing.assert_allclose(held.coef, without.coef, atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_linear_penalty_can_be_unbounded_too(data, loss):
    problem = risk_problem(data, DOWN, loss=loss).penalized(cp.Variable())
    with pytest.raises(pucvx.UnboundedError, match="a penalty falls"):
        problem.solve()


@pytest.mark.parametrize("wrap", [lambda K: K, cp.psd_wrap], ids=["bare", "wrapped"])
@pytest.mark.parametrize("as_constraint", [False, True])
def test_a_float32_gram_matrix(wrap, as_constraint):
    data, rows = blobs(n_features=20), np.random.default_rng(0).normal(size=(4, 20))
    gram = rows.astype("float32").T @ rows.astype("float32")
    assert np.linalg.eigvalsh(gram.astype(float))[0] < -1e-8
    base, (w, _, objective) = (
        risk_problem(data, DOWN, loss="squared"),
        linear_model(data, DOWN, "squared"),
    )
    ours, theirs = cp.quad_form(base.coef, wrap(gram)), cp.sum_squares(rows @ w)
    if as_constraint:
        problem, best = base.subject_to(ours <= 0.05), minimum(objective, [theirs <= 0.05])
    else:
        problem, best = base.penalized(ours), minimum(objective + theirs)
    solution = problem.solve()
    assert solution.objective == pytest.approx(best, rel=1e-5)
    assert problem.value(solution.coef, solution.intercept) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(
    "matrix", [np.diag([1e7, 1, -1]), [[1, 1.001, 0], [1.001, 1, 0], [0, 0, 1e7]]]
)
def test_a_small_negative_eigenvalue_that_is_no_rounding_is_refused(data, matrix):
    problem = risk_problem(data, DOWN)
    form = cp.quad_form(problem.coef, cp.psd_wrap(np.array(matrix, dtype=float)))
    for extend in (lambda: problem.penalized(form), lambda: problem.subject_to(form <= 1)):
        with pytest.raises(pucvx.InputError, match="negative eigenvalue"):
            extend().solve()


def test_variables_that_share_a_name_are_all_reported(data):
    problem = risk_problem(data, DOWN, loss="squared")
    own = [cp.Variable(name=name) for name in ("t", "t", "t#2")]
    solution = problem.subject_to([t == value for value, t in enumerate(own)][::-1]).solve()
    assert solution.variables == pytest.approx({"t": 0, "t#3": 1, "t#2": 2}, abs=1e-8)
