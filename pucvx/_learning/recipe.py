"""The recipe behind `PUClassifier` and the prior estimates.

The logistic risk is minimised with no shift, in three rounds of cross-validation. Its main
noise comes from regions of pure positives, where the terms of P and U cancel and say nothing
about the boundary. So each later round weights the rows by about ``1 − posterior``, from the
last round's held-out models. One weight function on both samples leaves the population
minimiser as it is, and this one approaches the efficiency of maximum likelihood while every
fit stays convex. The last round also widens the kernel along inputs that mattered little.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from .._modeling.builders import risk_problem
from .._modeling.links import RiskLink
from .._modeling.solution import Solution
from .._task.arrays import Array, Matrix
from .._task.feature_maps import ChainMap, FeatureMap, LinearMap
from .._task.scenario import Scenario
from .criteria import log_likelihood
from .kernel_features import KernelFeatures
from .table import Labels, Table
from .tuning import Candidate, Trial, Tuner

#: Kernel widths, as multiples of the median distance between rows.
_WIDTHS = (1.0, 0.5, 0.25)
#: What is left of a row's weight where the posterior is 1.
_LEAST_WEIGHT = 0.1
#: So many of a round's best trials are averaged to guide the next.
_GUIDES = 4


@dataclass(frozen=True, eq=False)
class Recipe:
    """The tuning rows, the map that standardises them, and how to search."""

    sample: Table
    scaler: FeatureMap
    tuner: Tuner
    rng: np.random.Generator

    def search(self, train_prior: float) -> list[Trial]:
        """Return the last round's trials, best first."""
        features = self._features(None)
        trials = self._round(train_prior, features, [], "round 1 of 3")
        trials = self._round(train_prior, features, trials, "round 2 of 3")
        features = self._features(_stretch(features, trials))
        return self._round(train_prior, features, trials, "round 3 of 3")

    def rank(self) -> Array:
        """Return held-out scores that rank the rows by pos/unl, which needs no prior.

        On P and U pooled with equal weight, the PU risk at prior 1/2 is logistic regression.
        """
        labels = self.sample.labels
        rest = ~labels.marked * labels.on_unlabeled
        pooled = Labels(labels.marked, labels.on_positive + rest / rest.sum(), True)
        recipe = replace(self, sample=replace(self.sample, labels=pooled))
        features = recipe._features(None)
        trials = recipe._round(0.5, features, [], "prior, 1 of 2")
        trials = recipe._round(
            0.5, recipe._features(_stretch(features, trials)), [], "prior, 2 of 2"
        )
        return np.mean([trial.outputs for trial in _best(trials)], axis=0)

    def fit(self, table: Table, scenario: Scenario, trials: list[Trial]) -> Solution:
        """Solve the best setting on all rows, with weights renewed once more, for `scenario`."""
        prior, best = scenario.train_prior, trials[0]
        posterior = np.full(len(table.fold), prior)  # stays for a fold that tuning never saw
        for number, fold in enumerate(np.unique(self.sample.fold)):
            rows = table.fold == fold
            models = [trial.models[number] for trial in _best(trials)]
            posterior[rows] = np.mean(
                [m._training_posterior(m._output(table.X[rows])) for m in models], axis=0
            )
        table, tilted = _reweighted(table, prior, posterior)
        solution = replace(best.candidate, build=_builder(tilted)).fit(table, best.lam)
        # Whatever the weights, the output is the log-odds at the training prior.
        return replace(solution, scenario=scenario, _link=RiskLink("logistic", Scenario(prior)))

    def _features(self, stretch: Array | None) -> KernelFeatures | None:
        if _is_wide_and_sparse(self.sample.X):
            return None
        rows = self.scaler.transform(self.sample.X)
        stretch = np.ones(rows.shape[1]) if stretch is None else stretch
        labels = self.sample.labels
        return KernelFeatures(rows, labels.weight, stretch, self.rng)

    def _round(
        self, prior: float, features: KernelFeatures | None, guides: list[Trial], title: str
    ) -> list[Trial]:
        table, tilted = self.sample, prior
        if guides:
            posterior = np.mean([trial.posterior for trial in _best(guides)], axis=0)
            table, tilted = _reweighted(table, prior, posterior)
        build = _builder(tilted)
        if features is None:
            candidates = [Candidate({}, ChainMap(self.scaler, LinearMap(self.scaler.size)), build)]
        else:
            candidates = [
                Candidate({"width": width}, ChainMap(self.scaler, features.basis(width)), build)
                for width in (factor * features.median for factor in _WIDTHS)
            ]
        return self.tuner.run(
            table, candidates, partial(log_likelihood, self.sample.labels, prior), title
        )


def _is_wide_and_sparse(X: Matrix) -> bool:
    return sparse.issparse(X) and X.shape[1] > min(1000, X.shape[0])


def _best(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials[:_GUIDES] if trial.failure is None]


def _builder(prior: float) -> partial:
    """Return the builder of the logistic risk with no shift, divided by a + c."""
    scenario = Scenario(prior, cost_fn=0.5 / prior, cost_fp=0.5 / prior)
    return partial(risk_problem, scenario=scenario, loss="logistic")


def _reweighted(table: Table, prior: float, posterior: Array) -> tuple[Table, float]:
    """Return the table with confident positives weighted down, and the prior that it then has."""
    labels = table.labels
    # Positives that are marked within U cancel exactly, and so add no noise.
    known = labels.marked_share / prior
    factor = (1 + _LEAST_WEIGHT - posterior) / (1 + _LEAST_WEIGHT - known * posterior)
    tilted = prior * (labels.on_positive @ factor) / (labels.on_unlabeled @ factor)
    return replace(table, labels=labels.reweighted(factor)), min(float(tilted), (1 + prior) / 2)


def _stretch(features: KernelFeatures | None, trials: list[Trial]) -> Array | None:
    """Return a factor for each input: the root of its relevance to the best models."""
    if features is None:
        return None
    relevance = sum(
        features.relevance(
            trial.candidate.params["width"], np.mean([m.coef for m in trial.models], axis=0)
        )
        for trial in _best(trials)
    )
    return np.sqrt(relevance / (np.mean(relevance) or 1.0) + 0.02)
