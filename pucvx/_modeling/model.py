"""A fitted model as the package itself sees it: plain parts, and a free threshold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._features.inputs import Inputs
from .._features.maps import FeatureMap
from .._task.arrays import Array, ReadOnlyArrays, RowVector, map_rows
from .._task.errors import InputError
from .._task.scenario import Scenario
from .links import Link, NoLink


@dataclass(frozen=True, eq=False)
class Model(ReadOnlyArrays):
    """The output ``coef·basis(x) + intercept``, and how it is read.

    A row is flagged where the link's score of the output exceeds `threshold`. None stands for
    the threshold at which the scenario's costs balance.
    """

    inputs: Inputs
    basis: FeatureMap
    link: Link
    scenario: Scenario
    coef: Array
    intercept: float = 0.0
    threshold: float | None = None

    @property
    def has_ratio(self) -> bool:
        """Whether the output yields a density ratio, and so probabilities."""
        return not isinstance(self.link, NoLink)

    def output(self, X: Any) -> RowVector:
        """Return the output on rows with the training columns."""
        basis, coef, intercept = self.basis, self.coef, self.intercept
        return map_rows(
            lambda rows: basis.transform(rows) @ coef + intercept, self.inputs.check(X), len(coef)
        )

    def decision(self, output: RowVector) -> RowVector:
        """Return a score that is positive for flagged rows."""
        free = self.threshold
        return self.link.score(output) - (self.link.cut(self.scenario) if free is None else free)

    def training_posterior(self, output: RowVector) -> RowVector:
        """Return π·r; for a model with no ratio, its output squeezed into [0, 1]."""
        if isinstance(self.link, NoLink):
            return np.clip((output + 1) / 2, 0, 1)
        return np.minimum(self.scenario.train_prior * self.link.ratio(output), 1)

    def ratio(self, X: Any, caller: str = "density_ratio") -> RowVector:
        """Return pos(x)/unl(x) for each row."""
        return self._require_link(caller).ratio(self.output(X))

    def posterior(self, X: Any) -> RowVector:
        """Return the probability that each row is positive, at the test prior."""
        ratio = self.ratio(X, "posterior")
        train, test = self.scenario.train_prior, self.scenario.test_prior
        negative = (1 - test) * np.maximum(1 - train * ratio, 0) / (1 - train)
        return test * ratio / (test * ratio + negative)

    def retargeted(self, **changes: float | None) -> "Model":
        """Return the model for a scenario with these changes; None changes nothing."""
        self._require_link("retarget")
        given = {name: value for name, value in changes.items() if value is not None}
        return replace(self, scenario=replace(self.scenario, **given), threshold=None)

    def _require_link(self, caller: str) -> Any:
        if isinstance(self.link, NoLink):
            raise InputError(f"{caller} needs a density ratio, but {self.link.reason}")
        return self.link
