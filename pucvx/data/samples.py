"""The one table of PU rows, from which problems are built and models are tuned and measured."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Matrix, RowVector, is_dask, stack_rows, to_dense
from .arrays_table_matrix import TableMatrix
from .errors import InputError
from .labels import (
    class_weights,
    label_values,
    positive_label,
    read_groups,
    read_negatives,
    read_propensity,
)
from .sampling import SAMPLINGS, Sampling
from .sampling_ledger import Ledger
from .tables.containers import Label, TableLike, table_of_matrix
from .tables.schema import Schema, read_partitions, read_table
from .validation_checks import check_choice

#: The kinds of row. The last is only a stratum.
MARKED, UNMARKED, KNOWN_NEGATIVE, _CHECKED = np.arange(4, dtype=np.int8)


class Weighted(NamedTuple):
    """The rows of one sample, and their weights, which sum to one."""

    X: Matrix
    weights: RowVector


class Stack(tuple[Matrix, ...]):
    """The samples of a table that came apart, one for each kind of row. They are not copied."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class Rows:
    """A table of rows, and what each weighs in the samples "P", "U" and perhaps "N".

    Attributes
    ----------
    kind : ndarray of int
        Whether each row is `MARKED`, `UNMARKED` or a `KNOWN_NEGATIVE`.
    weights : mapping
        One weight a row for each sample. A row weighs zero in a sample that it is not in.
    sampling : Sampling
        How the rows were drawn.
    X, schema
        One number a cell, and what has read them. Metrics need no columns, so `X` may be None.
    origin : ndarray of int or None
        The `index` of rows that were taken from a larger table.
    """

    kind: RowVector
    weights: Mapping[str, RowVector]
    sampling: Sampling
    X: Matrix = None
    schema: Schema = Schema(0)  # noqa: RUF009 - it is frozen
    origin: Array | None = None

    @classmethod
    def of(cls, kind: RowVector, weight: RowVector, sampling: Sampling) -> "Rows":
        """Return rows that weigh the same in each sample that they are in."""
        in_unlabeled = sampling.single_sample | (kind == UNMARKED)
        return cls(kind, {"P": weight * (kind == MARKED), "U": weight * in_unlabeled}, sampling)

    @classmethod
    def of_marks(cls, marked: Array, weight: Array, single_sample: bool) -> "Rows":
        """Return rows of which nothing is known but their marks."""
        return cls.of(np.where(marked, MARKED, UNMARKED), weight, Sampling(single_sample))

    @classmethod
    def of_samples(cls, samples: Sequence[Weighted], schema: Schema) -> "Rows":
        """Return the rows of P, then those of U, and then any of N. Dask arrays stay lazy."""
        parts = [sample.weights for sample in samples]
        kind = np.concatenate([np.full_like(w, k, dtype=np.int8) for k, w in enumerate(parts)])
        weight = np.concatenate([w * len(w) for w in parts])
        weights = {name: weight * (kind == k) for k, name in enumerate("PUN"[: len(parts)])}
        return cls(kind, weights, Sampling(False), Stack(each.X for each in samples), schema)

    @classmethod
    def read(
        cls,
        y: ArrayLike,
        sampling: str,
        pos_label: Hashable,
        sample_weight: ArrayLike | None,
        X: TableLike | None = None,
        text_columns: Sequence[Label] = (),
    ) -> "Rows":
        """Check and read a user's training rows `X`, and the arguments about their labels."""
        single = check_choice("sampling", sampling, SAMPLINGS) == "single_sample"
        labels, classes = label_values(y)
        marked = labels == positive_label(classes, pos_label)
        read = read_partitions if is_dask(X) else read_table
        schema, matrix = (Schema(0), None) if X is None else read("X", X, marked, text_columns)
        if is_dask(X) and sample_weight is None:
            weight = np.ones(len(marked), dtype=np.uint8)  # a byte a row, until some are drawn
        else:
            weight = class_weights(sample_weight, marked)
        return replace(cls.of_marks(marked, weight, single), X=matrix, schema=schema)

    def knowing(
        self,
        propensity: ArrayLike | None = None,
        known_negative: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> "Rows":
        """Check and add what else a user knows about the rows."""
        rows = self if groups is None else self.sampled(groups=read_groups(groups, len(self)))
        if known_negative is not None:
            rows = rows._with_negatives(read_negatives(known_negative, self.marked))
        if propensity is None:
            return rows
        chance = read_propensity(propensity, self.marked)
        weight = rows.weights["P"] / chance
        weights = {**rows.weights, "P": weight * (rows.weights["P"].sum() / weight.sum())}
        return replace(rows, weights=weights).sampled(propensity=chance)

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def index(self) -> Array:
        """Each row's position in the user's table, which it keeps in every subset."""
        return np.arange(len(self)) if self.origin is None else self.origin

    def positions(self, some: Array) -> Array:
        """Return the `index` of some rows, given by their positions here or by a mask."""
        if self.origin is not None:
            return self.origin[some]
        return np.flatnonzero(some) if some.dtype == bool else some

    @cached_property
    def marked(self) -> Array:
        """Which rows are marked. With any positives that checks have found, they make up P."""
        return self.kind == MARKED

    @cached_property
    def unlabeled(self) -> Array:
        """Which rows make up the sample U."""
        return self.sampling.single_sample | (self.kind == UNMARKED)

    @cached_property
    def negative(self) -> Array:
        """Which rows make up the sample N."""
        return self.kind == KNOWN_NEGATIVE

    @property
    def ledger(self) -> Ledger:
        """The ledger of rows that are known to have checks."""
        assert self.sampling.ledger is not None
        return self.sampling.ledger

    def strata(self, checked: Array | None = None) -> list[Array]:
        """Return the positions of the rows of each kind that have a weight.

        Checked rows count as a kind of their own. Their verdicts play no part, so that no row's
        fold says anything of its label. Rows with no ledger yet are told which are `checked`.
        """
        checked = checked if self.sampling.ledger is None else self.ledger.checked
        kind = self.kind if checked is None else np.where(checked, _CHECKED, self.kind)
        used = self.weight > 0
        return [np.flatnonzero(used & (kind == each)) for each in np.unique(kind[used])]

    @cached_property
    def samples(self) -> dict[str, Weighted]:
        """The samples "P", "U" and perhaps "N", each with its own columns and weights."""
        names = [name for name in "PUN" if name in self.weights]
        if isinstance(self.X, Stack):
            ends = pairwise(accumulate((X.shape[0] for X in self.X), initial=0))
            return {
                name: Weighted(X, self.weights[name][start:end] / (end - start))
                for name, X, (start, end) in zip(names, self.X, ends, strict=True)
            }
        masks = self.marked | (self.weights["P"] > 0), self.unlabeled, self.negative
        return {
            name: Weighted(self.X if mask.all() else self.X[mask], self.on(name)[mask])
            for name, mask in zip(names, masks, strict=False)
        }

    @property
    def disjoint_samples(self) -> list[Weighted]:
        """The samples that between them hold each row once."""
        return [self.samples["U"]] if self.sampling.single_sample else [*self.samples.values()]

    @cached_property
    def weight(self) -> Array:
        """The weight of each row where the samples are pooled, as in scaling the columns."""
        return np.where(
            self.unlabeled, self.weights["U"], self.weights["P"] + self.weights.get("N", 0)
        )

    def on(self, sample: str) -> Array:
        """Return the row weights whose inner product with values is their mean over a sample."""
        return self._normalised[sample]

    @property
    def marked_share(self) -> float:
        """The share of the unlabeled sample that is known to be positive."""
        return float(self.on("U") @ self.marked) if self.sampling.single_sample else 0.0

    def take(self, index: Array) -> "Rows":
        """Return some of the rows, given by their positions here or by a mask."""
        return Rows(
            self.kind[index],
            {name: weight[index] for name, weight in self.weights.items()},
            self.sampling.take(index),
            None if self.X is None else self.X[index],
            self.schema,
            origin=self.positions(index),
        )

    def with_weight(self) -> "Rows":
        """Return the rows that have a weight."""
        return self if self.weight.all() else self.take(np.flatnonzero(self.weight))

    def joined(self) -> "Rows":
        """Return the rows with their columns in one matrix, which `take` needs."""
        return replace(self, X=stack_rows(self.X)) if isinstance(self.X, Stack) else self

    def reweighted(self, factor: Array | float) -> "Rows":
        """Return the rows with each one's weights multiplied."""
        return replace(self, weights={name: w * factor for name, w in self.weights.items()})

    def sampled(self, **design: Array | Ledger | float | None) -> "Rows":
        """Return the rows with some fields of their `sampling` changed."""
        return replace(self, sampling=replace(self.sampling, **design))  # type: ignore[arg-type]

    def without_columns(self) -> "Rows":
        """Return the rows with their labels and weights alone."""
        return replace(self, X=None, schema=Schema(0))

    def with_features(self, features: Matrix) -> "Rows":
        """Return the rows with a plain matrix in place of their columns."""
        width = (features[0] if isinstance(features, Stack) else features).shape[1]
        return replace(self, X=features, schema=Schema(width))

    def transformed(self, transform: Callable[[Matrix], Matrix]) -> "Rows":
        """Return the rows with their columns turned into plain features."""
        return self.with_features(self._mapped(transform))

    def read_again(self, schema: Schema, name: str) -> "Rows":
        """Return the rows of the argument `name` as a model's `schema` reads them."""

        def read(X: Matrix) -> Matrix:
            if self.schema.labels and not isinstance(X, TableMatrix):
                X = table_of_matrix(to_dense(X), self.schema.labels)
            return schema.read(X, name, guard=False)

        return replace(self, X=self._mapped(read), schema=schema)

    @cached_property
    def _normalised(self) -> dict[str, Array]:
        return {name: weight / (weight.sum() or 1.0) for name, weight in self.weights.items()}

    def _mapped(self, function: Callable[[Matrix], Matrix]) -> Matrix:
        return Stack(map(function, self.X)) if isinstance(self.X, Stack) else function(self.X)

    def _with_negatives(self, known: Array) -> "Rows":
        """Return the rows with some as the sample N. They stay in U only if that is all rows."""
        weight = self.weights["U"]
        if not (weight * known).any():
            return self
        unlabeled = weight * (self.sampling.single_sample | ~known)
        if not unlabeled[~self.marked].any():
            raise InputError(
                "known_negative leaves no unlabeled row. Leave some, or if the rows are one "
                'sample of the population, set sampling="single_sample".'
            )
        kind = np.where(known, KNOWN_NEGATIVE, self.kind)
        return replace(
            self, kind=kind, weights={**self.weights, "U": unlabeled, "N": weight * known}
        )
