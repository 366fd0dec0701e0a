"""The loss of a design whose samples do not all have the same tilt."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array, RowVector
from .design import Design
from .losses import Kinks, Surrogate

if TYPE_CHECKING:
    import cvxpy as cp


class StackedLoss(Surrogate):
    """One of the `losses`, which differ only in tilt, on each sample's part of the scores."""

    def __init__(self, losses: Sequence[Surrogate], design: Design) -> None:
        self._parts = list(zip(losses, design.slices, strict=True))
        first = losses[0]
        self.name = first.name
        self.title = first.title
        self.is_smooth = first.is_smooth
        self.growth = max(loss.growth for loss in losses)
        if first.kinks is not None:
            lows = np.hstack([loss.kinks.low for loss in losses if loss.kinks])
            by_row = np.stack([design.filled(of_kink) for of_kink in lows])
            self.kinks = Kinks(first.kinks.at, by_row, first.kinks.high)

    @property
    def least_slope(self) -> float:
        return min(loss.least_slope for loss, _ in self._parts)

    def value(self, z: Array) -> Array:
        return np.concatenate([loss.value(part) for loss, part in self._split(z)])

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.hstack([loss.expression(part) for loss, part in self._split(z)])

    def derivative(self, z: Array) -> Array:
        return np.concatenate([loss.derivative(part) for loss, part in self._split(z)])

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        pairs = [loss.derivatives(part) for loss, part in self._split(z)]
        slopes, curvatures = zip(*pairs, strict=True)
        return np.concatenate(slopes), np.concatenate(curvatures)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        gaps = [loss.tangent_gap(z[rows], slope[rows]) for loss, rows in self._parts]
        return np.concatenate(gaps)

    def far_slope(self, z: RowVector) -> RowVector:
        return np.concatenate([loss.far_slope(part) for loss, part in self._split(z)])

    def slope_range(self, z: Array) -> tuple[float, float]:
        lows, highs = zip(*(loss.slope_range(part) for loss, part in self._split(z)), strict=True)
        return min(lows), max(highs)

    def _split(self, z: RowVector) -> Iterator[tuple[Surrogate, RowVector]]:
        return ((loss, z[rows]) for loss, rows in self._parts)
