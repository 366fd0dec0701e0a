"""Which rows tuning looks at, and which fold holds each one out."""

from collections.abc import Callable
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
    is_count = isinstance(cv, int | np.integer)
    fold = _drawn_folds(rows, cv, rng) if is_count else _given_folds(rows, cv)
    rows = replace(rows, fold=fold, inflation=_INFLATION)
    return rows if rows.weight.all() else rows.take(np.flatnonzero(rows.weight))


def thinned(rows: Rows, most: int, rng: np.random.Generator) -> Callable[[Rows], Rows]:
    """Draw at `most` so many marked rows and so many others.

    Return what takes them from `rows`, however reweighted, with weights that stand for all.
    """
    groups = [np.flatnonzero(rows.marked), np.flatnonzero(~rows.marked)]
    if max(map(len, groups)) <= most:
        return lambda rows: rows
    kept = [rng.choice(group, min(most, len(group)), replace=False) for group in groups]
    index, weight = np.sort(np.concatenate(kept)), rows.weight
    scale = [
        weight[all_].sum() / weight[some].sum() for all_, some in zip(groups, kept, strict=True)
    ]
    return lambda rows: rows.take(index).reweighted(np.where(rows.marked[index], *scale))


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
    for group in (marked, others):
        fold[group] = rng.permutation(len(group)) % cv
    return fold


def _given_folds(rows: Rows, cv: Any) -> Array:
    fold, used = np.full(len(rows), -1), rows.weight > 0
    try:
        splits = cv.split(rows.X, rows.marked) if hasattr(cv, "get_n_splits") else cv
        for number, (train, test) in enumerate(splits):
            fresh, fold[test] = (fold[test] < 0).all(), number
            if not fresh or not np.array_equal(np.sort(train), np.flatnonzero(fold != number)):
                raise ValueError("a split holds a row out twice, or does not train on the rest")
        if fold.min() < 0 or any(len(set(fold[g & used])) < 2 for g in (rows.marked, ~rows.marked)):
            raise ValueError("a row is never held out, or a split has one class to train on")
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "cv must be a number of folds, a splitter such as StratifiedKFold, or a list of "
            f"(train, test) indices that holds out each row once ({error}). For groups, pass "
            "list(splitter.split(X, y, groups))."
        ) from error
    return fold
