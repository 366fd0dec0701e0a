"""The risks and rates of one model on one set of samples, as parts of a program."""

from dataclasses import dataclass

import numpy as np

from .._program.design import Design
from .._program.risk import Risk
from .._task.arrays import Array
from .._task.losses.surrogate import Surrogate
from .._task.scenario import RiskWeights, Scenario, risk_weights
from .links import Link, NoLink, RiskLink


@dataclass(frozen=True, eq=False)
class Risks:
    """The risks on the samples P, U and perhaps N of a `design`, of which N has `pn_weight`.

    `scenarios` are those that the builder was given. A `clamped` risk has a second piece.
    """

    design: Design
    loss: Surrogate
    scenarios: tuple[Scenario, ...]
    pn_weight: float = 0.0
    clamped: bool = False

    def k(self, weights: RiskWeights) -> float:
        """Return by how much the convex risk stands above the 0-1 risk."""
        return RiskWeights(weights.a, (1 - self.pn_weight) * weights.c, weights.d).k

    def literal(self, weights: RiskWeights, k: float = 0.0) -> Risk:
        """Return the paper's risk, with `k` moved from c to a."""
        (a, c, d), gamma = weights, self.pn_weight
        return self._of(a + k, k - (1 - gamma) * c, (1 - gamma) * d, gamma * (d - c))

    def convex(self, weights: RiskWeights) -> list[Risk]:
        """Return the pieces of the convex risk, of which it is the largest."""
        (a, c, d), k = weights, self.k(weights)
        clamp = [self._of(a + k, k, 0.0, self.pn_weight * (d - c))] if self.clamped else []
        return [self.literal(weights, k), *clamp]

    def comparable(self, scenarios: tuple[Scenario, ...]) -> tuple[Risk, ...]:
        """Return the pieces of the largest convex risk less its k; the clamps come last."""
        pieces = [
            [risk.plus(-self.k(weights)) for risk in self.convex(weights)]
            for weights in map(risk_weights, scenarios)
        ]
        return tuple(risk for kind in zip(*pieces, strict=True) for risk in kind)

    def miss_rate(self) -> tuple[Risk, ...]:
        """Return the mean loss of P."""
        return (self._of(1.0, 0.0, 0.0, 0.0),)

    def alert_rate(self) -> tuple[Risk, ...]:
        """Return the mean loss of U, were it all negative."""
        return (self._of(0.0, 0.0, 1.0, 0.0),)

    def false_alarm_rate(self) -> tuple[Risk, ...]:
        """Return the risk in which misses are free, at each training prior."""
        priors = dict.fromkeys(scenario.train_prior for scenario in self.scenarios)
        each = [RiskWeights(0.0, prior / (1 - prior), 1 / (1 - prior)) for prior in priors]
        return tuple(self.literal(w, self.k(w)).plus(-self.k(w)) for w in each)

    def reading(self, mix: Array) -> tuple[Link, Scenario]:
        """Return the link of the scenarios' risks summed by `mix`, and the scenario of that sum."""
        each = [risk_weights(scenario) for scenario in self.scenarios]
        scenario = self.scenarios[np.argmax(mix)] if mix.max() > 1 - 1e-9 else self._mixed(mix)
        if self.loss.link is None:
            remedy = "Use loss='logistic' or 'squared', or ratio_problem."
            return NoLink(f"{self.loss.title} gives none. {remedy}"), scenario
        a, c, _ = risk_weights(scenario)
        is_plain = len(each) == 1 and not self.pn_weight
        lean = None if is_plain else float(mix @ list(map(self.k, each))) / (a + c)
        return RiskLink(self.loss.link, scenario, lean), scenario

    def _mixed(self, mix: Array) -> Scenario:
        a, c, d = mix @ np.array([risk_weights(scenario) for scenario in self.scenarios])
        test = float(mix @ [scenario.test_prior for scenario in self.scenarios])
        train = self.scenarios[0].train_prior
        if any(scenario.train_prior != train for scenario in self.scenarios):
            train = c / d
        return Scenario(train, test, cost_fn=a / test, cost_fp=(d - c) / (1 - test))

    def _of(self, on_positives: float, *against: float) -> Risk:
        """Write p·E_P[ℓ(g)] and a multiple of each sample's E[ℓ(−g)], with ℓ(−g) = ℓ(g) + g."""
        slopes = np.array(against[: len(self.design.samples)])
        share = on_positives + slopes[0]
        shares = np.append(share if abs(share) > 1e-13 * on_positives else 0.0, slopes[1:])
        return risk_of(self.design, self.loss, shares, slopes)


def risk_of(
    design: Design, loss: Surrogate, shares: Array, slopes: Array, constant: float = 0.0
) -> Risk:
    """Return the risk with these weights on each sample's mean loss and mean score."""
    if loss.is_quadratic and not design.wide:
        design.second_moments(shares)  # needed anyway, and then the mean costs no further pass
    return Risk(shares, design.mean(slopes), constant)
