"""A program written in CVXPY, and the way back from CVXPY's answer.

A `Scaling` chooses the units in which a solver is handed the model. The functions at the end put
side questions about users' terms to a general solver. No answer to one is ever a solution.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..data.arrays import Array, Numbers, gigabytes
from ..data.errors import InputError
from ..data.samples import dask_refusal
from ..program.design import Gradient
from ..program.program import Extension, Outer, Point, Program
from ..program.risks import SumOfMaxima
from ..program.sets import Bounded
from ..program.terms import Term
from .adapters import ADAPTERS

#: CVXPY numbers its objects from one global counter, so one thread at a time may use it.
CVXPY_LOCK = threading.RLock()

#: CVXPY needs about 200 bytes for each entry of the data, so this is about 4 GB.
_MAX_ENTRIES = 20_000_000
#: A row's own variables cost as much as so many entries.
_ENTRIES_A_ROW = 10
#: An entry takes the memory of so many numbers.
_NUMBERS_AN_ENTRY = 25

#: A minimiser that may run away is held in a box of so many typical changes of each variable.
_BOX = 1e3
#: Beyond this share of that box, it has reached the edge.
_EDGE = 0.9
#: Moving the point by a typical change costs so many units, so it moves only to become feasible.
_TETHER = 1e3


@dataclass(frozen=True, eq=False)
class Scaling:
    """The solver's variables are ``x / steps``, and its objective is ours times `factor`.

    The scores of a loss with kinks are counted in units of `scores`. A capped risk of size one is
    multiplied by `of_rows`.
    """

    steps: Array
    factor: float = 1.0
    scales_constraints: bool = False
    scores: float = 1.0
    of_rows: float = 1.0

    @classmethod
    def none(cls, program: Program) -> "Scaling":
        """Leave everything as it is."""
        return cls(np.ones(program.design.size + program.n_auxiliary))

    @classmethod
    def balanced(cls, program: Program, weight: float = 1.0, scores: float = 1.0) -> "Scaling":
        """Make each column and each constraint's row about one, and each row's loss `weight`."""
        of_rows = program.design.n_rows
        total = program.of_objective(program.table.sizes)
        factor = 1 / program.unit if program.is_quadratic or not total else of_rows / total
        weight /= scores
        return cls(scores * program.typical, weight * factor, True, scores, weight * of_rows)


class CvxpyModel:
    """A program's constraints and objective in `x`, the parameters under a `scaling`.

    The scores are variables of their own. That keeps the data in one constraint, whose dual
    holds the loss's slopes, and keeps CVXPY from inferring wrong bounds for solvers that take
    them. They are written only once something needs them.
    """

    def __init__(self, program: Program, scaling: Scaling, x: cp.Variable | None = None) -> None:
        self.program = program
        self.scaling = scaling
        self.x = cp.Variable(program.design.size) if x is None else x
        self.constraints: list[cp.Constraint] = []
        #: For each multiplier, the constraint whose dual it is, and the factor between them.
        self._named: dict[str, tuple[cp.Constraint, Numbers]] = {}
        self.auxiliary = None
        self._all = self.x
        self._steps = scaling.steps
        self._own_steps = scaling.steps[: program.design.size]
        if count := program.n_auxiliary:
            self.auxiliary = cp.Variable(count)
            self._all = cp.hstack([self.x, self.auxiliary])
        self._penalties = [self._add_term(term) for term in program.terms]
        if program.caps:
            self._add_outer(program.outer[-1])

    def problem(self, *, quad_form: bool = False) -> cp.Problem:
        """Return the problem. With `quad_form`, a quadratic risk's matrix is not factored."""
        program = self.program
        if program.is_quadratic:
            risk = self._quadratic(quad_form)
        else:
            risk = self._risk(0, self.scaling.factor)
            if program.objective.maxima:
                risk += self._add_outer(program.outer[0])
            risk += self._ridge()
        if program.extension is not None:
            risk += self._extension(program.extension)
        return cp.Problem(cp.Minimize(sum(self._penalties, risk)), self.constraints)

    def point(self, values: Mapping[int, Array], duals: Mapping[int, Array]) -> Point:
        """Return the program's point, given CVXPY's values and duals by id."""
        found = {
            name: np.ravel(duals[constraint.id]) * factor
            for name, (constraint, factor) in self._named.items()
            if constraint.id in duals
        }
        for outer in self.program.outer:
            if outer.name in found:
                found[outer.name] = outer.set.project(found[outer.name])
        theta = self._own_steps * np.ravel(values[self.x.id])
        if (pull := found.pop("loss", None)) is not None and not self.program.is_quadratic:
            found["loss"] = self._slopes(theta, pull, found)
        auxiliary = np.empty(0) if self.auxiliary is None else values[self.auxiliary.id]
        return Point(theta, found, self._steps[len(theta) :] * np.ravel(auxiliary))

    def _slopes(self, theta: Array, pull: Array, duals: dict[str, Array]) -> Array:
        """Return the loss's part of the `pull` on each score, without the row's weight."""
        program = self.program
        rest = Gradient(np.zeros_like(theta), pull)
        for term in program.terms:
            if term.on_scores:
                term.pull(theta, -duals[term.name], rest)
        weights = program.weighted(duals).weights
        slopes = program.loss.derivative(program.design.scores(theta))
        assert rest.rows is not None
        return np.divide(rest.rows, weights, out=slopes, where=weights > 0)

    @cached_property
    def _scores(self) -> cp.Expression:
        design = self.program.design
        check_size(self.program)
        z = cp.Variable(design.n_rows, name="scores")
        distinct = replace(design, samples=tuple(design.distinct))
        moves = distinct.matrix() @ sparse.diags_array(self._own_steps / self.scaling.scores)
        scores = moves @ self.x
        if distinct.has_offsets:
            scores += distinct.offsets / self.scaling.scores
        if distinct.n_rows < design.n_rows:  # the solver is to hold each row's features only once
            once = cp.Variable(distinct.n_rows)
            self.constraints.append(scores == once)
            rows = dict(zip(distinct.samples, distinct.slices, strict=True))
            scores = cp.hstack([once[rows[sample]] for sample in design.samples])
        self._require("loss", [scores == z], 1 / (self.scaling.factor * self.scaling.scores))
        return z

    @cached_property
    def _losses(self) -> cp.Expression:
        loss = self.program.loss
        z = self._scores
        unit = self.scaling.scores
        if unit == 1 or loss.kinks is None:
            return loss.expression(z)
        at, lows, high = loss.kinks
        pairs = zip(lows, (z - place / unit for place in at), strict=True)
        return unit * sum(cp.maximum(cp.multiply(low, u), high * u) for low, u in pairs)

    def _require(self, name: str, constraints: list[cp.Constraint], factor: Numbers) -> None:
        if constraints:
            self._named[name] = constraints[0], factor
            self.constraints += constraints

    def _add_term(self, term: Term) -> cp.Expression:
        """Add a term's constraints, with rows of about unit size, and return its penalty."""
        z = self._scores if term.on_scores else None
        scale: Numbers = 1.0
        u = term.operator.expression(self._steps, self._all, z) - term.offset
        if term.set.is_constraint and self.scaling.scales_constraints:
            size = term.set.shared(np.asarray(term.operator.size(self.program.typical)))
            scale = 1 / np.where(size > 0, size, 1)
            u = cp.multiply(scale, u)
        if term.is_implied or (term.set.is_constraint and not isinstance(term.set, Bounded)):
            penalty, constraints = term.set.expression(u)
        else:  # the multipliers are the duals of the constraint that names the argument
            named = cp.Variable(len(term.operator))
            penalty, constraints = term.set.expression(named)
            constraints = [u == named if u.is_affine() else u <= named, *constraints]
        self._require(term.name, constraints, scale / self.scaling.factor)
        return self.scaling.factor * penalty

    def _add_outer(self, outer: Outer) -> cp.Expression:
        """Add the constraints of the maxima or of the caps, and return what they cost."""
        scale: Array | float = self.scaling.factor
        if outer.set.is_constraint and self.scaling.scales_constraints:
            scale = self.scaling.of_rows / outer.size  # a cap's unit is not the objective's
        places = range(len(self.program.risks))[outer.places]
        pairs = zip(places, np.broadcast_to(scale, len(places)), strict=True)
        risks = cp.hstack([self._risk(place, factor) for place, factor in pairs])
        penalty, constraints = outer.set.expression(risks)
        self._require(outer.name, constraints, scale / self.scaling.factor)
        return penalty

    def _risk(self, place: int, factor: float) -> cp.Expression:
        table = self.program.table
        weights = table.design.row_weights(factor * table.shares[place])
        affine = self._affine(factor * table.linear[place], factor * table.constant[place])
        return weights @ self._losses + affine

    def _affine(self, linear: Array, constant: float) -> cp.Expression:
        return linear * self._own_steps @ self.x + constant

    def _ridge(self) -> cp.Expression:
        if self.program.lam == 0:
            return 0.0
        n = self.program.design.n_features
        root = np.sqrt(self.scaling.factor * self.program.lam / 2)
        return cp.sum_squares(cp.multiply(root * self._steps[:n], self.x[:n]))

    def _quadratic(self, quad_form: bool) -> cp.Expression:
        program = self.program
        steps = self._own_steps
        factor = self.scaling.factor
        check_size(program)
        hessian, linear, constant = program.quadratic
        hessian = factor * np.outer(steps, steps) * (hessian + np.diag(program.ridge))
        affine = self._affine(factor * linear, factor * constant)
        if quad_form:
            return cp.quad_form(self.x, hessian, True) / 2 + affine
        size = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        values, vectors = np.linalg.eigh(hessian / np.outer(size, size))
        root = (vectors * np.sqrt(np.maximum(values, 0) / 2)).T * size
        return cp.sum_squares(root @ self.x) + affine

    def _extension(self, extension: Extension) -> cp.Expression:
        total = extension.c * self._steps @ self._all + extension.constant
        if len(extension.target):
            root = extension.root @ sparse.diags_array(self._steps)
            total += cp.sum_squares(root @ self._all - extension.target) / 2
        return self.scaling.factor * total


def check_size(program: Program) -> None:
    """Refuse a program that CVXPY could not hold."""
    design = program.design
    if not design.in_memory:
        raise dask_refusal("A CVXPY model or general solver")
    if program.has_concave_term and not program.is_quadratic:
        raise InputError(
            "With more features than rows, the literal squared risk has no CVXPY form of "
            "reasonable size. Use solver='native' or formulation='convex'."
        )
    entries = design.size**2 if program.is_quadratic else 0
    if not program.is_quadratic or program.bounds_scores:
        for sample in design.distinct:
            entries += sample.rows.size if sample.is_sparse else sample.n_rows * design.size
        entries += _ENTRIES_A_ROW * design.n_rows
    if entries > _MAX_ENTRIES:
        raise InputError(
            f"This program has {entries:,} entries, for which a general solver would need about "
            f"{gigabytes(_NUMBERS_AN_ENTRY * entries)}; the limit is {_MAX_ENTRIES:,}. Use "
            "solver='native', which takes affine constraints, or fewer rows or features."
        )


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
        problem = model.problem()
        distance = cp.norm1(model.x - theta * program.column_scale)
        tether = cp.Minimize(_TETHER * scaling.factor * program.unit * distance)
        answer = ask(cp.Problem(problem.objective + tether, problem.constraints))
    return model.point(answer.primal_vars, {}).auxiliary if answer.primal_vars else np.empty(0)


def ask(problem: cp.Problem, solver: str = cp.CLARABEL) -> cp.reductions.Solution:
    """Return a solver's answer, and leave the problem's variables without values."""
    data, chain, inverse = problem.get_problem_data(solver, solver_opts={})
    raw = chain.solve_via_data(problem, data, solver_opts={})  # CVXPY 1.7 writes to its default
    ADAPTERS[solver].check_interrupt(raw)
    return chain.invert(raw, inverse)
