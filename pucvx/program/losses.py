"""The surrogate losses, and how each is tilted when the threshold lies above 1/2.

A `Surrogate` is all that the package ever asks of a loss. Its tilt is the share of positives at
which a row's best margin is zero. The double hinge and the logistic loss have tilted forms of their
own, and any other is tilted by weighting its two halves unequally.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from ..data.arrays import TINY, Array, Number, ReadOnlyArrays, RowVector, is_dask

if TYPE_CHECKING:
    import cvxpy as cp

#: The tilt of a loss that treats both classes alike.
LEVEL = 0.5

#: A link is tabulated at these margins. Between them, a line is within about 1e-6 of a smooth one.
_MARGINS = np.sinh(np.linspace(-10, 10, 8001))
#: A link must cover this much of the way from 0 to 1.
_COVERED = 0.98
#: A link jumps if it rises by more than this from one margin to the next.
_JUMP = 0.1
#: A link pauses if it rises by less than this from one margin to the next.
_PAUSE = 1e-9
#: A link may pause within this distance of 0 or 1.
_END = 0.001

#: The exponential of a greater number would overflow.
_HUGE = 700

#: A trial step may reach any score. `Exponential` is cut off here, so that sums stay finite.
_HIGHEST = 300.0


class Kinks(NamedTuple):
    """A loss that is the sum over ``at`` of ``max(low·(z − at), high·(z − at))``.

    `low` has a row for each kink, with one entry for all scores or one for each.
    """

    at: tuple[float, ...]
    low: RowVector
    high: float

    def shared_out(self, slopes: Array) -> Array:
        """Split `slopes` into a row for each kink; earlier kinks fill first."""
        widths = self.high - self.low
        excess = slopes - self.low.sum(axis=0) - (np.cumsum(widths, axis=0) - widths)
        return self.low + np.minimum(np.maximum(excess, 0), widths)


class Surrogate(ABC):
    """A convex loss on a positive's margin z. That on a negative is ``ℓ(z) + z + offset``.

    A linear-odd loss has no `offset`, so that this is ℓ(−z). Its slope at zero is −1/2, and a row
    is then worth flagging if it is positive with a chance above 1/2. `tilted` moves that chance.
    """

    #: What users call it, and what messages do.
    name: str
    title: str
    #: The limit of the slope as the margin grows.
    growth: float = 0.0
    is_smooth = False
    #: Whether this is ``(z − 1)²/4``, whose risks follow from the features' moments.
    is_quadratic = False
    kinks: Kinks | None = None
    #: Whether it is the chance of a miss, for a classifier that flags with the chance (1 + z)/2.
    #: Only then is a risk an error rate.
    counts_errors = False
    offset = 0.0
    #: How margins stand for probabilities, if they do: by the name of a loss that defines
    #: `probability` and `margin`, or by a table.
    link: "str | LinkTable | None" = None

    @property
    def least_slope(self) -> float:
        """The limit of the slope as the margin falls."""
        return -1 - self.growth

    @abstractmethod
    def value(self, z: Array) -> Array:
        """Return the loss of each margin."""

    @abstractmethod
    def expression(self, z: "cp.Expression") -> "cp.Expression":
        """Return the loss of each margin in a CVXPY vector."""

    @abstractmethod
    def derivative(self, z: Array) -> Array:
        """Return a slope at each margin."""

    @abstractmethod
    def tangent_gap(self, z: Array, slope: Array) -> Array:
        """Return how far the loss at `z` lies above its tangent of the given slope.

        That is ``ℓ(z) + ℓ*(slope) − slope·z``, which is zero exactly for a subgradient.
        """

    def tilted(self, tilt: float) -> "Surrogate":
        """Return the form of a linear-odd loss that has the slope ``tilt − 1`` at zero."""
        return self if tilt == LEVEL else _Tilted(self, tilt)

    def left_half(self, z: "cp.Expression") -> "cp.Expression":
        """Return how far the loss lies above its tangent at zero, where z < 0, and else zero."""
        from .positive_part import PositivePart

        left = z - PositivePart(z)
        return self.expression(left) + left / 2 - self.at_zero

    @cached_property
    def at_zero(self) -> float:
        """The loss of a margin of zero."""
        return float(self.value(np.zeros(1))[0])

    def far_slope(self, z: RowVector) -> Array:
        """Return the limit of ``ℓ(s·z)/s`` as s grows, for a loss of finite growth."""
        return np.maximum(self.growth * z, self.least_slope * z)

    def slope_range(self, z: Array) -> tuple[float, float]:
        """Return the least and the greatest slope that a multiplier at `z` may have."""
        return self.least_slope, self.growth

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """Return the slope and the curvature of a smooth loss."""
        raise NotImplementedError

    def probability(self, z: Array, tilt: float) -> Array:
        """Return the share of positives for which the margin `z` is the best, at a `tilt`."""
        raise NotImplementedError

    def margin(self, probability: float, tilt: float) -> float:
        """Undo `probability`."""
        raise NotImplementedError

    def normal_mean(self, mean: float, spread: float) -> float:
        """Return the mean loss of a normally distributed margin."""
        from scipy import integrate

        def integrand(u: float) -> float:
            return self.value(np.array([mean + spread * u]))[0] * np.exp(-u * u / 2)

        return integrate.quad(integrand, -9, 9, epsabs=1e-12, limit=200)[0] / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class DoubleHinge(Surrogate):
    """The loss ``t·max(−1 − z, 0) + (1 − t)·max(1 − z, 0)``, for the `tilt` t.

    When it is level, that is ``max(−z, (1 − z)/2, 0)``.
    """

    tilt: float = LEVEL

    name = "double_hinge"
    title = "the double hinge"
    counts_errors = True

    def __post_init__(self) -> None:
        low = np.array([[-self.tilt], [self.tilt - 1]])
        vars(self).update(kinks=Kinks((-1.0, 1.0), low, 0.0), offset=2 * self.tilt - 1)

    def tilted(self, tilt: float) -> "DoubleHinge":
        return DoubleHinge(tilt)

    def value(self, z: Array) -> Array:
        return np.maximum(np.maximum(-z - self.offset, (1 - self.tilt) * (1 - z)), 0)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        # At a tilt of 0 or 1, the middle piece is one of the other two.
        middle = [(1 - self.tilt) * (1 - z)] if 0 < self.tilt < 1 else []
        return cp.maximum(-z - self.offset, *middle, 0)

    def derivative(self, z: Array) -> Array:
        return -self.tilt * (z < -1) - (1 - self.tilt) * (z < 1)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        conjugate = np.maximum(-slope - 2 * (1 - self.tilt), slope)
        return np.maximum(self.value(z) + conjugate - slope * z, 0)

    def normal_mean(self, mean: float, spread: float) -> float:
        below = (np.array([-1, 1]) - mean) / spread
        density = np.exp(-(below**2) / 2) / np.sqrt(2 * np.pi)
        hinges = spread * (below * special.ndtr(below) + density)
        return float(hinges @ [self.tilt, 1 - self.tilt])


class Squared(Surrogate):
    """The loss ``(z − 1)² / 4``."""

    name = "squared"
    title = "the squared loss"
    growth = np.inf
    is_smooth = True
    is_quadratic = True
    link = name

    def value(self, z: Array) -> Array:
        return (z - 1) ** 2 / 4

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.square(z - 1) / 4

    def derivative(self, z: Array) -> Array:
        return (z - 1) / 2

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        return self.derivative(z), np.full_like(z, 0.5)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        return (self.derivative(z) - slope) ** 2

    def left_half(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.square(cp.neg(z)) / 4

    def probability(self, z: Array, tilt: float) -> Array:
        return _tilted_share((z + 1) / 2, tilt)

    def margin(self, probability: float, tilt: float) -> float:
        return 2 * _level_share(probability, tilt) - 1

    def normal_mean(self, mean: float, spread: float) -> float:
        return ((mean - 1) ** 2 + spread**2) / 4


@dataclass(frozen=True)
class Logistic(Surrogate):
    """The loss ``log(1 + exp(−z − offset))``.

    It is tilted by moving it, so that probabilities stay a sigmoid of the margin.
    """

    offset: float = 0.0

    name = "logistic"
    title = "the logistic loss"
    is_smooth = True
    link = name

    def tilted(self, tilt: float) -> "Logistic":
        return Logistic(float(special.logit(tilt)))

    def value(self, z: Array) -> Array:
        z = self._moved(z)
        return np.log1p(np.exp(-np.abs(z))) + np.maximum(-z, 0)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.logistic(-self._moved(z))

    def derivative(self, z: Array) -> Array:
        return -1 / (1 + np.exp(np.minimum(self._moved(z), _HUGE)))

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        slope = self.derivative(z)
        return slope, -slope * (1 + slope)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        entropy = special.entr(-slope) + special.entr(1 + slope)
        return np.maximum(self.value(z) - entropy - slope * self._moved(z), 0)

    def probability(self, z: Array, tilt: float) -> Array:
        return 1 / (1 + np.exp(np.minimum(-z - special.logit(tilt), _HUGE)))

    def margin(self, probability: float, tilt: float) -> float:
        # After a fall of the training prior, a threshold can lie beyond every output.
        return np.log(probability / max(1 - probability, TINY)) - special.logit(tilt)

    def _moved(self, z: Number) -> Number:
        return z + self.offset if self.offset else z


class Exponential(Surrogate):
    """The function ``exp(z)``: no margin loss, but the convex part of the Kullback-Leibler fit."""

    name = "kl"
    title = "the Kullback-Leibler loss"
    growth = np.inf
    is_smooth = True

    @property
    def least_slope(self) -> float:
        return 0.0

    def value(self, z: Array) -> Array:
        return np.exp(np.minimum(z, _HIGHEST))

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.exp(z)

    def derivative(self, z: Array) -> Array:
        return self.value(z)

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        return (value := self.value(z)), value

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        return np.maximum(self.value(z) - special.entr(slope) - slope - slope * z, 0)


@dataclass(frozen=True)
class _Tilted(Surrogate):
    """Any linear-odd loss, with its two halves weighted unequally.

    With e for how far the `level` loss lies above its tangent at zero, and t for the tilt, this is
    ``2·(1 − t)·ℓ(0) − (1 − t)·z + _side_weight(z)·e(z)``.
    """

    level: Surrogate
    tilt: float

    def __post_init__(self) -> None:
        level = self.level
        vars(self).update(
            name=level.name,
            title=level.title,
            is_smooth=level.is_smooth,
            growth=self._tilted_slope(level.growth),
            offset=self._extra * level.at_zero,
        )

    @property
    def least_slope(self) -> float:
        return self._tilted_slope(self.level.least_slope)

    def value(self, z: Array) -> Array:
        plain = 2 * (1 - self.tilt) * self.level.value(z)
        return plain + self._extra * self._above_tangent(np.minimum(z, 0))

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        # Each half is convex, and a tilt above 1/2 adds weight to the left one.
        plain = 2 * (1 - self.tilt) * self.level.expression(z)
        return plain + self._extra * self.level.left_half(z)

    def derivative(self, z: Array) -> Array:
        return self._tilted_slope(self.level.derivative(z))

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        slope, curvature = self.level.derivatives(z)
        return self._tilted_slope(slope), _side_weight(z, self.tilt) * curvature

    def slope_range(self, z: Array) -> tuple[float, float]:
        low, high = self.level.slope_range(z)
        return self._tilted_slope(low), self._tilted_slope(high)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        """Take the level loss's gap, on the half that the tangent touches."""
        rise = slope + 1 - self.tilt
        weight = _side_weight(rise, self.tilt)
        level_gap = self.level.tangent_gap(z, rise / np.maximum(weight, TINY) - 0.5)
        other_half = (_side_weight(z, self.tilt) - weight) * self._above_tangent(z)
        return np.maximum(weight * level_gap + other_half, 0)

    @property
    def _extra(self) -> float:
        """How much more the left half weighs than the right."""
        return 4 * self.tilt - 2

    def _above_tangent(self, z: Array) -> Array:
        return self.level.value(z) + z / 2 - self.level.at_zero

    def _tilted_slope(self, slope: Number) -> Number:
        return _tilted_share(slope + 1, self.tilt) - 1


@dataclass(frozen=True, eq=False)
class LinkTable(ReadOnlyArrays):
    """The link of a user's loss, as plain numbers that can be saved.

    It holds the share of positives for which each of some ascending `margins` is the best.
    """

    margins: Array
    probabilities: Array

    @classmethod
    def of(cls, derivative: Callable[[Array], Array]) -> "LinkTable | None":
        """Tabulate ``1 + ℓ′``, or return None unless it rises from 0 to 1 with no jump or pause."""
        with np.errstate(all="ignore"):
            values = 1 + derivative(_MARGINS.copy())
        margins = _MARGINS[np.isfinite(values)]
        values = values[np.isfinite(values)]
        steps = np.diff(np.clip(values, 0, 1))
        inside = np.abs(values[1:] - 0.5) < 0.5 - _END
        if steps.sum() < _COVERED or steps.max() > _JUMP or (steps[inside] < _PAUSE).any():
            return None
        return cls(margins, np.maximum.accumulate(values))

    def probability(self, z: RowVector, tilt: float) -> RowVector:
        """Return the share of positives for which the margin `z` is the best, at a `tilt`."""
        if is_dask(z):
            return z.map_blocks(self.probability, tilt, dtype=float)
        return _tilted_share(np.interp(z, self.margins, self.probabilities), tilt)

    def margin(self, probability: float, tilt: float) -> float:
        """Undo `probability`."""
        return float(np.interp(_level_share(probability, tilt), self.probabilities, self.margins))


def _side_weight(z: Number, tilt: float) -> Number:
    """Return the factor on the loss's curvature: ``2·t`` left of zero, and else ``2·(1 − t)``."""
    return 2 * (1 - tilt) + (4 * tilt - 2) * (z < 0)


def _tilted_share(share: Number, tilt: float) -> Number:
    """Return the share of positives at the margin where the level loss has this `share`."""
    return tilt + _side_weight(share - LEVEL, tilt) * (share - LEVEL)


def _level_share(share: float, tilt: float) -> float:
    """Undo `_tilted_share`."""
    return LEVEL + (share - tilt) / _side_weight(share - tilt, tilt)


#: The losses that can be asked for by name.
LOSSES: dict[str, Surrogate] = {loss.name: loss for loss in (DoubleHinge(), Squared(), Logistic())}
