"""Risks as CVXPY expressions, which remember what they stand for so that a program can hold it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import Wrap
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.samples_data import check_prior
from ..data.scenario import RiskWeights, Scenario, risk_weights, scenarios_in
from ..data.validation import as_numbers
from ..program.losses import Surrogate
from ..program.pu_risks import EmpiricalRisks
from ..program.risks_risk import Risk, SumOfMaxima
from ..program.sample import Sample
from .expressions_remote_loss import RemoteLoss
from .variables import Variables, shortened

#: Two weights that cancel may leave this share of themselves, of either sign.
_ROUNDING = 1e-12


class MeanLoss(NamedTuple):
    """The sum of ``weights·ℓ(z) + slopes·z`` over the entries z of the vector `output`."""

    output: cp.Expression
    weights: Array
    slopes: Array


class Features(cp.Constant):
    """The features of the rows that were given to `Problem.output`, as opposed to any matrix."""


@dataclass(frozen=True, eq=False)
class Rate:
    """The 0-1 risk on the samples of `risks`, at the worst of some `weights`.

    The share of misses, of alerts or of false alarms is such a risk too.
    """

    risks: EmpiricalRisks
    weights: tuple[RiskWeights, ...]


class RiskExpression(Wrap):
    """An ordinary expression that remembers its `meaning`, and is printed as its `title`.

    A mean loss is kept as it was written, since its output may hold parameters. The others have
    the `rate` that they stand for.
    """

    def __init__(
        self,
        expression: cp.Expression,
        meaning: SumOfMaxima | MeanLoss,
        title: str,
        rate: Rate | None = None,
    ) -> None:
        self.meaning = meaning
        self.title = title
        self.rate = rate
        super().__init__(expression)

    def get_data(self) -> list[SumOfMaxima | MeanLoss | str | Rate | None]:
        """Return what a copy needs, besides its argument."""
        return [self.meaning, self.title, self.rate]

    def name(self) -> str:
        """Return how it is printed."""
        return self.title

    def _supports_diffengine(self) -> bool:
        # From CVXPY 1.10, the default backend knows atoms by their class names, so not this one.
        return False


class RisksOnData:
    """The risk and the rates of some data, as CVXPY expressions in a problem's variables.

    Each is as the one of the same name on `Problem`.
    """

    def __init__(
        self, risks: EmpiricalRisks, variables: Variables, marked_share: float = 0.0
    ) -> None:
        self._risks, self._variables, self._marked_share = risks, variables, marked_share
        #: All expressions share each sample's mean loss, which is then written and evaluated once.
        self._mean_losses: dict[tuple[Sample, float], cp.Expression] = {}

    def __reduce__(self) -> tuple[type, tuple[EmpiricalRisks, Variables, float]]:
        # What CVXPY has cached in the shared expressions would hold this process's ids.
        return RisksOnData, (self._risks, self._variables, self._marked_share)

    def __repr__(self) -> str:
        samples = self._risks.samples
        return f"Risks on {samples.positive.n_rows} positive, {samples.unlabeled.n_rows} unlabeled"

    def risk(self, scenario: Scenario | Sequence[Scenario] | None = None) -> cp.Expression:
        """Return a scenario's convex risk; of several, the largest."""
        scenarios = self._risks.scenarios if scenario is None else scenarios_in(scenario)
        self._check_priors(scenarios)
        weights = map(risk_weights, scenarios)
        return self._written(self._risks.worst(scenarios), "risk", *weights)

    @property
    def miss_rate(self) -> cp.Expression:
        """A surrogate of the share of positives missed."""
        return self._written(self._risks.miss_rate(), "miss_rate", RiskWeights(1, 0, 0))

    @property
    def false_alarm_rate(self) -> cp.Expression:
        """A surrogate of the share of negatives flagged."""
        self._check_priors(self._risks.scenarios)
        meaning = self._risks.false_alarm_rate()
        return self._written(meaning, "false_alarm_rate", *self._risks.false_alarm_weights)

    @property
    def alert_rate(self) -> cp.Expression:
        """A surrogate of the share of the unlabeled rows flagged."""
        return self._written(self._risks.alert_rate(), "alert_rate", RiskWeights(0, 0, 1))

    def _check_priors(self, scenarios: tuple[Scenario, ...]) -> None:
        try:
            check_prior(min(each.train_prior for each in scenarios), self._marked_share)
        except InputError as error:
            raise InputError(
                f"{error} To give data its own prior, call on(data, scenario)."
            ) from None

    def _written(self, meaning: SumOfMaxima, title: str, *weights: RiskWeights) -> RiskExpression:
        coef, intercept = self._variables.coef, self._variables.centred_intercept

        def mean_loss_of(sample: Sample, tilt: float) -> cp.Expression:
            loss = self._risks.loss.tilted(tilt)
            if not sample.in_memory:
                return RemoteLoss(coef, intercept, sample, loss)
            if (sample, tilt) not in self._mean_losses:
                losses = loss.expression(sample.features() @ coef + intercept)
                self._mean_losses[sample, tilt] = sample.weights @ losses
            return self._mean_losses[sample, tilt]

        def one(risk: Risk) -> cp.Expression:
            slope = np.sum([block.slope * block.sample.mean for block in risk.blocks], axis=0)
            affine = slope[:-1] @ coef + slope[-1] * intercept + risk.constant
            losses = (b.share * mean_loss_of(b.sample, b.tilt) for b in risk.blocks if b.share)
            return sum(losses, affine)

        pieces = [one(risk) for risk in meaning.multiplied_out()]
        expression = cp.maximum(*pieces) if pieces[1:] else pieces[0]
        return RiskExpression(expression, meaning, title, Rate(self._risks, weights))


def mean_loss(
    loss: Surrogate, output: cp.Expression, positive: ArrayLike, negative: ArrayLike
) -> cp.Expression:
    """Return the mean of ``positive·ℓ(z) + negative·ℓ(−z)``, written with ℓ(−z) = ℓ(z) + z."""
    if not isinstance(output, cp.Expression):
        raise InputError(
            f"output must be a CVXPY expression, got {type(output).__name__}. For rows X, pass "
            "problem.output(X)."
        )
    if not (output.is_affine() and output.is_real()):
        raise InputError(
            f"output must be real and affine in coef and intercept, but is {shortened(output)}. "
            "The loss both falls and rises along a curved output, which is not convex."
        )
    positive, negative = (
        _weights("positive", positive, output),
        _weights("negative", negative, output),
    )
    total = positive + negative
    total[np.abs(total) <= _ROUNDING * np.abs(positive)] = 0
    if (concave := np.flatnonzero(total < 0)).size:
        row = concave[0]
        raise InputError(
            f"mean_loss is not convex at row {row} of output ({concave.size} in all): positive + "
            f"negative is {positive[row]:g} + {negative[row]:g} = {total[row]:g} there, and that "
            "is the weight on the convex part of the loss. Make the sum at least 0 in every row."
        )
    entries = output if output.ndim == 1 else cp.vec(output, order="C")
    meaning = MeanLoss(entries, total / output.size, negative / output.size)
    linear = meaning.slopes @ entries if negative.any() or not total.any() else 0
    if not total.any():
        return linear
    return RiskExpression(meaning.weights @ loss.expression(entries) + linear, meaning, "mean_loss")


def _weights(name: str, given: ArrayLike, output: cp.Expression) -> Array:
    if isinstance(given, cp.Expression):
        raise InputError(
            f"{name} must hold numbers, not a CVXPY expression. To weigh the whole mean by a "
            "parameter, multiply the result by it."
        )
    weights = as_numbers(name, given)
    if weights.shape not in ((), output.shape):
        raise InputError(
            f"{name} must be one number, or one for each entry of output, {output.shape}; got "
            f"shape {weights.shape}."
        )
    weights = np.broadcast_to(weights, output.shape).ravel()
    if (gaps := ~np.isfinite(weights) | np.ravel(np.ma.getmask(given))).any():
        raise InputError(
            f"{name} is missing or infinite at row {np.argmax(gaps)}. Use 0 to leave a row out."
        )
    return weights
