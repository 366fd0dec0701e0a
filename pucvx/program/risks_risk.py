"""Risks as sums of blocks of rows, and sums of their maxima."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

from ..data.arrays import Array
from .losses_tilt import LEVEL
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
        blocks = (Block(b.sample, factor * b.share, factor * b.slope, b.tilt) for b in self.blocks)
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
        return SumOfMaxima(
            change(self.plain), tuple(tuple(map(change, each)) for each in self.maxima)
        )

    def multiplied_out(self) -> tuple[Risk, ...]:
        """Return the risks of which the whole sum is the largest."""
        return tuple(sum(choice, self.plain) for choice in product(*self.maxima))
