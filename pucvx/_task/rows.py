"""The one description of PU rows, from which they are tuned on, evaluated and split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Matrix
from .checks import check_choice
from .errors import InputError
from .labels import (
    class_weights,
    label_values,
    positive_label,
    read_negatives,
    read_propensity,
    warn_if_shuffled,
)
from .tables.schema import Schema, read_table

SAMPLINGS = ("two_sample", "single_sample")


@dataclass(frozen=True, eq=False)
class Rows:
    """Which rows are marked, and what each weighs in the samples "P", "U" and perhaps "N".

    A row weighs zero in a sample that it is not in. Metrics need no columns, so `X`, and the
    `schema` that has read it, may be None.
    `fold` is the cross-validation fold that holds each row out, once folds are drawn.
    Their scores then depend on each other, and a mean of them has `inflation` times the variance.
    Rows with equal `groups` share a fold. Unless each fold trains on all the others, `trains` has
    a column for each that says on which rows; and a row that none holds out has the fold −1.
    If positives were not marked at random, `propensity` is each marked row's chance of that.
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
    propensity: Any = None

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

    def knowing(self, propensity: Any, known_negative: Any) -> "Rows":
        """Check and add what else a user knows about the labels. Either may be None."""
        rows = self
        if known_negative is not None:
            rows = rows.with_negatives(read_negatives(known_negative, self.marked))
            if not rows.weights["U"][~rows.marked].any():
                raise InputError(
                    "known_negative leaves no unlabeled row. Leave some, or if the rows are one "
                    'sample of the population, set sampling="single_sample".'
                )
        if propensity is None:
            return rows
        chance = read_propensity(propensity, self.marked)
        weight = rows.weights["P"] / chance
        weights = {**rows.weights, "P": weight * (rows.weights["P"].sum() / weight.sum())}
        return replace(rows, weights=weights, propensity=chance)

    def with_negatives(self, known: Array) -> "Rows":
        """Return the rows with some as the sample N. They stay in U only if that is all rows."""
        weight = self.weights["U"]
        if not (weight * known).any():
            return self
        moved = {"N": weight * known, "U": weight * (self.single_sample | ~known)}
        return replace(self, weights={**self.weights, **moved})

    def __len__(self) -> int:
        return len(self.marked)

    @cached_property
    def unlabeled(self) -> Array:
        """Which rows make up the unlabeled sample."""
        return self.single_sample | ~(self.marked | self.negative)

    @cached_property
    def negative(self) -> Array:
        """Which rows are known to be negative."""
        return self.weights.get("N", np.zeros(len(self))) > 0

    @property
    def holds_marks_evenly(self) -> bool:
        """Whether U holds the marked rows, and they are a random sample of its positives."""
        return self.single_sample and self.propensity is None

    @cached_property
    def weight(self) -> Array:
        """The weight of each row where the samples are pooled, as in scaling the columns."""
        return np.where(
            self.unlabeled, self.weights["U"], self.weights["P"] + self.weights.get("N", 0)
        )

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
        names = "marked", "X", "fold", "groups", "trains", "propensity"
        parts = {n: part[index] for n in names if (part := getattr(self, n)) is not None}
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
