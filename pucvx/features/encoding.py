"""The features of a table's columns, one column at a time, which are fitted without labels.

`encoded` returns a `TableMap`, in which each feature is a function of one column. Levels and gaps
get `Indicators`. A quantity gets the `Curves` that the caller chooses: `as_it_is`, `standardised`,
`evened`, `ordered` or `bent`. `with_terms` then adds the terms of any text.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, ReadOnlyArrays, terms_of, to_dense
from ..data.errors import InputError
from ..data.privacy import LEAST_ROWS, blurred, blurred_quantiles, common_values, outer_ends
from ..data.tables.schema import Schema
from ..data.validation import check_choice
from .maps import FeatureMap

#: Outliers lie beyond a gap of so many times the span of the values before it.
_GAP = 5
#: Outliers are at most this share of the distinct values, or else at most three of them.
_SHARE = 0.05
#: A gap of so many spans is vast.
_VAST_GAP = 1000
#: Beyond a vast gap, as much as this share of the distinct values may be outliers.
_VAST_SHARE = 0.35
#: The inliers must differ from their commonest in so many rows, or they set no scale.
_VARIED = 20
#: The quick look for outliers takes about so many rows.
_GLANCE = 1000
#: It measures gaps against the span between these two quantiles.
_MIDDLE = (0.4, 0.6)
#: The cycles of a date: each one's length, and a New Year or a Monday in days since 1970.
_CYCLES = {"year": (365.2425, 0.0), "week": (7.0, 4.0), "day": (1.0, 0.0)}
#: Kernels, whose centres are dense, get the indicators of so many levels of a column.
_KERNEL_LEVELS = 100
#: Models that need dense features give an indicator to only so many levels of a column.
COMMON_LEVELS = 30
#: An encoding of up to so many features is dense.
_DENSE_FEATURES = 500
#: A larger one is sparse if it has so many features to each that a row fills.
_EMPTY = 10
#: The additive basis has so many straight pieces a column.
_PIECES = 8
#: A normal column correlates with its ranks at 0.98, and an exponential one at 0.87.
_EVEN = 0.9
#: A rank is interpolated between so many quantiles.
_QUANTILES = 64
#: The circle of a date's cycle is interpolated between so many points.
_CORNERS = 15
#: The size of a curve's trend, which says how far the ridge lets it vary.
_TREND = 0.5
#: The size of each of a curve's ramps, likewise.
_RAMP = 0.6
#: Gaps stand so many spans below the lowest value, where no true value will.
_FAR_BELOW = 1e6
#: Dates must go through a cycle so many times before it says anything that they do not.
_LEAST_CYCLES = 1.5
#: A column is constant if its span is below this share of its size.
_ROUNDING = 1e-12
#: A rank is uniform, and so has a variance of one when it is multiplied by this.
_UNIT_VARIANCE = np.sqrt(12)


@dataclass(frozen=True, eq=False)
class Curves(ReadOnlyArrays):
    """Lines through the rows of `heights` at the `knots`, flat beyond them. A gap is `fill`."""

    column: int
    part: str
    fill: float
    knots: Array
    heights: Array

    def __post_init__(self) -> None:
        check_choice("part", self.part, ("whole", *_CYCLES))
        super().__post_init__()

    @property
    def size(self) -> int:
        """The number of features."""
        return self.heights.shape[1]

    def transform(self, values: Array) -> Array:
        """Return the features of the column's values."""
        values = part_of(values, self.part)
        values = np.where(np.isnan(values), self.fill, values)
        return np.array([np.interp(values, self.knots, line) for line in self.heights.T]).T


@dataclass(frozen=True, eq=False)
class Indicators(ReadOnlyArrays):
    """One feature for each of `codes`, which is `height` where the column has it. NaN is a gap."""

    column: int
    codes: Array
    height: float = 1.0

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.codes)

    @cached_property
    def keys(self) -> Array:
        """The codes, in a form that can be compared."""
        return comparable(self.codes)

    def transform(self, values: Array) -> Array:
        """Return the features of the column's values."""
        return self.height * (self.keys[:, None] == comparable(values)).T

    def as_sparse(self, values: Array) -> sparse.csr_array:
        """Return the same features, in memory that does not grow with their number."""
        keys = comparable(values)
        order = np.argsort(self.keys)
        nearest = order[np.minimum(np.searchsorted(self.keys[order], keys), self.size - 1)]
        has = self.keys[nearest] == keys
        parts = np.full(has.sum(), self.height), nearest[has], np.append(0, np.cumsum(has))
        return sparse.csr_array(parts, (len(keys), self.size))


@dataclass(frozen=True, eq=False)
class Lookup(ReadOnlyArrays):
    """One feature: a height for each of the ascending `codes`, and zero for any other level."""

    column: int
    part: str
    codes: Array
    heights: Array
    size = 1

    def transform(self, values: Array) -> Array:
        """Return the feature of the column's values."""
        values = comparable(part_of(values, self.part))
        if not len(self.codes):
            return np.zeros((len(values), 1))
        index = self.codes[:-1].searchsorted(values)
        return (self.heights[index] * (self.codes[index] == values))[:, None]


@dataclass(frozen=True)
class Terms:
    """The block of a column of text, which has `size` terms."""

    column: int
    size: int


Encoding = Curves | Indicators | Lookup | Terms


@dataclass(frozen=True, eq=False)
class TableMap:
    """The features of some `encodings` side by side, for a table with `n_columns`.

    With `Terms`, or with many levels, it `is_sparse`.
    """

    encodings: tuple[Encoding, ...]
    n_columns: int
    is_sparse: bool = False

    @property
    def size(self) -> int:
        """The number of features."""
        return sum(encoding.size for encoding in self.encodings)

    @property
    def has_terms(self) -> bool:
        """Whether any of the features are the terms of text."""
        return any(isinstance(each, Terms) for each in self.encodings)

    @cached_property
    def sources(self) -> Array:
        """The column behind each feature."""
        sizes = [encoding.size for encoding in self.encodings]
        return np.repeat([encoding.column for encoding in self.encodings], sizes).astype(int)

    def transform(self, X: Matrix) -> Matrix:
        """Return the features of in-memory rows, as a schema has read them."""
        if X.shape[1] != self.n_columns or hasattr(X, "columns"):
            raise InputError(
                f"basis takes a matrix with {self.n_columns} columns, as PUData holds it. For a "
                "table, call the model's own methods."
            )
        columns = np.ascontiguousarray(to_dense(X).T)
        if self.is_sparse:
            blocks = [_sparse_block(each, X, columns[each.column]) for each in self.encodings]
            return sparse.hstack(blocks, format="csr")
        dense = (each for each in self.encodings if not isinstance(each, Terms))
        features = [each.transform(columns[each.column]).T for each in dense]
        return np.concatenate([columns[:0], *features]).T


def _sparse_block(encoding: Encoding, X: Matrix, values: Array) -> sparse.csr_array:
    match encoding:
        case Terms(column):
            return terms_of(X, column)
        case Indicators():
            return encoding.as_sparse(values)
    return sparse.csr_array(encoding.transform(values))


def part_of(values: Array, part: str) -> Array:
    """Return the "whole" of a column, the "date" of moments, or how far they lie into a cycle."""
    if part not in _CYCLES:
        return values if part == "whole" else np.floor(values)
    length, start = _CYCLES[part]
    elapsed = (values - start) % length
    return np.round(elapsed, 6) if part == "day" else np.floor(elapsed)


def comparable(codes: Array) -> Array:
    """Return the codes of levels with infinity for a gap, which unlike NaN is equal to itself."""
    return np.fmin(codes, np.inf)


# --------------------------------------------------------------------------------------------------
# Fitting the map of a table, and the curves of one quantity.


class Variable(NamedTuple):
    """A column of quantities, or the place of its dates in a cycle, with `known` values sorted."""

    column: int
    part: str
    kind: str
    known: Array

    def curves(self, knots: Array, heights: Array) -> Curves:
        """Return the curves of this variable through these points."""
        heights = np.reshape(heights, (len(knots), -1))
        median = float(blurred_quantiles(self.known, [0.5])[0])
        return Curves(self.column, self.part, median, knots, heights)

    def quantiles(self, count: int) -> tuple[Array, Array]:
        """Return about `count` + 1 values, spread over the rows, and the rank of each in [0, 1]."""
        values = self.known
        # A value that fills most rows must leave some knots to the others.
        common = values[np.linspace(0, len(values) - 1, count + 1).round().astype(int)]
        distinct = np.unique(values)
        spare = count + 1 - len(np.unique(common))
        others = distinct[np.linspace(0, len(distinct) - 1, spare // 2 + 2).round().astype(int)]
        knots = np.union1d(common, others if spare else common)
        knots = np.union1d(outer_ends(values), blurred(knots[1:-1], values))
        ends = np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")
        return knots, ends / (2 * len(values))


def encoded(
    schema: Schema,
    X: Matrix,
    of_variable: Callable[[Variable], Encoding],
    most_levels: int | None = None,
    height: float = 1.0,
    least_rows: int = LEAST_ROWS,
) -> TableMap:
    """Encode each quantity by `of_variable`, and gaps and common levels by indicators.

    Of text, this takes only the length.
    """
    encodings: list[Encoding] = []
    for j, values in enumerate(to_dense(X).T):
        kind = schema.column(j).kind
        if kind == "category":
            codes = common_values(values, most_levels, least_rows)
            if len(codes) and (values != values[0]).any():
                encodings.append(Indicators(j, codes, height))
        elif kind != "identifier":
            encodings += map(of_variable, _variables(j, kind, values))
            if 0 < np.isnan(values).sum() < len(values):
                encodings.append(Indicators(j, np.array([np.nan]), height))
    if not encodings and (terms := terms_in(schema)):  # the models beside the text need a feature
        encodings.append(Indicators(terms[0].column, np.array([np.nan])))
    return TableMap(tuple(encodings), schema.count)


def _variables(position: int, kind: str, values: Array) -> Iterator[Variable]:
    """Yield a column of quantities unless it is constant, and each cycle that its dates vary in."""
    known = values[~np.isnan(values)]
    span = np.ptp(known) if len(known) else 0.0
    if span <= _ROUNDING * np.abs(known).max(initial=0):
        return
    cycles = [part for part, (length, _) in _CYCLES.items() if span > _LEAST_CYCLES * length]
    for part in ["whole", *cycles] if kind == "date" else ["whole"]:
        if np.ptp(each := part_of(known, part)):
            yield Variable(position, part, kind, np.sort(each))


def with_terms(schema: Schema, table: TableMap) -> TableMap:
    """Add the terms of any text to an encoding. The result is sparse if that saves much."""
    encodings = (*table.encodings, *terms_in(schema))
    return lean(TableMap(encodings, table.n_columns, len(encodings) > len(table.encodings)))


def terms_in(schema: Schema) -> tuple[Terms, ...]:
    """Return the block of each column of text that has any terms."""
    sizes = (sum(len(each.terms) for each in c.vocabularies) for c in schema.columns or ())
    return tuple(Terms(j, size) for j, size in enumerate(sizes) if size)


def for_kernels(scaler: FeatureMap) -> FeatureMap:
    """Return a scaler without the terms of text, and without the rarer levels if they are many."""
    if not isinstance(scaler, TableMap):
        return scaler
    others = [each for each in scaler.encodings if not isinstance(each, Terms)]
    most = None if sum(each.size for each in others) <= _DENSE_FEATURES else _KERNEL_LEVELS
    kept = (replace(e, codes=e.codes[:most]) if isinstance(e, Indicators) else e for e in others)
    return lean(TableMap(tuple(kept), scaler.n_columns))


def lean(table: TableMap) -> TableMap:
    """Return an encoding that is sparse if most of its many features are indicators."""
    filled = sum(1 if isinstance(each, Indicators) else each.size for each in table.encodings)
    is_empty = table.size > max(_DENSE_FEATURES, _EMPTY * filled)
    return replace(table, is_sparse=True) if is_empty else table


def as_it_is(variable: Variable) -> Curves:
    """Return a number itself, a date in years, a text's relative length, a cycle as a circle."""
    if variable.part != "whole":
        angles = np.linspace(0, 2 * np.pi, _CORNERS)
        knots = np.linspace(0, _CYCLES[variable.part][0], _CORNERS)
        return variable.curves(knots, np.column_stack([np.cos(angles), np.sin(angles)]) / 2)
    ends = outer_ends(variable.known)
    if variable.kind == "date":
        return variable.curves(ends, (ends - ends[0]) / _CYCLES["year"][0])
    return variable.curves(ends, ends / ends[1] if variable.kind == "text" else ends)


def standardised(variable: Variable) -> Curves:
    """Return a quantity with its outliers capped, at a mean of 0 and a variance of 1."""
    if variable.part != "whole":
        return as_it_is(variable)
    limits = fences(variable.known)
    capped = np.clip(variable.known, *limits)
    ends = np.clip(outer_ends(capped), *limits)
    shares = (capped - ends[0]) / np.ptp(ends)  # the squares of the values could underflow
    return variable.curves(ends, (np.array([0, 1]) - shares.mean()) / shares.std())


def evened(variable: Variable) -> Curves:
    """Return a quantity standardised, or its rank if it is so skewed that a few rows set its scale.

    Ranks alone would bend the sums and differences of well-behaved columns.
    """
    knots, ranks = variable.quantiles(_QUANTILES)
    rank = variable.curves(knots, _UNIT_VARIANCE * (ranks - 0.5))
    plain = standardised(variable)
    if variable.part != "whole" or len(knots) == 2:
        return rank
    each = np.hstack([curves.transform(variable.known) for curves in (rank, plain)])
    return plain if np.corrcoef(each.T)[0, 1] > _EVEN else rank


def ordered(variable: Variable) -> Curves:
    """Return the rank of a quantity, with its gaps below all values, where a tree can part them."""
    knots, ranks = variable.quantiles(_QUANTILES)
    below = np.nextafter(knots[0] - np.ptp(knots) * _FAR_BELOW, -np.inf)
    curves = variable.curves(np.append(below, knots), np.append(-1, ranks))
    return replace(curves, fill=float(below))


def bent(variable: Variable, pieces: int = _PIECES) -> Curves:
    """Return a trend, and a ramp between each two quantiles, whose ridge keeps a curve smooth."""
    knots, ranks = variable.quantiles(pieces)
    ramps = np.tri(len(knots), len(knots) - 1, -1)
    if len(knots) == 2:
        return variable.curves(knots, ramps)
    line = evened(variable).transform(knots)[:, 0] if variable.part == "whole" else ranks
    each = np.interp(variable.known, knots, line)
    trend = (line - each.mean()) / each.std()
    return variable.curves(knots, np.column_stack([_TREND * trend, _RAMP * ramps]))


# --------------------------------------------------------------------------------------------------
# Outliers.


def fences(values: Array) -> tuple[float, float]:
    """Return where to cap the few values, such as -999, that lie far from all others.

    A side that has no outliers is infinite. A heavy tail has no gap, and is left alone. A capped
    value still lies apart from the others.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3:
        return -np.inf, np.inf
    first = len(distinct) - _inliers(-distinct[::-1])
    last = _inliers(distinct) - 1
    if (kept := counts[first : last + 1]).sum() - kept.max() < _VARIED:
        return -np.inf, np.inf
    # The margin goes by means, so that the two fences do not give the two extreme values away.
    inliers = distinct[first : last + 1]
    few = min(LEAST_ROWS, len(inliers) // 2)
    margin = (inliers[-few:].mean() - inliers[:few].mean()) / 4
    low = distinct[first] - margin if first else -np.inf
    return low, distinct[last] + margin if last < len(distinct) - 1 else np.inf


def _inliers(ascending: Array) -> int:
    """Return how many of the distinct values come before the first wide gap near the top."""
    count = len(ascending)
    base = min(-(-count // 4), count - 3)
    start = max(count - 1 - max(3, int(_VAST_SHARE * count)), count // 2, base + 1)
    are_few = np.arange(count - start - 1, 0, -1) <= max(3, int(_SHARE * count))
    gap = np.where(are_few, _GAP, _VAST_GAP) * (ascending[start:-1] - ascending[base])
    wide = np.diff(ascending[start:]) > gap
    return start + 1 + int(np.argmax(wide)) if wide.any() else count


def suspects(X: Array) -> Array:
    """Return the columns that may have outliers: a quick look, which spares sorting the rest."""
    if len(X) < 2 * _GLANCE:
        return np.arange(X.shape[1])
    some = X[:: len(X) // _GLANCE]
    low, high = np.quantile(some, _MIDDLE, axis=0)
    is_smooth = np.diff(np.sort(some, axis=0), axis=0).max(axis=0) < _GAP * (high - low)
    reach = np.maximum(X.max(axis=0) - some.max(axis=0), some.min(axis=0) - X.min(axis=0))
    return np.flatnonzero(~is_smooth | (reach > np.ptp(some, axis=0)))
