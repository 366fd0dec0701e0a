"""Rows that were copied, as in oversampling. In different folds they would vouch for each other."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..data.arrays import Array, Matrix, row_blocks
from ..data.arrays_table_matrix import terms_of, text_columns
from ..data.samples import Rows
from ..data.tables.cells import Cells
from ..data.tables.containers import cells_of
from ..data.tables.text import gist_of

#: Equal rows are copies if independent columns would give so small a share of them by chance.
_BY_CHANCE = 0.05
#: With more rows than this to each distinct one, a table is a list of a few kinds of case.
_FEW_KINDS = 10
#: A text is long from so many letters on. One that comes more often than this is a standard phrase.
_LONG_TEXT, _MOST_COPIES = 30, 30


def copies_as_groups(rows: Rows, least: int) -> Rows:
    """Return the rows with the copies of each marked row as one group, if there are any.

    Rows that a user has grouped stay as they are, as do those with under `least` distinct marks.
    """
    if rows.sampling.groups is not None:
        return rows
    is_mark = rows.marked & (rows.weight > 0)
    owners = [_equal_rows(rows.X, is_mark)]
    owners += [_equal_texts(rows.X, j, is_mark) for j in text_columns(rows.X)]
    links = np.concatenate(owners), np.tile(np.arange(len(rows)), len(owners))
    if np.array_equal(*links):
        return rows
    graph = sparse.coo_array((np.ones(len(links[0])), links), (len(rows),) * 2)
    groups = connected_components(graph, directed=False)[1]
    return rows.sampled(groups=groups) if len(np.unique(groups[is_mark])) >= least else rows


def _equal_rows(X: Matrix, is_mark: Array) -> Array:
    """Return for each copy of a marked row the first of them, and for any other row itself."""
    X = _with_fingerprints(X)
    _, first, same, count = np.unique(
        _digests(X), return_index=True, return_inverse=True, return_counts=True
    )
    copied = (np.bincount(same, is_mark) > 0) & (count > 1)
    copied &= len(same) <= _FEW_KINDS * len(count)
    if copied.any():
        copied[copied] = len(same) * _chance(X, first[copied]) < _BY_CHANCE * count[copied]
    return np.where(copied[same], first[same], np.arange(len(same)))


def _equal_texts(X: Matrix, column: int, is_mark: Array) -> Array:
    """Do the same for the texts of one column. Nobody writes a long one twice by chance."""
    table = cells_of(X)
    assert table is not None
    cells = Cells.of("X", table.vectors[column].values)
    gists = [gist_of(value) for value in cells.values]
    numbers = {gist: number for number, gist in enumerate(dict.fromkeys(gists))}
    same = np.array([numbers[gist] for gist in gists])[cells.of_row]
    _, first, same, count = np.unique(
        same, return_index=True, return_inverse=True, return_counts=True
    )
    is_long = np.array([len(gists[cell]) >= _LONG_TEXT for cell in cells.of_row[first]])
    copied = is_long & (np.bincount(same, is_mark) > 0) & (count <= _MOST_COPIES)
    return np.where(copied[same], first[same], np.arange(len(same)))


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
