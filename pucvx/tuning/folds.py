"""Which fold of cross-validation holds each row out, and on which rows it may train.

Rows that were copied, as in oversampling, would vouch for each other from different folds. So
`copies_as_groups` finds them, and a group stays in one fold.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..data.arrays import Array, Matrix, issparse, row_blocks, terms_of, text_columns
from ..data.errors import InputError
from ..data.partitions import Partitions
from ..data.samples import PUData
from ..data.tables.cells import Cells
from ..data.tables.containers import cells_of
from ..data.tables.text import gist_of

#: Each row's score comes from a model that the other scored rows have shaped, so cross-validated
#: means vary more than those of independent rows, by a factor between 1 and about 2. This one was
#: measured on real tables, on other seeds than the benchmark's.
_INFLATION = 1.6
#: The fold of a row that none holds out.
_NO_FOLD = -1
#: Equal rows are copies if independent columns would give so small a share of them by chance.
_BY_CHANCE = 0.05
#: With more rows than this to each distinct one, a table is a list of a few kinds of case.
_FEW_KINDS = 10
#: A text is long from so many letters on.
_LONG_TEXT = 30
#: A text that comes more often than this is a standard phrase.
_MOST_COPIES = 30


_Splits: TypeAlias = Iterable[tuple[Array, Array]]


@runtime_checkable
class _Splitter(Protocol):
    """One of scikit-learn's cross-validators."""

    def get_n_splits(self) -> int:
        """Return the number of splits."""

    def split(self, X: Matrix | Partitions, y: Array, *groups: Array) -> _Splits:
        """Return the positions that each split trains on and holds out."""


#: What the argument `cv` may be.
CV: TypeAlias = int | _Splitter | _Splits


@dataclass(frozen=True, eq=False)
class Folds:
    """The folds of a table. They go by each row's `PUData.index`, and so serve every subset.

    `holder` is the fold that holds each row out. Unless each fold trains on all the others,
    `trains` has a column for each that says on which rows.
    """

    holder: Array
    trains: Array | None = None

    @classmethod
    def of(cls, rows: PUData, cv: CV, rng: np.random.Generator) -> "Folds":
        """Return the folds that `cv` asks for. A group stays in one fold."""
        if rows.is_negative.sum() == 1:
            raise InputError(
                "Cross-validation needs at least 2 known negatives. Add more, or pass none."
            )
        folds = _drawn(rows, cv, rng) if isinstance(cv, int | np.integer) else _given(rows, cv)
        _check(folds, rows.without_columns().with_weight())
        return folds

    def holding(self, rows: PUData) -> Array:
        """Return the fold that holds out each of the `rows`."""
        return self.holder[rows.index]

    def numbers(self, rows: PUData) -> Array:
        """Return the folds that hold out any of the `rows`."""
        return np.setdiff1d(self.holding(rows), [_NO_FOLD])

    def training(self, rows: PUData, fold: int) -> Array:
        """Return which of the `rows` a fold's model may be fitted on."""
        return self.holding(rows) != fold if self.trains is None else self.trains[rows.index, fold]

    def are_scored(self, rows: PUData) -> Array:
        """Return which of the `rows` some fold holds out."""
        return self.holding(rows) != _NO_FOLD

    def scored(self, rows: PUData) -> PUData:
        """Return the rows that some fold holds out, with the design that their scores have."""
        scored = self.are_scored(rows)
        return (rows if scored.all() else rows.take(scored)).sampled(inflation=_INFLATION)


def _drawn(rows: PUData, cv: int | np.integer, rng: np.random.Generator) -> Folds:
    used = rows.weight > 0
    if cv < 2:
        raise InputError(f"cv must be at least 2, got {cv}.")
    if (n_marked := np.count_nonzero(rows.is_marked & used)) < cv:
        raise InputError(
            f"cv={cv} needs at least {cv} marked positives, but there are {n_marked} "
            f"(n_samples={len(rows)}, n_features={rows.n_features}). Lower cv, mark more "
            "positives, or use risk_problem, which does not tune."
        )
    if np.count_nonzero(~rows.is_marked & used) < 2:
        raise InputError("Cross-validation needs at least 2 unmarked rows. Add unlabeled rows.")
    holder = np.full(rows.index.max() + 1, _NO_FOLD, dtype=np.int32)
    if rows.sampling.groups is not None:
        holder[rows.index] = _dealt_groups(rows.sampling.groups, rows.is_marked, used, int(cv), rng)
    else:
        for stratum in rows.strata():
            holder[rows.positions(stratum)] = rng.permutation(len(stratum)) % cv
    return Folds(holder)


def _dealt_groups(
    groups: Array, marked: Array, used: Array, cv: int, rng: np.random.Generator
) -> Array:
    """Deal the groups out to the folds like cards, those with the most marks first."""
    marks = np.bincount(groups, marked & used)
    sizes = np.bincount(groups, used)
    if (count := np.count_nonzero(marks)) < cv:
        raise InputError(
            f"cv={cv} needs marked positives in at least {cv} groups, but they lie in {count}. "
            "Lower cv, or pass finer groups."
        )
    return (np.argsort(np.lexsort((rng.random(len(marks)), -sizes, -marks))) % cv)[groups]


def _given(rows: PUData, cv: _Splitter | _Splits) -> Folds:
    """Score each row in the first split that holds it out. A split with no such row is skipped."""
    fold = np.full(len(rows), _NO_FOLD)
    groups = rows.sampling.groups
    owners = np.arange(len(rows)) if groups is None else groups
    trains: list[Array] = []
    for number, (train, test) in enumerate(_masks(rows, cv)):
        if np.isin(owners[test], owners[train]).any():
            what = "a row" if groups is None else "one of the groups"
            raise InputError(
                f"Split {number} of cv trains on {what} that it also holds out. Pass splits that "
                "keep the two apart, such as those of GroupKFold, or a number of folds."
            )
        if (fresh := test & (fold == _NO_FOLD)).any():
            fold[fresh] = len(trains)
            trains.append(train)
    on_all_others = all((train == (fold != k)).all() for k, train in enumerate(trains))
    is_plain = on_all_others and _NO_FOLD not in fold
    return Folds(fold, None if is_plain else np.transpose(trains))


def _masks(rows: PUData, cv: _Splitter | _Splits) -> Iterator[Array]:
    """Yield the masks of the rows that each split trains on and holds out."""
    try:
        groups = () if rows.sampling.groups is None else (rows.sampling.groups,)
        if isinstance(cv, _Splitter):
            cv = cv.split(rows.anywhere, rows.is_marked, *groups)
        for train, test in cv:
            masks = np.zeros((2, len(rows)), dtype=bool)
            masks[0, train] = masks[1, test] = True
            yield masks
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "cv must be a number of folds, a splitter such as TimeSeriesSplit, or a list of "
            f"(train, test) positions ({error}). A splitter by group needs fit(groups=...)."
        ) from error


def _check(folds: Folds, rows: PUData) -> None:
    kinds = {"marked": rows.is_marked, "unmarked": rows.is_unlabeled & ~rows.is_marked}
    kinds |= {"known negative": rows.is_negative} if "N" in rows.weights else {}
    for kind, mask in kinds.items():
        if (mask & folds.are_scored(rows)).sum() < 2:
            raise InputError(f"cv holds out fewer than 2 {kind} rows. Hold out more.")
        for fold in folds.numbers(rows):
            if not (mask & folds.training(rows, fold)).any():
                raise InputError(
                    f"Split {fold} of cv has no {kind} row to train on. Use fewer splits, or finer "
                    "groups; or shuffle rows that are sorted by their label."
                )


def copies_as_groups(rows: PUData, least: int) -> PUData:
    """Return the rows with the copies of each marked row as one group, if there are any.

    Rows that a user has grouped stay as they are, as do those with under `least` distinct marks.
    """
    if rows.sampling.groups is not None:
        return rows
    is_mark = rows.is_marked & (rows.weight > 0)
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
    X = _with_texts(X)
    first, same, count, has_mark = _sets_of_equals(_digests(X), is_mark)
    copied = has_mark & (count > 1)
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
    keys = np.array([numbers[gist] for gist in gists])[cells.of_row]
    first, same, count, has_mark = _sets_of_equals(keys, is_mark)
    is_long = np.array([len(gists[cell]) >= _LONG_TEXT for cell in cells.of_row[first]])
    copied = is_long & has_mark & (count <= _MOST_COPIES)
    return np.where(copied[same], first[same], np.arange(len(same)))


def _sets_of_equals(keys: Array, is_mark: Array) -> tuple[Array, Array, Array, Array]:
    """Return each set's first row, each row's set, each set's size, and if it holds a mark."""
    _, first, same, count = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    return first, same, count, np.bincount(same, is_mark) > 0


def fingerprints(X: Matrix) -> Array:
    """Return a 64-bit number for each row, which is equal where cells and texts are."""
    return _digests(_with_texts(X))


def _with_texts(X: Matrix) -> Matrix:
    """Return the rows with a number for each text that tells it from others of its length."""
    if not text_columns(X):
        return X
    numbers = np.array(X)
    for j in text_columns(X):
        terms = terms_of(X, j)
        numbers[:, j] += terms @ np.random.default_rng(0).random(terms.shape[1])
    return numbers


def _digests(X: Matrix) -> Array:
    """Return a 64-bit number for each row, which is equal for equal rows."""
    factors = np.random.default_rng(0).integers(2**63, size=(X.shape[1],), dtype=np.uint64) * 2 + 1

    def mixed(values: Array) -> Array:
        bits = (values + 0.0).astype(np.float64).view(np.uint64)
        return bits ^ (bits >> 32)

    if issparse(X):
        sums = np.append(np.zeros(1, np.uint64), np.cumsum(mixed(X.data) * factors[X.indices]))
        return np.diff(sums[X.indptr])
    return np.concatenate([mixed(X[block]) @ factors for block in row_blocks(*X.shape)])


def _chance(X: Matrix, chosen: Array) -> Array:
    """Return the chance of each of the `chosen` rows, were the columns independent."""
    if issparse(X):  # by the columns that a row fills, whatever it fills them with
        filled = X != 0
        return np.exp(filled[chosen] @ np.log(np.maximum(filled.sum(axis=0), 1) / X.shape[0]))
    chance = np.ones(len(chosen))
    for column in X.T:
        _, value, count = np.unique(column, return_inverse=True, return_counts=True)
        chance *= count[value[chosen]] / len(column)
    return chance
