"""Class priors and error costs, and the maps between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from .errors import InputError, UnavailableError
from .estimate import (
    HIGHEST_PRIOR,
    Estimate,
    as_estimate,
    as_prior,
    following,
    follows,
    prior_variance,
)
from .validation import check_positive, check_share, check_type

#: A ratio is cut off at the inverse of this where no prior is known.
_TINY_PRIOR = 1e-3


@dataclass(frozen=True, init=False)
class Scenario:
    r"""The class priors at training and test time, and the cost of each error.

    The target is the risk

    $$R(g) = c_{fn}\,\pi'\,E_P[g \le 0] + c_{fp}\,(1-\pi')\,E_N[g > 0].$$

    Parameters
    ----------
    train_prior : float or Estimate
        The share of positives in the unlabeled sample, $\pi$. Of an `Estimate`, the attribute is
        the value, and metrics under the scenario span the interval.
    test_prior : float or Estimate, optional
        The share of positives at test time, $\pi'$. None means no shift, so that it moves with the
        training prior in `retarget`.
    cost_fn, cost_fp : float
        The cost of a missed positive and of a false alarm.

    Examples
    --------
    >>> scenario = Scenario(0.7, 0.3)
    >>> round(scenario.threshold * 58, 9)
    49.0
    >>> round(scenario.as_asymmetric().as_shift().test_prior, 9)
    0.3
    """

    train_prior: float
    test_prior: float
    cost_fn: float
    cost_fp: float

    def __init__(
        self,
        train_prior: float | Estimate,
        test_prior: float | Estimate | None = None,
        *,
        cost_fn: float = 1.0,
        cost_fp: float = 1.0,
    ) -> None:
        train = as_prior("train_prior", train_prior)
        if test_prior is None or (follows(test_prior) and test_prior == train):
            test: float = following(train)
        else:
            test = as_prior("test_prior", test_prior)
        vars(self).update(
            train_prior=train,
            test_prior=test,
            cost_fn=check_positive("cost_fn", cost_fn),
            cost_fp=check_positive("cost_fp", cost_fp),
        )
        if not 0 < self.threshold < 1:
            raise InputError(
                f"{self} is so lopsided that one error counts for nothing in floating point. "
                "Bring cost_fn and cost_fp closer together."
            )

    @classmethod
    def asymmetric(cls, train_prior: float | Estimate, alpha: float) -> "Scenario":
        """Return the scenario with no shift, `cost_fp = alpha` and `cost_fn = 1 - alpha`.

        Parameters
        ----------
        train_prior : float or Estimate
            The share of positives, in training and in test.
        alpha : float
            The cost of a false alarm, between 0 and 1. A larger one flags fewer rows.
        """
        alpha = check_share("alpha", alpha)
        return cls(train_prior, cost_fn=1 - alpha, cost_fp=alpha)

    @property
    def threshold(self) -> float:
        """The training posterior $t$ above which the Bayes classifier flags a point."""
        a, c, _ = risk_weights(self)
        return c / (a + c)

    def as_asymmetric(self) -> "Scenario":
        """Return the scenario without shift that has the same Bayes classifier."""
        return Scenario.asymmetric(self.train_prior, self.threshold)

    def as_shift(self) -> "Scenario":
        """Return the scenario with unit costs that has the same Bayes classifier."""
        positive = self.cost_fn * self.test_prior
        negative = self.cost_fp * (1 - self.test_prior)
        return Scenario(self.train_prior, positive / (positive + negative))


def scenarios_in(scenario: Scenario | Sequence[Scenario]) -> tuple[Scenario, ...]:
    """Return the argument `scenario`, which is one or a sequence of them, as a tuple."""
    scenarios = tuple(scenario) if isinstance(scenario, Iterable) else (scenario,)
    if not scenarios:
        raise InputError("scenario is an empty sequence. Give at least one Scenario.")
    for each in scenarios:
        check_type("scenario", each, Scenario)
    return scenarios


def negatives_weight(
    prior: float, part: float, n_marked: float, n_rest: float, n_negative: float
) -> float:
    """Return the weight of known negatives that gives a mean over negatives the least variance.

    The rest of the weight goes to the estimate from P and U, of which `part` is marked.
    """
    noise = (1 - part) ** 2 / n_rest + (prior - part) ** 2 / n_marked
    noise += prior_variance(prior)  # a doubtful prior moves that estimate too
    from_pu = noise / (1 - prior) ** 2
    return from_pu / (from_pu + 1 / n_negative)


def least_prior(marked_share: float) -> Estimate:
    """Return what is sure of a prior that was not given: it is at least the marked share.

    A figure that does not depend on the prior can be worked out at this one.
    """
    value = max(marked_share, _TINY_PRIOR)
    return Estimate(value, 0.0, (marked_share, max(value, 1 - _TINY_PRIOR)), "", "lower_bound")


def ratio_above_one(train_prior: float | Estimate) -> Scenario:
    """Return the scenario whose best classifier flags pos/unl > 1, whatever the prior is."""
    return Scenario(train_prior, 1 / 2)


def prior_needed(caller: str, otherwise: str = "") -> UnavailableError:
    """Return the error for what needs a prior. `otherwise` says what does not."""
    return UnavailableError(
        f"{caller} needs a prior, and train_prior is None. Supply one with "
        f"retarget(train_prior=...), or measure it with pucvx.plan_audit. {otherwise}".strip()
    )


def has_shift(scenario: Scenario) -> bool:
    """Tell whether the test prior is its own, and not just whatever the training prior is."""
    return as_estimate(scenario.train_prior) != as_estimate(scenario.test_prior)


def changed(scenario: Scenario, **changes: float | Estimate | None) -> Scenario:
    """Return the scenario with the changes that are not None. Only a given test prior stays."""
    given = {name: value for name, value in changes.items() if value is not None}
    return replace(
        scenario, **({"test_prior": None} | given if follows(scenario.test_prior) else given)
    )


def extreme_priors(
    scenario: Scenario, least: float, *, doubted: bool = False
) -> list[tuple[float, float]]:
    """Return the pairs of training and test prior at the corners of their intervals.

    The training prior is known to be at least `least`. If it is `doubted`, no more is known.
    """
    low, high = as_estimate(scenario.train_prior).interval
    least = min(least, scenario.train_prior)
    # Rates of negatives have a pole at a prior of 1.
    highest = max(min(high, HIGHEST_PRIOR), scenario.train_prior)
    ends = {least if doubted else max(low, least), highest}
    if not has_shift(scenario):
        return [(end, end) for end in ends]
    return list(product(ends, set(as_estimate(scenario.test_prior).interval)))


class RiskWeights(NamedTuple):
    """The numbers for which the risk is ``E_P[a·ℓ(g) − c·ℓ(−g)] + d·E_U[ℓ(−g)]``."""

    a: float
    c: float
    d: float

    @property
    def tilt(self) -> float:
        """The tilt of the loss that makes the risk convex: the threshold, if that is above 1/2."""
        return max(self.c / (self.a + self.c), 1 / 2)

    @property
    def tilted(self) -> "RiskWeights":
        """The numbers to go with that loss. It has taken up by how much c exceeds a."""
        if self.a >= self.c:
            return self
        mean = (self.a + self.c) / 2
        return RiskWeights(mean, mean, self.d * mean / self.c)


def risk_weights(scenario: Scenario) -> RiskWeights:
    """Return the three numbers that carry a scenario."""
    a = scenario.cost_fn * scenario.test_prior
    d = scenario.cost_fp * (1 - scenario.test_prior) / (1 - scenario.train_prior)
    c = scenario.train_prior * d
    # Rounding must not decide on which side of convexity a balanced scenario falls.
    return RiskWeights(a, a if math.isclose(a, c, rel_tol=1e-13) else c, d)
