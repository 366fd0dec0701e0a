"""The adapter for a user's own solver, which sees the program as a QP."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import sparse

from ..data.arrays import Array
from ..data.errors import InputError, SolveError
from ..program.program import Point, Program
from ..program.sets import Cones
from ..program.sets_box import Equality
from .conic_form import ConicForm
from .cvxpy_model import CVXPY_LOCK, CvxpyModel
from .cvxpy_model_scaling import Scaling
from .interface import Candidate, Method, Stop
from .interface_protocol import QP, Solver


class QuadraticForm:
    """A program as a `QP`, and the way back from the QP's primal and dual points."""

    def __init__(self, program: Program) -> None:
        with CVXPY_LOCK:
            self._model = model = CvxpyModel(program, Scaling.none(program))
            problem = model.problem(quad_form=True)
            self._form = form = ConicForm(problem.objective.expr, problem.constraints, [model.x])
        if kinds := {cone.kind for _, cone in form.cones if isinstance(cone, Cones)}:
            raise InputError(
                f"This problem is not a QP: it needs {' and '.join(sorted(kinds))} cones. Use the "
                "squared or double-hinge loss with linear constraints, or solver='auto'."
            )
        lower = np.full_like(form.h, -np.inf)
        for rows, cone in form.cones:
            if isinstance(cone, Equality):
                lower[rows] = form.h[rows]
        self._rows = kept = (abs(form.G).sum(axis=1) > 0) | (lower > 0) | (form.h < 0)
        P, A = sparse.csc_matrix(form.P), sparse.csc_matrix(form.G[kept])
        self.qp = QP(P, form.c, A, lower[kept], form.h[kept], form.constant, program.design)

    def point(self, x: Array, y: Array | None) -> Point:
        """Return the program's point; it has no multipliers if `y` is None."""
        padded = np.zeros(len(self._rows))
        padded[self._rows] = 0 if y is None else y
        values, duals = self._form.read(x, padded)
        return self._model.point(values, {} if y is None else duals)


class Plugin(Method):
    """A user's `Solver`."""

    def __init__(self, solver: Solver) -> None:
        self._solver, self.name = solver, str(getattr(solver, "name", type(solver).__name__))

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, object], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the solver's one answer."""
        form = QuadraticForm(program)
        answer = self._solver.solve(form.qp, tol=tol, options=dict(options))
        x, y = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
        n_rows, n_columns = form.qp.A.shape
        x = self._vector("the primal point", x, n_columns)
        y = None if y is None else self._vector("the duals", y, n_rows)
        remedy = None if y is None else "check that its duals meet P @ x + q + A.T @ y = 0"
        yield Candidate(form.point(x, y), 0, Stop("returned a point", remedy=remedy))

    def _vector(self, what: str, values: object, length: int) -> Array:
        try:
            return np.array(values, dtype=float).reshape(length)
        except (TypeError, ValueError) as error:
            raise SolveError(
                f"Solver {self.name} must return x or (x, y), with {length} numbers for {what}; "
                f"got {values!r:.60}."
            ) from error
