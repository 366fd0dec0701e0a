"""The terms that a user writes in a problem's variables, checked as they are added.

Some are rewritten into equal forms, which CVXPY compiles more reliably than the ones written.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.transforms.indicator import indicator
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse

from ..data.arrays import Array, Matrix, to_dense
from ..data.errors import InputError
from ..data.scenario import Scenario
from ..program.program import Program
from ..program.pu_risks import Samples
from ..solvers.conic_form import semidefinite_root, square_root
from ..solvers.cvxpy_model import CVXPY_LOCK, CvxpyModel, Scaling, ask
from .affine import constant_first
from .expressions import LossVector, MeanLoss, RiskExpression, RisksOnData, check_comparisons
from .variables import (
    Node,
    ProblemVariable,
    Valuation,
    Variables,
    next_id,
    nodes_of,
    renew_ids,
    shortened,
)

#: CVXPY's class for powers has had several names.
POWER = type(cp.square(cp.Constant(1.0)))
#: An argument is rescaled if its size is more than so many powers of ten from one.
_MOST_DIGITS = 2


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

    def replaced(self, node: cp.Expression, new: cp.Expression) -> "UserTerms":
        """Return the terms with another expression in place of one of their nodes."""
        return self._rewritten(lambda each: new if each is node else each)

    def in_scenarios(
        self, moved: Callable[[Scenario, bool], Scenario], own: Samples, pn_weight: float | None
    ) -> "UserTerms":
        """Return the terms with each scenario `moved`, given if it is of the `own` samples."""

        def rewritten(node: Node) -> Node:
            if not (isinstance(node, RiskExpression) and node.rate and node.rate.scenarios):
                return node
            risks = node.rate.risks
            of_data, of_node = (
                tuple(moved(scenario, risks.samples is own) for scenario in each)
                for each in (risks.scenarios, node.rate.scenarios)
            )
            weight = risks.samples.pn_weight(of_data, pn_weight)
            new = RisksOnData(replace(risks, scenarios=of_data, pn_weight=weight), self.variables)
            return new.risk(of_node) if node.title == "risk" else new.false_alarm_rate

        return self._rewritten(rewritten)

    def has_in_a_mean_loss(self, parameter: cp.Parameter) -> bool:
        """Tell whether a parameter stands in the output of some mean loss."""
        risks = (
            n for term in self.all for n in nodes_of(term.checked) if isinstance(n, RiskExpression)
        )
        return any(each is parameter for risk in risks for each in risk.parameters())

    def _rewritten(self, rule: Callable[[Node], Node]) -> "UserTerms":
        def changed(term: UserTerm) -> UserTerm:
            checked = _rewritten(term.checked, rule)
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
        costs = [term.checked for term in self.costs]
        variables = self.variables
        for cost in costs:
            check_values(cost)
        with CVXPY_LOCK:
            pairs = zip(variables.all, (coef, intercept), strict=False)
            fixed = {id(variable): cp.Constant(value) for variable, value in pairs}
            for node in (node for term in self.all for node in nodes_of(term.checked)):
                if isinstance(node, SuppFuncAtom):  # an older CVXPY loses the set in a copy
                    fixed[id(node)] = node._parent(node.args[0].tree_copy(fixed))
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
        if not _is_convex(checked := _with_checked_forms(written)):
            raise InputError(
                f"{kind} {shortened(written)} is not convex by the DCP rules. What is minimised "
                "must be convex, and a constraint convex <= concave or affine == affine."
            )
        plain, hidden = _in_plain_atoms(written)
        if plain is written:
            return UserTerm(written, checked)
        inner = tuple(self._checked("Constraint", constraint) for constraint in hidden)
        return UserTerm(plain, _with_checked_forms(plain), inner)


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


# --------------------------------------------------------------------------------------------------
# Rewriting a term.


def _rewritten(node: Node, rule: Callable[[Node], Node]) -> Node:
    """Apply a rule from the leaves up. Whatever it leaves alone stays the same object."""
    if not isinstance(node, Atom | cp.Constraint):
        return rule(node)
    arguments = [_rewritten(argument, rule) for argument in node.args]
    is_changed = any(new is not old for new, old in zip(arguments, node.args, strict=True))
    if not is_changed:
        return rule(node)
    node = node.copy(arguments)
    if isinstance(meaning := getattr(node, "meaning", None), MeanLoss):
        node.meaning = meaning._replace(output=_rewritten(meaning.output, rule))
    return rule(node)


def _in_plain_atoms(term: Node) -> tuple[Node, list[cp.Constraint]]:
    """Return a convex term in atoms and finite numbers, and the constraints that were hidden in it.

    An indicator is zero under its constraints. A partial optimum is its objective under its own,
    with the variables that it ranges over left to the solver. An infinite bound becomes 0 ≤ 1,
    and a sum of losses a mean loss.
    """
    hidden: list[cp.Constraint] = []

    def unwrapped(node: Node) -> Node:
        if isinstance(node, indicator):
            constraints = node.args
            value = cp.Constant(0.0)
        elif isinstance(node, PartialProblem):
            constraints = node.args[0].constraints
            value = node.args[0].objective.expr
        else:
            return _finite_bound(_as_mean_loss(node))
        hidden.extend([_rewritten(constraint, unwrapped) for constraint in constraints])
        return _rewritten(value, unwrapped)

    return _rewritten(term, unwrapped), hidden


def _as_mean_loss(node: Node) -> Node:
    """Return a scalar that is a weighted sum of a vector of losses as the risk that it is."""
    name = type(node).__name__
    if name not in ("Sum", "MulExpression") or node.ndim:
        return node
    product = node.args[0] if name == "Sum" else node
    if isinstance(product, LossVector):
        return product.summed(np.ones(product.size))
    if type(product).__name__ != ("multiply" if name == "Sum" else name):
        return node
    factors, vector = constant_first(product)
    if not (isinstance(vector, LossVector) and factors.is_constant()) or factors.parameters():
        return node
    return vector.summed(to_dense(factors.value).ravel())


def _finite_bound(node: Node) -> Node:
    if not isinstance(node, cp.constraints.Inequality):
        return node
    for step, sign in (1, 1.0), (-1, -1.0):
        bounded, bound = node.args[::step]
        if isinstance(bound, cp.Constant) and (is_free := bound.value == sign * np.inf).sum():
            finite = cp.Constant(np.where(is_free, sign, bound.value))
            return node.copy([cp.multiply(1.0 - is_free, bounded), finite][::step])
    return node


def _with_checked_forms(term: Node) -> Node:
    """Return the term with the matrix of each `quad_form` symmetric, semidefinite and marked so.

    CVXPY's own check fails on most kernel matrices, and `psd_wrap` checks nothing. A matrix with
    parameters has to wait for their values.
    """
    return _rewritten(term, partial(_checked_form, has_parameters=False))


def _checked_form(node: Node, *, has_parameters: bool) -> Node:
    if not isinstance(node, QuadForm) or bool(node.args[1].parameters()) != has_parameters:
        return node
    x, P = node.args
    matrix = sparse.csr_array(P.value)
    # Only the Hermitian part counts in the form, and solvers read one triangle of it.
    matrix = (matrix + matrix.conj().T) / 2
    if P.is_complex():
        return QuadForm(x, cp.psd_wrap(matrix.toarray())) if isinstance(P, cp.psd_wrap) else node
    if isinstance(P, cp.psd_wrap):  # it must pass
        return _form_of(x, square_root(matrix))
    if (root := semidefinite_root(matrix)) is not None:
        return _form_of(x, root)
    if (root := semidefinite_root(-matrix)) is not None:
        return -_form_of(x, root)
    return node  # for the DCP rules to refuse


def _form_of(x: cp.Expression, root: Matrix) -> cp.Expression:
    return QuadForm(x, cp.psd_wrap(cp.Constant(root.T @ root)))


def ready_to_compile(term: Node, probes: Sequence[Valuation]) -> Node:
    """Return a checked term with its parameters' forms checked too, and its powers rescaled."""
    term = _rewritten(term, partial(_checked_form, has_parameters=True))
    return _rewritten(term, partial(_rescaled_power, probes=probes))


def _rescaled_power(node: Node, probes: Sequence[Valuation]) -> Node:
    """Write f(x) as sᵖ·f(x/s), for a size s of x and an atom f that is homogeneous of degree p.

    The cone of a power holds its value beside a one, which would drown a value such as 1e-10.
    """
    if isinstance(node, QuadForm | cp.quad_over_lin) and node.args[1].is_constant():
        degree = 2.0
    elif isinstance(node, POWER):
        degree = float(node.p.value)
    else:
        return node
    x, *others = node.args
    sizes = np.abs([value(x) for value in probes]).max(axis=0)
    if x.is_constant() or not (sizes > 0).any():  # the user's own variables have no known size
        return node
    digits = np.round(np.median(np.log10(sizes[sizes > 0])))
    if not _MOST_DIGITS < abs(digits) < np.inf:
        return node
    return 10 ** (digits * degree) * node.copy([x / 10**digits, *others])
