"""How the noise of shares, and doubt about the priors, carry over to a formula of them.

A `Quantity` gives the limits of a formula at priors that are taken for exact. A `Metric` widens
those for priors that are uncertain, and notices one that is plainly wrong.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import special

from ..data.arrays import Array, Numbers
from ..data.errors import InputError
from ..data.estimate import TAIL, Z_95, Estimate, as_estimate, is_bound
from ..data.scenario import Scenario, extreme_priors
from .shares import CLOPPER_PEARSON, Share

#: The correlation of each pair of shares that has one, by their positions.
Correlations: TypeAlias = Mapping[tuple[int, int], Numbers]

#: A Kronecker lattice stands in for random draws, so that intervals are smooth and repeatable.
_LATTICE = np.outer(np.sqrt([2, 3, 5, 7, 11]), np.arange(1, 4097)) % 1
#: Each axis gives a share a normal level, and says which of its two limits to take there.
_LEVELS = special.ndtri(2 * _LATTICE % 1)
_IS_UPPER = _LATTICE > 0.5
#: The levels at which limits are computed; those between are interpolated.
_NODES = np.linspace(-4, 4, 41)
#: The step of the central differences, in standard errors.
_STEP = 1e-4
#: A standard error below this is rounding.
_NO_ERROR = 1e-10

SUSPECT = (
    "The training prior is suspect, or else the marks are biased: these rows give rates outside "
    "their possible range. Unless noise or overfitting explains that, the prior is too high, or "
    "the marked positives are easier than the others. Check the rows that pucvx.plan_audit names, "
    "and pass the verdicts as checks=."
)
BY_CHECKS = "Measured on checked rows, so it holds however the marks came about."
_BEST_CASE = "The training prior is only an upper bound, so this is the best case. "
#: So far out of range, an estimate looks wrong whatever its noise.
_GLARING = 0.01
#: Standard errors out of range that noise reaches one time in twenty.
_BEYOND_NOISE = 1.645
#: Standard errors that noise hardly reaches, even on a few dozen rows and in all fits of a search.
_IMPOSSIBLE = 4.5


@dataclass(frozen=True)
class Quantity:
    """``formula(*shares, *priors)``, whose true value lies between 0 and `most`.

    Each share is drawn from its mid-p confidence distribution, which unlike a normal one keeps
    its width at a count of none or all, and a Gaussian copula gives the draws their
    `correlations`. The interval holds the middle 95% of the results.
    """

    formula: Callable[..., Numbers]
    shares: Sequence[Share]
    most: float = 1.0
    correlations: Correlations = field(default_factory=dict)

    def value(self, *priors: float) -> float:
        """Return the estimate, which noise or a wrong prior can put out of range."""
        return float(self.formula(*(share.value for share in self.shares), *priors))

    def excess(self, *priors: float) -> float:
        """Return how far the estimate lies above its range, or if negative, below it."""
        value = self.value(*priors)
        return value - min(max(value, 0.0), self.most)

    def standard_error(self, *priors: float) -> float:
        """Return the delta method's error; where that has none, the one the interval implies."""
        values = np.array([share.value for share in self.shares])
        steps = _STEP * np.diag([np.sqrt(share.variance) for share in self.shares])
        up, down = (self.formula(*(values + sign * steps).T, *priors) for sign in (1, -1))
        error = float(self._combined([*np.subtract(up, down) / (2 * _STEP)]))
        return error if error > _NO_ERROR else float(np.ptp(self.interval(*priors)) / (2 * Z_95))

    def interval(self, *priors: float) -> tuple[float, float]:
        """Return the 95% interval. An estimate out of range counts as one at its edge."""
        ends = np.quantile(self.formula(*self._draws, *priors), [TAIL, 1 - TAIL])
        ends += [side * self._slack(side, *priors) for side in (-1, 1)]
        results = np.append(ends, self.value(*priors))
        limits = np.clip(results - self.excess(*priors), 0, self.most)
        return float(limits.min()), float(limits.max())

    def limit(self, side: int, level: float, *priors: float) -> Numbers:
        """Return the upper (`side` 1) or lower (-1) limit that fails with chance `level`.

        The effects of the shares' own limits add as errors do (Zou and Donner, 2008), which is
        exact for one share and close for a formula that is nearly linear.
        """
        ends = [(share.lower(level), share.upper(level)) for share in self.shares]
        effects = self._effects(side, ends, priors)
        slack = self._slack(side, *priors) if level < 0.5 else 0.0
        value = self.formula(*(share.value for share in self.shares), *priors)
        return value + side * (self._combined(effects) + slack)

    def _slack(self, side: int, *priors: float) -> Numbers:
        """Return how far unsettled rows can move the result. Being no noise, their effects add."""
        if not any(np.any(end) for share in self.shares for end in share.doubt):
            return 0.0
        ends = [
            (np.maximum(s.value - s.doubt[0], 0), np.minimum(s.value + s.doubt[1], 1))
            for s in self.shares
        ]
        return sum(map(np.abs, self._effects(side, ends, priors)))

    def _effects(
        self, side: int, ends: Sequence[tuple[Numbers, Numbers]], priors: Sequence[float]
    ) -> list[Numbers]:
        """Return how far each share, at the worse of its `ends`, moves the result to a side."""
        values = [share.value for share in self.shares]
        value = self.formula(*values, *priors)
        effects: list[Numbers] = []
        for index, pair in enumerate(ends):
            low, high = (
                side * (self.formula(*values[:index], end, *values[index + 1 :], *priors) - value)
                for end in pair
            )
            effects.append(np.sign(high - low) * np.maximum(np.maximum(low, high), 0))
        return effects

    def _combined(self, effects: Sequence[Numbers]) -> Numbers:
        """Return the error that results from each share's own, signed as it rises."""
        squares = sum(effect**2 for effect in effects)
        products = sum(r * effects[i] * effects[j] for (i, j), r in self.correlations.items())
        return np.sqrt(np.maximum(squares + 2 * products, 0))

    @cached_property
    def _draws(self) -> list[Array]:
        levels = _LEVELS[: len(self.shares)]
        if self.correlations:
            matrix = np.eye(len(levels))
            for (i, j), r in self.correlations.items():
                matrix[i, j] = matrix[j, i] = r
            values, vectors = np.linalg.eigh(matrix)
            levels = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T @ levels
        return list(map(_drawn, self.shares, levels, _IS_UPPER))


def _drawn(share: Share, levels: Array, is_upper: Array) -> Array:
    if share.is_exact:
        return np.full(len(levels), share.value)
    # The mid-p distribution is the even mixture of the two exact ones. Limits that lie halfway
    # already would be discounted twice, and fail where no positive was drawn.
    share = replace(share, caution=CLOPPER_PEARSON)
    lower = share.lower(special.ndtr(_NODES))
    upper = share.upper(special.ndtr(-_NODES))
    is_upper = np.full(len(levels), share.side > 0) if share.side else is_upper
    return np.where(is_upper, *(np.interp(levels, _NODES, limits) for limits in (upper, lower)))


@dataclass(frozen=True)
class Metric:
    """A `quantity` of the training and the test prior, under a `scenario`.

    The marked rows show the training prior to be `least_prior` or more. It is too high if the
    quantity or one of the `witnesses` leaves its range, or if it is `refuted` already. A quantity
    that does not depend on it has no witnesses. `basis` says in words what the estimate rests on.
    """

    quantity: Quantity
    scenario: Scenario
    least_prior: float
    witnesses: tuple[Quantity, ...] = ()
    refuted: bool = False
    basis: str = ""

    @property
    def value(self) -> float:
        """The estimate at the scenario's own priors. It is not cut to its range."""
        return self.quantity.value(*self._priors)

    @property
    def standard_error(self) -> float:
        """The noise of `value`, were the priors exact."""
        return self.quantity.standard_error(*self._priors)

    @property
    def is_suspect(self) -> bool:
        """Whether the rows speak against the value of the training prior."""
        glaring = abs(self.quantity.excess(*self._priors)) > _GLARING * self.quantity.most
        return glaring or self._refutes(self.scenario.train_prior)

    def estimate(self) -> Estimate:
        """Return the estimate, with an interval that spans those of the priors.

        If the rows refute the training prior's whole interval, all lower priors are spanned too.
        An impossible value is shown as it is, and the interval reaches out to it.
        """
        doubted = self._refutes(as_estimate(self.scenario.train_prior).interval[0])
        corners = [self._priors, *extreme_priors(self.scenario, self.least_prior, doubted=doubted)]
        limits = [self.quantity.interval(*priors) for priors in set(corners)]
        values = np.clip([self.quantity.value(*each) for each in corners], 0, self.quantity.most)
        error = float(np.hypot(self.standard_error, np.ptp(values) / (2 * Z_95)))
        value = self.value
        interval = float(np.min(limits, initial=value)), float(np.max(limits, initial=value))
        if self.is_suspect:
            return Estimate(value, error, interval, SUSPECT, "suspect")
        if self.witnesses and is_bound(self.scenario.train_prior):
            return Estimate(value, error, interval, _BEST_CASE + self.basis, "best_case")
        return Estimate(value, error, interval, self.basis)

    def checked(self) -> Estimate:
        """Return the estimate, unless no prior in the interval could give these rows."""
        if self._is_out_of_range(as_estimate(self.scenario.train_prior).interval[0], _IMPOSSIBLE):
            raise InputError(
                f"At train_prior={self.scenario.train_prior:.3g}, these rows give a figure that is "
                "impossible beyond its noise, such as a negative false positive rate. So the prior "
                "is too high, the marks are biased, or the model was fitted on these rows. Check "
                "the rows that pucvx.plan_audit names, and pass the verdicts as checks=."
            )
        return self.estimate()

    @property
    def _priors(self) -> tuple[float, float]:
        return self.scenario.train_prior, self.scenario.test_prior

    def _refutes(self, train_prior: float) -> bool:
        return self.refuted or self._is_out_of_range(train_prior, _BEYOND_NOISE)

    def _is_out_of_range(self, train_prior: float, errors: float) -> bool:
        priors = train_prior, self.scenario.test_prior
        return any(
            (excess := abs(each.excess(*priors))) > 1e-9
            and excess > errors * each.standard_error(*priors)
            for each in self.witnesses
        )
