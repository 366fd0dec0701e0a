"""Rows that were copied, as in oversampling. In different folds they would vouch for each other."""

import numpy as np
from scipy import sparse

from .._task.arrays import Array, Matrix, row_blocks
from .._task.rows import Rows
from .._task.table_matrix import terms_of, text_columns

#: Equal rows are copies if independent columns would give so small a share of them by chance.
_BY_CHANCE = 0.05
#: With more rows than this to each distinct one, a table is a list of a few kinds of case.
_FEW_KINDS = 10


def copies_as_groups(rows: Rows, least: int) -> Rows:
    """Return the rows with the copies of each marked row as one group, if there are any.

    Rows that a user has grouped stay as they are, as do those with under `least` distinct marks.
    """
    if rows.sampling.groups is not None:
        return rows
    X = _with_fingerprints(rows.X)
    _, first, same, count = np.unique(
        _digests(X), return_index=True, return_inverse=True, return_counts=True
    )
    has_mark = np.bincount(same, rows.marked & (rows.weight > 0)) > 0
    copied = has_mark & (count > 1)
    if not copied.any() or has_mark.sum() < least or len(rows) > _FEW_KINDS * len(count):
        return rows
    copied[copied] = len(rows) * _chance(X, first[copied]) < _BY_CHANCE * count[copied]
    if not copied.any():
        return rows
    owner = np.where(copied[same], first[same], np.arange(len(rows)))
    return rows.sampled(groups=np.unique(owner, return_inverse=True)[1])


def _with_fingerprints(X: Matrix) -> Matrix:
    """Return the rows with a number for each text that tells it from others of its length."""
    numbers = np.array(X) if text_columns(X) else X
    for j in text_columns(X):
        terms = terms_of(X, j)
        numbers[:, j] += terms @ np.random.default_rng(0).random(terms.shape[1])
    return numbers


def _digests(X: Matrix) -> Array:
    """Return a 64-bit number for each row, which is equal for equal rows."""
    factors = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1

    def mixed(values: Array) -> Array:
        bits = (values + 0.0).astype(np.float64).view(np.uint64)
        return bits ^ (bits >> 32)

    if sparse.issparse(X):
        sums = np.append(np.uint64(0), np.cumsum(mixed(X.data) * factors[X.indices]))
        return np.diff(sums[X.indptr])
    return np.concatenate([mixed(X[block]) @ factors for block in row_blocks(*X.shape)])


def _chance(X: Matrix, chosen: Array) -> Array:
    """Return the chance of each of the `chosen` rows, were the columns independent."""
    if sparse.issparse(X):  # by the columns that a row fills, whatever it fills them with
        filled = X != 0
        return np.exp(filled[chosen] @ np.log(np.maximum(filled.sum(axis=0), 1) / X.shape[0]))
    chance = np.ones(len(chosen))
    for column in X.T:
        _, value, count = np.unique(column, return_inverse=True, return_counts=True)
        chance *= count[value[chosen]] / len(column)
    return chance
