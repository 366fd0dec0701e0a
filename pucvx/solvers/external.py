"""Running a solver from elsewhere: any that CVXPY has installed, or a user's own."""

import difflib
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution, failure_solution
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from scipy import sparse

from ..data.arrays import Array
from ..data.errors import InputError, SolveError, install_command
from ..program.program import Point, Program
from ..program.sets import Cones, Equality
from .adapters import ADAPTERS, UNKNOWN
from .conic_form import ConicForm
from .cvxpy_model import CVXPY_LOCK, CvxpyModel, Scaling, check_size, runs_away
from .interface import QP, Candidate, Method, RayFound, Solver, Stop
from .native.solver import native_obstacle

#: What CVXPY makes of a problem: the solver's data, the reductions, and what undoes each of them.
_Compiled: TypeAlias = tuple[dict[str, object], SolvingChain, list[object]]
#: Scores of this size dwarf the kinks, which lie at ±1.
_HUGE_SCORES = 1e3


class General(Method):
    """A CVXPY solver, run again with tighter tolerances while the certificate fails."""

    def __init__(self, name: str, program: Program) -> None:
        self.name = name.lower()
        self._key = name.upper()
        if self._key not in _installed():
            raise InputError(f"solver={name!r} {_absence(self._key)} {alternatives(program)}")
        self._adapter = ADAPTERS.get(self._key, UNKNOWN)

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, object], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the answer at each tolerance, and after a breakdown those to a rescaled program."""
        check_size(program)
        iterations = 0
        scores = 1.0
        for weight in self._adapter.weights:
            scaling = Scaling.balanced(program, weight, scores)
            model, problem, compiled = self._hand_over(program, scaling)
            for attempt in self._adapter.attempts:
                answer, stop = self._run(problem, compiled, attempt * tol, options)
                iterations += _iterations(answer)
                yield Candidate(point := _point(model, answer), iterations, stop)
                if answer.status != cp.OPTIMAL:
                    break
            if "unbounded" in answer.status and runs_away(program):
                raise RayFound
            if stop.option in options:
                return
            if scores == 1 and (scores := _unit_of_scores(program, point, answer.status)) > 1:
                continue
            if answer.status in (cp.OPTIMAL, cp.USER_LIMIT) or stop.option:
                return

    def _hand_over(
        self, program: Program, scaling: Scaling
    ) -> tuple[CvxpyModel, cp.Problem, _Compiled]:
        with CVXPY_LOCK:
            model = CvxpyModel(program, scaling)
            problem = model.problem()
            if (compiled := _compile(problem, self._key)) is None:
                raise InputError(
                    f"solver={self.name!r} cannot take this problem: it lacks a kind of cone "
                    f"that {program.loss.title}, a penalty or a constraint needs. "
                    f"{alternatives(program)}"
                )
        return model, problem, compiled

    def _run(
        self, problem: cp.Problem, compiled: _Compiled, tol: float, options: Mapping[str, object]
    ) -> tuple[Solution, Stop]:
        """Call the solver directly: `problem.solve` would warn, and store its results."""
        adapter = self._adapter
        data, chain, inverse = compiled
        settings = adapter.settings(tol, options)
        started = time.perf_counter()
        verbose = settings.pop("verbose", False)
        try:
            with CVXPY_LOCK:
                if adapter.run is None:
                    raw = chain.solve_via_data(problem, dict(data), False, verbose, dict(settings))
                else:
                    raw = adapter.run(data, bool(verbose), dict(settings))
                adapter.check_interrupt(raw)
                answer = chain.invert(raw, inverse)
        except Exception as error:  # solvers fail in many ways, a bad option among them
            if any(str(name) in str(error) for name in options) or (
                options and isinstance(error, TypeError | ValueError | cp.SolverError)
            ):
                raise InputError(f"options={dict(options)}: {self.name} says: {error}") from error
            return failure_solution(cp.SOLVER_ERROR, {}), Stop(f"failed ({error})")
        seconds = time.perf_counter() - started
        limit = adapter.limit_reached(raw, settings, _iterations(answer), seconds)
        if limit is None or answer.status == cp.OPTIMAL:
            return answer, Stop(f"reported {answer.status!r}")
        if limit.option == "max_iter" and (own := options.keys() & set(adapter.iteration_limits)):
            limit = replace(limit, option=min(own))  # the solver's own name has the last word
        return answer, limit


class Plugin(Method):
    """A user's `Solver`."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self.name = str(getattr(solver, "name", type(solver).__name__))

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
        P = sparse.csc_matrix(form.P)
        A = sparse.csc_matrix(form.G[kept])
        self.qp = QP(P, form.c, A, lower[kept], form.h[kept], form.constant, program.design)

    def point(self, x: Array, y: Array | None) -> Point:
        """Return the program's point; it has no multipliers if `y` is None."""
        padded = np.zeros(len(self._rows))
        padded[self._rows] = 0 if y is None else y
        values, duals = self._form.read(x, padded)
        return self._model.point(values, {} if y is None else duals)


def alternatives(program: Program) -> str:
    """Return a sentence that lists the solvers that take a program."""
    able = [] if native_obstacle(program) else ["native"]
    try:
        with CVXPY_LOCK:
            problem = CvxpyModel(program, Scaling.balanced(program)).problem()
            able += [key.lower() for key in _installed() if _compile(problem, key) is not None]
    except InputError:
        pass  # too large for any of them
    return f"These can solve it: {', '.join(able)}."


@cache
def _installed() -> tuple[str, ...]:
    return tuple(cp.installed_solvers())


def _iterations(answer: Solution) -> int:
    return int(answer.attr.get(cp.settings.NUM_ITERS) or 0)


def _unit_of_scores(program: Program, point: Point, status: str) -> float:
    """Return the size of an answer's scores if they dwarf the loss's kinks, and otherwise one."""
    if program.loss.kinks is None or program.bounds_scores:
        return 1.0
    size = float(np.abs(program.design.scores(point.theta)).mean())
    if "unbounded" in status and program.lam > 0:  # only the ridge holds it, and that far out
        size = program.typical_curvature.max() / program.lam / 10
    return size if _HUGE_SCORES < size < np.inf else 1.0


def _point(model: CvxpyModel, answer: Solution) -> Point:
    if answer.status in cp.settings.SOLUTION_PRESENT and answer.primal_vars:
        return model.point(answer.primal_vars, answer.dual_vars or {})
    return Point(np.full(model.program.design.size, np.nan))


def _compile(problem: cp.Problem, key: str) -> _Compiled | None:
    try:
        return problem.get_problem_data(key, solver_opts={})
    except cp.SolverError:
        return None


def _absence(key: str) -> str:
    if key in cp.settings.SOLVERS:
        return "is not installed" + (f": {install_command('ecos')}." if key == "ECOS" else ".")
    close = difflib.get_close_matches(key, ["AUTO", "NATIVE", *_installed()], n=1)
    return "is unknown." + (f" Did you mean {close[0].lower()!r}?" if close else "")
