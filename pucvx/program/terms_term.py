"""The one form of every penalty and constraint, the ridge aside."""

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Array, Numbers, RowVector
from .sets_base import MultiplierSet
from .terms import Entries, Operator, Scores

#: A term is made as stiff as so many entries that each match the risk: in all if it is on the
#: scores, and otherwise for each parameter.
_STIFF_ENTRIES = 10


@dataclass(frozen=True, eq=False)
class Term:
    """The support function of `set` at ``operator·x − offset``. Its multipliers go by `name`."""

    name: str
    operator: Operator
    set: MultiplierSet
    offset: Numbers = 0.0
    #: Whether a user wrote it, so that it may contradict another.
    is_users: bool = False

    @property
    def on_scores(self) -> bool:
        """Whether the term needs every row's score."""
        return isinstance(self.operator, Scores)

    @property
    def is_implied(self) -> bool:
        """Whether the best multipliers follow from the gradient, so that none need be given.

        Those of a user's penalty do not, as it may share a parameter with any other.
        """
        return isinstance(self.operator, Entries) and not (self.set.is_constraint or self.is_users)

    def argument(self, x: Array, z: RowVector) -> Array:
        """Return what the support function is taken of."""
        return self.operator.apply(x, z) - self.offset

    def size(self, typical: Array) -> Numbers:
        """Return what a violation of each entry is measured against."""
        return np.abs(self.offset) + self.operator.size(typical) + np.finfo(float).tiny

    def metric(self, typical: Array, unit: float) -> Numbers:
        """Return for each entry the curvature that makes the term about as stiff as the risk."""
        # A long row adds to the curvature of many parameters, and a tall term adds many times.
        crowd = len(self.operator) / (_STIFF_ENTRIES * (1 if self.on_scores else len(typical)))
        size = self.operator.size(typical)
        return self.set.even(unit / max(crowd, 1) / np.where(size > 0, size, 1) ** 2)
