"""The units in which a solver is handed a program."""

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Array
from ..program.program import Program


@dataclass(frozen=True, eq=False)
class Scaling:
    """The solver's variables are ``x / steps``, and its objective is ours times `factor`.

    The scores of a loss with kinks are counted in units of `scores`. A capped risk of size one is
    multiplied by `of_rows`.
    """

    steps: Array
    factor: float = 1.0
    scales_constraints: bool = False
    scores: float = 1.0
    of_rows: float = 1.0

    @classmethod
    def none(cls, program: Program) -> "Scaling":
        """Leave everything as it is."""
        return cls(np.ones(program.design.size + program.n_auxiliary))

    @classmethod
    def balanced(cls, program: Program, weight: float = 1.0, scores: float = 1.0) -> "Scaling":
        """Make each column and each constraint's row about one, and each row's loss `weight`."""
        of_rows, total = program.design.n_rows, program.of_objective(program.table.sizes)
        factor = 1 / program.unit if program.is_quadratic or not total else of_rows / total
        weight /= scores
        return cls(scores * program.typical, weight * factor, True, scores, weight * of_rows)
