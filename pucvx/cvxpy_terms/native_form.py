"""The terms that need no cone and no variable of their own, as a block for the native solver.

A term is first read as affine in the variables and in its outermost convex atoms, so that sums,
weights and indexing need no rules here. Each atom is then a sum of squares, a sum of absolute
values, a norm or a maximum of entries that are affine, or else the worst of some rows' losses.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.quad_form import QuadForm
from scipy import sparse

from ..data.arrays import Array, Matrix, cheapest_form, issparse, stack_rows, to_dense
from ..program.conic import ConicBlock, OfLosses
from ..program.program import Extension
from ..program.sets import Balls, Bounded, Box, Equality, Inequality, MultiplierSet, WorstRows
from ..solvers.conic_form import semidefinite_root
from .affine import (
    AffineReader,
    UnreadableError,
    is_equality,
    is_relation,
    outermost_atoms,
    sign_of,
    starts_of,
)
from .expressions import LossVector
from .user_terms import POWER
from .variables import Node, nodes_of

#: The class of the Euclidean norm, which has had several names.
NORM = type(cp.norm(cp.Constant(np.ones(2))))


class Pieces(NamedTuple):
    """An expression whose entry j is the largest of the affine `rows` whose `owner` is j."""

    rows: Matrix
    owner: Array

    def value(self, x: Array) -> Array:
        """Return the entries at the variables `x`."""
        entries = np.full(self.owner.max(initial=-1) + 1, -np.inf)
        np.maximum.at(entries, self.owner, self.rows @ np.append(x, 1))
        return entries


class Support(NamedTuple):
    """The support function of a `set` at some affine `rows`, or at their losses."""

    rows: Matrix
    set: MultiplierSet | OfLosses

    def value(self, x: Array) -> Array:
        """Return the penalty, or the excess of a bound, as the one entry of a vector."""
        u = self.rows @ np.append(x, 1)
        own = self.set
        if isinstance(own, OfLosses):
            u = own.weights * own.loss.value(u) + own.slopes * u
            own = own.set
        return np.array([own.excess(u) if isinstance(own, Bounded) else own.support(u)])

    def bounded(self, rest: Matrix) -> "Support":
        """Return the constraint that this penalty plus the affine row `rest` is at most zero."""
        rows = stack_rows([self.rows, rest])
        if not isinstance(own := self.set, OfLosses):
            return Support(rows, Bounded(own))
        weights = np.append(own.weights, 0)
        return Support(
            rows, OfLosses(Bounded(own.set), own.loss, weights, np.append(own.slopes, 1))
        )


class Penalty(NamedTuple):
    """The cost ``linear·v + ½·‖squares·v‖² + ‖absolutes·v‖₁`` and `others`, of ``v = (x, 1)``."""

    linear: Array
    squares: Matrix
    absolutes: Matrix
    others: tuple[Support, ...]

    def value(self, x: Array) -> Array:
        """Return the cost at the variables `x`, as the one entry of a vector."""
        v = np.append(x, 1)
        of_squares = np.sum((self.squares @ v) ** 2) / 2
        total = self.linear @ v + of_squares + np.abs(self.absolutes @ v).sum()
        return sum((each.value(x) for each in self.others), np.array([total]))


class ForeignTermError(Exception):
    """The `term` has none of the forms that are read here."""

    def __init__(self, term: Node) -> None:
        self.term = term


class NativeForm:
    """The block of some costs and constraints. Affine ones lie as in a `ConicForm`."""

    def __init__(
        self,
        costs: Sequence[cp.Expression],
        constraints: Sequence[cp.Constraint],
        variables: Sequence[cp.Variable],
    ) -> None:
        reader = _TermReader(variables)
        self.penalties = [reader.penalty(cost) for cost in costs]
        found = {c.id: reader.excess(c) for c in constraints}
        ordered = sorted(constraints, key=lambda c: not is_equality(c))
        #: For each constraint's id, the expression that may not lie above zero.
        self.excesses = {c.id: found[c.id] for c in ordered}
        self._pieces = {
            key: each for key, each in self.excesses.items() if isinstance(each, Pieces)
        }
        supports = {key: each for key, each in self.excesses.items() if isinstance(each, Support)}
        equalities = sum(c.size for c in ordered if is_equality(c))
        # The row 0 ≤ 1 is the one that `ConicForm` needs for itself.
        bounds = stack_rows(
            [*(each.rows for each in self._pieces.values()), reader.constant([-1.0])]
        )
        absolutes = stack_rows([reader.constant([]), *(each.absolutes for each in self.penalties)])
        parts = [
            Support(bounds[:equalities], Equality()),
            Support(bounds[equalities:], Inequality()),
            Support(absolutes, Box(-1.0, 1.0)),
            *(other for each in self.penalties for other in each.others),
            *supports.values(),
        ]
        ends = list(accumulate((part.rows.shape[0] for part in parts), initial=0))
        cones = tuple(
            (slice(*own), part.set) for own, part in zip(pairwise(ends), parts, strict=True)
        )
        #: The price of a bound on a support function is the last of its multipliers.
        self._prices = dict(
            zip(reversed(supports), (end - 1 for end in reversed(ends)), strict=False)
        )
        G, h = _apart(stack_rows([part.rows for part in parts]))
        squares = (each.squares for each in self.penalties)
        root, target = _apart(stack_rows([reader.constant([]), *squares]))
        linear = sum((each.linear for each in self.penalties), np.zeros(reader.width))
        self.block = ConicBlock(Extension(root, target, linear[:-1], linear[-1]), G, h, cones)

    def read(self, x: Array, y: Array) -> tuple[dict[int, Array], dict[int, Array]]:
        """Return the values of other variables, which are none, and the duals by constraint id."""
        starts = accumulate((len(each.owner) for each in self._pieces.values()), initial=0)
        pairs = zip(self._pieces.items(), starts, strict=False)
        prices = {key: np.bincount(p.owner, y[at : at + len(p.owner)]) for (key, p), at in pairs}
        return {}, prices | {key: y[[at]] for key, at in self._prices.items()}


class _TermReader(AffineReader):
    """Reads costs and constraints, and says which one it cannot."""

    def penalty(self, cost: cp.Expression) -> Penalty:
        """Return a scalar cost by its parts."""
        squares = [self.constant([])]
        absolutes = [self.constant([])]
        others = []
        try:
            linear, atoms = self.split(cost)
            for atom, weights in atoms:
                if _is_support(atom):
                    others.append(self._support(atom, to_dense(weights).item()))
                elif isinstance(atom, cp.abs | cp.norm1):
                    absolutes.append(_weighted(self.rows(atom.args[0]), to_dense(weights)[0]))
                else:
                    squares.append(_weighted(self._root(atom), np.sqrt(2 * to_dense(weights)[0])))
        except UnreadableError:
            raise ForeignTermError(cost) from None
        return Penalty(
            to_dense(linear)[0], stack_rows(squares), stack_rows(absolutes), tuple(others)
        )

    def excess(self, constraint: cp.Constraint) -> Pieces | Support:
        """Return by how much each entry of a constraint is violated."""
        if not is_relation(constraint):
            raise ForeignTermError(constraint)
        try:
            sign = sign_of(constraint)
            atoms = list(outermost_atoms(constraint.expr))
            if not (len(atoms) == constraint.size == 1 and _is_support(atoms[0])):
                return self._pieces(constraint.expr, sign)
            rest, ((atom, weight),) = self.split(constraint.expr)
            return self._support(atom, sign * to_dense(weight).item()).bounded(sign * rest)
        except UnreadableError:
            raise ForeignTermError(constraint) from None

    def _support(self, atom: cp.Expression, weight: float) -> Support:
        """Read a multiple of a Euclidean norm, or of the largest of some losses."""
        first = atom.args[0]
        if isinstance(atom, NORM):
            return Support(weight * self.rows(first), Balls(np.zeros(first.size, int), np.ones(1)))
        count = min(_count(atom), first.size)
        losses, index, factors = self._multiples(first)
        output, weights, slopes = losses.meaning
        factors = weight * np.sqrt(count) * factors
        weights = factors * weights[index]
        slopes = factors * slopes[index]
        scores = self.rows(output)[index]
        loss = losses.loss
        if loss.is_smooth:
            return Support(scores, OfLosses(WorstRows(count), loss, weights, slopes))
        if (kinks := loss.kinks) is None:
            raise UnreadableError
        # A loss with kinks is the largest of its straight pieces.
        at = np.sort(kinks.at)
        inside = np.concatenate([at[:1] - 1, (at[1:] + at[:-1]) / 2, at[-1:] + 1])
        of_pieces = loss.derivative(inside)
        at_zero = loss.value(inside) - of_pieces * inside
        pieces = [
            _weighted(scores, weights * slope + slopes) + self.constant(weights * constant)
            for slope, constant in zip(of_pieces, at_zero, strict=True)
        ]
        return Support(stack_rows(pieces), WorstRows(count, len(pieces)))

    def _multiples(self, node: cp.Expression) -> tuple[LossVector, Array, Array]:
        """Read entries that are each a multiple of one of some losses: which one, and how much."""
        losses = _losses_in(node)[0]
        table = sparse.csr_array(AffineReader([losses, *self._variables]).rows(node))
        table.eliminate_zeros()
        if table[:, losses.size :].nnz or np.diff(table.indptr).max() > 1:
            raise UnreadableError
        return losses, (table != 0) @ np.arange(table.shape[1]), table.sum(axis=1)

    def _root(self, atom: cp.Expression) -> Matrix:
        """Return the rows whose squares are an atom's entries, or sum to its only entry."""
        first, *others = atom.args or [atom]
        if isinstance(atom, POWER) and atom.p.value == 2:
            is_norm = isinstance(first, NORM) and first.p == 2 and first.size == 1
            return self.rows(first.args[0] if is_norm else first)
        if isinstance(atom, cp.quad_over_lin) and others[0].is_constant() and others[0].value > 0:
            return self.rows(first) / np.sqrt(others[0].value)
        if isinstance(atom, QuadForm) and others[0].is_real():
            P = sparse.csr_array(others[0].value)
            if (root := semidefinite_root((P + P.T) / 2)) is not None:
                return self._product(root, self.rows(first))
        raise UnreadableError

    def _pieces(self, node: cp.Expression, sign: int = 1) -> Pieces:
        """Read ``sign·node``, in each entry of which there may be one maximum."""
        affine, atoms = self.split(node)
        if not atoms:
            return Pieces(sign * affine, np.arange(node.size))
        weights = sparse.hstack([sparse.csr_array(sign * each) for _, each in atoms], format="csr")
        counts = (weights != 0).sum(axis=1)
        if counts.max() > 1 or weights.min() < 0:
            raise UnreadableError
        # An entry with no maximum takes that of a single piece, which is zero.
        weights = sparse.hstack([weights, sparse.csr_array(1.0 - counts[:, None])], format="csr")
        inner = [*(self._of_maximum(atom) for atom, _ in atoms), self._pieces(cp.Constant(0.0))]
        starts = starts_of(atom for atom, _ in atoms)
        owner = np.concatenate([at + p.owner for at, p in zip(starts, inner, strict=True)])
        used = weights[:, owner].tocoo()
        rows = stack_rows([each.rows for each in inner])
        total = sign * affine[used.row] + _weighted(rows[used.col], used.data)
        return Pieces(cheapest_form(total) if issparse(total) else total, used.row)

    def _of_maximum(self, atom: cp.Expression) -> Pieces:
        """Read an atom that is a maximum, as an absolute value is."""
        if isinstance(atom, cp.abs | cp.norm_inf):
            rows = self.rows(atom.args[0])
            owner = np.tile(np.arange(rows.shape[0]), 2)
            rows = stack_rows([rows, -rows])
        elif isinstance(atom, cp.max):
            rows, owner = self._pieces(atom.args[0])
        else:
            raise UnreadableError
        if atom.size > 1 and not isinstance(atom, cp.abs):  # it runs along an axis
            raise UnreadableError
        return Pieces(rows, owner if atom.size > 1 else 0 * owner)


def _is_support(atom: cp.Expression) -> bool:
    """Tell a Euclidean norm, or the sum of the largest of some losses."""
    if atom.size > 1 or not atom.args:
        return False
    if isinstance(atom, NORM):
        return bool(atom.p == 2)
    return _count(atom) > 0 and len(_losses_in(atom)) > 0


def _losses_in(node: cp.Expression) -> list[LossVector]:
    return [each for each in nodes_of(node) if isinstance(each, LossVector)]


def _count(atom: cp.Expression) -> float:
    """Return how many of the largest entries an atom sums, or zero if it does something else."""
    if isinstance(atom, cp.sum_largest):
        return float(atom.k)
    if isinstance(atom, cp.dotsort) and atom.args[1].is_constant():  # as is `cvar` in CVXPY 1.7
        weights = np.sort(to_dense(atom.args[1].value).ravel())[::-1]
        return float(weights.sum()) * (np.all(weights[:-1] == 1) and 0 <= weights[-1] <= 1)
    return float(isinstance(atom, cp.max))


def _weighted(rows: Matrix, weights: Array) -> Matrix:
    """Multiply each row by its own weight, or all by one. An atom along an axis has neither."""
    if len(weights) not in (1, rows.shape[0]):
        raise UnreadableError
    product = rows * weights[:, None]
    return product.tocsr() if issparse(product) else product


def _apart(table: Matrix) -> tuple[Matrix, Array]:
    """Return the G and h for which the rows of a table give ``G·x − h``."""
    return table[:, :-1], -to_dense(table[:, -1:]).ravel()
