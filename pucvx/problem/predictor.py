"""The public face of a fitted model."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ..data.arrays import Array, Matrix, RowVector
from ..data.errors import InputError
from ..data.estimate import Estimate
from ..data.samples import Rows
from ..data.samples_data import PUData, check_prior, rows_in_memory
from ..data.scenario import Scenario
from ..data.tables.containers import TableLike
from ..evaluation.thresholds import OperatingPoint
from ..evaluation.verdicts import calibrated
from ..features.maps import FeatureMap
from .links import Link
from .predictor_model import Model

_SHOWN = ("coef", "intercept", "scenario", "basis")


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
    _model: Model

    def __post_init__(self) -> None:
        # After `dataclasses.replace`, the public fields have the last word.
        shown = {name: getattr(self, name) for name in _SHOWN}
        if any(value is not getattr(self._model, name) for name, value in shown.items()):
            vars(self)["_model"] = replace(self._model, **shown)
            vars(self)["coef"] = self._model.coef

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        return f"Predictor({len(self.coef)} coefficients, {self.scenario})"

    def decision_function(self, X: TableLike) -> RowVector:
        """Return a score for each row: positive means flagged. It is never clipped.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        return self._model.decision(self._model.output(self._read(X)))

    def predict(self, X: TableLike) -> RowVector:
        """Return +1 for each flagged row and -1 for the others.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        return np.where(self.decision_function(X) > 0, 1, -1)

    def density_ratio(self, X: TableLike) -> RowVector:
        r"""Return the estimate of pos(x)/unl(x), clipped to its true range $[0, 1/\pi]$.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        return self._model.ratio(self._read(X))

    def posterior(self, X: TableLike) -> RowVector:
        """Return the probability that each row is positive, at the test prior.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        return self._model.posterior(self._read(X))

    def retarget(
        self,
        *,
        test_prior: float | Estimate | None = None,
        cost_fn: float | None = None,
        cost_fp: float | None = None,
        train_prior: float | Estimate | None = None,
        recall: float | None = None,
        alert_rate: float | None = None,
        false_positive_rate: float | None = None,
        confidence: float | None = None,
        on: PUData | None = None,
    ) -> "Predictor":
        """Move the threshold to other priors or costs, or to a rate, without refitting.

        The result minimises no program, so it has no certificate.

        Parameters
        ----------
        test_prior, cost_fn, cost_fp, train_prior : optional
            The parts of the scenario to change. Those that are omitted are kept.
        recall, alert_rate, false_positive_rate, confidence : float, optional
            The rate at which to put the threshold, as for `PUClassifier.retarget`.
        on : PUData, optional
            Rows that the model was not fitted on. A rate needs them, and is met on them.
        """
        point = OperatingPoint.read(
            confidence,
            recall=recall,
            alert_rate=alert_rate,
            false_positive_rate=false_positive_rate,
        )
        held_out = None if on is None else self._scored(on)
        moved = self._model.retargeted(
            point,
            held_out,
            train_prior=train_prior,
            test_prior=test_prior,
            cost_fn=cost_fn,
            cost_fp=cost_fp,
        )
        if held_out is not None:
            check_prior(moved.scenario.train_prior, held_out[0].marked_share)
            if moved.point is None:
                raise InputError("on is only used to meet a rate. Give one, such as recall=0.8.")
        return predictor_of(moved)

    def _read(self, X: TableLike) -> Matrix:
        return self._model.inputs.read(X)

    def _scored(self, on: PUData) -> tuple[Rows, Array]:
        rows = rows_in_memory("on", on, "retarget").read_again(self._model.inputs, "on")
        rows = rows.with_weight()
        outputs = self._model.output(rows.X)
        return calibrated(rows, self._model.link.score(outputs)), outputs


AnyPredictor = TypeVar("AnyPredictor", bound=Predictor)


def parts_of(model: Model) -> tuple[Array, float, Scenario, FeatureMap, Model]:
    """Return the first arguments of the predictor, or the solution, that shows a model."""
    return model.coef, model.intercept, model.scenario, model.basis, model


def predictor_of(model: Model) -> Predictor:
    """Return the predictor that shows a model."""
    return Predictor(*parts_of(model))


def model_of(predictor: Predictor) -> Model:
    """Return the model behind a predictor."""
    return predictor._model


def read_as(predictor: AnyPredictor, link: Link, scenario: Scenario) -> AnyPredictor:
    """Return a predictor whose output is the same, but is read by another link and scenario."""
    return replace(predictor, scenario=scenario, _model=replace(predictor._model, link=link))
