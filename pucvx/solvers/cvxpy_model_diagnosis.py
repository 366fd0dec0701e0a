"""Side questions about a program with users' terms. No answer to one is ever a solution."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..data.arrays import Array
from ..program.program import Program
from ..program.risks_risk import SumOfMaxima
from .adapters import ADAPTERS
from .cvxpy_model import CVXPY_LOCK, CvxpyModel
from .cvxpy_model_scaling import Scaling

#: The side of the box, in typical changes of each variable, and the share of it that is its edge.
_BOX, _EDGE = 1e3, 0.9
#: Moving the point by a typical change costs so many units, so it moves only to become feasible.
_TETHER = 1e3


def is_feasible(program: Program) -> bool:
    """Solve for the constraints alone, where a badly scaled objective cannot mislead."""
    with CVXPY_LOCK:
        constraints = CvxpyModel(program, Scaling.balanced(program)).constraints
        problem = cp.Problem(cp.Minimize(0), constraints)
        statuses = (ask(problem, solver).status for solver in (cp.CLARABEL, cp.SCS))
        return "infeasible" not in next((s for s in statuses if s != cp.SOLVER_ERROR), "")


def runs_away(program: Program) -> bool:
    """Tell whether the minimiser leaves a large box when the constraints keep only their rays."""
    has_linear_penalty = program.extension is not None and program.extension.c.any()
    if not (has_linear_penalty or (program.lam == 0 and not program.objective.maxima)):
        return False
    terms = tuple(term if term.on_scores else replace(term, offset=0.0) for term in program.terms)
    program = replace(program, terms=terms)
    for weight in ADAPTERS["CLARABEL"].weights:
        with CVXPY_LOCK:
            model = CvxpyModel(program, Scaling.balanced(program, weight))
            problem = model.problem()
            boxed = [*problem.constraints, cp.norm_inf(model.x) <= _BOX]
            answer = ask(cp.Problem(problem.objective, boxed))
        if "unbounded" in answer.status:  # in a variable of the user's own
            return True
        if model.x.id in answer.primal_vars:
            return bool(np.abs(answer.primal_vars[model.x.id]).max() > _EDGE * _BOX)
    return False


def best_auxiliary(program: Program, theta: Array) -> Array:
    """Return the cheapest auxiliary values at `theta`, or at a feasible point nearby."""
    with CVXPY_LOCK:
        scaling = Scaling.balanced(program)
        model = CvxpyModel(replace(program, objective=SumOfMaxima()), scaling)
        problem, distance = model.problem(), cp.norm1(model.x - theta * program.column_scale)
        tether = cp.Minimize(_TETHER * scaling.factor * program.unit * distance)
        answer = ask(cp.Problem(problem.objective + tether, problem.constraints))
    return model.point(answer.primal_vars, {}).auxiliary if answer.primal_vars else np.empty(0)


def ask(problem: cp.Problem, solver: str = cp.CLARABEL) -> cp.reductions.Solution:
    """Return a solver's answer, and leave the problem's variables without values."""
    data, chain, inverse = problem.get_problem_data(solver, solver_opts={})
    raw = chain.solve_via_data(problem, data, solver_opts={})  # CVXPY 1.7 writes to its default
    ADAPTERS[solver].check_interrupt(raw)
    return chain.invert(raw, inverse)
