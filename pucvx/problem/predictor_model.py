"""A fitted model as the package itself sees it: plain parts, and a free threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array, Matrix, ReadOnlyArrays, RowVector, row_blocks
from ..data.errors import InputError, UnavailableError
from ..data.estimate import Estimate
from ..data.partitions import map_rows
from ..data.samples import Rows
from ..data.scenario import Scenario, changed, require_prior
from ..data.tables.schema import Schema
from ..evaluation.thresholds import OperatingPoint
from ..features.maps import FeatureMap, sharing_first_steps
from .links import Link, NoLink, OddsLink, RatioLink, RiskLink

#: A ratio that is off by less than this share is within the noise of any fit.
_HARMLESS = 0.05

#: An estimated prior with a wider interval than this says nothing.
_WIDEST_PRIOR = 0.9


@dataclass(frozen=True, eq=False)
class Model(ReadOnlyArrays):
    """The output ``coef·basis(x) + intercept``, and how it is read.

    A row is flagged where the link's score of the output exceeds `threshold`. None stands for
    the threshold at which the scenario's costs balance; any other was set to meet `point`.
    A user's terms have put the ratio off by the share `distortion`.
    """

    inputs: Schema
    basis: FeatureMap
    link: Link
    scenario: Scenario
    coef: Array
    intercept: float = 0.0
    threshold: float | None = None
    point: OperatingPoint | None = None
    distortion: float = 0.0

    @property
    def why_no_ratio(self) -> str | None:
        """Why the output yields no density ratio, and so no probabilities; None if it does."""
        if isinstance(self.link, NoLink):
            return self.link.reason
        if self.distortion <= _HARMLESS:
            return None
        return (
            "your constraints, penalties or objective have left the outputs uncalibrated, by "
            f"{self.distortion:.0%} or so. For probabilities, fit without those terms."
        )

    @property
    def has_ratio(self) -> bool:
        """Whether the output yields a density ratio."""
        return self.why_no_ratio is None

    def output(self, X: Matrix) -> RowVector:
        """Return the output on rows that `inputs` has read."""
        basis, coef, intercept = self.basis, self.coef, self.intercept
        return map_rows(lambda rows: basis.transform(rows) @ coef + intercept, X, len(coef))

    def decision(self, output: RowVector) -> RowVector:
        """Return a score that is positive for flagged rows."""
        free = self.threshold
        return self.link.score(output) - (self.link.cut(self.scenario) if free is None else free)

    def training_posterior(self, output: RowVector) -> RowVector:
        """Return π·r; for a model with no ratio, its output squeezed into [0, 1]."""
        if isinstance(self.link, NoLink):
            return np.clip((output + 1) / 2, 0, 1)
        prior = self.scenario.train_prior
        return np.minimum(prior * self.link.ratio(output, prior), 1)

    def ratio(self, X: Matrix, caller: str = "density_ratio") -> RowVector:
        """Return pos(x)/unl(x) for each row."""
        return self._require_link(caller).ratio(self.output(X), self.scenario.train_prior)

    def posterior(self, X: Matrix) -> RowVector:
        """Return the probability that each row is positive, at the test prior."""
        require_prior(self.scenario, "posterior", "density_ratio needs none.")
        return posterior_at(self.scenario, self.ratio(X, "posterior"))

    def retargeted(
        self,
        point: OperatingPoint | None,
        held_out: tuple[Rows, Array] | None,
        **changes: float | Estimate | None,
    ) -> "Model":
        """Return the model for a scenario with these changes; None changes nothing.

        An operating point is met on the `held_out` rows, which come with their outputs. The last
        one stays in force until a new one, or a cost, is given.
        """
        _check_informative(changes["test_prior"])
        scenario = changed(self.scenario, **changes)
        if point is None and changes["cost_fn"] is None and changes["cost_fp"] is None:
            point = self.point
        if point is None or point.name == "false_positive_rate" or scenario != self.scenario:
            require_prior(scenario, "This retarget", "A recall or an alert_rate needs none.")
        if point is None:
            if not self.has_ratio:
                raise UnavailableError(
                    f"retarget needs a density ratio, but {self.why_no_ratio} Or give it a rate, "
                    "such as recall=0.8: that needs none, and can come with new priors."
                )
            return replace(self, scenario=scenario, threshold=None, point=None)
        if held_out is not None:
            threshold = point.threshold(held_out[0], self.link.score(held_out[1]), scenario)
            return replace(self, scenario=scenario, threshold=threshold, point=point)
        if point == self.point and (point.name == "recall" or scenario == self.scenario):
            return replace(self, scenario=scenario)
        raise InputError(
            f"To meet {point}, retarget needs rows that the model was not fitted on. Pass them as "
            "on=PUData(...)."
        )

    def _require_link(self, caller: str) -> RiskLink | RatioLink | OddsLink:
        if isinstance(self.link, NoLink) or not self.has_ratio:
            raise InputError(f"{caller} needs a density ratio, but {self.why_no_ratio}")
        return self.link


def posterior_at(scenario: Scenario, ratio: RowVector) -> RowVector:
    """Return the probability of being positive at the test prior, given pos(x)/unl(x)."""
    train, test = scenario.train_prior, scenario.test_prior
    negative = (1 - test) * np.maximum(1 - train * ratio, 0) / (1 - train)
    return test * ratio / (test * ratio + negative)


def outputs_of(models: Sequence[Model], X: Matrix) -> Array:
    """Return a column of outputs for each model, on checked rows. A shared basis is run once."""
    outputs = np.empty((X.shape[0], len(models)))
    bases = {id(model.basis): model.basis for model in models}.values()
    for block in row_blocks(X.shape[0], max(basis.size for basis in bases)):
        transform = sharing_first_steps(X[block])
        for basis in bases:
            same = [index for index, model in enumerate(models) if model.basis is basis]
            outputs[block, same] = transform(basis) @ np.transpose([models[i].coef for i in same])
    return outputs + [model.intercept for model in models]


def _check_informative(test_prior: float | Estimate | None) -> None:
    """Refuse a measured prior whose interval allows nearly anything, as its value is mere noise."""
    if not isinstance(test_prior, Estimate) or test_prior.kind == "given":
        return
    if np.ptp(test_prior.interval) > _WIDEST_PRIOR:
        raise InputError(
            f"test_prior is {test_prior:.2g}, but its interval runs from nearly 0 to 1. Estimate "
            "it on a larger batch that has not drifted, or pass a plain number."
        )
