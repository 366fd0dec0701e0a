"""The terms that a user writes in a problem's variables, checked as they are added."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ..data.arrays import Array
from ..data.errors import InputError
from ..program.program import Program
from ..solvers.cvxpy_model import CVXPY_LOCK, CvxpyModel
from ..solvers.cvxpy_model_diagnosis import ask
from ..solvers.cvxpy_model_scaling import Scaling
from .expressions_rates import check_comparisons
from .user_terms_rewriting import in_plain_atoms, rewritten, with_checked_forms
from .variables import Node, ProblemVariable, Variables, next_id, renew_ids, shortened


class UserTerm(NamedTuple):
    """A cost or a constraint as it was `written`, and with its quadratic forms `checked`.

    `hidden` holds the constraints that were taken out of its indicators and partial optima.
    """

    written: Node
    checked: Node
    hidden: tuple["UserTerm", ...] = ()


@dataclass(frozen=True, eq=False)
class UserTerms:
    """The variables, which are never given values, and the terms added so far.

    An `objective` stands in place of the builder's risk.
    """

    variables: Variables
    constraints: tuple[UserTerm, ...] = ()
    penalties: tuple[UserTerm, ...] = ()
    objective: UserTerm | None = None

    def __post_init__(self) -> None:
        constraints = (term.checked for term in self.all_constraints)
        linked = [c for c in constraints if self.variables.others_in(c)]
        check_comparisons([term.checked for term in self.all], linked)

    def __bool__(self) -> bool:
        return bool(self.constraints or self.costs)

    def __getstate__(self) -> tuple[dict[str, object], int]:
        return vars(self), next_id()

    def __setstate__(self, state: tuple[dict[str, object], int]) -> None:
        vars(self).update(state[0])
        nodes = [node for term in self.all for node in (term.written, term.checked)]
        with CVXPY_LOCK:
            renew_ids([*self.variables.all, *nodes], state[1])

    @property
    def costs(self) -> tuple[UserTerm, ...]:
        """Any objective, and the penalties."""
        return self.penalties if self.objective is None else (self.objective, *self.penalties)

    @property
    def all_constraints(self) -> tuple[UserTerm, ...]:
        """The `constraints`, and then those that were hidden in any term."""
        hidden = (each for term in (*self.costs, *self.constraints) for each in term.hidden)
        return *self.constraints, *hidden

    @property
    def all(self) -> tuple[UserTerm, ...]:
        """Every cost and every constraint."""
        return *self.costs, *self.all_constraints

    def rewritten(self, rule: Callable[[Node], Node]) -> "UserTerms":
        """Return the terms with a rule applied to each of their nodes."""

        def changed(term: UserTerm) -> UserTerm:
            checked = rewritten(term.checked, rule)
            return UserTerm(checked, checked, tuple(map(changed, term.hidden)))

        constraints = tuple(map(changed, self.constraints))
        penalties = tuple(map(changed, self.penalties))
        objective = self.objective and changed(self.objective)
        return UserTerms(self.variables, constraints, penalties, objective)

    def subject_to(self, given: Iterable[cp.Constraint | list[cp.Constraint]]) -> "UserTerms":
        """Return these terms and more constraints; a list of them counts as its items."""
        flat = [c for item in given for c in (item if isinstance(item, list | tuple) else [item])]
        for constraint in flat:
            if not isinstance(constraint, cp.Constraint):
                raise InputError(
                    "subject_to takes CVXPY constraints, such as problem.coef >= 0; "
                    f"got {constraint!r:.80}."
                )
        checked = [self._checked("Constraint", constraint) for constraint in flat]
        return replace(self, constraints=(*self.constraints, *checked))

    def penalized(self, penalty: cp.Expression) -> "UserTerms":
        """Return these terms and one more penalty."""
        penalties = (*self.penalties, self._cost("penalized", "Penalty", penalty))
        return replace(self, penalties=penalties)

    def minimize(self, objective: cp.Expression | cp.Minimize | float) -> "UserTerms":
        """Return these terms with another objective."""
        objective = objective.expr if isinstance(objective, cp.Minimize) else objective
        objective = cp.Constant(objective) if isinstance(objective, Real) else objective
        return replace(self, objective=self._cost("minimize", "Objective", objective))

    def cost_at(self, coef: Array, intercept: float) -> float:
        """Return the penalties and any objective at a point, with the user's variables at best."""
        costs, variables = [term.checked for term in self.costs], self.variables
        for cost in costs:
            check_values(cost)
        with CVXPY_LOCK:
            pairs = zip(variables.all, (coef, intercept), strict=False)
            fixed = {id(variable): cp.Constant(value) for variable, value in pairs}
            total = sum((cost.tree_copy(fixed) for cost in costs), cp.Constant(0.0))
            if not total.variables():
                return float(total.value)
            constraints = (term.checked for term in self.all_constraints)
            linked = [c.tree_copy(fixed) for c in constraints if variables.others_in(c)]
            return float(ask(cp.Problem(cp.Minimize(total), linked)).opt_val)

    def to_cvxpy(self, program: Program) -> cp.Problem:
        """Return a program plus these terms, as a problem in our variables."""
        variables = self.variables
        with CVXPY_LOCK:
            theta = cp.hstack([variables.coef, variables.centred_intercept][: len(variables.all)])
            problem = CvxpyModel(program, Scaling.none(program), theta).problem()
            objective = sum((term.checked for term in self.costs), problem.objective.expr)
            constraints = [*problem.constraints, *(t.checked for t in self.all_constraints)]
            return cp.Problem(cp.Minimize(objective), constraints)

    def _cost(self, caller: str, kind: str, term: cp.Expression) -> UserTerm:
        if not isinstance(term, cp.Expression) or not term.is_scalar():
            raise InputError(
                f"{caller} takes a scalar CVXPY expression; got {term!r:.80}. "
                "Reduce a vector with cp.sum."
            )
        return self._checked(kind, term if term.ndim == 0 else cp.sum(term))

    def _checked(self, kind: str, written: Node) -> UserTerm:
        for variable in self.variables.others_in(written):
            if isinstance(variable, ProblemVariable):
                raise InputError(
                    f"{kind} {shortened(written)} uses {variable.name()} of another problem. "
                    "Write it with this problem's .coef, .intercept and .output."
                )
            if variable.attributes["integer"] or variable.attributes["boolean"]:
                raise InputError(
                    f"{kind} {shortened(written)} uses the integer variable {variable.name()}, so "
                    "no KKT certificate exists. Relax it to a continuous one, or use to_cvxpy()."
                )
        if not _is_convex(checked := with_checked_forms(written)):
            raise InputError(
                f"{kind} {shortened(written)} is not convex by the DCP rules. What is minimised "
                "must be convex, and a constraint convex <= concave or affine == affine."
            )
        plain, hidden = in_plain_atoms(written)
        if plain is written:
            return UserTerm(written, checked)
        inner = tuple(self._checked("Constraint", constraint) for constraint in hidden)
        return UserTerm(plain, with_checked_forms(plain), inner)


def check_values(term: Node) -> None:
    """Refuse a term that has a number which is not finite, or a parameter with no value."""
    for leaf in (*term.parameters(), *term.constants()):
        value = leaf.value.data if hasattr(leaf.value, "nnz") else leaf.value
        if value is None or not np.isfinite(value).all():
            raise InputError(
                f"The term {shortened(term)} has a NaN, an infinity or a parameter without a "
                "value. Give it finite numbers. Only a whole side of an inequality may be infinite."
            )


def _is_convex(term: Node) -> bool:
    if isinstance(term, cp.Constraint):
        return term.is_dcp() and not isinstance(term, cp.FiniteSet)
    return term.is_convex() and term.is_real()
