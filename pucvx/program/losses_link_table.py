"""The link of a user's loss, as plain numbers that can be saved."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..data.arrays import Array, ReadOnlyArrays, RowVector, is_dask
from .losses_tilt import level_share, tilted_share

#: Between these margins, a straight line is within about 1e-6 of a smooth link.
_MARGINS = np.sinh(np.linspace(-10, 10, 8001))
#: A link must cover this much of the way from 0 to 1, with no step longer than the second number.
_COVERED, _JUMP = 0.98, 0.1
#: It pauses if a step is shorter than this, unless it is within the second number of an end.
_PAUSE, _END = 1e-9, 0.001


@dataclass(frozen=True, eq=False)
class LinkTable(ReadOnlyArrays):
    """The share of positives for which each of some ascending `margins` is the best."""

    margins: Array
    probabilities: Array

    @classmethod
    def of(cls, derivative: Callable[[Array], Array]) -> "LinkTable | None":
        """Tabulate ``1 + ℓ′``, or return None unless it rises from 0 to 1 with no jump or pause."""
        with np.errstate(all="ignore"):
            values = 1 + derivative(_MARGINS.copy())
        margins, values = _MARGINS[np.isfinite(values)], values[np.isfinite(values)]
        steps, inside = np.diff(np.clip(values, 0, 1)), np.abs(values[1:] - 0.5) < 0.5 - _END
        if steps.sum() < _COVERED or steps.max() > _JUMP or (steps[inside] < _PAUSE).any():
            return None
        return cls(margins, np.maximum.accumulate(values))

    def probability(self, z: RowVector, tilt: float) -> RowVector:
        """Return the share of positives for which the margin `z` is the best, at a `tilt`."""
        if is_dask(z):
            return z.map_blocks(self.probability, tilt, dtype=float)
        return tilted_share(np.interp(z, self.margins, self.probabilities), tilt)

    def margin(self, probability: float, tilt: float) -> float:
        """Undo `probability`."""
        return float(np.interp(level_share(probability, tilt), self.probabilities, self.margins))
