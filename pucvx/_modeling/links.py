"""How a model's output relates to the density ratio ``r = pos/unl``."""

from dataclasses import dataclass

import numpy as np

from .._task.arrays import RowVector
from .._task.checks import check_choice, check_share
from .._task.losses import LOSSES
from .._task.scenario import Scenario, risk_weights

LINKED_LOSSES = tuple(name for name, loss in LOSSES.items() if loss.has_link)


@dataclass(frozen=True)
class RiskLink:
    """The link of the convex risk of `scenario`, with one of `LINKED_LOSSES`."""

    loss: str
    scenario: Scenario

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, LINKED_LOSSES)

    def ratio(self, output: RowVector, train_prior: float) -> RowVector:
        """Return the ratio, cut to its range ``[0, 1/train_prior]``."""
        a, c, d = weights = risk_weights(self.scenario)
        eta = np.clip(LOSSES[self.loss].probability(output), 0, self._eta(1 / train_prior))
        return eta * d / (a + weights.k - eta * max(a - c, 0))

    def score(self, output: RowVector) -> RowVector:
        """Return what is compared with the threshold."""
        return output

    def cut(self, scenario: Scenario) -> float:
        """Return the score above which `scenario` would flag."""
        if scenario == self.scenario:
            return 0.0
        return LOSSES[self.loss].margin(self._eta(scenario.threshold / scenario.train_prior))

    def _eta(self, ratio: float) -> float:
        """Return the loss's own probability at which the output stands for `ratio`."""
        a, c, d = weights = risk_weights(self.scenario)
        return ratio * (a + weights.k) / (d + ratio * max(a - c, 0))


@dataclass(frozen=True)
class RatioLink:
    """The link of a model of the ratio itself, in the `direction` "p/u" or "u/p".

    `train_prior` is the one that it was fitted with, which sets the unit of its scores.
    """

    direction: str
    train_prior: float

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, ("p/u", "u/p"))
        check_share("train_prior", self.train_prior)

    def ratio(self, output: RowVector, train_prior: float) -> RowVector:
        """Return the ratio, cut to its range ``[0, 1/train_prior]``."""
        if self.direction == "p/u":
            return np.clip(output, 0, 1 / train_prior)
        return 1 / np.maximum(output, train_prior)

    def score(self, output: RowVector) -> RowVector:
        """Return what is compared with the threshold."""
        return self.train_prior * output if self.direction == "p/u" else -output

    def cut(self, scenario: Scenario) -> float:
        """Return the score above which `scenario` would flag."""
        ratio = scenario.threshold / scenario.train_prior
        return self.train_prior * ratio if self.direction == "p/u" else -1 / ratio


@dataclass(frozen=True)
class NoLink:
    """The reading of a model that yields no ratio, for the given `reason`: by its sign alone."""

    reason: str

    def score(self, output: RowVector) -> RowVector:
        """Return what is compared with the threshold."""
        return output

    def cut(self, scenario: Scenario) -> float:
        """Return the threshold of the one scenario that the model was fitted for."""
        return 0.0


Link = RiskLink | RatioLink | NoLink
