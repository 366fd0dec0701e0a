"""The one description of PU rows, from which they are tuned on, evaluated and split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Matrix
from .checks import check_choice
from .labels import class_weights, label_values, positive_label, warn_if_shuffled
from .tables.schema import Schema, read_table

SAMPLINGS = ("two_sample", "single_sample")


@dataclass(frozen=True, eq=False)
class Rows:
    """Which rows are marked as positive, and what each weighs in the samples "P" and "U".

    A row weighs zero in a sample that it is not in. Metrics need no columns, so `X`, and the
    `schema` that has read it, may be None.
    `fold` is the cross-validation fold that holds each row out, once folds are drawn.
    Their scores then depend on each other, and a mean of them has `inflation` times the variance.
    Rows with equal `groups` share a fold. Unless each fold trains on all the others, `trains` has
    a column for each that says on which rows; and a row that none holds out has the fold −1.
    """

    marked: Array
    weights: Mapping[str, Array]
    single_sample: bool
    X: Matrix = None
    schema: Any = None
    fold: Any = None
    inflation: float = 1.0
    groups: Any = None
    trains: Any = None

    @classmethod
    def of(
        cls, marked: Array, weight: Array, single_sample: bool, X: Matrix = None, schema: Any = None
    ) -> "Rows":
        """Return rows that weigh the same in each sample that they are in."""
        weights = {"P": weight * marked, "U": weight * (single_sample | ~marked)}
        return cls(marked, weights, single_sample, X, schema)

    @classmethod
    def read(
        cls,
        y: Any,
        sampling: str,
        pos_label: Any,
        sample_weight: Any,
        X: Any = None,
    ) -> "Rows":
        """Check and read a user's training rows `X`, and the arguments about their labels."""
        single = check_choice("sampling", sampling, SAMPLINGS) == "single_sample"
        warn_if_shuffled(X, y)
        schema, X = (None, None) if X is None else read_table("X", X)
        labels, classes = label_values(y, None if X is None else X.shape[0])
        marked = labels == positive_label(classes, pos_label)
        return cls.of(marked, class_weights(sample_weight, marked), single, X, schema)

    def __len__(self) -> int:
        return len(self.marked)

    @cached_property
    def unlabeled(self) -> Array:
        """Which rows make up the unlabeled sample."""
        return self.single_sample | ~self.marked

    @cached_property
    def weight(self) -> Array:
        """The weight of each row where the samples are pooled, as in scaling the columns."""
        return np.where(self.unlabeled, self.weights["U"], self.weights["P"])

    @cached_property
    def on_positive(self) -> Array:
        """The row weights whose inner product with values is their mean over P."""
        return self.weights["P"] / self.weights["P"][self.marked].sum()

    @cached_property
    def on_unlabeled(self) -> Array:
        """The row weights whose inner product with values is their mean over U."""
        return self.weights["U"] / self.weights["U"][self.unlabeled].sum()

    @property
    def marked_share(self) -> float:
        """The share of the unlabeled sample that is known to be positive."""
        return float(self.on_unlabeled @ self.marked)

    @cached_property
    def folds(self) -> Array:
        """The folds that hold out any of these rows."""
        return np.unique(self.fold[self.fold >= 0])

    @property
    def scored(self) -> "Rows":
        """The rows that some fold holds out."""
        return self if self.fold.min() >= 0 else self.take(self.fold >= 0)

    def training(self, fold: int) -> Array:
        """Return which rows a fold's model may be fitted on."""
        return self.fold != fold if self.trains is None else self.trains[:, fold]

    def take(self, index: Array) -> "Rows":
        """Return some of the rows."""
        parts = {name: getattr(self, name) for name in ("marked", "X", "fold", "groups", "trains")}
        parts = {name: part[index] for name, part in parts.items() if part is not None}
        weights = {name: weight[index] for name, weight in self.weights.items()}
        return replace(self, weights=weights, **parts)

    def with_features(self, features: Matrix) -> "Rows":
        """Return the rows with a plain matrix, or None, in place of their columns."""
        schema = None if features is None else Schema(features.shape[1])
        return replace(self, X=features, schema=schema)

    def reweighted(self, factor: Array) -> "Rows":
        """Return the rows with each one's weights multiplied."""
        return replace(self, weights={name: w * factor for name, w in self.weights.items()})

    def means(self, on_p: Array, on_u: Array) -> tuple[Array, Array]:
        """Return ``(E_P[on_p], E_U[on_u])`` and the covariance matrix of the two.

        Under single-sample sampling, a marked row is in both means and correlates them.
        """
        weights, values = np.array([self.on_positive, self.on_unlabeled]), np.array([on_p, on_u])
        means = (weights * values).sum(axis=1)
        influence = weights * (values - means[:, None])
        return means, self.inflation * influence @ influence.T
