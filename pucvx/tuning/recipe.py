"""The recipe behind `PUClassifier` and the prior estimates.

A kernel model, an additive model and a forest each score the rows out of fold, and one last
program weighs their scores. So do a model of the clusters in a table of numbers, a model of any
free text, and the user's own learners.

The kernel's logistic risk is minimised with no shift, in rounds of cross-validation. Its
main noise comes from regions of pure positives, where the terms of P and U cancel and say nothing
about the boundary. So each later round, and then the final fit, weights the rows by about
``1 − posterior``, from the held-out models of the round before. One weight function on both samples
leaves the population minimiser as it is, and this one approaches the efficiency of maximum
likelihood while every fit stays convex. The last round also widens the kernel along inputs that
mattered little.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from scipy import special

from ..data.arrays import Array
from ..data.partitions import ENOUGH_ROWS
from ..data.samples import PUData
from ..data.scenario import Scenario
from ..evaluation.marks import on_population, pn_weight_of
from ..evaluation.shares import effective_rows
from ..features.encoding import bent, encoded
from ..features.maps import ChainMap, FeatureMap
from ..features.mixtures import fit_mixtures
from ..features.scaling import Scaling
from ..problem.builders import risk_problem
from ..problem.links import OddsLink, RiskLink
from ..problem.predictor import Predictor, Solution, outputs_of
from .blend import Member, blend
from .forests import forest_member
from .held_out import HeldOut
from .kernels import Kernels, is_wide_and_sparse
from .search import (
    Builder,
    Judge,
    Outcome,
    Search,
    Setting,
    Trial,
    chance_likelihood,
    log_likelihood,
)
from .split import ROWS_A_MARK, Split, balanced, evenly
from .text import has_text, text_member

#: Beside a few marks, so many other rows are enough to tune on.
_LEAST_UNMARKED = 2000
#: A smooth risk that is solved to this tolerance has held-out scores that no longer move.
_ROUND_TOL = 1e-3
#: What is left of a row's weight where the posterior is 1.
_LEAST_WEIGHT = 0.1
#: If the marks keep less than this share of their weight, the unweighted round was too noisy to
#: guide the last one, and is run again with the weights.
_MUCH_REWEIGHTED = 0.4
#: So many of a round's best trials are averaged to guide the next.
_GUIDES = 4
#: An additive basis with more features than this would take longer than the kernel.
_ADDITIVE_FEATURES = 700
#: The pieces of a curve and the levels of a category, from the finest additive basis down.
_ADDITIVE_SIZES = (8, None), (8, 100), (4, 30), (2, 10)
#: The clusters join the blend if they beat a constant by this log-likelihood, summed over the
#: marks. Luck seldom gives so much.
_EVIDENCE = 6.0
#: The blend's trust in the kernel model.
_KERNEL_TRUST = 2.0
#: Its trust in the model of the clusters, if that scores as well as the kernel.
_CLUSTER_TRUST = 3.0
#: Its trust in the additive model, likewise.
_CURVE_TRUST = 1.3
#: The logarithm of those two moves by this multiple of a lead in the score, times √marks.
_SWAY = 0.6

#: Makes a member of the user's own, from the rows and the map that scales them.
Learner: TypeAlias = Callable[[Split, FeatureMap, np.random.Generator], Member]


class Tuned(NamedTuple):
    """The kernels' trials, best first, and the best of each other linear model with its trust."""

    kernels: list[Trial]
    others: list[tuple[Trial, float]]


class _Reweighted(NamedTuple):
    """Rows with confident positives weighted down, and the builder for the prior that they have."""

    rows: PUData
    build: Builder
    params: dict[str, float]

    @classmethod
    def of(
        cls, rows: PUData, prior: float, posterior: Array, params: dict[str, float]
    ) -> "_Reweighted":
        """Weight the rows by about ``1 − posterior``. `params` go to the builder."""
        # Positives that are marked within U add no noise, nor does the part that N takes over.
        known = 1 - (1 - rows.marked_share / prior) * (1 - params.get("pn_weight", 0.0))
        factor = (1 + _LEAST_WEIGHT - posterior) / (1 + _LEAST_WEIGHT - known * posterior)
        new_prior = prior * (rows.on("P") @ factor) / (on_population(rows, prior) @ factor)
        build = _risk_at(min(float(new_prior), (1 + prior) / 2), **params)
        return cls(rows.reweighted(factor), build, params)


@dataclass(frozen=True, eq=False)
class Recipe:
    """The recipe on the rows of a `split`, for the decisions of a `scenario`."""

    search: Search
    split: Split
    scaling: Scaling
    scenario: Scenario
    learners: tuple[Learner, ...] = ()

    def trimmed(self) -> "Recipe":
        """Return the recipe on as many of the rows as its models can use."""
        if is_wide_and_sparse(self.split.rows.X):  # it has coefficients for any number of rows
            return self
        split = self.split.within(ENOUGH_ROWS, self.search.rng)
        if not has_text(split):
            split = split.tuned_on(_LEAST_UNMARKED, ROWS_A_MARK, self.search.rng)
        return replace(self, split=split)

    def tune(self) -> Tuned:
        """Tune the kernel model, and then those that it guides."""
        kernels = self.tune_kernels()
        sample = self.split.sample
        if is_wide_and_sparse(sample.X):
            return Tuned(kernels, [])
        guided = self._guided(sample, kernels)
        n_marks = effective_rows(sample.on("P"))

        def tried(basis: FeatureMap, title: str, trust: float) -> tuple[Trial, float]:
            best = self._round(lambda build: [Setting({}, basis, build)], guided, title)[0]
            return best, trust * np.exp(_SWAY * np.sqrt(n_marks) * (best.score - kernels[0].score))

        others = []
        if curves := additive(evenly(self.split.rows)):
            others.append(tried(curves, "curves", _CURVE_TRUST))
        if clusters := self._cluster_basis(kernels[0]):
            best, trust = tried(clusters, "clusters", _CLUSTER_TRUST)
            if n_marks * (best.score - chance_likelihood(sample)) > _EVIDENCE:
                others.append((best, trust))
        return Tuned(kernels, others)

    def _cluster_basis(self, kernel: Trial) -> FeatureMap | None:
        """Return the rows' shares in their clusters, on the scale that suited the `kernel`."""
        sample = self.split.sample
        if not sample.schema.is_plain:
            return None
        scaler = cast(ChainMap, kernel.setting.basis).first
        mixtures = fit_mixtures(scaler.transform(sample.X), self.search.rng.spawn(1)[0])
        return mixtures and ChainMap(scaler, mixtures)

    def tune_kernels(self) -> list[Trial]:
        """Return the kernels' trials of the last round, best first."""
        sample = self.split.sample
        rng = self.search.rng
        scalings = list(Kernels.each_scaling(self.split, self.scaling, rng))
        # The first round has only to find the scaling, the row weights and the inputs that matter.
        kernels, trials = self._best_of([each.middle for each in scalings], self._unguided(sample))
        guided = self._guided(sample, self._with_best_pn_weight(trials))
        if guided.rows.weights["P"].sum() < _MUCH_REWEIGHTED * sample.weights["P"].sum():
            kernels, trials = self._best_of(scalings, guided)
            guided = self._guided(sample, trials)
        kernels = kernels.stretched(_best(trials), rng)
        return self._round(kernels.settings, guided, "kernels, stretched")

    def run(self, earlier: Outcome | None = None) -> Outcome:
        """Tune and fit the members, and blend them. All of that depends on the prior."""
        tuned = self.tune()
        members = self.members(tuned, partial(forest_member, self.search, self.split, self._prior))
        # The last program's rows are weighted too: by the linear models, or by all members if some
        # are unlike those.
        linear = members[: 1 + len(tuned.others)]
        trusts = [member.trust for member in linear]
        posterior = special.expit(np.average([m.scores for m in linear], axis=0, weights=trusts))
        if has_text(self.split) or self.learners:
            members = [self.merged(members)]
            link = OddsLink(self.split.rows.marked_share)
            posterior = self._prior * link.ratio(members[0].scores, self._prior)
        rows = self.split.validation
        weighted = _Reweighted.of(rows, self._prior, posterior, _params(tuned.kernels))
        return Outcome(*self.blended(members, rows, weighted), tuned.kernels)

    def members(self, tuned: Tuned, forests: Callable[[], Member]) -> list[Member]:
        """Fit the models that are to be blended: the linear ones first, led by the kernel's."""
        split = self.split
        # The weights are renewed once more for the final solves.
        weighted = self._guided(split.rows, tuned.kernels)
        members = [self._member(tuned.kernels[0], weighted, weighted.rows, _KERNEL_TRUST)]
        if not is_wide_and_sparse(split.rows.X):
            fewer = split.validating.taken_from(weighted.rows)
            members += [self._member(best, weighted, fewer, trust) for best, trust in tuned.others]
            members.append(forests())
        if has_text(split):
            members.append(text_member(self.search, split))
        return members + [own(split, self.scaling.map, self.search.rng) for own in self.learners]

    def blended(
        self, members: list[Member], rows: PUData, weighted: _Reweighted | None = None
    ) -> tuple[Solution, HeldOut]:
        """Weigh the members on the validation `rows`, and read the result for the scenario.

        `weighted` is the same rows with other weights, to fit on.
        """
        count = effective_rows(rows.on("P"))
        training, build, _ = weighted or self._unguided(rows)
        final, held_out = blend(
            self.search, self.split, members, training, build, self._judge, count
        )
        # Whatever the weights, the output is the log-odds at the training prior.
        plain = Scenario(self._prior)
        link = RiskLink("logistic", plain, self._prior)
        final = replace(final, _link=link, scenario=self.scenario)
        return final, held_out.read_as(link, plain)

    def rankers(self) -> list[Trial]:
        """Return the best trials of two rounds with no guides.

        The two rounds err differently, and their mean has a purer top than either.
        """
        kernels = next(Kernels.each_scaling(self.split, self.scaling, self.search.rng))
        unguided = self._unguided(self.split.sample)
        first = _best(self._round(kernels.settings, unguided, "prior, 1 of 2"))
        kernels = kernels.stretched(first, self.search.rng)
        return first + _best(self._round(kernels.settings, unguided, "prior, 2 of 2"))

    @property
    def _prior(self) -> float:
        return self.scenario.train_prior

    @property
    def _judge(self) -> Judge:
        return partial(log_likelihood, self._prior)

    def _unguided(self, rows: PUData) -> _Reweighted:
        return _Reweighted(rows, _risk_at(self._prior), {})

    def _guided(self, rows: PUData, guides: list[Trial]) -> _Reweighted:
        """Weight the `rows` by the mean posterior of the best models that held each out."""
        posterior = np.empty(len(rows))
        numbers = self.split.scorers(rows)
        for number in np.unique(numbers):
            held = numbers == number
            models = [trial.held_out.models[number] for trial in _best(guides)]
            each = map(Predictor._training_posterior, models, outputs_of(models, rows.X[held]).T)
            posterior[held] = np.mean(list(each), axis=0)
        return _Reweighted.of(rows, self._prior, posterior, _params(guides))

    def _round(
        self, settings: Callable[[Builder], list[Setting]], weighted: _Reweighted, title: str
    ) -> list[Trial]:
        tried = [
            replace(each, params=each.params | weighted.params, has_one_peak=True, tol=_ROUND_TOL)
            for each in settings(weighted.build)
        ]
        return self.search.run(self.split, tried, self._judge, title, weighted.rows)

    def _best_of(
        self, choices: list[Kernels], weighted: _Reweighted
    ) -> tuple[Kernels, list[Trial]]:
        """Return the kernels that have the best trial, and their trials."""
        tried = [(each, self._round(each.settings, weighted, "kernels")) for each in choices]
        return max(tried, key=lambda pair: pair[1][0].score)

    def _with_best_pn_weight(self, trials: list[Trial]) -> list[Trial]:
        """Try the best setting at each weight of the known negatives, if there are any."""
        best = trials[0].setting
        each = [{"pn_weight": weight} for weight in pn_weights(self.split.sample, self._prior)]
        settings = [
            replace(best, params=best.params | params, build=_risk_at(self._prior, **params))
            for params in each
        ]
        return self.search.run(self.split, settings, self._judge, "negatives") if each else trials

    def merged(self, members: list[Member]) -> Member:
        """Weigh members that are free to differ, by how well they tell P from the rest.

        The PU risk would do that badly: under biased marks it rewards ever larger weights.
        """
        even = replace(self, split=self.split.mapped(balanced), scenario=Scenario(0.5))
        return Member.of(*even.blended(members, even.split.validation), 1.0)

    def _member(
        self, best: Trial, weighted: _Reweighted, fitted_on: PUData, trust: float
    ) -> Member:
        best = replace(best, setting=replace(best.setting, build=weighted.build))
        return Member.of(*self.search.refit(self.split, best, fitted_on, weighted.rows), trust)


def additive(rows: PUData, finest: int = 0) -> FeatureMap | None:
    """Return the finest additive basis that is small enough to be quick, if any is."""
    if rows.schema.count > _ADDITIVE_FEATURES:
        return None
    for pieces, levels in _ADDITIVE_SIZES[finest:]:
        basis = encoded(rows.schema, rows.X, partial(bent, pieces=pieces), levels)
        if basis.size <= _ADDITIVE_FEATURES:
            return basis
    return None


def _params(trials: list[Trial]) -> dict[str, float]:
    """Return the settings of the risk that the best trial hands on to later rounds."""
    return {k: cast(float, v) for k, v in trials[0].setting.params.items() if k == "pn_weight"}


def _best(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials[:_GUIDES] if not trial.failed]


def _risk_at(prior: float, pn_weight: float | None = None) -> Builder:
    """Return the builder of the logistic risk with no shift, divided by a + c."""
    scenario = Scenario(prior, cost_fn=0.5 / prior, cost_fp=0.5 / prior)
    return partial(risk_problem, scenario=scenario, loss="logistic", pn_weight=pn_weight)


def pn_weights(rows: PUData, prior: float) -> list[float]:
    """Return the weights of known negatives to try, the likeliest first; none if there are none."""
    if not rows.is_negative.any():
        return []
    likely = round(pn_weight_of(rows, prior), 3)
    return list(dict.fromkeys([likely, (1 + likely) / 2, 1.0, 0.0]))
