"""The recipe behind `PUClassifier` and the prior estimates.

The logistic risk is minimised with no shift, in three rounds of cross-validation. Its main
noise comes from regions of pure positives, where the terms of P and U cancel and say nothing
about the boundary. So each later round weights the rows by about ``1 − posterior``, from the
last round's held-out models. One weight function on both samples leaves the population
minimiser as it is, and this one approaches the efficiency of maximum likelihood while every
fit stays convex. The last round also widens the kernel along inputs that mattered little.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from .._features.kernel_features import KernelFeatures
from .._features.maps import ChainMap, LinearMap
from .._modeling.builders import risk_problem
from .._modeling.links import RiskLink
from .._modeling.predictor import read_as
from .._modeling.solution import Solution
from .._task.arrays import Array, Matrix
from .._task.rows import Rows
from .._task.scenario import Scenario
from .criteria import log_likelihood
from .search import Search, Setting, Trial

#: Kernel widths, as multiples of the median distance between rows.
_WIDTHS = (1.0, 0.5, 0.25)
#: What is left of a row's weight where the posterior is 1.
_LEAST_WEIGHT = 0.1
#: So many of a round's best trials are averaged to guide the next.
_GUIDES = 4


def tune(search: Search, train_prior: float) -> list[Trial]:
    """Return the last round's trials, best first."""
    features = _features(search, None)
    trials = _round(search, train_prior, features, [], "round 1 of 3")
    trials = _round(search, train_prior, features, trials, "round 2 of 3")
    features = _features(search, _stretch(features, trials))
    return _round(search, train_prior, features, trials, "round 3 of 3")


def rank(search: Search) -> Array:
    """Return held-out scores that rank the sample's rows by pos/unl, which needs no prior.

    On P and U pooled with equal weight, the PU risk at prior 1/2 is logistic regression.
    """
    rows = search.sample
    rest = ~rows.marked * rows.on_unlabeled
    weights = {"P": rows.on_positive, "U": rows.on_positive + rest / rest.sum()}
    search = replace(search, sample=replace(rows, weights=weights, single_sample=True))
    features = _features(search, None)
    trials = _round(search, 0.5, features, [], "prior, 1 of 2")
    features = _features(search, _stretch(features, trials))
    trials = _round(search, 0.5, features, [], "prior, 2 of 2")
    return np.mean([trial.held_out.outputs for trial in _best(trials)], axis=0)


def finish(search: Search, scenario: Scenario, trials: list[Trial]) -> Solution:
    """Solve the best setting on all rows, with weights renewed once more, for `scenario`."""
    rows, prior, best = search.rows, scenario.train_prior, trials[0]
    posterior = np.full(len(rows), prior)  # stays for a fold that tuning never saw
    for number, fold in enumerate(np.unique(search.sample.fold)):
        held = rows.fold == fold
        models = [trial.held_out.models[number] for trial in _best(trials)]
        posterior[held] = np.mean(
            [model.training_posterior(model.output(rows.X[held])) for model in models], axis=0
        )
    rows, tilted = _reweighted(rows, prior, posterior)
    setting = replace(best.setting, build=_builder(tilted))
    solution = replace(search, rows=rows).solve(setting, best.lam)
    # Whatever the weights, the output is the log-odds at the training prior.
    return read_as(solution, RiskLink("logistic", Scenario(prior)), scenario)


def _features(search: Search, stretch: Array | None) -> KernelFeatures | None:
    if _is_wide_and_sparse(search.sample.X):
        return None
    X = search.scaler.transform(search.sample.X)
    stretch = np.ones(X.shape[1]) if stretch is None else stretch
    return KernelFeatures(X, search.sample.weight, stretch, search.rng)


def _round(
    search: Search, prior: float, features: KernelFeatures | None, guides: list[Trial], title: str
) -> list[Trial]:
    rows, tilted, scaler = search.sample, prior, search.scaler
    if guides:
        posterior = np.mean([trial.held_out.posterior for trial in _best(guides)], axis=0)
        rows, tilted = _reweighted(rows, prior, posterior)
    build = _builder(tilted)
    if features is None:
        settings = [Setting({}, ChainMap(scaler, LinearMap(scaler.size)), build)]
    else:
        settings = [
            Setting({"width": width}, ChainMap(scaler, features.basis(width)), build)
            for width in (factor * features.median for factor in _WIDTHS)
        ]
    return search.run(settings, partial(log_likelihood, prior), title, rows)


def _is_wide_and_sparse(X: Matrix) -> bool:
    return sparse.issparse(X) and X.shape[1] > min(1000, X.shape[0])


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


def _stretch(features: KernelFeatures | None, trials: list[Trial]) -> Array | None:
    """Return a factor for each input: the root of its relevance to the best models."""
    if features is None:
        return None
    relevance = sum(
        features.relevance(
            trial.setting.params["width"], np.mean([m.coef for m in trial.held_out.models], axis=0)
        )
        for trial in _best(trials)
    )
    return np.sqrt(relevance / (np.mean(relevance) or 1.0) + 0.02)
