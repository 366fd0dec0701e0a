"""The adapter for every solver that CVXPY has installed."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np

from .._program.program import Point, Program
from .._task.arrays import Array
from .._task.errors import InfeasibleError, InputError, SolveError, install_command
from .cvxpy_model import CVXPY_LOCK, Model
from .method import Candidate, unbounded
from .native import native_obstacle


@dataclass(frozen=True)
class _Settings:
    """A solver's names for its tolerances and its iteration limit, and what else it needs."""

    tolerances: tuple[str, ...] = ()
    max_iter: str = "max_iter"
    always: Mapping[str, Any] = field(default_factory=dict)
    #: The solver's tolerance in each attempt, as a multiple of the certificate's.
    attempts: tuple[float, ...] = (1e-2, 1e-4, 1e-6)


_SETTINGS = {
    "CLARABEL": _Settings(("tol_gap_abs", "tol_gap_rel", "tol_feas")),
    "ECOS": _Settings(("abstol", "reltol", "feastol"), "max_iters", {"max_iters": 300}),
    "OSQP": _Settings(
        ("eps_abs", "eps_rel"),
        always={"polishing": True, "max_iter": 200_000},
        attempts=(10, 1e-1, 1e-3),
    ),
    "SCS": _Settings(("eps_abs", "eps_rel"), "max_iters", attempts=(1e-1, 1e-3, 1e-5)),
    "HIGHS": _Settings(("qp_regularization_value",), "qp_iteration_limit", attempts=(1e-3, 1e-5)),
    "PIQP": _Settings(("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel")),
}


@cache
def _installed() -> tuple[str, ...]:
    return tuple(cp.installed_solvers())


class General:
    """A CVXPY solver, run again with tighter tolerances while the certificate fails."""

    def __init__(self, name: str, program: Program) -> None:
        self.name, self._key = name.lower(), name.upper()
        if self._key not in _installed():
            raise InputError(f"solver={name!r} {_absence(self._key)} {alternatives(program)}")
        self._settings = _SETTINGS.get(self._key, _Settings(attempts=(1,)))

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, Any], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the solver's answer at each of its tolerances."""
        with CVXPY_LOCK:
            model = Model.scaled(program)
            problem = model.problem()
            if (compiled := _compile(problem, self._key)) is None:
                raise InputError(
                    f"solver={self.name!r} cannot take this problem: it lacks a kind of cone "
                    f"that the loss or a constraint needs. {alternatives(program)}"
                )
        iterations, answered = 0, False
        for attempt in self._settings.attempts:
            answer = self._run(problem, compiled, attempt * tol, options)
            iterations += int(answer.attr.get(cp.settings.NUM_ITERS) or 0)
            if answer.status in cp.settings.SOLUTION_PRESENT and answer.primal_vars:
                answered = True
                point = model.point(answer.primal_vars, answer.dual_vars or {})
                yield Candidate(point, iterations, _remark(answer.status))
            elif not answered:
                _raise_if_confirmed(program, answer.status)
                nowhere = Point(np.full(program.design.size, np.nan))
                yield Candidate(nowhere, iterations, _remark(answer.status))
            if answer.status != cp.OPTIMAL:
                return

    def _run(self, problem: Any, compiled: Any, tol: float, options: Mapping[str, Any]) -> Any:
        """Call the solver directly: `problem.solve` would warn, and store its results."""
        settings = self._settings
        chosen = {**dict.fromkeys(settings.tolerances, max(tol, 1e-14)), **settings.always}
        chosen |= {settings.max_iter if k == "max_iter" else k: v for k, v in options.items()}
        verbose = chosen.pop("verbose", False)
        data, chain, inverse = compiled
        try:
            with CVXPY_LOCK:
                raw = chain.solve_via_data(problem, dict(data), False, verbose, chosen)
                return chain.invert(raw, inverse)
        except Exception as error:  # solvers fail in many ways, a bad option among them
            if any(str(name) in str(error) for name in options) or (
                options and isinstance(error, TypeError | ValueError)
            ):
                raise InputError(f"options={dict(options)}: {self.name} says: {error}") from error
            raise SolveError(f"{self.name} failed: {error}. Try another solver.") from error


def _compile(problem: Any, key: str) -> Any:
    try:
        return problem.get_problem_data(key, solver_opts={})
    except cp.SolverError:
        return None


def _remark(status: str) -> str:
    return "reached its iteration limit" if status == cp.USER_LIMIT else f"reported {status!r}"


def _raise_if_confirmed(program: Program, status: str) -> None:
    """Pass on a verdict of infeasible or unbounded, where the program's structure bears it out."""
    if "infeasible" in status or "unbounded" in status:
        if program.block is not None and not _is_feasible(program):
            raise InfeasibleError(
                "The problem is infeasible: no coefficients meet all the constraints at once. "
                "Loosen or remove one of those given to subject_to."
            )
        if "unbounded" in status and program.may_be_unbounded and _runs_away(program):
            raise unbounded(program)


def _is_feasible(program: Program) -> bool:
    """Solve for the constraints alone, where a badly scaled objective cannot mislead."""
    with CVXPY_LOCK:
        plain = replace(program, risks=program.risks[:1])
        problem = cp.Problem(cp.Minimize(0), Model.scaled(plain).constraints)
        return "infeasible" not in _ask_clarabel(problem).status


def _runs_away(program: Program) -> bool:
    """Tell whether the minimiser leaves a large box when the constraints keep only their rays."""
    if program.block is not None:
        program = replace(program, block=replace(program.block, h=0 * program.block.h))
    with CVXPY_LOCK:
        model = Model.scaled(program)
        boxed = [*model.constraints, cp.norm_inf(model.x) <= 1e3]
        answer = _ask_clarabel(cp.Problem(cp.Minimize(model.objective), boxed))
    return bool(np.abs(answer.primal_vars.get(model.x.id, 0)).max() > 900)


def _absence(key: str) -> str:
    if key in cp.settings.SOLVERS:
        return "is not installed" + (f": {install_command('ecos')}." if key == "ECOS" else ".")
    close = difflib.get_close_matches(key, ["AUTO", "NATIVE", *_installed()], n=1)
    return "is unknown." + (f" Did you mean {close[0].lower()!r}?" if close else "")


def alternatives(program: Program) -> str:
    able = [] if native_obstacle(program) else ["native"]
    try:
        with CVXPY_LOCK:
            problem = Model.scaled(program).problem()
            able += [key.lower() for key in _installed() if _compile(problem, key) is not None]
    except InputError:
        pass  # too large for any of them
    return f"These can solve it: {', '.join(able)}."


def best_auxiliary(program: Program, theta: Array) -> Array:
    """Return the block's cheapest auxiliary values at `theta`, or at a feasible point nearby."""
    with CVXPY_LOCK:
        model = Model.scaled(replace(program, risks=program.risks[:1]))
        tether = 1e3 * model.factor * program.unit * cp.norm1(model.x - theta * model.scale)
        answer = _ask_clarabel(cp.Problem(cp.Minimize(model.objective + tether), model.constraints))
    return np.ravel(answer.primal_vars.get(model.auxiliary.id, []))


def _ask_clarabel(problem: Any) -> Any:
    data, chain, inverse = _compile(problem, cp.CLARABEL)
    return chain.invert(chain.solve_via_data(problem, data), inverse)
