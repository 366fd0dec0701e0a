"""Which rows of a table are tuned on, validated on and fitted on.

Tuning solves many programs, and so takes a small sample of a large table. The chosen setting is
scored on a larger one. Each sample is weighted so that every kind of row keeps its total weight.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data.arrays import Array
from ..data.samples import MARKED, UNMARKED, PUData
from ..data.sampling import Sampling
from .folds import CV, Folds, copies_as_groups

#: So many rows of each kind are tuned on.
_TUNING_ROWS = 4000
#: So many rows of each kind are scored for the chosen setting.
_VALIDATION_ROWS = 25_000
#: Beside many marks, so many other rows for each are enough.
ROWS_A_MARK = 4
#: So many rows are enough to see the quantiles and the levels of their columns.
_SURVEYED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Split:
    """All `rows` and their `folds`, the `sample` to tune on, and the draw to validate on."""

    rows: PUData
    folds: Folds
    sample: PUData
    validating: "Draw"

    @classmethod
    def of(
        cls,
        rows: PUData,
        cv: CV,
        rng: np.random.Generator,
        table: PUData | None = None,
        kept: Folds | None = None,
    ) -> "Split":
        """Draw the folds, drop the rows that have no weight, and draw the parts of a big table.

        If the `rows` stand for a larger `table`, a user's own splits go by the positions there.
        Folds may also be `kept` from an earlier fit.
        """
        if isinstance(cv, int | np.integer):
            table = rows = copies_as_groups(rows, int(cv))
        folds = kept or Folds.of(table or rows, cv, rng)
        rows = rows.with_weight()
        sample = Draw.of(rows, _TUNING_ROWS, rng).taken_from(rows)
        return cls(rows, folds, sample, Draw.of(rows, _VALIDATION_ROWS, rng.spawn(1)[0]))

    @cached_property
    def validation(self) -> PUData:
        """The rows on whose held-out outputs the chosen model is judged."""
        return self.folds.scored(self.validating.taken_from(self.rows))

    @property
    def sample_suffices(self) -> bool:
        """Whether models of the `sample` are about as good as those of the `validation` rows.

        Where marks are few, nearly all the noise is theirs, and more of the other rows add little.
        """
        n_marks = self.sample.is_marked.sum()
        has_every_mark = n_marks == self.rows.is_marked.sum()
        has_every_fold = len(self.folds.numbers(self.sample)) == len(self.folds.numbers(self.rows))
        return has_every_mark and has_every_fold and len(self.sample) >= (1 + ROWS_A_MARK) * n_marks

    def scorers(self, rows: PUData) -> Array:
        """Return for each of the `rows` which of the tuned folds' models held it out."""
        tuned = self.folds.numbers(self.sample)
        # Any model may score a fold that the sample lacks, or the rows that no fold holds out.
        return np.searchsorted(tuned, self.folds.holding(rows)) % len(tuned)

    def mapped(self, change: Callable[[PUData], PUData]) -> "Split":
        """Return the split of the same rows, weighted or read in another way."""
        rows = change(self.rows)
        sample = rows if self.sample is self.rows else change(self.sample)
        return replace(self, rows=rows, sample=sample)

    def within(self, most: int, rng: np.random.Generator) -> "Split":
        """Return the split of at `most` so many rows of each kind, which stand for all."""
        if (rows := Draw.of(self.rows, most, rng).taken_from(self.rows)) is self.rows:
            return self
        return replace(self, rows=rows, validating=Draw.of(rows, _VALIDATION_ROWS, rng))

    def tuned_on(self, least: int, for_a_mark: int, rng: np.random.Generator) -> "Split":
        """Return the split whose sample has so many other rows for a mark, or at `least` some."""
        most = max(least, for_a_mark * int(self.sample.is_marked.sum()))
        return replace(self, sample=Draw.of(self.sample, most, rng).taken_from(self.sample))

    def drawn(self, fold: int | None, rng: np.random.Generator) -> PUData:
        """Return the rows that a fold may train on, of a fresh draw as large as `validation`."""
        rows = Draw.of(self.rows, _VALIDATION_ROWS, rng).taken_from(self.rows)
        return rows if fold is None else rows.take(self.folds.training(rows, fold))


@dataclass(frozen=True, eq=False)
class Draw:
    """The rows that were drawn from each kind.

    Attributes
    ----------
    index : ndarray of int or None
        Their ascending positions in the user's table, or None if all rows were kept.
    factor : ndarray or float
        What the weights of each are multiplied by, so that its kind keeps its total weight.
    stands_for : ndarray or float
        The number of rows that each represents. With equal weights, that is the `factor`.
    """

    index: Array | None = None
    factor: Array | float = 1.0
    stands_for: Array | float = 1.0

    @classmethod
    def of(
        cls, rows: PUData, most: int, rng: np.random.Generator, checked: Array | None = None
    ) -> "Draw":
        """Draw at `most` so many rows of each kind. `checked` is as for `PUData.strata`."""
        strata = rows.strata(checked)
        if max(map(len, strata)) <= most:
            return cls()
        drawn = [rng.choice(each, min(most, len(each)), replace=False) for each in strata]
        pairs = list(zip(strata, drawn, strict=True))
        counts = [*map(len, drawn)]
        factor = np.repeat([rows.weight[a].sum() / rows.weight[b].sum() for a, b in pairs], counts)
        stands_for = np.repeat([len(a) / len(b) for a, b in pairs], counts)
        index = rows.positions(np.concatenate(drawn))
        order = np.argsort(index)
        return cls(index[order], factor[order], stands_for[order])

    def taken_from(self, rows: PUData) -> PUData:
        """Return those of the `rows` that were drawn, however they have been weighted since."""
        if self.index is None:
            return rows
        rows = rows.take(np.isin(rows.index, self.index) & (rows.weight > 0))
        factor = np.asarray(self.factor)[np.searchsorted(self.index, rows.index)]
        rows = rows.reweighted(factor)
        if (ledger := rows.sampling.ledger) is None:
            return rows
        return rows.sampled(ledger=ledger.standing_for(factor))


def evenly(rows: PUData, most: int = _SURVEYED_ROWS) -> PUData:
    """Return at `most` so many rows, at even steps through the table."""
    if len(rows) <= most:
        return rows
    return rows.take(np.linspace(0, len(rows) - 1, most, dtype=int))


def balanced(rows: PUData) -> PUData:
    """Return one table that is half P and half the rest of U.

    There the PU risk at a prior of 1/2 is logistic regression, and its output is log(pos/rest).
    """
    positive = rows.is_marked | (rows.on("P") > 0)
    rest = ~positive * rows.on("U")
    weights = {"P": rows.on("P"), "U": rows.on("P") + rest / rest.sum()}
    kind = np.where(positive, MARKED, UNMARKED)
    return rows.changed(kind=kind, weights=weights, sampling=Sampling(single_sample=True))
