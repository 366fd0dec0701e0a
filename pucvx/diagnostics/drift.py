"""Whether a batch differs from the training rows by more than its share of positives.

Under a pure prior shift, every histogram of a batch is ``λ·marked + (1 − λ)·unmarked`` for one λ,
whatever the training prior is. A negative λ takes positives out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..data.arrays import (
    TINY,
    Array,
    Matrix,
    fullest_columns,
    issparse,
    row_blocks,
    terms_of,
    text_columns,
    to_dense,
)
from ..data.errors import import_extra
from ..data.estimate import HIGHEST_PRIOR
from ..data.privacy import LEAST_ROWS, blurred, blurred_quantiles
from ..data.tables.containers import Label
from ..data.tables.schema import Schema
from ..evaluation.marks import marked_part, sides
from ..evaluation.priors import upper_limit
from ..evaluation.shares import effective_rows
from ..problem.predictor import Predictor, outputs_of
from ..tuning.held_out import HeldOut

if TYPE_CHECKING:
    import pandas as pd

#: Each histogram has about so many bins.
_BINS = 8
#: A batch has drifted below this p-value.
_LEVEL = 0.05
#: Of sparse input, only so many of the fullest columns are watched. The score sees them all.
_SPARSE_COLUMNS = 1000
#: The edges of the bins are quantiles of so many marked rows, and so many others.
_EDGE_ROWS = 500
#: Of text, the length is watched, and how often each of so many of the commonest terms occurs.
_TERMS = 100
#: λ is sought on a grid of so many points.
_GRID = 17
#: To lay the blame on columns, the first grid has so many.
_FINE_GRID = 257
#: A grid is refined so many times.
_REFINEMENTS = 4
#: A printed verdict names so many columns.
_NAMED = 5
#: It shows no p-value below this.
_LEAST_SHOWN = 1e-6
#: A bin's edges are widened by this share of their value.
_OF_VALUE = 1e-3
#: They are also widened by this share of the column's spread.
_OF_SPREAD = 0.05
#: Values that differ by this share of their size are the same in single precision.
_SINGLE_PRECISION = 2e-7
#: A count below this share of all rows is rounding.
_ROUNDING = 1e-12
#: Every bin is given this count more, so that the test never divides by zero.
_TRACE = 1e-9
#: A bin whose count is no more than this is empty, and adds no degree of freedom.
_EMPTY = 1e-6
#: Columns that have moved for sure count by this share of their logarithm, to break ties.
_TIE_BREAK = 1e-3


@dataclass(frozen=True)
class Drift:
    """The verdict of `check_drift` on a batch.

    Attributes
    ----------
    p_value : float
        Small if no share of positives explains the batch. It errs on the large side.
    columns : list
        The names, or else positions, of the columns that moved, worst first. It is empty if there
        is no drift, or if only the model's score shows it.
    """

    p_value: float
    columns: list[Label]
    _p_values: dict[Label, float] = field(default_factory=dict, repr=False, compare=False)

    @property
    def drifted(self) -> bool:
        """Whether the batch has drifted, at the 5% level."""
        return self.p_value < _LEVEL

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each column that is watched, worst first.

        Its `p_value` allows for the number of tests, and `moved` says whether it is in `columns`.
        """
        names = sorted(self._p_values, key=lambda n: (n not in self.columns, self._p_values[n]))
        pandas = import_extra("pandas", "tables")
        table = {
            "p_value": [self._p_values[n] for n in names],
            "moved": [n in self.columns for n in names],
        }
        return pandas.DataFrame(table, pandas.Index(names, name="column"))

    def __str__(self) -> str:
        if not self.drifted:
            return f"No drift found: a prior shift can explain the batch (p = {self.p_value:.2g})."
        names = ", ".join(map(repr, self.columns[:_NAMED]))
        names += " and more" if len(self.columns) > _NAMED else ""
        where = f"Columns that moved: {names}." if names else "The scores moved, but no one column."
        p_value = f"= {self.p_value:.2g}" if self.p_value >= _LEAST_SHOWN else f"< {_LEAST_SHOWN}"
        return f"The batch has drifted: no prior shift explains it (p {p_value}). {where}"


@dataclass(frozen=True, eq=False)
class Profile:
    """Histograms of the training rows: one for each of the `columns`, and last the score's.

    `counts` holds the marked rows' and then the others', each summing to their effective number.
    `least_mix` is the λ of a batch with no positives, at the highest plausible training prior.
    Columns of categories come again at the end, to count the rows that have none of their `levels`.
    So do columns of text, once for each term that is watched, which is then their one level.
    """

    models: tuple[Predictor, ...]
    fold_shares: Array
    columns: Array
    edges: Array
    counts: Array
    least_mix: float
    levels: tuple[Array, ...] = ()

    def __post_init__(self) -> None:
        shape = len(self.columns) + 1, self.edges.shape[1] + 1
        if self.counts.shape != (2, *shape) or self.fold_shares.shape != (len(self.models),):
            raise ValueError("the histograms do not match")

    @classmethod
    def of(cls, held_out: HeldOut) -> "Profile":
        """Summarise held-out rows that still have their columns."""
        rows = held_out.rows
        outputs = held_out.outputs
        columns = _watched(rows.X, rows.schema)
        named = [j for j in columns if rows.schema.column(j).kind == "category"]
        seen = [np.unique(to_dense(rows.X[:, j]), return_counts=True) for j in named]
        # Seen from the other rows, a training row's level has one row fewer.
        repeated = tuple(codes[count > LEAST_ROWS] for codes, count in seen)
        texts = [(j, rows.schema.column(j).vocabularies[0]) for j in text_columns(rows.X)]
        terms = [(j, term[None]) for j, words in texts for term in words.commonest(_TERMS)]
        columns = np.array([*columns, *named, *(j for j, _ in terms)], dtype=int)
        table = partial(_table, columns=columns, levels=repeated + tuple(t for _, t in terms))
        samples = map(np.flatnonzero, sides(rows))
        spread = np.concatenate([each[:: math.ceil(len(each) / _EDGE_ROWS)] for each in samples])
        edges = np.array([_edges(each) for each in table(rows.X[spread], outputs[spread]).T])
        counts = [
            _histograms(table, rows.X[w > 0], outputs[w > 0], edges, w[w > 0]) * effective_rows(w)
            for w in sides(rows)
        ]
        most = upper_limit(rows, held_out.models[0]._link.score(outputs))
        least_mix = -(most - float(marked_part(rows).value)) / (1 - min(most, HIGHEST_PRIOR))
        shares = np.bincount(np.unique(held_out.fold, return_inverse=True)[1], rows.on("U"))
        levels = (*(codes[count >= LEAST_ROWS] for codes, count in seen), *(t for _, t in terms))
        return cls(held_out.models, shares, columns, edges, np.array(counts), least_mix, levels)

    def compare(self, X: Matrix, schema: Schema) -> Drift:
        """Test the rows `X`, as the `schema` has read them."""
        n_rows = X.shape[0]
        # Each row is scored by one fold's model, as each training row was.
        fold = np.random.default_rng(0).choice(len(self.models), n_rows, p=self.fold_shares)
        outputs = outputs_of(self.models, X)[np.arange(n_rows), fold]
        table = partial(_table, columns=self.columns, levels=self.levels)
        batch = _histograms(table, X, outputs, self.edges, np.ones(n_rows))
        surprise = partial(_surprise, batch, self.counts)
        kindest = self._least(lambda mix: surprise(mix).max(axis=-1), _GRID)
        p_value = min(float(len(batch) * np.exp(-surprise(kindest).max())), 1.0)
        limit = np.log(len(batch) / _LEVEL)
        n_columns = len(self.columns) - len(self.levels)
        twice = np.searchsorted(self.columns[:n_columns], self.columns[n_columns:])

        def by_column(mix: Array) -> Array:
            own, of_levels, _ = np.split(surprise(mix), [n_columns, -1], axis=1)
            np.maximum.at(own.T, twice, of_levels.T)
            return own

        if p_value < _LEVEL:  # that λ leans toward the worst column, and would blame the others
            kindest = self._least(lambda mix: _dissent(by_column(mix), mix, limit), _FINE_GRID)
        blame = by_column(kindest)[0]
        labels = [schema.label(j) for j in self.columns[:n_columns]]
        worst = np.argsort(-blame, kind="stable")[: (blame > limit).sum()]
        each = np.minimum(len(batch) * np.exp(-blame), 1.0).tolist()
        return Drift(p_value, [labels[j] for j in worst], dict(zip(labels, each, strict=True)))

    def _least(self, function: Callable[[Array], Array], points: int) -> Array:
        """Return the λ that minimises `function`, as an array, from ever finer grids."""
        grid = 2 - np.geomspace(1, 2 - self.least_mix, points)  # it can reach very far down
        for _ in range(_REFINEMENTS):
            values = [function(part) for part in np.array_split(grid, len(grid) // _GRID)]
            best = int(np.argmin(np.concatenate(values)))
            found = grid[best : best + 1]
            grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], _GRID)
        return found


def _watched(X: Matrix, schema: Schema) -> Array:
    if schema.columns:  # a later batch has later dates and other identifiers, and that is no drift
        return np.flatnonzero([each.kind not in ("date", "identifier") for each in schema.columns])
    if not issparse(X) or X.shape[1] <= _SPARSE_COLUMNS:
        return np.arange(X.shape[1])
    return np.sort(fullest_columns(X, _SPARSE_COLUMNS))


def _table(X: Matrix, outputs: Array, columns: Array, levels: tuple[Array, ...]) -> Array:
    table = np.column_stack([to_dense(X[:, columns]), outputs])
    texts = {j: terms_of(X, j).tocsc() for j in text_columns(X)}
    for j, known in enumerate(levels, len(columns) - len(levels)):
        if columns[j] in texts:
            table[:, j] = texts[columns[j]][:, known].sum(axis=1) > 0
        else:
            table[:, j] = ~np.isin(table[:, j], known)
    return table


def _edges(column: Array) -> Array:
    """Return a column's quantiles, and more edges that give a common value a bin of its own.

    So do gaps, which exceed no edge, not even the first.
    """
    known = np.sort(column[~np.isnan(column)])
    known = known if len(known) else np.zeros(1)
    values = _quantiles(known)
    # The margin keeps a value in its bin when an export rounds it, but stops short of the next.
    distances = np.abs(known - values[:, None])
    is_same = distances <= _SINGLE_PRECISION * np.abs(values[:, None])
    room = np.where(is_same, np.inf, distances).min(axis=1) / 2
    spread = np.abs(known - known.mean()).mean()
    margin = np.minimum(room, _OF_SPREAD * spread + _OF_VALUE * np.abs(values)) + TINY
    below = np.where(is_same.sum(axis=1) > len(column) / (2 * _BINS), values - margin, np.inf)
    return np.sort([-np.inf, *(values + margin), *below])


def _quantiles(ascending: Array) -> Array:
    """Return the values between the bins. One that fills many bins leaves them to the others."""
    values, counts = np.unique(ascending, return_counts=True)
    commonest = values[counts.argmax()]
    if len(values) == 1 or counts.max() < max(2 * len(ascending) / _BINS, LEAST_ROWS):
        return blurred_quantiles(ascending, np.arange(1, _BINS) / _BINS)
    shares = np.arange(1, _BINS - 1) / (_BINS - 1)
    others = np.quantile(ascending[ascending != commonest], shares, method="lower")
    return np.append(blurred(others, ascending), commonest)


def _histograms(
    table_of: Callable[[Matrix, Array], Array],
    X: Matrix,
    outputs: Array,
    edges: Array,
    weights: Array,
) -> Array:
    above = np.zeros(edges.shape)
    for block in row_blocks(len(weights), len(edges)):
        table = table_of(X[block], outputs[block])
        above += np.transpose([weights[block] @ (table > edge) for edge in edges.T])
    counts = -np.diff(above, prepend=weights.sum(), append=0)
    return np.where(counts > _ROUNDING * weights.sum(), counts, 0)


def _surprise(batch: Array, training: Array, mix: Array) -> Array:
    """Return −log p of the likelihood-ratio test, for each λ in `mix` and each histogram.

    Unlike the chi-square test, it holds for bins with few rows, as those of rare positives are.
    In each bin, the rates of the three samples are fitted under ``batch = λ·P + (1 − λ)·Q``. The
    constraint's multiplier μ solves a quadratic.
    """
    counts = np.array([batch, *training]) + _TRACE
    mix = mix[:, None, None]
    sizes = counts.sum(axis=-1, keepdims=True)
    t, p, q = counts
    a = 1 / sizes[0]
    b = -mix / sizes[1]
    c = (mix - 1) / sizes[2]
    square = a * b * c * (t + p + q)
    linear = t * a * (b + c) + p * b * (a + c) + q * c * (a + b)
    constant = t * a + p * b + q * c
    root = np.sqrt(np.maximum(linear**2 - 4 * square * constant, 0))
    half = -(linear + np.copysign(root, linear)) / 2
    with np.errstate(divide="ignore", invalid="ignore"):  # a root out of bounds gives NaN
        gains = [
            t * np.log1p(mu * a) + p * np.log1p(mu * b) + q * np.log1p(mu * c)
            for mu in (constant / half, half / square)
        ]
    gain = np.where(np.isfinite(gains), gains, 0).max(axis=0).clip(0).sum(axis=-1)
    freedom = np.maximum((counts.sum(axis=0) > _EMPTY).sum(axis=-1) - 1, 1)
    chance = special.chdtrc(freedom, 2 * gain)
    return np.where(chance > TINY, -np.log(np.maximum(chance, TINY)), gain)


def _dissent(surprise: Array, mix: Array, limit: float) -> Array:
    """Return how far the columns disagree with each λ. One that has moved only breaks ties.

    Far below zero, λ magnifies the noise until anything fits, so that costs too.
    """
    total = (np.minimum(surprise, limit) + _TIE_BREAK * np.log1p(surprise)).sum(axis=-1)
    return total - 2 * np.minimum(mix, 0)
