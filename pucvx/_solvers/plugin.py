"""The adapter for a user's own solver, which sees the program as a QP."""

from collections.abc import Iterator, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._program.program import Point, Program
from .._task.arrays import Array
from .._task.errors import InputError, SolveError
from .conic_form import ConicForm
from .cvxpy_model import CVXPY_LOCK, Model
from .method import Candidate
from .protocol import QP, Solver


class QuadraticForm:
    """A program as a `QP`, and the way back from the QP's primal and dual points."""

    def __init__(self, program: Program) -> None:
        size = program.design.size
        with CVXPY_LOCK:
            self._model = model = Model(program, cp.Variable(size), np.ones(size), quad_form=True)
            self._form = ConicForm(model.objective, model.constraints, [model.x])
        block = self._form.block
        if kinds := {cone.kind for cone in block.cones} - {"zero", "nonneg"}:
            raise InputError(
                f"This problem is not a QP: it needs {' and '.join(sorted(kinds))} cones. Use the "
                "squared or double-hinge loss with linear constraints, or solver='auto'."
            )
        lower = np.full_like(block.h, -np.inf)
        for cone in block.cones:
            if cone.kind == "zero":
                lower[cone.rows] = block.h[cone.rows]
        self._rows = rows = (abs(block.G).sum(axis=1) > 0) | (lower > 0) | (block.h < 0)
        P, A = sparse.csc_matrix(block.P), sparse.csc_matrix(block.G[rows])
        self.qp = QP(P, block.c, A, lower[rows], block.h[rows], block.constant, program.design)

    def point(self, x: Array, y: Array | None) -> Point:
        """Return the program's point; it has no multipliers if `y` is None."""
        padded = np.zeros(len(self._rows))
        padded[self._rows] = 0 if y is None else y
        values, duals = self._form.read(x, padded)
        return self._model.point(values, {} if y is None else duals)


class Plugin:
    """A user's `Solver`."""

    def __init__(self, solver: Solver) -> None:
        self._solver, self.name = solver, str(getattr(solver, "name", type(solver).__name__))

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, Any], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the solver's one answer."""
        form = QuadraticForm(program)
        answer = self._solver.solve(form.qp, tol=tol, options=dict(options))
        x, y = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
        n_rows, n_columns = form.qp.A.shape
        x = self._vector("the primal point", x, n_columns)
        y = None if y is None else self._vector("the duals", y, n_rows)
        yield Candidate(form.point(x, y), 0, "returned a point")

    def _vector(self, what: str, values: Any, length: int) -> Array:
        try:
            return np.array(values, dtype=float).reshape(length)
        except (TypeError, ValueError) as error:
            raise SolveError(
                f"Solver {self.name} must return x or (x, y), with {length} numbers for {what}; "
                f"got {values!r:.60}."
            ) from error
