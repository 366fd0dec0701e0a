"""A problem's public CVXPY variables, and the terms that a user writes in them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np

from .._program.block import BlockTerms
from .._program.design import Design
from .._program.program import Program
from .._solvers.external.conic_form import ConicForm
from .._solvers.external.cvxpy_model import CVXPY_LOCK, CvxpyModel
from .._solvers.external.diagnosis import ask
from .._solvers.external.quadratic_forms import square_root, with_checked_forms
from .._solvers.external.scaling import Scaling
from .._task.arrays import Array, to_dense
from .._task.errors import InputError
from .affine import AffineForm
from .expressions import RiskReader
from .risk_terms import RiskTerms


class _ProblemVariable(cp.Variable):
    """A variable that belongs to some problem, as opposed to one that a user made."""


@dataclass(frozen=True, eq=False)
class UserTerms:
    """The variables, which are never given values, and the terms added so far.

    An `objective` stands in place of the builder's risk.
    """

    coef: Any
    intercept: Any
    constraints: tuple[Any, ...] = ()
    penalties: tuple[Any, ...] = ()
    objective: Any = None

    @classmethod
    def empty(cls, design: Design) -> "UserTerms":
        """Return fresh variables and no terms."""
        intercept = _ProblemVariable(name="intercept") if design.has_intercept else cp.Constant(0.0)
        return cls(_ProblemVariable(design.n_features, name="coef"), intercept)

    def __bool__(self) -> bool:
        return bool(self.constraints or self._costs)

    def subject_to(self, constraints: tuple[Any, ...]) -> "UserTerms":
        """Return these terms and more constraints; a list of them counts as its items."""
        flat = [
            c for item in constraints for c in (item if isinstance(item, list | tuple) else [item])
        ]
        for constraint in flat:
            if not isinstance(constraint, cp.constraints.constraint.Constraint):
                raise InputError(
                    "subject_to takes CVXPY constraints, such as problem.coef >= 0; "
                    f"got {constraint!r:.80}."
                )
        flat = [with_checked_forms(constraint) for constraint in flat]
        for constraint in flat:
            self._check("Constraint", constraint, constraint.is_dcp())
        return replace(self, constraints=(*self.constraints, *flat))

    def penalized(self, penalty: Any) -> "UserTerms":
        """Return these terms and one more penalty."""
        return replace(
            self, penalties=(*self.penalties, self._cost("penalized", "Penalty", penalty))
        )

    def minimize(self, objective: Any) -> "UserTerms":
        """Return these terms with another objective."""
        objective = objective.expr if isinstance(objective, cp.Minimize) else objective
        objective = cp.Constant(objective) if isinstance(objective, Real) else objective
        return replace(self, objective=self._cost("minimize", "Objective", objective))

    def compiled(self, built: Program) -> "CompiledTerms":
        """Return the terms as arrays, with each parameter at its present value."""
        started, terms, design = (
            time.perf_counter(),
            (*self.constraints, *self._costs),
            built.design,
        )
        for term in terms:
            _check_values(term)
        replaces_risk, variables = self.objective is not None, self._parameters()
        # The convex-concave procedure takes one risk, and any others as plain terms.
        reader = (
            RiskReader(design, variables) if replaces_risk or not built.has_concave_term else None
        )
        risks, costs, constraints = RiskTerms.split(reader, self._costs, self.constraints)
        form: Any = None if costs else AffineForm.of(constraints, variables)
        if form is None:
            with CVXPY_LOCK:
                form = ConicForm(sum(costs), constraints, variables)
            square_root(form.block.penalty.P)  # refuses a matrix that is not semidefinite
        block = BlockTerms(form.block.about(design.origin), design.size)
        own = _by_name({v.id: v for term in terms for v in self._own(term)}.values())
        seconds = time.perf_counter() - started
        return CompiledTerms(
            block, form, risks, replaces_risk, self.constraints, own, design.size, seconds
        )

    def penalty_at(self, coef: Array, intercept: float) -> float:
        """Return the penalties and any objective at a point, with the user's variables at best."""
        for term in self._costs:
            _check_values(term)
        with CVXPY_LOCK:
            fixed = {id(self.coef): cp.Constant(coef), id(self.intercept): cp.Constant(intercept)}
            total = sum((term.tree_copy(fixed) for term in self._costs), cp.Constant(0.0))
            if not total.variables():
                return float(total.value)
            linked = [c.tree_copy(fixed) for c in self.constraints if self._own(c)]
            return float(ask(cp.Problem(cp.Minimize(total), linked)).opt_val)

    def to_cvxpy(self, program: Program) -> Any:
        """Return a program plus these terms, as a problem in our variables."""
        with CVXPY_LOCK:
            parts = [cp.vec(variable, order="C") for variable in self._parameters()]
            if program.design.origin is not None:
                parts[1] = parts[1] + program.design.origin @ self.coef
            problem = CvxpyModel(program, Scaling.none(program), cp.hstack(parts)).problem()
            objective = cp.Minimize(sum(self._costs, problem.objective.expr))
            return cp.Problem(objective, [*problem.constraints, *self.constraints])

    @property
    def _costs(self) -> tuple[Any, ...]:
        return self.penalties if self.objective is None else (self.objective, *self.penalties)

    def _cost(self, caller: str, kind: str, term: Any) -> Any:
        if not isinstance(term, cp.Expression) or not term.is_scalar():
            raise InputError(
                f"{caller} takes a scalar CVXPY expression; got {term!r:.80}. "
                "Reduce a vector with cp.sum."
            )
        term = with_checked_forms(term)
        self._check(kind, term, term.is_convex() and term.is_real())
        return cp.sum(term)

    def _parameters(self) -> list[Any]:
        return [self.coef, *self.intercept.variables()]

    def _own(self, term: Any) -> list[Any]:
        return [v for v in term.variables() if v is not self.coef and v is not self.intercept]

    def _check(self, kind: str, term: Any, is_convex: bool) -> None:
        for variable in self._own(term):
            if isinstance(variable, _ProblemVariable):
                raise InputError(
                    f"{kind} {_short(term)} uses {variable.name()} of another problem. "
                    "Write it with this problem's .coef, .intercept and .output."
                )
            if variable.attributes["integer"] or variable.attributes["boolean"]:
                raise InputError(
                    f"{kind} {_short(term)} uses the integer variable {variable.name()}, so no "
                    "KKT certificate exists. Relax it to a continuous one, or use to_cvxpy()."
                )
        if not is_convex or isinstance(term, cp.FiniteSet):
            raise InputError(
                f"{kind} {_short(term)} is not convex by the DCP rules. What is minimised must be "
                "convex, and a constraint convex <= concave or affine == affine."
            )


@dataclass(frozen=True, eq=False)
class CompiledTerms:
    """A user's terms as risks and a block, and the way back to their constraints and variables."""

    block: BlockTerms
    form: AffineForm | ConicForm
    risks: RiskTerms
    replaces_risk: bool
    constraints: tuple[Any, ...]
    variables: dict[str, Any]
    n_parameters: int
    #: How long compiling took, which counts toward the time of the solve.
    seconds: float

    def added_to(self, program: Program) -> Program:
        """Return a builder's program with these terms."""
        return self.block.added_to(self.risks.added_to(program, self.replaces_risk))

    def read(
        self, coef: Array, intercept: float, auxiliary: Array, duals: dict[str, Array]
    ) -> tuple[tuple[Any, ...], dict[str, Array]]:
        """Return the constraints' shadow prices, and the values of the user's own variables."""
        x = np.append(np.append(coef, intercept)[: self.n_parameters], auxiliary)
        values, by_id = self.form.read(x, duals["cones"])
        by_id = by_id | self.risks.prices(duals.get("caps"))
        prices = tuple(_shaped(by_id.get(c.id, np.nan), c.shape) for c in self.constraints)
        return prices, {name: _shaped(values[v.id], v.shape) for name, v in self.variables.items()}

    def by_constraint(self, flags: dict[str, Array]) -> dict[str, Array]:
        """Return each constraint's text, with its part of some flags on the multipliers."""
        duals: Any = {"cones": self.block.gather(flags)}
        coef, auxiliary = np.split(np.zeros(self.block.n_variables), [self.n_parameters])
        found = zip(
            self.constraints, self.read(coef, 0.0, auxiliary, flags | duals)[0], strict=True
        )
        return {f"constraint {n}, {_short(c)}": on for n, (c, on) in enumerate(found) if on.any()}


def _by_name(variables: Iterable[Any]) -> dict[str, Any]:
    """Number the later of variables that share a name, in the order in which they were made."""
    ordered = sorted(variables, key=lambda variable: variable.id)
    taken = {variable.name() for variable in ordered}
    named: dict[str, Any] = {}
    for variable in ordered:
        name = variable.name()
        if name in named:
            name = next(new for k in count(2) if (new := f"{name}#{k}") not in {*taken, *named})
        named[name] = variable
    return named


def _short(term: Any) -> str:
    text = " ".join(str(term).split())
    return repr(text if len(text) <= 120 else f"{text[:70]} ... {text[-45:]}")


def _check_values(term: Any) -> None:
    for leaf in (*term.parameters(), *term.constants()):
        value = leaf.value.data if hasattr(leaf.value, "nnz") else leaf.value
        if value is None or not np.isfinite(value).all():
            raise InputError(
                f"The term {_short(term)} has a NaN, an infinity or a parameter without a value. "
                "Give it finite numbers; leave out a bound that is infinite."
            )


def _shaped(values: Any, shape: tuple[int, ...]) -> Array:
    values = to_dense(values).astype(float)
    return values.reshape(shape, order="F") if values.size == np.prod(shape) else values
