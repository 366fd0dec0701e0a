"""The columns that a model takes."""

from dataclasses import dataclass
from typing import Any

from .._task.arrays import Matrix
from .._task.matrices import check_columns


@dataclass(frozen=True)
class Inputs:
    """The columns that a model was fitted on."""

    count: int
    names: tuple[str, ...] | None = None

    def check(self, X: Any) -> Matrix:
        """Return `X` as a matrix with these columns."""
        return check_columns("X", X, self.count, self.names, "the training data")
