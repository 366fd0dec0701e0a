"""How a model's output relates to the density ratio ``r = pos/unl``."""

from dataclasses import dataclass

import numpy as np

from .._task.arrays import RowVector
from .._task.checks import check_choice, check_share
from .._task.scenario import Scenario, risk_weights


@dataclass(frozen=True)
class RiskLink:
    """The link of the convex risk of `scenario`, with the "squared" or "logistic" loss."""

    loss: str
    scenario: Scenario

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, ("squared", "logistic"))

    def ratio(self, output: RowVector) -> RowVector:
        """Return the ratio, which lies in ``[0, 1/π]``."""
        a, c, d = weights = risk_weights(self.scenario)
        if self.loss == "squared":
            eta = (output + 1) / 2
        else:
            eta = 1 / (1 + np.exp(np.minimum(-output, 700)))
        eta = np.clip(eta, 0, min(1, 1 / (2 * self.scenario.threshold)))
        return eta * d / (a + weights.k - eta * max(a - c, 0))

    def decision(self, output: RowVector, scenario: Scenario) -> RowVector:
        """Return the output, shifted so that it is positive where `scenario` would flag."""
        if scenario == self.scenario:
            return output
        a, c, d = weights = risk_weights(self.scenario)
        ratio = scenario.threshold / scenario.train_prior
        eta = ratio * (a + weights.k) / (d + ratio * max(a - c, 0))
        return output - (2 * eta - 1 if self.loss == "squared" else np.log(eta / (1 - eta)))


@dataclass(frozen=True)
class RatioLink:
    """The link of a model of the ratio itself, in the `direction` "p/u" or "u/p"."""

    direction: str
    train_prior: float

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, ("p/u", "u/p"))
        check_share("train_prior", self.train_prior)

    def ratio(self, output: RowVector) -> RowVector:
        """Return the ratio, which lies in ``[0, 1/π]``."""
        if self.direction == "p/u":
            return np.clip(output, 0, 1 / self.train_prior)
        return 1 / np.maximum(output, self.train_prior)

    def decision(self, output: RowVector, scenario: Scenario) -> RowVector:
        """Return a score that is positive where `scenario` would flag."""
        if self.direction == "p/u":
            return self.train_prior * output - scenario.threshold
        return self.train_prior / scenario.threshold - output


Link = RiskLink | RatioLink


def posterior_at_test_prior(ratio: RowVector, scenario: Scenario) -> RowVector:
    """Return the probability of being positive at the test prior, from the ratio."""
    train, test = scenario.train_prior, scenario.test_prior
    negative = (1 - test) * np.maximum(1 - train * ratio, 0) / (1 - train)
    return test * ratio / (test * ratio + negative)
