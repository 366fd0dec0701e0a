"""What each native method is given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...program.program import Point, Program
from .newton_quasi_newton import QuasiNewton


@dataclass(frozen=True, eq=False)
class Job:
    """A program to solve to `tol`, any `start`, and the curvature that earlier solves have seen."""

    program: Program
    tol: float
    start: Point | None
    memory: QuasiNewton
    #: Solves a smaller program from a start, for a method that works through such programs.
    solve_part: Callable[[Program, Point | None], Point]

    @property
    def origin(self) -> Point:
        """The start, or else zero."""
        return self.start or Point(np.zeros(self.program.design.size))
