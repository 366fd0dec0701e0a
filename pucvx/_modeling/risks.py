"""The risks and rates of one model on one set of samples, as parts of a program."""

from dataclasses import dataclass

import numpy as np

from .._program.risk import Block, Risk, SumOfMaxima
from .._task.arrays import Array
from .._task.errors import warn
from .._task.losses.surrogate import Surrogate
from .._task.scenario import RiskWeights, Scenario, risk_weights
from .links import Link, NoLink, RiskLink
from .samples import Samples

#: Two weights that differ by less than this share are equal but for rounding.
_ROUNDING = 1e-13
#: A scenario counts as balanced if a and c differ by less than this share of their sum.
_BALANCED = 1e-3
#: A mix with this much weight on one scenario is that scenario.
_PURE = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class EmpiricalRisks:
    """The risks on some `samples`, of whose risk on negatives the known ones take `pn_weight`.

    `scenarios` are those that the builder was given. A `clamped` risk has a second piece.
    """

    samples: Samples
    loss: Surrogate
    scenarios: tuple[Scenario, ...]
    pn_weight: float = 0.0
    clamped: bool = False

    def k(self, weights: RiskWeights) -> float:
        """Return by how much the convex risk stands above the 0-1 risk."""
        return RiskWeights(weights.a, (1 - self.pn_weight) * weights.c, weights.d).k

    def literal(self, weights: RiskWeights, k: float = 0.0) -> Risk:
        """Return the paper's risk, with `k` moved from c to a."""
        (a, c, d), rest = weights, 1 - self.pn_weight
        return self._positive(a + k, k - rest * c) + self._alarms(
            rest * d, self.pn_weight * (d - c)
        )

    def convex(self, weights: RiskWeights) -> list[Risk]:
        """Return the pieces of the convex risk, of which it is the largest."""
        (a, c, d), k = weights, self.k(weights)
        clamp = self._positive(a + k, k) + self._alarms(0.0, self.pn_weight * (d - c))
        return [self.literal(weights, k), clamp] if self.clamped else [self.literal(weights, k)]

    def comparable(self, scenarios: tuple[Scenario, ...]) -> SumOfMaxima:
        """Return the largest convex risk less its k. The clamps are its last pieces."""
        self._warn_of_a_peak_between(scenarios)
        pieces = [
            [risk + Risk(constant=-self.k(weights)) for risk in self.convex(weights)]
            for weights in map(risk_weights, scenarios)
        ]
        return SumOfMaxima.largest_of(risk for kind in zip(*pieces, strict=True) for risk in kind)

    def miss_rate(self) -> SumOfMaxima:
        """Return the mean loss of P."""
        return SumOfMaxima(self._positive(1.0, 0.0))

    def alert_rate(self) -> SumOfMaxima:
        """Return the mean loss of U, were it all negative."""
        return SumOfMaxima(self._alarms(1.0, 0.0))

    def false_alarm_rate(self) -> SumOfMaxima:
        """Return the risk in which misses are free, at the worst of the training priors."""
        priors = dict.fromkeys(scenario.train_prior for scenario in self.scenarios)
        each = [RiskWeights(0.0, prior / (1 - prior), 1 / (1 - prior)) for prior in priors]
        return SumOfMaxima.largest_of(
            self.literal(weights, self.k(weights)) + Risk(constant=-self.k(weights))
            for weights in each
        )

    def reading(self, mix: Array) -> tuple[Link, Scenario]:
        """Return the link of the scenarios' risks summed by `mix`, and the scenario of that sum."""
        each = [risk_weights(scenario) for scenario in self.scenarios]
        is_pure = mix.max() > _PURE
        scenario = self.scenarios[np.argmax(mix)] if is_pure else _mixed(self.scenarios, mix)
        if self.loss.link is None:
            remedy = "Use loss='logistic' or 'squared', or ratio_problem."
            return NoLink(f"{self.loss.title} gives none. {remedy}"), scenario
        a, c, _ = risk_weights(scenario)
        is_plain = len(each) == 1 and not self.pn_weight
        lean = None if is_plain else float(mix @ list(map(self.k, each))) / (a + c)
        return RiskLink(self.loss.link, scenario, lean), scenario

    def _positive(self, as_positive: float, as_negative: float) -> Risk:
        """Return these multiples of E_P[ℓ(g)] and of E_P[ℓ(−g)], which is E_P[ℓ(g) + g]."""
        share = as_positive + as_negative
        share = share if abs(share) > _ROUNDING * as_positive else 0.0
        return Risk((Block(self.samples.positive, share, as_negative),))

    def _alarms(self, on_unlabeled: float, on_negative: float) -> Risk:
        """Return these multiples of E_U[ℓ(−g)] and of E_N[ℓ(−g)]."""
        blocks = [Block(self.samples.unlabeled, on_unlabeled, on_unlabeled)]
        if self.samples.negative is not None:
            blocks.append(Block(self.samples.negative, on_negative, on_negative))
        return Risk(tuple(blocks))

    def _warn_of_a_peak_between(self, scenarios: tuple[Scenario, ...]) -> None:
        """Warn if a mix of the scenarios can have a greater risk than any of them.

        The convex risk less k is the literal one, which is linear in the mix, plus
        ``k·(E_P[ℓ(g) + ℓ(−g)] − 1)``. As k is convex in the mix, so is the sum if ℓ(0) ≥ 1/2.
        Otherwise it can peak at the kink of k.
        """
        a, c, _ = np.transpose([risk_weights(scenario) for scenario in scenarios])
        excess = a - (1 - self.pn_weight) * c
        straddles = excess.min() < 0 < excess.max() and (abs(excess) > _BALANCED * (a + c)).all()
        if not straddles or self.loss.value(np.zeros(1))[0] >= 0.5:
            return
        low, high = int(np.argmin(excess)), int(np.argmax(excess))
        mix = np.array([excess[high], -excess[low]]) / np.ptp(excess)
        peak = _mixed((scenarios[low], scenarios[high]), mix)
        warn(
            f"With {self.loss.title}, the worst risk over a range of scenarios can lie inside it, "
            f"and not at its ends. If scenario stands for a range, add {_as_code(peak)} to it, or "
            "use the double hinge or the logistic loss."
        )


def _mixed(scenarios: tuple[Scenario, ...], mix: Array) -> Scenario:
    """Return the scenario whose 0-1 risk is this mix of those of the `scenarios`."""
    a, c, d = mix @ np.array([risk_weights(scenario) for scenario in scenarios])
    test = float(mix @ [scenario.test_prior for scenario in scenarios])
    train = scenarios[0].train_prior
    if any(scenario.train_prior != train for scenario in scenarios):
        train = c / d
    return Scenario(train, test, cost_fn=a / test, cost_fp=(d - c) / (1 - test))


def _as_code(scenario: Scenario) -> str:
    costs = {"cost_fn": f"{scenario.cost_fn:.6g}", "cost_fp": f"{scenario.cost_fp:.6g}"}
    others = "".join(f", {name}={cost}" for name, cost in costs.items() if cost != "1")
    return f"Scenario({scenario.train_prior:.6g}, {scenario.test_prior:.6g}{others})"
