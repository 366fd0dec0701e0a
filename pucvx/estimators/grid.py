"""How `RiskClassifier` and `RatioClassifier` tune: try every setting, and solve the best."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import TypeAlias, TypeVar

import numpy as np

from ..data.errors import InputError, UnboundedError
from ..data.samples import PUData
from ..data.scenario import Scenario, least_prior, ratio_above_one
from ..data.validation import check_positive, check_random_state
from ..evaluation.knowledge import knowledge_of
from ..features.bases import Basis, fit_basis, is_transformer
from ..features.kernels import (
    GaussianBasis,
    KernelBasis,
    check_center_count,
    chosen_centers,
    pooled,
    whitened,
)
from ..features.maps import ChainMap, FeatureMap, GaussianMap
from ..features.scaling import Scaling, check_sentinels, check_variety
from ..problem.links import RiskLink
from ..problem.predictor import Solution
from ..problem.solving import SolverChoice
from ..tuning.recipe import pn_weights
from ..tuning.search import (
    Builder,
    Judge,
    Outcome,
    Procedure,
    Search,
    Setting,
    Trial,
    negative_risk,
)
from ..tuning.split import Split
from .base import PUEstimator

#: The automatic kernel widths, as multiples of the median distance between rows.
_WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125)

_Value = TypeVar("_Value")
#: A setting is one value, or several for tuning to choose from.
Choices: TypeAlias = _Value | Sequence[_Value]
#: Fitted bases, each with its entries in `cv_results_`.
_Bases: TypeAlias = list[tuple[dict[str, object], FeatureMap]]


class GridEstimator(PUEstimator):
    """An estimator that tries every combination of its settings, on each basis and `lam`."""

    # Each subclass declares these as fields, in its own order and with its own defaults.
    basis: Basis
    width: str | Choices[float]
    lam: str | Choices[float]
    solver: SolverChoice

    def _procedure(
        self, search: Search, split: Split, scaling: Scaling, scenario: Scenario | None
    ) -> Procedure:
        has_prior = scenario is not None
        scenario = scenario or ratio_above_one(least_prior(split.rows.marked_share))
        split = split.mapped(knowledge_of(split.rows).for_fitting(scaling.map.transform))
        build = self._builder(scenario)
        bases = self._bases(split, scaling, search.rng)
        lams = None  # a grid that is scaled to the data
        if not is_auto(self.lam):
            lams = [check_positive("lam", each, or_zero=True) for each in choices("lam", self.lam)]
        weights = pn_weights(split.sample, scenario.train_prior)
        tuned = self._tuned({"pn_weight": weights} if weights else {})
        settings = []
        for values in product(*map(choices, tuned, tuned.values())):
            params = dict(zip(tuned, values, strict=True))
            for width, basis in bases(self._whitens(params)):
                own = Setting(params | width, basis, partial(build, **params), lams, self.solver)
                settings.append(self._constrained(own))
        return GridSearch(search, split, scenario, settings, self._judge(scenario, has_prior))

    def _bases(
        self, split: Split, scaling: Scaling, rng: np.random.Generator
    ) -> Callable[[bool], _Bases]:
        """Return what gives the bases, whitened or not. All widths share their centres."""
        basis, sample = _prepared(self.basis, split, scaling, rng)
        if not isinstance(basis, GaussianBasis):
            if not is_auto(self.width):
                raise InputError("width applies to a Gaussian basis only. Set basis='gaussian'.")
            only = _fitted(basis, sample, split, scaling)
            return lambda _: [({}, only)]
        fitted = fit_basis(replace(basis, whiten=False), sample)
        assert isinstance(fitted, GaussianMap)
        if is_auto(self.width):
            widths = [f * fitted.width for f in (_WIDTHS if basis.width == "median" else [1])]
        else:
            widths = [check_positive("width", value) for value in choices("width", self.width)]
        own_choice = getattr(self.basis, "whiten", None)  # that of a user's GaussianBasis prevails

        @cache
        def at_each_width(whiten: bool) -> _Bases:
            whiten = whiten if own_choice is None else own_choice
            bases: _Bases = []
            for width in widths:
                bumps = replace(fitted, width=width)
                own = ChainMap(scaling.map, whitened(bumps) if whiten else bumps)
                bases.append(({"width": width}, own))
            return bases

        return at_each_width

    @abstractmethod
    def _builder(self, scenario: Scenario) -> Builder:
        """Return the builder, with all the arguments that are not tuned."""

    @abstractmethod
    def _tuned(self, of_negatives: dict[str, object]) -> dict[str, object]:
        """Return the builder's arguments to try, and those `of_negatives`, for `cv_results_`."""

    @abstractmethod
    def _whitens(self, params: dict[str, object]) -> bool:
        """Tell whether a Gaussian basis is whitened under these settings."""

    @abstractmethod
    def _judge(self, scenario: Scenario, has_prior: bool) -> Judge:
        """Return the criterion. Squares need a true prior to keep the ratio bounded."""

    def _constrained(self, setting: Setting) -> Setting:
        return setting


@dataclass(frozen=True, eq=False)
class GridSearch:
    """Some `settings`, whose builders may have the costs of the `scenario` in another unit."""

    search: Search
    split: Split
    scenario: Scenario
    settings: list[Setting]
    judge: Judge

    def run(self, earlier: Outcome | None = None) -> Outcome:
        """Solve the best setting on all rows. After an `earlier` fit, that is its choice."""
        trials = self._tuned(self.settings) if earlier is None else self._again(earlier.trials[0])
        split = self.split
        solution = replace(self._solve_best(trials), scenario=self.scenario)
        if isinstance(solution._link, RiskLink):
            solution = replace(solution, _link=replace(solution._link, scenario=self.scenario))
        if not (validated := self.search.validate(split, trials[0], split.rows)).failed:
            return Outcome(solution, validated.held_out, trials)
        held_out = replace(trials[0].held_out, rows=split.folds.scored(split.sample))
        return Outcome(solution, held_out, trials)

    def _tuned(self, settings: list[Setting]) -> list[Trial]:
        trials = self.search.run(self.split, settings, self.judge, "tuning")
        has_ratio = all(model._has_ratio for model in trials[0].held_out.models)
        if has_ratio or self.judge is negative_risk:
            return trials
        # Constraints have moved the outputs off their link, so only their signs can be judged.
        return self.search.run(self.split, settings, negative_risk, "tuning")

    def _again(self, best: Trial) -> list[Trial]:
        """Try an earlier choice alone, with today's prior and rows."""
        # A width belongs to its basis, whose centres are drawn anew in each fit.
        wanted = best.setting.params | {"width": None}
        same = next((s for s in self.settings if s.params | {"width": None} == wanted), None)
        if same is None:
            return self._tuned(self.settings)
        same = replace(same, params=best.setting.params, basis=best.setting.basis)
        (trial,) = self._tuned([replace(same, lams=[best.lam])])
        return [replace(trial, setting=same)]

    def _solve_best(self, trials: list[Trial]) -> Solution:
        """Solve the best trial on all rows; one that is unbounded moves to the end of `trials`."""
        while True:
            try:
                return self.search.solve(self.split.rows, trials[0].setting, trials[0].lam)
            except UnboundedError as error:  # bounded in every fold, but not on all rows
                best = trials.pop(0)
                trials.append(Trial(best.setting, best.lam, error))
                if trials[0].failed:
                    raise


def _prepared(
    basis: Basis, split: Split, scaling: Scaling, rng: np.random.Generator
) -> tuple[Basis, PUData]:
    """Check a basis, and return it with any centres in scaled units, and the rows to fit it on."""
    if isinstance(basis, FeatureMap) and not hasattr(basis, "fit"):
        raise InputError(
            "basis is already fitted, which only the builders take. Pass an unfitted one."
        )
    if isinstance(basis, GaussianBasis | KernelBasis) and basis.centers is None:
        # The centres are drawn from the tuning rows, whose number would hide the request.
        check_center_count(min(basis.n_centers or len(split.rows), len(split.rows)))
    check_variety(split.rows, scaling.map, only_warn=True)
    if isinstance(basis, str) and basis == "additive":  # it has its own scale, of ranks
        return basis, split.rows
    if isinstance(basis, str) and basis == "gaussian":
        basis = GaussianBasis(random_state=rng)
    if scaling.scale is not False:
        check_sentinels(split.sample)
    sample = split.sample.with_features(scaling.map.transform(split.sample.X))
    if not isinstance(basis, GaussianBasis | KernelBasis):
        return basis, sample
    if basis.centers is None:
        drawn = chosen_centers(basis, sample, check_random_state(basis.random_state))
        return replace(basis, centers=pooled(drawn, sample.with_weight().X)), sample
    centers = split.rows.schema.read(basis.centers, "centers", "the basis", guard=False)
    return replace(basis, centers=scaling.map.transform(centers)), sample


def _fitted(basis: Basis, sample: PUData, split: Split, scaling: Scaling) -> FeatureMap:
    """Fit a basis. A transformer that picks columns by name or type gets the user's own."""
    try:
        fitted = fit_basis(basis, sample)
        is_additive = isinstance(basis, str) and basis == "additive"
        return fitted if is_additive else ChainMap(scaling.map, fitted)
    except InputError:
        if not (is_transformer(basis) and split.sample.schema.columns):
            raise
    return fit_basis(basis, split.sample)


def is_auto(setting: object) -> bool:
    """Tell whether a setting is left at "auto"."""
    return isinstance(setting, str) and setting == "auto"


def choices(name: str, setting: Choices[_Value]) -> list[_Value]:
    """Return the values to try for a setting: those of a sequence, or the one that it is."""
    values = list(setting) if np.iterable(setting) and not isinstance(setting, str) else [setting]
    if not values:
        raise InputError(f"{name} is an empty sequence. Give it at least one value to try.")
    return values
