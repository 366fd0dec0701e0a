"""The one table of PU rows, from which problems are built and models are tuned and measured.

The samples P, U and N are weights on its rows, so a row can be in two of them without a copy.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol, TypeVar, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from .arrays import (
    Array,
    Matrix,
    RowVector,
    TableMatrix,
    is_dask,
    issparse,
    masked_rows,
    read_only,
    stack_rows,
    text_columns,
    to_dense,
)
from .errors import InputError, import_extra
from .estimate import estimate_in
from .labels import (
    check_paired,
    class_weights,
    label_pair,
    label_values,
    positive_label,
    read_groups,
    read_negatives,
    read_propensity,
)
from .names import Names
from .partitions import Partitions
from .sampling import SAMPLINGS, Ledger, Sampling, stated_sampling
from .tables.containers import Label, Table, TableLike, table_in, table_of_matrix
from .tables.schema import Schema, matched, read_partitions, read_table
from .validation import as_numbers, check_choice, check_weights, warn_if_lopsided

#: The kinds of row. The last is only a stratum.
MARKED, UNMARKED, KNOWN_NEGATIVE, _CHECKED = np.arange(4, dtype=np.int8)
_SAMPLES = {"P": "positive", "U": "unlabeled", "N": "negative"}
#: Samples with more entries than this (64 MB) are viewed rather than copied.
_COPY_LIMIT = 2**23

_Values = TypeVar("_Values", bound=Matrix)


class Weighted(NamedTuple):
    """The rows of one sample, and their weights, which sum to one."""

    X: Matrix
    weights: RowVector


class Stack(tuple[Matrix, ...]):
    """The samples of a table that came apart, one for each kind of row. They are not copied."""

    __slots__ = ()


@runtime_checkable
class Verdicts(Protocol):
    """What a table asks of `Checks`, which themselves need all of this folder."""

    @property
    def _sampling(self) -> str | None:
        """The sampling that they were planned with, if they say."""

    def _weighting(
        self, rows: "PUData", labels: Sequence[Hashable], names: Names | None
    ) -> "PUData":
        """Return the rows with the verdicts, and with P weighted into a sample of all positives."""


@dataclass(frozen=True, init=False, eq=False, repr=False)
class PUData:
    """Known positives, and unlabeled rows drawn from the whole population.

    Parameters
    ----------
    positive, unlabeled : data frame, array-like, sparse matrix or Dask array
        One row a case, with the same columns. They are never changed. A sample over 64 MB
        is not copied, so leave it unchanged while it is in use.
    positive_weight, unlabeled_weight : array-like, optional
        Non-negative row weights, normalised to sum to one within each sample.
    negative, negative_weight : optional
        Known negatives and their weights, like the other samples. They must be a random sample of
        all negatives, or be weighted into one.

    Examples
    --------
    >>> PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0]])
    PUData(2 positive, 3 unlabeled, 1 features)
    """

    #: Whether each row is `MARKED`, `UNMARKED` or a `KNOWN_NEGATIVE`.
    kind: RowVector
    #: What each row weighs in the samples "P", "U" and perhaps "N": zero in one that it is not in.
    weights: Mapping[str, RowVector]
    sampling: Sampling
    #: One number a cell. Metrics need no columns, so there may be none.
    columns: Matrix | Stack | Partitions
    schema: Schema
    """How each column was read. Print it."""
    #: The `index` of rows that were taken from a larger table.
    origin: Array | None
    #: Whether these are a user's own rows, and not some that were drawn or weighted since.
    is_as_given = False

    def __init__(
        self,
        positive: TableLike,
        unlabeled: TableLike,
        *,
        positive_weight: ArrayLike | None = None,
        unlabeled_weight: ArrayLike | None = None,
        negative: TableLike | None = None,
        negative_weight: ArrayLike | None = None,
    ) -> None:
        given = {"positive": positive, "unlabeled": unlabeled}
        check_paired(positive=positive, positive_weight=positive_weight)
        check_paired(unlabeled=unlabeled, unlabeled_weight=unlabeled_weight)
        check_paired(negative=negative, negative_weight=negative_weight)
        if negative is not None:
            given["negative"] = negative
        elif negative_weight is not None:
            raise InputError("negative_weight has no rows to weigh. Pass negative too.")
        schema, matrices = _read_samples(given)
        hold = _hold_in_dask if any(map(is_dask, matrices)) else _hold_in_memory
        weights = positive_weight, unlabeled_weight, negative_weight
        samples = list(map(hold, (f"{name}_weight" for name in given), matrices, weights))
        shares = [sample.weights for sample in samples]
        kind = np.concatenate([np.full_like(w, k, dtype=np.int8) for k, w in enumerate(shares)])
        weight = np.concatenate([w * len(w) for w in shares])
        vars(self).update(
            kind=kind,
            weights={name: weight * (kind == k) for k, name in enumerate("PUN"[: len(shares)])},
            sampling=Sampling(single_sample=False),
            columns=Stack(sample.X for sample in samples),
            schema=schema,
            origin=None,
            is_as_given=True,
        )

    @classmethod
    def from_labels(
        cls,
        X: TableLike,
        y: ArrayLike,
        *,
        sampling: str | None = None,
        pos_label: Hashable = None,
        sample_weight: ArrayLike | None = None,
        checks: Verdicts | None = None,
    ) -> "PUData":
        """Split one table into the two samples.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            One row a case.
        y : array-like
            Two values: one marks the known positives, the other every other row.
        sampling : {"two_sample", "single_sample"}
            With "two_sample", positives and a population sample were collected separately, and
            the unlabeled sample is the rows not marked. With "single_sample", the table is one
            population sample in which some positives are marked, and all rows are unlabeled.
            It must be stated, unless the `checks` say it.
        pos_label : optional
            The value that marks positives. Defaults to the greater number; required for text.
        sample_weight : array-like, optional
            Non-negative row weights.
        checks : Checks, optional
            The positives that they found join `positive`, weighted by the inverse of their chances.
            It is then a sample of all positives, however the marks came about.

        Examples
        --------
        >>> PUData.from_labels([[1.0], [2.0], [3.0]], [0, 0, 1], sampling="single_sample")
        PUData(1 positive, 3 unlabeled, 1 features)
        """
        refuse_dask("PUData.from_labels", X, y)
        check_paired(X=X, y=y, sample_weight=sample_weight)
        sampling = stated_sampling(sampling, sampling_of(checks))
        rows = cls.read(y, sampling, pos_label, sample_weight, _own_copy(X))
        if checks is not None:
            rows = checks._weighting(rows, label_pair(y, pos_label), Names.of(X, y))
        return rows.changed(columns=_held(rows.X), is_as_given=True)

    @property
    def positive(self) -> Matrix:
        """The known positives, as one number a cell: a date's days since 1970, a level's code."""
        return _locked(self.samples["P"].X)

    @property
    def positive_weight(self) -> RowVector:
        """The weights of the known positives, which sum to one."""
        return _locked(self.samples["P"].weights)

    @property
    def unlabeled(self) -> Matrix:
        """The unlabeled rows, in the same form."""
        return _locked(self.samples["U"].X)

    @property
    def unlabeled_weight(self) -> RowVector:
        """The weights of the unlabeled rows, which sum to one."""
        return _locked(self.samples["U"].weights)

    @property
    def negative(self) -> Matrix | None:
        """The known negatives, if there are any."""
        return _locked(self.samples["N"].X) if "N" in self.weights else None

    @property
    def negative_weight(self) -> RowVector | None:
        """The weights of the known negatives, which sum to one."""
        return _locked(self.samples["N"].weights) if "N" in self.weights else None

    @property
    def marked(self) -> Array | None:
        """Under single-sample sampling, which unlabeled rows are also the known positives."""
        return read_only(self.is_marked) if self.sampling.single_sample else None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The column names, if the rows came as a data frame."""
        return self.schema.names

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.schema.count

    def __repr__(self) -> str:
        sizes = (f"{X.shape[0]} {_SAMPLES[key]}" for key, (X, _) in self.samples.items())
        return f"PUData({', '.join(sizes)}, {self.n_features} features)"

    # What follows is for the package's own use.

    @classmethod
    def of_fields(cls, **values: object) -> "PUData":
        """Return the table that has these values of its fields, unchecked."""
        data = cls.__new__(cls)
        vars(data).update(values)
        return data

    @classmethod
    def of_marks(cls, marked: Array, weight: Array, single_sample: bool) -> "PUData":
        """Return rows with no columns, of which nothing is known but their marks."""
        return cls.of_fields(
            kind=np.where(marked, MARKED, UNMARKED),
            weights={"P": weight * marked, "U": weight * (single_sample | ~marked)},
            sampling=Sampling(single_sample),
            columns=np.empty((len(marked), 0)),
            schema=Schema(0),
            origin=None,
        )

    @classmethod
    def read(
        cls,
        y: ArrayLike,
        sampling: str,
        pos_label: Hashable,
        sample_weight: ArrayLike | None,
        X: TableLike | None = None,
        text_columns: Sequence[Label] = (),
    ) -> "PUData":
        """Check and read a user's training rows `X`, and the arguments about their labels."""
        single = check_choice("sampling", sampling, SAMPLINGS) == "single_sample"
        labels, classes = label_values(y)
        marked = labels == positive_label(classes, pos_label)
        table: tuple[Schema, Matrix | Partitions] | None = None
        if is_dask(X):
            table = read_partitions("X", X, marked, text_columns)
        elif X is not None:
            table = read_table("X", X, marked, text_columns)
        if is_dask(X) and sample_weight is None:
            weight = np.ones(len(marked), dtype=np.uint8)  # a byte a row, until some are drawn
        else:
            weight = class_weights(sample_weight, marked)
        rows = cls.of_marks(marked, weight, single)
        return rows if table is None else rows.changed(schema=table[0], columns=table[1])

    def knowing(
        self,
        propensity: ArrayLike | None = None,
        known_negative: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> "PUData":
        """Check and add what else a user knows about the rows."""
        rows = self if groups is None else self.sampled(groups=read_groups(groups, len(self)))
        if known_negative is not None:
            rows = rows._with_negatives(read_negatives(known_negative, self.is_marked))
        if propensity is None:
            return rows
        chance = read_propensity(propensity, self.is_marked)
        weight = rows.weights["P"] / chance
        weight *= rows.weights["P"].sum() / weight.sum()
        return rows.with_positives(weight).sampled(propensity=chance)

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def X(self) -> Matrix:
        """The columns, of a table that has them in one matrix in memory."""
        assert not isinstance(self.columns, Stack | Partitions)
        return self.columns

    @property
    def anywhere(self) -> Matrix | Partitions:
        """The columns, of a table that may still be on a cluster."""
        assert not isinstance(self.columns, Stack)
        return self.columns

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
    def is_marked(self) -> Array:
        """Which rows are marked. With any positives that checks have found, they make up P."""
        return self.kind == MARKED

    @cached_property
    def is_unlabeled(self) -> Array:
        """Which rows make up the sample U."""
        return self.sampling.single_sample | (self.kind == UNMARKED)

    @cached_property
    def is_negative(self) -> Array:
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
        if isinstance(self.columns, Stack):
            ends = pairwise(accumulate((X.shape[0] for X in self.columns), initial=0))
            return {
                name: Weighted(X, self.weights[name][start:end] / (end - start))
                for name, X, (start, end) in zip(names, self.columns, ends, strict=True)
            }
        masks = self.is_marked | (self.weights["P"] > 0), self.is_unlabeled, self.is_negative
        return {
            name: Weighted(masked_rows(self.X, mask), self.on(name)[mask])
            for name, mask in zip(names, masks, strict=False)
        }

    @property
    def disjoint_samples(self) -> list[Weighted]:
        """The samples that between them hold each row once."""
        return [self.samples["U"]] if self.sampling.single_sample else [*self.samples.values()]

    @cached_property
    def weight(self) -> Array:
        """The weight of each row where the samples are pooled, as in scaling the columns."""
        labeled = self.weights["P"] + self.weights.get("N", 0)
        return np.where(self.is_unlabeled, self.weights["U"], labeled)

    def on(self, sample: str) -> Array:
        """Return the row weights whose inner product with values is their mean over a sample."""
        return self._normalised[sample]

    @property
    def marked_share(self) -> float:
        """The share of the unlabeled sample that is known to be positive."""
        return float(self.on("U") @ self.is_marked) if self.sampling.single_sample else 0.0

    def changed(self, **values: object) -> "PUData":
        """Return the table with other values of some fields."""
        return self.of_fields(**{f.name: getattr(self, f.name) for f in fields(self)} | values)

    def take(self, index: Array) -> "PUData":
        """Return some of the rows, given by their positions here or by a mask."""
        return self.changed(
            kind=self.kind[index],
            weights={name: weight[index] for name, weight in self.weights.items()},
            sampling=self.sampling.take(index),
            columns=self.X[index],
            origin=self.positions(index),
        )

    def with_positives(self, weights: Array) -> "PUData":
        """Return the rows with other weights in the sample P."""
        return self.changed(weights={**self.weights, "P": weights})

    def with_weight(self) -> "PUData":
        """Return the rows that have a weight."""
        return self if self.weight.all() else self.take(np.flatnonzero(self.weight))

    def joined(self) -> "PUData":
        """Return the rows with their columns in one matrix, which `take` needs."""
        if not isinstance(self.columns, Stack):
            return self
        return self.changed(columns=stack_rows(self.columns))

    def reweighted(self, factor: Array | float) -> "PUData":
        """Return the rows with each one's weights multiplied."""
        return self.changed(weights={name: w * factor for name, w in self.weights.items()})

    def sampled(self, **design: Array | Ledger | float | None) -> "PUData":
        """Return the rows with some fields of their `sampling` changed."""
        return self.changed(sampling=replace(self.sampling, **design))  # type: ignore[arg-type]

    def without_columns(self) -> "PUData":
        """Return the rows with their labels and weights alone."""
        return self.with_features(np.empty((len(self), 0)))

    def with_features(self, features: Matrix | Stack) -> "PUData":
        """Return the rows with a plain matrix in place of their columns."""
        width = (features[0] if isinstance(features, Stack) else features).shape[1]
        return self.changed(columns=features, schema=Schema(width))

    def transformed(self, transform: Callable[[Matrix], Matrix]) -> "PUData":
        """Return the rows with their columns turned into plain features."""
        return self.with_features(self._mapped(transform))

    def read_again(self, schema: Schema, name: str) -> "PUData":
        """Return the rows of the argument `name` as a model's `schema` reads them."""

        def read(X: Matrix) -> Matrix:
            labels = None if isinstance(X, TableMatrix) else self.schema.labels
            table = table_of_matrix(to_dense(X), labels) if labels else X
            return schema.read(table, name, guard=False)

        return self.changed(columns=self._mapped(read), schema=schema)

    @cached_property
    def _normalised(self) -> dict[str, Array]:
        return {name: weight / (weight.sum() or 1.0) for name, weight in self.weights.items()}

    def _mapped(self, function: Callable[[Matrix], Matrix]) -> Matrix | Stack:
        if isinstance(self.columns, Stack):
            return Stack(map(function, self.columns))
        return function(self.X)

    def _with_negatives(self, known: Array) -> "PUData":
        """Return the rows with some as the sample N. They stay in U only if that is all rows."""
        weight = self.weights["U"]
        if not (weight * known).any():
            return self
        unlabeled = weight * (self.sampling.single_sample | ~known)
        if not unlabeled[~self.is_marked].any():
            raise InputError(
                "known_negative leaves no unlabeled row. Leave some, or if the rows are one "
                'sample of the population, set sampling="single_sample".'
            )
        weights = {**self.weights, "U": unlabeled, "N": weight * known}
        return self.changed(kind=np.where(known, KNOWN_NEGATIVE, self.kind), weights=weights)


def sampling_of(checks: Verdicts | None) -> str | None:
    """Return the `sampling` that the argument `checks` was planned with, if it says."""
    if checks is not None and not isinstance(checks, Verdicts):
        raise InputError(
            f"checks must be a Checks, got {type(checks).__name__}. Build one with "
            "audit.record(verdicts) or pucvx.Checks.of(verdicts)."
        )
    return None if checks is None else checks._sampling


def check_prior(train_prior: float, share: float) -> None:
    """Refuse a prior that the marked `share` of the unlabeled sample contradicts."""
    if train_prior < share * (1 - 1e-12):
        origin = ", the value of its Estimate," if estimate_in(train_prior) else ""
        hint = " Or are the labels reversed? Check pos_label." if share > 0.5 else ""
        raise InputError(
            f"train_prior={train_prior:g}{origin} is below the marked share of the rows, "
            f'{share:.4g}. With sampling="single_sample" the prior counts all positives, marked or '
            'not. Raise it, or use sampling="two_sample" if the positives were collected '
            f"separately.{hint}"
        )


def dask_refusal(what: str) -> InputError:
    """Return the error for what would pull Dask arrays into memory, with the alternatives."""
    return InputError(
        f"{what} cannot run on Dask data without collecting it. The estimators take such data, and "
        "so do risk_problem and ratio_problem, as PUData(positive, unlabeled), with a linear or "
        "kernel basis and the native solver. Otherwise, .compute() a sample that fits in memory."
    )


def refuse_dask(what: str, *arrays: object) -> None:
    """Raise `dask_refusal` if any of `arrays` is a Dask collection."""
    if any(map(is_dask, arrays)):
        raise dask_refusal(what)


def _read_samples(given: dict[str, TableLike]) -> tuple[Schema, Sequence[Matrix]]:
    """Return one schema for all samples, and the samples as it reads them."""
    tables = {name: table for name, X in given.items() if (table := table_in(name, X))}
    if len(tables) < len(given):  # then a table, if there is one, says what the columns are
        first = next(iter(tables), "positive")
        schema, matrix = read_table(first, given[first])
        read = partial(schema.read, reader=first, guard=False)
        return schema, [matrix if name == first else read(X, name) for name, X in given.items()]
    whole = P = tables.pop("positive")
    ends = [0, P.shape[0]]
    for name, table in tables.items():
        if P.labels and table.labels and P.shape[1] < table.shape[1]:
            matched(P, table.labels, table.shape[1], "positive", name)  # it names what is lacking
        whole = whole.above(matched(table, P.labels, P.shape[1], name, "positive"))
        ends.append(whole.shape[0])
    schema, matrix = read_table(" and ".join(given), whole, np.arange(ends[-1]) < ends[1])
    return schema, [matrix[start:end] for start, end in pairwise(ends)]


def _own_copy(X: TableLike) -> TableLike | Table:
    """Return a table whose cells the user cannot change. `_held` copies a matrix."""
    table = table_in("X", X)
    return X if table is None else table.rows(np.arange(table.n_rows))


def _hold_in_memory(name: str, X: Matrix, weight: ArrayLike | None) -> Weighted:
    weight = None if weight is None else as_numbers(name, weight)
    warn_if_lopsided(name, weights := check_weights(name, weight, X.shape[0]))
    return Weighted(_held(X), weights)


def _hold_in_dask(name: str, X: Matrix, weight: ArrayLike | None) -> Weighted:
    da = import_extra("dask.array", "dask")
    if issparse(X):
        raise InputError("A sparse sample cannot be paired with a Dask one. Pass both one way.")
    lazy = X if is_dask(X) else da.from_array(X, chunks=("auto", -1))
    n_rows = lazy.shape[0]
    chunks = lazy.chunks[:1]
    if weight is None:
        return Weighted(lazy, da.full(n_rows, 1 / n_rows, chunks=chunks))
    return Weighted(lazy, da.asarray(check_weights(name, weight, n_rows)).rechunk(chunks))


def _held(X: Matrix) -> Matrix:
    if issparse(X):
        return X.copy() if X.nnz <= _COPY_LIMIT else X
    if isinstance(X, TableMatrix) and X.source:  # its numbers are our own already
        return X
    if X.size <= _COPY_LIMIT or not X.flags.forc:
        X = np.array(X, order="C")
    return read_only(X)


def _locked(values: _Values) -> _Values:
    """Return a view through which a user cannot change the table."""
    if isinstance(values, np.ndarray) and not text_columns(values):
        return cast(_Values, read_only(values))
    return values
