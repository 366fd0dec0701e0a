"""What each input column adds to a model's scores."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._features.attribution import contributions
from .._modeling.model import Model
from .._task.arrays import Array, Matrix, ReadOnlyArrays, column_moments, row_blocks, stack_rows
from .._task.rows import Rows

#: So many training rows show what a column adds on average, and how much that varies.
_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Influence(ReadOnlyArrays):
    """The `mean` and `spread` of what the `columns` add to the output. The others add nothing."""

    columns: Array
    mean: Array
    spread: Array

    @classmethod
    def of(cls, model: Model, rows: Rows) -> "Influence":
        """Measure a model on its unlabeled training rows."""
        chosen = np.flatnonzero(rows.unlabeled)
        if not sparse.issparse(_parts(model, rows.X[:1])):  # a sample would miss rare words
            chosen = np.random.default_rng(0).permutation(chosen)[:_ROWS]
        parts = _parts(model, rows.X[chosen])
        mean, variance = column_moments(parts, rows.on("U")[chosen])
        columns = np.flatnonzero((mean != 0) | (variance != 0))
        return cls(columns, mean[columns], np.sqrt(variance[columns]))

    def shares(self, count: int) -> Array:
        """Return each of `count` columns' share of the spreads."""
        shares = np.zeros(count)
        shares[self.columns] = self.spread / (self.spread.sum() or 1.0)
        return shares


def explanation(model: Model, influence: Influence | None, X: Matrix) -> Matrix:
    """Return what each column adds to the decision; from its mean, if the result is dense."""
    parts = _parts(model, X)
    if influence is not None and not sparse.issparse(parts):
        parts[:, influence.columns] -= influence.mean
    return parts * np.diff(model.decision(np.array([0.0, 1.0])))[0]


def _parts(model: Model, X: Matrix) -> Matrix:
    blocks = row_blocks(X.shape[0], 256)
    return stack_rows([contributions(model.basis, model.coef, X[block]) for block in blocks])
