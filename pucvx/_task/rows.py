"""The one description of PU rows, from which they are tuned on, evaluated and split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Matrix
from .checks import check_choice
from .labels import class_weights, label_values, positive_label

SAMPLINGS = ("two_sample", "single_sample")


@dataclass(frozen=True, eq=False)
class Rows:
    """Which rows are marked as positive, and what each weighs in the samples "P" and "U".

    A row weighs zero in a sample that it is not in. Metrics need no columns, so `X` may be None.
    `fold` is the cross-validation fold that holds each row out, once folds are drawn.
    Their scores then depend on each other, and a mean of them has `inflation` times the variance.
    """

    marked: Array
    weights: Mapping[str, Array]
    single_sample: bool
    X: Matrix = None
    names: tuple[str, ...] | None = None
    fold: Any = None
    inflation: float = 1.0

    @classmethod
    def of(cls, marked: Array, weight: Array, single_sample: bool, X: Matrix = None) -> "Rows":
        """Return rows that weigh the same in each sample that they are in."""
        weights = {"P": weight * marked, "U": weight * (single_sample | ~marked)}
        return cls(marked, weights, single_sample, X)

    @classmethod
    def read(
        cls,
        y: Any,
        sampling: str,
        pos_label: Any,
        sample_weight: Any,
        X: Matrix = None,
        names: tuple[str, ...] | None = None,
    ) -> "Rows":
        """Check and read the arguments that describe the labels of the matrix `X`."""
        single = check_choice("sampling", sampling, SAMPLINGS) == "single_sample"
        labels, classes = label_values(y, None if X is None else X.shape[0])
        marked = labels == positive_label(classes, pos_label)
        return replace(cls.of(marked, class_weights(sample_weight, marked), single, X), names=names)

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

    def take(self, index: Array) -> "Rows":
        """Return some of the rows."""
        X, fold = (None if part is None else part[index] for part in (self.X, self.fold))
        weights = {name: weight[index] for name, weight in self.weights.items()}
        return replace(self, marked=self.marked[index], weights=weights, X=X, fold=fold)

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
