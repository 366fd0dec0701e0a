"""Which fold of cross-validation holds each row out, and on which rows it may train."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from ..data.arrays import Array, Matrix
from ..data.errors import InputError
from ..data.samples import Rows

#: Each row's score comes from a model that the other scored rows have shaped, so cross-validated
#: means vary more than those of independent rows, by a factor between 1 and about 2. This one was
#: measured on real tables, on other seeds than the benchmark's.
_INFLATION = 1.6
#: The fold of a row that none holds out.
_NO_FOLD = -1

Splits: TypeAlias = Iterable[tuple[Array, Array]]


@runtime_checkable
class Splitter(Protocol):
    """One of scikit-learn's cross-validators."""

    def get_n_splits(self) -> int:
        """Return the number of splits."""

    def split(self, X: Matrix, y: Array, *groups: Array) -> Splits:
        """Return the positions that each split trains on and holds out."""


#: What the argument `cv` may be.
CV: TypeAlias = int | Splitter | Splits


@dataclass(frozen=True, eq=False)
class Folds:
    """The folds of a table. They go by each row's `Rows.index`, and so serve every subset.

    `holder` is the fold that holds each row out. Unless each fold trains on all the others,
    `trains` has a column for each that says on which rows.
    """

    holder: Array
    trains: Array | None = None

    @classmethod
    def of(cls, rows: Rows, cv: CV, rng: np.random.Generator) -> "Folds":
        """Return the folds that `cv` asks for. A group stays in one fold."""
        if rows.negative.sum() == 1:
            raise InputError(
                "Cross-validation needs at least 2 known negatives. Add more, or pass none."
            )
        is_count = isinstance(cv, int | np.integer)
        folds = cls(_by_index(rows, _drawn(rows, cv, rng))) if is_count else _given(rows, cv)  # type: ignore[arg-type]
        _check(folds, rows.without_columns().with_weight())
        return folds

    def holding(self, rows: Rows) -> Array:
        """Return the fold that holds out each of the `rows`."""
        return self.holder[rows.index]

    def numbers(self, rows: Rows) -> Array:
        """Return the folds that hold out any of the `rows`."""
        return np.setdiff1d(self.holding(rows), [_NO_FOLD])

    def training(self, rows: Rows, fold: int) -> Array:
        """Return which of the `rows` a fold's model may be fitted on."""
        return self.holding(rows) != fold if self.trains is None else self.trains[rows.index, fold]

    def are_scored(self, rows: Rows) -> Array:
        """Return which of the `rows` some fold holds out."""
        return self.holding(rows) != _NO_FOLD

    def scored(self, rows: Rows) -> Rows:
        """Return the rows that some fold holds out, with the design that their scores have."""
        scored = self.are_scored(rows)
        return (rows if scored.all() else rows.take(scored)).sampled(inflation=_INFLATION)


def _by_index(rows: Rows, fold: Array) -> Array:
    """Return the folds of some rows at their places in the whole table."""
    holder = np.full(rows.index.max() + 1, _NO_FOLD, dtype=np.int32)
    holder[rows.index] = fold
    return holder


def _drawn(rows: Rows, cv: int, rng: np.random.Generator) -> Array:
    fold, used = np.full(len(rows), _NO_FOLD), rows.weight > 0
    if cv < 2:
        raise InputError(f"cv must be at least 2, got {cv}.")
    if (n_marked := np.count_nonzero(rows.marked & used)) < cv:
        raise InputError(
            f"cv={cv} needs at least {cv} marked positives, but there are {n_marked} "
            f"(n_samples={len(fold)}, n_features={rows.X.shape[1]}). Lower cv, mark more "
            "positives, or use risk_problem, which does not tune."
        )
    if np.count_nonzero(~rows.marked & used) < 2:
        raise InputError("Cross-validation needs at least 2 unmarked rows. Add unlabeled rows.")
    if rows.sampling.groups is not None:
        return _dealt_groups(rows.sampling.groups, rows.marked, used, cv, rng)
    for stratum in rows.strata():
        fold[stratum] = rng.permutation(len(stratum)) % cv
    return fold


def _dealt_groups(
    groups: Array, marked: Array, used: Array, cv: int, rng: np.random.Generator
) -> Array:
    """Deal the groups out to the folds like cards, those with the most marks first."""
    marks, sizes = np.bincount(groups, marked & used), np.bincount(groups, used)
    if (count := np.count_nonzero(marks)) < cv:
        raise InputError(
            f"cv={cv} needs marked positives in at least {cv} groups, but they lie in {count}. "
            "Lower cv, or pass finer groups."
        )
    return (np.argsort(np.lexsort((rng.random(len(marks)), -sizes, -marks))) % cv)[groups]


def _given(rows: Rows, cv: Splitter | Splits) -> Folds:
    """Score each row in the first split that holds it out. A split with no such row is skipped."""
    fold, groups = np.full(len(rows), _NO_FOLD), rows.sampling.groups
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
    is_plain = _NO_FOLD not in fold and all(
        (train == (fold != k)).all() for k, train in enumerate(trains)
    )
    return Folds(fold, None if is_plain else np.transpose(trains))


def _masks(rows: Rows, cv: Splitter | Splits) -> Iterator[Array]:
    """Yield the masks of the rows that each split trains on and holds out."""
    try:
        groups = () if rows.sampling.groups is None else (rows.sampling.groups,)
        splits = cv.split(rows.X, rows.marked, *groups) if isinstance(cv, Splitter) else cv
        for train, test in splits:
            masks = np.zeros((2, len(rows)), dtype=bool)
            masks[0, train] = masks[1, test] = True
            yield masks
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "cv must be a number of folds, a splitter such as TimeSeriesSplit, or a list of "
            f"(train, test) positions ({error}). A splitter by group needs fit(groups=...)."
        ) from error


def _check(folds: Folds, rows: Rows) -> None:
    kinds = {"marked": rows.marked, "unmarked": rows.unlabeled & ~rows.marked}
    kinds |= {"known negative": rows.negative} if "N" in rows.weights else {}
    for kind, mask in kinds.items():
        if (mask & folds.are_scored(rows)).sum() < 2:
            raise InputError(f"cv holds out fewer than 2 {kind} rows. Hold out more.")
        for fold in folds.numbers(rows):
            if not (mask & folds.training(rows, fold)).any():
                raise InputError(
                    f"Split {fold} of cv has no {kind} row to train on. Use fewer splits, or finer "
                    "groups; or shuffle rows that are sorted by their label."
                )
