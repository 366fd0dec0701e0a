"""PU data as one table of rows, which is how it is split into folds and evaluated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._task.arrays import Array, Matrix, stack_rows
from .._task.checks import check_choice, check_type
from .._task.data import SAMPLINGS, PUData, refuse_dask
from .._task.errors import InputError
from .._task.labels import class_weights, label_values, positive_label

#: Tuning looks at no more marked rows than this, and no more of the others.
_TUNING_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Labels:
    """Which rows are marked as positive, their weights, and how they were sampled."""

    marked: Array
    weight: Array
    single_sample: bool

    @classmethod
    def read(cls, y: Any, sampling: str, pos_label: Any, sample_weight: Any) -> "Labels":
        """Check and read the arguments that describe labels."""
        single = check_choice("sampling", sampling, SAMPLINGS) == "single_sample"
        labels, classes = label_values(y)
        marked = labels == positive_label(classes, pos_label)
        return cls(marked, class_weights(sample_weight, marked), single)

    @cached_property
    def unlabeled(self) -> Array:
        """Which rows make up the unlabeled sample."""
        return self.single_sample | ~self.marked

    @cached_property
    def on_positive(self) -> Array:
        """The row weights whose inner product with values is their mean over P."""
        return self.weight * self.marked / self.weight[self.marked].sum()

    @cached_property
    def on_unlabeled(self) -> Array:
        """The row weights whose inner product with values is their mean over U."""
        return self.weight * self.unlabeled / self.weight[self.unlabeled].sum()

    @property
    def marked_share(self) -> float:
        """The share of the unlabeled sample that is known to be positive."""
        return float(self.on_unlabeled @ self.marked)

    def take(self, index: Array) -> "Labels":
        """Return the labels of some rows."""
        return replace(self, marked=self.marked[index], weight=self.weight[index])

    def reweighted(self, factor: Array) -> "Labels":
        """Return the labels with each row's weight multiplied."""
        return replace(self, weight=self.weight * factor)

    def means(self, on_p: Array, on_u: Array) -> tuple[Array, Array]:
        """Return ``(E_P[on_p], E_U[on_u])`` and the covariance matrix of the two.

        Under single-sample sampling, a marked row is in both means and correlates them.
        """
        weights, values = np.array([self.on_positive, self.on_unlabeled]), np.array([on_p, on_u])
        means = (weights * values).sum(axis=1)
        influence = weights * (values - means[:, None])
        return means, influence @ influence.T

    def split(self, X: Matrix, rows: Array | bool = True) -> PUData:
        """Return the chosen `rows` of `X` as two samples."""
        p, u = self.marked & rows, self.unlabeled & rows
        return PUData(
            X[p],
            X if u.all() else X[u],
            positive_weight=self.weight[p],
            unlabeled_weight=self.weight[u],
        )


@dataclass(frozen=True, eq=False)
class Table:
    """Rows with their labels, and the cross-validation fold that holds each row out."""

    X: Matrix
    labels: Labels
    fold: Array
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, X: Matrix, labels: Labels, cv: Any, rng: np.random.Generator) -> "Table":
        """Assign folds, and drop the rows that have no weight."""
        table = cls(X, labels, _folds(X, labels, cv, rng))
        return table if labels.weight.all() else table.take(np.flatnonzero(labels.weight))

    @classmethod
    def from_data(cls, data: PUData, cv: Any, rng: np.random.Generator) -> "Table":
        """Join the two samples of `data`."""
        check_type("data", data, PUData)
        refuse_dask("Estimating a prior", data.positive)
        if data.marked is not None:
            return cls.of(data.unlabeled, Labels(data.marked, data.unlabeled_weight, True), cv, rng)
        weights = [w * len(w) for w in (data.positive_weight, data.unlabeled_weight)]
        marked = np.repeat([True, False], [len(w) for w in weights])
        labels = Labels(marked, np.concatenate(weights), False)
        return cls.of(stack_rows([data.positive, data.unlabeled]), labels, cv, rng)

    def take(self, index: Array) -> "Table":
        """Return the table of some rows."""
        return Table(self.X[index], self.labels.take(index), self.fold[index], self.names)

    def thinned(self, rng: np.random.Generator) -> "Table":
        """Return the rows to tune on: few enough, and weighted to stand for all."""
        marked = self.labels.marked
        groups = [np.flatnonzero(marked), np.flatnonzero(~marked)]
        if max(map(len, groups)) <= _TUNING_ROWS:
            return self
        kept = [rng.choice(group, min(_TUNING_ROWS, len(group)), replace=False) for group in groups]
        table = self.take(np.sort(np.concatenate(kept)))
        weight = self.labels.weight
        scale = [
            weight[all_].sum() / weight[some].sum() for all_, some in zip(groups, kept, strict=True)
        ]
        return replace(table, labels=table.labels.reweighted(np.where(table.labels.marked, *scale)))


def _folds(X: Matrix, labels: Labels, cv: Any, rng: np.random.Generator) -> Array:
    fold, used = np.full(len(labels.marked), -1), labels.weight > 0
    if not isinstance(cv, int | np.integer):
        return _given_folds(X, labels, cv)
    if cv < 2:
        raise InputError(f"cv must be at least 2, got {cv}.")
    marked, others = np.flatnonzero(labels.marked & used), np.flatnonzero(~labels.marked & used)
    if len(marked) < cv:
        raise InputError(
            f"cv={cv} needs at least {cv} marked positives, but there are {len(marked)} "
            f"(n_samples={len(fold)}, n_features={X.shape[1]}). Lower cv, mark more positives, "
            "or use risk_problem, which does not tune."
        )
    if len(others) < 2:
        raise InputError("Cross-validation needs at least 2 unmarked rows. Add unlabeled rows.")
    for group in (marked, others):
        fold[group] = rng.permutation(len(group)) % cv
    return fold


def _given_folds(X: Matrix, labels: Labels, cv: Any) -> Array:
    fold, used = np.full(len(labels.marked), -1), labels.weight > 0
    try:
        splits = cv.split(X, labels.marked) if hasattr(cv, "get_n_splits") else cv
        for number, (train, test) in enumerate(splits):
            fresh, fold[test] = (fold[test] < 0).all(), number
            if not fresh or not np.array_equal(np.sort(train), np.flatnonzero(fold != number)):
                raise ValueError("a split holds a row out twice, or does not train on the rest")
        if fold.min() < 0 or any(
            len(set(fold[g & used])) < 2 for g in (labels.marked, ~labels.marked)
        ):
            raise ValueError("a row is never held out, or a split has one class to train on")
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "cv must be a number of folds, a splitter such as StratifiedKFold, or a list of "
            f"(train, test) indices that holds out each row once ({error}). For groups, pass "
            "list(splitter.split(X, y, groups))."
        ) from error
    return fold
