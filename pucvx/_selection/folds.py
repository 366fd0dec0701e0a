"""Which rows tuning looks at, and which fold holds each one out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._task.arrays import Array
from .._task.errors import InputError
from .._task.rows import Rows

#: Each row's score comes from a model that the other scored rows have shaped, so cross-validated
#: means vary more than those of independent rows, by a factor between 1 and about 2. This one was
#: measured on real tables, on other seeds than the benchmark's.
_INFLATION = 1.6


def with_folds(rows: Rows, cv: Any, rng: np.random.Generator) -> Rows:
    """Assign folds, and drop the rows that have no weight."""
    if rows.negative.sum() == 1:
        raise InputError(
            "Cross-validation needs at least 2 known negatives. Add more, or pass none."
        )
    if isinstance(cv, int | np.integer):
        rows = replace(rows, fold=_drawn_folds(rows, cv, rng))
    else:
        rows = _with_splits(rows, cv)
    rows = replace(rows, inflation=_INFLATION)
    rows = rows if rows.weight.all() else rows.take(np.flatnonzero(rows.weight))
    _check_folds(rows)
    return rows


def thinned(rows: Rows, most: int, rng: np.random.Generator) -> Callable[[Rows], Rows]:
    """Draw at `most` so many marked rows, known negatives and others.

    Return what takes them from `rows`, however reweighted, with weights that stand for all.
    """
    kind = _kinds(rows)
    groups = [np.flatnonzero(kind == each) for each in range(kind.max() + 1)]
    if max(map(len, groups)) <= most:
        return lambda rows: rows
    kept = [rng.choice(group, min(most, len(group)), replace=False) for group in groups]
    index, weight = np.sort(np.concatenate(kept)), rows.weight
    whole, drawn = np.bincount(kind, weight), np.bincount(kind[index], weight[index])
    scale = whole[kind[index]] / drawn[kind[index]]
    return lambda rows: rows.take(index).reweighted(scale)


def evenly(rows: Rows) -> Rows:
    """Return at most so many rows as it takes to see the quantiles and levels of their columns."""
    return (
        rows if len(rows) <= 20_000 else rows.take(np.linspace(0, len(rows) - 1, 20_000, dtype=int))
    )


def _kinds(rows: Rows) -> Array:
    """Return 0 for each marked row, 2 for a known negative, and 1 for any other."""
    return 1 - rows.marked + rows.negative


def _drawn_folds(rows: Rows, cv: Any, rng: np.random.Generator) -> Array:
    fold, used = np.full(len(rows), -1), rows.weight > 0
    if cv < 2:
        raise InputError(f"cv must be at least 2, got {cv}.")
    marked, others = np.flatnonzero(rows.marked & used), np.flatnonzero(~rows.marked & used)
    if len(marked) < cv:
        raise InputError(
            f"cv={cv} needs at least {cv} marked positives, but there are {len(marked)} "
            f"(n_samples={len(fold)}, n_features={rows.X.shape[1]}). Lower cv, mark more "
            "positives, or use risk_problem, which does not tune."
        )
    if len(others) < 2:
        raise InputError("Cross-validation needs at least 2 unmarked rows. Add unlabeled rows.")
    if rows.groups is not None:
        return _dealt_groups(rows.groups, rows.marked, used, cv, rng)
    for kind in range(3):
        group = np.flatnonzero(used & (_kinds(rows) == kind))
        fold[group] = rng.permutation(len(group)) % cv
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


def _with_splits(rows: Rows, cv: Any) -> Rows:
    """Score each row in the first split that holds it out. A split with no such row is skipped."""
    fold = np.full(len(rows), -1)
    trains: list[Array] = []
    for number, (train, test) in enumerate(_splits(rows, cv)):
        owners = np.arange(len(rows)) if rows.groups is None else rows.groups
        if np.isin(owners[test], owners[train]).any():
            what = "a row" if rows.groups is None else "one of the groups"
            raise InputError(
                f"Split {number} of cv trains on {what} that it also holds out. Pass splits that "
                "keep the two apart, such as those of GroupKFold, or a number of folds."
            )
        if (fresh := test & (fold < 0)).any():
            fold[fresh] = len(trains)
            trains.append(train)
    is_plain = fold.min() >= 0 and all(
        (train == (fold != k)).all() for k, train in enumerate(trains)
    )
    return replace(rows, fold=fold, trains=None if is_plain else np.transpose(trains))


def _splits(rows: Rows, cv: Any) -> Iterator[Array]:
    """Yield the masks of the rows that each split trains on and holds out."""
    try:
        groups = () if rows.groups is None else (rows.groups,)
        splits = cv.split(rows.X, rows.marked, *groups) if hasattr(cv, "get_n_splits") else cv
        for train, test in splits:
            masks = np.zeros((2, len(rows)), dtype=bool)
            masks[0, train] = masks[1, test] = True
            yield masks
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "cv must be a number of folds, a splitter such as TimeSeriesSplit, or a list of "
            f"(train, test) positions ({error}). A splitter by group needs fit(groups=...)."
        ) from error


def _check_folds(rows: Rows) -> None:
    kinds = {"marked": rows.marked, "unmarked": rows.unlabeled & ~rows.marked}
    kinds |= {"known negative": rows.negative} if "N" in rows.weights else {}
    for kind, mask in kinds.items():
        if (mask & (rows.fold >= 0)).sum() < 2:
            raise InputError(f"cv holds out fewer than 2 {kind} rows. Hold out more.")
        for fold in rows.folds:
            if not (mask & rows.training(fold)).any():
                raise InputError(
                    f"Split {fold} of cv has no {kind} row to train on. Use fewer splits, or finer "
                    "groups; or shuffle rows that are sorted by their label."
                )
