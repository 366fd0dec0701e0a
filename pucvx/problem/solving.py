"""Running a solver on a problem, and turning what comes back into a solution or an error."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..data.arrays import Array, read_only
from ..data.errors import InputError, SolveError, warn
from ..data.validation_checks import check_positive
from ..program.certificate import certify_together
from ..program.program import Point, Program
from ..solvers.dispatch import choose_method
from ..solvers.interface import Method, NoFeasiblePoint, RayFound, Result
from ..solvers.interface_protocol import Solver
from ..solvers.native.solver import Native, native_obstacle
from ..solvers.solve import solve_convex
from ..solvers.solve_convex_concave import convex_concave
from . import solving_advice as advice
from .duals import Statement
from .predictor import model_of, parts_of
from .predictor_model import Model
from .predictor_solution import Solution

#: What the argument `solver` may be.
SolverChoice: TypeAlias = str | Solver
#: A parabola through three solutions is trusted if the first `lam` is at most so many times the
#: next. Otherwise a line goes through those within the second factor, which a decade is.
_NEAR, _WITHIN_REACH = 10, 11


class Path:
    """Solves one problem for one `lam` after another, each starting from the last.

    `arguments` are those that the user can set, and so the only ones that errors may name.
    """

    def __init__(
        self,
        statement: Statement,
        lams: Sequence[float],
        solver: SolverChoice,
        tol: float,
        options: Mapping[str, object] | None = None,
        arguments: Collection[str] = advice.MODELING_ARGUMENTS,
        polish: bool = True,
    ) -> None:
        if options is not None and not isinstance(options, Mapping):
            raise InputError(f"options must be a dict of solver settings, got {options!r}.")
        self._clock = time.perf_counter() - (statement.terms.seconds if statement.terms else 0)
        self._statement, self._arguments = statement, arguments
        self._tol, self._options = check_positive("tol", tol), options or {}
        has_terms = statement.terms is not None
        self._method: Method = choose_method(
            solver, statement.program, self._options, has_terms, polish
        )
        self._solved: list[tuple[float, Point]] = []
        is_native = isinstance(self._method, Native)
        #: Whether "auto" chose the native solver for users' terms, which Clarabel takes too.
        self._has_stand_in = is_native and has_terms and str(solver).lower() == "auto"
        self._closed_forms = (
            {} if options else self._method.whole_path(statement.program, lams, tol)
        )

    def model(self, lam: float) -> Model:
        """Return the model for `lam`, to be scored. One in closed form gets no certificate."""
        if lam in self._closed_forms:
            return self._statement.model(self._closed_forms[lam].point, lam)
        return model_of(self.solve(lam))

    def solve(self, lam: float, check: bool = True) -> Solution:
        """Return the solution for `lam`."""
        method = self._method
        if lam in self._ready:
            result, verdict = self._ready[lam], "optimal"
        else:
            result, verdict = self._run(method, lam)
        if self._has_stand_in and not result.kkt.ok and (second := self._stand_in(lam)):
            warn(advice.switch(result, lam, self._arguments))
            method, result, verdict = second
        if result.kkt.ok and self._statement.terms:
            self._statement.terms.check_bounds(result.candidate.point.theta)
        status = verdict if result.kkt.ok else "inaccurate"
        solution = self._solution(method.name, result, status, lam)
        if check and not result.kkt.ok:
            raise SolveError(advice.inaccuracy(method.name, result, lam, self._arguments), solution)
        return solution

    @cached_property
    def _ready(self) -> dict[float, Result]:
        """The closed forms that the certificate accepts. It checks them all in two passes."""
        if not (candidates := self._closed_forms):
            return {}
        programs = [self._statement.at(lam) for lam in candidates]
        checks = certify_together(programs, [each.point for each in candidates.values()], self._tol)
        pairs = zip(candidates.items(), checks, strict=True)
        return {lam: Result(each, *check) for (lam, each), check in pairs if check[1].ok}

    def _stand_in(self, lam: float) -> tuple[Method, Result, str] | None:
        """Return Clarabel and its answer, if it can hold the program and is certified."""
        method = choose_method("clarabel", self._statement.program)
        try:
            result, verdict = self._run(method, lam)
        except InputError:
            return None
        return (method, result, verdict) if result.kkt.ok else None

    def _run(self, method: Method, lam: float) -> tuple[Result, str]:
        program = self._statement.at(lam)
        try:
            if program.is_convex:
                return self._convex(method, program), "optimal"
            return self._descend(method, program), "stationary"
        except RayFound as ray:
            raise advice.unbounded(program, ray.by_intercept, self._arguments) from None
        except NoFeasiblePoint:
            raise advice.infeasible(self._arguments) from None

    def _convex(self, method: Method, program: Program) -> Result:
        start = _warm_start(self._solved, program.lam)
        result = solve_convex(method, program, self._tol, self._options, start)
        if result.kkt.ok:
            self._solved = [*self._solved[-2:], (program.lam, result.candidate.point)]
        return result

    def _descend(self, method: Method, program: Program) -> Result:
        if program.loss.is_quadratic and self._statement.terms is None:
            raise advice.indefinite(program.lam)
        assert self._statement.warm_up is not None
        first = self._convex(method, self._statement.warm_up.rescaled(lam=program.lam))
        if not first.kkt.ok:
            return replace(first, objective=program.value(first.candidate.point))
        return convex_concave(method, program, first, self._tol, self._options)

    def _solution(self, solver: str, result: Result, status: str, lam: float) -> Solution:
        statement, point = self._statement, result.candidate.point
        model, duals = statement.model(point, lam), statement.public_duals(point)
        prices: tuple[Array, ...] = ()
        variables: dict[str, Array] = {}
        active: tuple[str, ...] = ()
        if statement.terms and "cones" in duals and np.isfinite(model.coef).all():
            prices, variables = statement.terms.read(point.x, duals)
            prices = prices[: len(statement.terms.source.constraints)]  # not the hidden ones'
        if duals:
            active = statement.active(
                statement.at(lam).in_unit_of(result.objective), point, self._tol
            )
        started, self._clock = self._clock, time.perf_counter()
        return Solution(
            *parts_of(model),
            duals,
            prices,
            variables,
            active,
            native_obstacle(statement.program) or "",
            objective=float(result.objective),
            status=status,
            kkt=result.kkt,
            solver=solver,
            method=result.candidate.method,
            iterations=result.candidate.iterations,
            solve_time=self._clock - started,
            history=result.history,
            lam=float(lam),
            l1=statement.l1,
            polished=result.candidate.polished,
            scenario_weights=read_only(statement.scenario_weights(point)),
        )


def _warm_start(solved: list[tuple[float, Point]], lam: float) -> Point | None:
    """Extend the last solutions to `lam`, along a polynomial in its logarithm."""
    if not solved:
        return None
    last = solved[-1][1]
    if lam == 0 or solved[0][0] > _NEAR * lam:
        solved = [(at, point) for at, point in solved[-2:] if 0 < at <= _WITHIN_REACH * lam]
    if len(solved) < 2:
        return last
    # With multipliers, the path has corners, and a line follows it better than a parabola.
    nodes = np.log([at / lam for at, _ in (solved[-2:] if last.duals else solved)])
    weights = np.linalg.inv(np.vander(nodes))[-1]
    return replace(last, theta=weights @ [point.theta for _, point in solved[-len(nodes) :]])
