"""A fitted model: coefficients on a basis, and the scenario that it decides for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._task.arrays import Array, RowVector, map_rows, read_only
from .._task.errors import InputError
from .._task.feature_maps import FeatureMap
from .._task.scenario import Scenario
from .._task.tables import check_columns
from .links import Link, posterior_at_test_prior


@dataclass(frozen=True)
class Inputs:
    """The columns that a model was fitted on."""

    count: int
    names: tuple[str, ...] | None = None

    def check(self, X: Any) -> Any:
        """Return `X` as a matrix with these columns."""
        return check_columns("X", X, self.count, self.names, "the training data")


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    r"""The classifier of a model $w \cdot \phi(x) + b$.

    Its methods take rows with the training columns. Dask rows give a lazy Dask result.

    Attributes
    ----------
    coef : ndarray
        The coefficients $w$.
    intercept : float
        The intercept $b$.
    scenario : Scenario
        The priors and costs that the decisions are for.
    basis : object
        The fitted basis: ``basis.transform(X)`` is $\phi(X)$. A Gaussian one also has `centers`
        and `width`.
    """

    coef: Array
    intercept: float
    scenario: Scenario
    basis: FeatureMap
    _inputs: Inputs
    #: The way to the density ratio, or the reason why there is none.
    _link: Link | str

    def __post_init__(self) -> None:
        vars(self)["coef"] = read_only(self.coef)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        return f"Predictor({len(self.coef)} coefficients, {self.scenario})"

    def decision_function(self, X: Any) -> RowVector:
        """Return a score for each row: positive means flagged. It is never clipped."""
        return self._decision(self._output(X))

    def predict(self, X: Any) -> RowVector:
        """Return +1 for each flagged row and -1 for the others."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def density_ratio(self, X: Any) -> RowVector:
        r"""Return the estimate of pos(x)/unl(x), clipped to its true range $[0, 1/\pi]$."""
        return self._require_link("density_ratio").ratio(self._output(X))

    def posterior(self, X: Any) -> RowVector:
        """Return the probability that each row is positive, at the test prior."""
        self._require_link("posterior")
        return posterior_at_test_prior(self.density_ratio(X), self.scenario)

    def retarget(
        self,
        *,
        test_prior: float | None = None,
        cost_fn: float | None = None,
        cost_fp: float | None = None,
    ) -> "Predictor":
        """Move the threshold to another test prior or other costs, without refitting.

        What is omitted is kept. The result minimises no program, so it has no certificate.
        """
        self._require_link("retarget")
        changes = {"test_prior": test_prior, "cost_fn": cost_fn, "cost_fp": cost_fp}
        scenario = replace(self.scenario, **{k: v for k, v in changes.items() if v is not None})
        return replace(self._predictor(), scenario=scenario)

    def _predictor(self) -> "Predictor":
        """Return the model alone, without what a subclass adds."""
        return Predictor(
            self.coef, self.intercept, self.scenario, self.basis, self._inputs, self._link
        )

    def _decision(self, output: RowVector) -> RowVector:
        return output if isinstance(self._link, str) else self._link.decision(output, self.scenario)

    def _training_posterior(self, output: RowVector) -> RowVector:
        """Return π·r; for a model with no ratio, its output squeezed into [0, 1]."""
        if isinstance(self._link, str):
            return np.clip((output + 1) / 2, 0, 1)
        return np.minimum(self.scenario.train_prior * self._link.ratio(output), 1)

    def _output(self, X: Any) -> RowVector:
        basis, coef, intercept = self.basis, self.coef, self.intercept
        return map_rows(
            lambda rows: basis.transform(rows) @ coef + intercept, self._inputs.check(X), len(coef)
        )

    def _require_link(self, method: str) -> Link:
        if isinstance(self._link, str):
            raise InputError(f"{method} needs a density ratio, but {self._link}")
        return self._link
