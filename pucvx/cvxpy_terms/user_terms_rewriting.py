"""Equal forms of users' terms, which CVXPY compiles more reliably than the ones written."""

from collections.abc import Callable, Sequence
from functools import partial

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.transforms.indicator import indicator
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse

from ..data.arrays import Matrix
from ..solvers.conic_form_quadratic_forms import semidefinite_root, square_root
from .variables import Node
from .variables_valuation import Valuation

#: CVXPY's class for powers has had several names.
POWER = type(cp.square(cp.Constant(1.0)))
#: An argument is rescaled if its size is more than so many powers of ten from one.
_MOST_DIGITS = 2


def in_plain_atoms(term: Node) -> tuple[Node, list[cp.Constraint]]:
    """Return a convex term in atoms and finite numbers, and the constraints that were hidden in it.

    An indicator is zero under its constraints. A partial optimum is its objective under its own,
    with the variables that it ranges over left to the solver. An infinite bound becomes 0 ≤ 1.
    """
    hidden: list[cp.Constraint] = []

    def unwrapped(node: Node) -> Node:
        if isinstance(node, indicator):
            constraints, value = node.args, cp.Constant(0.0)
        elif isinstance(node, PartialProblem):
            constraints, value = node.args[0].constraints, node.args[0].objective.expr
        else:
            return _finite_bound(node)
        hidden.extend([rewritten(constraint, unwrapped) for constraint in constraints])
        return rewritten(value, unwrapped)

    return rewritten(term, unwrapped), hidden


def _finite_bound(node: Node) -> Node:
    if not isinstance(node, cp.constraints.Inequality):
        return node
    for step, sign in (1, 1.0), (-1, -1.0):
        bounded, bound = node.args[::step]
        if isinstance(bound, cp.Constant) and (is_free := bound.value == sign * np.inf).sum():
            finite = cp.Constant(np.where(is_free, sign, bound.value))
            return node.copy([cp.multiply(1.0 - is_free, bounded), finite][::step])
    return node


def with_checked_forms(term: Node) -> Node:
    """Return the term with the matrix of each `quad_form` symmetric, semidefinite and marked so.

    CVXPY's own check fails on most kernel matrices, and `psd_wrap` checks nothing. A matrix with
    parameters has to wait for their values.
    """
    return rewritten(term, partial(_checked_form, has_parameters=False))


def ready_to_compile(term: Node, probes: Sequence[Valuation]) -> Node:
    """Return a checked term with its parameters' forms checked too, and its powers rescaled."""
    term = rewritten(term, partial(_checked_form, has_parameters=True))
    return rewritten(term, partial(_rescaled_power, probes=probes))


def rewritten(node: Node, rule: Callable[[Node], Node]) -> Node:
    """Apply a rule from the leaves up. Whatever it leaves alone stays the same object."""
    if not isinstance(node, Atom | cp.Constraint):
        return rule(node)
    arguments = [rewritten(argument, rule) for argument in node.args]
    is_changed = any(new is not old for new, old in zip(arguments, node.args, strict=True))
    return rule(node.copy(arguments) if is_changed else node)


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
