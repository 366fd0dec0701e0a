"""Running a solver on a problem, and turning what comes back into a solution or an error."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._program.program import Point, Program
from .._solvers.convex_concave import convex_concave
from .._solvers.dispatch import choose_method
from .._solvers.factorization import ridge_path
from .._solvers.method import Method, Result, solve_convex
from .._solvers.native import Native
from .._task.checks import check_positive
from .._task.errors import InputError, SolveError, UnboundedError
from .._task.losses import Squared
from .solution import Solution

if TYPE_CHECKING:
    from .problem import Problem


class Path:
    """Solves one problem for one `lam` after another, each starting from the last."""

    def __init__(
        self, problem: "Problem", lams: Sequence[float], solver: Any, tol: float, options: Any
    ) -> None:
        if options is not None and not isinstance(options, Mapping):
            raise InputError(f"options must be a dict of solver settings, got {options!r}.")
        self._clock = time.perf_counter()
        self._problem, self._tol, self._options = problem, check_positive("tol", tol), options or {}
        self._program, self._form = problem._with_terms()
        self._method: Method = choose_method(solver, self._program)
        self._solved: list[tuple[float, Point]] = []
        together = isinstance(self._method, Native) and not options
        self._ready = ridge_path(self._program, lams, self._tol) if together else {}

    def solve(self, lam: float, check: bool = True) -> Solution:
        """Return the solution for `lam`."""
        result, verdict = self._ready.get(lam), "optimal"
        if result is None:
            program = self._program if lam == self._program.lam else replace(self._program, lam=lam)
            result = self._convex(program) if program.is_convex else self._descend(program)
            verdict = "optimal" if program.is_convex else "stationary"
        solution = self._solution(result, verdict if result.kkt.ok else "inaccurate")
        if check and not result.kkt.ok:
            raise SolveError(self._complaint(result, lam), solution)
        return solution

    def _convex(self, program: Program) -> Result:
        start = _warm_start(self._solved, program.lam)
        result = solve_convex(self._method, program, self._tol, self._options, start)
        if result.kkt.ok:
            self._solved = [*self._solved[-2:], (program.lam, result.candidate.point)]
        return result

    def _descend(self, program: Program) -> Result:
        if isinstance(program.loss, Squared) and program.block is None:
            raise UnboundedError(
                f"The literal squared risk is unbounded at lam={program.lam:g}: its Hessian has "
                "a negative eigenvalue. Raise lam, or use formulation='convex'."
            )
        assert self._problem._warm_up is not None
        first = self._convex(replace(self._problem._warm_up, lam=program.lam, block=program.block))
        if not first.kkt.ok:
            return replace(first, objective=program.value(first.candidate.point))
        return convex_concave(self._method, program, first, self._tol, self._options)

    def _solution(self, result: Result, status: str) -> Solution:
        problem, point = self._problem, result.candidate.point
        coef, intercept = self._program.design.unpack(point.theta)
        prices, variables = (
            problem._terms.read(self._form, point, intercept) if self._form else ((), {})
        )
        started, self._clock = self._clock, time.perf_counter()
        return Solution(
            *(
                replace(problem._model, coef=coef, intercept=intercept),
                point.duals,
                prices,
                variables,
            ),
            objective=float(result.objective),
            status=status,
            kkt=result.kkt,
            solver=self._method.name,
            iterations=result.candidate.iterations,
            solve_time=self._clock - started,
            history=result.history,
            polished=False,
        )

    def _complaint(self, result: Result, lam: float) -> str:
        limited = "limit" in result.candidate.remark or "max_iter" in result.candidate.remark
        first = "Raise options['max_iter'], raise" if limited else "Raise"
        return (
            f"The {self._method.name} solver {result.candidate.remark or 'stopped'}, and its "
            f"answer at lam={lam:g} is inaccurate. {first} lam, standardise the columns, loosen "
            f"tol or try another solver; check=False returns the point as it is.\n{result.kkt}"
        )


def _warm_start(solved: list[tuple[float, Point]], lam: float) -> Point | None:
    """Extend the last solutions to `lam`, along a polynomial in its logarithm."""
    if not solved:
        return None
    last = solved[-1][1]
    if lam == 0 or solved[0][0] > 10 * lam:  # too far for a polynomial to be trusted
        solved = [(at, point) for at, point in solved[-2:] if 0 < at <= 11 * lam]
    if len(solved) < 2:
        return last
    nodes = np.log([at / lam for at, _ in solved[-2 if last.duals else 0 :]])
    weights = np.linalg.inv(np.vander(nodes))[-1]
    return replace(last, theta=weights @ [point.theta for _, point in solved[-len(nodes) :]])
