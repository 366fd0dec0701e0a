"""How `RiskClassifier` and `RatioClassifier` tune: try every setting, and solve the best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias, TypeVar

import numpy as np

from ..data.errors import InputError, UnboundedError
from ..data.samples import PUData
from ..data.scenario import Scenario
from ..data.validation import check_positive, check_random_state
from ..evaluation.marks import pn_weight_of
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
from .held_out import HeldOut
from .search import Judge, Search, Setting, Trial, negative_risk
from .split import Split

#: The automatic kernel widths, as multiples of the median distance between rows.
_WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125)


@dataclass(frozen=True, eq=False)
class GridSearch:
    """Some `settings`, whose builders may have the costs of the `scenario` in another unit."""

    search: Search
    split: Split
    scenario: Scenario
    settings: list[Setting]
    judge: Judge

    def tune(self) -> list[list[Trial]]:
        """Return the trials of the one model, best first."""
        trials = self.search.run(self.split, self.settings, self.judge, "tuning")
        has_ratio = all(model._has_ratio for model in trials[0].held_out.models)
        if has_ratio or self.judge is negative_risk:
            return [trials]
        # Constraints have moved the outputs off their link, so only their signs can be judged.
        return [self.search.run(self.split, self.settings, negative_risk, "tuning")]

    def fit(self, tuned: list[list[Trial]]) -> tuple[Solution, HeldOut]:
        """Return the best setting's solution on all rows, and its held-out outputs."""
        (trials,) = tuned
        split = self.split
        solution = self._in_users_costs(self._solve_best(trials))
        if not (validated := self.search.validate(split, trials[0], split.rows)).failed:
            return solution, validated.held_out
        return solution, replace(trials[0].held_out, rows=split.folds.scored(split.sample))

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

    def _in_users_costs(self, solution: Solution) -> Solution:
        link = solution._link
        if isinstance(link, RiskLink):
            link = replace(link, scenario=self.scenario)
        return replace(solution, _link=link, scenario=self.scenario)


Value = TypeVar("Value")
#: A setting is one value, or several for tuning to choose from.
Choices: TypeAlias = Value | Sequence[Value]


def is_auto(setting: object) -> bool:
    """Tell whether a setting is left at "auto"."""
    return isinstance(setting, str) and setting == "auto"


def choices(name: str, setting: Choices[Value]) -> list[Value]:
    """Return the values to try for a setting: those of a sequence, or the one that it is."""
    values = list(setting) if np.iterable(setting) and not isinstance(setting, str) else [setting]
    if not values:
        raise InputError(f"{name} is an empty sequence. Give it at least one value to try.")
    return values


def combinations(**settings: object) -> Iterator[dict[str, object]]:
    """Yield every combination of the settings' values."""
    for values in product(*(choices(name, setting) for name, setting in settings.items())):
        yield dict(zip(settings, values, strict=True))


def lam_grid(lam: str | Choices[float]) -> Sequence[float] | None:
    """Return the values of `lam` to try, or None for a grid scaled to the data."""
    if is_auto(lam):
        return None
    return [check_positive("lam", value, or_zero=True) for value in choices("lam", lam)]


def pn_weights(rows: PUData, prior: float) -> list[float]:
    """Return the weights of known negatives to try, the likeliest first; none if there are none."""
    likely = round(pn_weight_of(rows, prior), 3)
    return list(dict.fromkeys([likely, (1 + likely) / 2, 1.0, 0.0])) * bool(rows.is_negative.any())


class Bases:
    """The fitted bases for an estimator's `basis` and `width`; all widths share their centres."""

    def __init__(
        self,
        basis: Basis,
        width: str | Choices[float],
        split: Split,
        scaling: Scaling,
        rng: np.random.Generator,
    ) -> None:
        if isinstance(basis, FeatureMap) and not hasattr(basis, "fit"):
            raise InputError(
                "basis is already fitted, which only the builders take. Pass an unfitted one."
            )
        if isinstance(basis, GaussianBasis | KernelBasis) and basis.centers is None:
            # The centres are drawn from the tuning rows, whose number would hide the request.
            check_center_count(min(basis.n_centers or len(split.rows), len(split.rows)))
        check_variety(split.rows, scaling.map, only_warn=True)
        self._scaler: FeatureMap | None = scaling.map
        self._whiten = getattr(basis, "whiten", None)
        if isinstance(basis, str) and basis == "gaussian":
            basis = GaussianBasis(random_state=rng)
        self._widths: list[float] = []
        sample = split.sample
        if isinstance(basis, str) and basis == "additive":  # it has its own scale, of ranks
            self._scaler = None
            sample = split.rows
        else:
            if scaling.scale is not False:
                check_sentinels(sample)
            sample = sample.with_features(scaling.map.transform(sample.X))
        if isinstance(basis, GaussianBasis | KernelBasis) and basis.centers is not None:
            centers = split.rows.schema.read(basis.centers, "centers", "the basis", guard=False)
            basis = replace(basis, centers=scaling.map.transform(centers))
        elif isinstance(basis, GaussianBasis | KernelBasis):
            drawn = chosen_centers(basis, sample, check_random_state(basis.random_state))
            basis = replace(basis, centers=pooled(drawn, sample.with_weight().X))
        if not isinstance(basis, GaussianBasis):
            if not is_auto(width):
                raise InputError("width applies to a Gaussian basis only. Set basis='gaussian'.")
            self._fitted = self._fit(basis, sample, split.sample)
            return
        self._fitted = fitted = fit_basis(replace(basis, whiten=False), sample)
        assert isinstance(fitted, GaussianMap)
        if is_auto(width):
            self._widths = [f * fitted.width for f in (_WIDTHS if basis.width == "median" else [1])]
        else:
            self._widths = [check_positive("width", value) for value in choices("width", width)]

    def each(self, *, whiten: bool) -> Iterator[tuple[dict[str, object], FeatureMap]]:
        """Yield each basis with its settings. `whiten` yields to a `GaussianBasis`'s own choice."""
        if not isinstance(self._fitted, GaussianMap) or not self._widths:
            yield {}, self._scaled(self._fitted)
            return
        whiten = whiten if self._whiten is None else self._whiten
        for width in self._widths:
            bumps = replace(self._fitted, width=width)
            yield {"width": width}, self._scaled(whitened(bumps) if whiten else bumps)

    def _fit(self, basis: Basis, scaled: PUData, as_read: PUData) -> FeatureMap:
        """Fit a basis. A transformer that picks columns by name or type gets the user's own."""
        try:
            return fit_basis(basis, scaled)
        except InputError:
            if not (is_transformer(basis) and as_read.schema.columns):
                raise
        self._scaler = None
        return fit_basis(basis, as_read)

    def _scaled(self, basis: FeatureMap) -> FeatureMap:
        return basis if self._scaler is None else ChainMap(self._scaler, basis)
