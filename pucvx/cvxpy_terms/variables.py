"""A problem's CVXPY variables, and the value of an expression at any point without setting them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.lin_ops import lin_utils
from cvxpy.transforms.indicator import indicator
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse

from ..data.arrays import Array, Matrix, issparse, to_dense
from ..data.errors import InputError
from ..program.design import Design
from ..program.positive_part import PositivePart

#: An expression or a constraint.
Node: TypeAlias = cp.Expression | cp.Constraint


class ProblemVariable(cp.Variable):
    """A variable that belongs to some problem, as opposed to one that a user made."""


@dataclass(frozen=True, eq=False)
class Variables:
    """`coef` and `intercept` as users write them, for the parameters θ of a `design`."""

    design: Design
    coef: cp.Variable
    intercept: cp.Expression

    @classmethod
    def of(cls, design: Design) -> "Variables":
        """Return fresh variables."""
        intercept = ProblemVariable(name="intercept") if design.has_intercept else cp.Constant(0.0)
        return cls(design, ProblemVariable(design.n_features, name="coef"), intercept)

    @property
    def all(self) -> list[cp.Variable]:
        """`coef`, and `intercept` if there is one."""
        return [self.coef, *self.intercept.variables()]

    @property
    def centred_intercept(self) -> cp.Expression:
        """The intercept of the design's features, from which its origin has been subtracted."""
        origin = self.design.origin
        return self.intercept if origin is None else self.intercept + origin @ self.coef

    def uncentred(self, x: Array) -> Array:
        """Return x with the entries of `all` in place of θ, which it starts with."""
        n = self.design.size
        return np.append(np.append(*self.design.unpack(x[:n]))[:n], x[n:])

    def on_theta(self, rows: Matrix) -> Matrix:
        """Return the matrix on θ that equals some `rows` on the entries of `all`."""
        if self.design.origin is None:
            return rows
        shift = np.append(self.design.origin, 0.0)[None]
        return rows - rows[:, -1:] @ (sparse.csr_array(shift) if issparse(rows) else shift)

    def values(self, theta: Array) -> dict[int, Array]:
        """Return the value of each variable at θ, by its id."""
        pairs = zip(self.all, self.design.unpack(theta), strict=False)
        return {variable.id: np.asarray(value) for variable, value in pairs}

    def others_in(self, term: Node) -> list[cp.Variable]:
        """Return the variables of a term that are neither these nor a tilted loss's own."""
        others = (v for v in term.variables() if v is not self.coef and v is not self.intercept)
        return [v for v in others if not isinstance(v, PositivePart)]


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
            return max(np.abs(v.data if issparse(v) else v).max(initial=0) for v in values)

    def _value(self, node: cp.Expression) -> Matrix:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._computed(node)
        return self._known[id(node)][1]

    def _computed(self, node: cp.Expression) -> Matrix:
        if isinstance(node, cp.Constant | cp.Parameter):
            return node.value
        if isinstance(node, PositivePart):
            return np.maximum(to_dense(self._value(node.of)), 0)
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


def nodes_of(term: Node) -> Iterator[Node]:
    """Yield a term and all that it is made of."""
    yield term
    for argument in term.args:
        if isinstance(argument, cp.Expression | cp.Constraint):
            yield from nodes_of(argument)


def shortened(term: Node) -> str:
    """Return a term as a message quotes it."""
    text = " ".join(str(term).split())
    return repr(text if len(text) <= 120 else f"{text[:70]} ... {text[-45:]}")


def next_id() -> int:
    """Return a number above every id that CVXPY has given out in this process."""
    return lin_utils.ID_COUNTER.count


def renew_ids(terms: Iterable[Node], first_free: int) -> None:
    """Give the terms, which come from a pickle, ids that nothing in this process has or will get.

    CVXPY tells variables and constraints apart by id, and counts from one in each process. The
    counter goes on from the sender's, `first_free`, for whatever else was pickled with them.
    """
    lin_utils.ID_COUNTER.count = max(next_id(), first_free)
    named = (cp.Variable, cp.Parameter, cp.Constraint)
    nodes = {id(node): node for term in terms for node in nodes_of(term)}.values()
    for node in sorted((node for node in nodes if isinstance(node, named)), key=lambda n: n.id):
        node.id = lin_utils.get_id()
    for node in nodes:  # a compiled form that CVXPY has cached holds the old ids
        for name in [name for name in vars(node) if name.startswith("_lazy")]:
            delattr(node, name)
