"""A fitted model and how it is read, and the solution that adds its certificate."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace

import numpy as np

from ..data.arrays import Array, Matrix, Number, ReadOnlyArrays, RowVector, row_blocks
from ..data.errors import InputError, UnavailableError
from ..data.estimate import Estimate
from ..data.partitions import Partitions, map_rows
from ..data.samples import PUData, check_prior
from ..data.scenario import Scenario, changed, least_prior, prior_needed, ratio_above_one
from ..data.tables.containers import TableLike
from ..data.tables.schema import Schema
from ..evaluation.knowledge import knowledge_of, rows_to_measure
from ..evaluation.thresholds import OperatingPoint
from ..features.maps import FeatureMap, sharing_first_steps
from ..program.certificate import KKTReport
from .links import Link, NoLink

#: A ratio that is off by less than this share is within the noise of any fit.
_HARMLESS = 0.05
#: An estimated prior with a wider interval than this says nothing.
_WIDEST_PRIOR = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(ReadOnlyArrays):
    r"""The classifier of a model $w \cdot \phi(x) + b$.

    Its methods take rows with the training columns. Dask rows give a lazy Dask result.

    Attributes
    ----------
    coef : ndarray
        The coefficients $w$.
    intercept : float
        The intercept $b$.
    scenario : Scenario or None
        The priors and costs that the decisions are for. It is None for an estimator that was given
        no prior, which flags where the density ratio exceeds 1.
    basis : object
        The fitted basis: ``basis.transform(X)`` is $\phi(X)$. A Gaussian one also has `centers`
        and `width`.
    """

    coef: Array
    intercept: float
    scenario: Scenario | None
    basis: FeatureMap
    #: How rows are read.
    _inputs: Schema
    #: How the output stands for the density ratio.
    _link: Link
    #: The link's score above which a row is flagged, if it was set to meet an operating `_point`.
    _threshold: float | None = None
    _point: OperatingPoint | None = None
    #: The share by which a user's terms have put the ratio off.
    _distortion: float = 0.0
    #: With no scenario, this share of the training rows is all that is known of the prior.
    _marked_share: float = 0.0

    def __repr__(self) -> str:
        return f"Predictor({len(self.coef)} coefficients, {self.scenario})"

    def decision_function(self, X: TableLike) -> RowVector:
        """Return a score for each row: positive means flagged. It is never clipped.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        return self._decision(self._output(self._inputs.read(X)))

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
        return self._ratio(self._inputs.read(X))

    def posterior(self, X: TableLike) -> RowVector:
        """Return the probability that each row is positive, at the test prior.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        return self._posterior(self._inputs.read(X))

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
        moved = self._retargeted(
            point,
            held_out,
            train_prior=train_prior,
            test_prior=test_prior,
            cost_fn=cost_fn,
            cost_fp=cost_fp,
        )
        if held_out is not None:
            check_prior(moved._scenario_or_least.train_prior, held_out[0].marked_share)
            if moved._point is None:
                raise InputError("on is only used to meet a rate. Give one, such as recall=0.8.")
        return moved

    # The private methods take rows that `_inputs` has read already, or the outputs on them.

    def _output(self, X: Matrix | Partitions) -> RowVector:
        """Return ``coef·basis(x) + intercept`` for each row."""
        # The function may be sent to a cluster, and should not take a solution's duals along.
        basis = self.basis
        coef = self.coef
        intercept = self.intercept
        return map_rows(lambda rows: basis.transform(rows) @ coef + intercept, X, len(coef))

    def _decision(self, output: RowVector) -> RowVector:
        """Return a score that is positive for flagged rows."""
        return self._link.score(output) - self._cut

    def _training_posterior(self, output: RowVector) -> RowVector:
        """Return π·r; for a model with no ratio, its output squeezed into [0, 1]."""
        if isinstance(self._link, NoLink):
            return np.clip((output + 1) / 2, 0, 1)
        prior = self._scenario_or_least.train_prior
        return np.minimum(prior * self._link.ratio(output, prior), 1)

    def _ratio(self, X: Matrix | Partitions, caller: str = "density_ratio") -> RowVector:
        if isinstance(self._link, NoLink) or not self._has_ratio:
            raise InputError(f"{caller} needs a density ratio, but {self._why_no_ratio}")
        return self._link.ratio(self._output(X), self._scenario_or_least.train_prior)

    def _posterior(self, X: Matrix | Partitions) -> RowVector:
        scenario = self._require_scenario("posterior", "density_ratio needs none.")
        return posterior_at(scenario, self._ratio(X, "posterior"))

    @property
    def _cut(self) -> float:
        """The link's score above which a row is flagged."""
        if self._threshold is not None:
            return self._threshold
        return self._link.cut(self.scenario or ratio_above_one(least_prior(self._marked_share)))

    @property
    def _why_no_ratio(self) -> str | None:
        """Why the output yields no density ratio, and so no probabilities; None if it does."""
        if isinstance(self._link, NoLink):
            return self._link.reason
        if self._distortion <= _HARMLESS:
            return None
        return (
            "your constraints, penalties or objective have left the outputs uncalibrated, by "
            f"{self._distortion:.0%} or so. For probabilities, fit without those terms."
        )

    @property
    def _has_ratio(self) -> bool:
        return self._why_no_ratio is None

    @property
    def _scenario_or_least(self) -> Scenario:
        """The scenario, for a figure that is the same at every prior."""
        return self.scenario or Scenario(least_prior(self._marked_share))

    def _require_scenario(self, caller: str, otherwise: str = "") -> Scenario:
        """Return the scenario, for a `caller` that needs a prior. `otherwise` names a way on."""
        if self.scenario is None:
            raise prior_needed(caller, otherwise)
        return self.scenario

    def _alone(self) -> "Predictor":
        """Return the model without any certificate, which a change would make untrue."""
        return Predictor(**{each.name: getattr(self, each.name) for each in fields(Predictor)})

    def _scored(self, on: PUData) -> tuple[PUData, Array]:
        """Return the user's held-out rows, ready to measure rates on, and the outputs on them."""
        rows = rows_to_measure("on", on, "retarget").read_again(self._inputs, "on").with_weight()
        outputs = self._output(rows.X)
        return knowledge_of(rows).calibrated(self._link.score(outputs)).rows, outputs

    def _retargeted(
        self,
        point: OperatingPoint | None,
        held_out: tuple[PUData, Array] | None,
        **changes: float | Estimate | None,
    ) -> "Predictor":
        """Return the model for a scenario with these changes; None changes nothing.

        An operating point is met on the `held_out` rows, which come with their outputs. The last
        one stays in force until a new one, or a cost, is given.
        """
        _check_informative(changes["test_prior"])
        scenario = changed(self._scenario_or_least, **changes)
        is_same = scenario == self._scenario_or_least
        if point is None and changes["cost_fn"] is None and changes["cost_fp"] is None:
            point = self._point
        moved = self._alone()
        if self.scenario is not None or changes["train_prior"] is not None:
            moved = replace(moved, scenario=scenario)
        if point is None or point.name == "false_positive_rate" or not is_same:
            moved._require_scenario("This retarget", "A recall or an alert_rate needs none.")
        if point is None:
            if not self._has_ratio:
                raise UnavailableError(
                    f"retarget needs a density ratio, but {self._why_no_ratio} Or give it a rate, "
                    "such as recall=0.8: that needs none, and can come with new priors."
                )
            return replace(moved, _threshold=None, _point=None)
        if held_out is not None:
            rows, outputs = held_out
            threshold = point.threshold(rows, self._link.score(outputs), scenario)
            return replace(moved, _threshold=threshold, _point=point)
        if point == self._point and (point.name == "recall" or is_same):
            return moved
        raise InputError(
            f"To meet {point}, retarget needs rows that the model was not fitted on. Pass them as "
            "on=PUData(...)."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Predictor):
    """The answer to a `Problem`: a `Predictor` with its certificate. Immutable and picklable.

    Attributes
    ----------
    objective : float
        The objective at `coef` and `intercept`, recomputed from the data.
    status : {"optimal", "stationary", "inaccurate"}
        The certificate's verdict. "stationary" is the most that a non-convex problem gets.
    kkt : KKTReport
        The residuals behind that verdict.
    solver : str
        The solver's name, in lower case unless it is a user's own.
    method : str
        Which of the native solver's methods found the answer; empty for other solvers.
    lam, l1 : float
        The weights of the penalties at which it was solved. None in files before version 3.
    iterations : int
        The solver's iterations, over all attempts and subproblems.
    solve_time : float
        Seconds spent, the certificate included.
    history : tuple of float
        The objective after each round of the convex-concave procedure; otherwise empty.
    polished : bool
        Whether an active-set step finished the solver's answer, or found its multipliers.
    scenario_weights : ndarray
        The least favourable mix of a minimax's scenarios: the multipliers of the maximum, which sum
        to one. `scenario` is that mix. After `minimize`, they are those of the first maximum.
    """

    _: KW_ONLY
    objective: float
    status: str
    kkt: KKTReport
    solver: str
    iterations: int
    solve_time: float
    history: tuple[float, ...]
    polished: bool
    method: str
    lam: float | None
    l1: float | None
    scenario_weights: Array
    _duals: dict[str, Array]
    _shadow_prices: tuple[Array, ...]
    _variables: dict[str, Array]
    #: The names of the constraints that bind, or None if they are not known.
    _active: tuple[str, ...] | None
    #: Why the native solver could not have taken the problem.
    _obstacle: str

    @property
    def duals(self) -> dict[str, Array]:
        """A copy of the multipliers by name, in the form that `Problem.certify` takes."""
        return {name: np.array(values) for name, values in self._duals.items()}

    @property
    def shadow_prices(self) -> tuple[Array, ...]:
        """The dual of each constraint given to `Problem.subject_to`, in order.

        For an inequality it is non-negative: the rate at which the objective falls as the
        constraint is loosened.
        """
        return tuple(np.array(price)[()] for price in self._shadow_prices)

    @property
    def variables(self) -> dict[str, Array]:
        """The values of the user's own CVXPY variables, by name.

        The second of two that are both named "t" is "t#2".
        """
        return {name: np.array(values)[()] for name, values in self._variables.items()}

    def __repr__(self) -> str:
        return f"Solution({self.status}, objective={self.objective:.8g}, solver={self.solver!r})"

    def __str__(self) -> str:
        method = f" ({self.method})" if self.method else ""
        steps = "iteration" if self.iterations == 1 else "iterations"
        polished = "polished, " if self.polished else ""
        lines = [
            f"{self.status}: objective {self.objective:.8g}",
            f"{self.solver} solver{method}, {self.iterations} {steps}, "
            f"{polished}{self.solve_time:.3g} s",
        ]
        if self._obstacle:
            lines.append(f"not for the native solver: {self._obstacle}")
        if len(self.scenario_weights) > 1:
            lines.append(f"scenario weights: {self.scenario_weights.round(3)}")
        if self._shadow_prices and self._active == ():
            lines.append("no constraint binds")
        lines += [f"active: {name}" for name in self._active or ()]
        return "\n".join([*lines, str(self.kkt)])


def posterior_at(scenario: Scenario, ratio: Number) -> Number:
    """Return the probability of being positive at the test prior, given pos(x)/unl(x)."""
    train = scenario.train_prior
    test = scenario.test_prior
    negative = (1 - test) * np.maximum(1 - train * ratio, 0) / (1 - train)
    return test * ratio / (test * ratio + negative)


def outputs_of(models: Sequence[Predictor], X: Matrix) -> Array:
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
