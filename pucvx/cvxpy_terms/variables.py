"""A problem's CVXPY variables, and keeping the ids of all that is written in them unique."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.lin_ops import lin_utils

from ..data.arrays import Array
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

    def values(self, theta: Array) -> dict[int, Array]:
        """Return the value of each variable at θ, by its id."""
        pairs = zip(self.all, self.design.unpack(theta), strict=False)
        return {variable.id: np.asarray(value) for variable, value in pairs}

    def others_in(self, term: Node) -> list[cp.Variable]:
        """Return the variables of a term that are neither these nor a tilted loss's own."""
        others = (v for v in term.variables() if v is not self.coef and v is not self.intercept)
        return [v for v in others if not isinstance(v, PositivePart)]


def nodes_of(term: Node) -> Iterator[Node]:
    """Yield a term and all that it is made of."""
    yield term
    for argument in term.args:
        if isinstance(argument, cp.Expression | cp.Constraint):
            yield from nodes_of(argument)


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


def shortened(term: Node) -> str:
    """Return a term as a message quotes it."""
    text = " ".join(str(term).split())
    return repr(text if len(text) <= 120 else f"{text[:70]} ... {text[-45:]}")
