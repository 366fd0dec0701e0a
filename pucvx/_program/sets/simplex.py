"""The simplex of multipliers: a maximum."""

from itertools import accumulate
from typing import Any

import numpy as np

from ..._task.arrays import Array
from .base import MultiplierSet


class Simplex(MultiplierSet):
    """The largest entry of ``u``."""

    def support(self, u: Array) -> float:
        return float(u.max())

    def slackness(self, u: Array, y: Array) -> Array:
        return y * (u.max() - u)

    def project(self, y: Array) -> Array:
        y = y - max(y.tolist())  # changes nothing, but keeps the digits that decide
        totals = accumulate(sorted(y.tolist(), reverse=True))
        return np.maximum(y - max((total - 1) / k for k, total in enumerate(totals, 1)), 0)

    def free_directions(self, y: Array) -> Array:
        """Return Helmert's contrasts of the entries that have weight."""
        free = np.eye(len(y))[y > 0]
        k = np.arange(1, len(free))[:, None]
        return (np.cumsum(free, axis=0)[:-1] - k * free[1:]) / np.sqrt(k * (k + 1))

    def expression(self, u: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        largest = cp.Variable(name="risk")
        return largest, [u <= largest]
