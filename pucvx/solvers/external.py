"""Running any solver that CVXPY has installed."""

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

from ..data.errors import InputError, install_command
from ..program.program import Point, Program
from .adapters import ADAPTERS, UNKNOWN
from .cvxpy_model import CVXPY_LOCK, CvxpyModel, check_size
from .cvxpy_model_diagnosis import runs_away
from .cvxpy_model_scaling import Scaling
from .interface import Candidate, Method, RayFound, Stop
from .native.solver import native_obstacle

#: What CVXPY makes of a problem: the solver's data, the reductions, and what undoes each of them.
Compiled: TypeAlias = tuple[dict[str, object], SolvingChain, list[object]]
#: Scores of this size dwarf the kinks, which lie at ±1.
_HUGE_SCORES = 1e3


@cache
def _installed() -> tuple[str, ...]:
    return tuple(cp.installed_solvers())


class General(Method):
    """A CVXPY solver, run again with tighter tolerances while the certificate fails."""

    def __init__(self, name: str, program: Program) -> None:
        self.name, self._key = name.lower(), name.upper()
        if self._key not in _installed():
            raise InputError(f"solver={name!r} {_absence(self._key)} {alternatives(program)}")
        self._adapter = ADAPTERS.get(self._key, UNKNOWN)

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, object], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the answer at each tolerance, and after a breakdown those to a rescaled program."""
        check_size(program)
        iterations, scores = 0, 1.0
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
    ) -> tuple[CvxpyModel, cp.Problem, Compiled]:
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
        self, problem: cp.Problem, compiled: Compiled, tol: float, options: Mapping[str, object]
    ) -> tuple[Solution, Stop]:
        """Call the solver directly: `problem.solve` would warn, and store its results."""
        adapter, (data, chain, inverse) = self._adapter, compiled
        settings, started = adapter.settings(tol, options), time.perf_counter()
        verbose = settings.pop("verbose", False)
        try:
            with CVXPY_LOCK:
                if adapter.run is None:
                    raw = chain.solve_via_data(problem, dict(data), False, verbose, dict(settings))
                else:
                    raw = adapter.run(data, verbose, dict(settings))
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


def _compile(problem: cp.Problem, key: str) -> Compiled | None:
    try:
        return problem.get_problem_data(key, solver_opts={})
    except cp.SolverError:
        return None


def _absence(key: str) -> str:
    if key in cp.settings.SOLVERS:
        return "is not installed" + (f": {install_command('ecos')}." if key == "ECOS" else ".")
    close = difflib.get_close_matches(key, ["AUTO", "NATIVE", *_installed()], n=1)
    return "is unknown." + (f" Did you mean {close[0].lower()!r}?" if close else "")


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
