"""The recipe behind `PUClassifier` and the prior estimates.

A kernel model, an additive model and a forest each score the rows out of fold, and one last
program weighs the three scores.

The kernel's logistic risk is minimised with no shift, in three rounds of cross-validation. Its
main noise comes from regions of pure positives, where the terms of P and U cancel and say nothing
about the boundary. So each later round weights the rows by about ``1 − posterior``, from the
last round's held-out models. One weight function on both samples leaves the population
minimiser as it is, and this one approaches the efficiency of maximum likelihood while every
fit stays convex. The last round also widens the kernel along inputs that mattered little.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from .._features.encoding import bent, encoded, ordered
from .._features.maps import FeatureMap
from .._measures.shares import on_population
from .._modeling.builders import risk_problem
from .._modeling.links import RiskLink
from .._modeling.model import Model, outputs_of
from .._modeling.predictor import model_of, read_as
from .._task.arrays import Array
from .._task.rows import Rows
from .._task.scenario import Scenario
from .blend import Member, blend
from .criteria import log_likelihood
from .folds import evenly
from .grids import pn_weights
from .kernels import Kernels, is_wide_and_sparse
from .search import Outcome, Search, Setting, Trial
from .trees import FEW_LEVELS, forest_member

#: What is left of a row's weight where the posterior is 1.
_LEAST_WEIGHT = 0.1
#: So many of a round's best trials are averaged to guide the next.
_GUIDES = 4
_ADDITIVE_FEATURES = 700
#: So many marked rows, and so many others, settle a kernel's few hundred coefficients.
_FINAL_ROWS = 100_000


def fit(search: Search, scenario: Scenario) -> Outcome:
    """Fit the members, and blend them for `scenario`. The trials are those of the kernels."""
    prior, judge = scenario.train_prior, partial(log_likelihood, scenario.train_prior)
    if not is_wide_and_sparse(search.rows.X):  # text has coefficients enough for any number
        search = search.within(_FINAL_ROWS)
    trials, members = _members(search, prior)
    posterior = special.expit(members[0].scores)
    rows, build = _reweighted(search.validation.scored, prior, posterior, _params(trials))
    solution, held_out = blend(search, members, rows, build, judge)
    # Whatever the weights, the output is the log-odds at the training prior.
    link, plain = RiskLink("logistic", Scenario(prior)), Scenario(prior)
    models = tuple(replace(model, link=link, scenario=plain) for model in held_out.models)
    return Outcome(trials, read_as(solution, link, scenario), replace(held_out, models=models))


def tune(search: Search, train_prior: float) -> list[Trial]:
    """Return the kernels' trials of the last round, best first."""
    kernels = Kernels.plain(search)
    guides = _round(search, train_prior, kernels.settings, [], "kernels, 1 of 3")
    guides = _with_best_pn_weight(search, train_prior, guides)
    trials = _round(search, train_prior, kernels.settings, guides, "kernels, 2 of 3")
    if (rival := kernels.unranked(search, trials[0])) is not None:
        others = _round(search, train_prior, rival.settings, guides, "kernels, without ranks")
        if others[0].score > trials[0].score:
            kernels, trials = rival, others
    kernels = kernels.stretched(_best(trials))
    return _round(search, train_prior, kernels.settings, trials, "kernels, 3 of 3")


def rank(search: Search) -> Array:
    """Return held-out scores that rank all rows by pos/unl, which needs no prior.

    On P and U pooled with equal weight, the PU risk at prior 1/2 is logistic regression.
    """
    rows = search.sample
    rest = ~rows.marked * rows.on_unlabeled
    weights = {"P": rows.on_positive, "U": rows.on_positive + rest / rest.sum()}
    search = replace(
        search, sample=replace(rows, weights=weights, single_sample=True, propensity=None)
    )
    kernels = Kernels.plain(search)
    first = _best(_round(search, 0.5, kernels.settings, [], "prior, 1 of 2"))
    second = _best(_round(search, 0.5, kernels.stretched(first).settings, [], "prior, 2 of 2"))
    # The two rounds err differently, and their mean has a purer top than either.
    return _held_out_mean(search, search.rows, first + second, lambda model, output: output)


def _members(search: Search, prior: float) -> tuple[list[Trial], list[Member]]:
    trials = tune(search, prior)
    # The weights are renewed once more for the final solves.
    posterior = _held_out_mean(search, search.rows, _best(trials), Model.training_posterior)
    rows, build = _reweighted(search.rows, prior, posterior, _params(trials))

    def lam_for(best: Trial, fitted_on: Rows) -> float:
        # A ridge stands for a prior belief, which counts for less against more marks.
        return best.lam * float(search.sample.marked.sum() / fitted_on.marked.sum())

    def member(best: Trial, fitted_on: Rows, trust: float) -> Member:
        setting = replace(best.setting, build=build)
        solution = replace(search, rows=fitted_on).solve(setting, lam_for(best, fitted_on))
        best = replace(best, lam=lam_for(best, search.validation))
        if (trial := search.refolded(best, setting, rows)).failure is not None:
            raise trial.failure
        return Member.of(model_of(solution), trial.held_out, trust)

    members = [member(trials[0], rows, 2.0)]
    if is_wide_and_sparse(rows.X):
        return trials, members
    some = evenly(rows)
    if (curves := _additive(some)) is not None:
        tried = _round(search, prior, lambda build: [Setting({}, curves, build)], trials, "curves")
        members.append(member(tried[0], search.thin(rows), 1.0))
    encoding = encoded(some.schema, some.X, ordered, FEW_LEVELS)
    return trials, [*members, forest_member(search, encoding, prior)]


def _additive(rows: Rows) -> FeatureMap | None:
    """Return the finest additive basis that is small enough to be quick, if any is."""
    for pieces, levels in (8, 100), (4, 30), (2, 10):
        basis = encoded(rows.schema, rows.X, partial(bent, pieces=pieces), levels)
        if basis.size <= _ADDITIVE_FEATURES:
            return basis
    return None


def _held_out_mean(
    search: Search, rows: Rows, trials: list[Trial], read: Callable[[Model, Array], Array]
) -> Array:
    """Return for each of the `rows` the mean reading of the trials' models that held it out."""
    # Any model may score a fold that the sample lacks, or the rows that no fold holds out.
    mean, tuned = np.empty(len(rows)), search.sample.folds
    numbers = np.searchsorted(tuned, rows.fold) % len(tuned)
    for number in range(len(tuned)):
        held, models = numbers == number, [each.held_out.models[number] for each in trials]
        outputs = outputs_of(models, rows.X[held]).T
        mean[held] = np.mean(list(map(read, models, outputs)), axis=0)
    return mean


def _round(
    search: Search,
    prior: float,
    settings: Callable[[partial], list[Setting]],
    guides: list[Trial],
    title: str,
) -> list[Trial]:
    rows, build = search.sample, _builder(prior)
    if guides:
        posterior = _held_out_mean(search, rows, _best(guides), Model.training_posterior)
        rows, build = _reweighted(rows, prior, posterior, _params(guides))
    tried = [replace(each, params=each.params | _params(guides)) for each in settings(build)]
    return search.run(tried, partial(log_likelihood, prior), title, rows)


def _with_best_pn_weight(search: Search, prior: float, guides: list[Trial]) -> list[Trial]:
    """Try the best setting at each weight of the known negatives, if there are any."""
    best = guides[0].setting
    settings = [
        replace(
            best, params=best.params | {"pn_weight": each}, build=_builder(prior, pn_weight=each)
        )
        for each in pn_weights(search.sample, prior)
    ]
    return search.run(settings, partial(log_likelihood, prior), "negatives") if settings else guides


def _params(trials: list[Trial]) -> dict[str, float]:
    """Return the settings of the risk that the best trial hands on to later rounds."""
    return {k: v for each in trials[:1] for k, v in each.setting.params.items() if k == "pn_weight"}


def _best(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials[:_GUIDES] if trial.failure is None]


def _builder(prior: float, **params: Any) -> partial:
    """Return the builder of the logistic risk with no shift, divided by a + c."""
    scenario = Scenario(prior, cost_fn=0.5 / prior, cost_fp=0.5 / prior)
    return partial(risk_problem, scenario=scenario, loss="logistic", **params)


def _reweighted(
    rows: Rows, prior: float, posterior: Array, params: dict[str, float]
) -> tuple[Rows, partial]:
    """Return the rows with confident positives weighted down, and the builder for their prior."""
    # Positives that are marked within U add no noise, nor does the part that N takes over.
    known = 1 - (1 - rows.marked_share / prior) * (1 - params.get("pn_weight", 0.0))
    factor = (1 + _LEAST_WEIGHT - posterior) / (1 + _LEAST_WEIGHT - known * posterior)
    tilted = prior * (rows.on_positive @ factor) / (on_population(rows, prior) @ factor)
    return rows.reweighted(factor), _builder(min(float(tilted), (1 + prior) / 2), **params)
