"""CVXPY's own value of an expression at any point, with no variable given a value."""

from collections.abc import Mapping

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.transforms.indicator import indicator
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse

from ..data.arrays import Array, Matrix, to_dense
from ..data.errors import InputError
from ..program.positive_part import PositivePart
from .variables import nodes_of, shortened


def value_at(expression: cp.Expression, values: Mapping[int, Array]) -> float | Array:
    """Return the value of a user's argument `expression`, given its variables' `values` by id."""
    if not isinstance(expression, cp.Expression):
        raise InputError(f"expression must be a CVXPY expression, got {expression!r:.60}.")
    for leaf in (*expression.variables(), *expression.parameters()):
        is_known = leaf.id in values or isinstance(leaf, PositivePart)
        if not is_known and (isinstance(leaf, cp.Variable) or leaf.value is None):
            raise InputError(
                f"expression uses {leaf.name()}, which has no value here. Write it with this "
                "problem's .coef, .intercept and .output, and the variables of its terms."
            )
    for node in nodes_of(expression):
        if isinstance(node, PartialProblem | SuppFuncAtom):
            raise InputError(
                f"expression holds {shortened(node)}, whose value takes a solve of its own. Give "
                "coef and intercept their values, and read expression.value."
            )
    value = Valuation(values)(expression).reshape(expression.shape, order="F")
    return value if expression.ndim else float(value)


class Valuation:
    """Evaluates expressions by their atoms' `numeric`, where the variables have these `values`."""

    def __init__(self, values: Mapping[int, Array]) -> None:
        self._values = values
        #: The nodes are kept with their values, so that no id is used again.
        self._known: dict[int, tuple[cp.Expression, Matrix]] = {}

    def assume(self, node: cp.Expression, value: float) -> None:
        """Give a node a value of our own, before anything above it is evaluated."""
        self._known[id(node)] = node, np.array(value)

    def __call__(self, expression: cp.Expression) -> Array:
        """Return the entries in column-major order; NaN where CVXPY can give no value."""
        with np.errstate(all="ignore"):
            return to_dense(self._value(expression)).ravel("F")

    def peak(self, expression: cp.Expression) -> float:
        """Return the largest number on the way to the value, to which its rounding is relative."""
        with np.errstate(all="ignore"):
            values = map(self._value, nodes_of(expression))
            return max(np.abs(v.data if sparse.issparse(v) else v).max(initial=0) for v in values)

    def _value(self, node: cp.Expression) -> Matrix:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._computed(node)
        return self._known[id(node)][1]

    def _computed(self, node: cp.Expression) -> Matrix:
        if isinstance(node, cp.Constant | cp.Parameter):
            return node.value
        if isinstance(node, PositivePart):
            return np.maximum(self._value(node.of), 0)
        if isinstance(node, cp.Variable) and node.id in self._values:
            return self._values[node.id]
        if isinstance(node, indicator):
            fixed = (c.copy([cp.Constant(self._value(a)) for a in c.args]) for c in node.args)
            return np.array(0.0 if all(c.value(node.err_tol) for c in fixed) else np.inf)
        if isinstance(node, Atom) and hasattr(node, "numeric"):
            arguments = [self._value(argument) for argument in node.args]
            try:
                return node.numeric(arguments)
            except (ArithmeticError, AssertionError, NotImplementedError, ValueError):
                pass  # some atoms raise outside their domain, and some have no formula
        return np.full(node.shape, np.nan)
