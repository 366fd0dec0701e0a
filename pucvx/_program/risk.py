"""A risk, in the form that stays one under linear combination."""

from dataclasses import dataclass, replace

import numpy as np

from .._task.arrays import Array


@dataclass(frozen=True, eq=False)
class Risk:
    """The function ``Σ_s shares[s]·E_s[ℓ(z)] + linear·θ + constant``, over the samples s.

    Shares stay by sample, not by row, so that each sample's moments are computed only once.
    """

    shares: Array
    linear: Array
    constant: float = 0.0

    def __add__(self, other: "Risk") -> "Risk":
        return Risk(
            self.shares + other.shares, self.linear + other.linear, self.constant + other.constant
        )

    def times(self, factor: float) -> "Risk":
        """Return a multiple."""
        return Risk(factor * self.shares, factor * self.linear, float(factor * self.constant))

    def plus(self, constant: float) -> "Risk":
        """Return the risk with a constant added."""
        return replace(self, constant=self.constant + constant)

    @property
    def size(self) -> float:
        """The total weight on losses."""
        return float(np.abs(self.shares).sum())


def sum_of_maxima(first: tuple[Risk, ...], second: tuple[Risk, ...]) -> tuple[Risk, ...]:
    """Return the risks whose maximum is that of the `first` plus that of the `second`."""
    return tuple(a + b for a in first for b in second)
