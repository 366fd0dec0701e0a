"""A row counts however it has entered: against refits, and against the builder's own risk."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import pucvx
from pucvx import InputError, PUData, Scenario, risk_problem

from .test_sensitivity import MEAN, P, U, assert_close, optimum

EVEN = Scenario(0.4)
WEIGHTS = 1 + np.arange(len(U)) % 3
SAMPLES = {
    "plain": lambda: PUData(P, U),
    "weighted": lambda: PUData(P, U, unlabeled_weight=WEIGHTS),
    "one table": lambda: PUData.from_labels(
        np.vstack([P, U]), np.arange(160) < 40, sampling="single_sample"
    ),
    "copies": lambda: PUData(np.sign(P), np.sign(U)),
    "sparse": lambda: PUData(sparse.csr_array(P), sparse.csr_array(U)),
    "far": lambda: PUData(P + 1e4, U + 1e4),
}


def on_p(p, data):
    return 0.4 * cp.mean(p.output(data.positive))


#: Each is the squared risk with no shift.
SPELLINGS = {
    "output": lambda p, d: p.alert_rate - on_p(p, d),
    "on": lambda p, d: p.on(d).risk(),
    "weights": lambda p, d: (
        d.unlabeled_weight @ cp.square(p.output(d.unlabeled) + 1) / 4 - on_p(p, d)
    ),
    "mean_loss": lambda p, d: (
        p.mean_loss(p.output(d.unlabeled), 0, d.unlabeled_weight * len(d.unlabeled_weight))
        - on_p(p, d)
    ),
    "no output": lambda p, d: p.alert_rate - 0.4 * cp.mean(d.positive @ p.coef + p.intercept),
}


@pytest.mark.parametrize("samples", SAMPLES)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_same_risk_has_the_same_influence_and_covariance(spelling, samples):
    data = SAMPLES[samples]()
    problem = risk_problem(data, EVEN, loss="squared", lam=0.05)
    same = problem.minimize(SPELLINGS[spelling](problem, data))
    expected, found = (each.sensitivity(each.solve(tol=1e-9)) for each in (problem, same))
    assert list(found.influence) == ["positive", "unlabeled"]
    for name, influence in expected.influence.items():
        assert_close(found.influence[name], influence)
    assert_close(found.covariance, expected.covariance)


def mean(values, weights):
    """Return the mean as users write it, or else with the weights of a refit."""
    return cp.mean(values) if weights is None else (weights / weights.sum()) @ values


def part(weights, rows):
    return None if weights is None else weights[rows]


LEFT = U[:, 0] < 0.4


def parity(p, w):
    left, right = (mean(p.output(U[rows]), part(w, rows)) for rows in (LEFT, ~LEFT))
    return left - right


def indexed_parity(p, w):
    return mean((z := p.output(U))[::2], part(w, np.s_[::2])) - mean(z[1::2], part(w, np.s_[1::2]))


def group(p, w, rows):
    return p.on(PUData(P, U[rows], unlabeled_weight=part(w, rows))).risk()


def squares(p, w):
    z = p.output(U)
    return cp.sum_squares(z) / len(U) if w is None else mean(cp.square(z), w)


TERMS = {
    "parts of one output": lambda p, w: p.subject_to(indexed_parity(p, w) >= 0.3),
    "a bound": lambda p, w: p.subject_to(cp.abs(parity(p, w)) <= 0.2),
    "a square of a mean": lambda p, w: p.penalized(cp.square(parity(p, w))),
    "a mean of squares": lambda p, w: p.penalized(0.1 * squares(p, w)),
    "a mean of distances": lambda p, w: p.penalized(0.05 * mean(cp.abs(p.output(U) - 1), w)),
    "a cap beside a risk": lambda p, w: p.subject_to(p.miss_rate + mean(p.output(U), w) <= -0.5),
    "the worst group": lambda p, w: p.minimize(
        cp.maximum(group(p, w, np.s_[:60]), group(p, w, np.s_[60:]))
    ),
    "rows of no sample": lambda p, w: p.penalized(0.1 * cp.mean(p.output(U + 0.5))),
}


@pytest.mark.parametrize("basis", ["linear", pucvx.GaussianBasis(2.0, centers=P[:5], whiten=True)])
@pytest.mark.parametrize("term", TERMS)
def test_the_influence_is_that_of_refits(term, basis):
    def build(weights):
        data = PUData(P, U, unlabeled_weight=weights)
        problem = risk_problem(data, EVEN, loss="logistic", lam=0.01, basis=basis)
        return TERMS[term](problem, weights)

    problem, direction = build(None), np.cos(np.arange(len(U)))
    found = direction @ problem.sensitivity(problem.solve()).influence["unlabeled"]
    above, below = (optimum(build(1 + step * direction)) for step in (1e-4, -1e-4))
    assert_close(found, (above - below) / 2e-4)


def test_the_rows_of_other_data_count_as_samples_of_their_own():
    other = PUData.from_labels(U + 0.1, np.arange(120) < 30, sampling="single_sample")
    own, base = (risk_problem(data, EVEN, loss="logistic") for data in (other, PUData(P, U)))
    borrowed = base.minimize((base.on(other).risk() + base.on(other).risk()) / 2)
    expected, found = (each.sensitivity(each.solve()) for each in (own, borrowed))
    assert not found.influence["positive"].any()
    assert_close(found.influence["positive#2"], expected.influence["positive"])
    assert_close(found.covariance, expected.covariance)


def test_intervals_hold_under_a_constraint_on_a_mean():
    """The population's optimum meets the constraint, which so adds only the noise of its rows."""
    rng, errors = np.random.default_rng(0), []
    slope = 0.48 * MEAN[0] / (1 + 0.24 * MEAN[0] ** 2)
    truth = np.array([slope, -0.2 - 0.4 * MEAN[0] * slope])
    for _ in range(100):
        positive = rng.normal(MEAN[0], 1, (200, 1))
        unlabeled = rng.normal(MEAN[0] * (rng.random((400, 1)) < 0.4))
        problem = risk_problem(PUData(positive, unlabeled), EVEN, loss="squared", lam=0)
        problem = problem.subject_to(cp.mean(problem.output(unlabeled[:100])) == -0.2)
        solution = problem.solve()
        spread = np.sqrt(np.diag(problem.sensitivity(solution).covariance))
        errors.append((np.append(solution.coef, solution.intercept) - truth) / spread)
    assert np.mean(np.abs(errors) < 1.96) > 0.9
    assert 0.85 < np.std(errors) < 1.15


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.subject_to(p.output(P) >= 0), "bound on the output of one"),
        (lambda p: p.penalized(p.mean_loss(p.output(P) - p.output(U[:40]))), "ties the outputs"),
        (lambda p: p.minimize(p.mean_loss(p.output(U + 1), 1, 1)), "no row that output"),
        (lambda p: p.penalized(cp.quad_form(p.output(P), np.eye(40))), "no plain mean"),
        (lambda p: p.penalized(cp.sum_squares((z := p.output(P)) - cp.mean(z))), "no plain mean"),
    ],
)
def test_what_is_no_sum_of_independent_parts_has_no_covariance(change, message):
    problem = change(risk_problem(PUData(P, U), EVEN, loss="logistic", lam=0.05))
    with pytest.raises(InputError, match=message):
        problem.sensitivity(problem.solve()).covariance  # noqa: B018


def test_rows_that_cannot_be_told_from_their_copies_are_not_guessed():
    problem = risk_problem(SAMPLES["copies"](), EVEN, loss="logistic", lam=0.05)
    unclear = problem.penalized(0.1 * cp.mean(problem.output(np.sign(U[:50]))))
    with pytest.raises(InputError, match="same features as others"):
        unclear.sensitivity(unclear.solve()).influence  # noqa: B018
    advised = problem.penalized(0.1 * cp.mean(problem.output(np.sign(U))[:50]))
    assert advised.sensitivity(advised.solve()).influence["unlabeled"].any()
