"""What each input column adds to a model's scores."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from ..data.arrays import (
    TINY,
    Array,
    Matrix,
    ReadOnlyArrays,
    column_moments,
    row_blocks,
    scaled_columns,
    stack_rows,
)
from ..data.samples import Rows
from ..features.attribution import contributions, is_opaque
from ..features.encoding import bent, encoded, with_terms
from ..features.maps import FeatureMap, LinearMap, ScoreMap
from ..problem.predictor_model import Model
from ..tuning.split import evenly

#: So many training rows show what a column adds on average, and how much that varies.
_ROWS = 1000
#: The root of the ridge that keeps a stand-in smooth.
_DAMPING = 0.5
#: Splitting a row's score holds about so many numbers at once, one for each centre of a kernel.
_WORKING_WIDTH = 256


@dataclass(frozen=True, eq=False)
class StandIn:
    """An `additive` model near one that cannot be seen into, and each column's share in it."""

    additive: ScoreMap
    shares: Array


@dataclass(frozen=True, eq=False)
class Influence(ReadOnlyArrays):
    """The `mean` and `spread` of what the `columns` add to the output. The others add nothing.

    A model that cannot be seen into has a `stand_in`.
    """

    columns: Array
    mean: Array
    spread: Array
    stand_in: StandIn | None = None

    @classmethod
    def of(cls, model: Model, rows: Rows) -> "Influence":
        """Measure a model on its unlabeled training rows."""
        chosen = np.flatnonzero(rows.unlabeled)
        stand_in = _stand_in(model, evenly(rows)) if is_opaque(model.basis) else None
        # Sparse parts are measured on all rows, since a sample would miss rare words.
        if not sparse.issparse(_parts(model, stand_in, rows.X[:1])):
            chosen = np.random.default_rng(0).permutation(chosen)[:_ROWS]
        parts = _parts(model, stand_in, rows.X[chosen])
        mean, variance = column_moments(parts, rows.on("U")[chosen])
        columns = np.flatnonzero((mean != 0) | (variance != 0))
        return cls(columns, mean[columns], np.sqrt(variance[columns]), stand_in)

    def shares(self, count: int) -> Array:
        """Return each of `count` columns' share of the spreads."""
        shares = np.zeros(count)
        shares[self.columns] = self.spread / (self.spread.sum() or 1.0)
        return shares


def explanation(model: Model, influence: Influence | None, X: Matrix) -> Matrix:
    """Return what each column adds to the decision; from its mean, if the result is dense."""
    parts = _parts(model, influence.stand_in if influence else None, X)
    if influence is not None and not sparse.issparse(parts):
        parts[:, influence.columns] -= influence.mean
    return parts * _slope(model)


def legible_score(model: Model, influence: Influence | None) -> ScoreMap:
    """Return the decision, less a constant, in a form that needs no cells of the user's."""
    stand_in = influence.stand_in if influence else None
    own = stand_in.additive if stand_in else ScoreMap(model.basis, model.coef, 0.0)
    return ScoreMap(own.basis, own.coef * _slope(model), 0.0)


def _slope(model: Model) -> float:
    return float(np.diff(model.decision(np.array([0.0, 1.0])))[0])


def _parts(model: Model, stand_in: StandIn | None, X: Matrix) -> Matrix:
    def of_block(rows: Matrix) -> Matrix:
        if stand_in is None:
            return contributions(model.basis, model.coef, rows)
        parts = contributions(stand_in.additive, np.ones(1), rows)
        rest = model.output(rows) - stand_in.additive.transform(rows)[:, 0]
        return parts + _shared_out(rest, rows, stand_in.shares)

    return stack_rows([of_block(X[block]) for block in row_blocks(X.shape[0], _WORKING_WIDTH)])


def _stand_in(model: Model, rows: Rows) -> StandIn:
    """Return the additive model that is nearest to the outputs on some rows, by least squares."""
    basis: FeatureMap = LinearMap(rows.schema.count)
    if not sparse.issparse(rows.X):
        basis = with_terms(rows.schema, encoded(rows.schema, rows.X, bent))
    features, outputs = basis.transform(rows.X), model.output(rows.X)
    design = sparse.hstack([sparse.csr_array(features), np.ones((len(rows), 1))], format="csr")
    coef = lsmr(design, outputs - outputs.mean(), damp=_DAMPING)[0]
    additive = ScoreMap(basis, coef[:-1], float(coef[-1] + outputs.mean()))
    parts = contributions(additive, np.ones(1), rows.X)
    return StandIn(additive, np.sqrt(column_moments(parts, rows.weight)[1]) + TINY)


def _shared_out(rest: Array, X: Matrix, shares: Array) -> Matrix:
    """Split what a stand-in has missed by the columns' `shares`; in sparse rows, those filled."""
    sizes = scaled_columns(1.0 * (X != 0) if sparse.issparse(X) else np.ones(X.shape), shares)
    return sparse.diags_array(rest / np.maximum(sizes.sum(axis=1), TINY)) @ sizes
