"""Running a solver on a problem, and turning what comes back into a solution or an error.

An error names the true cause of the failure, and only remedies that the caller has.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ..data.arrays import Array, read_only
from ..data.errors import InfeasibleError, InputError, SolveError, UnboundedError, warn
from ..data.validation import check_positive
from ..program.certificate import certify_together
from ..program.program import Point, Program
from ..solvers.dispatch import choose_method
from ..solvers.interface import Method, NoFeasiblePoint, RayFound, Result, Solver
from ..solvers.native.solver import Native, native_obstacle
from ..solvers.solve import convex_concave, solve_convex
from .predictor import Predictor, Solution

if TYPE_CHECKING:
    from .problem import Problem

#: What someone who calls the builders and `Problem.solve` can change.
_MODELING_ARGUMENTS = frozenset(
    {"lam", "loss", "fit_intercept", "formulation", "subject_to", "columns"}
    | {"solver", "tol", "options", "check"}
)
#: What the argument `solver` may be.
SolverChoice: TypeAlias = str | Solver


class Path:
    """Solves one problem for one `lam` after another, each starting from the last.

    `arguments` are those that the user can set, and so the only ones that errors may name.
    """

    def __init__(
        self,
        problem: Problem,
        lams: Sequence[float],
        solver: SolverChoice,
        tol: float,
        options: Mapping[str, object] | None = None,
        arguments: Collection[str] = _MODELING_ARGUMENTS,
        polish: bool = True,
    ) -> None:
        if options is not None and not isinstance(options, Mapping):
            raise InputError(f"options must be a dict of solver settings, got {options!r}.")
        self._clock = time.perf_counter() - (problem._compiled.seconds if problem._compiled else 0)
        self._problem = problem
        self._arguments = arguments
        self._tol = check_positive("tol", tol)
        self._options = options or {}
        self._method: Method = choose_method(solver, problem._program, polish)
        self._last: Point | None = None
        is_native_by_choice = isinstance(self._method, Native) and str(solver).lower() == "auto"
        #: Whether "auto" chose the native solver for users' terms, which Clarabel takes too.
        self._has_stand_in = is_native_by_choice and problem._compiled is not None
        self._closed_forms = {} if options else self._method.whole_path(problem._program, lams, tol)

    def model(self, lam: float) -> Predictor:
        """Return the model for `lam`, to be scored. One in closed form gets no certificate."""
        if lam in self._closed_forms:
            return self._problem._model(self._closed_forms[lam].point, lam)
        return self.solve(lam)._alone()

    def solve(self, lam: float, check: bool = True) -> Solution:
        """Return the solution for `lam`."""
        problem = self._problem
        program = problem._at(lam)
        method = self._method
        result = self._ready.get(lam) or self._run(method, program)
        if self._has_stand_in and not result.kkt.ok:
            clarabel = choose_method("clarabel", problem._program)
            with suppress(InputError):  # it may be unable to hold the program
                if (second := self._run(clarabel, program)).kkt.ok:
                    warn(_switch(result, lam, self._arguments))
                    method = clarabel
                    result = second
        status = "inaccurate"
        if result.kkt.ok:
            status = "optimal" if lam in self._ready or program.is_convex else "stationary"
            if problem._compiled:
                problem._compiled.check_bounds(result.candidate.point.theta)
        solution = self._solution(program, result, method.name, status)
        if check and not result.kkt.ok:
            raise SolveError(_inaccuracy(method.name, result, lam, self._arguments), solution)
        return solution

    @cached_property
    def _ready(self) -> dict[float, Result]:
        """The closed forms that the certificate accepts. It checks them all in two passes."""
        if not (candidates := self._closed_forms):
            return {}
        programs = [self._problem._at(lam) for lam in candidates]
        checks = certify_together(programs, [each.point for each in candidates.values()], self._tol)
        pairs = zip(candidates.items(), checks, strict=True)
        return {lam: Result(each, *check) for (lam, each), check in pairs if check[1].ok}

    def _run(self, method: Method, program: Program) -> Result:
        try:
            if program.is_convex:
                return self._convex(method, program)
            return self._descend(method, program)
        except RayFound as ray:
            raise _unbounded(program, ray.by_intercept, self._arguments) from None
        except NoFeasiblePoint:
            raise _infeasible(self._arguments) from None

    def _convex(self, method: Method, program: Program) -> Result:
        result = solve_convex(method, program, self._tol, self._options, self._last)
        if result.kkt.ok:
            self._last = result.candidate.point
        return result

    def _descend(self, method: Method, program: Program) -> Result:
        """Run the convex-concave procedure, from the optimum of the convex formulation."""
        if program.loss.is_quadratic and self._problem._compiled is None:
            raise UnboundedError(
                f"The literal squared risk is unbounded at lam={program.lam:g}: its Hessian has a "
                "negative eigenvalue. Raise lam, or use formulation='convex'."
            )
        first = self._convex(method, self._warm_up.rescaled(lam=program.lam))
        if not first.kkt.ok:
            return replace(first, objective=program.value(first.candidate.point))
        return convex_concave(method, program, first, self._tol, self._options)

    @cached_property
    def _warm_up(self) -> Program:
        """The convex formulation of a literal risk, with any terms of the user's."""
        convex = self._problem._warm_up
        assert convex is not None
        return self._problem._compiled.added_to(convex) if self._problem._compiled else convex

    def _solution(self, program: Program, result: Result, solver: str, status: str) -> Solution:
        problem = self._problem
        point = result.candidate.point
        model = problem._model(point, program.lam)
        duals = problem._duals.public(point)
        prices: tuple[Array, ...] = ()
        variables: dict[str, Array] = {}
        active: tuple[str, ...] = ()
        if problem._compiled and "cones" in duals and np.isfinite(model.coef).all():
            prices, variables = problem._compiled.read(point.x, duals)
            prices = prices[: len(problem._compiled.source.constraints)]  # not the hidden ones'
        if duals:
            active = problem._duals.active(program.in_unit_of(result.objective), point, self._tol)
        started = self._clock
        self._clock = time.perf_counter()
        return Solution(
            **vars(model),
            _duals=duals,
            _shadow_prices=prices,
            _variables=variables,
            _active=active,
            _obstacle=native_obstacle(problem._program) or "",
            objective=float(result.objective),
            status=status,
            kkt=result.kkt,
            solver=solver,
            method=result.candidate.method,
            iterations=result.candidate.iterations,
            solve_time=self._clock - started,
            history=result.history,
            lam=float(program.lam),
            l1=problem._l1,
            polished=result.candidate.polished,
            scenario_weights=read_only(problem._duals.scenario_weights(point)),
        )


def _inaccuracy(solver: str, result: Result, lam: float, arguments: Collection[str]) -> str:
    """Return the message for an answer that the certificate rejected."""
    stop = result.candidate.stop
    remedies = [("options", f"raise options[{stop.option!r}]")] if stop.option else []
    remedies += [("solver", stop.remedy)] if stop.remedy else []
    remedies += [
        ("lam", "raise lam"),
        ("columns", "standardise the columns"),
        ("scale", "set scale=True"),
        ("tol", "loosen tol"),
        ("solver", "try another solver"),
    ]
    unchecked = " check=False returns the point as it is." if "check" in arguments else ""
    return (
        f"The {solver} solver {stop.cause}, and its answer at lam={lam:g} is inaccurate."
        f"{_either(remedies, arguments)}{unchecked}\n{result.kkt}"
    )


def _switch(result: Result, lam: float, arguments: Collection[str]) -> str:
    """Return the warning that Clarabel has answered for the native solver."""
    remedies = [
        ("columns", "standardise the columns"),
        ("scale", "set scale=True"),
        ("solver", "name a solver"),
    ]
    return (
        f"The native solver {result.candidate.stop.cause} at lam={lam:g}, so solver='auto' went on "
        f"to Clarabel, whose answer is certified.{_either(remedies, arguments)}"
    )


def _unbounded(program: Program, by_intercept: bool, arguments: Collection[str]) -> UnboundedError:
    """Return the error for an objective that has no lower bound."""
    cause = "the model is flexible enough to drive the objective down without end"
    remedies = [("lam", "set lam above zero")]
    if by_intercept and program.loss.growth < 0:
        cause = f"{program.loss.title} has no lower bound, and no penalty holds the intercept"
        remedies = [("loss", "use a loss that is bounded below")]
        remedies += [("fit_intercept", "set fit_intercept=False")]
    elif program.loss.name == "kl" and program.lam == 0:
        cause = (
            "the mean features of the ratio's numerator (P, for p/u) lie outside the convex hull "
            "of those of its denominator (U), so no weighting of those rows can match them"
        )
    elif program.lam > 0:
        cause = "a penalty falls without end"
        remedies = [("subject_to", "bound it from below")]
    held = f"constrain the {'intercept' if by_intercept else 'coefficients'}"
    remedies += [("subject_to", held), ("constraints", held)]
    return UnboundedError(
        f"The problem is unbounded, to working precision: {cause}.{_either(remedies, arguments)}"
    )


def _infeasible(arguments: Collection[str]) -> InfeasibleError:
    """Return the error for constraints that contradict each other."""
    source = "given to subject_to" if "subject_to" in arguments else "that constraints returns"
    return InfeasibleError(
        "The problem is infeasible: no coefficients meet all the constraints at once. "
        f"Loosen or remove one of those {source}."
    )


def _either(remedies: list[tuple[str, str]], arguments: Collection[str]) -> str:
    """Join into a sentence the remedies whose argument is at hand."""
    at_hand = [text for argument, text in remedies if argument in arguments]
    text = " or ".join(filter(None, [", ".join(at_hand[:-1]), *at_hand[-1:]]))
    return text and f" {text[0].upper()}{text[1:]}."
