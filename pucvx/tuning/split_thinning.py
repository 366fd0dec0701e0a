"""Some rows of each kind, weighted to stand for a table that has more than is needed."""

from dataclasses import dataclass, replace

import numpy as np

from ..checks.checks import Matched
from ..data.arrays import Array
from ..data.partitions import ENOUGH_ROWS, Partitions
from ..data.samples import Rows
from ..evaluation.knowledge import with_ledger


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
        cls, rows: Rows, most: int, rng: np.random.Generator, checked: Array | None = None
    ) -> "Draw":
        """Draw at `most` so many rows of each kind. `checked` is as for `Rows.strata`."""
        strata = rows.strata(checked)
        if max(map(len, strata)) <= most:
            return cls()
        drawn = [rng.choice(each, min(most, len(each)), replace=False) for each in strata]
        pairs, counts = list(zip(strata, drawn, strict=True)), [*map(len, drawn)]
        factor = np.repeat([rows.weight[a].sum() / rows.weight[b].sum() for a, b in pairs], counts)
        stands_for = np.repeat([len(a) / len(b) for a, b in pairs], counts)
        index = rows.positions(np.concatenate(drawn))
        order = np.argsort(index)
        return cls(index[order], factor[order], stands_for[order])

    def taken_from(self, rows: Rows) -> Rows:
        """Return those of the `rows` that were drawn, however they have been weighted since."""
        if self.index is None:
            return rows
        rows = rows.take(np.isin(rows.index, self.index) & (rows.weight > 0))
        factor = np.asarray(self.factor)[np.searchsorted(self.index, rows.index)]
        rows = rows.reweighted(factor)
        if (ledger := rows.sampling.ledger) is None:
            return rows
        return rows.sampled(ledger=ledger.standing_for(factor))


def thinned(
    table: Rows, checks: Matched | None, rng: np.random.Generator
) -> tuple[Rows, Matched | None]:
    """Return as many rows of a whole table as can be used, with no columns, and their checks.

    The ledger is made only for these rows, since it takes several numbers for each.
    """
    table, checked = table.without_columns(), None if checks is None else checks.checked
    draw = Draw.of(table, ENOUGH_ROWS, rng, checked)
    index = np.flatnonzero(table.weight) if draw.index is None else draw.index
    rows = table.take(index).reweighted(draw.factor / table.weight.sum())
    checks = checks and checks.take(index, draw.stands_for)
    return with_ledger(rows, checks), checks


def in_memory(
    table: Rows, checks: Matched | None, rng: np.random.Generator
) -> tuple[Rows, Matched | None]:
    """Return a table with its ledger, and its checks. One on a cluster is `thinned` first."""
    if not isinstance(table.X, Partitions):
        return with_ledger(table, checks), checks
    rows, checks = thinned(table, checks, rng)
    return replace(rows, X=table.X[rows.index], schema=table.schema), checks
