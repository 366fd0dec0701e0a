"""Kinked losses, maxima and caps on rows that are many, or are on a cluster."""

import dask.array as da
import numpy as np
import pytest

import pucvx
from pucvx import PUData, Scenario, risk_problem
from pucvx.program.own_loss import LOSSES
from pucvx.program.sample import Sample
from pucvx.solvers.native import gathering
from pucvx.solvers.native.gathering import Request, draw

from ..reference import DOWN, UP, blobs, linear_model, minimum

PROGRAMS = {
    "plain": lambda d, **loss: risk_problem(d, DOWN, **loss),
    "lasso": lambda d, **loss: risk_problem(d, UP, lam=0, l1=0.01, **loss),
    "clamp": lambda d, **loss: risk_problem(d, Scenario(0.8), clamp_risk=True, lam=0.1, **loss),
    "minimax": lambda d, **loss: risk_problem(d, [DOWN, UP], **loss),
    "cap": lambda d, **loss: (p := risk_problem(d, DOWN, **loss)).subject_to(p.miss_rate <= 0.3),
    "bounds": lambda d, **loss: (p := risk_problem(d, DOWN, **loss)).subject_to(p.coef <= 0.1),
}


pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def few_rows(monkeypatch):
    monkeypatch.setattr(gathering, "_LEAST_ENTRIES", 0)
    monkeypatch.setattr(gathering, "_LEAST_ROWS", 0)


def spread(data, reads=None):
    """Cut U into unequal chunks, one of them empty, and count the rows that are read."""

    def read(chunk):
        if reads is not None:
            reads.append(len(chunk))
        return chunk

    n = len(data.unlabeled)
    rows = da.from_array(data.unlabeled, ((n // 4, 0, 1, n - n // 4 - 1), -1))
    return PUData(data.positive, rows.map_blocks(read, meta=np.empty((0, 0))))


def in_two(data):
    """Cut U just once, for tests that take many passes. Dask's time goes by the chunk."""
    return PUData(data.positive, da.from_array(data.unlabeled, (len(data.unlabeled) * 2 // 3, -1)))


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_hinge_reads_the_rows_a_few_times(monkeypatch, name):
    data, reads = blobs(2000, 12_000), []
    expected = PROGRAMS[name](data).solve()
    assert expected.method != "gathering"
    monkeypatch.setattr(gathering, "_LEAST_ROWS", 0)
    solution = PROGRAMS[name](spread(data, reads)).solve()
    assert solution.method == "gathering"
    assert solution.objective == pytest.approx(expected.objective, rel=2e-6)
    assert sum(reads) <= 15 * len(data.unlabeled)
    assert PROGRAMS[name](data).certify(solution.coef, solution.intercept, solution.duals).ok


def test_a_smooth_loss_takes_maxima_and_caps_too(data):
    def solve(data):
        problem = PROGRAMS["clamp"](data, loss="logistic")
        return problem.subject_to(problem.alert_rate <= 0.8).solve()

    local, remote = solve(data), solve(in_two(data))
    assert local.shadow_prices[0] > 0
    assert remote.objective == pytest.approx(local.objective, rel=2e-6)


@pytest.mark.parametrize("form", [np.asarray, np.sign], ids=["distinct", "tied"])
@pytest.mark.parametrize("place", [lambda data: data, in_two], ids=["memory", "dask"])
def test_gathering_agrees_with_another_formulation(few_rows, place, form):
    data = blobs(500, 4000)
    data = PUData(form(data.positive), form(data.unlabeled))
    solution = risk_problem(place(data), UP, lam=0.01).solve()
    assert solution.method == "gathering"
    best = minimum(linear_model(data, UP, "double_hinge", 0.01)[2])
    assert solution.objective == pytest.approx(best, rel=2e-6)


def test_the_model_of_a_mean_loss_is_exact_at_its_point_and_unbiased_elsewhere():
    rng, loss = np.random.default_rng(0), LOSSES["double_hinge"].tilted(0.8)
    weights = rng.dirichlet(np.ones(3000))
    sample, here = Sample(rng.normal(size=(3000, 2)), weights), np.array([1.0, -0.5])

    def modelled(seed, coef):
        (drawn,) = draw(sample, [Request(loss, here, 0.2, np.ones(2), 0.05, seed)])
        losses = drawn.weights @ loss.value(drawn.rows @ coef + 0.2)
        return losses + drawn.linear @ [*coef, 0.2] + drawn.constant

    assert modelled(0, here) == pytest.approx(sample.mean_loss(loss, here, 0.2), rel=1e-12)
    there = np.array([0.0, 1.0])
    values = [modelled(seed, there) for seed in range(200)]
    error = np.std(values) / np.sqrt(len(values))
    assert np.mean(values) == pytest.approx(sample.mean_loss(loss, there, 0.2), abs=3 * error)
    assert 0 < error < 0.01


@pytest.mark.parametrize(
    "constraints",
    [lambda p: [p.miss_rate <= 0.05, p.alert_rate <= 0.05], lambda p: [p.coef >= 1, p.coef <= 0]],
    ids=["caps", "bounds"],
)
def test_contradictions_are_found_without_collecting_the_rows(data, constraints):
    problem = risk_problem(in_two(data), DOWN)
    with pytest.raises(pucvx.InfeasibleError):
        problem.subject_to(*constraints(problem)).solve()


def test_risks_on_other_rows_of_the_cluster(data):
    def solve(own, other):
        problem = risk_problem(own, DOWN)
        return problem.subject_to(problem.on(other).miss_rate <= 0.2).solve()

    other = PUData(data.positive - 1, data.unlabeled)
    expected = solve(data, other).objective
    assert solve(spread(data), spread(other)).objective == pytest.approx(expected, rel=2e-6)
    with pytest.raises(pucvx.InputError, match="from_array"):
        solve(spread(data), other)
