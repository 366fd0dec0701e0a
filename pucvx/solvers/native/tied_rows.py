"""The worst of some rows' kinked losses, in the form that the interior-point method takes.

Each row gets a spare piece, which is zero and takes what the row lacks of a full weight. The set of
multipliers is then that of an inequality, cut by equations: each row's weights have a fixed sum,
and so have the spare ones. Under a bound, these sums grow with its price.

The path starts on those equations and moves along them. Their own multipliers, which are the level
and the rows' excesses of Rockafellar and Uryasev (2000), are thus never needed.
"""

import numpy as np
from scipy import sparse

from ...data.arrays import Array, stack_rows
from ...program.sets import Bounded, Inequality, Jacobian, MultiplierSet, WorstRows
from ...program.terms import Combinations, Term


def _inner(term: Term) -> MultiplierSet:
    return term.set.inner if isinstance(term.set, Bounded) else term.set


def can_tie(term: Term) -> bool:
    """Tell whether a term is the worst of affine pieces, and leaves some weight to spare."""
    rows = _inner(term)
    if not (isinstance(rows, WorstRows) and isinstance(term.operator, Combinations)):
        return False
    return rows.count < (len(term.operator) - term.set.is_constraint) // rows.pieces


class TiedRows:
    """A term's entries as the inequality `term`: the spare pieces, the others, and any bound."""

    def __init__(self, term: Term) -> None:
        rows = _inner(term)
        assert isinstance(rows, WorstRows)
        assert isinstance(term.operator, Combinations)
        self._rows = rows
        self._original = term
        self._n_rows = (len(term.operator) - term.set.is_constraint) // rows.pieces
        matrix = term.operator.matrix
        operator = Combinations(stack_rows([0 * matrix[: self._n_rows], matrix]))
        offset = np.append(np.zeros(self._n_rows), term.offset)
        self.term = Term(term.name, operator, Inequality(), offset)

    def scales(self, typical: Array, unit: float) -> tuple[Array, Array]:
        """Return each entry's size and metric. Their product weighs all rows alike, as a start."""
        rows = self._rows
        size = float(np.mean(self._original.size(typical)))
        share = rows.count / self._n_rows
        y = rows.most * np.repeat([1 - share, *[share / rows.pieces] * rows.pieces], self._n_rows)
        if self._original.set.is_constraint:  # at this price, the bound is worth about a unit
            y = np.append(y, 1) * unit / (rows.most * rows.count * size)
        return np.full(len(y), size), y / size

    def multipliers(self, y: Array) -> Array:
        """Return the multipliers of the term as it was given."""
        return y[self._n_rows :]

    def jacobian(self, y: Array, curvature: Array) -> Jacobian:
        """Return how the multipliers follow the entries, if untied they would by `curvature`.

        That is ``N·(Nᵀ·diag(1/curvature)·N)⁻¹·Nᵀ``, where N spans the moves that keep the sums.
        """
        n = self._n_rows
        own = curvature[: n * (self._rows.pieces + 1)].reshape(-1, n)
        totals = own.sum(axis=0)
        places = np.arange(own.size).reshape(own.shape).T.ravel()
        parts = (own / np.sqrt(totals)).T.ravel(), places, len(own) * np.arange(n + 1)
        within = sparse.csr_array(parts, (n, len(y)))
        # This much weight would move from each piece to the spare one, if its entry rose by one.
        moved = own[1:] * own[0] / totals
        across = np.zeros((1, len(y)))
        across[0, : own.size] = np.append(moved.sum(axis=0), -moved) / np.sqrt(moved.sum())
        fixed = Jacobian(curvature * (np.arange(len(y)) < own.size), ((within, -1), (across, -1)))
        if not self._original.set.is_constraint:
            return fixed
        # All multipliers may also grow together, and this is the part of that move which is new.
        growth = y - fixed.times(y / curvature)
        growth /= np.sqrt(growth @ (growth / curvature))
        return Jacobian(fixed.diagonal, (*fixed.factors, (growth[None], 1)))
