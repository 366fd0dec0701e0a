"""The sums over a sample's rows that a user has written with `Problem.output`.

Such a sum is as much a mean over P or U as the builder's own, so each row has a part in its value
and in its gradient. An expression of rows that belong to no sample is a constant.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, to_dense
from ..program.derivatives import NOWHERE, NoDerivative, RowIndex
from ..program.losses import Surrogate
from .affine import SELECTIONS, AffineReader, constant_first, origins, outermost_atoms, starts_of
from .expressions import Features, MeanLoss, RiskExpression
from .native_form import NORM
from .user_terms import POWER, UserTerms
from .variables import Node, Valuation, nodes_of, shortened

#: Atoms each of whose entries is made of the same entry of each argument.
_ENTRYWISE = {
    *("AddExpression", "NegExpression", "multiply", "DivExpression"),
    *("abs", "maximum", "minimum", POWER.__name__),
}


class RowSum(NamedTuple):
    """A scalar `node` that sums some `entries`, each times its one of the `factors`.

    `rows` has a line for each output that an entry is made of, with the number of its row.
    """

    node: cp.Expression
    entries: cp.Expression | MeanLoss
    factors: Array
    rows: Array

    @property
    def ties_rows(self) -> bool:
        """Whether some entry is made of several rows, as a pair's is."""
        return bool(((self.rows != NOWHERE).sum(axis=0) > 1).any())


class RowSums:
    """Finds the sums in some terms, after adding to `index` any rows that `Problem.on` brought.

    Attributes
    ----------
    sums : list of RowSum
    bounds : list of cvxpy.Constraint
        The constraints that hold rows of a sample one by one.
    """

    def __init__(self, terms: UserTerms, index: RowIndex, loss: Surrogate, theta: Array) -> None:
        self._variables = terms.variables
        self._index = index
        self._loss = loss
        self._theta = theta
        for node in (node for term in terms.all for node in nodes_of(term.checked)):
            if isinstance(node, RiskExpression) and node.rate is not None:
                index.add(node.rate.risks.samples)

        self.sums: list[RowSum] = []
        #: The nodes are kept with their rows, so that no id is used again.
        self._rows: dict[int, tuple[cp.Expression, Array]] = {}
        for term in terms.costs:
            if self._has_rows(term.checked):
                raise _no_mean(term.checked)
        constraints = (term.checked for term in terms.all_constraints)
        self.bounds = [c for c in constraints if any([*map(self._has_rows, c.args)])]

    def parts(self, total: RowSum) -> Array:
        """Return how each row's weight moves a sum: its gradient in θ, and last its value."""
        parts = self._linearised(total.entries) * total.factors[:, None]
        owners = np.where(total.rows == NOWHERE, NOWHERE, self._index.owners[total.rows])
        # The weights of each sample's rows are normalised again, so the mean part is taken off.
        kinds = np.unique(np.sort(owners, axis=0), axis=1, return_inverse=True)[1].ravel()
        for kind in np.unique(kinds):
            own = kinds == kind
            parts[own] -= np.outer(self._shares(total, own), parts[own].sum(axis=0))
        line, entry = np.nonzero(total.rows != NOWHERE)
        shape = len(self._index), len(parts)
        incidence = sparse.csr_array((np.ones(len(entry)), (total.rows[line, entry], entry)), shape)
        return incidence @ parts

    def _shares(self, total: RowSum, own: Array) -> Array:
        """Return the weights, which sum to one, by which a sum is a mean over some entries."""
        rows = total.rows[:, own]
        weights = np.where(rows == NOWHERE, 1, self._index.weights[rows]).prod(axis=0)
        entries = total.entries
        factors = (entries.weights if isinstance(entries, MeanLoss) else total.factors)[own]
        is_a_mean = factors.min() >= 0 and np.isclose(factors.sum(), 1)
        if is_a_mean or (factors.sum() and _are_proportional(factors, weights)):
            return factors / factors.sum()
        alike = np.full(len(factors), 1 / len(factors))
        if not (_are_proportional(factors, alike) or _are_proportional(weights, alike)):
            raise _no_mean(total.node)
        return alike

    def _has_rows(self, node: cp.Expression) -> bool:
        """Tell whether a node holds rows of a sample that no sum has taken up."""
        return len(self._rows_of(node)) > 0

    def _rows_of(self, node: cp.Expression) -> Array:
        """Return the rows that each entry is made of, as in a `RowSum`, and collect any sums."""
        if id(node) not in self._rows:
            rows = np.reshape(self._traced(node), (-1, node.size)).astype(int)
            self._rows[id(node)] = node, _distinct(rows)
        return self._rows[id(node)][1]

    def _traced(self, node: cp.Expression) -> list[Array]:
        """Work out `_rows_of` a node from its arguments'. A sum takes up the rows below it."""
        if (features := self._features_in(node)) is not None:
            return [self._index.find(features)]
        if (summed := _as_sum(node)) is not None:
            entries, factors = summed
            inner = entries.output if isinstance(entries, MeanLoss) else entries
            if self._has_rows(inner):
                self._collect(RowSum(node, entries, factors, self._rows_of(inner)), inner)
            return []
        if isinstance(node, RiskExpression) or not any([*map(self._has_rows, node.args)]):
            return []
        if type(node).__name__ in SELECTIONS:
            return self._selected(node)
        if type(node).__name__ in _ENTRYWISE:
            lines = ((line, a) for a in node.args for line in self._rows_of(a))
            shaped = (line.reshape(a.shape, order="F") for line, a in lines)
            return [np.broadcast_to(line, node.shape).ravel("F") for line in shaped]
        if isinstance(node, cp.max | cp.min | cp.norm_inf):  # a bound on it is one on every row
            return [np.full(node.size, self._rows_of(node.args[0]).max())]
        raise _no_mean(node)

    def _collect(self, total: RowSum, inner: cp.Expression) -> None:
        inside = {id(node) for node in nodes_of(inner)}
        has_inner_sum = any(id(each.node) in inside for each in self.sums)
        is_known = (isinstance(atom, cp.abs | POWER) for atom in outermost_atoms(inner))
        if has_inner_sum or not all(is_known):
            raise _no_mean(total.node)
        self.sums.append(total)

    def _features_in(self, node: cp.Expression) -> Matrix | None:
        """Return the features of the rows whose outputs a node is, less the design's origin."""
        is_product = type(node).__name__ == "MulExpression" and node.args[0].is_constant()
        if not (is_product and node.args[1] is self._variables.coef and node.args[0].ndim == 2):
            return None
        features = node.args[0].value
        origin = self._variables.design.origin
        features = features if origin is None else to_dense(features) - origin
        is_rows = isinstance(node.args[0], Features) or self._index.is_a_sample(features)
        return features if is_rows else None

    def _selected(self, node: cp.Expression) -> list[Array]:
        height = max(len(self._rows_of(argument)) for argument in node.args)
        *starts, total = starts_of(node.args)
        table = np.full((height, total), NOWHERE)
        for start, rows in zip(starts, map(self._rows_of, node.args), strict=True):
            table[: len(rows), start : start + rows.shape[1]] = rows
        return list(table[:, np.ravel(origins(node), "F").astype(int)])

    def _linearised(self, entries: cp.Expression | MeanLoss) -> Array:
        """Return a row for each entry: its gradient in θ, and last its value."""
        if isinstance(entries, MeanLoss):
            rows = self._linearised(entries.output)
            z = rows[:, -1].copy()
            rows *= (entries.weights * self._loss.derivative(z) + entries.slopes)[:, None]
            rows[:, -1] = entries.weights * self._loss.value(z) + entries.slopes * z
            return rows
        affine, atoms = AffineReader(self._variables.all).split(entries)
        gradient = to_dense(self._variables.on_theta(affine[:, :-1])).copy()
        for atom, weights in atoms:
            inner = self._linearised(atom.args[0])
            slopes = np.sign(inner[:, -1]) if isinstance(atom, cp.abs) else 2 * inner[:, -1]
            gradient += weights @ (slopes[:, None] * inner[:, :-1])
        return np.column_stack([gradient, Valuation(self._variables.values(self._theta))(entries)])


def _as_sum(node: cp.Expression) -> tuple[cp.Expression | MeanLoss, Array] | None:
    """Return the entries that a scalar is a weighted sum of, and their factors."""
    if isinstance(node, RiskExpression):
        meaning = node.meaning
        return (meaning, np.ones(meaning.output.size)) if isinstance(meaning, MeanLoss) else None
    if node.size > 1 or not node.args:
        return None
    first = node.args[0]
    if isinstance(node, POWER) and isinstance(first, NORM):
        return cp.square(first.args[0]), np.ones(first.args[0].size)
    if isinstance(node, cp.quad_over_lin):
        return cp.square(first), np.full(first.size, 1 / node.args[1].value)
    if isinstance(node, cp.norm1):
        return cp.abs(first), np.ones(first.size)
    if type(node).__name__ == "Sum" and first.size > 1:
        if type(first).__name__ != "multiply":
            return first, np.ones(first.size)
        node = first
    elif type(node).__name__ != "MulExpression":
        return None
    factors, entries = constant_first(node)
    return entries, np.broadcast_to(to_dense(factors.value).ravel("F"), entries.size)


def _distinct(rows: Array) -> Array:
    """Return the lines of row numbers with each entry's rows once, and no line that is empty."""
    rows = np.sort(rows, axis=0)[::-1]
    rows[1:][rows[1:] == rows[:-1]] = NOWHERE
    return rows[(rows != NOWHERE).any(axis=1)]


def _are_proportional(first: Array, second: Array) -> bool:
    return np.allclose(first * second.sum(), second * first.sum(), atol=0)


def _no_mean(node: Node) -> NoDerivative:
    return NoDerivative(
        f"influence and covariance cannot tell each row's part in {shortened(node)}, which holds "
        "the output on rows of a sample, but is no plain mean over them. Write it with mean_loss, "
        "cp.mean or cp.sum_squares, or resample the table and solve again."
    )
