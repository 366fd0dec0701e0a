"""A CVXPY variable through which a loss that is known only as an expression is cut in half."""

import cvxpy as cp
import numpy as np

from ..data.arrays import Array


class PositivePart(cp.Variable):
    """A non-negative variable p, which is at its best at ``max(of, 0)``.

    For an even, convex function e, the least of ``e(z − p)`` is ``e(min(z, 0))``. The DCP rules
    accept the first form and not the second, as they cannot see that e is monotone there.
    """

    def __init__(self, of: cp.Expression) -> None:
        super().__init__(of.shape, name="positive_part", nonneg=True)
        self.of = of

    @property
    def value(self) -> Array | None:
        """The best value, if `of` has one."""
        return None if self.of.value is None else np.maximum(self.of.value, 0)
