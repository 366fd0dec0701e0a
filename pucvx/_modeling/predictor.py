"""The public face of a fitted model."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._features.maps import FeatureMap
from .._task.arrays import Array, RowVector
from .._task.scenario import Scenario
from .model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    r"""The classifier of a model $w \cdot \phi(x) + b$.

    Its methods take rows with the training columns. Dask rows give a lazy Dask result.
    """

    _model: Model

    def __repr__(self) -> str:
        return f"Predictor({len(self.coef)} coefficients, {self.scenario})"

    @property
    def coef(self) -> Array:
        """The coefficients $w$."""
        return self._model.coef

    @property
    def intercept(self) -> float:
        """The intercept $b$."""
        return self._model.intercept

    @property
    def scenario(self) -> Scenario:
        """The priors and costs that the decisions are for."""
        return self._model.scenario

    @property
    def basis(self) -> FeatureMap:
        r"""The fitted basis: ``basis.transform(X)`` is $\phi(X)$.

        A Gaussian one also has `centers` and `width`.
        """
        return self._model.basis

    def decision_function(self, X: Any) -> RowVector:
        """Return a score for each row: positive means flagged. It is never clipped."""
        return self._model.decision(self._model.output(X))

    def predict(self, X: Any) -> RowVector:
        """Return +1 for each flagged row and -1 for the others."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def density_ratio(self, X: Any) -> RowVector:
        r"""Return the estimate of pos(x)/unl(x), clipped to its true range $[0, 1/\pi]$."""
        return self._model.ratio(X)

    def posterior(self, X: Any) -> RowVector:
        """Return the probability that each row is positive, at the test prior."""
        return self._model.posterior(X)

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
        moved = self._model.retargeted(test_prior=test_prior, cost_fn=cost_fn, cost_fp=cost_fp)
        return Predictor(moved)


AnyPredictor = TypeVar("AnyPredictor", bound=Predictor)


def model_of(predictor: Predictor) -> Model:
    """Return the model behind a predictor."""
    return predictor._model


def read_as(predictor: AnyPredictor, link: Any, scenario: Scenario) -> AnyPredictor:
    """Return a predictor whose output is the same, but is read by another link and scenario."""
    return replace(predictor, _model=replace(predictor._model, link=link, scenario=scenario))
