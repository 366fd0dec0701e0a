"""The recipe behind `PUClassifier` and the prior estimates.

The logistic risk is minimised with no shift, in three rounds of cross-validation. Its main
noise comes from regions of pure positives, where the terms of P and U cancel and say nothing
about the boundary. So each later round weights the rows by about ``1 − posterior``, from the
last round's held-out models. One weight function on both samples leaves the population
minimiser as it is, and this one approaches the efficiency of maximum likelihood while every
fit stays convex. The last round also widens the kernel along inputs that mattered little.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._modeling.builders import risk_problem
from .._modeling.links import RiskLink
from .._modeling.model import Model, outputs_of
from .._modeling.predictor import read_as
from .._task.arrays import Array
from .._task.rows import Rows
from .._task.scenario import Scenario
from .criteria import log_likelihood
from .kernels import Kernels
from .search import Outcome, Search, Trial

#: What is left of a row's weight where the posterior is 1.
_LEAST_WEIGHT = 0.1
#: So many of a round's best trials are averaged to guide the next.
_GUIDES = 4


def tune(search: Search, train_prior: float) -> list[Trial]:
    """Return the last round's trials, best first."""
    kernels = Kernels.plain(search)
    trials = _round(search, train_prior, kernels, [], "round 1 of 3")
    trials = _round(search, train_prior, kernels, trials, "round 2 of 3")
    return _round(search, train_prior, kernels.stretched(_best(trials)), trials, "round 3 of 3")


def rank(search: Search) -> Array:
    """Return held-out scores that rank all rows by pos/unl, which needs no prior.

    On P and U pooled with equal weight, the PU risk at prior 1/2 is logistic regression.
    """
    rows = search.sample
    rest = ~rows.marked * rows.on_unlabeled
    weights = {"P": rows.on_positive, "U": rows.on_positive + rest / rest.sum()}
    search = replace(search, sample=replace(rows, weights=weights, single_sample=True))
    kernels = Kernels.plain(search)
    first = _best(_round(search, 0.5, kernels, [], "prior, 1 of 2"))
    second = _best(_round(search, 0.5, kernels.stretched(first), [], "prior, 2 of 2"))
    # The two rounds err differently, and their mean has a purer top than either.
    return _held_out_mean(search, first + second, lambda model, output: output)


def finish(search: Search, scenario: Scenario, trials: list[Trial]) -> Outcome:
    """Solve the best setting on all rows, with weights renewed once more, for `scenario`."""
    rows, prior, best = search.rows, scenario.train_prior, trials[0]
    posterior = _held_out_mean(search, _best(trials), Model.training_posterior)
    rows, tilted = _reweighted(rows, prior, posterior)
    setting = replace(best.setting, build=_builder(tilted))
    solution = replace(search, rows=rows).solve(setting, best.lam)
    # Whatever the weights, the output is the log-odds at the training prior.
    solution = read_as(solution, RiskLink("logistic", Scenario(prior)), scenario)
    return Outcome(trials, solution, search.validate(best, setting, rows))


def _held_out_mean(
    search: Search, trials: list[Trial], read: Callable[[Model, Array], Array]
) -> Array:
    """Return for every row the mean reading of the trials' models that held it out."""
    rows, mean = search.rows, np.empty(len(search.rows))
    # No model has seen a fold that is missing from the sample, so any can score it.
    tuned = np.unique(search.sample.fold)
    numbers = np.searchsorted(tuned, rows.fold) % len(tuned)
    for number in range(len(tuned)):
        held, models = numbers == number, [each.held_out.models[number] for each in trials]
        outputs = outputs_of(models, rows.X[held]).T
        mean[held] = np.mean(list(map(read, models, outputs)), axis=0)
    return mean


def _round(
    search: Search, prior: float, kernels: Kernels, guides: list[Trial], title: str
) -> list[Trial]:
    rows, tilted = search.sample, prior
    if guides:
        posterior = np.mean([trial.held_out.posterior for trial in _best(guides)], axis=0)
        rows, tilted = _reweighted(rows, prior, posterior)
    settings = kernels.settings(_builder(tilted))
    return search.run(settings, partial(log_likelihood, prior), title, rows)


def _best(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials[:_GUIDES] if trial.failure is None]


def _builder(prior: float) -> partial:
    """Return the builder of the logistic risk with no shift, divided by a + c."""
    scenario = Scenario(prior, cost_fn=0.5 / prior, cost_fp=0.5 / prior)
    return partial(risk_problem, scenario=scenario, loss="logistic")


def _reweighted(rows: Rows, prior: float, posterior: Array) -> tuple[Rows, float]:
    """Return the rows with confident positives weighted down, and the prior that they then have."""
    # Positives that are marked within U cancel exactly, and so add no noise.
    known = rows.marked_share / prior
    factor = (1 + _LEAST_WEIGHT - posterior) / (1 + _LEAST_WEIGHT - known * posterior)
    tilted = prior * (rows.on_positive @ factor) / (rows.on_unlabeled @ factor)
    return rows.reweighted(factor), min(float(tilted), (1 + prior) / 2)
