"""The chance that a row is marked, or else is a hidden positive."""

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Array, Matrix
from ..data.partitions import map_rows
from .maps import WORKING_WIDTH, ChainMap, FeatureMap


@dataclass(frozen=True)
class EitherMap:
    """The log-odds of ``m + (1 − m)·h``, from two features that are those of m and of h."""

    size = 1

    def transform(self, X: Array) -> Array:
        """Return the feature of in-memory rows."""
        return np.logaddexp(np.logaddexp(*X.T), X.sum(axis=1))[:, None]

    def slopes(self, start: Array, X: Array) -> Array:
        """Return for each row two slopes that carry the feature from `start` to that row.

        Each input is moved first, and last, and gets the mean of the two gains.
        """
        corners = [np.where(moved, X, start) for moved in ([0, 0], [1, 0], [0, 1], [1, 1])]
        neither, first, second, both = map(self.transform, corners)
        gains = (both - neither + np.hstack([first - second, second - first])) / 2
        return gains / np.where(start == X, 1, X - start)


def hidden_log_odds(basis: FeatureMap, X: Matrix) -> Array | None:
    """Return logit h, if the basis is made of an `EitherMap` and what calibrates it."""
    match basis:
        case ChainMap(ChainMap(both, EitherMap()), _):
            return map_rows(lambda rows: both.transform(rows)[:, 1], X, WORKING_WIDTH)
    return None
