"""The units in which a solver is handed a program."""

from dataclasses import dataclass

import numpy as np

from ..._program.program import Program
from ..._task.arrays import Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """The solver's variables are ``θ / steps``, and its objective is ours times `factor`.

    The scores of a loss with kinks are counted in units of `scores`.
    """

    steps: Array
    factor: float = 1.0
    scales_constraints: bool = False
    scores: float = 1.0

    @classmethod
    def none(cls, program: Program) -> "Scaling":
        """Leave everything as it is."""
        return cls(np.ones(program.design.size))

    @classmethod
    def balanced(cls, program: Program, weight: float = 1.0, scores: float = 1.0) -> "Scaling":
        """Make each column and each constraint's row about one, and each row's loss `weight`."""
        total = max(risk.size for risk in program.risks)
        factor = (
            1 / program.unit if program.is_quadratic or not total else program.design.n_rows / total
        )
        return cls(scores / program.column_scale, weight * factor / scores, True, scores)
