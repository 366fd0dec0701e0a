"""A program's risks as arrays over the samples of its design."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._task.arrays import Array, RowVector
from .design import Design, dot
from .risk import Risk


class Combination(NamedTuple):
    """A linear combination of risks: each sample's share, each row's weight, and its slope in θ."""

    shares: Array
    weights: RowVector
    linear: Array


@dataclass(frozen=True, eq=False)
class RiskTable:
    """Risk k is ``Σ_s shares[k, s]·E_s[ℓ(z)] + linear[k]·θ + constant[k]``, over the samples s.

    The blocks' slopes are summed into `linear`, so rows that have no loss are read only once.
    """

    design: Design
    shares: Array
    linear: Array
    constant: Array

    @classmethod
    def of(cls, design: Design, risks: Sequence[Risk]) -> "RiskTable":
        """Tabulate risks. The design must hold every sample that has a share in them."""
        column = {sample: s for s, sample in enumerate(design.samples)}
        shares, linear = np.zeros((len(risks), len(column))), np.zeros((len(risks), design.size))
        constant = np.array([risk.constant for risk in risks])
        for k, risk in enumerate(risks):
            linear[k] += risk.linear
            for sample, share, slope in risk.blocks:
                if share:
                    shares[k, column[sample]] += share
                if slope:
                    linear[k] += slope * sample.mean[: design.size]
                    constant[k] += slope * sample.mean_offset
        return cls(design, shares, linear, constant)

    def __len__(self) -> int:
        return len(self.constant)

    @property
    def sizes(self) -> Array:
        """Each risk's total weight on losses."""
        return np.abs(self.shares).sum(axis=1)

    def combined(self, multipliers: Array) -> Combination:
        """Return the sum of the risks, each times its multiplier."""
        shares = multipliers @ self.shares
        return Combination(shares, self.design.row_weights(shares), multipliers @ self.linear)

    def totals(self, values: RowVector) -> Array:
        """Return each risk's weighted sum of one value for each row."""
        if len(self) == 1:  # then one sum serves for all the samples
            return np.array([dot(self.design.row_weights(self.shares[0]), values)])
        return self.shares @ self.design.sample_means(values)

    def values(self, theta: Array, losses: RowVector) -> Array:
        """Return the value of each risk, given the loss of each row."""
        return self.totals(losses) + self.linear @ theta + self.constant

    def gradients(self, slopes: Array) -> Array:
        """Return the gradient of each risk, given the slope of each row's loss."""
        return self.shares @ self.design.sample_gradients(slopes) + self.linear
