"""How a model's output relates to the density ratio ``r = pos/unl``.

A link turns an output into a `score`, and a scenario into the `cut` above which a score is flagged.
All but `NoLink` also give the `ratio` itself, so they serve any scenario without a refit.
"""

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Number, RowVector
from ..data.scenario import RiskWeights, Scenario
from ..data.validation import check_choice, check_share
from ..program.losses import LEVEL, LOSSES, LinkTable, Surrogate

_LINKED_LOSSES = tuple(name for name, loss in LOSSES.items() if loss.link)
#: Log-odds beyond this are as good as infinite.
_HUGE = 100.0
#: A denominator is kept above this, for a threshold that no output can reach.
_LEAST_SHARE = 1e-9


@dataclass(frozen=True)
class RiskLink:
    """The link of a risk of `scenario`, with a `loss` by name or by its table, at a `tilt`.

    Where the density ratio is r, the best output has the loss's own probability

        η = gain·r / (1 + imbalance·r).
    """

    loss: str | LinkTable
    scenario: Scenario
    gain: float
    imbalance: float = 0.0
    tilt: float = LEVEL

    def __post_init__(self) -> None:
        if not isinstance(self.loss, LinkTable):
            check_choice("loss", self.loss, _LINKED_LOSSES)

    @classmethod
    def of(
        cls, loss: str | LinkTable, scenario: Scenario, weights: RiskWeights, tilt: float
    ) -> "RiskLink":
        """Return the link of the risk that has these weights."""
        a, c, d = weights
        return cls(loss, scenario, a / d, (a - c) / d, tilt)

    def ratio(self, output: RowVector, train_prior: float) -> RowVector:
        """Return the ratio, cut to its range ``[0, 1/train_prior]``."""
        eta = np.clip(self._curve.probability(output, self.tilt), 0, self._eta(1 / train_prior))
        return eta / (self.gain - eta * self.imbalance)

    def score(self, output: Number) -> Number:
        """Return what is compared with the threshold."""
        return output

    def cut(self, scenario: Scenario) -> float:
        """Return the score above which `scenario` would flag."""
        if scenario == self.scenario:
            return 0.0
        return self._curve.margin(self._eta(scenario.threshold / scenario.train_prior), self.tilt)

    def _eta(self, ratio: float) -> float:
        """Return the loss's own probability at which the output stands for `ratio`."""
        return self.gain * ratio / max(1 + self.imbalance * ratio, _LEAST_SHARE)

    @property
    def _curve(self) -> LinkTable | Surrogate:
        return self.loss if isinstance(self.loss, LinkTable) else LOSSES[self.loss]


@dataclass(frozen=True)
class RatioLink:
    """The link of a model of the ratio itself, in the `direction` "p/u" or "u/p".

    `train_prior` is the one that it was fitted with, which sets the unit of its scores. The
    ratio's denominator has the share `relative` of its numerator mixed in. The output is the ratio,
    or if it `is_log`, its logarithm.
    """

    direction: str
    train_prior: float
    relative: float = 0.0
    is_log: bool = False

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, ("p/u", "u/p"))
        check_share("train_prior", self.train_prior)

    def ratio(self, output: RowVector, train_prior: float) -> RowVector:
        """Return the ratio, cut to its range ``[0, 1/train_prior]``."""
        beta = self.relative
        edge = self._modelled(1 / train_prior)
        output = np.exp(np.minimum(output, _HUGE)) if self.is_log else output
        if self.direction == "p/u":
            output = np.clip(output, 0, edge)
            return (1 - beta) * output / (1 - beta * output)
        return np.maximum(1 / np.maximum(output, edge) - beta, 0) / (1 - beta)

    def output_for(self, ratio: float) -> float:
        """Return the output that stands for the ratio pos/unl."""
        value = self._modelled(ratio)
        return (np.log(value) if value else -np.inf) if self.is_log else value

    def _modelled(self, ratio: float) -> float:
        beta = self.relative
        if self.direction == "p/u":
            return ratio / (1 - beta + beta * ratio)
        return 1 / (beta + (1 - beta) * ratio)

    def score(self, output: Number) -> Number:
        """Return what is compared with the threshold."""
        if self.direction == "u/p":
            return -output
        return output if self.is_log else self.train_prior * output

    def cut(self, scenario: Scenario) -> float:
        """Return the score above which `scenario` would flag."""
        return self.score(self.output_for(scenario.threshold / scenario.train_prior))


@dataclass(frozen=True)
class OddsLink:
    """The link of a model for which ``slope·output + offset`` is log(pos/rest).

    The rest is U without its marked rows, whose share of it is `marked_share`.
    """

    marked_share: float
    slope: float = 1.0
    offset: float = 0.0

    def ratio(self, output: RowVector, train_prior: float) -> RowVector:
        """Return the ratio, cut to its range ``[0, 1/train_prior]``."""
        rest = np.exp(np.minimum(-self.score(output), _HUGE))
        share = self.marked_share
        return 1 / np.maximum(share + (1 - share) * rest, train_prior)

    def score(self, output: Number) -> Number:
        """Return what is compared with the threshold."""
        return self.slope * output + self.offset

    def cut(self, scenario: Scenario) -> float:
        """Return the score above which `scenario` would flag."""
        rest = scenario.train_prior / scenario.threshold - self.marked_share
        return float(-np.log(max(rest / (1 - self.marked_share), np.exp(-_HUGE))))


@dataclass(frozen=True)
class NoLink:
    """The reading of a model that yields no ratio, for the given `reason`: by its sign alone."""

    reason: str

    def score(self, output: Number) -> Number:
        """Return what is compared with the threshold."""
        return output

    def cut(self, scenario: Scenario) -> float:
        """Return the threshold of the one scenario that the model was fitted for."""
        return 0.0


Link = RiskLink | RatioLink | OddsLink | NoLink
