"""Keeping the mean of a smooth loss from being taken for an error rate.

Under the double hinge, every risk and rate is that of a classifier which flags at random between
the kinks. Under any other loss they are only means of losses, each on a scale of its own. Their sum
still has the Bayes sign at its minimum, but which of two is the greater says nothing of the errors.
"""

from collections.abc import Iterable, Sequence

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom

from ..data.arrays import Array
from ..program.pu_risks import no_error_rate
from .affine import is_relation, relation
from .expressions import Rate, RiskExpression
from .variables import Node, Variables, shortened
from .variables_valuation import Valuation

#: A share of the rows may exceed its bound by this much, which is only rounding.
_ROUNDING = 1e-9


def check_comparisons(terms: Iterable[Node], linked: Sequence[cp.Constraint]) -> None:
    """Refuse unlike risks under one maximum or other curved atom.

    The constraints that are `linked` by a user's own variables can spell such an atom out.
    """
    for term in terms:
        for atom in _curved_atoms(term):
            _check_alike([atom])
    _check_alike(linked)


def check_bounds(constraints: Iterable[cp.Constraint], variables: Variables, theta: Array) -> None:
    """Refuse an optimum whose counted errors break a bound that its mean losses keep."""
    for constraint in constraints:
        risks = _smooth_risks(constraint)
        if not risks or not is_relation(constraint) or variables.others_in(constraint):
            continue
        value = Valuation(variables.values(theta))
        for node, rate in risks:
            counts = (rate.risks.counted(w, *variables.design.split(theta)) for w in rate.weights)
            value.assume(node, max(counts))
        excess = np.max(relation(constraint).sign * value(constraint.expr))
        if excess > _ROUNDING:
            raise no_error_rate(
                f"Counted on the training rows, the errors at the optimum break the constraint "
                f"{shortened(constraint)} by {excess:.3g}. Its losses keep it",
                risks[0][1].risks.loss,
            )


def _check_alike(terms: Sequence[Node]) -> None:
    """Require risks to be those of one scenario, though they may be on different rows."""
    rates = [rate for term in terms for _, rate in _smooth_risks(term)]
    for rate in rates[1:]:
        if not _are_alike(rates[0], rate):
            raise no_error_rate(
                f"The term {shortened(terms[-1])} compares different scenarios or rates",
                rate.risks.loss,
            )


def _are_alike(first: Rate, second: Rate) -> bool:
    """Tell whether two risks have the same loss on a positive, and the same on a negative.

    So do groups with priors of their own, if none of them shifts and the costs are the same.
    """
    one, other = first.weights[0], second.weights[0]
    if first.risks.samples is second.risks.samples:
        return np.allclose(one, other, atol=0)
    # A rate has no c, and is like no risk.
    odds = [each.a / each.c if each.c else -each.a for each in (one, other)]
    return np.allclose([one.d, odds[0]], [other.d, odds[1]], atol=0)


def _smooth_risks(node: Node) -> list[tuple[RiskExpression, Rate]]:
    """Return the risks and rates in a term whose values are no error rates."""
    if not isinstance(node, RiskExpression):
        return [found for argument in node.args for found in _smooth_risks(argument)]
    return [(node, node.rate)] if node.rate and not node.rate.risks.loss.counts_errors else []


def _curved_atoms(node: Node) -> list[Node]:
    """Return the outermost parts of a term that are neither affine nor risks."""
    if isinstance(node, RiskExpression):
        return []
    if isinstance(node, AffAtom) or (isinstance(node, cp.Constraint) and is_relation(node)):
        return [atom for argument in node.args for atom in _curved_atoms(argument)]
    return [node]
