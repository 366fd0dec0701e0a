"""Risks as sums of blocks of rows, sums of their maxima, and a program's risks as arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array, RowVector
from .design import Design, dot
from .losses import LEVEL, Surrogate
from .sample import Sample


class Block(NamedTuple):
    """The sum of ``weight·(share·ℓ(z) + slope·z)`` over the rows of a sample, whose scores are z.

    ℓ is the program's loss at this `tilt`. The rows' weights stay with the sample, so that its
    moments serve every block that it is in.
    """

    sample: Sample
    share: float
    slope: float
    tilt: float = LEVEL


@dataclass(frozen=True, eq=False)
class Risk:
    """The sum of some `blocks` and of ``linear·θ + constant``."""

    blocks: tuple[Block, ...] = ()
    linear: Array | float = 0.0
    constant: float = 0.0

    def __add__(self, other: "Risk") -> "Risk":
        blocks = self.blocks + other.blocks
        return Risk(blocks, self.linear + other.linear, self.constant + other.constant)

    def times(self, factor: float) -> "Risk":
        """Return a multiple."""
        blocks = (b._replace(share=factor * b.share, slope=factor * b.slope) for b in self.blocks)
        return Risk(tuple(blocks), factor * self.linear, float(factor * self.constant))


@dataclass(frozen=True, eq=False)
class SumOfMaxima:
    """One `plain` risk, plus the largest of the pieces of each of the `maxima`."""

    plain: Risk = Risk()
    maxima: tuple[tuple[Risk, ...], ...] = ()

    @classmethod
    def largest_of(cls, risks: Iterable[Risk]) -> "SumOfMaxima":
        """Return the maximum of one or more risks."""
        pieces = tuple(risks)
        return cls(pieces[0]) if len(pieces) == 1 else cls(maxima=(pieces,))

    def __add__(self, other: "SumOfMaxima") -> "SumOfMaxima":
        return SumOfMaxima(self.plain + other.plain, self.maxima + other.maxima)

    @property
    def risks(self) -> tuple[Risk, ...]:
        """The plain risk, and then the pieces of each maximum."""
        return self.plain, *(piece for pieces in self.maxima for piece in pieces)

    @property
    def n_pieces(self) -> int:
        """How many risks `multiplied_out` would return."""
        return prod(map(len, self.maxima))

    def map(self, change: Callable[[Risk], Risk]) -> "SumOfMaxima":
        """Return the sum with each of its risks changed."""
        maxima = tuple(tuple(map(change, pieces)) for pieces in self.maxima)
        return SumOfMaxima(change(self.plain), maxima)

    def multiplied_out(self) -> tuple[Risk, ...]:
        """Return the risks of which the whole sum is the largest."""
        return tuple(sum(choice, self.plain) for choice in product(*self.maxima))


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
    def of(cls, design: Design, tilts: Sequence[float], risks: Sequence[Risk]) -> "RiskTable":
        """Tabulate risks, on the samples and `tilts` that `columns_of` has found in them."""
        column = {key: s for s, key in enumerate(zip(design.samples, tilts, strict=True))}
        shares = np.zeros((len(risks), len(column)))
        linear = np.zeros((len(risks), design.size))
        constant = np.array([risk.constant for risk in risks])
        for k, risk in enumerate(risks):
            linear[k] += risk.linear
            for sample, share, slope, tilt in risk.blocks:
                if (sample, tilt) in column:
                    shares[k, column[sample, tilt]] += share
                elif share:
                    shares[k, column[sample, 1.0]] += share * tilt
                    shares[k, column[sample, 0.0]] += share * (1 - tilt)
                if slope:
                    linear[k] += slope * sample.mean[: design.size]
                    constant[k] += slope * sample.mean_offset
        return cls(design, shares, linear, constant)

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
        if len(self.shares) == 1:  # then one sum serves for all the samples
            return np.array([dot(self.design.row_weights(self.shares[0]), values)])
        return self.shares @ self.design.sample_means(values)

    def gradients(self, by_sample: Array) -> Array:
        """Return the gradient of each risk, given that of each sample's mean loss."""
        return self.shares @ by_sample + self.linear


def columns_of(risks: Sequence[Risk], loss: Surrogate) -> dict[Sample, list[float]]:
    """Return each sample whose losses count in some risk, with the tilts at which they do.

    The double hinge at any tilt is a mix of its two single hinges, which are the tilts 1 and 0.
    So a sample needs no more than those, however many scenarios it is in.
    """
    tilts: dict[Sample, list[float]] = {}
    for block in (block for risk in risks for block in risk.blocks if block.share):
        if block.tilt not in tilts.setdefault(block.sample, []):
            tilts[block.sample].append(block.tilt)
    if loss.kinks is None:
        return tilts
    return {sample: own if len(own) == 1 else [1.0, 0.0] for sample, own in tilts.items()}
