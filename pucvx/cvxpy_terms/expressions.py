"""Risks as CVXPY expressions, which remember what they stand for so that a program can hold it.

They also keep the mean of a smooth loss from being taken for an error rate. Under the double hinge,
every risk and rate is that of a classifier which flags at random between the kinks. Under any other
loss they are only means of losses, each on a scale of its own. Their sum still has the Bayes sign
at its minimum, but which of two is the greater says nothing of the errors.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.atom import Atom
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.samples import check_prior, dask_refusal
from ..data.scenario import RiskWeights, Scenario, risk_weights, scenarios_in
from ..data.validation import as_numbers
from ..program.losses import Surrogate
from ..program.pu_risks import EmpiricalRisks, no_error_rate
from ..program.risks import Risk, SumOfMaxima
from ..program.sample import Sample
from .affine import is_relation, sign_of
from .variables import Node, Valuation, Variables, shortened

#: Two weights that cancel may leave this share of themselves, of either sign.
_ROUNDING = 1e-12
#: A share of the rows may exceed its bound by this much, which is only rounding.
_HARMLESS_EXCESS = 1e-9


@dataclass(frozen=True, eq=False)
class Rate:
    """The 0-1 risk on the samples of `risks`, at the worst of some `weights`.

    The share of misses, of alerts or of false alarms is such a risk too.
    """

    risks: EmpiricalRisks
    weights: tuple[RiskWeights, ...]
    #: The scenarios that it is written for.
    scenarios: tuple[Scenario, ...] = ()


class MeanLoss(NamedTuple):
    """The sum of ``weights·ℓ(z) + slopes·z`` over the entries z of the vector `output`."""

    output: cp.Expression
    weights: Array
    slopes: Array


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


class LossVector(Wrap):
    """An ordinary vector that remembers its `meaning`: the addends of a `MeanLoss` of a `loss`."""

    def __init__(self, expression: cp.Expression, meaning: MeanLoss, loss: Surrogate) -> None:
        self.meaning = meaning
        self.loss = loss
        super().__init__(expression)

    def get_data(self) -> list[MeanLoss | Surrogate]:
        """Return what a copy needs, besides its argument."""
        return [self.meaning, self.loss]

    def name(self) -> str:
        """Return how it is printed."""
        return "losses"

    _supports_diffengine = RiskExpression._supports_diffengine

    def summed(self, factors: Array) -> cp.Expression:
        """Return the sum of the entries, each times a factor, as a risk."""
        output, weights, slopes = self.meaning
        meaning = MeanLoss(output, factors * weights, factors * slopes)
        linear = meaning.slopes @ output if meaning.slopes.any() or not meaning.weights.any() else 0
        if not meaning.weights.any():
            return linear
        expression = meaning.weights @ self.loss.expression(output) + linear
        return RiskExpression(expression, meaning, "mean_loss")


class Features(cp.Constant):
    """The features of the rows that were given to `Problem.output`, as opposed to any matrix."""


class RisksOnData:
    """The risk and the rates of some data, as CVXPY expressions in a problem's variables.

    Each is as the one of the same name on `Problem`.
    """

    def __init__(
        self, risks: EmpiricalRisks, variables: Variables, marked_share: float = 0.0
    ) -> None:
        self._risks = risks
        self._variables = variables
        self._marked_share = marked_share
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
        return self._written(self._risks.worst(scenarios), "risk", *weights, scenarios=scenarios)

    @property
    def miss_rate(self) -> cp.Expression:
        """A surrogate of the share of positives missed."""
        return self._written(self._risks.miss_rate(), "miss_rate", RiskWeights(1, 0, 0))

    @property
    def false_alarm_rate(self) -> cp.Expression:
        """A surrogate of the share of negatives flagged."""
        self._check_priors(self._risks.scenarios)
        meaning = self._risks.false_alarm_rate()
        return self._written(
            meaning,
            "false_alarm_rate",
            *self._risks.false_alarm_weights,
            scenarios=self._risks.scenarios,
        )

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

    def _written(
        self,
        meaning: SumOfMaxima,
        title: str,
        *weights: RiskWeights,
        scenarios: tuple[Scenario, ...] = (),
    ) -> RiskExpression:
        coef = self._variables.coef
        intercept = self._variables.centred_intercept

        def mean_loss_of(sample: Sample, tilt: float) -> cp.Expression:
            loss = self._risks.loss.tilted(tilt)
            if not sample.in_memory:
                return _RemoteLoss(coef, intercept, sample, loss)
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
        return RiskExpression(expression, meaning, title, Rate(self._risks, weights, scenarios))


class _RemoteLoss(Atom):
    """The mean loss of rows on a cluster. It has a value, but neither the rows nor a conic form."""

    def __init__(
        self, coef: cp.Expression, intercept: cp.Expression, sample: Sample, loss: Surrogate
    ) -> None:
        self.sample = sample
        self.loss = loss
        super().__init__(coef, intercept)

    def get_data(self) -> list[Sample | Surrogate]:
        """Return what a copy needs, besides its arguments."""
        return [self.sample, self.loss]

    def numeric(self, values: Sequence[Array]) -> Array:
        """Return the mean loss, which takes one pass over the rows."""
        coef = np.ravel(values[0])
        intercept = np.asarray(values[1]).item()
        return np.array(self.sample.mean_loss(self.loss, coef, intercept))

    def shape_from_args(self) -> tuple[()]:
        """Return the shape of a scalar."""
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        """Claim no sign, since a user's loss may have either."""
        return False, False

    def is_atom_convex(self) -> bool:
        """Tell that a mean of convex losses is convex."""
        return True

    def is_atom_concave(self) -> bool:
        """Tell that it is not concave."""
        return False

    def is_incr(self, idx: int) -> bool:
        """Tell that it is monotone in no argument."""
        return False

    is_decr = is_incr

    def graph_implementation(self, *_: object) -> NoReturn:
        """Refuse whatever would need the rows themselves."""
        raise dask_refusal("CVXPY's own form of a risk")

    _grad = graph_implementation


def losses(
    loss: Surrogate, output: cp.Expression, positive: ArrayLike, negative: ArrayLike
) -> LossVector:
    """Return the vector ``positive·ℓ(z) + negative·ℓ(−z)``, written with ℓ(−z) = ℓ(z) + z."""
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
    positive = _weights("positive", positive, output)
    negative = _weights("negative", negative, output)
    total = positive + negative
    total[np.abs(total) <= _ROUNDING * np.abs(positive)] = 0
    if (concave := np.flatnonzero(total < 0)).size:
        row = concave[0]
        raise InputError(
            f"The loss is not convex at row {row} of output ({concave.size} in all): positive + "
            f"negative is {positive[row]:g} + {negative[row]:g} = {total[row]:g} there, and that "
            "is the weight on the convex part of the loss. Make the sum at least 0 in every row."
        )
    entries = output if output.ndim == 1 else cp.vec(output, order="C")
    expression = cp.multiply(total, loss.expression(entries))
    expression = expression + cp.multiply(negative, entries) if negative.any() else expression
    return LossVector(expression, MeanLoss(entries, total, negative), loss)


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


# --------------------------------------------------------------------------------------------------
# Refusing to take the mean of a smooth loss for an error rate.


def check_comparisons(terms: Iterable[Node], linked: Sequence[cp.Constraint]) -> None:
    """Refuse unlike risks under one maximum or other curved atom.

    The constraints that are `linked` by a user's own variables can spell such an atom out.
    """
    for term in terms:
        for atom in _curved_atoms(term):
            _check_alike([atom])
    _check_alike(linked)


def check_bounds(constraints: Iterable[cp.Constraint], variables: Variables, theta: Array) -> None:
    """Refuse an optimum whose counted errors break a bound that its mean losses keep."""
    for constraint in constraints:
        risks = _smooth_risks(constraint)
        if not risks or not is_relation(constraint) or variables.others_in(constraint):
            continue
        value = Valuation(variables.values(theta))
        for node, rate in risks:
            counts = (rate.risks.counted(w, *variables.design.split(theta)) for w in rate.weights)
            value.assume(node, max(counts))
        excess = np.max(sign_of(constraint) * value(constraint.expr))
        if excess > _HARMLESS_EXCESS:
            raise no_error_rate(
                f"Counted on the training rows, the errors at the optimum break the constraint "
                f"{shortened(constraint)} by {excess:.3g}. Its losses keep it",
                risks[0][1].risks.loss,
            )


def _check_alike(terms: Sequence[Node]) -> None:
    """Require risks to be those of one scenario, though they may be on different rows."""
    rates = [rate for term in terms for _, rate in _smooth_risks(term)]
    for rate in rates[1:]:
        if not _are_alike(rates[0], rate):
            raise no_error_rate(
                f"The term {shortened(terms[-1])} compares different scenarios or rates",
                rate.risks.loss,
            )


def _are_alike(first: Rate, second: Rate) -> bool:
    """Tell whether two risks have the same loss on a positive, and the same on a negative.

    So do groups with priors of their own, if none of them shifts and the costs are the same.
    """
    one = first.weights[0]
    other = second.weights[0]
    if first.risks.samples is second.risks.samples:
        return np.allclose(one, other, atol=0)
    # A rate has no c, and is like no risk.
    odds = [each.a / each.c if each.c else -each.a for each in (one, other)]
    return np.allclose([one.d, odds[0]], [other.d, odds[1]], atol=0)


def _smooth_risks(node: Node) -> list[tuple[RiskExpression, Rate]]:
    """Return the risks and rates in a term whose values are no error rates."""
    if not isinstance(node, RiskExpression):
        return [found for argument in node.args for found in _smooth_risks(argument)]
    return [(node, node.rate)] if node.rate and not node.rate.risks.loss.counts_errors else []


def _curved_atoms(node: Node) -> list[Node]:
    """Return the outermost parts of a term that are neither affine nor risks."""
    if isinstance(node, RiskExpression):
        return []
    if isinstance(node, AffAtom) or (isinstance(node, cp.Constraint) and is_relation(node)):
        return [atom for argument in node.args for atom in _curved_atoms(argument)]
    return [node]
